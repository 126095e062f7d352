"""Folds what is known, shares equal ops, and forwards stored values to later loads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import INT64, Module, Op, Region, Value
from numfuse.hlo.primitives import PRIMITIVES, may_signal
from numfuse.passes.rewriter import Rewriter

# Scalar ops in an arm that cost less than a mispredicted jump. An estimate.
_MAX_SPECULATED = 12


def simplify(module: Module) -> Module:
    """Repeats what `Builder` does, with the whole module in view, and straightens control flow."""
    return _Simplifier(module).run()


class _Simplifier(Rewriter):
    remember = Builder.remember

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        match op.opcode:
            case "load":
                return [self.load(self.new(op.operands[0]))]
            case "store":
                self.store(*self.all_new(op.operands))
                return None
            case "cond":
                return self._cond(op)
            case "loop":
                return self._loop(op)
        return (
            self.rebuild(op) if op.opcode in PRIMITIVES or op.opcode == "check" else self.copy(op)
        )

    def _cond(self, op: Op) -> Sequence[Value] | None:
        condition = self.new(op.operands[0])
        if (known := folding.constant_of(condition)) is not None:
            return self.inline(op.regions[not known])
        if all(map(_may_speculate, op.regions)) and not any(result.is_ref for result in op.results):
            arms = zip(*map(self.inline, op.regions), strict=True)
            return [self.elementwise("select", condition, *pair) for pair in arms]
        pairs = list(zip(*(region.results for region in op.regions), strict=True))
        slots = [k for k, (x, y) in enumerate(pairs) if self.new(x) is not self.new(y)]
        merged = dict(zip(slots, self.copy_arms(op, slots), strict=True))
        return [merged.get(k) or self.new(x) for k, (x, _) in enumerate(pairs)]

    def _loop(self, op: Op) -> Sequence[Value] | None:
        (region,), initial = op.regions, self.all_new(op.operands)
        (_, *params), (proceed, *updated) = region.params, region.results
        count = self.translate(op.attrs["count"])
        if count is not None and algebra.nonnegative(-count):
            return initial
        stops = folding.constant_of(self.new(proceed)) is np.False_
        if count == 1 or (stops and (count is None or algebra.nonnegative(count - 1))):
            self.bind(region.params, [self.index(0), *initial])
            return self.inline(region)[1:]

        slots = []
        for k, param in enumerate(params):
            if updated[k] is param or self.new(updated[k]) is initial[k]:
                self.bind([param], [initial[k]])
            else:
                slots.append(k)
        body = self.open_loop(op, slots)
        steps = {k: step for k in slots if (step := _step(params[k], updated[k])) is not None}
        with self.inside(body):
            counters = [self._advance(initial[k], steps[k], body.params[0]) for k in steps]
        self.bind([params[k] for k in steps], counters)
        written = {root(ref) for ref in written_refs(op)}
        # An array is not forwarded into a loop: it would be kept beside the memory that has it.
        for base, views in self.current.contents.items():
            scalars = {ref: x for ref, x in views.items() if not x.shape or folding.splat_of(x)}
            if scalars and not any(self.may_alias(base, other) for other in written):
                body.contents[base] = scalars
        merged = dict(zip(slots, self.copy_loop(op, slots, body), strict=True))
        if count is not None and folding.constant_of(self.new(proceed)) is np.True_:
            for k, step in steps.items():
                merged[k] = self._advance(initial[k], step, self.index(algebra.maximum(count, 0)))
        return [merged.get(k, x) for k, x in enumerate(initial)]

    def _advance(self, start: Value, step: int, trips: Value) -> Value:
        return self.elementwise("add", start, self.elementwise("multiply", trips, self.index(step)))


def _may_speculate(arm: Region) -> bool:
    """Whether the arm is cheap and harmless enough to run even when it is not taken."""

    def is_harmless(op: Op) -> bool:
        if op.opcode in PRIMITIVES:
            return op.opcode not in ("quotient", "remainder") and not may_signal(op)
        return op.opcode in ("constant", "index")

    return len(arm.ops) <= _MAX_SPECULATED and all(
        is_harmless(op) and not op.result.shape for op in arm.ops
    )


def _step(param: Value, updated: Value) -> int | None:
    """The constant that each trip adds to a carried int64, if there is one."""
    if param.is_ref or param.dtype != INT64:
        return None
    total, x = 0, updated
    while x is not param:
        if x.op is None or x.opcode not in ("assume", "index", "add", "subtract"):
            return None
        terms = [folding.index_of(y) for y in x.op.operands or [x]]
        e = terms[0] - terms[1] if x.opcode == "subtract" else algebra.dot(terms, [1] * len(terms))
        symbols = algebra.symbols(e)
        if len(symbols) != 1 or symbols[0].source.kind != "value":
            return None
        if not isinstance(offset := e - symbols[0].expr, int):
            return None
        total, x = total + offset, symbols[0].source.value
    return total if algebra.INT64_MIN <= total <= algebra.INT64_MAX else None
