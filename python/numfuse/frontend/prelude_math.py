"""More of the prelude: functions of `math` and `cmath`, and methods of `int`, that branch or loop.

These are never run. They follow CPython's algorithms, and leave it the special values.
"""

from __future__ import annotations

import cmath
import math
import operator
from typing import Any

import numpy as np

from numfuse.frontend.prelude_hooks import changing_like, leave_to_python

_MAX_PARTIALS = 2100  # Doubles that do not overlap: at most one for each place that a bit can have.
_MAX_EXPONENT = 5000  # Takes any double out of range.


def _finite(x: Any) -> float:
    if not math.isfinite(x):
        leave_to_python("Python has its own rules for infinities and NaN")
    return float(x)


def fsum(iterable: Any, /) -> float:
    """Shewchuk's exact sum, rounded half to even."""
    partials, count, plain = np.empty(_MAX_PARTIALS), 0, 0.0
    for item in iterable:
        x, kept = float(item), 0
        plain += x
        for k in range(count):
            y = float(partials[k])
            x, y = (y, x) if abs(x) < abs(y) else (x, y)
            x, lost = x + y, y - (x + y - x)
            if lost:
                partials[kept] = lost
                kept += 1
        partials[kept] = _finite(x)
        count = kept + (x != 0)
    total = lost = 0.0
    while count and not lost:
        count -= 1
        y = float(partials[count])
        total, lost = total + y, y - (total + y - total)
    if count and (lost < 0) == (partials[count - 1] < 0) and total + 2 * lost - total == 2 * lost:
        total += 2 * lost
    return changing_like(total, plain)


def remainder(x: Any, y: Any, /) -> float:
    size, divisor = abs(_finite(x)), abs(_finite(y))
    below = math.fmod(size, divisor)
    above = divisor - below
    if below == above:
        below -= 2 * math.fmod((size - below) / 2, divisor)
    rest = math.copysign(1, x) * (-above if below > above else below)
    return changing_like(rest, rest if x else float(x))


def frexp(x: Any, /) -> tuple[float, int]:
    mantissa, exponent = np.frexp(_finite(x))
    return float(mantissa), int(exponent)


def ldexp(x: Any, i: Any, /) -> float:
    if not isinstance(i, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    with np.errstate(all="ignore"):
        return _finite(np.ldexp(_finite(x), max(min(+i, _MAX_EXPONENT), -_MAX_EXPONENT)))


def modf(x: Any, /) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


def nextafter(x: Any, y: Any, /) -> float:
    with np.errstate(all="ignore"):
        return float(np.nextafter(float(x), float(y)))


def ulp(x: Any, /) -> float:
    size = abs(_finite(x))
    return _finite(nextafter(size, math.inf)) - size


def perm(n: Any, k: Any = None, /) -> int:
    total, taken = operator.index(n), operator.index(n if k is None else k)
    if total < 0 or taken < 0:
        raise ValueError("n and k must be non-negative integers")
    return math.prod(range(total - taken + 1, total + 1)) if taken <= total else 0


def complex_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = complex(a), complex(b)
    if not (cmath.isfinite(a) and cmath.isfinite(b)):
        leave_to_python("Python has its own rules for infinities and NaN")
    return bool(abs(a - b) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol)))


def bit_length(n: int, /) -> int:
    n, length = abs(n), 0
    while n:
        n >>= 1
        length += 1
    return length


def bit_count(n: int, /) -> int:
    return int(np.bitwise_count(np.int64(n)))


FUNCTIONS = {
    **{getattr(math, f.__name__): f for f in (fsum, remainder, frexp, ldexp, modf, perm)},
    math.nextafter: nextafter,
    math.ulp: ulp,
    cmath.isclose: complex_isclose,
}
