"""arcsin, arccos, arctan and arctan2: a multiple of pi / 4, plus an odd polynomial."""

from __future__ import annotations

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math import coefficients
from numfuse.backends.vector_math.floats import (
    PI,
    bias,
    bits_of,
    flip,
    is_double,
    mad,
    polynomial,
    sign_of,
    sqrt,
    to_bits,
    words,
)
from numfuse.backends.vector_math.slow_path import patch

# In float64, ratios above this are measured from the diagonal, which shortens the polynomial.
# Such ratios have an exact `small - big`, and angles above 1/2, where an ULP is twice as large.
_DIAGONAL_RATIO = 0.55


def _angle(eighths: Value, u: Value, z: Value, series: dict[int, tuple[float, ...]]) -> Value:
    """`eighths * pi / 4 + u + u z P(z)`."""
    p = polynomial(z, series[u.type.bits])
    if not is_double(u):
        return mad(eighths, float(PI / 4), mad(u * z, p, u))
    # With a first word of only two bits, the first sum is exact where it matters most.
    high, low = words(u, PI / 4, spare_bits=51)
    return mad(eighths, high, u) + mad(u * z, p, eighths * low)


def _fold(x: Value) -> tuple[Value, Value, Value]:
    """Uses `arccos(a) = 2 arcsin(sqrt((1 - a) / 2))` where `a = abs(x)` is above 1/2.

    Returns those lanes, twice that root (or `a` elsewhere), and the square of arcsin's argument.
    Beyond 1, the root gives the NaN and the flag that NumPy does.
    """
    a = abs(x)
    a = (a > 2).select(2, a)  # So that nothing overflows.
    folded, rest = a > 0.5, mad(a, -0.5, 0.5)
    root = sqrt(rest)
    return folded, folded.select(root + root, a), folded.select(rest, a * a)


def arcsin(x: Value) -> Value:
    folded, u, z = _fold(x)
    angle = _angle(folded.select(x.like(-2), 0), u, z, coefficients.ARCSIN)
    return flip(abs(angle), sign_of(x))


def arccos(x: Value) -> Value:
    folded, u, z = _fold(x)
    # Up to its sign, the result is this angle less 0, pi / 2 or pi.
    eighths = folded.select((to_bits(x) < 0).select(x.like(-4), 0), -2)
    return abs(_angle(eighths, folded.select(u, x), z, coefficients.ARCSIN))


def _from_axis(small: Value, big: Value, eighths: Value) -> Value:
    """`abs(eighths * pi / 4 + arctan(small / big))`, for `0 <= small <= big` and `0 < big`."""
    if is_double(small):
        diagonal = to_bits(small * (1 / _DIAGONAL_RATIO)) >= to_bits(big)
        small, big = small - diagonal.select(big, 0), big + diagonal.select(small, 0)
        eighths = eighths + diagonal.select(big.like(1), 0)
    t = small / big
    return abs(_angle(eighths, t, t * t, coefficients.ARCTAN))


def _sort(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """Whether `a > b`, the smaller and the larger, for magnitudes. NaN counts as largest."""
    swapped = to_bits(a) > to_bits(b)
    return swapped, swapped.select(b, a), swapped.select(a, b)


def arctan(x: Value) -> Value:
    steep, small, big = _sort(abs(x), x.like(1))
    return flip(_from_axis(small, big, steep.select(x.like(-2), 0)), sign_of(x))


def arctan2(y: Value, x: Value) -> Value:
    steep, small, big = _sort(abs(y), abs(x))
    # The smaller decides: infinity over infinity has no ratio, and two huge numbers have no sum.
    # A finite number beside an infinity needs nothing special.
    huge = small > 2.0 ** (bias(x) // 2)
    big = (to_bits(big).eq(0)).select(1, big)
    left = to_bits(x) < bits_of(x, 0.0)
    # Up to its sign, the result is the angle from the nearest axis plus 0, -pi, -pi / 2 or pi / 2.
    eighths = steep.select(flip(x.like(-2), sign_of(x)), left.select(x.like(-4), 0))
    angle = _from_axis(huge.select(0, small), big, eighths)
    return patch("atan2", [y, x], flip(angle, sign_of(y)), huge)
