"""Describes this processor, within the limits that the flags set."""

from __future__ import annotations

import ctypes
import functools
import os

import numpy as np

from numfuse import _native, flags
from numfuse.backends import vector_math
from numfuse.backends.llvm_builder import Target
from numfuse.hlo.ir import DType
from numfuse.loops.cost import Machine

# Instructions in a loop from which threads pay. On two Zen 3 cores, `x * y + x` broke even at half
# of this while the workers were still spinning; the rest is for waking them.
PARALLEL_WORK = 40_000
# glibc's name for the size of the second-level cache, and what to assume where it is unknown.
_SC_LEVEL2_CACHE_SIZE, _SMALL_CACHE_BYTES = 191, 256 * 1024
# For each instruction set: bytes in a vector, vector registers, and whether it has FMA.
_ISAS = {
    "SSE4_2": (16, 16, False),
    "AVX2": (32, 16, True),
    "AVX512": (64, 32, True),
    "GENERIC": (16, 32, True),
}


def target() -> Target:
    isa = _native.host_isa()
    vector_bytes, _, fma = _ISAS[isa]
    return Target(8 * vector_bytes, fma, isa, flags.xla_cpu_enable_fast_math)


def machine(target: Target) -> Machine:
    vector_bytes, registers, _ = _ISAS[target.isa]

    def inline_cost(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> int | None:
        kernel = vector_math.find(ufunc, dtypes, target)
        return kernel.cost if kernel else None

    return Machine(
        vector_bytes,
        registers,
        inline_cost,
        _is_thread_safe,
        PARALLEL_WORK,
        _native.get_num_threads(),
        _cache_bytes(),
        _cores(),
    )


@functools.cache
def _cache_bytes() -> int:
    return max(ctypes.CDLL(None).sysconf(_SC_LEVEL2_CACHE_SIZE), _SMALL_CACHE_BYTES)


def _cores() -> int:
    return os.cpu_count() or 1


def _is_thread_safe(ufunc: np.ufunc) -> bool:
    """NumPy's own loops report through flags alone; other libraries' may call into Python."""
    return getattr(np, ufunc.__name__, None) is ufunc
