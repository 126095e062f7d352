"""Python's statements and expressions mean the same compiled, with static and run-time sizes."""

import cmath
import functools
import itertools
import math
import operator
from collections import namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.compare import assert_same, compiled

CASES = []

Point = namedtuple("Point", "x y", defaults=[1.5])
COEFFICIENTS = [0.5, -1.0, 2.0]
SETTINGS = {"gain": 2.0, "mode": "abs"}


def case(function):
    CASES.append(function)
    return function


class State(NamedTuple):
    position: float
    speed: float

    def energy(self):
        return self.position**2 + self.speed**2


@dataclass
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def norm(self):
        return math.hypot(self.x, self.y)


class Mean:
    def __init__(self):
        self.count, self.total = 0, 0.0

    def add(self, v):
        self.count += 1
        self.total += v


class Doubled(Mean):
    def add(self, v):
        super().add(2 * v)


CLIPPED = np.vectorize(lambda v: v if v > 0 else 0)


@case
def jumps_and_loop_else(x, n):
    total = 0
    for i, v in enumerate(x):
        if v < 0 or i == 1:
            continue
        if total > n:
            break
        total += v
    else:
        i = -1
    return total, i


@case
def early_return_from_nested_loops(x, n):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] > n:
                return i, j, x[j:i]
    return None


@case
def while_else_and_walrus(x, n):
    k = 0
    while (peak := np.abs(x).max(initial=0)) > 0.5:
        x = x / 2
        if (k := k + 1) > n:
            break
    else:
        k = -k
    return x, k, peak


@case
def while_true(x, n):
    steps, n = 0, n + 1
    while True:
        if n == 1:
            return steps
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1


@case
def logic_gives_its_operands(x, n):
    return x[0] and n, n or x[-1], not x[0], 0 < x[0] <= n < 9, n in (0, 5), n not in range(3)


@case
def extremes_keep_types(x, n):
    payoff = 0.0
    for v in x:
        payoff += max(v - 1, 0)
    return payoff, max(x[0], 0), min(x[0], n, 2.5), max(x), min(range(len(x)), key=lambda i: x[i])


@case
def first_trip_has_another_type(x, n):
    level, previous, rows = 1.0, None, 0
    for v in x.astype(np.float32):
        level = level * 0.9 + v
        if previous is not None:
            rows = rows + x * (v - previous)
        previous = v
    return level, rows


@case
def possibly_unbound(x, n):
    for i in range(n):
        last = x * i
    if x[0] > 0:
        sign = 1
    return last, sign, i


@case
def swapped_and_shrinking(x, n):
    u, v, z = x, np.zeros_like(x), x.copy()
    for k in range(n):
        v[1:] = u[:-1] + 1
        u, v = v, u
        z = z[z > k - 3]
    return u, v, z


@case
def view_rebound_in_a_loop(x, n):
    while len(x) > 1:
        x = x[1:]
        x[0] += n
    return x


@case
def matrix_changes_order(x, n):
    a = np.outer(x, x + 1)
    for _ in range(n):
        a = a.T * 0.5
    return a * 2


@case
def array_changes_dtype_in_a_branch(x, n):
    y = x.astype(np.float32) if x[0] > 0 else x[:, None]
    return y * 2


@case
def comprehensions(x, n):
    rows = [[v * k for k in range(3)] for v in x]
    kept = np.array([v for v in x if v > 0])
    named = {name: x * k for k, name in enumerate("ab")}
    return np.array(rows), kept, named, sum(a * b for a, b in zip(x, x[1:], strict=False))


@case
def any_all_and_next(x, n):
    found = next((i for i, v in enumerate(x) if v > n), -1)
    return any(v > n for v in x), all(v > -9 for v in reversed(x)), found, x[0] in x


@case
def growing_lists(x, n):
    times, states, pairs = [0.0], [x.copy()], []
    for k in range(n):
        x = x * 0.5
        times.append(times[-1] + x[0])
        states.append(x)
        if x[0] > 0.2:
            pairs.append((k, x[0]))
    return np.array(times), np.stack(states), pairs, len(pairs), times


@case
def list_as_a_stack_and_a_table(x, n):
    stack, table = [], [0] * (n + 2)
    for i in range(len(x)):
        while stack and x[stack[-1]] < x[i]:
            stack.pop()
        stack.append(i)
    table[1] = 1
    for i in range(2, n + 2):
        table[i] = table[i - 1] + table[i - 2]
    return stack, table, stack[1:]


@case
def python_containers_indexed_in_loops(x, n):
    stages = [x]
    for k in range(3):
        stages.append(stages[k] * COEFFICIENTS[k])
    total = 0.0
    for i in range(n):
        total += COEFFICIENTS[i % 3]
    first, *rest = stages
    return rest, total, np.array(COEFFICIENTS) * SETTINGS.get("gain", 1), first is x


@case
def closures_and_nonlocal(x, n):
    calls = 0

    def scaled(v, *, by=2):
        nonlocal calls
        calls += 1
        return v * by + n

    def compose(*functions, **extra):
        return lambda v: functools.reduce(lambda w, f: f(w, **extra), functions, v)

    for i in range(len(x)):
        x[i] = compose(scaled, functools.partial(scaled, by=5), by=3)(x[i])
    pick = np.negative if x[0] > 0 else scaled
    return pick(x), calls


