"""Chooses the loops whose trips are shared among threads.

A loop that accumulates is cut into chunks whose number depends on sizes alone, so that its result
is the same for any number of threads.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.loops import cost, dependence, ir, lanes, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, For, Program, Statement, Store
from numfuse.loops.nests import SHORT_AXIS, ceil_divide, named, nested, slope
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, at_trip

# Trips below which threads would share the work unevenly, so an inner loop is preferred.
_FEW_TRIPS = 8
_MAX_CHUNKS = 64  # Of a sum, and so the most threads that can share it.
# A chunk does at least this many instructions for each element of its partial result.
_WORK_PER_PARTIAL = 24
# By how much less work makes threads pay in a loop that repeats, which keeps the workers awake.
AWAKE_GAIN = 2
# Likewise if one thread would have to fetch the rows that all have just written (estimate).
_FOLLOWING_GAIN = 16
# Instructions in a loop for each byte that is saved before it, and the most in one array.
_WORK_PER_SAVED, _MAX_SAVED_BYTES = 2, 16 * 2**20


def parallelize(program: Program, machine: Machine) -> Program:
    def visit(body: Body, repeats: bool) -> Body:
        return _map_serial(body, functools.partial(choose, repeats=repeats))

    def choose(loop: For, repeats: bool) -> Body:
        urge = AWAKE_GAIN * cost.work(machine, loop) if repeats else 0
        if threaded := _threaded(program, machine, loop, urge):
            return threaded
        if loop.lanes > 1:
            return (loop,)
        loop = replace(loop, body=visit(loop.body, repeats or cost.trips(loop) >= _FEW_TRIPS))
        return (_with_followers(program, machine, loop),)

    return replace(program, body=visit(program.body, False))


def forks_repeatedly(loop: For) -> bool:
    """Whether it makes many trips on one thread, each of which may share work among threads."""
    if loop.threaded or loop.lanes > 1 or cost.trips(loop) < _FEW_TRIPS:
        return False
    return any(isinstance(s, For | ir.Call) and s.threaded for s in ir.walk(loop.body))


def _map_serial(body: Body, f: Callable[[For], Body]) -> Body:
    """Replaces the outermost loops, except for those that already run on threads."""
    return ir.map_outermost(body, lambda loop: (loop,) if loop.threaded else f(loop))


def _with_followers(program: Program, machine: Machine, loop: For) -> For:
    """Shares small loops too, if they walk the rows that other threads hold in their caches."""
    leaders = {}
    for s in ir.walk(loop.body):
        if isinstance(s, For) and s.threaded:
            urge = algebra.maximum(cost.work(machine, s), s.urge)
            if loop.bound.isdisjoint(algebra.leaves(urge)):
                leaders[s] = urge

    def follow(small: For) -> Body:
        # A sum would be cut into chunks, and its order must not depend on which loops lead.
        if small.independent and not dependence.accumulated(small):
            rows = {buffer for buffer in small.buffers if _walks_all(small, buffer)}
            for leader, urge in leaders.items():
                if rows & leader.written or rows & small.written & leader.buffers:
                    urge = algebra.minimum(urge, _FOLLOWING_GAIN * cost.work(machine, small))
                    return _threaded(program, machine, small, urge) or (small,)
        return (small,)

    return replace(loop, body=_map_serial(loop.body, follow)) if leaders else loop


def _walks_all(loop: For, buffer: Buffer) -> bool:
    """Whether the trips move from near one end of the buffer to near the other."""
    offsets = (buffer.offset(a.index) for a in loop.accesses if a.buffer is buffer and a.index)
    steps = (slope(offset, loop.var) for offset in offsets)
    spans = (cost.estimate(step) * cost.trips(loop) for step in steps if step is not None)
    return 2 * max(spans, default=0) > cost.estimate(buffer.size)


def _threaded(program: Program, machine: Machine, loop: For, urge: Index) -> Body:
    if not loop.independent:
        return ()
    work = cost.work(machine, loop)
    if saved := to_undo(program, loop):
        size = sum(cost.estimate(b.size) * b.dtype.itemsize for b in saved)
        if not all(map(_is_small_block, saved)) or cost.estimate(work) < _WORK_PER_SAVED * size:
            return ()
    if max(algebra.interval(e)[1] for e in (work, urge)) < machine.parallel_work:
        return ()
    if (swapped := _long_loop_outside(loop)) is not loop:
        return _threaded(program, machine, swapped, urge)
    if isinstance(loop.extent, int) and loop.extent < _FEW_TRIPS * loop.lanes:
        inner = (s for s in ir.walk(loop.body) if isinstance(s, For) and s.independent)
        most = max((cost.estimate(cost.work(machine, s)) for s in inner), default=0)
        is_nested = loop.lanes == 1 and most >= machine.parallel_work
        if calls := [s for s in loop.body if isinstance(s, ir.Call)]:
            is_nested = all(call.threaded for call in calls)
        if loop.extent < 2 * loop.lanes or (
            is_nested and cost.estimate(work) > 4 * loop.extent * machine.parallel_work
        ):
            return ()
    if not cost.is_thread_safe(machine, loop.body):
        return ()
    if shared := dependence.accumulated(loop):
        # An error would lose the chunks' totals.
        if saved and any(map(program.is_visible, shared)):
            return ()
        return _in_chunks(machine, loop, shared, work, urge)
    return (replace(loop, threaded=True, urge=urge),)


def to_undo(program: Program, loop: For) -> list[Buffer]:
    """What must be put back if a check raises, as threads may have run the trips after it."""
    if not (any(map(program.is_visible, loop.written)) and ir.may_raise(loop.body)):
        return []
    return sorted(loop.written, key=lambda buffer: buffer.serial)


def _is_small_block(buffer: Buffer) -> bool:
    """Whether it is dense in C order, and a copy of it adds little to peak memory."""
    is_dense = buffer.strides == nodes.temporary(buffer.dtype, buffer.shape).strides
    return is_dense and algebra.interval(buffer.size)[1] * buffer.dtype.itemsize <= _MAX_SAVED_BYTES


def _long_loop_outside(loop: For) -> For:
    """Swaps a short loop with the long one inside it, whose trips divide more evenly."""
    *names, inner = loop.body or (loop,)
    if not (isinstance(inner, For) and inner.independent and loop.lanes == inner.lanes == 1):
        return loop
    if not cost.trips(loop) <= SHORT_AXIS < cost.trips(inner) or inner.threaded:
        return loop
    if not all(isinstance(s, ir.Let) for s in names) or ir.Check in loop.kinds:
        return loop
    if not loop.bound.isdisjoint(nodes.leaves_of(inner.indices())) or dependence.accumulated(inner):
        return loop
    return replace(inner, body=(replace(loop, body=(*names, *inner.body)),))


class _Total(NamedTuple):
    """An accumulation of which each chunk keeps partial results."""

    store: Store  # What combines those, in the loops over `axes`.
    axes: list[tuple[Symbol, Index]]
    place: Shape  # Where the loop's own terms go among them.


def _totals(loop: For, shared: set[Buffer]) -> dict[tuple[Buffer, Shape], _Total]:
    """By the element that each accumulates in. Nothing, unless all can wait for the loop's end."""
    inner_loops = (s for s in ir.walk(loop.body) if isinstance(s, For) and s.counted)
    extents = {s.var: s.extent for s in inner_loops if s.extent is not None}
    plain = [a for a in loop.accesses if a.buffer in shared and not a.combiner]
    totals = {}
    for s in ir.walk(loop.body):
        if not (isinstance(s, Store) and s.combiner and s.buffer in shared):
            continue
        (own,), moving = s.own_accesses(), nodes.leaves_of(s.index) & loop.bound
        if not all(dependence.disjoint(own, a, loop.bound) for a in plain if a.buffer is s.buffer):
            return {}
        is_box = all(v in extents and not algebra.leaves(extents[v]) & loop.bound for v in moving)
        if is_box and dependence.always_exists(loop, s):
            axes = [(v, n) for v, n in extents.items() if v in moving]
            totals[s.buffer, s.index] = _Total(s, axes, tuple(v.expr for v, _ in axes))
        elif s.buffer.dtype.kind in "biu":  # It may land anywhere, as in a histogram.
            axes = [(ir.loop_variable(n), n) for n in s.buffer.shape]
            everywhere = replace(s, index=tuple(v.expr for v, _ in axes))
            totals[s.buffer, s.index] = _Total(everywhere, axes, s.index)
        else:
            return {}
    return totals


