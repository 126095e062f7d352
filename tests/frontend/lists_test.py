"""Lists whose length is known only at run time, and library functions that loop over them."""

import bisect
import itertools
import math
import operator

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, compiled, function_from

# Lines are parted by `|`. `p` is a list of run-time length.
BODIES = [
    "return sorted(x), sorted(p, reverse=True), sorted(k, key=lambda v: -v // 2)",
    "return sorted(range(len(k)), key=lambda i: k[i], reverse=True), sorted(zip(k, x))",
    "p.sort(key=abs)|q = [v for v in x if v > 9]|q.sort()|return p, q, sorted(x[:20])",
    "p.reverse()|del p[0]|return p.pop(2), p.pop(-2), p.pop(k[0]), p",
    "p.insert(0, 1.5)|p.insert(-2, x[1])|p.insert(999, 2.0)|p.insert(k[1], x[0])|return p",
    "q = [1.0, 2.0, x[0], 3.0, 4.0]|q.insert(k[0], 7.0)|return q.pop(k[1]), q",
    "q, seen = [k[0]], []|while q:|    i = q.pop(0)|    seen.append(i)|    if i < 15:"
    "|        q.extend([2 * i, 2 * i + 1])|return seen",
    "q = []|for v in x:|    q.insert(bisect.bisect(q, v), v)|return q, bisect.bisect_left(k, 2)",
    "q = []|for v in x:|    for i in range(k[0]):"
    "|        if x[i] > v:|            q.append(i)|return q",
    "q = []|for i in range(len(x)):|    for v in x[x > x[i]]:|        q.append(v)|return q",
    "q, r = [], []|for c in np.unique(k):|    v = x[k == c]|    n = round(0.3 * len(v))"
    "|    q.extend(v[:n])|    r.extend(v[n:])|return q, r",
    "q = [x.reshape(5, 8).T * v for v in p]|return q, q[-1] * 2, np.array(q)",
    "a, q = x.reshape(5, 8).T, []|for v in p:|    q += [a * v, a.copy()]|return np.array(q), q",
    "q = []|for v in p:|    q += [x.reshape(5, 8).T * v, v]|return q",
    "return [np.copy(v) for v in p]",
    "q = list(p)|q[:] = p[1:]|p.clear()|return p, q",
    "return [{'step': i, 'loss': v} for i, v in enumerate(x)]",
    "return sum(u * v for u, v in itertools.combinations(p, 2))",
    "return [x[i] - x[j] for i, j in itertools.combinations(range(len(x)), 2)]",
    "for i in itertools.count(1, 2):|    if x[i] > 1:|        return i",
    "return math.lcm(k[0], 6, k[1]), math.lcm(k[0], 0), math.dist(x[:3], (1, 2, 3))",
    "return sum(x[0] ** n / math.factorial(n) for n in range(30))",
    "s = 0|for n in range(30):|    s += x[0] ** n / math.factorial(n)|return s",
    "z = np.zeros(len(x), complex)|z.real = x|z.imag = 2|z.imag += k|return z",
    "a, b, c, d, e = [np.median(x[i::5]) for i in range(5)]"
    "|return a, e, [np.sort(x)[:i] for i in range(6)]",
]


def function_for(body):
    lines = ["p = [v for v in x if v > -1]", *body.split("|")]
    return function_from("xk", lines, bisect=bisect, itertools=itertools, math=math)


def arguments():
    rng = np.random.default_rng(0)
    return rng.normal(size=40), rng.integers(1, 5, 40)


@pytest.mark.parametrize("body", BODIES)
def test_stays_compiled_and_matches(body):
    fn = function_for(body)
    twin = compiled(fn)
    assert assert_same(fn, *arguments(), rtol=1e-14, wrap=lambda _: twin) is None
    assert not twin.stats().fallback_calls


def test_popping_past_the_end_raises():
    assert isinstance(assert_same(function_for("return p.pop(99)"), *arguments()), IndexError)


def test_nan_is_sorted_as_python_does():
    x, k = arguments()
    x[::7] = np.nan
    assert_same(function_for("return sorted(x)"), x, k)


