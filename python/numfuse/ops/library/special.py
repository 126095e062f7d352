"""The most used functions of `scipy.special` that are not ufuncs. SciPy is never imported."""

from __future__ import annotations

from typing import Any

from numfuse.ops.array import Array
from numfuse.ops.conversion import asarray
from numfuse.ops.library.control import leave_empty_to_numpy, unwrapped, without_warnings
from numfuse.ops.python_numbers import to_index
from numfuse.ops.registry import implements_foreign, xp
from numfuse.ops.sizes import to_axes
from numfuse.ops.tracing import Unsupported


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
    return result if keepdims else unwrapped(result.squeeze(to_axes(axis, x.ndim)))


@implements_foreign("scipy.special", "softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    a = asarray(x)
    terms = xp.exp(a - a.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


@implements_foreign("scipy.special", "log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    a = _floats(x)
    top = a.max(axis, keepdims=True)
    shifted = a - xp.where(xp.isfinite(top), top, 0)
    total = xp.exp(shifted).sum(axis, keepdims=True)
    logarithm = xp.empty_like(total)
    with without_warnings():
        logarithm[...] = xp.log(total)
    return shifted - logarithm
