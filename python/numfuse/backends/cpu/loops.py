"""Generates loops: in sequence, and in vector lanes."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from numfuse.backends.cpu import prefetching
from numfuse.backends.cpu.accumulators import Accumulator, across_lanes
from numfuse.backends.cpu.statements import Statements
from numfuse.backends.cpu.unit import Unit
from numfuse.backends.llvm_builder import I32, I64, Function, Type, Value
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import MAX_SIZE
from numfuse.hlo.primitives import ALL_FLAGS
from numfuse.loops import cost, dependence, ir, lanes, nodes
from numfuse.loops.ir import Body, For
from numfuse.loops.nests import slope
from numfuse.loops.nodes import Buffer, is_quiet, may_signal

# Instructions between chances for Ctrl-C and for other Python threads: about 100 microseconds.
POLL_WORK = 500_000
_BRIEF_WORK = 2000  # In a loop that is too short to be worth counting towards that.
_TRIP_WORK = 50  # What a trip counts for beyond its own instructions, such as a miss. An estimate.
# Instructions in a body up to which its tail gets narrower vectors before it turns scalar.
_NARROW_TAIL_LIMIT = 250
# A tail gets code of its own if a whole vector would redo more than one in so many trips.
_WASTE = 32
_FEW_TRIPS = 2**20  # Of a loop with no other inside it: some milliseconds.
# Trips of an inner loop after which lanes that may raise go on one by one: about 0.1 seconds.
_PATIENCE = 2**24
_EARLY_LOADS = 4  # Arrays whose elements can wait in registers.


def _steps_pointers(loop: For, body: Body) -> bool:
    """Whether it is an innermost loop whose addresses an instruction cannot scale by itself."""
    if any(For in s.kinds for s in body):
        return False
    indexed = (a for s in body for a in s.accesses if a.index)
    steps = ((slope(a.buffer.offset(a.index or ()), loop.var), a.buffer.dtype) for a in indexed)
    return any(step is not None and step * t.itemsize not in (0, 1, 2, 4, 8) for step, t in steps)


def _ends_with_array(loop: For, buffer: Buffer, index: Shape) -> bool:
    """Whether this access limits the trips, as `x[i]` does and `x[i % 5]` need not."""
    if loop.extent is None or loop.var not in nodes.leaves_of(index):
        return False
    if any((algebra.split_linear(e, loop.var) or (0,))[0] != 0 for e in index):
        return True
    sizes = buffer.size, *buffer.shape, _FEW_TRIPS
    return any(algebra.nonnegative(size - loop.extent) for size in sizes)


class Loops(Statements):
    def __init__(self, unit: Unit, f: Function) -> None:
        super().__init__(unit, f)
        self._around: list[For] = []  # The loops that are being generated, outermost first.
        self._endless: set[For] = set()  # Those that lanes with checks leave after `_PATIENCE`.
        self._flags_before_lanes = f.slot(I32, align=4)
        self.fuel = f.slot(I64, align=8)
        f.store(self.index(POLL_WORK), self.fuel)

    def spend(self, work: Index) -> None:
        low, high = algebra.interval(work)
        bounded = low >= 0 and high < 2**62
        left = self.f.load(I64, self.fuel) - (
            self.index(work) if bounded else abs(self.index(work))
        )
        self.f.store(left, self.fuel)
        with self.f.when(left < 0, likely=False):
            status = self.f.call("xla_poll", I32, self.context)
            self.fail_if(status.ne(0), status)
            self.f.store(self.index(POLL_WORK), self.fuel)

    def _uniform(self, work: Index) -> Index:
        return cost.estimate(work) if self.varies(work) else work

    def emit_call(self, s: ir.Call) -> None:
        self.spend(cost.work(self.unit.machine, s))
        super().emit_call(s)

    def emit_for(self, loop: For) -> None:
        if loop.extent == 0:
            return
        with ExitStack() as stack:
            found = [n for n in nodes.walk(cost.operands_in(ir.walk(loop.body))) if may_signal(n)]
            loud = ir.Call in loop.kinds or any(
                a.combiner and a.buffer.dtype.kind in "fc"
                for s in ir.walk(loop.body)
                for a in s.own_accesses()
            )
            was_quiet = self.all_quiet
            if found and not was_quiet and not loud and all(map(is_quiet, found)):
                stack.enter_context(self.dropping_flags(ALL_FLAGS))
                self.all_quiet = True
            if loop.threaded:
                self.on_threads(loop)
            else:
                if not self.polls_inside(loop) and not self._is_brief(loop):
                    self.spend(self._uniform(cost.work(self.unit.machine, loop)))
                self.run(loop, 0, loop.extent, loop.extent)
            self.all_quiet = was_quiet
        self.invalidate(loop.written)

    def _is_brief(self, loop: For) -> bool:
        return algebra.interval(cost.work(self.unit.machine, loop))[1] < _BRIEF_WORK

    def polls_inside(self, loop: For) -> bool:
        """A single pass over an array is short; anything else must be interruptible."""
        if not loop.counted or loop.extent is None:
            return True
        if self._is_brief(loop):
            return False
        walks = any(_ends_with_array(loop, a.buffer, a.index or ()) for a in loop.accesses)
        return loop.has_loops or not (walks and algebra.interval(loop.extent)[1] <= MAX_SIZE)

    def run(
        self, loop: For, begin: Value | int, end: Value | Index | None, trips: Index | None
    ) -> None:
        """The trips from `begin` to `end`: as many as `trips`, or some whole vectors fewer."""
        first = begin if isinstance(begin, Value) else self.index(begin)
        last = (
            end if isinstance(end, Value) else self.index(algebra.INT64_MAX if end is None else end)
        )
        runs, outer, self.moving = first < last, self.moving, loop.bound
        with self.f.when((runs & self.mask if self.mask else runs).any()), self.scope():
            self.invalidate(loop.written)
            if last.type.lanes == 1 and loop.extent != loop.lanes:
                self._hoist(loop)
            position = self.f.slot(I64, align=8)
            self.f.store(first, position)
            if loop.scan:
                self._over_set_bits(loop, position, last)
                with self.f.when(self.f.load(I64, position) < last):
                    self._steps(loop, loop.body, position, last, 1, long=False)
            elif loop.lanes == 1:
                self._steps(loop, loop.body, position, last, 1)
            elif ir.Check in loop.kinds:
                self._in_checked_vectors(loop, position, last)
            elif loop.piece:
                self._in_pieces(loop, loop.piece, position, last)
            else:
                self._in_vectors(loop, loop.body, position, last, trips)
        self.moving = outer

    def _hoist(self, loop: For) -> None:
        """Computes ahead what every trip would, as far as the first statement that may not end."""
        local = {name for s in ir.walk(loop.body) for name in s.defines()}

        def is_invariant(node: nodes.Node) -> bool:
            if not (loop.bound.isdisjoint(node.leaves) and local.isdisjoint(node.buffers)):
                return False
            return not dependence.writes_any(self.unit.program, loop, node.buffers)

        for statement in loop.body:
            for node in nodes.walk(statement.operands()[:1], is_invariant):
                if is_invariant(node):
                    self.value(node)
            if ir.Check in statement.kinds:
                break
        for buffer, index, *_ in loop.accesses:
            if index and buffer not in local:
                for atom in algebra.atoms(self.base(buffer, index)[1]):
                    if loop.bound.isdisjoint(algebra.leaves(atom.expr)):
                        self.atom(atom)

    def _in_vectors(
        self, loop: For, body: Body, position: Value, end: Value, trips: Index | None
    ) -> None:
        """Wide vectors, and then the tail: one more that overlaps, or narrower ones."""
        is_small = cost.code_size(self.unit.machine, body) <= _NARROW_TAIL_LIMIT
        widths = [loop.lanes]
        narrow = min(self.unit.machine.vector_bytes // cost.widest(loop), loop.lanes // 2)
        if isinstance(trips, int):
            left = trips % loop.lanes
            if (
                trips >= loop.lanes
                and lanes.is_repeatable(loop)
                and (left > loop.lanes // 2 or not is_small or left.bit_count() > 1)
            ):
                last = max(1 << (left - 1).bit_length(), narrow)
                if not (left and is_small and _WASTE * (loop.lanes - last) > trips):
                    self._steps(loop, body, position, end, loop.lanes, overlap=bool(left))
                    return
                self._steps(loop, body, position, end, loop.lanes)
                with self.f.when(self.f.load(I64, position) < end):
                    self._steps(loop, body, position, end, last, overlap=True, long=False)
                return
            bits = [1 << k for k in reversed(range(left.bit_length())) if left >> k & 1]
            widths += bits if len(bits) <= 1 + is_small else [*bits[:is_small], 1]
        else:
            widths += [narrow, 1] if is_small and narrow > 1 else [1]
        begin, repeatable = self.f.load(I64, position), lanes.is_repeatable(loop)
        # A sum can overlap too, if it leaves out the lanes that were counted before.
        masks = not repeatable and lanes.is_repeatable(loop, but_for_sums=True)
        for width in widths[: -1 if loop.piece and widths[-1] == 1 else None]:
            is_main, here = width == loop.lanes, self.f.load(I64, position)
            overlap = (
                width > 1 and not isinstance(trips, int) and (repeatable or (masks and not is_main))
            )
            fits = (here < end) & (begin + width <= end) if overlap else here + width <= end
            with self.f.when(fits):
                self._steps(loop, body, position, end, width, overlap, is_main)

    def _in_checked_vectors(self, loop: For, position: Value, end: Value) -> None:
        """The scalar tail also takes over from a vector that fails a check, or does not end."""
        f = self.f
        f.store(self.save_flags(), self._flags_before_lanes)
        failed, tail = f.fresh("failed"), f.fresh("tail")
        self.on_failed_lane, self._endless = failed, lanes.endless_before_errors(loop)
        with f.when(f.load(I64, position) + loop.lanes <= end):
            self._steps(loop, loop.body, position, end, loop.lanes)
        self.on_failed_lane, self._endless = None, set()
        f.jump(tail)
        f.start(failed)
        # Later lanes have run past the failure.
        self.restore_flags(f.load(I32, self._flags_before_lanes), ALL_FLAGS)
        f.jump(tail)
        f.start(tail)
        with f.when(f.load(I64, position) < end):
            self._steps(loop, loop.body, position, end, 1, long=False)

    def _in_pieces(self, loop: For, piece: ir.Piece, position: Value, end: Value) -> None:
        again, after = self.f.fresh("piece"), self.f.fresh("end")
        self.f.jump(again)
        self.f.start(again)
        with self.scope():
            start = self.known[piece.start] = self.f.load(I64, position)
            low, high = self.index(piece.low), self.index(piece.high)
            stop = (start < low).select(low, (start < high).select(high, end))
            stop = self.f.intrinsic("smin", stop, end)
            with self.f.when((start >= low) & (start < high)), self.scope():
                simple = For(loop.var, loop.extent, piece.body)
                self.moving = loop.bound | simple.bound
                self._hoist(simple)
                self._in_vectors(loop, piece.body, position, stop, None)
            with self.f.when(self.f.load(I64, position) < stop):
                self._steps(loop, loop.body, position, stop, 1, long=False)
        self.f.store(stop, position)
        self.f.fork(stop < end, again, after)
        self.f.start(after)

    def _over_set_bits(self, loop: For, position: Value, end: Value) -> None:
        """Runs the whole words of a loop that scans a mask, and advances `position` past them."""
        f, (branch,), word = self.f, loop.body, Type(f"i{loop.scan}")
        assert isinstance(branch, ir.If)
        first, outer = f.load(I64, position), self.accumulators
        own = self._new_accumulators(loop, loop.body, 1, long=True)
        self.accumulators = {**outer, **own}
        with f.counted(first, end - (loop.scan - 1), loop.scan) as start, self.scope():
            with self.scope():
                self.known[loop.var], self.lanes, self.lane_var = start, loop.scan, loop.var
                (mask,) = self.value(branch.condition)
                self.lanes, self.lane_var = 1, None
            left = f.slot(word, align=8)
            f.store(mask.splat(loop.scan).as_bits(), left)
            count = f.intrinsic("ctpop", f.load(word, left)).cast("zext", "i64")
            with f.counted(0, count), self.scope():
                bits = f.load(word, left)
                f.store(bits & (bits - 1), left)
                self.invalidate(loop.written)
                lane = f.intrinsic("cttz", bits, extra="i1 true")
                self.known[loop.var] = start + lane.cast("zext", "i64")
                self.body(branch.then)
            if self.polls_inside(loop):
                self.spend(loop.scan * _TRIP_WORK)
            for accumulator in own.values():
                accumulator.end_block((start - first).binary("udiv", loop.scan))
        words = (end - first).binary("udiv", loop.scan)
        f.store(first + words * loop.scan, position)
        self.accumulators = outer
        self.invalidate(loop.written)
        with self.scope():
            for accumulator in own.values():
                self.accumulate(accumulator.store, accumulator.result(words))

    def _steps(
        self,
        loop: For,
        body: Body,
        position: Value,
        end: Value,
        width: int,
        overlap: bool = False,
        long: bool = True,
    ) -> None:
        """Runs groups of `width` trips, at least one, and advances `position` past them.

        With `overlap`, the last group moves back to end at `end`. A tail is not `long`.
        """
        f, first = self.f, self.f.load(I64, position)
        final = end - width
        diverges = self.lanes > 1 and (end.type.lanes > 1 or loop.must_stop)
        running = f.slot(Type(self.mask_element, self.lanes))
        if diverges:
            starting = (first < end).splat(self.lanes)
            f.store(
                (starting & self.mask if self.mask else starting).as_mask(self.mask_element),
                running,
            )
        outer = self.lanes, self.lane_var, self.accumulators, self.new_lanes
        own = self._new_accumulators(loop, body, width, long)
        self.accumulators = {**self.accumulators, **own}
        again, after = f.fresh("loop"), f.fresh("end")
        f.jump(again)
        f.start(again)
        trip = f.load(I64, position)
        mask = f.load(Type(self.mask_element, self.lanes), running) < 0 if diverges else self.mask
        with self.scope(), self.masked(mask):
            self.invalidate(loop.written)
            self.known[loop.var] = f.intrinsic("smin", trip, final) if overlap else trip
            if not overlap and not _steps_pointers(loop, body):
                # This hides the trip from LLVM's strength reduction, which takes 40% of its time.
                self.known[loop.var] = f.intrinsic("expect", trip, trip.like(0))
            if long and self.polls_inside(loop):
                self.spend(cost.straight_cost(self.unit.machine, body) + _TRIP_WORK)
            self.begin_trip(loop)
            if loop in self._endless:
                self.leave_lanes_if(trip >= _PATIENCE)
            elif self._endless and width > 1:  # The call may go on, with the flags raised so far.
                f.store(self.save_flags(), self._flags_before_lanes)
            if width > 1:
                self.lanes, self.lane_var = width, loop.var
                self.is_aligned = long and not overlap and not loop.piece
                self.mask_element = f"i{8 * max(cost.widest(loop), 4)}"
            if overlap and not lanes.is_repeatable(loop):
                self.new_lanes = self.atom(loop.var) >= trip
            if width > 1:
                self._load_first(loop, body)
            self._prefetch(loop, body, width, long)
            self._around.append(loop)
            self.body(body)
            self._around.pop()
        following = trip.binary("add nsw", width)
        f.store(following, position)
        groups = (following - first).binary("lshr", width.bit_length() - 1)
        if any(accumulator.is_pairwise for accumulator in own.values()):
            with f.when((groups & (cost.SUM_BLOCK - 1)).eq(0)):
                for accumulator in own.values():
                    accumulator.end_block(groups.binary("udiv", cost.SUM_BLOCK) - 1)
        more = following < end if overlap or width == 1 else following <= final
        if not loop.counted and loop.body and isinstance(loop.body[-1], ir.Continue):
            assert self.proceed
            more = more & self.proceed
        if diverges:
            assert mask
            more = more & mask
            f.store(more.as_mask(self.mask_element), running)
        f.fork(more.any(), again, after)
        f.start(after)
        if width > 1 and loop.counted:
            # Said afresh, or LLVM would step the addresses of the tail inside this loop.
            f.store(end if overlap else end - ((end - first) & (width - 1)), position)
        self.lanes, self.lane_var, self.accumulators, self.new_lanes = outer
        self._settle(loop, own.values(), groups, width)

    def _settle(self, loop: For, own: Iterable[Accumulator], groups: Value, width: int) -> None:
        """After so many groups of `width` trips, hands the loop's totals on."""
        self.invalidate(loop.written)
        with self.scope():
            for accumulator in own:
                store = accumulator.store
                total = accumulator.result(groups.binary("udiv", cost.SUM_BLOCK))
                self.accumulate(store, across_lanes(store, total) if width > 1 else total)

    def _prefetch(self, loop: For, body: Body, width: int, long: bool) -> None:
        if width > 1:
            if long and self._around and not loop.piece:
                prefetching.rows_ahead(self, loop, self._around[-1])
        elif self.lanes == 1:
            prefetching.later_columns(self, loop, body)
        elif not self.mask:
            prefetching.next_rows(self, loop)

    def _load_first(self, loop: For, body: Body) -> None:
        """Reads the arrays that a trip updates before it writes any of them.

        Large arrays often start at the same offset in a page, and the processor makes a load wait
        for an earlier store to the same offset.
        """
        stores = [s for s in body if isinstance(s, ir.Store) and s.buffer in loop.written]
        updated = {s.buffer: nodes.load(s.buffer, s.index) for s in reversed(stores) if s.index}
        if len(updated) <= _EARLY_LOADS and all(isinstance(s, ir.Store | ir.Alloc) for s in body):
            read = set(nodes.loads(cost.operands_in(body)))
            for node in updated.values():
                if node in read:
                    self.value(node)

    def _new_accumulators(
        self, loop: For, body: Body, width: int, long: bool
    ) -> dict[tuple[Buffer, Shape], Accumulator]:
        """One for each element that the loop only accumulates in, wherever it is in the loop."""
        found: dict[tuple[Buffer, Shape], list[ir.Store]] = {}
        for s in ir.walk(body):
            if isinstance(s, ir.Store) and s.combiner and s.buffer in loop.buffers:
                others = {a.combiner for a in loop.accesses if a.buffer is s.buffer}
                is_steady = loop.bound.isdisjoint(nodes.leaves_of(s.index))
                if others == {s.combiner} and is_steady and dependence.always_exists(loop, s):
                    found.setdefault((s.buffer, s.index), []).append(s)
        most = algebra.INT64_MAX if loop.extent is None else algebra.interval(loop.extent)[1]
        result = {}
        for key, stores in found.items():
            s, enclosing = stores[0], self.accumulators.get(key)
            pairwise = s.pairwise and long and most > cost.SUM_BLOCK * width
            if enclosing and width == 1 and not pairwise and (self.lanes > 1 or not s.pairwise):
                continue
            counts = width > 1 and cost.widest(loop) < 8 and all(map(cost.counts_booleans, stores))
            result[key] = Accumulator(self.f, s, max(width, self.lanes), pairwise, counts)
        return result

    def begin_trip(self, loop: For) -> None:
        """A place for code that runs before each trip."""

    def on_threads(self, loop: For) -> None:
        raise NotImplementedError
