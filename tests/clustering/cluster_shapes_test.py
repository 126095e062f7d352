"""Where clusters begin and end, and what they hand back."""

import functools
import warnings

import numpy as np
import pytest

import numfuse as nf
from benchmarks import clustered as benchmark
from benchmarks.programs import select_programs
from numfuse.jit.clustering import outlining
from tests.clustering.clustered import assert_clustered, spans
from tests.support import compare

X = np.arange(12.0)


def test_runs_on_both_sides_of_a_print_are_one_cluster_each():
    def f(x):
        a = x * 2 + 1
        temporary = a * a
        b = temporary - x
        print(b[3])
        c = b * 3 - x
        return c * c + 1

    jitted = assert_clustered(f, X)
    assert spans(jitted) == [(1, 3), (5, 6)]
    assert list(jitted.clusters[0].outline.outputs.values()) == [["b"]]


def test_a_hot_inner_loop_is_one_cluster():
    def f(x, steps):
        total = 0.0
        for step in range(steps):
            for i in range(step):
                total += x[i] * step
            print(step, total)
        return total

    jitted = assert_clustered(f, X, 12)
    assert spans(jitted) == [(3, 4)]
    assert jitted.stats().compiles <= 3


def test_operands_of_other_calls_compile():
    def f(x):
        print(((x * x + 1) * x).sum(), end=str((x * 2 + x * x - 1).max()))
        if not str((x + x * x - 3).min() * 2):
            return None
        return x

    assert spans(assert_clustered(f, X)) == [(1, 1), (1, 1), (2, 2)]


def test_clusters_form_after_a_call_whose_result_is_unknown():
    def f(x):
        y = np.frombuffer(x.tobytes())
        z = y * y + 2 * y - 1
        w = np.frombuffer(z.tobytes())
        return w * w + 2 * w - z

    assert spans(assert_clustered(f, X)) == [(2, 2), (4, 4)]


def noisy(u, scale=2):
    v = u * scale + u * u - 1
    print(v[1])
    return v * 3 + v / 2 - u


class Model:
    def step(self, u):
        return noisy(u) + 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x: noisy(x),
        lambda x: Model().step(x),
        lambda x: [noisy(x, scale=k) for k in (1.0, 2.0)],
    ],
)
def test_helpers_are_clustered(f):
    assert spans(assert_clustered(f, X)) == [(1, 1), (3, 3)]


def test_a_helper_that_is_a_new_closure_each_time():
    def f(x, k):
        def inner(u):
            print(u[0])
            return u * k + u * u - 1

        return inner(x)

    jitted = assert_clustered(f, X, 2.0)
    np.testing.assert_array_equal(jitted(X, 5.0), f(X, 5.0))
    assert jitted.stats().compiles == 1


def test_methods_and_partials():
    assert spans(assert_clustered(Model().step, X))
    assert spans(assert_clustered(functools.partial(noisy, scale=3.0), X))


def test_a_refused_cluster_is_divided(capsys):
    def f(x, y):
        print("start")
        a = x * 2 + x * x - 1
        b = y + 1
        return a * a + 2 * a - x, b

    jitted = assert_clustered(f, X, X)
    assert spans(jitted) == [(2, 4)]
    for _ in range(2):
        compare.assert_equal(jitted(X, np.ma.array(X))[0], f(X, X)[0])
    assert spans(jitted) == [(2, 4), (2, 2), (4, 4)]
    np.testing.assert_array_equal(jitted(X, X)[1], X + 1)


def test_sites_decide_again_for_other_types(capsys):
    jitted = nf.jit(noisy)
    with pytest.warns(nf.FallbackWarning):
        jitted(np.ma.array(X))
    np.testing.assert_array_equal(jitted(X), noisy(X))
    assert spans(jitted) == [(1, 1), (3, 3)]


def test_a_loop_that_appends_to_the_callers_list_is_one_cluster():
    def f(x, history):
        for i in range(len(x)):
            x[i] *= 2
            history.append(x[i] + 1)
        return len(history)

    assert spans(assert_clustered(f, X, [7])) == [(1, 3)]


