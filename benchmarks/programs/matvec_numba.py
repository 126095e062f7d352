"""Numba ports of the matrix-vector programs. Each row is used twice while it is in cache."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.programs.numba_support import add_scaled, parallel, serial, share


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
            add_scaled(partial[part], np.dot(a[i], v), a[i])
    return add_rows(partial)


@serial
def top_singular_vector(a, v, iterations):
    length = 0.0
    for _ in range(iterations):
        v = normal_product(a, v)
        length = np.sqrt(np.dot(v, v))
        v /= length
    return np.sqrt(length), v


@parallel
def markov_both_ways(transition, occupancy, value, reward, steps, discount=0.95):
    n = len(value)
    for _ in range(steps):
        partial, updated = zeros_per_thread(n), np.empty(n)
        for part in prange(len(partial)):
            for i in share(n, part, len(partial)):
                updated[i] = reward[i] + discount * np.dot(transition[i], value)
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
        result[i] = damping * np.dot(hessian[i], direction)
    return hessian, result


@serial
def damped_forces(stiffness, mass, velocity, alpha, beta):
    return alpha * (mass @ velocity) + beta * (stiffness @ velocity)


@parallel
def logistic_gradient(features, labels, weights):
    partial = zeros_per_thread(len(weights))
    for part in prange(len(partial)):
        for i in share(len(labels), part, len(partial)):
            probability = 1 / (1 + math.exp(-np.dot(features[i], weights)))
            add_scaled(partial[part], probability - labels[i], features[i])
    return add_rows(partial)


@serial
def logistic_descent(features, labels, steps, rate=0.5):
    weights = np.zeros(features.shape[1])
    for _ in range(steps):
        add_scaled(weights, -rate / len(labels), logistic_gradient(features, labels, weights))
    return weights
