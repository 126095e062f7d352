"""Complex functions, on the real and imaginary parts.

Each gives the two parts of its result, and the lanes that it leaves to NumPy's own loop. In those
it raises no flag that NumPy would not.
"""

from __future__ import annotations

import math

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math import exponential, logarithm, trigonometric
from numfuse.backends.vector_math.conditions import any_of, outside
from numfuse.backends.vector_math.floats import (
    bias,
    bits_of,
    flip,
    fma,
    fraction_bits,
    larger_magnitude,
    mad,
    sign_of,
    sqrt,
    to_bits,
)
from numfuse.backends.vector_math.inverse_trigonometric import arctan2


def _moderate(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """The parts, with 1 in the lanes where their squares would lose precision; and those lanes."""
    reach = 2.0 ** (bias(x) // 2 - fraction_bits(x))
    unusual = outside(larger_magnitude(x, y), 1 / reach, reach)
    return unusual.select(1, x), unusual.select(1, y), unusual


def complex_divide(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value, Value]:
    """Smith's method, with the same operations as NumPy's, and so the same bits and flags."""
    size = to_bits(larger_magnitude(c, d))
    unusual = any_of(size.eq(0), size > bits_of(c, math.inf), like=c)
    a, b, c, d = (unusual.select(1, part) for part in (a, b, c, d))
    steep = to_bits(abs(d)) > to_bits(abs(c))
    small, big = steep.select(c, d), steep.select(d, c)
    ratio = small / big
    scale = 1 / (big + small * ratio)
    first, second = steep.select(b, a), steep.select(a, b)
    cross = first * ratio
    imag = steep.select(cross, second) - steep.select(second, cross)
    return (first + second * ratio) * scale, imag * scale, unusual


def complex_exp(x: Value, y: Value) -> tuple[Value, Value, Value]:
    overflows = x > (bias(x) - 1) * math.log(2)
    unusual = any_of(overflows, to_bits(larger_magnitude(x, y)) >= bits_of(x, math.inf), like=x)
    size, angle = exponential.exp(unusual.select(0, x)), unusual.select(0, y)
    return size * trigonometric.cos(angle), size * trigonometric.sin(angle), unusual


def complex_sqrt(x: Value, y: Value) -> tuple[Value, Value, Value]:
    x, y, unusual = _moderate(x, y)
    big = sqrt((sqrt(mad(x, x, y * y)) + abs(x)) * 0.5)
    small, left = abs(y) / big * 0.5, to_bits(x) < 0
    return left.select(small, big), flip(left.select(big, small), sign_of(y)), unusual


def complex_log(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """Takes the sum of squares in two words, since its logarithm cancels near the unit circle."""
    x, y, unusual = _moderate(x, y)
    xx, yy = x * x, y * y
    high = xx + yy
    taken = high - xx
    low = ((xx - (high - taken)) + (yy - taken)) + (fma(x, x, -xx) + fma(y, y, -yy))
    on_circle = abs(high - 1) < 2.0 ** (8 - fraction_bits(x))  # Two words are too few there.
    real = (logarithm.log(high) + low / high) * 0.5
    return real, arctan2(y, x), any_of(unusual, on_circle, like=x)
