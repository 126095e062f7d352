"""Which calls compile, and which run in NumPy."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import numfuse as nf
from numfuse import frontend
from numfuse.jit import review, versions

X = np.arange(6.0)
DTYPES = [np.dtype(code) for code in "bhilBHILfdFD"]
SIGNATURES = [np.ones((2,) * rank, dtype) for rank in (1, 2) for dtype in DTYPES]


def double(x):
    return x + x


def counts(f):
    stats = f.stats()
    return stats.compiles, stats.compiled_calls, stats.fallback_calls


def topics(events):
    return [event.topic for event in events if event.kind == "remark"]


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], frontend.trace
    monkeypatch.setattr(frontend, "trace", lambda *args: made.append(1) or trace(*args))
    return made


def test_a_later_signature_compiles_on_its_second_request():
    f, history = nf.jit(double), []
    for x in (X, X.astype(int), X.astype(int), X):
        assert f(x)[2] == 4
        history.append(counts(f))
    assert history == [(1, 1, 0), (1, 1, 1), (2, 2, 1), (2, 3, 1)]


@pytest.mark.parametrize(("strict", "lazy"), [(True, True), (False, False)])
def test_without_laziness_every_miss_compiles(strict, lazy):
    f = nf.jit(double, strict=strict)
    with nf.flags.override(tf_xla_enable_lazy_compilation=lazy):
        for x in SIGNATURES[:14]:
            f(x)
    assert counts(f) == (14, 14, 0)


@pytest.mark.parametrize("strict", [False, True])
def test_a_thousand_lengths_take_three_compiles_at_most(strict):
    f = nf.jit(lambda x, n: (x * x).sum() + n, strict=strict)
    assert [f(np.ones(n), n) for n in range(1, 1001)] == list(range(2, 2002, 2))
    assert f.stats().compiles <= 3
    assert f.stats().compiled_calls > 990


def test_many_signatures_with_few_runs_are_megamorphic(events):
    f = nf.jit(double)
    for x in SIGNATURES:
        for _ in range(3):
            assert f(x).sum() == 2 * x.size
    assert f.stats().compiles == 11
    assert topics(events).count("megamorphic") == 1
    before = f.stats().compiled_calls
    f(SIGNATURES[0])
    assert f.stats().compiled_calls == before + 1


def test_many_signatures_with_many_runs_are_not():
    f = nf.jit(double)
    for x in SIGNATURES[:13]:
        for _ in range(52):
            f(x)
    assert f.stats().compiles == 13


def test_sizes_alone_are_never_megamorphic(events):
    f = nf.jit(double)
    for shape in np.ndindex(2, 2, 2, 2):
        for _ in range(2):
            assert f(np.ones(shape)).shape == shape
    assert f.stats().compiles > 11
    assert "megamorphic" not in topics(events)


def test_signatures_that_never_repeat_stop_being_traced(traces):
    f = nf.jit(lambda x, name: x * len(name))
    assert all(f(X, f"{k:05}")[1] == 5 for k in range(2000))
    assert f.stats().compiles == 1
    assert len(traces) < 50


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_a_refusal_is_remembered_for_all_sizes(traces):
    f = nf.jit(lambda x: repr(x))
    f(X)
    first = len(traces)
    assert all(f(np.ones(n)) for n in range(50))
    assert len(traces) == first


def test_asynchronous_compilation_runs_numpy_meanwhile():
    f, may_go_on, done = nf.jit(double), threading.Event(), threading.Event()
    with (
        nf.flags.override(tf_xla_async_compilation=True),
        nf.register_pass(lambda module: may_go_on.wait(60) and None),
        nf.add_activity_listener(lambda event: event.kind == "compile" and done.set()),
    ):
        assert [f(X)[1] for _ in range(3)] == [2, 2, 2]
        assert counts(f) == (0, 0, 3)
        may_go_on.set()
        assert done.wait(60)
        assert f(X)[1] == 2
    assert counts(f) == (1, 1, 3)


def test_an_error_in_the_background_reaches_a_later_caller():
    f = nf.jit(double)
    with nf.flags.override(tf_xla_async_compilation=True), nf.register_pass(lambda _: {}["key"]):
        f(X)
        f._background.join()
        with pytest.raises(KeyError):
            f(X)


def test_code_is_dropped_if_the_flags_change_while_it_compiles():
    def meddle(module):
        nf.flags.xla_cpu_enable_fast_math = True

    f = nf.jit(double, strict=True)
    with nf.flags.override(xla_cpu_enable_fast_math=False), nf.register_pass(meddle):
        f(X)
        assert counts(f) == (1, 1, 0)
    f(X)
    assert counts(f) == (2, 2, 0)


@pytest.mark.parametrize(
    ("flag", "strict"),
    [
        ({"tf_xla_auto_jit": -1}, False),
        ({"tf_xla_auto_jit": -1}, True),
        ({"tf_xla_always_defer_compilation": True}, False),
    ],
)
def test_flags_that_stop_compiling_also_stop_compiled_code(flag, strict):
    f = nf.jit(double, strict=strict)
    f(X)
    with nf.flags.override(**flag):
        assert [f(X)[1] for _ in range(3)] == [2, 2, 2]
    assert counts(f) == (1, 1, 3)
    f(X)
    assert counts(f) == (1, 2, 3)


def test_the_memory_cache_drops_the_least_recently_used(monkeypatch):
    monkeypatch.setattr(versions, "MAX_COMPILED", 3)
    f = nf.jit(double, strict=True)
    for k in (0, 1, 2, 0, 3, 0, 2):
        f(SIGNATURES[k])
    assert (f.stats().compiles, len(f.entries)) == (4, 3)
    f(SIGNATURES[1])
    assert f.stats().compiles == 5


def overflowing(x, n):
    total = 1
    for _ in range(n):
        x += 1
        total *= int(x[0]) + 1000
    return total


@pytest.mark.parametrize("strict", [False, True])
def test_code_that_keeps_restarting_gives_way_unless_strict(events, strict):
    f = nf.jit(overflowing, strict=strict)
    for _ in range(20):
        x, y = np.zeros(3), np.zeros(3)
        assert f(x, 30) == overflowing(y, 30)
        assert x.tolist() == [30, 30, 30]
    assert max(entry.restarts for entry in f.entries) >= 10 if strict else not f.entries[0].calls
    assert strict or "restarts" in topics(events)


def test_a_check_that_restarts_for_no_reason_is_compiled_away():
    @nf.jit(strict=True)
    def row_sums(starts, columns, x):
        out = np.zeros(len(starts) - 1)
        for _ in range(3):
            for i in range(len(out)):
                out[i] += x[columns[starts[i] : starts[i + 1]]].sum()
        return out

    arguments = np.array([0, 2, 3]), np.array([0, 1, 2, 10**6]), X
    assert all(row_sums(*arguments).tolist() == [3, 6] for _ in range(10))
    assert counts(row_sums) == (2, 8, 2)


def clock_with(monkeypatch, compiled, numpy):
    """Makes each round of a review see these durations."""
    readings = iter([0, compiled, 0, numpy] * 100)
    monkeypatch.setattr(review, "time", SimpleNamespace(perf_counter=lambda: next(readings)))


def bump(x):
    x += 1
    return x.sum()


@pytest.mark.parametrize(
    ("strict", "compiled", "demoted"), [(False, 2, True), (False, 1, False), (True, 2, False)]
)
def test_code_that_is_slower_than_numpy_gives_way(monkeypatch, events, strict, compiled, demoted):
    clock_with(monkeypatch, compiled, numpy=1)
    f, x = nf.jit(bump, strict=strict), np.zeros(2)
    assert [f(x) for _ in range(100)] == list(range(2, 202, 2))
    assert f.stats().fallback_calls == demoted * (100 - versions.CALLS_BEFORE_REVIEW)
    assert topics(events) == ["slower"] * demoted


STATE = np.zeros(2)


def bump_global(x):
    STATE[:] += x[:2]


def loop(x):
    for i in range(len(x)):
        x[i] += 1


@pytest.mark.parametrize(
    "function",
    [
        bump_global,
        loop,
        lambda x: x + np.random.rand(),
        lambda x: (x[:, None] > x).astype(float).sum(),
    ],
)
def test_what_cannot_be_timed_unnoticed_is_not_timed(monkeypatch, function):
    clock_with(monkeypatch, compiled=2, numpy=1)
    f, x = nf.jit(function), np.ones(3000)
    for _ in range(versions.CALLS_BEFORE_REVIEW + 2):
        f(x)
    assert f.stats().fallback_calls == 0


def test_misses_that_are_passed_over_still_see_new_defaults(capsys):
    def chatty(x, k=1):
        print(k)
        return np.sqrt(x * x + 1) * k + x

    f = nf.jit(chatty)
    f(X)
    f.ignored_misses, f.__defaults__ = 10, (5,)
    assert f(X)[0] == 5
    assert capsys.readouterr().out.split() == ["1", "5"]
