"""Runs several rows of a two-dimensional recurrence together, each trailing the row above.

In `x[i, j] = f(x[i - 1, j], x[i, j - 1])` every element waits for its left neighbour, so a row runs
at the latency of `f`. Rows that advance side by side fill that wait with each other's work.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.contraction import contract_body
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Access, Body, For, Program, Store
from numfuse.loops.nests import ceil_divide, named, when_not_empty
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Substitution, at_trip

# Rows at a time, and the instructions in a body beyond which it hides its own latency.
_ROWS, _HEAVY_BODY = 4, 60
# Columns by which a row trails more than it must, so that it does not wait for the row above within
# a trip. On Zen 3, one made Gauss-Seidel twice as fast, and more gained nothing.
_SLACK = 1
# Columns in a row from which its ragged ends matter little, and that it may trail by. Estimates.
_MIN_TRIPS, _MAX_SKEW = 24, 4


def run_in_wavefronts(program: Program, machine: Machine) -> Program:
    def visit(loop: For) -> list[For]:
        return [_in_wavefront(program, machine, _with_one_row_loop(program, loop)) or loop]

    return replace(program, body=ir.map_loops(program.body, visit))


def _in_wavefront(program: Program, machine: Machine, loop: For) -> For | None:
    *names, inner = loop.body or (loop,)
    if not (isinstance(inner, For) and _is_candidate(machine, loop, inner)):
        return None
    if any(For in s.kinds or not s.written.isdisjoint(loop.buffers) for s in names):
        return None
    if any(
        isinstance(s, ir.Let) or dependence.writes_any(program, inner, s.buffers) for s in names
    ):
        return None
    found = _columns(program, loop, inner)
    return _skewed(loop, inner, found[0], found[1] + _SLACK) if found else None


def _with_one_row_loop(program: Program, outer: For) -> For:
    """Merges into a row's recurrence the statements on the whole row that come before it."""
    rows = [s for s in outer.body if isinstance(s, For)]
    if outer.independent or len(rows) < 2 or rows[-1].independent or not is_movable(outer):
        return outer
    last, others = rows[-1], [s for s in outer.body if not isinstance(s, For)]
    if not all(isinstance(s, ir.Alloc) for s in others) or any(a.combiner for a in outer.accesses):
        return outer
    if not all(s.counted and s.extent == last.extent for s in rows):
        return outer
    later = last.var.expr + Symbol(None, 1).expr
    for early, late in itertools.combinations(rows, 2):
        # What a later trip of the earlier loop touches must be safe from the later loop.
        first = ir.as_one(at_trip(early, later))
        second = ir.as_one(at_trip(late, last.var.expr))
        pairs = dependence.clashes(program, first.accesses, second.accesses)
        if not all(dependence.disjoint(a, b, first.bound | second.bound) for a, b in pairs):
            return outer
    merged = replace(last, body=tuple(s for row in rows for s in at_trip(row, last.var.expr)))
    return replace(outer, body=contract_body((*others, merged)))


def _is_candidate(machine: Machine, outer: For, inner: For) -> bool:
    if outer.independent or inner.independent or inner is outer or not is_movable(outer):
        return False
    if not (outer.counted and inner.counted) or inner.has_loops:
        return False
    # Integer recurrences are short enough to run at full speed as they are.
    floats = any(buffer.shape and buffer.dtype.kind in "fc" for buffer in inner.written)
    long = cost.trips(inner) >= _MIN_TRIPS and cost.trips(outer) >= _ROWS
    return floats and long and cost.code_size(machine, inner.body) <= _HEAVY_BODY


def _commutes(inner: For, variable: Buffer) -> bool:
    """Whether the variable only ever becomes `max(variable, abs(x))`, for which order is free."""
    for s in ir.walk(inner.body):
        if not any(variable in x.buffers for x in (s.operands() if s.bodies() else [s])):
            continue
        if not (isinstance(s, Store) and s.buffer is variable and s.value.kind == "select"):
            return False
        condition, new, old = s.value.args
        if old is not nodes.load(variable) or new.kind != "abs" or variable in new.buffers:
            return False
        if condition.kind != "less" or condition.args != (old, new):
            return False
    return True


