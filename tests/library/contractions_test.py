"""einsum, tensor products, convolution, calculus and polynomials against NumPy."""

import numpy as np
import pytest

from tests.support.compare import assert_each, assert_expressions

rng = np.random.default_rng(0)


def whole_numbers(*shape, dtype=float):
    """Their sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["d", "i", "?", "F"])
def test_einsum(dtype):
    assert_expressions(
        """
        np.einsum("ij,jk->ik", a, b)
        np.einsum("ij,jk", a, b)
        np.einsum("ij,kj->ki", a, a)
        np.einsum("ij,ij->i", a, a)
        np.einsum("i,i", v, v)
        np.einsum("i,j->ij", v, v)
        np.einsum("ji", a)
        np.einsum("ii->i", a[:, :3])
        np.einsum("ii", a[:, :3])
        np.einsum("bij, bkj -> bik", t, t)
        np.einsum("...j,jk->...k", t, b)
        np.einsum("...ij,...j", t, a[:1])
        np.einsum("ijk->kj", t)
        np.einsum("i,ij,jk->k", v, a, b)
        np.einsum("i,ij,jk->k", v, a, b, optimize=True) + 0
        np.einsum("ij,ij->ij", a.T, a.T)
        np.einsum(",i", 2, v)
        """,
        1e-15,
        a=whole_numbers(3, 4, dtype=dtype),
        b=whole_numbers(4, 5, dtype=dtype),
        t=whole_numbers(2, 3, 4, dtype=dtype),
        v=whole_numbers(3, dtype=dtype),
    )


def test_numpy_gives_no_warning_here():
    assert_expressions(
        """
        np.einsum("i,i", v, v[::-1])
        np.convolve(v, v)
        """,
        v=np.array([np.inf, 1.0, 0.0]),
    )


def test_tensor_products():
    assert_expressions(
        """
        np.tensordot(t, a)
        np.tensordot(t, a.T, 1)
        np.tensordot(t, a, ([2, 1], [1, 0]))
        np.tensordot(a, a)
        np.tensordot(a[0], a[1], 0)
        np.kron(a, t)
        np.kron(a[0], 2)
        np.cross(a[:, 0], a[:, 1])
        np.cross(a.T, [1, 2, 3])
        np.cross(t, a, axis=-2)
        """,
        1e-15,
        a=whole_numbers(3, 4),
        t=whole_numbers(2, 3, 4, dtype=int),
    )


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolution(mode):
    assert_expressions(
        f"""
        np.convolve(a, v, "{mode}")
        np.convolve(v[:3], a, "{mode}")
        np.convolve(v, a[:4], "{mode}")
        np.correlate(a, v * 1j, "{mode}")
        np.correlate(v * 1j, a, "{mode}")
        np.correlate(v, v[::-1], "{mode}")
        np.convolve(v, 2, "{mode}")
        """,
        1e-15,
        a=whole_numbers(11),
        v=whole_numbers(4, dtype=int),
    )


@pytest.mark.parametrize("dtype", ["d", "f", "l"])
def test_calculus_is_bit_identical(dtype):
    assert_expressions(
        """
        np.diff(a), np.diff(a.T, 2, 0), np.diff(a, 0), np.diff(a > 0)
        np.diff(a, prepend=0, append=a[:, :2])
        np.ediff1d(a, to_begin=1)
        np.gradient(a)
        np.gradient(a.T, h, axis=0, edge_order=2)
        np.gradient(a, x[:4], x)
        np.gradient(a[0], x, edge_order=2)
        np.gradient(a[0], np.arange(6) * 3)
        np.unwrap(a), np.unwrap(a, axis=0, period=5.0)
        np.polyval(x, a), np.polyval([1, 2], h), np.polyval(a.ravel(), x / 9), np.polyder(a[0], 2)
        np.bartlett(6), np.bartlett(1)
        """,
        a=(rng.normal(size=(4, 6)) * 5).astype(dtype),
        x=np.sort(rng.normal(size=6)),
        h=0.3,
    )


def test_integrals_and_fits():
    assert_expressions(
        """
        np.trapezoid(a), np.trapezoid(a, x[:4], axis=0), np.trapezoid(a, a), np.trapezoid(x, dx=2)
        np.polyfit(x, a[0], 2)
        np.polyfit(x, a.T, 1, w=x)
        """,
        1e-12,
        a=rng.normal(size=(4, 6)),
        x=np.sort(rng.normal(size=6)),
    )


def test_errors():
    assert_each(
        """
        np.einsum("ij,jk", a, a)
        np.einsum("ii", a)
        np.einsum("i", a)
        np.einsum("ij->k", a)
        np.tensordot(a, a, 1)
        np.convolve(a[0], a[0, :0])
        np.gradient(a[:1])
        np.diff(a, -1)
        """,
        raises=True,
        a=np.ones((2, 3)),
    )
