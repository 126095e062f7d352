"""Numba ports of the matrix-vector programs. Each row is used twice while it is in cache."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.programs.numba_support import add_scaled, parallel, serial, share

BLOCK = 32  # Rows that stay in cache between two products, too few for BLAS to thread. An estimate.


@serial
def dot(x, y):
    """BLAS's dot. Written inside a parallel function, np.dot would become a scalar loop."""
    return np.dot(x, y)


@serial
def add_rows(partial):
    for part in range(1, len(partial)):
        add_scaled(partial[0], 1.0, partial[part])
    return partial[0]


@serial
def zeros_per_thread(n):
    return np.zeros((get_num_threads(), n))


@parallel
def normal_product(a, v):
    partial = zeros_per_thread(len(v))
    for part in prange(len(partial)):
        for i in share(len(a), part, len(partial)):
            add_scaled(partial[part], dot(a[i], v), a[i])
    return add_rows(partial)


@serial
def top_singular_vector(a, v, iterations):
    length = 0.0
    for _ in range(iterations):
        v = normal_product(a, v)
        length = np.sqrt(dot(v, v))
        v /= length
    return np.sqrt(length), v


@parallel
def markov_both_ways(transition, occupancy, value, reward, steps, discount=0.95):
    n = len(value)
    for _ in range(steps):
        partial, updated = zeros_per_thread(n), np.empty(n)
        for part in prange(len(partial)):
            for i in share(n, part, len(partial)):
                updated[i] = reward[i] + discount * dot(transition[i], value)
                add_scaled(partial[part], occupancy[i], transition[i])
        occupancy, value = add_rows(partial), updated
    return occupancy, value


@serial
def update_row(row, s_i, y_i, s, y, weight, total):
    for j in range(len(row)):
        entry = row[j] + (s_i * y[j] + y_i * s[j])
        row[j] = entry
        total[j] += weight * entry


@parallel
def quasi_newton_step(hessian, s, y, gradient, damping):
    n = len(s)
    partial, result = zeros_per_thread(n), np.empty(n)
    for part in prange(len(partial)):
        for i in share(n, part, len(partial)):
            update_row(hessian[i], s[i], y[i], s, y, damping * gradient[i], partial[part])
    direction = add_rows(partial)
    add_scaled(direction, 1.0, gradient)
    for i in prange(n):
        result[i] = damping * dot(hessian[i], direction)
    return hessian, result


@serial
def damped_forces(stiffness, mass, velocity, alpha, beta):
    return alpha * (mass @ velocity) + beta * (stiffness @ velocity)


@serial
def add_gradient(total, features, labels, weights):
    """The rows are short, so BLAS takes a block of them at a time."""
    for lo in range(0, len(labels), BLOCK):
        block = features[lo : lo + BLOCK]
        error = block @ weights
        for i in range(len(error)):
            error[i] = 1 / (1 + math.exp(-error[i])) - labels[lo + i]
        add_scaled(total, 1.0, error @ block)


@parallel
def logistic_gradient(features, labels, weights):
    partial = zeros_per_thread(len(weights))
    for part in prange(len(partial)):
        rows = share(len(labels), part, len(partial))
        lo, hi = rows.start, rows.stop
        add_gradient(partial[part], features[lo:hi], labels[lo:hi], weights)
    return add_rows(partial)


@serial
def logistic_descent(features, labels, steps, rate=0.5):
    weights = np.zeros(features.shape[1])
    for _ in range(steps):
        add_scaled(weights, -rate / len(labels), logistic_gradient(features, labels, weights))
    return weights
