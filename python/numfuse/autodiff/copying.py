"""Copies code from one module to another, and finds what memory and generators it touches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import read_refs, written_refs
from numfuse.hlo.blocks import BlockBuilder
from numfuse.hlo.builder import Builder, view_strides
from numfuse.hlo.ir import Module, Op, RefType, Region, Value, dense
from numfuse.passes.rewriter import Rewriter

_DERIVED_REFS = ("view", "reinterpret")


class Copier(Rewriter):
    """Shares nothing with the original, so that it may copy the same code many times."""

    may_alias = BlockBuilder.may_alias

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._shares = False

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        if any(x.symbols for x in old):
            self._indices.clear()
        self._replaced.update(zip(old, new, strict=True))

    def rebuild(self, op: Op, operands: Sequence[Value] | None = None) -> Sequence[Value]:
        if op.opcode == "view":  # Of memory that may have another layout now.
            index_map, shape = self.translate((op.attrs["map"], op.result.shape))
            place = self.new(op.operands[0]), index_map, shape
            if view_strides(*place) is not None:
                return [self.view(*place)]
        return super().rebuild(op, operands)

    def assistant(self, helper: Copier) -> Copier:
        """Makes `helper` emit here, with the present bindings. Its own are kept apart."""
        helper.current, helper.location = self.current, self.location
        helper._replaced = dict(self._replaced)
        return helper

    @contextmanager
    def rebinding(self) -> Iterator[None]:
        """Forgets afterwards the bindings that are made inside."""
        kept = dict(self._replaced)
        yield
        self._replaced = kept
        self._indices.clear()

    def redirect(self, ops: Sequence[Op], places: dict[Value, Value]) -> None:
        """Makes `ops` work on other memory: each of `places` stands for its key."""
        self.bind(list(places), list(places.values()))
        for op in derivations(
            ref for ref in free_values(ops) if ref.is_ref and base(ref) in places
        ):
            self.bind(op.results, self.rebuild(op))


def base(ref: Value) -> Value:
    """The reference that `ref` comes from by views and reinterpretations."""
    while ref.op and ref.op.opcode in _DERIVED_REFS:
        ref = ref.op.operands[0]
    return ref


def derivations(refs: Iterable[Value]) -> list[Op]:
    """The ops that make these references from their bases, in order."""
    found: set[Op] = set()
    for ref in refs:
        while ref.op and ref.op.opcode in _DERIVED_REFS:
            found.add(ref.op)
            ref = ref.op.operands[0]
    return sorted(found, key=lambda op: op.result.serial)


def free_values(ops: Sequence[Op]) -> tuple[Value, ...]:
    return Region((), tuple(ops), ()).free_values


def written_bases(*ops: Op) -> dict[Value, None]:
    return dict.fromkeys(base(ref) for op in ops for ref in written_refs(op))


def read_bases(*ops: Op) -> dict[Value, None]:
    return dict.fromkeys(base(ref) for op in ops for ref in read_refs(op))


def reinterpreted_bases(module: Module) -> set[Value]:
    """The memory that is also named under another type, so that index maps do not tell overlap."""
    return {base(op.result) for op in module.body.walk() if op.opcode == "reinterpret"}


def outer_bases(*ops: Op) -> list[Value]:
    """The memory that exists before these ops and that they name."""
    return list(dict.fromkeys(base(x) for x in free_values(ops) if x.is_ref))


def generators_in(*ops: Op) -> list[Value]:
    """The addresses of the random generators that these ops draw from."""
    stored: dict[Value, Value] = {}
    found = []
    for op in Region((), ops, ()).walk():
        if op.opcode == "store":
            stored[op.operands[0]] = op.operands[1]
        elif op.opcode == "call" and (k := op.attrs["routine"].generator) is not None:
            found.append(stored[op.operands[k]])
    return list(dict.fromkeys(found))


def dense_order(ref: Value | RefType) -> list[int] | None:
    """The axes from outermost to innermost, if the memory surely has no gaps."""
    order: list[int] = []
    rest, step = [k for k, n in enumerate(ref.shape) if n != 1], algebra.product(())
    while rest:
        axis = next((k for k in reversed(rest) if ref.strides[k] == step), None)
        if axis is None:
            return None
        rest.remove(axis)
        order.insert(0, axis)
        step = step * ref.shape[axis]
    return [k for k, n in enumerate(ref.shape) if n == 1] + order


def alloc_like(b: Builder, declared: RefType) -> Value:
    """New memory with just these sizes and strides."""
    if (order := dense_order(declared)) is not None:
        if dense(declared.dtype, declared.shape).strides == declared.strides:
            order = sorted(order)
        return b.alloc(declared.dtype, declared.shape, order)
    axes = zip(declared.strides, declared.shape, strict=True)
    reach = [stride * algebra.maximum(n - 1, 0) for stride, n in axes]
    below, above = (sum(algebra.maximum(sign * e, 0) for e in reach) for sign in (-1, 1))
    memory = b.alloc(declared.dtype, (below + above + 1,))
    return b.reinterpret(memory, declared, below * declared.dtype.itemsize)


def copy_of(b: Builder, ref: Value) -> Value:
    """New memory with the layout and the contents of `ref`."""
    assert isinstance(ref.type, RefType)
    memory = alloc_like(b, ref.type)
    b.store(memory, b.load(ref))
    return memory


def zeros(b: Builder, like: Value) -> Value:
    return b.broadcast(b.constant(0, like.dtype), like.shape)


def size_of(x: Value) -> Index:
    return algebra.product(x.shape)


def are_apart(shape: Shape, strides: Shape) -> bool:
    """Whether the elements of such memory surely have different addresses."""
    axes = [(s if algebra.nonnegative(s) else -s, n) for s, n in zip(strides, shape, strict=True)]
    axes = [axis for axis in axes if axis[1] != 1]
    extent: Index = 0
    while axes:
        fits = [a for a in axes if a[0] == extent + 1 or algebra.nonnegative(a[0] - extent - 1)]
        if not fits:
            return False
        finest = min(fits, key=lambda axis: algebra.interval(axis[0])[1])
        axes.remove(finest)
        extent = extent + finest[0] * (finest[1] - 1)
    return True
