"""Asks early for the memory that the processor's own prefetchers do not foresee."""

from __future__ import annotations

from numfuse.backends.cpu import memory
from numfuse.backends.cpu.expressions import Expressions
from numfuse.backends.llvm_builder import VOID, Value
from numfuse.loops import cost, ir, lanes, nodes
from numfuse.loops.ir import Body, For
from numfuse.loops.nests import slope
from numfuse.loops.nodes import Buffer

# Bytes in a row from which the processor finds the stream soon enough: a page.
_LONG_ROW = 4096


def later_columns(emitter: Expressions, loop: For, body: Body) -> None:
    """Before the inner loops of a trip: the elements of columns that follow them."""
    first_loop = next((k for k, s in enumerate(body) if isinstance(s, For)), len(body))
    later = (a for s in body[first_loop:] if not s.bodies() for a in s.accesses if a.index)
    local = {name for s in ir.walk(body) for name in s.defines()}
    for buffer, index in dict.fromkeys((a.buffer, a.index or ()) for a in later):
        is_known = buffer not in local and loop.bound & nodes.leaves_of(index) == {loop.var}
        if is_known and _is_large(emitter, buffer):
            if lanes.is_far(slope(buffer.offset(index), loop.var), buffer.dtype.itemsize):
                _fetch(emitter.address(buffer, index).pointer)


def next_rows(emitter: Expressions, loop: For) -> None:
    """While each lane walks a short row: as much again of the rows of the next lanes."""
    assert emitter.lane_var
    done: set[Buffer] = set()
    for buffer, index, *_ in loop.accesses:
        if not index or buffer in done or loop.bound & nodes.leaves_of(index) != {loop.var}:
            continue
        offset, size = buffer.offset(index), buffer.dtype.itemsize
        row, step = slope(offset, emitter.lane_var), slope(offset, loop.var)
        if not (isinstance(row, int) and isinstance(step, int) and _is_large(emitter, buffer)):
            continue
        if (
            not 0
            < step * cost.trips(loop)
            <= row
            < min(2 * step * cost.trips(loop), _LONG_ROW // size)
        ):
            continue
        done.add(buffer)
        ahead = emitter.lanes * row + (emitter.lanes - 1) * step * loop.var.expr
        start = memory.advance(
            emitter.address(buffer, index).pointer, buffer.dtype, emitter.index(ahead)
        )
        for first in range(0, emitter.lanes * step, cost.CACHE_LINE // size):
            _fetch(memory.advance(start, buffer.dtype, first))


def _is_large(emitter: Expressions, buffer: Buffer) -> bool:
    return cost.estimate(buffer.size) * buffer.dtype.itemsize > emitter.unit.machine.cache_bytes


def _fetch(pointer: Value) -> None:
    pointer.function.call("llvm.prefetch.p0", VOID, pointer, "i32 0", "i32 3", "i32 1")
