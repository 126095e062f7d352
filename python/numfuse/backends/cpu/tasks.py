"""Generates the loops that run on threads, each as a function of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from numfuse.backends.cpu import bounds, memory
from numfuse.backends.cpu.expressions import Storage
from numfuse.backends.cpu.loops import Loops
from numfuse.backends.cpu.unit import Status
from numfuse.backends.llvm_builder import I1, I32, I64, PTR, VOID, Function, Value
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Atom, Index
from numfuse.hlo.primitives import ALL_FLAGS
from numfuse.loops import cost, nodes, threads
from numfuse.loops.ir import Check, For, as_one, walk
from numfuse.loops.nodes import Buffer

# Bytes in an array from which it is stored past the cache: most of a 32 MiB last level.
_STREAMING_BYTES = 24 * 2**20
_GRAIN = 16  # Vectors in a task of a plain loop, so that threads seldom share a cache line.


def _runner(loop: For) -> str:
    """Where a trip after a failed one might never end, some thread must take the trips in order."""
    is_endless = any(
        isinstance(s, For) and (s.extent is None or s.must_stop) for s in walk(loop.body)
    )
    return "xla_parallel_for_in_order" if is_endless and Check in loop.kinds else "xla_parallel_for"


class _Closure(NamedTuple):
    """What a task is given: a word for each symbol, and then two for each buffer."""

    symbols: list[Atom]
    buffers: list[Buffer]
    # Copying a variable, rather than pointing at it, lets it stay in the caller's register.
    by_value: set[Buffer]

    @classmethod
    def of(cls, loop: For) -> _Closure:
        buffers = [b for b in sorted(loop.buffers, key=lambda b: b.serial) if b.table is None]
        sizes = nodes.leaves_of(e for buffer in buffers for e in buffer.strides)
        if bounds.ARE_CHECKED:
            sizes |= nodes.leaves_of(e for buffer in buffers for e in buffer.shape)
        by_value = {b for b in buffers if not b.shape and b not in loop.written}
        return cls(sorted(loop.leaves | sizes), buffers, by_value)

    def places(self, closure: Value) -> Iterator[tuple[Buffer, Value]]:
        for k, buffer in enumerate(self.buffers):
            yield buffer, closure.function.offset(closure, "i64", len(self.symbols) + 2 * k)


class Emitter(Loops):
    """Generates any statement."""

    paced: For | None = None  # The enclosing loop for which the runtime chooses a thread count.
    is_task = False

    def emit_for(self, loop: For) -> None:
        if self.paced or self.is_task or not threads.forks_repeatedly(loop):
            super().emit_for(loop)
            return
        self.paced = loop
        super().emit_for(loop)
        self.paced = None
        self.f.call("xla_pace", VOID, self.context, self.index(0))

    def begin_trip(self, loop: For) -> None:
        if loop is self.paced:
            work = self.index(cost.work(self.unit.machine, as_one(loop.body)))
            with self.f.when(work >= self.unit.machine.parallel_work // threads.AWAKE_GAIN):
                self.f.call("xla_pace", VOID, self.context, work)

    def on_threads(self, loop: For) -> None:
        """Moves the loop to a function of its own, to which the runtime hands ranges of tasks."""
        assert loop.extent is not None
        f, work, layout = self.f, cost.work(self.unit.machine, loop), _Closure.of(loop)
        closure = self._pack(layout)
        grain = loop.lanes * (_GRAIN if loop.lanes > 1 and not self.polls_inside(loop) else 1)
        tasks = algebra.maximum(algebra.floor_divide(loop.extent, grain), 1 if grain > 1 else 0)
        task = self._task(loop, layout, grain, tasks)

        self.spend(work)
        least = self.unit.machine.parallel_work
        is_large = (self.index(work) >= least) | (self.index(loop.urge) >= least)
        count, code = self.index(tasks), Value(f, PTR, f'@"{task.name}"')
        status = f.slot(I32, align=4)
        saved = self.save_flags() if Check in loop.kinds else None
        is_pending = f.slot(I1, align=1)
        f.store(~is_large, is_pending)
        with f.when(is_large), self.scope():
            copies = {b: self._saved(b) for b in threads.to_undo(self.unit.program, loop)}
            outcome = f.call(_runner(loop), I32, self.context, code, closure, count)
            f.store(outcome, status)
            if saved and copies:  # One thread then runs the trips up to the error.
                with f.when(outcome >= Status.FIRST_CHECK, likely=False), self.scope():
                    for buffer, copy in copies.items():
                        self._copy(copy, buffer)
                    self.restore_flags(saved, ALL_FLAGS)
                    f.store(is_large, is_pending)
            for copy in copies.values():
                self.release(self.storage.pop(copy).owner)
        with f.when(f.load(I1, is_pending)):
            f.store(f.call(task.name, I32, self.context, closure, self.index(0), count), status)
        f.give_back(closure)
        with self.failing(f.load(I32, status).ne(0), f.load(I32, status)):
            if saved:  # Other threads have run trips past the one that failed.
                self.restore_flags(saved, ALL_FLAGS)

    def _pack(self, layout: _Closure) -> Value:
        closure = self.f.borrow(8 * (len(layout.symbols) + 2 * len(layout.buffers) + 1))
        self.store_words([self.known[symbol] for symbol in layout.symbols], closure)
        for buffer, word in layout.places(closure):
            if buffer in layout.by_value:
                memory.write(memory.Address(word, buffer.dtype), self.value(nodes.load(buffer)))
            else:
                self.f.store(self.storage[buffer].pointer, word)
        return closure

    def _unpack_closure(self, layout: _Closure, closure: Value) -> None:
        for k, symbol in enumerate(layout.symbols):
            self.known[symbol] = self.f.load(I64, self.f.offset(closure, "i64", k))
        for buffer, word in layout.places(closure):
            if buffer in layout.by_value:
                self.allocate(buffer, escapes=False)
                self.assign(buffer, (), memory.read(memory.Address(word, buffer.dtype)))
            else:
                self.storage[buffer] = Storage(self.f.load(PTR, word))

    def _task(self, loop: For, layout: _Closure, grain: int, tasks: Index) -> Function:
        """The function that runs a range of the `tasks`, each of which has `grain` trips."""
        assert loop.extent is not None
        name = f"task.{len(self.unit.module.functions)}"
        task = self.unit.module.function(name, I32, [PTR, PTR, I64, I64], "noinline")
        inner = Emitter(self.unit, task)
        inner.all_quiet, inner.is_task = self.all_quiet, True
        inner.streams = {b for b in loop.written if self._is_streamed(loop, b)}
        _, closure, begin, end = task.params
        inner._unpack_closure(layout, closure)
        # The last task takes the tail, so that an overlapping vector stays within its own range.
        stop = end.eq(inner.index(tasks)).select(inner.index(loop.extent), end * grain)
        inner.run(loop, begin * grain, stop, loop.extent)
        if inner.streams:  # Stores that bypass the cache are not ordered with the runtime's.
            task.line("fence seq_cst")
        inner.leave(Status.DONE)
        return task

    def _saved(self, buffer: Buffer) -> Buffer:
        copy = nodes.temporary(buffer.dtype, buffer.shape)
        self.allocate(copy, escapes=False)
        self._copy(buffer, copy)
        return copy

    def _copy(self, source: Buffer, target: Buffer) -> None:
        pointers = (self.storage[buffer].pointer for buffer in (target, source))
        size = self.index(source.size * source.dtype.itemsize)
        self.f.call("llvm.memcpy.p0.p0.i64", VOID, *pointers, size, "i1 false")

    def _is_streamed(self, loop: For, buffer: Buffer) -> bool:
        """Whether the loop fills new memory that is too large to stay in any cache.

        Storing past the cache then spares reading each line before it is overwritten.
        """
        is_new = buffer.ref is None or buffer.ref.opcode == "alloc"
        size = algebra.interval(buffer.size)[0] * buffer.dtype.itemsize
        uses = [access for access in loop.accesses if access.buffer is buffer]
        is_filled = all(access.writes and not access.combiner for access in uses)
        return is_new and is_filled and size >= _STREAMING_BYTES
