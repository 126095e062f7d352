"""Turns a loop whose trips are independent into operations on arrays.

The reverse of `new[i] = f(u[i - 1], u[i + 1])` adds to two neighbours on each trip, and so cannot
run in vectors. The reverse of the same thing on slices can.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from numfuse.autodiff.copying import Copier, base, reinterpreted_bases, written_bases
from numfuse.autodiff.sizes import Sizes
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root_and_map
from numfuse.hlo.builder import view_strides
from numfuse.hlo.ir import Module, Op, Region, Value, mentioned
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.ops.gradients import is_inexact
from numfuse.passes.rewriter import is_counted

_BATCHED = ELEMENTWISE | {
    "constant",
    "index",
    "reindex",
    "reduce",
    "matmul",
    "view",
    "load",
    "store",
}
# The arrays that stand for a trip's values may be so many times as large as those that it walks.
_GROWTH = 4
_FEWEST_TRIPS = 8  # Fewer fill no vector.


def batch_loops(module: Module, sizes: Sizes) -> Module:
    """Innermost loops first, for as long as that uncovers others."""
    shared = reinterpreted_bases(module)
    chosen = {op for op in module.body.walk() if _can_batch(op, sizes, shared)}
    return batch_loops(_Batcher(module, chosen).run(), sizes) if chosen else module


def _term(body: Region, k: int) -> tuple[Op, Value] | None:
    """The op by which a trip adds to the k-th carried value, and what it adds, if that is all."""
    total, updated = body.params[k + 1], body.results[k + 1]
    op = updated.op
    if op is None or not is_inexact(total) or op.opcode not in ("add", "subtract"):
        return None
    if list(body.users.get(total, ())) != [op] or list(body.users[updated]) != [body]:
        return None
    left, right = op.operands
    return (op, right) if left is total else (op, left) if op.opcode == "add" else None


def _can_batch(loop: Op, sizes: Sizes, shared: set[Value]) -> bool:
    if loop.opcode != "loop" or not is_counted(loop) or not loop.regions[0].opcodes <= _BATCHED:
        return False
    (body,), trips = loop.regions, sizes.estimate(loop.attrs["count"])
    trip, local = body.params[0], {x for op in body.ops for x in op.results}
    if trips < _FEWEST_TRIPS or not all(_term(body, k) for k in range(len(loop.results))):
        return False
    written, layers, walked = written_bases(loop), defaultdict(list), 0
    for op in body.ops:
        shapes = mentioned(tuple(x.shape for x in op.results))
        if trip in shapes or not local.isdisjoint((*shapes, *mentioned(tuple(op.attrs.values())))):
            return False
        if op.opcode in ("load", "store"):
            ref, index_map = root_and_map(op.operands[0])
            if base(ref) in written:
                layers[ref].append({(k, e) for k, e in enumerate(index_map) if _is_layer(e, trip)})
            if base(ref) in written and (base(ref) in shared or not _is_plain(index_map, trip)):
                return False
            walked = max(walked, sizes.elements(ref) * (trip in mentioned(index_map)))
        elif op.opcode == "reindex" and trip in op.inputs:
            walked = max(walked, sizes.elements(op.operands[0]))
    largest = max((sizes.elements(x) for x in local), default=1)
    is_independent = all(set.intersection(*found) for found in layers.values())
    return is_independent and trips * largest <= _GROWTH * walked


def _is_layer(e: Index, trip: Value) -> bool:
    """Whether an index is another one on each trip, and the same throughout that."""
    line = algebra.split_linear(e, trip.symbol)
    return bool(line and isinstance(line[0], int) and line[0] and not algebra.axes_of(e))


def _is_plain(index_map: Shape, trip: Value) -> bool:
    return all(trip not in mentioned(e) or _is_layer(e, trip) for e in index_map)


class _Batcher(Copier):
    def __init__(self, module: Module, chosen: set[Op]) -> None:
        super().__init__(module)
        self._chosen = chosen

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self._chosen:
            return self.copy(op)
        (body,) = op.regions
        self._trip, self._count = (
            body.params[0],
            algebra.maximum(self.translate(op.attrs["count"]), 0),
        )
        self._batched = {self._trip}  # These have one more axis, in front.
        self.bind([self._trip], [self.index(algebra.dims([self._count])[0], [self._count])])
        sums = [found for k in range(len(op.results)) if (found := _term(body, k))]
        for inner in body.ops:
            self.location = inner.location
            if any(inner is adding for adding, _ in sums):
                continue
            if self._batched.isdisjoint(inner.inputs):
                self.replay([inner])
            else:
                self.bind(inner.results, self._batch(inner))
                self._batched.update(inner.results)
        return [
            self.elementwise(adding.opcode, self.new(start), self.reduce(self._full(x), "add", [0]))
            for start, (adding, x) in zip(op.operands, sums, strict=True)
        ]

    def _shape(self, shape: Shape) -> Shape:
        return (self._count, *self.translate(shape))

    def _map(self, index_map: Sequence[Index], shape: Shape) -> Shape:
        """An index map of one trip, over the axes of all the trips."""
        first, *rest = algebra.dims(self._shape(shape))

        def moved(atom: algebra.Atom) -> Index | None:
            if isinstance(atom, algebra.Symbol):
                return first if atom is self._trip.symbol else self.translate(atom.expr)
            is_axis = isinstance(atom, algebra.Apply) and atom.kind == "dim"
            return rest[atom.a] if is_axis else None  # type: ignore[attr-defined]

        return tuple(algebra.rewrite(e, moved) for e in index_map)

    def _full(self, x: Value, shape: Shape | None = None) -> Value:
        """`x` for every trip, where a scalar fills the shape."""
        full = self._shape(x.shape if shape is None else shape)
        dims = algebra.dims(full)[: len(x.shape) + 1]
        return self.reindex(self.new(x), dims if x in self._batched else dims[1:], full)

    def _batch(self, op: Op) -> Sequence[Value]:
        xs, shape = op.operands, (op.results or op.operands)[0].shape
        match op.opcode:
            case "view":
                return op.results  # Its loads and stores look through it.
            case "index":
                return [self.index(self._map([op.attrs["expr"]], shape)[0], self._shape(shape))]
            case "reindex":
                index_map = self._map(op.attrs["map"], shape)
                first = algebra.dims(self._shape(shape))[: xs[0] in self._batched]
                return [self.reindex(self.new(xs[0]), (*first, *index_map), self._shape(shape))]
            case "load":
                return [self._load(xs[0])]
            case "store":
                ref, index_map = root_and_map(xs[0])
                part = self.view(self.new(ref), self._map(index_map, shape), self._shape(shape))
                self.store(part, self._full(xs[1]))
                return []
            case "matmul":
                return [self.matmul(*map(self._full, xs))]
            case "reduce":
                x, *mask = map(self._full, xs)
                axes, is_pairwise = op.attrs["axes"], op.attrs.get("pairwise", True)
                rest = mask[0] if mask else None, is_pairwise
                return [self.reduce(x, op.attrs["combiner"], [k + 1 for k in axes], *rest)]
        operands = [
            self._full(x, shape) if x.shape or x in self._batched else self.new(x) for x in xs
        ]
        return self.rebuild(op, operands)

    def _load(self, view: Value) -> Value:
        (ref, index_map), shape = root_and_map(view), self._shape(view.shape)
        ref, index_map = self.new(ref), self._map(index_map, view.shape)
        if view_strides(ref, index_map, shape) is not None:
            return self.load(self.view(ref, index_map, shape))
        # An index wraps around, so the axes along which anything moves are loaded whole.
        moving = [k for k, e in enumerate(index_map) if algebra.axes_of(e)]
        block = tuple(ref.shape[k] for k in moving)
        dims = dict(zip(moving, algebra.dims(block), strict=True))
        part = self.view(ref, [dims.get(k, e) for k, e in enumerate(index_map)], block)
        return self.reindex(self.load(part), [index_map[k] for k in moving], shape)
