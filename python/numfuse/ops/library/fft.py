"""Fourier transforms, by NumPy's own loops."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, MAX_SIZE
from numfuse.ops import indexing, layout
from numfuse.ops.array import Array, Scalar, allocate, new_array
from numfuse.ops.conversion import asarray, tensor
from numfuse.ops.creation import positions
from numfuse.ops.gradients import with_gradient
from numfuse.ops.library.control import axis_in_shape
from numfuse.ops.library.routines import FFT, call_gufunc, in_memory, private
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import (
    at_most_value,
    larger,
    replaced,
    require,
    smaller,
    to_axis,
    to_sequence,
    to_size,
)
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT16, ask, fail, prim

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _opposite(norm: Any) -> str:
    if norm not in _OPPOSITE:
        fail(ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".'))
    return _OPPOSITE[norm]


def _factor(n: Index, norm: str, dtype: np.dtype[Any]) -> Any:
    """What a transform of `n` points is multiplied by, if it is a forward one."""
    if norm == "backward":
        return 1
    count = tensor(from_index(n)).astype(dtype)
    return xp.reciprocal(xp.sqrt(count) if norm == "ortho" else count)


def _transform(name: str, obj: Any, n: Any, axis: Any, norm: Any) -> Array:
    a = asarray(obj)
    axis = axis_in_shape(axis, a) if n is None else to_axis(axis, a.ndim)
    if a.dtype == FLOAT16:
        raise Unsupported("a Fourier transform of float16 does not compile; use float32")
    default = 2 * (a.sizes[axis] - 1) if name == "irfft" else a.sizes[axis]
    points = default if n is None else to_index(n)
    message = "Invalid number of FFT data points ({}) specified."
    require(at_most_value(1, points), ValueError, message, points)
    points = larger(to_size(points), 1)
    real, spectrum = np.result_type(a.real.dtype, 1.0), np.result_type(a.dtype, 1j)
    factor = _factor(points, _opposite(norm if name[0] == "i" else _opposite(norm)), real)
    dtype = real if name == "irfft" else spectrum
    shape = replaced(a.sizes, axis, points // 2 + 1 if name == "rfft" else points)
    result = allocate(dtype, shape, layout.named_order("K", a.ndim, a.ref))

    # The factor takes part in choosing the loop: a Python 1 picks double precision.
    gufunc = private(FFT, "rfft_n_even" if name == "rfft" else name)
    given = (a.dtype, int if isinstance(factor, int) else real, dtype)
    source_dtype, factor_dtype, loop_dtype = ask(gufunc.resolve_dtypes, given)
    target = result if loop_dtype == dtype else allocate(loop_dtype, shape)
    source, lines = (xp.moveaxis(x, axis, -1) for x in (in_memory(a, source_dtype), target))
    factors = xp.broadcast_to(in_memory(tensor(factor), factor_dtype), source.shape[:-1])

    def run(loop: str) -> None:
        call_gufunc(FFT, loop, [source, factors, lines], [2])

    if name != "rfft":
        run(name)
    elif isinstance(parity := points % 2, int):
        run("rfft_n_odd" if parity else "rfft_n_even")
    else:
        is_odd = prim.equal(builder().index(parity), 1)
        builder().branch(is_odd, lambda: run("rfft_n_odd"), lambda: run("rfft_n_even"))
    if target is not result:
        result.write(target.read())
    gradient = functools.partial(_gradient, name, axis, _opposite(norm))
    found: Array = with_gradient(gradient, result, a, Scalar(builder().index(points)))
    return found


def _gradient(name: str, axis: int, norm: str, g: Any, y: Any, a: Array, count: Scalar) -> Any:
    """The opposite transform. A real one counts twice each frequency that has a mirror image."""
    points = builder().assume(count.read(), 1, MAX_SIZE)

    def doubled(spectrum: Array) -> Any:
        k = new_array(positions(spectrum.sizes, axis))
        return xp.where((k == 0) | (2 * k == from_index(points)), 1, 2).astype(spectrum.real.dtype)

    opposite = name[1:] if name[0] == "i" else f"i{name}"
    found = _transform(
        opposite, g / doubled(g) if name == "rfft" else g, from_index(points), axis, norm
    )
    found = found * doubled(found) if name == "irfft" else found
    if found.sizes == a.sizes:
        return found, None
    result = xp.zeros(a.shape, found.dtype)
    shared = indexing.along(axis, slice(from_index(smaller(found.sizes[axis], a.sizes[axis]))))
    result[shared] = found[shared]
    return result, None


def _transform_axes(name: str, obj: Any, s: Any, axes: Any, norm: Any) -> Array:
    """The transform `name` along the last of `axes`, and complex ones along the others."""
    a = asarray(obj)
    if s is not None and (axes is None or any(n is None for n in s)):
        raise Unsupported("NumPy warns about this `s`; give `axes`, and a size for each")
    along = range(a.ndim) if axes is None else [axis_in_shape(k, a) for k in axes]
    if not along or (s is not None and len(s) != len(along)):
        raise Unsupported("a transform compiles with one or more axes, and a size for each")
    sizes = [a.shape[axis] for axis in along]
    if s is None and name == "irfft":
        sizes[-1] = 2 * (sizes[-1] - 1)
    for k, n in enumerate(() if s is None else s):
        if not isinstance(n, int):
            require(at_most_value(0, to_index(n)), None, "a size of -1 means the whole axis")
        sizes[k] = sizes[k] if isinstance(n, int) and n == -1 else n
    steps = [(name.replace("r", ""), n, axis) for n, axis in zip(sizes, along, strict=True)]
    steps[-1] = (name, *steps[-1][1:])
    for step, n, axis in steps if name == "irfft" else reversed(steps):
        a = _transform(step, a, n, axis, norm)
    return a


def _define(name: str) -> None:
    @implements(getattr(np.fft, name))
    def one_axis(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Array:
        return _transform(name, a, n, axis, norm)

    @implements(getattr(np.fft, f"{name}2"))
    def two_axes(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
        return _transform_axes(name, a, s, axes, norm)

    @implements(getattr(np.fft, f"{name}n"))
    def all_axes(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
        return _transform_axes(name, a, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _define(_name)


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Array:
    return _transform("irfft", xp.conjugate(a), n, axis, _opposite(norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return xp.conjugate(_transform("rfft", a, n, axis, _opposite(norm)))


def _window_length(n: Any) -> Index:
    length = tensor(n)
    if length.dtype.kind not in "iu" or isinstance(n, Array):
        fail(ValueError("n should be an integer"))
    require(at_most_value(1, to_index(n)), None, "a window has no samples")
    return to_size(to_index(n))


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    count = _window_length(n)
    k = positions((count,))
    is_negative = prim.less(builder().index((count - 1) // 2), k)
    cycles = prim.select(is_negative, prim.subtract(k, builder().index(count)), k)
    return new_array(cycles) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return xp.arange(from_index(_window_length(n) // 2 + 1), dtype=INT64) * (1.0 / (n * d))


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    a = asarray(x)
    along = range(a.ndim) if axes is None else [axis_in_shape(k, a) for k in to_sequence(axes)]
    if not along:
        raise Unsupported("a shift compiles along one or more axes")
    return xp.roll(a, tuple(sign * (a.shape[axis] // 2) for axis in along), tuple(along))


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
