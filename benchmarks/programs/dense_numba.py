"""Numba ports of the dense programs. Loops that amount to a matrix product go to BLAS."""

import numpy as np
from numba import prange

from benchmarks.programs.numba_support import add_scaled, parallel, serial

PANEL = 48  # Rows or columns handled between two matrix products. An estimate.
BASIS_BLOCK = 16  # Vectors projected out of a column while it is in cache. An estimate.


@serial
def cholesky_rows(a):
    return np.linalg.cholesky(a)


@serial
def lu_panel(a, order, lo, hi):
    """Factorises columns lo to hi as rows of a transposed copy, where they are contiguous."""
    panel = a[lo:, lo:hi].T.copy()
    for k in range(hi - lo):
        column = panel[k]
        pivot = k + np.argmax(np.abs(column[k:]))
        if pivot != k:
            for j in range(hi - lo):
                panel[j, k], panel[j, pivot] = panel[j, pivot], panel[j, k]
            top, other = a[lo + k], a[lo + pivot]
            for j in range(len(top)):
                top[j], other[j] = other[j], top[j]
            order[lo + k], order[lo + pivot] = order[lo + pivot], order[lo + k]
        below, diagonal = column[k + 1 :], column[k]
        for i in range(len(below)):
            below[i] /= diagonal
        for j in range(k + 1, hi - lo):
            add_scaled(panel[j, k + 1 :], -panel[j, k], below)
    a[lo:, lo:hi] = panel.T


@serial
def lu_pivoted(a):
    n = len(a)
    order = np.arange(n)
    for lo in range(0, n, PANEL):
        hi = min(lo + PANEL, n)
        lu_panel(a, order, lo, hi)
        if hi == n:
            break
        for i in range(lo, hi):
            for k in range(lo, i):
                add_scaled(a[i, hi:], -a[i, k], a[k, hi:])
        product = a[hi:, lo:hi].copy() @ a[lo:hi, hi:].copy()
        for i in range(hi, n):
            add_scaled(a[i, hi:], -1.0, product[i - hi])
    return a, order


@serial
def back_substitution(upper, loads):
    n = len(upper)
    x = loads.T.copy()
    for hi in range(n, 0, -PANEL):
        lo = max(hi - PANEL, 0)
        if hi < n:
            x[lo:hi] -= upper[lo:hi, hi:].copy() @ x[hi:]
        for i in range(hi - 1, lo - 1, -1):
            row = x[i]
            for k in range(i + 1, hi):
                add_scaled(row, -upper[i, k], x[k])
            row /= upper[i, i]
    return x.T.copy()


@serial
def triangular_update(low, b, scale):
    product = np.tril(low, -1).T @ b
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] = (b[i, j] + product[i, j]) * scale
    return b


@serial
def rank_k_update(gram, samples, forget, weight):
    product = samples @ samples.T
    for i in range(len(gram)):
        for j in range(i + 1):
            gram[i, j] = forget * gram[i, j] + weight * product[i, j]
    return gram


@serial
def column_covariance(data):
    n, m = data.shape
    mean = np.zeros(m)
    for i in range(n):
        add_scaled(mean, 1 / n, data[i])
    centred = np.empty_like(data)
    factor = 1 / np.sqrt(n - 1)
    for i in range(n):
        for j in range(m):
            centred[i, j] = (data[i, j] - mean[j]) * factor
    return centred.T @ centred


@serial
def project_out(q, r, k, j):
    r[k, j] = np.dot(q[k], q[j])
    add_scaled(q[j], -r[k, j], q[k])


@parallel
def project_panel_out(q, r, lo, hi):
    for j in prange(hi, len(q)):
        for k in range(lo, hi):
            project_out(q, r, k, j)


@serial
def gram_schmidt(a):
    n = a.shape[1]
    q, r = a.T.copy(), np.zeros((n, n))
    for lo in range(0, n, BASIS_BLOCK):
        hi = min(lo + BASIS_BLOCK, n)
        for k in range(lo, hi):
            r[k, k] = np.sqrt(np.dot(q[k], q[k]))
            q[k] /= r[k, k]
            for j in range(k + 1, hi):
                project_out(q, r, k, j)
        project_panel_out(q, r, lo, hi)
    return q.T.copy(), r


@serial
def levinson_durbin(autocorrelation):
    # Keeping the coefficients in both directions makes every access contiguous.
    order = len(autocorrelation) - 1
    coeffs, mirrored = np.zeros(order), np.zeros(order)
    error = autocorrelation[0]
    for k in range(order):
        backward = mirrored[order - k :]
        known = np.dot(backward, autocorrelation[1 : k + 1]) if k else 0.0
        reflection = (autocorrelation[k + 1] - known) / error
        for i in range(k):
            ahead, behind = coeffs[i], backward[i]
            coeffs[i], backward[i] = ahead - reflection * behind, behind - reflection * ahead
        coeffs[k] = mirrored[order - k - 1] = reflection
        error *= 1 - reflection**2
    return coeffs, error
