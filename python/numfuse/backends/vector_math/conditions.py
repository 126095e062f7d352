"""Comparisons of floats that raise no flag for NaN, in forms that LLVM compiles well."""

from __future__ import annotations

import functools
import math
import operator

from numfuse.backends.llvm_builder import Operand, Value
from numfuse.backends.vector_math.floats import (
    bits_of,
    from_bits,
    is_double,
    smallest_normal,
    to_bits,
)

# x86's numbers for quiet comparisons. SSE has only those below 8.
_X86_PREDICATES = {"oeq": 0, "une": 4, "olt": 17, "ogt": 30}


def _would_be_packed(x: Value) -> bool:
    """Whether LLVM tends to pack conditions about `x` into bytes, only to unpack them again.

    It does where masks live in vector registers, and `x` takes more than one.
    """
    target = x.function.module.target
    return target.isa in ("SSE4_2", "AVX2") and x.type.lanes * x.type.bits > target.vector_bits


def _compare(predicate: str, x: Value, other: Operand) -> Value:
    if not _would_be_packed(x):
        return x.compare(predicate, "", other)
    f, y = x.function, x.like(other)
    target = f.module.target
    step = target.vector_bits // x.type.bits
    name = {
        (128, False): "sse.cmp.ps",
        (128, True): "sse2.cmp.pd",
        (256, False): "avx.cmp.ps.256",
        (256, True): "avx.cmp.pd.256",
    }[target.vector_bits, is_double(x)]
    masks = []
    for start in range(0, x.type.lanes, step):
        a, b = (v.shuffle(range(start, start + step)) for v in (x, y))
        masks.append(f.call(f"llvm.x86.{name}", a.type, a, b, f"i8 {_X86_PREDICATES[predicate]}"))
    while len(masks) > 1:
        pairs = zip(masks[::2], masks[1::2], strict=True)
        masks = [a.shuffle(range(2 * a.type.lanes), b) for a, b in pairs]
    return to_bits(masks[0]) < 0


def equal(x: Value, other: Operand) -> Value:
    return _compare("oeq", x, other)


def differs(x: Value, other: Operand) -> Value:
    return _compare("une", x, other)


def is_nan(x: Value) -> Value:
    return differs(x, x)


def above(x: Value, limit: float) -> Value:
    """`x > limit` for a positive limit."""
    if x.function.module.target.isa == "SSE4_2":  # It has no quiet `>` for vectors.
        return (to_bits(x) > bits_of(x, limit)) & equal(x, x)
    return _compare("ogt", x, limit)


def below(x: Value, limit: float) -> Value:
    """`x < limit` for a negative limit."""
    if x.function.module.target.isa == "SSE4_2":
        return above(-x, -limit)
    return _compare("olt", x, limit)


def outside(x: Value, low: float, high: float) -> Value:
    """Whether `x` is NaN or not in `[low, high)`, for positive bounds, in one comparison."""
    shift = bits_of(x, -0.0) - bits_of(x, low)  # Takes `low` to the most negative integer.
    return to_bits(x) + shift >= bits_of(x, high) + shift


def not_positive_normal(x: Value) -> Value:
    return outside(x, smallest_normal(x), math.inf)


def mask_of(condition: Value, like: Value) -> Value:
    """Integers as wide as the floats `like`, with all bits set where the condition holds."""
    mask = condition.cast("sext", f"i{like.type.bits}")
    if not _would_be_packed(like):
        return mask
    # The fence costs nothing, and keeps LLVM from turning the mask back into a condition.
    return to_bits(like.function.intrinsic("arithmetic.fence", from_bits(mask)))


def any_of(*conditions: Value, like: Value) -> Value:
    """The union of conditions about floats of `like`'s type."""
    return functools.reduce(operator.or_, (mask_of(c, like) for c in conditions)) < 0