def _columns(program: Program, outer: For, inner: For) -> tuple[Index, int] | None:
    """The column of trip 0, and by how many columns a row must trail the one before it."""
    free = {b for b in inner.written if not b.shape and _commutes(inner, b)}
    pairs = [
        (a, b)
        for a, b in dependence.clashes(program, inner.accesses, inner.accesses)
        if a.buffer not in free and not (a.combiner and a.combiner == b.combiner)
    ]
    if not pairs or any(a.buffer is not b.buffer or not a.index or not b.index for a, b in pairs):
        return None
    column = _position(pairs[0][0], inner.var)
    if column is None:
        return None
    start, skew = column[1], 0
    for pair in pairs:
        rows, columns = ([_position(x, var) for x in pair] for var in (outer.var, inner.var))
        if not (rows[0] and rows[1] and columns[0] and columns[1]):
            return None
        if (
            rows[0][0] != rows[1][0]
            or columns[0][0] != columns[1][0]
            or rows[0][0] == columns[0][0]
        ):
            return None
        if not inner.bound.isdisjoint(algebra.leaves(rows[0][1])):  # As in `x[j, i + j]`.
            return None
        down, offsets = rows[0][1] - rows[1][1], [found[1] - start for found in columns if found]
        if not (isinstance(down, int) and all(isinstance(offset, int) for offset in offsets)):
            return None
        if down > 0:  # The second access comes that many rows after the first.
            skew = max(skew, algebra.interval(ceil_divide(offsets[1] - offsets[0], down))[1])
    return (
        (start, skew)
        if skew <= _MAX_SKEW and inner.bound.isdisjoint(algebra.leaves(start))
        else None
    )


def _position(access: Access, var: Symbol) -> tuple[int, Index] | None:
    """The first axis whose index is `var + rest`, and that rest."""
    for axis, e in enumerate(access.index or ()):
        if (line := algebra.split_linear(e, var)) and line[0] == 1:
            return axis, line[1]
    return None


def _skewed(outer: For, inner: For, start: Index, skew: int) -> For:
    """Row k of a group is at column `t - k * skew` at time t. Ragged ends run row by row."""
    assert outer.extent is not None and inner.extent is not None
    extent, groups = inner.extent, ceil_divide(outer.extent, _ROWS)
    group = ir.loop_variable(groups)
    top = group.expr * _ROWS
    height = algebra.minimum(_ROWS, outer.extent - top)

    def times(row: Index, k: Index) -> tuple[Index, Index]:
        """When row `row + k` starts and ends."""
        at_row = Substitution({outer.var: row + k})
        return at_row.index(start) + k * skew, at_row.index(start + extent) + k * skew

    def parts(row: Index) -> tuple[Body, For]:
        *names, loop = at_trip(outer, row, fresh=True)
        assert isinstance(loop, For)
        return tuple(names), loop

    def ragged(is_head: bool) -> For:
        k = ir.loop_variable(height)
        low, high = times(top, k.expr)
        first = low if is_head else algebra.maximum(low, begin + length)
        count = (algebra.minimum(high, begin) if is_head else high) - first
        (names, loop), var = parts(top + k.expr), ir.loop_variable(count)
        body = at_trip(loop, first - low + var.expr)
        return For(k, height, (*names, replace(loop, var=var, extent=count, body=body)))

    lows, highs = zip(*(times(top, k) for k in range(_ROWS)), strict=True)
    begin, name_begin = named(functools.reduce(algebra.maximum, lows), -(2**50), 2**50)
    common, name_common = named(functools.reduce(algebra.minimum, highs) - begin, -(2**50))
    # An incomplete group has no common part.
    length = algebra.maximum(common, 0) * algebra.floor_divide(height, _ROWS)
    full, time = Symbol(None, 0, outer.extent - _ROWS), ir.loop_variable(common)
    before: Body = (ir.Let(full, nodes.index(top)),)
    together: Body = ()
    for k in range(_ROWS):
        names, loop = parts(full.expr + k)
        before += names
        together += at_trip(loop, begin + time.expr - times(full.expr, k)[0])
    middle = when_not_empty(
        length, (*before, replace(inner, var=time, extent=common, body=together))
    )
    body = (*name_begin, *name_common, ragged(True), *middle, ragged(False))
    return replace(outer, var=group, extent=groups, body=body)
