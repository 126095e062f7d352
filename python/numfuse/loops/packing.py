"""Gives the lanes of an outer loop their own packed copy of what they read again and again.

Each lane's row or column of a shared matrix is scattered, or falls in few cache sets. Copied once,
it is contiguous across the lanes and stays in the first-level cache.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Program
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
            if isinstance(s, For) and s.lanes > 1 and any(For in t.kinds for t in s.body):
                for buffer, row in dependence.rows(s).items():
                    if buffer not in divided and _is_worth_packing(s, buffer, *row):
                        s = _packed(s, buffer, *row) if can_stand_in(program, s, buffer) else s
            elif For in s.kinds:
                inside = divided | s.written if isinstance(s, For) and s.independent else divided
                s = ir.map_bodies(s, functools.partial(visit, divided=inside))
            result.append(s)
        return tuple(result)

    return replace(program, body=visit(program.body, frozenset()))


def _is_worth_packing(loop: For, buffer: Buffer, axis: int, offset: algebra.Index) -> bool:
    size = algebra.product(n for k, n in enumerate(buffer.shape) if k != axis)
    if not isinstance(size, int) or size <= SHORT_AXIS or buffer.table is not None:
        return False
    # Under a guard, a trip's row need not exist.
    row = loop.var.expr + offset
    if not (algebra.nonnegative(row) and algebra.nonnegative(buffer.shape[axis] - 1 - row)):
        return False
    fits = size * buffer.dtype.itemsize * loop.lanes <= _MAX_BYTES
    return fits and max(_uses(loop.body, buffer), default=0) >= _MIN_REUSE * size


def _uses(body: Body, buffer: Buffer, around: tuple[For, ...] = ()) -> Iterator[int]:
    """For each statement that touches the buffer, how often it runs."""
    for s in body:
        if buffer in s.buffers and not s.bodies():
            yield math.prod(map(cost.trips, around))
        for arm in s.bodies():
            yield from _uses(arm, buffer, (*around, s) if isinstance(s, For) else around)


def _packed(loop: For, buffer: Buffer, axis: int, offset: algebra.Index) -> For:
    own = nodes.temporary(buffer.dtype, buffer.shape[:axis] + buffer.shape[axis + 1 :])

    def shared(at: Shape) -> tuple[Buffer, Shape]:
        return buffer, (*at[:axis], loop.var.expr + offset, *at[axis:])

    def private(at: Shape) -> tuple[Buffer, Shape]:
        return own, at

    order = range(len(own.shape))
    moved = Substitution(buffers={buffer: lambda at: (own, at[:axis] + at[axis + 1 :])})
    back = copy_elements(private, shared, own.shape, order) if buffer in loop.written else ()
    there = copy_elements(shared, private, own.shape, order)
    return replace(loop, body=(Alloc(own), *there, *moved.body(loop.body), *back))
