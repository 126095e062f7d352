"""Threads, forks and exits in the middle of compiling and running."""

import functools
import os
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import numfuse as nf


def smooth(x: np.ndarray, steps: int) -> np.ndarray:
    y = x * 1.0
    for _ in range(steps):
        y[1:-1] = (y[2:] + y[:-2]) * 0.5
    return y


def interrupted(x: np.ndarray, steps: int) -> np.ndarray:
    y = smooth(x, steps)
    repr(steps)
    return np.sqrt(y * y + 1) - y


def threads(count: int = 500) -> Iterator[str]:
    """Sixteen threads call the same new functions, with sizes and dtypes that keep changing."""
    plain = smooth, smooth, interrupted
    jitted = nf.jit(smooth, strict=True), nf.jit(smooth), nf.jit(interrupted)
    barrier, filters, interval = (
        threading.Barrier(16),
        list(warnings.filters),
        sys.getswitchinterval(),
    )

    def work(seed: int) -> None:
        random = np.random.default_rng(seed)
        barrier.wait()
        for _ in range(count):
            x = random.random(random.choice([9, 300, 60_000]), "df"[seed % 2])
            k, steps = random.integers(3), int(random.integers(1, 4))
            np.testing.assert_array_equal(jitted[k](x, steps), plain[k](x, steps), strict=True)

    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(work, range(16)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters
    assert all(f.stats().compiled_calls for f in jitted)
    yield f"{16 * count} calls, {sum(f.stats().compiles for f in jitted)} compiles"


def _fork_during(work: Callable[[], object], in_child: Callable[[], bool], count: int) -> None:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            work()

    with ThreadPoolExecutor(2) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        busy = [pool.submit(repeat) for _ in range(2)]
        try:
            for k in range(count):
                time.sleep(0.001 * (k % 7))
                if not (child := os.fork()):
                    status = 1
                    try:
                        status = 0 if in_child() else 2
                    finally:
                        os._exit(status)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        for each in busy:
            each.result()


def forks(count: int = 200) -> Iterator[str]:
    """The child runs parallel loops, allocates, draws and compiles, as other threads were doing."""
    x, generator = np.random.default_rng(0).random((400, 400)), np.random.default_rng(1)

    @nf.jit(strict=True)
    def parallel(x: np.ndarray) -> np.ndarray:
        return np.sort(np.exp(x) @ x[:, :40]).sum(0)

    def compile_another() -> bool:
        return bool(nf.jit(lambda v: v + 1, strict=True)(generator.random(1)) >= 1)

    expected = parallel(x)
    _fork_during(functools.partial(parallel, x), lambda: (parallel(x) == expected).all(), count)
    yield f"{count} forks in parallel loops"
    _fork_during(compile_another, compile_another, count // 4)
    yield f"{count // 4} forks in compiles"


_EXIT = """
import atexit, mmap, sys, threading, time
import numpy as np, numfuse as nf

def work(x, n):
    for _ in range(n):
        x = np.sin(x) + np.sort(x)
    return x

def compile_for_ever():
    while True:
        nf.jit(work)(np.ones(9), 2)

def unload_for_ever():
    while True:
        nf._native.Entry(positional=1, flags_id=0, address=0, keepalive=mmap.mmap(-1, 1))

def in_daemon(task, *args):
    threading.Thread(target=task, args=args, daemon=True).start()

way, f = sys.argv[1], nf.jit(work)
if way == "background":
    nf.flags.tf_xla_async_compilation = True
    f(np.ones(9), 2)
elif way == "compiling daemon":
    f(np.ones(9), 2)
    in_daemon(compile_for_ever)
elif way == "unloading daemon":
    in_daemon(unload_for_ever)
elif way == "running daemon":
    in_daemon(nf.jit(work, strict=True), np.ones(10**5), 10**12)
    f(np.ones(9), 2)
else:
    nf.flags.tf_xla_async_compilation = True
    atexit.register(lambda: print(f(np.ones(9), 2).size, end=""))
time.sleep(float(sys.argv[2]))
sys.exit(7)
"""


def exits(count: int = 10) -> Iterator[str]:
    for way in ("background", "compiling daemon", "unloading daemon", "running daemon", "atexit"):
        for k in range(count):
            command = [sys.executable, "-c", _EXIT, way, str(0.023 * k)]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
            expected = 7, "9" * (way == "atexit"), ""
            assert (ended.returncode, ended.stdout, ended.stderr) == expected, (way, ended.stderr)
        yield f"{count} exits: {way}"
