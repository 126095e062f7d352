"""Checks the index arrays of a sparse matrix once, rather than for each row and element."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import root, root_and_map, written_refs
from numfuse.hlo.ir import INT64, Module, Op, Value, mentioned
from numfuse.passes.index_checks import checked_array, unwrapped
from numfuse.passes.rewriter import Rewriter, contains, is_counted
from numfuse.passes.sampling import defined_in

_MESSAGE = "an index array of a sparse matrix holds a negative or too large number"


def trust_sparse_rows(module: Module) -> Module:
    """Frees a loop over `range(starts[i], starts[i + 1])`, or over such slices, of index checks.

    The starts, and the indices that are read between them, are all tested before the loop. If any
    is negative or out of range, even one that no trip reads, the call runs in Python.
    """
    return _Truster(module).run() if contains(module, "loop") else module


def _narrowest(x: Value) -> Value:
    while x.op and x.opcode in ("convert", "assume") and x.dtype == INT64:
        x = x.op.operands[0]
    return x


def _source(x: Value) -> Value | None:
    """The reference into a vector of integers that `x` is read through."""
    x = _narrowest(x)
    if x.op and x.opcode == "load" and x.dtype.kind in "iu":
        (ref,) = x.op.operands
        return ref if len(root(ref).shape) == 1 else None
    return None


class _Survey:
    """`limits` holds, for each vector to trust, numbers that none of its elements should pass."""

    def __init__(self, b: Rewriter, loop: Op) -> None:
        (body,) = loop.regions
        self.limits: dict[Value, dict[Index, None]] = defaultdict(dict)
        self._b, self._loop, self._local = b, loop, defined_in(body)
        self._within_rows: set[Value] = set()  # Integers that follow from the start of a row.
        for op in body.walk():
            self._visit(op)

    def _visit(self, op: Op) -> None:
        if op.opcode == "load" and self._is_start(op.result):
            self._within_rows.add(op.result)
        elif op.opcode != "load" and not self._within_rows.isdisjoint(op.inputs):
            self._within_rows.update(x for x in op.results if x.is_ref or not x.shape)
        if found := checked_array(op):
            self._note_index(*found)
        elif op.opcode == "check" and op.attrs["error"] is IndexError and len(op.operands) == 3:
            self._note_index(op.operands[1], folding.index_of(op.operands[2]))
        elif op.opcode == "view" and len(op.operands[0].shape) == 1 and op.result.shape:
            ends = list(map(unwrapped, mentioned(op.attrs["map"] + op.result.shape)))
            # A slice with only one such end, as in `best[weights[i]:]`, is no row.
            for x in ends if sum(map(self._is_start, ends)) > 1 else ():
                self._note_start(x, op.operands[0].shape[0])

    def _is_start(self, x: Value) -> bool:
        """Whether `x` is this trip's element of a vector that the loop seems to walk through."""
        if x.shape or (ref := _source(x)) is None:
            return False
        base, (position,) = root_and_map(ref)
        count, trip = self._loop.attrs["count"], self._loop.regions[0].params[0]
        if not isinstance(position - trip.symbol.expr, int):
            return False
        return not isinstance(count, int) or algebra.nonnegative(2 * count + 1 - base.shape[0])

    def _note_index(self, x: Value, size: Index) -> None:
        if (ref := _source(x)) and ref in self._within_rows:
            self._note(root(ref), size - 1)
        elif x.op and not x.shape:  # The start of a row, plus the counter of a loop along it.
            terms = x.op.inputs if x.opcode in ("add", "index") else ()
            if len(terms) == 2 and any(y.op is None and y in self._local for y in terms):
                for y in terms:
                    self._note_start(y, size)

    def _note_start(self, x: Value, size: Index) -> None:
        if self._is_start(x) and (ref := _source(x)):
            self._note(root(ref), size)

    def _note(self, vector: Value, limit: Index) -> None:
        if self._local.isdisjoint((vector, *mentioned(limit))) and not any(
            self._b.aliasing.may_alias(vector, ref) for ref in written_refs(self._loop)
        ):
            self.limits[vector][limit] = None


class _Truster(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._limits: dict[Value, dict[Index, None]] = {}
        self._trusted: dict[Value, dict[Index, None]] = {}  # What is loaded after its test.

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.opcode == "loop" and is_counted(op) and "check" in op.regions[0].opcodes:
            outer = self._limits
            found = {x: ns for x, ns in _Survey(self, op).limits.items() if x not in outer}
            for vector, limits in found.items():
                self._test(self.new(vector), self._least(limits))
            self._limits = outer | found
            results = self.copy(op)
            self._limits = outer
            return results
        if not self._limits:
            return self.copy(op)
        if op.opcode == "load":
            self._trusted[op.result] = self._limits.get(root(op.operands[0]), {})
        if (checked := checked_array(op)) and checked[1] - 1 in self._limits_of(checked[0]):
            return None
        if op.opcode == "select" and self._limits_of(x := unwrapped(op.result)):
            return [self.new(x)]
        if op.opcode in ("load", "convert") and op.result.dtype == INT64 and not op.result.shape:
            if limits := self._limits_of(op.result):
                (x,) = self.copy(op)
                return [self.index(self.assume(x, 0, self._least(limits)))]
        return self.copy(op)

    def _limits_of(self, x: Value) -> dict[Index, None]:
        return self._trusted.get(_narrowest(x), {})

    def _least(self, limits: dict[Index, None]) -> Index:
        return functools.reduce(algebra.minimum, self.translate(tuple(limits)))

    def _test(self, vector: Value, limit: Index) -> None:
        """As unsigned numbers the negative ones are the largest, so one narrow maximum tells."""
        unsigned = self.convert(self.load(vector), np.dtype(f"u{vector.dtype.itemsize}"))
        largest = self.convert(self.reduce(unsigned, "maximum", [0]), INT64)
        most = algebra.minimum(limit, min(int(np.iinfo(vector.dtype).max), algebra.INT64_MAX))
        ends = (self.index(0), largest), (largest, self.index(most))
        inside = self.elementwise("bit_and", *(self.elementwise("less_equal", *e) for e in ends))
        is_empty = self.elementwise("equal", self.index(vector.shape[0]), self.index(0))
        self.check(self.elementwise("bit_or", inside, is_empty), None, _MESSAGE)
