"""The limits on the compiler's own work."""

import numpy as np
import pytest

import numfuse as nf
from numfuse import frontend
from numfuse.frontend import budget
from tests.support.compare import assert_same, function_from

X = np.arange(8.0)
WORDS = tuple("abcdefghij")


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "MAX_STEPS", 1600)
    monkeypatch.setattr(budget, "MAX_OPS", 160)


@pytest.fixture
def budgets(monkeypatch):
    made, start = [], budget.Budget.__init__
    monkeypatch.setattr(budget.Budget, "__init__", lambda *a: made.append(a[0]) or start(*a))
    return made


def million_terms(x):
    w = WORDS
    return [x for _ in w for _ in w for _ in w for _ in w for _ in w for _ in w][-1]


def halves(x):
    if len(x) == 1:
        return x
    a, b = halves(x[::2]), halves(x[1::2])
    return np.concatenate([a + b, a - b])


def many_ops(x):
    for _ in WORDS * 3:
        x = np.sort(x)[::-1] + x.mean()
    return x


def test_unrolling_without_a_statement_is_limited():
    with pytest.raises(nf.UncompilableError, match=r"over 6\d{4} steps.*too slow to compile"):
        nf.jit(million_terms, strict=True)(X)


def test_the_ops_are_limited(small_budget):
    with pytest.raises(nf.UncompilableError, match=r"over \d+ ops.*too slow to compile"):
        nf.jit(many_ops, strict=True)(X)


def test_the_limits_grow_with_the_source():
    lines = [f"x = x * 0.5 + np.sqrt(abs(x - {k}))" for k in range(3000)]
    trace = frontend.trace(function_from(["x"], [*lines, "return x"]), (X,), {}, frontend.History())
    assert len(trace.module.body.ops) > budget.MAX_OPS


def test_the_body_of_a_loop_that_is_too_large_is_clustered(small_budget):
    f = nf.jit(many_ops)
    assert_same(many_ops, X, wrap=lambda _: f)
    assert f.stats().compiled_calls >= 29


@pytest.mark.filterwarnings("ignore:halves cannot be compiled")
def test_clusters_and_new_sizes_do_not_spend_the_budget_again_and_again(small_budget, budgets):
    f = nf.jit(halves)
    for power in (10, 9, 8, 7, 6):
        x = np.arange(2.0**power)
        np.testing.assert_array_equal(f(x), halves(x))
    assert 0 < sum(each.steps for each in budgets if each.is_spent) < 4 * budget.MAX_STEPS
    assert sum(each.steps > budget.MAX_STEPS for each in budgets) <= 2
