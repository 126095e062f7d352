"""`convolution`, with any number of spatial axes, dilations and groups."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.index_maps import inverse
from numfuse.hlo.ir import INT64, Value
from numfuse.hlo.terms import Term
from numfuse.xla_import import routines
from numfuse.xla_import.arrays import Dims, dims_of, replaced
from numfuse.xla_import.errors import require
from numfuse.xla_import.rules import products, windows
from numfuse.xla_import.rules.rearranging import Padding, flipped, padded
from numfuse.xla_import.rules.windows import Window
from numfuse.xla_import.shapes import require_fits
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, rule

# Output channels of a group from which a matrix product fills its vectors well enough. An estimate.
_MIN_PRODUCT_WIDTH = 4
_MAX_PHASES = 4  # Along one axis. Each pair of them is a call of the routine.


def _orders(i: Instruction, rank: int) -> list[list[int]]:
    """The axes of the images, the filters and the result, in the order N...C, ...IO and N...C."""
    spatial = "0123456789"[: max(rank - 2, 0)]
    wanted = f"b{spatial}f", f"{spatial}io", f"b{spatial}f"
    found = re.fullmatch(r"(\w+)_(\w+)->(\w+)", i.text("dim_labels"))
    labels = found.groups() if found else ()
    if list(map(sorted, labels)) != list(map(sorted, wanted)) or len(labels[0]) != rank:
        raise i.bad("dim_labels", f"such as {wanted[0]}_{wanted[1]}->{wanted[2]}, for {rank} axes")
    return [[given.index(c) for c in order] for given, order in zip(labels, wanted, strict=True)]


@rule(
    "convolution",
    f"window dim_labels feature_group_count batch_group_count {products.PRECISION}",
)
def convolution(t: Translator, i: Instruction, lhs: Tensor, rhs: Tensor) -> Tensor:
    require(lhs.rank == rhs.rank, f"{lhs} and {rhs} must have the same number of axes")
    *orders, result_order = _orders(i, lhs.rank)
    kind = lhs.type if i.shape is None else i.array.type
    axes = windows.read_windows(i, lhs.rank - 2)
    x, w = map(t.transpose, products.factors(t, kind, lhs, rhs), orders)
    (batch, *sizes, channels), (*taps, inputs, outputs) = dims_of(x), dims_of(w)
    by_feature, by_batch = (i.integer(f"{name}_group_count", 1) for name in ("feature", "batch"))
    require(min(by_feature, by_batch) == 1, "one group count must be 1, and the other positive")
    groups = by_feature * by_batch
    require(taps == [axis.size for axis in axes], f"the window's size must be the filters', {taps}")
    require(
        channels == inputs * by_feature,
        f"the filters take {inputs * by_feature} channels, not {channels}",
    )
    require(not (outputs % groups or batch % by_batch), f"{groups} groups do not divide the sizes")
    dims = (batch // by_batch, *windows.counts_of(axes, tuple(sizes)), outputs)
    require_fits(x.dtype, dims)
    if 0 in (*dims, *x.shape, *w.shape):
        y = t.full(0, x.dtype, dims)
    else:
        w = flipped(t, w, [k for k, axis in enumerate(axes) if axis.is_reversed])
        # From here on, each array has an axis for the groups before its last.
        if by_batch > 1:
            x = t.reshape(x, (groups, dims[0], *sizes, inputs))
            x = t.transpose(x, (*range(1, lhs.rank), 0, lhs.rank))
        x = t.reshape(x, (dims[0], *sizes, groups, inputs))
        w = t.reshape(w, (*taps, inputs, groups, outputs // groups))
        is_wide = outputs // groups >= _MIN_PRODUCT_WIDTH or (groups == 1 and inputs > 2)
        convolve = _by_routine if is_wide and x.dtype.kind == "f" and len(axes) <= 3 else _by_loops
        y = t.reshape(convolve(t, x, w, axes, (*dims[:-1], groups, outputs // groups)), dims)
    y = t.transpose(y, inverse(result_order))
    return t.tensor(t.term(y), kind)


def _by_loops(t: Translator, x: Value, w: Value, axes: Sequence[Window], dims: Dims) -> Value:
    paddings = [Padding(), *(axis.padding for axis in axes), Padding(), Padding()]
    wide = padded(t, x, t.constant(0, x.dtype), paddings)

    def term(index: Sequence[Index], tap: Sequence[Index], shape: Dims) -> Term:
        (image, *place, group, output), (*offset, channel) = index, tap
        pixels = t.reindex(
            wide, [image, *windows.under(axes, place, offset), group, channel], shape
        )
        return t.term(pixels) * t.term(t.reindex(w, [*offset, channel, group, output], shape))

    return windows.combine_windows(t, "add", dims, dims_of(w)[:-2], term).value


class _Phase(NamedTuple):
    """Some of the results along an axis, and the taps that they need."""

    pixels: range
    taps: range
    geometry: Sequence[int]  # See xla/runtime/conv2d.h.


def _phases(axis: Window, count: int) -> list[_Phase]:
    """Where the image is spread out, each phase skips the taps that would meet its holes."""
    stride, dilation = axis.stride if count > 1 else 1, axis.dilation if axis.size > 1 else 1
    step = axis.spacing
    if max(stride, dilation) > 1 or step > _MAX_PHASES:
        return [_Phase(range(count), range(axis.size), (stride, axis.low, dilation, step))]
    return [
        _Phase(
            range(first, count, step),
            range((axis.low - first) % step, axis.size, step),
            (1, (axis.low - first) // step, 1, 1),
        )
        for first in range(min(step, count))
    ]


def _subsampled(t: Translator, ref: Value, ranges: dict[int, range]) -> Value:
    shape = replaced(ref.shape, {k: len(r) for k, r in ranges.items()})
    index = algebra.dims(shape)
    return t.view(
        ref, replaced(index, {k: r.start + r.step * index[k] for k, r in ranges.items()}), shape
    )


def _by_routine(t: Translator, x: Value, w: Value, axes: Sequence[Window], dims: Dims) -> Value:
    if len(axes) == 3:
        x, w = _with_depth_as_channels(t, x, w, axes[0])
        flat = (dims[0] * dims[1], *dims[2:])
        return t.reshape(_by_routine(t, x, w, axes[1:], flat), dims)
    extra = [1] * (2 - len(axes))
    axes = [*[Window()] * len(extra), *axes]
    x = t.reshape(x, (dims[0], *extra, *dims_of(x)[1:]))
    w = t.reshape(w, (*extra, *dims_of(w)))
    spans = [axis.padding.size(n) for axis, n in zip(axes, dims_of(x)[1:3], strict=True)]
    require_fits(x.dtype, (dims[0], *spans, dims_of(x)[-1]))
    images, filters = t.in_memory(x), t.in_memory(w)
    shape = (dims[0], *extra, *dims[1:])
    out = t.new_array(x.dtype, (*shape[:-2], math.prod(shape[-2:])))
    *pixel, group, channel = algebra.dims(shape)
    grouped = t.view(out, [*pixel, group * shape[-1] + channel], shape)
    routine = routines.conv2d(x.dtype)

    def convolve(phases: Sequence[_Phase], group: Sequence[Index]) -> None:
        image, taps, pixels = (t.line(ref, 3, *group) for ref in (images, filters, grouped))
        taps = _subsampled(t, taps, {k: phase.taps for k, phase in enumerate(phases)})
        pixels = _subsampled(t, pixels, {k + 1: phase.pixels for k, phase in enumerate(phases)})
        if 0 in taps.shape:
            t.store(pixels, t.constant(0, x.dtype))
        else:
            geometry = t.copy_of(t.constant([phase.geometry for phase in phases], INT64))
            t.call(routine, [image, taps, geometry, pixels], [3])

    for phases in itertools.product(*map(_phases, axes, shape[1:3])):
        t.for_each(dims[-2:-1], functools.partial(convolve, phases))
    return t.reshape(t.load(out), dims)


def _with_depth_as_channels(t: Translator, x: Value, w: Value, axis: Window) -> tuple[Value, Value]:
    """Makes each window along the first spatial axis an image, with its taps as more channels."""
    batch, depth, *plane, groups, inputs = dims_of(x)
    wide = padded(t, x, t.constant(0, x.dtype), [Padding(), axis.padding, *[Padding()] * 4])
    shape = (batch, axis.count(depth), *plane, groups, axis.size, inputs)
    image, place, *middle, tap, channel = algebra.dims(shape)
    x = t.reindex(wide, [image, *windows.under([axis], [place], [tap]), *middle, channel], shape)
    w = t.transpose(w, (1, 2, 0, 3, 4, 5))
    return (
        t.reshape(t.load(t.copy_of(x)), (batch * shape[1], *plane, groups, axis.size * inputs)),
        t.reshape(w, (*dims_of(w)[:2], axis.size * inputs, *dims_of(w)[4:])),
    )