def test_a_label_that_keeps_changing_is_left_out():
    def f(x, names):
        for name in names:
            label = name + "!"
            x = x * 0.5 + x * 0.25 - 1
            print(label)
        return x

    jitted = assert_clustered(f, X, [f"n{k}" for k in range(40)], calls=1)
    assert jitted.stats().compiled_calls > 30
    assert jitted.stats().compiles <= 3


def test_nothing_compiles_warns_once_and_counts_fallbacks(capsys):
    def f(x):
        print(x.tobytes()[:1])

    jitted = nf.jit(f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(40):
            jitted(X)
    assert [w.category for w in caught] == [nf.FallbackWarning]
    assert "print() does not compile" in str(caught[0].message)
    assert (jitted.stats().compiled_calls, jitted.stats().fallback_calls) == (0, 40)


def test_a_branch_first_taken_late_is_still_clustered():
    def f(x, rare):
        if str(rare) == "1":
            x = x * x + 2 * x - 1
        return x

    jitted = nf.jit(f)
    with warnings.catch_warnings(action="ignore", category=nf.FallbackWarning):
        for _ in range(40):
            jitted(X, np.int8(0))
    for _ in range(2):
        np.testing.assert_array_equal(jitted(X, np.int8(1)), f(X, 1))
    assert spans(jitted) == [(2, 2)]


def test_a_fault_in_clustering_gives_one_warning_and_the_right_result(monkeypatch, capsys):
    monkeypatch.setattr(outlining.Outline, "trace", lambda *args: 1 / 0)
    jitted = nf.jit(noisy)
    with pytest.warns(nf.FallbackWarning, match="ZeroDivisionError") as caught:
        for _ in range(3):
            np.testing.assert_array_equal(jitted(X), noisy(X))
    assert len(caught) == 1


@pytest.mark.parametrize("line", ["x = np.frombuffer(x.tobytes())", "print(end='')", "x = -x"])
def test_the_statements_traced_grow_linearly(line, monkeypatch):
    traced, trace = [], outlining.Outline.trace

    def counting(outline, *args):
        traced[-1] += len(outline.statements)
        return trace(outline, *args)

    monkeypatch.setattr(outlining.Outline, "trace", counting)
    for repeats in (60, 180):
        traced.append(0)
        f = compare.function_from(["x"], ["print()", *["x = x + 1", line] * repeats, "return x"])
        with nf.flags.override(tf_xla_always_defer_compilation=True):
            np.testing.assert_array_equal(nf.jit(f)(X), f(X))
    assert traced[0] < traced[1] < 5 * traced[0]


def test_the_benchmark_prints_between_all_statements(capsys):
    [program] = select_programs(["dynamic_time_warp"])
    arguments = program.arguments("tiny")
    jitted = nf.jit(benchmark.variants(program.function)["all"])
    compare.assert_equal(jitted(*arguments), program.function(*arguments))
    assert capsys.readouterr().out.split() == [str(len(arguments[0])), "inf", "0.0", "0.0"]
    assert spans(jitted) == [(7, 12)]


def test_a_list_of_arrays_from_branches_is_filled_by_one_cluster():
    def f(x, steps):
        states = []
        print("start")
        for step in range(steps):
            x = x * 0.5
            if step % 3:
                x = x + 1
            states.append(x)
        print(len(states))
        states[0] += 1
        return states

    assert spans(assert_clustered(f, X, 40))[0][0] == 3


def test_a_long_chain_of_maxima_is_traced_in_reasonable_time():
    def f(x):
        best = int(x[0])
        print("start")
        best += int(x[1])
        for k in (*range(40),):
            best = max(best, k)
        return x * best

    assert spans(assert_clustered(f, X))


def test_the_work_after_a_foreign_call_in_its_statement_compiles():
    def f(x):
        y = np.sqrt(np.frombuffer(x.tobytes())) * 2 + x * x
        y += x * 3 - np.frombuffer(y.tobytes()) * 2 - x
        return np.maximum(x, np.frombuffer(y.tobytes()) * 2 + 1) / 2

    assert spans(assert_clustered(f, X)) == [(1, 2), (2, 3), (3, 3)]


def test_clusters_form_inside_one_that_keeps_restarting():
    def f(x):
        print("start")
        key = 1
        for i in range(len(x) * 9):
            x = x * 0.5 + x * 0.25 - 1
            key = key * 1000003 + i
        return x, key

    assert (4, 4) in spans(assert_clustered(f, X, calls=12))
