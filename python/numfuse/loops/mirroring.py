"""Updates an array from its own mirror image in place, a pair of elements at a time.

`y += a * y[::-1]`, the step of every Toeplitz solver, would otherwise go through a copy.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import when_not_empty
from numfuse.loops.rewriting import Substitution


def pair_ends(program: Program, machine: Machine) -> Program:
    def visit(body: Body) -> Body:
        result: list[Statement] = []
        for position, s in enumerate(body):
            result.append(ir.map_bodies(s, visit) if For in s.kinds else s)
            match result[-3:]:
                case [Alloc(copy), For(body=(Store(),)) as first, For(body=(Store(),)) as second]:
                    paired = _paired(program, copy, first, second)
                    if paired and not any(copy in t.buffers for t in body[position + 1 :]):
                        result[-3:] = paired
        return tuple(result)

    return replace(program, body=visit(program.body))


def _paired(program: Program, copy: nodes.Buffer, first: For, second: For) -> Body:
    """For a loop that computes `copy`, and one that stores it."""
    (making,), (storing,), size = first.body, second.body, first.extent
    assert isinstance(making, Store) and isinstance(storing, Store)
    if size is None or size != second.extent or not (first.independent and second.independent):
        return ()
    if (
        (making.buffer, making.index) != (copy, (first.var.expr,))
        or copy.ref
        or copy is storing.buffer
    ):
        return ()
    if (
        storing.value is not nodes.load(copy, (second.var.expr,))
        or making.combiner
        or storing.combiner
    ):
        return ()

    def place(trip: Index) -> algebra.Shape:
        return Substitution({second.var: trip}).indices(storing.index)

    ends = place(first.var.expr), place(size - 1 - first.var.expr)
    clashes = list(dependence.clashes(program, storing.own_accesses(), making.accesses))
    if not any(b.index == ends[1] for _, b in clashes):
        return ()
    for a, b in clashes:
        is_end = b.buffer is a.buffer and b.index in ends
        if not (is_end or dependence.disjoint(a, b, {first.var, second.var})):
            return ()

    def updating(*trips: Index) -> Body:
        saved = {trip: nodes.temporary(copy.dtype) for trip in trips}
        values = (Substitution({first.var: trip}).node(making.value) for trip in trips)
        return (
            *map(Alloc, saved.values()),
            *(
                Store(v, (), x, location=making.location)
                for v, x in zip(saved.values(), values, strict=True)
            ),
            *(
                replace(storing, index=place(trip), value=nodes.load(v))
                for trip, v in saved.items()
            ),
        )

    half, odd = algebra.maximum(size, 0) // 2, algebra.maximum(size, 0) % 2
    var = ir.loop_variable(half)
    pairs = For(var, half, updating(var.expr, size - 1 - var.expr), independent=True)
    return (pairs, *when_not_empty(odd, updating(half)))
