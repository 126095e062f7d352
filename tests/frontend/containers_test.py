"""Deques, sets, heaps and dicts with run-time keys; the `random` module; `try` and `import`."""

import collections
import heapq
import itertools
import random
import warnings

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, compiled, function_from

# Lines are parted by `|`.
BODIES = [
    "q, out = deque([1]), []|while q:|    i = q.popleft()|    out.append(i)|    if i < 3000:"
    "|        q.extend([2 * i, 2 * i + 1])|return out, len(q), q",
    "q, means = deque(maxlen=5), []|for v in x:|    q.append(v)"
    "|    means.append(sum(q) + q[0] - q[-1])|return means, np.array(q), q, isinstance(q, deque)",
    "q = deque(maxlen=7)|for v in k:|    q.appendleft(v) if v % 3 else q.append(v)"
    "|q[1] = q.pop()|return list(q), k[-1] in q",
    "c = Counter(k)|return c, c.most_common(2), c.most_common(), c[999], len(c), c.total()",
    "c = Counter()|for a, b in zip(k, k[1:]):|    c[a, b] += 1|return dict(c.items()), dict(c)",
    "d = defaultdict(float)|for a, v in zip(k, x):|    d[a] += v|return d, max(d, key=d.get)",
    "d = {}|for v in x:|    d[round(v, 1)] = d.get(round(v, 1), 0) + 1|return d, sorted(d.items())",
    "d = {v: i for i, v in enumerate(k)}|return d[k[3]], d.get(-1), 2.0 in d, list(d.values())",
    "d = {}|for c in np.unique(k):|    d[c] = x[:3] * c, x[k == c].max()"
    "|return [a.max() + b for _, (a, b) in d.items()]",
    "d = {0: 0.5}|for i in range(3000):|    d.setdefault(i * i % 1009, x[i % 40])|return d",
    "s = set()|for a, b in zip(k, k[1:]):|    if (b, a) not in s:|        s.add((a, b))"
    "|return s, len(s), sorted(s)",
    "s, order = set(range(len(x))), []|while s:|    order.append(min(s, key=lambda i: k[i]))"
    "|    s.remove(order[-1])|return order, s",
    "s = {v for v in k if v > 2}|s.discard(3)|s.discard(99)|s.add(3)|return s, k[0] in {1, k[1]}",
    "h = []|for i, v in enumerate(k):|    heapq.heappush(h, (v, i))"
    "|return [heapq.heappop(h) for _ in range(35)], h",
    "h = list(x)|heapq.heapify(h)|return heapq.heappushpop(h, 0.5), heapq.heapreplace(h, 2.0), h",
    "r = random.Random(2**40 + int(k[0]))|return [r.random() + r.uniform(0, 9) for _ in k]",
    "r = random.Random(5)|p = list(k)|r.shuffle(p)|return p, r.getrandbits(45), r.choice(p)",
    "try:|    y = 1 / int(k[0])|except (ZeroDivisionError, KeyError):|    y = 0|else:|    y += 1"
    "|return y",
    "return [(a, len(list(g))) for a, g in itertools.groupby(k, key=lambda v: v // 4)]",
    "d = {}|for i in range(999):|    x += 1|    if i % 99 == 0:|        d[i] = x.copy()|return d",
    "d = {}|for i in range(40):|    d[i] = x[:i].copy()|return d",
    "if x[0] > 9:|    warnings.warn('large')|return np.isclose(x[0], float(x[1]) - np.inf)",
    "a = x.reshape(5, 8)|it = np.nditer(a, flags=['multi_index'], op_flags=['readwrite'])"
    "|while not it.finished:|    a[it.multi_index] += it.multi_index[0]|    it.iternext()",
    "return ['abcdefghi', 'ABCDEFGHI'][k[0] % 2][k[1]], b'abcdefghi'[-k[1]]",
    "return list(itertools.takewhile(lambda v: v < 1, x)), list(itertools.compress(x, k % 2))",
    "return list(itertools.dropwhile(lambda v: v < 1, x)), np.fromiter(iter(x), 'f', count=k[0])",
    "import heapq as h|from collections import deque as d|return h.heappop([x[0]]), d(x[:3])",
    "p, i = [], np.nan|for n, v in enumerate(x):|    i = n if v > -9 else i|    p.append((i, v))"
    "|return np.array(p)",
]
# These end in an error, or in a rare case that Python has to deal with.
UNUSUAL = [
    "q = deque(k)|for _ in range(41):|    x[0] += q.popleft()",
    "if k[0]:|    x[0] += 1|    warnings.warn('small')",
    "return np.fromiter((v for v in x), float, 41)",
    "q = []|return q[k[0]]",
    "q = deque(k)|for v in q:|    q.append(v)",
    "d = {v: 1 for v in k}|x[0] += 1|return d[k[0] + 99]",
    "d = {}|for v in x / (k > 1) * 0:|    d[v] = 1|return len(d)",
    "return list({int(v) * 1000 for v in k})",
    "s = {v for v in k}|s.remove(99)",
    "d = {np.float32(v): 1 for v in x}|return float(x[0]) in d, np.float32(x[0]) in d",
    "for i in range(50):|    try:|        x[i] += 1|    except IndexError:|        x[0] += 1",
    "try:|    x[0] += 1|    x[k[0] + 99] = 1|except ValueError:|    x[1] = 0",
    "try:|    x[0] += 1|    raise KeyError('k')|except LookupError as e:|    raise OSError from e",
]
NAMES = {"heapq": heapq, "itertools": itertools, "random": random, "warnings": warnings}
NAMES |= {name: getattr(collections, name) for name in ("Counter", "defaultdict", "deque")}


