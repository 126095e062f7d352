"""Finding a function's syntax: in files, notebooks and commands, or from its bytecode."""

import ast
import importlib.util
import linecache
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from numfuse.frontend import UncompilableError
from tests.support.compare import assert_same
from tests.support.reference import interpreted

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0])


def imported(path, data):
    path.write_bytes(data)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_a_file_with_a_byte_order_mark_and_crlf(tmp_path):
    text = (
        "from __future__ import annotations\r\ndef f(x: Nowhere):\r\n    return [v for v in x]\r\n"
    )
    assert_same(imported(tmp_path / "marked.py", text.encode("utf-8-sig")).f, X)


def test_a_file_that_changed_after_import_is_not_believed(tmp_path):
    path = tmp_path / "edited.py"
    module = imported(path, b"def f(x):\n    return x + 1\ndef g(x):\n    return lambda: x + 1\n")
    path.write_bytes(b"def f(x):\n    return x - 10\ndef g(x):\n    return lambda: x - 10\n")
    assert interpreted(module.f)(X).tolist() == (X + 1).tolist()
    with pytest.raises(UncompilableError, match="missing or has changed"):
        interpreted(module.g)(X)


def test_lambdas_on_one_line_are_told_apart():
    functions = (
        (lambda x: x + 1),
        (lambda x: x * 2),
        (lambda x: lambda y: x - y)(7.0),
        (lambda x: 1),
    )
    for function in functions:
        assert_same(function, X)


def test_a_function_whose_assert_pytest_rewrote():
    def f(x):
        assert x[0] > 0, "positive"
        return x * 2

    assert_same(f, X)
    assert isinstance(assert_same(f, -X), AssertionError)


def test_private_names_and_decorators():
    class Scaler:
        def __init__(self):
            self.__gain = 3.0

        @staticmethod
        def shift(x):
            return x + 1

        def apply(self, x):
            return self.shift(x) * self.__gain

    assert_same(Scaler().apply, X)


def test_a_notebook_cell_whose_statements_compile_one_by_one():
    text, name = (
        "import numpy as np\ndef f(x):\n    return np.array([np.abs(v) for v in x])\n",
        "<cell>",
    )
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    names = {}
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec"), names)
    assert_same(names["f"], X)


def test_python_dash_c():
    command = (
        "import numpy as np\nfrom tests.support.reference import interpreted\n"
        "print(interpreted(lambda x: sum(v * v for v in x))(np.arange(4.0)))"
    )
    done = subprocess.run([sys.executable, "-c", command, "extra"], capture_output=True, text=True)
    assert done.stdout.strip() == "14.0", done.stderr


WITHOUT_SOURCE = {
    "straight": """
        y = np.abs(x).sum(axis=0, keepdims=True) * -x[::-1] + np.array([1, 2, 3, 4, 5])
        y[1:-1] += x[:-2] ** 2
        a = b = y[..., None][:, 0]
        (p, q), r = x[:2], n
        return a, b, p - q, r, ~(y > 0)
    """,
    "for": """
        a, b = 0, 1
        for i, v in enumerate(x):
            for j in range(i):
                x[j] -= v / 8
            a, b = b, a + b
            x[0], x[i] = x[i], x[0]
        return a, b
    """,
    "if": """
        if n > 3 and x[0] > 0 or x[1] > 0:
            y = x * 2
        elif n is None:
            return 0
        else:
            y = x + 1
        y += 1 + (x[2] if x[3] < 0 else 2.0)
        if not n:
            raise ValueError("zero")
        return y
    """,
    "jumps": """
        total = 0.0
        for v in x:
            if v < 0:
                continue
            if total > n:
                break
            if v > 100:
                return v
            total += v
        x *= total
    """,
    "while": """
        k = 0
        while k < n and x[0] < 100:
            k += 1
            if k == 2:
                continue
            for i in range(3):
                x[i] *= 2
            if x[2] > 40:
                break
        return k
    """,
}


@pytest.mark.parametrize("name", WITHOUT_SOURCE)
def test_a_function_with_no_source_is_read_from_its_bytecode(name):
    names = {"np": np}
    exec("def f(x, n):" + textwrap.indent(textwrap.dedent(WITHOUT_SOURCE[name]), "  "), names)
    for x, n in ((X, 5), (-X, 2), (X * 50, 0)):
        assert_same(names["f"], x, n)


def test_bytecode_that_is_not_understood_is_refused():
    names = {}
    exec("def f(x):\n  try:\n    return x[9]\n  except IndexError:\n    return 0", names)
    with pytest.raises(UncompilableError, match="define it in a file"):
        interpreted(names["f"])(X)
