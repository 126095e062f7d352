"""Finance: prices an American put by the least-squares Monte Carlo of Longstaff and Schwartz."""

from timeit import timeit

import numpy as np

import numfuse as nf


@nf.jit(strict=True)
def put_price(
    rng: np.random.Generator, spot: float, strike: float, rate: float, volatility: float
) -> float:
    """For one year, with 50 chances to exercise."""
    dates, paths = 50, 50_000
    dt = 1 / dates
    shocks = volatility * np.sqrt(dt) * rng.standard_normal((dates, paths))
    prices = spot * np.exp(np.cumsum((rate - volatility**2 / 2) * dt + shocks, axis=0))
    cash = np.maximum(strike - prices[-1], 0)
    for price in prices[-2::-1]:
        cash *= np.exp(-rate * dt)
        paying = price < strike
        x = price[paying] / strike
        basis = np.stack([np.ones_like(x), x, x * x])
        fit = np.linalg.solve(basis @ basis.T, basis @ cash[paying])
        now = strike - price[paying]
        cash[paying] = np.where(now > fit @ basis, now, cash[paying])
    return float(np.exp(-rate * dt) * cash.mean())


def main() -> None:
    def price(function=put_price) -> float:
        return function(np.random.default_rng(1), 36.0, 40.0, 0.06, 0.2)

    # Compiled code draws the very numbers that NumPy would.
    np.testing.assert_allclose(price(), price(put_price.__wrapped__), rtol=1e-9)
    plain, fast = (
        timeit(lambda f=f: price(f), number=1) for f in (put_price.__wrapped__, put_price)
    )
    print(f"The put is worth {price():.3f}, as in NumPy, {plain / fast:.1f}x sooner.")


if __name__ == "__main__":
    main()
