"""Every simplification and proof of the integer algebra agrees with plain integers."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Symbol

N = Symbol("n", 0, 4)
K = Symbol("k", -3, 3)
I = Symbol("i", 0, N.expr - 1)  # noqa: E741
J = Symbol("j", I.expr, N.expr + 1)
POINTS = [
    {N: n, K: k, I: i, J: j}
    for n, k in itertools.product(range(5), range(-3, 4))
    for i in range(n)
    for j in range(i, n + 2)
]
PLAIN = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a // max(b, 1),
    "mod": lambda a, b: a % max(b, 1),
    "min": min,
    "max": max,
}
SYMBOLIC = PLAIN | {
    "div": algebra.floor_divide,
    "mod": algebra.modulo,
    "min": algebra.minimum,
    "max": algebra.maximum,
}
divisors = st.sampled_from([1, 2, 3, 4, 6, N, ("add", N, 1), ("add", J, 2), ("mul", N, 2)])
trees = st.recursive(
    st.integers(-6, 6) | st.sampled_from([N, K, I, J]),
    lambda tree: (
        st.tuples(st.sampled_from(["add", "sub", "mul", "min", "max"]), tree, tree)
        | st.tuples(st.sampled_from(["div", "mod"]), tree, divisors)
    ),
    max_leaves=7,
)
thorough = settings(max_examples=300)


def fold(tree, functions, leaf):
    if isinstance(tree, tuple):
        return functions[tree[0]](*(fold(part, functions, leaf) for part in tree[1:]))
    return leaf(tree) if isinstance(tree, Symbol) else tree


def symbolic(tree):
    return fold(tree, SYMBOLIC, lambda symbol: symbol.expr)


def plain(tree):
    return [fold(tree, PLAIN, point.get) for point in POINTS]


def value(e, point):
    def atom_value(atom):
        if isinstance(atom, Apply):
            return PLAIN[atom.kind](value(atom.a, point), value(atom.b, point))
        return point[atom]

    terms = algebra.terms_of(e).items()
    return sum(c * algebra.product(map(atom_value, monomial)) for monomial, c in terms)


def values(e):
    return [value(e, point) for point in POINTS]


@thorough
@given(trees)
def test_simplified_forms_keep_the_value(tree):
    e = symbolic(tree)
    assert values(e) == plain(tree)
    assert values(algebra.expand_remainders(e)) == plain(tree)


@thorough
@given(trees)
def test_the_interval_holds_every_value(tree):
    low, high = algebra.interval(symbolic(tree))
    assert low <= min(plain(tree)) and max(plain(tree)) <= high


@thorough
@given(trees)
def test_no_bound_past_the_true_one_is_proved(tree):
    e, numbers = symbolic(tree), plain(tree)
    assert not algebra.nonnegative(e - min(numbers) - 1)
    assert not algebra.nonnegative(max(numbers) - e - 1)


@thorough
@given(trees, trees)
def test_a_proved_inequality_holds(a, b):
    if algebra.nonnegative(symbolic(a) - symbolic(b)):
        assert all(map(operator.ge, plain(a), plain(b)))


@given(trees, st.sampled_from(POINTS))
def test_substituting_numbers_evaluates(tree, point):
    assert algebra.substitute(symbolic(tree), point) == fold(tree, PLAIN, point.get)


@given(trees)
def test_a_linear_split_adds_up(tree):
    e = symbolic(tree)
    if line := algebra.split_linear(e, K):
        assert line[0] * K.expr + line[1] == e
        assert K not in algebra.leaves(line[0]) | algebra.leaves(line[1])


def test_the_facts_of_loop_nests_are_proved():
    n, i, j = N.expr, I.expr, J.expr
    assert algebra.nonnegative(n - 1 - i)
    assert algebra.nonnegative(j - i)
    assert algebra.nonnegative(n - 1 - i // 2)
    assert algebra.minimum(i + 1, n) == i + 1
    assert (j * n + i) // n == j
    assert (j * n + i) % n == i


def test_ravelling_cancels_unravelling():
    shape = (3, N.expr + 1, 5)
    (flat,) = algebra.dims([algebra.product(shape)])
    assert algebra.offset_of(algebra.unravel(flat, shape), (5 * shape[1], 5, 1)) == flat


def test_a_tightened_bound_is_used_at_once():
    n = Symbol("n", 0, 100)
    e = Symbol("i", n.expr, 200).expr - 5
    assert not algebra.nonnegative(e)
    n.low = 5
    assert algebra.nonnegative(e)
