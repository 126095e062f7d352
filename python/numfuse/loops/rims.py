"""Takes the few first and last trips out of a loop whose indices are clamped only in those.

That is how a stencil's derivative and a narrow `np.pad` read. The loop that is left has plain
contiguous accesses, where `pieces` would still gather a whole vector at each end.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, For, Program
from numfuse.loops.nests import at_most
from numfuse.loops.nodes import Node
from numfuse.loops.rewriting import Replacement, can_copy, part_of

# Trips at each end, which then run without vectors. A stencil of the eighth order needs this many.
_WIDEST_RIM = 8


def split_rims(program: Program, machine: Machine) -> Program:
    return replace(program, body=ir.map_outermost(program.body, _split))


def _split(loop: For) -> Body:
    if (rims := _rims(loop)) is None:
        return ()
    assert loop.extent is not None
    (first, last), margins = rims, _fixed_margins(loop)
    length = loop.extent - first - last
    plain = replace(loop, body=Replacement(dict.fromkeys(margins, nodes.TRUE)).body(loop.body))
    before = [part_of(plain, 0, first)] * bool(first)
    after = [part_of(plain, first + length, last)] * bool(last)
    middle = part_of(plain, first, length)
    parts = (*before, replace(middle, body=ir.map_outermost(middle.body, _split)), *after)
    fits = nodes.all_of(at_most(0, length), *margins)
    return parts if fits is nodes.TRUE else (ir.If(fits, parts, (loop,)),)


def _rims(loop: For) -> tuple[int, int] | None:
    """How many trips at each end have clamped indices, if those are few and the only ones."""
    if loop.extent is None or not (loop.independent and loop.counted and can_copy(loop)):
        return None
    if loop.threaded or any(s.combiner for s in ir.walk(loop.body) if isinstance(s, ir.Store)):
        return None
    first = last = 0
    for corner in _corners(loop):
        after = loop.extent - 1 - corner
        if isinstance(corner, int) and corner <= _WIDEST_RIM:
            first = max(first, corner)
        elif isinstance(after, int) and after <= _WIDEST_RIM:
            last = max(last, after)
        else:
            return None
    return (first, last) if 0 < 4 * (first + last) <= cost.estimate(loop.extent) else None


def _fixed_margins(loop: For) -> list[Node]:
    """The tests of position that do not change along the loop. Rows at a rim fail some."""
    values = (s.value for s in loop.body if isinstance(s, ir.Store))
    tests = (x for x in nodes.walk(values) if nodes.margin(x.kind, x.args) is not None)
    return [x for x in tests if x.leaves.isdisjoint(loop.bound)]


def _corners(loop: For) -> Iterator[Index]:
    """The trips at which a `min` or a `max` in an index changes sides."""
    pending = [e for access in loop.accesses for e in access.index or ()]
    seen = set()
    while pending:
        for atom in algebra.atoms(pending.pop()):
            if isinstance(atom, Apply) and atom.kind in ("min", "max") and atom not in seen:
                seen.add(atom)
                pending += (atom.a, atom.b)
                line = algebra.split_linear(_unclamped(atom.a - atom.b, loop), loop.var)
                if line and line[0] in (1, -1):
                    yield -line[0] * line[1]


def _unclamped(e: Index, loop: For) -> Index:
    """What `e` is away from the ends of the loop."""

    def moving_side(atom: algebra.Atom) -> Index | None:
        if not isinstance(atom, Apply) or atom.kind not in ("min", "max"):
            return None
        sides = [side for side in (atom.a, atom.b) if loop.var in algebra.leaves(side)]
        return algebra.rewrite(sides[0], moving_side) if len(sides) == 1 else None

    return algebra.rewrite(e, moving_side)
