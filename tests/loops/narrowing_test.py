"""Temporary arrays of integers that are kept in fewer bytes."""

import numpy as np
import pytest

from numfuse.loops import narrowing
from tests.support.schedules import assert_scheduled, loops_of, steps_that_change, whole_numbers
from tests.support.tuning import tuned


@pytest.fixture(autouse=True)
def any_size():
    with tuned("narrowing"):
        yield


def diffuse(x, neighbours):
    for _ in range(5):
        x = x + x[neighbours].sum(axis=1)
    return x


@pytest.mark.parametrize(("size", "dtype"), [(256, "uint8"), (257, "uint16"), (65537, "int32")])
def test_indices_take_the_type_that_their_table_needs(size, dtype):
    neighbours = np.random.default_rng(0).integers(-size, size, (size, 3))
    neighbours[:2] = [[-1], [size - 1]]
    assert_scheduled(narrowing.narrow_integers, diffuse, whole_numbers(size), neighbours)
    assert f"{dtype}[{size}, 3]" in loops_of(diffuse, whole_numbers(size), neighbours)


def bytes_above(k, total):
    low = (k & 255) * 257 + 1
    for _ in range(9):
        total += low * total.sum()
    return total


def all_but_bytes(k, total):
    high = (k & -256) * 257 + 1
    for _ in range(9):
        total += high * total.sum()
    return total


def test_other_values_are_narrowed_only_as_far_as_they_fit():
    k = np.arange(-500, 500) * (2**40 + 1)
    assert_scheduled(narrowing.narrow_integers, bytes_above, k, k[::-1].copy())
    assert narrowing.narrow_integers not in steps_that_change(all_but_bytes, k, k.copy())
