import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from
from tests.support.schedules import loops_of, whole_numbers

X = whole_numbers(17, 19)
STEP = "z[alive] = z[alive] * 2 + x[alive]"


def iteration(*lines, head="for t in range(12):"):
    start = ["z, n, t = x * 1, np.zeros(x.shape, np.int32), 0", "alive = x != 3", head]
    return function_from(["x"], [*start, *(f"    {line}" for line in lines), "return z, n"])


@pytest.mark.parametrize(
    "function",
    [
        iteration(STEP, "n[alive] = t", "alive[abs(z) > 50] = False", "if not alive.any(): break"),
        iteration("alive &= abs(z) < 50", "if not alive.any(): break", STEP, "n += alive"),
        iteration("big = z > 50", "if big.all(): break", "z = np.where(big, z, abs(z) * 3 + 1)"),
        iteration("z = np.where(alive, z + 7, z)", "alive &= z < 50", head="while alive.any():"),
        iteration("z[alive] += 7", "alive[alive] = z[alive] < 50", head="while alive.any():"),
        iteration(
            *(STEP, "n[alive] = t", "alive &= abs(z) < 50", "t += 1"),
            head="while t < 9 and alive.any():",
        ),
    ],
)
def test_each_element_stops_when_its_own_mask_does(function):
    assert "or go on" in loops_of(function, X)
    twin = nf.jit(function, strict=True)
    for x in (X, np.full_like(X, 99), np.full_like(X, 3), X[:5, :9].copy()):
        assert_same(function, x, wrap=lambda _: twin)
    assert not twin.stats().fallback_calls


@pytest.mark.parametrize(
    "lines",
    [
        ["alive = abs(z) < 9", "z = z * 2 + 1"],
        ["alive = abs(z) < 9 - t % 2 * 7", "z[alive] = abs(z[alive]) + 1"],
        ["alive &= abs(z) < 9", "z[alive] = abs(z[alive]) + 3", "n += 1"],
        ["alive &= abs(z) < 9", "z[alive] = abs(z[::-1][alive]) + 3"],
        ["alive &= abs(z) < 9", "z[alive] = abs(z[alive]) + alive.sum()"],
        ["alive = abs(z) < 9", "z = np.where(alive, abs(z) + 3, z)", "if alive.all(): n += 1"],
    ],
)
def test_elements_that_may_change_later_wait_for_the_others(lines):
    function = iteration(*lines, "if not alive.any(): break")
    assert "or go on" not in loops_of(function, X)
    assert_same(function, X)


def test_the_array_that_a_loop_starts_from_keeps_its_contents():
    def twice(x):
        start, total = x * 1, 0.0
        for _ in range(2):
            z = start
            for _ in range(3):
                z = np.where(z < 50, z + 9, z)
                if not (z < 50).any():
                    break
            total += z.sum()
        return total

    assert_same(twice, X)
