"""Copies statements with symbols and buffers replaced."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Atom, Index, Shape, Symbol
from numfuse.loops import ir, nodes
from numfuse.loops.ir import Body, Statement, View
from numfuse.loops.nodes import Buffer, Node

# Given an element's index, the buffer and index that stand for it.
Relocation = Callable[[Shape], tuple[Buffer, Shape]]
# Bytes in an array beyond which copies of it would add noticeably to peak memory.
_MAX_COPY_BYTES = 128 * 2**20


class Substitution:
    """Replaces atoms by expressions, and elements of buffers by others.

    With `fresh`, all that the statements declare is declared anew, so that a copy can stand beside
    its original. Otherwise only what must be is: a symbol whose bounds change, or a buffer whose
    shape does. Statements that hand arrays on (`Take`, `Reinterpret`) cannot be copied.
    """

    def __init__(
        self,
        atoms: Mapping[Atom, Index] | None = None,
        buffers: Mapping[Buffer, Relocation] | None = None,
        fresh: bool = False,
    ) -> None:
        self.atoms, self.buffers, self.fresh = dict(atoms or {}), dict(buffers or {}), fresh
        self._leaves = set(nodes.leaves_of(atom.expr for atom in self.atoms))
        self._nodes: dict[Node, Node] = {}
        self._indices: dict[Index, Index] = {}

    def index(self, e: Index) -> Index:
        if self._leaves.isdisjoint(algebra.leaves(e)):
            return e
        if e not in self._indices:
            self._indices[e] = algebra.substitute(e, self.atoms)
        return self._indices[e]

    def indices(self, indices: Shape) -> Shape:
        return tuple(map(self.index, indices))

    def element(self, buffer: Buffer, index: Shape) -> tuple[Buffer, Shape]:
        index = self.indices(index)
        return self.buffers[buffer](index) if buffer in self.buffers else (buffer, index)

    def _untouched(self, item: Node | Statement) -> bool:
        return self._leaves.isdisjoint(item.leaves) and self.buffers.keys().isdisjoint(item.buffers)

    def node(self, node: Node) -> Node:
        if self._untouched(node):
            return node
        if node not in self._nodes:
            self._nodes[node] = self.rebuild(node)
        return self._nodes[node]

    def rebuild(self, node: Node) -> Node:
        if node.kind == "index":
            return nodes.index(self.index(node.detail))
        if node.kind == "load":
            return nodes.load(*self.element(*node.detail))
        return nodes.with_args(node, [self.node(arg) for arg in node.args])

    def view(self, view: View) -> View:
        buffer = self.element(view.buffer, (0,) * len(view.buffer.shape))[0]
        shape, strides = self.indices(view.shape), self.indices(view.strides)
        return View(buffer, self.index(view.offset), shape, strides, view.whole)

    def bind(self, symbol: Symbol, value: Index) -> None:
        self.atoms[symbol] = value
        self._leaves.add(symbol)

    def declare(self, symbol: Symbol) -> Symbol:
        bounds = self.indices((symbol.low, symbol.high))
        if not self.fresh and bounds == (symbol.low, symbol.high):
            return symbol
        new = Symbol(None, *bounds)
        self.bind(symbol, new.expr)
        return new

    def body(self, body: Body) -> Body:
        return tuple(new for statement in body for new in self.statement(statement))

    def statement(self, s: Statement) -> Body:
        if not self.fresh and self._untouched(s):
            return (s,)
        match s:
            case ir.Store(buffer, index, value):
                buffer, index = self.element(buffer, index)
                return (replace(s, buffer=buffer, index=index, value=self.node(value)),)
            case ir.Let(symbol, value):
                value = self.node(value)
                if (known := nodes.index_of(value)) is not None and isinstance(known, int):
                    self.bind(symbol, known)
                    return ()
                return (ir.Let(self.declare(symbol), value),)
            case ir.Alloc(old):
                new = Buffer(old.dtype, self.indices(old.shape), self.indices(old.strides), old.ref)
                self.buffers[old] = lambda index: (new, index)
                return (ir.Alloc(new),)
            case ir.For(var, extent, body):
                extent = None if extent is None else self.index(extent)
                var, urge = self.declare(var), self.index(s.urge)
                return (replace(s, var=var, extent=extent, body=self.body(body), urge=urge),)
            case ir.If(condition, then, otherwise):
                condition = self.node(condition)
                if condition in (nodes.TRUE, nodes.FALSE):
                    return self.body(then if condition is nodes.TRUE else otherwise)
                return (ir.If(condition, self.body(then), self.body(otherwise)),)
            case ir.Errstate(ignored, body):
                return (ir.Errstate(ignored, self.body(body)),)
            case ir.Continue(condition):
                return (replace(s, condition=self.node(condition)),)
            case ir.Check(ok, details, op):
                ok = self.node(ok)
                return (
                    () if ok is nodes.TRUE else (ir.Check(ok, tuple(map(self.node, details)), op),)
                )
            case ir.Call(_, views, _, status, work):
                views, status = tuple(map(self.view, views)), self.element(status, ())[0]
                work = None if work is None else self.index(work)
                return (replace(s, views=views, status=status, work=work),)
            case ir.RowProduct((term, column), sizes):
                own = self.declare(term), self.declare(column)
                left, right, out = (self.element(*e) for e in (s.left, s.right, s.out))
                sizes = self.indices(sizes)
                return (replace(s, vars=own, sizes=sizes, left=left, right=right, out=out),)
        raise AssertionError(f"cannot copy a {type(s).__name__}")


class Replacement(Substitution):
    """Replaces whole nodes."""

    def __init__(self, known: dict[Node, Node]) -> None:
        super().__init__()
        self.known = known

    def _untouched(self, item: Node | Statement) -> bool:
        return isinstance(item, ir.Alloc) or (isinstance(item, Node) and item.kind == "constant")

    def rebuild(self, node: Node) -> Node:
        return self.known.get(node) or super().rebuild(node)


def can_copy(statement: Statement) -> bool:
    return statement.kinds.isdisjoint((ir.Take, ir.Put, ir.Reinterpret))


def can_stand_in(program: ir.Program, loop: ir.For, buffer: Buffer) -> bool:
    """Whether the loop could work on a copy of the buffer, which is written back after it."""
    if any(isinstance(s, ir.RowProduct) and buffer in s.buffers for s in ir.walk(loop.body)):
        return False
    if algebra.interval(buffer.size)[0] * buffer.dtype.itemsize > _MAX_COPY_BYTES:
        return False
    if buffer in loop.written and ir.Check in loop.kinds and program.is_visible(buffer):
        return False
    if any(other is not buffer and program.may_alias(other, buffer) for other in loop.buffers):
        return False
    return all(access.index for access in loop.accesses if access.buffer is buffer)


def at_trip(loop: ir.For, trip: Index, fresh: bool = False) -> Body:
    """The loop's body with `trip` in place of its variable."""
    return Substitution({loop.var: trip}, fresh=fresh).body(loop.body)


def part_of(loop: ir.For, first: Index, count: Index) -> ir.For:
    """A fresh copy of the loop that makes only `count` trips, from trip `first` on."""
    var = ir.loop_variable(count)
    return replace(loop, var=var, extent=count, body=at_trip(loop, first + var.expr, fresh=True))


def in_groups(loop: ir.For, size: int, merge: Callable[[list[Body]], Body]) -> Body:
    """A loop over groups of trips, whose bodies `merge` joins, and one over the trips left over.

    Nothing, if `merge` gives nothing.
    """
    assert loop.extent is not None
    trips = algebra.maximum(loop.extent, 0)
    whole, left = trips // size, trips % size
    group = ir.loop_variable(whole)
    body = merge([at_trip(loop, group.expr * size + k, fresh=True) for k in range(size)])
    if not body:
        return ()
    main = replace(loop, var=group, extent=whole, body=body)
    return (main,) if left == 0 else (main, part_of(loop, whole * size, left))
