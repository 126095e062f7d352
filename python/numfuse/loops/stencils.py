"""Computes a few rows of a stencil side by side, so that the rows they share are loaded once."""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Let, Program, Statement, Store
from numfuse.loops.rewriting import Substitution, at_trip

ROWS = 4
# Instructions for each load up to which loads are what limits a body; and in a body at most.
_COST_PER_LOAD, _MAX_BODY = 3.0, 32
# The share of the loads that must go, and the trips in a row that repay the longer code.
_MIN_SAVING, _MIN_LENGTH = 0.1, 32
# Rows that may be read at once. On Zen 3 a plane's 6 gained 15% to 45%, and a block's 14 lost 7%.
_MAX_STREAMS = 12


def share_rows(program: Program, machine: Machine) -> Program:
    """Expects lanes to be chosen."""

    def visit(body: Body, repeats: int) -> Body:
        result: list[Statement] = []
        for s in body:
            if For in s.kinds and not (isinstance(s, For) and s.lanes > 1):
                times = repeats * (cost.trips(s) if isinstance(s, For) else 1)
                if isinstance(s, For) and (jammed := _jammed(machine, s, times)):
                    result += jammed
                    continue
                s = s.with_bodies([visit(arm, times) for arm in s.bodies()])
            result.append(s)
        return tuple(result)

    return replace(program, body=visit(program.body, 1))


def _jammed(machine: Machine, loop: For, rows: int) -> Body:
    inner = [s for s in loop.body if not isinstance(s, Store | Alloc | Let)]
    if not loop.independent or loop.threaded or len(inner) != 1 or loop.extent is None:
        return ()
    (row,) = inner
    if not (isinstance(row, For) and row.lanes > 1 and cost.trips(row) >= _MIN_LENGTH):
        return ()
    if algebra.interval(loop.extent)[1] < ROWS or rows * cost.trips(row) < machine.parallel_work:
        return ()
    if not loop.bound.isdisjoint(nodes.leaves_of(row.indices())):
        return ()
    if any(a.combiner for a in loop.accesses) or not all(
        isinstance(s, Store | Alloc) for s in row.body
    ):
        return ()
    loads = _loads(row.body)
    if cost.straight_cost(machine, row.body) > min(_COST_PER_LOAD * loads, _MAX_BODY):
        return ()
    trips = algebra.maximum(loop.extent, 0)
    whole, left = trips // ROWS, trips % ROWS
    group, rest = ir.loop_variable(whole), ir.loop_variable(left)
    copies = [_inlined(at_trip(loop, group.expr * ROWS + k, fresh=True)) for k in range(ROWS)]
    position = loop.body.index(row) - (len(loop.body) - len(copies[0]))
    rows_of = [body[position] for body in copies]
    assert isinstance(first := rows_of[0], For)
    bodies = [at_trip(s, first.var.expr) for s in rows_of if isinstance(s, For)]
    merged = tuple(s for body in bodies for s in body)
    if len(bodies) < ROWS or _loads(merged) > (1 - _MIN_SAVING) * ROWS * loads:
        return ()
    offsets = (n.detail[0].offset(n.detail[1]) for n in nodes.loads(cost.operands_in(merged)))
    if len({_row_of(offset, row) for offset in offsets}) > _MAX_STREAMS:
        return ()
    lanes = min(row.lanes, 2 * machine.vector_bytes // cost.widest(row))
    body = (
        *(s for copy in copies for s in copy[:position]),
        replace(first, body=_storing_last(bodies), lanes=lanes),
        *(s for copy in copies for s in copy[position + 1 :]),
    )
    main = replace(loop, var=group, extent=whole, body=body)
    tail = at_trip(loop, whole * ROWS + rest.expr, fresh=True)
    return (main,) if left == 0 else (main, replace(loop, var=rest, extent=left, body=tail))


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
