"""Faults of the loop scheduler and the code generator that random programs have found."""

import numpy as np

from tests.support.compare import assert_same
from tests.support.tuning import thread_count, tuned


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
