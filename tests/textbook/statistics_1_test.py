"""Model-written statistics functions in the style of textbooks and scripts."""

from collections import namedtuple

import numpy as np
import scipy.special as sp

from tests.support.textbook import Cases

case = Cases()
Fit = namedtuple("Fit", "coef stderr r2")


@case(lambda r, n: (r.normal(size=n), np.median, 20, r))
def bootstrap_interval(data, statistic, n_boot, rng):
    stats = [statistic(rng.choice(data, size=len(data), replace=True)) for _ in range(n_boot)]
    lower, upper = np.percentile(stats, [2.5, 97.5])
    return lower, upper


@case(lambda r, n: (r.normal(size=n), r.normal(1, 2, size=n + 3)))
def welch_t_test(a, b):
    va, vb = a.var(ddof=1) / a.size, b.var(ddof=1) / b.size
    t = (a.mean() - b.mean()) / np.sqrt(va + vb)
    df = (va + vb) ** 2 / (va**2 / (a.size - 1) + vb**2 / (b.size - 1))
    return t, sp.betainc(df / 2, 0.5, df / (df + t * t))


@case(lambda r, n: (r.normal(size=(n, 2)), r.normal(size=n)))
def least_squares(X, y):
    A = np.c_[np.ones(len(X)), X]
    beta, *_ = np.linalg.lstsq(A, y, rcond=None)
    resid = y - A @ beta
    s2 = resid @ resid / (A.shape[0] - A.shape[1])
    se = np.sqrt(np.diag(s2 * np.linalg.inv(A.T @ A)))
    return Fit(coef=beta, stderr=se, r2=1 - resid.var() / y.var())


@case(lambda r, n: (r.normal(size=n), np.linspace(-3, 3, 30)))
def kernel_density(samples, grid, bandwidth=None):
    if bandwidth is None:
        iqr = np.subtract(*np.percentile(samples, [75, 25]))
        bandwidth = 0.9 * min(np.std(samples), iqr / 1.34) * len(samples) ** (-1 / 5)
    u = np.subtract.outer(grid, samples) / bandwidth
    return np.exp(-0.5 * u**2).mean(1) / (bandwidth * np.sqrt(2 * np.pi))


@case(lambda r, n: (r.normal(size=10), 3 * n))
def metropolis_posterior(data, n_samples):
    np.random.seed(0)

    def log_post(mu):
        return -0.5 * np.sum((data - mu) ** 2) - mu**2 / 200

    chain = [0.0]
    accepted = 0
    for _ in range(n_samples):
        proposal = chain[-1] + np.random.normal(0, 0.5)
        if np.log(np.random.rand()) < log_post(proposal) - log_post(chain[-1]):
            chain.append(proposal)
            accepted += 1
        else:
            chain.append(chain[-1])
    return np.array(chain[n_samples // 5 :]), accepted / n_samples


@case(lambda r, n: (r.integers(1, 9, 2 * n).astype(float), r.random(2 * n) < 0.7))
def kaplan_meier(durations, observed):
    times = np.unique(durations[observed])
    survival, s = [], 1
    for t in times:
        at_risk = np.sum(durations >= t)
        deaths = np.sum((durations == t) & observed)
        s *= 1 - deaths / at_risk
        survival.append(s)
    return times, np.array(survival)


@case(lambda r, n: (r.normal(size=n), r.normal(size=n)))
def spearman_and_ks(x, y):
    rank = lambda v: v.argsort().argsort() + 1  # noqa: E731
    rho = np.corrcoef(rank(x), rank(y))[0, 1]
    pooled = np.concatenate([x, y])
    cdfs = [np.searchsorted(np.sort(v), pooled, side="right") / len(v) for v in (x, y)]
    return rho, np.max(np.abs(cdfs[0] - cdfs[1]))


@case(lambda r, n: (r.normal(size=n), r.normal(size=n + 1), r.normal(1, 1, size=n)))
def one_way_anova(*groups):
    everything = np.hstack(groups)
    k, N = len(groups), everything.size
    between = sum(len(g) * (np.mean(g) - everything.mean()) ** 2 for g in groups)
    within = sum(((g - np.mean(g)) ** 2).sum() for g in groups)
    F = (between / (k - 1)) / (within / (N - k))
    return F, sp.fdtrc(k - 1, N - k, F)


@case(lambda r, n: (np.r_[r.normal(-2, 1, n), r.normal(2, 1, n)], 2, 5))
def gaussian_mixture_em(x, k, iterations):
    mu = np.quantile(x, np.linspace(0.2, 0.8, k))
    var = np.full(k, x.var())
    weights = np.ones(k) / k
    for _ in range(iterations):
        logp = np.log(weights) - 0.5 * (np.log(2 * np.pi * var) + (x[:, None] - mu) ** 2 / var)
        resp = np.exp(logp - sp.logsumexp(logp, axis=1, keepdims=True))
        nk = resp.sum(axis=0)
        mu = resp.T @ x / nk
        var = np.sum(resp * (x[:, None] - mu) ** 2, axis=0) / nk
        weights = nk / len(x)
    return weights, mu, var


@case(lambda r, n: (r.random(n) ** 3,))
def benjamini_hochberg(pvalues, alpha=0.05):
    p = np.asarray(pvalues, dtype=float)
    if p.ndim != 1 or np.any((p < 0) | (p > 1)):
        raise ValueError("expected a vector of probabilities")
    order = np.argsort(p)
    scaled = p[order] * len(p) / np.arange(1, len(p) + 1)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return adjusted, np.flatnonzero(adjusted < alpha).tolist()


test_function = case.test()
