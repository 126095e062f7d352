"""Replaces an allocation by the values that were stored in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root, root_and_map
from numfuse.hlo.ir import Module, Op, Region, Value
from numfuse.passes.rewriter import Rewriter, contains

# Scalars that may be patched into one load. Each costs a comparison and a blend per element, so
# about this many cost as much as a store and a load. An estimate.
_MAX_PATCHES = 4
# Stores that one load looks back through, which keeps the pass linear.
_MAX_LOOK_BACK = 16


class _Piece(NamedTuple):
    """A store that a load may see: `value[at]`, wherever all the `conditions` are >= 0."""

    value: Value
    at: Shape
    conditions: list[Index]


def promote_allocations(module: Module) -> Module:
    """Removes each allocation whose loads can all be put together from its stores.

    A load may lie within one stored piece, or have a few scalars patched into it. So
    `np.stack([a, b])[0]`, `p.copy()[1:]` and an array with its diagonal filled need no memory.
    """
    if not contains(module, "alloc"):
        return module
    plan = _Plan()
    plan.visit(module.body, 0)
    return _Promoter(module, plan).run() if plan.stores else module


class _Plan:
    def __init__(self) -> None:
        self.stores: dict[Value, list[Op]] = {}  # Of each allocation that can go, so far.
        self.loads: dict[Op, list[_Piece]] = {}
        self._depths: dict[Value, int] = {}  # The number of loops around each allocation.

    def visit(self, region: Region, depth: int) -> None:
        own = set()
        for op in region.ops:
            base = root(op.operands[0]) if op.operands else None
            if op.opcode == "alloc":
                own.add(op.result)
                self.stores[op.result], self._depths[op.result] = [], depth
            elif op.opcode == "store" and base in own and base in self.stores:
                self.stores[base].append(op)
            elif op.opcode == "load" and base in self.stores:
                pieces = _pieces(op.operands[0], self.stores[base])
                if pieces and (depth == self._depths[base] or _is_cheap(pieces, base)):
                    self.loads[op] = pieces
                else:
                    del self.stores[base]
            elif op.opcode != "view":
                self._keep(op.operands)
                for inner in op.regions:
                    self.visit(inner, depth + (op.opcode == "loop"))
        self._keep(region.results)

    def _keep(self, values: Sequence[Value]) -> None:
        for x in values:
            self.stores.pop(root(x), None)


def _is_cheap(pieces: Sequence[_Piece], base: Value) -> bool:
    """Whether a loop reads the pieces as fast as it would their copy, which may be a packed one."""
    source = pieces[-1].value
    if source.op and source.opcode == "load" and source.op.operands[0].strides == base.strides:
        return len(pieces) == 1
    return _is_scalar(source)


def _is_scalar(x: Value) -> bool:
    return not x.shape or folding.splat_of(x) is not None


def _pieces(ref: Value, stores: Sequence[Op]) -> list[_Piece] | None:
    """The stores that a load of `ref` sees, newest first. All but the last are scalars."""
    wanted = root_and_map(ref)[1]
    pieces: list[_Piece] = []
    for store in stores[: -_MAX_LOOK_BACK - 1 : -1]:
        target, value = store.operands
        located = _locate(wanted, target)
        if located is None:
            return None
        index, conditions = located
        if any(algebra.nonnegative(-e - 1) for e in conditions):
            continue
        pieces.append(_Piece(value, index, [e for e in conditions if not algebra.nonnegative(e)]))
        if not pieces[-1].conditions:
            return pieces
        if len(pieces) > _MAX_PATCHES or not _is_scalar(value):
            return None
    # What no store has covered is unspecified, so the oldest scalar may as well fill it.
    return pieces if len(stores) <= _MAX_LOOK_BACK else None


def _locate(wanted: Shape, target: Value) -> tuple[Shape, list[Index]] | None:
    """Where the root's element `wanted` is in the view `target`, and what says that it is there."""
    if target.opcode != "view":
        return wanted, []
    index_map = root_and_map(target)[1]
    index: list[Index] = []
    conditions: list[Index] = []
    for dim, n in zip(algebra.dims(target.shape), target.shape, strict=True):
        if n == 1:
            index.append(0)
            continue
        lines = (x - (e - dim) for e, x in zip(index_map, wanted, strict=True) if _is_shift(e, dim))
        if (position := next(lines, None)) is None:
            return None
        index.append(position)
        conditions += (position, n - 1 - position)
    for reached, x in zip(algebra.apply_map(index_map, index), wanted, strict=True):
        conditions += (reached - x, x - reached) if reached != x else ()
    return tuple(index), conditions


def _is_shift(e: Index, dim: Index) -> bool:
    return not algebra.axes_of(e - dim)


class _Promoter(Rewriter):
    def __init__(self, module: Module, plan: _Plan) -> None:
        super().__init__(module)
        self._plan = plan

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        subject = op.operands[0] if op.operands else op.results[0] if op.results else None
        if subject is None or root(subject) not in self._plan.stores:
            return self.copy(op)
        if op.opcode != "load":
            return None
        *patches, oldest = self._plan.loads[op]
        shape = self.translate(op.result.shape)
        result = self._read(oldest, shape)
        for piece in reversed(patches):
            inside = self._holds(self.translate(tuple(piece.conditions)), shape)
            result = self.elementwise("select", inside, self._read(piece, shape), result)
        return [result]

    def _read(self, piece: _Piece, shape: Shape) -> Value:
        value = self.new(piece.value)
        if scalar := folding.splat_of(value):
            return self.broadcast(scalar, shape)
        return self.reindex(value, self.translate(piece.at), shape)

    def _holds(self, conditions: Sequence[Index], shape: Shape) -> Value:
        result, zero = self.constant(True), self.index(0)
        pending = list(conditions)
        while pending:
            e = pending.pop()
            is_equation = -e in pending
            pending = [other for other in pending if other not in (e, -e)]
            test = self.elementwise(
                "equal" if is_equation else "less_equal", zero, self.index(e, shape)
            )
            result = self.elementwise("bit_and", result, test)
        return result
