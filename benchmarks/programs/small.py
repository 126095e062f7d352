"""Many sequential steps on tiny arrays, where call overhead dominates."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Epidemic:
    beta: float = 0.45
    seasonality: float = 0.15
    incubation: float = 1 / 4
    recovery: float = 1 / 6
    waning: float = 1 / 180


def seirs_rates(t, y, p):
    s, e, i, r = y
    infection = p.beta * (1 + p.seasonality * np.cos(2 * np.pi * t / 365)) * s * i
    return np.array(
        [
            p.waning * r - infection,
            infection - p.incubation * e,
            p.incubation * e - p.recovery * i,
            p.recovery * i - p.waning * r,
        ]
    )


def rk4_step(rates, t, y, dt, *args):
    k1 = rates(t, y, *args)
    k2 = rates(t + dt / 2, y + dt / 2 * k1, *args)
    k3 = rates(t + dt / 2, y + dt / 2 * k2, *args)
    k4 = rates(t + dt, y + dt * k3, *args)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def seirs_rk4(y0, params, steps, dt=0.25):
    """Trajectory of a seasonally forced SEIRS epidemic by classical Runge-Kutta."""
    path = np.zeros((steps + 1, len(y0)))
    path[0] = y0
    for n in range(steps):
        path[n + 1] = rk4_step(seirs_rates, n * dt, path[n], dt, params)
    return path


def kalman_filter(observations, x, cov, transition, observe, process_noise, sensor_noise):
    """Kalman-filtered states and log-likelihood of a track with missing observations."""
    states = []
    log_like = 0.0
    for z in observations:
        x = transition @ x
        cov = transition @ cov @ transition.T + process_noise
        if not np.isnan(z).any():
            innovation = z - observe @ x
            s = observe @ cov @ observe.T + sensor_noise
            s_inv = np.linalg.inv(s)
            gain = cov @ observe.T @ s_inv
            x = x + gain @ innovation
            cov = (np.eye(len(x)) - gain @ observe) @ cov
            log_like -= 0.5 * (innovation @ s_inv @ innovation + np.log(np.linalg.det(s)))
        states.append(x)
    return np.array(states), cov, log_like


def hmc_logistic(features, outcome, momenta, uniforms, step_size=0.12, n_leapfrog=10):
    """Hamiltonian Monte Carlo for a small Bayesian logistic regression."""

    def potential(w):
        z = features @ w
        return np.sum(np.logaddexp(0, z) - outcome * z) + 0.5 * w @ w

    def gradient(w):
        return features.T @ (1 / (1 + np.exp(-features @ w)) - outcome) + w

    samples = np.empty_like(momenta)
    w = np.zeros(features.shape[1])
    accepted = 0
    for n, (p0, u) in enumerate(zip(momenta, uniforms, strict=True)):
        q = w.copy()
        p = p0 - 0.5 * step_size * gradient(q)
        for leap in range(n_leapfrog):
            q += step_size * p
            if leap < n_leapfrog - 1:
                p -= step_size * gradient(q)
        p -= 0.5 * step_size * gradient(q)
        if np.log(u) < potential(w) - potential(q) + 0.5 * (p0 @ p0 - p @ p):
            w = q
            accepted += 1
        samples[n] = w
    return samples, accepted


def position_fixes(beacons, ranges, tol=1e-6, max_iter=20):
    """Gauss-Newton position and clock bias from pseudoranges, warm-started per epoch."""
    fixes = np.zeros((len(ranges), 4))
    iterations = np.zeros(len(ranges), dtype=np.int64)
    state = np.zeros(4)
    for epoch, measured in enumerate(ranges):
        step_norm = np.inf
        while step_norm > tol and iterations[epoch] < max_iter:
            offset = state[:3] - beacons
            distance = np.linalg.norm(offset, axis=1)
            jac = np.column_stack([offset / distance[:, None], np.ones(len(beacons))])
            step = np.linalg.solve(jac.T @ jac, jac.T @ (measured - distance - state[3]))
            state += step
            step_norm = np.linalg.norm(step)
            iterations[epoch] += 1
        fixes[epoch] = state
    return fixes, iterations


def seirs_rk4_args(scale=1.0):
    return np.array([0.989, 0.01, 0.001, 0.0]), Epidemic(), int(5000 * scale)


def kalman_filter_args(scale=1.0):
    rng = np.random.default_rng(502)
    n, dt = max(40, int(3000 * scale)), 0.1
    track = dt * np.cumsum(np.cumsum(rng.normal(0, 0.1, (n, 3)), axis=0), axis=0)
    observations = track + rng.normal(0, 0.5, (n, 3))
    observations[rng.random(n) < 0.05] = np.nan
    transition = np.eye(6) + dt * np.eye(6, k=3)
    noise = np.diag([1e-4] * 3 + [1e-2] * 3), 0.25 * np.eye(3) + 0.02
    return observations, np.zeros(6), 10 * np.eye(6), transition, np.eye(3, 6), *noise


def hmc_logistic_args(scale=1.0):
    rng = np.random.default_rng(503)
    n, dim = max(8, int(1000 * scale)), 5
    features = rng.normal(size=(40, dim))
    outcome = (0.5 * features[:, 0] + rng.logistic(size=40) > 0).astype(float)
    return features, outcome, rng.normal(size=(n, dim)), rng.random(n)


def position_fixes_args(scale=1.0):
    rng = np.random.default_rng(504)
    n = int(1200 * scale)
    beacons = rng.uniform(-1000, 1000, (8, 3))
    t = 0.01 * np.arange(n)
    track = np.column_stack([200 * np.cos(t), 150 * np.sin(t), 20 * np.sin(3 * t)])
    ranges = np.linalg.norm(track[:, None] - beacons, axis=2)
    return beacons, ranges + 12.0 + rng.normal(0, 0.5, ranges.shape)


WORKLOADS = [
    (seirs_rk4, seirs_rk4_args, 1e-9),
    (kalman_filter, kalman_filter_args, 1e-8),
    (hmc_logistic, hmc_logistic_args, 1e-8),
    (position_fixes, position_fixes_args, 1e-9),
]
