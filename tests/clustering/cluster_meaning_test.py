"""A clustered function does all that the original does, and nothing else."""

import contextlib
import gc
import logging
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest

import numfuse as nf
from tests.clustering.clustered import assert_clustered, spans
from tests.support.compare import assert_same
from tests.support.programs import obstacles
from tests.support.programs.checking import judge
from tests.support.programs.choices import Choices

X = np.arange(12.0)
TICKS = 0


@pytest.fixture(autouse=True)
def small_clusters():
    with nf.flags.override(
        tf_xla_min_cluster_size=1, tf_xla_auto_jit=2, xla_backend_optimization_level=0
    ):
        yield


@pytest.mark.parametrize("limit", [5.0, 60.0, 1e9])
def test_break_continue_and_return(limit):
    def f(x, limit):
        for step in range(6):
            print(step)
            x = x + step
            if x[0] == 3:
                continue
            if x[5] > limit:
                return x * 2
            if x.sum() > 4 * limit:
                break
            x = x * 2
        else:
            print("done")
        return x

    assert spans(assert_clustered(f, X, limit))[0] == (3, 10)


def test_identity_and_sharing_cross_clusters():
    def f(x, seen):
        a = x * 2
        same, view, own = a, a[2:], x[::2]
        seen += [same, view]
        print(same is a, view.base is a, own.base is x)
        a += 1
        own *= 3
        print(seen[1][0], x[2])
        return a, view

    assert_clustered(f, X.copy(), [])


def test_python_code_between_clusters_changes_what_they_read():
    class Settings:
        gain = 1.0

    def f(x):
        settings = Settings()
        y = x * settings.gain
        vars(settings)["gain"] = 3.0
        x.byteswap(True).byteswap(True).put(0, 9)
        return y + x * settings.gain

    assert_clustered(f, X)


@pytest.mark.parametrize("n", [0, 3])
def test_possibly_unbound_variables(n):
    def f(x, n):
        print("start")
        for i in range(n):
            if i:
                x = x + previous  # noqa: F821
            previous = x * 2
        print(x[1])
        return previous + i

    assert_clustered(f, X, n)


def test_a_variable_that_a_cluster_does_not_assign_keeps_its_value():
    def f(x):
        best = object
        print("start")
        if x.sum() < 0:
            best = x * 2
        return repr(best)

    assert_clustered(f, X)


def test_del():
    def f(x):
        t = x * 2
        u = t + 1
        w = u * u
        print(w[1])
        del t
        v = w * 2
        del v
        y = u * 3
        with contextlib.suppress(UnboundLocalError):
            print(v)  # noqa: F821
        return y, t  # noqa: F821

    assert_clustered(f, X)


def test_closures_see_each_assignment():
    def f(x):
        def peek():
            return k * 2

        k = x + 1
        print(peek()[0])
        k = x * 5
        y = peek() + 1
        later = (k[i] for i in range(2))
        k = x * 7
        return y, list(later)

    assert_clustered(f, X)


def test_global_and_nonlocal():
    count = 0

    def f(x):
        global TICKS
        nonlocal count
        TICKS = count = 0
        for _ in range(3):
            TICKS += 1
            count += (x * TICKS).sum()
            print(TICKS, count)
        return x * count

    assert_clustered(f, X)
    assert (TICKS, count) == (3, 6 * X.sum())


def callers_variable(name):
    return sys._getframe(1).f_locals[name]


def by_locals(x, scale=2):
    hidden = x * scale + 1
    return sorted(locals()), "{hidden}".format(**vars())


def by_eval(x):
    hidden = x * 2 + 1  # noqa: F841
    return eval("hid" + "den")


def by_frame(x):
    hidden = x * 2 + 1  # noqa: F841
    return callers_variable("hid" + "den")


@pytest.mark.parametrize("f", [by_locals, by_eval, by_frame])
def test_code_that_looks_variables_up_by_name(f):
    assert_clustered(f, X)


