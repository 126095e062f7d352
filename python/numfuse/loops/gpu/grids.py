"""Turns a space of trips into kernels: a thread or a whole block takes each trip.

Grids and reduction trees depend on sizes alone, so results do not vary with the run or the GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.gpu import nests, teams, tiles, transposes
from numfuse.loops.gpu.ir import WARP, Kernel
from numfuse.loops.gpu.nests import Space
from numfuse.loops.gpu.teams import Team
from numfuse.loops.gpu.tiles import Tiling
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import at_most, memory_order, named, strides_along, when_not_empty
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Relocation, Substitution

# None of these is measured. They follow from an H100's 132 multiprocessors, each of which holds
# 2,048 threads, and from the limits that every supported GPU has.
_BLOCK, _MAX_TEAM = 256, 512  # Threads.
_MAX_BLOCKS = 2**31 - 1
_MAX_PARTIALS = 4096  # Blocks that each keep a partial sum, or scratch memory.
_SCRATCH_BYTES = 2**30
_SHARED_BYTES = 32 * 1024  # Of the 48 KiB that a kernel may declare; the rest is for sums.
# Trips from which one thread for each is enough: if they walk down columns, and if the order of
# memory favours neither way.
_MANY_COLUMNS, _MANY_TRIPS = 2**12, 2**15
_SHORT_COLUMN = 256
# So few trips, each so wide, are better launched one by one.
_FEW_TRIPS, _WIDE_TRIP = 32, 2**15


def can_run(space: Space) -> bool:
    """Whether there is a bound on the memory that a trip needs."""
    large = (b for b in nests.arrays_in(space.body) if not nests.fits_a_thread(b))
    return all(nests.largest_shape(buffer, space.bound) is not None for buffer in large)


@dataclass(frozen=True)
class Grids:
    program: Program
    machine: Machine

    def launches(self, space: Space, one_by_one: Callable[[], Body]) -> Body:
        """Sizes that are known only at run time choose between the ways there."""
        width = nests.width(space.body, space.bound)
        inner = list(nests.spaces_in(space.body))
        if not any(map(teams.shares, inner)):
            return self._by_threads(space)
        by_threads = at_most(width, nests.NARROW)
        if (order := _favours_threads(space, inner)) >= 0:
            many = at_most(_MANY_COLUMNS if order else _MANY_TRIPS, space.trips)
            short = at_most(width, _SHORT_COLUMN if order else nests.NARROW)
            by_threads = nodes.any_of(many, short)
        few = at_most(space.trips, _FEW_TRIPS), at_most(_WIDE_TRIP, width)

        def by_blocks() -> Body:
            is_few = nodes.all_of(*few)
            return _choose(is_few, one_by_one, lambda: self._by_teams(space, width))

        return _choose(by_threads, lambda: self._by_threads(space), by_blocks)

    def _by_threads(self, space: Space) -> Body:
        if kernel := transposes.tiled(self.program, space):
            return (kernel,)
        team = Team(self.program, self.machine, _BLOCK)
        large = [b for b in nests.arrays_in(space.body) if not nests.fits_a_thread(b)]
        wanted = Tiling(self.program, self.machine, space.flattened(), _BLOCK).tiles
        blocks, block, naming = _grid(wanted, space, large, _BLOCK)
        slots = algebra.minimum(blocks * _BLOCK, space.trips)
        places = _scratch(space, large, slots, block.expr * _BLOCK + team.thread.expr, True)
        loop = _moved(space, places).flattened()
        if not large:  # With scratch memory, each thread must take a tile's trips in turn.
            loop = replace(loop, body=ir.map_loops(loop.body, self._pipelined))
        tiling = Tiling(self.program, self.machine, loop, _BLOCK)
        if large:
            first = block.expr * _BLOCK + team.thread.expr
            body = tiles.every(
                first, blocks * _BLOCK, space.trips, lambda k: tiles.at_trip(loop, k)
            )
        else:
            body = tiling.share(team.thread.expr, block.expr, blocks)
        body = (*body, *(team.combined(space.sums) if space.sums else ()))
        return (*naming, *_allocs(places), *self._with_sums(space, team, body, block, blocks))

    def _pipelined(self, loop: For) -> Body:
        """A sum that one thread takes alone, with several of its loads in flight."""
        tiling = Tiling(self.program, self.machine, loop, 1)
        is_sum = loop.independent and any(a.combiner for a in loop.accesses)
        return tiling.share(0) if is_sum and tiling.unroll > 1 else (loop,)

    def _by_teams(self, space: Space, width: Index) -> Body:
        wanted = cost.estimate(width) // (4 if isinstance(width, int) else 2)
        threads = min(max(1 << max(wanted - 1, 0).bit_length(), WARP), _MAX_TEAM)
        team = Team(self.program, self.machine, threads)
        places: dict[Buffer, tuple[Buffer, Relocation]] = {}
        large, room = [], _SHARED_BYTES
        for buffer in _declared_for_all(space.body):
            shape = tuple(max(algebra.interval(n)[1], 1) for n in buffer.shape)
            shared = nodes.temporary(buffer.dtype, shape, memory_order(buffer))
            if (left := room - nests.most_bytes(shared)) >= 0:
                places[buffer], room = (shared, _relocation(shared, ())), left
                team.shared.append(shared)
            else:
                large.append(buffer)
        blocks, block, naming = _grid(space.trips, space, large, 1)
        scratch = _scratch(space, large, blocks, block.expr, False)
        loop = _moved(space, places | scratch).flattened()
        own = [each.variable for each in space.sums]
        body = tiles.every(
            block.expr, blocks, space.trips, lambda k: team.together(tiles.at_trip(loop, k), own)
        )
        return (*naming, *_allocs(scratch), *self._with_sums(space, team, body, block, blocks))

    def _with_sums(
        self, space: Space, team: Team, body: Body, block: Symbol, blocks: Index
    ) -> Body:
        """After `body`, the first thread of each block has its totals. One more block adds them."""
        team.atomic |= space.atomic
        body = (*(s for each in space.sums for s in each.start()), *body)
        if not space.sums:
            return (team.kernel(body, block, blocks),)
        if blocks == 1:
            stores = [replace(each.store, value=nodes.load(each.variable)) for each in space.sums]
            ending = team.first_only(when_not_empty(space.trips, tuple(stores)))
            return (team.kernel((*body, *ending), block, blocks),)
        partials = {each: nodes.temporary(each.variable.dtype, (blocks,)) for each in space.sums}
        keeping = [Store(p, (block.expr,), nodes.load(s.variable)) for s, p in partials.items()]
        var = ir.loop_variable(blocks)
        adding = (replace(s.store, value=nodes.load(p, (var.expr,))) for s, p in partials.items())
        last = Team(self.program, self.machine, _BLOCK)
        total = last.together((For(var, blocks, tuple(adding), independent=True),))
        return (
            *map(Alloc, partials.values()),
            team.kernel((*body, *team.first_only(keeping)), block, blocks),
            last.kernel(total, ir.loop_variable(1), 1),
        )


def single_thread(body: Body) -> Kernel:
    return Kernel(body, ir.loop_variable(1), 1, ir.loop_variable(1), 1)


def _choose(condition: Node, then: Callable[[], Body], otherwise: Callable[[], Body]) -> Body:
    if condition in (nodes.TRUE, nodes.FALSE):
        return then() if condition is nodes.TRUE else otherwise()
    return (ir.If(condition, then(), otherwise()),)


def _favours_threads(space: Space, inner: list[Space]) -> int:
    """Positive if neighbouring trips touch memory that is closer than that of inner trips."""
    local = set(nests.arrays_in(space.body))
    votes = 0
    for each in inner:
        loops = {0: space.loops[-1].var, 1: each.loops[-1].var}
        accesses = (a for s in each.body for a in s.accesses if a.buffer not in local)
        for step in strides_along(accesses, loops):
            if 1 in step:  # An index that trips read from data counts as far apart.
                votes += (step[0] < step[1]) - (step[0] > step[1]) if 0 in step else 0
    is_ragged = any(not space.bound.isdisjoint(algebra.leaves(each.trips)) for each in inner)
    return -1 if local or (is_ragged and not votes) else votes


def _declared_for_all(body: Body) -> list[Buffer]:
    """The arrays that a team declares together, outside the loops that it shares."""
    found = []
    for s in body:
        if isinstance(s, Alloc) and s.buffer.shape:
            found.append(s.buffer)
        elif not ((space := nests.space_of(s)) and teams.shares(space)):
            found += (buffer for inner in s.bodies() for buffer in _declared_for_all(inner))
    return found


def _largest(space: Space, buffer: Buffer) -> Shape:
    return nests.largest_shape(buffer, space.bound) or tuple(
        algebra.interval(n)[1] for n in buffer.shape
    )


def _grid(
    wanted: Index, space: Space, large: list[Buffer], copies: int
) -> tuple[Index, Symbol, Body]:
    """How many blocks to launch, if each has so many `copies` of the `large` arrays."""
    if not (space.sums or space.atomic or large):  # Each trip has a result, so they are not many.
        return wanted, ir.loop_variable(wanted), ()
    most: Index = _MAX_PARTIALS if space.sums or large else _MAX_BLOCKS
    if large:
        size = sum(algebra.product(_largest(space, b)) * b.dtype.itemsize for b in large)
        affordable = _SCRATCH_BYTES // algebra.maximum(size * copies, 1)
        most = algebra.minimum(most, algebra.maximum(affordable, 1))
    blocks = algebra.minimum(wanted, most)
    if space.sums:  # The block that adds the partial sums needs some.
        blocks = algebra.maximum(blocks, 1)
    blocks, naming = named(blocks, 0, _MAX_BLOCKS)
    return blocks, ir.loop_variable(blocks), naming


def _relocation(buffer: Buffer, slot: Shape) -> Relocation:
    return lambda index: (buffer, (*slot, *index))


def _scratch(
    space: Space, buffers: list[Buffer], slots: Index, slot: Index, interleaved: bool
) -> dict[Buffer, tuple[Buffer, Relocation]]:
    """For each buffer, one with a slot for each thread or block that declares it."""
    places = {}
    for buffer in buffers:
        order = [axis + 1 for axis in memory_order(buffer)]
        order = [*order, 0] if interleaved else [0, *order]
        scratch = nodes.temporary(buffer.dtype, (slots, *_largest(space, buffer)), order)
        places[buffer] = scratch, _relocation(scratch, (slot,))
    return places


def _moved(space: Space, places: dict[Buffer, tuple[Buffer, Relocation]]) -> Space:
    if not places:
        return space
    moving = Substitution(buffers={buffer: place[1] for buffer, place in places.items()})
    return replace(space, body=moving.body(nests.without_allocs(space.body, places.__contains__)))


def _allocs(places: dict[Buffer, tuple[Buffer, Relocation]]) -> list[Statement]:
    return [Alloc(buffer) for buffer, _ in places.values()]
