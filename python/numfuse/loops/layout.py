"""Gives a loop a transposed copy of a matrix whose columns it walks again and again."""

from __future__ import annotations

from dataclasses import replace

from numfuse.loops import cost, ir, lanes, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Program, Statement
from numfuse.loops.nests import SHORT_AXIS, copy_elements, memory_order, slope
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Substitution, can_copy, can_stand_in

# Instructions to transpose one element, and the share of the estimate that must be saved.
_COPY_COST, _REQUIRED_GAIN = 4, 0.15
# Instructions that the loop must run for each element of the matrix to be worth a look.
_MIN_REUSE = 16


def transpose(program: Program, machine: Machine) -> Program:
    def visit(body: Body) -> Body:
        result: list[Statement] = []
        for s in body:
            if isinstance(s, For):
                result += _best(program, machine, s) if can_copy(s) else [s]
            else:
                result.append(ir.map_bodies(s, visit))
        return tuple(result)

    return replace(program, body=visit(program.body))


def _best(program: Program, machine: Machine, loop: For) -> Body:
    before: Body = ()
    after: Body = ()
    spent = None
    # One matrix may gain only after another has been turned, so each gets a second chance.
    candidates = sorted(_walked_by_column(loop), key=lambda b: b.serial)
    for k, buffer in enumerate(candidates + candidates[:-1]):
        if buffer not in loop.buffers or (k >= len(candidates) and not before):
            continue
        size = cost.estimate(buffer.size)
        if not can_stand_in(program, loop, buffer):
            continue
        if cost.estimate(cost.work(machine, loop)) < _MIN_REUSE * size:
            continue
        entering, candidate, leaving = _transposed(loop, buffer)
        spent = spent or lanes.best_schedule(machine, (loop,))[0]
        estimate, scheduled = lanes.best_schedule(machine, (candidate,))
        if _lanes_cross_rows(scheduled, candidate.buffers - loop.buffers):
            continue
        if estimate + size * _COPY_COST * (1 + bool(leaving)) < spent * (1 - _REQUIRED_GAIN):
            before, loop, after, spent = before + entering, candidate, after + leaving, estimate
    return (*before, loop, *after)


def _lanes_cross_rows(body: Body, buffers: frozenset[Buffer]) -> bool:
    """Whether some vector would take its elements of these buffers from far apart."""
    return any(
        lanes.is_far(slope(buffer.offset(index), s.var), buffer.dtype.itemsize)
        for s in ir.walk(body)
        if isinstance(s, For) and s.lanes > 1
        for buffer, index, *_ in s.accesses
        if buffer in buffers and index
    )


def _transposed(loop: For, buffer: Buffer) -> tuple[Body, For, Body]:
    order = memory_order(buffer)
    other = nodes.temporary(buffer.dtype, buffer.shape, order[::-1])
    old, new = (lambda at: (buffer, at)), (lambda at: (other, at))
    entering = Alloc(other), *copy_elements(old, new, buffer.shape, order[::-1])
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
                step = slope(buffer.offset(index), inner.var)
                is_long = (
                    cost.trips(inner) > SHORT_AXIS and min(map(cost.estimate, buffer.shape)) > 1
                )
                if is_long and step is not None and cost.estimate(step) > 1:
                    found.add(buffer)
    return found
