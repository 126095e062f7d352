"""Generates a kernel. Each thread is the CPU's generator at one lane, less flags and polling."""

from __future__ import annotations

import numpy as np

from numfuse.backends.cpu import memory
from numfuse.backends.cpu.expressions import Storage
from numfuse.backends.cpu.loops import Loops
from numfuse.backends.cpu.unit import Unit
from numfuse.backends.cuda import builder, functions
from numfuse.backends.llvm_builder import I32, I64, PTR, VOID, Function, Type, Value
from numfuse.backends.primitives import Number, element_of
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index, Shape
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.gpu.ir import Barrier, Kernel, Shuffle
from numfuse.loops.gpu.nests import most_bytes
from numfuse.loops.nodes import Buffer, Node

_ATOMICS = {"add": "add", "bit_and": "and", "bit_or": "or", "bit_xor": "xor"}


def operands(kernel: Kernel, on_device: frozenset[Buffer]) -> tuple[list[Buffer], list[Buffer]]:
    """The buffers that are passed by address, and the variables that are passed by value.

    The parameters are words: the kernel's symbols, these addresses, and each part of these values.
    """
    outside = sorted((b for b in kernel.buffers if b.table is None), key=lambda b: b.serial)
    return [b for b in outside if b in on_device], [b for b in outside if b not in on_device]


def to_word(part: Value) -> Value:
    bits = part.cast("bitcast", f"i{part.type.bits}") if part.type.is_float else part
    return bits.cast("zext", "i64")


def _from_word(word: Value, kind: Type) -> Value:
    return word.cast("trunc", f"i{kind.bits}").cast("bitcast", kind.element)


def generate(unit: Unit, name: str, kernel: Kernel, on_device: frozenset[Buffer]) -> None:
    assert isinstance(unit.module, builder.Module)
    addressed, variables = operands(kernel, on_device)

    def attributes(buffer: Buffer) -> str:
        """Loads of what nothing writes go through the read-only cache, and may pass stores."""
        if not dependence.writes_any(unit.program, kernel, {buffer}):
            return "noalias readonly"
        # LLVM would move the accesses of a `noalias` pointer across a barrier.
        has_twin = any(unit.program.may_alias(buffer, b) for b in addressed if b is not buffer)
        return "" if has_twin or Barrier in kernel.kinds else "noalias"

    parts = sum(1 + (b.dtype.kind == "c") for b in variables)
    params = [(I64, "")] * len(kernel.symbols) + [(PTR, attributes(b)) for b in addressed]
    f = unit.module.kernel(name, params + [(I64, "")] * parts, kernel.threads)
    thread, words = _Thread(unit, f, kernel), iter(f.params)
    for symbol in kernel.symbols:
        thread.known[symbol] = next(words)
    for buffer in addressed:
        thread.storage[buffer] = Storage(next(words))
    for buffer in variables:
        kind = Type(element_of(buffer.dtype))
        thread.allocate(buffer, escapes=False)
        count = 1 + (buffer.dtype.kind == "c")
        thread.assign(buffer, (), tuple(_from_word(next(words), kind) for _ in range(count)))
    for symbol, register in ((kernel.block, "ctaid"), (kernel.thread, "tid")):
        thread.known[symbol] = f.call(f"llvm.nvvm.read.ptx.sreg.{register}.x", I32).cast(
            "zext", "i64"
        )
    for k, buffer in enumerate(kernel.shared):
        array, kind_name = f"@{name}_shared_{k}", f"[{most_bytes(buffer)} x i8]"
        unit.module.declarations[array] = (
            f"{array} = internal addrspace(3) global {kind_name} undef, align 16"
        )
        thread.storage[buffer] = Storage(
            f.emit(PTR, f"addrspacecast ptr addrspace(3) {array} to ptr")
        )
    thread.body(kernel.body)
    f.leave()


