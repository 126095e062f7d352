"""Finds which of many disjoint intervals holds a number, mostly with one look at a table.

The tables are short, so scalar loops make them: vector loops would take longer to compile.
"""

from __future__ import annotations

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import INT64, Value

# Cells of the table for each interval, so that few hold two starts even if the widths differ.
_CELLS_PER_INTERVAL = 4
_FLOAT64, _INT32 = np.dtype(np.float64), np.dtype(np.int32)


class Intervals:
    """Interval k, counted from 1, holds `x` if `above(starts[k], x)` and `below(x, ends[k])`.

    `starts` and `ends` are references whose first elements are spare. `above` and `below` are
    `less` or `less_equal`. The arithmetic raises flags that mean nothing.
    """

    def __init__(self, b: Builder, starts: Value, ends: Value, above: str, below: str) -> None:
        self._b, self._starts, self._ends = b, starts, ends
        self._above, self._below = above, below
        self._count = starts.shape[0] - 1
        self._cells = _CELLS_PER_INTERVAL * starts.shape[0]

    def _entry(self, table: Value, k: Value) -> Value:
        return self._b.view(table, [self._b.assume(k, 0, table.shape[0] - 1)], ())

    def _read(self, table: Value, k: Value) -> Value:
        return self._b.load(self._entry(table, k))

    def survey(self) -> Value:
        """Whether the intervals increase and share no number, which the rest relies on."""
        b, do = self._b, self._b.elementwise
        apart = "less" if self._above == self._below == "less_equal" else "less_equal"

        def visit(k: Index, ok: Value, low: Value, high: Value) -> list[Value]:
            start, end = (self._read(x, b.index(k + 1)) for x in (self._starts, self._ends))
            following = self._read(self._starts, b.index(algebra.minimum(k + 2, self._count)))
            rises = do("bit_and", do("less_equal", start, following), do(apart, end, following))
            is_last = do("equal", b.index(k + 1), b.index(self._count))
            wide = b.convert(start, _FLOAT64)
            finite = do("less", do("abs", wide), b.constant(np.inf))
            return [
                do("bit_and", ok, do("bit_or", rises, is_last)),
                do("select", finite, do("minimum", low, wide), low),
                do("select", finite, wide, high),
            ]

        initial = b.constant(True), b.constant(np.inf), b.constant(np.inf)
        ok, self._low, self._high = b.repeat(self._count, visit, *initial)
        return ok

    def tabulate(self) -> None:
        """Lays a grid over the finite starts, and counts those that lie before each cell."""
        b, do, zero, one = self._b, self._b.elementwise, self._b.index(0), self._b.index(1)
        self._last = b.convert(b.index(self._cells - 1), _FLOAT64)
        self._scale = do("divide", self._last, do("subtract", self._high, self._low))
        self._before = b.alloc(INT64, (self._cells,))
        b.store(self._before, zero)

        def count(k: Index, halvings: Value) -> list[Value]:
            entry = self._entry(self._before, self._cell(self._read(self._starts, b.index(k + 1))))
            crowd = do("add", b.load(entry), one)
            b.store(entry, crowd)
            grows = do("less", one, do("shift_right", crowd, halvings))
            return [do("add", halvings, b.convert(grows, INT64))]

        def total(cell: Index, before: Value) -> list[Value]:
            entry = self._entry(self._before, b.index(cell))
            after = do("add", before, b.load(entry))
            b.store(entry, before)
            return [after]

        self._halvings = b.assume(b.repeat(self._count, count, zero)[0], 0, 62)
        b.repeat(self._cells, total, zero)

    def _cell(self, x: Value) -> Value:
        """Never falls as `x` rises, since rounding does not. NaN is in the first cell."""
        b, do, zero = self._b, self._b.elementwise, self._b.constant(0.0)
        place = do("multiply", do("subtract", b.convert(x, _FLOAT64), self._low), self._scale)
        place = do("select", do("less", zero, place), place, zero)
        place = do("select", do("less", place, self._last), place, self._last)
        is_narrow = algebra.nonnegative(2**31 - 1 - self._cells)
        return b.convert(b.convert(place, _INT32 if is_narrow else INT64), INT64)

    def find(self, x: Value, found: Value) -> None:
        """Stores in `found` the numbers of the intervals that hold the elements of `x`, or 0."""
        b, do = self._b, self._b.elementwise

        def advanced(step: Value) -> Value:
            passed = b.load(found)
            tried = do("minimum", do("add", passed, step), b.index(self._count))
            reached = do(self._above, b.gather(b.load(self._starts), [tried]), x)
            return do("select", reached, tried, passed)

        def halve(k: Index) -> None:
            b.store(found, advanced(do("shift_left", b.index(1), b.index(self._halvings - k))))

        b.store(found, b.gather(b.load(self._before), [self._cell(x)]))
        b.repeat(self._halvings, halve)
        passed = advanced(b.index(1))
        inside = do(self._below, x, b.gather(b.load(self._ends), [passed]))
        b.store(found, do("select", inside, passed, b.index(0)))
