"""The `math` and `cmath` modules, and Python's conversions between numbers, on traced values."""

from __future__ import annotations

import cmath
import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo.ir import Value
from numfuse.ops import python_ints as ints
from numfuse.ops import python_numbers as numbers
from numfuse.ops.array import Tensor
from numfuse.ops.python_ints import check_like
from numfuse.ops.python_numbers import from_index, from_value, is_finite, kind_of, quietly
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, fail, is_nan


def python_number(x: Any) -> Any:
    """The Python number that a NumPy scalar or a 0-d array converts to."""
    if isinstance(x, np.generic):
        return x.item()
    if isinstance(x, Tensor) and not x.ndim:
        if x.dtype.kind in "iu":
            return from_index(x.as_index())
        wide = np.dtype({"b": bool, "f": float, "c": complex}[x.dtype.kind])
        value = x.read()
        return from_value(builder().convert(value, wide))
    if kind_of(x) is None:
        raise Unsupported("only a scalar can be converted to a Python number")
    return x


def _real(x: Any) -> Value:
    if isinstance(x, Tensor) and not x.ndim and x.dtype.kind in "iu":
        return builder().convert(x.read(), FLOAT64)
    number = python_number(x)
    if kind_of(number) is complex:
        raise Unsupported("a complex number is converted to a real one; take .real or abs()")
    return numbers.to_float(number)


def to_float(x: Any = 0.0, /) -> Any:
    return from_value(_real(x))


def to_complex(real: Any = 0.0, imag: Any = None) -> Any:
    if imag is None:
        return from_value(numbers.to_complex(python_number(real)))
    return numbers.make_complex(to_float(real), to_float(imag))


def _whole(rounding: str) -> Callable[[Any], Any]:
    def convert(x: Any, /) -> Any:
        number = python_number(x)
        if kind_of(number) in (bool, int):
            return +number
        return from_index(ints.from_float(quietly(rounding, _real(number))))

    return convert


to_int = _whole("trunc")


def rounded(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Tensor) and not hasattr(number.python_type, "__round__"):
        fail(TypeError(f"type numpy.{number.python_type.__name__} doesn't define __round__ method"))
    if ndigits is None:
        return _whole("rint")(number)
    if isinstance(number, Tensor):
        return round(number, ndigits)
    digits = numbers.static_int(ndigits)
    if kind_of(number) in (bool, int) and digits >= 0:
        return +number
    if kind_of(number) is not float or not 0 <= digits <= 22:
        raise Unsupported("round() of a Python number to these digits does not compile")
    # Python rounds the exact decimal value. Scaling first can differ only if it gives a half.
    b, x = builder(), _real(number)
    scaled = quietly("multiply", x, b.constant(10.0**digits))
    nearest = quietly("rint", scaled)
    if digits:
        error = _product_error(x, 10.0**digits, scaled)
        offset = quietly("subtract", scaled, nearest)
        tie = quietly("equal", quietly("abs", offset), b.constant(0.5))
        wrong = quietly(
            "bit_and", tie, quietly("less", b.constant(0.0), quietly("multiply", error, offset))
        )
        nearest = quietly("select", wrong, quietly("add", scaled, offset), nearest)
        large = quietly("less_equal", b.constant(2.0**52), quietly("abs", scaled))
        b.check(
            quietly("bit_not", quietly("bit_and", large, is_finite(x))), None, "round() is hard"
        )
    return from_value(quietly("copysign", quietly("divide", nearest, b.constant(10.0**digits)), x))


def _product_error(x: Value, y: float, product: Value) -> Value:
    """`x * y - product`, exactly, by Dekker's splitting."""

    def halves(v: Any) -> tuple[Any, Any]:
        spread = v * (2.0**27 + 1)
        high = spread - (spread - v)
        return high, v - high

    (a, b), (c, d) = halves(from_value(x)), halves(y)
    return numbers.to_float(((a * c - from_value(product)) + a * d + b * c) + b * d)


def _checked(result: Value, operands: list[Value], overflows: bool) -> Any:
    """Raises as `math` does: for a NaN from numbers, and for an infinity from finite ones."""
    b = builder()
    fine = quietly("bit_not", is_nan(result))
    for x in operands:
        fine = quietly("bit_or", fine, is_nan(x))
    b.check(fine, ValueError, "math domain error")
    error = (OverflowError, "math range error") if overflows else (ValueError, "math domain error")
    b.check(numbers.no_overflow(result, *operands), *error)
    return from_value(result)


def _from_ufunc(ufunc: np.ufunc, fails: bool = True, overflows: bool = False) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if len(args) != ufunc.nin:
            raise Unsupported(f"this function takes {ufunc.nin} arguments")
        operands = [_real(x) for x in args]
        result = numbers.quiet_ufunc(ufunc, *operands)
        return _checked(result, operands, overflows) if fails else from_value(result)

    return function


def _require_domain(outside: Value) -> None:
    builder().check(quietly("bit_not", outside), ValueError, "math domain error")


def _sqrt(x: Any, /) -> Any:
    value = _real(x)
    _require_domain(quietly("less", value, builder().constant(0.0)))
    # After the check this raises no flag, so it need not be quiet, which may cost time.
    return from_value(builder().elementwise("sqrt", value))


def _logarithm(ufunc: np.ufunc, x: Any, /) -> Any:
    value = _real(x)
    _require_domain(quietly("less_equal", value, builder().constant(0.0)))
    return from_value(numbers.quiet_ufunc(ufunc, value))


