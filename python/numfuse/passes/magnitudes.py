"""Compares the magnitude of a complex number with a limit, without a square root."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.ir import DType, Module, Op, Region, Value
from numfuse.passes.rewriter import Rewriter, contains

_MESSAGE = "the limit of a magnitude is not a moderate positive number"


def square_magnitudes(module: Module) -> Module:
    """Turns `abs(z) < c` into `re**2 + im**2 < c**2`, for a constant of moderate size.

    The sum of squares is as accurate as the magnitude has to be. It is done only if nothing else
    uses the magnitude, whose flag for overflow then goes with it.
    """
    return _squared(module, _is_moderate, False)


def square_given_magnitudes(module: Module, optimistic: bool = False) -> Module:
    """Likewise for a limit that is an argument. If it is not moderate, the call runs in Python.

    If `optimistic`, constants are taken too, and the squares may overflow.
    """

    def is_limit(x: Value) -> bool:
        return _argument(x) in module.body.params or (optimistic and _is_moderate(x))

    return _squared(module, is_limit, optimistic)


def _largest(dtype: DType) -> float:
    """Limits within this factor of 1 have squares, with room to spare."""
    return 2.0 ** (np.finfo(dtype).maxexp // 4)


def _is_moderate(x: Value) -> bool:
    c = folding.constant_of(x)
    return c is not None and bool(1 / _largest(x.dtype) < c < _largest(x.dtype))


def _argument(x: Value) -> Value:
    return x.op.operands[0] if x.op and x.opcode == "convert" else x


def _squared(module: Module, is_limit: Callable[[Value], bool], optimistic: bool) -> Module:
    def compares(user: Op | Region) -> bool:
        is_order = isinstance(user, Op) and user.opcode in ("less", "less_equal")
        return isinstance(user, Op) and is_order and any(map(is_limit, user.operands))

    chosen: dict[Op, Op] = {}
    for op in module.body.walk() if contains(module, "ufunc") else ():
        if op.attrs.get("ufunc") is np.absolute and op.operands[0].dtype.kind == "c":
            users = module.body.users.get(op.result, ())
            if all(map(compares, users)):
                chosen.update((user, op) for user in users if isinstance(user, Op))
    return _Squarer(module, chosen, optimistic).run() if chosen else module


class _Squarer(Rewriter):
    """`chosen` gives the magnitude in each comparison."""

    def __init__(self, module: Module, chosen: dict[Op, Op], optimistic: bool) -> None:
        super().__init__(module)
        self._chosen, self._optimistic = chosen, optimistic
        for op, magnitude in chosen.items():
            limit = op.operands[op.operands[0] is magnitude.result]
            if limit.opcode != "constant":
                self._require_moderate(_argument(limit), _largest(limit.dtype))

    def _require_moderate(self, x: Value, largest: float) -> None:
        wide = self.convert(x, np.dtype(np.float64))
        ends = (self.constant(1 / largest), wide), (wide, self.constant(largest))
        inside = self.elementwise("bit_and", *(self.elementwise("less", *pair) for pair in ends))
        self.check(inside, None, _MESSAGE)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self._chosen:
            return self.copy(op)
        magnitude, apply = self._chosen[op], self.elementwise
        is_below = op.operands[0] is magnitude.result
        z, limit = self.new(magnitude.operands[0]), self.new(op.operands[is_below])
        parts = [apply(name, z) for name in ("real", "imag")]
        # A part past twice the limit settles the question, so clamping it prevents overflow.
        clamped = [apply("minimum", apply("abs", x), apply("add", limit, limit)) for x in parts]
        squares = [apply("multiply", x, x) for x in (parts if self._optimistic else clamped)]
        total, bound = apply("add", *squares), apply("multiply", limit, limit)
        if is_below:
            return [apply(op.opcode, total, bound)]
        # An infinite part makes the magnitude infinite, even beside a NaN.
        infinity = self.constant(np.inf, limit.dtype)
        sizes = squares if self._optimistic else [apply("abs", x) for x in parts]
        is_far = apply("bit_or", *(apply("equal", x, infinity) for x in sizes))
        return [apply("bit_or", apply(op.opcode, bound, total), is_far)]
