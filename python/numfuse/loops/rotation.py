"""Lets a time loop alternate between two copies of an array that it updates from its neighbours.

In place, `u[1:-1] = f(u[:-2], u[2:])` must finish reading before it writes, so each step goes
through a temporary and copies it back. Reading one copy and writing the other needs neither. The
copies are the compiler's own, so their rows are also aligned to cache lines.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64
from numfuse.loops import cost, ir, nodes
from numfuse.loops.boxes import Box, box_of, rim
from numfuse.loops.cost import CACHE_LINE, Machine
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import ceil_divide, copy_elements, memory_order
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Substitution, can_copy, can_stand_in

# Steps that repay copying the array in and out, and elements below which it sits in registers.
_MIN_STEPS, _MIN_SIZE = 6, 64
# Rows whose length is a multiple of this would compete for the same cache sets.
_CONFLICT_BYTES = 1024


def rotate(program: Program, machine: Machine) -> Program:
    def visit(loop: For) -> Body:
        before: Body = ()
        after: Body = ()
        if not loop.independent and can_copy(loop) and cost.trips(loop) >= _MIN_STEPS:
            for buffer in sorted(loop.written, key=lambda b: b.serial):
                if updates := _updates(program, loop, buffer):
                    entering, loop, leaving = _rotated(loop, buffer, updates)
                    before, after = before + entering, after + leaving
        return (*before, loop, *after)

    return replace(program, body=ir.map_loops(program.body, visit))


def _updates(program: Program, loop: For, buffer: Buffer) -> dict[Statement, Box]:
    """The statements that write most of `buffer` from a temporary made of its neighbours."""
    if cost.estimate(buffer.size) < _MIN_SIZE or not can_stand_in(program, loop, buffer):
        return {}
    found = {}
    blocked: dict[Buffer, Shape] = {}  # Temporaries whose making reads several elements at a time.
    for statement in loop.body:
        box = box_of(statement)
        if box is None:
            continue
        sources = [a for a in statement.accesses if not a.writes]
        follows = any(blocked.get(a.buffer) == box.shape for a in sources)
        if box.store.buffer is buffer:
            if follows and box.is_most_of_array:
                found[statement], blocked = box, {}
        elif box.store.buffer not in loop.buffers:
            if follows or sum(a.buffer is buffer for a in sources) > 1:
                blocked[box.store.buffer] = box.store.buffer.shape
    return found


def _rotated(loop: For, buffer: Buffer, updates: dict[Statement, Box]) -> tuple[Body, For, Body]:
    first = next(iter(updates.values()))
    order = memory_order(buffer)
    line = max(CACHE_LINE // buffer.dtype.itemsize, 1)
    # The first element that is written in each row starts a cache line.
    shifts = [0] * len(buffer.shape)
    if isinstance(start := first.start[order[-1]], int):
        shifts[order[-1]] = -start % line
    padded = list(buffer.shape)
    row = ceil_divide(padded[order[-1]] + shifts[order[-1]], line) * line
    padded[order[-1]] = row + line * (
        isinstance(row, int) and row * buffer.dtype.itemsize % _CONFLICT_BYTES == 0
    )
    pair = nodes.temporary(buffer.dtype, (2, *padded), (0, *(axis + 1 for axis in order)))

    def element(side: Index, index: Shape) -> tuple[Buffer, Shape]:
        return pair, (side, *(e + shift for e, shift in zip(index, shifts, strict=True)))

    def on(side: Index) -> Substitution:
        return Substitution(buffers={buffer: lambda index: element(side, index)})

    def copy(source: Index | None, target: Index | None, start: Shape, shape: Shape) -> Body:
        def within(side: Index | None, index: Shape) -> tuple[Buffer, Shape]:
            index = tuple(i + offset for i, offset in zip(index, start, strict=True))
            return (buffer, index) if side is None else element(side, index)

        return copy_elements(partial(within, source), partial(within, target), shape, order)

    # What no step writes needs copying to the second side only once.
    writers = [s for s in loop.body if buffer in s.written]
    is_still = len(writers) == 1 and loop.bound.isdisjoint(
        nodes.leaves_of(first.start + first.shape)
    )
    side: Index = loop.var.expr * len(updates) % 2
    body: list[Statement] = []
    for statement in loop.body:
        if box := updates.get(statement):
            for slab in () if is_still else rim(buffer.shape, box, order):
                body += copy(side, 1 - side, *slab)
            target = element(1 - side, box.store.index)
            store = replace(
                box.store, buffer=pair, index=target[1], value=on(side).node(box.store.value)
            )
            body.append(_with_store(statement, store))
            side = 1 - side
        else:
            body += on(side).statement(statement)
    origin = (0,) * len(buffer.shape)
    entering = [Alloc(pair), *copy(None, 0, origin, buffer.shape)]
    for slab in rim(buffer.shape, first, order) if is_still else ():
        entering += copy(None, 1, *slab)
    if loop.counted and loop.extent is not None:
        last, leaving = algebra.maximum(loop.extent, 0) * len(updates) % 2, []
    else:
        variable, symbol = nodes.temporary(INT64), algebra.Symbol(None, 0, 1)
        entering += Alloc(variable), Store(variable, (), nodes.index(0))
        body.insert(0, Store(variable, (), nodes.index(side)))
        last, leaving = symbol.expr, [ir.Let(symbol, nodes.load(variable))]
    return (
        tuple(entering),
        replace(loop, body=tuple(body)),
        (*leaving, *copy(last, None, origin, buffer.shape)),
    )


def _with_store(nest: Statement, store: Store) -> Statement:
    return (
        replace(nest, body=(_with_store(nest.body[0], store),)) if isinstance(nest, For) else store
    )
