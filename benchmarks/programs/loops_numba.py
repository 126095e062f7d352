"""Numba ports of the loop programs."""

import numpy as np
from numba import prange

from benchmarks.programs.numba_support import parallel, serial

BLOCK = 64


@serial
def dynamic_time_warp(a, b, window):
    n, m = len(a), len(b)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        above, row, left = cost[i - 1], cost[i], np.inf
        for j in range(max(1, i - window), min(m, i + window) + 1):
            left = (a[i - 1] - b[j - 1]) ** 2 + min(min(above[j], above[j - 1]), left)
            row[j] = left
    return np.sqrt(cost[n, m]), cost


@serial
def soil_block(temp, diffusivity, surface, factor):
    nz, n = temp.shape
    c = np.empty((nz, n))
    for air in surface:
        for i in range(n):
            r = (1.6 if temp[0, i] < 0.0 else 1.0) * diffusivity[0, i] * factor
            c[0, i] = -r / (1 + 2 * r)
            temp[0, i] = (temp[0, i] + r * air) / (1 + 2 * r)
        for k in range(1, nz):
            faces = 1.0 if k == nz - 1 else 2.0
            x, x_above, ck, c_above, kappa = temp[k], temp[k - 1], c[k], c[k - 1], diffusivity[k]
            for i in range(n):
                r = (1.6 if x[i] < 0.0 else 1.0) * kappa[i] * factor
                inv_pivot = 1 / (1 + faces * r + r * c_above[i])
                ck[i] = -r * inv_pivot
                x[i] = (x[i] + r * x_above[i]) * inv_pivot
        for k in range(nz - 2, -1, -1):
            x, x_below, ck = temp[k], temp[k + 1], c[k]
            for i in range(n):
                x[i] -= ck[i] * x_below[i]


@parallel
def soil_columns(temp, diffusivity, surface, dt=1800.0, dz=0.05):
    for block in prange((temp.shape[1] + BLOCK - 1) // BLOCK):
        lo = block * BLOCK
        local = temp[:, lo : lo + BLOCK].copy()
        soil_block(local, diffusivity[:, lo : lo + BLOCK].copy(), surface, dt / dz**2)
        temp[:, lo : lo + BLOCK] = local
    return temp


@serial
def gauss_seidel(phi, charge, electrode, omega=1.8, tol=1e-4, max_sweeps=200):
    ny, nx = phi.shape
    sweeps = 0
    while sweeps < max_sweeps:
        largest = 0.0
        for i in range(1, ny - 1):
            for j in range(1, nx - 1):
                if electrode[i, j]:
                    continue
                around = phi[i - 1, j] + phi[i + 1, j] + phi[i, j + 1] + phi[i, j - 1]
                change = omega * (0.25 * (around + charge[i, j]) - phi[i, j])
                phi[i, j] += change
                largest = max(largest, abs(change))
        sweeps += 1
        if largest < tol:
            break
    return phi, sweeps


@serial
def ldl_solve(a, b, min_pivot=1e-8):
    # Numba's @ copies non-contiguous slices, so the columns are updated a panel at a time.
    n = len(b)
    low, d = np.eye(n), np.zeros(n)
    for lo in range(0, n, BLOCK):
        hi = min(lo + BLOCK, n)
        panel = a[lo:hi, lo:].copy()
        if lo:
            panel -= (low[lo:hi, :lo] * d[:lo]) @ low[lo:, :lo].copy().T
        for j in range(hi - lo):
            column = panel[j]
            for k in range(j):
                w = panel[k, j] * d[lo + k]
                for i in range(n - lo):
                    column[i] -= w * panel[k, i]
            d[lo + j] = max(column[j], min_pivot)
            column /= d[lo + j]
        for i in range(n - lo):
            for j in range(min(i, hi - lo)):
                low[lo + i, lo + j] = panel[j, i]
    x = b.copy()
    for i in range(1, n):
        x[i] -= np.dot(low[i, :i], x[:i])
    x /= d
    for i in range(n - 1, 0, -1):
        xi = x[i]
        for k in range(i):
            x[k] -= low[i, k] * xi
    return x, low, d
