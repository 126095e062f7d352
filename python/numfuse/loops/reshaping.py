"""Reorders loop nests, unrolls short loops and collapses contiguous ones."""

from __future__ import annotations

import functools
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Body, For, Program, Statement
from numfuse.loops.nests import SHORT_AXIS, memory_ranks, slope, strides_along
from numfuse.loops.rewriting import Substitution, at_trip, can_copy

# Trips that are unrolled anywhere: too few to fill a vector.
_TINY_AXIS = 4
# Terms of a sum that are unrolled inside a short loop.
_SMALL_SUM = 8
# Instructions that one loop may unroll to. LLVM takes about 0.1 ms for each.
_UNROLL_LIMIT = 400


def unroll(program: Program, machine: Machine) -> Program:
    """Unrolls short innermost loops, so that small arrays can live in registers."""

    def collapse_short(loop: For) -> list[For]:
        is_short = any(isinstance(s, For) and cost.trips(s) <= SHORT_AXIS for s in loop.body)
        return [_collapsed(loop) if is_short else loop]

    def visit(body: Body, limit: int) -> Body:
        result: list[Statement] = []
        for s in body:
            if For in s.kinds:
                s = ir.map_bodies(s, functools.partial(visit, limit=_limit_inside(s, limit)))
            if isinstance(s, For) and _should_unroll(machine, s, limit):
                assert isinstance(s.extent, int)
                result += (copy for k in range(s.extent) for copy in at_trip(s, k, fresh=True))
            else:
                result.append(s)
        return tuple(result)

    return replace(program, body=visit(ir.map_loops(program.body, collapse_short), _TINY_AXIS))


def _limit_inside(s: Statement, limit: int) -> int:
    """Trips to unroll inside `s`: more where `s` itself can fill the lanes."""
    if not isinstance(s, For):
        return limit
    if cost.trips(s) > SHORT_AXIS:
        return SHORT_AXIS if s.independent else _TINY_AXIS
    return max(limit, _SMALL_SUM) if s.independent and cost.trips(s) >= _TINY_AXIS else limit


def _should_unroll(machine: Machine, loop: For, limit: int) -> bool:
    if not (loop.counted and isinstance(loop.extent, int) and loop.extent <= limit):
        return False
    if not can_copy(loop) or ir.Call in loop.kinds or loop.has_loops:
        return False
    sums = [s for s in loop.body if isinstance(s, ir.Store) and s.combiner]
    is_wide = loop.extent > _TINY_AXIS or (loop.extent == _TINY_AXIS and len(sums) > _TINY_AXIS)
    if is_wide and _walks_rows(machine, loop, bool(sums)):
        return False
    if limit < SHORT_AXIS and loop.extent >= _TINY_AXIS and not dependence.accumulated(loop):
        # The rows of a small matrix product are worth a vector each.
        if loop.extent > _TINY_AXIS or len(sums) >= _TINY_AXIS:
            return False
    # A costly body fills vectors better as a loop than as separate scalar copies.
    if _has_ufuncs(loop) and limit < SHORT_AXIS and loop.extent > 1:
        return False
    return loop.extent * cost.code_size(machine, loop.body) <= _UNROLL_LIMIT or loop.extent <= 1


def _has_ufuncs(loop: For) -> bool:
    return any(node.kind == "ufunc" for node in nodes.walk(cost.operands_in(loop.body)))


def _walks_rows(machine: Machine, loop: For, has_sums: bool) -> bool:
    """Whether its own lanes would load and store whole vectors, as over an image's channels."""
    if not loop.independent or dependence.accumulated(loop):
        return False
    if any(slope(a.buffer.offset(a.index or ()), loop.var) != 1 for a in loop.moving):
        return False
    # A small array that is only copied into can become variables instead.
    if not any(
        (a.writes or has_sums) and cost.estimate(a.buffer.size) > SHORT_AXIS for a in loop.moving
    ):
        return False
    return not _has_ufuncs(loop) or cost.trips(loop) * cost.widest(loop) >= machine.vector_bytes


def reorder(program: Program, machine: Machine) -> Program:
    """Nests the user's independent loops, and the axes right inside them, in memory order."""

    def visit(loop: For) -> list[For]:
        chain: list[For] = []
        inner: Statement = loop
        while isinstance(inner, For) and inner.independent and is_movable(inner):
            if not {outer.var for outer in chain}.isdisjoint(nodes.leaves_of(inner.indices())):
                break
            if chain and dependence.accumulated(inner):
                break
            chain.append(inner)
            if len(inner.body) != 1:
                break
            inner = inner.body[0]
        if len(chain) < 2 or not loop.location:
            return [loop]
        steps = strides_along(loop.accesses, {k: s.var for k, s in enumerate(chain)})
        ranks = memory_ranks(steps, {k: cost.trips(s) for k, s in enumerate(chain)})
        order = sorted(ranks, key=ranks.__getitem__)
        if order == sorted(order):
            return [loop]
        body = chain[-1].body
        for k in reversed(order):
            loop = replace(chain[k], body=body, location=loop.location)
            body = (loop,)
        return [loop]

    return replace(program, body=ir.map_loops(program.body, visit))


def collapse(program: Program, machine: Machine) -> Program:
    """Makes one loop of two that together walk memory without gaps."""
    return replace(program, body=ir.map_loops(program.body, lambda loop: [_collapsed(loop)]))


def _collapsed(outer: For) -> For:
    inner = outer.body[0] if len(outer.body) == 1 else None
    if not (
        isinstance(inner, For)
        and outer.independent
        and not outer.threaded
        and inner.independent
        and can_copy(inner)
    ):
        return outer
    assert outer.extent is not None and inner.extent is not None
    both = {outer.var, inner.var}
    for s in ir.walk(inner.body):
        positions = [n for n in nodes.walk(s.operands()) if n.kind == "index"]
        indices = () if isinstance(s, ir.Store) else s.indices()
        if not both.isdisjoint(nodes.leaves_of(indices).union(*(n.leaves for n in positions))):
            return outer
    if outer.var in algebra.leaves(inner.extent):
        return outer
    for access in (a for s in ir.walk(inner.body) for a in s.accesses):
        offset = algebra.offset_of(
            access.index or (), access.buffer.strides if access.index else ()
        )
        row, step = (algebra.split_linear(offset, var) for var in (outer.var, inner.var))
        if row is None or step is None or row[0] != step[0] * inner.extent:
            return outer
    extent = outer.extent * inner.extent
    var = ir.loop_variable(extent)
    row_index, column = algebra.unravel(var.expr, (outer.extent, inner.extent))
    body = Substitution({outer.var: row_index, inner.var: column}).body(inner.body)
    return For(var, extent, body, independent=True)
