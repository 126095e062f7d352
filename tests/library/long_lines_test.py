"""Sorting, selection and membership on lines long enough for buckets, packed words and tables."""

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same

LENGTHS = 70, 1500, 40_000


def floats(rng, n):
    x = rng.normal(size=n)
    yield from (x, np.sort(x), np.sort(x)[::-1].copy(), np.exp(15 * x), np.round(x), 0 * x + 1)
    yield 1 + rng.permutation(n) * 2.0**-52  # They differ only in their last bits.
    yield np.where(x > 2, 1e38, 1 + rng.integers(0, n, n) * 2.0**-52)
    yield np.clip(x, -1, 1) * np.where(rng.random(n) < 0.5, 3e38, 1e-42)
    for odd in (np.nan, -np.nan, np.inf, -np.inf, -0.0, x[0]):
        for share in (2 / n, 0.85):
            yield np.where(rng.random(n) < share, odd, x)


def integers(rng, n, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    wide = rng.integers(low, high, n, dtype, endpoint=True)
    yield from (wide, np.sort(wide), wide % 5, rng.permutation(n), high - wide % 100)
    yield np.where(wide % 9 == 0, np.array([low, high], dtype)[wide % 2], wide % 100)


def lines(dtype):
    rng = np.random.default_rng(0)
    for n in LENGTHS:
        for x in floats(rng, n) if dtype in "fd" else integers(rng, n, dtype):
            yield x.astype(dtype)


def orders(x):
    return np.sort(x), np.argsort(x), np.argsort(x, kind="stable")


def quantiles(x, q):
    return np.quantile(x, q, method="lower"), np.nanquantile(x, q, method="higher")


@pytest.mark.parametrize("dtype", "dfqQiIhB")
def test_orders_and_ranks_are_numpy_s_ties_included(dtype):
    ordered, ranked = nf.jit(orders, strict=True), nf.jit(quantiles, strict=True)
    q = np.array([0, 0.013, 0.5, 0.5, 0.77, 1])
    for x in lines(dtype):
        for got, want in zip(ordered(x), orders(x), strict=True):
            assert got.dtype == want.dtype and got.tobytes() == want.tobytes()
        np.testing.assert_array_equal(ranked(x, q), quantiles(x, q), strict=True)
    assert not ordered.stats().fallback_calls and not ranked.stats().fallback_calls


@pytest.mark.parametrize("axis", [0, 1, None, (0, 2)])
def test_many_lines_with_ranks_of_their_own(axis):
    def f(x):
        return np.nanpercentile(x, [5, 60], axis), np.median(x[..., :1], axis), x.argsort(1)

    x = np.random.default_rng(1).normal(size=(3, 2000, 4))
    x[:, 100:, 1:][x[:, 100:, 1:] > 3] = np.nan
    x[0] = np.nan_to_num(x[0])
    assert_same(f, x)


@pytest.mark.parametrize(("key", "member"), ["qq", "QQ", "bq", "qb", "BH", "?i", "i?", "Hb"])
def test_membership(key, member):
    def f(keys, members):
        return np.isin(keys, members), np.isin(keys[::3], members, invert=True)

    rng, jitted = np.random.default_rng(2), nf.jit(f, strict=True)
    for members in integers(rng, 60, member.replace("?", "b")):
        for keys in integers(rng, 300, key.replace("?", "b")):
            args = np.append(keys.astype(key), members[::2].astype(key)), members.astype(member)
            for got, want in zip(jitted(*args), f(*args), strict=True):
                np.testing.assert_array_equal(got, want, strict=True)
    assert not jitted.stats().fallback_calls
