"""Moves work that is the same on every trip out of its loop."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo import algebra
from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.blocks import EFFECTS, Block
from numfuse.hlo.ir import Module, Op, Value
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.passes.rewriter import Rewriter, contains

# These cost something even on scalars. Other scalar work is left for LLVM to move, since taking
# it out from between two loops could keep them from being interchanged.
_COSTLY = frozenset({"check", "ufunc", "reduce", "arg_reduce", "matmul", "compress", "expand"})


def hoist_invariants(module: Module) -> Module:
    """Hoists invariant checks, calls of ufuncs and arithmetic on arrays, with what they need.

    Nothing passes a check that stays, and no check passes an effect that the caller can see. A
    loop that may have no trips is put in a branch, so that hoisted ops run only if it does.
    """
    return _Hoister(module).run() if contains(module, "loop") else module


class _Hoister(Rewriter):
    def loop(
        self, body: Block, initial: Sequence[Value], proceed: Value, updated: Sequence[Value]
    ) -> tuple[Value, ...]:
        hoisted = _worthwhile(self._invariants(body))
        close = super().loop
        if not hoisted:
            return close(body, initial, proceed, updated)
        body.ops = [op for op in body.ops if op not in hoisted]

        def run() -> tuple[Value, ...]:
            for op in hoisted:
                self.append(op, op.key)
            return close(body, initial, proceed, updated)

        if body.count is None or algebra.nonnegative(body.count - 1):
            return run()
        runs = self.elementwise("less", self.index(0), self.index(body.count))
        with self.inside(self.block()) as block:
            results = run()
        types = [result.declared for result in results]
        return self.cond(runs, [(block, results), (self.block(), initial)], types)

    def _invariants(self, body: Block) -> list[Op]:
        written = {root(ref) for op in body.ops for ref in written_refs(op)}
        varying = set(body.params)
        found: list[Op] = []
        checks_may_move = True
        for op in body.ops:
            if op.regions or not varying.isdisjoint(op.inputs):
                moves = False
            elif op.opcode == "load":
                moves = not any(self.may_alias(root(op.operands[0]), ref) for ref in written)
            else:
                moves = checks_may_move if op.opcode == "check" else op.opcode not in EFFECTS
            if moves:
                found.append(op)
            elif op.opcode == "check" or any("check" in region.opcodes for region in op.regions):
                break
            else:
                varying.update(op.results)
                checks_may_move = checks_may_move and not self._is_visible(op)
        return found

    def _is_visible(self, op: Op) -> bool:
        """Whether the caller could tell, after an error, that `op` has run."""
        if op.regions:
            endless = op.opcode == "loop" and op.attrs["count"] is None
            return endless or any(self._is_visible(x) for region in op.regions for x in region.ops)
        if op.opcode == "call" and not op.attrs["routine"].stateless:
            return True
        sources = (self.aliasing.sources(self.origin(root(ref))) for ref in written_refs(op))
        return any(source.op is None for found in sources for source in found)


def _worthwhile(invariants: Sequence[Op]) -> dict[Op, None]:
    """The costly ops and those that they need, in order."""
    needed: set[Value] = set()
    chosen = []
    for op in reversed(invariants):
        computes = op.opcode in PRIMITIVES or op.opcode == "gather"
        if (
            op.opcode in _COSTLY
            or (computes and op.result.shape)
            or needed.intersection(op.results)
        ):
            needed.update(op.inputs)
            chosen.append(op)
    return dict.fromkeys(reversed(chosen))
