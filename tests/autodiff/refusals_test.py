"""A derivative is never silently zero or wrong: it is right, or an error names the line."""

import sys
import traceback

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import numfuse as nf

X = np.array([0.3, -0.7, 1.1])
RNG = np.random.default_rng(0)


def prints(x):
    print(x)  # Here.
    return x.sum()


def no_rule(x):
    y = scipy.special.struve(0, x)  # Here.
    return y.sum()


def by_the_order(x):
    return scipy.special.jv(x, 2.0).sum()  # Here.


def through_bits(x):
    y = (x.view(np.int64) + 1).view(np.float64)  # Here.
    return y.sum()


def through_scalar_bits(x):
    return (x[0].view(np.int64) >> 1).view(np.float64)  # Here.


def through_a_draw(x):
    return 1.0 * RNG.poisson(x * x).sum()  # Here.


def stale_list(x):
    path = []
    while x[0] < 9:
        path.append(x)
        x += 1  # Here.
    return np.array(path).sum()


def vector(x):
    return x * 2  # Here.


def pair(x):
    return x.sum(), x  # Here.


def integer(x):
    return (x > 0).sum()  # Here.


def imaginary(x):
    return 1j * x.sum()  # Here.


def nothing(x):
    x.sum()
    return  # Here.


@pytest.mark.parametrize(
    "function, way_out",
    [
        (prints, "call it outside"),
        (no_rule, "register_gradient"),
        (by_the_order, "by its argument 1"),
        (through_bits, "use astype"),
        (through_scalar_bits, "use astype"),
        (through_a_draw, "fixed parameters"),
        (stale_list, "append a copy"),
        (vector, r"shape \(3,\); return its sum"),
        (pair, "has_aux=True"),
        (integer, "compute with floats"),
        (imaginary, r"\.real"),
        (nothing, "not a NoneType"),
    ],
)
def test_a_refusal_names_the_line_and_the_way_out(function, way_out):
    with pytest.raises(TypeError, match=way_out) as caught:
        nf.grad(function)(X)
    assert isinstance(caught.value, nf.UncompilableError)
    assert "# Here." in str(caught.value) and __file__ in str(caught.value)


@pytest.mark.parametrize(
    "argument, words",
    [
        (np.arange(3), "argument 0 has dtype int64"),
        (3, "argument 0 is an integer"),
        ({"a": [1.0, True]}, r"argument 0\['a'\]\[1\] is an integer"),
        (object(), "argument 0 is a object"),
        (None, "pass an array or a float"),
    ],
)
def test_inputs_must_be_floating_point(argument, words):
    with pytest.raises(TypeError, match=words) as caught:
        nf.grad(vector)(argument)
    assert "def vector" in str(caught.value)


def test_mistakes_in_the_call():
    with pytest.raises(TypeError, match="argnums is 1"):
        nf.grad(vector, 1)(X)
    with pytest.raises(TypeError, match="argnums must be"):
        nf.grad(vector, "x")
    with pytest.raises(TypeError, match="only a function"):
        nf.grad(X)
    with pytest.raises(TypeError, match="must return a pair"):
        nf.grad(vector, has_aux=True)(X)
    with pytest.raises(TypeError, match="must be a tuple"):
        nf.jvp(vector, X, X)
    with pytest.raises(ValueError, match="a size is 2, not 3"):
        nf.jvp(vector, (X,), (X[:2],))
    with pytest.raises(TypeError, match="1 axes, not 0"):
        nf.vjp(vector, X)[1](1.0)


class Diverged(Exception):
    def __init__(self, step, value):
        super().__init__(step, value)


def failing(x, places, limit):
    total = 0.0
    for k in places:
        total += x[k] ** 2 / float(x[k] - 1.1)
        if abs(total) > limit:
            raise Diverged(k, total)
    return total


