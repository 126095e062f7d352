"""Computes exclusive-ors of the bits of an integer, with shifts and masks or with tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import INT64, DType, Value

# Instructions for looking a byte up in a table: as a scalar, and for a register of lanes.
_SCALAR_LOOKUP, _VECTOR_LOOKUP = 3, 24


class _Stage(NamedTuple):
    """Moves bits left by each distance in `moves`, to the places of that distance's mask."""

    moves: dict[int, int]
    shares_mask: bool  # Whether no stray bit lands on a wanted place.

    @property
    def cost(self) -> int:
        masks = 1 if self.shares_mask else len(self.moves)
        return sum(map(bool, self.moves)) + len(self.moves) - 1 + masks


def _stage(before: Sequence[int], after: Sequence[int]) -> _Stage:
    moves: dict[int, int] = defaultdict(int)
    for old, new in zip(before, after, strict=True):
        moves[new - old] |= 1 << new
    occupied, wanted = (sum(1 << k for k in set(places)) for places in (before, after))
    landed = {n: (occupied << n if n >= 0 else occupied >> -n) & wanted for n in moves}
    return _Stage(moves, landed == moves)


def _routes(sources: list[int], targets: list[int]) -> Iterator[list[list[int]]]:
    """Where the bits could be after each stage: one stage, or one for each binary digit."""
    yield [sources, targets]
    pairs, least = list(zip(sources, targets, strict=True)), min(np.subtract(targets, sources))
    most = max(np.subtract(targets, sources))
    for digits in ([2 ** (k + 1) - 1 for k in range(7)], [128 - 2**k for k in range(6, -1, -1)]):
        yield [sources, *([s & ~d | t & d for s, t in pairs] for d in digits)]
        yield [sources, *([s + int(least + (t - s - least & d)) for s, t in pairs] for d in digits)]
        yield [sources, *([s + int(most - (most - t + s & d)) for s, t in pairs] for d in digits)]


def _unsigned(bits: int) -> DType:
    return np.min_scalar_type(2**bits - 1)


class BitMap:
    """Gives the exclusive-or of `columns[k]` for each bit k that is set in its operand."""

    def __init__(self, columns: Sequence[int], is_scalar: bool) -> None:
        self._columns = [*columns, *[0] * (-len(columns) % 8)]
        self._bytes = [k for k in range(0, len(columns), 8) if any(columns[k : k + 8])]
        self.cost = len(self._bytes) * (_SCALAR_LOOKUP if is_scalar else _VECTOR_LOOKUP)
        self._stages: list[_Stage] | None = None
        self._sources = [k for k, column in enumerate(columns) if column]
        targets = [columns[k].bit_length() - 1 for k in self._sources]
        self._dtype = _unsigned(max(*self._sources, *targets) + 1)
        if any(column & column - 1 for column in columns):
            return
        for route in _routes(self._sources, targets):
            places = range(8 * self._dtype.itemsize)
            if all(len(set(places).intersection(now)) == len(targets) for now in route):
                stages = [_stage(a, b) for a, b in zip(route, route[1:], strict=False) if a != b]
                if (cost := 1 + sum(stage.cost for stage in stages)) < self.cost:
                    self.cost, self._stages = cost, stages

    def apply(self, b: Builder, x: Value, dtype: DType) -> list[Value]:
        """Terms of the given dtype, whose exclusive-or is the result."""
        if self._stages is None:
            return [b.convert(self._looked_up(b, x, first), dtype) for first in self._bytes]
        lanes = _unsigned(8 * max(dtype.itemsize, self._dtype.itemsize))
        x = _masked(b, b.convert(x, lanes), sum(1 << k for k in self._sources))
        for moves, shares_mask in self._stages:
            merged = b.constant(0, lanes)
            for distance, mask in moves.items():
                name = "shift_left" if distance > 0 else "shift_right"
                moved = b.elementwise(name, x, b.constant(abs(distance), lanes))
                moved = moved if shares_mask else _masked(b, moved, mask)
                merged = b.elementwise("bit_or", merged, moved)
            x = _masked(b, merged, sum(moves.values())) if shares_mask else merged
        return [b.convert(x, dtype)]

    def _looked_up(self, b: Builder, x: Value, first: int) -> Value:
        table = np.zeros(1, _unsigned(max(self._columns).bit_length()))
        for column in self._columns[first : first + 8]:
            table = np.concatenate([table, table ^ table.dtype.type(column)])
        byte = b.elementwise("shift_right", b.convert(x, INT64), b.index(first))
        return b.gather(b.constant(table), [_masked(b, byte, 255)])


def _masked(b: Builder, x: Value, mask: int) -> Value:
    return b.elementwise("bit_and", x, b.constant(mask, x.dtype))
