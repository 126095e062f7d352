"""Functions that few programs call, and results whose type depends on the values."""

import numpy as np
import pytest

import numfuse as nf
from numfuse.hlo.versions import NUMPY
from tests.support.compare import assert_each, assert_expressions, assert_same

rng = np.random.default_rng(0)
TURN, STRETCH = np.array([[0.6, -0.8], [0.8, 0.6]]), np.array([[2.0, 1], [1, 3]])


@pytest.mark.parametrize("a", [TURN, STRETCH, TURN.astype(np.float32)])
def test_eigenvalues_are_real_or_complex_as_in_numpy(a):
    assert_expressions(
        """
        np.linalg.eigvals(a)
        w, v = np.linalg.eig(a); v[:, np.argmax(w.real)] * w[0]
        np.abs(np.roots([1, -np.trace(a), np.linalg.det(a)])).max()
        np.roots(np.arange(1, 5))
        """,
        rtol=1e-6,
        a=a,
    )


@pytest.mark.skipif(NUMPY >= (2, 5), reason="eigenvalues are always complex")
def test_code_that_needs_real_eigenvalues_leaves_complex_ones_to_numpy():
    def fn(a, out):
        out[0] = np.linalg.eigvals(a).sum()

    twin = nf.jit(fn, strict=True)
    assert_same(fn, STRETCH, np.zeros(1), wrap=lambda _: twin)
    assert twin.stats().compiled_calls == 1
    assert_same(fn, TURN, np.zeros(1), wrap=lambda _: twin)


def test_bits():
    assert_expressions(
        """
        np.packbits(a > 99)
        np.packbits(a % 3, 0, "little")
        np.packbits(a.T, axis=1)
        np.unpackbits(a)
        np.unpackbits(a, axis=0, bitorder="little")
        np.unpackbits(a.T, -1)
        """,
        a=rng.integers(0, 256, (11, 3), np.uint8),
    )
    assert_each("np.packbits(x)\nnp.unpackbits(x > 0)", raises=True, x=np.ones(3))


def test_windows_polynomials_and_sets():
    assert_expressions(
        """
        np.i0(x * 9)
        np.i0(3)
        np.kaiser(len(x), 8.6)
        np.poly(x)
        np.poly(k)
        np.setxor1d(k, k[1:4] + 1)
        np.trim_zeros(k)
        np.trim_zeros(k, "b")
        """,
        rtol=1e-12,
        x=rng.normal(size=9),
        k=np.array([0, 0, 3, 0, 2, 3, 0]),
    )


def test_more_distributions():
    assert_each(
        """
        g.power(2.0, 3), g.wald(1, 2), g.f(3, [4, 5]), g.noncentral_chisquare(3, 0.5, 4)
        r = np.random.RandomState(1); r.wald(1, 2, 3), r.noncentral_chisquare(3, 0.5, 4)
        """,
        g=np.random.default_rng(1),
    )


@pytest.mark.skipif(NUMPY >= (2, 5), reason="NumPy warns")
def test_setting_the_shape_changes_every_name_for_the_array():
    assert_each(
        """
        i, j = np.mgrid[:3, :4]; c = same = x[i] + j; i.shape = c.shape = 12; i, j, c, same
        y = x[1:]; y.shape = 2, -1; y[1] = 0; y, x
        """,
        x=np.arange(5.0),
    )

    def of_an_argument(x):
        x.shape = 5, 1

    def of_a_possible_alias(x):
        y = x + 1
        z = y if x[0] else x * 2
        y.shape = 5, 1
        return z

    def of_a_transpose(x):
        y = np.outer(x, x).T
        y.shape = 25

    for fn in of_an_argument, of_a_possible_alias, of_a_transpose:
        with pytest.raises(nf.UncompilableError, match="use reshape"):
            nf.jit(fn, strict=True)(np.arange(5.0))


