"""The check that stands between a fast wrong result and the table."""

import numpy as np
import pytest

from benchmarks.checking import mismatch

X = np.array([1.0, 2.0, np.inf, np.nan])


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (X * (1 + 1e-12), X),
        ((X, [3, X]), [X, 3, X]),
        (np.zeros(3), np.zeros(3)),
        (np.empty((0, 2)), np.empty((0, 2))),
        (np.array(2.5), 2.5),
    ],
)
def test_equal_results_pass(got, want):
    assert mismatch(got, want, 1e-10) == ""


@pytest.mark.parametrize(
    ("got", "want", "reason"),
    [
        ((X,), (X, X), "1 results, expected 2"),
        ((X, X * 1.001), (X, X), "result 1 has relative error 1.0e-03"),
        (X.astype(np.float32), X, "is float32(4,), expected float64(4,)"),
        (X[None], X, "is float64(1, 4)"),
        (-X[2:], X[2:], "non-finite"),
        (np.ones(1), X[3:], "non-finite"),
        (X[3:], np.ones(1), "relative error nan"),
        (np.array([2**62 + 1]), np.array([2**62]), "integer"),
        (np.array([1 + 1j]), np.array([1 - 1j]), "relative error"),
        (np.ones(2), np.zeros(2), "relative error"),
        (np.float32([3e30]), np.float32([1e30]), "relative error 2.0e+00"),
    ],
)
def test_differences_are_named(got, want, reason):
    assert reason in mismatch(got, want, 1e-10)
