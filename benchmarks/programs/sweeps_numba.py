"""Numba ports of the sweeps.

A recurrence down the columns is vectorised across a strip of them. A recurrence along the rows
advances several rows together, which hides the latency of each step.
"""

import numpy as np
from numba import prange

from benchmarks.programs.numba_support import add_scaled, parallel, serial

STRIP = 128  # Columns per task. An estimate.
BAND = 8  # Rows per task. An estimate.


@serial
def adi_down(u, half, factor, lo, hi, r):
    n, own = len(u), (1 - 2 * r) / r
    for i in range(1, n - 1):
        row, above, out, f = u[i, lo - 1 :], half[i - 1, lo:], half[i, lo:hi], factor[i]
        for j in range(len(out)):
            out[j] = (row[j] + row[j + 2] + own * row[j + 1] + above[j]) * f
    for i in range(n - 2, 0, -1):
        add_scaled(half[i, lo:hi], factor[i], half[i + 1, lo:hi])


@serial
def adi_across(half, u, factor, r):
    """`half` has one more row than `u` on each side."""
    (rows, n), own = u.shape, (1 - 2 * r) / r
    for i in range(rows):
        for j in range(n - 2):
            u[i, j + 1] = half[i, j + 1] + half[i + 2, j + 1] + own * half[i + 1, j + 1]
    for j in range(n - 2):
        for i in range(rows):
            u[i, j + 1] = (u[i, j + 1] + u[i, j]) * factor[j + 1]
    for j in range(n - 2, 0, -1):
        for i in range(rows):
            u[i, j] += factor[j] * u[i, j + 1]


@parallel
def adi_diffusion(u, steps, r=0.8):
    n = len(u)
    factor, half = np.zeros(n), np.zeros((n, n))
    for i in range(1, n - 1):
        factor[i] = r / (1 + 2 * r - r * factor[i - 1])
    for _ in range(steps):
        for strip in prange((n - 2 + STRIP - 1) // STRIP):
            left = 1 + np.int64(strip) * STRIP
            adi_down(u, half, factor, left, min(left + STRIP, n - 1), r)
        for band in prange((n - 2 + BAND - 1) // BAND):
            top = 1 + np.int64(band) * BAND
            bottom = min(top + BAND, n - 1)
            adi_across(half[top - 1 : bottom + 1], u[top:bottom], factor, r)
    return u


@serial
def blur_across(image, out, gain, a1, a2):
    rows, cols = out.shape
    out[:, :2] = image[:, :2]
    for j in range(cols - 2):
        for i in range(rows):
            out[i, j + 2] = gain * image[i, j + 2] + a2 * out[i, j] + a1 * out[i, j + 1]
    for j in range(cols - 3, -1, -1):
        for i in range(rows):
            out[i, j] = gain * out[i, j] + a2 * out[i, j + 2] + a1 * out[i, j + 1]


@serial
def blur_row(row, near, far, gain, a1, a2):
    for j in range(len(row)):
        row[j] = gain * row[j] + a1 * near[j] + a2 * far[j]


@parallel
def recursive_blur(image, a1=1.2, a2=-0.4):
    gain = 1 - a1 - a2
    out = np.empty_like(image)
    rows, cols = out.shape
    for band in prange((rows + BAND - 1) // BAND):
        top = band * BAND
        blur_across(image[top : top + BAND], out[top : top + BAND], gain, a1, a2)
    for strip in prange((cols + STRIP - 1) // STRIP):
        lo, hi = strip * STRIP, (strip + 1) * STRIP
        for i in range(2, rows):
            blur_row(out[i, lo:hi], out[i - 1, lo:hi], out[i - 2, lo:hi], gain, a1, a2)
        for i in range(rows - 3, -1, -1):
            blur_row(out[i, lo:hi], out[i + 1, lo:hi], out[i + 2, lo:hi], gain, a1, a2)
    return out


@serial
def follow_band(signals, envelope, attack, release):
    level = np.zeros(len(signals))
    for t in range(signals.shape[1]):
        for i in range(len(signals)):
            rise = abs(signals[i, t]) - level[i]
            level[i] += (attack if rise > 0 else release) * rise
            envelope[i, t] = level[i]


@parallel
def envelope_follower(signals, attack=0.3, release=0.01):
    envelope = np.empty_like(signals)
    for band in prange((len(signals) + BAND - 1) // BAND):
        top = band * BAND
        follow_band(signals[top : top + BAND], envelope[top : top + BAND], attack, release)
    return envelope
