"""Lets the threads of a block run one body together.

They all run its scalar statements, each on its own copies of the variables, so that they all take
the same branches. They share the trips of its wide loops, and the first one does its other writes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import DType
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.gpu import nests
from numfuse.loops.gpu.ir import WARP, Barrier, Kernel, Shuffle, is_variable, when_zero
from numfuse.loops.gpu.nests import Space, Sum
from numfuse.loops.gpu.tiles import Tiling
from numfuse.loops.ir import Alloc, Body, For, If, Program, Statement, Store
from numfuse.loops.nests import when_not_empty
from numfuse.loops.nodes import Buffer, Node

# So that the totals of warps, for all dtypes together, take under 16 KiB of shared memory.
_SUMS_AT_ONCE = 12


def shares(space: Space) -> bool:
    """Whether a team does better to share the space than the loops inside it."""
    if any(ir.Check in s.kinds for s in space.body):  # A thread that stops would miss a barrier.
        return False
    if not all(map(nests.fits_a_thread, nests.arrays_in(space.body))):
        return False
    trips = cost.estimate(space.trips)
    return trips >= nests.NARROW or trips >= cost.estimate(nests.width(space.body, space.bound))


class Team:
    """Gathers what a kernel needs to be told about the bodies that it is given."""

    def __init__(self, program: Program, machine: Machine, threads: int) -> None:
        self.program, self.machine, self.threads = program, machine, threads
        self.thread = ir.loop_variable(threads)
        self.shared: list[Buffer] = []
        self.atomic: set[Buffer] = set()
        self._own: set[Buffer] = set()  # The variables of which each thread has a copy.
        self._written: frozenset[Buffer] = frozenset()
        self._totals: dict[tuple[DType, int], Buffer] = {}  # By dtype and place in a batch.

    def kernel(self, body: Sequence[Statement], block: algebra.Symbol, blocks: Index) -> Kernel:
        shared, atomic = tuple(self.shared), frozenset(self.atomic)
        return Kernel(tuple(body), block, blocks, self.thread, self.threads, shared, atomic)

    def first_only(self, body: Sequence[Statement]) -> Body:
        return when_zero(self.thread.expr, body)

    def together(self, body: Body, own: Sequence[Buffer] = ()) -> Body:
        """`own` are variables that each thread has declared already."""
        self._own.update(own)
        self._written = frozenset().union(*(s.written for s in body))
        return self._together(body)

    def _together(self, body: Body) -> Body:
        result: list[Statement] = []
        for s in body:
            for new in self._statement(s):
                if not (isinstance(new, Barrier) and result and isinstance(result[-1], Barrier)):
                    result.append(new)
        return tuple(result)

    def _settle(self, buffers: frozenset[Buffer]) -> Body:
        """A barrier, if some thread may yet write what the others have just touched, or has."""
        others = self._written - self._own
        clashes = (self.program.may_alias(a, b) for a in buffers - self._own for b in others)
        return (Barrier(),) if any(clashes) else ()

    def _decided(self, condition: Node) -> tuple[Body, Node]:
        """No thread may go on to change what a condition reads until all have read it."""
        if not (barrier := self._settle(condition.buffers)):
            return (), condition
        variable = nodes.temporary(condition.dtype)
        return (Alloc(variable), Store(variable, (), condition), *barrier), nodes.load(variable)

    def _statement(self, s: Statement) -> Body:
        match s:
            case Alloc(buffer):
                assert not buffer.shape
                self._own.add(buffer)
                return (s,)
            case Store() if s.buffer not in self._own:
                return (*self.first_only([s]), Barrier())
            case If(condition, then, otherwise):
                before, condition = self._decided(condition)
                return (*before, If(condition, self._together(then), self._together(otherwise)))
            case ir.Continue(condition):
                before, condition = self._decided(condition)
                return (*before, replace(s, condition=condition))
            case For() if (space := nests.space_of(s)) and self._can_share(space):
                return self._shared(space)
        if s.bodies():
            return (ir.map_bodies(s, self._together),)
        return (s, *self._settle(s.buffers))

    def _can_share(self, space: Space) -> bool:
        written = ir.as_one(space.body).written
        return shares(space) and self._own.isdisjoint(written)

    def _shared(self, space: Space) -> Body:
        loop = space.flattened()
        self.atomic |= space.atomic
        trips = Tiling(self.program, self.machine, loop, self.threads).share(self.thread.expr)
        totals = {each.variable for each in space.sums}
        if not totals:
            return (*trips, *self._settle(loop.buffers))
        self._own |= totals
        stores = [replace(each.store, value=nodes.load(each.variable)) for each in space.sums]
        return (
            *(s for each in space.sums for s in each.start()),
            *trips,
            *self.combined(space.sums),
            *self._together(when_not_empty(space.trips, tuple(stores))),
        )

    def combined(self, sums: Sequence[Sum]) -> Body:
        """Gives every thread the total of all their variables, by a tree of fixed shape."""
        batches = (sums[k : k + _SUMS_AT_ONCE] for k in range(0, len(sums), _SUMS_AT_ONCE))
        return tuple(s for batch in batches for s in self._batch_combined(batch))

    def _batch_combined(self, sums: Sequence[Sum]) -> Body:
        """It ends with a barrier, so the next batch may use the same shared memory."""
        thread, warps = self.thread.expr, self.threads // WARP
        within: list[Statement] = []
        across: list[Statement] = []
        for place, each in enumerate(sums):
            mine, other = each.variable, nodes.temporary(each.variable.dtype)
            assert each.store.combiner and is_variable(mine)
            within.append(Alloc(other))
            for distance in (16, 8, 4, 2, 1):
                total = _tree(each.store.combiner, [nodes.load(mine), nodes.load(other)])
                within += (Shuffle(other, mine, distance), Store(mine, (), total))
            if (totals := self._totals.get((mine.dtype, place))) is None:
                totals = self._totals[mine.dtype, place] = nodes.temporary(mine.dtype, (warps,))
                self.shared.append(totals)
            within += when_zero(thread % WARP, [Store(totals, (thread // WARP,), nodes.load(mine))])
            terms = [nodes.load(totals, (k,)) for k in range(warps)]
            across.append(Store(mine, (), _tree(each.store.combiner, terms)))
        return (*within, Barrier(), *across, Barrier())


def _tree(combiner: str, terms: Sequence[Node]) -> Node:
    if len(terms) == 1:
        return terms[0]
    halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
    return nodes.primitive(combiner, terms[0].dtype, *(_tree(combiner, half) for half in halves))
