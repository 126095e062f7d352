"""Finds the sums of products of which a block of a loop's trips can make one matrix product.

The loop's trips are the rows, and a loop inside it gives the columns. Only the settled terms take
part: those that every trip of the block has, and whose factors are final when the block starts. In
a factorisation or a triangular solve, those are the terms that earlier blocks produced.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Atom, Index, Symbol
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.ir import Access, Body, For, Program, Store
from numfuse.loops.nests import ceil_divide
from numfuse.loops.nodes import Node
from numfuse.loops.rewriting import Replacement, Substitution

# Terms of a pairwise sum up to which the kernels' order, in runs of 256, is about as accurate.
_MAX_PAIRWISE_TERMS = 8192


@dataclass(frozen=True)
class Block:
    """The `count` trips of a loop from trip `first` on, which `row` numbers from 0."""

    first: Index
    count: Index
    row: Symbol

    @property
    def trip(self) -> Index:
        return self.first + self.row.expr


class Span(NamedTuple):
    """The trips of a loop that `var` numbers from 0, of which `start` is the loop's first."""

    loop: For
    var: Symbol
    size: Index
    start: Index  # With `length`, in terms of the block's row.
    length: Index

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.length == self.size


@dataclass(frozen=True)
class Sum:
    """`left` moves with the block's row, `rows` and `terms`; `right`, with `terms` and `column`."""

    store: Store
    nest: For  # The outermost loop over the terms.
    rows: tuple[Span, ...]
    terms: tuple[Span, ...]
    column: Span | None  # With none, the product is that of a matrix and a vector.
    left: Node
    right: Node
    leads: bool  # Whether the first of `rows` lies directly in the loop, and so could stand for it.

    @property
    def kept(self) -> tuple[Span, ...]:
        return (*self.rows, self.column) if self.column else self.rows

    @property
    def is_rectangular(self) -> bool:
        return all(x.is_whole for x in self.kept)

    @property
    def has_all_terms(self) -> bool:
        return all(x.is_whole for x in self.terms)


def any_block(loop: For, height: Index) -> Block:
    """A block of up to `height` trips, whose first is a new symbol."""
    assert loop.extent is not None
    first = ir.loop_variable(loop.extent).expr
    count = algebra.minimum(height, algebra.last_iteration(loop.extent) + 1 - first)
    return Block(first, count, ir.loop_variable(count))


def in_blocks(loop: For, height: Index, rewrite: Callable[[Block], Body]) -> Body:
    """A loop over blocks, in order, whose body `rewrite` gives; nothing if that gives nothing."""
    assert loop.extent is not None
    block, blocks = any_block(loop, height), ceil_divide(algebra.maximum(loop.extent, 0), height)
    var, (first,), body = ir.loop_variable(blocks), algebra.symbols(block.first), rewrite(block)
    start = ir.Let(first, nodes.index(var.expr * height))
    return body and (For(var, blocks, (start, *body), location=loop.location),)


def find(program: Program, loop: For, block: Block) -> Iterator[Sum]:
    for path, store in stores_in(loop):
        if not is_sum_of_products(store) or not all(s.counted for s in path):
            continue
        a, b = (_expanded(loop, path, factor) for factor in store.value.args)
        for left, right in (a, b), (b, a):
            found = _as_product(path, store, left, right, block)
            if found and _is_settled(program, path, found, block):
                yield found
                break


def is_sum_of_products(s: ir.Statement) -> bool:
    if not (isinstance(s, Store) and s.combiner == "add" and s.value.kind == "multiply"):
        return False
    return s.buffer.dtype.char in "fdFD"


def stores_in(loop: For) -> Iterator[tuple[tuple[For, ...], Store]]:
    """Those that no branch guards, each with the loops around it."""
    for s in loop.body:
        if isinstance(s, For):
            yield from (((loop, *path), store) for path, store in stores_in(s))
        elif isinstance(s, Store):
            yield (loop,), s


def _expanded(loop: For, path: Sequence[For], node: Node) -> Node:
    """With each element of the loop's own temporaries replaced by what was stored there."""
    known = {}
    for load in nodes.loads([node]):
        buffer, at = load.detail
        writers = [s for s in ir.walk(loop.body) if not s.bodies() and buffer in s.written]
        if buffer in loop.buffers or len(writers) != 1:
            continue
        for around, store in stores_in(loop):
            own: dict[Index, Atom] = {s.var.expr: s.var for s in around if s not in path}
            fixed = all(e in own or e == x for e, x in zip(store.index, at, strict=False))
            if (
                store is writers[0]
                and not store.combiner
                and fixed
                and own.keys() <= {*store.index}
            ):
                places = {own[e]: x for e, x in zip(store.index, at, strict=True) if e in own}
                known[load] = Substitution(places).node(store.value)
    return Replacement(known).node(node) if known else node


