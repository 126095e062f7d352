"""Reads a loop whose vectors drop their finished elements, as in `z, at = z[keep], at[keep]`."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import is_whole, root
from numfuse.hlo.ir import Op, Region, Value
from numfuse.passes.index_checks import checked_array
from numfuse.passes.rewriter import Refused

# The masks that have selected an array's elements from the carried ones, each with its truth.
Level: TypeAlias = frozenset[tuple[Value, bool]]
_ALL: Level = frozenset()


class Write(NamedTuple):
    scatter: Op
    level: Level


class Survivors:
    """What one trip does to one element. The values belong to the loop's body."""

    def __init__(self, loop: Op) -> None:
        (body,) = loop.regions
        self.params = body.params[1:]
        if not self.params or any(not x.is_ref or ("size", 0) not in x.fields for x in self.params):
            raise Refused
        self._levels: dict[Index, Level] = {x.shape[0]: _ALL for x in self.params}
        self._contents: dict[Value, Value | None] = dict.fromkeys(self.params)
        self._exits: list[Level] = []  # The loop ends once no element has one of these levels.
        self.same: dict[Value, Value] = {}  # A load of a carried array stands for its parameter.
        self.writes: list[Write] = []
        self.gathers: list[tuple[Op, int]] = []  # Each with the number of writes before it.
        self.loads: dict[Op, int] = {}  # Of other arrays, likewise.
        self.ranges: list[tuple[Value, Index]] = []  # Indices, and the sizes that they are within.
        self.overwritten: set[Value] = set()
        self.limits: list[Value] = []  # Further conditions for going on, the same for all.
        self.leaves_midway = False
        proceed, *updated = self._visit(body, _ALL, True)
        self._note_limits(proceed)
        self.updated = [self._held(x) for x in updated]
        self.keep = self.level(updated[0])
        if not self.keep or any(self.level(x) != self.keep for x in updated):
            raise Refused
        if not all(level <= self.keep for level in self._exits):
            raise Refused

    def level(self, x: Value) -> Level:
        if len(x.shape) != 1 or x.shape[0] not in self._levels:
            raise Refused
        return self._levels[x.shape[0]]

    def renames(self, op: Op) -> bool:
        """Whether it gives a vector another expression for its size."""
        if op.opcode != "reindex" or not len(op.operands[0].shape) == len(op.result.shape) == 1:
            return False
        is_in_order = op.attrs["map"] == algebra.dims(op.result.shape)
        return is_in_order and self.level(op.result) == self.level(op.operands[0])

    def _held(self, ref: Value) -> Value:
        """What a carried or new vector holds now."""
        held = self._contents.get(root(ref), False) if is_whole(ref) else False
        if not (isinstance(held, Value) or root(ref) in self.params and held is None):
            raise Refused
        return held or root(ref)

    def _visit(self, region: Region, within: Level, may_leave: bool) -> list[Value]:
        """Some element has the level `within`, or the region would not run."""
        for op in region.ops:
            if op.opcode == "cond":
                results = self._branch(op, within, may_leave and op is region.ops[-1], region)
                if results:
                    return results
            elif op.regions or op.opcode in ("call", "reinterpret", "expand"):
                raise Refused
            else:
                self._op(op, within, may_leave)
        return list(region.results)

    def _op(self, op: Op, within: Level, may_store: bool) -> None:
        first = op.operands[0] if op.operands else None
        if op.opcode == "alloc":
            self._contents[op.result] = None
        elif op.opcode == "check":
            self._check(op)
        elif first is None:
            return
        elif op.opcode == "assume" and first.op and first.op.attrs.get("combiner") == "add":
            counted, *where = first.op.operands
            if counted.op and counted.opcode == "convert" and not where:
                self._levels[op.result.symbol.expr] = self._selected(counted.op.operands[0], True)
        elif op.opcode == "load" and root(first) in self._contents:
            self.same[op.result] = self._held(first)
        elif op.opcode == "load":
            self.loads[op] = len(self.writes)
        elif op.opcode == "store":
            if not (may_store and is_whole(first) and root(first) in self._contents):
                raise Refused
            self._contents[root(first)] = op.operands[1]
            self.overwritten.update({root(first)}.intersection(self.params))
        elif op.opcode == "gather":
            self.gathers.append((op, len(self.writes)))
        elif op.opcode == "scatter":
            self.writes.append(Write(op, self.level(op.operands[1])))
            if not within <= self.writes[-1].level or root(first) in self._contents:
                raise Refused

    def _selected(self, mask: Value, truth: bool) -> Level:
        level = self.level(mask)
        if mask.dtype.kind != "b":
            raise Refused
        while mask.op and (mask.opcode == "bit_not" or self.renames(mask.op)):
            mask, truth = mask.op.operands[0], truth != (mask.opcode == "bit_not")
        return level | {(mask, truth)}

    def _check(self, op: Op) -> None:
        ok = op.operands[0]
        if found := checked_array(op):
            self.ranges.append(found)
        elif ok.op and ok.opcode == "equal":
            a, b = (self._levels.get(folding.index_of(x)) for x in ok.op.operands)
            if a is None or a != b:
                raise Refused
        else:
            raise Refused

    def _occupancy(self, x: Value) -> tuple[Level, bool] | None:
        """A level, and what `x` is if and only if some element has that level."""
        op = x.op
        if op is None:
            return None
        if op.opcode == "bit_not":
            found = self._occupancy(op.operands[0])
            return found and (found[0], not found[1])
        if op.opcode == "reduce" and x.dtype.kind == "b" and len(op.operands) == 1:
            truth = {"bit_or": True, "bit_and": False}.get(op.attrs["combiner"])
            return None if truth is None else (self._selected(op.operands[0], truth), truth)
        if op.opcode not in ("equal", "not_equal", "less"):
            return None
        sides = [folding.index_of(y) if y.dtype == "i8" else None for y in op.operands]
        zero, size = sides[:: -1 if sides[1] == 0 and op.opcode != "less" else 1]
        return (
            (self._levels[size], op.opcode != "equal")
            if zero == 0 and size in self._levels
            else None
        )

    def _branch(self, op: Op, within: Level, may_leave: bool, around: Region) -> list[Value]:
        """For a branch that is a `break`, what its region gives otherwise."""
        if (found := self._occupancy(op.operands[0])) is None:
            raise Refused
        level, (busy, idle) = found[0], op.regions[:: 1 if found[1] else -1]
        if not idle.opcodes <= {"constant"}:
            raise Refused
        if not op.results:
            return self._visit(busy, within | level, False)
        stops = folding.constant_of(idle.results[0]) is np.False_
        if not (may_leave and stops and around.results[0] is op.results[0]):
            raise Refused
        self._exits.append(level)
        self.leaves_midway |= bool(level)
        given = dict(zip(op.results, self._visit(busy, within | level, True), strict=True))
        return [given.get(x, x) for x in around.results]

    def _note_limits(self, proceed: Value) -> None:
        if proceed.op and proceed.opcode == "bit_and":
            for x in proceed.op.operands:
                self._note_limits(x)
        elif (found := self._occupancy(proceed)) and found[1]:
            self._exits.append(found[0])
        else:
            self.limits.append(proceed)
