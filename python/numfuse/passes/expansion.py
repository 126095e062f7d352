"""Writes `arg_reduce`, and the products that no library is needed for, as plain reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, Module, Op, Value
from numfuse.passes.rewriter import Rewriter, contains

# Multiply-adds in one matrix of a batch, up to which inline loops beat a library call. An estimate.
SMALL_PRODUCT = 6**3
# Rows, columns or terms, up to which a library's packing of the operands cannot pay. An estimate.
THIN_PRODUCT = 4
# Columns up to which copying windows into a matrix costs a tenth of the product. An estimate.
_NARROW_PRODUCT = 128
# Elements in the shortest block of a search for an extremum, and how many times longer the longest
# is. On Zen 3, ending a block cost about as much as reading 250 float32.
SEARCH_BLOCK, _LONGEST_BLOCK = 256, 16


def expand_arg_reduce(module: Module) -> Module:
    """Finds the extremum, and then the lowest position that holds it or a NaN."""
    return _ArgReduce(module).run() if contains(module, "arg_reduce") else module


def expand_matmul(module: Module) -> Module:
    """Makes a sum of products of each `matmul` that is integer, thin, small or of windows."""
    return _Matmul(module).run() if contains(module, "matmul") else module


def _search_block(size: Index) -> int:
    """Balances the cost of ending each block against that of reading one again."""
    blocks = size // SEARCH_BLOCK if isinstance(size, int) else _LONGEST_BLOCK
    return SEARCH_BLOCK * min(max(math.isqrt(blocks), 1), _LONGEST_BLOCK)


class _ArgReduce(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode != "arg_reduce":
            return self.copy(op)
        x, combiner, axis = self.new(op.operands[0]), op.attrs["combiner"], op.attrs["axis"]
        if x.dtype.kind == "b":
            combiner = "bit_or" if combiner == "maximum" else "bit_and"
        size, step = x.shape[0], _search_block(x.shape[0])
        if len(x.shape) > 1 or algebra.nonnegative(2 * step - size):
            return [self._position(x, self.reduce(x, combiner, [axis]), axis)]
        # One pass finds the extremum of each block, and only the winning block is read again.
        count, width = (size + step - 1) // step, algebra.minimum(step, size)

        def start(block: Index) -> Index:
            """The last block overlaps the one before it, and so needs no tail of its own."""
            return algebra.minimum(block * step, size - width)

        row, column = algebra.dims((count, width))
        extrema = self.reduce(self.reindex(x, [start(row) + column], (count, width)), combiner, [1])
        best = self.reduce(extrema, combiner, [0])
        first = start(self.assume(self._position(extrema, best, 0), 0, count - 1))
        block = self.reindex(x, [algebra.dims((width,))[0] + first], (width,))
        return [self.elementwise("add", self.index(first), self._position(block, best, 0))]

    def _position(self, x: Value, extremum: Value, axis: int) -> Value:
        dims = algebra.dims(x.shape)
        best = self.reindex(extremum, dims[:axis] + dims[axis + 1 :], x.shape)
        found = self.elementwise("equal", x, best)
        if x.dtype.kind == "f":
            found = self.elementwise("bit_or", found, self.elementwise("not_equal", x, x))
        fits = algebra.nonnegative(np.iinfo(np.int32).max - x.shape[axis])
        # Positions as wide as the elements share their lanes.
        dtype = np.dtype(np.int32) if fits and x.dtype.itemsize < 8 else INT64
        positions = self.convert(self.index(dims[axis], x.shape), dtype)
        # The last position, not the largest integer, stands in for the others: the result is then
        # a valid index even if another thread changes the array between the two reductions.
        last = self.convert(self.index(x.shape[axis] - 1), dtype)
        first = self.reduce(self.elementwise("select", found, positions, last), "minimum", [axis])
        return self.convert(first, INT64)


def _is_flattened_window(x: Value) -> bool:
    """Whether each row is several axes of real memory that no one stride walks."""
    source = x.op.operands[0].op if x.op and x.opcode == "reindex" else None
    if not (x.op and source and source.opcode == "load" and x.dtype.kind == "f"):
        return False
    offset = algebra.offset_of(x.op.attrs["map"], source.operands[0].strides)
    divided = (a for a in algebra.atoms(offset) if isinstance(a, algebra.Apply) and a.kind != "dim")
    last = len(x.shape) - 1
    return isinstance(x.shape[last], int) and any(
        algebra.axes_of(a.expr) == {last} for a in divided
    )


class _Matmul(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode != "matmul":
            return self.copy(op)
        a, b = self.all_new(op.operands)
        *batch, m, k = a.shape
        n = b.shape[-1]
        is_thin = any(algebra.nonnegative(THIN_PRODUCT - size) for size in (m, n, k))
        is_small = algebra.nonnegative(SMALL_PRODUCT - m * n * k)
        is_gathered = algebra.nonnegative(_NARROW_PRODUCT - n) and _is_flattened_window(a)
        if a.dtype.kind in "fc" and not (is_thin or is_small or is_gathered):
            return self.copy(op)
        shape = (*batch, m, k, n)
        *outer, row, term, column = algebra.dims(shape)
        left = self.reindex(a, [*outer, row, term], shape)
        right = self.reindex(b, [*outer, term, column], shape)
        products = self.elementwise("multiply", left, right)
        return [self.reduce(products, "add", [len(batch) + 1], pairwise=m == 1 and n == 1)]
