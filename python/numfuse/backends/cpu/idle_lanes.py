"""Keeps the idle lanes of masked arithmetic from raising floating-point flags.

An operand from outside gets a 1 in those lanes. What follows from such operands is known when
compiling, so it needs no more blending for as long as it stays moderate.
"""

from __future__ import annotations

from collections.abc import MutableMapping, Sequence
from typing import Any

import numpy as np

from numfuse.backends.llvm_builder import Value
from numfuse.backends.primitives import Number
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.loops.nodes import Node

_FOLLOWED = ("add", "subtract", "multiply", "divide", "sqrt")


class IdleLanes:
    """For one mask. What it learns goes into `known`, which lasts as long as the values do."""

    def __init__(self, mask: Value, known: MutableMapping[Any, Any]) -> None:
        self.mask, self.known = mask, known

    def operands(self, node: Node, args: Sequence[Number]) -> tuple[list[Number], Any]:
        """Harmless operands, and what the idle lanes of the result will hold, if that is known."""
        if node.kind in _FOLLOWED and node.dtype.kind == "f":
            held = [self._held(x, part) for x, (part,) in zip(node.args, args, strict=True)]
            result = _quiet_result(node, [1 if x is None else x for x in held])
            if result is not None:
                pairs = zip(args, held, strict=True)
                return [self._ones(arg) if x is None else arg for arg, x in pairs], result
        return list(map(self._ones, args)), None

    def note(self, result: Number, held: Any) -> None:
        if held is not None:
            self.known["held", self.mask, result[0]] = held

    def _held(self, node: Node, value: Value) -> Any:
        return node.value if node.kind == "constant" else self.known.get(("held", self.mask, value))

    def _ones(self, number: Number) -> Number:
        for part in number:
            if ("ones", self.mask, part) not in self.known:
                self.known["ones", self.mask, part] = self.mask.select(part, 1)
        return tuple(self.known["ones", self.mask, part] for part in number)


def _quiet_result(node: Node, operands: Sequence[Any]) -> Any:
    try:
        with np.errstate(all="raise"):
            return PRIMITIVES[node.kind].evaluate(*map(node.dtype.type, operands))
    except FloatingPointError:
        return None
