"""Merges loops that walk the same memory, so that it is read while it is still in cache."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import BOOL
from numfuse.loops import cost, dependence, ir, lanes, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Body, For, If, Program, Statement
from numfuse.loops.nests import SHORT_AXIS, at_most, slope
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Relocation, Substitution, at_trip, can_copy

# Statements searched backwards for a partner, which keeps compile time linear.
_WINDOW = 64
# Possible partners that are tried among them. Each takes up to a millisecond to rule out.
_MAX_TRIES = 6
# Accesses in a merged loop: testing their dependences takes quadratic time.
_MAX_ACCESSES = 160


def mark_independent(program: Program, machine: Machine) -> Program:
    """Finds the user's loops whose trips could run in any order."""

    def mark(loop: For) -> list[Statement]:
        if loop.independent or not dependence.trips_are_independent(program, loop):
            return [loop]
        read = lanes.Varying(loop).symbols - {loop.var}

        def mark_ragged(inner: For) -> list[Statement]:
            return [replace(inner, ragged=not read.isdisjoint(nodes.leaves_of(inner.indices())))]

        return [replace(loop, independent=True, body=ir.map_loops(loop.body, mark_ragged))]

    return replace(program, body=ir.map_loops(program.body, mark))


def fuse(program: Program, machine: Machine) -> Program:
    return replace(program, body=fuse_body(program, program.body))


def fuse_body(program: Program, body: Body) -> Body:
    done: list[Statement] = []
    pending = list(body)[::-1]
    precedes = functools.cache(functools.partial(dependence.must_precede, program))
    while pending:
        statement = pending.pop()
        merged = _merge_guards(done, statement) or _merge_upwards(
            program, done, statement, precedes
        )
        if merged:
            pending += merged[::-1]
        else:
            done.append(statement)
    return tuple(
        ir.map_bodies(s, lambda inner: fuse_body(program, inner)) if For in s.kinds else s
        for s in done
    )


def is_movable(statement: Statement) -> bool:
    """Whether its parts may be interleaved with those of other statements."""
    return can_copy(statement) and statement.kinds.isdisjoint((ir.Check, ir.Call))


def _merge_guards(done: list[Statement], second: Statement) -> Body:
    """Takes the last statement out of `done`, if it is under the same guard as `second`."""
    first = done[-1] if done else None
    if not (isinstance(first, If) and isinstance(second, If) and is_movable(second)):
        return ()
    if first.condition is not second.condition or first.condition.buffers or not is_movable(first):
        return ()
    done.pop()
    return (If(first.condition, first.then + second.then, first.otherwise + second.otherwise),)


def _merge_upwards(
    program: Program,
    done: list[Statement],
    second: Statement,
    precedes: Callable[[Statement, Statement], bool],
) -> Body:
    """Takes a partner for `second` out of `done`; gives the merged loop and what must follow it."""
    if not isinstance(second, For | ir.Store) or not is_movable(second):
        return ()
    arrays = {buffer for buffer in second.buffers if buffer.shape}
    needed: list[Statement] = [second]  # What cannot be moved below the merged loop.
    examined, tries = len(done), _MAX_TRIES
    for k in range(len(done) - 1, max(len(done) - _WINDOW, 0) - 1, -1) if arrays else ():
        first = done[k]
        if not (isinstance(first, For) and first.independent and is_movable(first)):
            continue
        if arrays.isdisjoint(first.buffers) or not _may_align(first, second):
            continue
        for between in reversed(done[k + 1 : examined]):
            if any(precedes(between, s) for s in needed):
                needed.append(between)
        examined = k + 1
        blocked = any(precedes(first, s) for s in needed[1:])
        if not blocked and (merged := _merge(program, first, second)):
            below = [s for s in done[k + 1 :] if s not in needed]
            done[k:] = [s for s in done[k + 1 :] if s in needed]
            return (merged, *below)
        if not (tries := tries - 1):
            break
    return ()


def _has_rows(loop: For) -> bool:
    """Whether a trip does enough work to pay for a guard."""
    return loop.has_loops and cost.trips(loop) > SHORT_AXIS


def _may_align(first: For, second: Statement) -> bool:
    return (isinstance(second, For) and second.extent == first.extent) or _has_rows(first)


def _merge(program: Program, first: For, second: Statement) -> For | None:
    if len(first.accesses) + len(second.accesses) > _MAX_ACCESSES:
        return None
    for head, tail in _alignments(program, first, second):
        if not _come_close(head, tail):
            continue
        inner = head.bound | tail.bound
        pairs = dependence.clashes(program, head.accesses, tail.accesses)
        if all(dependence.same_trip_only(a, b, head.var, inner) for a, b in pairs):
            return replace(head, body=head.body + tail.body)
    return None


