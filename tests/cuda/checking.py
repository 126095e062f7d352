"""Compares a function on the GPU with NumPy, and tells how it was scheduled."""

import numpy as np

import numfuse as nf
from numfuse.loops import ir
from numfuse.loops.gpu.ir import Kernel, OnHost
from tests.support import compare

compilations = []  # Those for the GPU in this test.


def on_gpu(function):
    return nf.jit(function, strict=True, device="cuda")


def statements(kind):
    """Those of the function that was compiled last."""
    return [s for s in ir.walk(compilations[-1].program.body) if isinstance(s, kind)]


def kernels():
    """Those with more than one thread."""
    return [kernel for kernel in statements(Kernel) if kernel.threads > 1]


def assert_same(function, *args, rtol=0, host_parts=0, restarts=0):
    """It must run on the GPU, but for so many statements. Gives the exception, if both raise."""
    jitted, before = on_gpu(function), len(compilations)
    with np.errstate(all="ignore"):
        error = compare.assert_same(function, *args, rtol=rtol, wrap=lambda _: jitted)
    assert len(compilations) == before + 1, "it was not compiled for the GPU"
    assert len(statements(OnHost)) == host_parts
    assert jitted.stats().fallback_calls == restarts
    return error


def assert_expressions(text, rtol=0, host_parts=0, **arguments):
    """One expression on each line. They compile as one function, to keep tests quick."""
    lines = [line.strip() for line in text.strip().splitlines()]
    function = compare.function_from(arguments, [f"return ({', '.join(lines)},)"], nf=nf)
    assert assert_same(function, *arguments.values(), rtol=rtol, host_parts=host_parts) is None


def whole(*shape, dtype=np.float64, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def noise(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)
