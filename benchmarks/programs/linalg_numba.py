"""Numba ports of the matrix-product and indexing programs."""

import math

import numpy as np
from numba import float32 as f32
from numba import get_num_threads, prange, uint32

from benchmarks.programs.numba_support import parallel, serial


@serial
def causal_softmax(scores, factor):
    for i in range(len(scores)):
        row = scores[i]
        peak, total = row[0], f32(0)
        for j in range(i + 1):
            peak = max(peak, row[j])
        for j in range(i + 1):
            row[j] = np.exp((row[j] - peak) * factor)
            total += row[j]
        for j in range(i + 1):
            row[j] /= total
        row[i + 1 :] = 0


@serial
def causal_attention(x, w_qkv, w_out, n_heads):
    # Numba's @ is two-dimensional only; BLAS owns the threads, so there is no prange.
    batch, length, width = x.shape
    dim = width // n_heads
    out = np.empty_like(x)
    scores, heads = np.empty((length, length), x.dtype), np.empty((length, width), x.dtype)
    for b in range(batch):
        qkv = x[b] @ w_qkv
        for lo in range(0, width, dim):
            q = qkv[:, lo : lo + dim].copy()
            k = qkv[:, width + lo : width + lo + dim].copy()
            v = qkv[:, 2 * width + lo : 2 * width + lo + dim].copy()
            np.dot(q, k.T, scores)
            causal_softmax(scores, f32(dim**-0.5))
            head = scores @ v
            for i in range(length):
                for j in range(dim):
                    heads[i, lo + j] = head[i, j]
        np.dot(heads, w_out, out[b])
    out += x
    return out


@serial
def descend(w, b, grad_w, delta, lr):
    for i in range(w.shape[0]):
        for j in range(w.shape[1]):
            w[i, j] -= lr * grad_w[i, j]
    for i in range(delta.shape[0]):
        for j in range(delta.shape[1]):
            b[j] -= lr * delta[i, j]


@serial
def mlp_epoch(x, y, w1, b1, w2, b2, batch_size=128, lr=0.01):
    n_hidden, n_out = w2.shape
    losses = np.empty(len(x) // batch_size)
    hidden, d_hidden = np.empty((batch_size, n_hidden)), np.empty((batch_size, n_hidden))
    d_out, g1, g2 = np.empty((batch_size, n_out)), np.empty_like(w1), np.empty_like(w2)
    for n in range(len(losses)):
        start = n * batch_size
        xb = x[start : start + batch_size]
        np.dot(xb, w1, hidden)
        for i in range(batch_size):
            for j in range(n_hidden):
                hidden[i, j] = max(hidden[i, j] + b1[j], 0.0)
        np.dot(hidden, w2, d_out)
        total = 0.0
        for i in range(batch_size):
            for j in range(n_out):
                error = d_out[i, j] + b2[j] - y[start + i, j]
                total += error * error
                d_out[i, j] = 2 * error / batch_size
        losses[n] = total / d_out.size
        np.dot(d_out, w2.T, d_hidden)
        for i in range(batch_size):
            for j in range(n_hidden):
                d_hidden[i, j] *= hidden[i, j] > 0
        descend(w2, b2, np.dot(hidden.T, d_out, g2), d_out, lr)
        descend(w1, b1, np.dot(xb.T, d_hidden, g1), d_hidden, lr)
    return w1, b1, w2, b2, losses


@parallel
def conjugate_gradient(data, indices, indptr, b, tol=1e-8, max_iter=500):
    n = len(b)
    x, r, p, ap = np.zeros(n), b.copy(), b.copy(), np.empty(n)
    rr = np.sum(b * b)
    target = tol * math.sqrt(rr)
    iterations = 0
    while math.sqrt(rr) > target and iterations < max_iter:
        pap = 0.0
        for i in prange(n):
            total = 0.0
            for k in range(uint32(indptr[i]), uint32(indptr[i + 1])):
                total += data[k] * p[uint32(indices[k])]
            ap[i] = total
            pap += p[i] * total
        alpha = rr / pap
        rr_new = 0.0
        for i in prange(n):
            x[i] += alpha * p[i]
            r[i] -= alpha * ap[i]
            rr_new += r[i] * r[i]
        beta = rr_new / rr
        for i in prange(n):
            p[i] = r[i] + beta * p[i]
        rr = rr_new
        iterations += 1
    return x, iterations


@parallel
def deposit_private(pos, vel, charge, box, rho, counts, energy):
    chunks, n, _ = rho.shape
    for c in prange(chunks):
        for p in range(c * len(pos) // chunks, (c + 1) * len(pos) // chunks):
            x, y = pos[p, 0] * (n / box), pos[p, 1] * (n / box)
            cx, cy = math.floor(x), math.floor(y)
            fx, fy = x - cx, y - cy
            ix = cx if 0 <= cx < n else cx % n
            iy = cy if 0 <= cy < n else cy % n
            jx, jy = ix + 1 if ix + 1 < n else 0, iy + 1 if iy + 1 < n else 0
            rho[c, ix, iy] += charge[p] * (1 - fx) * (1 - fy)
            rho[c, ix, jy] += charge[p] * (1 - fx) * fy
            rho[c, jx, iy] += charge[p] * fx * (1 - fy)
            rho[c, jx, jy] += charge[p] * fx * fy
            counts[c, ix, iy] += 1
            energy[c, ix, iy] += 0.5 * (vel[p, 0] ** 2 + vel[p, 1] ** 2 + vel[p, 2] ** 2)


def deposit_particles(pos, vel, charge, rho, box=1.0):
    shape = (get_num_threads(), *rho.shape)
    private, counts, energy = np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape)
    deposit_private(pos, vel, charge, box, private, counts, energy)
    rho += private.sum(axis=0)
    counts = counts.sum(axis=0)
    return rho, counts, energy.sum(axis=0) / np.maximum(counts, 1)