@pytest.mark.parametrize(
    "places, limit, error, line",
    [
        ([0, 3], 9.0, IndexError, "total +="),
        ([0, 1], 0.1, Diverged, "raise Diverged"),
    ],
)
def test_the_errors_of_the_function_are_raised(places, limit, error, line):
    gradient = nf.grad(failing)
    with pytest.raises(error) as caught:
        gradient(X, np.array(places), limit)
    assert any(line in frame.line for frame in traceback.extract_tb(caught.tb))
    assert gradient(X, np.array([0, 0]), 9.0)[0] == pytest.approx(2 * (0.09 - 0.66) / 0.64)


def test_a_function_that_always_raises():
    with pytest.raises(ValueError, match="broadcast"):
        nf.grad(lambda x: (x + x[1:]).sum())(X)


def test_a_case_that_only_python_handles_is_an_error():
    def mean_of_large(x):
        return x[x > 5].mean()

    with pytest.warns(RuntimeWarning), pytest.raises(TypeError, match="for these values") as caught:
        nf.grad(mean_of_large)(X)
    assert any("x > 5" in frame.line for frame in traceback.extract_tb(caught.tb))


def test_strict_error_states_and_flags_change_nothing():
    gradient = nf.grad(lambda x: np.sum(x * x))
    with np.errstate(all="raise"):
        assert_allclose(gradient(X), 2 * X)
    with nf.flags.override(tf_xla_auto_jit=-1):
        assert_allclose(gradient(X), 2 * X)


def test_a_debugger_changes_nothing():
    gradient, before = nf.grad(lambda x: np.sum(x**3)), sys.gettrace()
    gradient(X)
    sys.settrace(lambda *event: None)
    try:
        found = gradient(X)
    finally:
        sys.settrace(before)
    assert_allclose(found, 3 * X**2)


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_a_jitted_caller_does_not_swallow_a_refusal():
    for caller in (nf.grad(no_rule), lambda x: 2 * nf.grad(no_rule)(x + 1)):
        with pytest.raises(TypeError, match="struve has no derivative"):
            nf.jit(caller)(X)


def test_a_strict_error_state_raises_as_in_the_function():
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        nf.grad(lambda x: np.sqrt(x).sum())(X)


def overwritten(x):
    y = np.log(x)
    y[x <= 0] = 0
    return y.sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 0, np.log(x), 0).sum(),
        lambda x: np.log(x)[x > 0].sum(),
        lambda x: np.log(x)[2:].sum(),
        lambda x: np.nansum(2 * np.log(np.sqrt(x)) + 0 / x),
        lambda x: 2 * np.log(np.sqrt(np.maximum(x, 0)))[2],
        overwritten,
    ],
)
def test_what_is_not_chosen_contributes_zero(function):
    x = np.array([-1.0, 0.0, 4.0])
    assert_array_equal(nf.grad(function)(x), [0, 0, 0.25])
    assert nf.jvp(function, (x,), (np.ones(3),))[1] == 0.25


def test_missing_data_stays_out_of_a_product():
    data = np.array([[1.0, 2.0], [np.nan, 1.0], [3.0, 4.0]])
    known = ~np.isnan(data).any(1)
    assert_array_equal(nf.grad(lambda w: np.where(known, data @ w, 0).sum())(np.ones(2)), [4, 6])


def test_what_is_chosen_may_still_be_nan():
    assert np.isnan(nf.grad(lambda x: np.sqrt(x).max())(X)[1])
    assert np.isnan(nf.grad(np.linalg.norm)(0 * X)).all()


def test_the_square_of_a_norm_is_smooth_at_zero():
    def squares(x):
        sizes = np.linalg.norm(x), abs(x[0]), abs(x[1] + 1j * x[2]), np.hypot(x[1], x[2])
        return sum(size**2 for size in sizes)

    gradient, product = nf.jvp(nf.grad(squares), (0 * X,), (np.ones(3),))
    assert_array_equal([gradient, product], [[0, 0, 0], [4, 6, 6]])


def test_ties_share_the_derivative():
    assert_array_equal(nf.grad(lambda x: x.max() + np.maximum(x[2], 0))(np.array([1.0, 1, 0])), 0.5)
