"""Faults of the loop scheduler and the code generator that random programs have found."""

import numpy as np

from tests.support.compare import assert_same


def ramp(*shape, dtype=float):
    return (np.arange(np.prod(shape)) * 7 % 11 - 4).astype(dtype).reshape(shape)


def test_a_statement_fused_into_one_row_still_reads_other_rows():
    def fn(b):
        a = np.roll(b, 1, 1)
        b[1] = a[2]
        return a

    assert_same(fn, ramp(67, 18))