def test_a_comprehension_with_a_heavy_body_stays_a_loop():
    fn = function_from("x", ["return np.array([np.sort(x * i)[3] for i in range(20)])"])
    assert compiled(fn).compiler_ir(arguments()[0], stage="hlo").count("call(") == 1


def test_itertools_and_getters():
    def fn(x, steps):
        items = list(x)
        items.remove(x[3])
        return (
            items,
            sorted(zip(x, -x, strict=True), key=operator.itemgetter(1)),
            list(itertools.islice(x, 1, 6, 2)),
            list(itertools.islice(itertools.repeat(x[0]), 3)),
            list(itertools.islice(x, 4, 2)),
            list(itertools.starmap(pow, itertools.combinations_with_replacement((2, 3), 2))),
            list(itertools.chain.from_iterable(x.reshape(2, 4))),
            [x[i] for i in steps],
        )

    assert assert_same(fn, np.arange(8.0) % 5, range(1, 8, 3)) is None


NESTED = [
    "return np.array([[np.sum((u - v) ** 2) for v in y] for u in x])",
    "return [[u[0] * v[1] for v in y] for u in x][::99]",
    "return np.array([[u * v for v in y] for u in x])",
    "return np.array([[(u[0], int(v[1]), 2) for v in y] for u in x])",
    "return np.array([[[u[0] * v[1] + k for k in range(40)] for v in y] for u in x])",
    "return np.array([[max(u[0] - v[0], 0) for v in y] for u in x if u[1] > 9])",
    "t = [[u[0] - v[1] for v in y] for u in x]|return t[7][-2], [min(row) for row in t[1:]]",
    "t = []|for u in x:| r = []| for v in y:|  r.append(u[1] > v[0])| t.append(r)|return t[:3]",
]
TALL, SHORTER = np.arange(1800.0).reshape(600, 3), np.arange(120.0).reshape(40, 3)


@pytest.mark.parametrize("body", NESTED)
def test_a_list_of_lists_of_one_length_stays_rolled(body):
    """Over 512 trips cannot be unrolled."""
    assert_same(function_from(["x", "y"], body.split("|")), TALL, SHORTER)


@pytest.mark.parametrize("rows", [(5, 4), (6, 0), (0, 3)])
def test_a_list_of_lists_whose_lengths_vary_between_calls(rows):
    function = function_from(["x", "y"], NESTED[:1])
    twin = nf.jit(function, strict=True)
    twin(TALL, SHORTER), twin(TALL[1:], SHORTER[1:])
    assert_same(function, TALL[: rows[0]], SHORTER[: rows[1]], wrap=lambda _: twin)


@pytest.mark.parametrize(
    "ending", ["t[3][2] = 5.0|return t", "t.append([1.0])|return t", "t[0].append(1)|return t[0]"]
)
def test_a_list_of_lists_that_changes_is_unrolled(ending):
    lines = ["t = [[u[0] - v[1] for v in y] for u in x]", *ending.split("|")]
    assert_same(function_from(["x", "y"], lines), TALL[:33], SHORTER)


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_a_list_that_is_returned_many_times_is_one_list():
    def repeat(x):
        row = [x[0, 0], x[0, 1]]
        return [row for _ in x]

    rows = nf.jit(repeat)(TALL)
    assert rows == repeat(TALL)
    assert rows[0] is rows[-1]


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
@pytest.mark.parametrize(
    "ending",
    [
        "return t, [t[1]]",
        "return t, t[1:]",
        "t.insert(0, t[0])|return t",
        "t[0] = t[1]|return t",
        "return [t[1] for _ in x]",
    ],
)
def test_a_row_that_is_returned_twice_is_one_list(ending):
    lines = ["t = [[u[0] - v[1] for v in y] for u in x]", *ending.split("|")]
    function = function_from(["x", "y"], lines)
    result = nf.jit(function)(TALL, SHORTER)
    assert result == function(TALL, SHORTER)
    first, second = result if isinstance(result, tuple) else (result, result)
    assert first[1] is second[0]
