"""Loops that handle several rows, or several elements of a row, at once."""

import numpy as np
import pytest

from numfuse.loops import pairing, stencils
from tests.support.compare import assert_same
from tests.support.schedules import assert_scheduled, loops_of, whole_numbers


def both_ways(x, y):
    for j in range(1, x.shape[1]):
        x[:, j] += x[:, j - 1] - y[:, j]
    for j in range(x.shape[1] - 2, -1, -1):
        y[:, j] = y[:, j + 1] - x[:, j]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4"])
@pytest.mark.parametrize("columns", [64, 67])
def test_lanes_move_their_rows_in_blocks(dtype, columns):
    x, y = (whole_numbers(37, columns, dtype=dtype, seed=seed) for seed in (1, 2))
    assert_scheduled(pairing.pair, both_ways, x, y)


def test_an_element_that_the_next_trip_reads_is_stored_in_time():
    def far_back(x):
        for j in range(7, x.shape[1]):
            x[:, j] = x[:, j - 1] - x[:, j - 7] + x[:, j // 2]

    assert_same(far_back, whole_numbers(40, 70, dtype="i4"))


@pytest.mark.parametrize(("dtype", "width"), [("f8", 2), ("f8", 3), ("f4", 4), ("i4", 9)])
def test_short_rows_are_read_and_written_in_blocks(dtype, width):
    def turned(p):
        return np.stack([p[:, k - 1] * p[:, k] for k in range(width)], axis=1)

    assert_same(turned, whole_numbers(203, width, dtype=dtype))


@pytest.mark.parametrize("rows", [402, 405])
def test_rows_of_a_stencil_share_their_loads(rows):
    def smooth(a, b, steps):
        for _ in range(steps):
            b[1:-1, 1:-1] = a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] - a[1:-1, 2:]
            a[1:-1, 1:-1] = b[1:-1, 1:-1] - b[:-2, 1:-1] - b[2:, 1:-1] + b[1:-1, :-2]

    for steps in (1, 9):
        assert_scheduled(
            stencils.share_rows, smooth, *map(np.copy, whole_numbers(2, rows, 131)), steps
        )


def test_an_array_that_was_stored_is_not_copied_again():
    def twice(x, y):
        total = x + y
        kept = 1 * total
        x[:] = 0
        kept[0] = np.sum(x)
        y[:] = total
        return kept

    def later(x, y):
        total = x + y
        x[0] = 1
        return total, total[::-1] * 2

    assert_same(twice, *map(np.copy, whole_numbers(2, 500)))
    assert_same(later, *map(np.copy, whole_numbers(2, 500)))
    assert loops_of(later, *map(np.copy, whole_numbers(2, 500))).count(": float64[500]") == 4
