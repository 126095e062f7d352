"""Numba ports of the tiny-array programs, with no allocation inside the step loops."""

import math

import numpy as np

from benchmarks.programs.numba_support import inline, serial


@serial
def seirs_rates(t, y, p):
    beta, seasonality, incubation, recovery, waning = p
    s, e, i, r = y
    infection = beta * (1 + seasonality * math.cos(2 * math.pi * t / 365)) * s * i
    onset, healed, waned = incubation * e, recovery * i, waning * r
    return waned - infection, infection - onset, onset - healed, healed - waned


@serial
def axpy(a, x, y):
    return y[0] + a * x[0], y[1] + a * x[1], y[2] + a * x[2], y[3] + a * x[3]


@serial
def seirs_path(y, p, steps, dt):
    path = np.empty((steps + 1, 4))
    path[0, 0], path[0, 1], path[0, 2], path[0, 3] = y
    for n in range(steps):
        t = n * dt
        k1 = seirs_rates(t, y, p)
        k2 = seirs_rates(t + dt / 2, axpy(dt / 2, k1, y), p)
        k3 = seirs_rates(t + dt / 2, axpy(dt / 2, k2, y), p)
        k4 = seirs_rates(t + dt, axpy(dt, k3, y), p)
        y = axpy(dt / 6, axpy(1.0, k4, axpy(2.0, k3, axpy(2.0, k2, k1))), y)
        path[n + 1, 0], path[n + 1, 1], path[n + 1, 2], path[n + 1, 3] = y
    return path


def seirs_rk4(y0, params, steps, dt=0.25):
    p = (params.beta, params.seasonality, params.incubation, params.recovery, params.waning)
    return seirs_path(tuple(y0.tolist()), p, steps, dt)


@inline
def matmul(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@inline
def matvec(a, x, out):
    for i in range(a.shape[0]):
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * x[k]
        out[i] = total


@serial
def solve_spd(a, b):
    """Gauss-Jordan elimination in place: b becomes the solution; returns det(a)."""
    det = 1.0
    for k in range(len(a)):
        det *= a[k, k]
        inv = 1 / a[k, k]
        for j in range(k + 1, len(a)):
            a[k, j] *= inv
        for j in range(b.shape[1]):
            b[k, j] *= inv
        for i in range(len(a)):
            if i != k:
                for j in range(k + 1, len(a)):
                    a[i, j] -= a[i, k] * a[k, j]
                for j in range(b.shape[1]):
                    b[i, j] -= a[i, k] * b[k, j]
    return det


@serial
def kalman_filter(observations, x, cov, transition, observe, process_noise, sensor_noise):
    m, n = observe.shape
    states, x, cov = np.empty((len(observations), n)), x.copy(), cov.copy()
    prior, work, innovation = np.empty(n), np.empty((n, n)), np.empty(m)
    hp, s, rhs = np.empty((m, n)), np.empty((m, m)), np.empty((m, n + 1))
    transition_t, observe_t = transition.T, observe.T
    log_like = 0.0
    for t in range(len(observations)):
        matvec(transition, x, prior)
        matmul(transition, cov, work)
        matmul(work, transition_t, cov)
        for i in range(n):
            x[i] = prior[i]
            for j in range(n):
                cov[i, j] += process_noise[i, j]
        matvec(observe, x, innovation)
        missing = False
        for k in range(m):
            missing |= math.isnan(observations[t, k])
            innovation[k] = observations[t, k] - innovation[k]
        if not missing:
            matmul(observe, cov, hp)
            matmul(hp, observe_t, s)
            for k in range(m):
                rhs[k, n] = innovation[k]
                for j in range(n):
                    rhs[k, j] = hp[k, j]
                for j in range(m):
                    s[k, j] += sensor_noise[k, j]
            log_like -= 0.5 * math.log(solve_spd(s, rhs))
            for k in range(m):
                log_like -= 0.5 * innovation[k] * rhs[k, n]
                for i in range(n):
                    x[i] += hp[k, i] * rhs[k, n]
                    for j in range(n):
                        cov[i, j] -= hp[k, i] * rhs[k, j]
            for i in range(n):
                for j in range(i):
                    cov[i, j] = cov[j, i]
        for i in range(n):
            states[t, i] = x[i]
    return states, cov, log_like


@serial
def potential(features, outcome, w, z):
    matvec(features, w, z)
    total = 0.0
    for i in range(len(z)):
        total += np.logaddexp(0.0, z[i]) - outcome[i] * z[i]
    for k in range(len(w)):
        total += 0.5 * w[k] * w[k]
    return total


@serial
def kick(features, outcome, q, p, z, size):
    matvec(features, q, z)
    for i in range(len(z)):
        z[i] = 1 / (1 + math.exp(-z[i])) - outcome[i]
    for k in range(len(q)):
        total = q[k]
        for i in range(len(z)):
            total += features[i, k] * z[i]
        p[k] -= size * total


@serial
def hmc_logistic(features, outcome, momenta, uniforms, step_size=0.12, n_leapfrog=10):
    dim = features.shape[1]
    samples = np.empty_like(momenta)
    w, q, p, z = np.zeros(dim), np.empty(dim), np.empty(dim), np.empty(len(outcome))
    current = potential(features, outcome, w, z)
    accepted = 0
    for n in range(len(momenta)):
        for k in range(dim):
            q[k], p[k] = w[k], momenta[n, k]
        kick(features, outcome, q, p, z, 0.5 * step_size)
        for leap in range(n_leapfrog):
            for k in range(dim):
                q[k] += step_size * p[k]
            kick(features, outcome, q, p, z, step_size * (1.0 if leap < n_leapfrog - 1 else 0.5))
        proposed = potential(features, outcome, q, z)
        log_ratio = current - proposed
        for k in range(dim):
            log_ratio += 0.5 * (momenta[n, k] ** 2 - p[k] ** 2)
        if math.log(uniforms[n]) < log_ratio:
            w, q, current = q, w, proposed
            accepted += 1
        for k in range(dim):
            samples[n, k] = w[k]
    return samples, accepted


@serial
def position_fixes(beacons, ranges, tol=1e-6, max_iter=20):
    fixes = np.zeros((len(ranges), 4))
    iterations = np.zeros(len(ranges), dtype=np.int64)
    state, normal, step = np.zeros(4), np.empty((4, 4)), np.empty((4, 1))
    for epoch in range(len(ranges)):
        step_norm = np.inf
        while step_norm > tol and iterations[epoch] < max_iter:
            normal[:] = 0.0
            step[:] = 0.0
            for b in range(len(beacons)):
                dx = state[0] - beacons[b, 0]
                dy = state[1] - beacons[b, 1]
                dz = state[2] - beacons[b, 2]
                distance = math.sqrt(dx * dx + dy * dy + dz * dz)
                row = (dx / distance, dy / distance, dz / distance, 1.0)
                residual = ranges[epoch, b] - distance - state[3]
                for i in range(4):
                    step[i, 0] += row[i] * residual
                    for j in range(4):
                        normal[i, j] += row[i] * row[j]
            solve_spd(normal, step)
            total = 0.0
            for i in range(4):
                state[i] += step[i, 0]
                total += step[i, 0] ** 2
            step_norm = math.sqrt(total)
            iterations[epoch] += 1
        for i in range(4):
            fixes[epoch, i] = state[i]
    return fixes, iterations
