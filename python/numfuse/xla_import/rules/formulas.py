"""What each elementwise opcode computes, on numbers in their working dtypes."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from numfuse.hlo.primitives import ERF
from numfuse.hlo.terms import Term


def _divide(x: Term, y: Term) -> Term:
    if x.dtype.kind in "fc":
        return x / y
    quotient = x.apply("quotient", _safe_divisor(y))
    if x.dtype.kind == "i":
        quotient = y.eq(-1).where(-x, quotient)
    return y.eq(0).where(~x.like(0), quotient)


def _remainder(x: Term, y: Term) -> Term:
    if x.dtype.kind == "f":
        return x.call(np.fmod, y)
    return y.eq(0).where(x, x.apply("remainder", _safe_divisor(y)))


def _safe_divisor(y: Term) -> Term:
    return (y.eq(0) | y.eq(-1) if y.dtype.kind == "i" else y.eq(0)).where(1, y)


def _power(x: Term, y: Term) -> Term:
    if x.dtype.kind != "i":
        return x.call(np.power, y)
    is_whole = (y >= 0) | abs(x).eq(1)
    return is_whole.where(x.call(np.power, (y < 0).where(y & 1, y)), 0)


def _less(x: Term, y: Term, or_equal: bool = False) -> Term:
    """Complex numbers are ordered by their real parts first."""
    if x.dtype.kind == "c":
        return x.real.eq(y.real).where(_less(x.imag, y.imag, or_equal), x.real < y.real)
    return x <= y if or_equal else x < y


def _extremum(name: str) -> Callable[[Term, Term], Term]:
    def formula(x: Term, y: Term) -> Term:
        if x.dtype.kind == "c":
            return (_less(x, y) if name == "maximum" else _less(y, x)).where(y, x)
        if x.dtype.kind == "b":
            return x | y if name == "maximum" else x & y
        return x.apply(name, y)

    return formula


def _sign(x: Term) -> Term:
    if x.dtype.kind == "c":
        size = abs(x)
        return size.eq(0).where(0, (x.real / size).apply("complex", x.imag / size))
    if x.dtype.kind == "f":
        return (x > 0).where(1, (x < 0).where(-1, x))
    return x.clip(-1 if x.dtype.kind == "i" else 0, 1)


def _round_away(x: Term) -> Term:
    whole = x.apply("trunc")
    return (abs(x - whole) >= 0.5).where(whole + x.like(1).apply("copysign", x), whole)


def _log1p(z: Term) -> Term:
    if z.dtype.kind != "c":
        return z.call(np.log1p)
    # NumPy's loses the real part of a small result.
    x, y = z.real, z.imag
    near = (x * (x + 2) + y * y).call(np.log1p) * 0.5
    far = (x + 1).call(np.hypot, y).call(np.log)
    return (
        ((abs(x) < 0.5) & (abs(y) < 2)).where(near, far).apply("complex", y.call(np.arctan2, x + 1))
    )


def _atan2(y: Term, x: Term) -> Term:
    if x.dtype.kind != "c":
        return y.call(np.arctan2, x)
    return ((x + y * 1j) / _sqrt(x * x + y * y)).call(np.log) * -1j


def _sqrt(x: Term) -> Term:
    return x.call(np.sqrt) if x.dtype.kind == "c" else x.apply("sqrt")


def high_product(x: Term, y: Term) -> Term:
    bits = 8 * x.dtype.itemsize
    if bits < 64:
        wide = f"{x.dtype.kind}{bits // 4}"
        return (x.astype(wide) * y.astype(wide)) >> bits
    (a, b), (c, d) = ((each.view("u") >> 32, each.view("u") & 2**32 - 1) for each in (x, y))
    middle = a * d + (b * d >> 32)
    high = (a * c + (middle >> 32) + (b * c + (middle & 2**32 - 1) >> 32)).view(x.dtype)
    return high - (x < 0).where(y, 0) - (y < 0).where(x, 0)


def _count_ones(x: Term) -> Term:
    """For an unsigned dtype."""
    ones = np.iinfo(x.dtype).max
    x = x - ((x >> 1) & ones // 3)
    x = (x & ones // 5) + ((x >> 2) & ones // 5)
    return (((x + (x >> 4)) & ones // 17) * (ones // 255)) >> (8 * x.dtype.itemsize - 8)


def _leading_zeros(x: Term, bits: int) -> Term:
    for k in range(bits.bit_length() - 1):
        x = x | (x >> 2**k)
    return bits - _count_ones(x)


def _shift_right_arithmetic(x: Term, count: Term, bits: int) -> Term:
    spare = 8 * x.dtype.itemsize - bits
    signed = (x << spare).view("i") >> spare if spare else x.view("i")
    return signed >> count.view("i")


def _ufunc(ufunc: np.ufunc) -> Callable[[Term], Term]:
    return lambda x: x.call(ufunc)


def _primitive(name: str) -> Callable[[Term], Term]:
    return lambda x: x.apply(name)


_UFUNCS = {
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "log": np.log,
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asin": np.arcsin,
    "acos": np.arccos,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
}
# The arity, the kinds of element, and the formula on working dtypes.
FORMULAS: dict[str, tuple[int, str, Callable[..., Term]]] = {
    "add": (2, "biufc", lambda x, y: x | y if x.dtype == bool else x + y),
    "subtract": (2, "iufc", operator.sub),
    "multiply": (2, "biufc", lambda x, y: x & y if x.dtype == bool else x * y),
    "divide": (2, "iufc", _divide),
    "remainder": (2, "iuf", _remainder),
    "power": (2, "iufc", _power),
    "maximum": (2, "biufc", _extremum("maximum")),
    "minimum": (2, "biufc", _extremum("minimum")),
    "atan2": (2, "fc", _atan2),
    "and": (2, "biu", operator.and_),
    "or": (2, "biu", operator.or_),
    "xor": (2, "biu", operator.xor),
    "not": (1, "biu", operator.invert),
    "negate": (1, "iufc", operator.neg),
    "abs": (1, "iufc", abs),
    "sign": (1, "iufc", _sign),
    "real": (1, "fc", lambda x: x.real),
    "imag": (1, "fc", lambda x: x.imag),
    "is-finite": (1, "f", Term.is_finite),
    "floor": (1, "f", _primitive("floor")),
    "ceil": (1, "f", _primitive("ceil")),
    "round-nearest-even": (1, "f", _primitive("rint")),
    "round-nearest-afz": (1, "f", _round_away),
    "sqrt": (1, "fc", _sqrt),
    "rsqrt": (1, "fc", lambda x: 1 / _sqrt(x)),
    "cbrt": (
        1,
        "fc",
        lambda x: x.call(np.cbrt) if x.dtype.kind == "f" else _power(x, x.like(1 / 3)),
    ),
    "log-plus-one": (1, "fc", _log1p),
    "logistic": (1, "fc", lambda x: 1 / ((-x).call(np.exp) + 1)),
    "erf": (1, "f", _ufunc(ERF)),
    **{name: (1, "fc", _ufunc(ufunc)) for name, ufunc in _UFUNCS.items()},
}
# These take integers as unsigned bits, and then the number of bits.
BIT_FORMULAS: dict[str, tuple[int, Callable[..., Term]]] = {
    "shift-left": (2, lambda x, count, bits: x << count),
    "shift-right-logical": (2, lambda x, count, bits: x >> count),
    "shift-right-arithmetic": (2, _shift_right_arithmetic),
    "popcnt": (1, lambda x, bits: _count_ones(x)),
    "count-leading-zeros": (1, _leading_zeros),
}
COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "EQ": Term.eq,
    "NE": Term.ne,
    "LT": _less,
    "LE": lambda x, y: _less(x, y, True),
    "GT": lambda x, y: _less(y, x),
    "GE": lambda x, y: _less(y, x, True),
}
