"""Convolution, correlation and covariance."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array, allocate, new_array
from numfuse.ops.conversion import asarray, result_type
from numfuse.ops.gradients import with_gradient
from numfuse.ops.library.control import leave_empty_to_numpy, without_warnings
from numfuse.ops.products import matrix_product
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.rearranging import picked
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, at_most_value, larger, require
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, ask, fail, prim, to_dtype


def _vector(obj: Any) -> Array:
    a = asarray(obj)
    if a.ndim != 1:
        fail(ValueError("the operands must have one dimension"))
    require(at_most_value(1, a.sizes[0]), ValueError, "the operands cannot be empty")
    return a


def _overhang(m: Index, mode: str) -> tuple[Index, Index]:
    """How far a kernel of length `m` sticks out before the signal, and after it."""
    return {"valid": (0, 0), "same": (m // 2, m - 1 - m // 2), "full": (m - 1, m - 1)}[mode]


def _windows(x: Value, count: Index, length: Index) -> Value:
    return builder().reindex(x, [sum(algebra.dims((count, length)))], (count, length))


def _slide(signal: Array, kernel: Array, mode: str, result: Array) -> None:
    """The products of `kernel` with each window of `signal`, which is at least as long."""
    b, (n,), (m,) = builder(), signal.sizes, kernel.sizes
    before, after = _overhang(m, mode)
    x, weights = signal.read(), kernel.read()

    def part(value: Value, start: Index, length: Index) -> Value:
        return b.reindex(value, [start + algebra.dims((length,))[0]], (length,))

    # Where the kernel sticks out its overlap is cut, since padding would make NaN of an infinity.
    def edge(place: Index, start: Index, offset: Index, length: Index) -> None:
        overlap = matrix_product(
            part(x, start, length), part(weights, offset, length), result.dtype
        )
        result.viewed([place], ()).write(overlap)

    count = larger(n - m + 1, 1)
    middle = result.viewed([before + algebra.dims((count,))[0]], (count,))
    middle.write(matrix_product(_windows(x, count, m), weights, result.dtype))
    if before != 0:
        b.repeat(before, lambda k: edge(k, 0, before - k, m - before + k))
    if after != 0:
        b.repeat(after, lambda k: edge(before + count + k, count + k, 0, m - 1 - k))


def _padded_windows(a: Array, before: Index, count: Index, length: Index) -> Value:
    """The windows of `a`, between zeros of which `before` come first."""
    padded = allocate(a.dtype, (count + length - 1,))
    padded[...] = 0
    padded.viewed([before + algebra.dims(a.sizes)[0]], a.sizes).write(a.read())
    return _windows(padded.read(), count, length)


def _slide_gradient(mode: str, step: int, g: Any, y: Any, signal: Any, kernel: Any) -> Any:
    """Two more sliding products. `step` is -1 if the result was written backwards."""
    b, (n,), (m,), g = builder(), signal.sizes, kernel.sizes, g[::step]
    (count,), before = g.sizes, _overhang(m, mode)[0]
    by_signal, by_kernel = allocate(g.dtype, (n,)), allocate(g.dtype, (m,))

    def convolve(long: Any, short: Any) -> None:
        windows = _padded_windows(long, short.sizes[0] - 1 - before, n, *short.sizes)
        by_signal.write(matrix_product(windows, short[::-1].read(), g.dtype))

    if mode == "valid":
        is_short = prim.less(b.index(count), b.index(m))
        b.branch(is_short, lambda: convolve(kernel.conj(), g), lambda: convolve(g, kernel.conj()))
    else:
        convolve(g, kernel.conj())
    windows = _padded_windows(signal.conj(), before, m, count)
    by_kernel.write(matrix_product(windows, g.read(), g.dtype))

    def without_missing() -> None:
        """The signal may be NaN in just the windows that a mask leaves out."""

        def one(j: Index) -> None:
            terms = new_array(picked(windows, {0: j})) * g
            by_kernel.viewed([j], ()).write(
                xp.where((g == 0) & (terms != 0), 0, terms).sum().read()
            )

        b.repeat(m, one)

    b.branch(xp.any(xp.isnan(by_kernel)).read(), without_missing)
    return by_signal, by_kernel


def _correlation(a: Array, v: Array, mode: Any, is_convolution: bool) -> Array:
    ask(np.correlate, [1], [1], mode)
    if not isinstance(mode, str):
        raise Unsupported("the mode must be 'valid', 'same' or 'full'")
    is_swapped = at_most(v.sizes[0], a.sizes[0]) is False
    if not is_swapped:
        require(at_most_value(v.sizes[0], a.sizes[0]), None, "the kernel is the longer operand")
    v = v if is_convolution else v.conj()
    long, short = (v, a) if is_swapped else (a, v)
    (n,), (m,) = long.sizes, short.sizes
    length = {"valid": larger(n - m + 1, 1), "same": n, "full": n + m - 1}[mode]
    result = allocate(result_type(a, v), (length,))
    kernel = short[::-1] if is_convolution else short
    step = -1 if is_swapped and not is_convolution else 1
    with without_warnings():
        _slide(long, kernel, mode, result[::step] if step < 0 else result)
    result = with_gradient(functools.partial(_slide_gradient, mode, step), result, long, kernel)
    return result


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    return _correlation(_vector(a), _vector(v), mode, is_convolution=False)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    first, second = (_vector(xp.atleast_1d(x)) for x in (a, v))
    return _correlation(first, second, mode, is_convolution=True)


@implements(np.bartlett)
def bartlett(M: Any) -> Any:
    count: Any = from_index(larger(to_index(M), 0))
    phase = 2.0 * xp.arange(count) + (1 - count)
    return 1 - abs(phase) / from_index(larger(to_index(count) - 1, 1))


def _variables(obj: Any, rowvar: bool) -> Any:
    a = asarray(obj)
    if a.ndim > 2:
        fail(ValueError("the observations have more than 2 dimensions"))
    if not rowvar and a.ndim == 2:
        # Versions of NumPy differ on whether a single row is transposed.
        require(at_most_value(2, a.sizes[0]), None, "there is a single observation")
        return a.T
    return xp.atleast_2d(a)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    groups = [_variables(x, bool(rowvar)) for x in (m, y) if x is not None]
    common = np.result_type(FLOAT64, result_type(*groups)) if dtype is None else to_dtype(dtype)
    if common.kind not in "fc":
        raise Unsupported("a covariance compiles for floating-point dtypes")
    leave_empty_to_numpy(groups[0].sizes[0])
    x = (xp.concatenate(groups) if y is not None else groups[0]).astype(common)
    freedom = x.sizes[1] - (int(not bias) if ddof is None else static_int(ddof))
    require(at_most_value(1, freedom), None, "NumPy warns that no degree of freedom is left")
    x = x - x.mean(1, keepdims=True)
    result = xp.dot(x, x.T.conj())
    result *= xp.divide(1, from_index(freedom))
    return xp.squeeze(result)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = xp.sqrt(c.diagonal().real)
    c = c / spread[:, None] / spread
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part.clip(-1, 1, out=part)
    return c
