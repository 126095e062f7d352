"""Threads, forks, signals, errors and lifetimes around compiled calls."""

import gc
import signal
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numfuse as nf
from numfuse import _native
from tests.support.processes import output_of, write_script

X = np.arange(8.0)


def norm(x):
    return (x * x).sum()


@pytest.mark.parametrize("strict", [True, False])
def test_sixteen_threads_compile_each_signature_once(strict):
    f, barrier = nf.jit(norm, strict=strict), threading.Barrier(16)

    def work(k):
        x = X.astype("dfil"[k % 4])
        barrier.wait()
        return {float(f(x)) for _ in range(200)}

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(16))) == [{140}] * 16
    stats = f.stats()
    assert (stats.compiles, stats.compiled_calls + stats.fallback_calls) == (4, 3200)
    assert not strict or stats.fallback_calls == 0


@pytest.mark.parametrize("threaded", [False, True])
def test_a_pass_or_a_listener_may_call_jitted_functions(threaded):
    inner, outer, seen = nf.jit(norm), nf.jit(norm, strict=True), []
    with (
        nf.register_pass(lambda _: seen.append(inner(X))),
        nf.add_activity_listener(lambda _: seen.append(outer(X))),
        ThreadPoolExecutor(1) as pool,
    ):
        assert (pool.submit(outer, X).result() if threaded else outer(X)) == 140
    assert seen == [140, 140]


def test_a_call_near_the_recursion_limit_leaves_compiling_to_a_later_one():
    f = nf.jit(norm)

    def descend(depth):
        return descend(depth - 1) if depth else f(X)

    assert descend(sys.getrecursionlimit() - len(traceback.extract_stack()) - 40) == 140
    assert f(X) == 140
    assert (f.stats().fallback_calls, f.stats().compiled_calls) == (1, 1)


def test_a_thread_with_a_small_stack_compiles_a_long_function(tmp_path):
    script = """
        import threading
        def step(x, k): return np.where(x > k, x - 1, x + 1)
        @nf.jit(strict=True)
        def chain(x):
            for k in tuple(range(60)):
                x = step(x, k)
            return x
        threading.stack_size(256 * 1024)
        x = np.arange(99)
        thread = threading.Thread(target=lambda: print((chain(x) == chain.__wrapped__(x)).all()))
        thread.start()
        thread.join()
    """
    assert output_of(write_script(tmp_path / "script.py", script)) == "True"


def test_a_child_forked_during_a_compile_can_compile(tmp_path):
    script = """
        import os, threading, time
        f, g = (nf.jit(lambda x: (x + 1).sum(), strict=True) for _ in range(2))
        x, inside = np.ones(10**6), threading.Event()
        with nf.register_pass(lambda _: inside.set() or time.sleep(0.2)):
            threading.Thread(target=f, args=(x,)).start()
            inside.wait()
        if not (child := os.fork()):
            os._exit(int(not f(x) == g(x) == 2e6))
        print(os.waitpid(child, 0)[1], g(x))
    """
    assert output_of(write_script(tmp_path / "script.py", script)) == "0 2000000.0"


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
@pytest.mark.parametrize("function", [norm, lambda x: repr(x)])
def test_the_first_call_keeps_no_argument_alive(function):
    f, x = nf.jit(function), np.ones(3)
    argument = weakref.ref(x)
    f(x)
    del x
    assert argument() is None
    assert gc.isenabled()


def test_a_function_and_its_code_go_without_a_collection():
    f = nf.jit(norm, strict=True)
    f(X)
    references = weakref.ref(f), weakref.ref(f.entries[0])
    del f
    assert [reference() for reference in references] == [None, None]


def test_an_error_points_at_the_line_and_follows_earlier_writes():
    def pick(x, i):
        return x[i[0]]

    @nf.jit(strict=True)
    def outer(x, i):
        x += 1
        return pick(x, i)

    x = np.zeros(3)
    with pytest.raises(IndexError, match="index 7 is out of bounds") as caught:
        outer(x, np.array([7]))
    frames = [(frame.name, frame.line) for frame in traceback.extract_tb(caught.tb)[-2:]]
    assert frames == [("outer", "return pick(x, i)"), ("pick", "return x[i[0]]")]
    assert x.tolist() == [1, 1, 1]


def test_a_restart_undoes_earlier_writes():
    @nf.jit(strict=True)
    def grow(x, n):
        total = 1
        for _ in range(n):
            x += 1
            total *= int(x[0]) + 9
        return total

    x, y = np.zeros(2), np.zeros(2)
    assert grow(x, 25) == grow.__wrapped__(y, 25) > 2**64
    assert x.tolist() == [25, 25]
    assert grow.stats().compiles == 1


def test_an_impossible_allocation_is_a_memory_error_and_leaks_nothing():
    @nf.jit(strict=True)
    def huge(x, n):
        return np.sort(x), np.empty((n, n))

    x = np.ones(10**5)
    huge(x, 2), huge(x, 3)
    before = _native.buffer_pool_stats()["large_in_use"]
    with pytest.raises(MemoryError):
        huge(x, 2**27)
    assert _native.buffer_pool_stats()["large_in_use"] == before
    assert huge.stats().fallback_calls == 0


def sequential(x, n):
    s = x[0]
    for _ in range(n):
        s = s * 0.5 + 1
    return s


def endless(x, n):
    s = x[0]
    while s < n:
        s = s * 0.5 + 1
    return s


def vectorised(x, n):
    for _ in range(n):
        x[:64] = x[:64] * 0.5 + 1


def wrapping(x, n):
    s = 0.0
    for i in range(n):
        s += x[i % 5]
    return s


def one_vector_loop(x, n):
    return np.sqrt(np.arange(n) + x[0]).max()


def threaded(x, n):
    for i in range(len(x)):
        s = x[i]
        for _ in range(n):
            s = s * 0.5 + 1
        x[i] = s


@pytest.mark.parametrize(
    "function", [sequential, endless, vectorised, wrapping, one_vector_loop, threaded]
)
@pytest.mark.parametrize("threads", [False, True])
def test_ctrl_c_stops_a_long_loop(function, threads):
    f, x = nf.jit(function, strict=True), np.ones(4096)
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            nf.flags.override(xla_cpu_multi_thread_eigen=threads),
            nf.add_activity_listener(lambda event: timer.start()),
            pytest.raises(KeyboardInterrupt),
        ):
            f(x, 10**13)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert f.stats().fallback_calls == 0


def test_ctrl_c_during_a_compile_leaves_the_compiler_usable():
    def interrupt(module):
        raise KeyboardInterrupt

    f = nf.jit(norm)
    with nf.register_pass(interrupt), pytest.raises(KeyboardInterrupt):
        f(X)
    assert f(X) == 140
    assert f.stats().compiles == 1
    assert gc.isenabled()


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_traceback_points_at_instructions_that_exist(is_whole):
    """IPython searches backwards from `tb_lasti` until it finds one."""

    def fn(x):
        if not is_whole:
            print(end="")
        for i in range(9):
            x[x[i]] += 1

    twin = nf.jit(fn)
    with pytest.raises(IndexError) as caught:
        twin(np.arange(9) * 2)
    entry = caught.tb
    while entry:
        assert 0 <= entry.tb_lasti < len(entry.tb_frame.f_code.co_code)
        entry = entry.tb_next
    assert twin.stats().compiles + twin.stats().disk_hits == 1
    assert traceback.extract_tb(caught.tb)[-1].line == "x[x[i]] += 1"
    assert "^" not in "".join(traceback.format_tb(caught.tb)[-1:])