def _log(x: Any, base: Any = None, /) -> Any:
    result = _logarithm(np.log, x)
    return result if base is None else result / _logarithm(np.log, base)


def _pow(x: Any, y: Any, /) -> Any:
    base, exponent = to_float(x), to_float(y)
    pole = (base == 0) & (exponent < 0) & (exponent > -math.inf)
    _require_domain(numbers.to_value(pole))
    return _from_ufunc(np.power, overflows=True)(base, exponent)


def _hypot(*coordinates: Any) -> Any:
    pair = _from_ufunc(np.hypot, fails=False)
    return functools.reduce(pair, coordinates) if len(coordinates) > 1 else pair(*coordinates, 0.0)


def _special(name: str, **how: bool) -> Callable[..., Any]:
    """A function that NumPy lacks. SciPy's loop for it is used."""

    def function(x: Any, /) -> Any:
        try:
            special = importlib.import_module("scipy.special")
        except ImportError:
            raise Unsupported(f"math.{name} compiles only if SciPy is installed") from None
        if "gamma" in name:
            value = to_float(x)
            _require_domain(numbers.to_value((value <= 0) & value.is_integer()))
        return _from_ufunc(getattr(special, name), **how)(x)

    return function


def _complex_function(ufunc: np.ufunc) -> Callable[[Any], Any]:
    def function(z: Any, /) -> Any:
        result = numbers.quiet_ufunc(ufunc, numbers.to_value(to_complex(z)))
        builder().check(is_finite(result), None, "cmath has its own special values")
        return from_value(result)

    return function


def _is_infinite(x: Any, /) -> Any:
    return abs(to_float(x)) == math.inf


def _phase(z: Any, /) -> Any:
    return FUNCTIONS[math.atan2](to_complex(z).imag, to_complex(z).real)


def _either_part(test: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: test(to_complex(z).real) | test(to_complex(z).imag)


def _rect(r: Any, phi: Any, /) -> Any:
    builder().check(is_finite(_real(r), _real(phi)), None, "cmath has its own special values")
    return to_complex(*(to_float(r) * FUNCTIONS[f](phi) for f in (math.cos, math.sin)))


def _isqrt(n: Any, /) -> Any:
    n = from_index(numbers.to_index(n))
    check_like(numbers.to_value(n >= 0), lambda: math.isqrt(-1))
    estimate = builder().convert(numbers.to_value(_sqrt(n)), np.dtype(np.int64))
    root: Any = from_index(builder().assume(estimate, 0, 3_037_000_499))  # The root of 2**63.
    return root - (root * root > n)


_TRIGONOMETRY = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp")},
    **{f"a{f}{h}": getattr(np, f"arc{f}{h}") for f in ("sin", "cos", "tan") for h in ("", "h")},
}
_GROWING = ("sinh", "cosh", "exp")
_TOTAL = ("tanh", "atan", "asinh")

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    float: to_float,
    int: to_int,
    complex: to_complex,
    round: rounded,
    math.trunc: to_int,
    math.floor: _whole("floor"),
    math.ceil: _whole("ceil"),
    math.sqrt: _sqrt,
    math.isqrt: _isqrt,
    math.log: _log,
    math.log2: functools.partial(_logarithm, np.log2),
    math.log10: functools.partial(_logarithm, np.log10),
    math.log1p: _from_ufunc(np.log1p),
    math.expm1: _from_ufunc(np.expm1, overflows=True),
    math.exp2: _from_ufunc(np.exp2, overflows=True),
    math.cbrt: _from_ufunc(np.cbrt, fails=False),
    math.atan2: _from_ufunc(np.arctan2, fails=False),
    math.fmod: _from_ufunc(np.fmod),
    math.pow: _pow,
    math.hypot: _hypot,
    math.dist: lambda p, q: _hypot(*(to_float(a) - to_float(b) for a, b in zip(p, q, strict=True))),
    math.fabs: lambda x: abs(to_float(x)),
    math.copysign: lambda x, y: from_value(quietly("copysign", _real(x), _real(y))),
    math.degrees: lambda x: to_float(x) * (180 / math.pi),
    math.radians: lambda x: to_float(x) * (math.pi / 180),
    math.isnan: lambda x: from_value(is_nan(_real(x))),
    math.isinf: _is_infinite,
    math.isfinite: lambda x: from_value(is_finite(_real(x))),
    math.erf: _special("erf", fails=False),
    math.erfc: _special("erfc", fails=False),
    math.gamma: _special("gamma", overflows=True),
    math.lgamma: _special("gammaln", overflows=True),
    **{
        getattr(math, name): _from_ufunc(ufunc, name not in _TOTAL, name in _GROWING)
        for name, ufunc in _TRIGONOMETRY.items()
    },
    **{
        getattr(cmath, name): _complex_function(ufunc)
        for name, ufunc in {
            **_TRIGONOMETRY,
            "sqrt": np.sqrt,
            "log": np.log,
            "log10": np.log10,
        }.items()
    },
    cmath.phase: _phase,
    cmath.polar: lambda z: (abs(to_complex(z)), _phase(z)),
    cmath.rect: _rect,
    cmath.isnan: _either_part(lambda x: x != x),
    cmath.isinf: _either_part(_is_infinite),
    cmath.isfinite: lambda z: from_value(is_finite(numbers.to_value(to_complex(z)))),
}
