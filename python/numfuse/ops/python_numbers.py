"""Python's `bool`, `int`, `float` and `complex`, when their values are known only at run time.

They raise Python's exceptions, and leave the floating-point flags alone.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.ops import python_ints as ints
from numfuse.ops.python_ints import check_like
from numfuse.ops.tracing import AlwaysRaises, TracedNumber, Unsupported, builder

KINDS: tuple[type, ...] = (bool, int, float, complex)  # Each converts to those after it.


class PyNumber(TracedNumber):
    """The operators are added at the end of this module."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def truth(self) -> Value:
        return _nonzero(self.value)

    @property
    def real(self) -> Any:
        return +self

    @property
    def imag(self) -> Any:
        return 0.0 if self.kind is float else 0

    def conjugate(self) -> Any:
        return +self

    def __pos__(self) -> Any:
        return from_index(to_index(self)) if self.kind is bool else self

    def __neg__(self) -> Any:
        if self.kind in (bool, int):
            return from_index(ints.subtract(0, to_index(self)))
        return from_value(quietly("negate", self.value))

    def __abs__(self) -> Any:
        if self.kind in (bool, int):
            return from_index(ints.absolute(to_index(self)))
        return from_value(quietly("abs", self.value))


class PyBool(PyNumber):
    kind = bool

    def __invert__(self) -> Any:
        raise Unsupported("`~` on a Python bool is deprecated; use `not`")


class PyInt(PyNumber):
    kind = int

    def __init__(self, index: Index) -> None:
        self.index = index

    @property
    def value(self) -> Value:  # type: ignore[override]
        return builder().index(self.index)

    def __invert__(self) -> Any:
        return from_index(-1 - self.index)


class PyFloat(PyNumber):
    kind = float

    def is_integer(self) -> Any:
        whole = quietly("equal", quietly("floor", self.value), self.value)
        return from_value(quietly("bit_and", whole, is_finite(self.value)))


class PyComplex(PyNumber):
    kind = complex

    @property
    def real(self) -> Any:
        return from_value(quietly("real", self.value))

    @property
    def imag(self) -> Any:
        return from_value(quietly("imag", self.value))

    def conjugate(self) -> Any:
        return make_complex(self.real, -self.imag)

    def __abs__(self) -> Any:
        parts = _parts(self.value)
        result = quiet_ufunc(np.hypot, *parts)
        check_like(no_overflow(result, *parts), lambda: abs(complex(1.7e308, 1.7e308)))
        return from_value(result)


def from_index(e: Index) -> int | PyInt:
    return e if isinstance(e, int) else PyInt(e)


def from_value(v: Value) -> Any:
    """The Python number for a bool, int64, float64 or complex128 scalar."""
    constant = folding.constant_of(v)
    if constant is not None:
        return constant.item()
    if v.dtype.kind == "i":
        return from_index(builder().as_index(v))
    return {"b": PyBool, "f": PyFloat, "c": PyComplex}[v.dtype.kind](v)


def to_index(obj: Any) -> Index:
    """`operator.index(obj)`."""
    if isinstance(obj, PyInt):
        return obj.index
    if isinstance(obj, PyBool):
        return builder().as_index(obj.value)
    if isinstance(obj, int | np.integer):
        return int(obj)
    if hasattr(obj, "as_index"):
        e: Index = obj.as_index()
        return e
    name = getattr(obj, "python_type", type(obj)).__name__
    raise AlwaysRaises(TypeError(f"'{name}' object cannot be interpreted as an integer"))


def static_int(obj: Any) -> int:
    """An integer that must be known when compiling; a guard makes it so if it is known on entry."""
    number = builder().specialize(to_index(obj))
    if number is None:
        raise Unsupported("this integer must be known when compiling, but is computed later")
    return number


def kind_of(obj: Any) -> type | None:
    """Which of Python's four number types `obj` is exactly, or stands for."""
    if isinstance(obj, TracedNumber):
        return obj.kind
    return type(obj) if type(obj) in KINDS else None


def to_value(obj: Any) -> Value:
    """A Python number as a scalar of its default dtype."""
    if isinstance(obj, TracedNumber):
        return obj.value
    return ints.value_of(obj) if type(obj) is int else builder().constant(obj)


def to_float(obj: Any) -> Value:
    """A real Python number as a float64."""
    return to_value(obj) if kind_of(obj) is float else ints.to_float(to_index(obj))


def to_complex(obj: Any) -> Value:
    if kind_of(obj) is complex:
        return to_value(obj)
    return quietly("complex", to_float(obj), builder().constant(0.0))


def make_complex(real: Any, imag: Any) -> Any:
    return from_value(quietly("complex", to_float(real), to_float(imag)))


def quietly(name: str, *operands: Value) -> Value:
    return builder().elementwise(name, *operands, quiet=True)


