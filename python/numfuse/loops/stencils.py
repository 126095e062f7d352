"""Computes a few rows of a stencil side by side, so that the rows they share are loaded once."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Let, Program, Statement, Store
from numfuse.loops.rewriting import Substitution, at_trip, in_groups

ROWS = 4
# Instructions for each load up to which loads are what limits a body; and in a body at most.
_COST_PER_LOAD, _MAX_BODY = 3.0, 32
# The share of the loads that must go, and the trips in a row that repay the longer code.
_MIN_SAVING, _MIN_LENGTH = 0.1, 32
# Rows that may be read at once. On Zen 3 a plane's 6 gained 15% to 45%, and a block's 14 lost 7%.
_MAX_STREAMS = 12


def share_rows(program: Program, machine: Machine) -> Program:
    """Expects lanes to be chosen."""

    def attempt(loop: For, around: tuple[For, ...]) -> Body:
        row = _stencil_row(machine, loop, math.prod(map(cost.trips, (*around, loop))))
        return in_groups(loop, ROWS, partial(_side_by_side, machine, loop, row)) if row else ()

    return replace(program, body=ir.map_outside_lanes(program.body, attempt))


def _stencil_row(machine: Machine, loop: For, rows: int) -> For | None:
    """The loop along each of so many rows in all, if its loads are what limits it."""
    inner = [s for s in loop.body if not isinstance(s, Store | Alloc | Let)]
    if not loop.independent or loop.threaded or len(inner) != 1 or loop.extent is None:
        return None
    (row,) = inner
    if not (isinstance(row, For) and row.lanes > 1 and cost.trips(row) >= _MIN_LENGTH):
        return None
    if algebra.interval(loop.extent)[1] < ROWS or rows * cost.trips(row) < machine.parallel_work:
        return None
    if not loop.bound.isdisjoint(nodes.leaves_of(row.indices())):
        return None
    is_plain = all(isinstance(s, Store | Alloc) for s in row.body)
    if not is_plain or any(a.combiner for a in loop.accesses):
        return None
    most = min(_COST_PER_LOAD * _loads(row.body), _MAX_BODY)
    return row if cost.straight_cost(machine, row.body) <= most else None


def _side_by_side(machine: Machine, loop: For, row: For, trips: list[Body]) -> Body:
    """The trips with one loop along all their rows; nothing if that would not save loads."""
    copies = list(map(_inlined, trips))
    position = loop.body.index(row) - (len(loop.body) - len(copies[0]))
    rows_of = [body[position] for body in copies]
    first = rows_of[0]
    assert isinstance(first, For)
    bodies = [at_trip(s, first.var.expr) for s in rows_of if isinstance(s, For)]
    merged = tuple(s for body in bodies for s in body)
    if len(bodies) < ROWS or _loads(merged) > (1 - _MIN_SAVING) * ROWS * _loads(row.body):
        return ()
    offsets = (n.detail[0].offset(n.detail[1]) for n in nodes.loads(cost.operands_in(merged)))
    if len({_row_of(offset, row) for offset in offsets}) > _MAX_STREAMS:
        return ()
    lanes = min(row.lanes, 2 * machine.vector_bytes // cost.widest(row))
    return (
        *(s for copy in copies for s in copy[:position]),
        replace(first, body=_storing_last(bodies), lanes=lanes),
        *(s for copy in copies for s in copy[position + 1 :]),
    )


def _row_of(offset: Index, row: For) -> tuple[Index, int]:
    """The same for offsets that lie within a few elements of each other."""
    constant = algebra.terms_of(offset).get((), 0)
    return offset - constant, round(constant / cost.trips(row))


def _loads(body: Body) -> int:
    return sum(bool(node.detail[1]) for node in nodes.loads(cost.operands_in(body)))


def _inlined(body: Body) -> Body:
    """Without the leading names for indices, which would hide that rows are neighbours."""
    while isinstance(let := body[0], Let) and (value := nodes.index_of(let.value)) is not None:
        body = Substitution({let.symbol: value}).body(body[1:])
    return body


def _storing_last(bodies: list[Body]) -> Body:
    """Independent bodies in a row, with the last store of each after all of them."""
    computing: list[Statement] = []
    storing: list[Statement] = []
    for *start, store in bodies:
        assert isinstance(store, Store)
        variable = nodes.temporary(store.buffer.dtype)
        computing += *start, Alloc(variable), Store(variable, (), store.value)
        storing.append(replace(store, value=nodes.load(variable)))
    return (*computing, *storing)
