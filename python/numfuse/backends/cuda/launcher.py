"""Generates the host's side of a GPU program, which calls the runtime in xla/cuda/c_api.h.

It handles arrays just as code for the CPU does, by their addresses on the host. The runtime keeps
a mirror of each on the GPU, and knows which of the two is up to date.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from numfuse.backends import llvm_builder
from numfuse.backends.cpu import entry, memory
from numfuse.backends.cpu.loader import ENTRY
from numfuse.backends.cpu.tasks import Emitter
from numfuse.backends.cpu.unit import Status, Unit
from numfuse.backends.cuda import builder, functions, kernels
from numfuse.backends.cuda.runtime import FAILED, PROGRAM
from numfuse.backends.llvm_builder import I32, I64, PTR, VOID, Function, Target, Value
from numfuse.backends.primitives import Number
from numfuse.hlo import ir as hlo
from numfuse.hlo.algebra import Shape
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.gpu.ir import Closed, Kernel, OnHost, is_library_call, is_variable
from numfuse.loops.gpu.pipeline import Schedule
from numfuse.loops.nodes import Buffer

# The flags of xla_cuda_argument.
_WRITTEN, _SAVED = 1, 2


class Code(NamedTuple):
    host: Unit
    device: llvm_builder.Module


def generate(
    schedule: Schedule, machine: Machine, target: Target, saved: Collection[hlo.Value]
) -> Code:
    """`saved` are the parameters that a restart by one of the module's checks finds written."""
    program = schedule.program
    unit = entry.new_unit(program, machine, target)
    device = Unit(program, functions.machine(), builder.Module(builder.target()), {})
    f = unit.module.function("launcher", I32, [PTR, PTR, PTR], "noinline")
    launcher = _Launcher(unit, f, device, schedule.on_device)
    entry.receive(launcher)
    launcher.start(saved)
    launcher.body(program.body)
    launcher.finish()

    outer = unit.module.function(ENTRY, I32, [PTR, PTR, PTR], public=True)
    unit.module.declarations[PROGRAM] = f"@{PROGRAM} = external constant i8"
    names = (Value(outer, PTR, f"@{name}") for name in (PROGRAM, f.name))
    outer.leave(outer.call("xla_cuda_run", I32, *names, *outer.params))
    return Code(unit, device.module)


