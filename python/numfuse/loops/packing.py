"""Gives the lanes of an outer loop their own packed copy of what they read again and again.

Each lane's row or column of a shared matrix is scattered, or falls in few cache sets. Copied once,
it is contiguous across the lanes and stays in the first-level cache.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Alloc, Body, For, Program
from numfuse.loops.nests import SHORT_AXIS, copy_elements
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Substitution, can_stand_in

# Times that each element must be used, and the most bytes that all lanes' copies may take.
_MIN_REUSE, _MAX_BYTES = 6, 16 * 1024


def pack(program: Program, machine: Machine) -> Program:
    def visit(body: Body, divided: frozenset[Buffer]) -> Body:
        """A copy would span parts of the `divided` buffers that other trips of a loop own."""
        result = []
        for s in body:
            if isinstance(s, For) and s.lanes > 1 and s.has_loops:
                for buffer in sorted(s.buffers - divided, key=lambda b: b.serial):
                    s = _packed(program, s, buffer)
            elif For in s.kinds:
                inside = divided | s.written if isinstance(s, For) and s.independent else divided
                s = ir.map_bodies(s, functools.partial(visit, divided=inside))
            result.append(s)
        return tuple(result)

    return replace(program, body=visit(program.body, frozenset()))


def _packed(program: Program, loop: For, buffer: Buffer) -> For:
    """The loop with a copy of the part of its own row that each trip uses, if that pays."""
    uses = [a for a in loop.accesses if a.buffer is buffer]
    own = [a for a in loop.moving if a.buffer is buffer]
    row = dependence.rows(loop, own).get(buffer)
    if not row or buffer.table is not None:
        return loop
    axis, offset = row
    window = [_reach(loop, buffer, own, k) for k in range(len(buffer.shape)) if k != axis]
    starts, shape = tuple(start for start, _ in window), tuple(size for _, size in window)
    most = tuple(algebra.interval(size)[1] for size in shape)
    size, position = math.prod(most), loop.var.expr + offset
    if size <= SHORT_AXIS or size * buffer.dtype.itemsize * loop.lanes > _MAX_BYTES:
        return loop
    if max(_uses(loop.body, own), default=0) < _MIN_REUSE * size:
        return loop
    # Under a guard, a trip's row need not exist.
    if not (
        algebra.nonnegative(position) and algebra.nonnegative(buffer.shape[axis] - 1 - position)
    ):
        return loop
    pairs = dependence.clashes(program, own, [a for a in uses if a not in own])
    if not all(not b.writes and dependence.disjoint(a, b, loop.bound) for a, b in pairs):
        return loop
    if not can_stand_in(program, loop, buffer):
        return loop
    copy = nodes.temporary(buffer.dtype, most)

    def shared(at: Shape) -> tuple[Buffer, Shape]:
        at = tuple(i + start for i, start in zip(at, starts, strict=True))
        return buffer, (*at[:axis], position, *at[axis:])

    def moved(at: Shape) -> tuple[Buffer, Shape]:
        if loop.var not in nodes.leaves_of(at):
            return buffer, at
        return copy, tuple(
            i - start for i, start in zip(at[:axis] + at[axis + 1 :], starts, strict=True)
        )

    def private(at: Shape) -> tuple[Buffer, Shape]:
        return copy, at

    order, body = range(len(shape)), Substitution(buffers={buffer: moved}).body(loop.body)
    back = copy_elements(private, shared, shape, order) if buffer in loop.written else ()
    return replace(
        loop, body=(Alloc(copy), *copy_elements(shared, private, shape, order), *body, *back)
    )


def _reach(loop: For, buffer: Buffer, uses: Sequence[Access], axis: int) -> tuple[Index, Index]:
    """The start and the length of a stretch of the axis that holds all these accesses."""
    places, inner = [a.index[axis] for a in uses if a.index], loop.bound
    lows, highs = (dependence.extremes(places, inner, top) for top in (False, True))
    if lows is None or highs is None:
        return 0, buffer.shape[axis]
    low = algebra.maximum(functools.reduce(algebra.minimum, lows), 0)
    end = algebra.minimum(functools.reduce(algebra.maximum, highs) + 1, buffer.shape[axis])
    is_shorter = algebra.interval(end - low)[1] < algebra.interval(buffer.shape[axis])[1]
    return (low, end - low) if is_shorter else (0, buffer.shape[axis])


def _uses(body: Body, own: Sequence[Access], around: tuple[For, ...] = ()) -> Iterator[int]:
    """For each statement that makes one of these accesses, how often it runs."""
    for s in body:
        if not s.bodies() and any(a in own for a in s.accesses):
            yield math.prod(map(cost.trips, around))
        for arm in s.bodies():
            yield from _uses(arm, own, (*around, s) if isinstance(s, For) else around)
