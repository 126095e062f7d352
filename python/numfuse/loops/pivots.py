"""Takes each element through a block of steps at once, where every step updates a whole array.

In `for k: p = d[k]; for i: d[i] = f(d[i], p)`, the rows depend on each other only through the
pivots `p`. A rehearsal of a block of steps, on a copy of the few rows that it reads, gives those.
Each row can then run through the block alone. The same goes for the columns within a row, after
which an element stays in a register for all the steps.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Alloc, Body, For, Program
from numfuse.loops.nests import copy_elements, memory_order
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, at_trip, part_of

# Steps in a block. Their pivots should fit in the first-level cache.
_STEPS = 8
# Trips, of the steps and of the rows, from which the rehearsal costs little. An estimate.
_MIN_TRIPS = 64
# Instructions in a step that is light enough to be limited by memory. An estimate.
_MAX_SIZE = 24


def rehearse_pivots(program: Program, machine: Machine) -> Program:
    def attempt(loop: For) -> Body:
        if loop.independent or not loop.counted or cost.trips(loop) < _MIN_TRIPS:
            return ()
        if not (is_movable(loop) and _pivot(program, loop)):
            return ()
        if cost.code_size(machine, loop.body) > _MAX_SIZE:
            return ()
        assert loop.extent is not None
        extent = algebra.maximum(loop.extent, 0)
        blocks, left = extent // _STEPS, extent % _STEPS
        block = ir.loop_variable(blocks)
        body = _rehearsed(program, loop, block.expr * _STEPS)
        rest = () if left == 0 else (part_of(loop, blocks * _STEPS, left),)
        return For(block, blocks, body, location=loop.location), *rest

    return replace(program, body=ir.map_outermost(program.body, attempt))


def _pivot(program: Program, steps: For) -> tuple[Buffer, int, Index] | None:
    """The array that the last statement updates; and the axis and index where step 0 reads it."""
    *leading, rows = steps.body or (steps,)
    if not (isinstance(rows, For) and rows.independent and cost.trips(rows) >= _MIN_TRIPS):
        return None
    if len(rows.written) != 1 or rows.written != steps.written or rows.extent is None:
        return None
    (array,), own = rows.written, {s.buffer for s in leading if isinstance(s, Alloc)}
    if any(isinstance(s, ir.Let) or not s.written <= own for s in leading):
        return None
    if any(b.ref or not steps.bound.isdisjoint(nodes.leaves_of(b.shape)) for b in own):
        return None
    if any(b is not array and program.may_alias(b, array) for b in steps.buffers):
        return None
    axis, offset = dependence.rows(rows).get(array, (0, None))
    uses = (a.index for s in leading for a in s.accesses if a.buffer is array)
    reads = {index[axis] if index else None for index in uses}
    if offset != 0 or len(reads) != 1 or rows.extent != array.shape[axis]:
        return None
    (read,) = reads
    if read is None or not steps.bound.isdisjoint(algebra.leaves(read - steps.var.expr)):
        return None
    # All the rows that a block may read are copied, so they must exist.
    is_sure = any(array in s.buffers and not s.bodies() for s in leading)
    if not (is_sure or all(map(algebra.nonnegative, (read, rows.extent - 1 - read)))):
        return None
    return None if ir.RowProduct in steps.kinds else (array, axis, read - steps.var.expr)


def _rehearsed(program: Program, steps: For, first: Index) -> Body:
    """The rehearsal of the block of steps from `first` on, and then a loop over the rows."""
    found, (*leading, rows) = _pivot(program, steps), steps.body
    assert found and isinstance(rows, For)
    array, axis, offset = found
    # The copy has only the one index of an axis on which the steps use no other.
    uses = [access.index or () for access in steps.accesses if access.buffer is array]
    origin: list[Index] = [0] * len(array.shape)
    shape = list(array.shape)
    for k, (e, *others) in enumerate(map(set, zip(*uses, strict=True))):
        if not others and steps.bound.isdisjoint(algebra.leaves(e)):
            origin[k], shape[k] = e, 1
    origin[axis], shape[axis] = first + offset, _STEPS
    copy = nodes.temporary(array.dtype, shape, order := memory_order(array))

    def shifted(buffer: Buffer, sign: int) -> Relocation:
        return lambda at: (buffer, tuple(i + sign * o for i, o in zip(at, origin, strict=True)))

    own = [s.buffer for s in leading if isinstance(s, Alloc)]
    kept = {b: nodes.temporary(b.dtype, (_STEPS, *b.shape)) for b in own}

    def of_step(buffer: Buffer) -> Relocation:
        return lambda at: (buffer, (steps.var.expr - first, *at))

    def block(body: Body, also: dict[Buffer, Relocation]) -> For:
        moved = Substitution(buffers={old: of_step(new) for old, new in kept.items()} | also)
        return part_of(replace(steps, body=moved.body(body)), first, _STEPS)

    later = part_of(rows, steps.var.expr + offset + 1, first + _STEPS - 1 - steps.var.expr)
    pivots = (s for s in leading if not isinstance(s, Alloc))
    rehearsal, row = block((*pivots, later), {array: shifted(copy, -1)}), block(rows.body, {})
    if not rows.has_loops:
        body = _unrolled(row)
    else:
        body = _rehearsed(program, row, 0) if _pivot(program, row) else (row,)
    return (
        *map(Alloc, (copy, *kept.values())),
        *copy_elements(shifted(array, 1), lambda at: (copy, at), tuple(shape), order),
        *((rehearsal,) if rows.has_loops else _unrolled(rehearsal)),
        replace(rows, body=body, threaded=rows.has_loops),  # That keeps the lanes along a row.
    )


def _unrolled(steps: For) -> Body:
    return tuple(s for k in range(_STEPS) for s in at_trip(steps, k, fresh=True))
