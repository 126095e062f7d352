"""The losses of `gradients_programs`, as someone who knows JAX would write them."""

import jax
import jax.numpy as jnp
from jax import lax

jax.config.update("jax_enable_x64", True)


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def logistic_regression(w, features, labels):
    z = features @ w
    return jnp.mean(jnp.logaddexp(0, z) - labels * z) + 1e-3 * w @ w


def gaussian_mixture(params, points):
    logits, means, log_scales = params
    z = (points[:, None, :] - means) * jnp.exp(-log_scales)
    terms = jax.nn.log_softmax(logits) - log_scales.sum(axis=1) - 0.5 * (z * z).sum(axis=2)
    return -jnp.mean(jax.nn.logsumexp(terms, axis=1))


def mlp(layers, x, targets):
    for w, b in layers[:-1]:
        x = jnp.tanh(x @ w + b)
    w, b = layers[-1]
    return -jnp.mean((jax.nn.log_softmax(x @ w + b) * targets).sum(axis=1))


def _predator_prey(y, p):
    return jnp.array([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])


def ode_fit(p, y, observed, dt=0.005):
    def step(y, _):
        k1 = _predator_prey(y, p)
        k2 = _predator_prey(y + dt / 2 * k1, p)
        k3 = _predator_prey(y + dt / 2 * k2, p)
        k4 = _predator_prey(y + dt * k3, p)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return jnp.sum((lax.scan(step, y, length=len(observed))[1] - observed) ** 2)


def wave_inversion(speed, wavelet, observed):
    courant = (0.3 * speed[1:-1, 1:-1]) ** 2

    def step(state, amplitude):
        previous, u = state
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        new = jnp.pad(2 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant * laplacian, 1)
        new = new.at[20, 64].add(amplitude)
        return (u, new), new[4]

    rest = jnp.zeros_like(speed)
    return jnp.sum((lax.scan(step, (rest, rest), wavelet)[1] - observed) ** 2)


def heat_conductivity(k, u, target, steps=2000):
    def step(u, _):
        flux = k * (u[1:] - u[:-1])
        return u + jnp.pad(flux[1:] - flux[:-1], 1), None

    return jnp.sum((lax.scan(step, u, length=steps)[0] - target) ** 2)


def lennard_jones(positions):
    gaps = positions[:, None, :] - positions[None, :, :]
    squares = (gaps**2).sum(axis=2) + jnp.eye(len(positions))
    sixth = 1 / squares**3
    return 2 * jnp.sum(sixth * sixth - sixth)


def garch(p, returns):
    def step(variance, r):
        return p[0] + p[1] * r * r + p[2] * variance, variance

    variances = lax.scan(step, 1.0, returns)[1]
    return 0.5 * jnp.sum(jnp.log(variances) + returns * returns / variances)


def gaussian_process(p, x, y):
    kernel = jnp.exp(p[0] - 0.5 * ((x[:, None] - x) / jnp.exp(p[1])) ** 2)
    kernel += jnp.exp(p[2]) * jnp.eye(len(x))
    return 0.5 * y @ jnp.linalg.solve(kernel, y) + 0.5 * jnp.linalg.slogdet(kernel)[1]


def curve_fit(p, t, y):
    return jnp.sum((p[0] * jnp.exp(-p[1] * t) * jnp.cos(p[2] * t + p[3]) - y) ** 2)
