"""Traces a loop into one region, by guessing at what it carries until the guesses hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numfuse.frontend import regions
from numfuse.frontend.carried import Carried, Trip, hinted, revised
from numfuse.frontend.forms import Form, Int, Number, Slots, build, join_all
from numfuse.frontend.growing import Growing, GrowingList, Row, inner_forms, length_of
from numfuse.frontend.machine import Machine
from numfuse.frontend.regions import NEXT, Leaf, Tree, leaves
from numfuse.frontend.structures import Outlook, Same
from numfuse.frontend.values import UNBOUND, Cell, Choice, Lost, Mutable, State
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.builder import MAX_TRIPS
from numfuse.hlo.ir import BOOL, INT64, TensorType, Type, Value, now
from numfuse.ops import python_ints as ints
from numfuse.ops.tracing import Unsupported

MAX_PEELED = 2  # First trips that are traced apart, so that types can settle.
_MAX_PASSES = 12  # Over a body, before its guesses are given up. Most loops take 1 to 3.
_MAX_SPARE = 2**30  # Bytes reserved for a list that may never need them. They are not touched.


@dataclass(frozen=True)
class Loop:
    """`body(i)` traces one trip. Its `NEXT` leaves go round again; all others leave the loop."""

    body: Callable[[Index], Tree]
    key: Hashable  # Identifies the loop in the source.
    counters: Mapping[Cell, frozenset[int | None]] = field(default_factory=dict)


def roll(m: Machine, count: Index | None, loop: Loop, short: bool = False, first: int = 0) -> Tree:
    """Traces the trips from `first` on; with no `count`, until the body leaves the loop."""
    remaining = None if count is None else algebra.maximum(count - first, 0)
    if remaining == 0:
        return m.here()
    attempt = _Attempt(m, remaining, loop, first, short)
    if attempt.settle(may_peel=first < MAX_PEELED):
        return attempt.finish()

    def peeled() -> Tree:
        return m.then(loop.body(first), lambda: roll(m, count, loop, short, first + 1))

    return m.fork(True if count is None else ints.compare("less", first, count), peeled, m.here)


class _Attempt:
    """Traces the body over and over, until its guesses at the carried cells hold."""

    def __init__(self, m: Machine, count: Index | None, loop: Loop, first: int, short: bool):
        self.m, self.count, self.loop, self.first, self.short = m, count, loop, first, short
        self.parent, self.entry = m.builder.current, m.state
        self.location = m.builder.location
        self.guesses: dict[Cell, Carried] = {}
        self.dropped: set[Cell] = set()  # Live on entry, but not after a trip.
        self.has_exits = self.failed = False
        outlook = m.outlook()
        kinds = tuple(outlook.form_of(v).kind for cell, v in self.entry.items() if _is_data(v))
        self.key = loop.key, self.location, first, kinds

    def _trip(self, cell: Cell) -> Trip:
        most = MAX_TRIPS if self.count is None else self.count
        return Trip(self.entry.get(cell), None, (), most, self.loop.counters.get(cell))

    def settle(self, may_peel: bool) -> bool:
        """False if the first trip should be peeled instead."""
        m, known = self.m, len(self.m.problems)
        hints, outlook = m.loop_hints.get(self.key, {}), m.outlook()
        for cell, value in self.entry.items():
            start = outlook.form_of(value) if cell.name in hints else None
            if start and hints[cell.name][0] == start.kind:
                self.guesses[cell] = hinted(start, hints[cell.name][1], self._trip(cell))
        for _ in range(_MAX_PASSES):
            self._trace()
            held = self._revise()
            if len(m.problems) > known:
                self.failed = True
                return True
            if may_peel and any(self._settles_later(cell, held) for cell in self.guesses):
                m.builder.current, m.state = self.parent, self.entry
                m.builder.location = self.location
                return False
            if held:
                return True
        raise Unsupported("the types of the variables in this loop do not settle")

    def _trace(self) -> None:
        m, b = self.m, self.m.builder
        b.current, b.location = self.parent, self.location
        b.current = self.prologue = b.block()
        self.start = m.state = {c: v for c, v in self.entry.items() if c not in self.dropped}
        self._reserve()
        self.time = now()
        self.types = [t for guess in self.guesses.values() for t in guess.form.types()]
        b.current = self.block = b.loop_block(self.count, [TensorType(INT64), *self.types])
        trip = self.block.params[0].symbol
        if self.short:
            m.short_loops.append(trip)
        params, m.state = iter(self.block.params[2:]), dict(self.start)
        for cell, guess in self.guesses.items():
            if cell in self.start:
                within = guess.at(self.start[cell], trip.expr)
                m.state[cell] = build(guess.form, params, m.state, within)
            else:
                for _ in guess.form.types():
                    next(params)
        self.header = dict(m.state)
        outer, m.loop_start = m.loop_start, self.time
        try:
            with m.identities.inside_loop(self.time, self.block.params[0]):
                self.tree = m.attempt(lambda: self.loop.body(trip.expr + self.first))
        finally:
            m.loop_start = outer
        self.outlooks = {leaf: m.outlook(self.time, leaf.state) for leaf in leaves(self.tree)}
        self.has_exits = any(leaf.kind != NEXT for leaf in self.outlooks)

    def _reserve(self) -> None:
        """Gives a list all the room that it can need, so that it never moves."""
        for cell, guess in self.guesses.items():
            form = guess.form
            if isinstance(form, Growing) and cell in self.start:
                columns = None
                if (growth := self._growth(guess.trend, form.element)) is not None:
                    contents, at = self.start[cell], self.m.outlook()
                    if growth != 0 or getattr(contents, "element", None) != form.element:
                        room = length_of(contents) + growth
                        contents = GrowingList.of(contents, form.element, room, at)
                    self.start[cell], columns = contents, getattr(contents, "columns", None)
                self.guesses[cell] = replace(guess, form=replace(form, columns=columns))

    def _growth(self, trend: tuple[Index, Index] | None, element: Form) -> Index | None:
        """The most that a list gains, if it gains just that or that is little enough to reserve."""
        if not trend or self.count is None or self.has_exits:
            return None
        growth = algebra.maximum(trend[1], 0) * self.count
        each = sum(algebra.product(t.shape) * t.dtype.itemsize for t in element.types())
        is_exact = trend[0] == trend[1]
        return growth if is_exact or self.m.builder.decide(_MAX_SPARE - growth * each) else None

    def _revise(self) -> bool:
        before, dropped = dict(self.guesses), len(self.dropped)
        cells = {cell: None for leaf in self.outlooks for cell in leaf.state}
        again = [leaf for leaf in self.outlooks if leaf.kind == NEXT]
        self.dropped |= {c for c in self.start if any(c not in leaf.state for leaf in again)}
        outside = self.m.outlook(self.time, self.start)
        for cell in cells:
            ends = [(at.state[cell], at) for leaf, at in self._arrivals(cell)]
            if cell.serial > self.time or not ends:
                continue
            if cell not in self.guesses and cell in self.start:
                if all(value is self.start[cell] for value, _ in ends):
                    continue
            start = self.start.get(cell, ends[0][0])
            form = (outside if cell in self.start else ends[0][1]).form_of(start)
            trip = replace(self._trip(cell), header=self.header.get(cell), ends=ends)
            guess = self.guesses.get(cell, Carried(form))
            new = revised(guess, trip if cell in self.start else replace(trip, steps=None))
            if isinstance(guess.form, Growing) and guess.form.columns is not None:
                # If the list moved although it had room, it must be carried.
                if new.trend == guess.trend and new.form == replace(guess.form, columns=None):
                    new = Carried(replace(guess.form, length=Int(0), columns=None), None, 1)
            if cell in self.guesses or new is not guess or cell not in self.start:
                self.guesses[cell] = new
        return self.guesses == before and len(self.dropped) == dropped

    def _arrivals(self, cell: Cell) -> list[tuple[Leaf, Outlook]]:
        """The leaves whose value for this cell can be read later."""
        return [
            (leaf, at)
            for leaf, at in self.outlooks.items()
            if cell in leaf.state and (leaf.kind != NEXT or cell in self.start)
        ]

    def _settles_later(self, cell: Cell, held: bool) -> bool:
        """Whether the cell has a kind on the first trip alone, and that gets in the way."""
        start = self.start.get(cell, UNBOUND)
        ends = [
            at.form_of(at.state[cell]) for leaf, at in self._arrivals(cell) if leaf.kind == NEXT
        ]
        if start is UNBOUND or not ends:
            return False
        first = self.m.outlook(self.time, self.start).form_of(start).options
        later = join_all(ends).options
        if {form.kind for form in first} <= {form.kind for form in later}:
            return False
        if all(isinstance(form.opened(), Number | Int) for form in (*first, *later)):
            header = self.header[cell]
            return held and isinstance(header, Choice) and header.tested
        return True

    def finish(self) -> Tree:
        m, b = self.m, self.m.builder
        if self.failed:  # Tracing goes on only to find more problems.
            lost = dict.fromkeys(self.guesses, Lost())
            b.current, m.state = self.parent, self.entry | lost
            return m.here()
        if any(isinstance(f, Row) for g in self.guesses.values() for f in inner_forms(g.form)):
            if m.strategy.unrolls_objects:
                raise Unsupported("the lists in a list of run-time length can only be read")
            m.rolled_objects = True
        outside = m.outlook(self.time, self.start)
        m.loop_hints[self.key] = {
            cell.name: (outside.form_of(self.start[cell]).kind, guess)
            for cell, guess in self.guesses.items()
            if cell.name and cell in self.start
        }
        kinds = list(dict.fromkeys([NEXT, *(leaf.kind for leaf in self.outlooks)]))
        slots: dict[Leaf, Slots] = {}
        for leaf, at in self.outlooks.items():
            with b.inside(leaf.block), m.identities.inside_loop(self.time, self.block.params[0]):
                flags = [b.constant(leaf.kind == NEXT), b.index(kinds.index(leaf.kind))]
                present = leaf.state if leaf.kind != NEXT else self.start.keys() & leaf.state.keys()
                given = self._flatten(at, present)
                slots[leaf] = [
                    *flags,
                    *(x or p for x, p in zip(given, self.block.params[2:], strict=True)),
                ]
        types: list[Type] = [TensorType(BOOL), TensorType(INT64), *self.types]
        with b.inside(self.block):
            proceed, *updated = regions.filled(regions.close(self.tree, types, slots), types)
        b.current, b.location = self.prologue, self.location
        initial = [b.index(0), *regions.filled(self._flatten(outside, self.start), self.types)]
        for cell in self.start:
            if isinstance(cell, Mutable) and cell.frozen and cell.changed > self.time:
                name = cell.cls.__name__
                raise Unsupported(
                    f"this loop changes a {name} that it also reaches by another name"
                )
        tag, *results = b.loop(self.block, initial, proceed, updated)
        b.current = regions.spliced(Leaf(self.prologue, NEXT, {}), self.parent).block
        cases = [(k, kind) for k, kind in enumerate(kinds) if self._ways(kind)]
        m.state = {}
        return m.switch(tag, cases, lambda kind: self._arrive(kind, results))

    def _flatten(self, at: Outlook, present: Any) -> Slots:
        slots: Slots = []
        for cell, guess in self.guesses.items():
            absent: Slots = [None] * len(guess.form.types())
            slots += guess.form.flatten(at.state[cell], at) if cell in present else absent
        return slots

    def _ways(self, kind: Hashable) -> list[Outlook]:
        """The states in which the loop can end with this kind."""
        ways = [at for leaf, at in self.outlooks.items() if leaf.kind == kind]
        if kind != NEXT:
            return ways
        if self.count is None:
            return []
        runs = algebra.nonnegative(self.count - 1)
        return ways if runs else [*ways, self.m.outlook(self.time, self.start)]

    def _arrive(self, kind: Hashable, results: list[Value]) -> Tree:
        ways, remaining = self._ways(kind), iter(results)
        state: State = {c: v for c, v in self.start.items() if all(c in at.state for at in ways)}
        for cell, guess in self.guesses.items():
            slots = iter([next(remaining) for _ in guess.form.types()])
            if cell in state or (kind != NEXT and all(cell in at.state for at in ways)):
                within: Form = join_all([at.form_of(at.state[cell]) for at in ways])
                if guess.trend and kind == NEXT and self.count is not None:
                    within = guess.at(self.start[cell], self.count)
                elif guess.trusted or (isinstance(within, Growing) and not guess.trend):
                    within = guess.form
                if isinstance(within, Same) and not isinstance(guess.form, Growing):
                    state[cell] = within.value
                else:
                    state[cell] = build(guess.form, slots, state, within)
        self.m.state = state
        return self.m.here(kind)


def _is_data(value: Any) -> bool:
    return isinstance(value, Choice | int | float | complex) or hasattr(type(value), "truth")
