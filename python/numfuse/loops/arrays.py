"""Lowers pure arrays: each is a recipe for one element, until it must be put in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root_and_map
from numfuse.hlo.ir import BOOL, INT64, MAX_SIZE, Op, Value
from numfuse.loops import ir, nodes
from numfuse.loops.ir import Statement
from numfuse.loops.nests import Nest
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.placement import POINTWISE


class Place(NamedTuple):
    """Where the elements of an array lie: a buffer, and the index map into it."""

    buffer: Buffer
    index_map: Shape

    def element(self, index: Shape) -> tuple[Buffer, Shape]:
        return self.buffer, algebra.apply_map(self.index_map, index)


def whole(buffer: Buffer) -> Place:
    return Place(buffer, algebra.dims(buffer.shape))


def _position(node: Node, size: Index, nest: Nest) -> Index:
    """A start that comes from data keeps an offset apart, so that a window is seen to be a run."""
    for start, other in (node.args, node.args[::-1]) if node.kind == "add" else ():
        if other.kind == "index" and other.leaves.isdisjoint(start.leaves):
            low, high = algebra.interval(other.detail)
            if 0 <= low and high <= MAX_SIZE:
                position: Index = nest.name(start, -high, size - 1) + other.detail
                return position
    return nest.name(node, 0, size - 1)


def start_of(reduction: Op) -> Node:
    return nodes.nothing(reduction.attrs["combiner"], reduction.result.dtype)


def accumulation(reduction: Op, target: tuple[Buffer, Shape], term: Node) -> ir.Store:
    combiner, is_careful = reduction.attrs["combiner"], reduction.attrs.get("pairwise", True)
    pairwise = combiner == "add" and term.dtype.kind in "fc" and is_careful
    return ir.Store(*target, term, combiner, pairwise, reduction.location)


class Arrays:
    """Appends statements to `body`."""

    def __init__(self) -> None:
        self.body: list[Statement] = []
        self.buffers: dict[Value, Buffer] = {}  # For each root reference.
        self.places: dict[Value, Place] = {}  # For each pure array that is in memory.
        self.named: set[Value] = set()  # Scalars whose symbols are defined.

    def declare(self, buffer: Buffer) -> Buffer:
        self.body.append(ir.Alloc(buffer))
        return buffer

    def place_of(self, ref: Value) -> Place:
        base, index_map = root_and_map(ref)
        return Place(self.buffers[base], index_map)

    def element(self, value: Value, index: Shape, nest: Nest) -> Node:
        index = index if value.shape else ()
        key = value, index
        if key not in nest.memo:
            nest.memo[key] = self._element(value, index, nest)
        return nest.memo[key]

    def _element(self, value: Value, index: Shape, nest: Nest) -> Node:
        if value in self.named:
            return nodes.index(value.symbol.expr)
        if value in self.places:
            return nodes.load(*self.places[value].element(index))
        op = value.op
        assert op is not None
        match op.opcode:
            case "constant" if not value.shape:
                return nodes.constant(op.attrs["value"], value.dtype)
            case "constant":
                layout = nodes.temporary(value.dtype, value.shape)
                table = Buffer(value.dtype, value.shape, layout.strides, table=op.attrs["value"])
                self.places[value] = whole(table)
                return nodes.load(table, index)
            case "index":
                return nodes.index(*algebra.apply_map([op.attrs["expr"]], index))
            case "load":
                return nodes.load(*self.place_of(op.operands[0]).element(index))
            case "reindex":
                return self.element(op.operands[0], algebra.apply_map(op.attrs["map"], index), nest)
            case "gather":
                source, *positions = op.operands
                return self.element(
                    source, self.positions(positions, source.shape, index, nest), nest
                )
        args = [self.element(x, index, nest) for x in op.operands]
        quiet = bool(op.attrs.get("quiet"))
        if op.opcode == "ufunc":
            dtypes = tuple(result.dtype for result in op.results)
            return nodes.ufunc(op.attrs["ufunc"], args, dtypes, op.results.index(value), quiet)
        return nodes.primitive(op.opcode, value.dtype, *args, quiet=quiet)

    def positions(self, arrays: Sequence[Value], within: Shape, index: Shape, nest: Nest) -> Shape:
        """The index that the int64 `arrays` hold at `index`."""
        pairs = zip(arrays, within, strict=True)
        return tuple(_position(self.element(x, index, nest), n, nest) for x, n in pairs)

    def scalar(self, value: Value) -> Node:
        nest = Nest(())
        node = self.element(value, (), nest)
        self.body += nest.lets
        return node

    def sources(self, *values: Value) -> Iterator[tuple[Value, Buffer]]:
        """The arrays in memory that computing `values` would read, with their buffers."""
        seen, pending = set(values), list(values)
        while pending:
            value = pending.pop()
            if value in self.places:
                yield value, self.places[value].buffer
            elif value.op and value.op.opcode == "load":
                yield value, self.place_of(value.op.operands[0]).buffer
            elif value.op and value not in self.named:
                fresh = [x for x in dict.fromkeys(value.op.operands) if x not in seen]
                seen.update(fresh)
                pending += fresh

    def is_pointwise(self, value: Value) -> bool:
        return value in self.places or value in self.named or value.opcode in POINTWISE

    def materialize(self, value: Value, into: Place | None = None) -> None:
        """Computes the array into memory that nothing it reads overlaps: by default, new memory."""
        if self.is_pointwise(value):
            location = value.op.location if value.op else ()
            nest = Nest(value.shape)
            element = self.element(value, nest.index, nest)
            into = into or self._temporary(value, nest.order([ir.reading(element)]))
            store = ir.Store(*into.element(nest.index), element, location=location)
            self.body += nest.finish([store], nest.order([store]))
        else:
            assert value.op is not None
            into = getattr(self, f"_{value.opcode}")(value.op, into)
        assert into is not None
        self.places[value] = into

    def _temporary(self, value: Value, order: Sequence[int] | None = None) -> Place:
        return whole(self.declare(nodes.temporary(value.dtype, value.shape, order)))

    def _reduce(self, op: Op, into: Place | None) -> Place:
        source, summed, start = op.operands[0], op.attrs["axes"], start_of(op)
        kept = [axis for axis in range(len(source.shape)) if axis not in summed]
        nest = Nest(source.shape)
        term, *where = (self.element(x, nest.index, nest) for x in op.operands)
        order = nest.order([ir.reading(node) for node in (term, *where)], summed)
        into = into or self._temporary(op.result, [kept.index(a) for a in order if a in kept])
        target = into.element(tuple(nest.index[axis] for axis in kept))
        # Loops over kept axes are shared with the initialisation, up to the first summed one.
        first = next(
            (k for k, a in enumerate(order) if a in summed and source.shape[a] != 1), len(order)
        )
        outer, inner = order[:first], order[first:]
        # A mask that holds for a whole row skips the row; any other picks the terms.
        masked = [k for k, a in enumerate(inner) if where and nest.vars[a] in where[0].leaves]
        depth = max(masked, default=-1) + 1 if where and not nest.lets else len(inner)
        if where and depth == len(inner):
            term = nodes.primitive("select", term.dtype, where.pop(), term, start)
        adding = nest.wrap([accumulation(op, target, term)], inner[depth:])
        adding = nest.wrap([ir.If(where[0], adding)] if where else adding, inner[:depth])
        if nest.lets:
            adding = nest.finish(adding, ())
            nest.lets = []
        rest = Nest(tuple(n if a in inner and a in kept else 1 for a, n in enumerate(source.shape)))
        element = into.element(tuple((rest if a in inner else nest).index[a] for a in kept))
        clearing = rest.finish([ir.Store(*element, start)], inner)
        self.body += nest.finish([*clearing, *adding], outer)
        return into

    def _compress(self, op: Op, into: Place | None) -> Place:
        (source, mask), axis = op.operands, op.attrs["axis"]
        place = into or self._temporary(op.result)

        def copy(nest: Nest, packed: Shape) -> Statement:
            value = self.element(source, nest.index, nest)
            return ir.Store(*place.element(packed), value, location=op.location)

        self._walk_mask(source.shape, mask, axis, op.result.shape[axis], copy)
        return place

    def _expand(self, op: Op, into: Place | None) -> Place:
        (source, mask, rest), axis = op.operands, op.attrs["axis"]
        place = into or self._temporary(op.result)
        nest = Nest(rest.shape)
        store = ir.Store(*place.element(nest.index), self.element(rest, nest.index, nest))
        self.body += nest.finish([store], nest.order([store]))

        def copy(nest: Nest, packed: Shape) -> Statement:
            value = self.element(source, packed, nest)
            return ir.Store(*place.element(nest.index), value, location=op.location)

        self._walk_mask(rest.shape, mask, axis, source.shape[axis], copy)
        return place

    def _walk_mask(
        self,
        shape: Shape,
        mask: Value,
        axis: int,
        count: Index,
        copy: Callable[[Nest, Shape], Statement],
    ) -> None:
        """Runs `copy` on each element that the mask selects, with its index among those."""
        end = axis + len(mask.shape)
        nest = Nest(shape)
        selected = self.element(mask, nest.index[axis:end], nest)
        mask_lets, nest.lets, nest.memo = nest.lets, [], {}
        counter, position = nodes.temporary(INT64), algebra.Symbol(None, 0, count - 1)
        moved = copy(nest, (*nest.index[:axis], position.expr, *nest.index[end:]))
        moving = nest.wrap([moved], range(end, len(shape)))
        advance = ir.Store(counter, (), nodes.index(position.expr + 1))
        taken = (ir.Let(position, nodes.load(counter)), *nest.lets, advance, *moving)
        nest.lets = []
        # Another thread could change the mask after it was counted.
        room = nodes.primitive("less", BOOL, nodes.load(counter), nodes.index(count))
        visit = ir.If(selected, (ir.If(room, taken),))
        walk = nest.wrap([*mask_lets, visit], range(axis, end), independent=False)
        start = ir.Alloc(counter), ir.Store(counter, (), nodes.index(0))
        self.body += nest.finish([*start, *walk], range(axis))
