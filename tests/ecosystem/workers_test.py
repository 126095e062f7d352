"""Jitted functions in other processes."""

import pickle

import numpy as np
import pytest

import numfuse as nf
from tests.support.processes import output_of, write_script

FUNCTIONS = """
    import multiprocessing
    def halvings(v):
        n = 0
        while v > 1:  # Bytecode with `while` is not read back, so this needs its source.
            v, n = v / 2, n + 1
        return n
    @nf.jit(strict=True)
    def measure(x):
        return halvings(np.sqrt(x).sum())
    def report(f, x):
        return f(x), f.stats().compiled_calls > 0, nf.get_num_threads()
    x = np.ones(2**18)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method, tmp_path):
    script = f"""{FUNCTIONS}
    if __name__ == "__main__":
        measure(x)  # Starts the threads.
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            print(pool.map(measure, [x, 4 * x]), pool.apply(report, (measure, x))[1])
    """
    path = write_script(tmp_path / "script.py", script)
    assert output_of(path, NUMFUSE_CACHE_DIR=tmp_path / "cache") == "[18, 19] True"


def test_joblib_workers_compile_and_share_the_cores(tmp_path):
    pytest.importorskip("joblib")
    script = f"""{FUNCTIONS}
    import joblib
    # A large argument arrives as a read-only memory map.
    for n, compiled, threads in joblib.Parallel(2)([joblib.delayed(report)(measure, x)] * 2):
        print(n, compiled, threads <= max(joblib.cpu_count() // 2, 1))
    """
    assert (
        output_of(write_script(tmp_path / "script.py", script)).split("\n") == ["18 True True"] * 2
    )


def test_the_source_travels_with_the_function_and_nothing_else_does(tmp_path):
    pytest.importorskip("cloudpickle")
    sender = f"""{FUNCTIONS}
    import cloudpickle, sys
    UNRELATED = "not for sending"
    class Model:
        def scaled(self, x):
            while x.max() > 8:
                x = x / 2
            return x
    def make(model):
        return nf.jit(lambda x: measure(model.scaled(x)), strict=True)
    open(sys.argv[1], "wb").write(cloudpickle.dumps((measure, make(Model()))))
    """
    receiver = """
        import pickle, sys
        for f in pickle.load(open(sys.argv[1], "rb")):
            print(f(np.full(16, 64.0)), f.stats().compiled_calls)
    """
    output_of(write_script(tmp_path / "sender.py", sender), tmp_path / "f")
    (tmp_path / "sender.py").unlink()
    printed = output_of(write_script(tmp_path / "receiver.py", receiver), tmp_path / "f")
    assert printed.split("\n") == ["7 1", "6 1"]
    assert b"not for sending" not in (tmp_path / "f").read_bytes()


def test_unpickled_copies_share_code_but_no_state():
    cloudpickle = pytest.importorskip("cloudpickle")
    names = {"__name__": "__main__", "TOTAL": np.zeros(2), "K": 2.0}
    exec("def scale(x): return x * K\ndef f(x): TOTAL[:] += scale(x); return TOTAL[0]", names)
    sender, x = nf.jit(names["f"], strict=True), np.ones(2)

    def received():
        copy = pickle.loads(cloudpickle.dumps(sender))
        return copy(x), copy(x), copy.stats().compiles

    assert [received(), received()] == [(2, 4, 1), (2, 4, 0)]
    names["K"] = 3.0
    assert received() == (3, 6, 0)
    exec("def scale(x): return x - K", names)
    assert received() == (-2, -4, 1)
