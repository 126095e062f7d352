"""How kernels are found and placed: widths, targets, sharing and outlining."""

import dataclasses
import functools
import gc
import weakref

import numpy as np
import pytest
import scipy.special

from numfuse.backends import vector_math
from tests.vector_math import harness, samples
from tests.vector_math.harness import AVX2, AVX512, SSE4_2, Loop, compiled, kernel_for

pytestmark = pytest.mark.skipif(not harness.can_run(AVX2), reason="needs an x86 with AVX2")

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
each_kernel = pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        pytest.param(ufunc, dtype, id=f"{ufunc.__name__}-{dtype.__name__}")
        for ufunc in samples.ROUNDED + samples.EXACT
        for dtype in (np.float32, np.float64)
    ],
)
sin, cos, exp = (kernel_for(ufunc, F64).emit for ufunc in (np.sin, np.cos, np.exp))
ANGLES = samples.mixture(np.random.default_rng(0), np.float64, 2_000)


def test_find_matches_objects_and_dtypes():
    assert vector_math.find(np.exp, (F32, F32)).cost < vector_math.find(np.exp, (F64, F64)).cost
    assert vector_math.find(scipy.special.erf, (F64, F64))
    assert vector_math.find(scipy.special.exp2, (F64, F64)) is None
    assert vector_math.find(np.add, (F64, F64, F64)) is None
    assert vector_math.find(np.power, (F32, F64, F64)) is None
    for other in ("f2", "i8", "c16", "g"):
        assert kernel_for(np.power, other) is None


def test_find_declines_what_needs_fma():
    assert kernel_for(np.power, F64, SSE4_2) is None
    assert kernel_for(np.log2, F64, SSE4_2) is None  # It would reach 2.02 ULP.
    assert kernel_for(np.exp, F64, SSE4_2)


@each_kernel
def test_a_lane_ignores_its_neighbours_and_the_width(ufunc, dtype):
    args = samples.arguments(ufunc, dtype, 5_000)
    alone = compiled(ufunc, dtype, AVX2, 1)(*args)
    samples.assert_same_bits(compiled(ufunc, dtype, AVX2, 16)(*args), alone)


@pytest.mark.parametrize("lanes", [2, 4, 32, 64])
@pytest.mark.parametrize("ufunc", [np.log, np.arctan2], ids=str)
def test_every_width(ufunc, lanes):
    args = samples.arguments(ufunc, np.float32, 5_000)
    want = compiled(ufunc, np.float32, AVX2)(*args)
    samples.assert_same_bits(compiled(ufunc, np.float32, AVX2, lanes)(*args), want)


@each_kernel
def test_code_for_avx512_assembles_and_gives_the_same_bits(ufunc, dtype):
    emit = kernel_for(ufunc, dtype).emit
    module = harness.write_loop(emit, ufunc.nin, dtype, AVX512, 16)
    assert "zmm" in harness.machine_for(AVX512).emit_assembly(harness.optimize(module))
    # Its IR names no instruction set, so AVX2 can run it too.
    args = samples.arguments(ufunc, dtype, 5_000)
    got = Loop(emit, ufunc.nin, dtype, AVX512, 16, processor=AVX2)(*args)
    samples.assert_same_bits(got, compiled(ufunc, dtype, AVX2, 16)(*args))


def test_fast_math_does_not_reach_into_kernels():
    loop = Loop(exp, 1, F64, dataclasses.replace(AVX2, fast_math=True), 8)
    samples.assert_same_bits(loop(ANGLES), compiled(np.exp, np.float64, AVX2)(ANGLES))
    assert loop.module.functions["run"].fast_math


def fused_operations(loop):
    return str(loop.module.functions["run"]).count("constrained.fma")


@pytest.mark.parametrize("lanes", [1, 8])
def test_sine_and_cosine_of_one_angle_share_their_work(lanes):
    both = Loop(lambda x: sin(x) + cos(x), 1, F64, AVX2, lanes)
    sine, cosine = (compiled(ufunc, np.float64, AVX2) for ufunc in (np.sin, np.cos))
    assert fused_operations(both) == fused_operations(sine)
    samples.assert_same_bits(both(ANGLES), sine(ANGLES) + cosine(ANGLES))


def test_work_inside_a_branch_is_not_reused_after_it():
    def body(x):
        with x.function.when(x > 0):
            sin(x)
        return cos(x)

    want = compiled(np.cos, np.float64, AVX2)(ANGLES)
    samples.assert_same_bits(Loop(body, 1, F64, AVX2, 1)(ANGLES), want)


def test_many_uses_share_one_copy():
    def repeated(function, count):
        return lambda x: functools.reduce(lambda value, _: function(value), range(count), x)

    long, longer = (Loop(repeated(sin, count), 1, F64, AVX2, 8) for count in (20, 40))
    assert fused_operations(long) == fused_operations(longer)
    want = repeated(compiled(np.sin, np.float64, AVX2), 40)(ANGLES)
    samples.assert_same_bits(longer(ANGLES), want)


def test_a_written_module_can_be_freed():
    module = weakref.ref(harness.write_loop(sin, 1, F64, AVX2, 8))
    gc.collect()
    assert module() is None
