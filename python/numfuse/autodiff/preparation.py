"""Rewrites that leave the sweeps few kinds of op to deal with, and little to save."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from numfuse.autodiff.copying import (
    Copier,
    are_apart,
    reinterpreted_bases,
    size_of,
    written_bases,
)
from numfuse.autodiff.sizes import Sizes
from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root, root_and_map
from numfuse.hlo.ir import BOOL, INT64, Module, Op, Region, TensorType, Value
from numfuse.ops.gradients import is_inexact
from numfuse.ops.tracing import building
from numfuse.ops.values import prim
from numfuse.passes.carrying import carry_in_place
from numfuse.passes.dead_code import remove_dead_code
from numfuse.passes.hoisting import hoist_invariants
from numfuse.passes.predication import predicate_masks
from numfuse.passes.promotion import promote_allocations
from numfuse.passes.rewriter import Rewriter, is_counted
from numfuse.passes.simplify import simplify

_TIDYING = (simplify, remove_dead_code, promote_allocations, simplify, remove_dead_code)


def tidied(module: Module) -> Module:
    for run in _TIDYING:
        module = run(module)
    return module


def simplified(module: Module) -> Module:
    module = remove_dead_code(_Squarer(simplify(remove_dead_code(module))).run())
    module = remove_dead_code(predicate_masks(tidied(carry_in_place(module))))
    return hoist_invariants(module)


class _Squarer(Rewriter):
    """Squares a norm without taking its root, which has no derivative at zero."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        is_square = op.opcode == "multiply" and op.operands[0] is op.operands[1]
        norm = self.new(op.operands[0]).op if is_square and is_inexact(op.result) else None
        if norm is None:
            return self.copy(op)
        parts, ufunc = norm.operands, norm.attrs.get("ufunc")
        with building(self):
            if norm.opcode == "sqrt":
                return [prim.select(prim.less(*parts, 0), norm.result, *parts)]
            if ufunc is np.absolute:
                parts = prim.real(*parts), prim.imag(*parts)
            elif norm.opcode != "abs" and ufunc is not np.hypot:
                return self.copy(op)
            return [functools.reduce(prim.add, (prim.multiply(x, x) for x in parts))]


def is_injective(ref: Value) -> bool:
    return folding.is_injective(ref) or are_apart(ref.shape, ref.strides)


def spell_out(module: Module, in_reverse: bool) -> Module:
    """Writes as loops the writes whose derivative depends on their order.

    For the reverse sweep, it also gives each loop that may end early two more results: the number
    of its trips, and whether it would have gone on.
    """
    return _Speller(module, in_reverse).run()


class _Speller(Copier):
    def __init__(self, module: Module, in_reverse: bool) -> None:
        super().__init__(module)
        self._in_reverse = in_reverse

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode == "loop" and self._in_reverse and not is_counted(op):
            return self._counting(op)
        if op.opcode not in ("store", "scatter") or not is_inexact(op.operands[0]):
            return self.copy(op)
        ref, x, *indices = self.all_new(op.operands)
        combiner = op.attrs.get("combiner")
        is_plain = combiner == "add" or (combiner is None and not self._in_reverse)
        if is_plain or (op.opcode == "store" and is_injective(ref)):
            return self.copy(op)

        def write(index: Shape) -> None:
            def pick(y: Value) -> Value:
                return self.reindex(y, index, ()) if y.shape else y

            pairs = zip(indices, ref.shape, strict=False)
            cell = self.view(ref, [self.assume(pick(i), 0, n - 1) for i, n in pairs] or index, ())
            old = [self.load(cell)] if combiner else []
            self.store(cell, self.elementwise(combiner, *old, pick(x)) if combiner else pick(x))

        self.for_each(next((y.shape for y in (x, *indices) if y.shape), ()), write)
        return []

    def _counting(self, op: Op) -> Sequence[Value]:
        (region,), slots = op.regions, range(len(op.results))
        body = self.open_loop(op, slots)
        body.params += [Value(TensorType(INT64)), Value(TensorType(BOOL))]
        with self.inside(body):
            proceed, *updated = self.inline(region)
            updated += [self.index(body.params[0].symbol.expr + 1), proceed]
        self.location = op.location
        initial = [*self.all_new(op.operands), self.index(0), self.constant(True)]
        return self.loop(body, initial, proceed, updated)[:-2]


