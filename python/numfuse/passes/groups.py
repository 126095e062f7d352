"""Finds the reductions in a loop that each take one group of elements on a trip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Shape
from numfuse.hlo.aliasing import Aliasing, root, written_refs
from numfuse.hlo.ir import BOOL, Op, Value, mentioned
from numfuse.hlo.primitives import PRIMITIVES, identity, is_harmless
from numfuse.passes.rewriter import Refused
from numfuse.passes.sampling import defined_in

# If one of these raises a flag its result is not finite, and then nor is any that follows from it.
_TELLING = frozenset({"add", "subtract", "multiply", "sqrt", "convert"})
# Ops on one path to a reduction, which keeps the recursion shallow.
_MAX_DEPTH = 40


class Grouping(NamedTuple):
    """A trip takes the elements of `key` that pass `above(start, key)` and `below(key, end)`."""

    key: Value
    start: Value
    end: Value
    above: str
    below: str


class Tally(NamedTuple):
    """A reduction over the elements that pass the `tests`, in which the key lies along `axes`."""

    op: Op
    tests: frozenset[Value]
    axes: tuple[int, ...]
    stage: int  # Its terms need the results of the stages before.
    steady: frozenset[Value]  # What the terms take from the trip: one value for a whole group.

    @property
    def others(self) -> list[int]:
        return [k for k in range(len(self.op.operands[0].shape)) if k not in self.axes]


class Groups:
    """`tallies` are the reductions of the loop that share its first `grouping`."""

    def __init__(self, loop: Op, aliasing: Aliasing) -> None:
        (body,) = loop.regions
        self.trip, self.local = body.params[0], defined_in(body)
        self.grouping: Grouping | None = None
        self.tallies: dict[Value, Tally] = {}
        self._aliasing, self._written = aliasing, {root(ref) for ref in written_refs(loop)}
        self._varying = set(body.params)
        # For each value that follows from tallies: the stage after the last of them.
        self._stages: dict[Value, int] = {}
        for op in body.walk():
            # What comes after any other check may rely on it to stay within an array.
            if op.opcode == "check" and op.operands[0] not in self._stages:
                break
            if op.regions or not self._varying.isdisjoint(op.inputs):
                self._varying.update(op.results, *(region.params for region in op.regions))
            if stages := [self._stages[x] for x in op.inputs if x in self._stages]:
                self._stages.update(dict.fromkeys(op.results, max(stages)))
            if op.opcode == "reduce":
                self._consider(op)

    def _consider(self, op: Op) -> None:
        mask, shape = _mask_of(op), op.operands[0].shape
        if mask is None or not self.local.isdisjoint(mentioned(shape)):
            return
        parts = list(_conjuncts(mask, algebra.dims(shape)))
        for at in dict.fromkeys(at for _, at in parts):
            axes = tuple(axis for e in at for axis in algebra.axes_of(e))
            is_plain = at == tuple(algebra.dims(shape)[axis] for axis in axes)
            if not (axes and is_plain and axes == tuple(sorted({*axes} & {*op.attrs["axes"]}))):
                continue
            try:
                self._add(op, [x for x, place in parts if place == at], axes)
                return
            except Refused:
                continue

    def _add(self, op: Op, conjuncts: list[Value], axes: tuple[int, ...]) -> None:
        grouping, tests = self._grouping(conjuncts)
        shape = op.operands[0].shape
        if grouping.key.shape != tuple(shape[axis] for axis in axes):
            raise Refused
        is_sum = op.attrs["combiner"] == "add" and op.result.dtype.kind in "fc"
        if self.grouping not in (None, grouping) or op.attrs["combiner"] == "multiply":
            raise Refused
        self._require(grouping.key, False, frozenset(), set())
        for bound in (grouping.start, grouping.end):
            self._require(bound, True, frozenset(), None)
        steady = {grouping.start, grouping.end}
        for x in op.operands:
            self._require(x, is_sum, tests, steady)
        stage = self._stages.get(op.result, 0)
        self.grouping, self._stages[op.result] = grouping, stage + 1
        self.tallies[op.result] = Tally(op, tests, axes, stage, frozenset(steady))

    def _grouping(self, conjuncts: list[Value]) -> tuple[Grouping, frozenset[Value]]:
        starts: dict[Value, tuple[Value, str, Value]] = {}
        ends: dict[Value, tuple[Value, str, Value]] = {}
        for x in conjuncts:
            if x.op is None or x.opcode not in ("less", "less_equal", "equal"):
                continue
            for key, bound in (x.op.operands, x.op.operands[::-1]):
                if bound.shape or bound not in self._varying or bound in self._stages:
                    continue
                if _source(bound) is _source(key):  # As in `labels == labels[i]`: groups recur.
                    continue
                if key.shape and key not in self._varying and key.dtype != BOOL:
                    side = starts if bound is x.op.operands[0] else ends
                    for found in (starts, ends) if x.opcode == "equal" else (side,):
                        found[key] = bound, "less" if x.opcode == "less" else "less_equal", x
        for key, (start, above, first) in starts.items():
            if key in ends:
                end, below, second = ends[key]
                return Grouping(key, start, end, above, below), frozenset((first, second))
        raise Refused

    def _require(
        self,
        x: Value,
        may_signal: bool,
        tests: frozenset[Value],
        steady: set[Value] | None,
        depth: int = 0,
    ) -> None:
        """That `x` can be computed before the loop: for a trip, or given `steady`, an element."""
        op, deeper = x.op, depth + 1
        if x not in self.local or x in tests:
            return
        is_given = x is self.trip or x in self.tallies
        if steady is not None and x in self._varying and (is_given or not _spans(x, tests)):
            steady.add(x)
            self._require(x, True, tests, None, deeper)
            return
        if is_given:
            return
        if op is None or depth > _MAX_DEPTH or not self.local.isdisjoint(mentioned(x.shape)):
            raise Refused
        if op.opcode == "load":
            (ref,) = op.operands
            if root(ref) in self.local or any(
                self._aliasing.may_alias(ref, other) for other in self._written
            ):
                raise Refused
            op = ref.op if ref in self.local else None
        if op is None:
            return
        if op.opcode in ("view", "reindex"):
            needs = self.local.intersection(mentioned(op.attrs["map"]))
            if needs - ({self.trip} if steady is None else set()):
                raise Refused
        if op.opcode in PRIMITIVES and not is_harmless(op):
            tells = op.opcode in _TELLING or (op.opcode == "divide" and steady is None)
            if not (may_signal and tells and x.dtype.kind in "fc"):
                raise Refused
        elif op.opcode in PRIMITIVES:
            may_signal &= x.dtype.kind in "fc" and op.opcode not in ("maximum", "minimum")
        elif op.opcode not in ("view", "reindex", "constant", "index", "assume"):
            raise Refused
        for y in () if op.opcode in ("view", "assume") else op.inputs:
            self._require(y, may_signal, tests, steady, deeper)
        if op.opcode == "assume":
            self._require(op.operands[0], may_signal, tests, steady, deeper)


def _source(x: Value) -> Value:
    """The array that `x` is read from, if any."""
    if x.op and x.opcode in ("reindex", "load"):
        return root(x.op.operands[0]) if x.opcode == "load" else _source(x.op.operands[0])
    return x


def _spans(x: Value, tests: frozenset[Value]) -> bool:
    """Whether `x` seems to have an element for each of the key's."""
    return {n for test in tests for n in test.shape} <= set(x.shape)


def _mask_of(reduction: Op) -> Value | None:
    """The array that is false wherever the reduction takes nothing from its operand."""
    x, *where = reduction.operands
    nothing = identity(reduction.attrs["combiner"], x.dtype)
    if where:
        return where[0]
    if x.op and x.opcode == "select" and folding.constant_of(x.op.operands[2]) == nothing:
        return x.op.operands[0]
    mask = x.op.operands[0] if x.op and x.opcode == "convert" else x
    return mask if mask.dtype == BOOL and nothing == 0 else None


def _conjuncts(mask: Value, at: Shape) -> Iterator[tuple[Value, Shape]]:
    """The arrays that must all be true for `mask[at]` to be, each with its own index."""
    if mask.op and mask.opcode == "bit_and":
        for x in mask.op.operands:
            yield from _conjuncts(x, at) if x.shape else ()
    elif mask.op and mask.opcode == "reindex":
        yield from _conjuncts(mask.op.operands[0], algebra.apply_map(mask.op.attrs["map"], at))
    else:
        yield mask, at
