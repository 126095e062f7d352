"""`dot`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from numfuse.hlo.ir import INT64, Value
from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import dims_of, others
from numfuse.xla_import.errors import require
from numfuse.xla_import.shapes import ElementType
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, rule

PRECISION = "operand_precision algorithm"  # Attributes that ask for no more than we always give.


def factors(t: Translator, kind: ElementType, *operands: Tensor) -> list[Value]:
    """In the dtype in which the products that give `kind` are summed."""
    numbers = list(map(t.number, operands))
    dtype = INT64 if kind.kind == "b" else kind.working
    inexact = [x.dtype for x in numbers if x.dtype.kind in "fc"]
    if inexact:
        dtype = np.result_type(*inexact, *[dtype] * (dtype.kind in "fc"))
    return [x.astype(dtype).value for x in numbers]


def _stacked(t: Translator, x: Value, *groups: Sequence[int]) -> Value:
    """The axes of the first group, and then one axis for each of the other groups."""
    batch, *merged = ([dims_of(x)[axis] for axis in group] for group in groups)
    order = [axis for group in groups for axis in group]
    return t.reshape(t.transpose(x, order), (*batch, *map(math.prod, merged)))


def _sum_of_products(t: Translator, a: Value, b: Value, axes: Sequence[Sequence[int]]) -> Term:
    """`axes` has the batch, free and contracting axes of `a`, and then those of `b`."""
    batch, rows, terms, other_batch, columns, other_terms = axes
    sizes = [dims_of(a)[k] for k in (*batch, *rows)] + [dims_of(b)[k] for k in columns]
    if 0 in sizes or 0 in a.shape:
        return t.term(t.full(0, a.dtype, sizes))
    left = _stacked(t, a, batch, rows, terms)
    right = _stacked(t, b, other_batch, other_terms, columns)
    return t.term(t.reshape(t.matmul(left, right), sizes))


@rule("dot", f"lhs_batch_dims rhs_batch_dims lhs_contracting_dims rhs_contracting_dims {PRECISION}")
def dot(t: Translator, i: Instruction, lhs: Tensor, rhs: Tensor) -> Tensor:
    axes: list[Sequence[int]] = []
    for side, x in ("lhs", lhs), ("rhs", rhs):
        batch, terms = (
            i.axes(f"{side}_{role}_dims", x.rank, True) for role in ("batch", "contracting")
        )
        require(
            set(batch).isdisjoint(terms), f"an axis of the {side} is both batched and contracted"
        )
        axes += batch, others(x.rank, batch, terms), terms
    for role, k in ("batch", 0), ("contracting", 2):
        ours = [lhs.dims[axis] for axis in axes[k]]
        theirs = [rhs.dims[axis] for axis in axes[k + 3]]
        require(ours == theirs, f"the {role} axes of {lhs} and {rhs} differ: {ours} and {theirs}")
    kind = lhs.type if i.shape is None else i.array.type
    a, b = factors(t, kind, lhs, rhs)
    return t.tensor(_sum_of_products(t, a, b, axes), kind)
