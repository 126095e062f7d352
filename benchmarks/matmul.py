"""Times matrix products, alone and with elementwise work around them, against NumPy.

A ratio is NumPy's time over numfuse's. Every result is checked, and the exit status is 1 if one is
wrong.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import numfuse
from benchmarks.calls import seconds_per_call
from benchmarks.checking import mismatch
from benchmarks.isolation import BLAS_SPIN_S


class Case(NamedTuple):
    group: str
    function: Callable[..., Any]
    dtype: str
    shapes: tuple[tuple[int, ...], ...]


def nn(a: Any, b: Any) -> Any:
    return a @ b


def nt(a: Any, b: Any) -> Any:
    return a @ b.T


def tn(a: Any, b: Any) -> Any:
    return a.T @ b


def tt(a: Any, b: Any) -> Any:
    return a.T @ b.T


def gram(x: Any) -> Any:
    return x.T @ x


def layer(x: Any, w: Any, b: Any) -> Any:
    return np.maximum(x @ w + b, 0)


def update(a: Any, b: Any, c: Any) -> Any:
    c[:] = 1.5 * a @ b + 0.5 * c
    return c


def descend(x: Any, d: Any, w: Any) -> Any:
    w -= 1e-3 * (x.T @ d)
    return w


def cases() -> Iterator[Case]:
    for dtype in "fd":
        for function in (nn, nt, tn, tt):
            yield Case("large", function, dtype, ((1024, 1024),) * 2)
        for n in (200, 500, 1500):
            yield Case("large", nn, dtype, ((n, n),) * 2)
        for shape in ((1000, 1000), (300, 300), (20_000, 200), (200_000, 16)):
            yield Case("gram", gram, dtype, (shape,))
        for m, k, n in ((100_000, 32, 32), (5000, 1000, 10), (16, 1000, 10_000), (2000, 16, 2000)):
            yield Case("skinny", nn, dtype, ((m, k), (k, n)))
        yield Case("skinny", tn, dtype, ((100_000, 40), (100_000, 24)))
        yield Case("skinny", tn, dtype, ((2048, 2048), (2048, 16)))
        yield Case("skinny", nt, dtype, ((16, 2000), (3000, 2000)))
        yield Case("skinny", nt, dtype, ((24, 100_000), (24, 100_000)))
        for n in (4, 8, 16, 32, 50, 64):
            yield Case("small", nn, dtype, ((n, n),) * 2)
        for m, k, n in ((32, 32, 32), (128, 64, 256), (4096, 64, 128), (500, 500, 500)):
            yield Case("fused", layer, dtype, ((m, k), (k, n), (n,)))
            yield Case("fused", update, dtype, ((m, k), (k, n), (m, n)))
            yield Case("fused", descend, dtype, ((m, k), (m, n), (k, n)))
    for dtype in "fdD":
        for n in (3, 4, 6, 8, 12, 16, 32, 64):
            yield Case("batched", nn, dtype, ((2**17 // n**2, n, n),) * 2)


def operands(case: Case, extra: int = 0) -> list[Any]:
    random = np.random.default_rng(0)
    parts = [random.random((2, *(n + extra for n in shape))) for shape in case.shapes]
    return [(x[0] + 1j * x[1] if case.dtype in "FD" else x[0]).astype(case.dtype) for x in parts]


def report(case: Case, varying: bool, budget_s: float) -> bool:
    """Prints a row of the table, and tells whether the result was right."""
    ours, arguments = numfuse.jit(case.function, strict=True), operands(case)
    for extra in (1, 2, 3) if varying else ():
        ours(*operands(case, extra))
    copies, start = copy.deepcopy(arguments), time.perf_counter()
    got = ours(*copies)
    first_s = time.perf_counter() - start
    ours_s = seconds_per_call(ours, tuple(copy.deepcopy(arguments)), budget_s)
    want = case.function(*copy.deepcopy(arguments))
    numpy_s = seconds_per_call(case.function, tuple(arguments), budget_s)
    problem = mismatch(got, want, 1e-4 if case.dtype in "fF" else 1e-11)
    time.sleep(BLAS_SPIN_S)
    shapes = " ".join("x".join(map(str, shape)) for shape in case.shapes[:2])
    print(
        f"{case.group:8}{case.function.__name__:8}{np.dtype(case.dtype).name:11}{shapes:22}"
        f"{numpy_s * 1e6:11.2f}{ours_s * 1e6:11.2f}{numpy_s / ours_s:7.2f}{first_s * 1e3:10.0f}",
        problem,
        flush=True,
    )
    return not problem


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    groups = sorted({case.group for case in cases()})
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--dtypes", default="fdD", help="as NumPy's characters")
    parser.add_argument("--varying", action="store_true", help="make the sizes run-time arguments")
    parser.add_argument("--budget", type=float, default=0.05, help="seconds for each timing")
    options = parser.parse_args()
    print(f"{'':49}{'NumPy us':>11}{'numfuse us':>11}{'ratio':>7}{'first ms':>10}")
    chosen = [c for c in cases() if c.group in options.only and c.dtype in options.dtypes]
    right = [report(case, options.varying, options.budget) for case in chosen]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
