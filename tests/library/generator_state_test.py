"""What the runtime does with a generator: its lock, and its state when a call restarts."""

import threading

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_equal


class Subclassed(np.random.PCG64):
    """Its state is saved through the `state` property."""


def draw_then_overflow(g, n):
    first = g.standard_normal(3)
    return first, (n + int(g.random() < 2)) ** 4, g.random()


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.RandomState,
        *(
            lambda seed, kind=kind: np.random.Generator(kind(seed))
            for kind in (np.random.MT19937, np.random.Philox, np.random.SFC64, Subclassed)
        ),
    ],
)
def test_a_restart_takes_its_draws_back(make):
    compiled, ours, numpys = nf.jit(draw_then_overflow, strict=True), make(1), make(1)
    for _ in range(2):
        assert_equal(compiled(ours, 2**20), draw_then_overflow(numpys, 2**20))
    assert compiled.stats().fallback_calls == 2


def test_a_restart_takes_a_seeding_back():
    def reseed(n):
        first = np.random.randn()
        np.random.seed(5)
        return first, (n + int(np.random.rand() < 2)) ** 4

    outcomes = []
    for run in (reseed, nf.jit(reseed, strict=True)):
        np.random.seed(1)
        outcomes.append((run(2**20), np.random.randn(2)))
    assert_equal(*outcomes)


def alternate(g, h, out):
    for k in range(len(out)):
        out[k, 0] = g.random()
        out[k, 1] = h.random()


def test_threads_share_generators_without_losing_a_draw_or_deadlocking():
    compiled, count, calls = nf.jit(alternate, strict=True), 100_000, 5
    g, h = np.random.default_rng(1), np.random.default_rng(2)
    outs = np.empty((2, calls, count, 2))

    def work(generators, parts):
        for part in parts:
            compiled(*generators, part)

    jobs = zip([(g, h), (h, g)], outs, strict=True)
    threads = [threading.Thread(target=work, args=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    from_g = np.sort([outs[0, ..., 0], outs[1, ..., 1]], None)
    assert_equal(from_g, np.sort(np.random.default_rng(1).random(from_g.size)))


def test_the_lock_is_released_after_an_error():
    def fails(g, a):
        return a[g.integers(5, 9)]

    g, taken = np.random.default_rng(0), []
    with pytest.raises(IndexError):
        nf.jit(fails, strict=True)(g, np.ones(2))
    other = threading.Thread(target=lambda: taken.append(g.bit_generator.lock.acquire(False)))
    other.start()
    other.join()
    assert taken == [True]
