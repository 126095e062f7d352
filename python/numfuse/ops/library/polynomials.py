"""Polynomials as arrays of coefficients, highest power first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo.algebra import Index
from numfuse.ops.array import Array
from numfuse.ops.conversion import asarray, result_type, tensor
from numfuse.ops.library.control import (
    leave_empty_to_numpy,
    require_all,
    unwrapped,
    without_warnings,
)
from numfuse.ops.library.decompositions import lstsq
from numfuse.ops.python_numbers import from_index, static_int
from numfuse.ops.registry import implements, implements_foreign, traced, xp
from numfuse.ops.sizes import equal_value, larger, require
from numfuse.ops.tracing import Either, Traced, Unsupported, builder
from numfuse.ops.values import fail

# Coefficients up to which Horner's rule is unrolled, and so fuses with its neighbours. An estimate.
_MAX_UNROLLED = 16
_MAX_SERIES = 64  # Coefficients of an orthogonal series, which is always unrolled.


def _coefficients(p: Any) -> Array:
    a = asarray(p)
    if a.ndim != 1:
        raise Unsupported("a polynomial compiles as a vector of coefficients")
    return a


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = _coefficients(p), asarray(x)
    (count,) = coefficients.sizes
    leave_empty_to_numpy(count)
    y = xp.zeros_like(points) * points + coefficients[0]
    if isinstance(count, int) and count <= _MAX_UNROLLED:
        for k in range(1, count):
            y = y * points + coefficients[k]
        return y
    total = asarray(y, result_type(points, coefficients))

    def step(k: Index) -> None:
        total[...] = total * points + coefficients[from_index(k + 1)]

    builder().repeat(count - 1, step)
    return unwrapped(total)


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    a, times = _coefficients(p), static_int(m)
    if times < 0:
        fail(ValueError("Order of derivative must be positive (see polyint)"))
    for _ in range(times):
        a = a[:-1] * xp.arange(a.size - 1, 0, -1)
    return a


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    points, heights, terms = asarray(x) + 0.0, asarray(y) + 0.0, static_int(deg) + 1
    weights = None if w is None else asarray(w) + 0.0
    if (
        terms < 1
        or points.ndim != 1
        or heights.ndim not in (1, 2)
        or (weights is not None and weights.ndim != 1)
    ):
        raise Unsupported("np.polyfit needs a vector of points, and a degree that is not negative")
    leave_empty_to_numpy(points.sizes[0])
    for other in (heights,) if weights is None else (heights, weights):
        require(equal_value(points.sizes[0], other.sizes[0]), TypeError, "the lengths differ")
    if rcond is None:
        rcond = points.size * tensor(np.finfo(points.dtype).eps)
    powers = xp.vander(points, terms)
    if weights is not None:
        powers *= weights[:, None]
        heights *= weights[:, None] if heights.ndim == 2 else weights
    lengths = xp.sqrt((powers * powers).sum(0))
    fit, _, rank, _ = lstsq(powers / lengths, heights, rcond)
    require_all(rank == terms, None, "NumPy warns that a fit is poorly conditioned")
    return (fit.T / lengths).T


@implements(np.polyint)
def polyint(p: Any, m: Any = 1) -> Any:
    a, times = _coefficients(p), static_int(m)
    if times < 0:
        fail(ValueError("Order of integral must be positive (see polyder)"))
    for _ in range(times):
        a = xp.concatenate([a / xp.arange(a.size, 0, -1), [0.0]])
    return a


def _define_sum(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def combined(a1: Any, a2: Any) -> Any:
        terms = [_coefficients(xp.atleast_1d(a)) for a in (a1, a2)]
        count = larger(*(a.sizes[0] for a in terms))
        padded = (xp.pad(a, (from_index(count - a.sizes[0]), 0)) for a in terms)
        return traced(ufunc)(*padded)


_define_sum(np.polyadd, np.add)
_define_sum(np.polysub, np.subtract)


def _without_leading_zeros(p: Any) -> Any:
    a = _coefficients(xp.atleast_1d(p))
    leave_empty_to_numpy(a.sizes[0])
    require_all(a[0] != 0, None, "a polynomial starts with a zero")
    return a


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return xp.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@implements_foreign("numpy.polynomial.polynomial", "polyval")
def polyval_from_lowest(x: Any, c: Any) -> Any:
    coefficients = _coefficients(c)
    if coefficients.dtype != np.float64 and coefficients.dtype.kind not in "iu":
        raise Unsupported("this polynomial compiles with float64 or integer coefficients")
    return polyval(coefficients[::-1].astype(np.float64), x)


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    zeros = xp.atleast_1d(seq_of_zeros)
    if zeros.ndim != 1:
        raise Unsupported("np.poly compiles for a vector of roots")
    leave_empty_to_numpy(zeros.sizes[0])
    terms = xp.zeros(zeros.size + 1, np.mintypecode(zeros.dtype.char))
    terms[0] = 1

    def multiply(k: Index) -> None:
        zero = zeros[from_index(k)].astype(terms.dtype)
        terms[1 : from_index(k + 2)] -= zero * terms[: from_index(k + 1)]

    with without_warnings():
        builder().repeat(zeros.sizes[0], multiply)
    if zeros.dtype.kind != "c":
        return terms
    # Real if the roots are the same as their conjugates, each as many times.
    counts = ((zeros[:, None] == others).sum(1) for others in (zeros, zeros.conj()))
    is_real = xp.all(xp.equal(*counts) & (zeros == zeros)).read()
    return Either(is_real, terms.real.copy, lambda: terms, "a polynomial is complex")


class Polynomial(Traced):
    """A `np.poly1d` that the function makes."""

    python_type = np.poly1d

    def __init__(self, coefficients: Array) -> None:
        self.c = self.coef = self.coeffs = self.coefficients = coefficients

    def _held(self) -> tuple[Any, ...]:
        return (self.c,)

    def __call__(self, val: Any) -> Any:
        return polyval(self.c, val)

    def deriv(self, m: Any = 1) -> Polynomial:
        return poly1d(polyder(self.c, m))

    def integ(self, m: Any = 1) -> Polynomial:
        return poly1d(polyint(self.c, m))


@implements(np.poly1d)
def poly1d(c_or_r: Any) -> Polynomial:
    return Polynomial(_without_leading_zeros(c_or_r)[:])


# Clenshaw's recurrence for each family: the next pair, and the value, as NumPy works them out.
_SERIES: dict[str, tuple[str, Callable[..., Any], Callable[..., Any]]] = {
    "chebval": (
        "chebyshev",
        lambda c, c0, c1, x, n: (c - c1, c0 + c1 * (2 * x)),
        lambda c0, c1, x: c0 + c1 * x,
    ),
    "hermval": (
        "hermite",
        lambda c, c0, c1, x, n: (c - c1 * (2 * (n - 1)), c0 + c1 * (x * 2)),
        lambda c0, c1, x: c0 + c1 * (x * 2),
    ),
    "hermeval": (
        "hermite_e",
        lambda c, c0, c1, x, n: (c - c1 * (n - 1), c0 + c1 * x),
        lambda c0, c1, x: c0 + c1 * x,
    ),
    "lagval": (
        "laguerre",
        lambda c, c0, c1, x, n: (c - (c1 * (n - 1)) / n, c0 + (c1 * ((2 * n - 1) - x)) / n),
        lambda c0, c1, x: c0 + c1 * (1 - x),
    ),
    "legval": (
        "legendre",
        lambda c, c0, c1, x, n: (c - c1 * ((n - 1) / n), c0 + c1 * x * ((2 * n - 1) / n)),
        lambda c0, c1, x: c0 + c1 * x,
    ),
}


def _define_series(name: str, module: str, step: Any, finish: Any) -> None:
    @implements_foreign(f"numpy.polynomial.{module}", name)
    def evaluate(x: Any, c: Any) -> Any:
        terms, points = _coefficients(c), tensor(x)
        count = static_int(terms.size)
        is_double = terms.dtype == np.float64 or terms.dtype.kind in "iu"
        if not is_double or not 0 < count <= _MAX_SERIES or points.dtype != np.float64:
            raise Unsupported(f"{name} compiles for float64, and up to {_MAX_SERIES} coefficients")
        terms = terms.astype(np.float64)
        c0, c1 = (terms[-2], terms[-1]) if count > 1 else (terms[0], 0)
        for n in range(count - 1, 1, -1):
            c0, c1 = step(terms[n - 2], c0, c1, points, n)
        return finish(c0, c1, points)


for _name, _series in _SERIES.items():
    _define_series(_name, *_series)
