"""`numfuse run` and the global JIT."""

import ast
import importlib
import inspect
import os
import pickle
import signal
import subprocess
import sys
import textwrap
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest

import numfuse as nf
from numfuse.jit.clustering import glance, heat, watching

LIBRARY = """
import numpy as np

SCALE = 2.0

def smooth(u, rate=0.1):
    "Its docstring."
    return u + rate * (u * u - SCALE * u)

def count(u, n):
    total = 0.0
    for i in range(n):
        total += u[i % 7] * SCALE
    return total

class Model:
    def step(self, u):
        v = u * u + 2 * u - 1
        return repr(v[0])
"""


def run(folder, *command):
    env = os.environ | {"PYTHONSAFEPATH": ""}  # Bazel sets it, which hides a script's neighbours.
    done = subprocess.run(
        [sys.executable, *command], cwd=folder, env=env, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


def run_both(folder, script, *arguments):
    """Checks that all is as under `python`, and gives the report."""
    text = script if isinstance(script, bytes) else textwrap.dedent(script).encode()
    (folder / "script.py").write_bytes(text)
    want = run(folder, "script.py", *arguments)
    status, out, err = run(folder, "-m", "numfuse", "run", "--report", "script.py", *arguments)
    err, _, report = err.partition("numfuse: compiled")

    def unmarked(text):
        return [row for row in text.splitlines() if row.strip(" ~^")]

    assert (status, out, unmarked(err)) == (*want[:2], unmarked(want[2]))
    return status, *report.split("Left to NumPy:")


def test_hot_functions_and_top_level_loops_are_compiled(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    script = '''\
        """The docstring."""
        from __future__ import annotations
        import os, sys
        import numpy as np
        import library

        def cold(u):
            return u * 2 + u * u - 1

        def scaled(u):
            return u * factor

        if __name__ == "__main__":
            u = cold(np.arange(50.0))
            total = 0.0
            for i in range(300_000):
                total += u[i % 50] * 2
            for _ in range(5000):
                last = library.Model().step(u)
            for factor in range(5000):
                u = scaled(u) % 7
            print(total, i, last, u, library.count(u, 300_000), __doc__, sys.argv)
            print(sys.path[0], __file__, __spec__, sys.modules["__main__"].cold is cold)
            print(list(globals()))
            sys.exit(3)
    '''
    status, compiled, left = run_both(tmp_path, script, "-x", "--report", "a b")
    assert status == 3
    for place in ("script.py:16-17, in <module>", "in step", "in count"):
        assert place in compiled
    assert "in cold" not in compiled and "repr() does not compile" in left


def test_a_script_with_a_byte_order_mark_that_fails_in_compiled_code(tmp_path):
    lines = ["import numpy as np", "def at(u, k):", "    return u[k] * 2", "u, s = np.ones(9), 0"]
    lines += ["where = np.arange(400_000) // 40_000", "for k in where:", "    s += at(u, k)"]
    status, compiled, _ = run_both(tmp_path, "\r\n".join(lines).encode("utf-8-sig"))
    assert status == 1 and "script.py:6-7" in compiled


@pytest.mark.parametrize(
    ("script", "status"), [("x = (", 1), ("raise KeyboardInterrupt", -signal.SIGINT)]
)
def test_other_ways_to_end(tmp_path, script, status):
    assert run_both(tmp_path, script)[0] == status


def test_multiprocessing(tmp_path):
    script = """\
        import multiprocessing

        def work(n):
            total = 0.0
            for i in range(n):
                total += i * 0.5
            return total

        if __name__ == "__main__":
            print(work(300_000))
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(work, [10, 300_000]))
    """
    assert "in work" in run_both(tmp_path, script)[1]


def test_a_loop_that_another_thread_ends_is_not_compiled(tmp_path):
    script = """\
        import threading

        def stop():
            global running
            running = False

        running, total = True, 0.0
        threading.Timer(1, stop).start()
        while running:
            total = total * 0.5 + 1
        print("stopped")
    """
    assert "in <module>" not in run_both(tmp_path, script)[1]


@pytest.mark.parametrize(
    ("loop", "loads"),
    [
        ("for i in range(int(sys.argv[1]) * 2): u = twice(u)", False),
        ("v = [twice(x) for x in u]", False),
        ("for i in range(10**6): u[0] += i", True),
        ("while u[0] < 10**6: u[0] += 1", True),
        ("for i in range(30): time.sleep(0.01); u = twice(u) * u + u - 1 - u", True),
    ],
)
def test_the_compiler_is_loaded_only_for_code_that_needs_it(tmp_path, loop, loads):
    lines = ["import sys, time", "import numpy as np", "def twice(x): return 2 * x"]
    lines += ["u = np.zeros(9)", loop, "print('numfuse.ops' in sys.modules)"]
    (tmp_path / "script.py").write_text("\n".join(lines))
    assert run(tmp_path, "-m", "numfuse", "run", "script.py", "5")[:2] == (0, f"{loads}\n")


class Nosy:
    def __getattr__(self, name):
        pytest.fail("the user's code ran")

    __len__ = __index__ = __float__ = __getitem__ = lambda self, *_: self.anything
    steps = property(__len__)


@pytest.mark.parametrize(
    ("iterable", "is_short"),
    [
        ("range(1, n - 1)", True),
        ("range(n**2)", False),
        ("range(u.shape[0])", True),
        ("zip(u, u)", True),
        ("range(options.steps)", True),
        ("table.items()", True),
        ("range(table['steps'])", False),
        ("range(n // 0)", False),
        ("range(unbound)", False),
        *((text, False) for text in ("nosy", "range(nosy)", "nosy[0]", "range(nosy.steps)")),
    ],
)
def test_a_glance_at_a_loop(iterable, is_short):
    values = {"n": 1000, "u": np.ones(9), "table": {"steps": 10**9}, "nosy": Nosy()}
    values["options"] = SimpleNamespace(steps=5)
    [loop] = ast.parse(f"for _ in {iterable}: pass").body
    assert glance.is_short(loop, values) == is_short
    assert not glance.is_short(loop, values | {"large": np.empty(10**7, "b")})


def test_a_missing_script_is_a_usage_error(tmp_path):
    status, _, err = run(tmp_path, "-m", "numfuse", "run", "absent.py")
    assert status == 2 and "absent.py" in err and "Traceback" not in err


@pytest.fixture
def import_library(tmp_path, monkeypatch):
    (tmp_path / "users_library.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(watching, "WAKING_SECONDS", 0)
    yield lambda: importlib.import_module("users_library")
    del sys.modules["users_library"]


@pytest.mark.parametrize(("is_set", "level"), [(True, 1), (True, 0), (False, 1)])
def test_the_global_jit_needs_both_flags(import_library, monkeypatch, is_set, level):
    monkeypatch.setattr(heat, "HOT_SECONDS", 0)
    events, u = [], np.arange(9.0)
    with nf.flags.override(tf_xla_cpu_global_jit=is_set, tf_xla_auto_jit=level):
        library = import_library()
        with nf.add_activity_listener(events.append):
            np.testing.assert_array_equal(library.smooth(u), u + 0.1 * (u * u - 2 * u))
    assert any(event.kind == "compile" for event in events) == (is_set and level > 0)


def test_functions_stay_functions_and_wait_until_they_are_hot(import_library, monkeypatch):
    events, u = [], np.arange(9.0)
    flags = nf.flags.override(tf_xla_cpu_global_jit=True, tf_xla_auto_jit=1)
    with flags, nf.add_activity_listener(events.append):
        smooth = import_library().smooth
        monkeypatch.setattr(heat, "HOT_SECONDS", np.inf)
        want = [smooth(u) for _ in range(3)][0]
        assert not events
        monkeypatch.setattr(heat, "HOT_SECONDS", 0)
        for _ in range(40):
            np.testing.assert_array_equal(smooth(u), want)
        assert [event.kind for event in events] == ["compile", "clustering"]
        assert pickle.loads(pickle.dumps(smooth)) is smooth
        assert (str(inspect.signature(smooth)), smooth.__doc__) == (
            "(u, rate=0.1)",
            "Its docstring.",
        )
        np.testing.assert_array_equal(nf.jit(smooth, strict=True)(u), want)
        elsewhere = FunctionType(smooth.__code__, {"SCALE": 0.0})
        np.testing.assert_array_equal(elsewhere(u, 1.0), u + u * u)


def test_a_module_is_run_as_python_runs_it(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("SCALE = 3")
    (tmp_path / "package/__main__.py").write_text(
        "import sys\nfrom . import SCALE\ntotal = 0\nfor i in range(10**6):\n"
        "    total += i % SCALE\nprint(total, sys.argv, sys.path[0], __spec__.name, __file__)\n"
    )
    status, out, report = run(tmp_path, "-m", "numfuse", "run", "--report", "-m", "package", "-v")
    assert (status, out) == run(tmp_path, "-m", "package", "-v")[:2]
    assert "__main__.py:4" in report
    status, _, complaint = run(tmp_path, "-m", "numfuse", "run", "-m", "absent")
    assert status == 2 and "absent" in complaint


def test_the_compiler_loads_whatever_the_script_has_done_to_imports(tmp_path):
    for name in ("random", "heapq", "dataclasses", "fractions", "hashlib", "ast"):
        (tmp_path / f"{name}.py").write_text(f"print('my {name}')\nMINE = True")
    script = """\
        import os, sys
        import numpy as np
        import dataclasses, random
        del sys.path[1:]
        os.chdir("/")
        total = 0.0
        for i in range(200_000):
            total += i * 0.5
        import fractions, heapq, random
        print(total, dataclasses.MINE, fractions.MINE, heapq.MINE, random.MINE)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    lines = [
        "my dataclasses",
        "my random",
        "my fractions",
        "my heapq",
        "9999950000.0" + " True" * 4,
    ]
    command = "-m", "numfuse", "run", "--tf_xla_clustering_debug", "../script.py"
    (tmp_path / "elsewhere").mkdir()
    status, out, err = run(tmp_path / "elsewhere", *command)
    assert (status, out.splitlines()[:5], err) == (0, lines, "") and "cluster_0" in out


@pytest.mark.parametrize(
    "start",
    [
        "import sys; sys.setrecursionlimit(50)",
        "import time; time.perf_counter = None\nfor i in range(3): n = i + 1\nexit(print(10**5))",
        "def nest():\n"
        + "".join(" " * k + "for i in ():\n" for k in range(1, 21))
        + " " * 21
        + "i += 1",
    ],
    ids=["low recursion limit", "patched clock", "as many blocks as Python allows"],
)
def test_scripts_that_leave_no_room(tmp_path, start):
    text = f"{start}\nfor i in range(10**5): n = i + 1\nprint(n)"
    (tmp_path / "script.py").write_text(text)
    assert run(tmp_path, "-m", "numfuse", "run", "script.py") == (0, "100000\n", "")


@pytest.mark.parametrize("trips", [10, 300_000])
def test_variables_are_finalised_at_the_end(tmp_path, trips):
    module = f"""\
        class Tally:
            def __del__(self):
                print(__name__, sum(i * i for i in range(4)))

        file, tally, total = open(__name__ + ".txt", "w"), Tally(), 0
        for i in range({trips}):
            total += i
        lazy = (total * 2 + k for k in range(2))
        file.write("never closed")
    """
    (tmp_path / "library.py").write_text(textwrap.dedent(module))
    (tmp_path / "script.py").write_text("import library\n" + textwrap.dedent(module))
    status, out, err = run(tmp_path, "-m", "numfuse", "run", "script.py")
    assert (status, sorted(out.splitlines()), err) == (0, ["__main__ 14", "library 14"], "")
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["never closed"] * 2
