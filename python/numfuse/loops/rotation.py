"""Lets the arrays of a time loop take turns in a few places, where the loop would copy them.

In place, `u[1:-1] = f(u[:-2], u[2:])` must finish reading before it writes, so each step goes
through a temporary and copies it back; `old = u.copy()` and `prev[:] = u` copy openly. Reading one
place and writing another needs neither. The places are the compiler's own, so their rows are also
aligned to cache lines.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64
from numfuse.loops import cost, ir, moves, nodes
from numfuse.loops.boxes import Box, box_of, rim
from numfuse.loops.cost import CACHE_LINE, Machine
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.moves import Move
from numfuse.loops.nests import ceil_divide, copy_elements, memory_order, when_not_empty
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, can_copy, can_stand_in

# Steps that repay copying the array in and out, and elements below which it sits in registers.
_MIN_STEPS, _MIN_SIZE = 6, 64
# Rows whose length is a multiple of this would compete for the same cache sets.
_CONFLICT_BYTES = 1024


def rotate(program: Program, machine: Machine) -> Program:
    def visit(loop: For) -> Body:
        if loop.independent or not can_copy(loop) or cost.trips(loop) < _MIN_STEPS:
            return (loop,)
        before: Body = ()
        after: Body = ()
        for buffer in sorted(loop.written, key=lambda b: b.serial):
            if buffer in loop.written and (rotation := _rotation(program, loop, buffer)):
                entering, loop, leaving = rotation.parts()
                before, after = before + entering, after + leaving
        return (*before, loop, *after)

    return replace(program, body=ir.map_loops(program.body, visit))


def _rotation(program: Program, loop: For, buffer: Buffer) -> _Rotation | None:
    """The moves among `buffer` and the arrays that it is copied to or from."""
    if cost.estimate(buffer.size) < _MIN_SIZE:
        return None
    body, group = moves.with_snapshots(loop.body, buffer), {buffer}
    copies = [pair for pair in map(moves.whole_copy, body) if pair]
    for _ in copies:
        group.update(*(pair for pair in copies if not group.isdisjoint(pair)))
    # Without a stencil, fusion removes the copies, and the elements can stay in registers.
    olds = group & (loop.buffers | {target for target, _ in copies})
    reads = (Counter(a.buffer for a in s.accesses if a.buffer not in s.written) for s in body)
    if len(group) == 1 or not any(counts[b] > 1 for counts in reads for b in olds):
        return None
    allocs = {s.buffer: s for s in body if isinstance(s, Alloc) and s.buffer in group}
    bare = replace(loop, body=tuple(s for s in body if s not in allocs.values()))
    group = {b for b in group if b.table is None and can_stand_in(program, bare, b)}
    steps = moves.find(bare, group, allocs.keys())
    moved = {b for step in steps if isinstance(step, Move) for b in step[:2]}
    if buffer not in moved:
        return None
    kept = [alloc for b, alloc in allocs.items() if b not in moved]
    return _Rotation(loop, [*kept, *steps], buffer, moved, moved - allocs.keys())


class _Rotation:
    """A place is named after the array that has it when a trip begins."""

    def __init__(
        self,
        loop: For,
        steps: Sequence[Statement | Move],
        model: Buffer,
        arrays: set[Buffer],
        lasting: set[Buffer],
    ) -> None:
        self.loop, self.steps, self.shape, self.order = (
            loop,
            steps,
            model.shape,
            memory_order(model),
        )
        self.arrays = sorted(arrays, key=lambda b: b.serial)
        self.lasting = [b for b in self.arrays if b in lasting]
        self.moves = [step for step in steps if isinstance(step, Move)]
        writers = [s for s in steps if not isinstance(s, Move) and s.written & arrays]
        boxes = [box_of(s) for s in writers]
        self.still = self._still_rim(boxes)
        start = max(filter(None, boxes), key=_elements, default=None)
        self.shifts, padded = _padding(model, start.start if start else (0,) * len(self.shape))
        self.homes: dict[Buffer, tuple[Buffer, int]] = {}  # For each place: its ring and its turn.
        for cycle in self._cycles():
            order = 0, *(axis + 1 for axis in self.order)
            ring = nodes.temporary(model.dtype, (len(cycle), *padded), order)
            self.homes.update((place, (ring, turn)) for turn, place in enumerate(cycle))

    def _still_rim(self, boxes: Sequence[Box | None]) -> Box | None:
        """The one box that is ever stored, if the rim around it need be copied only at first."""
        refills = [move.refill for move in self.moves if move.refill]
        if len(self.lasting) > 1 or not refills or not all(boxes):
            return None
        stored = {(box.store.buffer, box.start, box.shape) for box in (*boxes, *refills) if box}
        if stored != {(self.lasting[0], *refills[0][1:])}:
            return None
        is_fixed = self.loop.bound.isdisjoint(nodes.leaves_of(refills[0].start + refills[0].shape))
        return refills[0] if is_fixed else None

    def _cycles(self) -> Iterator[list[Buffer]]:
        places = {b: b for b in self.arrays}
        for target, source, *_ in self.moves:
            places[target], places[source] = places[source], places[target]
        while places:
            cycle = [next(iter(places))]
            while (following := places.pop(cycle[-1])) is not cycle[0]:
                cycle.append(following)
            yield cycle

    def _element(self, place: Buffer, trip: Index, index: Shape) -> tuple[Buffer, Shape]:
        ring, turn = self.homes[place]
        shifted = (e + shift for e, shift in zip(index, self.shifts, strict=True))
        return ring, (algebra.modulo(trip + turn, ring.shape[0]), *shifted)

    def _at(self, place: Buffer, trip: Index) -> Relocation:
        return partial(self._element, place, trip)

    def _copy(self, source: Relocation, target: Relocation, *parts: tuple[Shape, Shape]) -> Body:
        """Copies each part, which is a start and a shape."""

        def within(place: Relocation, start: Shape) -> Relocation:
            return lambda at: place(tuple(i + e for i, e in zip(at, start, strict=True)))

        return tuple(
            s
            for start, shape in parts
            for s in copy_elements(within(source, start), within(target, start), shape, self.order)
        )

    def parts(self) -> tuple[Body, For, Body]:
        """What comes before the loop, the loop, and what comes after it."""
        loop, trip, places = self.loop, self.loop.var.expr, {b: b for b in self.arrays}
        body: list[Statement] = []
        for step in self.steps:
            if not isinstance(step, Move):
                moved = {b: self._at(place, trip) for b, place in places.items()}
                body += Substitution(buffers=moved).statement(step)
                continue
            old, new = places[step.source], places[step.target]
            places[step.target], places[step.source] = old, new
            if step.refill and not self.still:
                slabs = rim(self.shape, step.refill, self.order)
                body += self._copy(self._at(old, trip), self._at(new, trip), *slabs)

        everything = (0,) * len(self.shape), self.shape
        entering: list[Statement] = [*map(Alloc, dict.fromkeys(r for r, _ in self.homes.values()))]
        for b in self.lasting:
            entering += self._copy(_itself(b), self._at(b, 0), everything)
        for b in self.arrays:
            if self.still and b not in self.lasting:
                slabs = rim(self.shape, self.still, self.order)
                entering += self._copy(_itself(self.lasting[0]), self._at(b, 0), *slabs)
        leaving: list[Statement] = []
        if loop.counted and loop.extent is not None:
            trips = algebra.maximum(loop.extent, 0)
        else:
            variable, symbol = nodes.temporary(INT64), algebra.Symbol(None, 0, 2**62)
            entering += Alloc(variable), Store(variable, (), nodes.index(0))
            body.insert(0, Store(variable, (), nodes.index(trip + 1)))
            trips = symbol.expr
            leaving.append(ir.Let(symbol, nodes.load(variable)))
        for b in self.lasting:
            leaving += self._copy(self._at(b, trips), _itself(b), everything)
        for target, source, refill, in_next_trip in self.moves:
            if refill and in_next_trip:
                inside = self._copy(self._at(target, trips), _itself(source), refill[1:])
                leaving += when_not_empty(trips, inside)
        return tuple(entering), replace(loop, body=tuple(body)), tuple(leaving)


def _itself(buffer: Buffer) -> Relocation:
    return lambda at: (buffer, at)


def _elements(box: Box) -> int:
    return cost.estimate(algebra.product(box.shape))


def _padding(buffer: Buffer, start: Shape) -> tuple[list[int], list[Index]]:
    """Offsets and a shape with which element `start` of each row begins a cache line."""
    axis, line = memory_order(buffer)[-1], max(CACHE_LINE // buffer.dtype.itemsize, 1)
    shifts, padded = [0] * len(buffer.shape), list(buffer.shape)
    if isinstance(first := start[axis], int):
        shifts[axis] = -first % line
    row = ceil_divide(padded[axis] + shifts[axis], line) * line
    conflicts = isinstance(row, int) and row * buffer.dtype.itemsize % _CONFLICT_BYTES == 0
    padded[axis] = row + line * conflicts
    return shifts, padded
