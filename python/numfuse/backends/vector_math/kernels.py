"""The table of kernels, and how one is placed in a function."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numfuse.backends.llvm_builder import Module, Target, Type, Value
from numfuse.backends.vector_math import (
    complex_functions,
    division,
    exponential,
    inverse_trigonometric,
    logaddexp,
    logarithm,
    powers,
    trigonometric,
)
from numfuse.backends.vector_math.floats import constant_of
from numfuse.backends.vector_math.sharing import kernel_scope, shared
from numfuse.hlo.primitives import ERF

# Narrower arguments are repeated to fill this many bits. As scalars, selections would become
# branches that are hard to predict, and bit operations would move between register files.
_MIN_BITS = 128
# Further uses of a kernel in a module call one shared copy. An estimate: on Zen 3 a copy of two
# registers takes 2 to 10 ms to compile, and a call makes the caller spill its registers.
_MAX_INLINE_COPIES = 8

_uses: WeakKeyDictionary[Module, Counter[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Kernel:
    """One ufunc for one type. `cost` is roughly its vector instructions for each register."""

    write: Callable[..., Any]
    cost: int

    def emit(self, *args: Value) -> Value:
        """Writes the code at the end of the arguments' function, and returns its result."""
        f, lanes = args[0].function, args[0].type.lanes
        with kernel_scope(f):
            wide = [_widen(a)[0] for a in args]
        symbol = f"{self.write.__name__}.{wide[0].type.suffix}"
        uses = _uses.setdefault(f.module, Counter())
        uses[symbol] += 1
        specialised = any(constant_of(a) is not None for a in wide)
        if specialised or uses[symbol] <= _MAX_INLINE_COPIES:
            result: Value = self._inline(wide)
        else:
            result = self._call(symbol, wide)
        return result if result.type.lanes == lanes else result.shuffle(range(lanes))

    def emit_complex(self, *parts: Value) -> list[Value]:
        """Likewise, giving both parts of the result and the lanes that are left to NumPy's loop."""
        lanes = parts[0].type.lanes
        with kernel_scope(parts[0].function):
            wide = [_widen(part)[0] for part in parts]
        return [x if x.type.lanes == lanes else x.shuffle(range(lanes)) for x in self._inline(wide)]

    def _inline(self, args: Sequence[Value]) -> Any:
        f = args[0].function
        # Reassociation would cancel the very rounding errors that the kernels measure.
        fast_math, f.fast_math = f.fast_math, False
        with kernel_scope(f):
            result = self.write(*args)
        f.fast_math = fast_math
        return result

    def _call(self, symbol: str, args: Sequence[Value]) -> Value:
        f, type = args[0].function, args[0].type
        if symbol not in f.module.functions:
            copy = f.module.function(symbol, type, [type] * len(args), "noinline")
            copy.leave(self._inline(copy.params))
        return f.call(symbol, type, *args)


@shared
def _widen(x: Value) -> tuple[Value, ...]:
    if x.function.module.target.isa == "PTX":  # Each of a GPU's threads is a lane already.
        return (x,)
    lanes = max(x.type.lanes, _MIN_BITS // x.type.bits)
    if x.type.lanes in (1, lanes):
        return (x.splat(lanes),)
    known = constant_of(x)
    if known is not None:
        return (x.function.constant(Type(x.type.element, lanes), known),)
    return (x.shuffle([k % x.type.lanes for k in range(lanes)]),)


@dataclass(frozen=True)
class _Row:
    write: Callable[..., Any]
    costs: tuple[int, int]  # For float32 and float64.
    needs_fma: tuple[int, ...] = ()  # The bits of the types that are slow or imprecise without.


_NUMPY = {
    np.exp: _Row(exponential.exp, (16, 23)),
    np.exp2: _Row(exponential.exp2, (16, 22)),
    np.expm1: _Row(exponential.expm1, (22, 28)),
    np.sinh: _Row(exponential.sinh, (28, 34)),
    np.cosh: _Row(exponential.cosh, (26, 32)),
    np.tanh: _Row(exponential.tanh, (26, 40), (64,)),
    np.log: _Row(logarithm.log, (22, 28)),
    np.log2: _Row(logarithm.log2, (23, 29), (64,)),
    np.log10: _Row(logarithm.log10, (24, 30), (64,)),
    np.log1p: _Row(logarithm.log1p, (30, 36)),
    np.logaddexp: _Row(logaddexp.logaddexp, (90, 115), (32, 64)),
    np.sin: _Row(trigonometric.sin, (25, 33), (32, 64)),
    np.cos: _Row(trigonometric.cos, (24, 32), (32, 64)),
    np.tan: _Row(trigonometric.tan, (28, 45), (32, 64)),
    np.arcsin: _Row(inverse_trigonometric.arcsin, (25, 36)),
    np.arccos: _Row(inverse_trigonometric.arccos, (26, 37)),
    np.arctan: _Row(inverse_trigonometric.arctan, (24, 40)),
    np.arctan2: _Row(inverse_trigonometric.arctan2, (34, 50)),
    np.power: _Row(powers.power, (80, 105), (32, 64)),
    np.cbrt: _Row(powers.cbrt, (28, 30), (32, 64)),
    np.hypot: _Row(powers.hypot, (18, 22)),
    np.fmod: _Row(division.fmod, (22, 24), (32, 64)),
    np.remainder: _Row(division.remainder, (30, 32), (32, 64)),
    np.floor_divide: _Row(division.floor_divide, (46, 50), (32, 64)),
}
_COMPLEX = {
    np.divide: _Row(complex_functions.complex_divide, (38, 42)),
    np.exp: _Row(complex_functions.complex_exp, (55, 72), (32, 64)),
    np.sqrt: _Row(complex_functions.complex_sqrt, (44, 50)),
    np.log: _Row(complex_functions.complex_log, (85, 110), (32, 64)),
}
_SCIPY_SPECIAL = {
    "erf": _Row(exponential.erf, (32, 58)),
    "expit": _Row(exponential.expit, (24, 32), (32, 64)),
}


def find(
    ufunc: np.ufunc, dtypes: tuple[np.dtype, ...], target: Target | None = None
) -> Kernel | None:
    """The kernel for operands and then results of these dtypes, or None to use NumPy's loop.

    Pass the target that the code is for: without FMA, some functions are best left to NumPy.
    """
    if ufunc is np.absolute and dtypes[0].kind == "c":  # The kernel takes the two parts.
        ufunc, dtypes = np.hypot, dtypes[1:]
    row = _NUMPY.get(ufunc)
    if ufunc is ERF:
        row = _SCIPY_SPECIAL["erf"]
    elif getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc:
        row = _SCIPY_SPECIAL.get(ufunc.__name__)
    if all(d.kind == "c" for d in dtypes):
        row, dtypes = _COMPLEX.get(ufunc), tuple(np.finfo(d).dtype for d in dtypes)
    dtype = dtypes[0]
    if row is None or dtype not in (np.float32, np.float64) or any(d != dtype for d in dtypes):
        return None
    if target and not target.fma and 8 * dtype.itemsize in row.needs_fma:
        return None
    return Kernel(row.write, row.costs[dtype == np.float64])
