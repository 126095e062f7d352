"""Times one program under one tool. `measure` starts this module as a process of its own."""

import copy
import importlib.util
import json
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from benchmarks.checking import leaves, mismatch
from benchmarks.isolation import run_python
from benchmarks.programs import Program, select_programs

PEERS = ("numba", "jax")
TOOLS = ("numpy", "numfuse", *PEERS)
MIN_REPEATS = 5  # Steady calls, however short the time budget is;
LONG_S = 1.0  # but no more are needed once they have taken this long.


@dataclass(frozen=True)
class Measurement:
    status: str  # "ok", "absent", "wrong", "failed" or "timeout". Only "ok" has times.
    detail: str = ""
    first_s: float | None = None
    best_s: float | None = None
    peak_bytes: int | None = None  # Of the whole process, the tool's own libraries included.
    warm_s: float | None = None  # numfuse's first call in a second process, from its disk cache.


@dataclass(frozen=True)
class Job:
    program: str
    tool: str
    size: str
    budget_s: float  # How long to keep repeating the steady call.
    reference: str  # The .npz file that the "numpy" job writes and the others check against.


def measure(job: Job, limit_s: float) -> Measurement:
    [program] = select_programs([job.program])
    if job.tool in PEERS and not program.has_port(job.tool):
        return Measurement("absent", "no port")
    if job.tool in PEERS and importlib.util.find_spec(job.tool) is None:
        return Measurement("absent", "not installed")
    with tempfile.TemporaryDirectory() as cache:
        result = _in_new_process(job, cache, limit_s)
        if job.tool != "numfuse" or job.size != "small" or result.status != "ok":
            return result
        again = _in_new_process(replace(job, budget_s=0.0), cache, limit_s)
    return replace(result, warm_s=again.first_s) if again.status == "ok" else again


def _in_new_process(job: Job, cache: str, limit_s: float) -> Measurement:
    command = ("-m", "benchmarks.measure", json.dumps(asdict(job)))
    try:
        child = run_python(*command, cache=cache, capture_output=True, timeout=limit_s)
    except subprocess.TimeoutExpired:
        return Measurement("timeout", f"over {limit_s:g} s; raise --limit")
    if child.returncode < 0:
        return Measurement("failed", f"ended by {signal.Signals(-child.returncode).name}")
    if child.returncode:
        return Measurement("failed", last_exception(child.stderr))
    return Measurement(**json.loads(child.stdout.splitlines()[-1]))


def last_exception(stderr: str) -> str:
    """The message at the end of a traceback, which may span lines, as one short line."""
    message = stderr.rpartition("Traceback (most recent call last):\n")[2].splitlines()
    while message and message[0].startswith(" "):
        del message[0]
    return " ".join(" ".join(message).split())[:300]


def time_calls(
    function: Callable[..., Any], fresh_arguments: Callable[[], Any], budget_s: float
) -> tuple[list[float], Any, Any]:
    """The seconds that each call took, then the results of the first call and of the last."""

    def call() -> Any:
        arguments = fresh_arguments()
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
        return result

    times: list[float] = []
    first = last = call()
    deadline = time.perf_counter() + budget_s
    while (
        len(times) <= MIN_REPEATS and sum(times[1:]) <= LONG_S
    ) or time.perf_counter() < deadline:
        last = call()
    return times, first, last


def _prepare(program: Program, job: Job) -> tuple[Callable[..., Any], Callable[[], Any]]:
    """The tool's version of the program, and a source of arguments that it may overwrite."""
    function = program.port(job.tool) if job.tool in PEERS else program.function
    arguments = program.arguments(job.size)
    if job.tool == "numfuse":
        import numfuse

        function = numfuse.jit(function, strict=True)
    if job.tool != "jax":
        return function, lambda: copy.deepcopy(arguments)

    import jax

    def on_device() -> Any:
        # Scalars and dataclasses pass through; each port declares what is static.
        moved = [jax.numpy.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        return jax.block_until_ready(moved)

    return lambda *args: jax.block_until_ready(function(*args)), on_device


def measure_here(job: Job) -> Measurement:
    [program] = select_programs([job.program])
    times, first, last = time_calls(*_prepare(program, job), job.budget_s)
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if job.tool == "numpy":
        np.savez(job.reference, *leaves(first))
    with np.load(job.reference) as saved:
        want = list(saved.values())
    if detail := mismatch(first, want, program.rtol) or mismatch(last, want, program.rtol):
        return Measurement("wrong", detail)
    return Measurement("ok", first_s=times[0], best_s=min(times[1:]), peak_bytes=peak_bytes)


if __name__ == "__main__":
    print("\n" + json.dumps(asdict(measure_here(Job(**json.loads(sys.argv[1]))))))
