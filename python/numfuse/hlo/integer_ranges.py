"""What the ranges of integer operands say about a primitive's result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numfuse.hlo.ir import DType

Range: TypeAlias = tuple[int, int]  # Both ends are included.

CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "maximum": max,
    "minimum": min,
}


@functools.cache
def limits(dtype: DType) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def never_overflows(test: str, dtype: DType, a: Range, b: Range) -> bool:
    """Whether `add_overflows`, or one of its kin, is false for all operands in these ranges."""
    return fits(_corners(test.removesuffix("_overflows"), a, b), dtype)


def fits(found: Range, dtype: DType) -> bool:
    least, most = limits(dtype)
    return least <= found[0] and found[1] <= most


def _corners(name: str, a: Range, b: Range) -> Range:
    values = [CORNERS[name](x, y) for x in a for y in b]
    return min(values), max(values)


def of_binary(name: str, a: Range, b: Range) -> Range | None:
    """The range of a primitive's result before it wraps, if that is known."""
    if name in CORNERS:
        return _corners(name, a, b)
    if name == "bit_and" and max(a[0], b[0]) >= 0:
        return 0, min(x[1] for x in (a, b) if x[0] >= 0)
    if name in ("bit_or", "bit_xor") and min(a[0], b[0]) >= 0:
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    if name == "remainder" and b[0] > 0:
        return max(min(a[0], 0), 1 - b[1]), min(max(a[1], 0), b[1] - 1)
    if name == "quotient" and a[0] >= 0 and b[0] > 0:
        return a[0] // b[1], a[1] // b[0]
    if name == "shift_right" and b[0] == b[1] >= 0:
        return a[0] >> min(b[0], 64), a[1] >> min(b[0], 64)
    return None
