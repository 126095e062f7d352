"""Model-written finance functions in the style of textbooks and scripts."""

import math

import numpy as np
from scipy.special import ndtr
from scipy.stats import norm

from tests.support.textbook import Cases

case = Cases()


@case(lambda r, n: (80 + 40 * r.random(n), 100, 1.0, 0.03, 0.2, "put"))
def black_scholes_greeks(S, K, T, r, sigma, kind="call"):
    d1 = (np.log(S / K) + (r + sigma**2 / 2) * T) / (sigma * np.sqrt(T))
    d2 = d1 - sigma * np.sqrt(T)
    if kind.lower() == "call":
        price = S * norm.cdf(d1) - K * np.exp(-r * T) * norm.cdf(d2)
    elif kind.lower() == "put":
        price = K * np.exp(-r * T) * norm.cdf(-d2) - S * norm.cdf(-d1)
    else:
        raise ValueError("kind must be call or put")
    return {"price": price, "gamma": norm.pdf(d1) / (S * sigma * np.sqrt(T))}


@case(lambda r, n: (100.0, 105.0, 1.0, 0.05, 0.3, n))
def american_put_tree(S0, K, T, r, sigma, N):
    dt = T / N
    u = math.exp(sigma * math.sqrt(dt))
    d = 1 / u
    p = (math.exp(r * dt) - d) / (u - d)
    V = np.maximum(K - S0 * u ** np.arange(N, -1, -1) * d ** np.arange(N + 1), 0)
    for i in reversed(range(N)):
        S = S0 * u ** np.arange(i, -1, -1) * d ** np.arange(i + 1)
        V = np.maximum(math.exp(-r * dt) * (p * V[:-1] + (1 - p) * V[1:]), K - S)
    return V[0]


@case(lambda r, n: (100.0, 100.0, 0.05, 0.2, 12, n))
def asian_call(S0, K, r, sigma, steps, paths, seed=42):
    rng = np.random.default_rng(seed)
    dt = 1 / steps
    Z = rng.standard_normal((paths, steps))
    Z = np.vstack([Z, -Z])
    S = S0 * np.exp(np.cumsum((r - 0.5 * sigma**2) * dt + sigma * np.sqrt(dt) * Z, axis=1))
    payoff = np.exp(-r) * np.maximum(S.mean(axis=1) - K, 0)
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(len(payoff))


@case(lambda r, n: (100 + r.normal(size=4 * n).cumsum() / 10,))
def performance_report(prices):
    returns = np.diff(prices) / prices[:-1]
    peak = np.maximum.accumulate(prices)
    drawdown = (prices - peak) / peak
    var = np.percentile(returns, 5)
    stats = {}
    stats["sharpe"] = np.sqrt(252) * returns.mean() / returns.std()
    stats["sortino"] = np.sqrt(252) * returns.mean() / returns[returns < 0].std()
    stats["max_drawdown"] = drawdown.min()
    stats["trough"] = int(drawdown.argmin())
    stats["cvar"] = round(float(returns[returns <= var].mean()), 6)
    return stats


@case(lambda r, n: (r.normal(0.01, 0.1, size=(3 * n, 4)), np.linspace(0, 0.02, 5)))
def efficient_frontier(returns, targets):
    mu = returns.mean(axis=0)
    cov = np.cov(returns, rowvar=False)
    ones = np.ones_like(mu)
    kkt = np.block(
        [[2 * cov, mu[:, None], ones[:, None]], [np.vstack([mu, ones]), np.zeros((2, 2))]]
    )
    risks = []
    for target in targets:
        w = np.linalg.solve(kkt, np.r_[np.zeros(len(mu)), target, 1])[:-2]
        risks.append(np.sqrt(w.T @ cov @ w))
    return risks


@case(lambda r, n: ([-100.0, 20.0, 30.0, 40.0, 50.0],))
def internal_rate_of_return(cashflows, lo=-0.9, hi=1.0):
    def npv(rate):
        return sum(cf / (1 + rate) ** t for t, cf in enumerate(cashflows))

    assert npv(lo) * npv(hi) < 0, "root is not bracketed"
    while hi - lo > 1e-10:
        mid = (lo + hi) / 2
        if npv(lo) * npv(mid) <= 0:
            hi = mid
        else:
            lo = mid
    return (lo + hi) / 2


@case(lambda r, n: (np.array([0.1, 0.1, 0.8]), r.normal(size=n)))
def garch_negative_log_likelihood(params, returns):
    omega, alpha, beta = params
    if omega <= 0 or alpha + beta >= 1:
        return np.inf
    sigma2 = np.empty_like(returns)
    sigma2[0] = np.var(returns)
    for t in range(1, returns.shape[0]):
        sigma2[t] = omega + alpha * returns[t - 1] ** 2 + beta * sigma2[t - 1]
    return 0.5 * np.sum(np.log(2 * np.pi) + np.log(sigma2) + returns**2 / sigma2)


@case(lambda r, n: (8 * n, 5, r))
def longstaff_schwartz(paths, steps, rng, K=40.0, r=0.06, sigma=0.2):
    dt = 1.0 / steps
    growth = rng.lognormal((r - sigma**2 / 2) * dt, sigma * dt**0.5, (steps, paths))
    S = 36.0 * np.cumprod(growth, axis=0)
    value = np.clip(K - S[-1], 0, None)
    for t in range(steps - 2, -1, -1):
        value *= np.exp(-r * dt)
        itm = np.where(S[t] < K)[0]
        coeffs = np.polyfit(S[t, itm], value[itm], 2)
        exercise = itm[K - S[t, itm] > np.polyval(coeffs, S[t, itm])]
        value[exercise] = K - S[t, exercise]
    return value.mean() * np.exp(-r * dt)


@case(lambda r, n: (100 + r.normal(size=3 * n).cumsum() / 10, 3, 6))
def crossover_backtest(close, fast, slow):
    def sma(x, w):
        out = np.full(x.shape, np.nan)
        out[w - 1 :] = np.convolve(x, np.ones(w) / w, mode="valid")
        return out

    signal = np.nan_to_num(np.sign(sma(close, fast) - sma(close, slow)))
    position = np.roll(signal, 1)
    position[0] = 0
    log_returns = np.diff(np.log(close), prepend=np.log(close[0]))
    return np.exp((position * log_returns).cumsum()), np.count_nonzero(np.diff(position))


class Option:
    def __init__(self, spot, strike, expiry, rate=0.02):
        self.spot, self.strike, self.expiry, self.rate = spot, strike, expiry, rate

    def d1(self, vol):
        drift = (self.rate + vol * vol / 2) * self.expiry
        return (math.log(self.spot / self.strike) + drift) / (vol * math.sqrt(self.expiry))

    def price(self, vol):
        d1 = self.d1(vol)
        discounted = self.strike * math.exp(-self.rate * self.expiry)
        return self.spot * ndtr(d1) - discounted * ndtr(d1 - vol * self.expiry**0.5)


@case(lambda r, n: (np.linspace(95, 105, n), np.linspace(12, 7, n)))
def volatility_smile(strikes, quotes):
    vols = np.zeros(len(strikes))
    for i, (strike, quote) in enumerate(zip(strikes, quotes, strict=True)):
        option = Option(100.0, strike, 1.0)
        vol = 0.3
        for _ in range(20):
            error = option.price(vol) - quote
            if abs(error) < 1e-9:
                break
            vol -= error / (100.0 * math.exp(-(option.d1(vol) ** 2) / 2) / math.sqrt(math.tau))
        vols[i] = vol
    return vols


test_function = case.test()
