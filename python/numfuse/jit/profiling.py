"""`xla_hlo_profile`: puts timers around the kernels of a scheduled program, and reports them."""

from __future__ import annotations

import linecache
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from numfuse.hlo.ir import INT64, Frame, Routine
from numfuse.loops import ir
from numfuse.loops.ir import Body, Program, Statement
from numfuse.loops.nodes import Buffer

_KERNELS = frozenset((ir.For, ir.Call))
_LINES_SHOWN = 8  # For each kernel.


class _Kernel(NamedTuple):
    title: str
    lines: list[Frame]
    counters: np.ndarray  # Nanoseconds and runs, as xla/runtime/profile.cc keeps them.


class Profile:
    def __init__(self, name: str) -> None:
        self._name = name
        self._kernels: list[_Kernel] = []

    def instrument(self, program: Program) -> Program:
        return replace(program, body=self._timed(program.body))

    def _timed(self, body: Body) -> Body:
        result: list[Statement] = []
        for statement in body:
            if _holds_kernels(statement):
                result.append(ir.map_bodies(statement, self._timed))
            elif type(statement) in _KERNELS:
                kernel = _Kernel(_title(statement), _lines(statement), np.zeros(2, np.int64))
                self._kernels.append(kernel)
                result += [*_timer("start", kernel), statement, *_timer("stop", kernel)]
            else:
                result.append(statement)
        return tuple(result)

    def report(self) -> None:
        """Prints the times since the last report, longest first."""
        rows = sorted(
            ((*k.counters.tolist(), n) for n, k in enumerate(self._kernels)), reverse=True
        )
        total = sum(max(nanoseconds, 0) for nanoseconds, _, _ in rows)
        text = [f"Execution profile for {self._name}: {total / 1e3:.1f} us in {len(rows)} kernels"]
        for nanoseconds, runs, number in rows:
            kernel = self._kernels[number]
            kernel.counters[:] = 0
            if nanoseconds < 0:  # It failed in an earlier call, or another thread is inside it.
                continue
            share = nanoseconds / max(total, 1)
            text.append(f"{nanoseconds / 1e3:12.1f} us {share:6.1%} {runs:8} x  {kernel.title}")
            for filename, line, _ in kernel.lines[:_LINES_SHOWN]:
                source = linecache.getline(filename, line).strip()
                text.append(f"{'':16}{filename}:{line}  {source}")
        print("\n".join(text), file=sys.stderr)


def _holds_kernels(statement: Statement) -> bool:
    """Whether to time the parts: those of a branch, or of a plain loop around several kernels."""
    if not isinstance(statement, ir.For):
        return bool(statement.bodies())
    is_plain = statement.lanes == 1 and not (statement.threaded or statement.piece)
    parts = sum(not inner.kinds.isdisjoint(_KERNELS) for inner in statement.body)
    return is_plain and bool(statement.location) and parts > 1


def _timer(action: str, kernel: _Kernel) -> Body:
    address, status = kernel.counters.ctypes.data, Buffer(INT64)
    routine = Routine(f"{action}_{address}", f"xla_profile_{action}", lambda: None, address)
    return ir.Alloc(status), ir.Call(routine, (), (), status)


def _title(statement: Statement) -> str:
    if isinstance(statement, ir.Call):
        return f"call of {statement.routine.name}"
    loops = [s for s in ir.walk((statement,)) if isinstance(s, ir.For)]
    traits = ["vectorised"] * any(s.lanes > 1 for s in loops)
    traits += ["threaded"] * any(s.threaded for s in loops)
    return ", ".join(["loop nest", *traits])


def _lines(statement: Statement) -> list[Frame]:
    locations = (getattr(s, "location", ()) for s in ir.walk((statement,)))
    return sorted({location[-1] for location in locations if location})
