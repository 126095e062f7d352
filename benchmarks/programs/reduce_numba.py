"""Numba ports of the reduction programs."""

import numpy as np
from numba import float32 as f32
from numba import prange

from benchmarks.programs.numba_support import parallel, serial
from benchmarks.programs.reduce import GRAVITY

BLOCK = 128


@serial
def normalise_row(x, residual, gain, bias, eps, ones, out):
    # Without fastmath a scalar sum is not vectorised, so both sums go through BLAS.
    n = x.size
    for j in range(n):
        out[j] = x[j] + residual[j]
    mean = f32(np.dot(out, ones) / n)
    for j in range(n):
        out[j] -= mean
    inv_std = f32(1 / np.sqrt(np.dot(out, out) / n + eps))
    for j in range(n):
        out[j] = gain[j] * (out[j] * inv_std) + bias[j]


@parallel
def layer_norm_rows(x, residual, gain, bias, eps, ones, out):
    for i in prange(len(x)):
        normalise_row(x[i], residual[i], gain, bias, eps, ones, out[i])


def layer_norm(x, residual, gain, bias, eps=1e-5):
    out = np.empty_like(x)
    x2, residual2, out2 = (a.reshape(-1, gain.size) for a in (x, residual, out))
    layer_norm_rows(x2, residual2, gain, bias, eps, np.ones_like(gain), out2)
    return out


@parallel
def cross_entropy(logits, labels, smoothing=0.1):
    n, n_classes = logits.shape
    loss, predicted = np.empty(n, np.float32), np.empty(n, np.int64)
    grad = np.empty((n, n_classes), np.float32)
    for i in prange(n):
        row, out = logits[i], grad[i]
        best, peak, row_sum = 0, row[0], 0.0
        for j in range(n_classes):
            row_sum += row[j]
            if row[j] > peak:
                best, peak = j, row[j]
        total = 0.0
        for j in range(n_classes):
            out[j] = np.exp(row[j] - peak)
            total += out[j]
        factor, offset = f32(1 / (total * n)), f32(smoothing / (n_classes * n))
        for j in range(n_classes):
            out[j] = out[j] * factor - offset
        out[labels[i]] -= (1 - smoothing) / n
        target = (1 - smoothing) * row[labels[i]] + smoothing * row_sum / n_classes
        loss[i] = peak + np.log(total) - target
        predicted[i] = best
    return loss, grad, predicted


@serial
def assign_block(points, centres, labels):
    n, dim = points.shape
    coords = np.ascontiguousarray(points.T)
    dist2, nearest = np.empty(n), np.full(n, np.inf)
    for k in range(len(centres)):
        dist2[:] = 0.0
        for d in range(dim):
            c = centres[k, d]
            for i in range(n):
                dist2[i] += (coords[d, i] - c) ** 2
        for i in range(n):
            closer = dist2[i] < nearest[i]
            labels[i] = k if closer else labels[i]
            nearest[i] = dist2[i] if closer else nearest[i]
    return nearest.sum()


@parallel
def kmeans_step(points, centres):
    n, dim = points.shape
    labels = np.empty(n, np.int64)
    inertia = 0.0
    for block in prange((n + BLOCK - 1) // BLOCK):
        lo = block * BLOCK
        inertia += assign_block(points[lo : lo + BLOCK], centres, labels[lo : lo + BLOCK])
    sums, counts = np.zeros(centres.shape), np.zeros(len(centres), np.int64)
    for i in range(n):
        counts[labels[i]] += 1
        for d in range(dim):
            sums[labels[i], d] += points[i, d]
    for k in range(len(centres)):
        if counts[k]:
            for d in range(dim):
                centres[k, d] = sums[k, d] / counts[k]
    return centres, labels, inertia


@serial
def block_forces(pos, mass, lo, hi, eps2, acc):
    # The inner loop runs over targets, so it vectorises without reordering any sum.
    n = hi - lo
    x, y, z = pos[lo:hi, 0].copy(), pos[lo:hi, 1].copy(), pos[lo:hi, 2].copy()
    ax, ay, az, phi = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for j in range(len(mass)):
        xj, yj, zj, mj = pos[j, 0], pos[j, 1], pos[j, 2], mass[j]
        for i in range(n):
            dx, dy, dz = xj - x[i], yj - y[i], zj - z[i]
            inv_r = 1.0 / np.sqrt(dx * dx + dy * dy + dz * dz + eps2)
            inv_r = 0.0 if lo + i == j else inv_r
            pull = mj * inv_r * inv_r * inv_r
            ax[i] += pull * dx
            ay[i] += pull * dy
            az[i] += pull * dz
            phi[i] += mj * inv_r
    energy = 0.0
    for i in range(n):
        acc[lo + i, 0] = GRAVITY * ax[i]
        acc[lo + i, 1] = GRAVITY * ay[i]
        acc[lo + i, 2] = GRAVITY * az[i]
        energy += mass[lo + i] * phi[i]
    return energy


@parallel
def nbody_forces(pos, mass, softening=0.05):
    n = len(mass)
    acc = np.empty((n, 3))
    energy = 0.0
    for block in prange((n + BLOCK - 1) // BLOCK):
        lo = block * BLOCK
        energy += block_forces(pos, mass, lo, min(lo + BLOCK, n), softening**2, acc)
    return acc, -0.5 * GRAVITY * energy
