"""Compares arrays: for the `check.*` calls of a module, and with a reference's results."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from numfuse.xla_import.errors import HloCheckError
from numfuse.xla_import.shapes import ElementType

Array = np.ndarray[Any, Any]
# `check.expect_close` allows so many units in the last place of an element or, since sums cancel,
# of the median magnitude of all the elements.
CLOSE_ULPS = 4
ALMOST_EQUAL = 1e-3
CHECKS = ("check.expect_eq", "check.eq", "check.expect_close", "check.expect_almost_eq")


def mismatch(
    actual: Array, expected: Array, kind: ElementType, absolute: float, relative: float
) -> str | None:
    """What differs by more than both bounds, in words. Only floats may differ; NaN equals NaN."""
    with np.errstate(all="ignore"):
        a, e = _widened(actual, kind), _widened(expected, kind)
        same = _equal(a.real, e.real) & _equal(a.imag, e.imag)
        if kind.kind in "fc":
            error = np.abs(a - e)
            same |= np.isfinite(error) & ((error <= absolute) | (error <= relative * np.abs(e)))
    if same.all():
        return None
    first = tuple(np.argwhere(~same)[0].tolist())
    where = f"{np.count_nonzero(~same)} of {same.size} elements differ, first at {list(first)}"
    return f"{where}: {actual[first]}, not {expected[first]}"


def _widened(x: Array, kind: ElementType) -> Array:
    return x.astype({"f": np.float64, "c": np.complex128}.get(kind.kind, kind.carrier))


def _equal(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | ((a != a) & (b != b)))


def typical_size(x: Array, kind: ElementType) -> float:
    """The median of the magnitudes that are finite and not zero."""
    with np.errstate(all="ignore"):
        sizes = np.abs(_widened(x, kind)).ravel()
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0


class Expectation(NamedTuple):
    """One `check.*` call."""

    target: str
    line: int
    type: ElementType

    def verify(self, actual: Array, expected: Array) -> None:
        absolute = relative = 0.0
        if self.target == "check.expect_almost_eq":
            absolute = relative = ALMOST_EQUAL
        elif self.target == "check.expect_close" and self.type.kind in "fc":
            info = self.type.part.finfo
            relative = CLOSE_ULPS * float(info.eps)
            # XLA flushes subnormal results of float32 and float64 to zero.
            floor = float(info.smallest_normal) * (relative if self.type.bits < 32 else 1)
            absolute = max(relative * typical_size(expected, self.type), floor)
        if difference := mismatch(actual, expected, self.type, absolute, relative):
            raise HloCheckError(f"{self.target} on line {self.line}: {difference}")
