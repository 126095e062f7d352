"""Elementwise ops. Most are rows of `formulas`, and those on indices stay exact expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.xla_import import formats
from numfuse.xla_import.arrays import ARITHMETIC
from numfuse.xla_import.errors import require
from numfuse.xla_import.rules.formulas import BIT_FORMULAS, COMPARISONS, FORMULAS, high_product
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


def exactly(t: Translator, opcode: str, xs: Sequence[Tensor], kind: ElementType) -> Tensor | None:
    """The result as an index expression, if the operands are such and nothing wraps."""
    if opcode not in _EXACT or kind.kind not in "iu" or kind.is_narrow:
        return None
    given = _expressions(t, xs)
    e = _EXACT[opcode](*given) if given else None
    if e is None or not t.fits(e, kind.carrier) or len(str(e)) > _MAX_EXPRESSION:
        return None
    return Tensor(kind, t.from_index(e, kind.carrier, xs[0].dims))


def apply(t: Translator, opcode: str, *operands: Tensor) -> Tensor:
    kind = operands[0].type
    if opcode in ARITHMETIC and kind in (F32, F64):
        return Tensor(kind, t.elementwise(opcode, *[x.value for x in operands]))
    _, kinds, formula = FORMULAS[opcode]
    require_kind(kind, kinds)
    if result := exactly(t, opcode, operands, kind):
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
    y = BIT_FORMULAS[opcode][1](*bits, kind.bits)
    return t.tensor(y.view(kind.carrier), kind)


def _register(opcode: str, arity: int, translate: Callable[..., Tensor]) -> None:
    def unary(t: Translator, i: Instruction, x: Tensor) -> Tensor:
        return translate(t, opcode, x)

    def binary(t: Translator, i: Instruction, x: Tensor, y: Tensor) -> Tensor:
        require_alike(x, y)
        return translate(t, opcode, x, y)

    rule(opcode, "result_accuracy", pointwise=True)(unary if arity == 1 else binary)


for _opcode, (_arity, *_) in (FORMULAS | BIT_FORMULAS).items():
    _register(_opcode, _arity, apply if _opcode in FORMULAS else _on_bits)

_ORDERS = {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED", "f": "FLOAT TOTALORDER", "c": "FLOAT"}


@rule("compare", "direction type", pointwise=True)
def compare(t: Translator, i: Instruction, x: Tensor, y: Tensor) -> Tensor:
    require_alike(x, y)
    comparison = COMPARISONS[i.choice("direction", "EQ NE LT LE GT GE")]
    orders = _ORDERS[x.type.kind]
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


@rule("mulhi", pointwise=True)
def multiply_high(t: Translator, i: Instruction, x: Tensor, y: Tensor) -> Tensor:
    require_alike(x, y)
    require_kind(x.type, "iu")
    a, b = t.number(x), t.number(y)
    return t.tensor(a * b >> x.type.bits if x.type.is_narrow else high_product(a, b), x.type)
