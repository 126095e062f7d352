"""Finds compiled code that does not pay: it keeps restarting, or NumPy is faster."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse import _native
from numfuse.hlo import algebra
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.ir import Module
from numfuse.jit import exclusion
from numfuse.jit.activity import Topic
from numfuse.jit.guards import Call, matches
from numfuse.jit.versions import CALLS_BEFORE_REVIEW, Version

# Code is given up after this many restarts, if they are this share of its calls. Estimates.
_RESTARTS, _RESTART_SHARE = 8, 0.75
# Code that may be restarting for no good reason, and can be compiled not to, gets fewer.
_SPECULATIVE_RESTARTS = 2
# Code is slower if, in every one of so many rounds, it takes this many times NumPy's best time
# and some seconds more. The margins are estimates of the noise on a busy machine.
_ROUNDS, _SLOWER, _SLACK_SECONDS = 5, 1.3, 1e-6
# A temporary of NumPy's may take these bytes, or twice those of the largest argument.
_SMALL_TEMPORARY = 64 * 2**20


def sizes_in(module: Module, arguments: Sequence[Any]) -> dict[algebra.Symbol, int]:
    """The sizes and integers that a module is given, in one call."""
    known: dict[algebra.Symbol, int] = {}
    for param, value in zip(module.body.params, arguments, strict=True):
        if param.is_ref:
            known |= {s: value.shape[k] for (kind, k), s in param.fields.items() if kind == "size"}
        elif type(value) is int:
            known[param.symbol] = value
    return known


class Trial(NamedTuple):
    """What it takes to time a function both ways, on the side, where nobody can notice."""

    module: Module
    registers: Sequence[int]  # Of the module's parameters.

    def is_harmless(self, registers: Sequence[Any]) -> bool:
        """Whether NumPy will need neither much more time nor much more memory."""
        module = self.module
        ops = list(module.body.walk())
        stateful = any(op.opcode == "call" and not op.attrs["routine"].stateless for op in ops)
        if stateful or module.overlaps:
            return False
        arguments = [registers[register] for register in self.registers]
        known = sizes_in(module, arguments)
        largest = max((x.nbytes for x in arguments if isinstance(x, np.ndarray)), default=0)
        allowed = max(_SMALL_TEMPORARY, 2 * largest)
        sizes = (algebra.product(x.shape) * x.dtype.itemsize for op in ops for x in op.results)
        # What stays unknown depends on data, and is bounded by one of the others.
        found = (algebra.substitute(size, known) for size in sizes)
        return all(size <= allowed for size in found if isinstance(size, int))

    def written_registers(self) -> set[int]:
        written = Aliasing(self.module).written_parameters()
        pairs = zip(self.module.body.params, self.registers, strict=True)
        return {register for param, register in pairs if param in written}


def verdict(function: Callable[..., Any], version: Version, call: Call) -> tuple[Topic, str] | None:
    """Why the version should give way to NumPy, if it should. Schedules its next review."""
    entry = version.entry
    allowed = _SPECULATIVE_RESTARTS if version.speculates else _RESTARTS
    if entry.restarts >= max(allowed, _RESTART_SHARE * entry.calls):
        return "restarts", f"{entry.restarts} of {entry.calls} calls had to start again in Python"
    if entry.calls < CALLS_BEFORE_REVIEW:
        entry.review_at = CALLS_BEFORE_REVIEW
        return None
    trial, version.trial, entry.review_at = version.trial, None, sys.maxsize
    if trial and not entry.restarts and (times := _lost_race(function, entry, trial, call)):
        return "slower", "a compiled call took {:.3g} s, and NumPy {:.3g} s".format(*times)
    return None


def _lost_race(
    function: Callable[..., Any], entry: _native.Entry, trial: Trial, call: Call
) -> tuple[float, float] | None:
    """The best times of the code and of NumPy, if NumPy's is clearly better."""
    arguments = [*call.args, *call.kwargs.values()]
    with exclusion.compiler():
        written = trial.written_registers()
        # Only arguments can be swapped for copies; a global or an attribute would be written twice.
        if not matches(entry, call) or max(written, default=-1) >= len(arguments):
            return None
        if not trial.is_harmless(entry.registers(*call)):
            return None
    compiled = _native.Dispatcher(function, lambda *_: False)
    compiled.add_entry(entry)

    def seconds(contender: Callable[..., Any]) -> float:
        copies = {id(arguments[k]): arguments[k].copy("K") for k in written}
        args = tuple(copies.get(id(x), x) for x in call.args)
        kwargs = {name: copies.get(id(x), x) for name, x in call.kwargs.items()}
        if not matches(entry, Call(args, kwargs)):
            raise LookupError("the copies cannot stand in for the arguments")
        start = time.perf_counter()
        contender(*args, **kwargs)
        return time.perf_counter() - start

    ours = theirs = math.inf
    try:
        with np.errstate(all="ignore"):
            for _ in range(_ROUNDS):
                ours, theirs = min(ours, seconds(compiled)), min(theirs, seconds(function))
                if ours < theirs / _SLOWER or compiled.fallback_calls:
                    return None
    except Exception:
        return None  # If the function itself raises, the real call is about to.
    return (ours, theirs) if ours > _SLOWER * theirs + _SLACK_SECONDS else None
