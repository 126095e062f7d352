"""A custom op, beside the same C++ bound with pybind11."""

import functools
import importlib.util
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.breadth.case import Case, calling
from benchmarks.breadth.whole import uniform


def _built(load: Callable[[str], Any], *flags: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("moving_sum.cc"), f"{folder}/moving_sum.so"
        subprocess.run(
            ["c++", "-O3", "-shared", "-fPIC", *flags, source, "-o", library], check=True
        )
        return load(library).moving_sum


@functools.cache
def _op() -> Any:
    return _built(nf.load_op_library, *nf.sysconfig.get_compile_flags())


@functools.cache
def _extension() -> Any:
    import pybind11

    def load(path: str) -> Any:
        spec: Any = importlib.util.spec_from_file_location("moving_sum", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    folders = pybind11.get_include(), sysconfig.get_path("include")
    return _built(load, "-DAS_PYBIND11", *(f"-I{folder}" for folder in folders))


def _smoothing(moving_sum: Any) -> Any:
    def smooth(x):
        for _ in range(10):
            x = np.maximum(moving_sum(x) / 3, 0.5 * x)
        return x

    return smooth


def _case(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Case:
    def make(n: int) -> tuple[Any, ...]:
        return (uniform(n),)

    tools = {"numfuse": calling(ours, make), "pybind11": calling(theirs, make)}
    return Case("custom op", name, (16, 2_000_000), tools)


CASES = [
    _case("alone", _op, _extension),
    _case(
        "in_a_loop",
        lambda: nf.jit(_smoothing(_op()), strict=True),
        lambda: _smoothing(_extension()),
    ),
]
