"""Decides before a loop the checks that are linear in its counter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.blocks import Block
from numfuse.hlo.ir import INT64, Module, Op, Value
from numfuse.passes.rewriter import Rewriter, contains

_MESSAGE = "a check fails on some trip of this loop"


def hoist_range_checks(module: Module) -> Module:
    """Tests the first and the last trip instead of each, where that frees a loop of its checks.

    The new check fails exactly if an old one would have. The call then runs in Python, which
    makes the earlier writes and raises the error.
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
            for check, always in self._decidable(body).items():
                body.ops.remove(check)
                self.location = check.location
                idle = self.elementwise("less_equal", self.index(body.count), self.index(0))
                self.check(self.elementwise("bit_or", idle, always.build()), None, _MESSAGE)
            self.location = location
        return super().loop(body, initial, proceed, updated)

    def _decidable(self, body: Block) -> dict[Op, _Always]:
        """The checks to hoist. There are none if another that varies would stay."""
        local = {*body.params, *(x for op in body.ops for x in op.results)}
        varying = set(body.params)
        found = {}
        for op in body.ops:
            if any("check" in region.opcodes for region in op.regions):
                return {}
            varies = not varying.isdisjoint(op.uses)
            if op.opcode != "check":
                varying.update(op.results if varies else ())
            elif always := self._always(op.operands[0], True, body, local):
                found[op] = always
            elif varies:
                return {}
        # Invariant checks alone are left to `hoist_invariants`, which keeps their errors.
        worthwhile = any(x.varies or op.attrs["error"] is None for op, x in found.items())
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
            sides = [folding.index_of(y) for y in x.op.operands]
            return self._at_both_ends(x.opcode, sides, truth, body, local)
        return None

    def _at_both_ends(
        self, name: str, sides: Sequence[Index], truth: bool, body: Block, local: set[Value]
    ) -> _Always | None:
        assert body.count is not None
        trip, last = body.params[0].symbol, algebra.last_iteration(body.count)
        symbols = {symbol for e in sides for symbol in algebra.symbols(e)}
        if any(symbol.source.value in local for symbol in symbols - {trip}):
            return None
        if algebra.split_linear(sides[0] - sides[1], trip) is None:
            return None

        def at(end: Index) -> Value:
            operands = (self.index(algebra.substitute(e, {trip: end})) for e in sides)
            return self._is(self.elementwise(name, *operands), truth)

        return _Always(lambda: self.elementwise("bit_and", at(0), at(last)), trip in symbols)

    def _is(self, x: Value, truth: bool) -> Value:
        return x if truth else self.elementwise("bit_not", x)