class _Thread(Loops):
    def __init__(self, unit: Unit, f: Function, kernel: Kernel) -> None:
        super().__init__(unit, f)
        self.kernel, self.all_quiet = kernel, True

    def spend(self, work: Index) -> None:
        """A kernel cannot be interrupted."""

    def emit_errstate(self, s: ir.Errstate) -> None:
        with self.scope():
            self.body(s.body)

    def accessed(self, buffer: Buffer, index: Shape) -> memory.Address:
        return self.address(buffer, index)

    def allocate(self, buffer: Buffer, escapes: bool) -> None:
        """The schedule leaves only small arrays to a thread."""
        element = Type(memory.stored_element(buffer.dtype))
        count = max(8 * most_bytes(buffer) // element.bits, 1)
        self.storage[buffer] = Storage(self.f.slot(element, count, element.bits // 8))
        self.invalidate([buffer])

    def _apply(self, atom: Apply) -> Value:
        """A GPU has no instruction for division, and that of 64 bits takes several times longer."""
        bounds = [*algebra.interval(atom.a), *algebra.interval(atom.b)]
        if atom.kind in ("div", "mod") and min(bounds) >= 0 and max(bounds) < 2**32:
            if atom.kind == "div" or not algebra.nonnegative(2 * atom.b - 1 - atom.a):
                a, b = (self.index(e).cast("trunc", "i32") for e in (atom.a, atom.b))
                b = b if isinstance(atom.b, int) else self.f.intrinsic("umax", b, b.like(1))
                return a.binary("udiv" if atom.kind == "div" else "urem", b).cast("zext", "i64")
        return super()._apply(atom)

    def _operation(self, node: Node, args: list[Number]) -> Number:
        return args[1] if node.kind.startswith("signal_") else super()._operation(node, args)

    def _numpy_loop(
        self, node: Node, dtypes: tuple[np.dtype, ...], args: list[Number], lanes: int
    ) -> Number:
        if functions.is_in_libdevice(node.detail[0], dtypes):
            return (functions.call_libdevice(node.detail[0], *(arg[0] for arg in args)),)
        self._note_failure()  # It goes on, since other threads may wait for it at a barrier.
        return args[0]

    def _note_failure(self) -> None:
        assert self.kernel.failed
        self.f.store(self.f.constant(Type("i8"), 1), self.storage[self.kernel.failed].pointer)

    def emit_check(self, s: ir.Check) -> None:
        with self.f.when(~self.value(s.ok)[0], likely=False):
            self._note_failure()
            self.f.leave()
            self.f.start(self.f.fresh("unreachable"))

    def accumulate(self, s: ir.Store, *factors: Number) -> None:
        if s.buffer not in self.kernel.atomic or (s.buffer, s.index) in self.accumulators:
            super().accumulate(s, *factors)
            return
        ((term,),), dtype = factors, s.buffer.dtype
        assert s.combiner
        name = _ATOMICS.get(s.combiner) or "u" * (dtype.kind != "i") + s.combiner[:3]
        term = term.cast("zext", memory.stored_element(dtype))
        pointer = self.address(s.buffer, s.index).pointer
        self.f.emit(term.type, f"atomicrmw {name} {pointer}, {term} monotonic")
        self.invalidate([s.buffer])

    def emit_barrier(self, s: Barrier) -> None:
        self.f.call("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, "i32 0")
        self.invalidate([b for b in self.storage if b in self.kernel.written or b.shape])

    def emit_shuffle(self, s: Shuffle) -> None:
        def moved(piece: Value) -> Value:
            name, settings = "llvm.nvvm.shfl.sync.down.i32", (f"i32 {s.distance}", "i32 31")
            piece = self.f.call(name, I32, "i32 -1", piece.cast("trunc", "i32"), *settings)
            return piece.cast("zext", "i64")

        parts = []
        for part in self.value(nodes.load(s.source)):
            word = to_word(part)
            whole = moved(word) | moved(word >> 32) << 32 if part.type.bits > 32 else moved(word)
            parts.append(_from_word(whole, part.type))
        self.assign(s.target, (), tuple(parts))
