"""Keeps the running result of a reduction in registers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from numfuse.backends import primitives
from numfuse.backends.llvm_builder import Function, Value
from numfuse.backends.primitives import Number
from numfuse.hlo.primitives import identity
from numfuse.loops import nodes
from numfuse.loops.ir import Store

_LEVELS = 48  # Enough for 2**52 terms in each lane.
# LLVM carries more booleans than fit in a register round a loop one by one, so those become bytes.
_MAX_BOOLEANS = 16


def combine(store: Store, total: Number, *factors: Number) -> Number:
    """`total` combined with a term, or plus the product of two factors."""
    if len(factors) == 2:
        return primitives.multiply_add(factors[0], factors[1], total)
    assert store.combiner
    dtype = store.buffer.dtype
    return primitives.emit(store.combiner, dtype, dtype, [total, factors[0]])


def across_lanes(store: Store, number: Number) -> Number:
    while (half := number[0].type.lanes // 2) > 0:
        low, high = (tuple(p.shuffle(range(k, k + half)) for p in number) for k in (0, half))
        number = combine(store, low, high)
    return number


class Accumulator:
    """Takes the terms of `store` for the length of one loop.

    With `pairwise`, each block's sum enters a stack that works like a binary counter: equal
    numbers of terms are added to each other, so the error grows with the logarithm of their number.
    With `counts`, the terms are booleans, and the true ones in a vector are counted at once.
    """

    def __init__(self, f: Function, store: Store, lanes: int, pairwise: bool, counts: bool) -> None:
        assert store.combiner
        self.f, self.store, self.is_pairwise, self.counts = f, store, pairwise, counts
        self._store = store
        start = primitives.constant(f, identity(store.combiner, store.buffer.dtype))
        self._start = tuple(part.splat(1 if counts else lanes) for part in start)
        self._as_bytes = store.buffer.dtype.kind == "b" and lanes > _MAX_BOOLEANS
        if self._as_bytes:
            self._start = (self._start[0].cast("sext", "i8"),)
            self._store = replace(store, buffer=nodes.temporary(np.dtype(np.uint8)))
        self._slots = [f.slot(part.type) for part in self._start]
        self._stacks = [
            f.borrow(_LEVELS * lanes * p.type.bits // 8) for p in self._start if pairwise
        ]
        self._set(self._start)

    def _get(self, slots: list[Value]) -> Number:
        return tuple(
            self.f.load(part.type, slot) for part, slot in zip(self._start, slots, strict=True)
        )

    def _set(self, number: Number, slots: list[Value] | None = None) -> None:
        for part, slot in zip(number, slots or self._slots, strict=True):
            self.f.store(part, slot)

    def _level(self, level: Value) -> list[Value]:
        return [self.f.offset(stack, str(self._start[0].type), level) for stack in self._stacks]

    def add(self, *factors: Number) -> None:
        if self._as_bytes:
            factors = ((factors[0][0].cast("sext", "i8"),),)
        self._set(combine(self._store, self._get(self._slots), *factors))

    def count(self, flags: Value) -> None:
        number = self.f.intrinsic("ctpop", flags.as_bits())
        element = self._start[0].type
        widens = number.type.bits < element.bits
        self.add((number.cast("zext" if widens else "trunc", element.element),))

    def end_block(self, blocks_before: Value) -> None:
        if self._stacks:
            full_levels = self.f.intrinsic("cttz", ~blocks_before, extra="i1 true")
            with self.f.counted(0, full_levels) as level:
                self.add(self._get(self._level(level)))
            self._set(self._get(self._slots), self._level(full_levels))
            self._set(self._start)

    def result(self, blocks: Value) -> Number:
        if self._stacks:
            levels = 64 - self.f.intrinsic("ctlz", blocks, extra="i1 false")
            with self.f.counted(0, levels) as level, self.f.when(((blocks >> level) & 1).ne(0)):
                self.add(self._get(self._level(level)))
        self.f.give_back(*self._stacks)
        total = self._get(self._slots)
        return (total[0].ne(0),) if self._as_bytes else total
