"""Logarithms.

All write `x = 2^k (1 + f)` with `1 + f` between sqrt(1/2) and sqrt(2), and use
`log(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`. The split works on bits and gives finite numbers
for any `x`, so unusual lanes raise no flag on the fast path.
"""

from __future__ import annotations

import math
from fractions import Fraction

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math import coefficients
from numfuse.backends.vector_math.conditions import (
    is_nan,
    not_positive_normal,
    outside,
)
from numfuse.backends.vector_math.floats import (
    LN2,
    LN10,
    bias,
    bits_of,
    fraction_bits,
    from_bits,
    is_double,
    ln2_words,
    mad,
    polynomial,
    sign_of,
    smallest_normal,
    to_bits,
    words,
)
from numfuse.backends.vector_math.slow_path import patch


def split_exponent(x: Value) -> tuple[Value, Value]:
    """`k` and `1 + f`, as floats. They mean nothing unless `x` is positive and normal."""
    start, width = bits_of(x, math.sqrt(0.5)), fraction_bits(x)
    if is_double(x):
        # Before AVX-512 nothing converts 64-bit integers, so plant `k` in the low bits of 2^52.
        moved = to_bits(x) + (bits_of(x, 1.0) - start)
        k = from_bits(moved.binary("lshr", width) | bits_of(x, 2.0**width)) - (2**width + bias(x))
    else:
        moved = to_bits(x) - start
        k = (moved >> width).cast("sitofp", "float")
    return k, from_bits((moved & ((1 << width) - 1)) + start)


def tail_factors(f: Value) -> tuple[Value, Value]:
    """Two numbers whose product is `log(1 + f) - f`."""
    s = f / (f + 2)
    z = s * s
    return s, mad(z, polynomial(z, coefficients.LOG[f.type.bits]), -f)


def _natural(k: Value, f: Value) -> Value:
    high, low = ln2_words(f)
    return mad(k, high, mad(*tail_factors(f), k * low) + f)


def _in_base(f: Value, log_of_base: Fraction) -> Value:
    high, low = words(f, 1 / log_of_base)
    s, cofactor = tail_factors(f)
    return mad(f, high, mad(s * cofactor, high, f * low))


def _log_edges(result: Value, x: Value) -> tuple[Value, Value]:
    """Zeros, negative numbers and NaN. One division gives their results and their flags."""
    zero, negative = x.eq(0), (to_bits(x) < 0) & x.eq(x)
    numerator = zero.select(-1, negative.select(0, x))
    return zero | negative | is_nan(x), numerator / (zero | negative).select(0, x.like(1))


def log(x: Value) -> Value:
    k, m = split_exponent(x)
    return patch("log", [x], _natural(k, m - 1), not_positive_normal(x), _log_edges)


def log2(x: Value) -> Value:
    k, m = split_exponent(x)
    return patch("log2", [x], k + _in_base(m - 1, LN2), not_positive_normal(x), _log_edges)


def log10(x: Value) -> Value:
    k, m = split_exponent(x)
    high, low = words(x, LN2 / LN10, spare_bits=11)
    result = mad(k, high, mad(k, low, _in_base(m - 1, LN10)))
    return patch("log10", [x], result, not_positive_normal(x), _log_edges)


def _log_edges_after_adding_one(result: Value, x: Value) -> tuple[Value, Value]:
    return _log_edges(result, x + 1)


def log1p(x: Value) -> Value:
    """Takes `k` from the rounded `1 + x`, but `f` from `x` itself."""
    u = x + 1
    unusual = outside(u, smallest_normal(x), 2.0 ** (bias(x) - 2))
    u = unusual.select(1, u)
    k, m = split_exponent(u)
    shrink = from_bits(to_bits(m) - to_bits(u) + bits_of(x, 1.0))  # 2^-k
    result = _natural(k, mad(unusual.select(0, x), shrink, shrink - 1))
    keeping_negative_zero = from_bits(to_bits(result) | sign_of(x))
    return patch("log1p", [x], keeping_negative_zero, unusual, _log_edges_after_adding_one)
