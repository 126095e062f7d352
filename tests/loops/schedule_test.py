"""Each transformation, on a program that is large enough to trigger it as it stands."""

import math
import re

import numpy as np
import pytest

from numfuse.backends.cpu import bounds
from numfuse.loops import (
    distribution,
    interchange,
    jamming,
    lanes,
    layout,
    pieces,
    registers,
    reshaping,
    rotation,
    scanning,
    settling,
    skewing,
    threads,
    variables,
    wavefront,
)
from tests.support.compare import assert_same
from tests.support.schedules import assert_scheduled, loops_of, steps_that_change, whole_numbers
from tests.support.tuning import thread_count, tuned


def random(*shape):
    return np.random.default_rng(1).random(shape)


def jacobi(t, sweeps):
    for _ in range(sweeps):
        t[1:-1, 1:-1] = 0.25 * (t[:-2, 1:-1] + t[2:, 1:-1] + t[1:-1, :-2] + t[1:-1, 2:])
        t[:, 0] = t[:, 1]
        t[-1] = t[-2]


def periodic(u, steps):
    for _ in range(steps):
        u += 0.1 * (np.roll(u, 1, 0) + np.roll(u, -2, 0) + np.roll(u, 1, 1) - 3 * u)


def leapfrog(e, h, steps):
    for step in range(steps):
        e[0] = step
        h -= 0.5 * (e[1:] - e[:-1])
        e[1:-1] -= 0.5 * (h[1:] - h[:-1])


@pytest.mark.parametrize("steps", [7, 70])
def test_time_loops_are_skewed(steps):
    assert_scheduled(skewing.skew, jacobi, random(131, 77), steps)
    assert_scheduled(skewing.skew, periodic, random(101, 90), steps)
    assert_scheduled(skewing.skew, leapfrog, random(9001), random(9000), steps)


def test_a_chain_of_stencils_keeps_a_few_rows_of_each_temporary():
    def edges(image):
        smooth = (image[:-2] + 2 * image[1:-1] + image[2:]) / 4
        slope = np.sqrt((smooth[2:] - smooth[:-2]) ** 2 + smooth[1:-1])
        return slope[:-1] / slope[1:]

    assert_scheduled(skewing.skew, edges, random(1501, 700))
    assert "[1499, 700]" not in loops_of(edges, random(1501, 700))


def test_an_array_alternates_between_two_copies():
    def until_flat(u):
        while u[5] > 0.55:
            u[1:-1] = 0.5 * (u[2:] + u[:-2])

    assert_scheduled(rotation.rotate, jacobi, random(20, 30), 9)
    assert_scheduled(rotation.rotate, until_flat, np.r_[0.0, np.ones(99)])


def test_independent_rows_move_outside_a_recurrence():
    def smooth(x):
        for t in range(1, x.shape[1]):
            x[:, t] = 0.5 * x[:, t] + 0.25 * x[:, t - 1]

    assert_scheduled(interchange.interchange, smooth, random(37, 200))
    assert_scheduled(registers.promote, smooth, random(37, 200))
    assert_scheduled(interchange.interchange, smooth, random(1300, 700).T.copy().T)


def test_independent_loops_follow_memory():
    def pool(x):
        out = np.empty((len(x), 19, 24))
        for k in range(19):
            out[:, k] = np.maximum(x[:, 2 * k], x[:, 2 * k + 1])
        return out

    assert_scheduled(reshaping.reorder, pool, random(30, 38, 24))


@pytest.mark.parametrize("rows", [40, 43])
def test_rows_of_a_recurrence_run_as_a_wavefront(rows):
    def relax(x):
        largest = 0.0
        for i in range(1, len(x) - 1):
            for j in range(max(1, i - 30), min(i + 30, x.shape[1] - 1)):
                change = 0.25 * (x[i - 1, j + 1] + x[i, j - 1] + x[i + 1, j - 1]) - x[i, j]
                x[i, j] += change
                largest = max(largest, abs(change))
        return largest + x[0, 0]

    assert_scheduled(wavefront.run_in_wavefronts, relax, random(rows, 61))


