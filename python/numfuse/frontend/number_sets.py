"""The set of the integers in an array. It is never changed, so it is kept as a sorted array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numfuse.frontend.prelude_containers import SMALLEST_SET
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array
from numfuse.ops.registry import xp
from numfuse.ops.sizes import at_most_value
from numfuse.ops.tracing import Traced, Unsupported, builder


def _combining(function: Any) -> Callable[[NumberSet, Any], NumberSet]:
    def combine(self: NumberSet, other: Any) -> NumberSet:
        if not isinstance(other, NumberSet) or other.items.dtype != self.items.dtype:
            raise Unsupported("sets compile together only if their arrays have the same dtype")
        return NumberSet(function(self.items, other.items))

    return combine


class NumberSet(Traced):
    python_type = set
    __or__ = union = _combining(xp.union1d)
    __and__ = intersection = _combining(xp.intersect1d)
    __sub__ = difference = _combining(xp.setdiff1d)
    __xor__ = symmetric_difference = _combining(xp.setxor1d)

    def __init__(self, items: Array) -> None:
        self.items = items

    @staticmethod
    def of(array: Array) -> NumberSet:
        return NumberSet(xp.unique(array))

    def _held(self) -> tuple[Any, ...]:
        return (self.items,)

    def truth(self) -> Value:
        return at_most_value(1, self.items.sizes[0])

    def in_pythons_order(self) -> Array:
        """Small integers lie in the table at their own values."""
        is_small = (self.items < SMALLEST_SET) | (self.items <= self.items.size)
        ordered = xp.all(is_small & (self.items >= 0))
        builder().check(ordered.read(), None, "the order of a set depends on its hash table")
        return self.items

    def _refuse(self, other: Any) -> Any:
        raise Unsupported("changing or comparing sets does not compile")

    __ior__ = __iand__ = __isub__ = __ixor__ = __eq__ = __ne__ = _refuse
    __hash__ = Traced.__hash__
