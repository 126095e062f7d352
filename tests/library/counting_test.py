"""Histograms and the other statistics against NumPy."""

import numpy as np
import pytest

from tests.support.compare import assert_each, assert_expressions

rng = np.random.default_rng(0)


def test_bincount():
    assert_expressions(
        """
        np.bincount(k)
        np.bincount(k, w)
        np.bincount(k.astype(np.uint8), weights=k, minlength=n)
        np.bincount(k > 3, minlength=1)
        np.bincount(k[k > 99], minlength=2)
        np.bincount(k, w * np.inf)
        """,
        k=rng.integers(0, 9, 200),
        w=rng.normal(size=200),
        n=12,
    )


@pytest.mark.parametrize("dtype", ["d", "f", "i"])
def test_histograms(dtype):
    assert_expressions(
        """
        np.histogram(x)
        np.histogram(x, n, (-3, 7.5))
        np.histogram(x, 20, (-5.0, 5.0), weights=w)
        np.histogram(x.reshape(2, -1), 4, density=True)
        np.histogram(x, [-4, 0, 0, 1, 5])
        np.histogram_bin_edges(x, 3)
        np.histogram2d(x, w, (3, 4))
        np.histogram2d(x, w, 5, [[-2, 2], [-1, 1]], weights=w)
        """,
        x=(rng.integers(-80, 80, 400) / 10).astype(dtype),
        w=rng.normal(size=400),
        n=7,
    )


@pytest.mark.parametrize("dtype", "bBhH")
def test_histograms_of_many_narrow_integers(dtype):
    assert_expressions(
        """
        np.histogram(x, 7)
        np.histogram(x[:, ::2], 256, (0, 256))
        np.histogram(x.T, [-99.5, 0, 3, 127])
        """,
        x=rng.integers(-(2**15), 2**15, (600, 900)).astype(dtype),
    )


@pytest.mark.parametrize("at", [0, 77, 4095, 4100, None])
def test_reductions_of_many_booleans(at):
    mask = np.arange(4101) == at
    assert_expressions(
        "m.any()\n(~m).all()\nnp.logical_xor.reduce(m)\nm.max(where=~m, initial=0)", m=mask
    )


def test_histogram_edge_cases():
    assert_expressions(
        """
        np.histogram(x[:1], 3)
        np.histogram(np.where(x > 1, np.nan, x), 3, (0, 1))
        np.histogram(x, 5, weights=x)
        np.histogram(x, 5, weights=x.astype(np.float32))
        """,
        x=rng.normal(size=70_000),
    )


@pytest.mark.parametrize("dtype", ["d", "f"])
@pytest.mark.parametrize("bins", [7, 1000, 70_001])
def test_values_on_and_beside_the_edges_fall_in_numpy_s_bins(bins, dtype):
    edges = np.histogram_bin_edges(np.array([-0.3, 7.1], dtype), bins)
    x = np.concatenate([edges, np.nextafter(edges[1:], -9), np.nextafter(edges[:-1], 9)])
    assert_expressions(f"np.histogram(x, {bins})\nnp.histogram(x, {bins}, (-0.3, 7.1))", x=x)


def test_weights_are_totalled_in_the_order_of_their_blocks():
    assert_expressions("np.histogram(x, 5, weights=x)", x=rng.normal(size=1_200_000))


@pytest.mark.parametrize("dtype", ["d", "f", "l"])
def test_reductions_that_skip_nan(dtype):
    a = (rng.normal(size=(4, 5)) * 4).astype(dtype)
    a[[0, 2], [1, 3]] = 0 if dtype == "l" else np.nan
    assert_expressions(
        """
        np.nansum(a), np.nanprod(a, 0), np.nancumsum(a, 1), np.nancumprod(a[0])
        np.nanmax(a), np.nanmin(a, 1, keepdims=True), np.nanargmax(a, 0), np.nanargmin(a)
        np.nanmean(a), np.nanmean(a.T, 0), np.nanvar(a, 1, ddof=1), np.nanstd(a)
        """,
        1e-6,
        a=a,
    )


def test_covariance():
    assert_expressions(
        """
        np.cov(a)
        np.cov(a, rowvar=False, bias=True)
        np.cov(a[0])
        np.cov(a[0], a[1] * 1j, ddof=2)
        np.corrcoef(a)
        np.corrcoef(a[0], a[1])
        np.corrcoef(a[0])
        """,
        1e-13,
        a=rng.normal(size=(3, 9)),
    )


def test_errors():
    assert_each(
        """
        np.bincount(k - 1)
        np.bincount(k * 1.0)
        np.bincount(k[None] * 1.0)
        np.bincount(k, k[1:])
        np.bincount(k, minlength=-1)
        np.histogram(k, 0)
        np.histogram(k + np.nan)
        np.histogram(k, 3, (2, 1))
        np.nanargmax(k + np.nan)
        """,
        raises=True,
        k=np.arange(4),
    )
