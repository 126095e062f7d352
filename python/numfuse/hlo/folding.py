"""Rewrites of single primitives that change no bit of the result and no flag."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import root_and_map
from numfuse.hlo.ir import BOOL, INT64, DType, Value
from numfuse.hlo.primitives import PRIMITIVES

if TYPE_CHECKING:
    from numfuse.hlo.builder import Builder

# For integers and booleans: the constant that leaves the other operand as it is.
_NEUTRAL = {"add": 0, "multiply": 1, "bit_or": 0, "bit_xor": 0, "bit_and": -1}
_INDEX_ARITHMETIC = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "maximum": algebra.maximum,
    "minimum": algebra.minimum,
}


def constant_of(x: Value) -> Any:
    """The NumPy scalar that `x` always is, or None."""
    return x.op.attrs["value"] if x.op and x.op.opcode == "constant" and not x.shape else None


def splat_of(x: Value) -> Value | None:
    """The scalar that the array `x` repeats, if it does."""
    if x.op and x.op.opcode == "reindex" and not x.op.operands[0].shape:
        return x.op.operands[0]
    return None


def index_of(x: Value) -> Index:
    """The expression for an int64 scalar, or for the result of an `index` op."""
    if x.op and x.op.opcode == "index":
        e: Index = x.op.attrs["expr"]
        return e
    value = constant_of(x)
    return x.symbol.expr if value is None else int(value)


def terms(x: Value, truth: bool) -> tuple[Value, ...]:
    """Two booleans, if `x` is `truth` exactly when both are: it is their `and`, or their `or`."""
    if x.op and x.opcode == "select":
        condition, yes, no = x.op.operands
        settled, other = (no, yes) if truth else (yes, no)
        return (condition, other) if constant_of(settled) is np.bool_(not truth) else ()
    return x.op.operands if x.op and x.opcode == ("bit_and" if truth else "bit_or") else ()


def is_static(indices: Sequence[Index]) -> bool:
    return all(isinstance(e, int) for e in indices)


def is_injective(ref: Value) -> bool:
    """Whether the elements of a view are surely distinct elements of its root."""
    if ref.opcode != "view":
        return ref.opcode != "reinterpret"
    base, index_map = root_and_map(ref)
    alone = [algebra.axes_of(e) for e in index_map]
    found = {axis for axes in alone if len(axes) == 1 for axis in axes}
    needed = {axis for axis, n in enumerate(ref.shape) if n != 1}
    return base.opcode != "reinterpret" and needed <= found


def fold(b: Builder, name: str, xs: Sequence[Value], dtype: DType, quiet: bool) -> Value | None:
    """A simpler value that equals the primitive applied to `xs`, but for broadcasting."""
    constants = [constant_of(x) for x in xs]
    if all(c is not None for c in constants):
        given = {"dtype": dtype} if PRIMITIVES[name].result == "given" else {}
        try:
            with np.errstate(all="ignore" if quiet else "raise", under="ignore"):
                return b.constant(PRIMITIVES[name].evaluate(*constants, **given), dtype)
        except FloatingPointError:
            return None
    if all(x.dtype == INT64 and (not x.shape or x.opcode == "index") for x in xs):
        if folded := _fold_indices(b, name, xs):
            return folded
    first, last = xs[0], xs[-1]
    if name == "select":
        if constants[0] is not None:
            return xs[1] if constants[0] else last
        if constants[1] is np.True_ and constants[2] is np.False_:
            return first
        if constants[1] is np.False_ and constants[2] is np.True_:
            return b.elementwise("bit_not", first)
        if first.op and first.op.opcode == "bit_not":
            return b.elementwise(name, first.op.operands[0], last, xs[1])
        if first.op and first.op.opcode in ("less", "less_equal") and dtype.kind in "iu":
            low, high = first.op.operands
            if (xs[1], last) in ((low, high), (high, low)):
                return b.elementwise("minimum" if xs[1] is low else "maximum", low, high)
        return last if xs[1] is last else None
    if name.startswith("signal_"):
        return last if quiet or constants[0] is np.False_ else None
    if name in _NEUTRAL and dtype.kind in "biu":
        for x, c in zip(xs, reversed(constants), strict=True):
            if c is not None and c == np.array(_NEUTRAL[name]).astype(dtype):
                return x
            if c is not None and dtype == BOOL and name != "bit_xor":
                return b.constant(c)
    if name in ("quotient", "subtract") and dtype.kind in "iu":
        return first if constants[1] == int(name == "quotient") else None
    if name == "divide" and constants[1] is not None:
        # The reciprocal of a power of two is exact, so both forms round the same number.
        mantissa, exponent = np.frexp(constants[1])
        if abs(mantissa) == 0.5 and abs(exponent) < 100:
            return b.elementwise("multiply", first, b.constant(1 / constants[1]), quiet=quiet)
    inner = first.op
    if name == "bit_and" and (first.opcode, last.opcode) == ("not_equal", "less"):
        return last if inner and last.op and inner.operands == last.op.operands else None
    if inner and inner.opcode == name and name in ("bit_not", "negate"):
        return inner.operands[0]
    if inner and inner.opcode == "complex" and name in ("real", "imag"):
        return inner.operands[name == "imag"]
    return None


def _fold_indices(b: Builder, name: str, xs: Sequence[Value]) -> Value | None:
    if len(xs) != 2:
        return None
    x, y = map(index_of, xs)
    if name in _INDEX_ARITHMETIC:
        e = _INDEX_ARITHMETIC[name](x, y)
        return b.index(e, xs[0].shape or xs[1].shape) if _fits(e) else None
    if name.endswith("_overflows"):
        exact = _INDEX_ARITHMETIC[name.removesuffix("_overflows")](x, y)
        return b.constant(False) if _fits(exact) else None
    if name in ("less", "less_equal"):
        margin = y - x - (name == "less")
        if algebra.nonnegative(margin) or algebra.nonnegative(-margin - 1):
            return b.constant(algebra.nonnegative(margin))
    if name in ("equal", "not_equal"):
        if x == y or algebra.nonnegative(x - y - 1) or algebra.nonnegative(y - x - 1):
            return b.constant((x == y) == (name == "equal"))
    return None


def _fits(e: Index) -> bool:
    low, high = algebra.interval(e)
    return algebra.INT64_MIN <= low and high <= algebra.INT64_MAX
