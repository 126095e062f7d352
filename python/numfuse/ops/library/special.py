"""Special functions that are not ufuncs, mostly SciPy's. SciPy is never imported."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from numfuse.hlo.versions import NUMPY
from numfuse.ops.array import Array
from numfuse.ops.conversion import asarray
from numfuse.ops.gradients import detached, with_gradient
from numfuse.ops.library.control import leave_empty_to_numpy, unwrapped, without_warnings
from numfuse.ops.library.routines import private
from numfuse.ops.python_numbers import to_index
from numfuse.ops.registry import implements, implements_foreign, traced, xp
from numfuse.ops.sizes import to_axes
from numfuse.ops.tracing import Unsupported
from numfuse.ops.values import fail


def ufunc_named(name: str) -> Any:
    """One of SciPy's ufuncs, on traced values."""
    return traced(getattr(sys.modules["scipy.special"], name))


def _floats(obj: Any) -> Array:
    a = asarray(obj)
    if a.dtype.kind != "f":
        raise Unsupported("this function of SciPy compiles for real floating-point arrays")
    return a


@implements_foreign("scipy.special", "logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x = xp.atleast_1d(_floats(a))
    leave_empty_to_numpy(to_index(x.size))
    top = x.max(axis, keepdims=True)
    is_finite = xp.isfinite(top)
    # The largest terms are counted apart, so that small ones are not lost beside them.
    is_top = (x == top) | ~is_finite
    others = xp.exp(xp.where(is_top, float("-inf"), x) - xp.where(is_finite, top, 0))
    count = is_top.sum(axis, x.dtype, keepdims=True)
    result = xp.log1p(others.sum(axis, keepdims=True) / count) + xp.log(count) + top
    result = with_gradient(_logsumexp_gradient, result, x)
    return result if keepdims else unwrapped(result.squeeze(to_axes(axis, x.ndim)))


def _logsumexp_gradient(g: Any, y: Any, x: Any) -> Any:
    return g * xp.exp(xp.where(~xp.isfinite(y) & (g == 0), 0, x - y))


@implements_foreign("scipy.special", "softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    a = asarray(x)
    terms = xp.exp(a - detached(a.max(axis, keepdims=True)))
    return terms / terms.sum(axis, keepdims=True)


@implements_foreign("scipy.special", "log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    a = _floats(x)
    top = detached(a.max(axis, keepdims=True))
    shifted = a - xp.where(xp.isfinite(top), top, 0)
    total = xp.exp(shifted).sum(axis, keepdims=True)
    logarithm = xp.empty_like(total)
    with without_warnings():
        logarithm[...] = xp.log(total)
    return shifted - logarithm


@implements_foreign("scipy.special", "factorial")
def factorial(n: Any) -> Any:
    x = asarray(n)
    if x.dtype not in (np.int64, np.float64):
        raise Unsupported("this function of SciPy compiles for int64 and float64")
    negative = x < 0
    return unwrapped(xp.where(negative, 0.0, ufunc_named("gamma")(xp.where(negative, 0, x) + 1.0)))


@implements_foreign("scipy.special", "comb")
def comb(N: Any, k: Any) -> Any:
    total, taken = asarray(N), asarray(k)
    is_possible = (taken <= total) & (total >= 0) & (taken >= 0)
    return unwrapped(xp.where(is_possible, ufunc_named("binom")(total, taken), 0))


@implements_foreign("scipy.special", "polygamma")
def polygamma(n: Any, x: Any) -> Any:
    order, points = asarray(n), asarray(x)
    higher = (-1.0) ** (order + 1) * ufunc_named("gamma")(order + 1.0) * zeta(order + 1, points)
    return xp.where(order == 0, ufunc_named("psi")(points), higher)


@implements_foreign("scipy.special", "zeta")
def zeta(x: Any, q: Any = None) -> Any:
    ufuncs = sys.modules["scipy.special._ufuncs"]
    return traced(ufuncs._riemann_zeta)(x) if q is None else traced(ufuncs._zeta)(x, q)


def _chebyshev(x: Any, series: str) -> Any:
    first, *others = private("numpy.lib._function_base_impl", series)
    b0, b1, b2 = first, 0.0, 0.0
    for coefficient in others:
        b0, b1, b2 = x * b0 - b1 + coefficient, b0, b1
    return 0.5 * (b0 - b2)


@implements(np.i0)
def i0(x: Any) -> Any:
    a = asarray(x)
    if a.dtype.kind == "c":
        fail(TypeError("i0 not supported for complex values"))
    a = asarray(abs(a if a.dtype.kind == "f" else a.astype(float)))
    is_small = a <= 8
    small, large = xp.where(is_small, a, 8), xp.where(is_small, 8, a)
    near = xp.exp(small) * _chebyshev(small / 2.0 - 2, "_i0A")
    if NUMPY < (2, 6):
        far = xp.exp(large) * _chebyshev(32.0 / large - 2.0, "_i0B") / xp.sqrt(large)
        return xp.where(is_small, near, far)
    large = xp.where(xp.isinf(large), 8, large)
    half = xp.exp(0.5 * large)  # The whole would overflow before the result does.
    far = half * (_chebyshev(32.0 / large - 2.0, "_i0B") / xp.sqrt(large)) * half
    return xp.where(is_small, near, xp.where(xp.isinf(a), a, far))
