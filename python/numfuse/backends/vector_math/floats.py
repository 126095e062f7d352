"""Building blocks: the bits of floats, polynomials, and constants in more than one word."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from fractions import Fraction

from numfuse.backends.llvm_builder import Operand, Value

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459230781640628")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603333")

# From this many terms, a polynomial is a tree and not a chain: a few more multiplications, but less
# waiting. On Zen 3 that saved about 10 % for the float64 kernels, and nothing for shorter ones.
_MIN_TREE_TERMS = 7


def is_double(x: Value) -> bool:
    return x.type.bits == 64


def fraction_bits(x: Value) -> int:
    return 52 if is_double(x) else 23


def bias(x: Value) -> int:
    """The bias of the exponent field, which is also the largest exponent."""
    return 1023 if is_double(x) else 127


def smallest_normal(x: Value) -> float:
    return 2.0 ** (1 - bias(x))


def rounder(x: Value) -> float:
    """Adding this rounds a small number to an integer, which is left in the sum's low bits."""
    return 1.5 * 2.0 ** fraction_bits(x)


def to_bits(x: Value) -> Value:
    return x.cast("bitcast", f"i{x.type.bits}")


def from_bits(i: Value) -> Value:
    return i.cast("bitcast", "double" if is_double(i) else "float")


def bits_of(x: Value, number: float) -> int:
    """The bits of `number` in a float as wide as `x`."""
    return int.from_bytes(struct.pack(">d" if is_double(x) else ">f", number), signed=True)


def sign_of(x: Value) -> Value:
    """The sign bit alone, as an integer."""
    return to_bits(x) & bits_of(x, -0.0)


def flip(x: Value, sign: Value) -> Value:
    """`x`, negated where the integer `sign` has its top bit, which must be its only one."""
    return from_bits(to_bits(x) ^ sign)


def larger_magnitude(x: Value, y: Value) -> Value:
    """NaN counts as largest."""
    return from_bits(x.function.intrinsic("smax", to_bits(abs(x)), to_bits(abs(y))))


def constant_of(x: Value) -> float | None:
    """The number in every lane of `x`, if it is a constant."""
    match = re.fullmatch(r"(?:splat \(\w+ )?0x(\w{16})\)?", x.name)
    return struct.unpack(">d", bytes.fromhex(match[1]))[0] if match else None


def mad(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, where one rounding or two will do."""
    return a.function.multiply_add(a, b, c)


def fma(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c` with one rounding. Without the instruction, this is a slow library call."""
    return a.function.float_op("fma", a, a.like(b), a.like(c))


def sqrt(x: Value) -> Value:
    return x.function.float_op("sqrt", x)


def polynomial(x: Value, coefficients: Sequence[float], square: Value | None = None) -> Value:
    """The polynomial with these coefficients, lowest power first. `square` is `x * x`."""
    first, *rest = (x.like(c) for c in coefficients)
    if len(coefficients) < _MIN_TREE_TERMS:
        total = rest.pop()
        for term in reversed(rest):
            total = mad(total, x, term)
    else:  # Estrin's scheme: join neighbours with x, then with its square, and so on.
        rest, step = _join_pairs(rest, x), square or x * x
        while len(rest := _join_pairs(rest, step)) > 1:
            step = step * step
        (total,) = rest
    # The first term is added last and alone, so that only one rounding is of its size.
    return mad(total, x, first)


def _join_pairs(terms: list[Value], step: Value) -> list[Value]:
    joined = [mad(high, step, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
    return joined + terms[2 * len(joined) :]


def words(x: Value, number: Fraction, count: int = 2, spare_bits: int = 0) -> list[float]:
    """`number` as a sum of floats of `x`'s type, largest first.

    All but the last end in `spare_bits` zeros, so their products with integers of that many bits
    are exact.
    """
    parts = []
    for k in range(count):
        precision = fraction_bits(x) + 1 - (spare_bits if k < count - 1 else 0)
        unit = Fraction(2) ** (math.frexp(number)[1] - precision)
        part = round(number / unit) * unit
        parts.append(float(part))
        number -= part
    return parts


def ln2_words(x: Value) -> list[float]:
    """log(2) in two words. The product of the first with any exponent is exact."""
    return words(x, LN2, spare_bits=11 if is_double(x) else 8)
