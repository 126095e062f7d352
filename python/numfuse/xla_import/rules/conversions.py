"""The ops that change an element's type or precision, by value or by bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.terms import Term
from numfuse.xla_import import formats
from numfuse.xla_import.errors import Invalid, require
from numfuse.xla_import.rules.elementwise import exactly
from numfuse.xla_import.shapes import TYPES, ArrayShape, ElementType
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import (
    Tensor,
    Translator,
    require_kind,
    require_shape,
    rule,
    shape_of,
)


def converted(t: Translator, x: Tensor, kind: ElementType) -> Tensor:
    if x.type is kind:
        return x
    if kind.name == "s64" and x.type.kind in "iu" and x.type.bits < 64:
        return Tensor(kind, t.widened(x.value))
    return exactly(t, "convert", [x], kind) or t.tensor(t.number(x), kind)


@rule("convert", pointwise=True)
def convert(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return converted(t, x, i.array.type)


@rule("stochastic-convert", pointwise=True)
def stochastic_convert(t: Translator, i: Instruction, x: Tensor, bits: Tensor) -> Tensor:
    """Rounds away from zero where the random bits, as a fraction, are below what is cut off."""
    require_kind(x.type, "f")
    require_kind(i.array.type, "iu")
    require_shape("the random bits", shape_of(bits), ArrayShape(TYPES[f"u{x.type.bits}"], x.dims))
    number = t.number(x).astype(np.float64)
    whole = number.apply("trunc")
    threshold = t.tensor(abs(number - whole) * 2.0**x.type.bits, bits.type)
    step = (t.number(bits) < t.number(threshold)).astype(np.float64).apply("copysign", number)
    return t.tensor(whole + step, i.array.type)


@rule("reduce-precision", "exponent_bits mantissa_bits", pointwise=True)
def reduce_precision(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    require_kind(x.type, "f")
    exponent, mantissa = i.integer("exponent_bits"), i.integer("mantissa_bits")
    require(
        exponent >= 1 and mantissa >= 0, "a format needs an exponent bit, and no negative count"
    )
    if x.type.is_narrow and exponent >= x.type.finfo.nexp:
        exponent = 8 * x.type.working.itemsize  # It keeps its subnormal numbers.
    return t.tensor(formats.reduce_precision(t.number(x), exponent, mantissa), x.type)


def _bits(t: Translator, x: Tensor) -> Term:
    bits = t.term(x.value).view("u")
    return bits & 2**x.type.bits - 1 if x.type.bits < 8 else bits


def _from_bits(bits: Term, kind: ElementType) -> Tensor:
    y = bits.astype(f"u{kind.carrier.itemsize}").view(kind.carrier)
    if kind.bits < 8:
        y = y & 2**kind.bits - 1 if kind.kind == "f" else formats.encode(y, kind)
    return Tensor(kind, y.value)


def reinterpreted(t: Translator, x: Tensor, kind: ElementType) -> Tensor:
    """The same bits as another type. A narrower one adds a last axis, lowest bits first."""
    if x.type is kind:
        return x
    if not {x.type.kind, kind.kind}.isdisjoint("bc"):
        raise Invalid(f"the bits of {x.type} cannot be taken as {kind}")
    bits, narrower = _bits(t, x), min(x.type.bits, kind.bits)
    ratio, wide = max(x.type.bits, kind.bits) // narrower, np.dtype(f"u{kind.carrier.itemsize}")

    def shifts(dims: Any, dtype: Any) -> Term:
        return t.positions(algebra.dims(dims)[-1] * narrower, dims).astype(dtype)

    if kind.bits < x.type.bits:
        dims = (*x.dims, ratio)
        bits = t.term(t.spread(bits.value, range(x.rank), dims)) >> shifts(dims, bits.dtype)
    elif kind.bits > x.type.bits:
        require(x.dims[-1:] == (ratio,), f"the last axis of {x} must have the size {ratio}")
        placed = bits.astype(wide) << shifts(x.dims, wide)
        bits = t.term(t.reduce(placed.value, "bit_or", [x.rank - 1]))
    return _from_bits(bits, kind)


@rule("bitcast-convert", pointwise=True)
def bitcast_convert(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return reinterpreted(t, x, i.array.type)
