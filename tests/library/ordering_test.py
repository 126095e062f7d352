"""Sorting, searching, sets and quantiles against NumPy."""

import numpy as np
import pytest

from tests.support.compare import (
    assert_each,
    assert_expressions,
    assert_same,
    compiled,
    function_from,
)

rng = np.random.default_rng(0)
SPECIAL = np.array([2.0, np.nan, -0.0, 0.0, -np.inf, 2.0, -np.nan, np.inf, 1.0])


@pytest.mark.parametrize("dtype", ["d", "f", "e", "l", "B", "?", "D"])
def test_ties_come_out_as_in_numpy(dtype):
    assert_expressions(
        """
        np.sort(a)
        np.sort(a.T, 1)
        np.sort(a, None, stable=True)
        np.argsort(a)
        a.T.argsort(0, "stable")
        np.argsort(a[:, ::-2], None)
        np.lexsort((a[0], a[1]))
        np.partition(a, 20)
        np.argpartition(a.T, [3, -2], axis=0)
        b = a.copy(); b.sort(); b[::2].sort(0); b.partition(1, 0); b
        np.sort(a[:, :0])
        """,
        a=rng.integers(0, 5, (3, 70)).astype(dtype),
    )


def test_special_values():
    assert_expressions(
        """
        np.sort(v, kind="stable")
        np.argsort(v)
        np.searchsorted(np.sort(v), v)
        np.searchsorted(np.sort(v), v, side="right")
        np.unique(v + 0, True, True, True)
        np.unique(v + 0, equal_nan=False)
        np.isin(v, v[:4])
        np.median(v)
        np.nanmedian(v)
        np.median(v[[4, 7, 7]])
        np.median(v[[0]] * 8e307)
        """,
        v=SPECIAL,
    )


def test_sorting_an_argument():
    assert_each("a.sort()\na[::-1].sort()\na.partition(2)", a=rng.normal(size=9))


def test_searching():
    assert_expressions(
        """
        [np.searchsorted(t[:n], x, "right") for n in (0, 1, 2, 7, 8)]
        t.searchsorted(3)
        np.searchsorted(t[t > 2], x.T)
        np.digitize(x, t)
        np.digitize(x, t[::-1], right=True)
        np.digitize(2.5, t)
        """,
        t=np.array([0, 1, 3, 3, 3, 4, 7, 9, 9]),
        x=rng.integers(-2, 22, (4, 9)) / 2,
    )


@pytest.mark.parametrize("dtype", ["d", "e", "h", "?"])
def test_many_keys(dtype):
    keys = np.sort(rng.normal(size=700) * 9).astype(dtype)
    keys[300] = np.nan if keys.dtype.kind == "f" else 0
    assert_expressions(
        """
        np.searchsorted(t, x)
        np.searchsorted(t[t > 0], x[x != 1][::-1], "right")
        np.interp(x.reshape(7, -1), t, t * t)
        """,
        t=np.sort(rng.normal(size=40) * 9).astype(dtype),
        x=keys,
    )


def test_an_unsorted_table_is_left_to_numpy():
    assert_each("np.searchsorted(x, x)\nnp.interp(x, x, -x)", x=np.r_[-9, rng.normal(size=30), 9])


@pytest.mark.parametrize("keys", ["x[k]", "x[k : k + 5]"])
def test_a_few_keys_find_what_numpy_finds_in_an_unsorted_table(keys):
    lines = [
        "found = []",
        "for t in tables:",
        "    for n in sizes:",
        "        for k in range(len(x) - 4):",
        "            key = KEYS",
        "            left, right = t[:n].searchsorted(key), t[:n].searchsorted(key, 'right')",
        "            found.append(np.array([left, right, np.interp(key, t[:n], -t[-n:], 77, 99)]))",
        "return np.array(found)",
    ]
    sizes = [1, 2, 3, 4, 5, 11, 30, 700] if keys == "x[k]" else [500, 700]
    fn = function_from(["tables", "sizes", "x"], [line.replace("KEYS", keys) for line in lines])
    noise = np.random.default_rng(0).normal(size=(24, 700))
    tables = np.linspace(-1, 1, 700) * (np.arange(24) % 3)[:, None] * 20 + noise
    tables[::2, 0], tables[12:][noise[12:] > 1.2] = -30, np.nan
    x = np.r_[np.linspace(-22, 22, 90), np.nan, noise[0, :60], tables[0, :9], -21 + noise[1, :30]]
    twin = compiled(fn)
    assert assert_same(fn, tables, np.array(sizes), x, wrap=lambda _: twin) is None
    assert not twin.stats().fallback_calls


def test_interp_is_bit_identical():
    knots = np.sort(rng.normal(size=11))
    knots[4] = knots[5]
    assert_expressions(
        """
        np.interp(x, t, y)
        np.interp(x, t, y, -1, right=7.5)
        np.interp(t, t, y)
        np.interp(0.1, t, y)
        np.interp(x, t[:1], y[:1], 3, 4)
        np.interp(x, t, np.where(y > 0, np.inf, y))
        np.interp([[1, 2]], [0, 3], [1, 2])
        """,
        x=np.r_[rng.normal(size=50) * 2, SPECIAL],
        t=knots,
        y=rng.normal(size=11),
    )


def test_sets():
    assert_expressions(
        """
        np.unique(a)
        np.unique(a, return_counts=True)
        np.unique(a, return_index=True, return_inverse=True)
        np.unique(a[:0], True, True, True)
        np.isin(a.T, [1, 5, 30])
        np.isin(3, a, invert=True)
        np.union1d(a, a[0] + 0.5)
        np.intersect1d(a[0], a[1])
        np.setdiff1d(a[0], a[1])
        """,
        a=rng.integers(0, 12, (3, 8)),
    )


@pytest.mark.parametrize("dtype", ["d", "f", "h"])
def test_quantiles(dtype):
    assert_expressions(
        """
        np.median(a)
        np.median(a, 1), np.median(a.T, 0), np.nanmedian(a.T, 1)
        np.median(a, (0, 2), keepdims=True)
        np.median(a[a > 0])
        np.percentile(a, 30)
        np.percentile(a, [0, 25, 99.5, 100], axis=2)
        np.quantile(a, q, 1, keepdims=True)
        np.quantile(a, np.float64(0.7), 0)
        [np.quantile(a[0], [0.3, 0.5], 1, method=m) for m in ("lower", "higher", "nearest")]
        np.quantile(a, 0.4, method="midpoint")
        """,
        a=(rng.normal(size=(3, 5, 4)) * 50).astype(dtype),
        q=0.81,
    )


def test_quantiles_with_nan():
    a = rng.normal(size=(4, 7))
    a[[0, 0, 2], [1, 3, 6]] = np.nan
    assert_expressions(
        """
        np.median(a, 1)
        np.percentile(a, [10, 60], 1)
        np.nanmedian(a, 1)
        np.nanpercentile(a, 35, 0), np.nanpercentile(a, [20, 70], 1)
        np.nanquantile(a, [0.1, 1.0])
        """,
        a=a,
    )


def test_errors():
    assert_each(
        """
        np.sort(a, 1)
        np.sort(a, kind="other")
        np.broadcast_to(a, (2, 3)).sort()
        np.partition(a, 3)
        np.lexsort((a, a[1:]))
        np.searchsorted(a, 1, side="middle")
        np.interp(a, a, a[1:])
        np.percentile(a, a[0] + 100)
        """,
        raises=True,
        a=np.arange(1.0, 4.0),
    )
