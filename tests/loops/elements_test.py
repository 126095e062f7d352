"""Loops over single elements: checks in lanes and on threads, tables, and rows in wavefronts."""

import math

import numpy as np
import pytest

import numfuse as nf
from numfuse.backends.cpu import bounds, loops
from numfuse.loops import layout, pairing, signs, splitting, wavefront
from tests.support.compare import assert_same
from tests.support.schedules import assert_scheduled, loops_of, steps_that_change, whole_numbers
from tests.support.tuning import thread_count, tuned


def strictly(function):
    return nf.jit(function, strict=True)


def roots(x, out):
    for i in range(len(x)):
        t = float(x[i])
        for _ in range(200):
            t = 0.5 * t + 0.25 * float(x[i])
        out[i] = math.sqrt(t) + 1 / (t - 3)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("faults", "error"),
    [
        ({}, type(None)),
        ({421: -1}, ValueError),
        ({421: 6, 422: -1}, ZeroDivisionError),
        ({5: -1, 700: 6}, ValueError),
        ({1002: 6}, ZeroDivisionError),
    ],
)
def test_the_first_failing_trip_raises_and_only_earlier_ones_write(threads, faults, error):
    x = np.linspace(7, 9, 1003)
    x[list(faults)] = list(faults.values())
    text = loops_of(roots, x, np.zeros(1003))
    assert "threads" in text and "lanes" in text
    with thread_count(threads):
        assert isinstance(assert_same(roots, x, np.zeros(1003), wrap=strictly), error)


def distances(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        total = 0.0
        for k in range(x.shape[1]):
            total += x[i, k] * x[i, k]
        out[i] = math.sqrt(total)
    return out


def test_the_root_of_a_sum_of_squares_needs_no_check():
    def differences(x):
        total = 0.0
        for k in range(len(x)):
            total += x[k] * x[k]
            total -= 30
        return math.sqrt(total)

    assert_scheduled(signs.drop_safe_checks, distances, whole_numbers(50, 30))
    assert isinstance(assert_same(differences, whole_numbers(30), wrap=strictly), ValueError)


def test_a_loop_is_cut_where_it_changes_what_all_trips_read():
    def relax(d):
        for k in range(len(d)):
            for i in range(len(d)):
                for j in range(len(d)):
                    if d[i, k] + d[k, j] < d[i, j]:
                        d[i, j] = d[i, k] + d[k, j]

    def normalise(row, k):
        for j in range(len(row)):
            row[j] /= row[k]

    def reads_again(row, other):
        for j in range(len(row)):
            row[j] += row[30]
            other[j] = row[30]

    assert_scheduled(splitting.split_at_pivots, relax, whole_numbers(27, 27))
    for k in (0, 17, 49):
        assert_scheduled(splitting.split_at_pivots, normalise, np.arange(2.0, 52), k)
    arguments = np.arange(50.0), np.zeros(50)
    assert splitting.split_at_pivots not in steps_that_change(reads_again, *arguments)


def test_a_table_over_intervals_is_kept_in_both_layouts():
    def fold(table):
        n = len(table)
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                for k in range(i + 1, j):
                    table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])

    assert_scheduled(layout.keep_both_layouts, fold, whole_numbers(80, 80, dtype=np.int32))


def test_a_statement_on_a_whole_row_joins_the_wavefront():
    def relax(a):
        for i in range(1, len(a) - 1):
            a[i, 1:-1] += a[i - 1, 2:] + a[i, 2:] + a[i + 1, :-2]
            for j in range(1, a.shape[1] - 1):
                a[i, j] = (a[i, j] + a[i, j - 1]) / 5

    assert_scheduled(wavefront.run_in_wavefronts, relax, whole_numbers(23, 41))


