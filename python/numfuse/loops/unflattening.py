"""Splits a loop that divides its counter, as one over a reshaped window or a `np.repeat` does.

Two loops over the quotient and the remainder need no division, and their accesses have strides.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index
from numfuse.loops import cost, ir
from numfuse.loops.cost import Machine
from numfuse.loops.ir import For, Program
from numfuse.loops.nests import ceil_divide
from numfuse.loops.rewriting import at_trip, can_copy


def unflatten(program: Program, machine: Machine) -> Program:
    return replace(program, body=ir.map_loops(program.body, lambda loop: [_split(loop)]))


def _split(loop: For) -> For:
    if not (loop.independent and can_copy(loop)) or ir.Call in loop.kinds:
        return loop
    offsets = (a.buffer.offset(a.index) for a in loop.accesses if a.index)
    divisors = [b for offset in offsets for b in _divisors(offset, loop)]
    if not divisors:
        return loop
    assert loop.extent is not None
    step = min(divisors, key=cost.estimate)
    count = ceil_divide(algebra.maximum(loop.extent, 0), step)
    outer = ir.loop_variable(count)
    is_even = count * step == loop.extent
    length = step if is_even else algebra.minimum(step, loop.extent - outer.expr * step)
    inner = ir.loop_variable(length)
    body = at_trip(loop, outer.expr * step + inner.expr)
    within = _split(replace(loop, var=inner, extent=length, body=body))
    return _split(replace(loop, var=outer, extent=count, body=(within,)))


def _divisors(e: Index, loop: For) -> list[Index]:
    found = []
    for atom in algebra.atoms(e):
        if isinstance(atom, Apply) and atom.kind in ("div", "mod"):
            is_steady = loop.bound.isdisjoint(algebra.leaves(atom.b))
            if atom.a == loop.var.expr and is_steady and algebra.interval(atom.b)[0] >= 1:
                found.append(atom.b)
            found += _divisors(atom.a, loop)
    return found
