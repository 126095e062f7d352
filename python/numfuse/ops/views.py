"""Functions that give a view with the axes moved, added, reversed or repeated."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from numfuse.hlo import algebra
from numfuse.hlo.index_maps import fixing, transposition
from numfuse.hlo.ir import RefType
from numfuse.ops import layout, python_ints, sizes
from numfuse.ops.array import Array, Scalar, Tensor
from numfuse.ops.conversion import asarray
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.registry import attribute, implements
from numfuse.ops.sizes import at_most_value, larger, require, smaller, to_axes, to_axis, to_sequence
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import fail, run_in_python_unless


def keeping_scalars(function: Callable[..., Array]) -> Callable[..., Any]:
    """For a NumPy function that calls a method, which a scalar answers with a scalar."""

    @functools.wraps(function)
    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        result = function(a, *args, **kwargs)
        return result[()] if isinstance(a, Scalar | np.generic) and not result.ndim else result

    return call


@implements(np.transpose)
@attribute("T")
@keeping_scalars
def transpose(a: Any, axes: Any = None) -> Array:
    x = asarray(a)
    order = to_axes(axes, x.ndim)[:: -1 if axes is None else 1]
    if len(order) != x.ndim:
        fail(ValueError("axes don't match array"))
    return x.viewed(*transposition(x.sizes, order))


@implements(method="transpose")
def transpose_method(a: Tensor, *axes: Any) -> Array:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    x = asarray(a)
    first, second = to_axis(axis1, x.ndim), to_axis(axis2, x.ndim)
    return transpose(x, [{first: second, second: first}.get(k, k) for k in range(x.ndim)])


@implements(np.matrix_transpose)
@attribute("mT")
def matrix_transpose(x: Any, /) -> Array:
    a = asarray(x)
    if a.ndim < 2:
        fail(ValueError("matrix transpose with ndim < 2 is undefined"))
    return swapaxes(a, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    x = asarray(a)
    sources, destinations = to_axes(source, x.ndim), to_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        fail(ValueError("`source` and `destination` must have the same number of elements"))
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Array:
    x = asarray(a)
    source, place = to_axis(axis, x.ndim), static_int(start)
    place = x.ndim if place == x.ndim else to_axis(place, x.ndim)
    return moveaxis(x, source, place - (source < place))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    x = asarray(a)
    rank = x.ndim + len(to_sequence(axis))
    added = to_axes(axis, rank)
    result: Array = x[(*(None if k in added else slice(None) for k in range(rank)), ...)]
    return result


@implements(np.squeeze, method="squeeze")
@keeping_scalars
def squeeze(a: Any, axis: Any = None) -> Array:
    x = asarray(a)
    if axis is None:
        units = [sizes.is_equal(n, 1) for n in x.sizes]
        if None in units:
            raise Unsupported("the rank of this squeeze is known only at run time; give `axis`")
        axes = tuple(k for k, unit in enumerate(units) if unit)
    else:
        axes = () if not x.ndim and axis in (0, -1) else to_axes(axis, x.ndim)
    for k in axes:
        sizes.require_equal(x.sizes[k], 1, "cannot squeeze out an axis of size {}")
    return x.viewed(*fixing(x.sizes, dict.fromkeys(axes, 0))) if axes else x


def axes_to_add(rank: int, ndim: int) -> tuple[int, ...]:
    """Where `np.atleast_1d`, `_2d` or `_3d` puts new axes."""
    return {(3, 1): (0, 2), (3, 2): (2,)}.get((rank, ndim), tuple(range(rank - ndim)))


def _define_atleast(function: Any, rank: int) -> None:
    @implements(function)
    def atleast(*arys: Any) -> Any:
        arrays = [asarray(a) for a in arys]
        raised = [
            a if a.ndim >= rank else expand_dims(a, axes_to_add(rank, a.ndim)) for a in arrays
        ]
        return raised[0] if len(raised) == 1 else tuple(raised)


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    _define_atleast(_function, _rank)


def _stretched(a: Array, shape: algebra.Shape) -> Array:
    return a.viewed(sizes.broadcast_map(a.sizes, shape), shape)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Array:
    return Array(_stretched(asarray(array), sizes.to_shape(shape)).ref, writable=False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = [asarray(a) for a in args]
    shape = sizes.broadcast_shapes(*(a.sizes for a in arrays))

    def has_shape(a: Array) -> bool:
        return a.ndim == len(shape) and all(map(sizes.is_equal, a.sizes, shape))

    return tuple(a if has_shape(a) else _stretched(a, shape) for a in arrays)


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return tuple(map(from_index, sizes.broadcast_shapes(*map(sizes.to_shape, args))))


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    a = asarray(m)
    axes = to_axes(axis, a.ndim)
    return a[tuple(slice(None, None, -1 if k in axes else 1) for k in range(a.ndim))]


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return flip(of_rank(m, 1), 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return flip(of_rank(m, 2), 1)


def of_rank(m: Any, least: int) -> Array:
    """`m` as an array, which must have at least so many dimensions."""
    a = asarray(m)
    if a.ndim < least:
        fail(ValueError(f"Input must be >= {least}-d."))
    return a


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    a = of_rank(m, 2)
    if len(axes) != 2 or any(not -a.ndim <= static_int(axis) < a.ndim for axis in axes):
        fail(ValueError("rot90 needs two axes of the array"))
    first, second = to_axes(axes, a.ndim)
    turns = static_int(from_index(to_index(k) % 4))
    flipped = flip(a, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def diagonal_view(a: Array, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    """A diagonal that may be written to."""
    first, second = to_axes((axis1, axis2), of_rank(a, 2).ndim)
    k = to_index(offset)
    row, column = larger(-k, 0), larger(k, 0)
    length = larger(smaller(a.sizes[first] - row, a.sizes[second] - column), 0)
    others = [axis for axis in range(a.ndim) if axis not in (first, second)]
    shape = (*(a.sizes[axis] for axis in others), length)
    *dims, along = algebra.dims(shape)
    index_map = dict(zip(others, dims, strict=True))
    index_map.update({first: along + row, second: along + column})
    return a.viewed([index_map[axis] for axis in range(a.ndim)], shape)


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    return Array(diagonal_view(asarray(a), offset, axis1, axis2).ref, writable=False)


@implements(stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    a, windows = asarray(x), sizes.to_shape(window_shape)
    axes = to_axes(axis, a.ndim, repeats=True)
    if len(axes) != len(windows):
        fail(ValueError("window_shape needs one size for each axis"))
    shape = list(a.sizes)
    for k, width in zip(axes, windows, strict=True):
        message = "window shape cannot be larger than input array shape"
        require(at_most_value(width, shape[k]), ValueError, message)
        shape[k] = larger(shape[k] - width + 1, 0)
    dims = algebra.dims((*shape, *windows))
    index_map = list(dims[: a.ndim])
    for k, dim in zip(axes, dims[a.ndim :], strict=True):
        index_map[k] += dim
    return Array(a.viewed(index_map, (*shape, *windows)).ref, writable=False)


@attribute("strides")
def strides(a: Tensor) -> tuple[Any, ...]:
    if not all(sizes.at_most(2, n) for n in a.sizes):
        raise Unsupported("strides compile only for axes that are known to have several elements")
    return tuple(from_index(s * a.dtype.itemsize) for s in asarray(a).ref.strides)


@implements(stride_tricks.as_strided)
def as_strided(x: Any, shape: Any, strides: Any, *, writeable: Any = True) -> Array:
    a, new_shape, steps = asarray(x), sizes.to_shape(shape), sizes.to_indices(strides)
    if len(steps) != len(new_shape):
        fail(ValueError("mismatch in length of strides and shape"))
    if not layout.is_dense(a.ref, layout.named_order("K", a.ndim, a.ref)):
        raise Unsupported("as_strided compiles for contiguous arrays; use sliding_window_view")
    # Compiled code touches only aligned elements of the array itself.
    reason, size = "as_strided reaches outside the array's elements", algebra.product(a.sizes)
    last: algebra.Index = 0
    for n, step in zip(new_shape, steps, strict=True):
        run_in_python_unless(at_most_value(0, step), reason)
        run_in_python_unless(sizes.equal_value(step % a.dtype.itemsize, 0), reason)
        reach = python_ints.multiply(larger(n - 1, 0), step // a.dtype.itemsize)
        last = python_ints.add(last, reach)
    require(at_most_value(last, size - 1), None, reason)
    declared = RefType(a.dtype, new_shape, tuple(step // a.dtype.itemsize for step in steps))
    return Array(builder().reinterpret(a.ref, declared), a.writable and bool(writeable))
