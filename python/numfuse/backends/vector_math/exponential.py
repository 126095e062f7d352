"""exp and the functions that are made from it.

All write `x = n log(2) + r` with `abs(r) <= log(2) / 2`, and build `2^n` from its bits.
"""

from __future__ import annotations

import math

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math import coefficients
from numfuse.backends.vector_math.floats import (
    bias,
    flip,
    fma,
    fraction_bits,
    from_bits,
    is_double,
    ln2_words,
    mad,
    polynomial,
    rounder,
    sign_of,
    to_bits,
)
from numfuse.backends.vector_math.slow_path import patch

_LN2, LOG2_E = math.log(2), math.log2(math.e)


def headroom(x: Value) -> int:
    """Powers of two are built this much too large, and their cofactors as much too small.

    Both are then normal numbers even when the product is subnormal or zero, so the very negative
    arguments of Gaussians and masks stay on the fast path. The very largest leave it instead.
    """
    return fraction_bits(x) + 3


def exponent_range(x: Value) -> tuple[int, int]:
    """The exponents that can be built with headroom. The lower gives a result of zero."""
    return 1 - bias(x) - headroom(x), bias(x) - headroom(x)


def split_power(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The integer `n` nearest to `x * factor`, and `2^(n + offset)`."""
    shifter = rounder(x) + bias(x) + offset
    shifted = x + shifter if factor == 1 else mad(x, factor, shifter)
    return shifted - shifter, from_bits(to_bits(shifted) << fraction_bits(x))


def exp2_reduced(r: Value, power: Value) -> Value:
    """`2^r * power`, less the headroom, for `abs(r)` up to 1/2."""
    shrink = 2.0 ** -headroom(r)
    series = [c * shrink for c in coefficients.EXP2[r.type.bits]]
    return mad(polynomial(r, series), r, shrink) * power


def exp_in_range(x: Value) -> Value:
    """exp of NaN, or of a number whose result has an exponent in `exponent_range`."""
    high, low = ln2_words(x)
    n, power = split_power(x, LOG2_E, headroom(x))
    r = mad(n, -low, mad(n, -high, x))
    shrink = 2.0 ** -headroom(x)
    series = polynomial(r, [c * shrink for c in coefficients.EXP[x.type.bits]])
    return mad(mad(series, r, shrink), r, shrink) * power


def exp_in_two_words(leading: Value, trailing: Value) -> tuple[Value, Value]:
    """Two numbers whose unrounded sum is exp of the reduced `leading + trailing`, to 1/4 ULP."""
    r = leading + trailing
    r_error = (leading - r) + trailing
    head, square = r + 1, r * r
    series = polynomial(r, coefficients.EXPM1[r.type.bits], square)
    return head, mad(square, series, mad(r_error, head, (1 - head) + r))


def _at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def exp(x: Value) -> Value:
    lowest, highest = exponent_range(x)
    large = x > highest * _LN2
    return patch("exp", [x], exp_in_range(large.select(0, _at_least(x, lowest * _LN2))), large)


def exp2(x: Value) -> Value:
    lowest, highest = exponent_range(x)
    large = x > highest
    safe = large.select(0, _at_least(x, lowest))
    n, power = split_power(safe, 1, headroom(x))
    result = exp2_reduced(safe - n, power)
    return patch("exp2", [x], result, large)


def _reduce(x: Value, offset: int = 0) -> tuple[Value, Value, Value]:
    """`2^(n + offset)`, and `r` as an exact leading part and a small correction."""
    high, low = ln2_words(x)
    n, power = split_power(x, LOG2_E, offset)
    return power, mad(n, -high, x), n * -low


def _expm1_parts(x: Value) -> tuple[Value, Value, Value]:
    """`head`, `power` and `tail`, where `expm1(x) = head + power * tail`."""
    power, leading, correction = _reduce(x)
    r = leading + correction
    square = r * r
    tail = mad(square, polynomial(r, coefficients.EXPM1[x.type.bits], square), correction)
    return mad(power, leading, power - 1), power, tail


def _saturation(x: Value) -> float:
    """The `a` beyond which `exp(-a)` vanishes beside 1."""
    return (fraction_bits(x) + 4) * _LN2


def expm1(x: Value) -> Value:
    large = x > bias(x) * _LN2
    head, power, tail = _expm1_parts(large.select(0, _at_least(x, -_saturation(x))))
    keeping_negative_zero = from_bits(to_bits(mad(power, tail, head)) | sign_of(x))
    return patch("expm1", [x], keeping_negative_zero, large)


def tanh(x: Value) -> Value:
    """`-u / (2 + u)`, where `u = expm1(-2 abs(x))`."""
    a, limit = abs(x), _saturation(x) / 2
    head, power, tail = _expm1_parts((a > limit).select(limit, a) * -2)
    u = mad(power, tail, head)
    q = u / (-2 - u)
    if is_double(x):
        # One Newton step undoes the roundings of `u` and of the divisor, which is 2 / (1 + q).
        half_inverse = fma(q, 0.5, 0.5)
        excess = fma(power * tail, q + 1, fma(q, head, fma(q, 2, head)))
        q = fma(-excess, half_inverse, q)
    return flip(abs(q), sign_of(x))


def _hyperbolic(x: Value, name: str) -> Value:
    """The addition formulas at `n log(2) + r`, which need no division."""
    a = abs(x)
    large = a > (bias(x) - 3) * _LN2
    up, leading, correction = _reduce(large.select(0, a), offset=-1)
    down = from_bits(((2 * bias(x) - 2) << fraction_bits(x)) - to_bits(up))
    r = leading + correction
    z, series = r * r, coefficients.EXPM1[x.type.bits]
    cosh_tail = z * polynomial(z, series[0::2])
    sinh_tail = mad(z * r, polynomial(z, series[1::2]), correction)
    value, slope = (up - down, up + down) if name == "sinh" else (up + down, up - down)
    result = mad(slope, leading, value) + mad(value, cosh_tail, slope * sinh_tail)
    return patch(name, [x], flip(result, sign_of(x)) if name == "sinh" else result, large)


def sinh(x: Value) -> Value:
    return _hyperbolic(x, "sinh")


def cosh(x: Value) -> Value:
    return _hyperbolic(x, "cosh")


def expit(x: Value) -> Value:
    """`1 / (1 + e)` or `e / (1 + e)`, where `e = exp(-abs(x))` cannot overflow."""
    e = exp_in_range(_at_least(-abs(x), exponent_range(x)[0] * _LN2))
    numerator = (to_bits(x) < 0).select(e, 1)
    q = numerator / (e + 1)
    # One Newton step undoes the rounding of the divisor, whose inverse is roughly 1 - e / 2.
    return fma(fma(-q, e, numerator - q), fma(e, -0.5, 1), q)


def erf(x: Value) -> Value:
    a, limit = abs(x), 6 if is_double(x) else 4  # From here on the result rounds to 1.
    a = (a > limit).select(limit, a)
    near = mad(a, polynomial(a * a, coefficients.ERF_NEAR[x.type.bits]), a)
    far = 1 - exp_in_range(polynomial(a - 1, coefficients.ERF_FAR[x.type.bits]))
    return flip((a > 1).select(far, near), sign_of(x))
