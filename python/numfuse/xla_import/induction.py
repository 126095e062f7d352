"""Reads from a `while`'s computations which of its values stay, which count, and when it ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numfuse.xla_import.errors import Invalid
from numfuse.xla_import.shapes import ArrayShape, Shape, leaves, map_leaves, rebuilt
from numfuse.xla_import.syntax import Computation, Instruction

# Comparisons that are kept of a conjunction.
_MAX_BOUNDS = 8


class Linear(NamedTuple):
    """`constant` plus multiples of the leaves of the parameters, by number. Integers wrap."""

    terms: Mapping[int, int]
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = dict(self.terms)
        for leaf, c in other.terms.items():
            terms[leaf] = (terms.get(leaf, 0) + factor * c + 2**63) % 2**64 - 2**63
        constant = (self.constant + factor * other.constant + 2**64) % 2**65 - 2**64
        return Linear({leaf: c for leaf, c in terms.items() if c}, constant)


def leaf(number: int) -> Linear:
    return Linear({number: 1})


class Bound(NamedTuple):
    """`low < high`, or `low <= high`, on integer scalars."""

    low: Linear
    high: Linear
    is_strict: bool


class Conjunction(NamedTuple):
    """A condition that holds only if all the bounds do; if `is_whole`, exactly then."""

    bounds: Sequence[Bound]
    is_whole: bool


class Summaries:
    """For a computation, its result's leaves: each a `Linear`, a `Conjunction` or None.

    Nothing is assumed about the shapes. What is found holds if the computation then translates.
    """

    def __init__(self) -> None:
        self._found: dict[Computation, Any] = {}

    def of(self, computation: Computation) -> Any:
        if computation not in self._found:
            shapes = tuple(p.shape for p in computation.parameters)
            given = rebuilt(shapes, map(leaf, range(len(leaves(shapes)))))
            values: dict[Instruction, Any] = dict(zip(computation.parameters, given, strict=True))
            for i in computation.instructions:
                if i not in values:
                    values[i] = self._summary(i, [values[x] for x in i.operands])
            self._found[computation] = values[computation.root]
        return self._found[computation]

    def _summary(self, i: Instruction, operands: list[Any]) -> Any:
        try:
            i.shape = _evident_shape(i) if i.shape is None else i.shape
            found = self._follow(i, operands)
        except (Invalid, LookupError):
            found = None
        unknown = map_leaves(lambda _: None, i.shape)
        return found if map_leaves(lambda _: None, found) == unknown else unknown

    def _follow(self, i: Instruction, operands: list[Any]) -> Any:
        match i.opcode, *operands:
            case "tuple", *_:
                return tuple(operands)
            case "get-tuple-element", whole if type(whole) is tuple:
                return whole[i.integer("index")]
            case "copy" | "opt-barrier", x:
                return x
            case "call" | "fusion", *_:
                callee = i.computation("to_apply" if i.opcode == "call" else "calls")
                given = leaves(tuple(operands))
                return map_leaves(lambda x: _substituted(x, given), self.of(callee))
            case "while", state:
                after = leaves(self.of(i.computation("body")))
                kept = (x if after[k] == leaf(k) else None for k, x in enumerate(leaves(state)))
                return rebuilt(state, list(kept))
            case ("constant",) if _is_integer(i):
                return Linear({}, int(i.literal))
            case "add" | "subtract", Linear() as a, Linear() as b if _is_integer(i):
                return a.plus(b, 1 if i.opcode == "add" else -1)
            case "compare", Linear() as a, Linear() as b if _is_integer(i.operands[0]):
                direction = i.choice("direction", "LT LE GT GE")
                low, high = (a, b) if direction[0] == "L" else (b, a)
                return Conjunction([Bound(low, high, direction[1] == "T")], True)
            case "and", a, b if isinstance(a, Conjunction) or isinstance(b, Conjunction):
                parts = [
                    x if isinstance(x, Conjunction) else Conjunction((), False) for x in (a, b)
                ]
                bounds = [bound for part in parts for bound in part.bounds]
                is_whole = all(part.is_whole for part in parts) and len(bounds) <= _MAX_BOUNDS
                return Conjunction(bounds[:_MAX_BOUNDS], is_whole)
        return None


def _evident_shape(i: Instruction) -> Shape | None:
    """For an instruction that is written without one."""
    shape = i.operands[0].shape
    if i.opcode == "get-tuple-element" and isinstance(shape, tuple):
        return shape[i.integer("index")]
    return shape if i.opcode in ("add", "subtract") else None


def _is_integer(i: Instruction) -> bool:
    return isinstance(i.shape, ArrayShape) and not i.shape.dims and i.shape.type.kind in "iu"


def _substituted(x: Any, given: Sequence[Any]) -> Any:
    if isinstance(x, Conjunction):
        sides = [
            (_substituted(a, given), _substituted(b, given), strict) for a, b, strict in x.bounds
        ]
        bounds = [Bound(*each) for each in sides if all(type(e) is Linear for e in each[:2])]
        return Conjunction(bounds, x.is_whole and len(bounds) == len(sides))
    if x is None:
        return None
    if len(x.terms) == 1 and x == leaf(*x.terms):
        return given[next(iter(x.terms))]
    total = Linear({}, x.constant)
    for number, factor in x.terms.items():
        if type(given[number]) is not Linear:
            return None
        total = total.plus(given[number], factor)
    return total
