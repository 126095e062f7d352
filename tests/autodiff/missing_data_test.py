"""Data that is left out adds nothing to a gradient, even if it is NaN."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import numfuse as nf
from tests.autodiff.cases import real

DATA = np.array([[np.nan, 1.0], [2.0, 3.0], [0.5, 0.25]])
MATRICES = np.array([[[np.nan, 1.0], [0, 1]], [[4, 1], [0.5, 3]]])


@pytest.mark.parametrize(
    "rest",
    [
        lambda y, w: y[1:],
        lambda y, w: y[np.array([1, 2])],
        lambda y, w: np.fmax(y, 0),
        lambda y, w: np.nan_to_num(np.tanh(y[:, None] * w) @ w),
    ],
)
def test_a_product_with_missing_rows_that_are_left_out(rest):
    nf.check_grads(lambda w: np.sum(rest(DATA @ w, w) ** 2), (real(2),), modes=["rev"])


def _sliced_in_a_loop(w, data=DATA):
    total = 0.0
    for k in range(5):
        hidden = np.tanh((data @ (w * k))[:, None] * w)
        total += (hidden @ w)[1:].sum()
    return total


def _in_linear_algebra(w):
    a = MATRICES + w
    results = np.linalg.solve(a, w), np.linalg.inv(a), np.linalg.slogdet(a)[1], np.linalg.qr(a)[1]
    return sum(x[1].sum() for x in results)


def _in_windows(w):
    images = nf.conv2d(DATA.reshape(1, 3, 2, 1), w.reshape(1, 2, 1, 1))
    slid = np.convolve(DATA.ravel(), w)[2:].sum() + np.convolve(w, DATA[0])[2] ** 2
    return images[0, 1:].sum() + slid + scipy.special.logsumexp(DATA * w, 1)[1]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("loss", [_sliced_in_a_loop, _in_linear_algebra, _in_windows])
def test_rows_that_only_an_index_leaves_out(loss):
    w = np.array([0.3, 0.6])
    differences = [(loss(w + step) - loss(w - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(nf.grad(loss)(w), differences, 1e-6)


def test_a_singular_matrix_beside_one_with_nan():
    found = nf.grad(lambda a: np.linalg.det(a)[1])(np.array([MATRICES[0], np.ones((2, 2))]))
    assert_allclose(found, [np.zeros((2, 2)), [[1, -1], [-1, 1]]])


def test_a_second_derivative():
    def loss(w):
        return np.linalg.solve(MATRICES + w, w)[1].sum()

    nf.check_grads(nf.grad(loss), (real(2),), modes=["rev"])


def test_only_calls_with_missing_data_are_made_again():
    @nf.jit(strict=True)
    def descend(w, data):
        for _ in range(2):
            w -= 0.1 * nf.grad(_sliced_in_a_loop)(w, data)

    want, got = np.ones(2), np.ones(2)
    descend(want, np.nan_to_num(DATA))
    assert descend.stats().fallback_calls == 0
    descend(got, DATA)
    assert_allclose(got, want)
    assert np.isnan(nf.grad(_sliced_in_a_loop)(got, DATA[::-1].copy())).all()
