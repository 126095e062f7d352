"""Means and variances."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.index_maps import inverse
from numfuse.hlo.ir import INT64, DType, Value
from numfuse.ops.array import Tensor, array_or_scalar
from numfuse.ops.conversion import is_concrete, tensor
from numfuse.ops.reductions import accumulator_dtype, combine, finish, mask_for, reduced
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import (
    at_most,
    at_most_value,
    equal_value,
    require,
    stretch,
    to_axes,
)
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.ufuncs import to_outs
from numfuse.ops.values import (
    FLOAT32,
    FLOAT64,
    cast,
    fail,
    prim,
    run_in_python_unless,
    working_dtype,
)

_EXACT_IN_FLOAT32 = 2**24
_NO_ELEMENTS = "NumPy warns about a statistic of too few elements"


def _count(a: Tensor, axes: Sequence[int], mask: Value | None) -> Value:
    """How many elements go into each result."""
    b = builder()
    if mask is None:
        count = algebra.product(a.sizes[axis] for axis in axes)
        run_in_python_unless(at_most_value(1, count), _NO_ELEMENTS)
        return b.index(count)
    return _all_positive(b.reduce(cast(mask, INT64), "add", axes))


def _all_positive(count: Value) -> Value:
    empty = builder().reduce(prim.less_equal(count, 0), "bit_or", range(len(count.shape)))
    run_in_python_unless(prim.bit_not(empty), _NO_ELEMENTS)
    return count


def _divided(total: Value, count: Value, out: Any) -> Value:
    """`total / count` in double precision, rounded to the dtype in which NumPy keeps the total."""
    (target,) = to_outs(out, 1)
    total = total if target is None else cast(total, target.dtype)
    dtype = np.result_type(total.dtype, FLOAT64)
    if total.dtype == FLOAT32 and count.dtype == INT64 and not count.shape:
        # Rounding a quotient of two float32 twice gives the same as rounding it once.
        dtype = FLOAT32 if at_most(folding.index_of(count), _EXACT_IN_FLOAT32) else dtype
    return cast(combine(np.divide, cast(total, dtype), cast(count, dtype)), total.dtype)


def _statistic_dtype(a: Tensor, dtype: Any, out: Any) -> DType:
    if dtype is None and a.dtype.kind in "biu":
        return FLOAT64
    return accumulator_dtype(np.add, a.dtype, dtype, out)


@implements(np.mean, method="mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Tensor:
    a = tensor(a)
    axes, mask = to_axes(axis, a.ndim), mask_for(a, where)
    result_dtype = _statistic_dtype(a, dtype, out)
    x = cast(a.read(), working_dtype(result_dtype) if dtype is None else result_dtype)
    # The check on the count comes last, where it does not part two passes over one mask.
    average = _divided(reduced(np.add, x, axes, mask=mask), _count(a, axes, mask), out)
    return finish(cast(average, result_dtype) if out is None else average, a, axes, out, keepdims)


def _variance(a: Tensor, axes: Sequence[int], dtype: Any, out: Any, ddof: Any, where: Any) -> Value:
    mask, total_dtype = mask_for(a, where), _statistic_dtype(a, dtype, None)
    deviation = xp.subtract(a, mean(a, axes, total_dtype, keepdims=True, where=where))
    if deviation.dtype.kind == "c":
        squares = xp.square(deviation.real) + xp.square(deviation.imag)
    else:
        squares = xp.square(deviation)
    x = cast(squares.read(), _statistic_dtype(squares, dtype, out))
    total, count = reduced(np.add, x, axes, mask=mask), _count(a, axes, mask)
    if not (is_concrete(ddof) and ddof == 0):
        lost = tensor(ddof).read()
        common = np.result_type(lost.dtype, INT64)
        count = _all_positive(prim.subtract(cast(count, common), cast(lost, common)))
    return _divided(total, count, out)


def _define_spread(function: Any, is_root: bool) -> None:
    @implements(function, method=function.__name__)
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Any:
        a = tensor(a)
        axes = to_axes(axis, a.ndim)
        variance = finish(_variance(a, axes, dtype, out, ddof, where), a, axes, out, keepdims)
        if is_root and variance.dtype.kind not in "fc":
            raise Unsupported("a standard deviation with an integer dtype does not compile")
        return xp.sqrt(variance, out=out) if is_root else variance


_define_spread(np.var, is_root=False)
_define_spread(np.std, is_root=True)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = tensor(a)
    axes = to_axes(axis, a.ndim)
    if weights is None:
        result = mean(a, axes, keepdims=keepdims)
        scale = array_or_scalar(cast(_count(a, axes, None), result.dtype))
    else:
        w = _aligned_weights(a, tensor(weights), None if axis is None else axes)
        dtype = np.result_type(a.dtype, w.dtype, *[FLOAT64] * (a.dtype.kind in "biu"))
        scale = w.sum(axes, dtype, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        require(xp.all(scale != 0).read(), ZeroDivisionError, message)
        result = xp.multiply(a, w, dtype=dtype).sum(axes, keepdims=keepdims) / scale
    if returned:
        return result, array_or_scalar(stretch(scale.read(), result.sizes))
    return result


def _aligned_weights(a: Tensor, w: Tensor, axes: Sequence[int] | None) -> Any:
    own = range(a.ndim) if w.ndim == a.ndim or axes is None else axes
    error = TypeError if axes is None else ValueError
    if w.ndim != len(own):
        fail(error("the shape of the weights must match that of the array along the axes given"))
    for n, axis in zip(w.sizes, own, strict=True):
        require(equal_value(n, a.sizes[axis]), error, "the weights do not match the array")
    return xp.expand_dims(xp.transpose(w, inverse(own)), tuple(set(range(a.ndim)) - {*own}))
