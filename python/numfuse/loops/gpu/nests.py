"""Finds the loops whose trips threads may share, and prepares them for that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.gpu.ir import map_statements
from numfuse.loops.ir import Alloc, Body, For, Statement, Store
from numfuse.loops.nests import memory_ranks, strides_along
from numfuse.loops.nodes import Buffer

# The combiners that a GPU applies atomically to integers, where their order cannot matter.
ATOMIC = frozenset(("add", "maximum", "minimum", "bit_and", "bit_or", "bit_xor"))
# Trips up to which sharing a loop among threads gains nothing: they fill one warp.
NARROW = 32
# Bytes in an array that a thread keeps to itself. The driver reserves that for every thread.
_LOCAL_BYTES = 512


@dataclass(frozen=True)
class Sum:
    """An element that many trips accumulate in, and the variable that stands for it in a thread."""

    store: Store
    variable: Buffer

    def start(self) -> Body:
        assert self.store.combiner
        nothing = nodes.nothing(self.store.combiner, self.variable.dtype)
        return Alloc(self.variable), Store(self.variable, (), nothing)


@dataclass(frozen=True)
class Space:
    """Perfectly nested independent loops, as one space of trips. The last moves fastest."""

    loops: tuple[For, ...]
    body: Body
    sums: tuple[Sum, ...]  # `body` accumulates in their variables.
    atomic: frozenset[Buffer]

    @cached_property
    def extents(self) -> Shape:
        return tuple(algebra.maximum(s.extent, 0) for s in self.loops if s.extent is not None)

    @cached_property
    def trips(self) -> Index:
        return algebra.product(self.extents)

    @cached_property
    def bound(self) -> frozenset[algebra.Atom]:
        return frozenset().union(*(loop.bound for loop in self.loops))

    def flattened(self) -> For:
        if len(self.loops) == 1:
            return For(self.loops[0].var, self.trips, self.body, independent=True)
        var = ir.loop_variable(self.trips)
        pairs = zip(self.loops, algebra.unravel(var.expr, self.extents), strict=True)
        lets = (ir.Let(loop.var, nodes.index(e)) for loop, e in pairs)
        return For(var, self.trips, (*lets, *self.body), independent=True)


def space_of(loop: Statement) -> Space | None:
    """None unless its trips can run at once, with a result that is the same on every run."""
    if not (isinstance(loop, For) and loop.independent and loop.counted) or ir.Call in loop.kinds:
        return None
    contended = dependence.accumulated(loop)
    sums: dict[tuple[Buffer, Shape], Sum] = {}
    atomic = set()
    for buffer in sorted(contended, key=lambda b: b.serial):
        stores = [s for s in ir.walk(loop.body) if _accumulates(s, buffer)]
        # A thread that fails a check stops, so the others could not collect its sum.
        is_fixed = ir.Check not in loop.kinds and all(
            loop.bound.isdisjoint(nodes.leaves_of(s.indices())) for s in stores
        )
        combiners = {s.combiner for s in stores if isinstance(s, Store)}
        if is_fixed and len(combiners) == 1:
            for s in stores:
                assert isinstance(s, Store)
                sums.setdefault((buffer, s.index), Sum(s, nodes.temporary(buffer.dtype)))
        elif buffer.dtype.kind in "biu" and combiners <= ATOMIC:
            atomic.add(buffer)
        else:
            return None

    def privately(s: Statement) -> list[Statement]:
        if isinstance(s, Store) and s.combiner and (s.buffer, s.index) in sums:
            return [replace(s, buffer=sums[s.buffer, s.index].variable, index=())]
        return [s]

    loops, body = _perfect_nest(loop, contended)
    body = map_statements(body, privately) if sums else body
    return Space(_in_memory_order(loops), body, tuple(sums.values()), frozenset(atomic))


def _accumulates(s: Statement, buffer: Buffer) -> bool:
    return isinstance(s, Store) and s.buffer is buffer and bool(s.combiner)


def _perfect_nest(outer: For, contended: set[Buffer]) -> tuple[list[For], Body]:
    loops, lets = [outer], list[Statement]()
    while loops[-1].body:
        *names, inner = loops[-1].body
        if not (isinstance(inner, For) and inner.independent and inner.counted):
            break
        is_rectangle = outer.bound.isdisjoint(nodes.leaves_of(inner.indices()))
        if not (is_rectangle and dependence.accumulated(inner) <= contended):
            break
        if not all(isinstance(s, ir.Let) and s.buffers.isdisjoint(outer.written) for s in names):
            break
        loops.append(inner)
        lets += names
    return loops, (*lets, *loops[-1].body)


def _in_memory_order(loops: list[For]) -> tuple[For, ...]:
    """So that neighbouring threads touch neighbouring elements. Writes count twice."""
    if len(loops) == 1:
        return tuple(loops)
    accesses = [a for a in loops[0].accesses for _ in range(1 + a.writes)]
    steps = strides_along(accesses, {k: loop.var for k, loop in enumerate(loops)})
    ranks = memory_ranks(steps, {k: cost.trips(loop) for k, loop in enumerate(loops)})
    return tuple(loops[k] for k in sorted(ranks, key=ranks.__getitem__))


def spaces_in(body: Body) -> Iterator[Space]:
    """At every depth, except for those that are part of another."""
    for s in body:
        if space := space_of(s):
            yield space
        for inner in (space.body,) if space else s.bodies():
            yield from spaces_in(inner)


def width(body: Body, bound: frozenset[algebra.Atom]) -> Index:
    """The most trips of any space inside; an estimate for those that depend on `bound`."""
    widest: Index = 0
    for space in spaces_in(body):
        is_known = bound.isdisjoint(algebra.leaves(space.trips))
        trips = space.trips if is_known else algebra.product(map(cost.trips, space.loops))
        widest = algebra.maximum(widest, trips)
    return widest


def arrays_in(body: Body) -> list[Buffer]:
    return [s.buffer for s in ir.walk(body) if isinstance(s, Alloc) and s.buffer.shape]


def most_bytes(buffer: Buffer) -> int:
    return algebra.interval(buffer.size)[1] * buffer.dtype.itemsize


def fits_a_thread(buffer: Buffer) -> bool:
    return most_bytes(buffer) <= _LOCAL_BYTES


def without_allocs(body: Body, is_moved: Callable[[Buffer], bool]) -> Body:
    return map_statements(
        body, lambda s: [] if isinstance(s, Alloc) and is_moved(s.buffer) else [s]
    )


def largest_shape(buffer: Buffer, bound: frozenset[algebra.Atom]) -> Shape | None:
    """One that holds the buffer on every trip, if there is one of a plausible size."""
    sizes = dependence.extremes(buffer.shape, bound, True)
    if sizes is None or any(isinstance(n, int) and n >= 2**31 for n in sizes):
        return None
    symbols = (s for n in sizes for s in algebra.leaves(n) if isinstance(s, Symbol))
    return None if bound.intersection(symbols) else tuple(algebra.maximum(n, 0) for n in sizes)