def quiet_ufunc(ufunc: np.ufunc, *operands: Value) -> Value:
    return builder().ufunc(ufunc, operands, [operands[0].dtype], quiet=True)[0]


def _parts(x: Value) -> list[Value]:
    return [quietly("real", x), quietly("imag", x)] if x.dtype.kind == "c" else [x]


def _all(*conditions: Value) -> Value:
    return functools.reduce(functools.partial(quietly, "bit_and"), conditions)


def _nonzero(x: Value) -> Value:
    if x.dtype.kind == "b":
        return x
    zeros = [quietly("equal", part, builder().constant(0, part.dtype)) for part in _parts(x)]
    return quietly("bit_not", _all(*zeros))


def is_finite(*values: Value) -> Value:
    parts = [quietly("abs", part) for x in values for part in _parts(x)]
    return _all(*(quietly("less", part, builder().constant(np.inf)) for part in parts))


def no_overflow(result: Value, *operands: Value) -> Value:
    """False if finite operands gave a result that is not."""
    return quietly("bit_or", is_finite(result), quietly("bit_not", is_finite(*operands)))


def _int_power(x: Index, y: Index) -> Any:
    b = builder()
    whole = b.decide(y)
    if whole is None:
        if algebra.nonnegative(-y):
            raise Unsupported(
                "an int to this power is an int or a float, depending on the exponent; "
                "make the base a float"
            )
        b.check(ints.compare("less_equal", 0, y), None, "an int to a negative power is a float")
    if whole is not False:
        return from_index(ints.power(x, y))
    return from_value(_float_power(ints.to_float(x), ints.to_float(y)))


def _float_power(x: Value, y: Value) -> Value:
    b, exponent = builder(), folding.constant_of(y)
    zero = b.constant(0.0)
    pole = _all(quietly("less", y, zero), is_finite(y), quietly("equal", x, zero))
    check_like(quietly("bit_not", pole), lambda: 0.0**-1.0)
    if not (y.op and y.op.opcode == "convert" and y.op.operands[0].dtype.kind == "i"):
        fraction = quietly("not_equal", quietly("floor", y), y)
        leaves_reals = _all(fraction, quietly("less", x, zero), is_finite(x, y))
        b.check(quietly("bit_not", leaves_reals), None, "this power is complex")
    result = quietly("multiply", x, x) if exponent == 2 else quiet_ufunc(np.power, x, y)
    if exponent is None or not 0 <= exponent <= 1:
        b.check(no_overflow(result, x, y), OverflowError, "Numerical result out of range")
    return result


def unfused_product(x: Value, y: Value, quiet: bool = False) -> Value:
    """The product of complex numbers, with each real operation rounded."""
    apply = functools.partial(builder().elementwise, quiet=quiet)
    (a, b), (c, d) = _parts(x), _parts(y)
    real = apply("subtract", apply("multiply", a, c), apply("multiply", b, d))
    imag = apply("add", apply("multiply", a, d), apply("multiply", b, c))
    return apply("complex", real, imag)


_complex_product = functools.partial(unfused_product, quiet=True)


def _complex_power(x: Value, y: Value) -> Value:
    exponent = folding.constant_of(y)
    if exponent is not None and exponent in range(1, 101):  # Python multiplies for these.
        result = to_complex(1.0)
        for k, bit in enumerate(reversed(f"{int(exponent.real):b}")):
            x = _complex_product(x, x) if k else x
            result = _complex_product(result, x) if bit == "1" else result
    else:
        result = quiet_ufunc(np.power, x, y)
    builder().check(is_finite(result), None, "a complex power is not finite")
    return result


def _complex_arithmetic(function: Callable[..., Any], x: Any, y: Any) -> Any:
    # From Python 3.14 on, a real operand has no imaginary part, rather than one that is zero.
    mixed = (kind_of(x) is complex) != (kind_of(y) is complex) and sys.version_info >= (3, 14)
    if function is operator.truediv:
        check_like(_nonzero(to_complex(y)), lambda: 1j / 0j)
    if mixed and function in (operator.add, operator.sub):
        imag = x.imag if kind_of(x) is complex else y.imag if function is operator.add else -y.imag
        return make_complex(function(x.real, y.real), imag)
    if mixed and function is operator.mul and kind_of(y) is complex:
        x, y = y, x
    if mixed and function in (operator.mul, operator.truediv) and kind_of(x) is complex:
        return make_complex(function(x.real, y), function(x.imag, y))
    operands = to_complex(x), to_complex(y)
    if function in (operator.add, operator.sub):
        return from_value(quietly(_PRIMITIVES[function], *operands))
    if function is operator.truediv:
        return from_value(quiet_ufunc(np.divide, *operands))
    if function in (operator.mul, operator.pow):
        product = _complex_product if function is operator.mul else _complex_power
        return from_value(product(*operands))
    return NotImplemented


