"""Reads the body of a time loop as a series of stages, each a loop over the same rows.

It finds how far each stage reaches into the rows of the others. That says how far behind them it
must stay, which is all that `skewing` needs to know.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index
from numfuse.loops import cost, dependence, ir
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Alloc, Body, For, If, Program, Statement
from numfuse.loops.nodes import Buffer, Node

# Rows that a stencil may reach.
_MAX_REACH = 8
_MAX_STAGES = 24


@dataclass
class Stage:
    """`loop`'s trip i works on row `start + i`."""

    loop: For
    start: Index
    conditions: tuple[Node, ...]
    # How far inside its band it begins, and how far it trails the wavefront.
    lead: int = 0
    lag: int = 0


class NotSkewable(Exception):
    """The loop does not have that form."""


class Stages:
    def __init__(self, program: Program, machine: Machine, loop: For) -> None:
        self.program, self.loop = program, loop
        self.allocs: list[Alloc] = []
        self.scalars: list[Statement] = []  # Repeated wherever a step's stages run.
        self.period: Index | None = None  # The number of rows, if they wrap around.
        parts = list(self._parts(loop.body, ()))
        if any(
            dependence.writes_any(program, loop, s.buffers - self._variables())
            for s in self.scalars
        ):
            raise NotSkewable
        loops = [part for part, _ in parts if isinstance(part, For) and part.independent]
        if not loops or len(parts) > _MAX_STAGES:
            raise NotSkewable
        main = max(loops, key=lambda part: cost.estimate(cost.work(machine, part)))
        self.axes = {
            b: axis
            for part in loops
            if self._spans(part, main)
            for b, (axis, _) in self._rows(part).items()
        }
        self.stages = [self._stage(part, conditions) for part, conditions in parts]
        self.lead_per_step, self.lag_per_step = self._place_stages()

    def _variables(self) -> set[Buffer]:
        return {s.buffer for s in self.scalars if isinstance(s, Alloc)}

    def _parts(
        self, body: Body, conditions: tuple[Node, ...]
    ) -> Iterator[tuple[Statement, tuple[Node, ...]]]:
        for s in body:
            if isinstance(s, Alloc) and s.buffer.shape:
                if not self.loop.bound.isdisjoint(s.leaves):
                    raise NotSkewable
                self.allocs.append(s)
            elif isinstance(s, Alloc) or (
                not conditions and s.written <= self._variables() and For not in s.kinds
            ):
                # A variable that is set twice would have to be set between the stages.
                if any(not s.written.isdisjoint(earlier.buffers) for earlier in self.scalars):
                    raise NotSkewable
                self.scalars.append(s)
            elif isinstance(s, If) and not s.otherwise and not s.condition.buffers:
                yield from self._parts(s.then, (*conditions, s.condition))
            elif s.defines() or any(a.combiner or not a.index for a in s.accesses if a.writes):
                raise NotSkewable
            else:
                yield s, conditions

    def _spans(self, part: For, main: For) -> bool:
        """Whether `part` is a loop over the same rows as `main`, not along one row."""
        deep = any(For in s.kinds for s in main.body)
        return any(For in s.kinds for s in part.body) or not deep

    def _rows(self, loop: For) -> dict[Buffer, tuple[int, Index]]:
        """The axis and offset by which `loop` writes each array."""
        writes = [
            s for s in ir.walk(loop.body) if isinstance(s, ir.Store) and s.buffer in loop.written
        ]
        return dependence.rows(loop, [access for s in writes for access in s.own_accesses()])

    def _stage(self, part: Statement, conditions: tuple[Node, ...]) -> Stage:
        if isinstance(part, For) and part.independent:
            starts = [
                row for b, (axis, row) in self._rows(part).items() if self.axes.get(b) == axis
            ]
            if starts:
                return Stage(part, starts[0], conditions)
        rows = [
            a.index[self.axes[a.buffer]] for a in part.accesses if a.buffer in self.axes and a.index
        ]
        if not rows or not self.loop.bound.isdisjoint(algebra.leaves(rows[0])):
            raise NotSkewable
        return Stage(For(ir.loop_variable(1), 1, (part,), True), rows[0], conditions)

    def reach(self, stage: Stage, access: Access) -> tuple[int, int]:
        """The least and the most by which the access's row exceeds the stage's."""
        if access.buffer not in self.axes or not access.index:
            raise NotSkewable
        row = access.index[self.axes[access.buffer]]
        for atom in algebra.atoms(row):
            if isinstance(atom, Apply) and atom.kind == "mod" and atom.expr == row:
                if self.period not in (None, atom.b):
                    raise NotSkewable
                self.period, row = atom.b, atom.a
        distance = row - stage.start - (0 if stage.loop.extent == 1 else stage.loop.var.expr)
        if isinstance(distance, int) and abs(distance) <= _MAX_REACH:
            return distance, distance
        for reach in range(_MAX_REACH + 1):
            if algebra.nonnegative(distance + reach) and algebra.nonnegative(reach - distance):
                return -reach, reach
        raise NotSkewable

    def _place_stages(self) -> tuple[int, int]:
        """Sets each stage's lead and lag, and finds by how much they grow with each step."""
        reaches: dict[tuple[int, int], tuple[int, int]] = {}
        for (s, early), (t, late) in itertools.product(enumerate(self.stages), repeat=2):
            for a, b in dependence.clashes(self.program, early.loop.accesses, late.loop.accesses):
                if a.buffer is not b.buffer:
                    raise NotSkewable
                if s >= t and dependence.same_trip_only(a, b, self.loop.var, self.loop.bound):
                    continue
                (a_low, a_high), (b_low, b_high) = self.reach(early, a), self.reach(late, b)
                up, down = reaches.get((s, t), (-_MAX_REACH, -_MAX_REACH))
                reaches[s, t] = max(up, a_high - b_low), max(down, b_high - a_low)
        for t, late in enumerate(self.stages):
            for s, early in enumerate(self.stages[:t]):
                if (s, t) in reaches:
                    late.lead = max(late.lead, early.lead + reaches[s, t][0])
                    late.lag = max(late.lag, early.lag + reaches[s, t][1])
        pairs = [(self.stages[s], self.stages[t], reach) for (s, t), reach in reaches.items()]
        lead = max([0, *(early.lead + up - late.lead for early, late, (up, _) in pairs)])
        lag = max([0, *(early.lag + down - late.lag for early, late, (_, down) in pairs)])
        return lead, lag
