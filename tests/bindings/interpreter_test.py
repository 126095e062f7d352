"""Generated code and the interpreter: the GIL, signals and floating-point warnings."""

import contextlib
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

from numfuse import _native, flags
from tests.bindings.native_code import FALLBACK, argument, array_step, dispatcher, llvm_entry

# Divides its first argument by its second, and returns its third as the status.
DIVIDE = (
    argument("a", "double", 0)
    + argument("b", "double", 1)
    + argument("status", "i32", 2)
    + "%quotient = fdiv double %a, %b\nstore double %quotient, ptr %results\nret i32 %status"
)

# Divides by cells[0], then polls until that is not zero, setting cells[1] to show that it runs.
WAIT = """
define i32 @wait(ptr %context, ptr %cells, i64 %begin, i64 %end) {
start:
  %running = getelementptr double, ptr %cells, i64 1
  %zero = load volatile double, ptr %cells
  %infinity = fdiv double 1.0, %zero
  store volatile double %infinity, ptr %running
  br label %poll
poll:
  %status = call i32 @xla_poll(ptr %context)
  %cell = load volatile i64, ptr %cells
  %wide = zext i32 %status to i64
  %either = or i64 %cell, %wide
  %stop = icmp ne i64 %either, 0
  br i1 %stop, label %done, label %poll
done:
  ret i32 %status
}
"""


def divider():
    steps = [("float", 0), ("float", 1), ("int", 2, 0, 99)]
    fields = {"outputs": [("float",)], "result": ("output", 0), "name": "ratio"}
    return dispatcher(llvm_entry(DIVIDE, 3, steps=steps, on_error=lambda *_: KeyError(), **fields))


def waiter(pieces):
    body = (
        argument("cells", "ptr", 1)
        + f"%status = call i32 @xla_parallel_for(ptr %context, ptr @wait, ptr %cells, i64 {pieces})"
        + "\nret i32 %status"
    )
    return dispatcher(llvm_entry(body, 1, WAIT, steps=[array_step(0)], result=("constant", "done")))


@contextlib.contextmanager
def alarm(handler):
    """Calls `handler` from a signal, once this process has been busy for a moment."""
    previous = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize(
    "a, b, message",
    [(1.0, 0.0, "divide by zero"), (0.0, 0.0, "invalid value"), (1e300, 1e-300, "overflow")],
)
def test_flags_become_warnings(a, b, message):
    with pytest.warns(RuntimeWarning, match=f"{message} encountered in ratio"):
        divider()(a, b, 0)
    with pytest.warns(RuntimeWarning, match=message), pytest.raises(KeyError):
        divider()(a, b, 16)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        divider()(a, b, 0)


@pytest.mark.filterwarnings("error")
def test_what_does_not_warn():
    call, huge = divider(), 1e300
    assert huge * huge == np.inf  # Leaves the overflow flag raised.
    assert call(1e-300, 1e300, 0) == 0
    assert call(1.0, 0.0, 2) == FALLBACK
    with np.errstate(divide="ignore"):
        assert call(1.0, 0.0, 0) == np.inf


@pytest.mark.parametrize(
    "state", [{"divide": "raise"}, {"over": "call"}, {"invalid": "print"}, {"under": "warn"}]
)
def test_a_demanding_errstate_runs_python(state):
    call = divider()
    assert call(1.0, 2.0, 0) == 0.5
    with np.errstate(**state):
        assert call(1.0, 2.0, 0) == FALLBACK
    assert call(1.0, 2.0, 0) == 0.5


@pytest.mark.parametrize("pieces", [1, 8])
def test_ctrl_c_stops_a_loop(pieces):
    call = waiter(pieces)
    with pytest.raises(KeyboardInterrupt), alarm(lambda: signal.raise_signal(signal.SIGINT)):
        call(np.zeros(2))


@pytest.mark.parametrize("pieces", [1, 8])
def test_a_signal_handler_may_run_compiled_code_and_leaves_the_flags(pieces):
    call, cells = waiter(pieces), np.zeros(2)

    def handler():
        assert call(np.ones(2)) == "done"
        cells[0] = 1

    with pytest.warns(RuntimeWarning, match="divide"), alarm(handler):
        assert call(cells) == "done"


@pytest.mark.filterwarnings("ignore:divide")
def test_other_threads_run_and_may_drop_the_running_entry():
    call, cells, results = waiter(1), np.zeros(2), []
    thread = threading.Thread(target=lambda: results.append(call(cells)))
    thread.start()
    while cells[1] == 0:
        pass
    call.clear()
    cells[0] = 1
    thread.join()
    assert results == ["done"]


@pytest.mark.parametrize("target", ["waiter(1)", "Dispatcher(None, slow_miss)"])
def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_call(target):
    script = f"""
import threading, time, numpy as np
from numfuse._native import Dispatcher
from tests.bindings.interpreter_test import waiter

class ReleasesAtExit:
    def __init__(self): self.cells, self.sleep = np.zeros(2), time.sleep
    def __del__(self): self.cells[0] = 1; self.sleep(0.1)

slow_miss = eval("lambda args, _: [args[0].fill(1) for _ in iter(int, 1)]", {{}})
last = ReleasesAtExit()
threading.Thread(target={target}, args=[last.cells], daemon=True).start()
while last.cells[1] == 0: pass
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2], timeout=120
    )


def test_thread_count():
    original = _native.get_num_threads()
    try:
        _native.set_num_threads(5)
        assert _native.get_num_threads() == 5
        with flags.override(xla_cpu_multi_thread_eigen=False):
            assert _native.get_num_threads() == 1
        for count in 0, 256:
            with pytest.raises(ValueError, match="from 1 to 255"):
                _native.set_num_threads(count)
    finally:
        _native.set_num_threads(original)


def test_build_info_obeys_the_instruction_set_flag():
    with flags.override(xla_cpu_max_isa="SSE4_2"):
        assert _native.build_info()["isa"] == _native.host_isa() in ("SSE4_2", "GENERIC")