def test_a_function_that_lists_its_variables_runs_as_it_is():
    def f(x):
        y = x * 2
        return dir(), y

    with pytest.warns(nf.FallbackWarning):
        assert nf.jit(f)(X)[0] == ["x", "y"]


class Base:
    def scale(self, x):
        print("base")
        return x * 2


class Derived(Base):
    __offset = 5.0

    def scale(self, x, *, __extra=1.0):
        def __inner():
            return Derived.__offset

        __y = super().scale(x * x + __extra) + __inner()
        print(__y[0], __class__.__name__, __inner.__qualname__)
        return __y * self.__offset


def test_super_and_private_names():
    assert len(spans(assert_clustered(Derived().scale, X))) >= 3


@pytest.mark.parametrize("index", [2, 99])
def test_assignments_before_an_error_are_seen_and_writes_happen_once(index):
    def f(x, where):
        stage = 0
        try:
            x += 1
            stage, y = 1, x * 2
            x[0] = y[where[0]]
            stage = 2
            x *= 3
        except IndexError:
            print(stage, y[1])
        finally:
            print(stage)
        return stage

    jitted = assert_clustered(f, X, np.array([1]))
    assert spans(jitted) == [(3, 7)]
    mine, theirs = X.copy(), X.copy()
    assert jitted(mine, np.array([index])) == f(theirs, np.array([index]))
    np.testing.assert_array_equal(mine, theirs)


def test_a_context_manager_that_swallows_an_error():
    def f(x, where):
        total = 0.0
        with contextlib.suppress(IndexError):
            for i in where:
                total += x[i]
        return total

    jitted = assert_clustered(f, X, np.array([1, 2, 3]))
    assert jitted(X, np.array([1, 2, 99])) == 3


def test_a_warning_that_raises_stops_at_its_line():
    def f(x, y):
        with warnings.catch_warnings(action="error"):
            try:
                z = x + 1
                z = z / x
                y += z
            except RuntimeWarning:
                return z
        return None

    y = np.zeros(12)
    np.testing.assert_array_equal(nf.jit(f)(X, y), X + 1)
    assert not y.any()


def test_a_loop_whose_handler_catches_ctrl_c_stays_in_python():
    def f(x):
        try:
            for step in range(5):  # noqa: B007
                x = x * 0.5 + 1
        except KeyboardInterrupt:
            pass
        return x, step

    assert spans(assert_clustered(f, X)) == [(3, 3)]


def test_appending_to_a_list_that_has_two_names():
    def f(x, a, b):
        for i in range(4):
            a.append(x[i] * len(b))
        for i in range(4):
            a.append(x[i] + 1)
            b.append(x[i] + 2)

    shared = []
    assert_clustered(f, X, shared, shared)


def test_items_appended_before_an_error_stay():
    def f(x, where, out):
        for i in where:
            out.append(x[i] * 2)

    jitted, out = assert_clustered(f, X, np.array([1, 2]), []), []
    with pytest.raises(IndexError):
        jitted(X, np.array([3, 99]), out)
    assert out == [6]


def pick(x, where):
    return x[where] * 2


def test_tracebacks_have_the_users_frames_and_lines():
    def f(x, where):
        print("start")
        y = x * 2
        z = pick(y, where)
        return z + 1

    def frames(function):
        with pytest.raises(IndexError) as raised:
            function(X, np.array([1, 99]))
        return [(e.filename, e.lineno, e.name) for e in traceback.extract_tb(raised.tb)]

    jitted = assert_clustered(f, X, np.array([1, 2]))
    before = jitted.stats().compiled_calls
    assert frames(jitted) == frames(f)
    assert jitted.stats().compiled_calls == before + 1


