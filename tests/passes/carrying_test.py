"""`carry_in_place` and `unroll_swaps`, which both free loops of carried references."""

import numpy as np
import pytest

from tests.passes.checking import through_passes


def carries_references(source, size):
    """Also compares with NumPy, for a trip count that is known only at run time."""
    rng = np.random.default_rng(0)
    arrays = {name: rng.uniform(-1, 1, size) for name in "xy"}
    for n in (0, 1, 2, 3, 4):
        module = through_passes(source, a=rng.random((size, size)), n=np.array([n]), **arrays)
    loops = (op for op in module.body.walk() if op.opcode == "loop")
    return any(x.is_ref for op in loops for x in op.results)


def loop(body, before="", after="return x, y"):
    return "\n".join([before, "for i in range(n[0]):", *(f"    {x}" for x in body), after])


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(
    "source",
    [
        loop(["x = x * 0.5 + y"]),
        loop(["x = x * 0.5 + y"], after="x += 1; return x"),
        loop(["x = a @ x", "y = y + x"], before="x = x * 2; y = y.copy()"),
        loop(["x = x + y * (x @ x)"], before="x = x * 0.01"),
        loop(["x, y = x + y, x - y"]),
        loop(["x, y = y, x + y"], after="return x + y"),
        loop(["t = x.copy()", "t[1:] += x[:-1]", "x = t"]),
        loop(["y[1:] = x[:-1] + i", "x, y = y, x"]),
        loop(["y[1:] = x[:-1] + i", "x, y = y, x", "s += x[1]"], "s = y[0]", "return s, y"),
        loop(["z[:] = 2 * y - x", "x, y, z = y, z, x"], "z = np.empty_like(x)"),
    ],
)
def test_no_reference_is_carried(source, size):
    assert not carries_references(source, size)


@pytest.mark.parametrize(
    "source",
    [
        loop(["q = w + y", "q += 1", "if q[0] < 1.5:", "    w = q"], "w = x * 2", "return w"),
        loop(["x = a @ x", "if i % 2:", "    x = x - y"]),
        loop(["for j in range(i):", "    x = a @ x"], after="return x.sum()"),
    ],
)
def test_branches_and_inner_loops_pass_small_arrays_in_place(source):
    assert not carries_references(source, 3)


@pytest.mark.parametrize(
    "source",
    [
        loop(["x += 1", "x = x * 2"]),
        loop(["y += x", "x = y"]),
        loop(["x = y = x + y"]),
        loop(["x, y = y, x + y"]),
        loop(["if i == 2:", "    x = x * 2"]),
        loop(["x = a[i % 3]"], after="a += 1; return x.sum()"),
        loop(["x = (x * 2)[::-1]"]),
        loop(["t = x * 2", "if i % 2:", "    x = t", "t += 1"], after="return x.sum()"),
    ],
)
def test_references_are_carried_where_a_copy_would_show(source):
    assert carries_references(source, 3)


def test_a_large_stencil_with_a_full_reduction_is_not_copied_on_each_trip():
    source = loop(["x = np.roll(x, 1) + x", "y[i] = x.sum()"])
    assert carries_references(source, 300)


def test_a_first_value_with_other_strides_is_copied_in():
    assert not carries_references(loop(["x = x * 0.5 + y"], before="x = a[:, 0]"), 3)


def test_a_loop_that_can_stop_early_keeps_its_array_in_place():
    body = ["x = x * 0.5 + y", "if x[0] > 0.5: break"]
    assert not carries_references(loop(body), 300)
