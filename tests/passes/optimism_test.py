import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from
from tests.support.schedules import loops_of, whole_numbers


def restarts(function, *arguments):
    twin = nf.jit(function, strict=True)
    text = twin.compiler_ir(*arguments, stage="optimized_hlo")
    assert "xla_fp_raised" in text
    assert_same(function, *arguments, wrap=lambda _: twin)
    return twin.stats().fallback_calls


def escape(z, limit, counts, last):
    for _ in range(6):
        alive = np.abs(z) < limit
        z[alive] = z[alive] * z[alive] + 1j
        counts += alive
    return counts[last]


def grid(corner=0):
    z = whole_numbers(40) + 1j * whole_numbers(40, seed=1)
    z[0] = corner
    return z


@pytest.mark.parametrize("corner", [0, complex(np.nan, 1)])
def test_finished_elements_compute_on(corner):
    assert not restarts(escape, grid(corner), 4.5, np.zeros(40, int), 3)


@pytest.mark.parametrize("last", [3, 40])
@pytest.mark.parametrize("corner", [1e200, complex(np.inf, np.inf)])
def test_a_finished_element_gives_no_warning_even_before_an_error(corner, last):
    assert restarts(escape, grid(corner), 4.5, np.zeros(40, int), last)


def test_a_function_that_keeps_raising_flags_is_compiled_cautiously():
    twin = nf.jit(escape, strict=True)
    for _ in range(10):
        assert_same(escape, grid(1e200), 4.5, np.zeros(40, int), 3, wrap=lambda _: twin)
    assert twin.stats().fallback_calls == 2


def shrinking(*lines, head="for t in range(9):", tail="pass"):
    start = ["v, at = x * 1, places * 1", "out = np.zeros(len(x))", "t = 0", head]
    body = ["v = v * 2 + 1", "done = abs(v) > 20", *lines]
    source = [*start, *(f"    {line}" for line in body), tail, "return out"]
    return function_from(["x", "places"], source)


DROP = "v, at = v[~done], at[~done]"
PLACES = np.random.default_rng(4).permutation(30)


@pytest.mark.parametrize(
    "function",
    [
        shrinking("out[at[done]] = t", DROP),
        shrinking("out[at] += v", DROP, "if not v.size: break"),
        shrinking("out[at[done]] = v[done]", DROP, tail="out[at] = -v"),
        shrinking("if done.any(): out[at[done]] = x[at[done]]", DROP),
        shrinking("out[at] = t", DROP, "t += 1", head="while len(at) and t < 9:"),
    ],
)
def test_each_element_of_a_shrinking_loop_runs_to_its_end(function):
    assert not restarts(function, whole_numbers(30), PLACES)


@pytest.mark.parametrize("place", [PLACES[1], -1, 30])
def test_places_that_repeat_or_are_odd_mean_what_they_do_in_numpy(place):
    function = shrinking("out[at] += v", DROP)
    assert restarts(function, whole_numbers(30), np.array([place, *PLACES[1:]]))


@pytest.mark.parametrize(
    "line",
    [
        "out[at] = len(v)",
        "v = v - v.sum()",
        "out[at[done]] = (v * 2)[: done.sum()]",
        "v = v[::-1] * 1",
        "out[at] = out[at[::-1]] + 1",
    ],
)
def test_elements_that_affect_each_other_stay_together(line):
    function, x = shrinking(line, "out[at] += v", DROP), whole_numbers(30)
    text = nf.jit(function, strict=True).compiler_ir(x, PLACES, stage="optimized_hlo")
    assert "xla_fp_raised" not in text
    assert_same(function, x, PLACES)


def test_finished_lanes_need_no_mask():
    function = shrinking("out[at[done]] = t", DROP)
    assert "or go on" in loops_of(function, whole_numbers(30), PLACES)
