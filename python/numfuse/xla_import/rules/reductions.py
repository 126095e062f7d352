"""`reduce`, of one array or of several at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from numfuse.hlo import algebra, folding, primitives
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import Dims, others
from numfuse.xla_import.errors import require
from numfuse.xla_import.rules.combiners import arg_extremum, combiners_of
from numfuse.xla_import.shapes import ArrayShape, ElementType
from numfuse.xla_import.syntax import Computation, Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_shape, rule, shape_of

# Terms up to which each gets its own code, so that the results run in lanes: a 3 by 3 by 3 window.
MAX_UNROLLED_TERMS = 27
_MAX_UNROLLED_SIZE = 16  # Instructions in each term's code.


def split_operands(operands: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """The arrays, and their initial values."""
    count = len(operands) // 2
    require(count and not len(operands) % 2, "it takes arrays, and an initial value for each")
    for x, initial in zip(operands[:count], operands[count:], strict=True):
        require(x.dims == operands[0].dims, "its arrays must have the same sizes")
        require_shape("an initial value", shape_of(initial), ArrayShape(x.type))
    return operands[:count], operands[count:]


def one_or_many(results: Sequence[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def with_initial(t: Translator, total: Term, combiner: str, initial: Tensor) -> Tensor:
    start = t.number(initial)
    if folding.constant_of(start.value) != primitives.identity(combiner, start.dtype):
        total = start.apply(combiner, total)
    return t.tensor(total, initial.type)


def is_reorderable(combiners: Sequence[Any], types: Sequence[ElementType], terms: int) -> bool:
    """Whether to combine in the working dtype, in any order.

    A few narrow floats are rounded after each step instead, which gives XLA's very bits.
    """
    rounds = any(
        x.is_narrow and c in ("add", "multiply") for c, x in zip(combiners, types, strict=True)
    )
    is_known = all(name in primitives.COMBINERS for name in combiners)
    return is_known and not (rounds and terms <= MAX_UNROLLED_TERMS)


def fold(
    t: Translator,
    steps: Dims,
    start: Sequence[Tensor],
    step: Callable[[list[Tensor], Sequence[Index]], Sequence[Tensor]],
    computation: Computation,
) -> list[Tensor]:
    """Applies `step(totals, index)`, which uses the computation, for each index in C order."""
    is_small = t.is_pointwise(computation) and computation.size <= _MAX_UNROLLED_SIZE
    if math.prod(steps) <= (MAX_UNROLLED_TERMS if is_small else 1):
        for index in itertools.product(*map(range, steps)) if 0 not in steps else ():
            start = step(list(start), index)
        return list(start)
    refs = [t.copy_of(x.value) for x in start]

    def totals() -> list[Tensor]:
        return [x.holding(t.load(ref)) for x, ref in zip(start, refs, strict=True)]

    def one(index: Sequence[Index]) -> None:
        for ref, y in zip(refs, step(totals(), index), strict=True):
            t.store(ref, y.value)

    t.for_each(steps, one)
    return totals()


@rule("reduce", "dimensions to_apply")
def reduce(t: Translator, i: Instruction, *operands: Tensor) -> Any:
    arrays, initials = split_operands(operands)
    dims, types = arrays[0].dims, [x.type for x in arrays]
    axes, computation = sorted(i.axes("dimensions", len(dims))), i.computation("to_apply")
    combiners: list[Any] = combiners_of(t, computation, types)
    if is_reorderable(combiners, types, math.prod(dims[axis] for axis in axes)):
        results = []
        for x, name, initial in zip(arrays, combiners, initials, strict=True):
            total = t.term(t.reduce(t.number(x).value, name, axes))
            results.append(with_initial(t, total, name, initial))
        return one_or_many(results)
    if len(axes) == 1 and 0 not in dims and (name := arg_extremum(t, computation, types)):
        if found := _arg_reduce(t, name, axes[0], *operands):
            return found
    kept = others(len(dims), axes)
    sizes = [dims[axis] for axis in kept]

    def step(totals: list[Tensor], index: Sequence[Index]) -> Sequence[Tensor]:
        at = dict(zip((*axes, *kept), (*index, *algebra.dims(sizes)), strict=True))
        index_map = [at[axis] for axis in range(len(dims))]
        terms = [x.holding(t.reindex(x.value, index_map, sizes)) for x in arrays]
        return t.map(computation, totals + terms, types)

    start = [x.holding(t.broadcast(x.value, sizes)) for x in initials]
    steps = tuple(dims[axis] for axis in axes) if math.prod(sizes) else (0,)
    return one_or_many(fold(t, steps, start, step, computation))


def _arg_reduce(
    t: Translator, name: str, axis: int, x: Tensor, positions: Tensor, *initials: Tensor
) -> Any:
    """None unless the positions count along the axis, and the initial values never win."""
    values, (worst, first) = t.number(x).value, (_constant(t.number(y).value) for y in initials)
    is_counting = t.exact(positions.value) == algebra.dims(x.dims)[axis]
    if not is_counting or first != 0 or worst != primitives.identity(name, values.dtype):
        return None
    best = t.tensor(t.term(t.reduce(values, name, [axis])), x.type)
    return best, t.tensor(t.term(t.arg_reduce(values, name, axis)), positions.type)


def _constant(x: Value) -> Any:
    found = folding.constant_of(x)
    return math.nan if found is None else found
