"""sin, cos and tan, from `abs(x) = n pi / 2 + r` with `abs(r)` up to about pi / 4."""

from __future__ import annotations

import math
from typing import NamedTuple

from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math import coefficients
from numfuse.backends.vector_math.conditions import (
    mask_of,
)
from numfuse.backends.vector_math.floats import (
    PI,
    bits_of,
    flip,
    fma,
    is_double,
    mad,
    polynomial,
    rounder,
    sign_of,
    to_bits,
    words,
)
from numfuse.backends.vector_math.sharing import shared
from numfuse.backends.vector_math.slow_path import patch

# The largest arguments, by the bits of the type, whose `r` stays where the polynomials were fitted.
_LIMIT = {32: 2.0**20, 64: 2.0**38}


class _Angle(NamedTuple):
    large: Value  # The lanes that were not reduced.
    quadrant: Value  # An integer whose low bits are those of `n`.
    r: Value
    r_error: Value | None  # What rounding took from `r`, if that was asked for.


def _reduce(x: Value, with_error: bool = False) -> _Angle:
    a = abs(x)
    large = a > _LIMIT[x.type.bits]
    a = large.select(0, a)
    shifted = mad(a, 2 / math.pi, rounder(x))
    n = shifted - rounder(x)
    first, second, third = words(x, PI / 2, 3)
    exact = fma(n, -first, a)
    if not with_error:
        return _Angle(large, to_bits(shifted), fma(n, -third, fma(n, -second, exact)), None)
    product = n * second
    r = exact - product
    error = ((exact - r) - product) - fma(n, third, fma(n, second, -product))
    return _Angle(large, to_bits(shifted), r, error)


def _bit_as_sign(i: Value, bit: int) -> Value:
    return (i << (i.type.bits - 1 - bit)) & bits_of(i, -0.0)


@shared
def _both(x: Value) -> tuple[Value, ...]:
    """The mask of the lanes that were not reduced, the quadrant, `sin(r)` and `cos(r)`."""
    large, quadrant, r, _ = _reduce(x)
    z = r * r
    sine = mad(r * z, polynomial(z, coefficients.SIN[r.type.bits]), r)
    cosine = mad(z, polynomial(z, coefficients.COS[r.type.bits]), 1)
    return mask_of(large, like=x), quadrant, sine, cosine


def sin(x: Value) -> Value:
    large, quadrant, sine, cosine = _both(x)
    size = (_bit_as_sign(quadrant, 0) < 0).select(cosine, sine)
    return patch("sin", [x], flip(size, _bit_as_sign(quadrant, 1) ^ sign_of(x)), large < 0)


def cos(x: Value) -> Value:
    large, quadrant, sine, cosine = _both(x)
    size = (_bit_as_sign(quadrant, 0) < 0).select(sine, cosine)
    return patch("cos", [x], flip(size, _bit_as_sign(quadrant + 1, 1)), large < 0)


def tan(x: Value) -> Value:
    """`tan(r)` in even quadrants and `-1 / tan(r)` in odd ones."""
    large, quadrant, r, r_error = _reduce(x, with_error=is_double(x))
    odd = _bit_as_sign(quadrant, 0) < 0
    z = r * r
    tail = (r * z) * polynomial(z, coefficients.TAN[x.type.bits])
    if r_error:
        tail = tail + fma(r_error, z, r_error)
    t = r + tail
    q = -1 / odd.select(t, 1)
    if r_error:  # One Newton step undoes the rounding of `t`.
        q = fma(fma(q, (r - t) + tail, fma(q, t, 1)), q, q)
    return patch("tan", [x], flip(odd.select(q, t), sign_of(x)), large)
