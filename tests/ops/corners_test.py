"""Places where NumPy departs from what its own simpler functions would give."""

import numpy as np
import pytest

import numfuse as nf
from tests.ops.samples import numbers, special_values
from tests.support.compare import assert_each, assert_expressions, assert_same, function_from


@pytest.mark.parametrize("factor", [0.0, -0.0, -2.0, np.inf])
def test_dot_with_a_scalar(factor):
    assert_each(
        """
        np.dot(x, s), np.dot(s, x.reshape(2, 2).T)
        np.dot(x[:1], s), np.dot(x[0], s)
        np.dot(x[x > 3], s)
        np.dot(x.reshape(2, 2, 1), s)
        """,
        x=np.array([-0.0, np.inf, 2, 0]),
        s=factor,
    )


def test_a_range_with_a_numpy_zero_as_its_step():
    lines = ["np.arange(0, 5, k[0])", "np.arange(0, 0, k[0])", "np.arange(k[0], 5, 0)"]
    assert_each([*lines, "np.arange(0, 1.5, k[0] * 1.0)"], raises=True, k=np.array([0]))


def test_tile_with_a_negative_count():
    assert_each("np.tile(a[:0], -1)", a=numbers(3))
    assert_each("np.tile(a, -1)", raises=True, a=numbers(3))


def test_the_array_constructor():
    assert_expressions(
        """
        b = np.ndarray((2, 3), np.int8); b[...] = a; b
        b = np.ndarray(shape=(2, 3), dtype=float, order="F"); b[...] = a; b
        """,
        a=numbers(3, int),
    )


def test_boolean_scalars_as_indices():
    assert_each(
        """
        a[True], a[False], a[:, a[0, 0] > 99], a[1, True], a[True, [0, 1]], a[0, :, True]
        z[z > 0], z[z < 0]
        z[z > 0] = 7; a[False] = 1; a[0, True] = 5; z
        """,
        a=numbers((2, 3)),
        z=np.array(2.0),
    )


@pytest.mark.parametrize("dtype", "lfd")
def test_padding_with_statistics_and_ramps(dtype):
    assert_expressions(
        """
        np.pad(a, 2, "maximum"), np.pad(a.T, (1, 0), "minimum", stat_length=2)
        np.pad(a, 1, "mean"), np.pad(a[0], (1, 2), "median", stat_length=(3, 9))
        np.pad(a, 2, "linear_ramp"), np.pad(a[0], (3, 0), "linear_ramp", end_values=(5, -4))
        """,
        rtol=1e-6,
        a=numbers((2, 4), dtype),
    )


def test_the_normal_distribution_of_scipy():
    norm = pytest.importorskip("scipy.stats").norm
    lines = [
        "scores = norm.pdf(x), norm.logpdf(x, 1, 2.5), norm.cdf(x, scale=s), norm.sf(x[3], loc=2)",
        "return scores, norm.ppf(x), norm.isf(x, 1, s), norm.ppf(0.975)",
    ]
    for scale in (0.5, -1.0):
        x = special_values(np.dtype(float))[:-2]
        assert_same(function_from(["x", "s"], lines, norm=norm), x, scale, rtol=1e-14)


def test_arithmetic_of_polynomials():
    assert_expressions(
        """
        np.polyint(p), np.polyint(n, 2), np.polyadd(p, n), np.polysub(n, p), np.polyadd(p, 2)
        np.polymul(p, n), np.polynomial.polynomial.polyval(p, n)
        np.polynomial.polynomial.polyval(0.5, p), np.polynomial.polynomial.polyval(n, [1.5, 2])
        """,
        p=np.array([1.5, -2, 0, 3]),
        n=np.array([2, 1]),
    )
    assert_each("np.polymul(p, [1, 2])", p=np.array([0.0, 1, 2]))


def test_factorials_and_combinations_of_scipy():
    special = pytest.importorskip("scipy.special")
    lines = ["return f(n), f(n / 2), f(n[3]), f(4), c(n, 2), c(6, n), c(n[4], 2), c(n / 2, 1)"]
    fn = function_from(["n"], lines, f=special.factorial, c=special.comb)
    assert_same(fn, np.array([-2, -1, 0, 1, 5, 30, 200]), rtol=1e-14)


@pytest.mark.parametrize("maker", ["default_rng", "RandomState"])
def test_draws_of_vectors(maker):
    lines = [
        f"g = np.random.{maker}(3)",
        "normal = g.multivariate_normal(p, np.eye(3), 4), g.multivariate_normal([0, 1], np.eye(2))",
        "counts = g.multinomial(9, p, (2, 2)), g.multinomial(5, p)",
        "return normal, counts, g.dirichlet(p), g.random()",
    ]
    assert_same(function_from(["p"], lines), np.array([0.25, 0.25, 0.5]))


def test_rearranging_a_scalar_gives_a_scalar():
    assert_each(
        """
        np.squeeze(x), np.transpose(x), np.reshape(x, ()), np.reshape(x, 1), x.T, x.squeeze()
        np.squeeze(2.5), np.transpose(np.asarray(x)), np.squeeze(np.float32(2))
        """,
        x=np.float32(2.5),
    )


def test_loosely_typed_arguments_that_numpy_takes():
    assert_each(
        """
        np.hanning(n)
        np.roll(a, n)
        np.tri(n)
        np.delete(a, ()), np.delete(a, []), np.delete(a, (0, 2))
        """,
        a=np.arange(5.0),
        n=4.0,
    )


@pytest.mark.parametrize("steps", [(1, 2), (2, 1), (3, 2), (-2, -1), (-1, -3)], ids=str)
def test_a_vector_moved_to_another_step_within_its_array(steps):
    fn = function_from("arij", ["a[0, i::{}][:4] = a[r, j::{}][:4]".format(*steps)])
    twin = nf.jit(fn, strict=True)
    for row in (0, 1):
        for i in range(10, 30):
            assert_same(fn, np.arange(80.0).reshape(2, 40), row, i, 20, wrap=lambda _: twin)
    assert twin.stats().compiled_calls >= 25
