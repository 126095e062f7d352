"""Products of tensors, and chains of matrix products."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numfuse.ops.array import Array, allocate, new_array
from numfuse.ops.conversion import asarray, is_scalar, result_type
from numfuse.ops.library.control import axis_in_shape
from numfuse.ops.products import matrix_product
from numfuse.ops.python_numbers import static_int
from numfuse.ops.rearranging import grouped, reshaped
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import (
    broadcast_shapes,
    is_equal,
    require_equal,
    to_axes,
    to_axis,
    to_sequence,
)
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import fail

# Stands for a size that is not known on entry, when orders of multiplication are compared.
_UNKNOWN_SIZE = 100


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    x, y = asarray(a), asarray(b)
    if is_scalar(axes):
        axes = list(range(-static_int(axes), 0)), list(range(static_int(axes)))
    first, second = (
        to_axes([axis_in_shape(k, v) for k in to_sequence(given)], v.ndim)
        for given, v in zip(axes, (x, y), strict=True)
    )
    if len(first) != len(second):
        fail(ValueError("shape-mismatch for sum"))
    for i, j in zip(first, second, strict=True):
        require_equal(x.sizes[i], y.sizes[j], "shape-mismatch for sum: {} and {}")
    rows = [k for k in range(x.ndim) if k not in first]
    columns = [k for k in range(y.ndim) if k not in second]
    left, right = grouped(x.read(), rows, first), grouped(y.read(), second, columns)
    shape = (*(x.sizes[k] for k in rows), *(y.sizes[k] for k in columns))
    return new_array(reshaped(matrix_product(left, right, result_type(x, y)), shape))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    x, y = asarray(a), asarray(b)
    if not y.ndim:
        return x * y
    rank = max(x.ndim, y.ndim)
    x, y = (v[(None,) * (rank - v.ndim)] for v in (x, y))
    blocks = x[(slice(None), None) * rank] * y[(None, slice(None)) * rank]
    return blocks.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)])


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = asarray(a), asarray(b)
    dtype = result_type(x, y)
    x, y = xp.moveaxis(x.astype(dtype), axisa, -1), xp.moveaxis(y.astype(dtype), axisb, -1)
    if not (is_equal(x.sizes[-1], 3) and is_equal(y.sizes[-1], 3)):
        raise Unsupported("np.cross compiles for vectors that are known to have three components")
    result = allocate(dtype, (*broadcast_shapes(x.sizes[:-1], y.sizes[:-1]), 3))
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = xp.subtract(x[..., j] * y[..., k], x[..., k] * y[..., j])
    return (
        result if to_axis(axisc, result.ndim) == result.ndim - 1 else xp.moveaxis(result, -1, axisc)
    )


@implements(np.linalg.cross)
def linalg_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if not isinstance(arrays, list | tuple):
        raise Unsupported("np.linalg.multi_dot compiles for a list of fixed length")
    if len(arrays) < 2:
        fail(ValueError("Expecting at least two arrays."))
    if len(arrays) == 2:
        return xp.dot(*arrays)
    chain = [asarray(a) for a in arrays]
    ends = chain[0].ndim, chain[-1].ndim
    if not {*ends} <= {1, 2} or any(a.ndim != 2 for a in chain[1:-1]):
        fail(LinAlgError("Array must be two-dimensional"))
    sides = [1 if ends[0] == 1 else chain[0].sizes[0], *(a.sizes[0] for a in chain[1:])]
    sides.append(1 if ends[1] == 1 else chain[-1].sizes[1])
    sizes = [builder().example(n) or _UNKNOWN_SIZE for n in sides]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that a stretch of the chain takes, and where to split it."""
        outer = sizes[start] * sizes[stop]
        return min(
            (
                (cheapest(start, k)[0] + cheapest(k, stop)[0] + outer * sizes[k], k)
                for k in range(start + 1, stop)
            ),
            default=(0, start),
        )

    def product(start: int, stop: int) -> Any:
        split = cheapest(start, stop)[1]
        return (
            chain[start] if split == start else xp.dot(product(start, split), product(split, stop))
        )

    return product(0, len(chain))
