"""Numeric bounds on the elements of integer arrays, which settle many index checks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.ir import DType, Op, Value

Range: TypeAlias = tuple[int, int]  # Both ends are included.

_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "maximum": max,
    "minimum": min,
}
_PICKS = ("reindex", "gather", "compress", "convert", "bitcast")


@functools.cache
def limits(dtype: DType) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class Ranges:
    """Is shown the ops in order."""

    def __init__(self) -> None:
        self._known: dict[Value, Range] = {}

    def of(self, x: Value) -> Range:
        if x in self._known:
            return self._known[x]
        return next((algebra.interval(s.expr) for s in x.symbols), limits(x.dtype))

    def visit(self, op: Op) -> None:
        if len(op.results) == 1 and op.result.dtype.kind in "iu" and not op.result.is_ref:
            found = self._range(op, self.of)
            if found and found != limits(op.result.dtype):
                self._known[op.result] = found

    def decide(self, name: str, operands: Sequence[Value]) -> bool | None:
        """What a comparison or a test for overflow gives on every element, if that is known."""
        if len(operands) != 2 or operands[0].dtype.kind not in "iu":
            return None
        a, b = map(self.of, operands)
        if name in ("less", "less_equal"):
            gap = name == "less"
            return True if a[1] + gap <= b[0] else False if a[0] + gap > b[1] else None
        if name in ("equal", "not_equal") and (a[1] < b[0] or b[1] < a[0]):
            return name == "not_equal"
        if name.endswith("_overflows"):
            return False if never_overflows(name, operands[0].dtype, a, b) else None
        return None

    def _range(self, op: Op, of: Callable[[Value], Range]) -> Range | None:
        found = self._unwrapped(op, of)
        return found if found and _fits(found, op.result.dtype) else None

    def _unwrapped(self, op: Op, of: Callable[[Value], Range]) -> Range | None:
        name, xs = op.opcode, op.operands
        if name == "constant":
            table = op.attrs["value"]
            return (int(table.min()), int(table.max())) if table.size else None
        if name == "index":
            return algebra.interval(op.attrs["expr"])
        if not xs or xs[0].is_ref or any(x.dtype.kind not in "biu" for x in xs):
            return None
        if name.startswith("signal_"):
            return of(xs[1])
        if name in _PICKS:
            return of(xs[0])
        if name in _CORNERS:
            return _corners(name, of(xs[0]), of(xs[1]))
        if name == "select":
            return self._either(*xs)
        if name == "reduce" and op.attrs["combiner"] in ("maximum", "minimum"):
            low, high = of(xs[0])
            if len(xs) == 1 and all(
                algebra.nonnegative(xs[0].shape[k] - 1) for k in op.attrs["axes"]
            ):
                return low, high
            least, most = limits(op.result.dtype)
            return (least, high) if op.attrs["combiner"] == "maximum" else (low, most)
        return _of_bits(name, of(xs[0]), of(xs[-1]))

    def _either(self, condition: Value, yes: Value, no: Value) -> Range:
        """Each arm is taken only on its side of a comparison, as in `r + n if r < 0 else r`."""
        arms = [self.of(yes), self.of(no)]
        test = condition.op
        if test and test.opcode == "less" and test.operands[0].dtype == yes.dtype:
            x, pivot = test.operands
            (low, high), (least, most) = self.of(x), self.of(pivot)
            arms = [self._given(yes, x, (low, min(high, most - 1)))]
            arms.append(self._given(no, x, (max(low, least), high)))
        return min(arm[0] for arm in arms), max(arm[1] for arm in arms)

    def _given(self, y: Value, x: Value, narrow: Range) -> Range:
        if narrow[0] > narrow[1] or (y is not x and y.opcode not in _CORNERS):
            return self.of(y)
        if y is x or y.op is None:
            return narrow
        return self._range(y.op, lambda z: narrow if z is x else self.of(z)) or self.of(y)


def never_overflows(test: str, dtype: DType, a: Range, b: Range) -> bool:
    """Whether `add_overflows`, or one of its kin, is false for all operands in these ranges."""
    return _fits(_corners(test.removesuffix("_overflows"), a, b), dtype)


def _fits(found: Range, dtype: DType) -> bool:
    least, most = limits(dtype)
    return least <= found[0] and found[1] <= most


def _corners(name: str, a: Range, b: Range) -> Range:
    values = [_CORNERS[name](x, y) for x in a for y in b]
    return min(values), max(values)


def _of_bits(name: str, a: Range, b: Range) -> Range | None:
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
