"""Runs a loop of rank-one or rank-two updates in blocks, and updates far elements once a block.

Each trip updates the near elements as before, and records its factors. The kernels then apply all
the block's terms to the far elements, in the same order and with the same rounding.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64
from numfuse.loops import cost, dependence, ir, nodes, product_calls, sums, triangles, updates
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, If, Program, Store, View
from numfuse.loops.nests import at_most, linear_strides, named, when_not_empty
from numfuse.loops.rewriting import Substitution, at_trip, can_copy
from numfuse.loops.sums import Block
from numfuse.loops.updates import Update

# Trips in a block when some elements are near, and when none is.
_NEAR_TRIPS, _FAR_TRIPS = 24, 128
# The least far rows and columns for which blocks beat inline loops. An estimate.
_MIN_SIDE = 40
# Bytes that a block's factors may take, which bounds the memory that this step adds.
_MAX_BYTES = 4 * 2**20


def defer_updates(program: Program, machine: Machine) -> Program:
    blocked = functools.partial(_in_blocks, program, machine)

    def attempt(loop: For) -> Body:
        if not (loop.counted and can_copy(loop)) or ir.Check in loop.kinds:
            return ()
        if not any(len(path) == 3 and updates.terms_of(s) for path, s in sums.stores_in(loop)):
            return ()
        return triangles.when_turned(program, loop, blocked) if loop.independent else blocked(loop)

    return replace(program, body=ir.map_outermost(program.body, attempt))


def _in_blocks(program: Program, machine: Machine, loop: For) -> Body:
    assert loop.extent is not None
    is_short = algebra.nonnegative(2 * _NEAR_TRIPS - loop.extent)
    whole = Block(0, loop.extent, ir.loop_variable(loop.extent))
    block = whole if is_short else sums.any_block(loop, _NEAR_TRIPS)
    update = _worthwhile(program, loop, block) if 2 * cost.trips(loop) >= _NEAR_TRIPS else None
    if not update:
        return ()
    if is_short:
        return when_not_empty(block.count, _Deferral(machine, loop, update, block).body())
    height, naming = named(_height(loop, update), 1, _FAR_TRIPS)

    def rewrite(block: Block) -> Body:
        found = _worthwhile(program, loop, block)
        return _Deferral(machine, loop, found, block).body() if found else ()

    body = sums.in_blocks(loop, height, rewrite) if 2 * cost.estimate(height) >= _NEAR_TRIPS else ()
    return body and (*naming, *body)


def _worthwhile(program: Program, loop: For, block: Block) -> Update | None:
    for update in updates.find(program, loop, block):
        if all(cost.estimate(x.high - x.low) >= _MIN_SIDE for x in (update.rows, update.columns)):
            return update
    return None


def _is_bare(loop: For, update: Update) -> bool:
    """Whether every element is far, and the loop does nothing else."""
    stores = [s for s in ir.walk(loop.body) if not s.bodies() and s.written & loop.buffers]
    bounds = (e for x in (update.rows, update.columns) for e in (x.shift, *x.loop.indices()))
    return len(loop.body) == len(stores) == 1 and loop.var not in nodes.leaves_of(bounds)


def _height(loop: For, update: Update) -> Index:
    size: Index = 1
    for far in update.rows, update.columns:
        longest = dependence.extreme(far.loop.indices()[0], loop.bound, True)
        size += algebra.maximum(1 if longest is None else longest, 0)
    size *= len(update.factors) * update.store.buffer.dtype.itemsize
    most = _FAR_TRIPS if _is_bare(loop, update) else _NEAR_TRIPS
    return algebra.maximum(algebra.minimum(most, _MAX_BYTES // size), 1)


class _Deferral:
    def __init__(self, machine: Machine, loop: For, update: Update, block: Block) -> None:
        self.machine, self.loop, self.update, self.block = machine, loop, update, block
        self.group, self.size = len(update.factors), update.rows.high - update.rows.low
        low = dependence.extreme(update.columns.low, {update.row}, False)
        high = dependence.extreme(update.columns.high, {update.row}, True)
        assert low is not None and high is not None
        self.low, self.width = low, algebra.maximum(high - low, 0)
        dtype, depth = update.store.buffer.dtype, self.group * block.count
        self.left = nodes.temporary(dtype, (self.size, depth))
        self.right = nodes.temporary(dtype, (depth, self.width))

    def body(self) -> Body:
        block, rows = self.block, self.update.rows.loop
        position = self.loop.body.index(rows)
        before, after = self.loop.body[:position], self.loop.body[position + 1 :]
        right, left = self._recording_right(), self._rows()

        def trips(body: Body, independent: bool) -> Body:
            body = Substitution({self.loop.var: block.trip}).body(body)
            loop = For(block.row, block.count, body, independent, location=self.loop.location)
            return Substitution(fresh=True).statement(loop) if independent else (loop,)

        if _is_bare(self.loop, self.update):
            body = (*trips(right, True), replace(left, body=trips(left.body, True)))
        else:
            body = trips((*before, *right, left, *after), False)
        return Alloc(self.left), Alloc(self.right), *body, *self._call()

    def _recording_right(self) -> Body:
        update, var = self.update, ir.loop_variable(self.width)
        places: dict[algebra.Atom, Index] = {
            update.columns.loop.var: self.low + var.expr - update.columns.shift
        }
        # The factor is the same for all rows, so any may stand in.
        some_row = Substitution({update.rows.loop.var: update.rows.low - update.rows.shift})
        values = (some_row.node(Substitution(places).node(right)) for _, right in update.factors)
        stores = tuple(
            Store(self.right, (self._term(k), var.expr), value, location=update.store.location)
            for k, value in enumerate(values)
        )
        return when_not_empty(self.size, (For(var, self.width, stores, independent=True),))

    def _term(self, k: int) -> Index:
        return self.group * self.block.row.expr + k

    def _rows(self) -> For:
        """The loop over rows, in which a far row updates only its near columns."""
        update, rows, columns = self.update, self.update.rows, self.update.columns
        inner, row = columns.loop, rows.loop.var.expr + rows.shift - rows.low
        assert inner.extent is not None
        low, high = Substitution({update.row: row}).indices((columns.low, columns.high))
        recording = tuple(
            Store(self.left, (row, self._term(k)), left, location=update.store.location)
            for k, (left, _) in enumerate(update.factors)
        )
        far = when_not_empty(high - low, recording)
        for start, end in (
            (0, low - columns.shift),
            (high - columns.shift, algebra.maximum(inner.extent, 0)),
        ):
            count = Substitution({self.loop.var: self.block.trip}).index(end - start)
            if count != 0:
                var = ir.loop_variable(count)
                far += (For(var, count, at_trip(inner, start + var.expr), independent=True),)
        at = Substitution({self.loop.var: self.block.trip}).index(row)
        is_far = nodes.all_of(at_most(0, at), at_most(at, self.size - 1))
        choice = If(is_far, far, (inner,))
        return replace(rows.loop, body=tuple(choice if s is inner else s for s in rows.loop.body))

    def _call(self) -> Body:
        update, dtype, depth = self.update, self.left.dtype, self.group * self.block.count
        spans, status = nodes.temporary(INT64, (self.size, 2)), nodes.temporary(INT64)
        ends = update.columns.low, update.columns.high
        stores = (
            Store(spans, (update.row.expr, k), nodes.index(e - self.low))
            for k, e in enumerate(ends)
        )
        listing = For(update.row, self.size, tuple(stores), independent=True)
        found = linear_strides(update.store.buffer, update.target, (update.row, update.column))
        assert found
        offset, strides = found
        views = (
            View(self.left, 0, (self.size, depth), self.left.strides),
            View(self.right, 0, (depth, self.width), self.right.strides),
            View(
                update.store.buffer,
                offset + self.low * strides[1],
                (self.size, self.width),
                strides,
            ),
            View(spans, 0, spans.shape, spans.strides),
        )
        routine = product_calls.routine("xla_matmul_update" + "_pairs" * (self.group == 2), dtype)
        work = self.size * product_calls.row_work(self.machine, dtype, depth, self.width)
        call = ir.Call(routine, views, (2,), status, work, True, update.store.location)
        return Alloc(spans), listing, Alloc(status), call
