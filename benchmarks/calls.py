"""Times single NumPy calls under numfuse, from a few elements to ten million, and its dispatch.

A ratio is NumPy's time over numfuse's, for the same one-line function. Every result is checked,
and the exit status is 1 if one is wrong or does not compile.
"""

import argparse
import importlib.util
import json
import math
import os
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checking import mismatch
from benchmarks.isolation import BLAS_OVERRIDES, BLAS_SPIN_S, run_python
from benchmarks.report import format_mean, format_table
from benchmarks.single_calls import CALLS, LAYOUTS, Call, multiply_add, operands

SIZES = (8, 100, 1000, 10**4, 10**5, 10**6, 10**7)
RTOL = {"float32": 1e-4, "float64": 1e-11}  # Leaves room for sums in another order.
ROUNDS = 5  # Batches of calls that share one time budget; the best batch counts.


@dataclass(frozen=True)
class Timing:
    call: str
    layout: str
    size: int
    numpy_s: float | None = None
    numfuse_s: float | None = None
    problem: str = ""

    @property
    def speedup(self) -> float | None:
        return self.numpy_s / self.numfuse_s if self.numpy_s and self.numfuse_s else None


def seconds_per_call(
    function: Callable[..., Any], arguments: tuple[Any, ...], budget_s: float
) -> float:
    # Named arguments, because unpacking a tuple would add to a call of 100 ns.
    names = {f"a{k}": argument for k, argument in enumerate(arguments)}
    timer = timeit.Timer(f"f({', '.join(names)})", globals={"f": function, **names})
    number = 1
    while (seconds := timer.timeit(number)) < budget_s / ROUNDS / 2:
        number *= 2
    return min(seconds, *timer.repeat(ROUNDS - 1, number)) / number


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    import numfuse

    return numfuse.jit(function, strict=True)


def time_call(call: Call, layout: str, size: int, dtype: str, budget_s: float) -> Timing:
    case = (call.name, layout, size)
    arguments = operands(call, layout, size, dtype)
    want = call.function(*arguments)
    try:
        ours = compiled(call.function)
        problem = mismatch(ours(*arguments), want, RTOL[dtype])
    except Exception as error:  # One call that does not compile should not hide the others.
        problem = " ".join(f"{type(error).__name__}: {error}".split())
    if problem:
        return Timing(*case, problem=problem)
    start, cpu_start = time.perf_counter(), time.process_time()
    numpy_s = seconds_per_call(call.function, arguments, budget_s)
    if time.process_time() - cpu_start > 1.2 * (time.perf_counter() - start):  # It used threads.
        time.sleep(BLAS_SPIN_S)
    return Timing(*case, numpy_s, seconds_per_call(ours, arguments, budget_s))


def time_dispatch(budget_s: float) -> dict[str, float | None]:
    """Seconds for a cached `a * b + c` on 8 elements under each tool; None if it is absent."""
    arguments = tuple(np.random.default_rng(k).random(8) for k in range(3))
    functions = {"numpy": multiply_add, "numfuse": compiled(multiply_add)}
    if importlib.util.find_spec("numba"):
        functions["numba"] = importlib.import_module("numba").njit(multiply_add)
    times: dict[str, float | None] = dict.fromkeys(("numpy", "numfuse", "numba"))
    for tool, function in functions.items():
        if problem := mismatch(function(*arguments), multiply_add(*arguments), rtol=0.0):
            raise ArithmeticError(f"a * b + c under {tool}: {problem}")
        times[tool] = seconds_per_call(function, arguments, budget_s)
    return times


def _cell(timing: Timing) -> str:
    if timing.numpy_s is None:
        return "FAILED"
    return f"{1e6 * timing.numpy_s:.2f} {format_mean([timing.speedup]):>7}"


def format_timings(timings: list[Timing]) -> str:
    sizes = list(dict.fromkeys(timing.size for timing in timings))
    rows: dict[str, list[str]] = {}
    for timing in timings:
        rows.setdefault(f"{timing.call}, {timing.layout}", []).append(_cell(timing))
    means = [format_mean([t.speedup for t in timings if t.size == size]) for size in sizes]
    table = [
        ["NumPy's microseconds, speed-up", *(f"{size:,}" for size in sizes)],
        *([label, *cells] for label, cells in rows.items()),
        ["geometric mean", *means],
    ]
    problems = [f"{t.call}, {t.layout}, {t.size}: {t.problem}" for t in timings if t.problem]
    return "\n".join([format_table(table), *problems])


def format_dispatch(times: dict[str, float | None]) -> str:
    cells = (f"{tool} {1e9 * s:.0f} ns" if s else f"{tool} absent" for tool, s in times.items())
    return f"Cached a * b + c on 8 elements: {', '.join(cells)}"


def positive_size(text: str) -> int:
    """Reads 1000 or 1e3."""
    if not 1 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"a size is a number of elements, at least 1, not {text}")
    return int(float(text))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="*", choices=CALLS, default=CALLS, help="with no names, only the dispatch")
    add("--sizes", nargs="+", type=positive_size, default=SIZES, help="elements per operand")
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    add("--dtype", choices=RTOL, default="float64")
    add("--budget", type=float, default=0.1, help="seconds of calls per cell and tool")
    add("--json", type=Path, help="also write the measurements to this file")
    options = parser.parse_args(argv)
    timings = [
        time_call(CALLS[name], layout, size, options.dtype, options.budget)
        for name in options.only
        for layout in options.layouts
        for size in options.sizes
    ]
    if timings:
        print(format_timings(timings))
    dispatch = time_dispatch(options.budget)
    print(format_dispatch(dispatch))
    if options.json:
        record = {"dtype": options.dtype, "calls": list(map(asdict, timings)), "dispatch": dispatch}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return int(any(timing.problem for timing in timings))


if __name__ == "__main__":
    if os.environ.keys() & BLAS_OVERRIDES:  # OpenBLAS has read them already, so start again.
        sys.exit(run_python("-m", "benchmarks.calls", *sys.argv[1:]).returncode)
    sys.exit(main())
