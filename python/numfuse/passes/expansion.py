"""Writes `arg_reduce`, and the products that no library is needed for, as plain reductions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.ir import INT64, Module, Op, Value
from numfuse.passes.rewriter import Rewriter, contains

# Multiply-adds in one matrix of a batch, up to which inline loops beat a library call. An estimate.
SMALL_PRODUCT = 6**3
# Rows, columns or terms, up to which a library's packing of the operands cannot pay. An estimate.
THIN_PRODUCT = 4
# Elements in a block of a long search for an extremum; an estimate.
SEARCH_BLOCK = 256


def expand_arg_reduce(module: Module) -> Module:
    """Finds the extremum, and then the lowest position that holds it or a NaN."""
    return _ArgReduce(module).run() if contains(module, "arg_reduce") else module


def expand_matmul(module: Module) -> Module:
    """Makes a sum of products of each `matmul` that is integer, thin or small."""
    return _Matmul(module).run() if contains(module, "matmul") else module


class _ArgReduce(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode != "arg_reduce":
            return self.copy(op)
        x, combiner, axis = self.new(op.operands[0]), op.attrs["combiner"], op.attrs["axis"]
        if x.dtype.kind == "b":
            combiner = "bit_or" if combiner == "maximum" else "bit_and"
        if len(x.shape) > 1 or algebra.nonnegative(2 * SEARCH_BLOCK - x.shape[0]):
            return [self._position(x, combiner, axis)]
        # One pass finds the extremum of each block, and only the winning block is read again.
        (size,), count = x.shape, (x.shape[0] + SEARCH_BLOCK - 1) // SEARCH_BLOCK
        row, column = algebra.dims((count, SEARCH_BLOCK))
        clamped = algebra.minimum(row * SEARCH_BLOCK + column, size - 1)
        extrema = self.reduce(self.reindex(x, [clamped], (count, SEARCH_BLOCK)), combiner, [1])
        start = self.assume(self._position(extrema, combiner, 0), 0, count - 1) * SEARCH_BLOCK
        shape = (algebra.minimum(size - start, SEARCH_BLOCK),)
        block = self.reindex(x, [algebra.dims(shape)[0] + start], shape)
        return [self.elementwise("add", self.index(start), self._position(block, combiner, 0))]

    def _position(self, x: Value, combiner: str, axis: int) -> Value:
        dims = algebra.dims(x.shape)
        best = self.reindex(
            self.reduce(x, combiner, [axis]), dims[:axis] + dims[axis + 1 :], x.shape
        )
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


class _Matmul(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode != "matmul":
            return self.copy(op)
        a, b = self.all_new(op.operands)
        *batch, m, k = a.shape
        n = b.shape[-1]
        is_thin = any(algebra.nonnegative(THIN_PRODUCT - size) for size in (m, n, k))
        if (
            a.dtype.kind in "fc"
            and not is_thin
            and not algebra.nonnegative(SMALL_PRODUCT - m * n * k)
        ):
            return self.copy(op)
        shape = (*batch, m, k, n)
        *outer, row, term, column = algebra.dims(shape)
        left = self.reindex(a, [*outer, row, term], shape)
        right = self.reindex(b, [*outer, term, column], shape)
        products = self.elementwise("multiply", left, right)
        return [self.reduce(products, "add", [len(batch) + 1], pairwise=m == 1 and n == 1)]
