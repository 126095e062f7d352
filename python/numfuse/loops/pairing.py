"""Unrolls loops so that several trips read their operands together, ahead of their stores.

Where each lane walks its own row, its next 16 bytes are then one load or store, and a small
transposition sorts them into vectors. The backend does that for neighbouring elements.

Where data chooses the element to store, a processor that starts no load until it knows the
addresses of all earlier stores then waits once for several trips.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Alloc, Body, For, Program, Statement, Store
from numfuse.loops.lanes import Varying, neighbours_at_once
from numfuse.loops.nodes import Node
from numfuse.loops.rewriting import Replacement, in_groups

# Instructions that a body may unroll to, and the unrolled trips that repay a loop for the rest.
_MAX_CODE, _MIN_GROUPS = 260, 4
# Instructions in a body for each access up to which its accesses limit it (estimate).
_COST_PER_ACCESS = 24
# Trips of a scatter that read together; the trips and the instructions within which that pays.
_SCATTERED, _MIN_SCATTER, _MAX_SCATTER = 4, 128, 40


def pair(program: Program, machine: Machine) -> Program:
    def in_lanes(outer: For) -> list[For]:
        if outer.lanes == 1 or not outer.has_loops:
            return [outer]
        varying = Varying(outer)

        def visit(loop: For) -> Body:
            return _paired(program, machine, outer.lanes, varying, loop)

        return [replace(outer, body=ir.map_loops(outer.body, visit))]

    return replace(program, body=ir.map_loops(program.body, in_lanes))


def _paired(program: Program, machine: Machine, lanes: int, varying: Varying, loop: For) -> Body:
    if not loop.counted or varying.indices(loop.indices()):
        return (loop,)
    if not all(isinstance(s, Store | Alloc) for s in loop.body):
        return (loop,)
    groups = {
        a: n for a in loop.accesses if 1 < (n := neighbours_at_once(a, varying, loop)) <= lanes
    }
    copies, size = max(groups.values(), default=0), cost.straight_cost(machine, loop.body)
    if not groups or size > _COST_PER_ACCESS * len(groups) or copies * size > _MAX_CODE:
        return (loop,)
    if cost.trips(loop) < _MIN_GROUPS * copies:
        return (loop,)
    return _unrolled(program, loop, copies, set(groups))


def read_before_scattering(program: Program, machine: Machine) -> Program:
    def attempt(loop: For, around: tuple[For, ...]) -> Body:
        reads = _steady_reads(program, machine, loop)
        return _unrolled(program, loop, _SCATTERED, reads) if reads else ()

    return replace(program, body=ir.map_outside_lanes(program.body, attempt))


def _steady_reads(program: Program, machine: Machine, loop: For) -> set[Access]:
    """If the loop is a long, plain scatter: its walks over arrays that it does not change."""
    if not loop.counted or loop.threaded or cost.trips(loop) < _MIN_SCATTER:
        return set()
    if not all(isinstance(s, Store | Alloc | ir.Let) for s in loop.body):
        return set()
    named = loop.bound - {loop.var}
    chosen = [a for a in loop.accesses if named & nodes.leaves_of(a.index or ())]
    if not any(a.writes for a in chosen) or cost.straight_cost(machine, loop.body) > _MAX_SCATTER:
        return set()
    others = {a.buffer for a in chosen}
    return {
        a
        for a in loop.accesses
        if a.index
        and a.buffer not in others
        and not dependence.writes_any(program, loop, {a.buffer})
    }


def _unrolled(program: Program, loop: For, copies: int, paired: set[Access]) -> Body:
    def merge(trips: list[Body]) -> Body:
        return _grouped(program, [s for trip in trips for s in trip], paired)

    return in_groups(loop, copies, merge)


def _grouped(program: Program, body: list[Statement], paired: set[Access]) -> Body:
    """Reads the paired buffers first and writes them last, as far as that changes nothing."""
    buffers = {access.buffer for access in paired}

    def meets(access: Access, others: list[Statement]) -> bool:
        pairs = dependence.clashes(program, [access], (a for s in others for a in s.accesses))
        return not all(dependence.disjoint(a, b) for a, b in pairs)

    first: list[Statement] = []
    middle: list[Statement] = []
    last: list[Store] = []
    early: dict[Node, Node] = {}
    for k, s in enumerate(body):
        own = {}
        for node in nodes.loads(s.operands()):
            buffer, index = node.detail
            if buffer in buffers and not meets(Access(buffer, index, False), body[:k]):
                if node not in early:
                    early[node] = nodes.load(variable := nodes.temporary(node.dtype))
                    first += Alloc(variable), Store(variable, (), node)
                own[node] = early[node]
        (new,) = Replacement(own).statement(s)
        if isinstance(new, Store) and new.buffer in buffers and not new.combiner:
            if not meets(new.own_accesses()[0], body[k + 1 :]):
                variable = nodes.temporary(new.buffer.dtype)
                middle += Alloc(variable), Store(variable, (), new.value)
                last.append(replace(new, value=nodes.load(variable)))
                continue
        middle.append(new)
    return (*first, *middle, *sorted(last, key=lambda store: store.buffer.serial))
