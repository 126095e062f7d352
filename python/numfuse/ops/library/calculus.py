"""Differences, gradients and integrals of samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo.ir import BOOL
from numfuse.hlo.versions import NUMPY
from numfuse.ops import layout
from numfuse.ops.array import Array, allocate
from numfuse.ops.conversion import asarray, check_cast, operand, result_type, sizes_of
from numfuse.ops.creation import copy_into
from numfuse.ops.indexing import along
from numfuse.ops.library.control import axis_in_shape
from numfuse.ops.python_numbers import static_int
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most_value, require, require_equal, to_axes, to_axis
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, fail

_MISSING: Any = object()
_HEAD, _TAIL = slice(None, -1), slice(1, None)


@implements(np.diff)
def diff(
    a: Any, n: Any = 1, axis: Any = -1, prepend: Any = _MISSING, append: Any = _MISSING
) -> Any:
    times = static_int(n)
    if times == 0:
        return a
    x = asarray(a)
    if times < 0 or not x.ndim:
        fail(ValueError("diff requires a non-negative order, and at least one dimension"))
    axis = to_axis(axis, x.ndim)
    if prepend is not _MISSING or append is not _MISSING:
        border = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        pieces = [asarray(piece) for piece in (prepend, x, append) if piece is not _MISSING]
        x = xp.concatenate([p if p.ndim else xp.broadcast_to(p, border) for p in pieces], axis)
    difference = xp.not_equal if x.dtype == BOOL else xp.subtract
    for _ in range(times):
        x = difference(x[along(axis, _TAIL)], x[along(axis, _HEAD)])
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = asarray(ary).flatten()
    pieces = [asarray(p).flatten() for p in (to_begin, a[1:] - a[:-1], to_end) if p is not None]
    for piece in pieces:
        check_cast(piece.dtype, a.dtype, "same_kind")
    return xp.concatenate(pieces, dtype=a.dtype)


def _weighted(f: Any, start: Any, weights: tuple[Any, Any, Any]) -> Any:
    first, second, third = (w * f[k] for k, w in zip(start, weights, strict=True))
    return first + second + third


def _even_gradient(f: Any, out: Any, h: Any, edge_order: int) -> None:
    """Along the first axis."""
    out[1:-1] = (f[2:] - f[:-2]) / (2.0 * h)
    if edge_order == 1:
        out[0], out[-1] = (f[1] - f[0]) / h, (f[-1] - f[-2]) / h
    else:
        out[0] = _weighted(f, (0, 1, 2), (-1.5 / h, 2.0 / h, -0.5 / h))
        out[-1] = _weighted(f, (-3, -2, -1), (0.5 / h, -2.0 / h, 1.5 / h))


def _uneven_gradient(f: Any, out: Any, steps: Any, edge_order: int) -> None:
    """The slope of the parabola through three points, which are `p` and `q` apart."""
    p, q = (steps[(part, *[None] * (f.ndim - 1))] for part in (_HEAD, _TAIL))
    middle = (-q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q)))
    out[1:-1] = _weighted(f, (slice(None, -2), slice(1, -1), slice(2, None)), middle)
    if edge_order == 1:
        out[0], out[-1] = (f[1] - f[0]) / steps[0], (f[-1] - f[-2]) / steps[-1]
        return
    p, q = steps[0], steps[1]
    first = (-(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q)))
    out[0] = _weighted(f, (0, 1, 2), first)
    p, q = steps[-2], steps[-1]
    last = (q / (p * (p + q)), -(q + p) / (p * q), (2.0 * q + p) / (q * (p + q)))
    out[-1] = _weighted(f, (-3, -2, -1), last)


def _gradient_along(f: Array, axis: int, spacing: Any, edge_order: int) -> Any:
    message = "Shape of array too small to calculate a numerical gradient"
    require(at_most_value(edge_order + 1, f.sizes[axis]), ValueError, message)
    result = xp.empty_like(f)
    lines = xp.moveaxis(f, axis, 0), xp.moveaxis(result, axis, 0)
    if not sizes_of(spacing):
        _even_gradient(*lines, spacing, edge_order)
        return result
    if spacing.ndim != 1:
        fail(ValueError("distances must be either scalars or 1d"))
    require_equal(spacing.sizes[0], f.sizes[axis], "{} coordinates are given for {} samples")
    steps = diff(spacing.astype(FLOAT64) if spacing.dtype.kind in "iu" else spacing)
    builder().branch(
        xp.all(steps == steps[0]).read(),
        lambda: _even_gradient(*lines, steps[0], edge_order),
        lambda: _uneven_gradient(*lines, steps, edge_order),
    )
    return result


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    a, order = asarray(f), static_int(edge_order)
    if order not in (1, 2) or a.dtype == BOOL:
        raise Unsupported("np.gradient compiles for numbers, with an edge order of 1 or 2")
    a = a.astype(FLOAT64) if a.dtype.kind in "iu" else a
    axes, spacings = to_axes(axis, a.ndim), [operand(h) for h in varargs or (1.0,)]
    if len(spacings) == 1 and not sizes_of(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        fail(TypeError("invalid number of arguments"))
    slopes = [_gradient_along(a, k, h, order) for k, h in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = asarray(y)
    k = axis_in_shape(axis, heights)
    if x is not None and asarray(x).ndim == 1:
        dx = diff(x)[(..., *[None] * (heights.ndim - 1 - k))]
    elif x is not None:
        dx = diff(x, axis=axis)
    return (operand(dx) * (heights[along(k, _TAIL)] + heights[along(k, _HEAD)]) / 2.0).sum(axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    phases, period = asarray(p), operand(period)
    dtype, half = result_type(phases, period), period / 2
    if NUMPY >= (2, 6):  # A gufunc, which converts first and puts its axis innermost.
        k = to_axis(axis, phases.ndim)
        order = (*(n for n in layout.named_order("K", phases.ndim, phases.ref) if n != k), k)
        phases = copy_into(allocate(dtype, phases.sizes, order), phases)
    jumps = diff(phases, axis=axis)
    if dtype.kind != "f" or sizes_of(period):
        raise Unsupported("np.unwrap compiles for real floats, and a number as the period")
    wrapped = xp.mod(jumps + half, period) - half
    wrapped = xp.where((wrapped == -half) & (jumps > 0), half, wrapped)
    fixes = xp.where(abs(jumps) < (half if discont is None else discont), 0, wrapped - jumps)
    result = phases.astype(dtype)
    tail = result[along(to_axis(axis, phases.ndim), _TAIL)]
    tail += fixes.cumsum(axis)
    return result
