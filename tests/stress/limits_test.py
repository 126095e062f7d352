"""Programs past the compiler's limits are refused early, and give NumPy's results."""

import numpy as np
import pytest

import numfuse as nf
from numfuse import frontend
from numfuse.frontend import budget
from tests.support.compare import assert_same, function_from
from tools.stress import growth

X = np.linspace(0, 1, 64)


def with_exits(count):
    return function_from(["s"], [*(f"if s == {k}: return {k}" for k in range(count)), "return -1"])


@pytest.mark.parametrize("shape", growth.SHAPES)
def test_every_shape_of_program_compiles(shape):
    assert growth.first_call(shape, 12)[1] != "NumPy"


def test_early_exits_do_not_nest():
    function = with_exits(budget.MAX_NESTING + 5)
    twin = nf.jit(function, strict=True)
    for s in (0.0, 40.0, 41.0, 42.0, 149.0, 0.5):
        assert_same(function, s, wrap=lambda _: twin)
    assert twin.stats().compiled_calls == 6


def test_a_sum_of_many_terms_compiles():
    assert growth.first_call("expression", 5000)[1] == "compiled"


def test_nesting_has_a_limit(monkeypatch):
    monkeypatch.setattr(budget, "MAX_NESTING", 3)
    function = function_from(["x", "s"], [*growth.SHAPES["nested-branches"](200), "return s"])
    with pytest.raises(nf.UncompilableError, match="nests over 3"):
        nf.jit(function, strict=True)(X, 0.5)


TOO_MUCH = {
    "loop": ["for _ in 'x' * 400:", " for _ in 'y' * 20:", "  x = np.sin(x) + x.mean()"],
    "helpers": ["s = x[0]", *growth.SHAPES["helpers"](5000)],
    "recursion": ["def f(n): return x if n < 2 else f(n - 1) + f(n - 2)", "x = f(25)"],
}


@pytest.mark.parametrize("lines", TOO_MUCH.values(), ids=TOO_MUCH)
def test_what_cannot_fit_the_budget_is_stopped_long_before_it_is_spent(monkeypatch, lines):
    spent, refusal = [], budget.Budget._refusal
    monkeypatch.setattr(
        budget.Budget, "_refusal", lambda *a: spent.append(a[0].steps) or refusal(*a)
    )
    with pytest.raises(nf.UncompilableError, match="too slow to compile"):
        nf.jit(function_from(["x"], [*lines, "return x"]), strict=True)(X)
    assert spent[0] < budget.MAX_STEPS / 5


@pytest.mark.parametrize(
    "lines",
    [
        ["def f(n): return x if n < 2 else f(n - 1) + f(n - 2)", "return f(9)"],
        [
            "def f(n): return x if n < 2 else f(n - 1) + 1 if n % 2 else f(n - 1) * 2",
            "return f(30)",
        ],
        ["if x[0]: pass; pass; pass; pass; pass"] * 500,
    ],
)
def test_what_fits_the_budget_is_not_stopped(monkeypatch, lines):
    monkeypatch.setattr(budget, "MAX_STEPS", 2000)
    function = function_from(["x"], lines)
    assert frontend.trace(function, (X,), {}, frontend.History()).module.body.ops
