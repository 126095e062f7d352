"""Compiles masked iterations without the work that keeps finished elements from raising flags.

Those elements seldom would: they stay just past their limit. So the flags are looked at afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numfuse.hlo.ir import Module, Op, Region, Value
from numfuse.hlo.primitives import ANY_FLAG
from numfuse.passes.dead_code import remove_dead_code
from numfuse.passes.idling import stop_by_element, tests_a_mask
from numfuse.passes.magnitudes import square_given_magnitudes
from numfuse.passes.predication import predicate_masks
from numfuse.passes.rewriter import Rewriter, contains
from numfuse.passes.shrinking import iterate_by_element

_MESSAGE = "a floating-point flag was raised, perhaps by an element that had finished"


def iterate_optimistically(module: Module, has_flags: bool = True) -> Module:
    """For a function with a loop that updates its arrays under a mask, or packs them.

    If the call raises any floating-point flag or error, it runs again in Python. Unless the
    device `has_flags`, no value may depend on that.
    """
    if not contains(module, "loop"):
        return module
    result = iterate_by_element(module)
    computes_on = result is not module or _iterates_under_a_mask(module)
    if not (computes_on or tests_a_mask(module)):
        return module
    result = remove_dead_code(predicate_masks(result, optimistic=computes_on))
    result = remove_dead_code(square_given_magnitudes(result, optimistic=has_flags))
    separate = stop_by_element(result)
    return _Watcher(separate).finished() if computes_on or separate is not result else module


def _iterates_under_a_mask(module: Module) -> bool:
    """Whether some loop does little but `z[m] = f(z[m])`, with arithmetic alone."""
    bodies = (op.regions[0] for op in module.body.walk() if op.opcode == "loop")
    return any("expand" in body.opcodes and _is_plain(body) for body in bodies)


def _is_plain(body: Region) -> bool:
    ufuncs = (op.attrs["ufunc"] for op in body.walk() if op.opcode == "ufunc")
    is_light = body.opcodes.isdisjoint(("divide", "sqrt", "call", "matmul", "gather"))
    return is_light and all(ufunc is np.absolute for ufunc in ufuncs)


class _Watcher(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.opcode != "check" or op.attrs["error"] is None:
            return self.copy(op)
        # An error would end the call before the flags were looked at.
        self.check(self.new(op.operands[0]), None, _MESSAGE)
        return None

    def finished(self) -> Module:
        self.replay(self.module.body.ops)
        status = self.call(ANY_FLAG, (), ())
        self.check(self.elementwise("equal", status, self.index(0)), None, _MESSAGE)
        return self.finish(self.module.name, self.all_new(self.module.body.results))
