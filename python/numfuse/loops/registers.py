"""Keeps in variables the elements that a loop would otherwise pass through memory."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import when_not_empty
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, can_copy

# Trips back over which a recurrence is carried in variables.
_MAX_LAG = 4


def promote(program: Program, machine: Machine) -> Program:
    return replace(program, body=promote_body(program, program.body))


def promote_body(program: Program, body: Body) -> Body:
    return _forward(program, ir.map_loops(body, lambda loop: _promoted(program, loop)))


def _moved(variables: dict[tuple[Buffer, Shape], Buffer]) -> Substitution:
    def relocation(buffer: Buffer) -> Relocation:
        return lambda at: (variables[buffer, at], ()) if (buffer, at) in variables else (buffer, at)

    return Substitution(buffers={buffer: relocation(buffer) for buffer, _ in variables})


def _in_bounds(buffer: Buffer, index: Shape) -> bool:
    pairs = zip(index, buffer.shape, strict=True)
    return all(algebra.nonnegative(i) and algebra.nonnegative(n - 1 - i) for i, n in pairs)


def _promoted(program: Program, loop: For) -> Body:
    if loop.independent or not loop.counted or not can_copy(loop):
        return (loop,)
    assert loop.extent is not None
    before: list[Statement] = []
    after: list[Statement] = []
    for write in loop.accesses:
        if write.writes and not write.combiner and write.index and write in loop.accesses:
            if loop.bound.isdisjoint(nodes.leaves_of(write.index)):
                loop = _held(program, loop, write, before, after)
            else:
                loop = _carried(program, loop, write, before)
    assert loop.extent is not None
    return when_not_empty(loop.extent, (*before, loop, *after)) if before else (loop,)


def _held(
    program: Program, loop: For, write: Access, before: list[Statement], after: list[Statement]
) -> For:
    """An element that every trip updates is written back once, at the end."""
    assert write.index is not None
    element = write.buffer, write.index
    if not loop.kinds.isdisjoint((ir.Check, ir.Call)) or not _in_bounds(*element):
        return loop
    pairs = dependence.clashes(program, [write], loop.accesses)
    if not all(b[:2] == element or dependence.disjoint(a, b, loop.bound) for a, b in pairs):
        return loop
    variable = nodes.temporary(write.buffer.dtype)
    before += Alloc(variable), Store(variable, (), nodes.load(*element))
    after.append(Store(*element, nodes.load(variable)))
    return replace(loop, body=_moved({element: variable}).body(loop.body))


def _carried(program: Program, loop: For, write: Access, before: list[Statement]) -> For:
    """What one trip writes and the next ones read, as in `x[i] = f(x[i - 1])`."""
    buffer, index = write.buffer, write.index
    assert index is not None
    if not dependence.same_trip_only(write, write, loop.var, loop.bound):
        return loop
    if not (loop.bound - {loop.var}).isdisjoint(nodes.leaves_of(index)):
        return loop

    def at(trip: algebra.Index) -> Shape:
        return Substitution({loop.var: trip}).indices(index)

    lagging = [at(loop.var.expr - lag) for lag in range(_MAX_LAG + 1)]
    read = [
        lag
        for lag, earlier in enumerate(lagging)
        if Access(buffer, earlier, False) in loop.accesses
    ]
    depth = max(read, default=0)
    others = (a for a in loop.accesses if a.writes and a != write)
    if not depth or any(True for _ in dependence.clashes(program, others, [write])):
        return loop
    if not (_in_bounds(buffer, index) and _in_bounds(buffer, lagging[depth])):
        return loop
    variables = [nodes.temporary(buffer.dtype) for _ in range(depth + 1)]
    for lag in range(1, depth + 1):
        before += Alloc(variables[lag]), Store(variables[lag], (), nodes.load(buffer, at(-lag)))
    body = _moved({(buffer, lagging[lag]): variables[lag] for lag in range(1, depth + 1)}).body(
        loop.body
    )
    current = variables[0]
    start: list[Statement] = [Alloc(current)]
    if not any(isinstance(s, Store) and (s.buffer, s.index) == (buffer, index) for s in body):
        start.append(Store(current, (), nodes.load(buffer, index)))
    shifts = [
        Store(variables[lag], (), nodes.load(variables[lag - 1])) for lag in range(depth, 0, -1)
    ]
    return replace(loop, body=(*start, *_also_into(body, (buffer, index), current), *shifts))


def _also_into(body: Body, element: tuple[Buffer, Shape], variable: Buffer) -> Body:
    result: list[Statement] = []
    for s in body:
        if isinstance(s, Store) and (s.buffer, s.index) == element:
            result += Store(variable, (), s.value), replace(s, value=nodes.load(variable))
        else:
            result.append(ir.map_bodies(s, lambda inner: _also_into(inner, element, variable)))
    return tuple(result)


def _forward(program: Program, body: Body) -> Body:
    """Sends to a variable each store that is overwritten before anything else can see it."""
    result = [ir.map_bodies(s, lambda inner: _forward(program, inner)) for s in body]
    stores: dict[tuple[Buffer, Shape], list[int]] = defaultdict(list)
    for position, s in enumerate(result):
        if isinstance(s, Store) and s.index and not s.combiner:
            stores[s.buffer, s.index].append(position)
    declarations: list[Statement] = []
    for element, positions in stores.items():
        for first, second in zip(positions, positions[1:], strict=False):
            between = result[first + 1 : second + 1]
            if not all(isinstance(s, Store | Alloc | ir.Let) for s in between):
                continue
            accesses = [a for s in between for a in s.accesses]
            pairs = dependence.clashes(program, [Access(*element, True)], accesses)
            if not all(
                (b[:2] == element and not b.combiner) or dependence.disjoint(a, b) for a, b in pairs
            ):
                continue
            variable = nodes.temporary(element[0].dtype)
            declarations.append(Alloc(variable))
            moved = _moved({element: variable})
            early, late = result[first], result[second]
            assert isinstance(early, Store) and isinstance(late, Store)
            result[first] = Store(variable, (), early.value)
            for k in range(first + 1, second):
                s = result[k]
                result[k] = (
                    replace(s, value=moved.node(s.value)) if isinstance(s, Store | ir.Let) else s
                )
            result[second] = replace(late, value=moved.node(late.value))
    return (*declarations, *result)
