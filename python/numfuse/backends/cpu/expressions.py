"""Generates indices and scalar expressions, for one lane or for many."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from numfuse.backends import primitives, vector_math
from numfuse.backends.cpu import memory, neighbours
from numfuse.backends.cpu.idle_lanes import IdleLanes
from numfuse.backends.cpu.memory import Address
from numfuse.backends.cpu.unit import Unit
from numfuse.backends.llvm_builder import I1, I32, I64, VOID, Function, Value
from numfuse.backends.primitives import Number
from numfuse.backends.x86 import select_by_comparison
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Atom, Index, Shape, Symbol
from numfuse.hlo.primitives import ALL_FLAGS
from numfuse.loops.nodes import Buffer, Node, is_quiet, may_signal

# Python floats within this range, and its reciprocal, raise no flag in + - * /.
_HARMLESS = 1e150


class Storage(NamedTuple):
    """Where a buffer is. With several `lanes`, each element is a row with a copy for each lane."""

    pointer: Value
    owner: Value | None = None
    lanes: int = 1


def _float_predicate(select: Node) -> str | None:
    """LLVM's name for the comparison by which floats are selected, if it is of their own type."""
    condition = select.args[0]
    if select.dtype.char in "fd" and condition.args and condition.args[0].dtype == select.dtype:
        return {"less": "olt", "less_equal": "ole", "equal": "oeq"}.get(condition.kind)
    return None


