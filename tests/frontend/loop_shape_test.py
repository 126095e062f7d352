"""Loops stay rolled, and carry no more branches and checks than they need."""

import collections

import numpy as np
import pytest

from numfuse.frontend import History, trace
from tests.support.compare import function_from


def opcodes(lines, *sizes):
    """How often each opcode occurs, after calls with these sizes."""
    function, history = function_from(["x", "n"], lines), History()
    for n in sizes:
        module = trace(function, (np.ones((n, n)), n), {}, history).module
    return collections.Counter(op.opcode for op in module.body.walk())


NEST = ["for i in range(len(x)):", " for j in range(x.shape[1]):"]


@pytest.mark.parametrize("sizes", [(40,), (40, 50)])
@pytest.mark.parametrize(
    "statement", ["s += x[i, j]", "s = max(s, x[i, j])", "s += 1", "x[i, j] = max(x[i, j], 0)"]
)
def test_a_nest_stays_perfect(statement, sizes):
    found = opcodes(["s = 0", *NEST, f"  {statement}", "return s"], *sizes)
    assert (found["loop"], found["cond"], found["check"]) == (2, 0, 0)


def test_counters_need_no_overflow_check():
    loops = ["while x[0, 0] < 9:", " for j in range(n):", "  while x[1, 1] < j:"]
    found = opcodes(["k = 0", *loops, "   k += 2", "   x += 1", "return k"], 40, 50)
    assert found["check"] == 0


def test_a_while_loop_that_counts_needs_no_index_check():
    found = opcodes(["i = 0", "while i < len(x):", " x[i] += 1", " i += 1", "return i"], 40, 50)
    assert (found["loop"], found["cond"], found["check"]) == (1, 0, 0)


def test_the_size_of_the_ir_does_not_depend_on_the_trip_count():
    lines = ["rows = []", "for a, b in zip(x, reversed(x)):", " rows.append(a + b)"]
    small, large = (opcodes([*lines, "return np.array(rows)"], n) for n in (5, 500))
    assert small == large and large["loop"] == 1 and large["cond"] == 0


@pytest.mark.parametrize("item", ["x[i, j] if x[i, j] > 0", "x[i, j] * 2 + x[j, i] if True"])
def test_a_large_nested_comprehension_is_not_unrolled(item):
    value, condition = item.split(" if ")
    clauses = f"for i in range(n) for j in range(n) if {condition}"
    assert opcodes([f"return np.array([{value} {clauses}])"], 30).total() < 500


def test_a_deep_nest_is_not_traced_exponentially_often():
    nest = [" " * depth + f"for i{depth} in range(n):" for depth in range(14)]
    found = opcodes(["s = 0.0", *nest, " " * 14 + "s += x[i0, i13]", "return s"], 40)
    assert found["loop"] == 14
