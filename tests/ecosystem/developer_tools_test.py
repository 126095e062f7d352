"""Debuggers, coverage, type checkers, notebooks and other versions of Python."""

import contextlib
import io
import json
import pdb
import re
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import numfuse as nf
from numfuse.frontend import own_warnings
from numfuse.jit import pythons
from tests.support.compare import function_from
from tests.support.processes import finish, output_of, start, write_script

X = np.arange(4.0)


def double(x):
    y = x * 2
    return y.sum()


def debugged(commands, function):
    """What pdb prints while it calls the function."""
    output, tracer = io.StringIO(), sys.gettrace()
    debugger = pdb.Pdb(stdin=io.StringIO(commands), stdout=output, nosigint=True, readrc=False)
    try:
        debugger.runcall(lambda: function(X))
    finally:
        debugger.clear_all_breaks()
        sys.settrace(tracer)
    return output.getvalue()


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_pdb_steps_into_the_function_and_stops_at_breakpoints(strict, is_compiled):
    f, line = nf.jit(double, strict=strict), double.__code__.co_firstlineno + 2
    if is_compiled:
        f(X)
    assert re.findall(r"\)(\S+)\(\)\n", debugged("s\nc\n", f)) == ["<lambda>", "double"]
    assert "array([0., 2., 4., 6.])" in debugged(f"b {line}\nc\np y\nc\n", f)
    assert f(X) == 12
    assert f.stats().compiled_calls == 1 + is_compiled


def test_strict_still_refuses_and_a_flag_keeps_compiled_code_under_a_debugger():
    with pytest.raises(nf.UncompilableError):
        debugged("n\nn\nn\nc\n", nf.jit(lambda x: repr(x), strict=True))
    f = nf.jit(double)
    with nf.flags.override(tf_xla_auto_jit=1):
        f(X)
        debugged("n\nc\n", f)
    assert f.stats().compiled_calls == 2


@pytest.mark.parametrize("blank_lines", [0, 31, 3000])
def test_the_frame_of_an_error_knows_its_line_and_where_its_function_begins(blank_lines):
    f = nf.jit(function_from(["x"], [*[""] * blank_lines, "return x[int(x[3]) + 1]"]), strict=True)
    with pytest.raises(IndexError) as caught:
        f(X)
    frame = caught.traceback[-1].frame.raw
    assert (frame.f_code.co_firstlineno, frame.f_lineno) == (1, blank_lines + 2)


def test_coverage_sees_the_lines_that_ran_and_other_files_stay_compiled(tmp_path, monkeypatch):
    pytest.importorskip("coverage")
    monkeypatch.chdir(tmp_path)
    write_script(tmp_path / "other.py", "g = nf.jit(lambda x: x + 1)")
    script = """
        import sys; sys.path.append(".")
        from other import g
        @nf.jit
        def f(x):
            if x[0] > 0:
                return x * 2
            return x + 1
        g(f(np.zeros(3)))
        print(f.stats().compiled_calls, g.stats().compiled_calls)
    """
    path = write_script(tmp_path / "script.py", script)
    assert output_of("-m", "coverage", "run", "--include=script.py", path) == "0 1"
    (report,) = json.loads(output_of("-m", "coverage", "json", "-o", "-"))["files"].values()
    lines = path.read_text().split("\n")
    assert [lines[k - 1].strip() for k in report["missing_lines"]] == ["return x * 2"]


def test_type_checkers_see_the_signature(tmp_path):
    pytest.importorskip("mypy")
    assert (Path(nf.__file__).parent / "py.typed").exists()
    script = """import numfuse as nf
@nf.jit
def f(x: float, *, n: int = 1) -> str: return ""
class Model:
    @nf.jit(strict=True)
    def step(self, dt: float) -> int: return 0
reveal_type(f(1.0, n=2))
reveal_type(Model().step(0.1))
reveal_type(Model.step(Model(), 0.1))
reveal_type(Model().step.stats().compiles)
f("one")
Model().step(dt="one")
"""
    (tmp_path / "user.py").write_text(script)
    # Following only these keeps it quick.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\nfollow_imports_for_stubs = true\ncache_dir = /dev/null\n"
        "[mypy-numfuse,numfuse._native,numfuse.jit.decorator,numfuse.jit.function]\n"
        "follow_imports = silent\n"
    )
    arguments = "-m", "mypy", "--config-file", tmp_path / "mypy.ini", tmp_path / "user.py"
    output, _ = finish(start(*arguments, MYPYPATH=Path(nf.__file__).parents[1]), status=1)
    assert re.findall(r'type is "(?:builtins\.)?(\w+)', output) == ["str", "int", "int", "int"]
    assert re.findall(r"user.py:(\d+): error", output) == ["11", "12"], output


def test_a_jupyter_kernel(tmp_path):
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client.manager")
    kernel = manager.KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    kernel.kernel_spec.argv[0] = sys.executable
    kernel.start_kernel(extra_arguments=[f"--ipython-dir={tmp_path}"], cwd=tmp_path)
    client = kernel.client()

    def run(cell, on_output=lambda: None):
        shown = {}

        def hear(message):
            content = message["content"]
            shown.update(content.get("data", {}))
            if "text" in content:
                on_output()

        reply = client.execute_interactive(cell, output_hook=hear, timeout=300, allow_stdin=False)
        return shown | reply["content"]

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(kernel.shutdown_kernel, now=True)
        cleanup.callback(client.stop_channels)
        client.start_channels()
        client.wait_for_ready(timeout=300)
        run("import numpy as np, numfuse as nf\ndef shrink(s):\n    return s / 2")
        run(
            "%env UNUSED=1\n@nf.jit(strict=True)\ndef f(x, k):\n    s = x[k]\n"
            "    while s > 1:\n        s = shrink(s)\n    return float(s)"
        )
        assert run("f(np.arange(9.0), 6), f.stats().compiled_calls")["text/plain"] == "(0.75, 1)"
        run("def shrink(s):\n    return s / 8")
        assert run("f(np.arange(9.0), 7)")["text/plain"] == "0.875"
        failure = re.sub(r"\x1b\[[\d;]*m", "", "".join(run("f(np.ones(9), 9)")["traceback"]))
        assert re.search(r"-> 4 +s = x\[k\]", failure), failure
        assert "shrink" in run("f.explain(np.ones(9), 1)")["text/html"]
        run("x = np.full(9, np.inf)\nf(np.ones(9), 0)")
        stopped = run("print('go', flush=True)\nf(x, 0)", kernel.interrupt_kernel)
        assert stopped["ename"] == "KeyboardInterrupt"
        assert run("f.stats().fallback_calls")["text/plain"] == "0"


def test_an_unknown_python_warns_once_and_runs_numpy(monkeypatch):
    monkeypatch.setattr(pythons, "NEWEST", (3, 10))
    f = nf.jit(double)
    with pytest.warns(nf.FallbackWarning, match="upgrade numfuse") as caught:
        assert [f(X), f(X), f(X > 0)] == [12, 12, 6]
    assert (len(caught), f.stats().compiles, f.stats().fallback_calls) == (1, 0, 3)
    with pytest.raises(nf.UncompilableError, match="upgrade numfuse"):
        nf.jit(double, strict=True)(X)


def test_the_compilers_warning_filters_leave_other_threads_alone():
    other = threading.Thread(target=warnings.warn, args=("from another thread",))
    with pytest.warns(UserWarning, match="another thread"), own_warnings.own_warnings("error"):
        other.start()
        other.join()
        with pytest.raises(UserWarning):
            warnings.warn("from this one", stacklevel=1)