def unchanging(module: Module) -> dict[Op, set[Value]]:
    """For each top-level op with regions: the memory that is never written from there on."""
    ops, found = module.body.ops, {}
    known = {x for x in module.body.params if x.is_ref}
    last = {ref: k for k, op in enumerate(ops) for ref in written_bases(op)}
    for k, op in enumerate(ops):
        if op.opcode == "alloc":
            known.add(op.result)
        elif op.regions:
            found[op] = {ref for ref in known if last.get(ref, -1) < k}
    return found


def share_loads(module: Module, sizes: Sizes) -> Module:
    """Loads an array whole where its parts are read often, so that it can be saved just once."""
    return _Sharer(module, sizes).run()


class _Sharer(Copier):
    def __init__(self, module: Module, sizes: Sizes) -> None:
        super().__init__(module)
        self._sizes = sizes
        self._excluded = reinterpreted_bases(module)
        self._wanted: dict[Op, dict[Value, Op]] = {}  # At each op: arrays, and their first readers.
        self._wholes: dict[Value, Value] = {}
        self._loaded: dict[tuple[Value, Op], Value] = {}
        for op, fixed in unchanging(module).items():
            self._plan([op], fixed)

    def _volumes(self, op: Op) -> Counter[Value]:
        """About how many elements the op loads from each array."""
        if op.opcode == "load":
            return Counter({root(op.operands[0]): self._sizes.elements(op.result)})
        total: Counter[Value] = Counter()
        for inner in (x for region in op.regions for x in region.ops):
            total.update(self._volumes(inner))
        trips = self._sizes.estimate(op.attrs["count"]) if op.opcode == "loop" else 1
        outer = {root(x) for x in op.uses if x.is_ref}
        return Counter({ref: n * trips for ref, n in total.items() if ref in outer})

    def _plan(self, ops: Sequence[Op], fixed: set[Value]) -> None:
        groups: list[tuple[Value, dict[Op, int]]] = []
        current: dict[Value, dict[Op, int]] = {}
        for op in ops:
            written = written_bases(op)
            for ref in written:
                current.pop(ref, None)
            for ref, volume in self._volumes(op).items():
                if ref.opcode == "alloc" and ref not in (*written, *fixed, *self._excluded):
                    if ref not in current:
                        groups.append((ref, current.setdefault(ref, {})))
                    current[ref][op] = volume
        for ref, readers in groups:
            if ref.shape and sum(readers.values()) >= self._sizes.estimate(size_of(ref)):
                for op in readers:
                    self._wanted.setdefault(op, {})[ref] = next(iter(readers))
        for op in ops:
            for region in op.regions:
                self._plan(region.ops, fixed | set(self._wanted.get(op, ())))

    def rewrite(self, op: Op) -> Sequence[Value]:
        outer = self._wholes
        for ref, first in self._wanted.get(op, {}).items():
            if first is op:
                self._loaded[ref, op] = self.load(self.new(ref))
            self._wholes = {**self._wholes, ref: self._loaded[ref, first]}
        if op.opcode == "load" and root(op.operands[0]) in self._wholes:
            ref, index_map = root_and_map(op.operands[0])
            place: tuple[Shape, Shape] = self.translate((index_map, op.result.shape))
            results: Sequence[Value] = [self.reindex(self._wholes[ref], *place)]
        else:
            results = self.copy(op)
        self._wholes = outer
        return results


def trips_of(loop: Op) -> Index:
    """How many trips a loop has made, once `spell_out` has been at it."""
    count: Index = loop.attrs["count"]
    return algebra.maximum(count, 0) if is_counted(loop) else loop.results[-2].symbol.expr


def defined_in(region: Region) -> set[Value]:
    return {*region.params, *(x for op in region.ops for x in op.results)}