def _float_arithmetic(function: Callable[..., Any], x: Value, y: Value) -> Any:
    if function in (operator.truediv, operator.floordiv, operator.mod, divmod):
        check_like(_nonzero(y), lambda: function(1.0, 0.0))
    if function in (operator.add, operator.sub, operator.mul, operator.truediv):
        return from_value(quietly(_PRIMITIVES[function], x, y))
    if function is operator.pow:
        return from_value(_float_power(x, y))
    if function in _DIVISIONS:
        pair = tuple(from_value(quiet_ufunc(u, x, y)) for u in (np.floor_divide, np.remainder))
        return pair[_DIVISIONS[function]]
    return NotImplemented


def _int_arithmetic(function: Callable[..., Any], x: Index, y: Index) -> Any:
    if function in _INT_FUNCTIONS:
        return from_index(_INT_FUNCTIONS[function](x, y))
    if function in _DIVISIONS:
        pair = tuple(map(from_index, ints.divide_with_remainder(x, y, function)))
        return pair[_DIVISIONS[function]]
    if function is operator.truediv:
        return from_value(ints.true_divide(x, y))
    if function is operator.pow:
        return _int_power(x, y)
    return from_index(ints.bitwise(_PRIMITIVES[function], x, y))


def _arithmetic(function: Callable[..., Any], x: Any, y: Any) -> Any:
    kinds = {kind_of(x), kind_of(y)}
    if None in kinds:
        return NotImplemented
    if complex in kinds:
        return _complex_arithmetic(function, x, y)
    if float in kinds:
        return _float_arithmetic(function, to_float(x), to_float(y))
    if kinds == {bool} and function in (operator.and_, operator.or_, operator.xor):
        return from_value(quietly(_PRIMITIVES[function], to_value(x), to_value(y)))
    return _int_arithmetic(function, to_index(x), to_index(y))


def _compare(name: str, x: Any, y: Any) -> Any:
    kinds = {kind_of(x), kind_of(y)}
    if None in kinds or (complex in kinds and name.startswith("less")):
        return NotImplemented
    if complex in kinds:
        parts = (x.real == y.real), (x.imag == y.imag)
        equal = _all(*map(to_value, parts))
        return from_value(equal if name == "equal" else quietly("bit_not", equal))
    if float not in kinds:
        return from_value(ints.compare(name, to_index(x), to_index(y)))
    floats = to_float(x), to_float(y)
    result = quietly(name, *floats)
    whole, real = (y, floats[0]) if kind_of(x) is float else (x, floats[1])
    if kinds == {float} or ints.within(to_index(whole), ints.EXACT_IN_FLOAT):
        return from_value(result)
    # The int was rounded. That matters only in a tie, and then the float is a whole number.
    b, tie = builder(), quietly("equal", *floats)
    order = slice(None, None, 1 if kind_of(x) is float else -1)
    if type(whole) is int:
        exact = b.constant(_COMPARISONS[name](*[float(whole), whole][order]))
    else:
        beyond = quietly("less_equal", b.constant(2.0**63), real)
        safe = quietly("select", _all(tie, quietly("bit_not", beyond)), real, b.constant(0.0))
        pair = [b.elementwise("convert", safe, dtype=whole.value.dtype, quiet=True), whole.value]
        above = b.constant(_COMPARISONS[name](*[1, 0][order]))
        exact = quietly("select", beyond, above, quietly(name, *pair[order]))
    return from_value(quietly("select", tie, exact, result))


_PRIMITIVES: dict[Callable[..., Any], str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.and_: "bit_and",
    operator.or_: "bit_or",
    operator.xor: "bit_xor",
}
_INT_FUNCTIONS: dict[Callable[..., Any], Callable[[Index, Index], Index]] = {
    operator.add: ints.add,
    operator.sub: ints.subtract,
    operator.mul: ints.multiply,
    operator.lshift: ints.shift_left,
    operator.rshift: ints.shift_right,
}
# Which part of `divmod`'s result each of these gives.
_DIVISIONS: dict[Callable[..., Any], Any] = {
    operator.floordiv: 0,
    operator.mod: 1,
    divmod: slice(2),
}
_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def _define(name: str, reflected: str | None, apply: Callable[..., Any], what: Any) -> None:
    setattr(PyNumber, f"__{name}__", lambda x, y: apply(what, x, y))
    if reflected:
        setattr(PyNumber, f"__{reflected}__", lambda y, x: apply(what, x, y))


for _function in {*_PRIMITIVES, *_INT_FUNCTIONS, *_DIVISIONS, operator.pow}:
    _name = _function.__name__.rstrip("_")
    _define(_name, f"r{_name}", _arithmetic, _function)
_define("lt", "gt", _compare, "less")
_define("le", "ge", _compare, "less_equal")
_define("eq", None, _compare, "equal")
_define("ne", None, _compare, "not_equal")
