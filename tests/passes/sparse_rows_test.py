import re

import numpy as np
import pytest

import numfuse as nf
from numfuse.loops.segments import shorten_segments
from tests.passes.checking import assert_optimized, first_loop
from tests.support.compare import assert_same
from tests.support.schedules import assert_scheduled, loops_of, whole_numbers


def by_slices(starts, columns, values, x, y):
    for i in range(len(starts) - 1):
        row = slice(starts[i], starts[i + 1])
        y[i] = values[row] @ x[columns[row]]


def by_elements(starts, columns, values, x, y):
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += values[k] * x[columns[k]]


def matrix(lengths, dtype=np.int32):
    starts = np.cumsum([0, *lengths]).astype(dtype)
    columns = np.random.default_rng(2).integers(0, 9, starts[-1]).astype(dtype)
    return starts, columns, whole_numbers(len(columns)), whole_numbers(9), np.zeros(len(lengths))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
@pytest.mark.parametrize("function", [by_slices, by_elements])
def test_rows_need_no_checks_of_their_own(function, dtype):
    module = assert_optimized(function, *matrix([2, 0, 5, 1], dtype))
    assert first_loop(module).regions[0].opcodes.isdisjoint(("check", "select"))


@pytest.mark.parametrize("function", [by_slices, by_elements])
@pytest.mark.parametrize(("array", "bad"), [(0, -2), (0, 9), (0, 1), (1, -1), (1, 9), (1, -10)])
def test_odd_indices_mean_what_they_do_in_numpy(function, array, bad):
    arguments = matrix([2, 0, 5, 1])
    arguments[array][3] = bad
    assert_same(function, *arguments)


def test_an_index_that_was_read_before_its_array_changed_is_not_trusted():
    def stale(starts, columns, values, x, y):
        first = columns[0]
        columns[0] = 0
        for i in range(len(y)):
            for k in range(starts[i], starts[i + 1]):
                y[i] += values[k] * x[columns[k]] + x[first]

    arguments = matrix([2, 0, 5, 1], np.int64)
    arguments[1][0] = -2
    assert_optimized(stale, *arguments)


def test_a_row_of_a_dense_operand_runs_in_lanes():
    def product(starts, columns, values, x, y):
        for i in range(len(y)):
            row = slice(starts[i], starts[i + 1])
            y[i] = values[row] @ x[columns[row]]

    arguments = *matrix([2, 0, 25, 1])[:3], whole_numbers(9, 16), np.zeros((4, 16))
    assert re.search(r"range\(16\): .*lanes", loops_of(product, *arguments))
    assert_same(product, *arguments)


def test_a_shift_is_not_taken_for_the_start_of_a_row():
    def shifted(shifts, x):
        for shift in shifts:
            x[shift:] += 1

    twin = nf.jit(shifted, strict=True)
    assert_same(shifted, np.array([3, -2, 40]), whole_numbers(9), wrap=lambda _: twin)
    assert not twin.stats().fallback_calls


def test_sizes_may_vary():
    twin = nf.jit(by_slices, strict=True)
    for lengths in ([2, 3, 4], [1, 0, 7, 2], [5, 5, 0, 0, 9], [3, 3]):
        assert_same(by_slices, *matrix(lengths), wrap=lambda _: twin)
    assert not twin.stats().fallback_calls


@pytest.mark.parametrize("lengths", [range(70), [*range(20), *[1] * 50]])
def test_rows_of_any_length_are_summed_whole(lengths):
    arguments = matrix(lengths)
    arguments[2][arguments[0][6] - 1] = np.inf
    arguments[3][:] = np.abs(arguments[3]) + 1
    assert_scheduled(shorten_segments, by_slices, *arguments)
