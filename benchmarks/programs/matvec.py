"""Chains of matrix-vector products that could share one pass over the matrix."""

import numpy as np


def top_singular_vector(a, v, iterations):
    """Power iteration on A^T A: the largest singular value and its right vector."""
    length = 0.0
    for _ in range(iterations):
        v = (a @ v) @ a
        length = np.linalg.norm(v)
        v = v / length
    return np.sqrt(length), v


def markov_both_ways(transition, occupancy, value, reward, steps, discount=0.95):
    """Push a distribution forwards and a value function backwards through one Markov chain."""
    for _ in range(steps):
        occupancy = occupancy @ transition
        value = reward + discount * (transition @ value)
    return occupancy, value


def quasi_newton_step(hessian, s, y, gradient, damping):
    """A symmetric rank-two update of a matrix, then two products with the updated matrix."""
    hessian += np.outer(s, y) + np.outer(y, s)
    direction = damping * gradient @ hessian + gradient
    return hessian, damping * hessian @ direction


def damped_forces(stiffness, mass, velocity, alpha, beta):
    """Rayleigh damping forces: two scaled matrices applied to one vector."""
    return alpha * mass @ velocity + beta * stiffness @ velocity


def logistic_descent(features, labels, steps, rate=0.5):
    """Full-batch gradient descent for logistic regression."""
    weights = np.zeros(features.shape[1])
    for _ in range(steps):
        probability = 1 / (1 + np.exp(-(features @ weights)))
        weights -= rate / len(labels) * (features.T @ (probability - labels))
    return weights


def top_singular_vector_args(scale=1.0):
    rng = np.random.default_rng(801)
    n = int(2800 * scale**0.5)
    return rng.random((n + n // 8, n)), rng.random(n), 20


def markov_both_ways_args(scale=1.0):
    rng = np.random.default_rng(802)
    n = int(3000 * scale**0.5)
    transition = rng.random((n, n))
    transition /= transition.sum(axis=1, keepdims=True)
    return transition, rng.dirichlet(np.ones(n)), np.zeros(n), rng.random(n), 20


def quasi_newton_step_args(scale=1.0):
    rng = np.random.default_rng(803)
    n = int(3000 * scale**0.5)
    return rng.random((n, n)), rng.normal(size=n), rng.normal(size=n), rng.normal(size=n), 0.01


def damped_forces_args(scale=1.0):
    rng = np.random.default_rng(804)
    n = int(4500 * scale**0.5)
    return rng.random((n, n)), rng.random((n, n)), rng.normal(size=n), 0.3, 0.02


def logistic_descent_args(scale=1.0):
    rng = np.random.default_rng(805)
    n, m = int(20_000 * scale**0.7), int(400 * scale**0.3)
    features = rng.normal(size=(n, m))
    return features, (features[:, 0] + rng.logistic(size=n) > 0).astype(float), 20


WORKLOADS = [
    (top_singular_vector, top_singular_vector_args, 1e-10),
    (markov_both_ways, markov_both_ways_args, 1e-10),
    (quasi_newton_step, quasi_newton_step_args, 1e-10),
    (damped_forces, damped_forces_args, 1e-10),
    (logistic_descent, logistic_descent_args, 1e-10),
]
