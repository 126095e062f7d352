"""Triangular solves and factorisations, as ops and as JAX's calls to LAPACK."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from tests.support.xla_text import assert_results, run

RNG = np.random.default_rng(0)


def _adjoint(a):
    return a.conj().swapaxes(-1, -2)


def _positive(n):
    a = RNG.standard_normal((2, n, n)) + 1j * RNG.standard_normal((2, n, n))
    return a @ _adjoint(a) + n * np.eye(n)


def _lapack(name, shape, options="", **operands):
    pairs = (word.split("=") for word in options.split())
    config = ", ".join(f"{key} = {ord(letter)} : ui8" for key, letter in pairs)
    call = f'custom-call({", ".join(operands)}), custom_call_target="lapack_{name}_ffi"'
    return run(f"y = {shape} {call}, backend_config={{{config}}}", **operands)


@pytest.mark.parametrize(("left", "width"), [(True, 1), (True, 3), (False, 1)])
def test_triangular_solve(left, width):
    a, b, cases = _positive(4), _positive(4)[:, :, :width], {}
    b = b if left else _adjoint(b)
    operations = {"NO_TRANSPOSE": np.array, "TRANSPOSE": np.matrix_transpose, "ADJOINT": _adjoint}
    for lower, (name, operation) in itertools.product((False, True), operations.items()):
        triangle, unit = np.tril(a) if lower else np.triu(a), name == "TRANSPOSE"
        inverse = np.linalg.inv(operation(np.where(np.eye(4) * unit, 1, triangle)))
        options = f"left_side={left}, lower={lower}, unit_diagonal={unit}, transpose_a={name}"
        cases[f"triangular-solve(a, b), {options}"] = inverse @ b if left else b @ inverse
    assert_results(cases, tolerance=1e-9, a=a, b=b)


def test_cholesky():
    a = _positive(5)
    factor = np.linalg.cholesky(a)
    cases = {"cholesky(low), lower=true": factor, "cholesky(high)": _adjoint(factor)}
    assert_results(cases, tolerance=1e-12, low=np.tril(a), high=np.triu(a))
    a[1] *= -1
    both, status = _lapack("zpotrf", "(c128[2,5,5], s32[2])", "uplo=L", a=a)
    assert_allclose(np.tril(both[0]), factor[0], atol=1e-12)
    assert status.tolist() == [0, 1]


@pytest.mark.parametrize(("m", "n"), [(5, 3), (100, 110)])
def test_lu(m, n):
    a = RNG.standard_normal((m, n))
    factors, pivots, status = _lapack("dgetrf", f"(f64[{m},{n}], s32[{min(m, n)}], s32[])", a=a)
    expected, rows = scipy.linalg.lu_factor(a)
    assert_allclose(factors, expected, atol=1e-10)
    assert (pivots.tolist(), status) == ((rows + 1).tolist(), 0)


def test_eigenvalues():
    a = _positive(4)
    v, w, status = _lapack(
        "zheevd", "(c128[2,4,4], f64[2,4], s32[2])", "mode=V uplo=U", a=np.triu(a)
    )
    assert_allclose(v * w[:, None] @ _adjoint(v), a, atol=1e-12)
    assert not status.any()
    shape, a = "(f32[4], f32[4], c64[4,4], c64[4,4], s32[])", RNG.random((4, 4), np.float32)
    real, imag, _, v, _ = _lapack("sgeev", shape, "compute_left=N compute_right=V", a=a)
    assert_allclose(a @ v, v * (real + 1j * imag), atol=1e-5)


def test_svd_reports_what_is_not_finite():
    a = RNG.standard_normal((2, 4, 3))
    a[1, 0, 0] = np.inf
    shape = "(f64[2,4,3], f64[2,3], f64[2,4,3], f64[2,3,3], s32[2])"
    _, s, u, v, status = _lapack("dgesdd", shape, "mode=S", a=a)
    assert_allclose(u[0] * s[0] @ v[0], a[0], atol=1e-12)
    assert status.tolist() == [0, 1]


def test_qr():
    a = RNG.random((5, 3), np.float32)
    packed, scales = _lapack("sgeqrf", "(f32[5,3], f32[3])", a=a)
    (q,) = _lapack("sorgqr", "f32[5,5]", a=np.pad(packed, [(0, 0), (0, 2)]), scales=scales)
    assert_allclose(q @ np.triu(packed), a, atol=1e-5)
    assert_allclose(q @ q.T, np.eye(5), atol=1e-5)


def test_tridiagonal_solve_exchanges_rows():
    (low, middle, high), b = RNG.standard_normal((3, 6)), RNG.standard_normal((6, 2))
    middle[0] = 0
    shape = "(f64[6], f64[6], f64[6], f64[6,2], s32[])"
    x = _lapack("dgtsv", shape, low=low, middle=middle, high=high, b=b)[3]
    assert_allclose((np.diag(low[1:], -1) + np.diag(middle) + np.diag(high[:-1], 1)) @ x, b)
