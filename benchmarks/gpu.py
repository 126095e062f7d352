"""Times programs on an NVIDIA GPU under numfuse, CuPy and JAX, and checks them against NumPy.

Arguments start on the GPU and results stay there. numfuse gets the unmodified function, CuPy the
same with `np` bound to it, and JAX a hand-written port. A time is the best steady call, until the
GPU is idle. Then come kernels that only move memory, as shares of the bandwidth of CuPy's copy.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.checking import leaves, mismatch
from benchmarks.measure import time_calls
from benchmarks.programs import Program, select_programs

TOOLS = ("numfuse", "cupy", "jax")


def _smooth(x: Any) -> Any:
    return 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


# Each with the number of times that it must move the bytes of its argument.
MEMORY_BOUND: dict[str, tuple[Callable[[Any], Any], int]] = {
    "scale": (lambda x: 2 * x + 1, 2),
    "transpose": (lambda x: x.T.copy(), 2),
    "stencil": (_smooth, 2),
    "sum": (lambda x: x.sum(), 1),
    "row sums": (lambda x: x.sum(axis=1), 1),
    "column sums": (lambda x: x.sum(axis=0), 1),
    "centred rows": (lambda x: x - x.mean(axis=1, keepdims=True), 2),
}


def under_cupy(function: Callable[..., Any], cupy: Any) -> Callable[..., Any]:
    """The function in a copy of its module, whose `np` and constant arrays are CuPy's."""
    spec = importlib.util.find_spec(function.__module__)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    names = vars(module)
    names |= {k: cupy.asarray(v) for k, v in names.items() if isinstance(v, np.ndarray)}
    names["np"] = cupy
    return names[function.__name__]


def best_time(
    function: Callable[..., Any], arguments: Any, tool: str, budget_s: float
) -> tuple[float, list[Any]]:
    """The seconds of a steady call, and its results on the host."""
    import cupy

    library, wait = cupy, lambda result: (cupy.cuda.runtime.deviceSynchronize(), result)[1]
    if tool == "jax":
        import jax

        library, wait = jax.numpy, jax.block_until_ready
    moved = [library.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]

    def fresh() -> Any:
        return wait([x.copy() if isinstance(x, library.ndarray) else x for x in moved])

    times, _, last = time_calls(lambda *args: wait(function(*args)), fresh, budget_s)
    if tool == "numfuse" and function.stats().fallback_calls:
        raise RuntimeError("a call ran in NumPy")
    results = [x.get() if isinstance(x, cupy.ndarray) else np.asarray(x) for x in leaves(last)]
    return min(times[1:]), results


def time_program(program: Program, scale: float, budget_s: float) -> dict[str, float | str]:
    """For each tool, its seconds or what went wrong."""
    import cupy

    arguments, want = (
        program.make_arguments(scale),
        program.function(*program.make_arguments(scale)),
    )
    makers = {
        "numfuse": lambda: nf.jit(program.function, strict=True, device="cuda"),
        "cupy": lambda: under_cupy(program.function, cupy),
        "jax": lambda: program.port("jax"),
    }
    row: dict[str, float | str] = {}
    for tool in TOOLS:
        try:
            seconds, got = best_time(makers[tool](), arguments, tool, budget_s)
            row[tool] = mismatch(got, want, program.rtol) or seconds
        except Exception as error:
            row[tool] = f"{type(error).__name__}: {error}"[:100]
        cupy.get_default_memory_pool().free_all_blocks()
    return row


def _some_rows(x: Any) -> Any:
    """Comparing the whole of a matrix would take ten times its memory."""
    return x[::61] if x.ndim == 2 else x


def bandwidth_shares(side: int, budget_s: float) -> dict[str, float | str]:
    x = np.random.default_rng(0).random((side, side), np.float32)
    copying, _ = best_time(lambda x: x.copy(), [x], "cupy", budget_s)
    shares: dict[str, float | str] = {}
    for name, (function, passes) in MEMORY_BOUND.items():
        jitted = nf.jit(function, strict=True, device="cuda")
        seconds, (got,) = best_time(jitted, [x], "numfuse", budget_s)
        difference = mismatch(_some_rows(got), _some_rows(function(x)), 1e-4)
        shares[name] = difference or passes / seconds / (2 / copying)
    return shares


def _cell(value: float | str, scale: float, unit: str) -> str:
    return value if isinstance(value, str) else f"{value * scale:9.2f} {unit}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--only", default="fused,reduce,stencil", help="programs or families")
    add("--scale", type=float, default=40, help="of the work; 1 takes about 100 ms in NumPy")
    add("--side", type=int, default=2**15, help="of the float32 matrix that is only moved")
    add("--budget", type=float, default=0.5, help="seconds of steady calls for each time")
    add("--json", type=Path, help="also write the measurements to this file")
    options = parser.parse_args(argv)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    rows: dict[str, dict[str, float | str]] = {}
    shares: dict[str, float | str] = {}

    def save() -> None:
        """After each program, so that a run that is cut short keeps what it has measured."""
        if options.json:
            record = {"scale": options.scale, "seconds": rows, "bandwidth": shares}
            options.json.write_text(json.dumps(record, indent=1) + "\n")

    print(f"{'':20}", *(f"{tool:>12}" for tool in TOOLS))
    for program in select_programs(options.only.split(",")):
        rows[program.name] = row = time_program(program, options.scale, options.budget)
        print(f"{program.name:20}", *(_cell(row[tool], 1e3, "ms") for tool in TOOLS), flush=True)
        save()
    for peer in TOOLS[1:]:
        pairs = [(row[peer], row["numfuse"]) for row in rows.values()]
        ratios = [a / b for a, b in pairs if isinstance(a, float) and isinstance(b, float)]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"{mean:.2f} times as fast as {peer}, over {len(ratios)} of {len(rows)} programs")
    shares |= bandwidth_shares(options.side, options.budget)
    for name, share in shares.items():
        print(f"{name:20}", _cell(share, 100, "% of the bandwidth of a copy"))
    save()
    ours = [*(row["numfuse"] for row in rows.values()), *shares.values()]
    return int(any(isinstance(value, str) for value in ours))


if __name__ == "__main__":
    sys.exit(main())
