"""`cholesky` and `triangular-solve`, and the factorisations that LAPACK's custom calls share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.hlo.terms import Term
from numfuse.xla_import import routines
from numfuse.xla_import.arrays import dims_of
from numfuse.xla_import.errors import require
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_kind, rule

# Columns that a large LU factorisation finishes before it updates the rest by a matrix product.
_PANEL = 32


def require_matrices(x: Tensor, square: bool = True) -> None:
    require_kind(x.type, "fc")
    is_valid = x.rank >= 2 and (not square or x.dims[-1] == x.dims[-2])
    require(is_valid, f"it takes {'square ' * square}matrices, not {x}")


def transposed(t: Translator, x: Value) -> Value:
    rank = len(x.shape)
    return t.transpose(x, (*range(rank - 2), rank - 1, rank - 2))


def in_triangle(t: Translator, dims: Sequence[int], lower: bool) -> Term:
    """With the diagonal."""
    row, column = (t.positions(d, dims) for d in algebra.dims(dims)[-2:])
    return column <= row if lower else row <= column


def run_gufunc(t: Translator, name: str, refs: Sequence[Value], writes: Sequence[int]) -> None:
    """One of NumPy's LAPACK loops. It fills with NaN the results of each matrix that fails."""
    if 0 not in refs[0].shape:
        t.call(routines.lapack(name, refs), refs, writes)


def cholesky_factor(t: Translator, a: Value, lower: bool) -> Value:
    """From one triangle. The other is zero, or all is NaN if a matrix is not positive definite."""
    out = t.new_array(a.dtype, dims_of(a))
    run_gufunc(t, "cholesky_lo", [t.in_memory(a if lower else transposed(t, a)), out], [1])
    return t.load(out) if lower else transposed(t, t.load(out))


@rule("cholesky", "lower")
def cholesky(t: Translator, i: Instruction, a: Tensor) -> Tensor:
    require_matrices(a)
    return t.tensor(t.term(cholesky_factor(t, t.number(a).value, i.flag("lower"))), a.type)


def solve_triangular(
    t: Translator, a: Tensor, b: Tensor, left: bool, lower: bool, unit: bool, operation: str
) -> Tensor:
    """`operation` is N for none, T to transpose `a`, or C to conjugate it too."""
    require_matrices(a)
    fits = b.rank == a.rank and b.dims[:-2] == a.dims[:-2] and b.dims[-1 - left] == a.dims[-1]
    require(fits and b.type is a.type, f"{b} cannot be solved for with {a} on that side")
    if 0 in b.dims:
        return b
    matrix = (t.number(a).conjugate() if operation == "C" else t.number(a)).value
    is_transposed = (operation != "N") == left
    sides = t.number(b).value if left else transposed(t, t.number(b).value)
    out = t.copy_of(sides)

    def solve(batch: Sequence[Index]) -> None:
        _substitute(t, matrix, out, batch, lower != is_transposed, unit, is_transposed)

    t.for_each(a.dims[:-2], solve)
    return t.tensor(t.term(t.load(out) if left else transposed(t, t.load(out))), b.type)


def _substitute(
    t: Translator,
    matrix: Value,
    out: Value,
    batch: Sequence[Index],
    lower: bool,
    unit: bool,
    is_transposed: bool,
) -> None:
    """Solves in place, for a matrix that is `lower` or not once it is transposed."""
    n, width = dims_of(out)[-2:]

    def coefficients(row: Index, column: Index, shape: Sequence[Index]) -> Term:
        at = (column, row) if is_transposed else (row, column)
        return t.term(t.reindex(matrix, (*batch, *at), shape))

    def rows(first: Index, count: Index) -> tuple[Value, Index, Sequence[Index]]:
        shape = count, width
        other, column = algebra.dims(shape)
        return t.view(out, (*batch, first + other, column), shape), first + other, shape

    def step(k: Index) -> None:
        row = k if lower else n - 1 - k
        own = t.view(out, (*batch, row, *algebra.dims((width,))), (width,))
        x = t.term(t.load(own))
        # One vector is solved for by whichever form walks the matrix along its rows.
        looks_ahead = is_transposed and width == 1
        if not looks_ahead:
            solved, other, shape = rows(0 if lower else row + 1, k)
            terms = coefficients(row, other, shape) * t.term(t.load(solved))
            x -= t.term(t.reduce(terms.value, "add", [0], pairwise=False))
        t.store(own, (x if unit else x / coefficients(row, row, ())).value)
        if looks_ahead:
            rest, other, shape = rows(row + 1 if lower else 0, n - 1 - k)
            terms = coefficients(other, row, shape) * t.term(t.reindex(t.load(own), [0], ()))
            t.store(rest, (t.term(t.load(rest)) - terms).value)

    t.repeat(n, step)