class _Launcher(Emitter):
    def __init__(self, unit: Unit, f: Function, device: Unit, on_device: frozenset[Buffer]) -> None:
        super().__init__(unit, f)
        self._device, self._on_device = device, on_device
        self._kernels = 0
        self._loops = 0  # Around the statement at hand.
        self._is_on_host = False  # Whether the arrays at hand have been fetched.
        parts = (s.body for s in ir.walk(unit.program.body) if isinstance(s, OnHost))
        inside = (s for body in parts for s in ir.walk(body))
        handing = (s for s in inside if isinstance(s, ir.Put | ir.Reinterpret))
        self._handed_on = {buffer for s in handing for buffer in s.buffers if buffer.ref}

    def _call(self, name: str, *args: Value | int) -> None:
        words = (self.index(x) if isinstance(x, int) else x for x in args)
        status = self.f.call(f"xla_cuda_{name}", I32, *words)
        self.fail_if(status.ne(0), status)

    def _owner(self, buffer: Buffer) -> Value:
        owner = self.storage[buffer].owner
        assert owner
        return owner

    def _words(self, words: list[Value]) -> Value:
        array = self.f.borrow(8 * len(words) + 8)
        self.store_words(words, array)
        self.f.give_back(array)
        return array

    def start(self, saved: Collection[hlo.Value]) -> None:
        program = self.unit.program
        written = program.aliasing.written_parameters()
        restarts = any(isinstance(s, Kernel) and s.failed for s in ir.walk(program.body))
        for buffer in program.params:
            if buffer.ref:
                flags = _WRITTEN | _SAVED * (restarts or buffer.ref in saved)
                view = ir.View(buffer, 0, buffer.shape, buffer.strides)
                operand = self._words(self.described(view, self.start_of(view)))
                is_written = buffer.ref in written
                size = buffer.dtype.itemsize
                self._call("argument", self._owner(buffer), operand, size, flags * is_written)
        self._call("start")

    def finish(self) -> None:
        program = self.unit.program
        for value, mailbox in zip(program.module.body.results, program.results, strict=True):
            if value.is_ref:
                self._call("result", self.f.load(I64, self.storage[mailbox].pointer))
        self.leave(Status.DONE)

    def allocate(self, buffer: Buffer, escapes: bool) -> None:
        super().allocate(buffer, escapes or buffer in self._handed_on or self._is_mirrored(buffer))
        if self._is_mirrored(buffer):
            self._call("allocated", self._owner(buffer))

    def allocator(self, buffer: Buffer) -> str:
        return "xla_reserve" if self._is_mirrored(buffer) else super().allocator(buffer)

    def _is_mirrored(self, buffer: Buffer) -> bool:
        return buffer in self._on_device and not self._is_on_host

    def free(self, data: Value) -> None:
        self.f.call("xla_cuda_forget", VOID, data)
        super().free(data)

    def unpack(self, buffer: Buffer, words: Value) -> None:
        super().unpack(buffer, words)
        if self._is_on_host:
            self._call("to_host", self._owner(buffer), 1)

    def accessed(self, buffer: Buffer, index: Shape) -> memory.Address:
        at = super().accessed(buffer, index)
        if not self._is_mirrored(buffer):
            return at
        # Outside `OnHost` the host only reads such a buffer, and one element at a time.
        copy = self.f.slot("i8", buffer.dtype.itemsize, align=8)
        self._call("read", self._owner(buffer), at.pointer, buffer.dtype.itemsize, copy)
        return at._replace(pointer=copy)

    def assign(self, buffer: Buffer, index: Shape, value: Number) -> None:
        assert not self._is_mirrored(buffer), "the mirror would miss the write"
        super().assign(buffer, index, value)

    def emit_onhost(self, s: OnHost) -> None:
        for buffer in sorted(s.buffers & self._on_device, key=lambda b: b.serial):
            if buffer in self.storage:
                writes = dependence.writes_any(self.unit.program, s, {buffer})
                self._call("to_host", self._owner(buffer), int(writes))
        self._is_on_host = True
        with self.scope():
            self.body(s.body)
        self._is_on_host = False

    def _device_address(self, buffer: Buffer, pointer: Value, writes: bool) -> Value:
        """If there is no room for the mirror, the call that follows fails."""
        owner, flag = self._owner(buffer), self.index(int(writes))
        return self.f.call("xla_cuda_address", I64, owner, pointer, flag)

    def emit_kernel(self, kernel: Kernel) -> None:
        number, self._kernels = self._kernels, self._kernels + 1
        kernels.generate(self._device, f"kernel_{number}", kernel, self._on_device)
        addressed, variables = kernels.operands(kernel, self._on_device)
        words = [self.known[symbol] for symbol in kernel.symbols]
        for b in addressed:
            words.append(self._device_address(b, self.storage[b].pointer, b in kernel.written))
        for variable in variables:
            words += map(kernels.to_word, self.value(nodes.load(variable)))
        grid = self.index(kernel.blocks), kernel.threads
        self._call("launch", number, *grid, self._words(words), len(words), min(self._loops, 1))
        self.invalidate(kernel.written)

    def emit_call(self, s: ir.Call) -> None:
        if not is_library_call(s):
            super().emit_call(s)
            return
        words: list[Value] = []
        for k, view in enumerate(s.views):
            if is_variable(view.buffer):
                data = self.accessed(view.buffer, ()).pointer
            else:
                data = self._device_address(view.buffer, self.start_of(view), k in s.writes)
            words += self.described(view, data)
        data = self.unit.routine_data(self.f, s.routine)
        status = self.f.call(s.routine.symbol, I32, self.context, data, self._words(words))
        self.fail_if(status.ne(0) & ((status < Status.FIRST_CHECK) | status.eq(FAILED)), status)
        self.invalidate(s.written)
        self.assign(s.status, (), (status.cast("sext", "i64"),))

    def emit_for(self, loop: ir.For) -> None:
        if Closed not in loop.kinds:
            super().emit_for(loop)
            return
        last = len(loop.body) - (not loop.counted and isinstance(loop.body[-1], ir.Continue))
        body = (*loop.body[:last], EndTrip(), *loop.body[last:])
        self._loops += 1
        self.run(ir.For(loop.var, loop.extent, body), 0, loop.extent, loop.extent)
        self._loops -= 1
        self.invalidate(loop.written)

    def emit_endtrip(self, s: EndTrip) -> None:
        self._call("end_trip")


class EndTrip(ir.Statement):
    """Where the launches of whole trips may go to the GPU together, as a graph."""
