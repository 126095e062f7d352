"""Coordinate grids and arrays of indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.ir import BOOL, INT64
from numfuse.ops.array import Array, Scalar, new_array
from numfuse.ops.conversion import (
    asarray,
    is_python_number,
    operand,
    result_type,
    tensor,
    weak_type,
)
from numfuse.ops.creation import positions, rounded_up_length
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.registry import implements, lookup, wraps, xp
from numfuse.ops.selection import side_by_side, unravelled
from numfuse.ops.sizes import larger, require, require_equal, to_sequence, to_shape
from numfuse.ops.tracing import Traced, Unsupported
from numfuse.ops.values import FLOAT64, cast, fail, to_dtype


def _along(a: Any, axis: int, rank: int) -> Any:
    """A vector laid along one of `rank` axes."""
    return a[tuple(slice(None) if k == axis else None for k in range(rank))]


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        fail(ValueError("Valid values for `indexing` are 'xy' and 'ij'."))
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        _along(asarray(x).flatten() if copy else xp.reshape(x, -1), k, len(xi))
        for x, k in zip(xi, axes, strict=True)
    ]
    grids = grids if sparse else xp.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = to_shape(dimensions)
    if sparse:
        ranges = [xp.arange(from_index(n), dtype=dtype) for n in shape]
        return tuple(_along(x, k, len(shape)) for k, x in enumerate(ranges))
    result = xp.empty((len(shape), *map(from_index, shape)), to_dtype(dtype))
    for axis in range(len(shape)):
        result[axis, ...].write(positions(shape, axis))
    return result


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return (lookup(function) or function)(*indices(shape, dtype))


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    vectors = [asarray(x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        fail(ValueError("Cross index must be 1 dimensional"))
    vectors = [xp.nonzero(x)[0] if x.dtype == BOOL else x for x in vectors]
    vectors = [x.astype(INT64) if x.sizes == (0,) else x for x in vectors]
    return tuple(_along(x, k, len(vectors)) for k, x in enumerate(vectors))


def _python_number(x: Any) -> Any:
    if is_python_number(x):
        return x
    if tensor(x).dtype not in (INT64, FLOAT64):
        raise Unsupported("a grid compiles for 64-bit numbers; use int(), float() or np.meshgrid")
    return tensor(x).item()


def _count_of(step: Any) -> Any:
    """The number of points that an imaginary step asks for."""
    return tensor(abs(step)).astype(INT64).item()


def _axis_of_grid(key: Any, alone: bool) -> Any:
    if not isinstance(key, slice) or key.stop is None:
        raise Unsupported("a grid compiles for slices that have an end")
    given = 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step
    start, stop, step = map(_python_number, given)
    if weak_type(step) is complex:
        count = _count_of(step)
        gaps = from_index(larger(to_index(count) - 1, 1))
        return xp.arange(count, dtype=float) * ((stop - start) / gaps) + start
    dtype = result_type(*map(operand, (start, stop, step)))
    if alone or dtype == INT64:
        return xp.arange(start, stop, step)
    return new_array(cast(positions((rounded_up_length(start, stop, step),)), dtype)) * step + start


class _Subscripted(Traced):
    """One of NumPy's objects that are used with square brackets."""

    def __init__(self, obj: Any, read: Any) -> None:
        self._obj = obj

    @property
    def python_type(self) -> type:
        return type(self._obj)


class _Grid(_Subscripted):
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return _axis_of_grid(key, alone=True)
        vectors = [_axis_of_grid(item, alone=False) for item in key]
        dtype = result_type(*vectors)
        grids = tuple(_along(x.astype(dtype), k, len(key)) for k, x in enumerate(vectors))
        return grids if self._obj.sparse else xp.array(xp.broadcast_arrays(*grids))


class _Joiner(_Subscripted):
    def __getitem__(self, key: Any) -> Any:
        items = []
        for item in key if isinstance(key, tuple) else (key,):
            if isinstance(item, slice) and weak_type(item.step) is complex:
                item = xp.linspace(
                    0 if item.start is None else item.start, item.stop, _count_of(item.step)
                )
            elif isinstance(item, slice):
                item = xp.arange(item.start, item.stop, item.step)
            items.append(operand(item))
        dtype = result_type(*items)
        arrays = [xp.array(item, dtype, copy=None, ndmin=1) for item in items]
        if self._obj is np.c_:
            return xp.concatenate([a[:, None] if a.ndim == 1 else a for a in arrays], -1)
        return xp.concatenate(arrays)


class _Key(_Subscripted):
    def __getitem__(self, key: Any) -> Any:
        return (key,) if self._obj.maketuple and not isinstance(key, tuple) else key


for _obj, _wrapper in (
    (np.mgrid, _Grid),
    (np.ogrid, _Grid),
    (np.r_, _Joiner),
    (np.c_, _Joiner),
    (np.s_, _Key),
):
    wraps(type(_obj))(_wrapper)


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (xp.arange(n),) * static_int(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    if arr.ndim < 2:
        fail(ValueError("input array must be at least 2-d"))
    for n in arr.sizes:
        require_equal(n, arr.sizes[0], "All dimensions of input must be of equal length")
    return diag_indices(arr.length(), arr.ndim)


def _separate(positions: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(x.copy() for x in positions)


@implements(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    return _separate(xp.nonzero(xp.tri(n, m, k, bool)))


@implements(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    return _separate(xp.nonzero(~xp.tri(n, m, k - 1, bool)))


def _define_from(function: Any, of_sizes: Any) -> None:
    @implements(function)
    def indices_from(arr: Array, k: Any = 0) -> Any:
        if arr.ndim != 2:
            fail(ValueError("input array must be 2-d"))
        return of_sizes(arr.shape[0], k, arr.shape[1])


_define_from(np.tril_indices_from, tril_indices)
_define_from(np.triu_indices_from, triu_indices)


def _within(obj: Any, n: algebra.Index, message: str) -> Any:
    """An array of integers, checked to lie in `range(n)`."""
    x = tensor(obj)
    if x.dtype.kind not in "biu":
        fail(TypeError("only int indices permitted"))
    x = x.astype(INT64)
    require(xp.all((x >= 0) & (x < from_index(n))).read(), ValueError, message)
    return x


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    sizes = to_shape(shape)
    flat = _within(indices, algebra.product(sizes), "index is out of bounds for this shape").read()
    coordinates = unravelled(flat, sizes)
    return side_by_side(coordinates) if flat.shape else tuple(map(Scalar, coordinates))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    sizes, coordinates = to_shape(dims), to_sequence(multi_index)
    if len(sizes) != len(coordinates):
        fail(ValueError(f"parameter multi_index must be a sequence of length {len(sizes)}"))
    flat = tensor(0)
    for x, n in zip(coordinates, sizes, strict=True):
        flat = flat * from_index(n) + _within(x, n, "invalid entry in coordinates array")
    return flat
