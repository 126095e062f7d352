"""Sorts many short lines at once, by a fixed series of exchanges that runs in vector lanes."""

from __future__ import annotations

from collections.abc import Iterator

from numfuse.hlo import algebra
from numfuse.hlo.ir import Value
from numfuse.ops.tracing import builder
from numfuse.ops.values import prim

# The longest line, which is a 5 by 5 window, and the fewest lines that repay compiling exchanges.
_MAX_LENGTH, _MIN_LINES = 25, 256


def suits(x: Value) -> bool:
    *lines, length = x.shape
    is_short = isinstance(length, int) and length <= _MAX_LENGTH
    return is_short and algebra.interval(algebra.product(lines))[1] >= _MIN_LINES


def ranked(x: Value) -> list[Value]:
    """For each rank along the last axis, its elements. A NaN fills its whole line."""
    *lines, length = x.shape
    assert isinstance(length, int)
    ranks = [builder().reindex(x, (*algebra.dims(lines), k), tuple(lines)) for k in range(length)]
    for low, high in _exchanges(length):
        a, b = ranks[low], ranks[high]
        ranks[low], ranks[high] = prim.minimum(a, b), prim.maximum(a, b)
    return ranks


def _exchanges(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for run in (1 << k for k in range((n - 1).bit_length())):
        for gap in (run >> k for k in range(run.bit_length())):
            for start in range(gap % run, n - gap, 2 * gap):
                for low in range(start, min(start + gap, n - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
