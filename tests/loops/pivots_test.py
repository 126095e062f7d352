"""Steps that each update a whole array from one of its rows, as in all-pairs shortest paths."""

import numpy as np
import pytest

import numfuse as nf
from numfuse.loops.pivots import rehearse_pivots
from tests.support.compare import assert_same, function_from
from tests.support.schedules import assert_scheduled, steps_that_change, whole_numbers

PATHS = "d[:] = np.minimum(d, d[:, k, None] + d[k])"


def stepping(*lines):
    body = (f"    {line}" for line in lines)
    return function_from(["d", "x"], ["for k in range(len(d)):", *body, "return d"])


def arguments(size, dtype=np.int32):
    """Some cycles are negative, so that a step changes its own pivots."""
    weights = np.random.default_rng(size).integers(0, 900, (size, size)).astype(dtype)
    weights[size - 5, size - 5] = weights[size - 12, size - 12] = -1
    return weights, whole_numbers(size, dtype=dtype)


@pytest.mark.parametrize(("size", "dtype"), [(64, np.int32), (77, np.float64)])
@pytest.mark.parametrize(
    "line",
    [
        PATHS,
        "d = np.maximum(d, np.minimum.outer(d[:, k], d[k]) - 3)",
        "d[:] = np.minimum(d + 1, x[:, None] + d[k])",
        "x[:] = np.minimum(x + 1, x[k] + d[k])",
    ],
)
def test_elements_take_a_block_of_steps_at_once(line, size, dtype):
    assert_scheduled(rehearse_pivots, stepping(line), *arguments(size, dtype))


def test_sizes_may_vary():
    twin = nf.jit(function := stepping(PATHS), strict=True)
    for size in (70, 67, 13, 80):
        assert_same(function, *arguments(size), wrap=lambda _: twin)
    assert not twin.stats().fallback_calls


@pytest.mark.parametrize(
    "lines", [[PATHS, "d[k] += 1"], ["d[:] = np.minimum(d, d[k] + d[len(d) - 1 - k])"]]
)
def test_steps_that_need_other_rows_stay_whole(lines):
    assert rehearse_pivots not in steps_that_change(stepping(*lines), *arguments(64))
    assert_same(stepping(*lines), *arguments(64))
