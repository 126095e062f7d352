"""The scenarios of `python -m tools.stress`, at small sizes."""

import pytest

from tools.stress import runner

SIZES = {"calls": 20_000, "functions": 40, "allocations": 1, "threads": 4, "forks": 8, "exits": 1}


@pytest.mark.parametrize("name", SIZES)
def test_scenario(name):
    assert runner.passes(name, SIZES[name])
