"""Calls of NumPy's own native code: its gufunc loops, and functions that only Python can reach."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse import _native
from numfuse.hlo.ir import BOOL, DType, Routine, Value
from numfuse.ops.array import Array, Tensor, allocate, new_array
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import prim, run_in_python_unless

LINALG = "numpy.linalg._umath_linalg"
FFT = "numpy.fft._pocketfft_umath"
_FAILED = 16  # The status of a gufunc that reports an error.


def private(module: str, name: str) -> Any:
    """Something that NumPy does not promise to keep where it is."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        raise Unsupported(f"NumPy {np.__version__} has no {module}.{name} to call") from None


def in_memory(x: Tensor, dtype: DType) -> Array:
    """`x` in `dtype`, as an operand that a routine only reads."""
    if isinstance(x, Array) and x.dtype == dtype:
        return x
    return new_array(builder().convert(x.read(), dtype))


@functools.cache
def gufunc_routine(module: str, name: str, codes: str, may_fail: bool) -> Routine:
    gufunc, dtypes = private(module, name), tuple(map(np.dtype, codes))
    loop = _native.gufunc_loop(gufunc, dtypes, may_fail, threaded=module == FFT)
    if loop is None:
        raise Unsupported(f"NumPy {np.__version__} has no C loop of {name} for these dtypes")

    def evaluate(*operands: Any) -> int:
        flags: list[str] = []
        modes: Any = {"all": "ignore", "invalid": "call"} if may_fail else {}
        with np.errstate(call=lambda kind, _: flags.append(kind), **modes):
            gufunc(*operands, signature=dtypes)
        return _FAILED if flags else 0

    label = f"{module.split('.')[1]}_{name}_{codes}{'_checked' * may_fail}"
    return Routine(label, "numfuse_gufunc", evaluate, loop, stateless=True)


def call_gufunc(
    module: str,
    name: str,
    operands: Sequence[Array],
    writes: Sequence[int],
    may_fail: bool = False,
) -> Value:
    """Runs a gufunc on its inputs and outputs, and gives whether it succeeded.

    If it `may_fail`, the invalid flag means failure and no flag is reported, as in `np.linalg`.
    """
    routine = gufunc_routine(module, name, "".join(x.dtype.char for x in operands), may_fail)
    return prim.equal(builder().call(routine, [x.ref for x in operands], writes), 0)


# By routine name. Compiled code holds the addresses of these records, so they live for ever.
_CALLBACKS: dict[str, tuple[Any, ...]] = {}
# In the reference interpreter, which cannot keep them for one call only: what callbacks returned.
_RETURNED: list[Any] = []


def call_back(
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Array],
    writes: Sequence[int],
    on_generator: bool = False,
) -> None:
    """Runs `function` on the operands, with the GIL. Equal names must mean equal functions.

    What it returns is kept alive until the compiled call ends. If it raises, the call restarts in
    Python, so that the error comes from the user's line. If it works `on_generator`, the first
    operand holds the address of that.
    """

    def guarded(succeeded: Any, *arrays: Any) -> Any:
        succeeded[...] = False
        with contextlib.suppress(Exception):
            result = function(*arrays)
            succeeded[...] = True
            return result

    def evaluate(*arrays: Any) -> None:
        if (result := guarded(*arrays)) is not None:
            _RETURNED.append(result)

    everything = [allocate(BOOL, ()), *operands]
    label = f"{name}_{''.join(x.dtype.char for x in operands)}"
    record = _CALLBACKS.setdefault(label, (guarded, *(x.dtype for x in everything)))
    generator = 1 if on_generator else None
    routine = Routine(label, "numfuse_callback", evaluate, id(record), generator=generator)
    builder().call(routine, [x.ref for x in everything], [0, *(k + 1 for k in writes)])
    run_in_python_unless(everything[0].read(), f"NumPy's {name} raises")
