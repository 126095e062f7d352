"""Turns some trips of a `RowProduct` into one call of the runtime's kernels."""

from __future__ import annotations

import functools

from numfuse import flags
from numfuse.hlo.algebra import Index, Symbol
from numfuse.hlo.ir import INT64, DType, Routine
from numfuse.loops import ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, RowProduct, View
from numfuse.loops.nests import at_most, ceil_divide, linear_strides

# How the symbols of routines end, by `dtype.char`.
SUFFIXES = {"f": "f32", "d": "f64", "F": "c64", "D": "c128"}
_IN_MKL = ("xla_matmul", "xla_matmul_rows")


def _views(product: RowProduct, trip: Symbol, count: Index) -> list[View]:
    """Those of the two factors and the result that are strided, for `count` trips."""
    row, term, column = (trip, count), *zip(product.vars, product.sizes, strict=True)
    if product.by_terms:
        row, term = term, row
    views = []
    operands = (product.left, row, term), (product.right, term, column), (product.out, row, column)
    for element, *axes in operands:
        variables, shape = zip(*axes, strict=True)
        if found := linear_strides(*element, variables):
            views.append(View(element[0], found[0], shape, found[1]))
    return views


def is_strided(product: RowProduct, trip: Symbol) -> bool:
    return len(_views(product, trip, 1)) == 3


def is_symmetric(product: RowProduct, trip: Symbol, count: Index) -> bool:
    """Whether the trips make the rows of a matrix times its own transpose."""
    left, right, _ = _views(product, trip, count)
    transposed = right._replace(shape=right.shape[::-1], strides=right.strides[::-1])
    return left == transposed and not product.by_terms


def work(machine: Machine, product: RowProduct) -> Index:
    """The instructions for one trip."""
    return row_work(machine, product.out[0].dtype, *product.sizes)


def row_work(machine: Machine, dtype: DType, depth: Index, width: Index) -> Index:
    """The instructions for one row: about two for each multiply-add of a vector, with loads."""
    vectors = ceil_divide(width * dtype.itemsize, machine.vector_bytes)
    return (depth + 1) * vectors * (4 if dtype.kind == "c" else 2)


def routine(name: str, dtype: DType) -> Routine:
    to_mkl = name in _IN_MKL and dtype.kind == "f" and flags.xla_cpu_use_mkl_dnn
    return _routine(f"{name}_{SUFFIXES[dtype.char]}{'_mkl' * to_mkl}")


@functools.cache
def _routine(symbol: str) -> Routine:
    return Routine(symbol, symbol, lambda a, b, out: out.__setitem__(..., a @ b))


def calls(machine: Machine, product: RowProduct, trip: Symbol, count: Index, total: Index) -> Body:
    """Runs `count` trips of the `total`. Given all of them, the runtime may use threads."""
    left, right, out = _views(product, trip, count)
    status, spent = nodes.temporary(INT64), count * work(machine, product)

    def call(name: str, threaded: bool) -> Body:
        kernel, views = routine(name, out.buffer.dtype), (left, right, out)
        return (ir.Call(kernel, views, (2,), status, spent, threaded, product.location),)

    whole, part = call("xla_matmul", True), call("xla_matmul_rows", False)
    is_whole = at_most(total, count)
    if is_whole in (nodes.TRUE, nodes.FALSE):
        return ir.Alloc(status), *(whole if is_whole is nodes.TRUE else part)
    return ir.Alloc(status), ir.If(is_whole, whole, part)
