"""The compiler is loaded, and works, in the middle of a program."""

import math
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import numfuse as nf

PATCHING = """
import functools, math, warnings
from unittest import mock
import numpy as np

real_sum = np.sum
np.sum = lambda x: real_sum(x) + 1
np.random.rand = functools.wraps(np.random.rand)(lambda: 7.0)
import numfuse as nf

warnings.simplefilter("ignore", nf.FallbackWarning)
math.floor = math.ceil
np.max = np.min
x = np.array([1.0, 2.5])

def patched(x):
    return np.sum(x), np.max(x), math.floor(x[1]), np.random.rand()

def restored(x):
    return np.cumsum(x)[1] + np.ptp(x) + real_sum(x)

with mock.patch("numpy.cumsum"):
    print(*nf.jit(patched, strict=True)(x))
print(nf.jit(restored, strict=True)(x), np.max is np.min)
"""


def test_a_patch_is_not_taken_for_the_original(tmp_path):
    (tmp_path / "script.py").write_text(PATCHING)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("4.5 1.0 3 7.0\n8.5 True\n", "")


def test_the_error_of_a_signal_handler_is_no_fault_of_the_compiler():
    def time_out(*_):
        raise TimeoutError

    def signalling(module):
        os.kill(os.getpid(), signal.SIGUSR1)
        finished.append(module)
        return module

    finished, previous = [], signal.signal(signal.SIGUSR1, time_out)
    f = nf.jit(lambda x: x * 2 + x * x)
    try:
        with nf.register_pass(signalling), pytest.raises(TimeoutError):
            f(np.ones(3))
        assert finished and signal.getsignal(signal.SIGUSR1) is time_out
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert f(np.ones(3)).tolist() == [3, 3, 3] and f.stats().compiled_calls == 1


def test_a_patch_that_comes_and_goes(monkeypatch):
    f = nf.jit(lambda x: np.linalg.norm(x) * math.pi, strict=True)
    x = np.array([3.0, 4.0])
    assert f(x) == 5 * math.pi
    with monkeypatch.context() as patches:
        patches.setattr(np.linalg, "norm", lambda x: x[0])
        assert f(x) == 3 * math.pi
        assert f.explain(x).last_recompile == "numpy.linalg.norm is another object"
        patches.setattr(math, "pi", 3.0)
        assert f(x) == 9
    assert f(x) == 5 * math.pi and f.stats().fallback_calls == 0
