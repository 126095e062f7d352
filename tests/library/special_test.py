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
