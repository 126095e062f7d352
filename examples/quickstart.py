"""Simulates a reaction-diffusion pattern with and without numfuse, and compares the two."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import numfuse as nf

Grid = NDArray[np.float64]


def laplacian(a: Grid) -> Grid:
    return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * a[1:-1, 1:-1]


def react(u: Grid, v: Grid, steps: int, feed: float = 0.035, kill: float = 0.06) -> Grid:
    """The Gray-Scott model, advanced in place."""
    for _ in range(steps):
        a, b = u[1:-1, 1:-1], v[1:-1, 1:-1]
        reaction = a * b * b
        du = 0.16 * laplacian(u) - reaction + feed * (1 - a)
        dv = 0.08 * laplacian(v) + reaction - (feed + kill) * b
        a += du
        b += dv
    return v


def timed(function: Callable[[Grid, Grid, int], Grid]) -> tuple[float, Grid]:
    u, v = np.ones((300, 300)), np.full((300, 300), 1e-3)
    v[130:170, 130:170] = 0.25
    start = time.perf_counter()
    result = function(u, v, 300)
    return time.perf_counter() - start, result


def main() -> None:
    fast = nf.jit(react, strict=True)
    first, _ = timed(fast)
    (plain, expected), (compiled, result) = (
        min((timed(f) for _ in range(3)), key=lambda run: run[0]) for f in (react, fast)
    )
    np.testing.assert_array_equal(result, expected)
    print(f"NumPy    {1e3 * plain:7.1f} ms")
    print(f"numfuse  {1e3 * compiled:7.1f} ms  (first call, with compiling: {1e3 * first:.0f} ms)")
    print(f"{plain / compiled:.1f}x faster, and all {result.size:,} results are identical.")


if __name__ == "__main__":
    main()
