"""Moves an axis of independent work outside the user's sequential loop around it.

A recurrence over whole columns, `for t: x[:, t] = f(x[:, t - 1])`, is one recurrence for each row.
With the rows outermost, threads share them once rather than at every step, lanes run several
recurrences at a time, and a row's state stays in registers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, dependence, ir, lanes, nodes, registers
from numfuse.loops.contraction import contract_body
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import fuse_body, is_movable
from numfuse.loops.ir import Alloc, Body, For, Program, Statement
from numfuse.loops.nests import SHORT_AXIS, slope
from numfuse.loops.rewriting import at_trip

# The estimate sees neither threads nor caches, which both favour the interchange.
_TOLERANCE = 1.5
# The most bytes in a strip of columns. It narrows, down to a quarter, until every core has as many.
# On Zen 3, sweeps down and up were equally fast within that range, and slower outside it.
_STRIP_BYTES = 2048
# Rows that a walk down columns may cover before its cache lines are evicted unused.
_FEW_ROWS = 64


def interchange(program: Program, machine: Machine) -> Program:
    def visit(body: Body) -> Body:
        return ir.map_outermost(body, attempt)

    def attempt(loop: For) -> Body:
        moved, is_final = _best(program, machine, loop) or ((), True)
        return moved if is_final else tuple(ir.map_bodies(s, visit) for s in moved)

    return replace(program, body=visit(program.body))


def _best(program: Program, machine: Machine, loop: For) -> tuple[Body, bool] | None:
    """The loop with an axis outside it, and whether that is all that can be done."""
    if loop.independent or not is_movable(loop):
        return None
    tried: set[For] = set()
    for seed in _axes(loop):
        if seed in tried:
            continue
        axis = _same_axis(loop, seed)
        tried |= axis
        moved = _outside(program, loop, axis, seed, 1)
        if moved is None:
            continue
        if strip := _strip_width(machine, moved[-1]):
            in_strips = _outside(program, loop, axis, seed, strip)
            return None if in_strips is None else (in_strips, True)
        moved = contract_body(fuse_body(program, contract_body(moved)))
        before, after = (_cost(program, machine, body) for body in ((loop,), moved))
        if after <= _TOLERANCE * before:
            return moved, False
    return None


def _cost(program: Program, machine: Machine, body: Body) -> float:
    return lanes.best_schedule(machine, registers.promote_body(program, body))[0]


def _axes(loop: For) -> list[For]:
    """The long independent loops inside, whose extents do not change from trip to trip."""
    inner = (s for s in ir.walk(loop.body) if isinstance(s, For) and s.independent)
    fixed = (s for s in inner if loop.bound.isdisjoint(nodes.leaves_of(s.indices())))
    return [s for s in fixed if cost.trips(s) >= SHORT_AXIS]


def _same_axis(loop: For, seed: For) -> set[For]:
    """The loops that walk the same axes of the same arrays as `seed`."""
    written = {b for s in ir.walk(loop.body) for b in s.written}
    candidates = {s: dependence.rows(s) for s in _axes(loop) if s.extent == seed.extent}
    found, axes = {seed}, set[tuple[nodes.Buffer, int]]()
    while True:
        axes |= {(b, row[0]) for s in found for b, row in candidates[s].items() if b in written}
        more = {
            s for s, rows in candidates.items() if any((b, r[0]) in axes for b, r in rows.items())
        }
        if more <= found:
            return found
        found |= more


def _outside(program: Program, loop: For, axis: set[For], seed: For, strip: int) -> Body | None:
    """`loop` inside a loop over the axis, in strips of that many trips, if that is legal."""
    assert seed.extent is not None
    size = seed.extent
    extent = algebra.floor_divide(size + strip - 1, strip)
    var = ir.loop_variable(extent)

    def one_strip(inner: For) -> Body:
        if strip == 1:
            return at_trip(inner, var.expr)
        width: Index = algebra.minimum(strip, size - var.expr * strip)
        within = ir.loop_variable(width)
        return (For(within, width, at_trip(inner, var.expr * strip + within.expr), True),)

    shared = {buffer for inner in axis for buffer in inner.written}
    allocs: list[Statement] = []
    try:
        (body,) = _replaced((loop,), axis, one_strip, shared, loop.buffers | shared, allocs)
    except _Illegal:
        return None
    outer = For(var, extent, (body,))
    if any(not loop.bound.isdisjoint(alloc.leaves) for alloc in allocs):
        return None
    if not dependence.trips_are_independent(program, outer):
        return None
    return (*allocs, replace(outer, independent=True))


class _Illegal(Exception):
    pass


def _replaced(
    body: Body,
    axis: set[For],
    one_strip: Callable[[For], Body],
    shared: set[nodes.Buffer],
    unrepeatable: frozenset[nodes.Buffer],
    allocs: list[Statement],
) -> Body:
    """Whatever is not in a loop over the axis will be repeated for each strip."""
    result: list[Statement] = []
    for s in body:
        if isinstance(s, For) and s in axis:
            if not axis.isdisjoint(ir.walk(s.body)):
                raise _Illegal
            result += one_strip(s)
        elif isinstance(s, Alloc) and s.buffer in shared:
            allocs.append(s)
        elif any(access.buffer in unrepeatable for access in s.own_accesses()):
            raise _Illegal
        else:
            declared = len(allocs)
            arms = [_replaced(b, axis, one_strip, shared, unrepeatable, allocs) for b in s.bodies()]
            if isinstance(s, For) and len(allocs) > declared:
                s = replace(s, independent=False)  # Its trips now share what each had to itself.
            result.append(s.with_bodies(arms))
    return tuple(result)


def _strip_width(machine: Machine, outer: Statement) -> int | None:
    """Trips in a strip, if single trips would walk down the columns of a large array."""
    assert isinstance(outer, For)
    long = [s.var for s in ir.walk(outer.body) if isinstance(s, For) and cost.trips(s) > _FEW_ROWS]
    for buffer, index, *_ in outer.accesses:
        offset, size = buffer.offset(index or ()), buffer.dtype.itemsize
        if (
            slope(offset, outer.var) in (1, -1)
            and cost.estimate(buffer.size) * size > machine.cache_bytes
        ):
            steps = [step for var in long if (step := slope(offset, var)) is not None]
            if any(cost.estimate(step) * size >= _STRIP_BYTES for step in steps):
                row = cost.trips(outer) * size
                count = machine.cores * -(-row // (machine.cores * _STRIP_BYTES))
                lines = -(-max(row // count, _STRIP_BYTES // 4) // cost.CACHE_LINE)
                return lines * cost.CACHE_LINE // size
    return None
