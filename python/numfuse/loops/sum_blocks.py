"""Runs a loop in blocks, and gives the settled terms of its sums to the matrix kernels.

Each block starts with one product. Its trips then take their elements of that, and add only the
terms that were not settled. So a loop of dots, a convolution written as a loop over windows and a
factorisation all do most of their work at the speed of a matrix product.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import (
    block_products,
    contraction,
    cost,
    dependence,
    fission,
    fusion,
    ir,
    nodes,
    reshaping,
    sums,
    triangles,
)
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, For, Program, Statement
from numfuse.loops.nests import ceil_divide, named, when_not_empty
from numfuse.loops.rewriting import Substitution, at_trip, can_copy
from numfuse.loops.sums import Block, Sum

# The least rows, terms and columns for which the kernels beat inline loops. Estimates.
_MIN_ROWS, _MIN_TERMS, _MIN_COLUMNS = 12, 17, 4
# Instructions in a program below which the search costs more than it can save. An estimate.
_MIN_WORK = 100_000
# Rows in a block of whole sums. On Zen 3, 72 to 240 were within 4% of each other.
_MAX_ROWS = 144
# Rows in a block whose trips have terms or columns of their own: a whole number of register tiles.
_RAGGED_ROWS = 24
# Trips of such a loop from which blocks pay, and from which they are twice as tall.
_MIN_TRIPS, _MANY_TRIPS = 96, 1500
# Likewise if each trip has one sum, and blocks gain only threads and register tiles. An estimate.
_MIN_VECTOR_TRIPS = 480
# Bytes that a block's product may take, which bounds the memory that this step adds.
_MAX_BYTES = 4 * 2**20


def multiply_settled_terms(program: Program, machine: Machine) -> Program:
    """For the loops whose trips have terms of their own, which fusion would mix with other work."""
    if not _candidates(program, machine):
        return program
    return replace(program, body=_visit(program, machine, program.body, ragged=True))


def multiply_whole_sums(program: Program, machine: Machine) -> Program:
    if not any(_worthwhile(program, loop) for loop in _candidates(program, machine)):
        return program
    # Loops with calls in them merge no further, so what follows a sum must join it now.
    tidy = contraction.contract(fusion.fuse(reshaping.reorder(program, machine), machine), machine)
    body = _visit(program, machine, tidy.body, ragged=False)
    return program if body == tidy.body else replace(program, body=body)


def _candidates(program: Program, machine: Machine) -> list[For]:
    loops = [s for s in ir.walk(program.body) if isinstance(s, For) and _may_gain(s)]
    work = sum(cost.estimate(cost.work(machine, s)) for s in program.body if loops)
    return loops if work >= _MIN_WORK else []


def _visit(program: Program, machine: Machine, body: Body, ragged: bool) -> Body:
    def blocked(loop: For) -> Body:
        found = _worthwhile(program, loop)
        if not found or ragged == all(s.has_all_terms for s in found):
            return ()
        return _Blocks(program, machine, loop, found).body()

    def attempt(loop: For) -> Body:
        if not _may_gain(loop):
            return ()
        if ragged:
            return blocked(loop) or triangles.when_turned(program, loop, blocked)
        for strips in fission.cuts(loop):
            *earlier, last = strips.body
            assert isinstance(last, For)
            if found := blocked(last):
                return (replace(strips, body=(*ir.map_outermost(tuple(earlier), attempt), *found)),)
        return blocked(loop)

    return ir.map_outermost(body, attempt)


def _may_gain(loop: For) -> bool:
    if not (loop.counted and can_copy(loop)) or ir.Check in loop.kinds:
        return False
    least = _MIN_ROWS * _MIN_TERMS * _MIN_COLUMNS
    depth = 3 if loop.independent or cost.trips(loop) < _MIN_VECTOR_TRIPS else 2
    return any(
        len(path) >= depth
        and sums.is_sum_of_products(s)
        and math.prod(map(cost.trips, path)) >= least
        for path, s in sums.stores_in(loop)
    )


def _size(spans: Sequence[sums.Span]) -> int:
    return math.prod(cost.estimate(x.size) for x in spans)


def _worthwhile(program: Program, loop: For) -> list[Sum]:
    def pays(s: Sum) -> bool:
        rows, terms = _size(s.rows), _size(s.terms)
        if not s.column and (s.has_all_terms or cost.trips(loop) < _MIN_VECTOR_TRIPS):
            return False
        columns = _size([s.column]) if s.column else _MIN_COLUMNS
        if s.leads and 3 * rows >= 2 * _MAX_ROWS:
            return False  # A loop inside has rows enough.
        if rows * columns * s.store.buffer.dtype.itemsize > _MAX_BYTES // (1 if s.rows else 6):
            return False
        if not _is_whole(s) and (s.rows or len(s.terms) > 1 or cost.trips(loop) < _MIN_TRIPS):
            return False
        if 2 * terms < math.prod(cost.trips(x.loop) for x in s.terms):
            return False
        is_large = cost.trips(loop) * rows >= _MIN_ROWS and terms >= _MIN_TERMS
        return is_large and columns >= _MIN_COLUMNS and block_products.can_compute(s)

    return list(filter(pays, sums.find(program, loop, sums.any_block(loop, _RAGGED_ROWS))))


def _is_whole(s: Sum) -> bool:
    return s.has_all_terms and s.is_rectangular


def _longest(loop: For, span: sums.Span) -> Index:
    found = dependence.extreme(span.loop.indices()[0], {loop.var}, True)
    return 1 if found is None else found


class _Blocks:
    def __init__(self, program: Program, machine: Machine, loop: For, found: list[Sum]) -> None:
        assert loop.extent is not None
        self.program, self.machine, self.loop, self.found = program, machine, loop, found
        self.total, rows = algebra.maximum(loop.extent, 0), max(_size(s.rows) for s in found)
        # With too few rows for all cores, the kernels share out the columns too.
        is_long = rows > 1 or cost.trips(loop) >= machine.cores * _RAGGED_ROWS
        self.is_shared = loop.independent and is_long and all(map(_is_whole, found))
        self.height, self.naming = named(self._height(), 1, _MAX_ROWS)
        self.before: list[Statement] = []

    def _height(self) -> Index:
        found, trips = self.found, cost.trips(self.loop)
        inner = [algebra.product(x.size for x in s.rows) for s in found]
        if not all(s.has_all_terms for s in found):
            height: Index = _RAGGED_ROWS * (2 if trips >= _MANY_TRIPS else 1)
        elif not all(map(_is_whole, found)):
            height = 2 * _RAGGED_ROWS
        else:
            each, cores = max(1, *map(cost.estimate, inner)), self.machine.cores
            height = max(_MAX_ROWS // each, 1)
            if self.is_shared:
                even = ceil_divide(trips, ceil_divide(trips, height * cores) * cores)
                height = algebra.maximum(even, min(_RAGGED_ROWS // each, trips))
        for s, rows in zip(found, inner, strict=True):
            copied = (
                0
                if s.left.kind == "load"
                else algebra.product(_longest(self.loop, x) for x in s.terms)
            )
            width = copied + (_longest(self.loop, s.column) if s.column else 1)
            size = rows * width * s.store.buffer.dtype.itemsize
            height = algebra.minimum(height, _MAX_BYTES // algebra.maximum(size, 1))
        return algebra.maximum(height, 1)

    def body(self) -> Body:
        if self.is_shared:
            blocks = ceil_divide(self.total, self.height)
            var = ir.loop_variable(blocks)
            first, is_even = var.expr * self.height, blocks * self.height == self.total
            count = self.height if is_even else algebra.minimum(self.height, self.total - first)
            each = self._block(Block(first, count, ir.loop_variable(count)))
            loops: Body = (For(var, blocks, each, True, location=self.loop.location),)
        else:
            loops = sums.in_blocks(self.loop, self.height, self._block)
        return when_not_empty(self.total, (*self.naming, *self.before, *loops))

    def _block(self, block: Block) -> Body:
        loop, wanted = self.loop, {s.store for s in self.found}
        body: list[Statement] = []
        for s in sums.find(self.program, loop, block):
            if s.store in wanted and block_products.can_compute(s):
                product, once, each = block_products.computing(
                    self.machine, s, block, self.height, threaded=not self.is_shared
                )
                self.before += once
                body += each
                loop = _using(loop, s, product, block.row.expr)
        trips = replace(loop, var=block.row, extent=block.count, body=at_trip(loop, block.trip))
        return (*body, trips)


def _using(loop: For, s: Sum, product: nodes.Buffer, row: Index) -> For:
    """The loop with the settled terms of `s` taken from the product, for the block's `row`."""
    place = (row, *(x.loop.var.expr + x.start for x in s.kept))
    adding: Body = (replace(s.store, value=nodes.load(product, place), pairwise=False),)
    terms = s.terms[0]
    settled = -terms.start
    for start, end in (0, settled), (settled + terms.size, terms.length):
        if start != end:
            own = ir.loop_variable(end - start)
            term = Substitution({terms.loop.var: start + own.expr}).statement(s.store)
            adding += (For(own, end - start, term, independent=True),)
    for inner in reversed(list(ir.walk(s.nest.body))):
        if any(inner is x.loop for x in s.kept):
            adding = (inner.with_bodies([adding]),)
    adding = Substitution(fresh=True).body(adding)

    def rewritten(body: Body) -> Body:
        result: list[Statement] = []
        for t in body:
            if t is not s.store:
                is_nest = isinstance(t, For) and t.var is s.nest.var
                t = ir.map_bodies(t, rewritten)
                result += [t] * (not isinstance(t, For) or bool(t.body)) + [*adding] * is_nest
        return tuple(result)

    return replace(loop, body=rewritten(loop.body))
