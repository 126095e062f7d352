"""Cuts a loop after the one trip that changes an element which all trips read.

In `for j: d[i, j] = min(d[i, j], d[i, k] + d[k, j])`, only trip `k` can change `d[i, k]`. The trips
up to it read the old value and the rest read the new one, so within each part they are independent.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Access, Alloc, Body, For, Program, Store
from numfuse.loops.nests import named, when_not_empty
from numfuse.loops.rewriting import Replacement, part_of

# Trips from which two loops in lanes beat one without (estimate).
_MIN_TRIPS = 24


def split_at_pivots(program: Program, machine: Machine) -> Program:
    """Expects independent loops to be marked."""

    def visit(loop: For) -> Body:
        is_candidate = loop.counted and not loop.independent and cost.trips(loop) >= _MIN_TRIPS
        if not (is_candidate and is_movable(loop)) or loop.has_loops:
            return (loop,)
        return _in_two_parts(program, loop) or (loop,)

    return replace(program, body=ir.map_loops(program.body, visit))


def _in_two_parts(program: Program, loop: For) -> Body:
    assert loop.extent is not None
    writes = [a for a in loop.accesses if a.writes]
    fixed = (a for a in loop.accesses if a.index and not a.writes)
    fixed = (a for a in fixed if loop.bound.isdisjoint(nodes.leaves_of(a.index or ())))
    pairs = dependence.clashes(program, fixed, writes)
    meeting = [(a, b) for a, b in pairs if not dependence.disjoint(a, b, loop.bound)]
    if len(meeting) != 1 or (trip := _meeting_trip(loop, *meeting[0])) is None:
        return ()
    read, _ = meeting[0]
    element = nodes.load(read.buffer, read.index or ())
    # Every trip must read the element, and none may do so once it has written.
    first_write = next(k for k, s in enumerate(loop.body) if read.buffer in s.written)
    early, late = loop.body[: first_write + 1], loop.body[first_write + 1 :]
    late += tuple(ir.walk(early[-1:]))[2:]  # Past the first statement of a branch.
    if element not in nodes.loads(cost.operands_in(early)) or any(read in s.accesses for s in late):
        return ()
    variable, part = nodes.temporary(element.dtype), ir.loop_variable(2)
    steady = replace(loop, body=Replacement({element: nodes.load(variable)}).body(loop.body))
    if not dependence.trips_are_independent(program, steady):
        return ()
    trips = algebra.maximum(loop.extent, 0)
    cut = algebra.maximum(algebra.minimum(trip + 1, trips), 0)
    first, name_first = named(part.expr * cut, 0)
    count, name_count = named(algebra.minimum(cut + part.expr * trips, trips) - first, 0)
    inner = replace(part_of(steady, first, count), independent=True)
    body = when_not_empty(count, (Alloc(variable), Store(variable, (), element), inner))
    return (For(part, 2, (*name_first, *name_count, *body), location=loop.location),)


def _meeting_trip(loop: For, read: Access, write: Access) -> Index | None:
    """The only trip on which `write` can touch the element that `read` names."""
    for fixed, moving in dependence.coordinates(read, write):
        line = algebra.split_linear(moving, loop.var)
        if line and line[0] in (1, -1) and loop.bound.isdisjoint(algebra.leaves(line[1])):
            return (fixed - line[1]) * line[0]
    return None
