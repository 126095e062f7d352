"""Results that are one object in Python are one object, and no others, after a loop or a branch."""

import numpy as np
import pytest

import numfuse as nf
from numfuse.frontend import History, trace
from tests.support.compare import assert_same, function_from

X = np.arange(4.0)
# Lines are parted by `|`. Whether `a` and `b` end as one view depends on `k`.
VIEWS = [
    "a, b = x[:], x[:]|for i in range(k[0]): a = b = x[i:]",
    "a = b = x[:]|for i in range(k[0]): a, b = x[i:], x[i:]",
    "a = b = x[1:]|for i in range(k[0]): a, b = b, x[1:]",
    "m = x.reshape(4, 1)|a = b = m[0]|for b in m:| if b[0] <= k[0]: a = b",
    "a, b = x[:], x[:]|for i in range(4):| for j in range(2):|  b = x[j:]|  if i == k[0]: a = b",
    "if k[0]: a = b = x[1:]|else: a, b = x[2:], x[2:]",
    "a = b = None|for i in range(4):| if x[i] < k[0]: a = x[i:]| if x[i] != 1: b = a",
    "y = x + 1|a = b = y[1:]|while a.sum() < 20 * k[0]:| y = y * 2| a, b = y[1:], a",
]
CONTAINERS = [
    "t = [[u * v for v in x] for u in x[x >= 0]]|a, b = t[k[0]], t[3]",
    "t = [{'v': v} for v in x[x >= 0]]|a, b = t[k[0]], t[-1]",
    "b, other = [1.0], [1.0]|a = b if k[0] == 3 else other",
]


def function_for(body):
    return function_from(["x", "k"], [*body.split("|"), "return a, b"])


@pytest.mark.parametrize("body", VIEWS)
def test_views(body):
    function = function_for(body)
    twin = nf.jit(function, strict=True)
    for k in range(4):
        assert_same(function, X, np.array([k]), wrap=lambda _: twin)
    assert twin.stats().fallback_calls == 0


@pytest.mark.parametrize("body", CONTAINERS)
def test_python_takes_only_the_call_that_returns_a_container_twice(body):
    function = function_for(body)
    twin = nf.jit(function, strict=True)
    for k in range(4):
        a, b = twin(X, np.array([k]))
        assert (a, b) == function(X, np.array([k])) and (a is b) == (k == 3)
    assert twin.stats().fallback_calls == 1


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_a_list_that_grows_keeps_its_repeated_rows():
    body = "row = [1.0]|a = b = [row, row]|for v in x[x > 0]: a.append([float(v)])"
    rows, _ = nf.jit(function_for(body))(X, None)
    assert rows == [[1.0], [1.0], [1.0], [2.0], [3.0]] and rows[0] is rows[1]


def test_whole_arrays_that_swap_carry_no_tokens():
    function = function_for("a, b = x + 1, x + 2|for i in range(k[0]): a, b = b, a")
    module = trace(function, (X, np.array([1])), {}, History()).module
    assert len(module.body.results) == 2