def test_unique_rows():
    assert_expressions(
        """
        np.unique(a, True, True, True, axis=0)
        np.unique(a.T * 1.5, axis=-1)
        np.unique(a.reshape(6, 2, 3), return_inverse=True, axis=0)
        np.unique(a[:, 0], axis=0)
        """,
        a=rng.integers(0, 2, (12, 3)),
    )


def test_a_polynomial_with_complex_roots():
    z = np.array([1 + 2j, 3, 1 - 2j])
    assert_expressions("np.poly(z)\nnp.poly(z[:2])", rtol=1e-14, z=z)


def test_sets_of_integers():
    assert_expressions(
        """
        len(set(a)), 4 in set(a), a[0] in set(b), bool(set(a[:0]))
        sorted(set(a) | set(b)), sorted(set(a) - set(b)), len(set(a) & set(b))
        [(a == label).sum() for label in set(a)]
        """,
        a=np.array([5, 1, 5, 7, 0]),
        b=np.array([-3, 900, 1]),
    )
    assert_each("list(set(a))", a=np.array([8, 1, 16, -2]))


def test_a_dict_is_searched_for_a_run_time_key():
    assert_expressions(
        """
        [{0: 0.5, 2: 1.5, 5.0: 2.5, "a": 1.0, (1, 2): 0.0}.get(k, -1.0) for k in a]
        [{(0, 0): 1j, (2, 5): 2j}[tuple(pair)] for pair in a.reshape(-1, 2)]
        a[2] in {2: None}, a[2] in {}
        """,
        a=np.array([0, 0, 2, 5]),
    )
    assert_each("{1: 2}[a[0]]", raises=True, a=np.zeros(1))


def test_a_list_is_shuffled_as_numpy_does():
    assert_each(
        """
        items = [(i, i / 2) for i in range(n)]; g.shuffle(items); items
        items = list(range(n)); np.random.seed(1); np.random.shuffle(items); items
        """,
        g=np.random.default_rng(1),
        n=50,
    )


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_single_draws_continue_the_stream(make):
    def fn(g, shapes):
        rows = []
        for a in shapes:
            for b in shapes:
                rows.append((g.gamma(a, b), g.beta(a, b), g.standard_t(a), g.chisquare(b)))
                counts = g.binomial(int(20 * a), b % 1), g.binomial(1, a % 1)
                rows.append((*map(float, counts), g.standard_gamma(a), g.triangular(0, a, a + b)))
        return np.array(rows), g.binomial([3, 900], 0.4), g.beta(shapes, 2), g.random()

    assert assert_same(fn, make(0), np.r_[1e-3, 1, rng.exponential(2, 30)]) is None


def test_polynomial_objects_and_quadrature():
    assert_expressions(
        """
        p = np.poly1d(np.polyfit(x, x**3, 2)); p(x), p.deriv()(0.5), p.integ().coeffs
        np.polynomial.legendre.leggauss(5)
        np.iterable(x), np.iterable(x[0])
        """,
        rtol=1e-12,
        x=rng.normal(size=9),
    )


@pytest.mark.parametrize(
    "name",
    [
        "chebyshev.chebval",
        "hermite.hermval",
        "hermite_e.hermeval",
        "laguerre.lagval",
        "legendre.legval",
    ],
)
def test_orthogonal_series(name):
    assert_expressions(
        f"f = np.polynomial.{name}; f(x, [0, 0, 0, 1]), f(x, x), f(x[0], [2.5]), f(0.3, x[:2])",
        rtol=1e-12,
        x=np.linspace(-1, 1, 9),
    )


def test_meanings_that_depend_on_numpys_release():
    assert_expressions(
        """
        np.linspace(x[0], x[0], 3), np.linspace(x[1:], x[2], 4)
        np.i0(x)
        np.linalg.norm(x[1:], -2), np.linalg.norm(x[1:], -1)
        np.logaddexp(x, np.nan)
        np.unwrap(u), np.unwrap(u.transpose(2, 0, 1), axis=1)
        """,
        rtol=1e-14,
        x=np.array([np.inf, 0, 712, 3]),
        u=rng.integers(0, 99, (3, 4, 5), np.uint16),
    )
