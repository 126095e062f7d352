"""Corners of Python's data model, which must give Python's answer or be refused."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import types

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from


class Vague:
    def __init__(self, number):
        self.number = number

    def __bool__(self):
        return self.number > 0  # NumPy's boolean, which Python refuses.


class Base:
    def __add__(self, other):
        return "base"

    def __sub__(self, other):
        return NotImplemented

    def __delitem__(self, key):
        self.deleted = key

    def pop(self, key):
        self.deleted = None

    @property
    def absent(self):
        raise AttributeError


class Derived(Base):
    def __radd__(self, other):
        return "derived"

    def __rsub__(self, other):
        return "reflected"


class Level(enum.IntEnum):
    ONE = 1


class Padded(collections.namedtuple("Pair", "a b")):
    def __len__(self):
        return 7


class Checked(Padded):
    def __init__(self, a, b):
        raise ValueError


class Lenient(type):
    def __instancecheck__(cls, instance):
        return True


class Anything(metaclass=Lenient):
    pass


@dataclasses.dataclass
class Doubling:
    value: float

    def __setattr__(self, name, value):
        object.__setattr__(self, name, 2 * value)


LAZY = types.ModuleType("lazy")
LAZY.__getattr__ = len
NAMES = {**globals(), "BASE": Base(), "MODE": np.array(["fast"])[0], "math": math}
NAMES |= {"pairwise": itertools.pairwise, "partial": functools.partial}
X = np.arange(4.0)

# Lines are parted by `|`.
COMPILED = [
    "n = int(x[3])|return list(range(n)[::-1]), list(range(9)[n:]), list(range(2, 4 * n, 3)[1::2])",
    "p = [1, 2, 3, 4]|del p[1:3]|return p",
    "b = Base()|del b[5]|return b.deleted",
    "k = None|for i in range(4): k = i if x[i] > 1 else k|p = [0] * 4|p[k] = 1|return p.pop(k), p",
    "return Base() + Derived(), Base() - Derived()",
    "return {Level.ONE: 5}.get(int(x[1]), 0)",
    "p = [x, x + 1]|found = x in p, p.index(x)|p.remove(x)|return found, p",
    "v = x[0] * np.nan|return v in [v], [v].count(v), np.nan in [np.nan, x[0]]",
    "y = x * 2 if x[1] > 0 else x.astype(np.float32)|y.fill(3)|return y.sum(), y.clip(max=1)",
    "y = None|for v in x: y = x * v if v > 1 else y|return y.max()",
    "a, b = Padded(1, 2)|return a, b",
    "return isinstance(partial(abs, 1), partial)",
    "s = x[0]|try:| s += 1|except ValueError:| raise|return x",
    "y = np.ones(900)|for i, (a, b) in enumerate(pairwise(y)): y[-1] = y[i + 1] = a + b|return y",
    "p = [1, 2, 3]|pairs = pairwise(p)|p[0] = 9|return list(pairs)",
    "return [(b - a) * w for (a, b), w in zip(pairwise(x[x > 0]), x)], list(pairwise(x[x > 9]))",
    "return list(itertools.accumulate([None, 1], lambda a, b: 5))",
    "x[Level.ONE] = 7|return x[Level.ONE], x.reshape(2, 2)[Level.ONE, ::-1]",
    "return x[0] == 'a', x[0] != None, None == x[0], 'a' != x.astype(int)[0]",
]
LEFT_TO_PYTHON = [
    "return MODE == 'fast'",
    "return MODE in ('fast', 'slow')",
    "return {'fast': 1}.get(MODE, 0)",
    "return getattr(BASE, 'absent', 4)",
    "return hasattr(LAZY, 'anything')",
    "return Doubling(1.0).value",
    "return Checked(1, 2)",
    "return [v for v in (next(u for u in x if u > w) for w in x)]",
    "return isinstance(x, (int, Anything))",
    "return math.comb(x[3], 1)",
    "return max(x[0], x[1], default=3)",
    "return sum(['a', 'b'], '')",
    "return 1 if Vague(x[0]) else 2",
    "y = np.array([2, np.nan, 1, 3, 0]) + x[0]|return sorted([0, 1, 2, 3, 4], key=lambda i: y[i])",
    "y = np.array([2, np.nan, 1, 3, 0]) + x[0]|return sorted(zip(y, (0, 1, 2, 3, 4)))",
    "d = {'a': 1}|view = d.items()|d['b'] = 2|return len(view)",
    "return (1,) in set(x.astype(int))",
    "return int(x[1]) in 'abc'",
    "v = float(x[0]) * np.nan|return v in [v for u in x if u > 0]",
    "p = [v for v in x if v > 0]|del p[1:]|return p",
]


@pytest.mark.parametrize("body", COMPILED)
def test_compiled(body):
    function = function_from(["x"], body.split("|"), **NAMES)
    twin = nf.jit(function, strict=True)
    assert assert_same(function, X, wrap=lambda _: twin) is None
    assert twin.stats().fallback_calls == 0


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
@pytest.mark.parametrize("body", LEFT_TO_PYTHON)
def test_left_to_python(body):
    assert_same(function_from(["x"], body.split("|"), **NAMES), X, wrap=nf.jit)
