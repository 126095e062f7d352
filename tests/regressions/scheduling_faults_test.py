"""Faults of the loop scheduler and the code generator that random programs have found."""

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same
from tests.support.tuning import instruction_set, thread_count, tuned


def ramp(*shape, dtype=float):
    return (np.arange(np.prod(shape)) * 7 % 11 - 4).astype(dtype).reshape(shape)


def test_a_statement_fused_into_one_row_still_reads_other_rows():
    def fn(b):
        a = np.roll(b, 1, 1)
        b[1] = a[2]
        return a

    assert_same(fn, ramp(67, 18))


def test_a_skewed_loop_inside_lanes_uses_no_threads():
    def fn(a, steps):
        for _ in range(steps):
            a[1:-1] = a[2:]

    with tuned("threads", "skewing"), thread_count(3):
        assert_same(fn, ramp(34, 35), 3)


def test_an_index_may_mention_a_reduction():
    def fn(c, u):
        least = 1
        while u[0] == least:
            least = c.min(initial=1)
        return least

    assert_same(fn, ramp(4, 35, dtype=int), np.ones(1, int))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_a_view_that_starts_one_byte_into_a_new_array_is_not_the_array(dtype):
    def fn(x):
        whole = x.astype(dtype)
        return whole[1:-1], whole

    assert_same(fn, ramp(20, dtype=int))


def test_an_operation_on_constants_warns():
    def fn(x):
        zero = x[0] * 0
        return zero / zero, np.float64(1) / zero

    assert_same(fn, ramp(3, dtype=int))


def test_trips_after_a_failed_check_do_not_warn_from_other_threads():
    def fn(x, rows):
        out = np.zeros(len(x))
        for i in range(len(x)):
            total = 0.0
            for k in range(rows[i]):
                total = total * 0.5 + k
            assert total < 1e5
            out[i] = total / x[i]
        return out

    rows = np.ones(4000, int)
    rows[0] = 200_000
    with tuned("threads"), thread_count(4):
        assert isinstance(assert_same(fn, np.zeros(4000), rows + 1), AssertionError)


def test_a_wavefront_is_not_taken_when_rows_move_with_the_inner_loop():
    def fn(a):
        for i in range(1, 20):
            for j in range(1, 30):
                a[j, i + j] = a[j - 1, i + j] * 0.5 + a[j - 1, i + j - 1]

    assert_same(fn, ramp(31, 60))


def test_a_loop_whose_temporary_moves_outside_is_no_longer_independent():
    def fn(g, c):
        for i in range(2, len(c), 2):
            c += (g[:, : i + 1] @ c[: i + 1]).sum(axis=0)

    twin = nf.jit(fn, strict=True)
    for n, m in (3, 8), (62, 3):
        g, c = ramp(n, n, dtype=int)[:, ::-1], ramp(n, 2 * m, dtype=int)[:, ::2]
        assert_same(fn, g, c, wrap=lambda _: twin)


def test_a_huge_constant_is_not_cut_to_64_bits_by_a_run_time_divisor():
    def fn(x):
        return x[10**30 % len(x)]

    twin = nf.jit(fn)
    with nf.flags.override(tf_xla_enable_lazy_compilation=False):
        for n in range(17, 23):
            assert twin(np.arange(n)) == 10**30 % n


def test_comparisons_of_several_wide_registers_compile():
    def fn(a):
        v = (a * a) * (a // 0.0)
        return v, np.float32(a) / (v // v)

    with instruction_set("AVX512"):
        twin = nf.jit(fn, strict=True)
        for shape in (31, 16), (37, 35):
            assert_same(fn, ramp(*shape, dtype=np.float16), wrap=lambda _: twin)


def test_a_shift_to_the_sign_bit_gives_no_warning_without_avx():
    def fn(a):
        return a << a

    with instruction_set("SSE4_2"):
        assert_same(fn, np.arange(-8, 40, dtype=np.int32))


def test_a_carried_element_from_before_the_loop_may_be_overwritten():
    def fn(x):
        for i in range(2):
            x[i + 4] = x[i + 2] + x[i + 3]
            x[i + 3 - 2 * i] = 9
            x[i + 2] = 7

    def in_rows(a):
        for i in range(2, len(a)):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = a[i - 1, j - 1]
                a[i - 2, j] = a[i, j - 1] + 2.0

    assert_same(fn, ramp(6))
    with tuned("wavefronts"):
        assert_same(in_rows, ramp(17, 7))


def test_an_index_that_becomes_a_constant_when_computing_ahead():
    def fn(a, skipped):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                row = 0
                if j % 2:
                    row += 1
            if i != skipped:
                a[row] = a[i, 1]

    with tuned("computing ahead"):
        assert_same(fn, ramp(24, 4, dtype=np.float32), 1)


def test_no_prefetch_from_an_array_that_the_trip_has_yet_to_receive():
    def fn(a, h, u):
        for i in range(1, len(u), 2):
            h[:, :i] -= h[::-1, :i]
            if a[i, 2] >= 200:
                u = u - u
            else:
                a = h[i % 2]
        return u

    with tuned("tiny cache"):
        assert assert_same(fn, ramp(33, 17), ramp(2, 33, 17), ramp(33)) is None


def test_narrow_stores_beside_a_block_of_wide_ones_are_kept():
    def fn(a, b):
        sums = (b[..., None] + np.arange(3.0)).sum(axis=2)
        picked = np.where(sums < 0, b, sums + b)
        a[...] = sums * picked
        return sums, picked

    a, b = np.zeros((16, 3), np.float32, order="F"), ramp(16, 3, dtype=np.float32)
    assert assert_same(fn, a, b) is None
