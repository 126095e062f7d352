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

from numfuse.hlo.ir import Op
from numfuse.hlo.terms import Term
from numfuse.ops.elementwise import evaluate
from numfuse.ops.values import cast, term

Row: TypeAlias = "tuple[Callable[..., Any] | None, ...]"


def apply(ufunc: np.ufunc, *operands: Any) -> Term:
    """NumPy's meaning of a ufunc. A Python number takes the dtype of the first term."""
    model = next(x for x in operands if isinstance(x, Term))
    xs = [model.like(x).value for x in operands]
    *wide, result = ufunc.resolve_dtypes((*(x.dtype for x in xs), None))
    (y,) = evaluate(ufunc, list(map(cast, xs, wide)), [result])
    # Some of SciPy's loops exist in double precision alone.
    return term(cast(y, next((x.dtype for x in xs if x.dtype.kind == result.kind), result)))


def _share(y: Term, mine: Term, other: Term) -> Term:
    """Of an extremum `y`. NaN is the extremum wherever it is passed on."""
    return mine.eq(other).where(0.5, (y.eq(mine) | mine.is_nan()).astype(y.dtype))


def _quiet_share(y: Term, mine: Term, other: Term) -> Term:
    return mine.eq(other).where(0.5, y.eq(mine).astype(y.dtype))


def _both(partial: Callable[..., Term]) -> Row:
    """The row of a symmetric function."""
    return partial, lambda y, a, b: partial(y, b, a)


def _ratio(top: Term, bottom: Term) -> Term:
    """For the slope of a cone, which is 0 at its tip."""
    return bottom.eq(0).where(0, top / bottom.astype(top.dtype))


def _by_base(y: Term, x: Term, n: Term) -> Term:
    # Only 0 ** 0 is set apart, so that the derivative of this is right at other points.
    return n * apply(np.power, (x.eq(0) & n.eq(0)).where(1, x), n - 1)


def _by_exponent(y: Term, x: Term, n: Term) -> Term:
    return y * apply(np.log, x.eq(0).where(1, x))


def _soft_share(power: np.ufunc) -> Row:
    def partial(y: Term, a: Term, b: Term) -> Term:
        return apply(np.isinf, y).where(_share(y, a, b), apply(power, a - y))

    return _both(partial)


def _turning(x: Term, other: Term) -> Term:
    """`x / (x**2 + other**2)`, scaled so that the squares neither overflow nor vanish."""
    scale = 1 / abs(x).apply("maximum", abs(other))
    x, other = x * scale, other * scale
    return scale.eq(0).where(0, scale * x / (x * x + other * other))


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
    np.absolute: (lambda y, z: _ratio(z.conjugate(), y),),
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
    np.arctan2: (lambda y, a, b: _turning(b, a), lambda y, a, b: -_turning(a, b)),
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
    np.ldexp: (lambda y, x, n: x.like(1).call(np.ldexp, n), None),
    **dict.fromkeys((np.floor_divide, np.rint, np.spacing), ()),
}
# For a ufunc with two results: the row of each.
_PAIRS: dict[np.ufunc, tuple[Row, Row]] = {
    np.divmod: ((), _REMAINDER),
    np.modf: ((_one,), ()),
    np.frexp: ((lambda y, x: x.eq(0).where(1, y / x),), ()),
}
# SciPy's, by name. `library.special_derivatives` fills it.
SPECIAL_ROWS: dict[str, Row] = {}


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
        # SciPy has no trigamma function of complex numbers.
        return None if name == "psi" and op.result.dtype.kind == "c" else SPECIAL_ROWS.get(name)
    return UFUNC_ROWS.get(ufunc)
