"""power, cbrt and hypot."""

from __future__ import annotations

import math
from collections.abc import Callable

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math import coefficients
from numfuse.backends.vector_math.conditions import (
    any_of,
    is_nan,
    mask_of,
    not_positive_normal,
    outside,
)
from numfuse.backends.vector_math.exponential import (
    LOG2_E,
    exp2_reduced,
    exp_in_two_words,
    exponent_range,
    headroom,
    split_power,
)
from numfuse.backends.vector_math.floats import (
    bias,
    bits_of,
    constant_of,
    flip,
    fma,
    fraction_bits,
    from_bits,
    is_double,
    larger_magnitude,
    ln2_words,
    mad,
    polynomial,
    rounder,
    sign_of,
    smallest_normal,
    sqrt,
    to_bits,
)
from numfuse.backends.vector_math.logarithm import split_exponent, tail_factors
from numfuse.backends.vector_math.slow_path import patch

# The part of `y log(x)` that is computed in one word may be this large, by the bits of the type.
# It costs up to 4 ULP for each unit. Any `abs(y)` below 70 (float64) or 140 (float32) passes.
_MAX_ROUNDED_PART = {32: 0.5, 64: 0.25}
# Constant exponents up to this size multiply the error of a one-word float32 logarithm by little
# enough: exponents near 5 measure under 3 ULP.
_MAX_SHORT_EXPONENT = 5
# Constant integer exponents up to this size are cheaper as products.
_MAX_PRODUCT_EXPONENT = 16
# NumPy, too, takes a square root for the scalar exponent 1/2, though `pow` differs at -0 and -inf.
_SIMPLE_POWERS: dict[float, Callable[[Value], Value]] = {
    -1: lambda x: 1 / x,
    0: lambda x: x.like(1),
    0.5: sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


def power(x: Value, y: Value) -> Value:
    known = constant_of(y)
    if known is None or not math.isfinite(known):
        return _general_power(x, y)
    if known in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[known](x)
    if known.is_integer() and abs(known) <= _MAX_PRODUCT_EXPONENT:
        return _integer_power(x, int(known))
    if known in (-1.5, -0.5, 1.5):
        return _root_power(x, known)
    # Multiples of 1/4 have exact cases that people notice, such as 9 ** 1.5.
    if not is_double(x) and abs(known) <= _MAX_SHORT_EXPONENT and not (4 * known).is_integer():
        return _short_power(x, known)
    return _general_power(x, y)


def _power_edges(result: Value, x: Value, y: Value) -> tuple[Value, Value]:
    """Negative bases with integer exponents, zero to a positive power, and NaN.

    `result` is `abs(x) ** y`, or NaN where the fast path could not find that.
    """
    f = x.function
    whole, half = f.float_op("trunc", y).eq(y), y * 0.5
    odd = whole & f.float_op("trunc", half).ne(half)
    negative = whole & ~not_positive_normal(-x) & result.eq(result)
    zero = x.eq(0) & ~not_positive_normal(y)
    nan = (is_nan(x) & y.ne(0)) | (is_nan(y) & x.ne(1))
    value = flip(zero.select(0, result), odd.select(sign_of(x), 0))
    return negative | zero | nan, nan.select(math.nan, value)


def _log_in_two_words(a: Value) -> tuple[Value, Value, Value]:
    """`log(a)` as a high and a low word, and the part of the low word that carries rounding."""
    k, m = split_exponent(a)
    f, half_f = m - 1, fma(m, 0.5, -0.5)
    t = f / (half_f + 1)  # Twice the `s` of the other logarithms.
    residual = fma(-t, half_f, f - t)
    z = t * t
    series = [c / 2 ** (2 * i + 3) for i, c in enumerate(coefficients.LOG_PRECISE[a.type.bits])]
    # The residual counts for 1 / (1 + t / 2) of itself.
    rounded = fma(t, fma(z, polynomial(z, series), residual * fma(t, 0.25, -0.5)), residual)
    ln2_high, ln2_low = ln2_words(a)
    high = fma(k, ln2_high, t)
    return high, rounded + fma(k, ln2_low, fma(k, ln2_high, -high) + t), rounded


def _general_power(x: Value, y: Value) -> Value:
    """`exp(y log(x))`, precise enough before its last rounding that 10 ** 3 is exactly 1000."""
    high, low, rounded = _log_in_two_words(abs(x))
    wild = to_bits(abs(y)) > bits_of(y, 2.0 ** fraction_bits(y))
    tame = wild.select(0, y)
    estimate = tame * (high + low)
    lowest, highest = (e / LOG2_E for e in exponent_range(x))
    vanishes = estimate < lowest
    inexact = abs(tame * vanishes.select(0, rounded)) > _MAX_ROUNDED_PART[x.type.bits]
    failed = any_of(wild, estimate > highest, inexact, like=x)
    skipped = any_of(failed, vanishes, like=x)
    tame = skipped.select(0, tame)

    n, scale = split_power(skipped.select(0, estimate), LOG2_E, headroom(x))
    ln2_high, ln2_low = ln2_words(x)
    product = tame * high
    leading = fma(n, -ln2_high, product)  # Exact.
    trailing = fma(tame, low, fma(n, -ln2_low, fma(tame, high, -product)))
    head, tail = exp_in_two_words(leading, trailing)
    result = (head + tail) * 2.0 ** -headroom(x) * vanishes.select(0, scale)
    marked = from_bits(to_bits(result) | mask_of(failed, like=x))
    return patch(
        "pow", [x, y], marked, any_of(failed, not_positive_normal(x), like=x), _power_edges
    )


def _short_power(x: Value, y: float) -> Value:
    """`2^(y k + y log2(m))` in single words, for a small constant exponent that is not whole."""
    lowest, highest = exponent_range(x)
    ends = sorted(((lowest + 1) / y, (highest - 1) / y))
    low, high = 2.0 ** max(ends[0], 1 - bias(x)), 2.0 ** min(ends[1], bias(x))
    unusual = outside(x, low, high)
    k, m = split_exponent(x)
    k = unusual.select(0, k)
    f = m - 1
    log_m = fma(*tail_factors(f), f)
    n, scale = split_power(fma(log_m, y * LOG2_E, k * y), 1, headroom(x))
    r = fma(log_m, y * LOG2_E, fma(k, y, -n))
    result = exp2_reduced(r, scale)
    return patch("pow", [x, x.like(y)], result, unusual, _power_edges)


def _root_power(x: Value, y: float) -> Value:
    """The powers of inverse-square laws, from a square root whose rounding error is put back."""
    reach = 2.0 ** (bias(x) // 2)
    unusual = outside(x, 1 / reach, reach)
    base = unusual.select(1, x)
    result = root = sqrt(base)
    if y != -0.5:
        result = fma(base, root, fma(-root, root, base) * (root * 0.5))
    return patch("pow", [x, x.like(y)], result if y > 0 else 1 / result, unusual, _power_edges)


def _out_of_reach(a: Value, reach: float) -> Value:
    """Whether the magnitude `a` is neither zero nor between `1 / reach` and `reach`."""
    return ~any_of(~outside(a, 1 / reach, reach), a.eq(0), like=a)


def _integer_power(x: Value, n: int) -> Value:
    """Squares and multiplies in two words, so that rounding errors do not pile up."""
    reach = 2.0 ** ((bias(x) - fraction_bits(x) - 2) // abs(n))
    unusual = _out_of_reach(abs(x), reach) if n > 0 else outside(abs(x), 1 / reach, reach)
    base = unusual.select(1, abs(x))
    high, low = base, None
    for digit in f"{abs(n):b}"[1:]:
        square = high * high
        error = fma(high, high, -square)
        high, low = square, fma(high + high, low, error) if low else error
        if digit == "1":
            product = high * base
            high, low = product, fma(low, base, fma(high, base, -product))
    assert low, "exponents of 1 and -1 are simple powers"
    if n > 0:
        result = high + low
    else:
        rough = 1 / high
        result = fma(fma(-rough, low, fma(-rough, high, 1)), rough, rough)
    signed = flip(result, sign_of(x)) if n % 2 else result
    return patch("pow", [x, x.like(n)], signed, unusual, _nan_base)


def _nan_base(result: Value, x: Value, y: Value) -> tuple[Value, Value]:
    return is_nan(x), x


def cbrt(x: Value) -> Value:
    """Guesses `a^(-1/3)` from the bits of `a`, refines it, and ends with a Newton step."""
    a = abs(x)
    infinite = a.eq(math.inf)
    # Small numbers are scaled up, so that the last residual keeps its precision.
    lift = fraction_bits(x)
    small = to_bits(a) < bits_of(x, smallest_normal(x) * 2.0**lift)
    a = infinite.select(0, a) * small.select(x.like(2.0 ** (3 * lift)), 1)

    # The guess has the bits `origin - bits / 3`. Its top bits are worked out in floating point.
    # The offset in `origin` balances its error, at 3.5 % either way.
    dropped, unit = x.type.bits - fraction_bits(x) + 1, 2.0 ** fraction_bits(x)
    origin = (bias(x) * 4 / 3 - 0.0662) * unit / 2**dropped
    top = from_bits(to_bits(a).binary("lshr", dropped) | bits_of(x, unit))
    r = from_bits(to_bits(fma(top, -1 / 3, rounder(x) + unit / 3 + origin)) << dropped)
    e = fma(-(a * r), r * r, 1)
    r = fma(r * e, polynomial(e, coefficients.CBRT[x.type.bits]), r)
    square = r * r
    root = a * square
    root = fma(fma(root * root, root, -a), square * (-1 / 3), root)
    root = root * small.select(x.like(2.0**-lift), 1)
    return infinite.select(x, flip(root, sign_of(x)))


def _nan_sides(result: Value, x: Value, y: Value) -> tuple[Value, Value]:
    finite = abs(x).ne(math.inf) & abs(y).ne(math.inf)
    return finite & (is_nan(x) | is_nan(y)), x.like(math.nan)


def hypot(x: Value, y: Value) -> Value:
    larger = larger_magnitude(x, y)
    reach = 2.0 ** ((bias(x) - fraction_bits(x)) // 2)
    unusual = _out_of_reach(larger, reach)
    a, b = unusual.select(0, x), unusual.select(0, y)
    return patch("hypot", [x, y], sqrt(mad(a, a, b * b)), unusual, _nan_sides)
