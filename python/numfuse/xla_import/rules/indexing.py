"""Slices and gathers at places that are known only at run time. Every start is clamped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.xla_import.arrays import Dims, dims_of, others
from numfuse.xla_import.errors import Invalid, require
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, Update, require_kind, rule


def _starts(t: Translator, starts: Sequence[Tensor], dims: Dims, sizes: Dims) -> list[Index]:
    if len(sizes) != len(dims) or not all(0 <= s <= n for s, n in zip(sizes, dims, strict=True)):
        raise Invalid(f"a slice with the sizes {list(sizes)} does not fit in {list(dims)}")
    values = [x.value for x in starts]
    if len(starts) == 1 and starts[0].dims == (len(dims),):
        values = [t.element(values[0], [k]) for k in range(len(dims))]
    is_complete = len(values) == len(dims) and not any(x.shape for x in values)
    require(is_complete, f"it needs one scalar start for each of {len(dims)} axes")
    for x in starts:
        require_kind(x.type, "iu")
    axes = zip(values, dims, sizes, strict=True)
    return [folding.index_of(t.clamped(x, n - size)) for x, n, size in axes]


def _box(starts: Sequence[Index], sizes: Dims) -> list[Index]:
    return [start + d for start, d in zip(starts, algebra.dims(sizes), strict=True)]


@rule("dynamic-slice", "dynamic_slice_sizes")
def dynamic_slice(t: Translator, i: Instruction, x: Tensor, *starts: Tensor) -> Tensor:
    sizes = i.integers("dynamic_slice_sizes")
    return x.holding(t.part(x.value, _box(_starts(t, starts, x.dims, sizes), sizes), sizes))


@rule("dynamic-update-slice", trees=True)
def dynamic_update_slice(t: Translator, i: Instruction, x: Any, part: Any, *starts: Any) -> Any:
    require(type(x) is not tuple, "an operand is a tuple where an array is needed")
    new = t.array(part)
    require(new.type is x.type, f"the update must have the type {x.type}, not {new.type}")
    box = _box(_starts(t, t.arrays(starts), x.dims, new.dims), new.dims)
    if new.dims == x.dims or 0 in new.dims:
        return new if new.dims == x.dims else x
    return Update(
        x.type, x.dims, x, lambda ref: t.store(t.view(ref, box, new.dims), new.value), t.location
    )


class Starts(NamedTuple):
    """Where the slices of a gather, or the windows of a scatter, start."""

    batch: Dims  # There is one slice for each index of these.
    vectors: dict[int, Value]  # By the operand's axis: integers, with the sizes `batch`.
    paired: dict[int, int]  # The operand's batching axes, and their axes in `batch`.


def read_starts(
    t: Translator, i: Instruction, dims: Dims, indices: Tensor, names: Sequence[str]
) -> Starts:
    """`names` are the attributes for the indexed axes, and the operand's and indices' batching."""
    require_kind(indices.type, "iu")
    if not 0 <= (vector := i.integer("index_vector_dim")) <= indices.rank:
        raise i.bad("index_vector_dim", f"from 0 to {indices.rank}")
    indexed = i.axes(names[0], len(dims))
    if len(indexed) != (*indices.dims, 1)[vector]:
        raise i.bad(names[0], f"one axis for each number in an index vector of {indices}")
    own, theirs = i.axes(names[1], len(dims), True), i.axes(names[2], indices.rank, True)
    pairs = list(zip(own, theirs, strict=False))
    agree = len(own) == len(theirs) and all(dims[a] == indices.dims[b] for a, b in pairs)
    if not agree or vector in theirs or set(own) & set(indexed):
        raise i.bad(names[1], f"axes that are not indexed, with the sizes of {names[2]}")
    batch = tuple(n for k, n in enumerate(indices.dims) if k != vector)

    def component(k: int) -> Value:
        if math.prod(batch) == 1:
            index = [k * (axis == vector) for axis in range(indices.rank)]
            return t.broadcast(t.element(indices.value, index), batch)
        return indices.value if vector == indices.rank else t.line(indices.value, vector, k)

    vectors = {axis: component(k) for k, axis in enumerate(indexed)}
    return Starts(batch, vectors, {a: b - (b > vector) for a, b in pairs})


def window_axes(i: Instruction, rank: int, starts: Starts, names: Sequence[str]) -> dict[int, int]:
    """For the operand's axes that slices keep: their axes in the array of all the slices.

    `names` are the attributes for those axes, and for the operand's axes that slices drop.
    """
    dropped = i.axes(names[1], rank)
    kept = others(rank, dropped, list(starts.paired))
    axes = i.axes(names[0], len(kept) + len(starts.batch))
    if len(axes) != len(kept) or list(axes) != sorted(axes) or set(dropped) & set(starts.paired):
        raise i.bad(names[0], f"{len(kept)} axes in order, one for each that is not in {names[1]}")
    return dict(zip(kept, axes, strict=True))


def element_positions(
    t: Translator, starts: Starts, window: dict[int, int], highest: Sequence[int], dims: Dims
) -> list[Value]:
    """For each axis of the operand, where the elements of all the slices lie along it."""
    index, batch_axes = algebra.dims(dims), others(len(dims), list(window.values()))
    positions = []
    for axis, last in enumerate(highest):
        own = window.get(axis, batch_axes[starts.paired[axis]] if axis in starts.paired else None)
        position = t.index(0 if own is None else index[own], dims)
        if axis in starts.vectors:
            start = t.spread(t.clamped(starts.vectors[axis], last), batch_axes, dims)
            position = t.elementwise("add", start, position)
        positions.append(position)
    return positions


def all_slices(starts: Starts, window: dict[int, int], sizes: Sequence[int]) -> Dims:
    """The sizes of the array of all the slices."""
    own, batch = {at: sizes[axis] for axis, at in window.items()}, iter(starts.batch)
    return tuple(own[k] if k in own else next(batch) for k in range(len(own) + len(starts.batch)))


_GATHER = "start_index_map", "operand_batching_dims", "start_indices_batching_dims"


@rule(
    "gather",
    f"{' '.join(_GATHER)} offset_dims collapsed_slice_dims index_vector_dim slice_sizes "
    "indices_are_sorted",
)
def gather(t: Translator, i: Instruction, x: Tensor, indices: Tensor) -> Tensor:
    starts = read_starts(t, i, x.dims, indices, _GATHER)
    window = window_axes(i, x.rank, starts, ("offset_dims", "collapsed_slice_dims"))
    sizes = i.integers("slice_sizes")
    limits = [n if axis in window else min(n, 1) for axis, n in enumerate(x.dims)]
    if len(sizes) != x.rank or not all(0 <= s <= n for s, n in zip(sizes, limits, strict=True)):
        raise i.bad("slice_sizes", f"sizes of at most {limits}")
    dims = all_slices(starts, window, sizes)
    if 0 in sizes or 0 in dims:
        return x.holding(t.full(0, x.value.dtype, dims))
    highest = [n - size for n, size in zip(dims_of(x.value), sizes, strict=True)]
    positions = element_positions(t, starts, window, highest, dims)
    exact: list[Any] = list(map(t.exact, positions))
    if None not in exact:
        return x.holding(t.reindex(x.value, exact, dims))
    return x.holding(t.gather(x.value, positions))
