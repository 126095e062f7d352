"""Linear systems, inverses, determinants and Cholesky factors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array
from numfuse.ops.conversion import asarray
from numfuse.ops.library import lapack, matrix_gradients
from numfuse.ops.library.routines import in_memory, private
from numfuse.ops.library.tiny_matrices import Elimination, Reader, inline_else, is_tiny
from numfuse.ops.python_numbers import static_int
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import broadcast_map, broadcast_shapes, require_equal
from numfuse.ops.tracing import builder
from numfuse.ops.values import FLOAT64, cast, fail, prim

SINGULAR = "Singular matrix"


def _computed(
    name: str,
    inputs: list[Array],
    core: Shape,
    inline: Callable[..., Value],
    failure: str | None,
    gradient: Callable[..., Any],
) -> Any:
    """The one output of a gufunc, for which `inline` stands in when the matrices are tiny."""
    working, result_dtype = lapack.dtypes_of(*inputs)

    def library() -> Array:
        result = lapack.output(working, core, inputs[0])
        lapack.run(name, [in_memory(x, working) for x in inputs], [result], failure)
        return result

    if not is_tiny(working, inputs[0].sizes[-1], *core):
        return matrix_gradients.attached(
            gradient, lapack.narrowed(library(), result_dtype), *inputs
        )
    result = lapack.output(working, core, inputs[0])
    inline_else(inputs, result, inline, library)
    return matrix_gradients.attached(gradient, lapack.narrowed(result, result_dtype), *inputs)


def _solve_inline(n: Any, columns: Any, a: Reader, b: Reader, result: Array) -> Value:
    work = Elimination(n, columns, a)
    work.solve(b)

    def store(i: Index, j: Index) -> None:
        result.viewed((i, j)[: result.ndim], ()).write(work.a[i, n + j])

    work.grid(n, 0, columns, store)
    return work.plain


def _stretched(a: Array, batch: Shape, core: Shape) -> Array:
    shape = (*batch, *core)
    outer = broadcast_map(a.sizes[: a.ndim - len(core)], batch)
    return a.viewed((*outer, *algebra.dims(shape)[len(batch) :]), shape)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = lapack.square_matrices(a), asarray(b)
    lapack.dtypes_of(a, b)
    if not b.ndim:
        fail(ValueError("solve: the right side does not have enough dimensions"))
    is_vector = b.ndim == 1
    message = "solve: the matrix has {} rows but the right side has {}"
    n = require_equal(a.sizes[-1], b.sizes[0 if is_vector else -2], message)
    core = (n,) if is_vector else (n, b.sizes[-1])
    batch = broadcast_shapes(a.sizes[:-2], b.sizes[:-2])
    inputs = [_stretched(a, batch, (n, n)), _stretched(b, batch, core)]

    def inline(matrix: Reader, right: Reader, result: Array) -> Value:
        if is_vector:
            return _solve_inline(n, 1, matrix, lambda i, j: right(i), result)
        return _solve_inline(n, core[-1], matrix, right, result)

    name = "solve1" if is_vector else "solve"
    return _computed(name, inputs, core, inline, SINGULAR, matrix_gradients.solve)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    a = lapack.square_matrices(a)
    n = a.sizes[-1]

    def identity(i: Index, j: Index) -> Value:
        return cast(prim.equal(builder().index(i), builder().index(j)), FLOAT64)

    def inline(matrix: Reader, result: Array) -> Value:
        return _solve_inline(n, n, matrix, identity, result)

    return _computed("inv", [a], (n, n), inline, SINGULAR, matrix_gradients.inv)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    a = lapack.square_matrices(a)

    def inline(matrix: Reader, result: Array) -> Value:
        work = Elimination(a.shape[-1], 0, matrix)
        result.write(work.triangulate())
        return work.plain

    return _computed("det", [a], (), inline, None, matrix_gradients.det)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    a = lapack.square_matrices(a)
    working, result = lapack.dtypes_of(a)
    outputs = [lapack.output(dtype, (), a) for dtype in (working, FLOAT64)]
    lapack.run("slogdet", [in_memory(a, working)], outputs)
    kind = private("numpy.linalg._linalg", "SlogdetResult")
    narrowed = [lapack.narrowed(x, result) for x in outputs]
    return kind(*matrix_gradients.attached(matrix_gradients.slogdet, narrowed, a))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    a = lapack.square_matrices(a)
    n = a.shape[-1]
    way = -1 if upper else 1

    def inline(matrix: Reader, result: Array) -> Value:
        work = Elimination(n, 0, lambda *place: matrix(*place[::way]))
        work.cholesky()
        work.grid(n, 0, n, lambda i, j: result.viewed((i, j)[::way], ()).write(work.a[i, j]))
        return work.plain

    name = "cholesky_up" if upper else "cholesky_lo"
    gradient = functools.partial(matrix_gradients.cholesky, bool(upper))
    return _computed(name, [a], a.sizes[-2:], inline, "Matrix is not positive definite", gradient)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a, exponent = asarray(a), static_int(n)
    lapack.square_matrices(a)
    if exponent == 0:
        result = xp.empty_like(a)
        result[...] = xp.eye(a.shape[-1], dtype=a.dtype)
        return result
    square, product = inv(a) if exponent < 0 else a, None
    if abs(exponent) == 3:
        return square @ square @ square
    for place, bit in enumerate(reversed(f"{abs(exponent):b}")):
        square = square @ square if place else square
        if bit == "1":
            product = square if product is None else product @ square
    return product
