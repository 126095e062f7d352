"""The ufuncs that have code in primitives. Every other runs as `Builder.ufunc`.

A row maps a ufunc to its code for each group of dtype kinds. The code takes values of the ufunc
loop's dtype, with float16 widened to float32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.ir import BOOL, DType, Value
from numfuse.ops.gradients import changing_like
from numfuse.ops.python_numbers import unfused_product
from numfuse.ops.sizes import require
from numfuse.ops.tracing import builder
from numfuse.ops.values import FLOAT16, UINT64, cast, is_nan, prim, widened

Code: TypeAlias = Callable[..., Any]
p = prim
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
# NumPy's float16 loops for these choose between zeros otherwise than its float32 loops.
_OWN_HALF_LOOPS = (np.maximum, np.minimum)


def _same(x: Value) -> Value:
    return x


def _always(answer: bool) -> Code:
    return lambda x: builder().broadcast(builder().constant(answer), x.shape)


def _swapped(code: Code) -> Code:
    return lambda x, y: code(y, x)


def _on_truths(code: Code) -> Code:
    return lambda *xs: code(*(cast(x, BOOL) for x in xs))


def _on_parts(test: Code, combine: Code) -> Code:
    return lambda *zs: combine(test(*map(p.real, zs)), test(*map(p.imag, zs)))


def _scaled(numerator: float, denominator: float) -> Code:
    return lambda x: p.multiply(x, x.dtype.type(numerator) / x.dtype.type(denominator))


def _isinf(x: Value) -> Value:
    return p.equal(p.abs(x), np.inf)


def _isfinite(x: Value) -> Value:
    return p.less(p.abs(x), np.inf)


def _signbit(x: Value) -> Value:
    return p.less(builder().elementwise("bitcast", x, dtype=np.dtype(f"i{x.dtype.itemsize}")), 0)


def _sign(x: Value) -> Value:
    unit = p.subtract(cast(p.less(0, x), x.dtype), cast(p.less(x, 0), x.dtype), quiet=True)
    return p.select(is_nan(x), x, unit) if x.dtype.kind == "f" else unit


def _truncated_division(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """C's quotient and remainder (both 0 for a zero divisor), and where the quotient overflows."""
    zero, overflows = p.equal(y, 0), builder().constant(False)
    if x.dtype.kind == "i":
        overflows = p.bit_and(p.equal(y, -1), p.equal(x, np.iinfo(x.dtype).min))
    divisor = p.select(p.bit_or(zero, overflows), 1, y)
    return p.select(zero, 0, p.quotient(x, divisor)), p.remainder(x, divisor), overflows


def _floored_division(x: Value, y: Value) -> tuple[Value, Value, Value]:
    divisor = folding.constant_of(y)
    if divisor is not None and divisor > 0 and int(divisor).bit_count() == 1:
        quotient = p.shift_right(x, int(divisor).bit_length() - 1)
        return quotient, p.bit_and(x, divisor - 1), builder().constant(False)
    quotient, rest, overflows = _truncated_division(x, y)
    if x.dtype.kind == "u":
        return quotient, rest, overflows
    inexact = p.bit_and(p.not_equal(rest, 0), p.less(p.bit_xor(rest, y), 0))
    quotient = p.subtract(quotient, cast(inexact, x.dtype))
    return quotient, p.select(inexact, p.add(rest, y), rest), overflows


def _floor_divide(x: Value, y: Value) -> Value:
    quotient, _, overflows = _floored_division(x, y)
    return p.signal_overflow(overflows, p.signal_divide(p.equal(y, 0), quotient))


def _remainder(x: Value, y: Value) -> Value:
    return p.signal_divide(p.equal(y, 0), _floored_division(x, y)[1])


def _fmod(x: Value, y: Value) -> Value:
    return p.signal_divide(p.equal(y, 0), _truncated_division(x, y)[1])


