"""Folds what is known, shares equal ops, and forwards stored values to later loads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Module, Op, Value
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.passes.rewriter import Rewriter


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
        is_bare = all(region.opcodes <= {"constant"} for region in op.regions)
        if is_bare and not any(result.is_ref for result in op.results):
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
        written = {root(ref) for ref in written_refs(op)}
        # An array is not forwarded into a loop: it would be kept beside the memory that has it.
        for base, views in self.current.contents.items():
            scalars = {ref: x for ref, x in views.items() if not x.shape or folding.splat_of(x)}
            if scalars and not any(self.may_alias(base, other) for other in written):
                body.contents[base] = scalars
        merged = dict(zip(slots, self.copy_loop(op, slots, body), strict=True))
        return [merged.get(k, x) for k, x in enumerate(initial)]
