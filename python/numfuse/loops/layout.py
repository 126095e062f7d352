"""Gives a loop a transposed copy of a matrix whose columns it walks again and again.

A loop that walks its rows too, as dynamic programming over intervals does, keeps both layouts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from numfuse.hlo.algebra import Shape
from numfuse.loops import cost, dependence, ir, lanes, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import SHORT_AXIS, copy_elements, memory_order, slope
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Replacement, Substitution, can_copy, can_stand_in

# Instructions to transpose one element, and the share of the estimate that must be saved.
_COPY_COST, _REQUIRED_GAIN = 4, 0.15
# Instructions that the loop must run for each element of the matrix to be worth a look.
_MIN_REUSE = 16


def transpose(program: Program, machine: Machine) -> Program:
    return _for_each_nest(program, machine, _best)


def keep_both_layouts(program: Program, machine: Machine) -> Program:
    """Expects reductions to be in variables."""
    return _for_each_nest(program, machine, _with_twins)


def _for_each_nest(
    program: Program, machine: Machine, f: Callable[[Program, Machine, For], Body]
) -> Program:
    def visit(loop: For) -> Body:
        return f(program, machine, loop) if can_copy(loop) else (loop,)

    return replace(program, body=ir.map_outermost(program.body, visit))


def _best(program: Program, machine: Machine, loop: For) -> Body:
    before: Body = ()
    after: Body = ()
    spent = None
    # One matrix may gain only after another has been turned, so each gets a second chance.
    candidates = sorted(_walked_by_column(loop), key=lambda b: b.serial)
    for k, buffer in enumerate(candidates + candidates[:-1]):
        if buffer not in loop.buffers or (k >= len(candidates) and not before):
            continue
        if not _is_reused(program, machine, loop, buffer):
            continue
        size = cost.estimate(buffer.size)
        entering, candidate, leaving = _transposed(loop, buffer)
        spent = spent or lanes.best_schedule(machine, (loop,))[0]
        estimate, scheduled = lanes.best_schedule(machine, (candidate,))
        if _lanes_cross_rows(scheduled, candidate.buffers - loop.buffers):
            continue
        if estimate + size * _COPY_COST * (1 + bool(leaving)) < spent * (1 - _REQUIRED_GAIN):
            before, loop, after, spent = before + entering, candidate, after + leaving, estimate
    return (*before, loop, *after)


def _is_reused(program: Program, machine: Machine, loop: For, buffer: Buffer) -> bool:
    return can_stand_in(program, loop, buffer) and (
        cost.estimate(cost.work(machine, loop)) >= _MIN_REUSE * cost.estimate(buffer.size)
    )


def _with_twins(program: Program, machine: Machine, loop: For) -> Body:
    before: Body = ()
    # Independent trips could not share a twin, and a product's kernels pack their operands.
    candidates = set() if loop.independent or ir.Call in loop.kinds else _walked_by_column(loop)
    for buffer in sorted(candidates & loop.written, key=lambda b: b.serial):
        if any(a.combiner for a in loop.accesses if a.buffer is buffer):
            continue
        if not _is_reused(program, machine, loop, buffer):
            continue
        twin, entering = _turned_copy(buffer)
        candidate = replace(loop, body=_twinned(loop.body, buffer, twin))
        if all(a.writes for a in candidate.accesses if a.buffer is twin):
            continue
        estimate, scheduled = lanes.best_schedule(machine, (candidate,))
        in_lanes = (s for s in ir.walk(scheduled) if isinstance(s, For) and s.lanes > 1)
        if not any(twin in s.buffers - s.written for s in in_lanes):
            continue
        spent = lanes.best_schedule(machine, (loop,))[0]
        if estimate + cost.estimate(buffer.size) * _COPY_COST < spent * (1 - _REQUIRED_GAIN):
            before, loop = before + entering, candidate
    return (*before, loop)


def _twinned(body: Body, buffer: Buffer, twin: Buffer) -> Body:
    """Stores go to both buffers, and the reductions along columns read the twin."""
    result: list[Statement] = []
    for s in body:
        if isinstance(s, For) and s.independent and dependence.accumulated(s) == s.written:
            reads = nodes.loads(cost.operands_in(ir.walk(s.body)))
            columns = (
                n for n in reads if n.detail[0] is buffer and _is_column(buffer, n.detail[1], s)
            )
            result += Replacement({n: nodes.load(twin, n.detail[1]) for n in columns}).statement(s)
        elif buffer in s.buffers:
            result.append(ir.map_bodies(s, lambda inner: _twinned(inner, buffer, twin)))
            if isinstance(s, Store) and s.buffer is buffer:
                result.append(replace(s, buffer=twin, value=nodes.load(buffer, s.index)))
        else:
            result.append(s)
    return tuple(result)


def _lanes_cross_rows(body: Body, buffers: frozenset[Buffer]) -> bool:
    """Whether some vector would take its elements of these buffers from far apart."""
    return any(
        lanes.is_far(slope(buffer.offset(index), s.var), buffer.dtype.itemsize)
        for s in ir.walk(body)
        if isinstance(s, For) and s.lanes > 1
        for buffer, index, *_ in s.accesses
        if buffer in buffers and index
    )


def _turned_copy(buffer: Buffer) -> tuple[Buffer, Body]:
    order = memory_order(buffer)[::-1]
    other = nodes.temporary(buffer.dtype, buffer.shape, order)
    copying = copy_elements(lambda at: (buffer, at), lambda at: (other, at), buffer.shape, order)
    return other, (Alloc(other), *copying)


def _transposed(loop: For, buffer: Buffer) -> tuple[Body, For, Body]:
    order, (other, entering) = memory_order(buffer), _turned_copy(buffer)
    old, new = (lambda at: (buffer, at)), (lambda at: (other, at))
    leaving = copy_elements(new, old, buffer.shape, order) if buffer in loop.written else ()
    return (
        entering,
        replace(loop, body=Substitution(buffers={buffer: new}).body(loop.body)),
        leaving,
    )


def _walked_by_column(loop: For) -> set[Buffer]:
    found = set()
    for inner in (s for s in ir.walk(loop.body) if isinstance(s, For)):
        for buffer, index, *_ in inner.accesses:
            if index and len(index) == 2 and buffer in loop.buffers and buffer.table is None:
                is_long = (
                    cost.trips(inner) > SHORT_AXIS and min(map(cost.estimate, buffer.shape)) > 1
                )
                if is_long and _is_column(buffer, index, inner):
                    found.add(buffer)
    return found


def _is_column(buffer: Buffer, index: Shape, loop: For) -> bool:
    step = slope(buffer.offset(index), loop.var)
    return step is not None and cost.estimate(step) > 1
