"""Recovers the parameters of a reaction-diffusion equation from noisy measurements, with SciPy.

`simulate` is an ordinary solver. It knows nothing of numfuse, and also makes the measurements.
"""

import time

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

import numfuse as nf

Array = NDArray[np.float64]
X = np.linspace(0, 1, 101)
SENSORS = np.arange(5, 100, 10)


def simulate(diffusivity: Array, growth: float, steps: int = 4000, dt: float = 2.5e-4) -> Array:
    """Fisher's equation, u_t = (D u_x)_x + r u (1 - u). Gives what the sensors read over time."""
    u = np.exp(-((X / 0.1) ** 2))
    dx = X[1] - X[0]
    readings = []
    for step in range(steps):
        flux = 0.5 * (diffusivity[1:] + diffusivity[:-1]) * np.diff(u) / dx
        u[1:-1] += dt * (np.diff(flux) / dx + growth * u[1:-1] * (1 - u[1:-1]))
        u[0], u[-1] = u[1], u[-2]
        if step % 100 == 0:
            readings.append(u[SENSORS])
    return np.array(readings)


def model(parameters: Array) -> Array:
    """The first parameter is the growth rate, and the others the diffusivity at five places."""
    diffusivity = np.interp(X, np.linspace(0, 1, 5), parameters[1:] / 100)
    return simulate(diffusivity, parameters[0])


def misfit(parameters: Array, measured: Array) -> np.float64:
    return np.sum((model(parameters) - measured) ** 2)


def main() -> None:
    truth = np.array([8.0, 4.0, 9.0, 6.0, 3.0, 5.0])
    start = time.perf_counter()
    exact = model(truth)
    one_run = time.perf_counter() - start
    measured = exact + np.random.default_rng(0).normal(0, 1e-4, exact.shape)

    start = time.perf_counter()
    fit = scipy.optimize.minimize(
        nf.value_and_grad(misfit), np.full(6, 5.0), (measured,), jac=True, bounds=[(1, 15)] * 6
    )
    seconds = time.perf_counter() - start
    np.testing.assert_allclose(fit.x, truth, rtol=0.02)
    print(f"true    {truth}\nfitted  {fit.x.round(3)}")
    print(f"{fit.nfev} gradients took {seconds:.2f} s, with compiling.")
    print(f"One run of the solver in NumPy takes {one_run:.2f} s.")


if __name__ == "__main__":
    main()
