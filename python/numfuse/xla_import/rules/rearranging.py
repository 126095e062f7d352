"""Ops that move elements to places which are known when compiling."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.xla_import.arrays import dims_of, replaced
from numfuse.xla_import.errors import Invalid, require
from numfuse.xla_import.rules.conversions import converted, reinterpreted
from numfuse.xla_import.shapes import S64, ArrayShape, require_fits
from numfuse.xla_import.syntax import INTEGER, Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_shape, rule, shape_of

_RANGE = re.compile(rf"\[({INTEGER}):({INTEGER})(?::({INTEGER}))?\]")
_RANGES = re.compile(rf"\{{(?:{_RANGE.pattern},?)*+\}}")
_PADDING = re.compile(rf"({INTEGER})_({INTEGER})(?:_({INTEGER}))?")
# Elements of an integer array up to which its scalars are followed, as those of an index must be.
MAX_INDEX_VECTOR = 32


@rule("broadcast", "dimensions")
def broadcast(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    dims = i.array.dims
    axes = i.axes("dimensions", len(dims), optional=not x.dims)
    if len(axes) != x.rank or any(n not in (1, dims[k]) for n, k in zip(x.dims, axes, strict=True)):
        raise i.bad("dimensions", f"the axes of {i.array} that have the sizes of {x}")
    return x.holding(t.spread(x.value, axes, dims))


def _reshaped(t: Translator, x: Tensor, dims: Sequence[int]) -> Value:
    if math.prod(dims) != math.prod(x.dims):
        raise Invalid(f"{x} has {math.prod(x.dims)} elements, not {math.prod(dims)}")
    if x.type.kind in "iu" and x.dims and not dims:
        return t.element(x.value, [0] * x.rank)
    return t.reshape(x.value, dims)


@rule("reshape", "inferred_dimension")
def reshape(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return x.holding(_reshaped(t, x, i.array.dims))


def _memory_order(shape: ArrayShape) -> Sequence[int]:
    """The axes, outermost first."""
    require(not (shape.layout and shape.layout.is_tiled), "tiled layouts are not supported")
    return shape.layout.minor_to_major[::-1] if shape.layout else range(len(shape.dims))


@rule("bitcast")
def bitcast(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    """The one op whose value depends on layouts."""
    require(x.type.bits == i.array.type.bits, "it must keep the width of the elements")
    stored = i.operands[0].array if i.operands[0].shape else ArrayShape(x.type, x.dims)
    order, dims = _memory_order(i.array), i.array.dims
    as_stored = x.holding(t.transpose(x.value, _memory_order(stored)))
    y = t.spread(_reshaped(t, as_stored, [dims[axis] for axis in order]), order, dims)
    return reinterpreted(t, x.holding(y), i.array.type)


@rule("transpose", "dimensions")
def transpose(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    if len(order := i.axes("dimensions", x.rank)) != x.rank:
        raise i.bad("dimensions", f"all {x.rank} axes in some order")
    return x.holding(t.transpose(x.value, order))


def flipped(t: Translator, x: Value, axes: Sequence[int]) -> Value:
    index = algebra.dims(x.shape)
    return t.reindex(x, replaced(index, {k: x.shape[k] - 1 - index[k] for k in axes}), x.shape)


@rule("reverse", "dimensions")
def reverse(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return x.holding(flipped(t, x.value, i.axes("dimensions", x.rank)))


@rule("iota", "iota_dimension")
def iota(t: Translator, i: Instruction) -> Tensor:
    dims = i.array.dims
    positions = t.index(algebra.dims(dims)[i.axis("iota_dimension", len(dims))], dims)
    return converted(t, Tensor(S64, positions), i.array.type)


@rule("slice", "slice")
def static_slice(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    text = "".join(i.text("slice").split())
    ranges = [(int(a), int(b), int(step or 1)) for a, b, step in _RANGE.findall(text)]
    is_valid = _RANGES.fullmatch(text) and len(ranges) == x.rank
    pairs = zip(ranges, x.dims, strict=False)
    if not is_valid or not all(0 <= a <= b <= n and step > 0 for (a, b, step), n in pairs):
        raise i.bad("slice", f"[start:limit] or [start:limit:stride] within each axis of {x}")
    dims = [-((a - b) // step) for a, b, step in ranges]
    index_map = [a + step * d for (a, _, step), d in zip(ranges, algebra.dims(dims), strict=True)]
    return x.holding(t.part(x.value, index_map, dims))


@rule("concatenate", "dimensions")
def concatenate(t: Translator, i: Instruction, first: Tensor, *rest: Tensor) -> Tensor:
    axis = i.axis("dimensions", first.rank)
    for x in rest:
        own = {axis: x.dims[axis]} if x.rank == first.rank else {}
        require_shape("an operand", shape_of(x), ArrayShape(first.type, replaced(first.dims, own)))
    return first.holding(joined(t, [x.value for x in (first, *rest)], axis))


def joined(t: Translator, parts: Sequence[Value], axis: int) -> Value:
    parts = [x for x in parts if x.shape[axis] != 0] or parts[:1]
    dims = replaced(parts[0].shape, {axis: sum(x.shape[axis] for x in parts)})
    if len(parts) == 1:
        return parts[0]
    if wrapped := _wrapped(t, parts, axis, dims):
        return wrapped
    ref, start = t.new_array(parts[0].dtype, dims), 0
    for x in parts:
        index = algebra.dims(x.shape)
        t.store(t.view(ref, replaced(index, {axis: index[axis] + start}), x.shape), x)
        start += dims_of(x)[axis]
    result = t.load(ref)
    if result.dtype.kind in "iu" and math.prod(dims) <= MAX_INDEX_VECTOR:
        t.joined[result] = axis, parts
    return result


def _wrapped(t: Translator, parts: Sequence[Value], axis: int, dims: Sequence[int]) -> Value | None:
    """Slices of one array that go round an axis, as those of a roll do, need no memory."""
    source, first = t.origin(parts[0])
    if len(source.shape) != len(dims) or math.prod(dims) <= MAX_INDEX_VECTOR:
        return None
    shift, size, start = first[axis] - algebra.dims(parts[0].shape)[axis], source.shape[axis], 0
    if not isinstance(shift, int) or any(
        axis in algebra.axes_of(e) for e in replaced(first, {axis: 0})
    ):
        return None
    for x in parts:
        at = (algebra.dims(x.shape)[axis] + start + shift) % size
        if t.origin(x) != (source, replaced(first, {axis: at})):
            return None
        start += dims_of(x)[axis]
    return t.reindex(
        source, replaced(first, {axis: (algebra.dims(dims)[axis] + shift) % size}), dims
    )


class Padding(NamedTuple):
    """Along one axis. The two ends may be negative."""

    low: int = 0
    high: int = 0
    interior: int = 0

    def size(self, n: int) -> int:
        return self.low + n + max(n - 1, 0) * self.interior + self.high

    def kept(self, n: int) -> range:
        """The elements that are not cropped."""
        step = self.interior + 1
        return range(max(-(self.low // step), 0), min(n, -((self.low - self.size(n)) // step)))


def padded(t: Translator, x: Value, fill: Value, paddings: Sequence[Padding]) -> Value:
    dims = [max(p.size(n), 0) for p, n in zip(paddings, dims_of(x), strict=True)]
    require_fits(x.dtype, dims)
    kept = [p.kept(n) for p, n in zip(paddings, dims_of(x), strict=True)]
    sizes = [max(r.stop - r.start, 0) for r in kept]
    if 0 in sizes:
        return t.broadcast(fill, dims)
    index = algebra.dims(sizes)
    x = t.reindex(x, [d + r.start for d, r in zip(index, kept, strict=True)], sizes)
    if sizes == dims:
        return x
    places: list[Index] = [
        (d + r.start) * (p.interior + 1) + p.low
        for d, r, p in zip(index, kept, paddings, strict=True)
    ]
    ref = t.copy_of(t.broadcast(fill, dims))
    t.store(t.view(ref, places, sizes), x)
    return t.load(ref)


@rule("pad", "padding")
def pad(t: Translator, i: Instruction, x: Tensor, fill: Tensor) -> Tensor:
    require_shape("the padding value", shape_of(fill), ArrayShape(x.type))
    found = [_PADDING.fullmatch(word) for word in i.text("padding").split("x")] if x.dims else []
    paddings = [Padding(*(int(n or 0) for n in each.groups())) for each in found if each]
    pairs = zip(paddings, x.dims, strict=False)
    is_valid = len(found) == len(paddings) == x.rank
    if not is_valid or any(p.interior < 0 or p.size(n) < 0 for p, n in pairs):
        raise i.bad(
            "padding", f"low_high[_interior] for each axis of {x}, leaving no size negative"
        )
    return x.holding(padded(t, x.value, fill.value, paddings))
