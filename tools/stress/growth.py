"""Programs of any size, for seeing how the time to compile grows with it."""

import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np

import numfuse as nf
from tests.support.compare import function_from

Lines = Callable[[int], list[str]]


def _each(*lines: str) -> Lines:
    return lambda n: [line.format(k=k) for k in range(n // len(lines)) for line in lines]


def _nested(header: str, depth: int) -> list[str]:
    lines = [" " * k + header.format(k=k) for k in range(depth)]
    return [*lines, " " * depth + "s = s * 0.5 + x[1]"]


def _variables(n: int) -> list[str]:
    made = [f"v{k} = x[{k} % 64] * {k}" for k in range(n // 2)]
    return made + [f"s = s * 0.5 + v{k}" for k in range(n // 2)]


def _helpers(n: int) -> list[str]:
    """Each calls the one before it twice, so inlining doubles the work at every level."""
    lines = [f"def h{k + 1}(s): return h{k}(h{k}(s))" for k in range(n.bit_length())]
    return ["def h0(s): return s * 0.5 + x[1]", *lines, f"s = h{n.bit_length()}(s)"]


def _recursion(n: int) -> list[str]:
    return [
        "def down(v, n): return v if n == 0 else down(v * 0.5 + 1, n - 1)",
        f"x = down(x, {n // 10})",
    ]


def _chain(n: int) -> list[str]:
    others = [f"elif s < {k}: s = x[{k} % 64]" for k in range(n // 10)]
    return ["if s < -9: s = x[2]", *others]


# Each gives about `n` statements, or the work of so many. They change `x`, an array, and `s`.
SHAPES: dict[str, Lines] = {
    "elementwise": _each("x = x * 0.5 + {k}"),
    "scalars": _each("s = s * 0.5 + x[{k} % 64]"),
    "variables": _variables,
    "stores": _each("x[{k} % 64] = x[({k} + 7) % 64] * 0.5 + 1"),
    "slices": _each("x[1:] = x[1:] * 0.5 + x[:-1] * 0.25"),
    "reductions": _each("x = x * 0.5 + x.mean() * 0.25"),
    "branches": _each("if x[{k} % 64] > s: s = s * 0.5; x[{k} % 61] = s"),
    "returns": _each("if s == -{k}: return x, s", "s = s * 0.5 + 1"),
    "loops": _each("for i in range(64):", " x[i] = x[i] * 0.5 + s"),
    "prints": _each("x = np.sqrt(x * x + {k}) * 0.5 + 1", "print(end='')"),
    "elif": _chain,
    "expression": lambda n: ["x = x" + " + x * 0.5" * (n // 10)],
    "nested-loops": lambda n: _nested("for i{k} in range(int(x[1]) + 1):", min(n // 250, 19) + 1),
    "nested-branches": lambda n: _nested("if x[{k} % 64] < s + {k}:", min(n // 50, 90) + 1),
    "helpers": _helpers,
    "recursion": _recursion,
}


def first_call(shape: str, size: int) -> tuple[float, str]:
    """Checks the first call against NumPy. Gives its processor time, and how it ran."""
    plain = function_from(["x"], ["s = x[3]", *SHAPES[shape](size), "return x, s"])
    jitted, x = nf.jit(plain), np.linspace(0, 1, 64)
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = jitted(x.copy())
    seconds = time.process_time() - start
    assert not any("numfuse failed" in str(each.message) for each in caught), caught[0].message
    np.testing.assert_allclose(np.hstack(got), np.hstack(plain(x)), rtol=1e-12)
    if not jitted.stats().compiled_calls:
        return seconds, "NumPy"
    return seconds, "clusters" if jitted.clusters else "compiled"


def growth(shape: str, size: int = 5000) -> Iterator[str]:
    first_call("elementwise", 1)  # Imports the compiler.
    for n in (size // 4, size):
        seconds, way = first_call(shape, n)
        yield f"{n}: {seconds:.1f} s, {way}"
