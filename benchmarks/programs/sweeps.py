"""Recurrences that run along one axis of an array and are independent across the other."""

import numpy as np


def adi_diffusion(u, steps, r=0.8):
    """Peaceman-Rachford alternating-direction diffusion on a square with cold edges."""
    n = len(u)
    factor = np.zeros(n)
    for i in range(1, n - 1):
        factor[i] = r / (1 + 2 * r - r * factor[i - 1])
    half = np.zeros_like(u)
    for _ in range(steps):
        for i in range(1, n - 1):
            rhs = r * (u[i, :-2] + u[i, 2:]) + (1 - 2 * r) * u[i, 1:-1]
            half[i, 1:-1] = (rhs / r + half[i - 1, 1:-1]) * factor[i]
        for i in range(n - 2, 0, -1):
            half[i, 1:-1] += factor[i] * half[i + 1, 1:-1]
        for j in range(1, n - 1):
            rhs = r * (half[:-2, j] + half[2:, j]) + (1 - 2 * r) * half[1:-1, j]
            u[1:-1, j] = (rhs / r + u[1:-1, j - 1]) * factor[j]
        for j in range(n - 2, 0, -1):
            u[1:-1, j] += factor[j] * u[1:-1, j + 1]
    return u


def recursive_blur(image, a1=1.2, a2=-0.4):
    """Smooth an image with a second-order recursive filter, both ways along each axis."""
    gain = 1 - a1 - a2
    out = image.copy()
    rows, cols = out.shape
    for j in range(2, cols):
        out[:, j] = gain * out[:, j] + a1 * out[:, j - 1] + a2 * out[:, j - 2]
    for j in range(cols - 3, -1, -1):
        out[:, j] = gain * out[:, j] + a1 * out[:, j + 1] + a2 * out[:, j + 2]
    for i in range(2, rows):
        out[i] = gain * out[i] + a1 * out[i - 1] + a2 * out[i - 2]
    for i in range(rows - 3, -1, -1):
        out[i] = gain * out[i] + a1 * out[i + 1] + a2 * out[i + 2]
    return out


def envelope_follower(signals, attack=0.3, release=0.01):
    """Loudness of each channel (row), which rises quickly and decays slowly."""
    envelope = np.empty_like(signals)
    level = np.zeros(len(signals))
    for t in range(signals.shape[1]):
        size = np.abs(signals[:, t])
        level = level + np.where(size > level, attack, release) * (size - level)
        envelope[:, t] = level
    return envelope


def adi_diffusion_args(scale=1.0):
    n = int(400 * scale**0.4)
    return np.pad(np.random.default_rng(1001).random((n, n)), 1), int(14 * scale**0.3)


def recursive_blur_args(scale=1.0):
    shape = (int(1500 * scale**0.5), int(2000 * scale**0.5))
    return (np.random.default_rng(1002).random(shape),)


def envelope_follower_args(scale=1.0):
    shape = (int(250 * scale**0.3), int(15_000 * scale**0.7))
    return (np.random.default_rng(1003).normal(size=shape),)


WORKLOADS = [
    (adi_diffusion, adi_diffusion_args, 1e-10),
    (recursive_blur, recursive_blur_args, 1e-10),
    (envelope_follower, envelope_follower_args, 1e-10),
]
