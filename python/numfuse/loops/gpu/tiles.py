"""Deals the trips of a loop to threads, in tiles: neighbouring threads take neighbouring trips."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.gpu.ir import when
from numfuse.loops.ir import Body, For, Program, Statement
from numfuse.loops.nests import at_most, ceil_divide
from numfuse.loops.rewriting import Replacement, Substitution

# Bytes that a thread asks for before it waits. By Little's law an H100 needs about 7 from each
# resident thread to reach its bandwidth, and more where registers limit the threads.
_BYTES_IN_FLIGHT = 32
_MAX_UNROLL = 4
# Instructions in a trip beyond which arithmetic hides the wait for memory. An estimate.
_BUSY_TRIP = 100


def at_trip(loop: For, trip: Index) -> Body:
    """A fresh copy of the body, whose variable keeps its bounds."""
    return Substitution(fresh=True).body((ir.Let(loop.var, nodes.index(trip)), *loop.body))


def every(first: Index, step: Index, count: Index, body: Callable[[Index], Body]) -> Body:
    """`body(k)` for `k in range(first, count, step)`, where `first < step`."""
    if step == count:
        return body(first)
    extent = ceil_divide(count - first, step)
    var = ir.loop_variable(extent)
    return (For(var, extent, body(first + var.expr * step)),)


@dataclass(frozen=True)
class Tiling:
    program: Program
    machine: Machine
    loop: For
    threads: int

    @cached_property
    def unroll(self) -> int:
        """The trips that each thread takes of one tile."""
        body = self.loop.body
        if not all(isinstance(s, ir.Let | ir.Alloc | ir.Store) for s in body):
            return 1
        if cost.straight_cost(self.machine, body) > _BUSY_TRIP:
            return 1
        read = {n.detail[0] for n in nodes.loads(cost.operands_in(body)) if n.detail[1]}
        wanted = _BYTES_IN_FLIGHT // max(sum(buffer.dtype.itemsize for buffer in read), 1)
        most = algebra.interval(self.extent)[1] // self.threads
        return max(min(wanted, most, _MAX_UNROLL), 1)

    @property
    def extent(self) -> Index:
        assert self.loop.extent is not None
        return self.loop.extent

    @property
    def tiles(self) -> Index:
        return ceil_divide(self.extent, self.threads * self.unroll)

    def tile(self, number: Index, thread: Index) -> Body:
        """What one thread does of a tile."""
        first = number * self.threads * self.unroll + thread
        trips = [first + k * self.threads for k in range(self.unroll)]
        whole = _loads_first(self.program, [at_trip(self.loop, trip) for trip in trips])
        is_whole = at_most(trips[-1] + 1, self.extent)
        if self.unroll == 1 or is_whole is nodes.TRUE:
            return when(is_whole, whole)
        left = ceil_divide(self.extent - first, self.threads)
        var = ir.loop_variable(left)
        tail = For(var, left, at_trip(self.loop, first + var.expr * self.threads))
        return when(is_whole, whole, [tail])

    def share(self, thread: Index, first: Index = 0, step: Index = 1) -> Body:
        """What one thread does of the tiles `first`, `first + step`, and so on."""
        return every(first, step, self.tiles, lambda number: self.tile(number, thread))


def _loads_first(program: Program, trips: Sequence[Body]) -> Body:
    """Independent trips, each of which asks for its operands before any has to wait for them."""
    if len(trips) == 1:
        return trips[0]
    early: list[Statement] = []
    late: list[Statement] = []
    for trip in trips:
        rest: list[Statement] = []
        undefined: set[object] = set()
        fetched: dict[nodes.Node, nodes.Node] = {}
        for s in trip:
            ready = [
                node
                for node in nodes.loads(s.operands())
                if node.detail[1]
                and undefined.isdisjoint(node.leaves | node.buffers)
                and not any(dependence.writes_any(program, r, node.buffers) for r in rest)
            ]
            for node in ready:
                if node not in fetched:
                    fetched[node] = nodes.load(variable := nodes.temporary(node.dtype))
                    early += (ir.Alloc(variable), ir.Store(variable, (), node))
            is_ready = undefined.isdisjoint(s.leaves) and len(ready) == len(s.accesses)
            new = Replacement({n: fetched[n] for n in ready}).statement(s) if ready else (s,)
            if isinstance(s, ir.Let) and is_ready:
                early += new
            else:
                rest += new
                undefined.update(s.defines())
        late += rest
    return (*early, *late)
