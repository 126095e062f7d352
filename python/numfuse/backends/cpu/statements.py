"""Generates straight-line statements and branches, and manages the lives of buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from numfuse.backends import primitives
from numfuse.backends.cpu import bounds, memory, neighbours
from numfuse.backends.cpu.accumulators import Accumulator, across_lanes, combine
from numfuse.backends.cpu.expressions import Expressions, Storage
from numfuse.backends.cpu.unit import Status, Unit
from numfuse.backends.llvm_builder import I1, I32, I64, PTR, VOID, Function, Type, Value
from numfuse.backends.primitives import Number
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import INT64
from numfuse.hlo.primitives import identity
from numfuse.loops import ir, nodes
from numfuse.loops.cost import CACHE_LINE, operands_in
from numfuse.loops.dependence import writes_any
from numfuse.loops.ir import Body, Statement, View
from numfuse.loops.lanes import elements_in_block
from numfuse.loops.nodes import Buffer, Node

# Bytes of stack for one buffer, and for all those of a function. Python's own threads may have
# as little as 512 KiB.
_STACK_BUFFER, _STACK_FRAME = 16 * 1024, 128 * 1024


class Statements(Expressions):
    def __init__(self, unit: Unit, f: Function) -> None:
        super().__init__(unit, f)
        self.accumulators: dict[tuple[Buffer, Shape], Accumulator] = {}
        self.ignoring: list[tuple[Value, int]] = []  # Saved flags to put back on leaving early.
        self.proceed: Value | None = None  # The condition of the last `Continue`.
        self.new_lanes: Value | None = None  # In an overlapping vector, those not run before.
        self.mask_element = "i64"  # As wide as the elements in the lanes.
        self.streams: set[Buffer] = set()  # Buffers whose aligned vectors bypass the cache.
        self.is_aligned = False  # Whether the first lane's trip is a multiple of the lanes.
        self.on_failed_lane: str | None = None  # Where a check in lanes jumps if one fails.
        self._stack_bytes = 0
        self._declared_under: dict[Buffer, Value | None] = {}  # The mask at the time.

    def body(self, body: Body) -> None:
        last_use: dict[Buffer, int] = {}
        sources: dict[Buffer, Buffer] = {}
        for position, s in enumerate(body):
            if isinstance(s, ir.Reinterpret):
                sources[s.buffer] = sources.get(s.source.buffer, s.source.buffer)
            declared = [s.buffer] if isinstance(s, ir.Alloc | ir.Take) else []
            used = (sources.get(buffer, buffer) for buffer in s.buffers)
            last_use.update(
                (b, position) for b in (*declared, *used) if b in last_use or b in declared
            )
        dying: dict[int, list[Buffer]] = {}
        for buffer, position in last_use.items():
            dying.setdefault(position, []).append(buffer)
        outer, stored = self.blocks, set[Statement]()
        for position, s in enumerate(body):
            if self.lanes > 1 and (position == 0 or ir.Check in body[position - 1].kinds):
                self.blocks = _blocks_before_check(body[position:])
            if isinstance(s, ir.Alloc):
                self.allocate(s.buffer, _escapes(s.buffer, body[position : last_use[s.buffer] + 1]))
            elif s not in stored and (block := self._store_block(body, position)):
                stored.update(block)
            elif s not in stored:
                getattr(self, f"emit_{type(s).__name__.lower()}")(s)
            for buffer in dying.get(position, ()):
                self.release(self.storage.pop(buffer).owner)
        self.blocks = outer

    def _store_block(self, body: Body, position: int) -> Body:
        """Makes the next few stores as one, and gives them, if they fill a block in each lane."""
        first = body[position]
        if self.lanes == 1 or self.mask or not (isinstance(first, ir.Store) and first.index):
            return ()
        run = body[position : position + elements_in_block(first.buffer.dtype)]
        stores = (s for s in run if isinstance(s, ir.Store) and not s.combiner)
        values = {nodes.load(s.buffer, s.index): s.value for s in stores}
        block = next(neighbours.blocks(values), None)
        if block is None or len(block) < len(run) or self.storage[first.buffer].lanes > 1:
            return ()
        if any(writes_any(self.unit.program, first, value.buffers) for value in values.values()):
            return ()
        if not neighbours.suits(at := self.accessed(*block[0].detail), len(block)):
            return ()
        self.accessed(*block[-1].detail)
        neighbours.write(at, [self.value(values[node])[0] for node in block])
        self.invalidate([first.buffer])
        return run

    def leave(self, status: Value | int) -> None:
        for saved, which in reversed(self.ignoring):
            self.restore_flags(saved, which)
        self.f.leave(status if isinstance(status, Value) else self.f.constant(I32, status))

    @contextmanager
    def failing(self, condition: Value, status: Value | int) -> Iterator[None]:
        """If the condition holds, runs what is written inside the `with`, and returns."""
        with self.f.when(condition, likely=False), self.scope():
            yield
            self.leave(status)
            self.f.start(self.f.fresh("unreachable"))

    def fail_if(self, condition: Value, status: Value | int) -> None:
        with self.failing(condition, status):
            pass

    def accessed(self, buffer: Buffer, index: Shape) -> memory.Address:
        if bounds.ARE_CHECKED and buffer.shape:
            outside = bounds.is_outside(buffer, index, self.index)
            if outside.type.lanes > 1:
                outside = (outside & self.mask if self.mask else outside).any()
            self.fail_if(outside, Status.OUT_OF_BOUNDS)
        return super().accessed(buffer, index)

    def allocate(self, buffer: Buffer, escapes: bool) -> None:
        unit_bytes = buffer.dtype.itemsize * self.lanes
        most = algebra.interval(buffer.size)[1] * unit_bytes
        self.invalidate([buffer])
        self._declared_under[buffer] = self.mask
        fits = most <= _STACK_BUFFER and self._stack_bytes + most <= _STACK_FRAME
        if not escapes and (fits or not buffer.shape):
            self._stack_bytes += most * bool(buffer.shape)
            element = memory.stored_element(buffer.dtype)
            count = max(most // (Type(element).bits // 8), 1)
            self.storage[buffer] = Storage(
                self.f.slot(element, count, min(most & -most or 1, 64)), None, self.lanes
            )
            return
        if most <= algebra.INT64_MAX:
            size = self.index(buffer.size * unit_bytes)
        else:
            size = self.index(unit_bytes)
            for n in map(self.index, buffer.shape):
                overflows = primitives.emit("multiply_overflows", INT64, INT64, [(size,), (n,)])
                size = overflows[0].select(algebra.INT64_MAX, size * n)
        data = self.f.call(self.allocator(buffer), PTR, self.context, size)
        self.fail_if(self.f.emit(I1, f"icmp eq {data}, null"), Status.OUT_OF_MEMORY)
        self.storage[buffer] = Storage(
            data, self.f.emit(I64, f"ptrtoint {data} to i64"), self.lanes
        )

    def allocator(self, buffer: Buffer) -> str:
        return "xla_allocate"

    def _count_reference(self, owner: Value, change: int) -> tuple[Value, Value]:
        data = self.f.emit(PTR, f"inttoptr {owner & ~1} to ptr")
        counter = self.f.offset(data, "i64", -1)
        count = self.f.load(I64, counter) + change
        self.f.store(count, counter)
        return data, count

    def release(self, owner: Value | None) -> None:
        if owner:
            data, count = self._count_reference(owner, -1)
            with self.f.when(count.eq(0)):
                self.free(data)

    def free(self, data: Value) -> None:
        self.f.call("xla_free", VOID, self.context, data)

    def start_of(self, view: View) -> Value:
        pointer = self.address(view.buffer, (0,) * len(view.buffer.shape)).pointer
        return memory.advance(pointer, view.buffer.dtype, self.index(view.offset))

    def store_words(self, words: Sequence[Value], pointer: Value) -> None:
        for k, word in enumerate(words):
            self.f.store(word, self.f.offset(pointer, "i64", k))

    def emit_put(self, s: ir.Put) -> None:
        view, owner = s.view, self.storage[s.view.buffer].owner
        assert owner
        self._count_reference(owner, 1)
        sizes = map(self.index, view.shape + view.strides)
        words = [owner if view.whole else owner | 1, self.start_of(view), *sizes]
        self.store_words(words, self.storage[s.mailbox].pointer)

    def emit_take(self, s: ir.Take) -> None:
        self.unpack(s.buffer, self.storage[s.mailbox].pointer)

    def unpack(self, buffer: Buffer, words: Value) -> None:
        """Reads a descriptor: owner, data, shape and strides."""
        assert buffer.ref
        for (kind, axis), symbol in buffer.ref.fields.items():
            position = 2 + axis + len(buffer.shape) * (kind == "stride")
            self.known[symbol] = self.f.load(I64, self.f.offset(words, "i64", position))
        data = self.f.load(PTR, self.f.offset(words, "i64", 1))
        self.storage[buffer] = Storage(data, self.f.load(I64, words))

    def emit_reinterpret(self, s: ir.Reinterpret) -> None:
        data = self.f.offset(self.start_of(s.source), "i8", self.index(s.byte_offset))
        owner = self.storage[s.source.buffer].owner
        self.storage[s.buffer] = Storage(data, owner and owner | 1)

    def emit_let(self, s: ir.Let) -> None:
        (self.known[s.symbol],) = self.value(s.value)

    def emit_continue(self, s: ir.Continue) -> None:
        (self.proceed,) = self.value(s.condition)

    def emit_store(self, s: ir.Store) -> None:
        accumulator, node, mask = self.accumulators.get((s.buffer, s.index)), s.value, self.mask
        if not s.combiner:
            self.assign(s.buffer, s.index, self.value(node))
            return
        if self.new_lanes and self.storage[s.buffer].lanes == 1:
            mask = self.new_lanes & mask if mask else self.new_lanes
        if accumulator and accumulator.counts and self.lanes > 1:
            (flags,) = self.value(node.args[0])
            accumulator.count((flags & mask if mask else flags).splat(self.lanes))
        elif (
            s.combiner == "add" and node.kind == "multiply" and node.dtype.kind in "fc" and not mask
        ):
            self.accumulate(s, *map(self.value, node.args))
        else:
            term = self.value(node)
            if mask:
                nothing = primitives.constant(self.f, identity(s.combiner, node.dtype))
                term = tuple(map(mask.select, term, nothing))
            self.accumulate(s, term)

    def accumulate(self, s: ir.Store, *factors: Number) -> None:
        """Combines a term, or the product of two factors, into the target of `s`."""
        if accumulator := self.accumulators.get((s.buffer, s.index)):
            accumulator.add(*factors)
            return
        at = self.accessed(s.buffer, s.index)
        if self._may_meet(s, at):  # They take turns.
            for k in range(at.lanes):
                single = memory.one_lane(at, k)
                terms = (tuple(part.lane(k) for part in factor) for factor in factors)
                memory.write(single, combine(s, memory.read(single), *terms))
            self.invalidate([s.buffer])
            return
        old = self.value(nodes.load(s.buffer, s.index))
        if self.lanes > 1 and at.lanes == 1:
            term = (
                primitives.emit("multiply", s.buffer.dtype, s.buffer.dtype, factors)
                if factors[1:]
                else factors[0]
            )
            factors = (across_lanes(s, tuple(part.splat(self.lanes) for part in term)),)
        self.assign(s.buffer, s.index, combine(s, old, *factors))

    def _may_meet(self, s: ir.Store, at: memory.Address) -> bool:
        """Whether several lanes may accumulate in one element, as those of a scatter can."""
        if self.mask or self.storage[s.buffer].lanes > 1:
            return False
        may_stand_still = isinstance(at.step, Value) and s.buffer.dtype.kind in "biu"
        return at.offsets is not None or may_stand_still

    def assign(self, buffer: Buffer, index: Shape, value: Number) -> None:
        at, mask = self.accessed(buffer, index), self.mask
        if mask and self.storage[buffer].lanes > 1 and at.offsets is None:
            if self._declared_under[buffer] is not mask:  # Else no idle lane has anything to keep.
                value = tuple(map(mask.select, value, memory.read(at)))
            mask = None
        # A blend with the old contents would become a masked store, which is slow on AMD.
        was_read = index and nodes.load(buffer, index) in self.known
        if buffer in self.streams and not mask and self._fills_lines(buffer, index):
            memory.stream(at, value)
        else:
            memory.write(at, tuple(part.opaque() for part in value) if was_read else value, mask)
        self.invalidate([buffer])
        self.known[nodes.load(buffer, index)] = value, self.clock

    def _fills_lines(self, buffer: Buffer, index: Shape) -> bool:
        """Whether the lanes store whole, aligned cache lines."""
        line = CACHE_LINE // buffer.dtype.itemsize
        if (
            not (self.lane_var and self.is_aligned)
            or self.lanes % line
            or buffer.dtype.kind in "bc"
        ):
            return False
        rest = buffer.offset(index) - self.lane_var.expr
        return not self.varies(rest) and all(c % line == 0 for c in algebra.terms_of(rest).values())

    def leave_lanes_if(self, condition: Value) -> None:
        assert self.on_failed_lane
        passed = self.f.fresh("passed")
        self.f.fork(condition, self.on_failed_lane, passed, likely=False)
        self.f.start(passed)

    def emit_check(self, s: ir.Check) -> None:
        if self.on_failed_lane:
            fails = ~self.value(s.ok)[0]
            self.leave_lanes_if((self.mask & fails if self.mask else fails).any())
            return
        raises = s.op.attrs["error"] is not None
        status = Status.FIRST_CHECK + self.unit.checks[s.op] if raises else Status.RESTART
        with self.failing(~self.value(s.ok)[0], status):
            self.store_words([self.value(detail)[0] for detail in s.details], self.context)

    def described(self, view: View, data: Value) -> list[Value]:
        """The words of a routine's operand."""
        strides = [stride * view.buffer.dtype.itemsize for stride in view.strides]
        return [data, *map(self.index, (len(strides), *view.shape, *strides))]

    def emit_call(self, s: ir.Call) -> None:
        words = [word for view in s.views for word in self.described(view, self.start_of(view))]
        operands = self.f.borrow(8 * len(words))
        self.store_words(words, operands)
        data = self.unit.routine_data(self.f, s.routine)
        status = self.f.call(s.routine.symbol, I32, self.context, data, operands)
        self.f.give_back(operands)
        self.fail_if(status.ne(0) & (status < Status.FIRST_CHECK), status)
        self.invalidate(s.written)
        self.assign(s.status, (), (status.cast("sext", "i64"),))

    def emit_if(self, s: ir.If) -> None:
        (condition,) = self.value(s.condition)
        if condition.type.lanes > 1:
            for selected, arm in ((condition, s.then), (~condition, s.otherwise)):
                if arm:
                    running = selected & self.mask if self.mask else selected
                    running = running.as_mask(self.mask_element) < 0
                    with self.f.when(running.any()), self.masked(running), self.scope():
                        self.body(arm)
            return
        then, otherwise, after = map(self.f.fresh, ("then", "else", "end"))
        self.f.fork(condition, then, otherwise)
        for label, arm in ((then, s.then), (otherwise, s.otherwise)):
            self.f.start(label)
            with self.scope():
                self.body(arm)
            self.f.jump(after)
        self.f.start(after)

    @contextmanager
    def masked(self, running: Value | None) -> Iterator[None]:
        outer, self.mask = self.mask, running
        yield
        self.mask = outer

    def emit_errstate(self, s: ir.Errstate) -> None:
        with self.dropping_flags(s.ignored):
            self.body(s.body)

    @contextmanager
    def dropping_flags(self, which: int) -> Iterator[None]:
        self.ignoring.append((self.save_flags(), which))
        with self.scope():
            yield
        self.restore_flags(*self.ignoring.pop())


def _blocks_before_check(body: Body) -> dict[Node, tuple[Node, ...]]:
    """The neighbours that may be read together. Those that follow a check need not exist."""
    end = next((k + 1 for k, s in enumerate(body) if ir.Check in s.kinds), None)
    reads = nodes.loads(operands_in(body[:end]))
    return {node: block for block in neighbours.blocks(reads) for node in block}


def _escapes(buffer: Buffer, life: Sequence[Statement]) -> bool:
    """Whether the buffer may be handed on, and so must be counted and on the heap."""
    users = tuple(
        s for s in life if buffer in s.buffers and not s.kinds.isdisjoint((ir.Put, ir.Reinterpret))
    )
    views = (
        s.view if isinstance(s, ir.Put) else s.source
        for s in ir.walk(users)
        if isinstance(s, ir.Put | ir.Reinterpret)
    )
    return any(view.buffer is buffer for view in views)
