"""Products of vectors and matrices. Every sum of products is one `matmul`."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import BOOL, INT64, DType, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, array_or_scalar
from numfuse.ops.conversion import asarray, check_cast, result_type, tensor
from numfuse.ops.rearranging import flattened, reshaped
from numfuse.ops.registry import added_in_later_numpy, implements, xp
from numfuse.ops.sizes import at_most_value, broadcast_shapes, require_equal, stretch
from numfuse.ops.tracing import builder
from numfuse.ops.ufuncs import check_output, deliver, to_outs
from numfuse.ops.values import cast, fail, leave_to_python_if, to_dtype, working_dtype
from numfuse.ops.views import of_rank


def matrix_product(x: Value, y: Value, dtype: DType) -> Value:
    """`x @ y` in `dtype`, for values of one or more dimensions."""
    left = x if len(x.shape) > 1 else reshaped(x, (1, *x.shape))
    right = y if len(y.shape) > 1 else reshaped(y, (*y.shape, 1))
    message = "shapes not aligned: the sizes to sum over are {} and {}"
    inner = require_equal(left.shape[-1], right.shape[-2], message)
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    rows, columns = left.shape[-2], right.shape[-1]
    working = INT64 if dtype == BOOL else working_dtype(dtype)
    left = stretch(cast(cast(left, dtype), working), (*batch, rows, inner))
    right = stretch(cast(cast(right, dtype), working), (*batch, inner, columns))
    shape = (*batch, *[rows][: len(x.shape) - 1], *[columns][: len(y.shape) - 1])
    return cast(reshaped(builder().matmul(left, right), shape), dtype)


def stack_order(batch: Shape, rank: int, *operands: Array) -> layout.Order:
    """The order of a result for stacks of matrices. Only its `batch` axes follow the operands."""
    corners = [
        x.viewed((*algebra.dims(x.sizes[:-2]), 0, 0), x.sizes[:-2]).ref
        for x in operands
        if x.ndim > 3 and 0 not in x.sizes
    ]
    return (*layout.common_order(batch, corners), *range(len(batch), rank))


@implements(np.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Tensor:
    a, b = asarray(x1), asarray(x2)
    if not a.ndim or not b.ndim:
        fail(ValueError("matmul: an input operand does not have enough dimensions"))
    common = result_type(a, b) if dtype is None else to_dtype(dtype)
    (target,) = to_outs(out, 1)
    for x in (a, b):
        check_cast(x.dtype, common, "same_kind")
    check_output(common, target)
    product = matrix_product(a.read(), b.read(), common)
    batch = product.shape[: max(a.ndim, b.ndim, 2) - 2]
    return deliver(product, stack_order(batch, len(product.shape), a, b), target)


def _contracted(x: Value, y: Value, dtype: DType) -> Value:
    """`np.dot` for values of one or more dimensions."""
    if len(y.shape) > 2 and len(x.shape) > 1:
        shape = (*x.shape[:-1], *y.shape[:-2], y.shape[-1])
        x = reshaped(x, (*x.shape[:-1], *[1] * (len(y.shape) - 1), x.shape[-1]))
        return reshaped(matrix_product(x, y, dtype), shape)
    return matrix_product(x, y, dtype)


def _scaled(a: Any, factor: Any) -> Any:
    """Several elements go to BLAS, which adds their multiples to zeros unless the factor is 0."""
    several = Scalar(at_most_value(2, algebra.product(a.sizes)))
    product = xp.multiply(xp.where(several & (factor == 0), a.dtype.type(0), a), factor, order="C")
    return xp.add(product, 0, out=product, where=several)


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    x, y = tensor(a), tensor(b)
    dtype = result_type(x, y)
    if out is not None:
        is_c = isinstance(out, Array) and layout.is_dense(out.ref, layout.c_order(out.ndim))
        usable = bool(is_c and out.dtype == dtype and out.ndim and x.ndim and y.ndim)
        leave_to_python_if(not usable, "np.dot does not accept this output array")
    if not x.ndim or not y.ndim:
        uses_blas = dtype.char in "fdFD" and 0 < max(x.ndim, y.ndim) <= 2
        return _scaled(*((x, y) if x.ndim else (y, x))) if uses_blas else xp.multiply(x, y)
    return deliver(_contracted(x.read(), y.read(), dtype), None, out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    x, y = tensor(a), tensor(b)
    return dot(x, xp.swapaxes(y, -1, -2) if x.ndim and y.ndim > 1 else y)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Tensor:
    x, y = tensor(a), tensor(b)
    product = matrix_product(flattened(x.conj().read()), flattened(y.read()), result_type(x, y))
    return array_or_scalar(product)


@implements(np.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = (xp.moveaxis(x, axis, -1) for x in (x1, x2))
    return matmul(a.conj()[..., None, :], b[..., None])[..., 0, 0][()]


@implements(*added_in_later_numpy("matvec"))
def matvec(x1: Any, x2: Any, /) -> Any:
    return matmul(of_rank(x1, 2), of_rank(x2, 1)[..., None])[..., 0]


@implements(*added_in_later_numpy("vecmat"))
def vecmat(x1: Any, x2: Any, /) -> Any:
    return matmul(of_rank(x1, 1).conj()[..., None, :], of_rank(x2, 2))[..., 0, :]


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    left, right = (array_or_scalar(flattened(tensor(x).read())) for x in (a, b))
    return xp.multiply(left[:, None], right, out=out)


@implements(np.trace, method="trace")
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return xp.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)
