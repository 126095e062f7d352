"""Numeric bounds on the elements of integer arrays, which settle many index checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numfuse.hlo import algebra
from numfuse.hlo.integer_ranges import CORNERS, Range, fits, limits, never_overflows, of_binary
from numfuse.hlo.ir import Op, Value

_PICKS = ("reindex", "gather", "compress", "convert", "bitcast")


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
        return found if found and fits(found, op.result.dtype) else None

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
        return of_binary(name, of(xs[0]), of(xs[-1]))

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
        if narrow[0] > narrow[1] or (y is not x and y.opcode not in CORNERS):
            return self.of(y)
        if y is x or y.op is None:
            return narrow
        return self._range(y.op, lambda z: narrow if z is x else self.of(z)) or self.of(y)
