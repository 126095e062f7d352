"""The ufuncs that have code for a GPU: our own vector maths at one lane, and a few more."""

from __future__ import annotations

import numpy as np

from numfuse.backends import vector_math
from numfuse.backends.cuda import builder
from numfuse.backends.llvm_builder import Value
from numfuse.backends.vector_math.slow_path import library_name
from numfuse.hlo.ir import DType
from numfuse.loops.cost import LIBRARY_COST, Machine

# Where NumPy's loop is a call of this C function, which libdevice has too.
_IN_LIBDEVICE = {
    np.arcsinh: "asinh",
    np.arccosh: "acosh",
    np.arctanh: "atanh",
    np.fmax: "fmax",
    np.fmin: "fmin",
    np.nextafter: "nextafter",
}


def is_in_libdevice(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> bool:
    return ufunc in _IN_LIBDEVICE and len(set(dtypes)) == 1 and dtypes[0].char in "fd"


def call_libdevice(ufunc: np.ufunc, *args: Value) -> Value:
    return args[0].function.call(library_name(_IN_LIBDEVICE[ufunc], args[0]), args[0].type, *args)


def machine() -> Machine:
    """For the steps that the GPU's schedule shares with the CPU's: a warp counts as a vector."""
    target = builder.target()

    def inline_cost(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> int | None:
        if kernel := vector_math.find(ufunc, dtypes, target):
            return kernel.cost
        return LIBRARY_COST if is_in_libdevice(ufunc, dtypes) else None

    return Machine(64, 32, inline_cost, lambda ufunc: False, 0, 1, 2**62, 1)