@rule("triangular-solve", "left_side lower unit_diagonal transpose_a")
def triangular_solve(t: Translator, i: Instruction, a: Tensor, b: Tensor) -> Tensor:
    word = i.choice("transpose_a", "NO_TRANSPOSE TRANSPOSE ADJOINT", "NO_TRANSPOSE")
    left, lower, unit = map(i.flag, ("left_side", "lower", "unit_diagonal"))
    return solve_triangular(t, a, b, left, lower, unit, word[0].replace("A", "C"))


def lu_factor(t: Translator, a: Value) -> tuple[Value, Value]:
    """Both factors in one matrix, and the row that each was swapped with, as LAPACK has them."""
    *batch, m, n = dims_of(a)
    out, pivots = t.copy_of(a), t.new_array(np.dtype(np.int32), (*batch, min(m, n)))

    def factor(index: Sequence[Index]) -> None:
        matrix = t.view(out, (*index, *algebra.dims((m, n))), (m, n))

        def block(row: Index, column: Index, rows: Index, columns: Index) -> Value:
            down, across = algebra.dims((rows, columns))
            return t.view(matrix, (row + down, column + across), (rows, columns))

        def eliminate(k: Index, rows: Index, first: Index, columns: Index) -> None:
            """Takes multiples of row `k`, in these columns, from so many rows below it."""
            rest = block(k + 1, first, rows, columns)
            factors = block(k + 1, k, rows, 1), block(k, first, 1, columns)
            u, v = (t.term(t.broadcast(t.load(ref), rest.shape)) for ref in factors)
            t.store(rest, (t.term(t.load(rest)) - u * v).value)

        def panel(number: Index) -> None:
            start, end = number * _PANEL, (number + 1) * _PANEL
            t.repeat(_PANEL, lambda k: step(start + k, end))
            t.repeat(_PANEL - 1, lambda k: eliminate(start + k, _PANEL - 1 - k, end, n - end))
            rest = block(end, end, m - end, n - end)
            factors = block(end, start, m - end, _PANEL), block(start, end, _PANEL, n - end)
            t.store(rest, (t.term(t.load(rest)) - t.term(t.matmul(*map(t.load, factors)))).value)

        def step(k: Index, end: Index) -> None:
            candidates = t.term(t.load(t.line(block(k, k, m - k, 1), 1, 0)))
            sizes = abs(candidates.real)
            if a.dtype.kind == "c":
                sizes += abs(candidates.imag)
            best = k + t.assume(t.arg_reduce(sizes.value, "maximum", 0), 0, m - 1 - k)
            t.store(t.view(pivots, (*index, k), ()), t.from_index(best + 1, pivots.dtype))
            swapped = [t.line(matrix, 0, row) for row in (k, best)]
            for row, contents in zip(swapped, list(map(t.load, reversed(swapped))), strict=True):
                t.store(row, contents)
            pivot = t.term(t.load(t.view(matrix, (k, k), ())))
            below = block(k + 1, k, m - 1 - k, 1)
            t.store(below, (t.term(t.load(below)) / pivot.eq(0).where(1, pivot)).value)
            eliminate(k, m - 1 - k, k + 1, end - 1 - k)

        if panels := max(min(m, n) // _PANEL - 1, 0):
            t.repeat(panels, panel)
        t.repeat(min(m, n) - panels * _PANEL, lambda k: step(panels * _PANEL + k, n))

    if m and n:
        t.for_each(batch, factor)
    return t.load(out), t.load(pivots)
