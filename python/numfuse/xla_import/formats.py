"""Moves numbers between XLA's element types, as `convert` and `reduce-precision` do."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from numfuse.hlo.terms import Term
from numfuse.xla_import.shapes import BF16, ElementType


def decode(x: Term, kind: ElementType) -> Term:
    """From the type's carrier to its working dtype, exactly."""
    if not kind.is_narrow or kind.kind != "f":
        return x
    if kind is BF16:
        return (x.astype(np.uint32) << 16).view(np.float32)
    if not kind.foreign:
        return x.astype(np.float32)
    b = x.builder
    return Term(b, b.gather(b.constant(_values(kind)), [x.astype(np.int64).value]))


@functools.cache
def _values(kind: ElementType) -> np.ndarray[Any, Any]:
    return kind.from_carrier(np.arange(256, dtype=np.uint8)).astype(np.float32)


def encode(x: Term, kind: ElementType) -> Term:
    """XLA's `convert`, from any working dtype to the type's carrier."""
    if x.dtype == kind.carrier and not kind.is_narrow:
        return x
    if kind.kind != "c":
        x = x.real
    if kind.kind in "iu":
        x = _saturated(x, kind) if x.dtype.kind == "f" else x.astype(kind.carrier)
        return x if kind.bits >= 8 else x << (8 - kind.bits) >> (8 - kind.bits)
    if not kind.foreign:
        return x.astype(kind.carrier)
    x = x if x.dtype.kind == "f" else x.astype(np.float32)
    if kind is BF16 and x.dtype == np.float32:
        bits = x.view("u")
        return (x.is_nan().where(bits | 0x400000, _rounded(bits, 16)) >> 16).astype(np.uint16)
    return _small_float(x, kind)


def _saturated(x: Term, kind: ElementType) -> Term:
    low, high = kind.limits
    is_exact = kind.bits <= np.finfo(x.dtype).nmant
    top = high if is_exact else np.nextafter(x.dtype.type(high + 1), x.dtype.type(0))
    whole = x.is_nan().where(0, x.clip(low, top)).astype(kind.carrier)
    return whole if is_exact else (x > top).where(high, whole)


def _rounded(bits: Term, dropped: int) -> Term:
    """Adds what makes dropping so many low bits round to nearest, and ties to even."""
    return bits + ((bits >> dropped) & 1) + (2 ** (dropped - 1) - 1)


def _small_float(x: Term, kind: ElementType) -> Term:
    source, target = np.finfo(x.dtype), kind.finfo
    with np.errstate(all="ignore"):
        samples = np.array([target.max, np.inf, np.nan, -0.0, -1.0, 0.0]).astype(kind.dtype)
    largest, overflow, nan, negative_zero, minus_one, zero = kind.to_carrier(samples).tolist()
    size, dropped = abs(x), source.nmant - target.nmant
    has_zero = zero != nan or kind.bits < 8
    rebias = (target.minexp - source.minexp) << source.nmant
    if not has_zero:  # Nor a sign: the bits are an exponent.
        code = (size < 1.5 * 2.0**-127).where(0, (size.astype(np.float32).view("u") + 2**22) >> 23)
        return ((x > 0) & (code <= largest)).where(code, nan).astype(kind.carrier)
    # Adding this number leaves a subnormal's bits, rounded, at the bottom of the sum.
    magic = size.like(2.0 ** (target.minexp + dropped))
    subnormal = (size + magic).view("u") - magic.view("u")
    normal = _rounded(size.view("u") - rebias, dropped) >> dropped
    code = (size < 2.0**target.minexp).where(subnormal, normal)
    code = (code > largest).where(overflow, code)
    sign = (x.view("u") >> (source.bits - kind.bits)) & (minus_one & 2 ** (kind.bits - 1))
    signed = code | sign if negative_zero else code.eq(0).where(0, code | sign)
    return x.is_nan().where(sign | nan, signed).astype(kind.carrier)


def reduce_precision(x: Term, exponent_bits: int, mantissa_bits: int) -> Term:
    """Rounds as to a smaller format, which has no subnormal numbers."""
    info, bits = np.finfo(x.dtype), x.view("u")
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = _rounded(bits, dropped) >> dropped << dropped
    rounded = bits.view(x.dtype)
    if exponent_bits < info.nexp:
        bias, size = 2 ** (exponent_bits - 1) - 1, abs(rounded)
        size = (size >= 2.0 ** (bias + 1)).where(np.inf, (size < 2.0 ** (1 - bias)).where(0, size))
        rounded = size.apply("copysign", x)
    return x.is_nan().where(x, rounded)


def total_order(x: Term, kind: ElementType) -> Term:
    """Signed integers in IEEE's total order of floats, given in their carrier."""
    bits, width = x.view("i"), 8 * x.dtype.itemsize
    if float(kind.finfo.min) > 0:
        return bits ^ -(2 ** (width - 1))
    if kind.bits < width:
        bits = bits << (width - kind.bits)
    return bits ^ ((bits >> (width - 1)) & (2 ** (width - 1) - 1))
