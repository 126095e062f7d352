import numpy as np

from tests.ops.samples import numbers
from tests.support.compare import assert_each, assert_expressions


def test_filled_arrays(layout):
    assert_expressions(
        """
        np.zeros(n), np.ones((n, 2), int)
        np.zeros((2, n), bool, "F"), np.zeros(()), np.empty((n, 0))
        np.full(n, x), np.full((2, 4), a[0, 0]), np.full(2, n, np.uint8), np.full(2, x, int)
        np.zeros_like(a), np.ones_like(a, np.int8), np.full_like(a, n), np.zeros_like(a, order="C")
        np.zeros_like(a, shape=(n, 2)), np.zeros_like(x), np.full_like(a.astype(int), x)
        np.tril(a), np.triu(a[0], 1), np.tril(a[0, 0], -1)
        """,
        a=layout(numbers((2, 3, 4), np.float32)),
        n=3,
        x=2.5,
    )


def test_ranges_have_numpys_bits():
    assert_expressions(
        """
        np.arange(n), np.arange(2, n), np.arange(n, 2), np.arange(n, -3, -2), np.arange(1, 20, n)
        np.arange(n, dtype=float), np.arange(n, dtype="u1"), np.arange(0, 9, 2, np.float32)
        np.arange(x), np.arange(0.1, x, 0.07), np.arange(x, -1, -0.3), np.arange(0, 1, 0.1, "f4")
        np.arange(i[0]), np.arange(i[1], i[0])
        np.arange(0, 20, i[0]), np.arange(stop=3), np.arange(f)
        np.linspace(0, 1), np.linspace(-x, x, n), np.linspace(0.1, x, n, endpoint=False)
        np.linspace(0, x, n, retstep=True), np.linspace(0, 10, 4, dtype=int), np.linspace(f, 7, 9)
        np.linspace(x, x, 3), np.linspace(1, 2, 1), np.linspace(1, 2, 0), np.linspace(0, x, i[0])
        np.linspace(np.eye(2, 3).T, x, 3), np.linspace(i, x, 4)
        np.linspace(0, i, 3, axis=1), np.linspace(0, 5e-324, 5)
        np.mgrid[0:3, 1:n], np.mgrid[0:1:5j, -x:x:0.7]
        np.ogrid[:n, :2], np.mgrid[1:4], np.ogrid[0:1:3j]
        np.meshgrid(i, np.arange(x))
        np.meshgrid(i, i, [1.5], indexing="ij"), np.meshgrid(i, i, sparse=True)
        np.mgrid[i.astype(float)[1] : x : n * 1j, :2], np.r_[0 : x : n * 1j]
        np.indices((2, n)), np.indices((2, 3), sparse=True), np.array(range(2, 9, 3))
        """,
        n=7,
        x=2.3,
        f=np.float32(2.6),
        i=np.array([5, 2], np.int32),
    )


def test_rounded_ranges():
    assert_expressions(
        """
        np.logspace(0, x, n), np.logspace(1, 3, 3, base=2), np.geomspace(x, 100, n)
        np.hanning(n), np.hamming(n), np.blackman(n), np.hanning(1), np.hamming(0)
        """,
        rtol=1e-14,
        n=7,
        x=2.3,
    )


def test_matrices_and_indices():
    assert_expressions(
        """
        np.eye(n), np.eye(2, n, 1), np.eye(n, k=-2, dtype=bool)
        np.identity(2, int), np.eye(n, order="F")
        np.tri(n), np.tri(2, n, 1, int), np.diag(v)
        np.diag(v, -2), np.diag([1, 2], n), np.diagflat([[1, 2]])
        np.vander(v), np.vander(v, 4, True), np.diag_indices(n), np.diag_indices_from(np.eye(2))
        np.triu_indices(n, 1), np.tril_indices(n, 0, 2), np.triu_indices_from(np.eye(3))
        np.unravel_index(7, (n, 4)), np.unravel_index([1, 11], (n, 4))
        np.ravel_multi_index(([0, 2], [1, 3]), (n, 4)), np.ravel_multi_index((1, 2), (n, 4))
        np.array(n), np.array([]), np.array([[1, 2.5]]), np.array([n, True], "i1"), np.asarray(v[0])
        """,
        n=3,
        v=numbers(3),
    )


def test_errors():
    assert_each(
        """
        np.zeros(-n)
        np.zeros((2, i[0]))
        np.zeros(2.0)
        np.zeros(2, "nonsense")
        np.full(2, 100 * n, np.int8)
        np.array([100 * n], np.int8)
        np.arange(0, 5, n - 3)
        np.linspace(0, 1, -n)
        np.diag(np.zeros((2, 2, 2)))
        np.unravel_index(12, (n, 4))
        np.ravel_multi_index((i, i), (n, 4))
        """,
        raises=True,
        n=3,
        i=np.array([-1]),
    )
