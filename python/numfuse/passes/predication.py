"""Computes on whole arrays under a mask, instead of packing the elements that it selects."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.interpreter import evaluate_if_silent
from numfuse.hlo.ir import Module, Op, Value
from numfuse.hlo.primitives import ELEMENTWISE, identity, may_signal
from numfuse.passes.rewriter import Refused, Rewriter, contains, regions_in

# Ufuncs that cost about as much per element as scanning a mask does, so that running them on the
# masked-off elements too is no loss even under a sparse mask. An estimate.
CHEAP_UFUNCS = frozenset(
    getattr(np, name)
    for name in """exp exp2 expm1 log log2 log10 log1p power cbrt hypot sin cos tan arcsin arccos
    arctan arctan2 sinh cosh tanh absolute square reciprocal divide multiply sign""".split()
)
# What masked-off operands are set to. The first on which an op is silent is taken.
_HARMLESS = (1, 0.5, 0)
# Ops on one path from a `compress`, which keeps the recursion shallow.
_MAX_DEPTH = 100


def predicate_masks(module: Module, optimistic: bool = False) -> Module:
    """Turns `expand(f(compress(x)))` into a `select`, and `reduce(f(compress(x)))` into a `where`.

    That is done for a mask only if nothing then needs its packed arrays. Masked-off elements raise
    no flag, unless `optimistic` and inside a region, and index nothing out of range.
    """
    if not contains(module, "compress"):
        return module
    masks = {op.operands[1] for op in module.body.walk() if op.opcode == "compress"}
    while masks:
        predicator = _Predicator(module, masks, optimistic)
        result = predicator.run()
        if not (failed := predicator.still_packed()):
            return result
        masks -= failed
    return module


class _Packing(NamedTuple):
    """The axis along which an array holds only the elements that `mask` selects."""

    mask: Value
    axis: int

    def widen(self, items: Shape, replacement: Shape) -> Shape:
        return (*items[: self.axis], *replacement, *items[self.axis + 1 :])

    def split(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """For a packed shape: the whole one, and its dims by packed axis and by the mask's."""
        whole = self.widen(shape, self.mask.shape)
        dims, end = algebra.dims(whole), self.axis + len(self.mask.shape)
        return whole, (*dims[: self.axis], 0, *dims[end:]), dims[self.axis : end]


class _Whole(NamedTuple):
    """An array that packs to the wanted one, and what its masked-off elements are, if known."""

    value: Value
    off: Any = None


