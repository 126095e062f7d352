"""Times compiled code when its threads do not have the cores to themselves.

A figure is the mean time of a call over that of one thread under the same load.
"""

import argparse
import contextlib
import functools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import numfuse
from benchmarks.report import format_table


def formula(x: Any) -> Any:
    return x * x + 2 * x


def product(a: Any, x: Any) -> Any:
    return a @ x


def relax(u: Any) -> None:
    for _ in range(50):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u /= u.max()


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"]))
            stack.callback(process.kill)
        yield


def mean_time(call: Callable[[], Any], threads: int, budget_s: float) -> float:
    numfuse.set_num_threads(threads)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < budget_s:
        call()
        calls += 1
    return elapsed / calls


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.contention", description=__doc__)
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each timing")
    budget_s = parser.parse_args(argv).budget
    cores, random = numfuse.get_num_threads(), np.random.default_rng(0).random
    loads = {
        "alone": (cores, 0),
        "4x threads": (4 * cores, 0),
        "one busy process": (cores, 1),
        "all cores busy": (cores, cores),
    }
    rows = [["", *loads]]
    cases: list[tuple[Callable[..., Any], tuple[Any, ...]]] = [
        (formula, (random(100_000),)),
        (product, (random((1000, 1000)), random(1000))),
        (relax, (random((200, 200)),)),
    ]
    for function, arguments in cases:
        call = functools.partial(numfuse.jit(function, strict=True), *arguments)
        call()
        rows.append([function.__name__])
        for threads, busy in loads.values():
            with busy_processes(busy):
                many, one = (mean_time(call, n, budget_s) for n in (threads, 1))
            rows[-1].append(f"{many / one:.2f}")
    print(format_table(rows))


if __name__ == "__main__":
    main()
