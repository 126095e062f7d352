"""Plans how the reverse sweep of a loop or a branch gets the values of the forward one.

Each is computed again, or read from a tape, which has one axis for each loop around the value. A
loop whose tapes would be long is cut into segments. Only the state at the start of each is saved,
and the reverse sweep runs a segment again to fill tapes of that length.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from numfuse.autodiff.copying import base, derivations, outer_bases, read_bases, written_bases
from numfuse.autodiff.cuts import cheapest_cut
from numfuse.autodiff.preparation import defined_in, trips_of
from numfuse.autodiff.sizes import Limits, Sizes, outer_generators
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, MAX_SIZE, Op, Region, TensorType, Value, mentioned
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.passes.rewriter import is_counted

# Bytes of tape up to which a loop is not cut into segments: about the last-level cache.
TAPE_BYTES = 16 * 2**20
# Segments need 2 * sqrt(tapes * state), which is half of the tapes if they are this many states.
_STATES_PER_TAPE = 16
_FREE = frozenset({"constant", "index", "assume", "view", "reinterpret"})
# Sums are not among these: a second copy may round otherwise, and a comparison would notice.
_CHEAP = frozenset({*PRIMITIVES, *_FREE, "reindex", "gather", "compress", "expand"})


@dataclass(eq=False)
class Tape:
    """Room for something like `value`: `axes` bound the loops around it, and `room` its shape."""

    value: Value
    room: Shape
    axes: Shape = ()

    @property
    def bytes(self) -> Index:
        return algebra.product((*self.axes, *self.room)) * self.value.dtype.itemsize


@dataclass
class RegionPlan:
    saved: dict[Value, Tape]
    remade: list[Op]


@dataclass
class Segments:
    """`length` and `number` are bound before the loop runs, from the three sizes."""

    length: Value
    number: Value
    trips: Index
    trip_bytes: Index
    state_bytes: Index
    tapes: list[Tape]  # Those that one segment fills.
    carried: list[Tape]
    arrays: dict[Value, Tape]
    changing: dict[Value, None]  # The arrays that the loop writes. Others are saved just once.
    generators: dict[Value, Tape]


@dataclass
class Plan:
    """For one top-level loop or branch. `tapes` are made before it."""

    limits: Limits
    tapes: list[Tape] = field(default_factory=list)
    regions: dict[Region, RegionPlan] = field(default_factory=dict)
    reversed_ops: set[Op] = field(default_factory=set)
    trips: dict[Op, Index] = field(default_factory=dict)  # The bounds that tapes rely on.
    segments: dict[Op, Segments] = field(default_factory=dict)


def plan(backward: Op, primal_of: dict[Op, Op], fixed: set[Value], sizes: Sizes) -> Plan:
    """`fixed` is the memory that keeps its contents until the reverse sweep."""
    planner = _Planner(primal_of, fixed, sizes, Plan(Limits(sizes, [primal_of[backward]])))
    planner.plan.tapes, _ = planner.op(backward, None, is_outermost=True)
    return planner.plan


class _Planner:
    def __init__(self, primal_of: dict[Op, Op], fixed: set[Value], sizes: Sizes, plan: Plan):
        self._primal_of, self._fixed, self._sizes, self.plan = primal_of, fixed, sizes, plan

    def op(
        self, backward: Op, home: Region | None, is_outermost: bool
    ) -> tuple[list[Tape], list[Value]]:
        """The tapes of a loop or a branch, and the outer values that its reversal needs."""
        op = self._primal_of[backward]
        self.plan.reversed_ops.add(op)
        tapes, needs = [], list(backward.inputs)
        for regions in zip(op.regions, backward.regions, strict=True):
            own, outer = self._region(*regions, is_outermost and op.opcode != "loop")
            tapes += own
            needs += outer
        if op.opcode != "loop" or not tapes:
            return tapes, needs
        trip_bytes: Index = sum(tape.bytes for tape in tapes)
        self.plan.trips[op] = trips = self._most_trips(op, home, trip_bytes)
        if segments := self._segments(op, home, tapes, trips, trip_bytes, is_outermost):
            self.plan.segments[op] = segments
            saved = [*segments.carried, *segments.arrays.values(), *segments.generators.values()]
            return saved, [*needs, *self._needs_to_run(op)]
        for tape in tapes:
            tape.axes = (trips, *tape.axes)
        return tapes, needs

    def _region(
        self, region: Region, backward: Region, is_outermost: bool
    ) -> tuple[list[Tape], list[Value]]:
        tapes, needs = [], list(backward.results)
        for op in backward.ops:
            if op in self._primal_of:
                own, outer = self.op(op, region, is_outermost)
                tapes += own
                needs += outer
            else:
                needs += op.uses
        local, trip = defined_in(region), region.params[:1]

        def within(values: Iterable[Value]) -> list[Value]:
            return [x for x in values if x in local and x not in trip]

        def inputs(x: Value) -> Sequence[Value] | None:
            return within(x.op.inputs) if x.op and self._can_remake(x.op) else None

        def cost(x: Value) -> float:
            return math.inf if x.opcode in _FREE else self._sizes.elements(x) * x.dtype.itemsize

        while True:
            saved, remade = cheapest_cut(within(needs), inputs, cost)
            sizes = mentioned(tuple(x.type for x in sorted(saved, key=lambda x: x.serial)))
            is_complete = (saved | remade).issuperset(within(sizes))
            needs += sizes
            if is_complete:
                break
        ops = [op for op in region.ops if not remade.isdisjoint(op.results)]
        own = [self._tape(x, region) for x in sorted(saved, key=lambda x: x.serial)]
        self.plan.regions[region] = RegionPlan({tape.value: tape for tape in own}, ops)
        needs += (x for op in ops for x in op.inputs)
        local |= defined_in(backward)
        return [*tapes, *own], [x for x in dict.fromkeys(needs) if x not in local]

    def _can_remake(self, op: Op) -> bool:
        return op.opcode in _CHEAP or (op.opcode == "load" and base(op.operands[0]) in self._fixed)

    def _tape(self, x: Value, region: Region | None, *axes: Index) -> Tape:
        return Tape(x, tuple(self.plan.limits.of(n, region) for n in x.shape), axes)

    def _most_trips(self, loop: Op, home: Region | None, trip_bytes: Index) -> Index:
        limits, count = self.plan.limits, loop.attrs["count"]
        if is_counted(loop):
            return limits.of(count, home)
        most = None if count is None else limits.reasoned(count)
        if most is not None and self._sizes.caller.holds(TAPE_BYTES - most * trip_bytes):
            return algebra.maximum(most, 0)
        return limits.of(trips_of(loop), home)

    def _segments(
        self,
        loop: Op,
        home: Region | None,
        tapes: list[Tape],
        trips: Index,
        trip_bytes: Index,
        is_outermost: bool,
    ) -> Segments | None:
        caller, estimate, total = self._sizes.caller, self._sizes.estimate, trips * trip_bytes
        if caller.holds(TAPE_BYTES - total):
            return None
        read, written = read_bases(loop), written_bases(loop)
        refs = [ref for ref in outer_bases(loop) if ref in read and ref not in self._fixed]
        arrays = {ref: self._tape(ref, home) for ref in refs}
        carried = [self._tape(x, home) for x in loop.results]
        handle = Value(TensorType(INT64))
        generators = {address: self._tape(handle, home) for address in outer_generators([loop])}
        changing = [*carried, *generators.values(), *(arrays[x] for x in refs if x in written)]
        state_bytes: Index = sum(tape.bytes for tape in changing)
        all_bytes = state_bytes + sum(arrays[x].bytes for x in refs if x not in written)
        if caller.holds(_STATES_PER_TAPE * all_bytes - total):
            return None
        # An inner loop of unknown length may do far less work than it takes to save its state.
        is_known = caller.example(total) is not None
        if not (is_known or is_outermost or estimate(all_bytes) <= 4 * estimate(trip_bytes)):
            return None
        length, number = (Value(TensorType(INT64), (1, MAX_SIZE)) for _ in range(2))
        for group, axis in ((tapes, length), (changing, number)):
            for tape in group:
                tape.axes = (axis.symbol.expr, *tape.axes)
        sizes = trips, trip_bytes, state_bytes
        return Segments(length, number, *sizes, tapes, carried, arrays, written, generators)

    def _needs_to_run(self, loop: Op) -> list[Value]:
        """What running a segment again takes from outside, but for the arrays that are saved."""
        free = [*mentioned(loop.attrs["count"]), *loop.regions[0].free_values]
        moved = [x for x in free if x.is_ref and base(x) not in self._fixed]
        layouts = (x for op in derivations(moved) for x in op.inputs if not x.is_ref)
        sizes = mentioned(tuple(base(x).type for x in moved))
        return [*(x for x in free if x not in moved), *layouts, *sizes]