def test_idle_lanes_raise_no_flag():
    def iterate(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            z = x[i]
            while z < 1e100:
                z = z * z + 1 / (z * z - z) + np.sqrt(z + z - 3)
            out[i] = z
        return out

    x = np.geomspace(2, 1e99, 64)
    text = loops_of(iterate, x)
    assert text.count("for ") == 2 and "lanes" in text
    assert assert_same(iterate, x, wrap=strictly) is None


def test_a_scatter_keeps_its_order_when_trips_read_together():
    def deposit(mesh, cells, weights):
        np.add.at(mesh, cells, weights * weights)

    random = np.random.default_rng(0)
    arguments = np.zeros(3), random.integers(0, 3, 1003), random.lognormal(0, 9, 1003)
    assert_scheduled(pairing.read_before_scattering, deposit, *arguments)


def test_counts_made_before_an_error_stay():
    def tally(counts, x, bins):
        for i in range(len(x)):
            t = x[i]
            for _ in range(100):
                t = 0.5 * t + 0.5 * x[i]
            if t < 0:
                raise KeyError
            np.add.at(counts, bins, 1)

    x = np.ones(4003)
    x[3001] = -1
    arguments = np.zeros(16, int), x, np.arange(100) % 16
    assert isinstance(assert_same(tally, *arguments, wrap=strictly), KeyError)


def halve(x, out):
    for i in range(len(x)):
        t, scale = float(x[i]), 1 / x[i]
        while t > 1:
            t *= 0.5
        out[i] = math.sqrt(t) + scale


@pytest.mark.parametrize("size", [64, 40_000])
def test_a_trip_that_never_ends_does_not_hide_an_earlier_error(size):
    x = np.full(size, 5.0)
    x[8:11], x[-1] = (-1, np.inf, 0), np.inf
    assert "lanes" in loops_of(halve, x, np.zeros(size))
    with thread_count(3):
        assert isinstance(assert_same(halve, x, np.zeros(size), wrap=strictly), ValueError)


def test_threads_reach_an_error_though_all_later_trips_never_end():
    ending, endless = np.full(40_000, 5.0), np.full(40_000, np.inf)
    endless[:9] = [5] * 8 + [-1]
    assert "threads" in loops_of(halve, ending, np.zeros_like(ending))
    compiled = strictly(halve)
    with thread_count(3):
        for calls in range(3):  # The pool runs every other long loop backwards.
            for _ in range(calls):
                compiled(ending, np.zeros_like(ending))
            error = assert_same(halve, endless, np.zeros_like(endless), wrap=lambda _: compiled)
            assert isinstance(error, ValueError)


@pytest.mark.parametrize("size", [64, 40_000])
def test_a_limit_that_is_out_of_reach_does_not_hide_an_earlier_error(size):
    def halve_at_most(x, out):
        for i in range(len(x)):
            t = float(x[i])
            for _ in range(10**12):
                if t <= 1:
                    break
                t *= 0.5
            out[i] = math.sqrt(t)

    x = np.full(size, np.inf)
    x[:9] = [5] * 8 + [-1]
    assert "lanes" in loops_of(halve_at_most, x, np.zeros(size))
    with thread_count(3):
        for _ in range(2):
            error = assert_same(halve_at_most, x, np.zeros(size), wrap=strictly)
            assert isinstance(error, ValueError)


def test_lanes_that_give_up_waiting_keep_their_values_and_warnings(monkeypatch):
    monkeypatch.setattr(loops, "_PATIENCE", 20)
    x = np.linspace(2, 900, 64)
    x[1], x[41] = 0, 1e30
    with tuned():
        assert assert_same(halve, x, np.zeros(64), wrap=strictly) is None


def test_lanes_read_no_neighbour_before_its_index_is_checked(monkeypatch):
    def pairs(x, out):
        for i in range(len(out)):
            t = x[2 * i]
            for _ in range(20):
                t = 0.5 * t + 0.5
            out[i] = math.sqrt(t) + x[2 * i + 1]

    monkeypatch.setattr(bounds, "ARE_CHECKED", True)
    assert "lanes" in loops_of(pairs, np.ones(127), np.zeros(64))
    with tuned():
        assert isinstance(assert_same(pairs, np.ones(127), np.zeros(64), wrap=strictly), IndexError)
