"""Assignments to the attributes and items of objects that exist before the call."""

import copy

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_equal, assert_same

X = np.arange(12.0).reshape(4, 3) - 5


class Model:
    calls = 0

    def __init__(self):
        self.w, self.bias, self._rate = np.zeros(3), 0.0, 0.5

    @property
    def rate(self):
        return self._rate

    @rate.setter
    def rate(self, value):
        self._rate = max(value, 0.1)

    def score(self, x):
        return x @ self.w + self.bias

    def fit(self, rows):
        self.errors = []
        for x in rows:
            error = 1 - self.score(x)
            self.w = self.w + self.rate * error * x
            self.bias += error
            self.rate /= 2
            if error > 5:
                self.calls += 1
                self.worst = x
            self.errors.append(error)
        return self.bias, hasattr(self, "errors")


def assert_same_over_calls(fn, make, calls=3, strict=True):
    twin, ours, theirs = nf.jit(fn, strict=strict), make(), make()
    for _ in range(calls):
        assert_equal((twin(*ours), ours), (fn(*theirs), theirs), rtol=1e-12)
    return twin.stats()


@pytest.mark.parametrize("rows", [X, X[:0], X * 0.01])
def test_attributes_end_as_in_python(rows):
    assert assert_same_over_calls(Model.fit, lambda: (Model(), rows)).compiled_calls == 3


def test_items_of_lists_and_dicts():
    def fn(layers, state, x):
        for k, w in enumerate(layers):
            layers[k - 1] = w * 2 + x
        state["steps"] = state.get("steps", 0) + 1
        state["w"] -= 1
        state["last"] = layers[-1]
        return "last" in state, state["last"], [w.sum() for w in layers]

    stats = assert_same_over_calls(fn, lambda: ([X + 1, X + 2, X + 3], {"w": X + 0}, X))
    assert stats.compiled_calls == 3


def test_two_names_for_one_object_are_guarded():
    def fn(a, b):
        a.bias = 7.0
        return b.bias

    twin, one = nf.jit(fn, strict=True), Model()
    assert [twin(Model(), Model()), twin(one, one), twin(Model(), Model())] == [0, 7, 0]


def test_an_error_leaves_the_changes_that_came_before_it():
    def fn(model, x, where):
        for k in where:
            model.bias += 1
            x[k] += 1

    assert type(assert_same(fn, Model(), np.zeros(3), np.array([0, 1, 5, 2]))) is IndexError


@pytest.mark.parametrize("fn", [lambda d, x: d.update(a=x), lambda d, x: d.pop("w")])
def test_other_changes_are_refused(fn):
    with pytest.raises(nf.UncompilableError):
        nf.jit(fn, strict=True)({"w": 1.0}, X)


def test_new_keys_must_come_in_a_known_order():
    def fn(d, x):
        if x[0]:
            d["a"] = d["b"] = 1
        else:
            d["b"] = d["a"] = 2

    with pytest.raises(nf.UncompilableError, match="order"):
        nf.jit(fn, strict=True)({}, np.zeros(1))


def test_by_default_only_a_brief_loop_may_put_its_changes_off():
    def fn(model, x, epochs):
        for _ in range(epochs):
            for i in range(len(x)):
                model.bias += x[i] * model.bias

    def compiled_lines(epochs):
        model = Model()
        before = copy.deepcopy(model)
        report = nf.jit(fn).explain(model, np.ones(100), epochs)
        assert_equal(model, before)
        return [cluster.lines[0] - fn.__code__.co_firstlineno for cluster in report.clusters]

    assert (compiled_lines(10), compiled_lines(10**7)) == ([0], [2])
    stats = assert_same_over_calls(fn, lambda: (Model(), np.ones(9), 2), strict=False)
    assert stats.compiled_calls == 2  # The bias changes its type once, and that call waits.


def test_a_cluster_makes_its_changes_once():
    def fn(model, x, log):
        for epoch in range(70):
            for i in range(len(x)):
                model.bias += x[i]
            log.append(str(model.bias + epoch))

    stats = assert_same_over_calls(fn, lambda: (Model(), np.ones(9), []), strict=False)
    assert stats.compiled_calls > 200