def _come_close(head: For, tail: For) -> bool:
    """False for far-apart rows, or a row and a column, which would gain nothing from merging."""
    for a, b in itertools.product(head.accesses, tail.accesses):
        if a.buffer is b.buffer and a.index and b.index:
            first, second = a.buffer.offset(a.index), a.buffer.offset(b.index)
            steps = {slope(first, head.var), slope(second, head.var)} - {None, 0}
            if len(steps) > 1:
                continue
            moves = head.var in nodes.leaves_of(a.index)
            if moves and not dependence.disjoint(a, b, head.bound | tail.bound):
                return True
            if cost.estimate(first - second) * a.buffer.dtype.itemsize < cost.CACHE_LINE:
                return True
    return False


def _alignments(program: Program, first: For, second: Statement) -> Iterator[tuple[For, For]]:
    """Ways to write the two statements as loops over one variable."""
    has_rows = _has_rows(first)
    if isinstance(second, For) and second.independent:
        if first.extent == second.extent:
            yield first, replace(first, body=at_trip(second, first.var.expr))
            return
        if has_rows and (shift := _shift(program, first, second)) is not None:
            if inside := _within(second, first, shift):
                yield first, inside
            elif inside := _within(first, second, -shift):
                yield inside, second
    if has_rows and (single := _in_one_trip(program, first, second)):
        yield first, single


def _shift(program: Program, first: For, second: For) -> Index | None:
    """The trip of `first` that works on the rows that trip 0 of `second` does."""
    pairs = dependence.clashes(program, first.accesses, second.accesses)
    meeting = [pair for pair in pairs if not dependence.disjoint(*pair, first.bound | second.bound)]
    theirs = dependence.rows(second, (b for _, b in meeting))
    for buffer, (axis, offset) in dependence.rows(first, (a for a, _ in meeting)).items():
        if theirs.get(buffer, (None,))[0] == axis:
            return theirs[buffer][1] - offset
    return None


def _within(part: For, loop: For, shift: Index) -> For | None:
    """`part` as the trips of `loop` that start at `shift`, if it fits and fills most of them."""
    assert part.extent is not None and loop.extent is not None
    if ir.RowProduct in part.kinds:  # Under a guard, its rows could not form blocks.
        return None
    if all(sum(n != 1 for n in a.buffer.shape) < 2 for a in part.accesses):
        return None  # Its trips are single elements, which a guard would slow in vector lanes.
    fits = algebra.nonnegative(shift) and algebra.nonnegative(loop.extent - part.extent - shift)
    if not fits or 2 * cost.trips(part) < cost.trips(loop):
        return None
    trip = loop.var.expr - shift
    guard = nodes.all_of(at_most(0, trip), at_most(trip, part.extent - 1))
    return replace(loop, body=(If(guard, at_trip(part, trip)),))


def _in_one_trip(program: Program, loop: For, statement: Statement) -> For | None:
    """A statement that concerns a single row of `loop`, as part of the trip for that row."""
    rows = dependence.rows(loop)
    shared: list[Access] = [
        b for _, b in dependence.clashes(program, loop.accesses, statement.accesses)
    ]
    if (
        not shared
        or ir.RowProduct in statement.kinds
        or any(a.combiner for a in statement.accesses)
    ):
        return None
    if not all(a.buffer in rows and a.index for a in shared):
        return None
    trips = {a.index[rows[a.buffer][0]] - rows[a.buffer][1] for a in shared if a.index}
    trip = trips.pop()
    assert loop.extent is not None
    if trips or not statement.bound.isdisjoint(algebra.leaves(trip)):
        return None
    if not (algebra.nonnegative(trip) and algebra.nonnegative(loop.extent - 1 - trip)):
        return None

    def by_row(buffer: Buffer) -> Relocation:
        axis, offset = rows[buffer]

        def relocate(index: Shape) -> tuple[Buffer, Shape]:
            if index[axis] - offset != trip:  # Another row, which both only read.
                return buffer, index
            return buffer, (*index[:axis], loop.var.expr + offset, *index[axis + 1 :])

        return relocate

    moved = Substitution(buffers={a.buffer: by_row(a.buffer) for a in shared}).statement(statement)
    guard = nodes.primitive("equal", BOOL, nodes.index(loop.var.expr), nodes.index(trip))
    return replace(loop, body=(If(guard, moved),))