def _as_product(
    path: Sequence[For], store: Store, left: Node, right: Node, block: Block
) -> Sum | None:
    loop, *inner = path
    moving = nodes.leaves_of(store.index)
    summed = [s for s in inner if s.var not in moving and _only_adds_to(s, store)]
    kept = [s for s in inner if s not in summed]
    columns = [s for s in kept if s.var not in left.leaves and s.var in right.leaves]
    rows = [s for s in kept if s.var in left.leaves and s.var not in right.leaves]
    if not summed or len(columns) > 1 or len(rows) + len(columns) != len(kept):
        return None
    needed = (left.leaves | right.leaves | (moving & summed[0].bound)) & loop.bound
    if not (needed <= {s.var for s in path} and left.buffers | right.buffers <= loop.buffers):
        return None
    if any(nodes.leaves_of(s.indices()) & loop.bound - {loop.var} for s in inner):
        return None
    if any(s.var not in moving for s in kept if s.var in summed[0].bound):
        return None
    spans = {s: _span(loop, s, right, block, widest=s not in summed) for s in inner}
    found = {s: span for s, span in spans.items() if span}
    fixed = rows + summed[: len(summed) if len(summed) > 1 else 0]
    if len(found) < len(inner) or not all(found[s].is_whole for s in fixed):
        return None
    is_pure = all(len(s.body) == 1 for s in inner[inner.index(summed[0]) :])
    if not (is_pure or found[summed[0]].is_whole):
        return None
    if store.pairwise and math.prod(map(cost.trips, summed)) > _MAX_PAIRWISE_TERMS:
        return None
    places: dict[Atom, Index] = {s.var: x.var.expr - x.start for s, x in found.items()}
    left, right = map(Substitution({loop.var: block.trip, **places}).node, (left, right))
    if block.row in right.leaves or block.row not in left.leaves:
        return None
    row_spans, term_spans = (tuple(found[s] for s in group) for group in (rows, summed))
    leads = inner[0] in rows and inner[0].var not in summed[0].bound
    column = found[columns[0]] if columns else None
    return Sum(store, summed[0], row_spans, term_spans, column, left, right, leads)


def _only_adds_to(loop: For, store: Store) -> bool:
    uses = [access for access in loop.accesses if access.buffer is store.buffer]
    return bool(uses) and all(access.combiner == "add" for access in uses)


def _span(outer: For, loop: For, right: Node, block: Block, widest: bool) -> Span | None:
    """The trips that some trip of the block makes, or else that all do, aligned as in `right`."""
    assert loop.extent is not None
    shift: Index = 0
    for e in (e for load in nodes.loads([right]) for e in load.detail[1]):
        step, drift = (algebra.split_linear(e, var) for var in (loop.var, outer.var))
        if step and drift and step[0] in (1, -1) and drift[0] in (1, -1):
            shift = step[0] * drift[0] * block.row.expr
    length = algebra.maximum(Substitution({outer.var: block.trip}).index(loop.extent), 0)
    low = dependence.extreme(shift, {block.row}, not widest)
    high = dependence.extreme(shift + length, {block.row}, widest)
    if low is None or high is None or not algebra.nonnegative(high - low):
        return None
    # If the widest span is that of the first or the last trip, all its elements exist.
    if widest and not any(
        high - low == algebra.substitute(length, {block.row: end}) for end in (0, block.count - 1)
    ):
        return None
    return Span(loop, ir.loop_variable(high - low), high - low, shift - low, length)


def _is_settled(program: Program, path: Sequence[For], found: Sum, block: Block) -> bool:
    """Whether the factors can be read at the start of the block."""
    loads = nodes.loads([found.left, found.right])
    reads = [Access(load.detail[0], load.detail[1], False) for load in loads]
    earlier = _before(path, found.nest)
    if not any(dependence.writes_any(program, s, {a.buffer for a in reads}) for s in earlier):
        return True
    body = Substitution({path[0].var: block.trip}).body(earlier)
    trips = For(block.row, block.count, body)
    inner = trips.bound | {x.var for x in (*found.kept, *found.terms)}
    pairs = dependence.clashes(program, reads, trips.accesses)
    return all(dependence.disjoint(a, b, inner) for a, b in pairs)


def _before(path: Sequence[For], nest: For) -> Body:
    """The outermost loop's body, less what cannot affect any trip's `nest`."""
    loop, inner, *_ = path
    if not loop.independent:
        return loop.body
    rest = inner if inner is nest else inner.with_bodies([_before(path[1:], nest)])
    return (*loop.body[: loop.body.index(inner)], rest)
