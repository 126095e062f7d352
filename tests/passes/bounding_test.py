"""`bound_loops`."""

import numpy as np
import pytest

from tests.passes.checking import through_passes

SCANS = [
    ("j = i", "j >= 0 and x[j] > key", "j -= 1"),
    ("j = i", "j < len(x) and x[j] > key", "j += 1"),
    ("j = i", "not (j < 0 or x[j] <= key)", "j -= 3"),
    ("j = i; k = 0", "j > 0 and k + 2 < len(x) and x[k] > key", "j -= 1; k += 2"),
    ("j = i", "j >= -5 and x[j] > key", "j -= 2"),
]


def scan(start, condition, step):
    lines = ["for i in range(len(x)):", f"    {start}", f"    while {condition}:"]
    return "\n".join([*lines, f"        y[j] += x[j]; {step}", "    y[i] -= j"])


@pytest.mark.parametrize("parts", SCANS)
@pytest.mark.parametrize("key", [-1.0, 0.3, 2.0])
def test_a_limited_counter_gives_a_count(parts, key):
    x = np.random.default_rng(0).random(11)
    module = through_passes(scan(*parts), x=x, y=np.zeros(11), key=key)
    assert all(op.attrs["count"] is not None for op in module.body.walk() if op.opcode == "loop")


def test_the_body_of_a_scan_has_no_checks():
    module = through_passes(scan(*SCANS[0]), x=np.ones(9), y=np.zeros(9), key=0.5)
    assert not any(op.opcode == "check" and op.attrs["error"] for op in module.body.walk())


def test_a_limit_that_is_only_an_alternative_gives_none():
    source = scan("j = i", "j >= 0 or x[j] > key", "j -= 1")
    module = through_passes(source, x=np.arange(9.0), y=np.zeros(9), key=4.0)
    assert any(op.attrs["count"] is None for op in module.body.walk() if op.opcode == "loop")
