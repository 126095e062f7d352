"""What a trace assumes is guarded, and little else is."""

import functools
import types

import numpy as np
import pytest

from numfuse import _native, flags
from numfuse.frontend import History, UncompilableError, trace
from tests.support.compare import assert_same, function_from
from tests.support.reference import interpreted

X = np.arange(6.0)


def accepts(steps, *args):
    entry = _native.Entry(positional=len(args), flags_id=flags.codegen_id(), address=0, steps=steps)
    return entry.first_failure(args, {}) is None


def steps_of(function, *args):
    steps = trace(function, args, {}, History()).steps
    assert accepts(steps, *args)
    return steps


def test_floats_are_parameters_and_ints_become_so():
    def f(x, scale, n):
        return x[:n] * scale

    history = History()
    first = trace(f, (X, 2.0, 3), {}, history).steps
    assert accepts(first, X, 5.0, 3) and not accepts(first, X, 5.0, 4)
    assert not accepts(first, X, np.float64(5), 3)
    second = trace(f, (X, 2.0, 4), {}, history).steps
    assert accepts(second, X, 2.0, 10**6) and not accepts(second, X, 2.0, True)


def test_sizes_become_symbols_that_are_shared_while_they_are_equal():
    def f(x, y):
        return x.sum() + y.sum()

    history = History()
    traces = [trace(f, (np.ones(n), np.ones(m)), {}, history) for n, m in ((3, 3), (4, 4), (5, 6))]
    shapes = [[p.shape for p in t.module.body.params] for t in traces]
    assert shapes[0] == [(3,), (3,)]
    assert shapes[1][0] == shapes[1][1] != (4,)
    assert shapes[2][0] != shapes[2][1]
    assert accepts(traces[1].steps, np.ones(1000), np.ones(1000))


def test_helpers_globals_defaults_and_closures_are_guarded():
    def make(offset):
        return lambda x, gain=2.0: x * gain + offset

    f = function_from(["x", "g"], ["return g(x) * SCALE"], SCALE=3)
    steps = steps_of(f, X, make(1.0))
    assert accepts(steps, X, make(7.0))
    assert not accepts(steps, X, make(7))
    assert not accepts(steps, X, lambda x, gain=2.0: x)
    changed = make(1.0)
    changed.__defaults__ = (4.0,)
    assert not accepts(steps, X, changed)
    f.__globals__["SCALE"] = 4
    assert not accepts(steps, X, make(1.0))


def test_methods_and_properties_are_guarded():
    class Model:
        weights = X

        @property
        def gain(self):
            return 2.0

        @classmethod
        def base(cls):
            return cls.weights

        def __call__(self, x, table=X):
            return self.apply(x) + self.base() + table

        def apply(self, x):
            return x * self.gain

    def f(model, x):
        return functools.partial(model, x)()

    model = Model()
    assert_same(f, model, X + 1)
    steps = steps_of(f, model, X + 1)
    model.apply = lambda x: x
    assert accepts(steps, Model(), X + 1) and not accepts(steps, model, X + 1)
    Model.gain = property(lambda self: 3.0)
    assert not accepts(steps, Model(), X + 1)


def test_containers_are_guarded():
    def f(options, layers):
        return sum(w for w in layers) * options.get("gain", 1.0), len(options)

    steps = steps_of(f, {"mode": "a"}, [X, X + 1])
    assert accepts(steps, {"mode": "b"}, [X + 2, X])
    assert not accepts(steps, {"gain": 2.0}, [X, X + 1])
    assert not accepts(steps, {"mode": "a"}, [X])


def test_written_arrays_are_kept_apart():
    def f(a, b):
        a += 1
        return a * b

    pool = np.arange(12.0)
    steps = steps_of(f, pool[:6], pool[6:])
    assert not accepts(steps, pool[:6], pool[3:9])
    assert not accepts(steps, np.broadcast_to(X, 6), pool[6:])
    assert not accepts(steps_of(f, X, X), X, X + 1)
    assert_same(f, pool[:6], pool[3:9])
    assert_same(f, X, X)


def test_a_write_to_a_read_only_array_raises_only_while_it_is_read_only():
    def f(a):
        a[0] = 1

    frozen = np.broadcast_to(X, 6)
    assert isinstance(assert_same(f, frozen), ValueError)
    assert not accepts(steps_of(f, frozen), X)


def test_an_array_that_overlaps_itself_may_be_read_but_not_written():
    windows = np.lib.stride_tricks.as_strided(np.arange(5.0), (3, 3), (8, 8))
    assert interpreted(lambda a: a.sum())(windows) == 18
    with pytest.raises(UncompilableError, match="overlaps itself"):
        interpreted(lambda a: a.fill(0))(windows)


def test_an_array_attribute_is_updated_in_place():
    def f(body):
        body.position += body.speed * 0.5

    body = types.SimpleNamespace(position=X.copy(), speed=2.0)
    interpreted(f)(body)
    assert body.position.tolist() == (X + 1).tolist()


def test_every_offending_line_is_listed_and_nothing_runs(capsys):
    def helper(x):
        print(x)
        return x

    def f(x, log):
        x += 1
        y = open(x)
        if y:
            log.append(x)
        for _ in range(3):
            helper(x)
        try:
            return y + 1
        finally:
            pass

    x, log = X.copy(), []
    with pytest.raises(UncompilableError) as refusal:
        trace(f, (x, log), {}, History())
    first = f.__code__.co_firstlineno
    lines = [[frame.line - first for frame in p.location] for p in refusal.value.problems]
    assert lines == [[2], [4], [6, -3], [7]]
    assert "print() does not compile" in str(refusal.value)
    assert (x == X).all() and not log and not capsys.readouterr().out
    assert accepts(refusal.value.steps, np.ones(99), [])
    assert not accepts(refusal.value.steps, np.ones(99, int), [])


def test_a_branch_that_does_not_compile_is_avoided_by_specialising():
    def f(x, verbose):
        if verbose:
            print(x)
        return x + 1

    history = History()
    with pytest.raises(UncompilableError):
        trace(f, (X, True), {}, history)
    assert not accepts(trace(f, (X, False), {}, history).steps, X, True)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["global G", "G = x"], "outside the function"),
        (["return case(x - 1) if x[0] > 0 else x"], "nested over"),
        (["for i in 'x' * 400:", " for j in 'y' * 400:", "  pass"], "steps"),
        (["with np.errstate(divide='raise'):", " return 1 / x"], "ignore"),
        (
            ["s = []", "for i in range(999):", " x += 1", " s.append(x)", "return np.array(s)"],
            "copy",
        ),
        (["s = []", "for i in range(999):", " x = x + 1", " s.append(x)", "return x, s"], "copy"),
        (
            ["s, r = [], [0]", "for v in range(999):", " r[0] = v", " s.append(r)", "return s"],
            "list",
        ),
        (["z = zip(x, x)", "return list(z), list(z)"], "second time"),
    ],
)
def test_refusals(lines, reason):
    with pytest.raises(UncompilableError, match=reason):
        trace(function_from(["x"], lines), (X,), {}, History())


@pytest.mark.parametrize("array", [X.astype(">f8"), np.ma.array(X), X.astype(object)])
def test_unusual_arrays_are_refused_without_shutting_out_ordinary_ones(array):
    with pytest.raises(UncompilableError) as refusal:
        trace(lambda x: x + 1, (array,), {}, History())
    assert accepts(refusal.value.steps, array) and not accepts(refusal.value.steps, X)
