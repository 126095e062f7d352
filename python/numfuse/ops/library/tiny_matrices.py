"""Inline elimination for small real matrices, where a call of LAPACK costs more than the work.

Each algorithm says whether its matrix was *plain*: finite, of moderate scale and far from singular.
LAPACK redoes the others, so that errors and special values are exactly its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.index_maps import fixing
from numfuse.hlo.ir import BOOL, DType, Value
from numfuse.ops.array import Array, allocate
from numfuse.ops.rearranging import picked
from numfuse.ops.tracing import builder
from numfuse.ops.values import FLOAT64, cast, prim

# Rows, and columns on the right, up to which inline code is used. An estimate.
MAX_INLINE = 8
# Rows up to which loops are unrolled: the code grows with the cube. An estimate.
MAX_UNROLLED = 4
# A pivot below this share of its column may be rounding noise, which LAPACK might round to zero.
_NOISE = 2.0**-26
# Products of `MAX_INLINE` pivots within this range neither overflow nor underflow.
_LEAST_PIVOT, _GREATEST_PIVOT = 1e-35, 1e35

Reader: TypeAlias = Callable[..., Value]


def is_tiny(dtype: DType, *sizes: Index) -> bool:
    return dtype == FLOAT64 and all(isinstance(n, int) and 0 < n <= MAX_INLINE for n in sizes)


def _quiet(name: str) -> Callable[..., Value]:
    return lambda *operands: getattr(prim, name)(*operands, quiet=True)


_subtract, _multiply, _divide, _sqrt = map(_quiet, ("subtract", "multiply", "divide", "sqrt"))


class _Cells:
    """A mutable table of scalars: SSA values where loops are unrolled, and memory where not."""

    def __init__(self, unrolled: bool, dtype: DType, *shape: int) -> None:
        self._values: dict[tuple[Index, ...], Value] = {}
        self._memory = None if unrolled else allocate(dtype, shape)

    def __getitem__(self, place: tuple[Index, ...]) -> Value:
        if self._memory is None:
            return self._values[place]
        return self._memory.viewed(place, ()).read()

    def __setitem__(self, place: tuple[Index, ...], x: Value) -> None:
        if self._memory is None:
            self._values[place] = x
        else:
            self._memory.viewed(place, ()).write(x)


class Elimination:
    """The work on one matrix of `n` rows, beside which there may be `extra` columns."""

    def __init__(self, n: int, extra: int, element: Reader) -> None:
        self.n, self.width, self._unrolled = n, n + extra, n <= MAX_UNROLLED
        self.a = _Cells(self._unrolled, FLOAT64, n, self.width)
        self._plain = _Cells(self._unrolled, BOOL)
        self._plain[()] = builder().constant(True)
        self._element = element

    @property
    def plain(self) -> Value:
        return self._plain[()]

    def each(self, start: Any, stop: Any, body: Callable[[Any], None]) -> None:
        if self._unrolled:
            for k in range(start, stop):
                body(k)
        else:
            builder().repeat(stop - start, lambda k: body(start + k))

    def grid(self, rows: int, start: int, stop: int, body: Callable[[Any, Any], None]) -> None:
        self.each(0, rows, lambda i: self.each(start, stop, lambda j: body(i, j)))

    def _along_row(self, start: Index, body: Callable[[Any], None]) -> None:
        """A rolled loop also covers the columns that are done with: a fixed length is quicker."""
        self.each(start if self._unrolled else 0, self.width, body)

    def _expect(self, condition: Value) -> None:
        self._plain[()] = prim.bit_and(self.plain, condition)

    def _expect_pivot(self, pivot: Value, scale: Value) -> None:
        self._expect(prim.less(prim.maximum(_multiply(scale, _NOISE), _LEAST_PIVOT), pivot))
        self._expect(prim.less(pivot, _GREATEST_PIVOT))

    def _reduce(self, i: Index, j: Index, x: Value, y: Value) -> None:
        self.a[i, j] = _subtract(self.a[i, j], _multiply(x, y))

    def triangulate(self) -> Value:
        """Gaussian elimination with partial pivoting. Gives the determinant."""
        a, n = self.a, self.n
        scales = _Cells(self._unrolled, FLOAT64, n)
        determinant = _Cells(self._unrolled, FLOAT64)
        determinant[()] = builder().constant(1.0)
        self.each(0, n, lambda j: scales.__setitem__((j,), builder().constant(0.0)))

        def load(i: Index, j: Index) -> None:
            a[i, j] = x = self._element(i, j)
            scales[j,] = prim.maximum(scales[j,], prim.abs(x))

        def raise_if_larger(k: Index, i: Index) -> None:
            larger = prim.less(prim.abs(a[k, k]), prim.abs(a[i, k]))
            determinant[()] = prim.select(larger, prim.negate(determinant[()]), determinant[()])

            def swap(j: Index) -> None:
                upper, lower = a[k, j], a[i, j]
                a[k, j] = prim.select(larger, lower, upper)
                a[i, j] = prim.select(larger, upper, lower)

            self._along_row(k, swap)

        def clear(k: Index, i: Index) -> None:
            factor = _divide(a[i, k], a[k, k])
            self._along_row(k + 1, lambda j: self._reduce(i, j, factor, a[k, j]))

        def column(k: Index) -> None:
            self.each(k + 1, n, lambda i: raise_if_larger(k, i))
            self._expect_pivot(prim.abs(a[k, k]), scales[k,])
            determinant[()] = _multiply(determinant[()], a[k, k])
            self.each(k + 1, n, lambda i: clear(k, i))

        self.grid(n, 0, n, load)
        self.each(0, n, column)
        return determinant[()]

    def solve(self, right_side: Reader) -> None:
        """Leaves the solution in the extra columns."""
        a, n = self.a, self.n

        def finish(k: Index, j: Index) -> None:
            a[k, j] = x = _divide(a[k, j], a[k, k])
            self._expect(prim.less(prim.abs(x), np.inf))
            self.each(0, k, lambda i: self._reduce(i, j, a[i, k], x))

        self.grid(n, n, self.width, lambda i, j: a.__setitem__((i, j), right_side(i, j - n)))
        self.triangulate()
        self.grid(n, n, self.width, lambda k, j: finish(n - 1 - k, j))

    def cholesky(self) -> None:
        """Leaves the lower factor, for which only the lower triangle is read."""
        a = self.a

        def load(i: Index, j: Index) -> None:
            a[i, j] = self._element(i, j)
            self.each(0, j, lambda k: self._reduce(i, j, a[i, k], a[j, k]))

        def below(i: Index, j: Index) -> None:
            load(i, j)
            a[i, j] = _divide(a[i, j], a[j, j])
            a[j, i] = builder().constant(0.0)

        def column(j: Index) -> None:
            load(j, j)
            self._expect_pivot(a[j, j], self._element(j, j))
            a[j, j] = _sqrt(a[j, j])
            self.each(j + 1, self.n, lambda i: below(i, j))

        self.each(0, self.n, column)


def reader(x: Value) -> Reader:
    """Gives the elements of `x` in double precision."""
    return lambda *place: cast(picked(x, dict(enumerate(place))), FLOAT64)


def inline_else(
    inputs: list[Array],
    result: Array,
    inline: Callable[..., Value],
    library: Callable[[], Array],
) -> None:
    """Fills `result` by `inline(*readers, part)` for each matrix, or else from `library()`.

    The inputs and the result start with the same batch axes, and the first input holds matrices.
    """
    b, batch = builder(), inputs[0].sizes[:-2]
    values = [x.read() for x in inputs]
    plain = allocate(BOOL, batch)

    def one(index: Shape) -> None:
        place = dict(enumerate(index))
        readers = [reader(picked(x, place)) for x in values]
        ok = inline(*readers, result.viewed(*fixing(result.sizes, place)))
        plain.viewed(*fixing(batch, place)).write(ok)

    b.for_each(batch, one)
    all_plain = b.reduce(plain.read(), "bit_and", range(len(batch))) if batch else plain.read()
    b.branch(prim.bit_not(all_plain), lambda: result.write(library().read()))
