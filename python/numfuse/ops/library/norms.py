"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.versions import NUMPY
from numfuse.ops.array import Array, Tensor
from numfuse.ops.conversion import asarray, is_concrete, tensor
from numfuse.ops.library import lapack
from numfuse.ops.library.control import (
    leave_empty_to_numpy,
    require_all,
    unwrapped,
    without_warnings,
)
from numfuse.ops.library.decompositions import svdvals
from numfuse.ops.python_numbers import PyInt, static_int
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import smaller, to_axes
from numfuse.ops.tracing import Traced, Unsupported
from numfuse.ops.values import FLOAT16, FLOAT64, fail

_FROBENIUS = (None, "fro", "f")


def _known_order(order: Any) -> Any:
    """An `ord=` argument, which chooses the formula."""
    if isinstance(order, PyInt):
        return static_int(order)
    if isinstance(order, Traced):
        value = folding.constant_of(tensor(order).read())
        if value is None:
            raise Unsupported("the order of a norm must be an int, or known when compiling")
        return order.python_type(value)
    if not (order is None or isinstance(order, str) or is_concrete(order)):
        raise Unsupported(f"a {type(order).__name__} does not compile as the order of a norm")
    return order


def _euclidean(x: Array, axes: tuple[int, ...]) -> Any:
    squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
    return xp.sqrt(xp.sum(squares, axes))


def _greatest(x: Tensor, axis: int) -> Any:
    leave_empty_to_numpy(x.sizes[axis])
    return x.max(axis)


def _vector_norm(x: Array, order: Any, axis: int) -> Any:
    if order in (None, 2):
        return _euclidean(x, (axis,))
    if isinstance(order, str):
        fail(ValueError(f"Invalid norm order '{order}' for vectors"))
    if order == 0:
        return (x != 0).astype(x.real.dtype).sum(axis)
    size = abs(x)
    if order == 1:
        return size.sum(axis)
    if abs(order) == np.inf:
        return _greatest(size, axis) if order > 0 else size.min(axis)
    if order < 0 and NUMPY >= (2, 6):  # A zero gives infinity with no warning.
        size = xp.where(size == 0, np.inf, xp.where(size == 0, 1, size) ** order)
    else:
        size **= order
    return size.sum(axis) ** np.reciprocal(order, dtype=size.dtype)


def _matrix_norm(x: Array, order: Any, rows: int, columns: int) -> Any:
    if order in _FROBENIUS:
        return _euclidean(x, (rows, columns))
    if order in (2, -2, "nuc"):
        values = svdvals(xp.moveaxis(x, (rows, columns), (-2, -1)))
        if order == "nuc":
            return values.sum(-1)
        return _greatest(values, -1) if order == 2 else values.min(-1)
    if order not in (1, -1, np.inf, -np.inf):
        fail(ValueError("Invalid norm order for matrices."))
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    totals, axis = abs(x).sum(summed), compared - (compared > summed)
    return _greatest(totals, axis) if order > 0 else totals.min(axis)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    a, order = asarray(x), _known_order(ord)
    a = a if a.dtype.kind in "fc" else a.astype(FLOAT64)
    if isinstance(axis, list):
        fail(TypeError("'axis' must be None, an integer or a tuple of integers"))
    axes = to_axes(axis, a.ndim)
    is_whole = order is None or (order, a.ndim) in ((2, 1), ("fro", 2), ("f", 2))
    if axis is None and is_whole and a.dtype == FLOAT16:
        result = xp.sqrt(xp.vdot(a, a))  # Unlike the squares, this is summed in float32.
    elif axis is None and is_whole:
        result = _euclidean(a, axes)
    elif len(axes) in (1, 2):
        result = _vector_norm(a, order, *axes) if len(axes) == 1 else _matrix_norm(a, order, *axes)
    else:
        fail(ValueError("Improper number of dimensions to norm."))
    return unwrapped(xp.expand_dims(result, axes)) if keepdims else result


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    a = asarray(x)
    if isinstance(axis, tuple):
        raise Unsupported("np.linalg.vector_norm compiles along one axis, or all of them")
    if axis is not None:
        return norm(a, ord, axis, keepdims)
    result = norm(a.flatten(), ord, 0)
    return result.reshape((1,) * a.ndim) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    a, order = lapack.matrices(x), _known_order(p)
    leave_empty_to_numpy(smaller(*a.sizes[-2:]))
    _, result_dtype = lapack.dtypes_of(a)
    result = lapack.output(lapack.real_dtype(result_dtype), (), a)
    if order in (None, 2, -2):
        values = svdvals(a)
        top, bottom = (values[..., 0], values[..., -1])[:: -1 if order == -2 else 1]
        with without_warnings():
            result[...] = top / bottom
    else:
        a = lapack.square_matrices(a)
        with without_warnings():
            inverse = lapack.inverse_or_nan(a)
            result[...] = matrix_norm(a, ord=order) * matrix_norm(inverse, ord=order)
    require_all(result == result, None, "a condition number is not a number")
    return unwrapped(result)
