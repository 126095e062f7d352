"""Reads the body of a time loop as a series of stages, each a loop over the same rows.

It finds how far each stage reaches into the rows of the others. That says how far behind them it
must stay, which is all that `skewing` needs to know.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, dependence, ir
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Alloc, Body, For, If, Program, Statement
from numfuse.loops.nodes import Buffer, Node

# Rows that a stencil may reach.
_MAX_REACH = 8
# Stages in a step: placing them takes quadratic time.
_MAX_STAGES = 24


@dataclass(eq=False)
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
        # The scalars run before every stage, so they must not read what any stage writes.
        read = {buffer for s in self.scalars for buffer in s.buffers} - self._variables()
        if dependence.writes_any(program, loop, read) or any(s.buffer in read for s in self.allocs):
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
        self.rows: Index = 0
        for stage in self.stages:
            assert stage.loop.extent is not None
            self.rows = algebra.maximum(self.rows, stage.start + stage.loop.extent)
        # Rows at the top and at the bottom that move with their inner neighbour, as if one row.
        self.margins = [0, 0]
        self.edges = {stage for stage in self.stages if self._widen_margin(stage)}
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
        return part.has_loops or not main.has_loops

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

    def _widen_margin(self, stage: Stage) -> bool:
        """Whether the stage only sets a boundary, which then need not hold back the others."""
        if stage.loop.extent != 1 or self.loop.extent == 1 or self._wraps():
            return False
        rows = [stage.start, *(self._row(a) for a in stage.loop.accesses if a.buffer in self.axes)]
        for side, depths in enumerate((rows, [self.rows - 1 - row for row in rows])):
            near = [n for n in depths if isinstance(n, int) and n <= _MAX_REACH]
            if len(near) == len(rows):
                self.margins[side] = max(self.margins[side], *near)
                return True
        return False

    def _wraps(self) -> bool:
        accesses = (a for s in self.stages for a in s.loop.accesses if a.buffer in self.axes)
        return any(dependence.as_remainder(self._row(access)) for access in accesses)

    def _row(self, access: Access) -> Index:
        if access.buffer not in self.axes or not access.index:
            raise NotSkewable
        return access.index[self.axes[access.buffer]]

    def reach(self, stage: Stage, access: Access) -> tuple[int, int]:
        """The least and the most by which the access's row exceeds the stage's."""
        row = self._row(access)
        if stage in self.edges:
            return 0, 0
        if wrap := dependence.as_remainder(row):
            if self.period not in (None, wrap.b):
                raise NotSkewable
            self.period, row = wrap.b, wrap.a
        distance = row - stage.start - (0 if stage.loop.extent == 1 else stage.loop.var.expr)
        if isinstance(distance, int) and abs(distance) <= _MAX_REACH:
            # Within a margin, rows are no distance apart.
            return (min(distance, 0), max(distance, 0)) if any(self.margins) else (distance,) * 2
        for reach in range(_MAX_REACH + 1):
            if algebra.nonnegative(distance + reach) and algebra.nonnegative(reach - distance):
                return -reach, reach
        raise NotSkewable

    def _place_stages(self) -> tuple[int, int]:
        """Sets each stage's lead and lag, and finds by how much they grow with each step."""
        # How far up and down one stage reaches into another, in the same step and in later ones.
        within: dict[tuple[int, int], tuple[int, int]] = {}
        across: dict[tuple[int, int], tuple[int, int]] = {}
        time, inner = self.loop.var, self.loop.bound
        for (s, early), (t, late) in itertools.product(enumerate(self.stages), repeat=2):
            for a, b in dependence.clashes(self.program, early.loop.accesses, late.loop.accesses):
                if a.buffer is not b.buffer:
                    raise NotSkewable
                meet_within = s < t and not dependence.disjoint(a, b, inner - {time})
                meet_across = not dependence.same_trip_only(a, b, time, inner)
                for reaches in [within] * meet_within + [across] * meet_across:
                    (a_low, a_high), (b_low, b_high) = self.reach(early, a), self.reach(late, b)
                    up, down = reaches.get((s, t), (-_MAX_REACH, -_MAX_REACH))
                    reaches[s, t] = max(up, a_high - b_low), max(down, b_high - a_low)
        for (s, t), (up, down) in sorted(within.items()):
            early, late = self.stages[s], self.stages[t]
            late.lead, late.lag = max(late.lead, early.lead + up), max(late.lag, early.lag + down)
        pairs = [(self.stages[s], self.stages[t], reach) for (s, t), reach in across.items()]
        lead = max([0, *(early.lead + up - late.lead for early, late, (up, _) in pairs)])
        lag = max([0, *(early.lag + down - late.lag for early, late, (_, down) in pairs)])
        return lead, lag
