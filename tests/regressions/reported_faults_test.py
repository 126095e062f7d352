"""Kinds of fault that users reported against other array compilers. Each stands for its kind."""

import pytest

import numfuse as nf
from tests.regressions import harness, reported_behaviour, reported_values  # noqa: F401
from tests.support.compare import assert_equal


@pytest.mark.parametrize("case", harness.CASES, ids=lambda case: case.make.__name__)
def test_behaves_as_numpy_does(case):
    _, want = harness.observe(case.make)
    assert all(call["error"] is case.raises for call in want)
    jitted, got = harness.observe(case.make, nf.jit(strict=case.whole))
    assert_equal(got, want, rtol=2e-6 if case.inexact else 0)
    if case.whole and not case.restarts:
        assert jitted.stats().compiled_calls == len(got)
