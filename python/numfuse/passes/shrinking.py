"""Gives each element its own loop, where one loop would pack the unfinished ones on each trip."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root, root_and_map, written_refs
from numfuse.hlo.builder import Builder, view_strides
from numfuse.hlo.ir import INT64, Module, Op, Value, mentioned
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.passes.index_checks import unwrapped
from numfuse.passes.predication import CHEAP_UFUNCS
from numfuse.passes.rewriter import Refused, Rewriter, contains
from numfuse.passes.sampling import MAX_VALUES, Sampler, defined_in, is_given_away
from numfuse.passes.survivors import Level, Survivors

_MESSAGE = "the elements of a shrinking loop cannot run on their own"
_UINT64 = np.dtype(np.uint64)
# An array that the loop scatters into, and the indices that each element has in it.
_Cell: TypeAlias = tuple[Value, tuple[Value, ...]]


def iterate_by_element(module: Module) -> Module:
    """Runs each element to its end in turn. Finished ones in a vector's lanes may raise flags.

    The call runs in Python if two elements have the same place in an array that the loop writes.
    """
    return _Unpacker(module).run() if contains(module, "compress") else module


class _Unpacker(Rewriter):
    remember, may_alias = Builder.remember, Builder.may_alias

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.opcode == "store":  # Indices that are plain positions are then known to be.
            self.store(*self.all_new(op.operands))
            return None
        if op.opcode == "loop" and "compress" in op.regions[0].opcodes:
            if results := self.attempt(lambda: _Elements(self, op).emit()):
                return results
        return self.copy(op)


class _Elements:
    def __init__(self, b: Rewriter, loop: Op) -> None:
        self._b, self._loop, self._local = b, loop, defined_in(loop.regions[0])
        self._trip = Survivors(loop)
        self._written = {root(ref) for ref in written_refs(loop)} - self._local
        self._refuse_sharing()
        self._distinct: set[Value] = set()  # Vectors of places that have been checked to differ.
        initial = [b.load(x) for x in b.all_new(loop.operands)]
        self._size = initial[0].shape[0]
        self._shape, self._at = (self._size,), algebra.dims((self._size,))
        for x in initial:
            self._require(b.elementwise("equal", b.index(x.shape[0]), b.index(self._size)))
        self._count = b.translate(loop.attrs["count"])
        # A loop that does nothing gives back the very arrays that it was given.
        for n in (self._size, 1 if self._count is None else self._count):
            self._require(b.elementwise("less", b.index(0), b.index(n)))
        vectors = [b.reindex(x, self._at, self._shape) for x in initial]
        pairs = zip(self._trip.params, vectors, self._trip.updated, strict=True)
        self._initial = dict(zip(self._trip.params, vectors, strict=True))
        # The vectors that are only ever packed, and so have the same element on each trip.
        self._fixed = {x: vector for x, vector, new in pairs if self._plain(new) is x}
        self._whole = Sampler(b, self._local, self._known(self._fixed.get, whole=True))

    def _refuse_sharing(self) -> None:
        """Whatever the loop writes must have no other name in it, or after it."""
        loop, aliasing, users = self._loop, self._b.aliasing, self._b.module.body.users
        if len(self._local) > MAX_VALUES or any(len(x.shape) != 1 for x in loop.operands):
            raise Refused
        if self._trip.leaves_midway and any(x in users for x in loop.results):
            raise Refused
        refs = {root(x) for x in loop.uses if x.is_ref}
        for target in self._written:
            others = (*(refs - {target}), *loop.operands)
            if any(aliasing.may_alias(target, x) for x in others):
                raise Refused
        for x, first in zip(self._trip.params, loop.operands, strict=True):
            if x in self._trip.overwritten and not is_given_away(self._b.module, first, loop):
                raise Refused

    def _require(self, ok: Value) -> None:
        b, ok = self._b, folding.splat_of(ok) or ok
        b.check(b.reduce(ok, "bit_and", range(len(ok.shape))), None, _MESSAGE)

    def _plain(self, x: Value) -> Value:
        """`x`, without the packing and renaming that leave each element as it is."""
        if x in self._trip.same:
            return self._plain(self._trip.same[x])
        if x in self._local and x.op and (x.opcode == "compress" or self._trip.renames(x.op)):
            self._trip.level(x.op.operands[0])
            return self._plain(x.op.operands[0])
        return x

    def _known(
        self, given: Callable[[Value], Value | None], whole: bool = False
    ) -> Callable[[Value, Shape, Shape], Value | None]:
        """For a sampler of `whole` vectors before the loop, or of one element in it."""

        def known(x: Value, at: Shape, shape: Shape) -> Value | None:
            if found := given(x):
                return found
            if x not in self._local and not x.shape:
                return None
            if (plain := self._plain(x)) is not x:
                return (self._whole if whole else self._one).sample(plain, at, shape)
            op = x.op
            if op is None or x not in self._local or x.is_ref:
                raise Refused
            if op.opcode == "gather" and x.shape:
                gathered = self._gathered(op)
                return gathered if whole else self._b.reindex(gathered, [self._element], ())
            if not self._is_pointwise(op):
                raise Refused
            return None

        return known

    def _is_pointwise(self, op: Op) -> bool:
        """Whether it is safe on the elements that have been dropped, flags apart."""
        place = root_and_map(op.operands[0])[1] if op.opcode == "load" else op.attrs.get("expr")
        if any(x.is_ref and x in self._local for x in mentioned(place)):
            return False  # It tells how many elements are left.
        if op.opcode in ("quotient", "remainder"):
            return (folding.constant_of(op.operands[1]) or 0) > 0
        if op.opcode == "ufunc":
            return op.attrs["ufunc"] in CHEAP_UFUNCS and op.operands[0].dtype.kind in "fc"
        if op.opcode == "load":
            return not op.result.shape and root(op.operands[0]) not in self._written | self._local
        if op.opcode == "reindex":
            return not op.operands[0].shape
        return op.opcode in PRIMITIVES or (
            op.opcode in ("constant", "index") and not op.result.shape
        )

    def _indices(self, indices: Sequence[Value]) -> tuple[Value, ...]:
        """Each element's indices. Those that were checked are required not to be negative."""
        checked = {self._plain(x) for x, _ in self._trip.ranges}
        plain = [self._plain(unwrapped(self._plain(x))) for x in indices]
        if not all(x in checked or x.shape and x is y for x, y in zip(plain, indices, strict=True)):
            raise Refused
        return tuple(self._whole.sample(x, self._at, self._shape) for x in plain)

    def _array(self, ref: Value) -> Value:
        base, index_map = root_and_map(ref)
        if not self._local.isdisjoint((base, *mentioned(index_map + ref.shape))):
            raise Refused
        return self._b.view(self._b.new(base), *self._b.translate((index_map, ref.shape)))

    def _gathered(self, gather: Op) -> Value:
        table, *indices = gather.operands
        if table not in self._local:
            return self._b.gather(self._b.new(table), self._indices(indices))
        if not (table.op and table.opcode == "load") or root(table.op.operands[0]) in self._written:
            raise Refused
        return self._b.gather(
            self._b.load(self._array(table.op.operands[0])), self._indices(indices)
        )

    def emit(self) -> list[Value]:
        b, do = self._b, self._b.elementwise
        inside = b.constant(True)
        for x, n in self._trip.ranges:
            if not self._local.isdisjoint(mentioned(n)):
                raise Refused
            pair = self._whole.sample(x, self._at, self._shape), b.index(b.translate(n))
            inside = do("bit_and", inside, do("less", *(b.convert(y, _UINT64) for y in pair)))
        self._require(inside)
        self._cells = [self._cell(op.operands[0], op.operands[2:]) for op, _ in self._trip.writes]
        cells = list(dict.fromkeys(self._cells))
        if len({root(ref) for ref, _ in cells}) < len(cells):
            raise Refused
        views = [self._as_view(cell) for cell in cells]
        start: dict[Value | _Cell, Value] = {
            x: vector for x, vector in self._initial.items() if x not in self._fixed
        }
        start |= {cell: b.gather(b.load(cell[0]), cell[1]) for cell in cells}
        finals = {key: b.alloc(x.dtype, self._shape) for key, x in start.items()}
        left = b.alloc(self._loop.regions[0].results[0].dtype, self._shape)
        b.repeat(self._size, functools.partial(self._run_one, start, [*finals.values(), left]))
        for cell, view in zip(cells, views, strict=True):
            if view:
                b.store(view, b.load(finals[cell]))
            else:
                b.scatter(cell[0], cell[1], b.load(finals[cell]))
        results = []
        for x in self._trip.params:
            packed = b.compress(self._fixed.get(x) or b.load(finals[x]), b.load(left), 0)
            results.append(b.alloc(x.dtype, packed.shape))
            b.store(results[-1], packed)
        return results

    def _cell(self, ref: Value, indices: Sequence[Value]) -> _Cell:
        if not folding.is_injective(ref):
            raise Refused
        return self._array(ref), self._indices(indices)

    def _as_view(self, cell: _Cell) -> Value | None:
        """The elements' places as a view, if they form one. Otherwise, checks that they differ."""
        b, (ref, indices) = self._b, cell
        if all(x.opcode == "index" for x in indices):
            index_map = [folding.index_of(x) for x in indices]
            strides = view_strides(ref, index_map, self._shape)
            if strides and isinstance(strides[0], int) and strides[0]:
                return b.view(ref, index_map, self._shape)
        flat = b.index(0)
        for x, n in zip(indices, ref.shape, strict=True):
            flat = b.elementwise("add", b.elementwise("multiply", flat, b.index(n)), x)
        if flat not in self._distinct:
            self._distinct.add(flat)
            owners = b.alloc(INT64, (algebra.product(ref.shape),))
            b.scatter(owners, [flat], numbers := b.index(self._at[0], self._shape))
            self._require(b.elementwise("equal", b.gather(b.load(owners), [flat]), numbers))
        return None

    def _run_one(
        self, start: Mapping[Value | _Cell, Value], finals: Sequence[Value], element: Index
    ) -> None:
        b, self._element = self._b, element
        initial = [*(b.reindex(x, [element], ()) for x in start.values()), b.constant(True)]
        initial.append(b.constant(True))
        with b.inside(b.loop_block(self._count, [x.type for x in initial])) as body:
            counter, *carried, was_kept, running = body.params
            state = dict(zip(start, carried, strict=True))
            # Lanes that have finished can go on, since they change nothing unless `running`.
            kept, proceeds = self._step(counter, running, state)
            updated = [*state.values(), b.elementwise("select", running, kept, was_kept), proceeds]
        for ref, x in zip(finals, b.loop(body, initial, updated[-1], updated), strict=False):
            b.store(b.view(ref, [element], ()), x)

    def _step(
        self, counter: Value, running: Value, state: dict[Value | _Cell, Value]
    ) -> tuple[Value, Value]:
        """Advances `state` by a trip. Gives whether the element is kept, and whether it goes on."""
        b, trip = self._b, self._trip
        given = {
            x: state.get(x) or b.reindex(self._fixed[x], [self._element], ()) for x in trip.params
        }
        given[self._loop.regions[0].params[0]] = counter
        self._one = Sampler(b, self._local, self._known(given.get))

        def holds(level: Level, *more: Value) -> Value:
            masks = sorted(level, key=lambda pair: pair[0].serial)
            terms = [(self._sample(mask), truth) for mask, truth in masks]
            parts = [x if truth else b.elementwise("bit_not", x) for x, truth in terms]
            both = functools.partial(b.elementwise, "bit_and")
            return functools.reduce(both, (*parts, *more), b.constant(True))

        for number in range(len(trip.writes) + 1):
            given.update(self._reread(number, state))
            for (op, level), cell in list(zip(trip.writes, self._cells, strict=True))[number:][:1]:
                new = self._sample(op.operands[1])
                if combiner := op.attrs["combiner"]:
                    new = b.elementwise(combiner, state[cell], new)
                state[cell] = b.elementwise("select", holds(level, running), new, state[cell])
        for x, new in zip(trip.params, trip.updated, strict=True):
            if x in state:
                state[x] = b.elementwise("select", running, self._sample(new), state[x])
        return holds(trip.keep), holds(trip.keep, running, *map(self._sample, trip.limits))

    def _sample(self, x: Value) -> Value:
        return self._one.sample(x, (0,) * len(x.shape))

    def _reread(self, writes: int, state: Mapping[Value | _Cell, Value]) -> dict[Value, Value]:
        """What the gathers that follow that many writes find in the arrays that are written."""
        found = {}
        for op, before in self._trip.gathers:
            load = op.operands[0].op
            if before == writes and load and load.opcode == "load":
                if root(load.operands[0]) in self._written:
                    cell = self._cell(load.operands[0], op.operands[1:])
                    if cell not in state or self._trip.loads.get(load) != writes:
                        raise Refused
                    found[op.result] = state[cell]
        return found
