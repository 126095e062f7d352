"""Checks that a function takes a certain way through the loop scheduler, and is still right."""

import numpy as np

import numfuse as nf
from numfuse.loops import printer
from tests.support.compare import assert_same
from tests.support.tuning import after_each_step


def whole_numbers(*shape, dtype=np.float64, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def loops_of(fn, *args):
    return nf.jit(fn, strict=True).compiler_ir(*args, stage="loops")


def steps_that_change(fn, *args):
    changed = set()

    def note(step, before, after):
        if printer.to_text(after) != printer.to_text(before):
            changed.add(step)

    with after_each_step(note):
        loops_of(fn, *args)
    return changed


def assert_scheduled(step, fn, *args, rtol=0):
    """`step` transforms `fn`, which then runs compiled and behaves as it does in NumPy."""
    assert step in steps_that_change(fn, *args)
    twin = nf.jit(fn, strict=True)
    assert assert_same(fn, *args, rtol=rtol, wrap=lambda _: twin) is None
    assert twin.stats().fallback_calls == 0