class Expressions:
    """Each value is computed once in a scope, for as long as the memory it read is unchanged."""

    def __init__(self, unit: Unit, f: Function) -> None:
        self.unit, self.f = unit, f
        self.storage: dict[Buffer, Storage] = {}
        # Atoms and indices give a `Value`; nodes give a `Number` and the time it was computed.
        self.known: ChainMap[Any, Any] = ChainMap()
        self.clock = 0
        self.written_at: dict[Buffer, int] = {}
        self.lanes = 1
        self.lane_var: Symbol | None = None  # Bound to the first lane's trip.
        self.moving: frozenset[Atom] = frozenset()  # What the innermost loop defines.
        self.mask: Value | None = None  # The lanes that are running, if not all.
        self.blocks: dict[Node, tuple[Node, ...]] = {}  # Loads that are read with their neighbours.
        self.all_quiet = False  # Whether an enclosing statement drops every flag.

    @property
    def context(self) -> Value:
        return self.f.params[0]

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer, self.known = self.known, self.known.new_child()
        yield
        self.known = outer

    def invalidate(self, buffers: Sequence[Buffer] | frozenset[Buffer]) -> None:
        """Notes that the buffers are about to change."""
        self.clock += 1
        for buffer in buffers:
            self.written_at[buffer] = self.clock
            for other in self.storage if buffer.ref else ():
                if other.ref and self.unit.program.may_alias(buffer, other):
                    self.written_at[other] = self.clock

    def index(self, e: Index) -> Value:
        if isinstance(e, int):
            return self.f.constant(I64, e)
        if e not in self.known:
            # Older symbols come first, so that the start of the sum can leave inner loops.
            terms = sorted(e.terms.items(), key=lambda t: (not t[0], [a.key for a in t[0][::-1]]))
            total = None
            for monomial, coefficient in terms:
                term = None if coefficient == 1 and monomial else self.index(coefficient)
                for atom in monomial:
                    term = self.atom(atom) if term is None else term * self.atom(atom)
                assert term
                total = term if total is None else total + term
            self.known[e] = total
        value: Value = self.known[e]
        return value

    def atom(self, atom: Atom) -> Value:
        if atom is self.lane_var:
            return memory.lane_numbers(self.f, self.lanes) + self.known[atom]
        if atom not in self.known:
            assert isinstance(atom, Apply), f"{atom} is used before it is defined"
            self.known[atom] = self._apply(atom)
        value: Value = self.known[atom]
        return value

    def _apply(self, atom: Apply) -> Value:
        a, b = self.index(atom.a), self.index(atom.b)
        if atom.kind in ("min", "max"):
            return self.f.intrinsic(f"s{atom.kind}", a, b)
        if not isinstance(atom.b, int):
            b = self.f.intrinsic("smax", b, b.like(1))
        if (
            atom.kind == "mod"
            and algebra.nonnegative(atom.a + atom.b)
            and algebra.nonnegative(2 * atom.b - 1 - atom.a)
        ):
            return (a < 0).select(a + b, (a < b).select(a, a - b))
        if algebra.interval(atom.a)[0] >= 0:
            return a.binary("udiv" if atom.kind == "div" else "urem", b)
        sign = a >> 63
        quotient = (a ^ sign).binary("udiv", b) ^ sign
        return quotient if atom.kind == "div" else a - quotient * b

    def varies(self, e: Index) -> bool:
        if self.lanes == 1:
            return False
        return any(x is self.lane_var or self.known[x].type.lanes > 1 for x in algebra.leaves(e))

    def address(self, buffer: Buffer, index: Shape) -> Address:
        pointer, offset = self.base(buffer, index)
        copies, dtype = self.storage[buffer].lanes, buffer.dtype
        if not self.varies(offset):
            planar = copies > 1 and dtype.kind == "c" and not buffer.shape
            return Address(self._advance(pointer, buffer, offset), dtype, copies, planar=planar)
        assert self.lane_var
        line = algebra.split_linear(offset, self.lane_var)
        if copies == 1 and line and not self.varies(line[0]) and not self.varies(line[1]):
            step = line[0] if isinstance(line[0], int) else self.index(line[0])
            pointer = self._advance(pointer, buffer, line[1], self.known[self.lane_var] * step)
            return Address(pointer, dtype, self.lanes, step)
        offsets = self.index(offset)
        if copies > 1:
            offsets = offsets + memory.lane_numbers(self.f, copies)
        return Address(pointer, dtype, self.lanes, offsets=offsets)

    def accessed(self, buffer: Buffer, index: Shape) -> Address:
        """The address of an element that the running lanes are about to read or write."""
        return self.address(buffer, index)

    def base(self, buffer: Buffer, index: Shape) -> tuple[Value, Index]:
        """The part of an address that the innermost loop leaves alone, and the offset from it."""
        if buffer.table is not None and buffer not in self.storage:
            self.storage[buffer] = Storage(self.unit.table(self.f, buffer.table))
        pointer, _, copies = self.storage[buffer]
        offset = buffer.offset(index) * copies
        terms = (algebra.polynomial({m: c}) for m, c in algebra.terms_of(offset).items() if m)
        steady = sum(
            t for t in terms if self.moving.isdisjoint(algebra.leaves(t)) and not self.varies(t)
        )
        if steady == 0:
            return pointer, offset
        if (pointer, steady) not in self.known:
            self.known[pointer, steady] = memory.advance(pointer, buffer.dtype, self.index(steady))
        return self.known[pointer, steady], offset - steady

    def _advance(self, pointer: Value, buffer: Buffer, offset: Index, *more: Value) -> Value:
        """Adds the constant last, where it becomes the displacement of an instruction."""
        displacement = algebra.terms_of(offset).get((), 0)
        steps = [self.index(offset - displacement)] * (offset != displacement)
        for step in (*steps, *more, *[self.index(displacement)] * (displacement != 0)):
            pointer = memory.advance(pointer, buffer.dtype, step)
        return pointer

    def value(self, node: Node) -> Number:
        number, time = self.known.get(node, (None, 0))
        if number is None or any(self.written_at.get(b, 0) > time for b in node.buffers):
            number = self._compute(node)
            self.known[node] = number, self.clock
        result: Number = number
        return result

    def _compute(self, node: Node) -> Number:
        if node.kind == "constant":
            return primitives.constant(self.f, node.value)
        if node.kind == "index":
            return (self.index(node.detail),)
        if node.kind == "load":
            return self._load(node)
        if node.kind == "select" and (predicate := _float_predicate(node)):
            operands = (self.value(arg)[0] for arg in (*node.args[0].args, *node.args[1:]))
            return (select_by_comparison(predicate, *operands),)
        args = [self.value(arg) for arg in node.args]
        if not (self.mask and any(part.type.lanes > 1 for arg in args for part in arg)):
            return self._guarded(node, args)
        if node.kind == "ufunc" or node.kind.startswith("signal_"):
            return self._guarded(node, self._as_running_lanes(node, args, self.mask))
        if not (may_signal(node) or node.kind in ("quotient", "remainder")):
            return self._guarded(node, args)
        idle = IdleLanes(self.mask, self.known)
        args, held = idle.operands(node, args)
        result = self._guarded(node, args)
        idle.note(result, None if self.f.fast_math else held)
        return result

    def _load(self, node: Node) -> Number:
        at, block = self.accessed(*node.detail), self.blocks.get(node)
        is_private = self.storage[node.detail[0]].lanes > 1
        if block and not self.mask and not is_private and neighbours.suits(at, len(block)):
            self.accessed(*block[-1].detail)
            values = neighbours.read(self.accessed(*block[0].detail), len(block))
            self.known.update((n, ((v,), self.clock)) for n, v in zip(block, values, strict=True))
            return (values[block.index(node)],)
        return memory.read(at, None if is_private and at.offsets is None else self.mask)

    def _guarded(self, node: Node, args: list[Number]) -> Number:
        """The operation, with its flags dropped if it is quiet."""
        if not is_quiet(node) or self.all_quiet or not may_signal(node):
            return self._operation(node, args)
        risk = self._risk(node, args)
        if risk is None:
            return self._operation(node, args)
        saved = self.f.slot(I32, align=4)
        with self.f.when(risk, likely=False):
            self.f.store(self.save_flags(), saved)
        result = self._operation(node, args)
        with self.f.when(risk, likely=False):
            self.restore_flags(self.f.load(I32, saved), ALL_FLAGS)
        return result

    def save_flags(self) -> Value:
        return self.f.call("xla_fp_save", I32)

    def restore_flags(self, saved: Value, which: int) -> None:
        self.f.call("xla_fp_restore", VOID, saved, self.f.constant(I32, which))

    def _risk(self, node: Node, args: Sequence[Number]) -> Value | None:
        """A condition that holds whenever the operation may raise a flag; None if it cannot."""
        risk = self.f.constant(I1, 1)
        if node.kind not in ("add", "subtract", "multiply", "divide") or node.dtype != np.float64:
            return risk
        sizes = [abs(x.value) if x.kind == "constant" else np.nan for x in node.args]
        if node.kind in ("add", "subtract") and any(size < _HARMLESS for size in sizes):
            return None
        if node.kind == "multiply" and any(0 < size <= 1 for size in sizes):
            return None
        if node.kind == "divide" and 1 <= sizes[1] < _HARMLESS:
            return None
        (a,), (b,) = args
        safe = abs(a) < _HARMLESS
        if node.kind in ("multiply", "divide"):
            safe = safe & (
                abs(b) < _HARMLESS if node.kind == "multiply" else abs(b) > 1 / _HARMLESS
            )
        return (~safe).any()

    def _as_running_lanes(self, node: Node, args: list[Number], mask: Value) -> list[Number]:
        """Operands with which idle lanes raise no flag that the running ones do not."""
        if node.kind != "ufunc":
            return [(args[0][0] & mask,), args[1]]
        running = self.f.intrinsic("cttz", mask.as_bits(), extra="i1 true")
        return [tuple(mask.select(p, p.lane(running)) for p in arg) for arg in args]

    def _operation(self, node: Node, args: list[Number]) -> Number:
        if node.kind == "ufunc":
            return self._ufunc(node, args)
        source = node.args[-1].dtype
        if node.kind == "convert" and node.args[0].kind == "index":
            low, high = algebra.interval(node.args[0].detail)
            if -(2**31) <= low and high < 2**31:  # Only AVX-512 converts 64-bit lanes at once.
                source, args = np.dtype(np.int32), [(args[0][0].cast("trunc", "i32"),)]
        return primitives.emit(node.kind, source, node.dtype, args)

    def _ufunc(self, node: Node, args: list[Number]) -> Number:
        ufunc, results, *_ = node.detail
        dtypes = (*(arg.dtype for arg in node.args), *results)
        lanes = max(part.type.lanes for arg in args for part in arg)
        kernel = vector_math.find(ufunc, dtypes, self.unit.module.target)
        if kernel is None:
            return self._numpy_loop(node, dtypes, args, lanes)
        parts = [part.splat(lanes) for arg in args for part in arg]
        if node.dtype.kind != "c":
            return (kernel.emit(*parts),)
        *fast, unusual = kernel.emit_complex(*parts)
        slots = [self.f.slot(part.type) for part in fast]
        for part, slot in zip(fast, slots, strict=True):
            self.f.store(part, slot)
        with self.f.when(unusual.any(), likely=False):
            slow = self._numpy_loop(node, dtypes, args, lanes)
            for theirs, ours, slot in zip(slow, fast, slots, strict=True):
                self.f.store(unusual.select(theirs, ours), slot)
        return tuple(self.f.load(part.type, slot) for part, slot in zip(fast, slots, strict=True))

    def _numpy_loop(
        self, node: Node, dtypes: tuple[np.dtype, ...], args: list[Number], lanes: int
    ) -> Number:
        ufunc, _, k, _ = node.detail
        strips = [Address(self.f.borrow(lanes * dtype.itemsize), dtype, lanes) for dtype in dtypes]
        pointers = self.f.borrow(8 * len(strips))
        for position, strip in enumerate(strips):
            self.f.store(strip.pointer, self.f.offset(pointers, "ptr", position))
        for strip, arg in zip(strips, args, strict=False):
            memory.write(strip, arg)
        loop = self.unit.ufunc_loop(self.f, ufunc, dtypes)
        self.f.call("numfuse_ufunc", VOID, loop, pointers, self.index(lanes))
        self.f.give_back(pointers, *(strip.pointer for strip in strips))
        return memory.read(strips[len(args) + k])
