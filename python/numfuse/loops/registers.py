"""Keeps in variables the elements that a loop would otherwise pass through memory."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import SHORT_AXIS, when_not_empty
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, can_copy
from numfuse.loops.variables import accumulating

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


def _exists(loop: For, buffer: Buffer, index: Shape) -> bool:
    """Whether the element can be read on every trip: it is anyway, or it is provably in range."""
    plain = (s for s in loop.body if not s.bodies() and ir.Check not in loop.kinds)
    if any(access[:2] == (buffer, index) for s in plain for access in s.accesses):
        return True
    return buffer.surely_has(index)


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
    if after:  # A held element may turn out to be a reduction, as in `t[i] = max(t[i], ...)`.
        reduced = replace(loop, body=accumulating(loop.body))
        if dependence.trips_are_independent(program, reduced):
            loop = replace(reduced, independent=True)
    assert loop.extent is not None
    return when_not_empty(loop.extent, (*before, loop, *after)) if before else (loop,)


def _held(
    program: Program, loop: For, write: Access, before: list[Statement], after: list[Statement]
) -> For:
    """An element that every trip updates is written back once, at the end."""
    assert write.index is not None
    element = write.buffer, write.index
    is_seen_early = ir.Check in loop.kinds and program.is_visible(write.buffer)
    if is_seen_early or ir.Call in loop.kinds or not _exists(loop, *element):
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
    carried = [Access(buffer, earlier, True) for earlier in lagging[: depth + 1]]
    pairs = dependence.clashes(program, others, carried)
    if not depth or not all(dependence.disjoint(a, b, loop.bound) for a, b in pairs):
        return loop
    if not (_exists(loop, buffer, index) and _exists(loop, buffer, lagging[depth])):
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


def gather_accumulations(program: Program, machine: Machine) -> Program:
    """Lets the accumulations that one trip makes in an element of its own meet in a variable."""

    def visit(loop: For) -> list[For]:
        counts = Counter(
            (s.buffer, s.index) for s in loop.body if isinstance(s, Store) and s.combiner
        )
        own = [e for e, n in counts.items() if n > 1 and loop.var in nodes.leaves_of(e[1])]
        if loop.lanes == 1 or not own:
            return [loop]
        shared = dependence.accumulated(loop)  # A variable would lose what other lanes add.
        reloads = (
            Store(buffer, index, nodes.load(buffer, index))
            for buffer, index in own
            if buffer not in shared and loop.bound & nodes.leaves_of(index) == {loop.var}
        )
        return [replace(loop, body=_forward(program, (*reloads, *loop.body)))]

    return replace(program, body=ir.map_loops(program.body, visit))


def _forward(program: Program, body: Body) -> Body:
    """Keeps an element that is stored several times in a variable, and stores it once."""
    inner = [ir.map_bodies(s, lambda arm: _forward(program, arm)) for s in body]
    result: list[Statement] = []
    for straight, group in itertools.groupby(
        inner, lambda s: isinstance(s, Store | Alloc | ir.Let)
    ):
        run = list(group)
        result += _stored_once(program, run) if straight else run
    return tuple(result)


def _stored_once(program: Program, run: list[Statement]) -> list[Statement]:
    stores: dict[tuple[Buffer, Shape], list[Store]] = defaultdict(list)
    users: dict[Buffer, list[int]] = defaultdict(list)
    positions = {s: k for k, s in enumerate(run)}
    for k, s in enumerate(run):
        for buffer in s.buffers:
            users[buffer].append(k)
        if isinstance(s, Store) and s.index:
            stores[s.buffer, s.index].append(s)
    variables: dict[int, dict[tuple[Buffer, Shape], Buffer]] = defaultdict(dict)
    before: dict[int, list[Statement]] = defaultdict(list)
    after: dict[int, list[Statement]] = defaultdict(list)
    for element, (start, *others) in stores.items():
        if not others or start.combiner or _is_variable(*element):
            continue
        first, last = positions[start], positions[others[-1]]
        aliases = (b for b in users if program.may_alias(b, element[0]))
        between = {k for buffer in aliases for k in users[buffer] if first < k <= last}
        accesses = [a for k in between for a in run[k].accesses]
        pairs = dependence.clashes(program, [Access(*element, True)], accesses)
        if all(b[:2] == element or dependence.disjoint(a, b) for a, b in pairs):
            variable = nodes.temporary(element[0].dtype)
            before[first].append(Alloc(variable))
            after[last].append(Store(*element, nodes.load(variable), location=start.location))
            for k in (first, *between):
                variables[k][element] = variable
    result: list[Statement] = []
    for k, s in enumerate(run):
        if before[k]:
            # The first store still reads the element from memory.
            assert isinstance(s, Store)
            variable = variables[k].pop((s.buffer, s.index))
            s = Store(variable, (), s.value)
        if isinstance(s, ir.Let):
            s = replace(s, value=_moved(variables[k]).node(s.value))
        elif variables[k]:
            (s,) = _moved(variables[k]).statement(s)
        result += (*before[k], s, *after[k])
    return result


def _is_variable(buffer: Buffer, index: Shape) -> bool:
    """Whether LLVM is likely to turn the element into a variable by itself."""
    is_small = buffer.ref is None and isinstance(buffer.size, int) and buffer.size <= SHORT_AXIS
    return is_small and not nodes.leaves_of(index)
