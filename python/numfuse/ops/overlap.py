"""The one overlap that NumPy does not resolve with a copy: a vector moved to another step size.

In `a[::2] = a[:n]` it walks in place, and so may read elements that it has already overwritten.
"""

from __future__ import annotations

from typing import Any

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import root, root_and_map
from numfuse.ops.array import Array
from numfuse.ops.sizes import any_of, at_most_value, equal_value
from numfuse.ops.values import prim, run_in_python_unless


def leave_uncopied_overlap_to_numpy(target: Array, source: Any) -> None:
    if not (isinstance(source, Array) and source.ndim == target.ndim == 1):
        return
    n = target.sizes[0]
    if root(source.ref) is not root(target.ref) or 1 in (n, source.sizes[0]):
        return
    lines = list(zip(_lines(target), _lines(source), strict=True))
    steps = [(into[0], out_of[0]) for into, out_of in lines]
    if all(a == b for a, b in steps) or not all(_go_together(a, b) for a, b in steps):
        return
    reasons = [at_most_value(n, 1)]
    for (step, start), (source_step, source_start) in lines:
        if step == 0:
            reasons.append(prim.bit_not(equal_value(start, source_start)))
            continue
        low, high = _extent(step, start, n)
        source_low, source_high = _extent(source_step, source_start, n)
        # NumPy goes backwards if the source starts lower, which is right for a shorter step.
        if algebra.nonnegative(step * step - source_step * source_step - 1):
            reasons += at_most_value(source_low + 1, low), at_most_value(high + 1, source_low)
        else:
            reasons += at_most_value(low, source_low), at_most_value(source_high + 1, low)
    run_in_python_unless(any_of(*reasons), "NumPy does not copy this overlapping source")


def _go_together(a: Index, b: Index) -> bool:
    return isinstance(a, int) and isinstance(b, int) and (a == b == 0 or a * b > 0)


def _lines(vector: Array) -> list[tuple[Index, Index]]:
    """The step and the start along each axis of the underlying array."""
    index_map = root_and_map(vector.ref)[1]
    first, second = (algebra.apply_map(index_map, (k,)) for k in (0, 1))
    return [(b - a, a) for a, b in zip(first, second, strict=True)]


def _extent(step: Index, start: Index, n: Index) -> tuple[Index, Index]:
    end = start + (n - 1) * step
    return (start, end) if algebra.nonnegative(step) else (end, start)
