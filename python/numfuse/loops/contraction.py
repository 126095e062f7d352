"""Shrinks a temporary array to the part that one trip of a loop uses: a row, or one number."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, If, Program, Statement
from numfuse.loops.nests import memory_order
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, can_copy


def contract(program: Program, machine: Machine) -> Program:
    return replace(program, body=contract_body(program.body))


def contract_body(body: Body) -> Body:
    declared = {s.buffer: s for s in body if isinstance(s, Alloc)}
    users: dict[Buffer, list[Statement]] = defaultdict(list)
    for statement in body:
        for buffer in statement.buffers & declared.keys():
            users[buffer].append(statement)
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Alloc):
            continue
        # Each buffer is declared just before its first use, which keeps peak memory low.
        first_used = [b for b in statement.buffers if b in users and users[b][0] is statement]
        own = [buffer for buffer in first_used if len(users[buffer]) == 1]
        statement, sunk = _sink(statement, sorted(own, key=lambda buffer: buffer.serial))
        result += (declared[b] for b in sorted(first_used, key=lambda b: b.serial) if b not in sunk)
        result.append(ir.map_bodies(statement, contract_body))
    return tuple(result)


def _sink(statement: Statement, buffers: list[Buffer]) -> tuple[Statement, set[Buffer]]:
    """Declares inside `statement` those of its own buffers that can be."""
    if not buffers:
        return statement, set()
    if isinstance(statement, If) and not statement.otherwise:
        sunk = [buffer for buffer in buffers if buffer not in statement.condition.buffers]
        return replace(statement, then=(*map(Alloc, sunk), *statement.then)), set(sunk)
    if not isinstance(statement, For) or not can_copy(statement):
        return statement, set()
    smaller = {b: found for b in buffers if (found := _contracted(statement, b))}
    if not smaller:
        return statement, set()
    body = Substitution(buffers={b: found[1] for b, found in smaller.items()}).body(statement.body)
    allocs = (Alloc(found[0]) for found in smaller.values())
    return replace(statement, body=(*allocs, *body)), set(smaller)


def _contracted(loop: For, buffer: Buffer) -> tuple[Buffer, Relocation] | None:
    accesses = [access for access in loop.accesses if access.buffer is buffer]
    if not all(a.index for a in accesses):
        return None
    if not all(dependence.same_trip_only(accesses[0], a, loop.var, loop.bound) for a in accesses):
        return None
    inner = loop.bound - {loop.var}
    columns = [set(column) for column in zip(*(a.index or () for a in accesses), strict=True)]
    fixed = [len(c) == 1 and inner.isdisjoint(algebra.leaves(*c)) for c in columns]
    moving = nodes.leaves_of(
        e for c, is_fixed in zip(columns, fixed, strict=True) if is_fixed for e in c
    )
    if loop.var not in moving:
        return None
    kept = [axis for axis, is_fixed in enumerate(fixed) if not is_fixed]
    order = [kept.index(axis) for axis in memory_order(buffer) if axis in kept]
    smaller = nodes.temporary(buffer.dtype, [buffer.shape[axis] for axis in kept], order)

    def relocate(index: Shape) -> tuple[Buffer, Shape]:
        return smaller, tuple(index[axis] for axis in kept)

    return smaller, relocate
