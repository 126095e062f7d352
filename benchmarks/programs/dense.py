"""Dense linear algebra written as Python loops over slices."""

import numpy as np


def cholesky_rows(a):
    """Lower Cholesky factor of a positive definite matrix, entry by entry."""
    n = len(a)
    low = np.zeros_like(a)
    for i in range(n):
        for j in range(i):
            low[i, j] = (a[i, j] - np.dot(low[i, :j], low[j, :j])) / low[j, j]
        low[i, i] = np.sqrt(a[i, i] - np.dot(low[i, :i], low[i, :i]))
    return low


def lu_pivoted(a):
    """Gaussian elimination in place, with partial pivoting; also gives the order of the rows."""
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, order


def back_substitution(upper, loads):
    """Solve an upper triangular system for each row of `loads`."""
    x = np.zeros_like(loads)
    for case in range(len(loads)):
        for i in range(len(upper) - 1, -1, -1):
            known = upper[i, i + 1 :] @ x[case, i + 1 :]
            x[case, i] = (loads[case, i] - known) / upper[i, i]
    return x


def triangular_update(low, b, scale):
    """b <- scale * L^T b in place, where L is the unit lower triangle of `low`."""
    rows, cols = b.shape
    for i in range(rows):
        for j in range(cols):
            b[i, j] += np.dot(low[i + 1 :, i], b[i + 1 :, j])
    b *= scale
    return b


def rank_k_update(gram, samples, forget, weight):
    """Blend the outer products of new samples into the lower triangle of a Gram matrix."""
    for i in range(len(gram)):
        gram[i, : i + 1] *= forget
        for k in range(samples.shape[1]):
            gram[i, : i + 1] += weight * samples[i, k] * samples[: i + 1, k]
    return gram


def column_covariance(data):
    """Sample covariance of the columns, one row and column of the result at a time."""
    n, m = data.shape
    centred = data - data.mean(axis=0)
    cov = np.empty((m, m))
    for i in range(m):
        cov[i, i:] = centred[:, i] @ centred[:, i:] / (n - 1)
        cov[i:, i] = cov[i, i:]
    return cov


def gram_schmidt(a):
    """QR factorisation by the modified Gram-Schmidt process."""
    n = a.shape[1]
    q, r = a.copy(), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(q[:, k])
        q[:, k] /= r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ q[:, j]
            q[:, j] -= r[k, j] * q[:, k]
    return q, r


def levinson_durbin(autocorrelation):
    """Autoregressive coefficients and prediction error from the Yule-Walker equations."""
    order = len(autocorrelation) - 1
    coeffs = np.zeros(order)
    error = autocorrelation[0]
    for k in range(order):
        reflection = (autocorrelation[k + 1] - coeffs[:k] @ autocorrelation[k:0:-1]) / error
        coeffs[:k] -= reflection * coeffs[:k][::-1]
        coeffs[k] = reflection
        error *= 1 - reflection**2
    return coeffs, error


def cholesky_rows_args(scale=1.0):
    n = int(420 * scale**0.5)
    t = np.sort(np.random.default_rng(701).random(n))
    return (np.exp(-np.abs(t[:, None] - t)) + 0.1 * np.eye(n),)


def lu_pivoted_args(scale=1.0):
    n = int(600 * scale ** (1 / 3))
    return (np.random.default_rng(702).normal(size=(n, n)),)


def back_substitution_args(scale=1.0):
    rng = np.random.default_rng(703)
    n, cases = int(1000 * scale**0.4), max(2, int(80 * scale**0.2))
    return np.triu(rng.normal(size=(n, n))) / n + np.eye(n), rng.normal(size=(cases, n))


def triangular_update_args(scale=1.0):
    rng = np.random.default_rng(704)
    n = int(260 * scale**0.45)
    return rng.normal(size=(n, n)), rng.normal(size=(n, n + n // 5)), 0.5


def rank_k_update_args(scale=1.0):
    rng = np.random.default_rng(705)
    n = int(260 * scale**0.45)
    return rng.normal(size=(n, n)), rng.normal(size=(n, 3 * n // 4)), 0.9, 0.1


def column_covariance_args(scale=1.0):
    m = int(900 * scale**0.4)
    return (np.random.default_rng(706).normal(2, 1, (m + m // 3, m)),)


def gram_schmidt_args(scale=1.0):
    n = int(240 * scale**0.45)
    return (np.random.default_rng(707).normal(size=(2 * n, n)),)


def levinson_durbin_args(scale=1.0):
    lag = np.arange(int(9000 * scale**0.7))
    return ((1.0 + lag) ** -0.6,)


WORKLOADS = [
    (cholesky_rows, cholesky_rows_args, 1e-10),
    (lu_pivoted, lu_pivoted_args, 1e-9),
    (back_substitution, back_substitution_args, 1e-10),
    (triangular_update, triangular_update_args, 1e-10),
    (rank_k_update, rank_k_update_args, 1e-10),
    (column_covariance, column_covariance_args, 1e-10),
    (gram_schmidt, gram_schmidt_args, 1e-10),
    (levinson_durbin, levinson_durbin_args, 1e-9),
]