def function_for(body):
    return function_from("xk", body.split("|"), **NAMES)


def arguments():
    rng = np.random.default_rng(0)
    return rng.normal(size=40), rng.integers(1, 9, 40)


@pytest.mark.parametrize("body", BODIES)
def test_stays_compiled_and_matches(body):
    twin = nf.jit(function_for(body), strict=True)
    assert assert_same(twin.__wrapped__, *arguments(), wrap=lambda _: twin) is None
    assert twin.stats().fallback_calls == 0


@pytest.mark.parametrize("body", UNUSUAL)
def test_errors_and_rare_cases_match(body):
    assert_same(function_for(body), *arguments(), wrap=compiled)


@pytest.mark.parametrize(
    "body",
    [
        "try:|    return 1 / x|except Exception:|    return x",
        "try:|    return 1 / x|finally:|    x[0] = 1",
        "return [list(g) for _, g in list(itertools.groupby((1, 1, 2)))]",
        "warnings.warn('always')",
        "return {v: 1 for v in k}.keys()",
        "return list({v for v in x})",
        "d = defaultdict(list)|for v in k:|    d[v].append(1)|return len(d[1])",
    ],
)
def test_refused(body):
    with pytest.raises(nf.UncompilableError):
        nf.jit(function_for(body), strict=True)(*arguments())


def test_a_handler_that_goes_on_is_left_to_clusters_unless_strict():
    body = "for i in range(50):|    x *= 1.5 + x * x / (1 + x * x)|    try:|        x[i] = 1"
    fn = function_for(body + "|    except IndexError:|        pass")
    twin = nf.jit(fn)
    assert_same(fn, *arguments(), wrap=lambda _: twin)
    assert twin.stats().compiled_calls >= 40


@pytest.mark.parametrize(
    "draw",
    [
        "[random.random() + random.uniform(1, 2) for _ in range(700)]",
        "[random.randint(1, 6) + random.randrange(len(x)) for _ in range(700)]",
        "random.seed(7), [round(random.gauss(0, 1), 9) for _ in range(41)]",
        "random.choices(x, k, k=50), random.sample(range(100), 9), random.expovariate(2.0)",
        "random.random(), int(k[0]) ** 99",
    ],
)
def test_the_random_module_goes_on_with_its_stream(draw):
    fn, seen = function_for(f"return {draw}"), []
    for run in (fn, nf.jit(fn, strict=True)):
        random.seed(1)
        seen.append(
            [(run(*arguments()), round(random.gauss(0, 1), 9), random.getstate()) for _ in range(2)]
        )
    assert seen[0] == seen[1]
    assert run.stats().fallback_calls == 2 * ("99" in draw)


@pytest.mark.parametrize("chore", ["random.randint(1, 6)", "len({k[0], k[1]})"])
def test_small_chores_are_left_to_python_unless_strict(chore):
    report = nf.jit(function_for(f"return x * {chore}")).explain(*arguments())
    assert "without a loop, this is as quick in Python" in {f.reason for f in report.fallbacks}
