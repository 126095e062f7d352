"""Convolution and correlation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array, Scalar, allocate, new_array
from numfuse.ops.conversion import asarray, result_type
from numfuse.ops.gradients import weighted, with_gradient
from numfuse.ops.indexing import section
from numfuse.ops.library.control import without_warnings
from numfuse.ops.products import matrix_product
from numfuse.ops.rearranging import picked
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, at_most_value, larger, require
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import ask, fail, prim

_Overhang: TypeAlias = tuple[Index, Index]  # How far a kernel sticks out at each end of the signal.


def _vector(obj: Any) -> Array:
    a = asarray(obj)
    if a.ndim != 1:
        fail(ValueError("the operands must have one dimension"))
    require(at_most_value(1, a.sizes[0]), ValueError, "the operands cannot be empty")
    return a


def _overhang(m: Index, mode: str) -> _Overhang:
    return {"valid": (0, 0), "same": (m // 2, m - 1 - m // 2), "full": (m - 1, m - 1)}[mode]


def _windows(x: Value, count: Index, length: Index) -> Value:
    return builder().reindex(x, [sum(algebra.dims((count, length)))], (count, length))


def _part(x: Value, start: Index, length: Index) -> Value:
    return builder().reindex(x, [start + algebra.dims((length,))[0]], (length,))


def _each_edge(n: Index, m: Index, overhang: _Overhang, edge: Callable[..., None]) -> None:
    """Runs `edge(place, start, offset, length)` for each result at which the kernel sticks out.

    So many elements of the signal, from `start`, meet those of the kernel from `offset`. The
    overlap is cut, since padding would make NaN of an infinity.
    """
    b, (before, after), count = builder(), overhang, larger(n - m + 1, 1)
    if before != 0:
        b.repeat(before, lambda k: edge(k, 0, before - k, m - before + k))
    if after != 0:
        b.repeat(after, lambda k: edge(before + count + k, count + k, 0, m - 1 - k))


def _slide(signal: Array, kernel: Array, overhang: _Overhang, result: Array) -> None:
    """The products of `kernel` with each window of `signal`, which is at least as long."""
    (n,), (m,), x, weights = signal.sizes, kernel.sizes, signal.read(), kernel.read()

    def edge(place: Index, start: Index, offset: Index, length: Index) -> None:
        factors = _part(x, start, length), _part(weights, offset, length)
        result.viewed([place], ()).write(matrix_product(*factors, result.dtype))

    count = larger(n - m + 1, 1)
    middle = section(result, 0, overhang[0], count)
    middle.write(matrix_product(_windows(x, count, m), weights, result.dtype))
    _each_edge(n, m, overhang, edge)


def _by_signal(mode: str, n: Index, g: Array, kernel: Array) -> Array:
    """The convolution of the two, in which the longer lies between zeros."""
    (count,), (m,), result = g.sizes, kernel.sizes, allocate(g.dtype, (n,))

    def convolve(long: Array, short: Array) -> None:
        (length,), padded = short.sizes, allocate(g.dtype, (n + short.sizes[0] - 1,))
        padded[...] = 0
        section(padded, 0, length - 1 - _overhang(m, mode)[0], *long.sizes).write(long.read())
        windows = _windows(padded.read(), n, length)
        result.write(matrix_product(windows, short[::-1].read(), g.dtype))

    if mode == "valid":
        is_short = prim.less(builder().index(count), builder().index(m))
        builder().branch(is_short, lambda: convolve(kernel, g), lambda: convolve(g, kernel))
    else:
        convolve(g, kernel)
    return result


def _by_kernel(mode: str, m: Index, g: Array, signal: Array) -> Array:
    (n,), x, weights, overhang = signal.sizes, signal.read(), g.read(), _overhang(m, mode)
    count = larger(n - m + 1, 1)
    middle = _part(weights, overhang[0], count)
    result = new_array(matrix_product(middle, _windows(x, count, m), g.dtype))

    def edge(place: Index, start: Index, offset: Index, length: Index) -> None:
        met = section(result, 0, offset, length)
        met += Scalar(picked(weights, {0: place})) * section(signal, 0, start, length)

    _each_edge(n, m, overhang, edge)
    return result


def _slide_gradient(mode: str, step: int, g: Any, y: Any, signal: Any, kernel: Any) -> Any:
    """Two more sliding products. `step` is -1 if the result was written backwards."""
    return (
        weighted(functools.partial(_by_signal, mode, *signal.sizes), g[::step], kernel.conj()),
        weighted(functools.partial(_by_kernel, mode, *kernel.sizes), g[::step], signal.conj()),
    )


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
        _slide(long, kernel, _overhang(m, mode), result[::step] if step < 0 else result)
    result = with_gradient(functools.partial(_slide_gradient, mode, step), result, long, kernel)
    return result


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    return _correlation(_vector(a), _vector(v), mode, is_convolution=False)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    first, second = (_vector(xp.atleast_1d(x)) for x in (a, v))
    return _correlation(first, second, mode, is_convolution=True)
