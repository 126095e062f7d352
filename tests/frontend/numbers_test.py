"""Python's numbers, and `math`, keep their values, types and errors when known only at run time."""

import cmath
import itertools
import math

import numpy as np
import pytest

from numfuse.frontend import History, trace
from numfuse.hlo.interpreter import RunInPython, interpret
from tests.support.compare import assert_same, function_from

INTS = [0, 1, -1, 7, -12, 2**53 + 1, -(2**62) - 3, 2**63 - 1]
FLOATS = [0.0, -0.0, 2.5, -3.0, 0.125, 2.675, 2.0**53, 1e308, 2.0**63, math.inf, math.nan]
SAMPLES = {"i": INTS, "f": FLOATS, "r": FLOATS[:5], "b": [False, True], "c": [0j, 1.5 - 2j]}


def general(function, *samples):
    """`function`, traced with a history in which all of its arguments have varied."""
    history = History()
    for args in (*zip(*samples, strict=False), [s[-1] for s in samples], [s[1] for s in samples]):
        trace(function, args, {}, history)

    def run(*args):
        traced = trace(function, args, {}, history)
        assert len(traced.arguments) == len(args)
        try:
            values = interpret(traced.module, args)
        except RunInPython:
            run.restarts += 1
            return function(*args)
        return values[0].item() if values else traced.result[1]

    run.restarts = 0
    return run


def compare(expression, kinds, rtol=0):
    function = function_from("ab"[: len(kinds)], [f"return {expression}"], math=math, cmath=cmath)
    samples = [SAMPLES[kind] for kind in kinds]
    twin, cases = general(function, *samples), list(itertools.product(*samples))
    for args in cases:
        assert_same(function, *args, rtol=rtol, wrap=lambda _: twin)
    return twin.restarts / len(cases)


@pytest.mark.parametrize("kinds", ["ii", "if", "fi", "ff", "bb"])
@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "//", "%", "<", ">=", "=="])
def test_real_operators(operator, kinds):
    assert compare(f"a {operator} b", kinds) < 0.3


@pytest.mark.parametrize("expression", ["a & b", "a ^ b", "a >> b % 70", "a << b % 9", "-a + ~b"])
def test_integer_operators(expression):
    assert compare(expression, "ii") < 0.5


@pytest.mark.parametrize(
    "expression", ["a + b", "b * a", "b / a", "a == b", "abs(a) * b", "a**2 - b"]
)
def test_complex_operators(expression):
    assert compare(expression, "cr", rtol=1e-15) == 0


@pytest.mark.parametrize(
    "name",
    "sqrt log log1p exp sin acos atanh cosh floor ceil isinf degrees".split(),
)
def test_math_functions(name):
    assert compare(f"math.{name}(a)", "f", rtol=1e-15) < 0.2


@pytest.mark.parametrize("expression", ["a ** b", "math.pow(a, b)", "math.fmod(a, b)"])
def test_powers(expression):
    assert compare(expression, "ff", rtol=1e-15) < 0.1


@pytest.mark.parametrize("expression", ["round(a)", "round(a, 2)", "int(a)", "a.is_integer()"])
def test_rounding(expression):
    assert compare(expression, "f") < 0.3


def test_a_python_float_is_weak_and_silent():
    def f(x, t):
        return x * (t * 1e300), x[0] + t, np.float32(2) * t, t < x[0]

    assert_same(f, np.ones(3, np.float32), 1e300 / 1e290)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("number", [2.0, 1e300, np.inf])
@pytest.mark.parametrize("taken", [0, 1])
def test_a_python_float_beside_narrow_ones_warns_if_it_overflows(dtype, number, taken):
    def fn(x, number):
        x[1] = number if x[0] else x[2]

    assert_same(fn, np.array([taken, 0, 3], dtype), number)


@pytest.mark.parametrize("taken", [0, 1])
def test_only_pythons_booleans_can_be_rounded(taken):
    def fn(x):
        return round((x[1] if x[0] else 0.5) < 2)

    assert (assert_same(fn, np.array([taken, 1.0])) is None) == (not taken)


@pytest.mark.parametrize(
    ("expression", "kinds"),
    [
        ("math.remainder(a, b)", "ff"),
        ("math.remainder(a + 0.5, 1)", "i"),
        ("math.frexp(a)[0] + math.frexp(a)[1]", "f"),
        ("math.modf(a)[0] * math.modf(a)[1]", "f"),
        ("math.ldexp(a, b)", "fi"),
        ("math.nextafter(a, b)", "ff"),
        ("math.ulp(a)", "f"),
        ("math.perm(a % 9, b % 5)", "ii"),
        ("math.fsum([a, 1e-30, b, 1.0, -a])", "ff"),
        ("cmath.isclose(a, b)", "cr"),
        ("a.bit_length() * 100 + a.bit_count()", "i"),
    ],
)
def test_functions_that_branch_or_loop(expression, kinds):
    assert compare(expression, kinds) < 0.6


def test_fsum_is_exact():
    def fn(rows):
        return [math.fsum(row) for row in rows]

    rng = np.random.default_rng(0)
    assert_same(
        fn, rng.integers(-3, 4, (3000, 6)) * 2.0 ** rng.choice([0, -53, -54, -110], (3000, 6))
    )
