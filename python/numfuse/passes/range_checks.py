"""Decides before a loop the checks that it would make on each trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.blocks import Block
from numfuse.hlo.ir import INT64, Module, Op, Value
from numfuse.passes.rewriter import Rewriter, contains
from numfuse.passes.spreading import Spreader

_MESSAGE = "a check fails on some trip of this loop"


def hoist_range_checks(module: Module) -> Module:
    """Tests all the trips at once, where that frees a counted loop of its checks.

    A condition that is linear in the counter is tested on the first and the last trip. One on the
    elements of an array that the loop only reads becomes a reduction.
    If the new check fails, the call runs in Python, which makes the earlier writes and raises the
    error.
    """
    if contains(module, "loop") and contains(module, "check"):
        return _Hoister(module).run()
    return module


class _Always(NamedTuple):
    """`build()` emits whether a condition holds on every trip, of a loop that has some."""

    build: Callable[[], Value]
    varies: bool


class _Hoister(Rewriter):
    def loop(
        self, body: Block, initial: Sequence[Value], proceed: Value, updated: Sequence[Value]
    ) -> tuple[Value, ...]:
        if body.count is not None and folding.constant_of(proceed):
            location = self.location
            for checks, always in self._decidable(body).items():
                body.ops = [op for op in body.ops if op not in checks]
                self.location = checks[0].location
                idle = self.elementwise("less_equal", self.index(body.count), self.index(0))
                self.check(self.elementwise("bit_or", idle, always.build()), None, _MESSAGE)
            self.location = location
        return super().loop(body, initial, proceed, updated)

    def _decidable(self, body: Block) -> dict[tuple[Op, ...], _Always]:
        """The checks to hoist. There are none if another that varies would stay."""
        local = {*body.params, *(x for op in body.ops for x in op.results)}
        varying = set(body.params)
        found: dict[tuple[Op, ...], _Always] = {}
        spreader, may_spread = Spreader(self, body, local), True
        spread: list[Op] = []  # These come last, and share one pass over the data.
        for op in body.ops:
            if any("check" in region.opcodes for region in op.regions):
                return {}
            varies = not varying.isdisjoint(op.uses)
            if op.opcode != "check":
                varying.update(op.results if varies else ())
            elif always := self._always(op.operands[0], True, body, local):
                found[op,] = always
            elif not varies:
                may_spread = False  # This check stays, and the loads after it may rely on it.
            elif may_spread and spreader.accepts(op.operands[0]):
                spread.append(op)
            elif may_spread and (build := spreader.of_whole_array(op.operands[0])):
                found[op,] = _Always(build, True)
            else:
                return {}
        if conditions := [op.operands[0] for op in spread]:
            found[*spread,] = _Always(lambda: spreader.on_every_trip(conditions), True)
        # Invariant checks alone are left to `hoist_invariants`, which keeps their errors.
        worthwhile = any(x.varies or ops[0].attrs["error"] is None for ops, x in found.items())
        return found if worthwhile else {}

    def _always(self, x: Value, truth: bool, body: Block, local: set[Value]) -> _Always | None:
        """Whether the scalar `x` is `truth` on every trip."""
        if x not in local or x.op is None:
            return None if x in local else _Always(lambda: self._is(x, truth), False)
        if x.opcode == "bit_not":
            return self._always(x.op.operands[0], not truth, body, local)
        if x.opcode in ("bit_and", "bit_or"):
            a, b = (self._always(y, truth, body, local) for y in x.op.operands)
            both = truth == (x.opcode == "bit_and")
            if a is None or b is None or (not both and a.varies and b.varies):
                return None
            name = "bit_and" if both else "bit_or"
            return _Always(
                lambda: self.elementwise(name, a.build(), b.build()), a.varies or b.varies
            )
        if x.opcode in ("less", "less_equal") and x.op.operands[0].dtype == INT64:
            return self._at_both_ends(x.op, truth, body, local)
        return None

    def _at_both_ends(
        self, test: Op, truth: bool, body: Block, local: set[Value]
    ) -> _Always | None:
        assert body.count is not None
        trip, last = body.params[0].symbol, algebra.last_iteration(body.count)
        sides = [_offset_and_index(x, local) for x in test.operands]
        symbols = {symbol for _, e in sides for symbol in algebra.symbols(e)}
        if any(symbol.source.value in local for symbol in symbols - {trip}):
            return None
        if any(algebra.split_linear(e, trip) is None for _, e in sides):
            return None

        def at(end: Index) -> Value:
            operands, result = [], self.constant(True)
            for offset, e in sides:
                x = self.index(algebra.substitute(e, {trip: end}))
                if offset:
                    wraps = self.elementwise("add_overflows", offset, x)
                    result = self.elementwise("bit_and", result, self._is(wraps, False))
                    x = self.elementwise("add", offset, x)
                operands.append(x)
            holds = self._is(self.elementwise(test.opcode, *operands), truth)
            return self.elementwise("bit_and", result, holds)

        return _Always(lambda: self.elementwise("bit_and", at(0), at(last)), trip in symbols)

    def _is(self, x: Value, truth: bool) -> Value:
        return x if truth else self.elementwise("bit_not", x)


def _offset_and_index(x: Value, local: set[Value]) -> tuple[Value | None, Index]:
    """`x` as an expression, plus an outside value if adding that might overflow."""
    if x in local and x.op and x.opcode == "add":
        for offset, rest in (x.op.operands, x.op.operands[::-1]):
            if offset not in local:
                return offset, folding.index_of(rest)
    return None, folding.index_of(x)
