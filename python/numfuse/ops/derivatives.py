"""The partial derivatives of elementwise ops, from which both modes of differentiation come.

A row has one entry for each operand: a function of the result `y` and the operands, or None if that
derivative is not known. For complex operands it is the complex derivative. A row with no entries is
that of a step function. Where two pieces meet, the derivative is the mean of theirs.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo.ir import BOOL, Op, Value
from numfuse.ops.elementwise import evaluate
from numfuse.ops.tracing import builder
from numfuse.ops.values import cast, prim

Row: TypeAlias = "tuple[Callable[..., Any] | None, ...]"


def _operator(ufunc: np.ufunc) -> tuple[Callable[..., Term], Callable[..., Term]]:
    return lambda x, y: apply(ufunc, x, y), lambda x, y: apply(ufunc, y, x)


class Term:
    """A value with operators. A Python number takes the dtype of the term beside it."""

    def __init__(self, value: Value) -> None:
        self.value = value

    __add__, __radd__ = _operator(np.add)
    __sub__, __rsub__ = _operator(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply)
    __truediv__, __rtruediv__ = _operator(np.divide)
    __lt__, __gt__ = _operator(np.less)

    def __neg__(self) -> Term:
        return Term(prim.negate(self.value))

    def equals(self, other: Any) -> Term:
        return apply(np.equal, self, other)


def _values(*terms: Any) -> list[Value]:
    dtype = next(x.value.dtype for x in terms if isinstance(x, Term))
    return [
        cast(x.value, dtype) if isinstance(x, Term) else builder().constant(x, dtype) for x in terms
    ]


def apply(ufunc: np.ufunc, *terms: Any) -> Term:
    xs = _values(*terms)
    *wide, result = ufunc.resolve_dtypes((*(x.dtype for x in xs), None))
    (y,) = evaluate(ufunc, list(map(cast, xs, wide)), [result])
    return Term(y if result == BOOL or result.kind != xs[0].dtype.kind else cast(y, xs[0].dtype))


def where(condition: Term, yes: Any, no: Any) -> Term:
    return Term(prim.select(condition.value, *_values(yes, no)))


def _number(condition: Term, like: Term) -> Term:
    return Term(cast(condition.value, like.value.dtype))


def _share(y: Term, mine: Term, other: Term) -> Term:
    """Of an extremum `y`. NaN is the extremum wherever it is passed on."""
    is_mine = Term(prim.bit_or(y.equals(mine).value, apply(np.isnan, mine).value))
    return where(mine.equals(other), 0.5, _number(is_mine, y))


def _quiet_share(y: Term, mine: Term, other: Term) -> Term:
    return where(mine.equals(other), 0.5, _number(y.equals(mine), y))


def _both(partial: Callable[..., Term]) -> Row:
    """The row of a symmetric function."""
    return partial, lambda y, a, b: partial(y, b, a)


def _ratio(top: Term, bottom: Term) -> Term:
    """For the slope of a cone, which is 0 at its tip."""
    return where(bottom.equals(0), 0, top / bottom)


def _by_base(y: Term, x: Term, n: Term) -> Term:
    # Only 0 ** 0 is set apart, so that the derivative of this is right at other points.
    is_flat = Term(prim.bit_and(x.equals(0).value, n.equals(0).value))
    return n * apply(np.power, where(is_flat, 1, x), n - 1)


def _by_exponent(y: Term, x: Term, n: Term) -> Term:
    return y * apply(np.log, where(x.equals(0), 1, x))


def _soft_share(power: np.ufunc) -> Row:
    def partial(y: Term, a: Term, b: Term) -> Term:
        return where(apply(np.isinf, y), _share(y, a, b), apply(power, a - y))

    return _both(partial)


def _root(x: Term) -> Term:
    return apply(np.sqrt, x)


def _one(y: Term, *xs: Term) -> int:
    return 1


def _zero(y: Term, *xs: Term) -> int:
    return 0


PRIMITIVE_ROWS: dict[str, Row] = {
    "add": (_one, _one),
    "subtract": (_one, lambda y, a, b: -1),
    "negate": (lambda y, x: -1,),
    "multiply": _both(lambda y, a, b: b),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: -(y * (1 / b))),
    "sqrt": (lambda y, x: 0.5 / y,),
    "abs": (lambda y, x: apply(np.sign, x),),
    "maximum": _both(_share),
    "minimum": _both(_share),
    "copysign": (lambda y, a, b: apply(np.sign, a) * apply(np.copysign, 1, b), _zero),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), ()),
}

_POWER = _by_base, _by_exponent
_REMAINDER = _one, lambda y, a, b: -apply(np.rint, (a - y) / b)

UFUNC_ROWS: dict[np.ufunc, Row] = {
    np.divide: PRIMITIVE_ROWS["divide"],
    np.sqrt: PRIMITIVE_ROWS["sqrt"],
    np.maximum: _both(_share),
    np.minimum: _both(_share),
    np.fmax: _both(_quiet_share),
    np.fmin: _both(_quiet_share),
    np.reciprocal: (lambda y, x: -(y * y),),
    np.absolute: (lambda y, z: _ratio(apply(np.conjugate, z), y),),
    np.power: _POWER,
    np.float_power: _POWER,
    np.cbrt: (lambda y, x: 1 / (3 * y * y),),
    np.exp: (lambda y, x: y,),
    np.exp2: (lambda y, x: y * math.log(2),),
    np.expm1: (lambda y, x: apply(np.exp, x),),
    np.log: (lambda y, x: 1 / x,),
    np.log2: (lambda y, x: 1 / math.log(2) / x,),
    np.log10: (lambda y, x: 1 / math.log(10) / x,),
    np.log1p: (lambda y, x: 1 / (1 + x),),
    np.logaddexp: _soft_share(np.exp),
    np.logaddexp2: _soft_share(np.exp2),
    np.sin: (lambda y, x: apply(np.cos, x),),
    np.cos: (lambda y, x: -apply(np.sin, x),),
    np.tan: (lambda y, x: 1 + y * y,),
    np.arcsin: (lambda y, x: 1 / _root((1 - x) * (1 + x)),),
    np.arccos: (lambda y, x: -1 / _root((1 - x) * (1 + x)),),
    np.arctan: (lambda y, x: 1 / (1 + x * x),),
    np.arctan2: (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    np.hypot: _both(lambda y, a, b: _ratio(a, y)),
    np.sinh: (lambda y, x: apply(np.cosh, x),),
    np.cosh: (lambda y, x: apply(np.sinh, x),),
    np.tanh: (lambda y, x: (1 - y) * (1 + y),),
    np.arcsinh: (lambda y, x: 1 / apply(np.cosh, y),),
    np.arccosh: (lambda y, x: 1 / (_root(x - 1) * _root(x + 1)),),
    np.arctanh: (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    np.remainder: _REMAINDER,
    np.fmod: _REMAINDER,
    np.nextafter: (_one, _zero),
    np.ldexp: (lambda y, x, n: _scaled_one(x, n), None),
    **dict.fromkeys((np.floor_divide, np.rint, np.spacing), ()),
}
# For a ufunc with two results: the row of each.
_PAIRS: dict[np.ufunc, tuple[Row, Row]] = {
    np.divmod: ((), _REMAINDER),
    np.modf: ((_one,), ()),
    np.frexp: ((lambda y, x: where(x.equals(0), 1, y / x),), ()),
}
# SciPy's, by name. `library.special_derivatives` fills it.
SPECIAL_ROWS: dict[str, Row] = {}


def _scaled_one(x: Term, n: Term) -> Term:
    one = builder().constant(1, x.value.dtype)
    return Term(builder().ufunc(np.ldexp, [one, n.value], [one.dtype])[0])


def special_ufunc(name: str) -> np.ufunc:
    found: np.ufunc = getattr(sys.modules["scipy.special._ufuncs"], name)
    return found


def row_of(op: Op, result: int = 0) -> Row | None:
    """The row for one result of a primitive or a `ufunc`."""
    if op.opcode != "ufunc":
        return PRIMITIVE_ROWS.get(op.opcode)
    ufunc = op.attrs["ufunc"]
    if ufunc in _PAIRS:
        return _PAIRS[ufunc][result]
    if getattr(sys.modules.get("scipy.special._ufuncs"), name := ufunc.__name__, None) is ufunc:
        return SPECIAL_ROWS.get(name)
    return UFUNC_ROWS.get(ufunc)
