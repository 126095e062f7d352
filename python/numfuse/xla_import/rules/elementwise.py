"""Elementwise ops. A row of `_FORMULAS` gives the kinds of element that one takes, and its code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.primitives import ERF
from numfuse.hlo.terms import Term
from numfuse.xla_import import formats
from numfuse.xla_import.errors import Invalid, require
from numfuse.xla_import.shapes import F32, F64, PRED, TYPES, ArrayShape, ElementType
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import (
    Tensor,
    Translator,
    require_alike,
    require_kind,
    require_shape,
    rule,
    shape_of,
)


def _divide(x: Term, y: Term) -> Term:
    if x.dtype.kind in "fc":
        return x / y
    quotient = x.apply("quotient", _safe_divisor(y))
    if x.dtype.kind == "i":
        quotient = y.eq(-1).where(-x, quotient)
    return y.eq(0).where(~x.like(0), quotient)


def _remainder(x: Term, y: Term) -> Term:
    if x.dtype.kind == "f":
        return x.call(np.fmod, y)
    return y.eq(0).where(x, x.apply("remainder", _safe_divisor(y)))


def _safe_divisor(y: Term) -> Term:
    return (y.eq(0) | y.eq(-1) if y.dtype.kind == "i" else y.eq(0)).where(1, y)


def _power(x: Term, y: Term) -> Term:
    if x.dtype.kind != "i":
        return x.call(np.power, y)
    is_whole = (y >= 0) | abs(x).eq(1)
    return is_whole.where(x.call(np.power, (y < 0).where(y & 1, y)), 0)


def _less(x: Term, y: Term, or_equal: bool = False) -> Term:
    """Complex numbers are ordered by their real parts first."""
    if x.dtype.kind == "c":
        return x.real.eq(y.real).where(_less(x.imag, y.imag, or_equal), x.real < y.real)
    return x <= y if or_equal else x < y


def _extremum(name: str) -> Callable[[Term, Term], Term]:
    def formula(x: Term, y: Term) -> Term:
        if x.dtype.kind == "c":
            return (_less(x, y) if name == "maximum" else _less(y, x)).where(y, x)
        if x.dtype.kind == "b":
            return x | y if name == "maximum" else x & y
        return x.apply(name, y)

    return formula


def _sign(x: Term) -> Term:
    if x.dtype.kind == "c":
        size = abs(x)
        return size.eq(0).where(0, (x.real / size).apply("complex", x.imag / size))
    if x.dtype.kind == "f":
        return (x > 0).where(1, (x < 0).where(-1, x))
    return x.clip(-1 if x.dtype.kind == "i" else 0, 1)


def _round_away(x: Term) -> Term:
    whole = x.apply("trunc")
    return (abs(x - whole) >= 0.5).where(whole + x.like(1).apply("copysign", x), whole)


def _log1p(z: Term) -> Term:
    if z.dtype.kind != "c":
        return z.call(np.log1p)
    # NumPy's loses the real part of a small result.
    x, y = z.real, z.imag
    near = (x * (x + 2) + y * y).call(np.log1p) * 0.5
    far = (x + 1).call(np.hypot, y).call(np.log)
    return (
        ((abs(x) < 0.5) & (abs(y) < 2)).where(near, far).apply("complex", y.call(np.arctan2, x + 1))
    )


def _atan2(y: Term, x: Term) -> Term:
    if x.dtype.kind != "c":
        return y.call(np.arctan2, x)
    return ((x + y * 1j) / _sqrt(x * x + y * y)).call(np.log) * -1j


def _sqrt(x: Term) -> Term:
    return x.call(np.sqrt) if x.dtype.kind == "c" else x.apply("sqrt")


def _high_product(x: Term, y: Term) -> Term:
    bits = 8 * x.dtype.itemsize
    if bits < 64:
        wide = f"{x.dtype.kind}{bits // 4}"
        return (x.astype(wide) * y.astype(wide)) >> bits
    (a, b), (c, d) = ((each.view("u") >> 32, each.view("u") & 2**32 - 1) for each in (x, y))
    middle = a * d + (b * d >> 32)
    high = (a * c + (middle >> 32) + (b * c + (middle & 2**32 - 1) >> 32)).view(x.dtype)
    return high - (x < 0).where(y, 0) - (y < 0).where(x, 0)


def _count_ones(x: Term) -> Term:
    """For an unsigned dtype."""
    ones = np.iinfo(x.dtype).max
    x = x - ((x >> 1) & ones // 3)
    x = (x & ones // 5) + ((x >> 2) & ones // 5)
    return (((x + (x >> 4)) & ones // 17) * (ones // 255)) >> (8 * x.dtype.itemsize - 8)


def _leading_zeros(x: Term, bits: int) -> Term:
    for k in range(bits.bit_length() - 1):
        x = x | (x >> 2**k)
    return bits - _count_ones(x)


def _shift_right_arithmetic(x: Term, count: Term, bits: int) -> Term:
    spare = 8 * x.dtype.itemsize - bits
    signed = (x << spare).view("i") >> spare if spare else x.view("i")
    return signed >> count.view("i")


def _ufunc(ufunc: np.ufunc) -> Callable[[Term], Term]:
    return lambda x: x.call(ufunc)


def _primitive(name: str) -> Callable[[Term], Term]:
    return lambda x: x.apply(name)


_UFUNCS = {
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "log": np.log,
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asin": np.arcsin,
    "acos": np.arccos,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
}
# The arity, the kinds of element, and the formula on working dtypes.
_FORMULAS: dict[str, tuple[int, str, Callable[..., Term]]] = {
    "add": (2, "biufc", lambda x, y: x | y if x.dtype == bool else x + y),
    "subtract": (2, "iufc", operator.sub),
    "multiply": (2, "biufc", lambda x, y: x & y if x.dtype == bool else x * y),
    "divide": (2, "iufc", _divide),
    "remainder": (2, "iuf", _remainder),
    "power": (2, "iufc", _power),
    "maximum": (2, "biufc", _extremum("maximum")),
    "minimum": (2, "biufc", _extremum("minimum")),
    "atan2": (2, "fc", _atan2),
    "and": (2, "biu", operator.and_),
    "or": (2, "biu", operator.or_),
    "xor": (2, "biu", operator.xor),
    "not": (1, "biu", operator.invert),
    "negate": (1, "iufc", operator.neg),
    "abs": (1, "iufc", abs),
    "sign": (1, "iufc", _sign),
    "real": (1, "fc", lambda x: x.real),
    "imag": (1, "fc", lambda x: x.imag),
    "is-finite": (1, "f", Term.is_finite),
    "floor": (1, "f", _primitive("floor")),
    "ceil": (1, "f", _primitive("ceil")),
    "round-nearest-even": (1, "f", _primitive("rint")),
    "round-nearest-afz": (1, "f", _round_away),
    "sqrt": (1, "fc", _sqrt),
    "rsqrt": (1, "fc", lambda x: 1 / _sqrt(x)),
    "cbrt": (
        1,
        "fc",
        lambda x: x.call(np.cbrt) if x.dtype.kind == "f" else _power(x, x.like(1 / 3)),
    ),
    "log-plus-one": (1, "fc", _log1p),
    "logistic": (1, "fc", lambda x: 1 / ((-x).call(np.exp) + 1)),
    "erf": (1, "f", _ufunc(ERF)),
    **{name: (1, "fc", _ufunc(ufunc)) for name, ufunc in _UFUNCS.items()},
}
# On floats, these are the primitives of the same names. Most of a large module is made of them.
_PLAIN = frozenset(("add", "subtract", "multiply", "divide", "negate", "maximum", "minimum"))
# These take integers as unsigned bits, and then the number of bits.
_BIT_FORMULAS: dict[str, tuple[int, Callable[..., Term]]] = {
    "shift-left": (2, lambda x, count, bits: x << count),
    "shift-right-logical": (2, lambda x, count, bits: x >> count),
    "shift-right-arithmetic": (2, _shift_right_arithmetic),
    "popcnt": (1, lambda x, bits: _count_ones(x)),
    "count-leading-zeros": (1, _leading_zeros),
}


def _if_natural(f: Callable[[Index, Index], Index]) -> Callable[[Index, Index], Index | None]:
    return lambda a, b: f(a, b) if isinstance(b, int) and b > 0 and algebra.nonnegative(a) else None


# What integer ops do to the expressions of indices, where nothing wraps.
_EXACT: dict[str, Callable[..., Index | None]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "maximum": algebra.maximum,
    "minimum": algebra.minimum,
    "divide": _if_natural(algebra.floor_divide),
    "remainder": _if_natural(algebra.modulo),
    "convert": lambda e: e,
}
# Characters of an expression past which it is left to be computed, so that proofs stay quick.
_MAX_EXPRESSION = 200


def _expressions(t: Translator, operands: Sequence[Tensor]) -> list[Index] | None:
    found = []
    for x in operands:
        if x.type.kind not in "iu" or (e := t.exact(x.value)) is None:
            return None
        found.append(e)
    return found


def _exactly(t: Translator, opcode: str, xs: Sequence[Tensor], kind: ElementType) -> Tensor | None:
    if opcode not in _EXACT or kind.kind not in "iu" or kind.is_narrow:
        return None
    given = _expressions(t, xs)
    e = _EXACT[opcode](*given) if given else None
    if e is None or not t.fits(e, kind.carrier) or len(str(e)) > _MAX_EXPRESSION:
        return None
    return Tensor(kind, t.from_index(e, kind.carrier, xs[0].dims))


def apply(t: Translator, opcode: str, *operands: Tensor) -> Tensor:
    kind = operands[0].type
    if opcode in _PLAIN and kind in (F32, F64):
        return Tensor(kind, t.elementwise(opcode, *[x.value for x in operands]))
    _, kinds, formula = _FORMULAS[opcode]
    require_kind(kind, kinds)
    if result := _exactly(t, opcode, operands, kind):
        return result
    y = formula(*map(t.number, operands))
    if y.dtype != kind.working:
        kind = PRED if y.dtype == bool else kind.part
    return Tensor(kind, t.broadcast(formats.encode(y, kind).value, operands[0].dims))


def _on_bits(t: Translator, opcode: str, *operands: Tensor) -> Tensor:
    kind = operands[0].type
    require_kind(kind, "iu")
    bits = [t.term(x.value).view("u") for x in operands]
    bits = [x & 2**kind.bits - 1 for x in bits] if kind.is_narrow else bits
    y = _BIT_FORMULAS[opcode][1](*bits, kind.bits)
    return t.tensor(y.view(kind.carrier), kind)


def _register(opcode: str, arity: int, translate: Callable[..., Tensor]) -> None:
    def unary(t: Translator, i: Instruction, x: Tensor) -> Tensor:
        return translate(t, opcode, x)

    def binary(t: Translator, i: Instruction, x: Tensor, y: Tensor) -> Tensor:
        require_alike(x, y)
        return translate(t, opcode, x, y)

    rule(opcode, "result_accuracy", pointwise=True)(unary if arity == 1 else binary)


for _opcode, (_arity, *_) in (_FORMULAS | _BIT_FORMULAS).items():
    _register(_opcode, _arity, apply if _opcode in _FORMULAS else _on_bits)

_COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "EQ": Term.eq,
    "NE": Term.ne,
    "LT": _less,
    "LE": lambda x, y: _less(x, y, True),
    "GT": lambda x, y: _less(y, x),
    "GE": lambda x, y: _less(y, x, True),
}
_ORDERS = {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED", "f": "FLOAT TOTALORDER", "c": "FLOAT"}


@rule("compare", "direction type", pointwise=True)
def compare(t: Translator, i: Instruction, x: Tensor, y: Tensor) -> Tensor:
    require_alike(x, y)
    comparison, orders = (
        _COMPARISONS[i.choice("direction", "EQ NE LT LE GT GE")],
        _ORDERS[x.type.kind],
    )
    if i.choice("type", orders, orders.split()[0]) == "TOTALORDER":
        sides = [formats.total_order(t.term(each.value), x.type) for each in (x, y)]
    elif exact := _expressions(t, (x, y)):
        sides = [t.positions(e, x.dims) for e in exact]
    else:
        sides = [t.number(x), t.number(y)]
    return Tensor(PRED, t.broadcast(comparison(*sides).value, x.dims))


def _stretched(t: Translator, what: str, x: Tensor, kind: ElementType, like: Tensor) -> Tensor:
    """For an operand that may be a scalar."""
    require_shape(what, shape_of(x), ArrayShape(kind, like.dims if x.dims else ()))
    return x.holding(t.broadcast(x.value, like.dims))


@rule("select", pointwise=True)
def select(t: Translator, i: Instruction, condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    require_alike(yes, no)
    condition = _stretched(t, "the condition", condition, PRED, yes)
    return yes.holding(t.elementwise("select", condition.value, yes.value, no.value))


@rule("clamp", pointwise=True)
def clamp(t: Translator, i: Instruction, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    low, high = (_stretched(t, "a bound", bound, x.type, x) for bound in (low, high))
    return apply(t, "minimum", apply(t, "maximum", x, low), high)


@rule("complex", pointwise=True)
def make_complex(t: Translator, i: Instruction, real: Tensor, imag: Tensor) -> Tensor:
    require_alike(real, imag)
    require(real.type.name in ("f32", "f64"), f"there is no complex type with {real.type} parts")
    return Tensor(TYPES[f"c{2 * real.type.bits}"], t.elementwise("complex", real.value, imag.value))


def converted(t: Translator, x: Tensor, kind: ElementType) -> Tensor:
    if x.type is kind:
        return x
    if kind.name == "s64" and x.type.kind in "iu" and x.type.bits < 64:
        return Tensor(kind, t.widened(x.value))
    return _exactly(t, "convert", [x], kind) or t.tensor(t.number(x), kind)


@rule("convert", pointwise=True)
def convert(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return converted(t, x, i.array.type)


@rule("mulhi", pointwise=True)
def multiply_high(t: Translator, i: Instruction, x: Tensor, y: Tensor) -> Tensor:
    require_alike(x, y)
    require_kind(x.type, "iu")
    a, b = t.number(x), t.number(y)
    return t.tensor(a * b >> x.type.bits if x.type.is_narrow else _high_product(a, b), x.type)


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
