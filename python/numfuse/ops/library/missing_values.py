"""The reductions that pass over NaN. Where NumPy warns about an empty slice, it runs instead."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.ops.array import Array
from numfuse.ops.conversion import asarray
from numfuse.ops.library.control import require_all, unwrapped, without_warnings
from numfuse.ops.registry import implements, traced, xp
from numfuse.ops.tracing import Unsupported
from numfuse.ops.values import FLOAT64

_ALL_NAN = "NumPy warns about a slice that is all NaN"


def _filled(obj: Any, fill: float) -> Any:
    a = asarray(obj)
    return xp.where(xp.isnan(a), fill, a) if a.dtype.kind in "fc" else a


def _count(a: Array, axis: Any, keepdims: Any) -> Any:
    return xp.sum(~xp.isnan(a), axis, keepdims=keepdims)


def _real(obj: Any) -> Array:
    a = asarray(obj)
    if a.dtype.kind == "c":
        raise Unsupported("this function does not compile for complex numbers")
    return a


def _define_total(function: Any, plain: Any, fill: int) -> None:
    @implements(function)
    def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
        return traced(plain)(_filled(a, fill), axis, dtype, keepdims=keepdims)


def _define_scan(function: Any, plain: Any, fill: int) -> None:
    @implements(function)
    def scan(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        return traced(plain)(_filled(a, fill), axis, dtype)


def _define_extreme(function: Any, plain: Any, fill: float, error: type[Exception] | None) -> None:
    @implements(function)
    def extreme(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        result = traced(plain)(_filled(_real(a), fill), axis, keepdims=keepdims)
        if error:
            require_all(xp.any(~xp.isnan(a), axis), error, "All-NaN slice encountered")
        elif result.dtype.kind == "f":
            require_all(result != fill, None, "a slice may be all NaN, which NumPy warns about")
        return result


_define_total(np.nansum, np.sum, 0)
_define_total(np.nanprod, np.prod, 1)
_define_scan(np.nancumsum, np.cumsum, 0)
_define_scan(np.nancumprod, np.cumprod, 1)
_define_extreme(np.nanmax, np.max, -np.inf, None)
_define_extreme(np.nanmin, np.min, np.inf, None)
_define_extreme(np.nanargmax, np.argmax, -np.inf, ValueError)
_define_extreme(np.nanargmin, np.argmin, np.inf, ValueError)


def _per(total: Any, count: Any) -> Any:
    """`total / count` in the dtype of `total`, with no warning."""
    require_all(count > 0, None, _ALL_NAN)
    result = xp.empty_like(total)
    with without_warnings():
        result[...] = total / count.astype(FLOAT64)
    return unwrapped(result)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = asarray(a)
    if a.dtype.kind not in "fc":
        return xp.mean(a, axis, keepdims=keepdims)
    return _per(_filled(a, 0).sum(axis, keepdims=keepdims), _count(a, axis, keepdims))


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = _real(a)
    if a.dtype.kind != "f":
        return xp.var(a, axis, ddof=ddof, keepdims=keepdims)
    deviation = xp.where(xp.isnan(a), 0, a - nanmean(a, axis, keepdims=True))
    squares = (deviation * deviation).sum(axis, keepdims=keepdims)
    return _per(squares, _count(a, axis, keepdims) - ddof)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return xp.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))
