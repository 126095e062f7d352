"""Runs several steps of a time loop in one pass over its arrays.

The loop's body is a series of stages, each a loop over rows that needs only nearby rows from the
stages before it. Each thread takes a band of rows, and moves a wavefront down it on which every
stage of several time steps trails the one before, so the rows stay in its cache. A stage can only
cover the part of the band that does not depend on other bands, which shrinks step by step. A second
phase fills in the wedges that this leaves between the bands:

    step  \\ 2 /    1    \\ 2 /    1    \\
      ^    \\ /           \\ /           \\
      |     +--- band ----+--- band ----+  --> rows

Nothing is computed twice and every dependence is kept, so no result changes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index, Symbol
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Access, Alloc, Body, For, If, Program, Statement
from numfuse.loops.nests import at_most, ceil_divide, named
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Substitution, at_trip

# Rows that a stencil may reach.
_MAX_REACH = 8
_MAX_STEPS = 32
_MAX_STAGES = 24
# Bytes of one array that a stage covers at a time, to spread the cost of starting it.
_BLOCK_BYTES = 4096
# The arrays of a loop that are smaller than this together stay in the first-level cache anyway.
_SMALL_BYTES = 32 * 1024


@dataclass
class _Stage:
    """`loop`'s trip i works on row `start + i`."""

    loop: For
    start: Index
    conditions: tuple[Node, ...]
    # How far inside its band it begins, and how far it trails the wavefront.
    lead: int = 0
    lag: int = 0


class _NotSkewable(Exception):
    pass


def skew(program: Program, machine: Machine) -> Program:
    def visit(loop: For) -> Body:
        if loop.independent or not loop.counted or not is_movable(loop) or cost.trips(loop) < 3:
            return (loop,)
        try:
            return _TimeLoop(program, machine, loop).skewed()
        except _NotSkewable:
            return (loop,)

    return replace(program, body=ir.map_loops(program.body, visit))


