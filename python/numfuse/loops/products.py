"""Lowers a matrix product to a loop over its rows, or for `x.T @ d` over those of its factors.

Each row is one statement, so fusion and contraction merge into that loop whatever makes the left
operand or uses the result. `row_blocks` then gives the rows to the kernels many at a time.
"""

from __future__ import annotations

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import Op, Value
from numfuse.loops import cost, ir
from numfuse.loops.arrays import Arrays, Place
from numfuse.loops.nests import Nest, linear_strides

# Bytes in a result of which each thread may keep a partial sum in its own cache. An estimate.
_PARTIAL_BYTES = 256 * 1024
# Columns of `x.T @ x` up to which computing only half of it saves little. An estimate.
_SMALL_SYMMETRIC = 48
# The ratio of the factors' widths from which the narrower one hardly matters. An estimate.
_LOPSIDED = 8


class Products(Arrays):
    def _matmul(self, op: Op, into: Place | None) -> Place:
        left, right = map(self._matrices, op.operands)
        *batch, m, n = op.result.shape
        if not into or _strides(into, op.result.shape)[1:] != (1,):
            into = self._temporary(op.result)
        k, by_terms = op.operands[0].shape[-1], self._goes_by_terms(op, left, right)
        nest = Nest((*batch, k, m, n) if by_terms else (*batch, m, k, n))
        outer = list(nest.index[:-3])
        first, second, column = (var.expr for var in nest.vars[-3:])
        row, term = (second, first) if by_terms else (first, second)
        product = ir.RowProduct(
            (nest.vars[-2], nest.vars[-1]),
            nest.shape[-2:],
            left.element((*outer, row, term)),
            right.element((*outer, term, column)),
            into.element((*outer, row, column)),
            by_terms,
            op.location,
        )
        loop = ir.For(nest.vars[-3], nest.shape[-3], (product,), independent=True)
        self.body += nest.finish([loop], range(len(batch)))
        return into

    def _goes_by_terms(self, op: Op, left: Place, right: Place) -> bool:
        """Whether it is like `x.T @ d`, with a small result and a factor that was just made."""
        (m, n), (a, b) = map(cost.estimate, op.result.shape[-2:]), op.operands
        if _strides(left, a.shape)[0] != 1 or _strides(right, b.shape)[1] != 1:
            return False
        if left.buffer is right.buffer and n > _SMALL_SYMMETRIC:
            return False
        # The library reads a large, cold factor better than blocks of terms do.
        wider = left.buffer if m > n else right.buffer
        if max(m, n) > _LOPSIDED * min(m, n) and not any(wider in s.buffers for s in self.body):
            return False
        is_new = any(s.written & {left.buffer, right.buffer} for s in self.body)
        return is_new and m * n * a.dtype.itemsize <= _PARTIAL_BYTES

    def _matrices(self, value: Value) -> Place:
        """The operand in memory, with a stride along each of its last two axes."""
        if place := self._strided_place(value):
            return place
        # What is broadcast or transposed is computed once, as it was: `x.T @ x` stays symmetric.
        source = value.op.operands[0] if value.op and value.opcode == "reindex" else None
        if source and not self._strided_place(source) and _is_no_larger(source, value):
            self.materialize(source)
            if place := self._strided_place(value):
                return place
        is_gathered = source is not None or value in self.places
        self.materialize(value, self._temporary(value) if is_gathered else None)
        return self.places[value]

    def _strided_place(self, value: Value) -> Place | None:
        if not self.is_pointwise(value):
            return None
        nest = Nest(value.shape)
        node = self.element(value, nest.index, nest)
        if node.kind != "load" or nest.lets:
            return None
        buffer, index = node.detail
        axes = dict(zip(nest.vars, algebra.dims(value.shape), strict=True))
        place = Place(buffer, tuple(algebra.substitute(e, axes) for e in index))
        return place if len(value.shape) < 2 or _strides(place, value.shape) else None


def _is_no_larger(a: Value, b: Value) -> bool:
    return algebra.nonnegative(algebra.product(b.shape) - algebra.product(a.shape))


def _strides(place: Place, shape: Shape) -> Shape:
    """Between rows and between columns; empty if there are none."""
    nest = Nest(shape)
    found = linear_strides(*place.element(nest.index), nest.vars[-2:])
    return found[1] if found else ()
