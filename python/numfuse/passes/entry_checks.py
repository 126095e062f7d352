"""Moves checks to the start of the function, where they keep no loops from fusing."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.blocks import EFFECTS
from numfuse.hlo.ir import Module, Op, Value
from numfuse.hlo.primitives import is_harmless
from numfuse.passes.rewriter import Rewriter, has_check

_MESSAGE = "a check fails later in the call"


def advance_checks(module: Module) -> Module:
    """Advances the unconditional checks that depend only on the arguments as they came.

    One that passes a visible effect or another check runs the call in Python if it fails.
    """
    if not any(op.opcode == "check" for op in module.body.ops):
        return module
    advancer = _Advancer(module)
    return advancer.run(advancer.order())


class _Advancer(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._restarting: set[Op] = set()

    def order(self) -> list[Op]:
        ops = self.module.body.ops
        needed: set[Value] = set()
        early = set()
        for op in reversed(self._movable(ops)):
            if op.opcode == "check" or not needed.isdisjoint(op.results):
                needed.update(op.operands[:1] if op in self._restarting else op.inputs)
                early.add(op)
        return sorted(ops, key=lambda op: op not in early)

    def _movable(self, ops: Sequence[Op]) -> list[Op]:
        found: list[Op] = []
        late: set[Value] = set()
        written: set[Value] = set()
        passed_effect = passed_check = False
        for op in ops:
            if not late.isdisjoint(op.inputs) or op.regions:
                moves = False
            elif op.opcode == "check":
                moves = True
                if (passed_effect or passed_check) and op.attrs["error"]:
                    self._restarting.add(op)
            elif passed_check:
                is_quiet_call = op.opcode == "ufunc" and "quiet" in op.attrs
                moves = (is_harmless(op) or is_quiet_call) and not op.results[0].shape
            elif op.opcode == "load":
                moves = not any(self.may_alias(root(op.operands[0]), ref) for ref in written)
            else:
                moves = op.opcode not in EFFECTS
            if moves:
                found.append(op)
                continue
            late.update(op.results)
            written.update(map(root, written_refs(op)))
            passed_effect = passed_effect or self.is_visible(op)
            passed_check |= has_check(op)
        return found

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op not in self._restarting:
            return self.copy(op)
        self.check(self.new(op.operands[0]), None, _MESSAGE)
        return None
