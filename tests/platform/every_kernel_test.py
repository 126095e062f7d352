"""A kernel of every kind, in few compilations, so that an emulator can afford them too.

tools/aarch64.py runs this file on AArch64.
"""

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from

RANDOM = np.random.default_rng(0)
REAL = RANDOM.normal(size=203) * 3
SPECIAL = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-310, 1e308, -800, 0.5, 2.5, 1e22])
GRID = RANDOM.normal(size=(67, 45))
WHOLE = RANDOM.integers(-100, 100, 203)
COMPLEX = REAL + 1j * REAL[::-1]
MATHS = (
    "return np.exp(x), np.expm1(x), np.log(x), np.log1p(x), np.sin(x), np.cos(x), np.tanh(x), "
    "np.arctan2(x, x[::-1]), x ** x[::-1], np.arcsinh(x)"
)
EXACT = (
    "y = x[::-1]|return x * y + x, x / y, np.sqrt(x), np.rint(x), np.floor(x), np.sign(x), "
    "np.maximum(x, y), np.fmin(x, y), x < y, x != y, np.where(x > y, x, -y), x % y, np.isnan(x)"
)
INTEGERS = "y = x[::-1]|return x * y, x // y, x % y, x >> y, x << y, abs(x), x.sum(), x / 3"
# Lines, parted by `|`; the argument; the relative tolerance.
CASES = {
    "maths": (MATHS, np.r_[REAL, SPECIAL], 1e-14),
    "maths in float32": (MATHS, np.float32(np.r_[REAL, SPECIAL[:7]]), 2e-6),
    "exact": (EXACT, np.r_[SPECIAL, REAL, SPECIAL], 0),
    "bytes": (INTEGERS, WHOLE.astype(np.int8), 0),
    "words": (INTEGERS, np.r_[WHOLE, 0, -1, -(2**63)], 0),
    "casts": ("return [(x * x).astype(t) for t in ('u1', 'i4', 'u8', 'f2', 'f4', '?')]", REAL, 0),
    "halves": ("return x * x + x, x.max()", np.float16(REAL), 0),
    "complex": (
        "return x * x[::-1], 1 / x, abs(x), np.exp(x), x**0.5, x.sum()",
        COMPLEX,
        1e-13,
    ),
    "reductions": (
        "return x.sum(), x.std(0), x.max(1), x.argmin(), (x > 2).any(1), x[x > 0].mean()",
        GRID,
        1e-12,
    ),
    "threads": ("y = np.sqrt(x) / x|return y[1:].sum(), y", np.arange(3e5), 1e-12),
    "stencil": (
        "for _ in range(9):| x[1:-1, 1:-1] = (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:]) / 3",
        GRID,
        0,
    ),
    "products": ("return x @ x.T, x @ x[0], x[:3, :3] @ x[:3, :3]", abs(GRID), 1e-13),
    "scatter and gather": ("return np.bincount(x + 100), x[x], x[x > 3], x.cumsum()", WHOLE, 0),
    "routines": ("return np.sort(x), np.fft.fft(x), np.linalg.inv(x[:45])", GRID, 1e-9),
    "recurrence": (
        "n = 0|for v in x:| z = 0j| while abs(z) < 2 and n % 50 < 49:|  z = z * z + v|  n += 1"
        "| n += 1|return n",
        COMPLEX / 4,
        0,
    ),
    "error": ("for i in range(len(x)):| x[i] = x[x[i] * 3]", WHOLE, 0),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_warnings_are_numpys(name):
    lines, x, rtol = CASES[name]
    function = function_from(["x"], lines.split("|"))
    twin = nf.jit(function, strict=True)
    assert_same(function, x, rtol=rtol, wrap=lambda _: twin)
    assert twin.stats().compiled_calls == 1


def test_each_flag_is_raised_only_where_numpy_raises_it():
    def function(x):
        return np.log(x), np.exp(x), x[x > 0].max(), np.minimum(x, 1), x < 1

    twin = nf.jit(function, strict=True)
    for odd in (1.0, 0.0, -1.0, 1e300, np.nan, np.inf):
        assert_same(function, np.r_[abs(REAL), odd], rtol=1e-14, wrap=lambda _: twin)
    assert twin.stats().compiled_calls == 6
