"""The effect of each flag that steers clustering."""

import time

import numpy as np
import pytest

import numfuse as nf
from numfuse.jit.clustering.cluster import Cluster
from tests.clustering.clustered import assert_clustered, spans

X = np.arange(12.0)


def parts(x):
    a = x * 2 + 1
    print(a[0])
    b = a * a + x * 3
    c = np.sqrt(b)
    d = c * c - b / 2 + 1
    print(d[0])
    return d * 2 + d * d - x


def whole(x):
    a = x * 2 + x * x - 1
    b = np.tanh(a * 0)
    return b * 2 + b * b - a


@pytest.mark.parametrize(
    ("flags", "want"),
    [
        ({}, [(3, 5), (7, 7)]),
        ({"tf_xla_min_cluster_size": 2}, [(1, 1), (3, 5), (7, 7)]),
        ({"tf_xla_min_cluster_size": 5}, [(3, 5)]),
        ({"tf_xla_max_cluster_size": 4}, [(3, 4), (5, 5), (7, 7)]),
        ({"tf_xla_cluster_exclude_ops": ["Sqrt"]}, [(5, 5), (7, 7)]),
        ({"tf_xla_clustering_fuel": 1}, [(3, 5)]),
        ({"tf_xla_clustering_fuel": 0}, []),
        ({"tf_xla_auto_jit": -1}, []),
        ({"tf_xla_always_defer_compilation": True}, []),
    ],
    ids=str,
)
def test_flags_choose_the_clusters(flags, want):
    with nf.flags.override(**flags):
        assert spans(assert_clustered(parts, X, compiled=bool(want))) == want


@pytest.mark.parametrize(
    ("flags", "want"),
    [
        ({"tf_xla_cluster_exclude_ops": ["tanh"]}, [(1, 1), (3, 3)]),
        ({"tf_xla_max_cluster_size": 6}, [(1, 2), (3, 3)]),
        ({"tf_xla_clustering_fuel": 0}, []),
    ],
    ids=str,
)
def test_flags_divide_a_function_that_would_compile_whole(flags, want):
    with nf.flags.override(**flags):
        jitted = assert_clustered(whole, X, compiled=bool(want))
    assert (spans(jitted), jitted.compiled_calls) == (want, 0)
    jitted(X)
    assert jitted.compiled_calls == 1


def test_the_minimum_is_waived_for_a_loop_and_for_a_whole_function():
    def looping(x):
        print("start")
        for i in range(len(x)):
            x[i] = 0

    with nf.flags.override(tf_xla_min_cluster_size=100):
        assert spans(assert_clustered(looping, X)) == [(2, 3)]
        assert assert_clustered(lambda x: x + 1, X).compiled_calls


@pytest.mark.parametrize(("level", "want"), [(1, []), (2, [(2, 2)])])
def test_auto_jit_2_compiles_unlikely_wins(level, want):
    def f(t):
        print(t)
        return t * t + 2 * t - 1

    with nf.flags.override(tf_xla_auto_jit=level):
        assert spans(assert_clustered(f, 1.5, compiled=bool(want))) == want


def test_debug_dumps_the_clusters(tmp_path, capsys):
    with nf.flags.override(tf_xla_clustering_debug=True, xla_dump_to=tmp_path):
        nf.jit(parts)(X)
    [dump] = tmp_path.glob("*.parts.clusters.txt")
    assert "def parts(a, x):\n    b = a * a + x * 3" in dump.read_text()
    assert "print() does not compile" in dump.read_text()


def test_listeners_hear_the_sizes_and_what_was_left_out(capsys):
    events = []
    with nf.add_activity_listener(events.append):
        jitted = nf.jit(parts)
        for _ in range(3):
            jitted(X)
    [event] = [e for e in events if e.kind == "clustering"]
    assert event.cluster_sizes == (8, 4)
    assert any("2 ops are too few" in text for text in event.unclustered)


def test_numerics_checks_name_the_variable(capsys):
    with nf.flags.override(tf_xla_check_cluster_input_numerics=True):
        with pytest.raises(FloatingPointError, match="input 'a'"):
            nf.jit(parts)(X * np.nan)
    with nf.flags.override(tf_xla_check_cluster_output_numerics=True):
        with pytest.raises(FloatingPointError, match="output 'd'"):
            nf.jit(parts)(X * np.nan)


def test_a_cluster_measured_slower_than_numpy_is_given_up(monkeypatch, capsys):
    now, rival = [0.0], Cluster.rival

    def clock():
        now[0] += 1
        return now[0]

    def quick_rival(cluster):
        def run(*args):
            now[0] -= 0.9
            results.append(rival(cluster)(*args))

        return run

    jitted, results = nf.jit(parts), []
    jitted(X)
    monkeypatch.setattr(time, "perf_counter", clock)
    monkeypatch.setattr(Cluster, "rival", quick_rival)
    for _ in range(100):
        np.testing.assert_array_equal(jitted(X), parts(X))
    assert all(cluster.fallback_calls > 20 for cluster in jitted.clusters)
    np.testing.assert_array_equal(results[-1][1], parts(X))
