"""Puts all the arrays that may stand for one another in one allocation, and hands on offsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from numfuse.autodiff.activity import Families
from numfuse.autodiff.copying import Copier, copy_of, size_of
from numfuse.autodiff.sizes import Limits, Sizes, require_room
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, MAX_SIZE, Module, Op, RefType, Region, TensorType, Value

_ALIGNMENT = 64  # Bytes.


class _Site(NamedTuple):
    """An allocation. Each array that the loops around it carry may still hold one of its slots."""

    slots: int
    room: Index  # Bytes in each slot.


def move_to_arenas(module: Module, sizes: Sizes) -> Module:
    return _Mover(_with_own_memory(module), sizes).run()


def _merged_families(module: Module, families: Families) -> set[Value]:
    ops = (op for op in module.body.walk() if op.regions)
    return {families.of(x) for op in ops for x in op.results if x.is_ref}


def _with_own_memory(module: Module) -> Module:
    """Copies the parameters that are handed on, so that only allocations are."""
    families, copier = Families(module), Copier(module)
    merged = _merged_families(module, families)
    params = [x for x in module.body.params if x.is_ref and families.of(x) in merged]
    copier.bind(params, [copy_of(copier, x) for x in params])
    return copier.run()


class _Mover(Copier):
    def __init__(self, module: Module, sizes: Sizes) -> None:
        super().__init__(module)
        families = Families(module)
        self._family, self._merged = families.of, _merged_families(module, families)
        ops = module.body.ops
        involved = [k for k, op in enumerate(ops) if any(self._allocations([op], None, []))]
        self._span = ops[involved[0] : involved[-1] + 1]
        self._limits = Limits(sizes, self._span)
        self._sites: dict[Op, _Site] = {}
        for op, region, rivals in self._allocations(self._span, None, []):
            room = self._limits.of(size_of(op.result), region) * op.result.dtype.itemsize
            self._sites[op] = _Site(len(rivals) + 1, room)
        self._rivals = {op: rivals for op, _, rivals in self._allocations(self._span, None, [])}
        self._arenas: dict[Value, Value] = {}
        self._starts: dict[Op, Index] = {}
        # For allocations and merged references: the offsets of the slot, and of the first element.
        self._positions: dict[Value, tuple[Index, Index]] = {}

    def _allocations(
        self, ops: Sequence[Op], region: Region | None, carried: list[Value]
    ) -> Iterator[tuple[Op, Region | None, list[Value]]]:
        for op in ops:
            if op.opcode == "alloc" and (family := self._family(op.result)) in self._merged:
                yield op, region, [x for x in carried if self._family(x) is family]
            for inner in op.regions:
                refs = [x for x in inner.params if x.is_ref]
                yield from self._allocations(inner.ops, inner, carried + refs)

    def _make_arenas(self) -> None:
        self._limits.measure(self)
        ends: dict[Value, Index] = {}
        for op, site in self._sites.items():
            family = self._family(op.result)
            self._starts[op] = start = ends.get(family, 0)
            ends[family] = start + site.slots * self._pitch(op)
        for op in self._sites:
            if (family := self._family(op.result)) not in self._arenas:
                dtype = op.result.dtype
                dtype = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
                self._arenas[family] = self.alloc(dtype, (ends[family] // dtype.itemsize,))

    def _pitch(self, op: Op) -> Index:
        pitch: Index = (self.translate(self._sites[op].room) // _ALIGNMENT + 1) * _ALIGNMENT
        return pitch

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op is self._span[0]:
            self._make_arenas()
        if op in self._sites:
            return [self._allocate(op)]
        if not op.regions or not any(x.is_ref for x in op.results):
            return self.copy(op)
        types = [t for x in op.results for t in self._types(x)]
        if op.opcode == "cond":
            arms = []
            for region in op.regions:
                with self.inside(self.block()) as block:
                    self.replay(region.ops)
                    arms.append((block, self._taken_apart(region.results, op.results)))
            self.location = op.location
            return self._rebuilt(op.results, self.cond(self.new(op.operands[0]), arms, types))
        (region,), initial = op.regions, self._taken_apart(op.operands, op.results)
        with self.inside(self.loop_block(self.translate(op.attrs["count"]), types)) as body:
            carried = self._rebuilt(region.params[1:], body.params[1:])
            self.bind(region.params, [body.params[0], *carried])
            self.replay(region.ops)
            updated = self._taken_apart(region.results[1:], op.results)
        self.location = op.location
        results = self.loop(body, initial, self.new(region.results[0]), updated)
        return self._rebuilt(op.results, results)

    def _allocate(self, op: Op) -> Value:
        site, pitch, declared = self._sites[op], self._pitch(op), self.translate(op.result.type)
        needed = algebra.product(declared.shape) * declared.dtype.itemsize
        require_room(self, needed, self.translate(site.room))
        slots = [self.index(self._starts[op] + k * pitch) for k in range(site.slots)]
        chosen = slots.pop()
        for slot in slots:
            is_free = self.constant(True)
            for rival in self._rivals[op]:
                differs = self.elementwise("not_equal", slot, self.index(self._positions[rival][0]))
                is_free = self.elementwise("bit_and", is_free, differs)
            chosen = self.elementwise("select", is_free, slot, chosen)
        offset = self.as_index(chosen)
        self._positions[op.result] = offset, offset
        return self.reinterpret(self._arenas[self._family(op.result)], declared, offset)

    def _position(self, ref: Value) -> tuple[Index, Index]:
        if ref in self._positions:
            return self._positions[ref]
        assert ref.op
        source = ref.op.operands[0]
        slot, offset = self._position(source)
        if ref.opcode == "reinterpret":
            return slot, offset + self.translate(ref.op.attrs["byte_offset"])
        first = algebra.apply_map(ref.op.attrs["map"], (0,) * len(ref.shape))
        return slot, offset + self.translate(
            algebra.dot(first, source.strides)
        ) * ref.dtype.itemsize

    def _types(self, x: Value) -> list[TensorType]:
        return [TensorType(INT64)] * (2 + len(x.fields)) if x.is_ref else [TensorType(x.dtype)]

    def _taken_apart(self, values: Sequence[Value], slots: Sequence[Value]) -> list[Value]:
        parts = []
        for x, slot in zip(values, slots, strict=True):
            new = self.new(x)
            if not x.is_ref:
                parts.append(new)
                continue
            own = [(new.shape if kind == "size" else new.strides)[k] for kind, k in slot.fields]
            parts += map(self.index, (*self._position(x), *own))
        return parts

    def _rebuilt(self, slots: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        parts, results = iter(values), []
        for slot in slots:
            if not isinstance(slot.type, RefType):
                results.append(next(parts))
                continue
            self._positions[slot] = self.as_index(next(parts)), self.as_index(next(parts))
            own = {s: self.assume(next(parts), s.low, MAX_SIZE) for s in slot.fields.values()}
            declared = slot.type.map_indices(lambda e: self._with_fields(e, own))  # noqa: B023
            arena = self._arenas[self._family(slot)]
            results.append(self.reinterpret(arena, declared, self._positions[slot][1]))
        return results

    def _with_fields(self, e: Index, own: dict[algebra.Symbol, Index]) -> Index:
        known = {s: own[s] if s in own else self.translate(s.expr) for s in algebra.symbols(e)}
        return algebra.substitute(e, known)
