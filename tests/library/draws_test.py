"""Random draws continue NumPy's exact stream."""

import numpy as np
import pytest

from tests.support.compare import (
    assert_each,
    assert_equal,
    assert_expressions,
    assert_same,
    compiled,
    function_from,
)

ARRANGEMENTS = """
    g.permutation(7)
    g.permutation(a)
    b = np.outer(a, a); g.shuffle(b); g.shuffle(b[0]); b
    g.choice(9)
    g.choice(a)
    g.choice(a, (2, 3))
    g.choice(4, p=a / a.sum())
    g.choice(a, 5, p=a / a.sum())
    g.choice(a, 3, replace=False)
    g.choice(4, 2, False, a / a.sum())
"""
LEGACY = """
    g.rand(), g.rand(2, 3), g.random(2), g.random_sample()
    g.randn(), g.randn(3), g.normal(a, 2), g.standard_normal((1, 2)), g.normal()
    g.uniform(-1, a), g.uniform(3, 2), g.poisson(a * 9), g.laplace()
    g.exponential(), g.exponential(2, 50), g.lognormal(a, 1, (9, 4))
    g.gamma(a), g.beta(2, 3, 4), g.binomial(9, 0.3, 2), g.geometric(0.5, 3), g.randn()
    g.randint(5), g.randint(-3, 2**40, 4), g.randint(0, 9, 7, np.uint8)
"""
A = np.array([0.5, 1.0, 2.0, 4.0])


def test_distributions():
    assert_expressions(
        """
        g.random(), g.random(3), g.random((2, 2), np.float32), g.random(()), g.random(0)
        g.standard_normal(), g.standard_normal(3, dtype=np.float32), g.standard_exponential(2)
        g.normal(), g.normal(a, 2), g.normal(scale=a[:, None], size=(4, 3))
        g.uniform(), g.uniform(-a, a[0]), g.uniform(1, 3, 5)
        g.exponential(a), g.lognormal(1, 0.5), g.gamma(a, 2), g.beta(a, 3), g.standard_gamma(2)
        g.laplace(), g.gumbel(), g.logistic(), g.rayleigh(a), g.chisquare(a), g.standard_t(3)
        g.standard_cauchy(), g.pareto(a), g.weibull(a), g.vonmises(0, a)
        g.poisson(), g.poisson(a * 9), g.geometric(0.2, 3)
        g.binomial(5, 0.3), g.binomial(900, a / 5)
        g.integers(9), g.integers(-5, n, (2, 3)), g.integers(2**62, size=2)
        g.integers(5, dtype=int), g.integers(0, size=0)
        g.integers(-9, 127, 7, np.int8, True), g.integers(9, size=3, dtype="H")
        """
        + ARRANGEMENTS,
        g=np.random.default_rng(1),
        a=A,
        n=12,
    )


@pytest.mark.parametrize("kind", ["PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_draws_in_a_loop(kind):
    def walk(g, steps):
        x = 0.0
        for _ in range(steps):
            g.random()
            step = g.normal()
            if g.random() < 0.5:
                x += step * g.integers(1, 4)
        return x

    assert_same(walk, np.random.Generator(getattr(np.random, kind)(2)), 50)


def test_two_names_for_one_stream():
    def interleave(g, h):
        return g.random(2), h.random(2), g.random()

    g = np.random.default_rng(3)
    assert_same(interleave, g, g)
    assert_same(interleave, g, np.random.Generator(g.bit_generator))


@pytest.mark.parametrize("source", ["np.random", "np.random.RandomState(4)"])
def test_legacy_stream(source):
    lines = [f"g = {source}", "r = []"]
    for line in (LEGACY + ARRANGEMENTS).split("\n"):
        setup, end, last = line.strip().rpartition(";")
        lines += [f"{setup}{end} r.append(({last}))".strip()] if last else []
    fn = function_from(["a"], [*lines, "return r"])
    outcomes = []
    for run in (fn, compiled(fn)):
        np.random.seed(4)
        np.random.randn()  # Leaves a spare normal deviate.
        outcomes.append((run(A), run(A), np.random.randn(2)))
    assert_equal(*outcomes)


def test_seeding_inside_the_function():
    assert_expressions(
        """
        np.random.randn(); np.random.seed(n); np.random.randn(3)
        g = np.random.default_rng(n); g.normal(size=2), g.random()
        np.random.default_rng(5).integers(9, size=4)
        """,
        n=6,
    )


def test_errors_leave_earlier_draws_made_once():
    assert_each(
        """
        g.random(); g.normal(0, -a)
        g.random(); a[g.integers(4, 9)]
        g.integers(3, 3)
        g.integers(300, dtype=np.uint8)
        g.uniform(0, np.inf)
        g.poisson(-a[0])
        g.binomial(3, a)
        g.normal(a, size=3)
        g.random(-1)
        g.random(); g.choice(a, 5, replace=False)
        """,
        raises=True,
        g=np.random.default_rng(1),
        a=A,
    )
