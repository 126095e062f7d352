"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import INT64_MAX
from numfuse.hlo.ir import BOOL, INT64
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, refs_of
from numfuse.ops.conversion import (
    Operand,
    asarray,
    fits,
    operand,
    result_type,
    sizes_of,
    tensor,
    value_as,
    weak_type,
)
from numfuse.ops.elementwise import complex_less
from numfuse.ops.gradients import derivative_order
from numfuse.ops.python_numbers import from_index, from_value, static_int, to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import broadcast_shapes, equal_value, is_equal, larger, smaller
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.ufuncs import check_output, deliver, require_output_shape, spread
from numfuse.ops.values import (
    FLOAT16,
    cast,
    fail,
    is_nan,
    leave_to_python_if,
    prim,
    run_in_python_unless,
    widened,
)

_MISSING: Any = object()
# Before NumPy 2.4, rounding an integer array gives the same array, and not a copy.
_ROUNDING_KEEPS_INTEGER_ARRAYS = np.round(_probe := np.zeros(1, int)) is _probe


def _bound(limit: Any, a: Tensor, is_lower: bool) -> Operand:
    """A bound of `clip`. A Python int beyond the integer dtype's own bound has no effect."""
    if limit is None:
        return None
    if weak_type(limit) is not int or a.dtype.kind not in "iu":
        return operand(limit)
    own = np.iinfo(a.dtype)
    if isinstance(limit, int):
        return max(limit, own.min) if is_lower else min(limit, own.max)
    if is_lower:
        return from_index(larger(to_index(limit), own.min))
    return from_index(smaller(to_index(limit), min(own.max, INT64_MAX)))


@implements(method="clip")
def clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    x = tensor(a)
    low, high = _bound(min, x, is_lower=True), _bound(max, x, is_lower=False)
    if low is None:
        return xp.positive(x, out=out) if high is None else xp.minimum(x, high, out=out)
    if high is None:
        return xp.maximum(x, low, out=out)
    dtype = result_type(x, low, high)
    if dtype == BOOL:
        return xp.minimum(xp.maximum(x, low), high, out=out)
    check_output(dtype, out)
    shape = broadcast_shapes(*map(sizes_of, (x, low, high)), *(r.shape for r in refs_of(out)))
    value, least, most = (spread(widened(value_as(v, dtype)), shape) for v in (x, low, high))
    if dtype.kind == "c":
        raised = prim.select(prim.bit_or(is_nan(value), complex_less(least, value)), value, least)
        clipped = prim.select(prim.bit_or(is_nan(raised), complex_less(raised, most)), raised, most)
    elif (least.shape or most.shape) and dtype != FLOAT16:
        # Between two zeros, NumPy keeps the element if the bounds are scalars, and else the bound.
        clipped = prim.minimum(prim.maximum(value, least), most)
    else:
        clipped = prim.minimum(most, prim.maximum(least, value))
    order = layout.common_order(shape, refs_of(x, low, high))
    return deliver(builder().broadcast(cast(clipped, dtype), shape), order, out)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = _MISSING,
    a_max: Any = _MISSING,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    if a_min is a_max is _MISSING:
        return clip_method(a, min, max, out)
    if a_min is _MISSING or a_max is _MISSING:
        fail(TypeError("clip() needs both `a_min` and `a_max`, or neither"))
    if min is not None or max is not None:
        fail(ValueError("Passing `min` or `max` beside `a_min` and `a_max` is forbidden."))
    return clip_method(a, a_min, a_max, out)


def _rounded(x: Tensor, decimals: int, out: Any = None) -> Any:
    """Each step gives its result in `out`, if there is one, and so in that dtype."""
    if decimals == 0:
        return xp.rint(x, out=out)
    scale = math.prod([10.0] * abs(decimals))
    there, back = (xp.multiply, xp.divide) if decimals > 0 else (xp.divide, xp.multiply)
    return back(xp.rint(there(x, scale, out=out), out=out), scale, out=out)


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, places = tensor(a), static_int(decimals)
    if x.dtype == BOOL and places:
        raise Unsupported("rounding booleans to decimals does not compile")
    if isinstance(out, Array):
        leave_to_python_if(isinstance(x, Scalar), "a scalar is rounded into an array")
        require_output_shape(out, x.sizes)
    refs = refs_of(x)
    if x.dtype.kind in "iu" and places >= 0:
        if out is None and _ROUNDING_KEEPS_INTEGER_ARRAYS:
            return x
        return deliver(x.read(), layout.named_order("K", x.ndim, *refs), out)
    if x.dtype.kind == "c":
        value = prim.complex(_rounded(x.real, places).read(), _rounded(x.imag, places).read())
        return deliver(value, layout.named_order("K", x.ndim, *refs), out)
    if not places or out is not None:
        return _rounded(x, places, out)
    value = cast(_rounded(x, places).read(), x.dtype)
    return deliver(value, layout.named_order("A", x.ndim, *refs), None)


