"""Moves work that is the same on every trip out of its loop."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo import algebra
from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.blocks import EFFECTS, Block
from numfuse.hlo.ir import Module, Op, Value
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.passes.rewriter import Rewriter, contains, has_check

# These cost something even on scalars. Other scalar work is left for LLVM to move, since taking
# it out from between two loops could keep them from being interchanged.
_COSTLY = frozenset({"check", "ufunc", "reduce", "arg_reduce", "matmul", "compress", "expand"})
_MESSAGE = "a check fails in the first trip of this loop"


def hoist_invariants(module: Module) -> Module:
    """Hoists invariant checks, calls of ufuncs and arithmetic on arrays, with what they need.

    Nothing passes a check that stays. A check that passes an effect that the caller can see runs
    the call in Python if it fails. A loop that may have no trips is put in a branch, so that
    hoisted ops run only if it does.
    """
    return _Hoister(module).run() if contains(module, "loop") else module


class _Hoister(Rewriter):
    def loop(
        self, body: Block, initial: Sequence[Value], proceed: Value, updated: Sequence[Value]
    ) -> tuple[Value, ...]:
        invariants, late_checks = self._invariants(body)
        hoisted = _worthwhile(invariants)
        close = super().loop
        if not hoisted:
            return close(body, initial, proceed, updated)
        body.ops = [op for op in body.ops if op not in hoisted]

        def run() -> tuple[Value, ...]:
            for op in hoisted:
                if op in late_checks:
                    location, self.location = self.location, op.location
                    self.check(op.operands[0], None, _MESSAGE)
                    self.location = location
                else:
                    self.append(op, op.key)
            return close(body, initial, proceed, updated)

        if body.count is None or algebra.nonnegative(body.count - 1):
            return run()
        runs = self.elementwise("less", self.index(0), self.index(body.count))
        with self.inside(self.block()) as block:
            results = run()
        types = [result.declared for result in results]
        return self.cond(runs, [(block, results), (self.block(), initial)], types)

    def _invariants(self, body: Block) -> tuple[list[Op], set[Op]]:
        """The ops that can move, and the checks among them that follow a visible effect."""
        written = {root(ref) for op in body.ops for ref in written_refs(op)}
        varying = set(body.params)
        found: list[Op] = []
        late_checks: set[Op] = set()
        passed_effect = False
        for op in body.ops:
            if op.regions or not varying.isdisjoint(op.inputs):
                moves = False
            elif op.opcode == "load":
                moves = not any(self.may_alias(root(op.operands[0]), ref) for ref in written)
            elif op.opcode == "check":
                is_late = passed_effect and op.attrs["error"] is not None
                # Only at the start of a call does a restart need no copy of the arguments.
                moves = not is_late or self._follows_from_scalars(op)
                late_checks.update([op] if is_late else [])
            else:
                moves = op.opcode not in EFFECTS
            if moves:
                found.append(op)
            elif has_check(op):
                break
            else:
                varying.update(op.results)
                passed_effect = passed_effect or self.is_visible(op)
        return found, late_checks

    def _follows_from_scalars(self, check: Op) -> bool:
        """Whether its condition depends on nothing but the numbers that the function was given."""
        seen, pending = set(), [check.operands[0]]
        while pending:
            x = pending.pop()
            if x in seen or x in self.entry.params:
                continue
            if x.op is None or x.shape or x.op.regions or x.opcode in (*EFFECTS, "load"):
                return False
            seen.add(x)
            pending += x.op.inputs
        return True


def _worthwhile(invariants: Sequence[Op]) -> dict[Op, None]:
    """The costly ops and those that they need, in order."""
    # Arithmetic on indices alone, such as a mask of borders, is cheaper than reading its result.
    free: set[Value] = set()
    for op in invariants:
        if op.opcode not in _COSTLY and op.opcode not in ("load", "divide", "sqrt"):
            if all(x in free or not x.shape or x.opcode == "index" for x in op.operands):
                free.update(op.results)
    needed: set[Value] = set()
    chosen = []
    for op in reversed(invariants):
        computes = op.opcode in PRIMITIVES or op.opcode == "gather"
        is_costly = op.opcode in _COSTLY or (computes and op.result.shape and op.result not in free)
        if is_costly or not needed.isdisjoint(op.results):
            needed.update(op.inputs)
            chosen.append(op)
    return dict.fromkeys(reversed(chosen))