def test_sums_of_products_are_tiled_in_registers():
    def gram(a):
        out = np.zeros((len(a), len(a)))
        for i in range(len(a)):
            for k in range(a.shape[1]):
                out[i, : i + 1] += a[i, k] * a[: i + 1, k]
        return out

    assert_scheduled(jamming.jam, lambda a, x: a @ x, whole_numbers(203, 301), whole_numbers(301))
    assert_scheduled(jamming.jam, lambda a, x: x @ a, whole_numbers(203, 301), whole_numbers(203))
    assert_scheduled(jamming.jam, gram, random(70, 50))


def test_a_matrix_walked_by_columns_is_transposed():
    def orthogonalise(q):
        for k in range(q.shape[1]):
            q[:, k] /= np.sqrt(q[:, k] @ q[:, k])
            for j in range(k + 1, q.shape[1]):
                q[:, j] -= (q[:, k] @ q[:, j]) * q[:, k]

    assert_scheduled(layout.transpose, orthogonalise, random(400, 100) - 0.5, rtol=1e-11)


def test_terms_are_computed_ahead_and_added_in_order():
    def total(x):
        s = x[0]
        for i in range(len(x)):
            s += 1 / np.sqrt(x[i] + 1e-9) / 3
        return s

    assert_scheduled(distribution.compute_ahead, total, random(1001))


@pytest.mark.parametrize("odd", [0.5, 0.0, -1.0])
def test_silent_work_is_computed_ahead_of_checks(odd):
    def waits(draws, out):
        clock = 1.0
        for i in range(len(draws)):
            clock -= math.log(draws[i]) / clock
            out[i] = clock * np.sqrt(draws[i])

    draws = random(600) * 0.9 + 0.05
    draws[300], draws[301] = odd, odd  # The second's root would warn, if it were taken.
    assert distribution.compute_ahead in steps_that_change(waits, draws, np.zeros(600))
    error = assert_same(waits, draws, np.zeros(600), rtol=1e-13)
    assert isinstance(error, ValueError) == (odd <= 0)


@pytest.mark.parametrize("start", [0, 2**31 - 40])
def test_what_a_row_takes_from_the_one_above_is_computed_ahead(start):
    def align(a, b, table):
        for i in range(len(a)):
            for j in range(len(b)):
                diagonal = table[i, j] + (2 if a[i] == b[j] else -1)
                table[i + 1, j + 1] = max(table[i + 1, j] - 2, diagonal, table[i, j + 1] - 2)

    a, b = ((random(n) * 4).astype(np.uint8) for n in (30, 300))
    assert_scheduled(distribution.compute_ahead, align, a, b, np.full((31, 301), start, np.int32))


def test_a_matrix_whose_rows_suit_the_lanes_is_not_transposed():
    def likeliest(weights, score, origins):
        for t in range(len(origins)):
            candidates = score[:, None] + weights
            origins[t], score = candidates.argmax(axis=0), candidates.max(axis=0)

    arguments = random(96, 96), random(96), np.zeros((400, 96), int)
    assert layout.transpose not in steps_that_change(likeliest, *arguments)


def test_a_counter_under_a_branch_is_a_reduction():
    def close_pairs(x):
        count = 0
        for i in range(len(x)):
            for j in range(len(x)):
                if abs(x[i] - x[j]) < 0.1:
                    count += 1
        return count

    assert_scheduled(variables.merge_variables, close_pairs, random(401))
    assert "threads" in loops_of(close_pairs, random(401))


def test_a_masked_iteration_stops_when_it_has_settled():
    def halvings(x):
        counts = np.zeros(x.shape, np.int64)
        for _ in range(60):
            large = x > 1e-3
            x[large] /= 2
            counts += large
        return counts

    assert_scheduled(settling.stop_when_settled, halvings, random(301) ** 8)


