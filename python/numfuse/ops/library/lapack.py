"""What the functions of `np.linalg` share: their dtypes, their checks, and the call of LAPACK."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import DType
from numfuse.ops.array import Array, allocate
from numfuse.ops.conversion import asarray
from numfuse.ops.library.control import unwrapped
from numfuse.ops.library.routines import LINALG, call_gufunc, in_memory
from numfuse.ops.products import stack_order
from numfuse.ops.sizes import equal_value, require
from numfuse.ops.values import FLOAT16, FLOAT64, fail


def dtypes_of(*arrays: Array) -> tuple[DType, DType]:
    """The dtype that LAPACK works in, always of double precision, and that of the result."""
    if any(a.dtype == FLOAT16 for a in arrays):
        fail(TypeError("array type float16 is unsupported in linalg"))
    result = np.result_type(*(a.dtype if a.dtype.kind in "fc" else FLOAT64 for a in arrays))
    return np.result_type(result, FLOAT64), result


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def matrices(obj: Any) -> Array:
    a = asarray(obj)
    if a.ndim < 2:
        message = f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        fail(LinAlgError(message))
    return a


def square_matrices(obj: Any) -> Array:
    a = matrices(obj)
    message = "Last 2 dimensions of the array must be square"
    require(equal_value(*a.sizes[-2:]), LinAlgError, message)
    shape = (*a.sizes[:-2], *[min(a.sizes[-2:], key=lambda n: not isinstance(n, int))] * 2)
    return a if shape == a.sizes else a.viewed(algebra.dims(shape), shape)


def output(dtype: DType, core: Shape, like: Array) -> Array:
    """A new array with one item of shape `core` for each matrix of `like`, in the same order."""
    batch = like.sizes[:-2]
    return allocate(dtype, (*batch, *core), stack_order(batch, len(batch) + len(core), like))


def run(
    name: str,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    failure: str | None = None,
    writes_input: bool = False,
) -> None:
    """Calls one of NumPy's gufuncs. If it can fail, `failure` is the text of the LinAlgError."""
    operands = [*inputs, *outputs]
    writes = range(0 if writes_input else len(inputs), len(operands))
    ok = call_gufunc(LINALG, name, operands, writes, may_fail=failure is not None)
    if failure is not None:
        require(ok, LinAlgError, failure)


def inverse_or_nan(a: Array) -> Array:
    """In double precision. A singular matrix raises the invalid flag, and no error."""
    working, _ = dtypes_of(a)
    result = output(working, a.sizes[-2:], a)
    run("inv", [in_memory(a, working)], [result])
    return result


def narrowed(a: Array, result: DType) -> Any:
    """An output of LAPACK in the precision of `result`."""
    dtype = np.result_type(result, np.complex64) if a.dtype.kind == "c" else real_dtype(result)
    return unwrapped(a.astype(dtype, copy=False))
