"""Runs the cases under each tool, and tabulates the times."""

import importlib
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks.breadth.case import Case
from benchmarks.checking import leaves, mismatch
from benchmarks.isolation import BLAS_SPIN_S
from benchmarks.measure import time_calls
from benchmarks.report import format_mean

_MODULES = ("whole", "clustered", "commands", "gradients", "custom_ops", "convolutions", "hlo")
Key = tuple[str, str, int]  # A case's entry point and name, and a size.


class Timing(NamedTuple):
    first_s: float
    best_s: float
    result: list[Any]


Timings = Mapping[str, Mapping[Key, Timing]]  # By tool.


def select_cases(names: Collection[str]) -> list[Case]:
    """Those with one of these names or entry points; all of them if there are no names."""
    modules = (importlib.import_module(f"benchmarks.breadth.{name}") for name in _MODULES)
    cases: list[Case] = [case for module in modules for case in module.CASES]
    return [case for case in cases if not names or case.name in names or case.entry in names]


def measure(tool: str, names: Collection[str], budget_s: float) -> dict[Key, Timing]:
    timings = {}
    for case in select_cases(names):
        for size in dict.fromkeys(case.sizes) if tool in case.tools else ():
            call = case.tools[tool](size)
            time.sleep(BLAS_SPIN_S)
            times, _, last = time_calls(call, tuple, budget_s)
            result = [np.asarray(leaf) for leaf in leaves(last)] if case.rtol else []
            timings[case.entry, case.name, size] = Timing(times[0], min(times[1:]), result)
    return timings


def _by_tool(key: Key, timings: Timings) -> tuple[Timing, dict[str, Timing]]:
    peers = {tool: found[key] for tool, found in timings.items() if key in found}
    return peers.pop("numfuse"), peers


def rows(timings: Timings) -> Iterator[list[str]]:
    yield ["ms (first call, s)", "size", "numfuse", "lead", "peers"]
    for key in timings["numfuse"]:
        (entry, name, size), (ours, peers) = key, _by_tool(key, timings)
        best_s = min((theirs.best_s for theirs in peers.values()), default=None)
        others = ", ".join(f"{tool} {_cell(theirs)}" for tool, theirs in peers.items())
        lead = format_mean([best_s and best_s / ours.best_s])
        yield [f"{entry}/{name}", str(size), _cell(ours), lead, others]


def differences(cases: list[Case], timings: Timings) -> Iterator[str]:
    for case in cases:
        for size in case.sizes if case.rtol else ():
            ours, peers = _by_tool((case.entry, case.name, size), timings)
            for tool, theirs in peers.items():
                if detail := mismatch(ours.result, theirs.result, case.rtol):
                    yield f"{case.name} at size {size}, beside {tool}: {detail}"


def _cell(timing: Timing) -> str:
    return f"{1e3 * timing.best_s:.4g} ({timing.first_s:.2f})"
