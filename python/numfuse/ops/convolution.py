"""`numfuse.conv2d`, on real arrays and on traced ones. Both call the same routine."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse import _native
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, DType, Routine
from numfuse.ops.array import Array, Scalar, allocate
from numfuse.ops.conversion import asarray
from numfuse.ops.gradients import weighted, with_gradient
from numfuse.ops.library.routines import in_memory
from numfuse.ops.python_numbers import from_index, static_int
from numfuse.ops.registry import implements_foreign
from numfuse.ops.sizes import at_most_value, equal_value, require, to_shape
from numfuse.ops.tracing import AlwaysRaises, Traced, builder
from numfuse.ops.values import fail, working_dtype

# Of a stride, a dilation or a padding: a size times this still fits in 64 bits.
_LIMIT = 2**14 - 1
_CHANNELS = "conv2d: x has {} channels, but w takes {}"
_EMPTY_FILTER = "conv2d: the height and width of w must be at least 1"


class _Plan(NamedTuple):
    dtype: DType
    symbol: str
    geometry: list[list[Index]]  # See xla/runtime/conv2d.h.
    shape: tuple[Any, ...]  # Indices, which for real arrays are ints.


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        fail(ValueError(f"conv2d: {name} must be an int or a pair, not {len(value)} items"))
    return value[0], value[1]


def _numbers(name: str, value: Any, least: int) -> list[int]:
    try:
        numbers = [
            (static_int if isinstance(n, Traced) else operator.index)(n) for n in _pair(name, value)
        ]
    except TypeError:
        fail(TypeError(f"conv2d: {name} must be an int or a pair, not {value!r}"))
    if not all(least <= n <= _LIMIT for n in numbers):
        fail(ValueError(f"conv2d: {name} must be from {least} to {_LIMIT}, not {numbers}"))
    return numbers


def _plan(
    dtypes: tuple[DType, DType], x: Shape, w: Shape, strides: Any, padding: Any, *dilations: Any
) -> _Plan:
    dtype = np.result_type(*dtypes) if all(each.kind in "biuf" for each in dtypes) else None
    if dtype is None or dtype.char not in "efd":
        fail(TypeError(f"conv2d takes float16, float32 or float64, not {dtypes[0]} by {dtypes[1]}"))
    if len(x) != 4 or len(w) != 4:
        fail(ValueError(f"conv2d: x and w must have 4 axes, not {len(x)} and {len(w)}"))
    mode = padding.upper() if isinstance(padding, str) else None
    if mode not in ("SAME", "VALID", None):
        fail(ValueError(f"conv2d: padding must be 'SAME', 'VALID' or numbers, not {padding!r}"))
    pads = [_numbers("padding", each, -_LIMIT) for each in _pair("padding", 0 if mode else padding)]
    steps = map(
        _numbers, ("strides", "dilation", "input_dilation"), (strides, *dilations), (1, 1, 1)
    )
    geometry: list[list[Index]] = []
    sizes = []
    for n, taps, pad, stride, dilation, spacing in zip(x[1:3], w[:2], pads, *steps, strict=True):
        extent, window = algebra.maximum((n - 1) * spacing + 1, 0), (taps - 1) * dilation + 1
        before: Index = pad[0]
        if mode == "SAME":
            size = (extent + stride - 1) // stride
            before = algebra.maximum((size - 1) * stride + window - extent, 0) // 2
        else:
            size = algebra.maximum((extent + sum(pad) - window) // stride + 1, 0)
        geometry.append([stride, before, dilation, spacing])
        sizes.append(size)
    symbol = f"xla_conv2d_f{8 * working_dtype(dtype).itemsize}"
    return _Plan(dtype, symbol, geometry, (x[0], *sizes, w[3]))


def _calling(symbol: str) -> Callable[..., int]:
    return lambda *operands: _native.RoutineCaller().call(symbol, 0, list(operands))


def conv2d_routine(symbol: str) -> Routine:
    return Routine(symbol, symbol, _calling(symbol), stateless=True)


def run(args: tuple[Any, ...], shortcuts: _native.Shortcuts) -> np.ndarray[Any, Any]:
    """Takes the arguments of `conv2d`, and adds the call to `shortcuts`."""
    x, w, options = np.asarray(args[0]), np.asarray(args[1]), args[2:]
    try:
        plan = _plan((x.dtype, w.dtype), x.shape, w.shape, *options)
    except AlwaysRaises as refusal:
        raise refusal.error from None
    if x.shape[3] != w.shape[2]:
        raise ValueError(_CHANNELS.format(x.shape[3], w.shape[2]))
    if 0 in w.shape[:2]:
        raise ValueError(_EMPTY_FILTER)
    wide = working_dtype(plan.dtype)
    x, w = (a if a.dtype == wide and a.flags.aligned else a.astype(wide) for a in (x, w))
    inputs, outputs = [x, w, np.array(plan.geometry, INT64)], [np.empty(plan.shape, wide)]

    def finish(status: int, outputs: Sequence[np.ndarray[Any, Any]], *_: Any) -> Any:
        if status:
            raise MemoryError("conv2d: unable to allocate the padded images")
        return outputs[0].astype(plan.dtype, copy=False)

    shortcuts.add(args, None, plan.symbol, 0, inputs, outputs, finish, wide == plan.dtype)
    result: np.ndarray[Any, Any] = finish(_calling(plan.symbol)(*inputs, *outputs), outputs)
    return result


@implements_foreign("numfuse", "conv2d")
def conv2d(
    x: Any,
    w: Any,
    strides: Any = 1,
    padding: Any = "VALID",
    dilation: Any = 1,
    input_dilation: Any = 1,
) -> Array:
    x, w = asarray(x), asarray(w)
    plan = _plan((x.dtype, w.dtype), x.sizes, w.sizes, strides, padding, dilation, input_dilation)
    require(equal_value(x.sizes[3], w.sizes[2]), ValueError, _CHANNELS, x.sizes[3], w.sizes[2])
    require(at_most_value(1, algebra.minimum(*w.sizes[:2])), ValueError, _EMPTY_FILTER)
    wide = working_dtype(plan.dtype)
    geometry = asarray([list(map(from_index, row)) for row in plan.geometry], INT64)
    out = allocate(wide, to_shape(tuple(map(from_index, plan.shape))))
    routine = conv2d_routine(plan.symbol)
    builder().call(
        routine, [a.ref for a in (in_memory(x, wide), in_memory(w, wide), geometry, out)], [3]
    )
    gradient = functools.partial(_gradient, [(row[0], *row[2:]) for row in plan.geometry])
    pads = (Scalar(builder().index(row[1])) for row in plan.geometry)
    result: Array = with_gradient(gradient, in_memory(out, plan.dtype), x, w, *pads)
    return result


def _gradient(steps: list[Any], g: Array, out: Array, x: Array, w: Array, *pads: Scalar) -> Any:
    """Both are convolutions too, in which the strides and one of the dilations change places."""
    by_x, by_w = [], []
    for axis, ((stride, dilation, spacing), pad) in enumerate(zip(steps, pads, strict=True)):
        before, extent = pad.as_index(), (x.sizes[axis + 1] - 1) * spacing + 1
        window, reach = (w.sizes[axis] - 1) * dilation + 1, (g.sizes[axis + 1] - 1) * stride + 1
        by_x.append((from_index(window - 1 - before), from_index(extent + before - reach)))
        by_w.append((from_index(before), from_index(window + reach - 1 - extent - before)))
    strides, dilations, spacings = zip(*steps, strict=True)

    def by_images(g: Any, w: Any) -> Any:
        flipped = w[::-1, ::-1].transpose(0, 1, 3, 2)
        return conv2d(g, flipped, spacings, by_x, dilations, strides)

    def by_taps(g: Any, x: Any) -> Any:
        images, filters = x.transpose(3, 1, 2, 0), g.transpose(1, 2, 0, 3)
        return conv2d(images, filters, dilations, by_w, strides, spacings).transpose(1, 2, 0, 3)

    return weighted(by_images, g, w), weighted(by_taps, g, x), None, None
