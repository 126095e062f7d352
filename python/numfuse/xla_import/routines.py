"""The native routines that rules share with `ops`.

Importing `ops` takes about 50 ms, so each function does that only when a module needs it.
"""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo.ir import DType, Routine, Value


def conv2d(dtype: DType) -> Routine:
    from numfuse.ops.convolution import conv2d_routine

    return conv2d_routine(f"xla_conv2d_f{8 * dtype.itemsize}")


def fft(name: str, refs: Sequence[Value]) -> Routine:
    from numfuse.ops.library.routines import FFT, gufunc_routine

    return gufunc_routine(FFT, name, _codes(refs), False)


def lapack(name: str, refs: Sequence[Value]) -> Routine:
    from numfuse.ops.library.routines import LINALG, gufunc_routine

    return gufunc_routine(LINALG, name, _codes(refs), True)


def sort(name: str, dtype: DType, kind: str) -> Routine:
    from numfuse.ops.library.sorting import sort_routine

    return sort_routine(name, dtype.char, kind)


def _codes(refs: Sequence[Value]) -> str:
    return "".join(ref.dtype.char for ref in refs)
