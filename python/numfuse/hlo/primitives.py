"""The elementwise primitives of HLO, and the ways to reduce.

Operands have one dtype (bar the condition of `select` and `signal_*`) and one shape; a scalar
stands for any shape. Integers wrap. float16 is only stored, selected and converted. Floating-point
primitives raise the IEEE flags, except that comparisons, `maximum` and `minimum` raise none.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from numfuse.hlo.ir import BOOL, DType, Op, Routine


@dataclass(frozen=True)
class Primitive:
    arity: int
    kinds: str  # The dtype kinds that it accepts.
    evaluate: Callable[..., Any]
    result: str = "same"  # Or "bool", "part", "complex", or "given" by the op's result type.
    may_signal: bool = False  # Whether floating-point operands can raise a flag.


def _quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _complex(real: Any, imag: Any) -> Any:
    real, imag = np.broadcast_arrays(real, imag)
    result = np.empty(real.shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def _overflows(exact: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def evaluate(a: Any, b: Any) -> Any:
        limits = np.iinfo(a.dtype)
        wide = exact(np.asarray(a).astype(object), np.asarray(b).astype(object))
        return np.asarray((wide < limits.min) | (wide > limits.max), dtype=bool)

    return evaluate


def _signal(top: float, bottom: float) -> Callable[[Any, Any], Any]:
    def evaluate(condition: Any, x: Any) -> Any:
        if np.any(condition):
            np.divide(top, bottom)
        return np.broadcast_arrays(condition, x)[1]

    return evaluate


PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(2, "iufc", np.add, may_signal=True),
    "subtract": Primitive(2, "iufc", np.subtract, may_signal=True),
    "multiply": Primitive(2, "iufc", np.multiply, may_signal=True),
    "divide": Primitive(2, "f", np.divide, may_signal=True),
    "sqrt": Primitive(1, "f", np.sqrt, may_signal=True),
    "negate": Primitive(1, "iufc", np.negative),
    "abs": Primitive(1, "if", np.abs),
    "maximum": Primitive(2, "iuf", np.maximum),
    "minimum": Primitive(2, "iuf", np.minimum),
    "floor": Primitive(1, "f", np.floor),
    "ceil": Primitive(1, "f", np.ceil),
    "trunc": Primitive(1, "f", np.trunc),
    "rint": Primitive(1, "f", np.rint),
    "copysign": Primitive(2, "f", np.copysign),
    # Division that rounds towards zero. The divisor is not 0, nor -1 under the lowest integer.
    "quotient": Primitive(2, "iu", _quotient),
    "remainder": Primitive(2, "iu", np.fmod),
    "bit_and": Primitive(2, "biu", np.bitwise_and),
    "bit_or": Primitive(2, "biu", np.bitwise_or),
    "bit_xor": Primitive(2, "biu", np.bitwise_xor),
    "bit_not": Primitive(1, "biu", np.invert),
    # As in NumPy, a count that is negative or too large shifts every bit out.
    "shift_left": Primitive(2, "iu", np.left_shift),
    "shift_right": Primitive(2, "iu", np.right_shift),
    "equal": Primitive(2, "biuf", np.equal, "bool"),
    "not_equal": Primitive(2, "biuf", np.not_equal, "bool"),
    "less": Primitive(2, "biuf", np.less, "bool"),
    "less_equal": Primitive(2, "biuf", np.less_equal, "bool"),
    "add_overflows": Primitive(2, "iu", _overflows(operator.add), "bool"),
    "subtract_overflows": Primitive(2, "iu", _overflows(operator.sub), "bool"),
    "multiply_overflows": Primitive(2, "iu", _overflows(operator.mul), "bool"),
    "complex": Primitive(2, "f", _complex, "complex"),
    "real": Primitive(1, "c", np.real, "part"),
    "imag": Primitive(1, "c", np.imag, "part"),
    # NumPy's `astype` between real dtypes, from real to complex, and between complex dtypes.
    "convert": Primitive(1, "biufc", lambda x, dtype: x.astype(dtype), "given", may_signal=True),
    "bitcast": Primitive(1, "iuf", lambda x, dtype: x.view(dtype), "given"),
    "select": Primitive(3, "biufc", np.where),
    # (condition, x) gives x, and raises the flag if the condition holds anywhere.
    "signal_divide": Primitive(2, "biufc", _signal(1.0, 0.0), may_signal=True),
    "signal_overflow": Primitive(2, "biufc", _signal(1e308, 1e-308), may_signal=True),
    "signal_invalid": Primitive(2, "biufc", _signal(0.0, 0.0), may_signal=True),
}
ELEMENTWISE = frozenset({*PRIMITIVES, "ufunc"})

# The primitives that `reduce` and `scatter` may combine elements with.
COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
}
# NumPy's numbers for the floating-point flags.
FLAGS = {"divide": 1, "over": 2, "invalid": 8}
ALL_FLAGS = sum(FLAGS.values())
# Fails if one of them is raised. A module that calls it then restarts, and so may raise needless
# flags. The interpreter cannot tell, since NumPy reports its flags at once.
ANY_FLAG = Routine("xla_fp_raised", "xla_fp_raised", lambda: None)
# The error function of float32 and float64, for which NumPy has no ufunc. Backends inline it.
ERF = np.frompyfunc(math.erf, 1, 1)


def result_dtype(name: str, operand: DType) -> DType:
    """The dtype that the primitive gives when its last operand has dtype `operand`."""
    match PRIMITIVES[name].result:
        case "bool":
            return BOOL
        case "part":
            return np.finfo(operand).dtype
        case "complex":
            return np.result_type(operand, np.complex64)
    return operand


def may_signal(op: Op) -> bool:
    """Whether an elementwise op or a reduction may raise a floating-point flag."""
    if op.attrs.get("quiet"):
        return False
    if op.opcode == "ufunc" or op.opcode.startswith("signal_"):
        return True
    source, target = op.operands[-1 if op.opcode in PRIMITIVES else 0].dtype, op.result.dtype
    if op.opcode == "convert" and source.kind not in "fc":
        return target == np.float16 and source.itemsize > 1
    return source.kind in "fc" and PRIMITIVES[op.attrs.get("combiner", op.opcode)].may_signal


def is_harmless(op: Op) -> bool:
    """Whether `op` is arithmetic that is safe and silent on any operands."""
    if op.opcode in PRIMITIVES:
        return op.opcode not in ("quotient", "remainder") and not may_signal(op)
    return op.opcode in ("constant", "index")


def identity(combiner: str, dtype: DType) -> np.generic:
    """The value of an empty reduction."""
    value: Any
    if combiner in ("maximum", "minimum"):
        ends = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        value = ends[combiner == "minimum"]
    elif combiner == "bit_and":
        value = ~dtype.type(0)
    else:
        value = int(combiner == "multiply")
    scalar: np.generic = dtype.type(value)
    return scalar
