"""The derivative of each pure op that is not linear, as both modes use it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.ir import INT64, Op, Value
from numfuse.hlo.terms import Term
from numfuse.ops.derivatives import row_of
from numfuse.ops.gradients import derivative_order
from numfuse.ops.tracing import builder
from numfuse.ops.values import cast, is_nan, prim, term, widened


def partials(
    op: Op, result: int, xs: list[Value], y: Value, wanted: list[bool]
) -> Iterator[tuple[int, Value | int]]:
    """The derivatives of the result `y` of an elementwise op by the wanted operands."""
    terms = [term(x) for x in (y, *xs)]
    for k, partial in enumerate(row_of(op, result) or ()):
        if wanted[k] and partial:
            found = partial(*terms)
            if isinstance(found, Term):
                yield k, found.value
            elif found:
                yield k, found


def selects(op: Op) -> bool:
    """Whether its partial derivatives only choose, so that a zero one must win over infinity."""
    return op.opcode in ("maximum", "minimum") or op.attrs.get("ufunc") in (np.fmax, np.fmin)


def conjugate(x: Value) -> Value:
    return term(x).conjugate().value if x.dtype.kind == "c" else x


def scaled(g: Value, factor: Value | int, may_vanish: bool = True) -> Value:
    """`g * factor`, which is zero where `g` is, even if the factor is infinite or NaN there.

    That is what keeps the element that `np.where` does not choose out of a derivative.
    """
    g = widened(g)
    if isinstance(factor, int):
        return g if factor == 1 else prim.negate(g)
    dtype = np.result_type(g.dtype, factor.dtype)
    g, factor = cast(g, dtype), cast(factor, dtype)
    product = prim.multiply(g, factor)
    known = folding.constant_of(folding.splat_of(factor) or factor)
    if not may_vanish or (known is not None and np.isfinite(known)):
        return product
    vanishes = term(g).eq(0).value
    if derivative_order():  # Where `g` is zero, its own derivative may not be.
        vanishes = prim.bit_and(vanishes, is_nan(product))
    return prim.select(vanishes, 0, product)


def narrowed(g: Value, like: Value) -> Value:
    """`g` in the dtype of `like`."""
    return cast(prim.real(g) if g.dtype.kind == "c" and like.dtype.kind != "c" else g, like.dtype)


def spread(reduce: Op, y: Value, x: Value) -> Value:
    """Something with the shape of a reduction's result, repeated along the axes of its operand."""
    dims = [d for k, d in enumerate(algebra.dims(x.shape)) if k not in reduce.attrs["axes"]]
    return builder().reindex(y, dims, x.shape)


def reduction_weights(op: Op, y: Value, x: Value, mask: Value | None = None) -> Value:
    """The derivative of a product or an extremum `y` by each element of `x`."""
    b, axes = builder(), op.attrs["axes"]

    def over(terms: Term, combiner: str = "add") -> Term:
        return term(spread(op, b.reduce(terms.value, combiner, axes, mask), x))

    if op.attrs["combiner"] != "multiply":
        # Equal extrema share, and NaN is the extremum wherever it occurs.
        chosen = cast(prim.bit_or(prim.equal(x, spread(op, y, x)), is_nan(x)), x.dtype)
        ties = b.reduce(chosen, "add", axes, mask)
        return prim.multiply(chosen, spread(op, prim.divide(1, ties), x))
    is_zero = term(x).eq(0)
    nonzero, zero, count = (
        is_zero.where(1, term(x)),
        is_zero.where(term(x), 0),
        is_zero.astype(INT64),
    )
    other_zeros = over(count) - count
    # One other zero is kept as a factor, since second derivatives depend on it.
    factor = other_zeros.eq(0).where(1, other_zeros.eq(1).where(over(zero) - zero, 0))
    return (over(nonzero, "multiply") / nonzero * factor).value
