"""Measures each vector maths kernel: its time beside NumPy's loop, or its worst error.

python -m benchmarks.vector_math speed [--lanes 1] [--nan 0.1] [exp log ...]
python -m benchmarks.vector_math error [--batches 100] [exp log ...]
"""

import argparse
import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np

from numfuse.backends.llvm_builder import Target
from tests.vector_math import harness, samples

TIMED_ELEMENTS = 4096  # Enough to hide the call, and few enough to stay in cache.
BATCH_ELEMENTS = 100_000
TARGETS = {target.isa: target for target in (harness.AVX512, harness.AVX2, harness.SSE4_2)}
# Everyday arguments, where they are not between -10 and 10.
RANGES = {np.arcsin: (-1, 1), np.arccos: (-1, 1)} | dict.fromkeys(
    (np.log, np.log2, np.log10, np.log1p, np.power), (0.01, 10)
)


def nanoseconds(call: partial) -> float:
    """The least time for each element, which is the least disturbed by other work."""
    return min(timeit.repeat(call, number=5, repeat=60)) / 5 / TIMED_ELEMENTS * 1e9


def speed(loop: harness.Loop, ufunc: np.ufunc, constant: float | None, nan_share: float) -> str:
    rng = np.random.default_rng(0)
    shape = (ufunc.nin - (constant is not None), TIMED_ELEMENTS)
    args = rng.uniform(*RANGES.get(ufunc, (-10, 10)), shape).astype(loop.dtype)
    args[0, rng.random(TIMED_ELEMENTS) < nan_share] = np.nan
    out = np.empty_like(args[0])
    pointers = [a.ctypes.data for a in (out, *args)]
    ours = nanoseconds(partial(loop.run, TIMED_ELEMENTS, *pointers))
    theirs = nanoseconds(partial(ufunc, *args, *([] if constant is None else [constant]), out=out))
    return f"{ours:6.2f} ns   NumPy {theirs:6.2f} ns   {theirs / ours:5.1f}x"


def error(loop: harness.Loop, ufunc: np.ufunc, constant: float | None, batches: int) -> str:
    worst = (0.0, [])
    for seed in range(batches):
        args = samples.arguments(ufunc, loop.dtype.type, BATCH_ELEMENTS, seed)
        if constant is not None:
            args[1] = np.full_like(args[0], constant)
        result = loop(*(args if constant is None else args[:1]))
        errors = samples.errors_of(result, ufunc, *args)
        worst = max(worst, (errors.max(), [float(a[errors.argmax()]) for a in args]))
    return f"{worst[0]:5.2f} ULP at {worst[1]}"


def cases(ufuncs: list[np.ufunc], target: Target) -> Iterator[tuple]:
    for ufunc in ufuncs:
        for constant in (None, 2.4, 1 / 2.4, -4.99, 7.0, -6.0) if ufunc is np.power else (None,):
            for dtype in (np.dtype(np.float32), np.dtype(np.float64)):
                if harness.kernel_for(ufunc, dtype, target):
                    yield ufunc, constant, dtype


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=("speed", "error"))
    parser.add_argument("names", nargs="*", help="the functions to measure (default: all)")
    parser.add_argument("--isa", choices=TARGETS, default="AVX2")
    parser.add_argument("--lanes", type=int, help="default: two registers")
    parser.add_argument("--nan", type=float, default=0, help="the share of NaN in timed arguments")
    parser.add_argument("--batches", type=int, default=10, help=f"of {BATCH_ELEMENTS} samples")
    options = parser.parse_intermixed_args()

    target, timing = TARGETS[options.isa], options.measure == "speed"
    if not harness.can_run(target):
        parser.error(f"this processor has no {target.isa}: choose another --isa")
    ufuncs = samples.ROUNDED + (samples.EXACT if timing else [])
    ufuncs = [u for u in ufuncs if not options.names or u.__name__ in options.names]
    for ufunc, constant, dtype in cases(ufuncs, target):
        lanes = options.lanes or 2 * target.vector_bits // (8 * dtype.itemsize)
        loop = harness.compiled(ufunc, dtype, target, lanes, constant)
        measure, amount = (speed, options.nan) if timing else (error, options.batches)
        label = ufunc.__name__ + ("" if constant is None else f" {constant:.3g}")
        print(f"{label:13} {dtype}  {measure(loop, ufunc, constant, amount)}", flush=True)


if __name__ == "__main__":
    main()