class _Predicator(Rewriter):
    """Packings, and the values that are unpacked, belong to the old module."""

    def __init__(self, module: Module, masks: Collection[Value], optimistic: bool) -> None:
        super().__init__(module)
        self._masks, self._optimistic = masks, optimistic
        self._homes = {op: region for region in regions_in(module.body) for op in region.ops}
        self._by_count: dict[Index, Value] = {}
        self._absorbed: dict[Value, set[Op]] = {mask: set() for mask in masks}
        self._consumers: set[Op] = set()
        self._wholes: dict[tuple[Value, _Packing], _Whole] = {}
        self._failed: set[Value] = set()
        self._home = module.body

    def still_packed(self) -> set[Value]:
        """The masks with a packed array that something other than the new code needs."""
        users = self.module.body.users
        failed = set(self._failed)
        for mask, ops in self._absorbed.items():
            found = {user for op in ops for x in op.results for user in users.get(x, ())}
            if not found <= ops | self._consumers:
                failed.add(mask)
        return failed

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode == "compress" and op.operands[1] in self._masks:
            self._by_count[op.result.shape[op.attrs["axis"]]] = op.operands[1]
        packing = self._consumed_packing(op)
        if packing is None or packing.mask in self._failed:
            return self.copy(op)
        self._home = self._homes[op]
        self._consumers.add(op)
        try:
            if op.opcode == "reduce":
                return [self._reduce(op, packing, 0)]
            packed, _, rest = op.operands
            whole = self._unpack(packed, packing, 0).value
            mask = self._spread_mask(packing, packed.shape)
            return [self.elementwise("select", mask, whole, self.new(rest))]
        except Refused:
            self._failed.add(packing.mask)
            return self.copy(op)

    def _consumed_packing(self, op: Op) -> _Packing | None:
        if op.opcode == "expand" and op.operands[1] in self._masks:
            return _Packing(op.operands[1], op.attrs["axis"])
        for axis in op.attrs["axes"] if op.opcode == "reduce" else ():
            size = op.operands[0].shape[axis]
            if not isinstance(size, int) and size in self._by_count:
                return _Packing(self._by_count[size], axis)
        return None

    def _spread_mask(self, packing: _Packing, shape: Shape) -> Value:
        whole, _, dims = packing.split(shape)
        return self.reindex(self.new(packing.mask), self.translate(dims), self.translate(whole))

    def _unpack(self, x: Value, packing: _Packing, depth: int) -> _Whole:
        if not x.shape:
            return _Whole(self.new(x), folding.constant_of(x))
        op = x.op
        # Work that lies outside a loop or an errstate must not be done inside it.
        if op is None or depth > _MAX_DEPTH or self._homes[op] is not self._home:
            raise Refused
        if (x, packing) not in self._wholes:
            self._absorbed[packing.mask].add(op)
            wholes = self._unpack_op(op, packing, depth + 1)
            self._wholes.update(zip(((y, packing) for y in op.results), wholes, strict=True))
        return self._wholes[x, packing]

    def _unpack_op(self, op: Op, packing: _Packing, depth: int) -> list[_Whole]:
        if op.opcode in ELEMENTWISE:
            return self._elementwise(op, packing, depth)
        if op.opcode == "compress" and (op.operands[1], op.attrs["axis"]) == packing:
            return [_Whole(self.new(op.operands[0]))]
        if op.opcode in ("index", "reindex"):
            return [self._reindex(op, packing, depth)]
        if op.opcode == "gather":
            return [_Whole(self._gather(op, packing, depth))]
        if op.opcode == "reduce":
            kept = [k for k in range(len(op.operands[0].shape)) if k not in op.attrs["axes"]]
            result = self._reduce(op, packing._replace(axis=kept[packing.axis]), depth)
            return [_Whole(result, identity(op.attrs["combiner"], result.dtype))]
        raise Refused

    def _elementwise(self, op: Op, packing: _Packing, depth: int) -> list[_Whole]:
        if op.opcode == "ufunc" and op.attrs["ufunc"] not in CHEAP_UFUNCS:
            raise Refused
        operands = [self._unpack(x, packing, depth) for x in op.operands]
        offs = [x.off for x in operands]
        values = [x.value for x in operands]
        results = None if any(x is None for x in offs) else evaluate_if_silent(op, offs)
        divides = op.opcode in ("quotient", "remainder", "ufunc")
        is_risked = self._optimistic and self._home is not self.module.body
        if results is None and (divides or (may_signal(op) and not is_risked)):
            safe, results = _harmless_operands(op, offs)
            mask = self._spread_mask(packing, op.results[0].shape)
            for k, off in enumerate(safe):
                if off is not offs[k]:
                    values[k] = self.elementwise("select", mask, values[k], self.constant(off))
        shape = self.translate(packing.split(op.results[0].shape)[0])
        made = [self.broadcast(y, shape) for y in self.rebuild(op, values)]
        return [
            _Whole(y, np.asarray(results[k])[()] if results else None) for k, y in enumerate(made)
        ]

    def _reindex(self, op: Op, packing: _Packing, depth: int) -> _Whole:
        shape, at, mask_dims = packing.split(op.result.shape)
        old_map = op.attrs["map"] if op.opcode == "reindex" else (op.attrs["expr"],)
        index_map = algebra.apply_map(old_map, at)
        source = _Whole(self.new(op.operands[0])) if op.operands else None
        axis = _packed_axis(op, old_map, packing)
        if axis is not None:
            inner = packing._replace(axis=axis)
            source = self._unpack(op.operands[0], inner, depth)
            index_map = inner.widen(index_map, mask_dims)
        elif op.operands and not op.operands[0].shape:
            source = self._unpack(op.operands[0], packing, depth)
        shape, index_map = self.translate(shape), self.translate(index_map)
        if source is None:
            return _Whole(self.index(index_map[0], shape))
        return _Whole(self.reindex(source.value, index_map, shape), source.off)

    def _gather(self, op: Op, packing: _Packing, depth: int) -> Value:
        table, *indices = op.operands
        shape, _, mask_dims = packing.split(op.result.shape)
        own = algebra.dims(op.result.shape)[packing.axis]
        source, positions = self.new(table), []
        for axis, (x, n) in enumerate(zip(indices, table.shape, strict=True)):
            if x.op and x.opcode == "index" and x.op.attrs["expr"] == own:
                if n != op.result.shape[packing.axis] or source is not self.new(table):
                    raise Refused
                source = self._unpack(table, packing._replace(axis=axis), depth).value
                positions += [self.index(*self.translate((d, shape))) for d in mask_dims]
            else:
                positions.append(self._clamp(self._unpack(x, packing, depth).value, n))
        return self.broadcast(self.gather(source, positions), self.translate(shape))

    def _clamp(self, index: Value, size: Index) -> Value:
        """Only the selected elements were checked. A broadcast is clamped before it is spread."""
        last = self.translate(size) - 1
        if not algebra.nonnegative(last):
            raise Refused
        if index.op and index.opcode == "reindex":
            inner = self._clamp(index.op.operands[0], size)
            return self.reindex(inner, index.op.attrs["map"], index.shape)
        low = self.elementwise("maximum", index, self.index(0))
        return self.elementwise("minimum", low, self.index(last))

    def _reduce(self, op: Op, packing: _Packing, depth: int) -> Value:
        x, *where = (self._unpack(x, packing, depth).value for x in op.operands)
        mask = self._spread_mask(packing, op.operands[0].shape)
        summed = tuple(int(k in op.attrs["axes"]) for k in range(len(op.operands[0].shape)))
        summed_whole = packing.widen(summed, (summed[packing.axis],) * len(packing.mask.shape))
        axes = [k for k, is_summed in enumerate(summed_whole) if is_summed]
        mask = self.elementwise("bit_and", mask, *where) if where else mask
        return self.reduce(x, op.attrs["combiner"], axes, mask, op.attrs.get("pairwise", True))


def _packed_axis(op: Op, index_map: Shape, packing: _Packing) -> int | None:
    """The operand's axis that the packed one is, unchanged; None if the map does not use it."""
    axes = [k for k, e in enumerate(index_map) if packing.axis in algebra.axes_of(e)]
    if not axes:
        return None
    own, count = algebra.dims(op.result.shape)[packing.axis], op.result.shape[packing.axis]
    if len(axes) > 1 or not op.operands or index_map[axes[0]] != own:
        raise Refused
    if op.operands[0].shape[axes[0]] != count:
        raise Refused
    return axes[0]


def _harmless_operands(op: Op, offs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Values for masked-off operands on which `op` is silent, and its results on them."""
    is_fixed = [folding.constant_of(x) is not None for x in op.operands]
    for keeps in ([off is not None for off in offs], is_fixed, [False] * len(offs)):
        for number in _HARMLESS:
            pairs = zip(op.operands, offs, keeps, strict=True)
            safe = [off if keep else np.array(number).astype(x.dtype)[()] for x, off, keep in pairs]
            if (results := evaluate_if_silent(op, safe)) is not None:
                return safe, results
    raise Refused
