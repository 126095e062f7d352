"""What the Numba ports share. None uses fastmath, because numfuse does not by default."""

import os

import numpy as np
from numba import njit

# Setting NUMBA_CACHE_DIR saves minutes in later runs, whose first calls then compile nothing.
CACHE = "NUMBA_CACHE_DIR" in os.environ
# Without the "numpy" error model, every division is checked and its loop is not vectorised.
serial = njit(error_model="numpy", cache=CACHE)
parallel = njit(error_model="numpy", parallel=True, cache=CACHE)
inline = njit(error_model="numpy", inline="always")


@serial
def add_scaled(y, factor, x):
    """y += factor * x. Counting from zero spares the negative-index test, so this vectorises."""
    for i in range(len(y)):
        y[i] += factor * x[i]


@inline
def share(n, part, parts):
    """The indices, out of n, that one thread takes."""
    return range(n * np.int64(part) // parts, n * (np.int64(part) + 1) // parts)
