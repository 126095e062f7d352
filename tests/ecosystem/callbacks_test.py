"""Jitted functions as other libraries' callbacks."""

import numpy as np
import pytest

import numfuse as nf


def lorenz(t, y, rho):
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "vectorized"), [("RK45", False), ("Radau", True), ("LSODA", False)]
)
def test_solve_ivp(method, vectorized):
    integrate = pytest.importorskip("scipy.integrate")

    def crossing(t, y, rho):
        return y[0] - 5

    crossing.terminal = 2  # SciPy reads this attribute from the jitted function.
    f, event = nf.jit(lorenz, strict=True), nf.jit(crossing, strict=True)
    got, want = (
        integrate.solve_ivp(
            g, (0, 9), [1, 1, 1], method, args=(28,), events=e, vectorized=vectorized
        )
        for g, e in ((f, event), (lorenz, crossing))
    )
    assert got.status == want.status
    np.testing.assert_array_equal(got.y, want.y)
    assert f.stats().compiled_calls >= got.nfev
    assert f.stats().fallback_calls == event.stats().fallback_calls == 0


@pytest.mark.parametrize("method", ["BFGS", "Nelder-Mead"])
def test_minimize(method):
    optimize = pytest.importorskip("scipy.optimize")
    f = nf.jit(rosenbrock, strict=True)
    result = optimize.minimize(f, [1.3, 0.7, 0.8], method=method)
    np.testing.assert_allclose(result.x, 1, atol=1e-3)
    assert f.stats().compiled_calls == result.nfev


def test_curve_fit_counts_the_parameters():
    optimize = pytest.importorskip("scipy.optimize")
    f, t = nf.jit(lambda t, a, k: a * np.exp(-k * t), strict=True), np.linspace(0, 2, 30)
    np.testing.assert_allclose(optimize.curve_fit(f, t, 3 * np.exp(-0.5 * t))[0], [3, 0.5])
    assert f.stats().compiled_calls


def smooth(x, weight=0.5):
    out = x.copy()
    for k in range(1, x.shape[-1]):
        out[..., k] = weight * x[..., k] + (1 - weight) * out[..., k - 1]
    return out


@pytest.mark.parametrize("options", [{}, {"vectorize": True}, {"dask": "parallelized"}], ids=str)
def test_xarray_apply_ufunc(options):
    xr = pytest.importorskip("xarray")
    data = xr.DataArray(np.arange(240.0).reshape(10, 4, 6) % 7, dims=("time", "y", "x"))
    if "dask" in options:
        pytest.importorskip("dask.array")
        data = data.chunk(y=2)
    f, time = nf.jit(smooth, strict=True), [["time"]]
    core = {"input_core_dims": time, "output_core_dims": time, "kwargs": {"weight": 0.3}}
    got, want = (xr.apply_ufunc(g, data, **core, **options) for g in (f, smooth))
    xr.testing.assert_identical(got.compute(), want.compute())
    assert f.stats().compiled_calls


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_labelled_arrays_keep_their_labels():
    xr = pytest.importorskip("xarray")
    data = xr.DataArray(np.arange(4.0), coords={"t": [3, 4, 5, 6]})
    xr.testing.assert_identical(nf.jit(lambda x: x[1:] * x)(data), data[1:] * data)
