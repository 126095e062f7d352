"""Losses in plain NumPy, each with a maker of its arguments, of which the first is the unknown."""

import numpy as np


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock_args(rng):
    return (rng.uniform(-1, 1, 100_000),)


def logistic_regression(w, features, labels):
    z = features @ w
    return np.mean(np.logaddexp(0, z) - labels * z) + 1e-3 * w @ w


def logistic_regression_args(rng):
    features = rng.normal(size=(20_000, 50))
    return rng.normal(0, 0.1, 50), features, 1.0 * (rng.random(20_000) < 0.5)


def gaussian_mixture(params, points):
    logits, means, log_scales = params
    z = (points[:, None, :] - means) * np.exp(-log_scales)
    log_weights = logits - np.log(np.exp(logits).sum())
    terms = log_weights - log_scales.sum(axis=1) - 0.5 * (z * z).sum(axis=2)
    peak = terms.max(axis=1, keepdims=True)
    return -np.mean(peak[:, 0] + np.log(np.exp(terms - peak).sum(axis=1)))


def gaussian_mixture_args(rng):
    params = rng.normal(size=16), rng.normal(size=(16, 8)), rng.normal(0, 0.1, (16, 8))
    return params, rng.normal(size=(10_000, 8))


def mlp(layers, x, targets):
    for w, b in layers[:-1]:
        x = np.tanh(x @ w + b)
    w, b = layers[-1]
    logits = x @ w + b
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - (logits * targets).sum(axis=1))


def mlp_args(rng):
    sizes = [(64, 128), (128, 128), (128, 10)]
    layers = [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in sizes]
    return layers, rng.normal(size=(512, 64)), np.eye(10)[rng.integers(0, 10, 512)]


def _predator_prey(y, p):
    return np.array([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])


def ode_fit(p, y, observed, dt=0.005):
    loss = 0.0
    for n in range(len(observed)):
        k1 = _predator_prey(y, p)
        k2 = _predator_prey(y + dt / 2 * k1, p)
        k3 = _predator_prey(y + dt / 2 * k2, p)
        k4 = _predator_prey(y + dt * k3, p)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        loss += np.sum((y - observed[n]) ** 2)
    return loss


def ode_fit_args(rng):
    return np.array([1.1, 0.4, 0.1, 0.4]), np.array([5.0, 3.0]), rng.uniform(1, 6, (4000, 2))


def wave_inversion(speed, wavelet, observed):
    courant = (0.3 * speed[1:-1, 1:-1]) ** 2
    previous, current = np.zeros_like(speed), np.zeros_like(speed)
    loss = 0.0
    for t in range(len(wavelet)):
        u = current
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        new = np.zeros_like(u)
        new[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant * laplacian
        new[20, 64] += wavelet[t]
        previous, current = current, new
        loss += np.sum((current[4] - observed[t]) ** 2)
    return loss


def wave_inversion_args(rng):
    wavelet = np.exp(-(((np.arange(400) - 30) / 8) ** 2))
    return rng.uniform(1, 1.5, (128, 128)), wavelet, rng.normal(0, 0.01, (400, 128))


def heat_conductivity(k, u, target, steps=2000):
    u = u.copy()
    for _ in range(steps):
        flux = k * (u[1:] - u[:-1])
        u[1:-1] += flux[1:] - flux[:-1]
    return np.sum((u - target) ** 2)


def heat_conductivity_args(rng):
    u = np.sin(np.linspace(0, 30, 500))
    return rng.uniform(0.1, 0.4, 499), u, 0.5 * u


def lennard_jones(positions):
    gaps = positions[:, None, :] - positions[None, :, :]
    squares = (gaps**2).sum(axis=2) + np.eye(len(positions))
    sixth = 1 / squares**3
    return 2 * np.sum(sixth * sixth - sixth)


def lennard_jones_args(rng):
    return (1.1 * np.indices((8, 8, 8)).reshape(3, -1).T.copy() + rng.normal(0, 0.03, (512, 3)),)


def garch(p, returns):
    variance, loss = 1.0, 0.0
    for r in returns:
        loss += np.log(variance) + r * r / variance
        variance = p[0] + p[1] * r * r + p[2] * variance
    return 0.5 * loss


def garch_args(rng):
    return np.array([0.1, 0.1, 0.8]), rng.normal(size=20_000)


def gaussian_process(p, x, y):
    kernel = np.exp(p[0] - 0.5 * ((x[:, None] - x) / np.exp(p[1])) ** 2)
    kernel += np.exp(p[2]) * np.eye(len(x))
    return 0.5 * y @ np.linalg.solve(kernel, y) + 0.5 * np.linalg.slogdet(kernel)[1]


def gaussian_process_args(rng):
    x = rng.uniform(0, 10, 200)
    return np.array([0.0, 0.0, -2.0]), x, np.sin(x) + rng.normal(0, 0.3, 200)


def curve_fit(p, t, y):
    return np.sum((p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) - y) ** 2)


def curve_fit_args(rng):
    return np.array([1.0, 0.3, 2.0, 0.1]), np.linspace(0, 5, 200), rng.normal(size=200)


PROGRAMS = {
    name.removesuffix("_args"): (globals()[name.removesuffix("_args")], make)
    for name, make in list(globals().items())
    if name.endswith("_args")
}
