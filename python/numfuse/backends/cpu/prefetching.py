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
# On Zen 3, two to eight rows ahead made sweeps down 2 KiB strips 30% faster.
_ROWS_AHEAD = 3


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
        walked = step * cost.trips(loop)
        if not 0 < walked <= row < min(2 * walked, _LONG_ROW // size):
            continue
        done.add(buffer)
        ahead = emitter.lanes * row + (emitter.lanes - 1) * step * loop.var.expr
        start = memory.advance(
            emitter.address(buffer, index).pointer, buffer.dtype, emitter.index(ahead)
        )
        for first in range(0, emitter.lanes * step, cost.CACHE_LINE // size):
            _fetch(memory.advance(start, buffer.dtype, first))


def rows_ahead(emitter: Expressions, loop: For, around: For) -> None:
    """While a vector walks a strip of a row: the same columns, a few trips of `around` later."""
    if cost.trips(around) < 8 * _ROWS_AHEAD or loop.has_loops:
        return
    done: set[Buffer] = set()
    # The row that is written is the first to be reached.
    for buffer, index, *_ in sorted(loop.accesses, key=lambda access: not access.writes):
        if (
            not index
            or buffer in done
            or around.bound & nodes.leaves_of(index) != {around.var, loop.var}
        ):
            continue
        offset, size = buffer.offset(index), buffer.dtype.itemsize
        row, length = slope(offset, around.var), cost.trips(loop)
        if not isinstance(row, int) or slope(offset, loop.var) != 1 or buffer not in around.buffers:
            continue
        if length * size <= _LONG_ROW and 3 * length <= 2 * abs(row) and _is_large(emitter, buffer):
            done.add(buffer)
            start = emitter.address(buffer, index).pointer
            for first in range(0, emitter.lanes, cost.CACHE_LINE // size):
                _fetch(memory.advance(start, buffer.dtype, _ROWS_AHEAD * row + first))


def _is_large(emitter: Expressions, buffer: Buffer) -> bool:
    return cost.estimate(buffer.size) * buffer.dtype.itemsize > emitter.unit.machine.cache_bytes


def _fetch(pointer: Value) -> None:
    pointer.function.call("llvm.prefetch.p0", VOID, pointer, "i32 0", "i32 3", "i32 1")
