"""The custom calls to LAPACK that JAX emits for the CPU. A status is 0 or, for a failure, 1."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import dims_of
from numfuse.xla_import.errors import require
from numfuse.xla_import.rules import linalg
from numfuse.xla_import.rules.custom_calls import target
from numfuse.xla_import.rules.rearranging import Padding, padded
from numfuse.xla_import.shapes import S32, TYPES, ArrayShape, ElementType, leaves
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_shape, shape_of

_PREFIXES = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}


def _routine(real: str, complex: str = "") -> Callable[[Callable[..., Any]], None]:
    def register(f: Callable[..., Any]) -> None:
        for name, prefix in _PREFIXES.items():
            routine = complex if complex and name[0] == "c" else real
            target(f"lapack_{prefix}{routine}_ffi", TYPES[name])(f)

    return register


def _option(i: Instruction, name: str, letters: str) -> str:
    """JAX writes a letter as its code."""
    found = re.search(rf"\b{name}\s*+=\s*+([0-9]{{1,3}})\b", i.text("backend_config"))
    if not found or chr(int(found[1])) not in letters:
        raise i.bad(
            "backend_config", f"such that {name} is the code of one of {', '.join(letters)}"
        )
    return chr(int(found[1]))


def _status(t: Translator, failed: Term, batch: Sequence[int]) -> Tensor:
    """For each matrix, whether any of its elements has failed."""
    anywhere = t.reduce(failed.value, "bit_or", range(len(batch), len(failed.value.shape)))
    return Tensor(S32, t.convert(anywhere, S32.carrier))


def _diagonal(t: Translator, x: Value) -> Term:
    dims = (*x.shape[:-2], min(dims_of(x)[-2:]))
    index = algebra.dims(dims)
    return t.term(t.reindex(x, (*index, index[-1]), dims))


def _outputs(
    t: Translator, name: str, a: Value, *shapes: tuple[ElementType, Sequence[int]]
) -> list[Tensor]:
    """The results of a gufunc on one matrix, given their types and their own axes."""
    refs = [t.copy_of(t.full(0, kind.carrier, (*dims_of(a)[:-2], *dims))) for kind, dims in shapes]
    linalg.run_gufunc(t, name, [t.in_memory(a), *refs], range(1, len(refs) + 1))
    return [Tensor(kind, t.load(ref)) for (kind, _), ref in zip(shapes, refs, strict=True)]


def _finite(t: Translator, a: Tensor) -> tuple[Value, Term]:
    """Iterations may never end on other numbers. Gives zeros for them, and where they were."""
    is_finite = t.term(a.value).is_finite()
    return is_finite.where(t.term(a.value), 0).value, ~is_finite


def _zeros(t: Translator, i: Instruction, k: int) -> Tensor:
    """A result that was not asked for."""
    shapes = leaves(i.shape)
    require(k < len(shapes) and shapes[k], f"it has at least {k + 1} results")
    return Tensor(shapes[k].type, t.full(0, shapes[k].type.carrier, shapes[k].dims))


def _either(t: Translator, a: Tensor, *failures: Term) -> Tensor:
    one, other = (t.term(_status(t, failed, a.dims[:-2]).value) for failed in failures)
    return Tensor(S32, (one | other).value)


@_routine("potrf")
def cholesky(t: Translator, i: Instruction, a: Tensor) -> Any:
    linalg.require_matrices(a)
    lower = _option(i, "uplo", "LU") == "L"
    factor = linalg.cholesky_factor(t, a.value, lower)
    both = linalg.in_triangle(t, a.dims, lower).where(t.term(factor), t.term(a.value))
    return a.holding(both.value), _status(t, _diagonal(t, factor).is_nan(), a.dims[:-2])


@_routine("trsm")
def triangular_solve(t: Translator, i: Instruction, a: Tensor, b: Tensor, *scale: Tensor) -> Any:
    left, lower = _option(i, "side", "LR") == "L", _option(i, "uplo", "LU") == "L"
    for alpha in scale:  # Older versions of JAX pass one.
        require_shape("the scale", shape_of(alpha), ArrayShape(b.type))
        b = t.tensor(t.number(b) * t.number(alpha), b.type)
    unit, operation = _option(i, "diag", "UN") == "U", _option(i, "trans_x", "NTC")
    return linalg.solve_triangular(t, a, b, left, lower, unit, operation)


@_routine("getrf")
def lu(t: Translator, i: Instruction, a: Tensor) -> Any:
    linalg.require_matrices(a, square=False)
    factors, pivots = linalg.lu_factor(t, a.value)
    status = _status(t, _diagonal(t, factors).eq(0), a.dims[:-2])
    return a.holding(factors), Tensor(S32, pivots), status


@_routine("syevd", "heevd")
def eigh(t: Translator, i: Instruction, a: Tensor) -> Any:
    linalg.require_matrices(a)
    side, values = {"L": "lo", "U": "up"}[_option(i, "uplo", "LU")], (a.type.part, a.dims[-1:])
    if _option(i, "mode", "VN") == "V":
        w, v = _outputs(t, f"eigh_{side}", a.value, values, (a.type, a.dims[-2:]))
    else:
        (w,), v = _outputs(t, f"eigvalsh_{side}", a.value, values), a
    return v, w, _status(t, t.number(w).is_nan(), a.dims[:-2])


@_routine("gesdd")
def svd(t: Translator, i: Instruction, a: Tensor) -> Any:
    linalg.require_matrices(a, square=False)
    (m, n), mode = a.dims[-2:], _option(i, "mode", "ASN")
    (matrix, is_odd), values = _finite(t, a), (a.type.part, [min(m, n)])
    if mode == "N":
        (s,), u, v = _outputs(t, "svd", matrix, values), _zeros(t, i, 2), _zeros(t, i, 3)
    else:
        left, right = ((m, m), (n, n)) if mode == "A" else ((m, min(m, n)), (min(m, n), n))
        name = "svd_f" if mode == "A" else "svd_s"
        u, s, v = _outputs(t, name, matrix, (a.type, left), values, (a.type, right))
    return a, s, u, v, _either(t, a, is_odd, t.number(s).is_nan())


@_routine("geev")
def eig(t: Translator, i: Instruction, a: Tensor) -> Any:
    linalg.require_matrices(a)
    require(_option(i, "compute_left", "VN") == "N", "left eigenvectors are not supported")
    kind, wide, is_real = TYPES[f"c{2 * a.type.part.bits}"], TYPES["c128"], a.type.kind == "f"
    matrix, is_odd = _finite(t, a)
    matrix = _doubled(t, matrix)
    if _option(i, "compute_right", "VN") == "V":
        w, v = _outputs(t, "eig", matrix, (wide, a.dims[-1:]), (wide, a.dims[-2:]))
        v = t.tensor(t.number(v), kind)
    else:
        (w,), v = _outputs(t, "eigvals", matrix, (wide, a.dims[-1:])), _zeros(t, i, 2 + is_real)
    values = t.number(w)
    parts = [t.tensor(x, a.type) for x in ((values.real, values.imag) if is_real else (values,))]
    return *parts, _zeros(t, i, 1 + is_real), v, _either(t, a, is_odd, values.is_nan())


def _doubled(t: Translator, x: Value) -> Value:
    """NumPy has the loops of `eig` and QR in double precision alone."""
    return t.convert(x, np.result_type(x.dtype, np.float64))


@_routine("geqrf")
def qr(t: Translator, i: Instruction, a: Tensor) -> Any:
    linalg.require_matrices(a, square=False)
    packed = t.copy_of(_doubled(t, a.value))
    scales = t.new_array(packed.dtype, (*a.dims[:-2], min(a.dims[-2:])))
    linalg.run_gufunc(t, "qr_r_raw", [packed, scales], [0, 1])
    return tuple(t.tensor(t.term(t.load(ref)), a.type) for ref in (packed, scales))


@_routine("orgqr", "ungqr")
def householder_product(t: Translator, i: Instruction, a: Tensor, scales: Tensor) -> Any:
    linalg.require_matrices(a, square=False)
    count = scales.dims[-1] if scales.dims else 0
    require_shape("the scales", shape_of(scales), ArrayShape(a.type, (*a.dims[:-2], count)))
    require(count <= a.dims[-1] <= a.dims[-2], f"{a} does not hold {count} reflections")
    paddings = [*[Padding()] * (a.rank - 2), Padding(0, a.dims[-1] - count)]
    every = padded(t, scales.value, t.constant(0, a.type.carrier), paddings)
    inputs = [t.copy_of(_doubled(t, x)) for x in (a.value, every)]
    out = t.new_array(inputs[0].dtype, a.dims)
    linalg.run_gufunc(t, "qr_reduced", [*inputs, out], [2])
    return t.tensor(t.term(t.load(out)), a.type)


@_routine("gtsv")
def tridiagonal_solve(
    t: Translator, i: Instruction, below: Tensor, middle: Tensor, above: Tensor, b: Tensor
) -> Any:
    """Eliminates with row exchanges. The three diagonals come back as they were."""
    linalg.require_matrices(b, square=False)
    for x in below, middle, above:
        require_shape("a diagonal", shape_of(x), ArrayShape(b.type, b.dims[:-1]))
    *batch, n, width = b.dims
    zero = t.constant(0, b.type.carrier)
    # Each row holds three coefficients from the diagonal on, and then its right-hand sides.
    table = t.copy_of(t.broadcast(zero, (*batch, n + 2, 3 + width)))

    def solve(index: Sequence[Index]) -> None:
        def cells(row: Index, first: int, count: int) -> Value:
            return t.view(table, (*index, row, first + algebra.dims((count,))[0]), (count,))

        def cell(row: Index, column: int) -> Term:
            return t.term(t.load(t.view(table, (*index, row, column), ())))

        def fill(row: Index, diagonals: Sequence[Tensor]) -> None:
            for k, x in enumerate(diagonals):
                t.store(cells(row, k, 1), t.reindex(x.value, (*index, row), ()))
            sides = t.reindex(b.value, (*index, row, *algebra.dims((width,))), (width,))
            t.store(cells(row, 3, width), sides)

        def eliminate(k: Index) -> None:
            fill(k + 1, (below, middle, above))
            stays = abs(cell(k + 1, 0)) <= abs(cell(k, 0))
            old, new = (t.term(t.load(cells(row, 0, 3 + width))) for row in (k, k + 1))
            pivot, other = stays.where(old, new), stays.where(new, old)
            heads = [t.term(t.reindex(x.value, [0], ())) for x in (other, pivot)]
            t.store(cells(k + 1, 0, 3 + width), (other - heads[0] / heads[1] * pivot).value)
            t.store(cells(k, 0, 3 + width), pivot.value)
            t.store(cells(k + 1, 0, 2), t.load(cells(k + 1, 1, 2)))
            t.store(cells(k + 1, 2, 1), zero)

        def substitute(trip: Index) -> None:
            k = n - 1 - trip
            x, y, z = (t.term(t.load(cells(k + step, 3, width))) for step in range(3))
            t.store(cells(k, 3, width), ((x - cell(k, 1) * y - cell(k, 2) * z) / cell(k, 0)).value)

        fill(0, (middle, above))
        t.repeat(n - 1, eliminate)
        t.repeat(n, substitute)

    if n:
        t.for_each(batch, solve)
    *rows, column = algebra.dims(b.dims)
    solution = t.reindex(t.load(table), (*rows, column + 3), b.dims)
    pivots = t.term(t.reindex(t.load(table), (*algebra.dims(b.dims[:-1]), 0), b.dims[:-1]))
    return below, middle, above, b.holding(solution), _status(t, pivots.eq(0), batch)
