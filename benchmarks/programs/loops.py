"""Scalar and slice-wise Python loops with branches and loop-carried dependencies."""

import numpy as np


def dynamic_time_warp(a, b, window):
    """Dynamic time warping distance and cumulative cost inside a Sakoe-Chiba band."""
    n, m = len(a), len(b)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - window), min(m, i + window) + 1):
            best = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = (a[i - 1] - b[j - 1]) ** 2 + best
    return np.sqrt(cost[n, m]), cost


def solve_tridiagonal(lower, diag, upper, rhs):
    n = len(diag)
    c, x = np.empty_like(rhs), np.empty_like(rhs)
    c[0] = upper[0] / diag[0]
    x[0] = rhs[0] / diag[0]
    for k in range(1, n):
        pivot = diag[k] - lower[k] * c[k - 1]
        c[k] = upper[k] / pivot
        x[k] = (rhs[k] - lower[k] * x[k - 1]) / pivot
    for k in range(n - 2, -1, -1):
        x[k] -= c[k] * x[k + 1]
    return x


def soil_columns(temp, diffusivity, surface, dt=1800.0, dz=0.05):
    """Implicit heat conduction in soil columns that conduct better when frozen."""
    for air in surface:
        r = np.where(temp < 0.0, 1.6, 1.0) * diffusivity * (dt / dz**2)
        lower, diag, upper = -r, 1 + 2 * r, -r
        diag[-1] -= r[-1]
        rhs = temp.copy()
        rhs[0] += r[0] * air
        temp[:] = solve_tridiagonal(lower, diag, upper, rhs)
    return temp


def gauss_seidel(phi, charge, electrode, omega=1.8, tol=1e-4, max_sweeps=200):
    """Over-relaxed Gauss-Seidel solve of Poisson's equation around fixed electrodes."""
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


def ldl_solve(a, b, min_pivot=1e-8):
    """Solve a symmetric system by LDL^T factorisation with a floor on the pivots."""
    n = len(b)
    low, d = np.eye(n), np.zeros(n)
    for j in range(n):
        w = low[j, :j] * d[:j]
        d[j] = max(a[j, j] - np.dot(low[j, :j], w), min_pivot)
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ w) / d[j]
    x = b.copy()
    for i in range(1, n):
        x[i] -= low[i, :i] @ x[:i]
    x /= d
    for i in reversed(range(n - 1)):
        x[i] -= low[i + 1 :, i] @ x[i + 1 :]
    return x, low, d


def dynamic_time_warp_args(scale=1.0):
    rng = np.random.default_rng(401)
    n = int(600 * scale**0.5)
    t = np.linspace(0, 1, n)
    a = np.sin(20 * t) + rng.normal(0, 0.1, n)
    b = np.sin(20 * t**1.2) + rng.normal(0, 0.1, n)
    return a, b, n // 5


def soil_columns_args(scale=1.0):
    rng = np.random.default_rng(402)
    shape = (60, max(3, int(256 * scale)))
    surface = 1 + 8 * np.sin(2 * np.pi * np.arange(min(192, 4 + int(1920 * scale))) / 48)
    return rng.normal(3, 1, shape), rng.uniform(3e-7, 9e-7, shape), surface


def gauss_seidel_args(scale=1.0):
    rng = np.random.default_rng(403)
    n = max(8, int(48 * scale**0.5))
    phi, electrode = np.zeros((n, n)), np.zeros((n, n), dtype=bool)
    for row, volts in ((n // 3, 1.0), (2 * n // 3, -1.0)):
        electrode[row, n // 4 : 3 * n // 4] = True
        phi[row, n // 4 : 3 * n // 4] = volts
    return phi, rng.normal(0, 0.01, (n, n)), electrode


def ldl_solve_args(scale=1.0):
    rng = np.random.default_rng(404)
    n = int(1100 * scale**0.5)
    x, y = rng.random((2, n))
    covariance = np.exp(-np.hypot(x[:, None] - x, y[:, None] - y) / 0.2) + 0.1 * np.eye(n)
    return covariance, rng.normal(size=n)


WORKLOADS = [
    (dynamic_time_warp, dynamic_time_warp_args, 1e-12),
    (soil_columns, soil_columns_args, 1e-10),
    (gauss_seidel, gauss_seidel_args, 1e-10),
    (ldl_solve, ldl_solve_args, 1e-9),
]
