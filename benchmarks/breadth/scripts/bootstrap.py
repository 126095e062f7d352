"""Functions that draw random numbers: the spread of a regression's slope."""

import sys

import numpy as np


def slope(x, y):
    dx = x - x.mean()
    return (dx * (y - y.mean())).sum() / (dx**2).sum()


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = 2 * x + rng.normal(size=1000)
    slopes = []
    for _ in range(int(sys.argv[1])):
        chosen = rng.integers(0, len(x), len(x))
        slopes.append(slope(x[chosen], y[chosen]))
    print(*np.percentile(slopes, [2.5, 97.5]))


main()
