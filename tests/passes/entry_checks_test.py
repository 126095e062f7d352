"""Checks that leave loops and move to the start, on traced functions."""

import numpy as np
import pytest

from tests.passes.checking import first_loop, through_passes


def traced(source):
    """Also compares with NumPy, with indices that are valid and that fail early and late."""
    for k in ([9, 1, 2, 0], [0, 1, -4, 9], [3, -1, 2, 0]):
        grid = np.array([k, [0, 0, 0, 0]] * 20)[::-1].copy()
        arguments = {"a": np.arange(4.0), "out": np.zeros(40), "k": np.array(k), "grid": grid}
        module = through_passes(source, p=400.0 * (k[0] == 9), **arguments)
    return module


def checks_come_first(module):
    effects = [op.opcode for op in module.body.ops if op.opcode in ("check", "store", "loop")]
    return "check" not in effects[effects.count("check") :]


@pytest.mark.parametrize(
    "source",
    [
        "out += 1; out *= 10.0**p",
        "out += 1; return a[k]",
        "out += 1; a[k[0]] = 2; out[1] = a[k[3]]",
    ],
)
def test_checks_on_the_arguments_come_first(source):
    assert checks_come_first(traced(source))


def test_a_check_that_passes_nothing_keeps_its_error():
    module = traced("t = a * 2; t[::2] = 1; return t[k]")
    assert checks_come_first(module)
    assert [op.attrs["error"] for op in module.body.ops if op.opcode == "check"] == [IndexError]


@pytest.mark.parametrize("source", ["k[::2] += 1; return a[k]", "k[k[1]] = 0; return a[k[0]]"])
def test_a_check_on_memory_that_was_written_stays(source):
    assert not checks_come_first(traced(source))


@pytest.mark.parametrize(
    "source",
    [
        "for i in range(40):\n    out[i] = a[grid[i, 0]]",
        "for i in range(40):\n    out[i] = a[grid[39 - i]].sum()",
        "for i in range(40):\n    for j in range(4):\n        out[i] += a[grid[i, j]]",
        "for i in range(40):\n    out[i] = a[grid[i, 3] ^ (i // 20)]",
        "for i in range(40):\n    out[i] = a[k[grid[i, 1] : grid[i, 2] + 2]].sum()",
        "for i in range(k[0], k[3] * 5):\n    out[i] += 1",
    ],
)
def test_a_loop_is_freed_of_its_checks(source):
    assert "check" not in first_loop(traced(source)).regions[0].opcodes


@pytest.mark.parametrize(
    "source",
    [
        "for i in range(39):\n    out[i] = a[grid[i, 0]]\n    grid[i + 1, 0] = 0",
        "for i in range(40):\n    out[i] = a[grid[i, 0]]\n    if out[i] == 0: break",
        "for i in range(40):\n    if i % 2 == 0: out[i] = a[grid[i, 0]]",
    ],
)
def test_a_check_that_may_not_be_reached_as_foreseen_stays_in_its_loop(source):
    assert "check" in first_loop(traced(source)).regions[0].opcodes
