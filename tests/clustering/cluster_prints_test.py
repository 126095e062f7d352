"""A cluster on large arrays goes on past a `print` of numbers, where nobody can tell."""

import contextlib
import warnings

import numpy as np
import pytest

import numfuse as nf
from numfuse.jit.clustering import prints
from tests.clustering.clustered import assert_clustered, spans

X = np.arange(1.0, 13.0)


@pytest.fixture(autouse=True)
def any_size_is_large(monkeypatch):
    monkeypatch.setattr(prints, "WORTH_SECONDS", 0)
    with nf.flags.override(tf_xla_min_cluster_size=1):
        yield


def chatty(x, where):
    a = x * 2 + 1
    print("a", a[0], a.shape, a.dtype, sep="|")
    b = a * a / x
    print(f"{b[1]:.{len(x)}f} {float(b[2])!r:>9}", isinstance(b, int | float | np.ndarray), end=";")
    if b[0] > 1e6:
        return None
    c = b[where] - 1
    print(c.max())
    return c * 3


def test_prints_come_out_the_same_and_no_temporary_is_returned():
    jitted = assert_clustered(chatty, X, np.array([1, 2]))
    assert spans(jitted) == [(1, 9)]
    assert not any(jitted.clusters[0].outline.outputs.values())


@pytest.mark.parametrize(
    ("x", "where"),
    [(X + 1e6, [1, 2]), (X, [1, 99]), (X - 1, [0, 1])],
    ids=["return", "error", "warning"],
)
def test_other_ways_through(x, where):
    jitted = assert_clustered(chatty, x, np.array(where), calls=1, compiled=99 not in where)
    assert len(jitted.clusters[0].outline.prints) == 3


def test_a_warning_that_raises_comes_after_the_earlier_prints(capsys):
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        nf.jit(chatty)(X - 1, np.array([1, 2]))
    assert capsys.readouterr().out == "a|1.0|(12,)|float64\n"


def writes(x):
    a = x * 2
    print(a[0])
    x += a


def shows_an_array(x):
    a = x * 2
    print(a)
    a += 1
    return a


def flushes(x):
    a = x * 2
    print(a[0], flush=True)
    return a + 1


def goes_on_for_long(x):
    a = x * 2
    print(a[0])
    while a[0] < 9:
        a = a + 1
    return a


@pytest.mark.parametrize("f", [writes, shows_an_array, flushes, goes_on_for_long])
def test_prints_that_cannot_wait(f):
    assert [first for first, _ in spans(assert_clustered(f, X))] == [1, 3]


def test_a_stream_that_runs_the_users_code_sees_each_print_in_time():
    def f(x):
        a = x * 2
        print(a[0])
        return a + x

    class Meddling:
        def write(self, text):
            x[:] = 0

    jitted, x = assert_clustered(f, X), X.copy()
    assert spans(jitted) == [(1, 3)]
    with contextlib.redirect_stdout(Meddling()):
        np.testing.assert_array_equal(jitted(x), X * 2)


def test_small_arrays_are_not_worth_it(monkeypatch):
    monkeypatch.setattr(prints, "WORTH_SECONDS", 1e-4)
    assert (1, 9) not in spans(assert_clustered(chatty, X, np.array([1, 2])))
