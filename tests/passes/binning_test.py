"""Histograms that are written as loops over numbers."""

import numpy as np
import pytest

from numfuse.loops.distribution import compute_ahead
from tests.passes.checking import assert_optimized, first_loop
from tests.support.compare import assert_same, function_from
from tests.support.schedules import assert_scheduled

X = np.random.default_rng(6).random(300)


def histogram(*lines):
    body = [f"    {line}" for line in lines]
    return function_from(["x", "counts"], ["n = len(counts)", "for v in x:", *body])


LOOPS = [
    histogram("counts[int(v * n)] += 1"),
    histogram("counts[min(int(v * 2 * n), n - 1)] += 1"),
    histogram("k = int((v - 0.3) * 2 * n)", "if 0 <= k < n: counts[k] += v"),
    histogram("k = int((v - 0.3) * 2 * n)", "if k < 0 or k >= n: continue", "counts[k] += v"),
]


@pytest.mark.parametrize("function", LOOPS)
def test_bins_are_checked_before_the_loop_and_found_ahead(function):
    loop = first_loop(assert_optimized(function, X, np.zeros(10)))
    assert "check" not in loop.regions[0].opcodes
    assert_scheduled(compute_ahead, function, X, np.zeros(10))


@pytest.mark.parametrize("function", LOOPS)
@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e30, 1.05, -0.35, -7.0])
def test_an_odd_value_has_its_effect_in_turn(function, odd):
    assert_same(function, np.array([*X[:50], odd, *X[50:], 1e308]), np.zeros(10))


@pytest.mark.parametrize("guard", ["0 <= k <= n", "k < n", "k >= 0 or k < n", "not 0 <= k < n"])
def test_a_guard_that_is_too_weak_leaves_the_check(guard):
    function = histogram("k = int((v - 0.5) * 4 * n)", f"if {guard}: counts[k] += 1")
    assert isinstance(assert_same(function, X, np.zeros(10)), IndexError)
