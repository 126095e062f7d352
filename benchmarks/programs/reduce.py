"""Axis reductions with elementwise producers and consumers."""

import numpy as np

GRAVITY = 4.30091e-3  # pc (km/s)^2 per solar mass


def standardise(x, axis=-1, eps=1e-5):
    mean = x.mean(axis=axis, keepdims=True)
    var = x.var(axis=axis, keepdims=True)
    return (x - mean) / np.sqrt(var + eps)


def layer_norm(x, residual, gain, bias, eps=1e-5):
    """Residual connection followed by layer normalisation over the feature axis."""
    return gain * standardise(x + residual, eps=eps) + bias


def logsumexp(a, axis):
    peak = np.max(a, axis=axis, keepdims=True)
    return peak + np.log(np.sum(np.exp(a - peak), axis=axis, keepdims=True))


def cross_entropy(logits, labels, smoothing=0.1):
    """Label-smoothed softmax cross-entropy: per-sample loss, gradient and predictions."""
    n, n_classes = logits.shape
    rows = np.arange(n)
    log_prob = logits - logsumexp(logits, axis=1)
    loss = -(1 - smoothing) * log_prob[rows, labels] - smoothing * log_prob.mean(axis=1)
    grad = np.exp(log_prob) - smoothing / n_classes
    grad[rows, labels] -= 1 - smoothing
    return loss, grad / n, logits.argmax(axis=1)


def kmeans_step(points, centres):
    """One Lloyd iteration by broadcasting; the centres move in place."""
    dist2 = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    labels = np.argmin(dist2, axis=1)
    inertia = dist2.min(axis=1).sum()
    for k in range(len(centres)):
        members = labels == k
        if members.any():
            centres[k] = points[members].mean(axis=0)
    return centres, labels, inertia


def nbody_forces(pos, mass, softening=0.05):
    """Softened all-pairs gravitational accelerations and total potential energy."""
    sep = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
    inv_r = 1.0 / np.sqrt(np.sum(sep**2, axis=-1) + softening**2)
    np.fill_diagonal(inv_r, 0.0)
    acc = GRAVITY * np.sum(sep * (mass * inv_r**3)[:, :, np.newaxis], axis=1)
    energy = -0.5 * GRAVITY * np.sum(np.outer(mass, mass) * inv_r)
    return acc, energy


def layer_norm_args(scale=1.0):
    rng = np.random.default_rng(201)
    shape = (max(1, int(24 * scale)), min(512, int(24 * 512 * scale)), 768)
    x, residual = (rng.random(shape, dtype=np.float32) for _ in range(2))
    gain, bias = rng.normal(0, 0.1, (2, 768)).astype(np.float32)
    return x, residual, 1 + gain, bias


def cross_entropy_args(scale=1.0):
    rng = np.random.default_rng(202)
    n, n_classes = int(10_000 * scale), 1000
    return 12 * rng.random((n, n_classes), dtype=np.float32), rng.integers(0, n_classes, n)


def kmeans_step_args(scale=1.0):
    rng = np.random.default_rng(203)
    n, k, dim = int(50_000 * scale), 24, 12
    blobs = rng.normal(0, 3, (k, dim))
    points = blobs[rng.integers(0, k, n)] + rng.normal(size=(n, dim))
    return points, points[:k].copy()


def nbody_forces_args(scale=1.0):
    rng = np.random.default_rng(204)
    n = int(1200 * scale**0.5)
    return rng.normal(0, 2, (n, 3)), rng.lognormal(0, 0.5, n)


WORKLOADS = [
    (layer_norm, layer_norm_args, 1e-5),
    (cross_entropy, cross_entropy_args, 1e-5),
    (kmeans_step, kmeans_step_args, 1e-10),
    (nbody_forces, nbody_forces_args, 1e-10),
]
