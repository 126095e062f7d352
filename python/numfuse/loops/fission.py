"""Cuts a loop's body in two, where a sum of products reads what the same trip has just made.

Each part runs for a strip of trips, so that the second part finds a whole matrix to multiply.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.loops import cost, ir, nodes, row_blocks, sums
from numfuse.loops.ir import Alloc, Body, For
from numfuse.loops.nests import ceil_divide
from numfuse.loops.rewriting import Substitution

# Trips in a strip, and the most bytes that its parts may pass on. Estimates.
_MAX_TRIPS, _MAX_BYTES = 144, 2**19


def cuts(loop: For) -> Iterator[For]:
    """Loops over strips, whose bodies end in the two parts. Later cuts come first."""
    if not loop.independent or ir.Call in loop.kinds:
        return
    for position in reversed(range(1, len(loop.body))):
        s, made = loop.body[position], {b for t in loop.body[:position] for b in t.written}
        factors = (
            t.value for t in ir.walk((s,)) if isinstance(t, ir.Store) and sums.is_sum_of_products(t)
        )
        if any(b.shape and b in made - loop.buffers for x in factors for b in x.buffers):
            if found := _cut(loop, position):
                yield found


def _cut(loop: For, position: int) -> For | None:
    first, second = loop.body[:position], loop.body[position:]
    declared = {name for s in first for name in s.defines()}
    if any(declared & s.leaves for s in second):
        return None
    later = {b for s in second for b in s.buffers}
    allocs = [s for s in first if isinstance(s, Alloc) and s.buffer in later]
    passed = [s.buffer for s in allocs if any(s.buffer in t.buffers for t in first)]
    if any(loop.bound & nodes.leaves_of(b.shape) for b in passed):
        return None
    assert loop.extent is not None
    size = sum(cost.estimate(b.size) * b.dtype.itemsize for b in passed)
    height = min(_MAX_TRIPS, _MAX_BYTES // max(size, 1), cost.trips(loop))
    if height < 2:
        return None
    total = algebra.maximum(loop.extent, 0)
    strips = ceil_divide(total, height)
    strip = ir.loop_variable(strips)
    count = algebra.minimum(height, total - strip.expr * height)
    taller = {b: row_blocks.taller(b, count) for b in passed}

    def part(body: Body) -> For:
        row = ir.loop_variable(count)
        moved = {old: functools.partial(row_blocks.in_row, new, row) for old, new in taller.items()}
        body = Substitution({loop.var: strip.expr * height + row.expr}, moved).body(body)
        return replace(loop, var=row, extent=count, body=body)

    early = tuple(s for s in first if s not in allocs)
    late = (*(s for s in allocs if s.buffer not in taller), *second)
    body = (*map(Alloc, taller.values()), part(early), part(late))
    return For(strip, strips, body, independent=True)
