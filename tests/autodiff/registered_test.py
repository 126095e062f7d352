"""Gradients that users register, and the checker that tells a wrong one."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import numfuse as nf
from numfuse.frontend.intrinsics import Gradients

X = np.array([0.3, 0.7, 1.1])


@pytest.fixture(autouse=True)
def no_rule_stays(monkeypatch):
    monkeypatch.setattr(Gradients, "rules", {})


def root(a, start, power=2):
    x = start + 0 * a
    for _ in range(30):
        x -= (x**power - a) / (power * x ** (power - 1))
    return x


def test_a_rule_stands_for_a_loop_in_both_modes_and_at_second_order():
    @nf.register_gradient(root)
    def implicit(g, x, a, start, power=2):
        return g / (power * x ** (power - 1)), None

    def loss(a):
        return np.sum(a * root(a, start=1.0, power=3))

    nf.check_grads(loss, (X,), order=2)
    assert "count=30" in nf.grad(loss).compiler_ir(X)
    assert "[30" not in nf.grad(loss).compiler_ir(X)  # It has no tape.


def test_a_ufunc_gets_the_rule_that_it_lacks():
    def loss(x):
        return scipy.special.sindg(x).sum()

    with pytest.raises(TypeError, match="sindg has no derivative"):
        nf.grad(loss)(X)
    nf.register_gradient(scipy.special.sindg)(lambda g, y, x: g * np.radians(np.cos(np.radians(x))))
    nf.check_grads(loss, (X,))


def square(x):
    return x * x


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_the_checker_reports_the_worst_element_of_a_wrong_rule(mode):
    errors = np.array([1, 1.001, 1.0001])
    nf.register_gradient(square)(lambda g, y, x: 2 * g * x * errors)
    with pytest.raises(AssertionError, match=r"args\[0\]\[1\]") as caught:
        nf.check_grads(square, (X,), modes=[mode])
    assert caught.value.worst.automatic / caught.value.worst.numerical == pytest.approx(1.001)
    errors[:] = 1
    assert nf.check_grads(square, (X,), modes=[mode]).excess < 1


def test_the_checker_moves_every_element_of_a_large_array():
    errors = np.ones(2000)
    errors[1234] = 2
    nf.register_gradient(square)(lambda g, y, x: 2 * g * x * errors)
    with pytest.raises(AssertionError):
        nf.check_grads(lambda x: square(x).sum(), (np.linspace(1, 2, 2000),), modes=["rev"])


def test_a_new_rule_replaces_compiled_code():
    gradient = nf.grad(lambda x: (x * square(x)).sum())
    assert_allclose(gradient(X), 3 * X**2)
    nf.register_gradient(square)(lambda g, y, x: None)
    assert_allclose(gradient(X), X**2)


def test_a_rule_cannot_hide_a_dependence():
    def scaled(x, *, by):
        return x * by

    nf.register_gradient(scaled)(lambda g, y, x, by: g * by)
    with pytest.raises(TypeError, match="pass that by position"):
        nf.grad(lambda x: scaled(x, by=x).sum())(X)


def test_a_rule_cannot_hide_a_write():
    def doubled(x):
        x *= 2
        return x.sum()

    nf.register_gradient(doubled)(lambda g, y, x: 2 * g + 0 * x)
    with pytest.raises(TypeError, match="writes to an argument"):
        nf.grad(lambda x: doubled(x) + x[0])(X)


def test_a_rule_must_fit_the_arguments():
    nf.register_gradient(root)(lambda g, y, a, start: g)
    with pytest.raises(TypeError, match="each of its 2 positional arguments"):
        nf.grad(lambda a: root(a, 1.0).sum())(X)
