"""fmod, remainder and floor_divide, with the same bits as NumPy's."""

from __future__ import annotations

import math

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math.conditions import (
    any_of,
    is_nan,
    not_positive_normal,
)
from numfuse.backends.vector_math.floats import (
    flip,
    fma,
    fraction_bits,
    sign_of,
    to_bits,
)
from numfuse.backends.vector_math.slow_path import patch


def _nan_operands(result: Value, x: Value, y: Value) -> tuple[Value, Value]:
    return is_nan(x) | is_nan(y), is_nan(x).select(x, y)


def fmod(x: Value, y: Value) -> Value:
    """Exact while the quotient fits the fraction. Rounding can only make that one too large."""
    a, b, width = abs(x), abs(y), fraction_bits(x)
    vast_quotient = to_bits(a) - to_bits(b) > (width << width)
    unusual = any_of(not_positive_normal(b), a.eq(math.inf), vast_quotient, like=x)
    a, b = unusual.select(0, a), unusual.select(1, b)
    rest = fma(-x.function.float_op("trunc", a / b), b, a)
    rest = rest + (to_bits(rest) < 0).select(b, 0)
    return patch("fmod", [x, y], flip(rest, sign_of(x)), unusual, _nan_operands)


def _wraps(rest: Value, y: Value) -> Value:
    """Where fmod's result is on the wrong side of zero for a quotient that is rounded down."""
    return ((to_bits(rest) ^ to_bits(y)) < 0) & rest.ne(0)


def remainder(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    return flip(abs(rest + _wraps(rest, y).select(y, 0)), sign_of(y))


def floor_divide(x: Value, y: Value) -> Value:
    """Rounds `(x - fmod(x, y)) / y` to an integer. A zero divisor gives plain `x / y`."""
    by_zero = y.eq(0)
    rest = fmod(by_zero.select(0, x), by_zero.select(1, y))
    quotient = (x - rest) / y - _wraps(rest, y).select(x.like(1), 0)
    finite = by_zero.select(0, quotient)
    floor = x.function.float_op("floor", finite)
    nearest = floor + (finite - floor > 0.5).select(x.like(1), 0)
    return flip(abs(by_zero.select(quotient, nearest)), sign_of(x) ^ sign_of(y))
