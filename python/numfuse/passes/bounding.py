"""Gives a count to a `while` loop whose condition limits a counter."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import MAX_SIZE, Module, Op
from numfuse.passes.facts import facts_if
from numfuse.passes.rewriter import Rewriter
from numfuse.passes.sampling import defined_in


def bound_loops(module: Module) -> Module:
    """In `while j >= 0 and a[j] > key: ...; j -= 1`, the body's indices then need no checks.

    The condition stays, and still ends the loop.
    """
    return _Bounder(module).run() if any(map(_may_gain, module.body.walk())) else module


def _may_gain(op: Op) -> bool:
    if op.opcode != "loop" or op.attrs["count"] is not None:
        return False
    return any(inner.attrs.get("error") is IndexError for inner in op.regions[0].walk())


def _counts(loop: Op) -> Iterator[Index]:
    """Numbers of trips after which the loop's condition is sure to have failed."""
    (body,), trip = loop.regions, loop.regions[0].params[0].symbol
    for fact in facts_if(body.results[0], True):
        if (
            (parts := algebra.split_linear(fact, trip))
            and isinstance(parts[0], int)
            and parts[0] < 0
        ):
            step, start = parts
            needed = {symbol.source.value for symbol in algebra.symbols(start)}
            is_small = max(map(abs, algebra.interval(start))) < MAX_SIZE
            if is_small and needed.isdisjoint(defined_in(body)):
                yield algebra.maximum(start // -step + 2, 1)


class _Bounder(Rewriter):
    def count_of(self, loop: Op) -> Index | None:
        if _may_gain(loop) and (counts := list(_counts(loop))):
            return functools.reduce(algebra.minimum, self.translate(tuple(counts)))
        return super().count_of(loop)
