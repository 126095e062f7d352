"""Covariance and correlation coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.ops.conversion import asarray, result_type
from numfuse.ops.library.control import leave_empty_to_numpy
from numfuse.ops.python_numbers import from_index, static_int
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most_value, require
from numfuse.ops.tracing import Unsupported
from numfuse.ops.values import FLOAT64, fail, to_dtype


def _variables(obj: Any, rowvar: bool) -> Any:
    a = asarray(obj)
    if a.ndim > 2:
        fail(ValueError("the observations have more than 2 dimensions"))
    if not rowvar and a.ndim == 2:
        # Versions of NumPy differ on whether a single row is transposed.
        require(at_most_value(2, a.sizes[0]), None, "there is a single observation")
        return a.T
    return xp.atleast_2d(a)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    groups = [_variables(x, bool(rowvar)) for x in (m, y) if x is not None]
    common = np.result_type(FLOAT64, result_type(*groups)) if dtype is None else to_dtype(dtype)
    if common.kind not in "fc":
        raise Unsupported("a covariance compiles for floating-point dtypes")
    leave_empty_to_numpy(groups[0].sizes[0])
    x = (xp.concatenate(groups) if y is not None else groups[0]).astype(common)
    freedom = x.sizes[1] - (int(not bias) if ddof is None else static_int(ddof))
    require(at_most_value(1, freedom), None, "NumPy warns that no degree of freedom is left")
    x = x - x.mean(1, keepdims=True)
    result = xp.dot(x, x.T.conj())
    result *= xp.divide(1, from_index(freedom))
    return xp.squeeze(result)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = xp.sqrt(c.diagonal().real)
    c = c / spread[:, None] / spread
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part.clip(-1, 1, out=part)
    return c
