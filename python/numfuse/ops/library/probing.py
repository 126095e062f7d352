"""Binary searches that look at the same items as NumPy's do.

In a table that is not sorted, the answer depends on those items, and on the answer for the key
before. Each search takes a fixed number of branchless steps.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, MAX_SIZE, Value
from numfuse.hlo.versions import NUMPY
from numfuse.ops.creation import positions
from numfuse.ops.tracing import builder
from numfuse.ops.values import prim, widened

# Whether the key belongs after an item.
Passes: TypeAlias = Callable[[Value], Value]

_SEARCHES_IN_BATCHES = NUMPY >= (2, 5)
# From NumPy's source of `interp`: how far it looks from its guess, and what it searches linearly.
_NEARBY, _LINEAR = 8, 4


def bit_length(n: Index) -> Index:
    if isinstance(n, int):
        return n.bit_length()
    b, most = builder(), MAX_SIZE.bit_length()
    return b.count(prim.less(0, prim.shift_right(b.index(n), positions((most,)))))


def _item(items: Value, place: Value) -> Value:
    """A place past the end gives the last item."""
    b = builder()
    return widened(b.gather(items, [prim.minimum(place, b.index(items.shape[0] - 1))]))


def _bisected(items: Value, passes: Passes, low: Value, high: Value) -> Value:
    def step(k: Index, low: Value, high: Value) -> list[Value]:
        middle = prim.shift_right(prim.add(low, high), 1)
        passed = passes(_item(items, middle))
        after = prim.minimum(prim.add(middle, 1), high)
        return [prim.select(passed, after, low), prim.select(passed, high, middle)]

    return builder().repeat(bit_length(items.shape[0]), step, low, high)[0]


def _halved(items: Value, passes: Passes) -> Value:
    b, (n,) = builder(), items.shape

    def step(k: Index, base: Value, length: Value) -> list[Value]:
        half = prim.shift_right(length, 1)
        middle = prim.add(base, half)
        return [
            prim.select(passes(_item(items, middle)), middle, base),
            prim.subtract(length, half),
        ]

    base, _ = b.repeat(bit_length(n - 1), step, b.index(0), b.index(n))
    return prim.add(base, b.convert(passes(_item(items, base)), INT64))


def as_searchsorted(items: Value, passes: Passes, before: tuple[Value, Value] | None) -> Value:
    """The place of a key in a table that is not empty. `before` is the last key and its place."""
    if _SEARCHES_IN_BATCHES:
        return _halved(items, passes)
    low, high = builder().index(0), builder().index(items.shape[0])
    if before:
        rises, place = passes(before[0]), before[1]
        low = prim.select(rises, place, low)
        high = prim.select(rises, high, prim.minimum(prim.add(place, 1), high))
    return _bisected(items, passes, low, high)


def as_interp(knots: Value, x: Value, before: Value) -> Value:
    """How many knots `np.interp` finds up to `x`, given that count for the point before."""
    b, (n,) = builder(), knots.shape
    size = b.index(n)
    guess = prim.maximum(prim.minimum(prim.subtract(before, 1), prim.subtract(size, 3)), 1)

    def at(offset: int) -> Value:
        return prim.maximum(prim.minimum(prim.add(guess, offset), size), 0)

    def reaches(knot: Value) -> Value:
        return prim.less_equal(knot, x)

    def is_below(offset: int) -> Value:
        knot = _item(knots, at(offset))
        is_short = prim.less_equal(size, _LINEAR)
        return prim.select(is_short, prim.bit_not(reaches(knot)), prim.less(x, knot))

    is_near = prim.bit_and(prim.less(at(_NEARBY + 1), size), is_below(_NEARBY))
    low, high = at(2), prim.select(is_near, at(_NEARBY), size)
    for offset in (2, 1, 0):
        low, high = (prim.select(is_below(offset), at(offset), end) for end in (low, high))
    is_far = prim.bit_and(is_below(0), prim.less(x, _item(knots, at(-1))))
    low = prim.select(
        is_far, prim.select(reaches(_item(knots, at(-_NEARBY))), at(-_NEARBY), 0), low
    )
    count = _bisected(knots, reaches, low, prim.select(is_far, at(-1), high))
    count = prim.select(prim.less(x, _item(knots, b.index(0))), 0, count)
    count = prim.select(prim.less(_item(knots, size), x), size, count)
    return prim.select(prim.equal(x, x), count, before)
