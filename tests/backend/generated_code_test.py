"""Properties of the machine code: instruction sets, accuracy, repeatability, flags and memory."""

import math
import platform
import re
from unittest import mock

import numpy as np
import pytest

import numfuse as nf
from numfuse import _native
from tests.support.compare import assert_same, function_from
from tests.support.tuning import thread_count

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 registers")


def mixed(a, b):
    return np.where(a < b, np.exp(a), a * b + 1), np.maximum(a, b).sum(), np.count_nonzero(a > 0.5)


@x86_only
@pytest.mark.parametrize(
    ("isa", "register", "wider"),
    [("SSE4_2", "xmm", "ymm"), ("AVX2", "ymm", "zmm"), ("AVX512", "zmm", "none")],
)
def test_each_instruction_set_uses_its_own_vectors(isa, register, wider):
    with mock.patch.object(_native, "host_isa", lambda: isa):
        text = nf.jit(mixed).compiler_ir(np.ones(999), np.ones(999), stage="asm")
    assert re.search(rf"mulpd.*{register}", text)
    assert wider not in text


@x86_only
@pytest.mark.parametrize("isa", ["SSE4_2", "AVX2", "AVX512"])
def test_every_length_is_right_with_sizes_known_only_at_run_time(isa):
    rng = np.random.default_rng(0)
    with nf.flags.override(xla_cpu_max_isa=isa):
        twin = nf.jit(mixed, strict=True)
        for n in [*range(2, 70), 1000, 100_003]:
            assert_same(mixed, rng.random(n), rng.random(n), rtol=1e-13, wrap=lambda _: twin)
    assert twin.stats().compiles == 2


def test_products_are_not_contracted_unless_fast_math_is_on():
    def fn(p, q):
        return p * p - q * q

    p = np.linspace(0.3, 9.7, 67)
    assert not nf.jit(fn, strict=True)(p, p.copy()).any()
    with nf.flags.override(xla_cpu_enable_fast_math=True):
        assert "contract" in nf.jit(fn).compiler_ir(p, p.copy(), stage="llvm")


def test_sums_have_the_same_bits_on_any_number_of_threads():
    a = np.random.default_rng(0).normal(size=(1501, 701))
    results = set()
    for count in (1, 2, 3, 7):
        with thread_count(count):
            fn = nf.jit(lambda a: (a.sum(), a.sum(axis=0), a @ a[0], a.std(axis=1)), strict=True)
            results.add(b"".join(part.tobytes() for part in fn(a)))
    assert len(results) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3_000_001,), (1_000_001, 3), (3, 1_000_001)])
def test_long_sums_are_pairwise(dtype, shape):
    a = np.full(shape, 0.1, dtype)
    exact = math.fsum([float(a.flat[0])]) * a.size
    total = nf.jit(lambda a: a.sum(), strict=True)(a)
    assert abs(float(total) - exact) <= 8 * np.finfo(dtype).eps * exact


def test_half_precision_converts_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    assert_same(lambda h: (h.astype(np.float32), h.astype(np.float64)), halves)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float64)
    ties = (finite[1:] + finite[:-1]) / 2
    near = np.concatenate(
        [ties, np.nextafter(ties, 0), ties * (1 + 1e-7), [65519.99, 65520, np.nan]]
    )
    assert_same(lambda x: (x.astype(np.float16), x.astype(np.float32).astype(np.float16)), near)


def test_comparisons_and_extrema_of_nan_are_silent():
    a = np.resize([np.nan, 1.0, -np.inf], 67)
    assert_same(lambda a, b: (a < b, a >= b, np.maximum(a, b), a.min(), a.argmax()), a, a[::-1])


def test_python_floats_raise_no_flag_beside_arrays_that_do():
    def fn(a, x):
        for i in range(len(a)):
            x = x * 1e200 - x
            a[i] = 1 / a[i]
        return x

    assert_same(fn, np.ones(5), 1e200)
    assert_same(fn, np.arange(5.0), 1e200)


def test_a_flag_raised_on_another_thread_is_reported():
    a = np.ones(1_000_000)
    a[-1] = 0
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        nf.jit(lambda a: 1 / a, strict=True)(a)


def test_other_ufuncs_run_numpy_s_own_loops_inside_the_fused_loop():
    special = pytest.importorskip("scipy.special")

    def fn(x):
        return np.arcsinh(x * 2) + special.j0(x)

    x = np.linspace(-3, 3, 1001)
    assert nf.jit(fn).compiler_ir(x, stage="loops").count("for ") == 1
    assert_same(fn, x)


@pytest.mark.parametrize("bad_step", [-1, 3])
def test_arrays_handed_from_trip_to_trip_are_freed(bad_step):
    def fn(x, picks):
        for k in picks:
            x = np.concatenate([x, x[:1]]) + x[k]
        return x.sum()

    twin, x = nf.jit(fn, strict=True), np.ones(10_000)
    picks = np.where(np.arange(6) == bad_step, 10**6, 0)
    before = _native.buffer_pool_stats()["large_in_use"]
    error = assert_same(fn, x, picks, wrap=lambda _: twin)
    assert isinstance(error, IndexError) == (bad_step >= 0)
    assert _native.buffer_pool_stats()["large_in_use"] == before


def test_a_size_that_overflows_is_refused_not_wrapped():
    fn = nf.jit(lambda n: np.ones((n[0], n[0]))[1:], strict=True)
    with pytest.raises((MemoryError, ValueError)):
        fn(np.array([2**32]))


def test_a_very_large_result_is_stored_past_the_cache():
    def fn(row, column):
        return row + column

    args = np.arange(2048, dtype=np.float32), np.arange(3100, dtype=np.float32)[:, None]
    assert "nontemporal" in nf.jit(fn).compiler_ir(*args, stage="llvm")
    assert_same(fn, *args)


def test_the_stack_frame_does_not_grow_with_the_number_of_sums():
    def frames(count):
        lines = [f"a[{k}] = np.arcsinh(a).sum()" for k in range(count)]
        text = nf.jit(function_from(["a"], lines)).compiler_ir(np.ones(300), stage="llvm")
        return text.count("alloca")

    assert frames(2) == frames(8)