@implements(method="__round__")
def round_scalar(x: Scalar, ndigits: Any = None) -> Any:
    if x.dtype.kind in "bc":
        fail(TypeError(f"type numpy.{x.dtype} doesn't define __round__ method"))
    if ndigits is not None:
        return round_(x, ndigits)
    if x.dtype.kind != "f":
        return x.item()
    whole = prim.rint(widened(x.value))
    run_in_python_unless(fits(whole, INT64), "a float does not round to a 64-bit integer")
    return from_value(cast(whole, INT64))


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return xp.trunc(x, out=out)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = (v if weak_type(v) else tensor(v) for v in (a, b))
    if not weak_type(y):
        y = y.astype(result_type(y, 1.0), copy=False)
    elif weak_type(y) is int:
        y = y * 1.0
    # NumPy ignores the invalid operations on infinities. Here they are kept out of the arithmetic.
    finite = xp.isfinite(y)
    target = xp.where(finite, y, 0)
    if not isinstance(y, Tensor):
        target = target.item()
    near = xp.less_equal(abs(x - target), atol + rtol * abs(target))
    result = tensor(near) & finite | xp.equal(x, y)
    return result | (xp.isnan(x) & xp.isnan(y)) if equal_nan else result


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return xp.all(isclose(a, b, rtol, atol, equal_nan)).item()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    b, x, y = builder(), asarray(a1), asarray(a2)
    if x.ndim != y.ndim or False in map(is_equal, x.sizes, y.sizes):
        return False
    common = tuple(map(smaller, x.sizes, y.sizes))
    same_shape = functools.reduce(
        prim.bit_and, map(equal_value, x.sizes, y.sizes), b.constant(True)
    )
    x, y = (v.viewed(algebra.dims(common), common) for v in (x, y))
    same = (x == y) | (xp.isnan(x) & xp.isnan(y)) if equal_nan else x == y
    return from_value(prim.bit_and(same_shape, xp.all(same).read()))


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = asarray(a1), asarray(a2)
    for m, n in zip(reversed(x.sizes), reversed(y.sizes), strict=False):
        if (is_equal(m, n), is_equal(m, 1), is_equal(n, 1)) == (False, False, False):
            return False
    return xp.all(x == y).item()


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    a = xp.array(x, copy=copy)
    if a.dtype.kind in "fc":
        limits = np.finfo(a.dtype)
        for part in (a.real, a.imag) if a.dtype.kind == "c" else (a,):
            masks = xp.isnan(part), part == np.inf, part == -np.inf
            fills = (
                nan,
                limits.max if posinf is None else posinf,
                limits.min if neginf is None else neginf,
            )
            for mask, fill in zip(masks, fills, strict=True):
                xp.copyto(part, fill, where=mask)
    return a if a.ndim else a[()]


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    x = tensor(z)
    radians = xp.arctan2(x.imag, x.real) if x.dtype.kind == "c" else xp.arctan2(0, x)
    return radians * (180 / np.pi) if deg else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    scaled = np.pi * asarray(x)
    y = xp.where(scaled, scaled, np.finfo(scaled.dtype).eps)
    if not derivative_order():
        return xp.sin(y) / y
    square = scaled * scaled  # The derivative of the quotient cancels to noise near zero.
    return xp.where(abs(scaled) < 1e-3, 1 - square / 6 * (1 - square / 20), xp.sin(y) / y)[()]


def _real_only(x: Any) -> Tensor:
    a = tensor(x)
    if a.dtype.kind == "c":
        fail(TypeError("This operation is not supported for complex values: it is ambiguous."))
    return a


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return _real_only(x) == np.inf


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return _real_only(x) == -np.inf


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return xp.imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    a = tensor(x)
    return a.imag != 0 if a.dtype.kind == "c" else xp.zeros(a.shape, bool)[()]


def _conjugate(a: Tensor) -> Any:
    return xp.conjugate(a) if a.dtype.kind == "c" else a


implements(method="conj")(_conjugate)
implements(method="conjugate")(_conjugate)
