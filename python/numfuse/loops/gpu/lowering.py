"""Lowers the ops whose loops on a CPU run in order, to loops that many threads can share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.hlo.folding import is_injective
from numfuse.hlo.ir import BOOL, INT64, Module, Op, Value
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.arrays import Place, accumulation, start_of
from numfuse.loops.gpu import nests
from numfuse.loops.gpu.libraries import Libraries
from numfuse.loops.ir import Body, For, Program, Statement, Store
from numfuse.loops.nests import SHORT_AXIS, Nest, ceil_divide, named
from numfuse.loops.nodes import Node

# Threads that fill a large GPU: an H100 holds 2,048 on each of its 132 multiprocessors.
_THREADS = 2**18
# A reduction is cut into chunks if it has fewer results than the first number, and more terms
# in each than the second. A whole block shares each row, but only one thread each column.
_FEW_ROWS, _FEW_COLUMNS = (128, 2**14), (2**16, 256)
_MIN_CHUNK = 16  # Terms.
# A mask is walked in at most so many runs, of at least so many elements.
_MAX_RUNS, _MIN_RUN = 8192, 64
_BY_BITS = (np.nextafter, np.spacing)  # Their results depend on the precision.


def lower(module: Module) -> Program:
    return _Lowering(module).lower()


def _is_tiny(shape: Sequence[Index]) -> bool:
    return algebra.nonnegative(nests.NARROW - algebra.product(shape))


def _loop(extent: Index, body: Callable[[Index], Sequence[Statement]], free: bool = True) -> For:
    var = ir.loop_variable(extent)
    return For(var, extent, tuple(body(var.expr)), independent=free)


class _Lowering(Libraries):
    def _element(self, value: Value, index: Shape, nest: Nest) -> Node:
        """NumPy's loops for float16 round what its functions for float32 give."""
        node = super()._element(value, index, nest)
        if node.kind != "ufunc" or any(x.dtype != np.float16 for x in (node, *node.args)):
            return node
        (function, _, _, quiet), single = node.detail, np.dtype(np.float32)
        if function in _BY_BITS or "f" * function.nin + "->f" not in function.types:
            return node
        args = [nodes.primitive("convert", single, arg) for arg in node.args]
        if function in (np.maximum, np.minimum):  # Of equal halves, NumPy gives the first.
            wide = nodes.primitive(function.__name__, single, *args[::-1])
        else:
            wide = nodes.ufunc(function, args, (single,), 0, quiet)
        return nodes.primitive("convert", node.dtype, wide, quiet=quiet)

    def _term(self, op: Op, index: Shape, nest: Nest) -> Node:
        term, *where = (self.element(x, index, nest) for x in op.operands)
        return nodes.primitive("select", term.dtype, *where, term, start_of(op)) if where else term

    def _reduce(self, op: Op, into: Place | None) -> Place:
        """The loops over the results always go outside those over the terms."""
        shape, summed = op.operands[0].shape, op.attrs["axes"]
        nest = Nest(shape)
        term = self._term(op, nest.index, nest)
        order = nest.order([ir.reading(term)])
        kept, sums = ([a for a in order if (a in summed) == k] for k in (False, True))
        into = into or self._temporary(op.result, [sorted(kept).index(a) for a in kept])
        results, terms = (algebra.product(shape[a] for a in axes) for axes in (kept, sums))
        long = [a for a in order if not algebra.nonnegative(SHORT_AXIS - shape[a])]
        few, many = _FEW_ROWS if long and long[-1] in summed else _FEW_COLUMNS
        if long and long[-1] in summed:  # The kernel's own choices serve rows of unknown size.
            in_chunks = algebra.nonnegative(few - results) and algebra.nonnegative(terms - many)
        else:
            in_chunks = not (
                algebra.nonnegative(results - few) or algebra.nonnegative(many - terms)
            )
        if results != 1 and in_chunks:
            self._reduce_in_chunks(op, into, kept, sums, order[-1] in summed)
            return into
        target = into.element(tuple(nest.index[a] for a in sorted(kept)))
        adding = nest.finish(nest.wrap([accumulation(op, target, term)], sums), ())
        nest.lets = []
        self.body += nest.finish([Store(*target, start_of(op)), *adding], kept)
        return into

    def _reduce_in_chunks(
        self, op: Op, into: Place, kept: list[int], sums: list[int], along_rows: bool
    ) -> None:
        """Chunk c takes the terms c, c + chunks, ..., so that neighbours read neighbours."""
        shape = op.operands[0].shape
        sizes = [shape[a] for a in kept]
        results, terms = algebra.product(sizes), algebra.product(shape[a] for a in sums)
        wanted = algebra.minimum(_THREADS // algebra.maximum(results, 1), terms // _MIN_CHUNK)
        chunks, naming = named(algebra.maximum(wanted, 1), 1, _THREADS)
        self.body += naming
        place = len(sizes) * along_rows  # Of the chunks, among the axes of the partial results.
        nest = Nest((*sizes[:place], chunks, *sizes[place:]))
        partial = self.declare(nodes.temporary(op.result.dtype, nest.shape))
        chunk, result = nest.index[place], nest.index[:place] + nest.index[place + 1 :]

        def add(trip: Index) -> Body:
            at = algebra.unravel(chunk + trip * chunks, [shape[a] for a in sums])
            index, inner = dict(zip(kept + sums, result + at, strict=True)), Nest(())
            term = self._term(op, tuple(index[a] for a in range(len(shape))), inner)
            return (*inner.lets, accumulation(op, (partial, nest.index), term))

        adding = _loop(ceil_divide(terms - chunk, chunks), add)
        self.body += nest.finish(
            [Store(partial, nest.index, start_of(op)), adding], range(len(nest.shape))
        )
        nest = Nest(tuple(sizes))
        target = into.element(tuple(nest.index[kept.index(a)] for a in sorted(kept)))

        def combine(c: Index) -> Body:
            index = (*nest.index[:place], c, *nest.index[place:])
            return (accumulation(op, target, nodes.load(partial, index)),)

        self.body += nest.finish(
            [Store(*target, start_of(op)), _loop(chunks, combine)], range(len(sizes))
        )

    def scatter(self, op: Op) -> None:
        """Where positions may repeat, the last element to name each is found first."""
        ref, value, *positions = op.operands
        start = len(self.body)
        super().scatter(op)
        shape = next((x.shape for x in (value, *positions) if x.shape), ())
        loops = (s for s in ir.walk(tuple(self.body[start:])) if isinstance(s, For))
        if op.attrs["combiner"] or _is_tiny(shape) or not is_injective(ref):
            return
        if all(dependence.trips_are_independent(self.program, loop) for loop in loops):
            return
        del self.body[start:]
        is_short = algebra.interval(algebra.product(shape))[1] < 2**31
        dtype = np.dtype(np.int32) if is_short else INT64
        last = self.declare(nodes.temporary(dtype, ref.shape))
        for step in ("clear", "claim", "store"):
            nest = Nest(shape)
            at = self.positions(positions, ref.shape, nest.index, nest)
            number = nodes.index(algebra.dot(nest.index, nodes.temporary(dtype, shape).strides))
            number = number if dtype == INT64 else nodes.primitive("convert", dtype, number)
            statement: Statement = Store(last, at, nodes.constant(0, dtype))
            if step == "claim":
                statement = Store(last, at, number, "maximum")
            elif step == "store":
                element = self.element(value, nest.index, nest)
                store = Store(*self.place_of(ref).element(at), element, location=op.location)
                is_last = nodes.primitive("equal", BOOL, nodes.load(last, at), number)
                statement = ir.If(is_last, (store,))
            self.body += nest.finish([statement], range(len(shape)))

    def _walk_mask(
        self,
        shape: Shape,
        mask: Value,
        axis: int,
        count: Index,
        copy: Callable[[Nest, Shape], Statement],
    ) -> None:
        """Lists the selected positions, and then moves all the elements at once."""
        if _is_tiny(mask.shape):
            super()._walk_mask(shape, mask, axis, count, copy)
            return
        listed = self._selected_positions(mask, count)
        end = axis + len(mask.shape)
        nest = Nest((*shape[:axis], count, *shape[end:]))
        packed, size = nest.index, algebra.product(mask.shape)
        position = nest.name(nodes.load(listed, (packed[axis],)), 0, size - 1)
        nest.index = (*packed[:axis], *algebra.unravel(position, mask.shape), *packed[axis + 1 :])
        self.body += nest.finish([copy(nest, packed)], range(len(packed)))

    def _selected_positions(self, mask: Value, count: Index) -> nodes.Buffer:
        """Each thread walks one run of the mask, and knows how many the earlier runs select."""
        size = algebra.product(mask.shape)
        length, naming = named(algebra.maximum(ceil_divide(size, _MAX_RUNS), _MIN_RUN), _MIN_RUN)
        runs, more_naming = named(ceil_divide(size, length), 0, _MAX_RUNS)
        self.body += (*naming, *more_naming)
        counts, starts, listed = (
            self.declare(nodes.temporary(INT64, (n,))) for n in (runs, runs, count)
        )

        def walk(run: Index, visit: Callable[[Index, Node], Statement], free: bool) -> For:
            def trip(k: Index) -> Body:
                flat, nest = Symbol(None, 0, size - 1), Nest(())
                selected = self.element(mask, algebra.unravel(flat.expr, mask.shape), nest)
                naming = ir.Let(flat, nodes.index(run * length + k))
                return (naming, *nest.lets, visit(flat.expr, selected))

            return _loop(algebra.minimum(length, size - run * length), trip, free)

        def counting(run: Index) -> Body:
            def visit(flat: Index, selected: Node) -> Statement:
                return Store(counts, (run,), nodes.primitive("convert", INT64, selected), "add")

            return Store(counts, (run,), nodes.index(0)), walk(run, visit, True)

        def summing(run: Index) -> Body:
            adding = _loop(run, lambda k: [Store(starts, (run,), nodes.load(counts, (k,)), "add")])
            return Store(starts, (run,), nodes.index(0)), adding

        def listing(run: Index) -> Body:
            counter, position = nodes.temporary(INT64), Symbol(None, 0, count - 1)

            def visit(flat: Index, selected: Node) -> Statement:
                room = nodes.primitive("less", BOOL, nodes.load(counter), nodes.index(count))
                taken = (
                    ir.Let(position, nodes.load(counter)),
                    Store(listed, (position.expr,), nodes.index(flat)),
                    Store(counter, (), nodes.index(position.expr + 1)),
                )
                return ir.If(nodes.all_of(selected, room), taken)

            start = Store(counter, (), nodes.load(starts, (run,)))
            return ir.Alloc(counter), start, walk(run, visit, False)

        self.body += (_loop(runs, step) for step in (counting, summing, listing))
        return listed