def test_warnings_and_logs_name_the_users_lines(caplog):
    def f(x):
        y = 1 / x
        warnings.warn("mine", stacklevel=1)
        warnings.warn("the caller's", stacklevel=2)
        logging.warning("logged")
        return y

    def places(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(X)
        record = caplog.records[-1]
        return [(w.filename, w.lineno) for w in caught], record.lineno, record.funcName

    jitted = nf.jit(f)
    assert places(jitted) == places(jitted) == places(f)
    assert spans(jitted) == [(1, 1)]


def test_changed_defaults_are_used(capsys):
    def f(x, w=X):
        print("start")
        return x * w

    jitted = assert_clustered(f, X)
    f.__defaults__ = (X + 1,)
    np.testing.assert_array_equal(jitted(X), X * (X + 1))


def test_arrays_are_freed_when_python_would_free_them():
    def f(x):
        old = np.frombuffer(bytearray(x))
        first = weakref.ref(old)
        old = old * 2
        result = old + 1
        freed = [first() is None]
        freed.append(weakref.ref(result * 2)() is None)
        return freed

    jitted = nf.jit(f)
    gc.disable()
    try:
        jitted(X)  # Tracing makes cycles, which only the collector frees.
        assert jitted(X) == [True, True]
    finally:
        gc.enable()
    assert jitted(X) == nf.jit(f)(X) == [True, True]
    assert spans(jitted) == [(3, 4)]


def test_a_clustered_function_can_be_collected(capsys):
    def make():
        def f(x):
            print(jitted.label)
            return x * 2

        jitted = nf.jit(f)
        jitted(X)
        return weakref.ref(jitted)

    reference = make()
    gc.collect()
    assert reference() is None


def test_recursion_and_threads_have_their_own_variables():
    def f(x, depth):
        y = x * 2 + 1
        print(end="")
        inner = jitted(y, depth - 1) if depth else 0
        return y * 3 + inner

    jitted, results = nf.jit(f), {}

    def work(k):
        results[k] = [jitted(X + k, 3) for _ in range(30)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k in range(4):
        np.testing.assert_array_equal(results[k], [90 * (X + k) + 78] * 30)
    assert spans(jitted)


def test_match_and_exception_groups():
    def f(x, command):
        match command:
            case [name, *rest] if (x * 2).sum() > 0:
                y = x * len(rest)
            case {"k": name, **rest}:
                y = x + 1
        try:
            z = y * 2
            raise ExceptionGroup("both", [KeyError(), ValueError()])
        except* KeyError:
            w = z + 1
        except* ValueError:
            y = w * 2
        return y, name

    assert_clustered(f, X, ["a", 1, 2])


@pytest.mark.parametrize("seed", range(80))
def test_random_programs(seed):
    case = obstacles.generate(Choices.seeded(seed))
    verdict = judge(case)
    assert verdict.status != "failed", f"{case}{verdict.kind}: {verdict.detail}"


def spoil(x):
    print("spoiling")
    x[:] = 1
    return x + 1


def test_what_comes_before_a_foreign_call_in_its_statement_is_evaluated_before_it():
    def f(x, y):
        def swap():
            nonlocal y
            print("swapping")
            y = y * 10
            return y

        a = x * 2 + np.add(x + 1, spoil(x)) * 3 + x
        b = y + swap() * 2 + y + swap() * 3 - 1
        return a, b, sorted(locals())

    assert_clustered(f, X, X + 5)


def test_an_unbound_operand_stops_a_statement_before_its_foreign_call():
    def f(x):
        x = x * 2
        if not x.any():
            late = 1
        return late + spoil(x) * 2 + 1

    assert_clustered(f, X)


def test_an_argument_appended_in_a_loop_that_may_end_early():
    def fn(x, y):
        kept = []
        print(end="")
        for i in range(5):
            if y[1] < i:
                break
            kept.append(x)
            if np.False_:
                continue
        print(end="")
        return (y + y * y - 1) / 2, *kept

    events = []
    with nf.add_activity_listener(events.append):
        assert_same(fn, np.ones(4), np.full(4, 2.0), wrap=nf.jit)
    assert not [e for e in events if e.kind == "remark" and e.topic == "fault"]


def test_a_closure_in_a_cluster_assigns_the_functions_variable():
    def f(x):
        calls = 0
        print(end="")

        def grow():
            nonlocal x, calls
            x, calls = x * 2 + x * x + 1, calls + 1

        for _ in range(2):
            grow()
        print(calls)
        return x

    assert_clustered(f, X)