@case
def generator_function(x, n):
    def halves(limit):
        for v in x:
            if v > limit:
                return
            yield v / 2

    total = 0.0
    for k, h in enumerate(halves(n)):
        total += h * k
        if total < -3:
            break
    return total, list(map(abs, halves(n))), list(itertools.accumulate(x, operator.mul))


@case
def records(x, n):
    state, sum_, mean = State(1.0, 0.0), Vector(0.0), Mean()
    for v in x:
        state = state._replace(speed=state.speed - state.position * v)
        sum_ = sum_ + Vector(v, y=1)
        mean.add(v)
    return state, state.energy(), sum_, round(sum_.norm), mean.total / mean.count, Point(n)


@case
def dict_updated_in_a_loop(x, n):
    stats = {"up": 0, "down": 0.0}
    for v in x:
        if v > 0:
            stats["up"] += 1
        else:
            stats["down"] -= v
    return stats, [key for key, value in SETTINGS.items() if key != "gain"]


@case
def raises_after_a_write(x, n):
    for i in range(len(x)):
        x[i] += 1
        if x[i] > n:
            raise OverflowError(f"item {i} of {x.shape} passed {n}")
    assert n < 7, f"too large: {x[0]:.2f}"


@case
def errstate_hides_only_its_own(x, n):
    with np.errstate(divide="ignore", invalid="ignore"):
        quiet = x / 0
        if n > 3:
            return quiet
    return quiet, np.sqrt(x)


@case
def ranges_with_steps(x, n):
    seen = np.zeros(40)
    for i in range(n, -n, -2):
        seen[i] += 1
    for i in reversed(range(1, 30, n + 1)):
        seen[i] += i
    for i in range(0, 9, int(x[0])):
        seen[i] -= 3
    for i, j in itertools.product(range(n), (1, 2)):
        seen[i * j] *= 2
    return seen


@case
def strict_zip_raises_late(x, n):
    for i, v in zip(range(n), x, strict=True):
        x[i] = v + 1


@case
def bisection(x, n):
    x, low, high = np.abs(x).cumsum(), 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] < n else (low, middle)
    return low


@case
def python_ints_do_not_wrap(x, n):
    key = 1
    for i in range(n):
        key = key * 1000003 + i
    return key, pow(3, n, 7), math.factorial(n), math.gcd(n, 6), math.comb(n, 2), math.isqrt(n)


@case
def math_gives_python_numbers(x, n):
    v = x[0]
    z = cmath.sqrt(complex(v, 0)) * 2
    return math.floor(v), round(v), int(v), float(n), abs(z) > 0, divmod(float(v), 2), math.sqrt(v)


@case
def python_floats_sum_as_python_does(x, n):
    return sum(float(v) * 1e-3 for v in x), sum([1e100, float(n), -1e100]), sorted(x[:2])


@case
def type_tests(x, n):
    best = max(x[0], 0)
    return isinstance(best, int), type(n) is int, isinstance(x, np.ndarray), hasattr(x, "shape")


@case
def recursion_on_known_numbers(x, n):
    def halve(v, depth):
        return v if depth == 0 else halve(v / 2, depth - 1)

    return halve(x, 3)


@case
def triangular_loops_may_not_run(x, n):
    out, count = np.zeros(len(x)), 0
    for i in range(len(x)):
        s = 0
        for j in range(i):
            s += x[j]
            if x[j] > 0:
                count += 1
        out[i] = s / (i + 1)
    return out, count, count / len(x)


@case
def table_of_lists(x, n):
    common = [[0] * 5 for _ in range(5)]
    for i in range(1, 5):
        for j in range(1, 5):
            best = max(common[i - 1][j], common[i][j - 1])
            common[i][j] = common[i - 1][j - 1] + 1 if x[i % len(x)] > j - n else best
    return common[-1][-1]


@case
def numpy_functions_that_call_back(x, n):
    table = np.outer(x, x + n)
    spans = np.apply_along_axis(lambda row, k: row[:2] * k, 0, table, 3)
    return spans, CLIPPED(table), np.vectorize(max, [float])(x, n), np.fromiter(table.flat, int)


@case
def list_methods_and_super(x, n):
    items, mean = [x[0], 2.0, x[-1]], Doubled()
    items.sort(reverse=True)
    mean.add(items[0])
    return items, items.index(2.0), items.count(2.0), n in {0, 5}, mean.total


@case
def while_that_counts(x, n):
    i, seen = 1, []
    while i <= len(x) - 2:
        i += 1
        seen.append(i)
        if x[i] > n:
            return seen
    else:
        i += 100
    return seen, i


@case
def closure_made_in_a_loop(x, n):
    rest = iter(x)
    latest = next(rest)
    read = float
    for v in rest:
        latest = v
        if v > n:
            read = lambda: latest  # noqa: B023, E731
    return read()


@case
def an_arm_not_taken_gives_no_overflow_warning(x, n):
    level = np.uint8(200 if x[0] > 0 else 3)
    return level * 2 if x[0] <= 0 else level


CALLS = [
    ([3.0, -1.0, 4.0, -1.5, 5.0], 5),
    ([-2.0, 7.0, 0.5], 2),
    ([1.0, 0.25, -6.0, 2.0, 9.0, -3.0, 0.0], 8),
    ([2.0, 1.0, 8.0, 3.0], 0),
    ([-1.0], 1),
]


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_same_as_python(function):
    twin = compiled(function)  # One history, so that the later calls have run-time sizes.
    for values, n in CALLS:
        assert_same(function, np.array(values), n, wrap=lambda _: twin)
