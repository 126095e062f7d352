"""Finds out what the computation of a reduction or a scatter does, so that it can be reordered."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.ir import TensorType, Value
from numfuse.hlo.primitives import COMBINERS
from numfuse.xla_import.shapes import ElementType
from numfuse.xla_import.syntax import Computation
from numfuse.xla_import.translator import Tensor, Translator

REPLACE = "replace"  # The second operand wins.
# With only these, a result depends on how its operands are ordered, and on nothing else.
_ORDER_ONLY = frozenset("parameter compare select and or not tuple".split())


def unknown(kind: ElementType) -> Tensor:
    """A scalar to try a computation out on."""
    return Tensor(kind, Value(TensorType(kind.carrier)))


def combiners_of(
    t: Translator, computation: Computation, types: Sequence[ElementType]
) -> list[str | None]:
    """Checks a computation on totals and then terms, and names what it does to each pair.

    A name is `REPLACE`, or that of one of numfuse's combiners on the working dtype.
    """
    key = "combiners", _structure(computation), *types
    if key not in t.known:
        totals, terms = ([unknown(kind) for kind in types] for _ in range(2))
        with t.aside():
            # Building equal ops again finds the ones that were built here.
            candidates = [_candidates(t, *pair) for pair in zip(totals, terms, strict=True)]
            results = t.try_out(computation, totals + terms, types)
        t.known[key] = [names.get(y.value) for names, y in zip(candidates, results, strict=True)]
    found: list[str | None] = t.known[key]
    return found


def _structure(computation: Computation) -> Hashable:
    """The same for copies of one simple computation, of which JAX writes one for each use."""
    numbers = {i: k for k, i in enumerate(computation.instructions)}
    if any(i.attributes or i.opcode == "constant" for i in numbers):
        return computation
    lines = ((i.opcode, i.shape, i.literal, *map(numbers.get, i.operands)) for i in numbers)
    return numbers[computation.root], *lines


def _candidates(t: Translator, total: Tensor, term: Tensor) -> dict[Value, str]:
    found = {term.value: REPLACE}
    kind = total.type
    for name in COMBINERS:
        kinds = "biu" if name.startswith("bit_") else "iuf" if name.endswith("imum") else "iufc"
        # The extremes of a small integer type are not those of its carrier.
        if kind.kind in kinds and not (kind.is_narrow and kind.kind != "f"):
            for a, b in itertools.permutations(map(t.number, (total, term))):
                found[t.tensor(a.apply(name, b), kind).value] = name
    return found


def arg_extremum(
    t: Translator, computation: Computation, types: Sequence[ElementType]
) -> str | None:
    """`maximum` or `minimum` if it keeps that of two values, or a NaN, with the first position."""
    key = "arg", computation, *types
    if key not in t.known:
        is_ordered = len(types) == 2 and types[0].kind in "iuf" and types[1].kind in "iu"
        is_plain = (
            is_ordered
            and computation.opcodes <= _ORDER_ONLY
            and not any(
                i.text("type", "").upper() == "TOTALORDER" for i in computation.instructions
            )
            and types[0].bits > 8 * (types[0].kind == "f")
            and _keeps_apart(computation)
        )
        names = (name for name in ("maximum", "minimum") if _finds(t, computation, types, name))
        t.known[key] = next(names, None) if is_plain else None
    found: str | None = t.known[key]
    return found


def _keeps_apart(computation: Computation) -> bool:
    """Whether values are never compared with positions, which may have their type."""
    comparisons = (i for i in computation.instructions if i.opcode == "compare")
    return all(
        a.opcode == b.opcode == "parameter" and a.literal % 2 == b.literal % 2
        for a, b in (i.operands for i in comparisons)
    )


def _finds(
    t: Translator, computation: Computation, types: Sequence[ElementType], name: str
) -> bool:
    def scalar(number: float, kind: ElementType) -> Tensor:
        return Tensor(kind, t.constant(kind.to_carrier(np.array(number).astype(kind.dtype))))

    find: Any = np.argmax if name == "maximum" else np.argmin
    numbers = (0, 1, np.nan) if types[0].kind == "f" else (0, 1)
    for values in itertools.product(numbers, repeat=2):
        # The total comes from an earlier position or, being the initial one, from the same.
        for positions in (0, 1), (0, 0):
            pairs = [list(map(scalar, pair, types)) for pair in zip(values, positions, strict=True)]
            results = t.try_out(computation, pairs[0] + pairs[1], types)
            for y, wanted in zip(results, pairs[find(values)], strict=True):
                got = folding.constant_of(y.value)
                if got is None or got.tobytes() != folding.constant_of(wanted.value).tobytes():
                    return False
    return True
