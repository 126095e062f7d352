"""`nf.jit` of functions that compile only in part, which Numba and JAX cannot run."""

import logging
from typing import Any

import numpy as np
from scipy import interpolate, linalg, ndimage, sparse

import numfuse as nf
from benchmarks.breadth.case import Case, Maker, calling
from benchmarks.breadth.whole import uniform

_LOG = logging.getLogger(__name__)


def sparse_descent(matrix, b):
    """Thirty steps of FISTA, for the lasso."""
    x = y = np.zeros(matrix.shape[1])
    t = 1.0
    for step in range(30):
        z = y - 0.02 * (matrix.T @ (matrix @ y - b))
        new = np.sign(z) * np.maximum(np.abs(z) - 1e-3, 0)
        t_new = (1 + np.sqrt(1 + 4 * t * t)) / 2
        y = new + (t - 1) / t_new * (new - x)
        _LOG.debug("step %d moved by %g", step, np.abs(new - x).max())
        x, t = new, t_new
    return x


def corners(image):
    """Harris's measure of corners."""
    gy, gx = np.gradient(image)
    xx, xy, yy = (ndimage.uniform_filter(p, 3) for p in (gx * gx, gx * gy, gy * gy))
    response = xx * yy - xy**2 - 0.05 * (xx + yy) ** 2
    return np.where(response > 0.1 * response.max(), np.sqrt(np.abs(response)), 0)


def cooling(temperature, loss):
    """Steps of heat flow, with a tabulated loss and a record of each."""
    record = {}
    for step in range(20):
        flow = np.roll(temperature, 1) - 2 * temperature + np.roll(temperature, -1)
        temperature = temperature + 0.2 * flow - 0.01 * loss(temperature.mean()) * temperature**4
        record[f"step {step}"] = float(temperature.std())
    return temperature, list(record.values())


def dense_newton(x, y):
    """Logistic regression, whose steps go through SciPy's LAPACK."""
    w = np.zeros(x.shape[1])
    for _ in range(6):
        p = 1 / (1 + np.exp(-x @ w))
        hessian = x.T @ (x * (p * (1 - p))[:, None]) + 1e-3 * np.eye(len(w))
        w -= linalg.cho_solve(linalg.cho_factor(hessian), x.T @ (p - y))
    return w


def _lasso(n: int) -> tuple[Any, ...]:
    bands = [uniform(n - k) for k in (0, 1, 7)]
    return sparse.diags_array(bands, offsets=[0, 1, -7], format="csr"), uniform(n)


def _case(function: Any, sizes: tuple[int, int], make: Maker) -> Case:
    tools = {
        "numfuse": calling(lambda: nf.jit(function), make),
        "numpy": calling(lambda: function, make),
    }
    return Case("clusters", function.__name__, sizes, tools)


_LOSS = interpolate.CubicSpline(np.linspace(0, 1, 9), uniform(9))
CASES = [
    _case(sparse_descent, (100, 200_000), _lasso),
    _case(corners, (24, 1200), lambda n: (uniform(n, n),)),
    _case(cooling, (100, 300_000), lambda n: (uniform(n), _LOSS)),
    _case(dense_newton, (100, 100_000), lambda n: (uniform(n, 20) - 0.5, uniform(n).round())),
]
