"""logaddexp, as `larger + log1p(exp(smaller - larger))`."""

from __future__ import annotations

import math

from numfuse.backends.llvm_builder import Type, Value
from numfuse.backends.vector_math.conditions import any_of, is_nan
from numfuse.backends.vector_math.exponential import LOG2_E, exp_in_two_words, split_power
from numfuse.backends.vector_math.floats import (
    bias,
    bits_of,
    fma,
    fraction_bits,
    ln2_words,
    sqrt,
    to_bits,
)
from numfuse.backends.vector_math.logarithm import tail_factors
from numfuse.backends.vector_math.slow_path import library_name, patch
from numfuse.hlo.versions import NUMPY


def logaddexp(x: Value, y: Value) -> Value:
    """Where the two terms cancel, no short formula is accurate, so those lanes use NumPy's."""
    huge = 2.0 ** (bias(x) - 3)
    # Minus infinity is common, as the logarithm of zero. A huge number stands in for it.
    a, b = (v.eq(-math.inf).select(-huge, v) for v in (x, y))
    wild = any_of(*(to_bits(abs(v)) > bits_of(v, huge) for v in (a, b)), like=x)
    a, b = wild.select(0, a), wild.select(0, b)
    difference = a - b
    b_part = a - difference  # Knuth's two-sum finds what the subtraction lost.
    error = (a - (difference + b_part)) + (b_part - b)
    second = to_bits(difference) < 0
    larger = wild.select(0, second.select(y, x))

    # Far apart, the logarithm is too small to build. It then matters only beside a tiny number.
    gap, lowest = -abs(difference), (fraction_bits(x) - bias(x)) / LOG2_E
    far = gap < lowest
    term = _softplus(far.select(0, gap), far.select(0, second.select(error, -error)))
    term = far.select(0, term)
    result = larger + term
    least = far.select(2.0 ** (2 * fraction_bits(x) + 3 - bias(x)), term)
    least = (gap < 2 * lowest).select(0, least)  # The logarithm is below every subnormal.
    cancels = to_bits(abs(result)) < to_bits(least)
    _write_numpys_formula(x)
    return patch("numpy.logaddexp", [x, y], result, any_of(wild, cancels, like=x))


def _softplus(gap: Value, gap_error: Value) -> Value:
    """`log1p(exp(gap + gap_error))`, for a `gap` that is not positive."""
    high, low = ln2_words(gap)
    n, power = split_power(gap, LOG2_E)
    head, tail = exp_in_two_words(fma(n, -high, gap), fma(n, -low, gap_error))
    e = (head + tail) * power
    halved = e > math.sqrt(2) - 1
    k = halved.select(e.like(1), 0)
    # As in log1p, 1 + e = 2^k (1 + f). Here `f` is rounded so that its sum with k log(2) is exact.
    leading = halved.select(fma(e, 0.5, high - 0.5), e)
    f = fma(k, -high, leading)
    # What `f` stands for misses the true `e` by this much, which counts for 1 / (1 + e) of itself.
    missed = fma(tail, power, fma(head, power, -fma(f, k + 1, k)))
    return leading + fma(*tail_factors(f), fma(k, low, missed * fma(e, -0.5, 1)))


def _write_numpys_formula(like: Value) -> None:
    """Adds the scalar function that gives NumPy's bits and flags."""
    module, scalar = like.function.module, Type(like.type.element)
    name = library_name("numpy.logaddexp", like)
    if name in module.functions:
        return
    f = module.function(name, scalar, [scalar, scalar], "noinline cold")
    f.fast_math = False
    x, y = f.params
    same = x.eq(y)  # Equal infinities have no difference.
    difference = same.select(0, x) - same.select(0, y)
    gap = -abs(difference)
    if NUMPY < (2, 6):  # Its comparisons raise the invalid flag for NaN. So does this root.
        gap = gap * sqrt(is_nan(difference).select(x.like(-1), 1))
    e = f.call(library_name("exp", like), scalar, gap)
    f.leave((difference > 0).select(x, y) + f.call(library_name("log1p", like), scalar, e))
