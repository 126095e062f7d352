"""Python's operators on arrays and NumPy scalars, where they differ from the plain ufuncs."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from numfuse.hlo.ir import BOOL, Value
from numfuse.ops import ufuncs
from numfuse.ops.array import Array, Scalar, Tensor
from numfuse.ops.conversion import is_scalar, operand, result_type, value_as, weak_type
from numfuse.ops.elementwise import COMPARISONS, complex_less, scalar_power
from numfuse.ops.python_numbers import from_value
from numfuse.ops.registry import METHODS, implements, traced
from numfuse.ops.tracing import Unsupported
from numfuse.ops.values import FLOAT64, cast, prim, widened

ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}

UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
# `array ** exponent` calls another ufunc for these exponents, of exactly these types.
_POWER_SHORTCUTS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}


def _scalar_arithmetic(ufunc: np.ufunc, left: Any, right: Any) -> Value | None:
    """What NumPy's scalars do by themselves: they report integer overflow, and call `pow`."""
    operands = [operand(left), operand(right)]
    dtype = ufuncs.resolve(ufunc, operands)[0]
    strong = [x.dtype for x in operands if isinstance(x, Scalar)]
    left_is_bool = isinstance(left, Scalar | np.bool_) and left.dtype == BOOL
    if left_is_bool or dtype not in strong:
        return None
    if ufunc is np.power and dtype.kind == "f":
        return cast(scalar_power(*(widened(value_as(x, dtype)) for x in operands)), dtype)
    if ufunc is not np.power and dtype.kind in "iu":
        x, y = (value_as(x, dtype) for x in operands)
        overflows = getattr(prim, f"{ufunc.__name__}_overflows")(x, y)
        return prim.signal_overflow(overflows, getattr(prim, ufunc.__name__)(x, y))
    return None


def _binary(ufunc: np.ufunc, left: Any, right: Any, **out: Any) -> Any:
    if ufunc is np.power and isinstance(left, Array) and type(right) in (int, float):
        shortcut = _POWER_SHORTCUTS.get((type(right), right))
        if shortcut is np.square or (shortcut and left.dtype.kind in "fc"):
            return ufuncs.call(shortcut, left, **out)
    if ufunc is np.multiply and {type(left), type(right)} in ({Scalar, list}, {Scalar, tuple}):
        raise Unsupported("a NumPy scalar times a sequence repeats it; use int() or np.array()")
    if ufunc in (np.add, np.subtract, np.multiply, np.power):
        if is_scalar(left) and is_scalar(right):
            if (value := _scalar_arithmetic(ufunc, left, right)) is not None:
                return Scalar(value)
    return traced(ufunc)(left, right, **out)


def _reflected(name: str, ufunc: np.ufunc, right: Tensor, left: Any) -> Any:
    # np.float64 is a Python float, so Python's complex numbers accept it and never defer.
    if weak_type(left) is complex and isinstance(right, Scalar) and right.dtype == FLOAT64:
        if name in ("add", "sub", "mul", "truediv", "pow"):
            return getattr(operator, name)(left, from_value(right.value))
    return _binary(ufunc, left, right)


def _compare(ufunc: np.ufunc, left: Tensor, right: Any) -> Any:
    if ufunc not in (np.equal, np.not_equal) and is_scalar(left) and is_scalar(right):
        operands = [left, operand(right)]
        dtype = result_type(*operands)
        if dtype.kind == "c" and dtype in [x.dtype for x in operands if isinstance(x, Scalar)]:
            values = [value_as(x, dtype) for x in operands]
            z, w = values if ufunc in (np.less, np.less_equal) else values[::-1]
            return Scalar(complex_less(z, w, ufunc in (np.less_equal, np.greater_equal)))
    return ufuncs.call(ufunc, left, right)


def _in_place(ufunc: np.ufunc, left: Array, right: Any) -> Any:
    return _binary(ufunc, left, right, out=left)


def _unary(ufunc: np.ufunc, x: Tensor) -> Any:
    result = ufuncs.call(ufunc, x)
    if isinstance(x, Scalar) and x.dtype.kind in "iu":
        if ufunc is np.negative or (ufunc is np.absolute and x.dtype.kind == "i"):
            return Scalar(prim.signal_overflow(prim.subtract_overflows(0, x.value), result.value))
    return result


@implements(method="__contains__")
def contains(a: Array, item: Any) -> Any:
    return (a == item).any().item()


for _name, _ufunc in ARITHMETIC.items():
    METHODS[f"__{_name}__"] = functools.partial(_binary, _ufunc)
    METHODS[f"__r{_name}__"] = functools.partial(_reflected, _name, _ufunc)
    METHODS[f"__i{_name}__"] = functools.partial(_in_place, _ufunc)
for _name, _ufunc in zip(("eq", "ne", "lt", "le", "gt", "ge"), COMPARISONS, strict=True):
    METHODS[f"__{_name}__"] = functools.partial(_compare, _ufunc)
for _name, _ufunc in UNARY.items():
    METHODS[f"__{_name}__"] = functools.partial(_unary, _ufunc)
