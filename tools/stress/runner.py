"""Runs stress scenarios, each in a process of its own with a cap on time and memory."""

import argparse
import functools
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterator

from tools.stress import concurrency, growth, interrupts, memory

SCENARIOS: dict[str, Callable[..., Iterator[str]]] = {
    "calls": memory.calls,
    "functions": memory.functions,
    "allocations": memory.allocations,
    "threads": concurrency.threads,
    "forks": concurrency.forks,
    "exits": concurrency.exits,
    "interrupts": interrupts.interrupts,
    **{f"growth-{shape}": functools.partial(growth.growth, shape) for shape in growth.SHAPES},
}


def _run(name: str, size: int | None, gibibytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (gibibytes << 30,) * 2)
    for line in SCENARIOS[name](*([size] if size else [])):
        print(f"  {line}", flush=True)


def passes(name: str, size: int | None = None, seconds: float = 600, gibibytes: int = 8) -> bool:
    process = multiprocessing.get_context("spawn").Process(
        target=_run, args=(name, size, gibibytes)
    )
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    return process.exitcode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=", ".join(SCENARIOS))
    parser.add_argument("names", nargs="*", default=[""], help="how the scenarios' names begin")
    parser.add_argument("--size", type=int, help="in place of each scenario's full size")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--gibibytes", type=int, default=8)
    options, failed = parser.parse_args(), []
    os.environ["NUMFUSE_CACHE_DIR"] = ""
    chosen = [name for name in SCENARIOS if name.startswith(tuple(options.names))]
    if not chosen:
        parser.error("no scenario has such a name")
    for name in chosen:
        print(name, flush=True)
        if not passes(name, options.size, options.seconds, options.gibibytes):
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
