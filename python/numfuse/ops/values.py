"""Conveniences on HLO values, and the ways in which an op fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from numfuse.hlo.ir import BOOL, DType, Value
from numfuse.hlo.terms import Term
from numfuse.ops.tracing import AlwaysRaises, Unsupported, builder

T = TypeVar("T")
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
UINT64: DType = np.dtype(np.uint64)


class _Primitives:
    """`prim.add(x, 1)` builds a primitive. A Python number takes the other operands' dtype."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        conditions = int(name == "select" or name.startswith("signal_"))

        def build(*operands: Any, quiet: bool = False) -> Value:
            b = builder()
            dtype = next(x.dtype for x in operands[conditions:] if isinstance(x, Value))
            values = [x if isinstance(x, Value) else b.constant(x, dtype) for x in operands]
            return b.elementwise(name, *values, quiet=quiet)

        setattr(self, name, build)
        return build


prim = _Primitives()


def working_dtype(dtype: DType) -> DType:
    """The dtype that arithmetic is done in: float16 has none of its own."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def widened(x: Value) -> Value:
    return builder().convert(x, working_dtype(x.dtype))


def term(x: Value) -> Term:
    """`x` with Python's operators, in the dtype of its arithmetic."""
    return Term(builder(), widened(x))


def is_nan(x: Value) -> Value:
    return term(x).is_nan().value


def cast(x: Value, dtype: DType) -> Value:
    """NumPy's `astype`."""
    if x.dtype.kind == "c" and dtype == BOOL:
        return prim.bit_or(prim.not_equal(prim.real(x), 0), prim.not_equal(prim.imag(x), 0))
    if x.dtype.kind == "c" and dtype.kind != "c":
        raise Unsupported("a cast that discards the imaginary part warns; take .real first")
    return builder().convert(x, dtype)


def run_in_python_unless(ok: Value, reason: str) -> None:
    """Leaves a rare case to the Python function."""
    builder().check(ok, None, reason)


def fail(error: Exception) -> NoReturn:
    """NumPy raises `error` whenever the user's code gets here."""
    if type(error).__module__ not in ("builtins", "numpy.exceptions", "numpy.linalg"):
        # NumPy's private exception types cannot be made from a message.
        run_in_python_unless(builder().constant(False), type(error).__name__)
        error = TypeError(str(error))
    raise AlwaysRaises(error)


def leave_to_python_if(condition: bool, reason: str) -> None:
    """Ends a path on which NumPy's error, or its leniency, is not worth imitating."""
    if condition:
        run_in_python_unless(builder().constant(False), reason)
        fail(ValueError(reason))


def ask(question: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Calls NumPy on dtypes, axes or stand-in arrays. Its refusal is the user's error."""
    try:
        with np.errstate(all="ignore"):
            return question(*args, **kwargs)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        fail(error)


def to_dtype(spec: Any) -> DType:
    """The dtype that a `dtype=` argument names."""
    dtype: DType = ask(np.dtype, spec)
    if dtype.kind not in "biufc" or dtype.char in "gG" or not dtype.isnative:
        raise Unsupported(f"dtype {dtype} does not compile; use a native numeric dtype")
    return dtype
