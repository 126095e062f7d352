"""The statements that compute the settled terms of a sum for one block of trips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.hlo.ir import BOOL, INT64
from numfuse.loops import cost, ir, nodes, product_calls
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, If, Store, View
from numfuse.loops.nests import linear_strides, nested, when_not_empty
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Substitution
from numfuse.loops.sums import Block, Span, Sum

# Rows up to which it is better to copy the left operand than to transpose the right one.
_FEW_ROWS = 64
# The least that the tensor kernels take in a row of the result.
_NARROWEST_BYTES = 16
# Operations in an element of overlapping windows up to which it is computed for each of them.
_MAX_WINDOW_NODES = 4

Axes = Sequence[tuple[Symbol, Index]]


def can_compute(s: Sum) -> bool:
    if not s.column:
        return not s.rows and len(s.terms) == 1
    is_matrix = len(s.terms) == 1 and not s.rows
    if not s.column.is_whole:
        return is_matrix and _view(s.right, _axes(*s.terms, s.column)) is not None
    is_cheap = len(list(nodes.walk([s.left]))) <= _MAX_WINDOW_NODES
    return is_matrix or (s.store.buffer.dtype.kind == "f" and (is_cheap or len(s.terms) == 1))


def computing(
    machine: Machine, s: Sum, block: Block, height: Index, threaded: bool
) -> tuple[Buffer, Body, Body]:
    """The result, what runs once before all blocks, and what runs at the start of each.

    The result is indexed by the block's row, the sum's own rows, and the column.
    """
    if s.column:
        product = _Product(machine, s, s.column, block, height)
        return product.result, *product.statements(threaded)
    result, (terms,) = nodes.temporary(s.store.buffer.dtype, (height,)), s.terms
    at, value = (block.row.expr,), nodes.primitive("multiply", result.dtype, s.left, s.right)
    clearing = Store(result, at, nodes.constant(0, result.dtype))
    adding = replace(s.store, buffer=result, index=at, value=value)
    body = nested([(block.row, block.count)], (clearing, *nested(_axes(terms), (adding,))))
    return result, (), (Alloc(result), *Substitution(fresh=True).body(body))


def _axes(*spans: Span) -> Axes:
    return [(x.var, x.size) for x in spans]


def _view(node: Node, axes: Axes) -> View | None:
    variables, shape = zip(*axes, strict=True)
    if node.kind != "load":
        return None
    buffer, index = node.detail
    found = linear_strides(buffer, index, variables)
    return View(buffer, found[0], shape, found[1]) if found else None


def _transposed(view: View) -> View:
    return view._replace(shape=view.shape[::-1], strides=view.strides[::-1])


class _Product:
    def __init__(self, machine: Machine, s: Sum, column: Span, block: Block, height: Index) -> None:
        self.machine, self.sum, self.block, self.dtype = machine, s, block, s.store.buffer.dtype
        self.column = column
        self.rows, self.terms = [(block.row, block.count), *_axes(*s.rows)], _axes(*s.terms)
        self.is_matrix = len(self.rows) == len(self.terms) == 1
        self.width = column.size if self.is_matrix else self._padded(column.size)
        self.right = _view(s.right, [*self.terms, *_axes(column)])
        if self.right and not self.is_matrix:
            # The tensor kernels want it dense, which the order of the terms may make it.
            steps = dict(zip(self.terms, map(cost.estimate, self.right.strides), strict=False))
            self.terms = sorted(self.terms, key=lambda axis: -steps[axis])
            view = _view(s.right, [*self.terms, *_axes(column)])
            dense = nodes.temporary(self.dtype, (*(n for _, n in self.terms), self.width))
            self.right = view if view and view[2:4] == (dense.shape, dense.strides) else None
        # The kernels read their left operand where it lies, whatever its strides.
        term, across = map(cost.estimate, self.right.strides[-2:] if self.right else (0, 0))
        self.is_turned = self.is_matrix and term < across and cost.estimate(height) <= _FEW_ROWS
        shape = (height, *(x.size for x in s.rows), self.width)
        self.result = nodes.temporary(self.dtype, shape, (1, 0) if self.is_turned else None)

    def _padded(self, columns: Index) -> Index:
        """One whole vector is quicker than two narrow ones that overlap."""
        size = _NARROWEST_BYTES
        while size < min(cost.estimate(columns) * self.dtype.itemsize, self.machine.vector_bytes):
            size *= 2
        lanes = size // self.dtype.itemsize
        return algebra.maximum(columns, algebra.minimum(lanes * columns, lanes))

    def statements(self, threaded: bool) -> tuple[Body, Body]:
        """What runs once before all blocks, and what runs at the start of each."""
        s = self.sum
        once: Body = ()
        left, each = self._left()
        right = self.right
        if right is None:
            column = ir.loop_variable(self.width)
            last = algebra.minimum(column.expr, self.column.size - 1)
            value = Substitution({self.column.var: last}).node(s.right)
            right, copying = self._copy(value, [*self.terms, (column, self.width)])
            is_steady = all(t.leaves.isdisjoint(algebra.leaves(self.block.first)) for t in copying)
            once, each = (copying, each) if is_steady else ((), each + copying)
        shape = (*(size for _, size in self.rows), self.width)
        out = View(self.result, 0, shape, self.result.strides)
        status = nodes.temporary(INT64)
        if not self.is_matrix:
            name, threaded = "xla_matmul_tensor", False
        elif not self.column.is_whole:
            name = "xla_matmul_tentative"
        else:
            name = "xla_matmul" if threaded else "xla_matmul_rows"
        views = [*map(_transposed, (right, left, out))] if self.is_turned else [left, right, out]
        each += Alloc(self.result), Alloc(status), self._call(name, views, status, threaded)
        if not self.column.is_whole:
            raised = nodes.primitive("not_equal", BOOL, nodes.load(status), nodes.index(0))
            each += (If(raised, self._raising_flags(left, right, status)),)
        return once, each

    def _left(self) -> tuple[View, Body]:
        axes = [*self.rows, *self.terms]
        view = _view(self.sum.left, axes)
        # A row with no columns is never read, and so need not exist.
        is_read = self.column.is_whole or algebra.nonnegative(self.column.length - 1)
        if view and (is_read or view.buffer.surely_has(self.sum.left.detail[1])):
            return view, ()
        return self._copy(self.sum.left, axes)

    def _copy(self, value: Node, axes: Axes) -> tuple[View, Body]:
        """Computes a factor into memory, leaving out the rows that the program never does."""
        s, (variables, shape) = self.sum, zip(*axes, strict=True)
        buffer = nodes.temporary(self.dtype, shape)
        store = Store(buffer, tuple(v.expr for v in variables), value, location=s.store.location)
        uses = [*(x.size for x in s.rows), self.column.length]
        body = nested(axes[1:], (store,))
        for size in uses:
            body = when_not_empty(size, body)
        body = Substitution(fresh=True).body(nested(axes[:1], body))
        return View(buffer, 0, shape, buffer.strides), (Alloc(buffer), *body)

    def _call(self, name: str, views: Sequence[View], status: Buffer, threaded: bool) -> ir.Call:
        rows = algebra.product(views[2].shape[:-1])
        sizes = algebra.product(views[1].shape[:-1]), views[1].shape[-1]
        work = rows * product_calls.row_work(self.machine, self.dtype, *sizes)
        routine = product_calls.routine(name, self.dtype)
        return ir.Call(routine, tuple(views), (2,), status, work, threaded, self.sum.store.location)

    def _raising_flags(self, left: View, right: View, status: Buffer) -> Body:
        """Computes again, for their flags alone, the elements that the program asks for."""
        column, row = self.column, self.block.row
        scratch = nodes.temporary(self.dtype, (1, self.width))
        depth, (row_step, _), (_, column_step) = left.shape[1], left.strides, right.strides
        views = (
            left._replace(offset=left.offset + row.expr * row_step, shape=(1, depth)),
            right._replace(
                offset=right.offset + column.start * column_step, shape=(depth, column.length)
            ),
            View(scratch, 0, (1, column.length), scratch.strides),
        )
        call = self._call("xla_matmul_rows", views, status, False)
        return Alloc(scratch), *Substitution(fresh=True).statement(
            For(row, self.block.count, (call,))
        )
