"""The gradients of `np.linalg`'s solvers and decompositions, in the form of `ops.gradients`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from numfuse.ops.array import Array
from numfuse.ops.conversion import asarray
from numfuse.ops.gradients import adjoint, is_careful, with_gradient
from numfuse.ops.library import lapack
from numfuse.ops.library.control import require_all
from numfuse.ops.python_numbers import from_index
from numfuse.ops.registry import xp
from numfuse.ops.sizes import at_most
from numfuse.ops.tracing import Unsupported, builder

_NOT_UNIQUE = (
    "the extra columns of a full decomposition are not unique, and have no derivative; "
    "use full_matrices=False or mode='reduced'"
)


def attached(rule: Callable[..., Any], output: Any, a: Array, *others: Array) -> Any:
    """`with_gradient`, where a matrix whose results nobody uses may hold NaN."""

    def of_used(gs: Any, y: Any, a: Array, *others: Array) -> Any:
        found, batch = rule(gs, y, a, *others), a.ndim - 2
        if not is_careful():
            return found

        def anywhere(mask: Any) -> Any:
            return asarray(xp.any(mask, tuple(range(batch, mask.ndim))))

        given = gs if isinstance(gs, list) else [gs]
        is_used = functools.reduce(operator.or_, (anywhere(g != 0) for g in given if g is not None))

        def spared(g: Any) -> Any:
            is_spoilt = asarray(anywhere(xp.isnan(g)) & ~is_used)
            return xp.where(is_spoilt[(..., *[None] * (g.ndim - batch))], 0, g)

        return tuple(g if g is None else spared(g) for g in (found if others else [found]))

    return with_gradient(of_used, output, a, *others)


def _each(x: Any) -> Any:
    """One number for each matrix, ready to scale it."""
    return asarray(x)[..., None, None]


def _eye(a: Array) -> Any:
    return xp.eye(a.shape[-1], dtype=bool)


def _diagonal(x: Any) -> Any:
    return xp.where(_eye(x), x[..., None, :], 0)


def _over_gaps(top: Any, gaps: Any) -> Any:
    """`top / gaps` off the diagonal. Equal values do no harm unless their vectors are used."""
    is_idle = _eye(gaps) | ((gaps == 0) & (top == 0))
    return xp.where(is_idle, 0, top / xp.where(is_idle, 1, gaps))


def _on_triangle(g: Any, upper: bool) -> Any:
    """The gradient by a Hermitian matrix of which only one triangle is read."""
    both = g + adjoint(g)
    return xp.where(_eye(g), both / 2, xp.triu(both) if upper else xp.tril(both))


def solve(g: Any, x: Any, a: Array, b: Array) -> tuple[Any, Any]:
    if b.ndim < a.ndim:
        by_a, by_b = solve(g[..., None], x[..., None], a, b[..., None])
        return by_a, by_b[..., 0]
    by_b = xp.linalg.solve(adjoint(a), g)
    return -by_b @ adjoint(x), by_b


def inv(g: Any, inverse: Any, a: Array) -> Any:
    return -adjoint(inverse) @ g @ adjoint(inverse)


def det(g: Any, value: Any, a: Array) -> Any:
    adjugate = xp.empty(a.shape, a.dtype)

    def regular() -> None:
        adjugate[...] = _each(value) * xp.linalg.inv(a)

    def singular() -> None:
        is_known = xp.isfinite(a)  # Another matrix of the stack may make `svd` raise.
        u, s, vh = xp.linalg.svd(xp.where(is_known, a, 0))
        others = xp.where(_eye(a), 1, s[..., None, :]).prod(-1)
        sign = xp.where(is_known.all((-2, -1)), xp.linalg.det(u) * xp.linalg.det(vh), float("nan"))
        adjugate[...] = _each(sign) * (adjoint(vh) * others[..., None, :]) @ adjoint(u)

    builder().branch(xp.any(value == 0).read(), singular, regular)
    return _each(g) * adjoint(adjugate)


def slogdet(gs: list[Any], values: list[Any], a: Array) -> Any:
    (by_sign, by_log), (sign, logarithm) = gs, values
    g = xp.zeros_like(logarithm) if by_log is None else by_log
    if by_sign is not None and a.dtype.kind == "c":
        g = g + 1j * (xp.conjugate(sign) * by_sign).imag
    # Asking `sign` which matrices are singular would take a factorisation of its own.
    inverse = adjoint(attached(inv, lapack.inverse_or_nan(a), a))
    return xp.where((_each(g) == 0) & xp.isnan(inverse), 0, _each(g) * inverse)


def cholesky(upper: bool, g: Any, factor: Any, a: Array) -> Any:
    g, lower = (adjoint(x) if upper else x for x in (g, factor))
    inner, inverse = xp.tril(adjoint(lower) @ g), xp.linalg.inv(lower)
    inner = xp.where(_eye(a), inner.real / 2, inner)
    return _on_triangle(adjoint(inverse) @ inner @ inverse, upper)


def eigh(upper: bool, gs: list[Any], outputs: list[Any], a: Array) -> Any:
    (by_values, by_vectors), (values, vectors) = gs, outputs
    inner = 0 if by_values is None else _diagonal(by_values)
    if by_vectors is not None:
        turned = adjoint(vectors) @ by_vectors
        gaps = values[..., None, :] - values[..., None]
        inner = inner + _over_gaps((turned - adjoint(turned)) / 2, gaps)
    return _on_triangle(vectors @ inner @ adjoint(vectors), upper)


def eig(gs: list[Any], outputs: list[Any], a: Array) -> Any:
    (by_values, by_vectors), (values, vectors) = gs, outputs
    inner = 0 if by_values is None else _diagonal(by_values)
    if by_vectors is not None:
        turned = adjoint(vectors) @ by_vectors
        lengths = xp.diagonal(turned, 0, -2, -1).real[..., None, :]
        gaps = xp.conjugate(values[..., None, :] - values[..., None])
        inner = inner + _over_gaps(turned - adjoint(vectors) @ (vectors * lengths), gaps)
    return xp.linalg.solve(adjoint(vectors), inner @ adjoint(vectors))


def _leading_columns(g: Any, x: Any, count: Any) -> tuple[Any, Any]:
    """Those of a full decomposition that are unique, and their cotangent."""
    if g is not None:
        require_all(g[..., count:] == 0, ValueError, _NOT_UNIQUE)
    return xp.zeros_like(x[..., :count]) if g is None else g[..., :count], x[..., :count]


def svd(gs: list[Any], outputs: list[Any], a: Array) -> Any:
    (by_u, by_s, by_vh), (u, s, vh) = gs, outputs
    count, row = s.shape[-1], s[..., None, :]
    inner = xp.zeros_like(_diagonal(s)) if by_s is None else _diagonal(by_s)
    has_vectors = by_u is not None or by_vh is not None
    by_u, u = _leading_columns(by_u, u, count)
    by_v, v = _leading_columns(None if by_vh is None else adjoint(by_vh), adjoint(vh), count)
    if not has_vectors:
        return u @ inner @ adjoint(v)
    left, right = adjoint(u) @ by_u, adjoint(v) @ by_v
    top = (left - adjoint(left)) * row + row.mT * (right - adjoint(right))
    inner = inner + _over_gaps(top, (row - row.mT) * (row + row.mT))
    if a.dtype.kind == "c":
        inner = inner + xp.where(_eye(inner), 1j * left.imag / row, 0)

    def beyond(g: Any, basis: Any, within: Any) -> Any:
        """From the part of a cotangent that is outside the span of the vectors."""
        rest = g - basis @ within
        return rest / xp.where((row == 0) & (rest == 0), 1, row)

    result = u @ inner @ adjoint(v)
    if not at_most(a.sizes[-2], a.sizes[-1]):
        result = result + beyond(by_u, u, left) @ adjoint(v)
    if not at_most(a.sizes[-1], a.sizes[-2]):
        result = result + u @ adjoint(beyond(by_v, v, right))
    return result


def qr(gs: list[Any], outputs: list[Any], a: Array) -> Any:
    (by_q, by_r), (q, r) = gs, outputs
    by_r, is_tall = xp.zeros_like(r) if by_r is None else by_r, at_most(a.sizes[-1], a.sizes[-2])
    if is_tall is None:
        raise Unsupported("the gradient of QR needs to know, on entry, which side is longer")
    count = from_index(a.sizes[-1 if is_tall else -2])
    by_q, q = _leading_columns(by_q, q, count)
    if is_tall:
        return _square_qr(by_q, by_r[..., :count, :], q, r[..., :count, :])
    by_q = by_q + a[..., count:] @ adjoint(by_r[..., count:])
    by_a = xp.empty(a.shape, q.dtype)  # The order of a join could hang on a run-time size.
    by_a[..., :count] = _square_qr(by_q, by_r[..., :count], q, r[..., :count])
    by_a[..., count:] = q @ by_r[..., count:]
    return by_a


def _square_qr(by_q: Any, by_r: Any, q: Any, r: Any) -> Any:
    inner = r @ adjoint(by_r) - adjoint(by_q) @ q
    lower = xp.tril(inner, -1)
    inner = xp.where(_eye(r), inner.real, lower + adjoint(lower))
    return adjoint(xp.linalg.solve(r, adjoint(by_q + q @ inner)))


def _by_pseudoinverse(left: Any, right: Any, p: Any, a: Any) -> Any:
    """The gradient by `a`, of constant rank, if that by its pseudoinverse is `left @ right^H`."""
    pulled, pushed = adjoint(p) @ left, p @ right
    residual, null = right - a @ pushed, left - p @ (a @ left)
    outside = residual @ adjoint(p @ pulled) + (adjoint(p) @ pushed) @ adjoint(null)
    return outside - pulled @ adjoint(pushed)


def pinv(g: Any, p: Any, a: Array) -> Any:
    return _by_pseudoinverse(xp.eye(g.shape[-2], dtype=g.dtype), adjoint(g), p, a)


def lstsq(gs: list[Any], outputs: list[Any], a: Array, b: Array, cutoff: Any) -> tuple[Any, ...]:
    (by_x, by_residuals, by_values), x = gs, outputs[0]
    by_a, by_b = xp.zeros_like(a), xp.zeros_like(b)
    if by_x is not None:
        p = xp.linalg.pinv(a, xp.where(cutoff < 0, 2.0**-53, cutoff))
        by_a, by_b = _by_pseudoinverse(by_x, b, p, a), adjoint(p) @ by_x
    if by_residuals is not None:
        pull = 2 * (b - a @ x) * by_residuals
        by_a, by_b = by_a - pull @ adjoint(x), by_b + pull
    if by_values is not None:
        u, _, vh = xp.linalg.svd(a, full_matrices=False)
        by_a = by_a + (u * by_values) @ vh
    return by_a, by_b, None