class _TimeLoop:
    def __init__(self, program: Program, machine: Machine, loop: For) -> None:
        self.program, self.machine, self.loop = program, machine, loop
        self.allocs: list[Statement] = []
        self.scalars: list[Statement] = []  # Repeated wherever a step's stages run.
        self.period: Index | None = None  # The number of rows, if they wrap around.
        parts = list(self._parts(loop.body, ()))
        self.arrays = {buffer for part, _ in parts for buffer in part.written}
        if any(
            dependence.writes_any(program, loop, s.buffers - self._variables())
            for s in self.scalars
        ):
            raise _NotSkewable
        loops = [part for part, _ in parts if isinstance(part, For) and part.independent]
        if not loops or len(parts) > _MAX_STAGES:
            raise _NotSkewable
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
                    raise _NotSkewable
                self.allocs.append(s)
            elif isinstance(s, Alloc) or (
                not conditions and s.written <= self._variables() and For not in s.kinds
            ):
                # A variable that is set twice would have to be set between the stages.
                if any(not s.written.isdisjoint(earlier.buffers) for earlier in self.scalars):
                    raise _NotSkewable
                self.scalars.append(s)
            elif isinstance(s, If) and not s.otherwise and not s.condition.buffers:
                yield from self._parts(s.then, (*conditions, s.condition))
            elif s.defines() or any(a.combiner or not a.index for a in s.accesses if a.writes):
                raise _NotSkewable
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

    def _stage(self, part: Statement, conditions: tuple[Node, ...]) -> _Stage:
        if isinstance(part, For) and part.independent:
            starts = [
                row for b, (axis, row) in self._rows(part).items() if self.axes.get(b) == axis
            ]
            if starts:
                return _Stage(part, starts[0], conditions)
        rows = [
            a.index[self.axes[a.buffer]] for a in part.accesses if a.buffer in self.axes and a.index
        ]
        if not rows or not self.loop.bound.isdisjoint(algebra.leaves(rows[0])):
            raise _NotSkewable
        return _Stage(For(ir.loop_variable(1), 1, (part,), True), rows[0], conditions)

    def _reach(self, stage: _Stage, access: Access) -> tuple[int, int]:
        """The least and the most by which the access's row exceeds the stage's."""
        if access.buffer not in self.axes or not access.index:
            raise _NotSkewable
        row = access.index[self.axes[access.buffer]]
        for atom in algebra.atoms(row):
            if isinstance(atom, Apply) and atom.kind == "mod" and atom.expr == row:
                if self.period not in (None, atom.b):
                    raise _NotSkewable
                self.period, row = atom.b, atom.a
        distance = row - stage.start - (0 if stage.loop.extent == 1 else stage.loop.var.expr)
        if isinstance(distance, int) and abs(distance) <= _MAX_REACH:
            return distance, distance
        for reach in range(_MAX_REACH + 1):
            if algebra.nonnegative(distance + reach) and algebra.nonnegative(reach - distance):
                return -reach, reach
        raise _NotSkewable

    def _place_stages(self) -> tuple[int, int]:
        """Sets each stage's lead and lag, and finds by how much they grow with each step."""
        reaches: dict[tuple[int, int], tuple[int, int]] = {}
        for (s, early), (t, late) in itertools.product(enumerate(self.stages), repeat=2):
            for a, b in dependence.clashes(self.program, early.loop.accesses, late.loop.accesses):
                if a.buffer is not b.buffer:
                    raise _NotSkewable
                if s >= t and dependence.same_trip_only(a, b, self.loop.var, self.loop.bound):
                    continue
                (a_low, a_high), (b_low, b_high) = self._reach(early, a), self._reach(late, b)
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

    def skewed(self) -> Body:
        stages, growth = self.stages, self.lead_per_step + self.lag_per_step
        # Steps that need no neighbours, or that move on to new memory, have nothing to gain.
        stepping = [a for a in self.loop.accesses if a.writes and a.index]
        revisited = [
            all(self.loop.var not in algebra.atoms(e) for e in a.index or ()) for a in stepping
        ]
        if growth == 0 or not any(revisited):
            raise _NotSkewable
        rows: Index = 0
        for stage in stages:
            assert stage.loop.extent is not None
            if not algebra.nonnegative(stage.start):
                raise _NotSkewable
            rows = algebra.maximum(rows, stage.start + stage.loop.extent)
        if rows == 0 or not self.loop.bound.isdisjoint(algebra.leaves(rows)):
            raise _NotSkewable
        touched = {a.buffer for stage in stages for a in stage.loop.accesses if a.buffer.shape}
        total_bytes = sum(cost.estimate(b.size) * b.dtype.itemsize for b in touched)
        if total_bytes < _SMALL_BYTES or (self.period is not None and rows != self.period):
            raise _NotSkewable
        row_bytes = total_bytes // max(cost.estimate(rows), 1) + 1
        block = max(_BLOCK_BYTES * len(touched) // row_bytes, 1)
        # The widest wedge is `base_gap + growth * steps` rows, and must fit in a band.
        base_gap = max(s.lead for s in stages) + max(s.lag for s in stages) + 1
        in_cache = (self.machine.cache_bytes // 2 // row_bytes - block) // max(self.lag_per_step, 1)
        most = max(min(_MAX_STEPS, in_cache), 2)
        work = cost.estimate(sum(cost.work(self.machine, stage.loop) for stage in stages))
        threads = max(min(self.machine.threads, work * most // self.machine.parallel_work), 1)
        bands, naming = named(
            algebra.maximum(algebra.minimum(rows // (base_gap + 2 * growth), threads), 1), 1
        )
        steps = algebra.minimum((rows // bands - base_gap) // max(growth, 1), most)
        steps, more_naming = named(algebra.maximum(steps, 1), 1)
        tiled = (*naming, *more_naming, *self.allocs, self._passes(rows, bands, steps, block))
        fits = at_most(base_gap + growth, rows)
        if fits is nodes.FALSE:
            raise _NotSkewable
        return (
            tiled
            if fits is nodes.TRUE
            else (If(fits, tiled, Substitution(fresh=True).statement(self.loop)),)
        )

    def _passes(self, rows: Index, bands: Index, steps: Index, block: int) -> For:
        assert self.loop.extent is not None
        passes = ceil_divide(self.loop.extent, steps)
        number, phase, band = (ir.loop_variable(n) for n in (passes, 2, bands))
        depth = algebra.minimum(steps, self.loop.extent - number.expr * steps)
        step = ir.loop_variable(depth)
        # Without a wrap, one more wedge lies past the last row.
        parts = bands if self.period is not None else bands + phase.expr
        band = ir.loop_variable(parts)
        top, name_top = named(band.expr * rows // bands, 0)
        widest = max(s.lead + s.lag for s in self.stages) + (
            self.lead_per_step + self.lag_per_step
        ) * (depth - 1)
        height = (band.expr + 1) * rows // bands - top
        length, name_length = named(height + phase.expr * (widest - height), 0)
        blocks = ceil_divide(length, block)
        front = ir.loop_variable(blocks)
        time = Substitution({self.loop.var: number.expr * steps + step.expr}, fresh=True)
        body = list(time.body(tuple(self.scalars)))
        for stage in self.stages:
            lag = stage.lag + self.lag_per_step * step.expr
            gap = lag + stage.lead + self.lead_per_step * step.expr
            # In the first phase the stage runs from `gap` on, and in the second up to it.
            low = algebra.maximum(front.expr * block, gap - phase.expr * gap)
            high = algebra.minimum(front.expr * block + block, length + phase.expr * (gap - length))
            part = self._rows_of(stage, top + low - lag, top + high - lag)
            for condition in stage.conditions:
                part = (If(condition, part),)
            body += time.body(part)
        sweep = For(front, blocks, (For(step, depth, tuple(body)),))
        threaded = For(band, parts, (*name_top, *name_length, sweep), True, threaded=bands != 1)
        return For(number, passes, (For(phase, 2, (threaded,)),))

    def _rows_of(self, stage: _Stage, low: Index, high: Index) -> Body:
        """The stage on rows `low` to `high`, as far as it has them."""
        loop, extent = stage.loop, stage.loop.extent
        assert extent is not None
        if self.period is None:
            low, high = (
                algebra.maximum(low, stage.start),
                algebra.minimum(high, stage.start + extent),
            )
        (first, name_first), (count, name_count) = (
            named(low, -(2**48), 2**48),
            named(high - low, -(2**48), 2**48),
        )
        var = ir.loop_variable(count)
        row = first + var.expr
        trip = (row if self.period is None else row % self.period) - stage.start
        if any(For in s.kinds for s in loop.body):
            # A name with the old bounds keeps the indices within a row as simple as they were.
            symbol = Symbol(None, loop.var.low, loop.var.high)
            body: Body = (ir.Let(symbol, nodes.index(trip)), *at_trip(loop, symbol.expr))
        else:
            body = at_trip(loop, trip)
        if self.period is not None and extent != self.period:
            body = (If(at_most(0, trip), (If(at_most(trip, extent - 1), body),)),)
        return (*name_first, *name_count, For(var, count, body, True))
