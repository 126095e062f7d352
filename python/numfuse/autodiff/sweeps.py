"""Emits the forward sweep, which fills the tapes, and then the reverse sweep, which reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from numfuse.autodiff import taping
from numfuse.autodiff.copying import Copier, outer_bases
from numfuse.autodiff.preparation import unchanging
from numfuse.autodiff.sizes import (
    Sizes,
    address_of,
    remember_generators,
    require_repeated,
    require_room,
)
from numfuse.autodiff.taping import Plan, Segments, Tape
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.builder import MAX_TRIPS
from numfuse.hlo.ir import MAX_SIZE, Module, Op, Region, Value
from numfuse.ops.library import draws
from numfuse.ops.tracing import building
from numfuse.ops.values import FLOAT64, cast, prim
from numfuse.passes.rewriter import is_counted

# Bytes of tape in the shortest segment: enough to hide its start, and few enough to stay in cache.
SEGMENT_BYTES = 256 * 2**10


def join(module: Module, backward: Region, primal_of: dict[Op, Op], sizes: Sizes) -> Module:
    """The module that gives the results of `module`, and then those of its reverse sweep."""
    fixed = unchanging(module)
    outermost = [op for op in backward.ops if op in primal_of]
    plans = {
        primal_of[op]: taping.plan(op, primal_of, fixed[primal_of[op]], sizes) for op in outermost
    }
    sweeps = _Sweeps(module, primal_of, plans, fixed)
    with building(sweeps):
        results = sweeps.inline(module.body)
        return sweeps.finish(module.name, [*results, *sweeps.inline(backward)])


class _Sweeps(Copier):
    _plan: Plan
    _fixed: set[Value]

    def __init__(
        self,
        module: Module,
        primal_of: dict[Op, Op],
        plans: dict[Op, Plan],
        fixed: dict[Op, set[Value]],
    ) -> None:
        super().__init__(module)
        self._primal_of, self._plans, self._fixed_at = primal_of, plans, fixed
        self._memory: dict[Tape, Value] = {}
        self._trips: list[Index] = []  # Where the loops around this point are on their tapes.
        self._saved: dict[Value, Tape] = {}
        self._is_taping = False

    def rewrite(self, op: Op) -> Sequence[Value]:
        primal = self._primal_of.get(op, op)
        if primal in self._plans:
            self._plan, self._fixed = self._plans[primal], self._fixed_at[primal]
        if op in self._primal_of:
            return self._reverse_loop(op) if op.opcode == "loop" else self._reverse_cond(op)
        if op in self._plans:
            self._prepare()
            with self._taping(True):
                return self._forward(op)
        is_taped = self._is_taping and op in self._plan.reversed_ops
        results = self._forward(op) if is_taped else self.copy(op)
        self._save(op.results, results)
        return results

    @contextmanager
    def _taping(self, is_taping: bool) -> Iterator[None]:
        outer, self._is_taping = self._is_taping, is_taping
        yield
        self._is_taping = outer

    # Tapes.

    def _prepare(self) -> None:
        plan = self._plan
        plan.limits.measure(self)
        for segments in plan.segments.values():
            self._divide(segments)
        self._allocate(plan.tapes)
        for region in plan.regions.values():
            self._saved.update(region.saved)

    def _divide(self, segments: Segments) -> None:
        """Takes the length at which the tapes of a segment are as large as all the saved states."""
        sizes = self.translate((segments.trips, segments.trip_bytes, segments.state_bytes))
        trips, trip_bytes, state_bytes = (cast(self.index(e), FLOAT64) for e in sizes)
        trip_bytes = prim.maximum(trip_bytes, 1)
        best = prim.sqrt(prim.divide(prim.multiply(trips, state_bytes), trip_bytes))
        best = prim.minimum(prim.maximum(best, prim.divide(SEGMENT_BYTES, trip_bytes)), trips)
        length = self.assume(
            cast(prim.ceil(prim.maximum(best, 1)), np.dtype(np.int64)), 1, MAX_SIZE
        )
        number = self.assume(self.index(sizes[0] // length + 1), 1, MAX_SIZE)
        self.bind([segments.length, segments.number], [self.index(length), self.index(number)])

    def _allocate(self, tapes: Sequence[Tape]) -> None:
        for tape in tapes:
            shape = self.translate((*tape.axes, *tape.room))
            self._memory[tape] = self.alloc(tape.value.dtype, shape)

    def _cell(self, tape: Tape) -> Value:
        shape = self.translate(tape.value.shape)
        trips = self._trips[len(self._trips) - len(tape.axes) :]
        return self.view(self._memory[tape], [*trips, *algebra.dims(shape)], shape)

    def _write(self, tape: Tape, x: Value) -> None:
        for needed, room in zip(x.shape, self.translate(tape.room), strict=True):
            require_room(self, needed, room)
        self.store(self._cell(tape), x)

    def _save(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for x, y in zip(old, new, strict=True):
            if self._is_taping and x in self._saved:
                self._write(self._saved[x], y)

    def _recall(self, region: Region) -> None:
        """Binds the values of a forward region that its reversal needs."""
        plan = self._plan.regions[region]
        remade = set(plan.remade)
        for op in (None, *region.ops):
            if op in remade:
                self.bind(op.results, self.rebuild(op))
                continue
            for x in op.results if op else region.params:
                if x in plan.saved:
                    self.bind([x], [self.load(self._cell(plan.saved[x]))])

    @contextmanager
    def _on_trip(self, position: Index) -> Iterator[None]:
        self._trips.append(position)
        yield
        self._trips.pop()

    # The forward sweep.

    def _forward(self, op: Op) -> Sequence[Value]:
        if op.opcode != "loop" or op not in self._plan.trips:
            return self.copy(op)
        count, most = self.translate((op.attrs["count"], self._plan.trips[op]))
        if is_counted(op):
            require_room(self, count, most)
        trips = count if is_counted(op) else most if count is None else algebra.minimum(count, most)
        initial = self.all_new(op.operands)
        if op in self._plan.segments:
            results = self._run_in_segments(op, trips, initial)
        else:
            results = self._run(op, 0, trips, initial)
        if trips != count:
            made, goes_on = results[-2:]
            is_over = prim.bit_not(goes_on)
            if count is not None:
                is_over = prim.bit_or(is_over, prim.less_equal(self.index(count), made))
            require_repeated(self, is_over)
        return results

    def _run(
        self, loop: Op, first: Index, count: Index, initial: Sequence[Value]
    ) -> Sequence[Value]:
        """At most `count` trips of a loop, from trip number `first` on."""
        (region,) = loop.regions
        body = self.loop_block(count, [x.type for x in initial])
        position = body.params[0].symbol.expr
        with self.inside(body), self._on_trip(position):
            arguments = [self._trip(loop, first + position), *body.params[1:]]
            self.bind(region.params, arguments)
            self._save(region.params, arguments)
            proceed, *updated = self.inline(region)
        self.location = loop.location
        return self.loop(body, initial, proceed, updated)

    def _trip(self, loop: Op, number: Index) -> Value:
        """The counter of a loop, with the bounds that it had."""
        count = self.translate(loop.attrs["count"])
        last = MAX_TRIPS if count is None else algebra.last_iteration(count)
        return self.index(self.assume(self.index(number), 0, last))

    def _each_segment(
        self, segments: Segments, trips: Index, step: Callable[..., Sequence[Value]]
    ) -> tuple[Index, Callable[[Index, Sequence[Value]], Sequence[Value]]]:
        """The number of segments, and `step(first, count, carried)` as a function of a number."""
        length = self.translate(segments.length.symbol.expr)

        def run(number: Index, carried: Sequence[Value]) -> Sequence[Value]:
            count = algebra.minimum(length, trips - number * length)
            with self._on_trip(number):
                return step(number * length, count, carried)

        return algebra.maximum(trips + length - 1, 0) // length, run

    def _run_in_segments(self, loop: Op, trips: Index, initial: Sequence[Value]) -> Sequence[Value]:
        segments = self._plan.segments[loop]

        def save_arrays(each_time: bool) -> None:
            for ref, tape in segments.arrays.items():
                if (ref in segments.changing) == each_time:
                    self._write(tape, self.load(self.new(ref)))

        def step(first: Index, count: Index, carried: Sequence[Value]) -> Sequence[Value]:
            save_arrays(each_time=True)
            for tape, x in zip(segments.carried, carried, strict=True):
                self._write(tape, x)
            for generator, tape in segments.generators.items():
                self._write(tape, draws.saved_state(address_of(self, generator)))
            with self._taping(False):
                return self._run(loop, first, count, carried)

        save_arrays(each_time=False)
        number, run = self._each_segment(segments, trips, step)
        with self.inside(self.loop_block(number, [x.type for x in initial])) as body:
            updated = run(body.params[0].symbol.expr, body.params[1:])
        proceed = self.constant(True) if is_counted(loop) else updated[-1]
        return self.loop(body, initial, proceed, updated)

    # The reverse sweep.

    def _reverse_cond(self, op: Op) -> Sequence[Value]:
        arms = []
        for region, backward in zip(self._primal_of[op].regions, op.regions, strict=True):
            with self.inside(self.block()) as block:
                self._recall(region)
                arms.append((block, self.inline(backward)))
        self.location = op.location
        return self.cond(self.new(op.operands[0]), arms, [])

    def _reverse_loop(self, op: Op) -> Sequence[Value]:
        loop, initial = self._primal_of[op], self.all_new(op.operands)
        trips = self.translate(op.attrs["count"])
        if not is_counted(loop):
            trips = self.assume(self.index(trips), 0, MAX_SIZE)
        if loop not in self._plan.segments:
            return self._unwind(op, 0, trips, initial)
        segments = self._plan.segments[loop]

        def step(first: Index, count: Index, carried: Sequence[Value]) -> Sequence[Value]:
            with self.rebinding():
                state = self._restore(loop, segments)
                self._allocate(segments.tapes)
                with self._taping(True):
                    results = self._run(loop, first, count, state)
            if not is_counted(loop):
                count = self.assume(prim.subtract(results[-2], self.index(first)), 0, count)
            return self._unwind(op, first, count, carried)

        restore_generators = remember_generators(self, [loop])
        number, run = self._each_segment(segments, trips, step)
        results = self.repeat(number, lambda k, *carried: run(number - 1 - k, carried), *initial)
        restore_generators()
        return results

    def _restore(self, loop: Op, segments: Segments) -> list[Value]:
        """Sets up a segment to run again, on arrays of its own. Gives its carried values."""
        moved = [ref for ref in outer_bases(loop) if ref not in self._fixed]
        places = {ref: self.emit("alloc", (), [self.translate(ref.type)]).result for ref in moved}
        for ref, tape in segments.arrays.items():
            trips = self._trips
            self._trips = trips if ref in segments.changing else trips[:-1]
            self.store(places[ref], self.load(self._cell(tape)))
            self._trips = trips
        self.redirect([loop], places)
        for generator, tape in segments.generators.items():
            draws.restore_state(address_of(self, generator), self.load(self._cell(tape)))
        return [self.load(self._cell(tape)) for tape in segments.carried]

    def _unwind(
        self, op: Op, first: Index, count: Index, initial: Sequence[Value]
    ) -> Sequence[Value]:
        """Reverses `count` trips, the earliest of which has the number `first`."""
        loop, (backward,) = self._primal_of[op], op.regions

        def step(k: Index, *carried: Value) -> Sequence[Value]:
            position = algebra.last_iteration(count) - k
            with self._on_trip(position):
                self.bind(loop.regions[0].params[:1], [self._trip(loop, first + position)])
                self._recall(loop.regions[0])
                self.bind(backward.params[1:], carried)
                results = self.inline(backward)[1:]
            self.location = op.location
            return results

        return self.repeat(count, step, *initial)
