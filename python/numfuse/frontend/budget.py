"""Bounds the work of compiling one function, by counts that are the same on every machine."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from numfuse.frontend.errors import OverBudget
from numfuse.frontend.syntax import Function, analyse
from numfuse.hlo.ir import Module

# A step traces a statement or expression, or makes an op. It took 40 to 100 microseconds on Zen 3.
MAX_STEPS = 60_000
MAX_OPS = 10_000  # Each took 0.3 to 2 ms to become machine code.
# What each node of the source adds to the two, so that only unrolling and inlining can reach them.
_STEPS_PER_NODE, _OPS_PER_NODE = 6, 1
# The share of its steps that a trace takes before it is stopped for what lies ahead.
_SHARE_BEFORE_FORECAST = 1 / 8
# Calls are taken to multiply the work if it has grown this much on each of so many levels. The
# forecast from that is rough, so it must pass the limit by the same factor.
_GROWTH, _GROWING_LEVELS = 1.5, 4
# Loops and branches inside one another. The passes recurse, and Python stops at 1000 frames.
MAX_NESTING = 160
_ADVICE = "loop over ranges and arrays, or split the function"


@dataclass
class _Call:
    """A call that is being inlined."""

    node: Function
    start: int  # In steps.
    comes_again: bool  # Whether the caller's source has a further call of the same name.
    callees: Counter[str] = field(default_factory=Counter)
    costs: tuple[int, ...] = ()  # Of its costliest callee so far, of that one's, and so on.


class Budget:
    """Lasts through all the attempts to trace one call. `share` scales the two fixed limits."""

    def __init__(self, share: float = 1.0) -> None:
        self.steps = 0
        self.is_spent = False
        self.ran_out_of_stack = False
        self._most_steps, self._most_ops = int(share * MAX_STEPS), int(share * MAX_OPS)
        self._seen: set[Function] = set()
        self._calls: list[_Call] = []

    def allow_for(self, node: Function) -> None:
        if node not in self._seen:
            self._seen.add(node)
            self._most_steps += _STEPS_PER_NODE * analyse(node).size
            self._most_ops += _OPS_PER_NODE * analyse(node).size

    def allow_ops(self, count: int) -> None:
        """For code that is made from code which has been admitted."""
        self._most_ops += count

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > self._most_steps:
            raise self._too_many_steps()

    def foresee(self, costs: Sequence[int], trips: int) -> None:
        """Stops a loop early whose trips so far had these costs, if so many more cannot fit."""
        if len(costs) >= 2 and self._may_forecast():
            if self.steps + min(costs) * trips > self._most_steps:
                raise self._too_many_steps()

    @contextlib.contextmanager
    def inlining(self, node: Function) -> Iterator[None]:
        """Stops early if each level of calls multiplies the work, and the open ones cannot fit."""
        name, caller = analyse(node).name, self._calls[-1] if self._calls else None
        call = _Call(node, self.steps, comes_again=False)
        if caller:
            caller.callees[name] += 1
            call.comes_again = caller.callees[name] < analyse(caller.node).calls[name]
        self._calls.append(call)
        try:
            yield
        finally:
            self._calls.pop()
        costs = (self.steps - call.start, *call.costs[:_GROWING_LEVELS])
        if caller:
            caller.costs = max(caller.costs, costs)
        if len(costs) > _GROWING_LEVELS and self._may_forecast():
            growth = min(outer / inner for outer, inner in itertools.pairwise(costs))
            levels = sum(each.comes_again for each in (*self._calls, call))
            if growth >= _GROWTH and costs[0] * growth**levels > _GROWTH * self._most_steps:
                raise self._too_many_steps()

    def _may_forecast(self) -> bool:
        return self.steps > _SHARE_BEFORE_FORECAST * self._most_steps

    def admit(self, module: Module) -> None:
        level, ops = list(module.body.ops), 0
        for _ in range(MAX_NESTING + 1):
            ops += len(level)
            level = [inner for op in level for region in op.regions for inner in region.ops]
        if level:
            raise self._refusal(f"nests over {MAX_NESTING} branches and loops")
        if ops > self._most_ops:
            raise self._refusal(f"inlines and unrolls to over {self._most_ops} ops")

    def _too_many_steps(self) -> OverBudget:
        return self._refusal(f"takes over {self._most_steps} steps to inline and unroll")

    def _refusal(self, reason: str) -> OverBudget:
        self.is_spent = True
        return OverBudget(f"this {reason}, which is too slow to compile; {_ADVICE}")
