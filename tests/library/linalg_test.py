"""np.linalg against NumPy."""

import numpy as np
import pytest

from tests.support.compare import assert_each, assert_expressions, assert_same

rng = np.random.default_rng(0)


def matrix(*shape, dtype=float):
    a = rng.normal(size=shape)
    return (a + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else a).astype(dtype)


def positive_definite(a):
    return a @ a.conj().swapaxes(-1, -2) + np.eye(a.shape[-2], dtype=a.dtype)


SOLVERS = """
    np.linalg.solve(a, v)
    np.linalg.solve(a, b)
    np.linalg.inv(a)
    np.linalg.det(a)
    np.linalg.cholesky(s)
    np.linalg.cholesky(np.triu(s), upper=True)
"""


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6, 8])
def test_inline_solvers(n):
    a = matrix(n, n)
    assert_expressions(SOLVERS, 1e-12, a=a, v=matrix(n), b=matrix(n, 2), s=positive_definite(a))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((12, 12), float), ((2, 3, 3), complex), ((2, 9, 9), "f"), ((0, 0), float)]
)
def test_lapack_gives_numpys_bits(shape, dtype):
    a, n = matrix(*shape, dtype=dtype), shape[-1]
    arguments = {"v": matrix(n, dtype=dtype), "b": matrix(n, 2), "s": positive_definite(a)}
    assert_expressions(SOLVERS + "np.linalg.slogdet(a)", a=a, **arguments)


def test_stacks_of_tiny_matrices():
    assert_expressions(
        """
        np.linalg.solve(a, b)
        np.linalg.solve(a[0, 0], b)
        np.linalg.inv(a.transpose(1, 0, 3, 2))
        np.linalg.det(a.astype(np.float32))
        np.linalg.inv([[0, 2], [3, 1]])
        np.linalg.inv(a[:0])
        """,
        1e-6,
        a=matrix(5, 7, 2, 2),
        b=matrix(7, 2, 3),
    )


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[1, 2, 3], [2, 4, 6], [0, 1, 5]],
        [[0.1, 0.3, 0.7], [0.2, 0.9, 0.4], [0.1, 0.3, 0.7]],
        [[np.nan, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[np.inf, 1, 0], [0, 1, 0], [0, 0, 1]],
        [[1e200, 0, 0], [0, 1e200, 0], [0, 0, 1]],
        [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
    ],
)
def test_tiny_matrices_at_the_edge_behave_as_in_lapack(rows):
    for fn in (lambda a: np.linalg.inv(a), lambda a: np.linalg.det(a)):
        assert_same(fn, np.array(rows, float))


@pytest.mark.parametrize("dtype", [float, "F"])
def test_decompositions(dtype):
    a = matrix(2, 5, 3, dtype=dtype)
    assert_expressions(
        """
        np.linalg.eigh(s)
        np.linalg.eigh(s, "U").eigenvectors
        np.linalg.eigvalsh(s)
        np.linalg.eig(s)
        np.linalg.eigvals(s[0])
        np.linalg.svd(a)
        np.linalg.svd(a.mT, full_matrices=False)
        np.linalg.svd(a, compute_uv=False)
        np.linalg.qr(a)
        np.linalg.qr(a, "complete")
        np.linalg.qr(a[0].T, "r")
        np.linalg.lstsq(a[0], a[1, :, 0])
        np.linalg.lstsq(a[0].T, s[0, :3], rcond=1e-3)
        np.linalg.lstsq(a[0][:, [0, 0]], a[1], 1e-5)
        np.linalg.matrix_rank(a)
        np.linalg.matrix_rank(a[0], 1.5)
        np.linalg.matrix_rank(a[0, 0])
        """,
        a=a,
        s=positive_definite(a),
    )


def test_functions_built_on_products():
    assert_expressions(
        """
        np.linalg.pinv(b)
        np.linalg.pinv(b[:, [0, 0, 1]], 1e-10)
        [np.linalg.matrix_power(a, n) for n in (0, 1, 2, 3, 6, -2)]
        np.linalg.multi_dot([a, b, b.T, a])
        np.linalg.multi_dot([v, a, b])
        np.linalg.multi_dot([v, a, v])
        [np.linalg.cond(a, p) for p in (None, -2, 1, "fro")]
        np.linalg.cond(a * 0 + np.eye(3) * np.array([1, 1, 0]))
        """,
        1e-11,
        a=matrix(3, 3),
        b=matrix(3, 5),
        v=matrix(3),
    )


@pytest.mark.parametrize("dtype", ["f", complex, int])
def test_norms(dtype):
    assert_expressions(
        """
        np.linalg.norm(a)
        np.linalg.norm(a, keepdims=True)
        np.linalg.norm(a.T, axis=1)
        [np.linalg.norm(a[0, 0], p) for p in (None, 0, 1, 2, 3, 0.5, np.inf, -np.inf)]
        [np.linalg.norm(a[0], p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
        np.linalg.norm(a, 1, (2, 0), True)
        np.linalg.vector_norm(a, ord=1, keepdims=True)
        np.linalg.matrix_norm(a)
        np.linalg.norm(3)
        """,
        1e-5,
        a=(matrix(2, 3, 4, dtype=dtype) * 3).astype(dtype),
    )


def test_errors():
    assert_each(
        """
        np.linalg.solve(np.ones((3, 3)), v)
        np.linalg.solve(np.ones((10, 10)), np.ones(10))
        np.linalg.solve(np.eye(2), v)
        np.linalg.inv(v)
        np.linalg.det(np.ones((2, 3)))
        np.linalg.inv(np.eye(2, dtype=np.float16))
        np.linalg.cholesky(np.diag(v))
        np.linalg.svd(np.diag(v) * np.nan)
        np.linalg.eig(np.diag(v) * np.nan)
        np.linalg.eigh(np.diag(v), "X")
        np.linalg.lstsq(np.eye(2), v)
        np.linalg.norm(v, "fro")
        np.linalg.norm(np.eye(2), 3)
        np.linalg.norm(np.eye(2), axis=(0, 0))
        """,
        raises=True,
        v=np.array([1.0, -2.0, 3.0]),
    )
