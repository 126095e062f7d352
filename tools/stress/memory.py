"""Many calls and many functions, which must leave memory and reference counts flat."""

import contextlib
import gc
import resource
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import numfuse as nf
from numfuse import _native

# What allocators may keep, however little leaks.
_SLACK_BYTES, _SLACK_OBJECTS = 4 * 2**20, 500
WEIGHTS = np.arange(8.0)


class Usage(NamedTuple):
    resident: int
    objects: int
    mappings: int
    buffers: int

    @staticmethod
    def now() -> "Usage":
        gc.collect()
        pages, pool = (
            int(Path("/proc/self/statm").read_text().split()[1]),
            _native.buffer_pool_stats(),
        )
        return Usage(
            pages * resource.getpagesize(),
            sys.getallocatedblocks(),
            Path("/proc/self/maps").read_text().count("\n"),
            pool["small_in_use"] + pool["large_in_use"],
        )

    def growth(self) -> "Usage":
        return Usage(*(new - old for new, old in zip(Usage.now(), self, strict=True)))


def _kinds_of_call(x: np.ndarray, state: dict[str, Any]) -> list[Callable[[], object]]:
    """One for each way through the dispatcher, with a function of its own."""

    def clustered(x: np.ndarray) -> object:
        y = np.sqrt(x * x + 1) * 2
        return repr(None), y

    def changing(x: np.ndarray, state: dict[str, Any]) -> None:
        for v in x:
            state["total"] += v

    generator, strict = np.random.default_rng(0), nf.jit(strict=True)
    calls = [
        (strict(lambda x: (x * WEIGHTS, x[1:], x, x.sum(), None)), x),
        (strict(lambda x: {"kept": [v for v in x if v > 2], "sorted": np.sort(x)}), x),
        (strict(lambda x: np.sort(x)[int(x[7]) + 1]), x),  # Raises.
        (strict(lambda x: int(np.sort(x)[7]) ** 40), x),  # Starts again in Python.
        (strict(lambda x: 1 / x), x),  # Warns.
        (strict(lambda x, g: x + g.normal(size=8)), x, generator),
        (strict(changing), x, state),
        (nf.jit(clustered), x),
        (nf.jit(lambda x: hex(len(x)) + repr(x.dtype.type)), x),
    ]
    return [lambda call=call: call[0](*call[1:]) for call in calls]


def calls(count: int = 1_000_000) -> Iterator[str]:
    x, state = np.arange(8.0), {"total": 0.0}
    kinds = _kinds_of_call(x, state)

    def run(rounds: int) -> None:
        for _ in range(rounds):
            for kind in kinds:
                with contextlib.suppress(IndexError):
                    kind()

    def references() -> list[int]:
        return [sys.getrefcount(obj) for obj in (x, x.dtype, state, WEIGHTS, np.ndarray, None)]

    with warnings.catch_warnings(action="ignore"):
        run(1100)
        usage, before = Usage.now(), references()
        run(count // len(kinds))
        growth, after = usage.growth(), references()
    assert after[:-1] == before[:-1] and abs(after[-1] - before[-1]) < 100, (before, after)
    assert growth.resident < _SLACK_BYTES and growth.objects < _SLACK_OBJECTS, growth
    assert growth.buffers == 0, growth
    yield f"{count} calls: {growth}"


def _compile_and_drop(k: int) -> None:
    names: dict[str, Any] = {}
    obstacle = "pass" if k % 10 else "print(end='')"
    exec(f"def f(x): {obstacle}; return x * {k} + x * x / x", names)
    f, x = nf.jit(names.pop("f")), np.ones(1)
    assert f(x)[0] == k + 1 and f.stats().compiles == 1
    weakref.finalize(f, _alive.discard, k)
    _alive.add(k)


_alive: set[int] = set()


def functions(count: int = 5000) -> Iterator[str]:
    """The first half fills the compiler's bounded tables, and the second is measured."""
    for k in range(count // 2):
        _compile_and_drop(k)
    usage = Usage.now()
    for k in range(count // 2, count):
        _compile_and_drop(k)
    growth = usage.growth()
    yield f"the last {count - count // 2} functions: {growth}"
    assert not _alive, _alive
    assert growth.resident < _SLACK_BYTES and growth.mappings < 8, growth


def allocations(count: int = 200) -> Iterator[str]:
    """Impossible sizes, in each place where compiled code allocates, raise and leak nothing."""

    def in_threads(x: np.ndarray, n: int) -> np.ndarray:
        out = np.empty_like(x)
        for i in range(len(x)):
            out[i] = np.cumsum(np.arange(n) * x[i])[int(x[i])]
        return out

    programs = [
        lambda x, n: np.zeros(n),
        lambda x, n: np.ones((n, n)),
        lambda x, n: np.empty((n, n, n), np.uint8),
        lambda x, n: np.sort(np.arange(n) + x[0])[0],
        lambda x, n: np.tile(x, n),
        lambda x, n: np.repeat(x, n),
        lambda x, n: np.bincount(x.astype(int) * min(n, 2**61)),
        lambda x, n: np.fft.fft(x, n),
        lambda x, n: np.pad(x, n),
        lambda x, n: np.eye(n) @ np.eye(n),
        lambda x, n: [0.0] * n,
        in_threads,
    ]
    x = np.ones(64)
    for program in programs:
        f = nf.jit(program, strict=True)
        f(x, 2), f(x, 3)
        for n in (2**45, 2**61, 2**63 - 1):
            before = Usage.now()
            found = {_error_of(f, x, n) for _ in range(count)}
            # For more bytes than 63 bits can count, NumPy has a ValueError.
            assert found == {MemoryError} or (n > 2**45 and found == {ValueError}), (program, n)
            assert before.growth().buffers == 0
    yield f"{len(programs)} programs"


def _error_of(function: Callable[..., object], *args: object) -> type | None:
    try:
        function(*args)
    except (MemoryError, ValueError) as error:
        return MemoryError if isinstance(error, MemoryError) else type(error)
    return None
