"""Eigenvalues, singular values, QR, and the least-squares problems that rest on them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from numfuse.hlo import algebra
from numfuse.hlo.ir import INT64
from numfuse.ops.array import Array, allocate
from numfuse.ops.conversion import asarray, tensor
from numfuse.ops.gradients import derivative_order
from numfuse.ops.library import lapack, matrix_gradients
from numfuse.ops.library.control import leave_empty_to_numpy, require_all
from numfuse.ops.library.routines import in_memory, private
from numfuse.ops.python_numbers import from_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, at_most_value, equal_value, larger, require, smaller
from numfuse.ops.tracing import Either, Unsupported, builder
from numfuse.ops.values import FLOAT64, cast, fail, prim

_COMPLEX128 = np.dtype(np.complex128)
_EPSILON = np.finfo(float).eps
_NO_EIGENVALUES = "Eigenvalues did not converge"
_QR_FAILED = "Incorrect argument found while performing QR factorization"


def _named(kind: str, *items: Any) -> Any:
    return private("numpy.linalg._linalg", kind)(*items)


def _decomposed(name: str, a: Array, failure: str, *outputs: tuple[Any, algebra.Shape]) -> Any:
    """A gufunc's outputs, each given by its dtype (None for the input's) and its core shape."""
    working, result = lapack.dtypes_of(a)
    parts = [lapack.output(working if t is None else t, core, a) for t, core in outputs]
    lapack.run(name, [in_memory(a, working)], parts, failure)
    return [lapack.narrowed(part, result) for part in parts]


def _triangle(name: str) -> str:
    if name.upper() not in ("L", "U"):
        fail(ValueError("UPLO argument must be 'L' or 'U'"))
    return "lo" if name.upper() == "L" else "up"


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    name, a = f"eigh_{_triangle(UPLO)}", lapack.square_matrices(a)
    outputs = (FLOAT64, a.sizes[-1:]), (None, a.sizes[-2:])
    gradient = functools.partial(matrix_gradients.eigh, name == "eigh_up")
    parts = matrix_gradients.attached(gradient, _decomposed(name, a, _NO_EIGENVALUES, *outputs), a)
    return _named("EighResult", *parts)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    name, a = f"eigvalsh_{_triangle(UPLO)}", lapack.square_matrices(a)

    def gradient(g: Any, values: Any, a: Array) -> Any:
        return matrix_gradients.eigh(name == "eigvalsh_up", [g, None], list(eigh(a, UPLO)), a)

    values = _decomposed(name, a, _NO_EIGENVALUES, (FLOAT64, a.sizes[-1:]))[0]
    return matrix_gradients.attached(gradient, values, a)


def _eigen(name: str, obj: Any, ranks: tuple[int, ...], finish: Callable[..., Any]) -> Any:
    a = lapack.square_matrices(obj)
    require_all(xp.isfinite(a), LinAlgError, "Array must not contain infs or NaNs")
    working, result = lapack.dtypes_of(a)
    count = len(ranks)
    if derivative_order():  # The gradient needs the vectors, in the order of these very values.
        name, ranks = "eig", (1, 2)
    parts = [lapack.output(_COMPLEX128, a.sizes[-rank:], a) for rank in ranks]
    lapack.run(name, [in_memory(a, working)], parts, _NO_EIGENVALUES)
    parts = matrix_gradients.attached(matrix_gradients.eig, parts, a)[:count]

    def given(real: bool) -> Any:
        return finish(*(lapack.narrowed(part.real if real else part, result) for part in parts))

    # The dtype depends on the values, in the versions of NumPy that give real ones where they can.
    if working != FLOAT64 or np.linalg.eigvals([[1.0]]).dtype != FLOAT64:
        return given(False)
    is_real, reason = xp.all(parts[0].imag == 0).read(), "a real matrix has complex eigenvalues"
    return Either(is_real, lambda: given(True), lambda: given(False), reason)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return _eigen("eig", a, (1, 2), functools.partial(_named, "EigResult"))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return _eigen("eigvals", a, (1,), lambda values: values)


@implements(np.roots)
def roots(p: Any) -> Any:
    terms = xp.atleast_1d(p)
    if terms.ndim != 1:
        fail(ValueError("Input must be a rank-1 array."))
    leave_empty_to_numpy(terms.sizes[0] - 1)
    require_all((terms[0] != 0) & (terms[-1] != 0), None, "a polynomial starts or ends with a zero")
    terms = terms if terms.dtype.kind in "fc" else terms.astype(FLOAT64)
    companion = xp.eye(terms.size - 1, k=-1, dtype=terms.dtype)
    companion[0] = -terms[1:] / terms[0]
    return _eigen("eigvals", companion, (1,), xp.copy)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    a, failure = lapack.matrices(a), "SVD did not converge"
    m, n = a.sizes[-2:]
    k = smaller(m, n)
    if not compute_uv:
        return matrix_gradients.attached(
            _by_singular_values, _decomposed("svd", a, failure, (FLOAT64, (k,)))[0], a
        )
    name, left, right = ("svd_f", m, n) if full_matrices else ("svd_s", k, k)
    outputs = (None, (m, left)), (FLOAT64, (k,)), (None, (right, n))
    parts = matrix_gradients.attached(
        matrix_gradients.svd, _decomposed(name, a, failure, *outputs), a
    )
    return _named("SVDResult", *parts)


def _by_singular_values(g: Any, values: Any, a: Array) -> Any:
    return matrix_gradients.svd([None, g, None], list(svd(a, full_matrices=False)), a)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported("np.linalg.qr compiles in the modes 'reduced', 'complete' and 'r'")
    a = lapack.matrices(a)
    working, result = lapack.dtypes_of(a)
    m, n = a.sizes[-2:]
    is_square = mode != "complete" or at_most(m, n)
    if is_square is None:
        raise Unsupported("a complete QR needs to know, on entry, which side is longer")
    packed, scales = a.astype(working), lapack.output(working, (smaller(m, n),), a)
    lapack.run("qr_r_raw", [packed], [scales], _QR_FAILED, writes_input=True)
    k = scales.sizes[-1] if is_square else m
    r = lapack.narrowed(xp.triu(packed[..., : from_index(k), :]), result)
    if mode == "r" and not derivative_order():
        return r
    q = lapack.output(working, (m, k), a)
    lapack.run("qr_reduced" if is_square else "qr_complete", [packed, scales], [q], _QR_FAILED)
    parts = matrix_gradients.attached(matrix_gradients.qr, [lapack.narrowed(q, result), r], a)
    return parts[1] if mode == "r" else _named("QRResult", *parts)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, given = asarray(a), asarray(b)
    b = given[:, None] if given.ndim == 1 else given
    if a.ndim != 2 or b.ndim != 2:
        fail(LinAlgError("Array must be two-dimensional"))
    (m, n), columns = a.sizes, b.sizes[1]
    require(equal_value(m, b.sizes[0]), LinAlgError, "Incompatible dimensions")
    working, result = lapack.dtypes_of(a, b)
    leave_empty_to_numpy(smaller(m, columns))
    cutoff = tensor(rcond) if rcond is not None else tensor(_EPSILON) * from_index(larger(m, n))
    if cutoff.ndim or cutoff.dtype.kind == "c":
        raise Unsupported("np.linalg.lstsq compiles with a real number as rcond")
    inputs = [in_memory(a, working), in_memory(b, working), in_memory(cutoff, FLOAT64)]
    x, residuals = allocate(working, (n, columns)), allocate(FLOAT64, (columns,))
    rank, values = allocate(np.dtype(np.intc), ()), allocate(FLOAT64, (smaller(m, n),))
    failure = "SVD did not converge in Linear Least Squares"
    lapack.run("lstsq", inputs, [x, residuals, rank, values], failure)
    x, residuals, values = matrix_gradients.attached(
        matrix_gradients.lstsq, [x, residuals, values], *inputs
    )
    is_full = prim.equal(cast(rank.read(), INT64), builder().index(n))
    count = prim.select(prim.bit_and(is_full, at_most_value(n + 1, m)), builder().index(columns), 0)
    shape = (builder().assume(count, 0, columns),)
    residuals = residuals.viewed(algebra.dims(shape), shape).copy()
    solution = (x[:, 0] if given.ndim == 1 else x).astype(result)
    return solution, lapack.narrowed(residuals, result), rank[()], lapack.narrowed(values, result)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Any:
    a = lapack.matrices(a)
    leave_empty_to_numpy(smaller(*a.sizes[-2:]))
    u, s, vh = svd(a.conj(), full_matrices=False)
    cutoff = asarray(1e-15 if rcond is None else rcond)[..., None] * s.max(-1, keepdims=True)
    kept = s > cutoff
    result = vh.mT @ (xp.where(kept, 1 / xp.where(kept, s, 1), 0)[..., None] * u.mT)
    return matrix_gradients.attached(matrix_gradients.pinv, result, a)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Any:
    a = asarray(A)
    if a.ndim < 2:
        return xp.any(a != 0).astype(INT64).item()
    leave_empty_to_numpy(smaller(*a.sizes[-2:]))
    s = svdvals(a)
    if tol is None:
        share = from_index(larger(*a.sizes[-2:])) * tensor(np.finfo(s.dtype).eps)
        return xp.count_nonzero(s > s.max(-1, keepdims=True) * share, axis=-1)
    return xp.count_nonzero(s > asarray(tol)[..., None], axis=-1)
