"""Time loops as solvers write them: which copies they lose, and how they are shared and tiled."""

import re

import numpy as np
import pytest

import numfuse as nf
from numfuse.loops import rotation, skewing
from tests.support import tuning
from tests.support.compare import assert_same
from tests.support.schedules import assert_scheduled, loops_of


def random(*shape):
    return np.random.default_rng(len(shape)).random(shape)


def poisson(p, b, sweeps):
    for _ in range(sweeps):
        old = p.copy()
        p[1:-1, 1:-1] = (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:]) / 3 - b[1:-1, 1:-1]
        p[1:-1, 0] = 0.5 * (old[1:-1, -1] + old[1:-1, 1])
        p[0] = p[1]
        p[:, -1] = p[:, -2]
        p[-1] = p[-3]


def leapfrog(before, now, new, steps):
    for _ in range(steps):
        new[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.25 * (now[2:] - 2 * now[1:-1] + now[:-2])
        new[0] = 0
        before[:] = now
        now[:] = new


def until_converged(u, most):
    for sweep in range(most):
        old = u.copy()
        u[1:-1] = 0.5 * (old[2:] + old[:-2])
        if np.abs(u - old).max() < 0.05:
            return sweep
    return -1


@pytest.mark.parametrize("steps", [6, 7, 8, 41])
def test_copies_of_the_last_step_become_turns(steps):
    assert_scheduled(rotation.rotate, poisson, random(90, 70), random(90, 70), steps)
    assert_scheduled(rotation.rotate, leapfrog, *random(3, 5000), steps)
    assert_scheduled(rotation.rotate, until_converged, random(300), steps)


def test_a_leapfrog_keeps_three_places_and_copies_none_in_its_loop():
    text = loops_of(leapfrog, *map(np.copy, random(3, 500)), 30)
    assert re.search(r"float64\[3, \d+\]", text)
    assert not re.search(r"^ {6,}\w+\[.*\] = \w+\[[^]]*\]$", text, re.MULTILINE)


def test_a_loop_with_no_trip_leaves_its_arrays_alone():
    twin = nf.jit(leapfrog, strict=True)
    for steps in (9, 8, 7, 0):
        assert_same(leapfrog, *map(np.copy, random(3, 500)), steps, wrap=lambda _: twin)


def test_boundary_rows_do_not_widen_the_wedges():
    assert_scheduled(skewing.skew, poisson, random(301, 70), random(301, 70), 50)


def coupled(u, v, dt, dx, steps):
    for _ in range(steps):
        u[1:-1] += dt * (v[2:] - v[:-2])
        v[1:-1] += dt / dx * (u[2:] - u[:-2])


def test_a_division_of_python_floats_does_not_keep_a_loop_from_being_tiled():
    assert_scheduled(skewing.skew, coupled, random(9000), random(9000), 0.1, 0.5, 20)


def test_its_error_still_comes_after_the_first_write():
    error = assert_same(coupled, random(9000), random(9000), 0.1, 0.0, 20)
    assert isinstance(error, ZeroDivisionError)


def test_a_column_is_read_in_the_trip_of_its_row():
    def relax(d):
        for k in range(len(d)):
            d[:] = np.minimum(d, d[:, k, None] + d[k])

    d = (100 * random(300, 300)).astype(np.int32)
    assert "[300, 1]" not in loops_of(relax, d)
    assert_same(relax, d)


def test_a_small_loop_follows_the_threads_that_hold_its_rows():
    def smooth(u, v):
        while u[0, 0] < 9:
            v[:] = np.sqrt(u) / (u + 1)
            u[0, 0] += 1
            u[1:] = v[:-1]

    assert loops_of(smooth, random(90, 90), random(90, 90)).count("# threads") == 2
    assert_same(smooth, random(90, 90), random(90, 90))


def test_a_scalar_is_read_after_the_temporary_that_holds_it_is_made():
    def rolling(x, y):
        for _ in range(5):
            x = np.roll(x, 1)
            y += x
            x[0] = x[-2]
            x[1] += x[0]

    with tuning.tuned("skewing"):
        assert_same(rolling, random(17), random(17))
