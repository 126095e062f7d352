"""Prints docs/supported.md, the table of the NumPy that compiles, from the registry of ops.

python tools/supported_table.py > docs/supported.md
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from numfuse.ops import registry
from numfuse.ops.conversion import SCALAR_TYPES
from numfuse.ops.elementwise import ROWS
from numfuse.ops.library import generators, normal_distribution

_INTRODUCTION = """\
# The NumPy that compiles

<!-- Generated: python tools/supported_table.py > docs/supported.md -->

A call compiles if its function is listed here and it passes only the parameters shown. Anything
else runs in NumPy, or raises `UncompilableError` under `strict=True`.

Arrays may have any layout. Subscripts may mix integers, slices, `...`, `None`, integer arrays and
boolean masks, both to read and to write. Every operator compiles, in place too.
"""
_UFUNCS = """\
Every elementwise ufunc compiles, SciPy's included. Those in the table have code of their own for
the dtypes shown. The rest use numfuse's vector maths or NumPy's own inner loop, and fuse as well.
"""
_GENERATORS = """\
Draws continue NumPy's exact stream. A generator is locked from its first draw until the call ends.
A `RandomState` has the methods that are listed above as functions of `np.random`; there, a draw
from a distribution that is not normal, lognormal, uniform, exponential, Laplace, Gumbel, logistic
or Poisson needs a `size`. A `Generator` has these:
"""
_KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "c": "complex"}
_MODULES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.random": np.random,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    "np.polynomial.polynomial": np.polynomial.polynomial,
}


def _public_name(obj: Any) -> str:
    for prefix, module in _MODULES.items():
        if vars(module).get(obj.__name__) is obj:
            return f"{prefix}.{obj.__name__}"
    return f"{getattr(obj, '__module__', None) or 'numpy'}.{obj.__name__}"


def _parameters(function: Callable[..., Any], skipped: int = 0) -> str:
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return ", ".join(f"`{stars.get(p.kind, '')}{p.name}`" for p in parameters)


def _table(headings: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    """Names that share their second column share a row."""
    groups = defaultdict(list)
    for name, detail in sorted(rows):
        groups[detail].append(f"`{name}`")
    lines = [headings, ("---", "---"), *((", ".join(v), k or "none") for k, v in groups.items())]
    return "".join(f"| {name} | {detail} |\n" for name, detail in lines)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) + ".\n"


def render() -> str:
    functions = [
        (_public_name(obj), _parameters(function))
        for obj, function in registry.FUNCTIONS.values()
        if obj not in SCALAR_TYPES
    ]
    functions += [
        (f"{module}.{name}", _parameters(function))
        for name, modules in registry.FOREIGN.items()
        for module, function in modules.items()
    ]
    methods = [(n, _parameters(f, 1)) for n, f in registry.METHODS.items() if n[0] != "_"]
    ufunc_methods = [
        ("ufunc(...)" if name == "__call__" else f"ufunc.{name}", _parameters(function, 1))
        for name, function in registry.UFUNC_METHODS.items()
    ]
    rows = [
        (f"np.{ufunc.__name__}", ", ".join(v for k, v in _KINDS.items() if k in "".join(row)))
        for ufunc, row in ROWS.items()
    ]
    attributes = sorted({*registry.ATTRIBUTES, "dtype", "ndim", "shape", "size"}, key=str.lower)
    draws = [(name, _parameters(f, 1)) for name, f in generators.METHODS[False].items()]
    sections = {
        "Dtypes": _listed(dict.fromkeys(np.dtype(kind).name for kind in SCALAR_TYPES)),
        "Ufuncs": "\n".join(
            [
                _UFUNCS,
                _table(("Ufunc", "Dtypes"), rows),
                _table(("Use", "Parameters"), ufunc_methods),
            ]
        ),
        "Functions": _table(("Function", "Parameters"), functions)
        + "\nWith square brackets: "
        + _listed(f"np.{name}" for name in ("c_", "index_exp", "mgrid", "ogrid", "r_", "s_"))
        + "\nOf `scipy.stats.norm`, with `loc` and `scale`: "
        + _listed(normal_distribution.METHODS)
        + "\nWith a Python function: "
        + _listed(f"np.{name}" for name in ("apply_along_axis", "vectorize"))
        + "\nTo iterate: "
        + _listed(f"np.{name}" for name in ("fromiter", "ndenumerate", "ndindex")),
        "Methods of arrays and scalars": _table(("Method", "Parameters"), methods),
        "Attributes of arrays and scalars": _listed(attributes),
        "Random generators": f"{_GENERATORS}\n{_table(('Method', 'Parameters'), draws)}",
    }
    return _INTRODUCTION + "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())


if __name__ == "__main__":
    print(render(), end="")
