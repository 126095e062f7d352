"""Reduces all the groups of an array in one pass, where a loop would scan it once for each."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, Module, Op, Value
from numfuse.hlo.primitives import ALL_FLAGS, identity
from numfuse.passes.groups import Groups, Tally
from numfuse.passes.intervals import Intervals
from numfuse.passes.rewriter import Rewriter, contains, is_counted
from numfuse.passes.sampling import Sampler

# Groups from which one scalar pass beats a vector pass for each. On Zen 3 an element takes about
# 2 ns in the one and 0.25 ns in each of the others.
_MIN_GROUPS = 10
# Elements in a chunk, which has totals of its own: at least so many, and so many for each total.
_MIN_CHUNK, _ELEMENTS_PER_TOTAL = 4096, 4
_MAX_CHUNKS = 64  # And so the most threads that can share the pass.
# Elements whose groups are found ahead, so that their updates need not wait for the search.
_STRIP = 512
_MESSAGE = "the groups of a loop overlap, are out of order or have sums that are not finite"


def reduce_by_group(module: Module) -> Module:
    """Makes histograms of `x[label == k].sum()` and `x[(r >= lo[k]) & (r < hi[k])].max()`.

    The loop over `k` then looks its reductions up. The call runs in Python if the groups turn out
    to overlap or to be out of order, or if a sum is not finite and so may have raised a flag.
    """
    if contains(module, "loop") and contains(module, "reduce"):
        return _Grouper(module).run()
    return module


class _Grouper(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._lookups: dict[Value, tuple[Value, Value]] = {}  # A table, and the loop's counter.

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode == "reduce" and op.result in self._lookups:
            table, trip = self._lookups[op.result]
            return [self.load(_row(self, table, [folding.index_of(self.new(trip)) + 1]))]
        if op.opcode != "loop" or not is_counted(op) or "reduce" not in op.regions[0].opcodes:
            return self.copy(op)
        groups = Groups(op, self.aliasing)
        if groups.grouping is None:
            return self.copy(op)
        count = self.translate(op.attrs["count"])
        size = algebra.product(self.translate(groups.grouping.key.shape))
        if any(algebra.nonnegative(e) for e in (_MIN_GROUPS - 1 - count, count - size - 1)):
            return self.copy(op)
        self.check(
            self.elementwise("less_equal", self.index(count), self.index(size)), None, _MESSAGE
        )
        histograms = _Histograms(
            self, groups, self.assume(self.index(algebra.maximum(count, 0)), 0, size)
        )
        with self.inside(self.errstate_block()) as block:
            histograms.fill()
        self.errstate(ALL_FLAGS, block, (), ())
        self._lookups.update((x, (table, groups.trip)) for x, table in histograms.tables.items())
        return self.copy(op)


def _row(b: Rewriter, table: Value, first: Sequence[Index]) -> Value:
    shape = table.shape[len(first) :]
    return b.view(table, [*first, *algebra.dims(shape)], shape)


class _Histograms:
    """Row k + 1 of each table is for trip k. Row 0 takes the elements that are in no group."""

    def __init__(self, b: Rewriter, groups: Groups, count: Index) -> None:
        assert groups.grouping
        self._b, self._groups, self._grouping, self._count = b, groups, groups.grouping, count
        self.tables = {x: self._new_table(x) for x in groups.tallies}
        self._intervals: Intervals | None = None

    def _new_table(self, x: Value) -> Value:
        return self._b.alloc(x.dtype, (self._count + 1, *self._b.translate(x.shape)))

    def fill(self) -> None:
        b, (_, start, end, above, below) = self._b, self._grouping
        if not (start is end and self._is_counter(start) and above == below == "less_equal"):
            tables = {x: self._for_each_trip(x) for x in dict.fromkeys((start, end))}
            for x, table in tables.items():
                if x.opcode != "load":
                    self._require_finite(table)
            self._intervals = Intervals(b, tables[start], tables[end], above, below)
            b.check(self._intervals.survey(), None, _MESSAGE)
            self._intervals.tabulate()
        tallies = self._groups.tallies.values()
        for stage in sorted({tally.stage for tally in tallies}):
            self._scan([tally for tally in tallies if tally.stage == stage])
        for tally in tallies:
            if tally.op.attrs["combiner"] == "add":
                self._require_finite(self.tables[tally.op.result])

    def _is_counter(self, x: Value) -> bool:
        """Whether `x` is the number of the trip, in any type of integer that can hold it."""
        if x.op and x.opcode == "convert" and x.dtype.kind in "iu":
            fits = algebra.nonnegative(int(np.iinfo(x.dtype).max) + 1 - self._count)
            return fits and x.op.operands[0] is self._groups.trip
        return x is self._groups.trip

    def _require_finite(self, table: Value) -> None:
        b = self._b

        def one(trip: Index) -> None:
            x = b.load(_row(b, table, [trip + 1]))
            zero = b.elementwise("subtract", x, x)
            for part in ("real", "imag") if x.dtype.kind == "c" else ("abs",):
                number = b.elementwise(part, zero)
                finite = b.elementwise("equal", number, number)
                b.check(b.reduce(finite, "bit_and", range(len(x.shape))), None, _MESSAGE)

        if table.dtype.kind in "fc":
            b.repeat(self._count, one)

    def _for_each_trip(self, x: Value) -> Value:
        b, table = self._b, self._new_table(x)

        def one(trip: Index) -> None:
            def known(y: Value, at: Shape, shape: Shape) -> Value | None:
                if y in self.tables:
                    return b.reindex(b.load(self.tables[y]), (trip + 1, *at), shape)
                return b.index(trip) if y is self._groups.trip else None

            shape = table.shape[1:]
            value = Sampler(b, self._groups.local, known).sample(x, algebra.dims(shape), shape)
            b.store(_row(b, table, [trip + 1]), value)

        b.store(_row(b, table, [0]), b.constant(0, x.dtype))
        b.repeat(self._count, one)
        return table

    def _find_rows(self, keys: Value, rows: Value) -> None:
        b, do = self._b, self._b.elementwise
        if self._intervals:
            self._intervals.find(keys, rows)
            return
        labels, count = (b.convert(x, np.dtype(np.uint64)) for x in (keys, b.index(self._count)))
        following = do("add", b.convert(keys, INT64), b.index(1))
        b.store(rows, do("select", do("less", labels, count), following, b.index(0)))

    def _scan(self, tallies: list[Tally]) -> None:
        b, key = self._b, self._grouping.key
        needed = sorted({x for tally in tallies for x in tally.steady}, key=lambda x: x.serial)
        steady = {x: self._for_each_trip(x) for x in needed}
        tests = {x for tally in tallies for x in tally.tests}
        key_shape = b.translate(key.shape)
        size = algebra.product(key_shape)
        entries = sum(algebra.product(self.tables[t.op.result].shape) for t in tallies)
        wanted = size // algebra.maximum(_MIN_CHUNK, _ELEMENTS_PER_TOTAL * entries)
        chunks = b.assume(
            b.index(algebra.maximum(algebra.minimum(wanted, _MAX_CHUNKS), 1)), 1, _MAX_CHUNKS
        )
        length = b.assume(b.index((size + chunks - 1) // chunks), 0, size)
        totals = [_Totals(b, tally, self.tables[tally.op.result], chunks) for tally in tallies]

        def element(chunk: Index, row: Index, k: Index) -> None:
            def known(x: Value, at: Shape, shape: Shape) -> Value | None:
                if x in steady:
                    return b.reindex(b.load(steady[x]), (row, *at), shape)
                return b.broadcast(b.constant(True), shape) if x in tests and at == own else None

            sampler, own = Sampler(b, self._groups.local, known), algebra.unravel(k, key_shape)
            for total in totals:
                total.add((chunk, row), total.term(sampler, own))

        def one_strip(chunk: Index, first: Index, end: Index) -> None:
            n = b.assume(b.index(algebra.minimum(end - first, _STRIP)), 0, _STRIP)
            at = algebra.unravel(first + algebra.dims((n,))[0], key_shape)
            keys = Sampler(b, self._groups.local, lambda *_: None).sample(key, at, (n,))
            rows = b.alloc(INT64, (n,))
            self._find_rows(keys, rows)

            def one(k: Index) -> None:
                row = b.assume(b.load(b.view(rows, [k], ())), 0, self._count)
                element(chunk, row, first + k)

            b.repeat(n, one)

        def one_chunk(chunk: Index) -> None:
            for total in totals:
                total.clear(chunk)
            first = chunk * length
            end = algebra.minimum(first + length, size)
            strips = (end - first + _STRIP - 1) // _STRIP
            b.repeat(strips, lambda k: one_strip(chunk, first + k * _STRIP, end))

        b.repeat(chunks, one_chunk)
        for total in totals:
            total.finish()


class _Totals:
    """The partial results of one reduction, for each chunk and group.

    A sum that must be as accurate as a pairwise one also collects its rounding errors.
    """

    def __init__(self, b: Rewriter, tally: Tally, table: Value, chunks: Index) -> None:
        self._b, self._tally, self._table = b, tally, table
        self._combiner = tally.op.attrs["combiner"]
        self._is_pairwise = tally.op.attrs.get("pairwise", True)
        is_sum = self._combiner == "add" and table.dtype.kind in "fc"
        is_careful = is_sum and self._is_pairwise
        self._dtype = np.result_type(table.dtype, np.float64) if is_careful else table.dtype
        self._nothing = b.constant(identity(self._combiner, self._dtype))
        copies = 1 + (is_careful and self._dtype == table.dtype)
        self._partials = [b.alloc(self._dtype, (chunks, *table.shape)) for _ in range(copies)]

    def clear(self, chunk: Index) -> None:
        for partial in self._partials:
            self._b.store(_row(self._b, partial, [chunk]), self._nothing)

    def term(self, sampler: Sampler, key_at: Shape) -> Value:
        """What the key's element at `key_at` adds to its group."""
        b, op, others = self._b, self._tally.op, self._tally.others
        shape = b.translate(tuple(op.operands[0].shape[axis] for axis in others))
        places = dict(zip((*self._tally.axes, *others), key_at + algebra.dims(shape), strict=True))
        at = tuple(places[axis] for axis in sorted(places))
        x, *where = (sampler.sample(y, at, shape) for y in op.operands)
        x = b.convert(x, self._dtype)
        x = b.elementwise("select", where[0], x, self._nothing) if where else x
        summed = [k for k, axis in enumerate(others) if axis in op.attrs["axes"]]
        return b.reduce(x, self._combiner, summed, None, self._is_pairwise) if summed else x

    def add(self, place: Shape, term: Value) -> None:
        b, do = self._b, self._b.elementwise
        total, *errors = (_row(b, partial, place) for partial in self._partials)
        old = b.load(total)
        new = do(self._combiner, old, term)
        for error in errors:  # Knuth's exact remainder of a sum.
            taken = do("subtract", new, old)
            parts = do("subtract", old, do("subtract", new, taken)), do("subtract", term, taken)
            b.store(error, do("add", b.load(error), do("add", *parts)))
        b.store(total, new)

    def finish(self) -> None:
        b = self._b
        merged = functools.reduce(
            functools.partial(b.elementwise, "add"), map(b.load, self._partials)
        )
        b.store(self._table, b.convert(b.reduce(merged, self._combiner, [0]), self._table.dtype))
