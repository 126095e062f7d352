"""Writes elementwise formulas over HLO values with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Value


def _binary(name: str, swapped: bool = False) -> Callable[[Term, Any], Term]:
    if swapped:
        return lambda self, other: self.like(other).apply(name, self)
    return lambda self, other: self.apply(name, other)


class Term:
    """A value with its builder. A Python number takes the dtype of the term that it meets."""

    __slots__ = ("builder", "dtype", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value, self.dtype = builder, value, value.dtype

    def like(self, other: Any) -> Term:
        if isinstance(other, Term):
            return other
        return Term(self.builder, self.builder.constant(other, self.dtype))

    def apply(self, primitive: str, *others: Any) -> Term:
        operands = [self.like(other).value for other in others]
        return Term(self.builder, self.builder.elementwise(primitive, self.value, *operands))

    def call(self, ufunc: np.ufunc, *others: Any, dtype: Any = None) -> Term:
        operands = [self.value, *(self.like(other).value for other in others)]
        return Term(self.builder, *self.builder.ufunc(ufunc, operands, [dtype or self.dtype]))

    def where(self, yes: Any, no: Any) -> Term:
        """One of the choices must be a term."""
        model = yes if isinstance(yes, Term) else no
        return self.apply("select", model.like(yes), model.like(no))

    def astype(self, dtype: Any) -> Term:
        return Term(self.builder, self.builder.convert(self.value, np.dtype(dtype)))

    def view(self, dtype: Any) -> Term:
        """The same bits as another dtype. A kind alone, such as "u", keeps the width."""
        dtype = np.dtype(f"{dtype}{self.dtype.itemsize}" if isinstance(dtype, str) else dtype)
        if dtype == self.dtype:
            return self
        op = self.value.op
        if op and op.opcode == "bitcast" and op.operands[0].dtype == dtype:
            return Term(self.builder, op.operands[0])
        return Term(self.builder, self.builder.elementwise("bitcast", self.value, dtype=dtype))

    def clip(self, low: Any, high: Any) -> Term:
        return self.apply("maximum", low).apply("minimum", high)

    @property
    def real(self) -> Term:
        return self.apply("real") if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Term:
        if self.dtype.kind == "c":
            return self.apply("imag")
        return Term(self.builder, self.builder.broadcast(self.like(0).value, self.value.shape))

    def conjugate(self) -> Term:
        return self.real.apply("complex", -self.imag) if self.dtype.kind == "c" else self

    def is_nan(self) -> Term:
        return self.ne(self)

    def is_finite(self) -> Term:
        if self.dtype.kind == "c":
            return self.real.is_finite() & self.imag.is_finite()
        return abs(self) < np.inf

    def eq(self, other: Any) -> Term:
        if self.dtype.kind != "c":
            return self.apply("equal", other)
        return self.real.eq(self.like(other).real) & self.imag.eq(self.like(other).imag)

    def ne(self, other: Any) -> Term:
        if self.dtype.kind != "c":
            return self.apply("not_equal", other)
        return self.real.ne(self.like(other).real) | self.imag.ne(self.like(other).imag)

    def __truediv__(self, other: Any) -> Term:
        if self.dtype.kind == "c":
            return self.call(np.divide, other)
        return self.apply("divide", other)

    def __rtruediv__(self, other: Any) -> Term:
        return self.like(other) / self

    def __abs__(self) -> Term:
        if self.dtype.kind == "c":
            return self.call(np.absolute, dtype=np.finfo(self.dtype).dtype)
        return self if self.dtype.kind == "u" else self.apply("abs")

    def __neg__(self) -> Term:
        return self.apply("negate")

    def __invert__(self) -> Term:
        return self.apply("bit_not")

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __and__, __or__, __xor__ = _binary("bit_and"), _binary("bit_or"), _binary("bit_xor")
    __lshift__, __rshift__ = _binary("shift_left"), _binary("shift_right")
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