def _in_chunks(machine: Machine, loop: For, shared: set[Buffer], work: Index, urge: Index) -> Body:
    """Gives each chunk of trips its own accumulators, and then combines those in order."""
    if not (totals := _totals(loop, shared)):
        return ()
    shapes = {key: tuple(n for _, n in total.axes) for key, total in totals.items()}
    size = sum(map(algebra.product, shapes.values()))
    assert loop.extent is not None
    affordable = work // algebra.maximum(machine.parallel_work // 4, size * _WORK_PER_PARTIAL)
    if cost.estimate(work) >= 4 * machine.parallel_work and cost.estimate(affordable) < 2:
        return ()
    wanted = algebra.maximum(algebra.minimum(affordable, _MAX_CHUNKS), 1)
    # Chunks are whole groups of lanes, which spares all but the last a tail.
    length, naming = named(algebra.maximum(ceil_divide(loop.extent, wanted * loop.lanes), 1), 1)
    length = length * loop.lanes
    chunks, more_naming = named(ceil_divide(loop.extent, length), 0, _MAX_CHUNKS)
    if chunks == 1:
        return ()
    chunk = ir.loop_variable(chunks)
    partials = {key: nodes.temporary(key[0].dtype, (chunks, *shapes[key])) for key in totals}

    def privately(buffer: Buffer) -> Relocation:
        def relocate(at: Shape) -> tuple[Buffer, Shape]:
            total = totals.get((buffer, at))
            return (partials[buffer, at], (chunk.expr, *total.place)) if total else (buffer, at)

        return relocate

    private = replace(
        loop, body=Substitution(buffers={b: privately(b) for b in shared}).body(loop.body)
    )
    extent = algebra.minimum(length, loop.extent - chunk.expr * length)
    var = ir.loop_variable(extent)
    inner = replace(
        loop, var=var, extent=extent, body=at_trip(private, chunk.expr * length + var.expr)
    )
    clearing: list[Statement] = []
    combining: list[Statement] = []
    for key, (s, axes, _) in totals.items():
        assert s.combiner
        element = partials[key], (chunk.expr, *(v.expr for v, _ in axes))
        nothing = nodes.nothing(s.combiner, s.buffer.dtype)
        clearing += _in_lanes(machine, nested(axes, (Store(*element, nothing),)))
        adding = nested(axes, (replace(s, value=nodes.load(*element)),))
        combining += _in_lanes(machine, (For(chunk, chunks, adding),))
    shared_loop = For(chunk, chunks, (*clearing, inner), True, threaded=True, urge=urge)
    return (*naming, *more_naming, *map(ir.Alloc, partials.values()), shared_loop, *combining)


def _in_lanes(machine: Machine, body: Body) -> Body:
    return lanes.best_schedule(machine, Substitution(fresh=True).body(body))[1]
