"""The composite functions of scipy.special."""

import numpy as np
import pytest

from tests.support.compare import assert_same

special = pytest.importorskip("scipy.special")


@pytest.mark.parametrize(("dtype", "rtol"), [("d", 1e-14), ("f", 1e-6)])
def test_softmax_and_its_logarithm(dtype, rtol):
    def all_three(a):
        return (
            special.logsumexp(a),
            special.logsumexp(a.T, axis=0, keepdims=True),
            special.softmax(a, axis=1),
            special.log_softmax(a, -1),
        )

    assert_same(all_three, np.random.default_rng(0).normal(0, 9, (3, 5)).astype(dtype), rtol=rtol)


def test_logsumexp_at_the_extremes():
    def by_row(a):
        return special.logsumexp(a, 1) * [1, 1, 1, 1, 1, 1e17]

    inf = np.inf
    rows = [[-inf, -inf], [inf, inf], [np.nan, 1], [1e3, 1e3], [-inf, 2], [0, -40]]
    assert_same(by_row, np.array(rows), rtol=1e-14)


def test_polygamma_and_a_frozen_normal_distribution():
    stats = pytest.importorskip("scipy.stats")

    def fn(x):
        prior = stats.norm(x, 2)
        return special.polygamma(0, x), special.polygamma(2, x[0]), prior.pdf(1), prior.ppf(0.1)

    assert_same(fn, np.array([0.5, 3.0]), rtol=1e-14)
