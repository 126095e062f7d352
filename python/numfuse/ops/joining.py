"""Joining and splitting. Each piece is stored through a view of one new array."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.ops import layout
from numfuse.ops.array import Array, allocate, new_array
from numfuse.ops.conversion import asarray, check_cast, is_scalar, operand, result_type, tensor
from numfuse.ops.indexing import along, bounds_message, checked_position, section
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.registry import added_in_later_numpy, implements, xp
from numfuse.ops.sizes import (
    at_most_value,
    is_equal,
    larger,
    replaced,
    require,
    require_equal,
    smaller,
    to_axis,
    to_sequence,
    wrap_negative,
)
from numfuse.ops.tracing import Traced, Unsupported
from numfuse.ops.ufuncs import deliver
from numfuse.ops.values import fail, prim, to_dtype
from numfuse.ops.views import axes_to_add, expand_dims

# For a piece of some rank: the axes to add to it, and the axis to join along.
Plan: TypeAlias = Callable[[int], tuple[Sequence[int], Any]]
_EMPTY = "need at least one array to concatenate"


def _concatenated(pieces: Sequence[Array], axis: Any, dtype: Any, casting: str) -> Array:
    first = pieces[0]
    if not first.ndim:
        fail(ValueError("zero-dimensional arrays cannot be concatenated"))
    axis, shape = to_axis(axis, first.ndim), list(first.sizes)
    target = result_type(*pieces) if dtype is None else to_dtype(dtype)
    for piece in pieces:
        if piece.ndim != first.ndim:
            fail(ValueError("all the input arrays must have same number of dimensions"))
        check_cast(piece.dtype, target, casting)
        for k, n in enumerate(piece.sizes):
            message = f"the arrays to join must match along axis {k}, but have sizes {{}} and {{}}"
            shape[k] = shape[k] if k == axis else require_equal(shape[k], n, message)
    ends = list(itertools.accumulate((piece.sizes[axis] for piece in pieces), initial=0))
    whole = replaced(shape, axis, ends[-1])
    result = allocate(target, whole, layout.joined_order(whole, [piece.ref for piece in pieces]))
    for piece, start in zip(pieces, ends, strict=False):
        section(result, axis, start, piece.sizes[axis]).write(piece.read())
    return result


def _joined_rows(rows: Array, plan: Plan, dtype: Any, casting: str) -> Array:
    """Joins the items of an array, whose number may be known only at run time."""
    require(at_most_value(1, to_index(rows.length())), ValueError, _EMPTY)
    added, axis = plan(rows.ndim - 1)
    rows = expand_dims(rows, [k + 1 for k in added])
    if rows.ndim < 2:
        fail(ValueError("zero-dimensional arrays cannot be concatenated"))
    axis = to_axis(axis, rows.ndim - 1)
    count, *shape = rows.sizes
    target = rows.dtype if dtype is None else to_dtype(dtype)
    check_cast(rows.dtype, target, casting)
    whole = replaced(shape, axis, count * shape[axis])
    result = allocate(target, whole, layout.joined_order(whole, [rows[0, ...].ref]))
    row, *dims = algebra.dims(rows.sizes)
    places = replaced(dims, axis, row * shape[axis] + dims[axis])
    result.viewed(places, rows.sizes).write(rows.read())
    return result


def _joined(arrays: Any, plan: Plan, dtype: Any = None, casting: str = "same_kind") -> Array:
    if isinstance(arrays, Traced):
        return _joined_rows(asarray(arrays), plan, dtype, casting)
    if not isinstance(arrays, list | tuple):
        fail(TypeError("arrays to join must be passed as a sequence such as a list or a tuple"))
    if not arrays:
        fail(ValueError(_EMPTY))
    pieces = [asarray(a) for a in arrays]
    raised = [expand_dims(a, added) if (added := plan(a.ndim)[0]) else a for a in pieces]
    return _concatenated(raised, plan(pieces[0].ndim)[1], dtype, casting)


def _delivered(arrays: Any, plan: Plan, out: Any, dtype: Any, casting: str) -> Any:
    if out is None:
        return _joined(arrays, plan, dtype, casting)
    if dtype is not None or not isinstance(out, Array):
        fail(TypeError("`out` must be an array, and cannot be given with `dtype`"))
    return deliver(_joined(arrays, plan, out.dtype, casting).read(), None, out)


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    if axis is None and isinstance(arrays, list | tuple):
        common = result_type(*map(operand, arrays)) if arrays else None
        arrays = [asarray(a, common if is_scalar(a) else None).flatten() for a in arrays]
    elif axis is None:
        arrays = [asarray(arrays).flatten()]
    return _delivered(arrays, lambda ndim: ((), 0 if axis is None else axis), out, dtype, casting)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    return _delivered(arrays, lambda ndim: ([to_axis(axis, ndim + 1)], axis), out, dtype, casting)


def _define_stack(function: Any, plan: Plan) -> None:
    @implements(function)
    def stacked(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Array:
        return _joined(tup, plan, dtype, casting)


_define_stack(np.hstack, lambda ndim: (axes_to_add(1, ndim), int(ndim > 1)))
_define_stack(np.vstack, lambda ndim: (axes_to_add(2, ndim), 0))
_define_stack(np.dstack, lambda ndim: (axes_to_add(3, ndim), 2))
_define_stack(np.column_stack, lambda ndim: (range(ndim, 2), 1))


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([asarray(arr), asarray(values)], axis)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        fail(TypeError("np.block arranges blocks with lists, not tuples"))
    if not isinstance(blocks, list):
        return 0
    depths = set(map(_depth, blocks))
    if len(depths) != 1:
        fail(ValueError("the lists of np.block are empty, or differ in depth"))
    return 1 + depths.pop()


def _rank(blocks: Any) -> int:
    return max(map(_rank, blocks)) if isinstance(blocks, list) else tensor(blocks).ndim


@implements(np.block)
def block(arrays: Any) -> Any:
    rank = max(_depth(arrays), _rank(arrays))

    def assemble(blocks: Any) -> Any:
        if isinstance(blocks, list):
            return concatenate([assemble(item) for item in blocks], -_depth(blocks))
        return xp.array(blocks, copy=None, ndmin=rank)

    return assemble(arrays) if isinstance(arrays, list) else xp.array(arrays)


def _is_count(sections: Any) -> bool:
    return is_scalar(sections) or (isinstance(sections, Array) and not sections.ndim)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    a = asarray(ary)
    axis = to_axis(axis, a.ndim)
    if not _is_count(indices_or_sections):
        cuts = itertools.pairwise([0, *to_sequence(indices_or_sections), None])
        return [a[along(axis, slice(start, stop))] for start, stop in cuts]
    count, n = static_int(indices_or_sections), a.sizes[axis]
    if count <= 0:
        fail(ValueError("number sections must be larger than 0."))
    each, extra = n // count, 0 if is_equal(n % count, 0) else n % count
    starts = [k * each + algebra.minimum(k, extra) for k in range(count + 1)]
    return [section(a, axis, start, stop - start) for start, stop in itertools.pairwise(starts)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    a = asarray(ary)
    if not -a.ndim <= static_int(axis) < a.ndim:
        fail(IndexError("tuple index out of range"))
    if _is_count(indices_or_sections):
        count = static_int(indices_or_sections)
        if count == 0:
            fail(ZeroDivisionError("integer modulo by zero"))
        rest = a.sizes[static_int(axis)] % abs(count)
        require_equal(rest, 0, "array split does not result in an equal division")
    return array_split(a, indices_or_sections, axis)


def _define_split(function: Any, rank: int, axis: int) -> None:
    @implements(function)
    def split_along(ary: Any, indices_or_sections: Any) -> list[Array]:
        a = asarray(ary)
        if a.ndim < rank:
            fail(ValueError(f"{function.__name__} only works on {rank} or more dimensions"))
        return split(a, indices_or_sections, min(axis, a.ndim - 1))


_define_split(np.hsplit, 1, 1)
_define_split(np.vsplit, 2, 0)
_define_split(np.dsplit, 3, 2)


@implements(*added_in_later_numpy("unstack"))
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(xp.moveaxis(x, axis, 0))


def _with_axis(arr: Any, axis: Any) -> tuple[Array, int, layout.Order]:
    a = asarray(arr).flatten() if axis is None else asarray(arr)
    return a, 0 if axis is None else to_axis(axis, a.ndim), layout.named_order("A", a.ndim, a.ref)


def _moved(source: Array, axis: int, start: Index, target: Array, place: Index, n: Index) -> None:
    section(target, axis, place, n).write(section(source, axis, start, n).read())


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis, order = _with_axis(arr, axis)
    n = a.sizes[axis]
    if is_scalar(obj) and tensor(obj).dtype.kind in "iu":
        k = checked_position(to_index(obj), n, axis)
        result = allocate(a.dtype, replaced(a.sizes, axis, larger(n - 1, 0)), order)
        _moved(a, axis, 0, result, 0, k)
        _moved(a, axis, k + 1, result, k, n - 1 - k)
        return result
    keep = xp.ones(from_index(n), bool)
    if not isinstance(obj, slice):
        obj = list(obj) if isinstance(obj, tuple) else obj
        if tensor(obj).dtype.kind == "b":
            message = "a boolean `obj` must be one-dimensional and match the length of the axis"
            require_equal(tensor(obj).sizes[0] if tensor(obj).ndim == 1 else -1, n, message)
    keep[obj] = False
    kept = a[along(axis, keep)]
    return new_array(kept.read(), order) if isinstance(obj, slice) else kept


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    if not is_scalar(obj):
        raise Unsupported("np.insert compiles for one position only")
    a, axis, order = _with_axis(arr, axis)
    n, given = a.sizes[axis], to_index(obj)
    inside = prim.bit_and(at_most_value(-n, given), at_most_value(given, n))
    require(inside, IndexError, bounds_message(axis), given, n)
    k = larger(smaller(wrap_negative(given, n), n), 0)
    new = xp.moveaxis(xp.array(values, a.dtype, ndmin=a.ndim), 0, axis)
    count = new.sizes[axis]
    result = allocate(a.dtype, replaced(a.sizes, axis, n + count), order)
    _moved(a, axis, 0, result, 0, k)
    section(result, axis, k, count)[...] = new
    _moved(a, axis, k, result, k + count, n - k)
    return result
