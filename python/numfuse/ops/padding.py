"""Copies whose elements are those of one array, moved: roll, pad, tile and repeat."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, MAX_SIZE, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, allocate, new_array
from numfuse.ops.conversion import asarray, assigned_value, check_cast, is_scalar, tensor
from numfuse.ops.creation import positions
from numfuse.ops.indexing import section
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.rearranging import flattened, picked, reshaped
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import (
    all_of,
    at_most,
    at_most_value,
    equal_value,
    is_equal,
    replaced,
    require,
    stretch,
    to_axes,
    to_axis,
    to_indices,
    to_sequence,
    to_shape,
    to_size,
)
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, cast, fail, prim, run_in_python_unless

_SMALL_SHIFT = 2**60  # A few of these and a position add up within 64 bits.


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    source = asarray(a)
    x = flattened(source.read()) if axis is None else source.read()
    shifts, axes = to_indices(shift), to_axes(axis, len(x.shape), repeats=True)
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count}:
        fail(ValueError("shape mismatch: `shift` and `axis` cannot be broadcast together"))
    index_map = list(algebra.dims(x.shape))
    for k in range(count):
        along, step = axes[k % len(axes)], shifts[k % len(shifts)]
        is_small = max(map(abs, algebra.interval(step))) < _SMALL_SHIFT
        index_map[along] -= step if is_small else step % x.shape[along]
    for along in set(axes):
        index_map[along] %= x.shape[along]
    rolled = builder().reindex(x, index_map, x.shape)
    if axis is None:
        return new_array(reshaped(rolled, source.sizes))
    return new_array(rolled, layout.named_order("K", source.ndim, source.ref))


def _pairs(obj: Any, ndim: int) -> list[tuple[Any, Any]]:
    """An argument of `np.pad`, as (before, after) for each axis."""
    rows = [list(to_sequence(row)) for row in to_sequence(obj)]
    is_flat = all(is_scalar(item) for item in to_sequence(obj))
    rows = [[row[0] for row in rows]] if is_flat else rows
    if len(rows) not in (1, ndim) or {len(row) for row in rows} not in ({1}, {2}):
        fail(ValueError("the argument cannot be broadcast to one pair for each axis"))
    return [(row[0], row[-1]) for row in (rows * ndim)[:ndim]]


def _clamp(i: Index, n: Index) -> Index:
    return algebra.minimum(algebra.maximum(i, 0), n - 1)


def _mirror(repeats_edge: int) -> Callable[[Index, Index], Index]:
    def source(i: Index, n: Index) -> Index:
        period = 2 * (n - 1 + repeats_edge)
        bounces_once = at_most(1 - n, i) and at_most(i, 2 * n - 2)
        i = algebra.maximum(i, -i - repeats_edge) if bounces_once else i % period
        return algebra.minimum(i, period - repeats_edge - i)

    return source


# For each mode: which element of an axis of size n is found at the position i.
_SOURCES: dict[str, Callable[[Index, Index], Index]] = {
    "constant": _clamp,
    "edge": _clamp,
    "wrap": algebra.modulo,
    "reflect": _mirror(0),
    "symmetric": _mirror(1),
}


def _with_margins(x: Value, a: Array, starts: list[Index], fills: list[Any]) -> Value:
    """`x` with constants around the place of `a`. At a corner, the last axis wins."""
    b = builder()
    margins: list[tuple[Value, Value]] = []
    for axis, (start, n, pair) in enumerate(zip(starts, a.sizes, fills, strict=True)):
        here = positions(x.shape, axis)
        insides = prim.less_equal(b.index(start), here), prim.less(here, b.index(start + n))
        margins += zip(insides, (assigned_value(fill, a.dtype) for fill in pair), strict=True)
    if len({fill for _, fill in margins}) == 1:
        inside = functools.reduce(prim.bit_and, (inside for inside, _ in margins))
        margins = [(inside, margins[0][1])]
    for inside, fill in margins:
        x = prim.select(inside, x, fill)
    return x


_STATISTICS = ("maximum", "minimum", "mean", "median")


def _statistic(mode: str, inward: Any, width: Any, length: Any) -> Any:
    require(at_most_value(1, to_index(length)), None, "a statistic of no elements pads an array")
    value = getattr(xp, mode.removesuffix("imum"))(inward[:length], 0, keepdims=True)
    value = value.round() if inward.dtype.kind in "iu" else value
    return xp.broadcast_to(value.astype(inward.dtype), (width, *inward.shape[1:]))


def _ramp(inward: Any, width: Any, end: Any) -> Any:
    return xp.linspace(end, inward[0], width, endpoint=False, dtype=inward.dtype)


def _extended(a: Any, widths: list[Any], margin: Callable[..., Any], options: list[Any]) -> Value:
    """Adds margins to one axis after another.

    `margin(inward, width, option)` has the axis first, running from the outside to the inside.
    """
    for axis, (pair, option) in enumerate(zip(widths, options, strict=True)):
        x = xp.moveaxis(a, axis, 0)
        before, after = (
            margin(inward, from_index(width), given)
            for inward, width, given in zip((x, x[::-1]), pair, option, strict=True)
        )
        a = xp.moveaxis(xp.concatenate([before, x, after[::-1]]), 0, axis)
    return tensor(a).read()


@implements(np.pad)
def pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = None,
    stat_length: Any = None,
    end_values: Any = None,
) -> Array:
    b, a = builder(), asarray(array)
    modes = [*_SOURCES, *_STATISTICS, "linear_ramp"]
    if mode not in modes or isinstance(pad_width, dict):
        raise Unsupported(f"np.pad compiles for a sequence of widths and the modes {modes}")
    options = (constant_values, ["constant"]), (stat_length, _STATISTICS), (end_values, modes[-1:])
    if any(option is not None and mode not in owners for option, owners in options):
        fail(ValueError(f"unsupported keyword arguments for mode '{mode}'"))
    message = "index can't contain negative values"
    pairs = _pairs(pad_width, max(a.ndim, 1))
    widths = [[to_size(to_index(w), message) for w in pair] for pair in pairs][: a.ndim]
    starts = [before for before, _ in widths]
    shape = tuple(before + n + after for n, (before, after) in zip(a.sizes, widths, strict=True))
    order = layout.named_order("A", a.ndim, a.ref)
    if mode != "constant":
        for n in a.sizes:
            require(at_most_value(1, n), None, "an empty array is padded")
    if mode in _STATISTICS:
        lengths = _pairs(MAX_SIZE if stat_length is None else stat_length, a.ndim)
        return new_array(_extended(a, widths, functools.partial(_statistic, mode), lengths), order)
    if mode == "linear_ramp":
        ends = _pairs(asarray(0 if end_values is None else end_values)[()], a.ndim)
        return new_array(_extended(a, widths, _ramp, ends), order)
    if mode != "constant" or all(at_most(1, n) for n in a.sizes):
        places = zip(algebra.dims(shape), starts, a.sizes, strict=True)
        x = b.reindex(a.read(), [_SOURCES[mode](d - start, n) for d, start, n in places], shape)
    else:
        # An array that may be empty has no element to clamp to.
        canvas = xp.zeros(tuple(map(from_index, shape)), a.dtype)
        inner = [d + start for d, start in zip(algebra.dims(a.sizes), starts, strict=True)]
        canvas.viewed(inner, a.sizes).write(a.read())
        x = canvas.read()
    if mode == "constant":
        given = 0 if constant_values is None else constant_values
        fills = _pairs(asarray(given)[()], a.ndim)
        x = _with_margins(x, a, starts, fills)
    return new_array(x, order)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    for count in to_indices(reps):
        require(at_most_value(0, count), None, "NumPy takes a negative count for an open size")
    counts = to_shape(reps)
    a = xp.array(A, copy=None, ndmin=len(counts))
    counts = (1,) * (a.ndim - len(counts)) + counts
    shape = tuple(n * count for n, count in zip(a.sizes, counts, strict=True))
    index_map = [d % n for d, n in zip(algebra.dims(shape), a.sizes, strict=True)]
    order = layout.named_order("K", a.ndim, a.ref)
    if order != layout.c_order(a.ndim) and not all(is_equal(count, 1) for count in counts):
        is_copy = all_of(*(equal_value(count, 1) for count in counts))
        run_in_python_unless(prim.bit_not(is_copy), "a single tile keeps its memory order")
        order = layout.c_order(a.ndim)
    return new_array(builder().reindex(a.read(), index_map, shape), order)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    x, shape = flattened(tensor(a).read()), to_shape(new_shape)
    require(at_most_value(1, x.shape[0]), None, "an empty array is resized")
    size = (algebra.product(shape),)
    cycled = builder().reindex(x, [algebra.dims(size)[0] % x.shape[0]], size)
    return new_array(reshaped(cycled, shape))


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    b, x = builder(), tensor(a).read()
    x = flattened(x) if axis is None or not x.shape else x
    axis = 0 if axis is None else to_axis(axis, len(x.shape))
    given = repeats if isinstance(repeats, Array) else asarray(repeats, INT64)
    check_cast(given.dtype, INT64, "safe")
    counts, n = cast(given.read(), INT64), x.shape[axis]
    if counts.shape in ((), (1,)):
        count = to_size(b.as_index(reshaped(counts, ())))
        shape = replaced(x.shape, axis, n * count)
        dims = algebra.dims(shape)
        return new_array(b.reindex(x, replaced(dims, axis, dims[axis] // count), shape))
    counts = stretch(counts, (n,))
    negative = b.reduce(prim.less(counts, 0), "bit_or", [0])
    require(prim.bit_not(negative), ValueError, "repeats may not contain negative values.")
    # The sum in floating point cannot wrap.
    fits = prim.less(b.reduce(cast(counts, FLOAT64), "add", [0]), MAX_SIZE)
    require(fits, MemoryError, "Unable to allocate the repeated array")
    total = b.assume(b.reduce(counts, "add", [0]), 0, MAX_SIZE)
    result = allocate(x.dtype, replaced(x.shape, axis, total))

    def write_run(k: Index, written: Value) -> list[Value]:
        start = b.assume(written, 0, total)
        count = b.assume(picked(counts, {0: k}), 0, total - start)
        run = section(result, axis, start, count)
        run.write(b.reindex(x, replaced(algebra.dims(run.sizes), axis, k), run.sizes))
        return [b.index(start + count)]

    b.repeat(n, write_run, b.index(0))
    return result
