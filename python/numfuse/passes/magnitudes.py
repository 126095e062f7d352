"""Compares the magnitude of a complex number with a constant, without a square root."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.ir import Module, Op, Region, Value
from numfuse.passes.rewriter import Rewriter, contains

# Limits within this factor of 1 have squares, with room to spare, even in single precision.
_MODERATE = 2.0**30


def square_magnitudes(module: Module) -> Module:
    """Turns `abs(z) < c` into `re**2 + im**2 < c**2`, where `c**2` is exact.

    The sum of squares is as accurate as the magnitude has to be. It is done only if nothing else
    uses the magnitude, whose flag for overflow then goes with it.
    """
    if not contains(module, "ufunc"):
        return module
    chosen: dict[Op | Region, Value] = {}
    for op in module.body.walk():
        if op.attrs.get("ufunc") is np.absolute and op.operands[0].dtype.kind == "c":
            users = module.body.users.get(op.result, ())
            if all(map(_compares_with_limit, users)):
                chosen.update(dict.fromkeys(users, op.operands[0]))
    return _Squarer(module, chosen).run() if chosen else module


def _compares_with_limit(user: Op | Region) -> bool:
    if not isinstance(user, Op) or user.opcode not in ("less", "less_equal"):
        return False
    limits = (c for c in map(folding.constant_of, user.operands) if c is not None)
    return any(
        1 / _MODERATE < c < _MODERATE and Fraction(float(c)) ** 2 == float(c * c) for c in limits
    )


class _Squarer(Rewriter):
    def __init__(self, module: Module, chosen: dict[Op | Region, Value]) -> None:
        super().__init__(module)
        self._chosen = chosen

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self._chosen:
            return self.copy(op)
        z, apply = self.new(self._chosen[op]), self.elementwise
        lower, upper = map(folding.constant_of, op.operands)
        limit = lower if upper is None else upper
        parts = [apply("abs", apply(name, z)) for name in ("real", "imag")]
        # A part past twice the limit settles the question, so clamping it prevents overflow.
        clamped = [apply("minimum", part, self.constant(2 * limit)) for part in parts]
        total = apply("add", *(apply("multiply", part, part) for part in clamped))
        if lower is None:
            return [apply(op.opcode, total, self.constant(limit * limit))]
        # An infinite part makes the magnitude infinite, even beside a NaN.
        infinity = self.constant(np.inf, limit.dtype)
        is_far = apply("bit_or", *(apply("equal", part, infinity) for part in parts))
        return [apply("bit_or", apply(op.opcode, self.constant(limit * limit), total), is_far)]
