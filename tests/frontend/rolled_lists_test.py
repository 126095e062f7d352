"""A costly loop over a tuple or list of numbers is rolled, and means the same."""

import numpy as np
import pytest

from numfuse.frontend import History, loops, trace
from tests.support.compare import assert_same, compiled, function_from

X = np.arange(1.0, 13)
ITEMS = {
    "floats": [0.5, 1.5, -2.0, 4.0, 0.25],
    "ints": (3, 1, 4, 1, 5),
    "mixed": [0.5, 1, 2.5, 10, True],
    "scalars": list(np.float32([1, 2, 3, 4, 5])),
    "bytes": bytes([3, 1, 4, 1, 5]),
}
# Lines are parted by `|`.
ROLLED = [
    "out = []|for v in p:|    out.append((x * v).sum())|return out, v",
    "for k, v in enumerate(reversed(p), 1):|    x[k] += v|return x",
    "for v, (i, w) in zip(p, ((1, 0.5), (2, 1.5), (3, 2.5), (4, 3.5))):|    x[i] = v * w|return i",
    "for u, v in zip(x, p):|    x[1:] += u * v|return x",
    "for v in p:|    if x[2] * v > 11:|        return v|    x += 1|return None",
    "return [v * x[0] for v in p if x[1] > v]",
]
UNROLLED = [
    "q = list(p)|for v in q:|    q[-1] = v * 2|    x += v|return q",
    "for a in (0, 1, 0, 1):|    x = np.expand_dims(x, a) * p[0]|return x",
    "fs = []|for v in p:|    x += v|    fs.append(lambda y, v=v: y * v)|return fs[2](x)",
    "q = []|for n in (1, 2, 3):|    q.append(x[:n] * p[0])|return q",
    "for v in (1, 2**70, 3):|    x += p[0] * (v > 2)|return x",
    "for v in (1, None, 3):|    x += p[0] if v is None else v|return x",
    "it = iter(p)|first = next(it)|for v in it:|    x = x * first + v|return x",
]


@pytest.fixture(autouse=True)
def every_loop_is_costly(monkeypatch):
    monkeypatch.setattr(loops, "_MAX_UNROLLED_STEPS", -1000)


def has_loop(function, *args):
    return "loop" in trace(function, args, {}, History()).module.body.opcodes


@pytest.mark.parametrize("items", ITEMS.values(), ids=ITEMS)
@pytest.mark.parametrize("body", ROLLED)
def test_rolled(body, items):
    function = function_from(["x", "p"], body.split("|"))
    assert has_loop(function, X, items)
    assert_same(function, X, items, wrap=compiled)


@pytest.mark.parametrize("body", UNROLLED)
def test_what_cannot_be_rolled_is_unrolled(body):
    assert_same(function_from(["x", "p"], body.split("|")), X, ITEMS["floats"], wrap=compiled)


def test_a_list_from_outside_that_the_loop_changes():
    function = function_from(["x", "p"], ["for v in p:", " p[3] = v * 2", " x += v", "return x"])
    assert_same(function, X, ITEMS["floats"], wrap=compiled)


def test_only_a_costly_loop_is_rolled(monkeypatch):
    monkeypatch.undo()
    function = function_from(
        ["x", "p"], ["for v in p:", " x = np.sin(x * v) + x.std()", "return x"]
    )
    assert not has_loop(function, X, [0.5] * 5)
    assert has_loop(function, X, [0.5] * 500)
