"""Binary search in an array, and the functions that look values up with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import BOOL, INT64, DType, Value
from numfuse.ops.array import Array, Scalar, allocate, new_array
from numfuse.ops.conversion import asarray, check_cast, tensor
from numfuse.ops.gradients import derivative_order
from numfuse.ops.library import probing
from numfuse.ops.library.control import leave_empty_to_numpy, require_all, unwrapped
from numfuse.ops.rearranging import flattened, picked, reshaped
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, at_most_value, require_equal
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, ask, cast, fail, is_nan, prim, widened

# Keys that share one narrowing of the table, which costs as much as two searches. An estimate.
_BLOCK = 256
# Items of a table that are checked for order in the time that one search takes. An estimate.
_CHECKED_FOR_A_KEY = 32
# The least and the greatest answer, and the steps that a search between them takes.
_Bounds: TypeAlias = tuple[Value, Value, Index]
_Finish: TypeAlias = Callable[[Value, Value], Value]
_Earlier: TypeAlias = tuple[Value, Value] | None  # The key before and its place, if there is one.


def _sorts_before(x: Value, y: Value) -> Value:
    """The order of `np.sort`, in which NaN comes last."""
    if x.dtype.kind != "f":
        return prim.less(x, y)
    return prim.bit_and(prim.bit_not(prim.less_equal(y, x)), prim.equal(x, x))


def _search(items: Value, side: str, key: Value, low: Value, high: Value, steps: Index) -> Value:
    """Where `key` belongs among sorted `items`, if that is from `low` to `high`.

    The answer is found bit by bit, so that every search takes the same branchless steps.
    """
    b = builder()

    def step(k: Index, known: Value) -> list[Value]:
        tried = prim.minimum(prim.add(known, prim.shift_left(1, b.index(steps - 1 - k))), high)
        item = widened(b.gather(items, [prim.subtract(tried, 1)]))
        if side == "left":
            return [prim.select(_sorts_before(item, key), tried, known)]
        return [prim.select(_sorts_before(key, item), known, tried)]

    return b.repeat(steps, step, low)[0] if steps != 0 else low


def _ensure_sorted(table: Array, keys: Value) -> bool:
    """Leaves an unsorted table to NumPy. False, with no check, if there are too few keys for it."""
    affordable = _CHECKED_FOR_A_KEY * algebra.product(keys.shape) + _BLOCK
    if not keys.shape or not at_most(table.sizes[0], affordable):
        return False
    pairs = (widened(part.read()) for part in (table[1:], table[:-1]))
    require_all(~new_array(_sorts_before(*pairs)), None, "the array to search is not sorted")
    return True


def _in_turn(
    keys: Value, dtype: DType, finish: _Finish, search: Callable[[Value, _Earlier], Value]
) -> Any:
    """`finish(key, place)` for each key, where a search may depend on the one before."""
    b, wide, count = builder(), widened(keys), algebra.product(keys.shape)
    if not keys.shape:
        return Scalar(finish(wide, search(wide, None)))
    leave_empty_to_numpy(count)
    flat, result = flattened(wide), allocate(dtype, (count,))

    def one(k: Index, earlier: _Earlier) -> list[Value]:
        key = picked(flat, {0: k})
        place = search(key, earlier)
        result.viewed([k], ()).write(finish(key, place))
        return [key, place]

    b.repeat(count - 1, lambda k, key, place: one(k + 1, (key, place)), *one(0, None))
    return _shaped(result, keys)


def _shaped(result: Array, keys: Value) -> Array:
    return result if len(keys.shape) == 1 else new_array(reshaped(result.read(), keys.shape))


def _looked_up(table: Array, side: str, keys: Value, dtype: DType, finish: _Finish) -> Any:
    """`finish(key, place)` for each key and the place where it belongs in the sorted `table`."""
    b, (n,), count = builder(), table.sizes, algebra.product(keys.shape)
    items, wide = table.read(), widened(keys)
    whole = b.constant(0, INT64), b.index(n), probing.bit_length(n)
    if not keys.shape:
        return Scalar(finish(wide, _search(items, side, wide, *whole)))
    flat, result = flattened(wide), allocate(dtype, (count,))

    def fill(start: Index, length: Index) -> None:
        block = b.reindex(flat, [start + algebra.dims((length,))[0]], (length,))
        bounds = whole if length == count else _narrowed(items, side, block, whole)

        def one(k: Index) -> None:
            key = picked(flat, {0: start + k})
            result.viewed([start + k], ()).write(finish(key, _search(items, side, key, *bounds)))

        b.repeat(length, one)

    if isinstance(count, int) and count <= _BLOCK:
        fill(0, count)
    else:
        blocks = (count + _BLOCK - 1) // _BLOCK
        b.repeat(blocks, lambda k: fill(k * _BLOCK, algebra.minimum(count - k * _BLOCK, _BLOCK)))
    return _shaped(result, keys)


def _narrowed(items: Value, side: str, keys: Value, whole: _Bounds) -> _Bounds:
    """The part of the table that these keys fall in, which is short if they are close together."""
    b = builder()
    ends = [
        b.reduce(keys, name, [0])
        for name in (("bit_and", "bit_or") if keys.dtype == BOOL else ("minimum", "maximum"))
    ]
    low, high = (_search(items, side, end, *whole) for end in ends)
    if keys.dtype.kind == "f":
        low = prim.select(is_nan(ends[0]), 0, low)
    low = prim.minimum(low, high)
    return low, high, probing.bit_length(b.assume(prim.subtract(high, low), 0, items.shape[0]))


def _in_one_dtype(a: Any, v: Any, side: str) -> tuple[Array, Value]:
    table, keys = asarray(a), tensor(v)
    ask(np.searchsorted, np.zeros((1,) * table.ndim), 0, side)
    dtype = np.result_type(table.dtype, keys.dtype)
    if dtype.kind == "c":
        raise Unsupported("np.searchsorted does not compile for complex numbers")
    return table.astype(dtype, copy=False), cast(keys.read(), dtype)


def places_in_sorted(a: Any, v: Any, side: str = "left") -> Any:
    """`np.searchsorted`, for a table that is known to be sorted."""
    table, keys = _in_one_dtype(a, v, side)
    return _looked_up(table, side, keys, INT64, lambda key, place: place)


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table, keys = _in_one_dtype(a, v, side)
    if table.sizes[0] == 0 or _ensure_sorted(table, keys):
        return places_in_sorted(table, v, side)
    leave_empty_to_numpy(table.sizes[0])
    items = table.read()

    def search(key: Value, earlier: _Earlier) -> Value:
        def passes(item: Value) -> Value:
            if side == "left":
                return _sorts_before(item, key)
            return prim.bit_not(_sorts_before(key, item))

        return probing.as_searchsorted(items, passes, earlier)

    return _in_turn(keys, INT64, lambda key, place: place, search)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    keys, edges = tensor(x), asarray(bins)
    if "c" in (keys.dtype.kind, edges.dtype.kind):
        fail(TypeError("x and bins may not be complex"))
    if edges.ndim != 1:
        fail(ValueError("bins must have one dimension"))
    wide = edges.astype(FLOAT64)
    rising, falling = xp.all(wide[:-1] <= wide[1:]), xp.all(wide[:-1] >= wide[1:])
    require_all(rising | falling, None, "the bins are not monotonic")
    table = xp.where(rising, edges, edges[::-1])
    found = places_in_sorted(table, keys, "left" if right else "right")
    return unwrapped(xp.where(rising, found, edges.size - found))


def _between(x: Value, knots: list[Value], heights: list[Value]) -> Value:
    """The line through two points, at `x`, with NumPy's second tries where it is not a number."""

    def quiet(name: str, first: Value, second: Value) -> Value:
        return builder().elementwise(name, first, second, quiet=True)

    slope = quiet("divide", quiet("subtract", *heights[::-1]), quiet("subtract", *knots[::-1]))
    first, second = (
        quiet("add", quiet("multiply", slope, quiet("subtract", x, knot)), height)
        for knot, height in zip(knots, heights, strict=True)
    )
    is_level = prim.bit_and(is_nan(second), prim.equal(*heights))
    return prim.select(is_nan(first), prim.select(is_level, heights[0], second), first)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    b, points, knots, heights = builder(), tensor(x), asarray(xp), asarray(fp)
    given = [tensor(end) for end in (left, right) if end is not None]
    if heights.dtype.kind == "c" or any(end.ndim for end in given):
        raise Unsupported("np.interp compiles for real values, and numbers as left and right")
    for array in (points, knots, *given):
        check_cast(array.dtype, FLOAT64, "safe")
    if knots.ndim != 1 or heights.ndim != 1:
        fail(ValueError("xp and fp must have one dimension"))
    n = require_equal(knots.sizes[0], heights.sizes[0], "fp and xp are not of the same length.")
    leave_empty_to_numpy(n)
    knots, heights = (array.astype(FLOAT64, copy=False) for array in (knots, heights))
    below, above = (
        cast(tensor(heights[k] if end is None else end).read(), FLOAT64)
        for k, end in ((0, left), (-1, right))
    )
    tables, last = (knots.read(), heights.read()), b.index(n - 1)
    end, has_several = knots[-1].read(), at_most_value(2, n)

    def at(point: Value, count: Value) -> Value:
        places = [prim.maximum(prim.subtract(count, 1), 0), prim.minimum(count, last)]
        xs, ys = ([b.gather(table, [place]) for place in places] for table in tables)
        on_knot, line = prim.equal(point, xs[0]), _between(point, xs, ys)
        if derivative_order():  # The line has the slope, and nearly always the same value.
            on_knot = prim.bit_and(on_knot, prim.not_equal(line, ys[0]))
        y = prim.select(prim.bit_or(on_knot, prim.equal(places[0], last)), ys[0], line)
        y = prim.select(prim.equal(count, 0), below, prim.select(prim.less(end, point), above, y))
        return prim.select(prim.bit_and(is_nan(point), has_several), point, y)

    def search(point: Value, earlier: _Earlier) -> Value:
        return probing.as_interp(tables[0], point, earlier[1] if earlier else b.index(1))

    keys = cast(points.read(), FLOAT64)
    if not _ensure_sorted(knots, keys):
        return _in_turn(keys, FLOAT64, at, search)
    require_all(knots[-1] == knots[-1], None, "a point to interpolate between is NaN")
    return _looked_up(knots, "right", keys, FLOAT64, at)
