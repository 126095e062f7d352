"""Takes each far row through a whole block of a factorisation's steps at once.

In `for k: P(k); for i > k: S(k, i)`, the rows beyond a block of steps feed nothing in that block.
They can wait until it ends. Each then stays in cache for all its steps, and threads share the rows
once for the block.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.loops import cost, dependence, ir, nodes, sums
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Alloc, Body, For, Program
from numfuse.loops.nests import when_not_empty
from numfuse.loops.rewriting import Substitution, at_trip
from numfuse.loops.sums import Block

# Steps in a block; a loop with up to three times as many is one block.
_STEPS = 16
# The least far rows, and instructions in the whole loop, that repay the extra code. Estimates.
_MIN_ROWS, _MIN_WORK = 48, 30_000
# Instructions in one step's near rows from which they may have lanes and threads. An estimate.
_MIN_NEAR_WORK = 5000


def defer_far_rows(program: Program, machine: Machine) -> Program:
    def attempt(loop: For) -> Body:
        if loop.independent or not (loop.counted and is_movable(loop) and _shrinking(loop)):
            return ()
        if 2 * cost.trips(loop) < _STEPS or cost.estimate(cost.work(machine, loop)) < _MIN_WORK:
            return ()
        assert loop.extent is not None
        if algebra.nonnegative(3 * _STEPS - loop.extent):
            found = _deferred(program, machine, loop)
            return found and when_not_empty(loop.extent, found)
        return sums.in_blocks(loop, _STEPS, functools.partial(_one_block, program, machine, loop))

    return replace(program, body=ir.map_outermost(program.body, attempt))


def _one_block(program: Program, machine: Machine, loop: For, block: Block) -> Body:
    steps = replace(loop, var=block.row, extent=block.count, body=at_trip(loop, block.trip))
    return _deferred(program, machine, steps)


def _shrinking(loop: For) -> list[For]:
    """The loops over rows, each with loops of its own, whose range moves from step to step."""
    inner = (s for s in loop.body if isinstance(s, For) and s.independent)
    moving = (s for s in inner if nodes.leaves_of(s.indices()) & loop.bound == {loop.var})
    return [s for s in moving if s.has_loops and cost.trips(s) >= _MIN_ROWS]


def _deferred(program: Program, machine: Machine, loop: For) -> Body:
    """The loop with only near rows, and then the far ones; nothing if none can wait."""
    before: list[ir.Statement] = []
    after: Body = ()
    for _ in _shrinking(loop):
        candidates = _shrinking(loop)[::-1]
        found = next(
            filter(None, (_split(program, machine, loop, rows) for rows in candidates)), None
        )
        if not found:
            break
        kept, loop, far = found
        before, after = before + kept, (far, *after)
    return (*before, loop, *after) if after else ()


def _split(
    program: Program, machine: Machine, loop: For, rows: For
) -> tuple[list[Alloc], For, For] | None:
    assert loop.extent is not None and rows.extent is not None
    places = dependence.rows(rows, [a for a in rows.accesses if a.writes])
    starts = [offset for buffer, (_, offset) in places.items() if buffer in loop.buffers]
    if not starts or dependence.accumulated(rows) or rows.leaves & loop.bound != {loop.var}:
        return None
    start, end = starts[0], starts[0] + algebra.maximum(rows.extent, 0)
    low, high = (dependence.extreme(e, {loop.var}, e is start) for e in (start, end))
    if low is None or high is None or not algebra.nonnegative(high - low):
        return None

    def part(first: Index, last: Index) -> For:
        var = ir.loop_variable(last - first)
        body = at_trip(rows, first + var.expr - start, fresh=True)
        return replace(rows, var=var, extent=last - first, body=body)

    position, far = loop.body.index(rows), part(low, high)
    near = tuple(part(a, b) for a, b in ((start, low), (high, end)) if a != b)
    # Little work is not worth compiling in lanes.
    near = tuple(
        replace(s, independent=cost.estimate(cost.work(machine, s)) >= _MIN_NEAR_WORK) for s in near
    )
    rest = replace(loop, body=(*loop.body[:position], *near, *loop.body[position + 1 :]))
    later = at_trip(rest, Symbol(None, loop.var.expr + 1, loop.var.high).expr, fresh=True)
    for passed in (*later, *loop.body[position + 1 :]):
        pairs = dependence.clashes(program, far.accesses, passed.accesses)
        named = ir.as_one(later).bound
        if not all(dependence.disjoint(a, b, far.bound | passed.bound | named) for a, b in pairs):
            return None
    # What a step prepares for its rows is now kept for all steps.
    own = [s.buffer for s in loop.body if isinstance(s, Alloc) and s.buffer in far.buffers]
    kept = {}
    for b in own:
        shape = dependence.extremes(b.shape, {loop.var}, True)
        if b.ref or b in far.written or shape is None:
            return None
        kept[b] = nodes.temporary(b.dtype, (loop.extent, *shape))
    moved = {old: lambda at, new=new: (new, (loop.var.expr, *at)) for old, new in kept.items()}
    body = tuple(s for s in rest.body if not (isinstance(s, Alloc) and s.buffer in kept))
    steps = replace(loop, body=Substitution(buffers=moved).body(far.body))
    far = replace(far, body=Substitution(fresh=True).statement(steps))
    if not dependence.trips_are_independent(program, far):
        return None
    rest = replace(loop, body=Substitution(buffers=moved).body(body))
    return list(map(Alloc, kept.values())), rest, far
