"""Runs several steps of a time loop in one pass over its arrays.

The loop's body is a series of stages, each a loop over rows that needs only nearby rows from the
stages before it. Each thread takes a band of rows, and moves a wavefront down it on which every
stage of several time steps trails the one before, so the rows stay in its cache. A stage can only
cover the part of the band that does not depend on other bands, which shrinks step by step. A second
phase fills in the wedges that this leaves between the bands:

    step  |     1    \\ 2 /    1    \\ 2 /    1     |
      ^   |           \\ /           \\ /           |
      |   +--- band ---+--- band ----+--- band ---+  --> rows

Nothing is computed twice and every dependence is kept, so no result changes. A chain of stencils
outside any loop counts as a single step, and its temporaries shrink to a few rows for each band.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.loops import cost, ir, nodes, stencils
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Alloc, Body, For, If, Program, Statement
from numfuse.loops.nests import at_most, ceil_divide, memory_order, named
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, at_trip
from numfuse.loops.stages import NotSkewable, Stage, Stages

_MAX_STEPS = 32  # Time steps in one pass.
# Bytes of one array that a stage covers at a time, to spread the cost of starting it.
_BLOCK_BYTES = 4096
# The arrays of a loop that are smaller than this together stay in the first-level cache anyway.
_SMALL_BYTES = 32 * 1024
# A band is this many times as high as a wedge, unless a thread's share of a pass would then be
# under so many times the work from which threads pay (estimates).
_BAND_PER_WEDGE, _PASS_WORK = 4, 2


def skew(program: Program, machine: Machine) -> Program:
    def visit(body: Body) -> Body:
        result: list[Statement] = []
        for s in body:
            tiled = _in_time(program, machine, s) if isinstance(s, For) else None
            is_serial = For in s.kinds and not (isinstance(s, For) and s.independent)
            result += tiled or [ir.map_bodies(s, visit) if is_serial else s]
        return _chained(program, machine, result)

    return replace(program, body=visit(program.body))


def _in_time(program: Program, machine: Machine, loop: For) -> Body | None:
    if loop.independent or not loop.counted or not is_movable(loop) or cost.trips(loop) < 3:
        return None
    # Steps that need no neighbours, or that move on to new memory, have nothing to gain.
    written = (a.index for a in loop.accesses if a.writes and a.index)
    if all(any(loop.var in algebra.atoms(e) for e in index) for index in written):
        return None
    try:
        found = Stages(program, machine, loop)
        return _Tiling(machine, found).body() if found.lead_per_step + found.lag_per_step else None
    except NotSkewable:
        return None


def _chained(program: Program, machine: Machine, body: list[Statement]) -> Body:
    """Tiles each run of statements over which large temporaries live."""
    last_use = {buffer: k for k, s in enumerate(body) for buffer in s.buffers}
    result: list[Statement] = []
    start = 0
    while start < len(body):
        end = scanned = start
        while scanned <= end:
            s, scanned = body[scanned], scanned + 1
            if isinstance(s, Alloc) and _is_large_temporary(
                machine, s.buffer, body[last_use.get(s.buffer, 0)]
            ):
                end = max(end, last_use[s.buffer])
        run = body[start : end + 1]
        if end > start:
            outliving = [s for s in run if isinstance(s, Alloc) and last_use.get(s.buffer, 0) > end]
            step = For(ir.loop_variable(1), 1, tuple(s for s in run if s not in outliving))
            try:
                if is_movable(step):
                    run = [*outliving, *_Tiling(machine, Stages(program, machine, step)).body()]
            except NotSkewable:
                pass
        result += run
        start = end + 1
    return tuple(result)


def _is_large_temporary(machine: Machine, buffer: Buffer, last_user: Statement) -> bool:
    is_large = cost.estimate(buffer.size) * buffer.dtype.itemsize > machine.cache_bytes
    return is_large and len(buffer.shape) > 1 and isinstance(last_user, For)


def _bytes_per_step(loop: For, buffer: Buffer) -> int:
    """Leaves out the axes along which a step takes one layer, as it does of a history."""
    indices = [a.index for a in loop.accesses if a.buffer is buffer and a.index]
    inner = loop.bound - {loop.var}

    def is_layer(e: Index) -> bool:
        takes_turns = any(getattr(atom, "kind", "") == "mod" for atom in algebra.atoms(e))
        return not (isinstance(e, int) or takes_turns) and inner.isdisjoint(algebra.leaves(e))

    sizes = (n for k, n in enumerate(buffer.shape) if not all(is_layer(i[k]) for i in indices))
    return cost.estimate(algebra.product(sizes)) * buffer.dtype.itemsize


class _Tiling:
    def __init__(self, machine: Machine, found: Stages) -> None:
        self.found, stages = found, found.stages
        self.is_chain = found.loop.extent == 1
        self.growth = 0 if self.is_chain else found.lead_per_step + found.lag_per_step
        self.rows = found.rows
        if not all(algebra.nonnegative(stage.start) for stage in stages):
            raise NotSkewable
        if self.rows == 0 or not found.loop.bound.isdisjoint(algebra.leaves(self.rows)):
            raise NotSkewable
        touched = {a.buffer for stage in stages for a in stage.loop.accesses if a.buffer.shape}
        total_bytes = sum(_bytes_per_step(found.loop, b) for b in touched)
        is_small = total_bytes < _SMALL_BYTES and isinstance(self.rows, int)
        if is_small or found.period not in (None, self.rows):
            raise NotSkewable
        row_bytes = total_bytes // max(cost.estimate(self.rows), 1) + 1
        self.block = max(_BLOCK_BYTES * len(touched) // row_bytes, 1)
        if 8 * stencils.ROWS * row_bytes <= machine.cache_bytes:
            self.block = -(-self.block // stencils.ROWS) * stencils.ROWS
        # The widest wedge is under `gap + growth * steps` rows, and must fit in a band.
        self.gap = max(s.lead for s in stages) + max(s.lag for s in stages) + 1
        in_cache = (machine.cache_bytes // 2 // row_bytes - self.block) // max(
            found.lag_per_step, 1
        )
        most = 1 if self.is_chain else max(min(_MAX_STEPS, in_cache), 2)
        works = [cost.work(machine, stage.loop) for stage in stages]
        work = sum(
            w if found.loop.bound.isdisjoint(algebra.leaves(w)) else cost.estimate(w) for w in works
        )
        workers = machine.threads if cost.is_thread_safe(machine, found.loop.body) else 1
        threads = algebra.minimum(workers, work * most // machine.parallel_work)
        bands = algebra.minimum(self.rows // (self.gap + 2 * self.growth), threads)
        self.bands, name_bands = named(algebra.maximum(bands, 1), 1, machine.threads)
        self.height, name_height = named(algebra.maximum(self.rows // self.bands, 1), 1)
        growth = max(self.growth, 1)
        # One thread rests while the others fill in the wedges, so they are kept narrow.
        worth_a_fork = _PASS_WORK * machine.parallel_work // algebra.maximum(work, 1) * self.bands
        wanted = algebra.maximum(self.height // (_BAND_PER_WEDGE * growth), worth_a_fork + 2)
        steps = algebra.minimum((self.height - self.gap) // growth, algebra.minimum(wanted, most))
        self.steps, name_steps = named(algebra.maximum(steps, 1), 1)
        self.names = (*name_bands, *name_height, *name_steps)

    def body(self) -> Body:
        fits = at_most(self.gap + self.growth + sum(self.found.margins), self.rows)
        rings = {s.buffer: ring for s in self.found.allocs if (ring := self._ring(s.buffer))}
        if fits is nodes.FALSE or (self.is_chain and not rings):
            raise NotSkewable
        allocs = (Alloc(rings[s.buffer][0]) if s.buffer in rings else s for s in self.found.allocs)
        passes = Substitution(buffers={b: ring[1] for b, ring in rings.items()}).statement(
            self._passes()
        )
        tiled = (*self.names, *allocs, *passes)
        if fits is nodes.TRUE:
            return tiled
        return (If(fits, tiled, Substitution(fresh=True).statement(self.found.loop)),)

    def _ring(self, buffer: Buffer) -> tuple[Buffer, Relocation] | None:
        """Fewer rows for a temporary: a band's first, which wait for the wedge, and its latest."""
        found = self.found
        if not self.is_chain or found.period is not None or len(buffer.shape) < 2:
            return None
        uses = [
            (a, found.reach(s, a))
            for s in found.stages
            for a in s.loop.accesses
            if a.buffer is buffer
        ]
        shifts = {n for a, reach in uses if a.writes for n in reach}
        if len(shifts) != 1:
            return None
        (shift,) = shifts  # A row belongs to the band that writes it.
        size = self.gap + self.block + max(abs(n - shift) for _, reach in uses for n in reach)
        axis = found.axes[buffer]
        if 3 * size * cost.estimate(self.bands) > cost.estimate(buffer.shape[axis]):
            return None
        shape = (*buffer.shape[:axis], 2 * size * self.bands, *buffer.shape[axis + 1 :])
        ring = nodes.temporary(buffer.dtype, shape, memory_order(buffer))

        def relocate(index: Shape) -> tuple[Buffer, Shape]:
            band = algebra.minimum((index[axis] - shift) // self.height, self.bands - 1)
            row = index[axis] - shift - band * self.height
            slot = 2 * size * band + algebra.minimum(row, size + row % size)
            return ring, (*index[:axis], slot, *index[axis + 1 :])

        return ring, relocate

    def _passes(self) -> For:
        found, bands, block = self.found, self.bands, self.block
        assert found.loop.extent is not None
        # Without a wrap, the first and the last band reach the ends, and leave no wedge there.
        ends = int(found.period is None)
        passes = ceil_divide(found.loop.extent, self.steps)
        phases = 1 if bands == ends else 2
        number, phase = ir.loop_variable(passes), ir.loop_variable(phases)
        in_wedges = phase.expr * (phases - 1)
        depth = algebra.minimum(self.steps, found.loop.extent - number.expr * self.steps)
        step, parts = ir.loop_variable(depth), bands - ends * in_wedges
        part = ir.loop_variable(parts)
        band = part.expr + ends * in_wedges
        top = band * self.height
        widest = max(s.lead + s.lag for s in found.stages) + self.growth * (depth - 1)
        last_lag = max(s.lag for s in found.stages) + found.lag_per_step * (depth - 1)
        left_over = self.rows - bands * self.height + ends * last_lag
        height = self.height + (band + 1) // bands * left_over
        length, name_length = named(height + in_wedges * (widest - height), 0)
        has_wedge_above = algebra.minimum(band, 1) if ends else 1
        blocks = ceil_divide(length, block)
        front = ir.loop_variable(blocks)
        time = Substitution({found.loop.var: number.expr * self.steps + step.expr}, fresh=True)
        body = list(time.body(tuple(found.scalars)))
        for stage in found.stages:
            lag = stage.lag + found.lag_per_step * step.expr
            gap = lag + stage.lead + found.lead_per_step * step.expr
            # In the first phase the stage runs from `gap` on, and in the second up to it.
            low = algebra.maximum(front.expr * block, gap * (has_wedge_above - in_wedges))
            high = algebra.minimum(front.expr * block + block, length + in_wedges * (gap - length))
            rows = self._rows_of(stage, top + low - lag, top + high - lag)
            for condition in stage.conditions:
                rows = (If(condition, rows),)
            body += time.body(rows)
        sweep = For(front, blocks, (For(step, depth, tuple(body)),))
        threaded = For(part, parts, (*name_length, sweep), True, threaded=bands != 1)
        return For(number, passes, (For(phase, phases, (threaded,)),), location=found.loop.location)

    def _row_at(self, position: Index) -> tuple[Index, Body]:
        """The first row that is not before `position`, given that each margin is at one place."""
        above, below = self.found.margins
        if not (above or below):
            return position, ()
        row, symbol = nodes.index(position), Symbol(None, 0, self.rows)
        for is_outside, end in (
            (at_most(position, above), 0),
            (at_most(self.rows - below, position), self.rows),
        ):
            row = nodes.primitive("select", row.dtype, is_outside, nodes.index(end), row)
        return symbol.expr, (ir.Let(symbol, row),)

    def _rows_of(self, stage: Stage, low: Index, high: Index) -> Body:
        """The stage at positions `low` to `high`, as far as it has rows there."""
        loop, extent, period = stage.loop, stage.loop.extent, self.found.period
        assert extent is not None
        (low, name_low), (high, name_high) = self._row_at(low), self._row_at(high)
        if period is None and extent == 1:
            inside = at_most(low, stage.start), at_most(stage.start + 1, high)
            once = If(nodes.all_of(*inside), at_trip(loop, 0))
            return (*name_low, *name_high, once)
        if period is None:
            low = algebra.maximum(low, stage.start)
            high = algebra.minimum(high, stage.start + extent)
        first, name_first = named(low, -(2**48), 2**48)
        most = self.block + sum(self.found.margins)
        count, name_count = named(algebra.maximum(high - first, 0), 0, most)
        var = ir.loop_variable(count)
        row = first + var.expr
        trip = (row if period is None else row % period) - stage.start
        if loop.has_loops:
            # A name with the old bounds keeps the indices within a row as simple as they were.
            symbol = Symbol(None, loop.var.low, loop.var.high)
            body: Body = (ir.Let(symbol, nodes.index(trip)), *at_trip(loop, symbol.expr))
        else:
            body = at_trip(loop, trip)
        if period is not None and extent != period:
            body = (If(at_most(0, trip), (If(at_most(trip, extent - 1), body),)),)
        return (*name_low, *name_high, *name_first, *name_count, For(var, count, body, True))