def test_masks_are_scanned_by_words():
    assert_scheduled(scanning.scan_masks, lambda x: x[x > 0.7], random(1001))


def test_wraps_and_clamps_are_straightened():
    def fn(a, shift):
        return np.roll(a, shift[0], 1) + np.pad(a, 2)[1:-3, :-4] + np.pad(a, 1, "edge")[2:, 2:]

    for shift in (-50, 0, 3):
        assert_scheduled(pieces.straighten, fn, random(9, 131), np.array([shift]))


def test_threads_start_above_a_size():
    def fn(a):
        return a * 2, a.sum(axis=0), a.max()

    assert "threads" not in loops_of(fn, whole_numbers(20, 30))
    assert_scheduled(threads.parallelize, fn, whole_numbers(700, 301))


def test_lanes_that_leave_a_loop_early_raise_no_flag():
    def escape_times(c):
        out = np.zeros(len(c), np.int64)
        for k in range(len(c)):
            z, n = c[k], 0
            while n < 50 and z < 1e100:
                z, n = z * z + c[k], n + 1
            out[k] = n
        return out

    c = np.linspace(-1, 3, 203)
    assert re.search(r"lanes\n(    .*\n)*    +for .*count", loops_of(escape_times, c))
    assert_same(escape_times, c)


def test_lanes_lose_none_of_their_neighbours_counts():
    def deposit(nodes, weights):
        i, j, _ = np.indices(weights.shape)
        np.add.at(nodes, i + j, weights)

    arguments = np.zeros(501, int), whole_numbers(500, 2, 2, dtype=int)
    assert_scheduled(lanes.vectorize, deposit, *arguments)


@pytest.mark.parametrize("stride", [0, 1])
def test_lanes_whose_stride_turns_out_to_be_zero_take_turns(stride):
    def deposit(nodes, weights, k):
        np.add.at(nodes, np.arange(len(weights)) * (int(k[0]) % 2), weights)

    arguments = np.zeros(500, int), np.arange(500), np.array([stride])
    assert_scheduled(lanes.vectorize, deposit, *arguments)


@pytest.mark.parametrize("rows", [20, 5000])
def test_a_total_that_no_trip_reaches_is_not_touched(rows, monkeypatch):
    def tally(x, size):
        counts = np.zeros(size[0], int)
        for i in range(len(x)):
            if x[i, 0] > 100:
                np.add.at(counts, np.full(x.shape[1], 10**10), x[i])
        return counts

    monkeypatch.setattr(bounds, "ARE_CHECKED", True)
    with tuned():
        assert_scheduled(lanes.vectorize, tally, whole_numbers(rows, 100, dtype=int), np.array([4]))


def test_threads_share_a_sum_whose_array_has_other_uses():
    def reading(table, x):
        table[0] = x.sum(axis=0)
        return table[1:] * x

    def writing(table, x):
        table[0] = x.sum(axis=0)
        table[1:] = 2 * x

    arguments = whole_numbers(5001, 40), whole_numbers(5000, 40, seed=1)
    assert_scheduled(threads.parallelize, reading, *arguments)
    assert_scheduled(threads.parallelize, writing, *arguments)


def test_a_foreign_ufunc_in_a_skewed_loop_stays_on_the_calling_thread():
    special = pytest.importorskip("scipy.special")

    def bending(u):
        for _ in range(10):
            u[1:-1, 1:-1] = special.gammaln(u[:-2, 1:-1] + u[2:, 2:] + u[1:-1, :-2] + 1)

    with thread_count(3):
        assert_scheduled(skewing.skew, bending, random(150, 150))
        text = loops_of(bending, random(150, 150))
    assert not re.search(r"^( +)for .*threads.*\n(\1 .*\n)*\1 .*gammaln", text, re.MULTILINE)