def repeated_product(x: Value, exponent: int) -> Value:
    """`x ** exponent` by squaring, for a positive exponent."""
    if exponent == 1:
        return x
    half = repeated_product(x, exponent // 2)
    square = p.multiply(half, half)
    return p.multiply(square, x) if exponent % 2 else square


def _ones_like(x: Value) -> Value:
    return builder().broadcast(builder().constant(1, x.dtype), x.shape)


def _integer_power(x: Value, y: Value) -> Value:
    b, exponent = builder(), folding.constant_of(y)
    if exponent is not None and exponent >= 0:
        return repeated_product(x, int(exponent)) if exponent else _ones_like(x)
    if x.dtype.kind == "i":
        negative = b.broadcast(p.less(y, 0), x.shape or y.shape)
        if negative.shape:
            negative = b.reduce(negative, "bit_or", range(len(negative.shape)))
        message = "Integers to negative integer powers are not allowed."
        require(p.bit_not(negative), ValueError, message)
    return b.ufunc(np.power, [x, y], [x.dtype])[0]


def scalar_power(x: Value, y: Value) -> Value:
    """C's `pow`, which the `**` of two scalars calls. Small powers round less than 2 ULP."""
    exponent = folding.constant_of(y)
    if exponent in (1, 2, 3):
        return repeated_product(x, int(exponent))
    if exponent == -1:
        return p.divide(1, x)
    if exponent == 0:
        return _ones_like(x)
    if exponent is not None and exponent != 0.5:
        return builder().ufunc(np.power, [x, y], [x.dtype])[0]
    # The square root and the power 0.5 differ at -0.0 and -inf, and `np.power` may give either.
    at_half = p.bit_and(p.equal(y, 0.5), p.bit_or(p.equal(x, 0), _isinf(x)))
    x = p.select(at_half, p.abs(x), x)
    return p.sqrt(x) if exponent == 0.5 else builder().ufunc(np.power, [x, y], [x.dtype])[0]


def _float_power(x: Value, y: Value) -> Value:
    """NumPy's loop takes the square root when the exponent is the scalar 0.5."""
    if y.shape:
        return builder().ufunc(np.power, [x, y], [x.dtype])[0]
    if (exponent := folding.constant_of(y)) is not None:
        return p.sqrt(x) if exponent == 0.5 else scalar_power(x, y)
    is_root = p.equal(y, 0.5)
    base = p.select(p.bit_and(is_root, p.equal(x, -np.inf)), -1, x)
    (power,) = builder().ufunc(np.power, [base, y], [x.dtype])
    return p.select(p.bit_and(is_root, p.equal(x, 0)), x, power)


def _complex_power(z: Value, w: Value) -> Value:
    """NumPy's loop multiplies for whole exponents below 100, and gives plain 0 for a zero base."""
    exponent = folding.constant_of(w)
    if exponent is None or exponent not in range(1, 100):
        return builder().ufunc(np.power, [z, w], [z.dtype])[0]
    count, factor = int(exponent.real), z
    result = None if count <= 3 else builder().constant(1, z.dtype)
    while count:
        if count % 2:
            result = factor if result is None else unfused_product(result, factor)
        count //= 2
        factor = unfused_product(factor, factor) if count else factor
    assert result is not None
    return changing_like(p.select(cast(z, BOOL), result, 0), result)


def complex_less(z: Value, w: Value, or_equal: bool = False) -> Value:
    """The order of NumPy's complex scalars: by real part, and then by imaginary part."""
    by_imag = (p.less_equal if or_equal else p.less)(p.imag(z), p.imag(w))
    return p.select(p.equal(p.real(z), p.real(w)), by_imag, p.less(p.real(z), p.real(w)))


def _heaviside(x: Value, at_zero: Value) -> Value:
    step = p.select(is_nan(x), x, cast(p.less(0, x), x.dtype))
    return p.select(p.equal(x, 0), at_zero, step)


ROWS: dict[np.ufunc, dict[str, Code]] = {
    np.add: {"b": p.bit_or, "iufc": p.add},
    np.subtract: {"iufc": p.subtract},
    np.multiply: {"b": p.bit_and, "iufc": p.multiply},
    np.divide: {"f": p.divide},
    np.floor_divide: {"iu": _floor_divide},
    np.remainder: {"iu": _remainder},
    np.fmod: {"iu": _fmod},
    np.divmod: {"iu": lambda x, y: (_floor_divide(x, y), _remainder(x, y))},
    np.power: {"iu": _integer_power, "f": _float_power, "c": _complex_power},
    np.negative: {"iufc": p.negate},
    np.positive: {"iufc": _same},
    np.absolute: {"bu": _same, "if": p.abs},
    np.fabs: {"f": p.abs},
    np.sign: {"iuf": _sign},
    np.conjugate: {"iuf": _same, "c": lambda z: p.complex(p.real(z), p.negate(p.imag(z)))},
    np.square: {"iufc": lambda x: p.multiply(x, x)},
    np.sqrt: {"f": p.sqrt},
    np.reciprocal: {"f": lambda x: p.divide(1, x)},
    np.maximum: {"b": p.bit_or, "iuf": p.maximum},
    np.minimum: {"b": p.bit_and, "iuf": p.minimum},
    np.fmax: {"b": p.bit_or, "iu": p.maximum},
    np.fmin: {"b": p.bit_and, "iu": p.minimum},
    np.floor: {"biu": _same, "f": p.floor},
    np.ceil: {"biu": _same, "f": p.ceil},
    np.trunc: {"biu": _same, "f": p.trunc},
    np.rint: {"f": p.rint},
    np.copysign: {"f": p.copysign},
    np.heaviside: {"f": _heaviside},
    np.degrees: {"f": _scaled(180, np.pi)},
    np.rad2deg: {"f": _scaled(180, np.pi)},
    np.radians: {"f": _scaled(np.pi, 180)},
    np.deg2rad: {"f": _scaled(np.pi, 180)},
    np.isnan: {"biu": _always(False), "fc": is_nan},
    np.isinf: {"biu": _always(False), "f": _isinf, "c": _on_parts(_isinf, p.bit_or)},
    np.isfinite: {"biu": _always(True), "f": _isfinite, "c": _on_parts(_isfinite, p.bit_and)},
    np.signbit: {"f": _signbit},
    np.equal: {"biuf": p.equal, "c": _on_parts(p.equal, p.bit_and)},
    np.not_equal: {"biuf": p.not_equal, "c": _on_parts(p.not_equal, p.bit_or)},
    np.less: {"biuf": p.less},
    np.less_equal: {"biuf": p.less_equal},
    np.greater: {"biuf": _swapped(p.less)},
    np.greater_equal: {"biuf": _swapped(p.less_equal)},
    np.logical_and: {"biufc": _on_truths(p.bit_and)},
    np.logical_or: {"biufc": _on_truths(p.bit_or)},
    np.logical_xor: {"biufc": _on_truths(p.bit_xor)},
    np.logical_not: {"biufc": _on_truths(p.bit_not)},
    np.bitwise_and: {"biu": p.bit_and},
    np.bitwise_or: {"biu": p.bit_or},
    np.bitwise_xor: {"biu": p.bit_xor},
    np.invert: {"biu": p.bit_not},
    np.left_shift: {"iu": p.shift_left},
    np.right_shift: {"iu": p.shift_right},
}


def _across_signs(compare: Code) -> Code:
    """The comparison of an int64 with a uint64. A negative number is below every unsigned one."""

    def code(*xs: Value) -> Value:
        negative = next(p.less(x, 0) for x in xs if x.dtype.kind == "i")
        if_negative = compare(*(builder().constant(x.dtype.kind == "u") for x in xs))
        return p.select(negative, if_negative, compare(*(cast(x, UINT64) for x in xs)))

    return code


def _code_for(ufunc: np.ufunc, xs: Sequence[Value]) -> Code | None:
    dtype = xs[0].dtype
    if ufunc in COMPARISONS and dtype != xs[1].dtype:
        return _across_signs(ROWS[ufunc]["biuf"])
    if any(x.dtype != dtype for x in xs) or (dtype == FLOAT16 and ufunc in _OWN_HALF_LOOPS):
        return None
    if dtype == FLOAT16 and ufunc is np.power:
        return scalar_power
    return next((code for kinds, code in ROWS.get(ufunc, {}).items() if dtype.kind in kinds), None)


def evaluate(ufunc: np.ufunc, xs: Sequence[Value], dtypes: Sequence[DType]) -> tuple[Value, ...]:
    """The ufunc's loop from the dtypes of `xs` to `dtypes`. Each x has one shape, or none."""
    code = _code_for(ufunc, xs)
    if code is None:
        return builder().ufunc(ufunc, xs, dtypes)
    results = code(*map(widened, xs))
    return tuple(map(cast, results if isinstance(results, tuple) else (results,), dtypes))
