"""Comparisons of floats that raise no flag for NaN, in forms that LLVM compiles well."""

from __future__ import annotations

import functools
import math
import operator

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math.floats import (
    bits_of,
    smallest_normal,
    to_bits,
)


def is_nan(x: Value) -> Value:
    return x.ne(x)


def outside(x: Value, low: float, high: float) -> Value:
    """Whether `x` is NaN or not in `[low, high)`, for positive bounds, in one comparison."""
    shift = bits_of(x, -0.0) - bits_of(x, low)  # Takes `low` to the most negative integer.
    return to_bits(x) + shift >= bits_of(x, high) + shift


def not_positive_normal(x: Value) -> Value:
    return outside(x, smallest_normal(x), math.inf)


def mask_of(condition: Value, like: Value) -> Value:
    """Integers as wide as the floats `like`, with all bits set where the condition holds."""
    return condition.as_mask(f"i{like.type.bits}")


def any_of(*conditions: Value, like: Value) -> Value:
    """The union of conditions about floats of `like`'s type."""
    return functools.reduce(operator.or_, (mask_of(c, like) for c in conditions)) < 0
