"""Medians and quantiles of many short lines, and sorts of many lines on threads."""

import numpy as np
import pytest

from tests.support.compare import assert_same
from tests.support.schedules import loops_of


@pytest.mark.parametrize("length", [1, 2, 3, 6, 9, 13, 25])
def test_the_median_of_short_lines_needs_no_sort(length):
    def median(x):
        return np.median(x, axis=0)

    x = np.random.default_rng(length).integers(0, 256, (length, 700), dtype=np.uint8)
    assert "sort" not in loops_of(median, x)
    assert_same(median, x)


def test_quantiles_of_short_lines_keep_nan():
    def spread(x):
        return np.median(x, axis=1, keepdims=True), np.quantile(x, [0.1, 0.75], axis=1)

    x = np.random.default_rng(0).normal(size=(300, 7))
    x[::9, 3] = np.nan
    assert_same(spread, x)


def test_many_lines_are_sorted_as_numpy_sorts_them():
    x = np.random.default_rng(0).integers(0, 50, (301, 90)).astype(float)
    x[::5, 7] = np.nan
    assert_same(lambda x: (np.sort(x), np.argsort(x), np.argsort(x, 0, kind="stable")), x)
