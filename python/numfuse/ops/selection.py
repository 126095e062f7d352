"""Choosing, finding and taking elements."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import BOOL, INT64, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Tensor, allocate, new_array, refs_of
from numfuse.ops.conversion import (
    asarray,
    check_cast,
    is_scalar,
    operand,
    result_type,
    sizes_of,
    tensor,
    wrapped_value,
)
from numfuse.ops.creation import positions
from numfuse.ops.python_numbers import from_index
from numfuse.ops.rearranging import flattened, placed
from numfuse.ops.registry import implements, lookup, xp
from numfuse.ops.sizes import (
    at_most_value,
    broadcast_shapes,
    require,
    stretch,
    to_axis,
)
from numfuse.ops.subscripts import checked_indices, true_positions
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.ufuncs import check_buffered_output, deliver, spread
from numfuse.ops.values import cast, fail, prim


def truths_of(obj: Any) -> Value:
    return cast(tensor(obj).read(), BOOL)


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        fail(ValueError("either both or neither of x and y should be given"))
    mask, operands = tensor(condition), [operand(x) for x in choices]
    dtype = result_type(*operands)
    shape = broadcast_shapes(mask.sizes, *map(sizes_of, operands))
    values = [
        spread(x, shape) for x in (truths_of(mask), *(wrapped_value(x, dtype) for x in operands))
    ]
    return new_array(prim.select(*values), layout.common_order(shape, refs_of(mask, *operands)))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    conditions = [tensor(c) for c in condlist]
    choices = [operand(x) for x in (*choicelist, default)]
    if not conditions or len(conditions) != len(choices) - 1:
        fail(ValueError("list of cases must be same length as list of conditions, and not empty"))
    if any(condition.dtype != BOOL for condition in conditions):
        fail(TypeError("invalid entry in condlist: should be boolean ndarray"))
    dtype = result_type(*choices)
    shape = broadcast_shapes(*map(sizes_of, (*conditions, *choices)))
    *values, x = [stretch(wrapped_value(choice, dtype), shape) for choice in choices]
    for condition, value in reversed(list(zip(conditions, values, strict=True))):
        x = prim.select(stretch(condition.read(), shape), value, x)
    return new_array(x)


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any) -> Any:
    index, options = tensor(a), [operand(x) for x in choices]
    check_cast(index.dtype, INT64, "safe")
    shape = broadcast_shapes(index.sizes, *map(sizes_of, options))
    picks = new_array(stretch(cast(index.read(), INT64), shape))
    valid = xp.all((picks >= 0) & (picks < len(options)))
    require(valid.read(), ValueError, "invalid entry in choice array")
    chosen = select([picks == k for k in range(len(options))], options, options[0])
    return chosen if shape else chosen[()]


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any) -> Array:
    a = asarray(x)
    if not a.ndim or not isinstance(condlist, list | tuple) or any(map(is_scalar, condlist)):
        raise Unsupported("np.piecewise compiles for an array and a list of masks")
    masks = [asarray(condition, BOOL) for condition in condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~functools.reduce(operator.or_, masks))
    if len(funclist) != len(masks):
        fail(ValueError("np.piecewise needs a function for each condition, and at most one more"))
    result: Array = xp.zeros_like(a)

    def apply(function: Any, mask: Array) -> None:
        result[mask] = function(a[mask])

    for mask, piece in zip(masks, funclist, strict=True):
        if callable(piece):
            builder().branch(
                mask.any().read(), functools.partial(apply, lookup(piece) or piece, mask)
            )
        else:
            result[mask] = piece
    return result


def side_by_side(columns: Sequence[Value]) -> tuple[Array, ...]:
    """NumPy returns several arrays of indices as the columns of one."""
    shape = columns[0].shape
    table = allocate(INT64, (*shape, len(columns)))
    views = tuple(table.viewed((*algebra.dims(shape), k), shape) for k in range(len(columns)))
    for view, column in zip(views, columns, strict=True):
        view.write(column)
    return views


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Array, ...]:
    mask = truths_of(a)
    if not mask.shape:
        fail(ValueError("Calling nonzero on 0d arrays is not allowed."))
    return side_by_side(true_positions(mask))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return new_array(true_positions(flattened(truths_of(a)))[0])


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    mask = truths_of(a)
    if not mask.shape:
        raise Unsupported("np.argwhere does not compile for a scalar")
    return xp.array([new_array(column) for column in true_positions(mask)]).T


def places_in(indices: Any, n: Index, mode: str) -> Value:
    """Indices into an axis of size `n`, under the `mode` of `take` and `put`."""
    given = indices if isinstance(indices, Array) else asarray(indices, INT64)
    check_cast(given.dtype, INT64, "same_kind")
    if mode == "raise":
        return checked_indices(given.read(), n)
    if mode not in ("wrap", "clip"):
        fail(ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'"))
    require(at_most_value(1, n), None, "indices into an empty axis are wrapped or clipped")
    wide, size = given.astype(INT64), from_index(n)
    places: Value = (wide % size if mode == "wrap" else xp.clip(wide, 0, from_index(n - 1))).read()
    return places


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tensor:
    x = tensor(a).read()
    x = flattened(x) if axis is None or not x.shape else x
    axis = 0 if axis is None else to_axis(axis, len(x.shape))
    check_buffered_output(x.dtype, out)
    places = places_in(indices, x.shape[axis], mode)
    shape = (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :])
    counts = [positions(shape, k) for k in range(len(shape))]
    counts[axis : axis + len(places.shape)] = [placed(places, axis, shape)]
    return deliver(builder().gather(x, counts), None, out)


def _key_along(a: Array, indices: Any, axis: Any) -> tuple[Any, ...]:
    axis = to_axis(axis, a.ndim)
    if not isinstance(indices, Array) or indices.dtype.kind not in "iu":
        fail(IndexError("`indices` must be an integer array"))
    if indices.ndim != a.ndim:
        fail(ValueError("`indices` and `arr` must have the same number of dimensions"))
    key = list(xp.indices(a.shape, sparse=True))
    key[axis] = indices
    return tuple(key)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Any, axis: Any = -1) -> Any:
    a = arr.flatten() if axis is None else arr
    return a[_key_along(a, indices, 0 if axis is None else axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise Unsupported("np.put_along_axis does not compile with axis=None; use np.put")
    arr[_key_along(arr, indices, axis)] = values


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    if tensor(condition).ndim != 1:
        fail(ValueError("condition must be a 1-d array"))
    return take(a, flatnonzero(condition), axis)


@implements(method="compress")
def compress_method(a: Tensor, condition: Any, axis: Any = None) -> Tensor:
    return compress(condition, a, axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Tensor:
    return take(arr, flatnonzero(condition))


def unravelled(flat: Value, shape: Shape) -> list[Value]:
    """The coordinates of flat positions that are known to lie within `shape`."""
    inner: list[Value] = []
    for n in reversed(shape[1:]):
        size = builder().index(algebra.maximum(n, 1))
        inner.insert(0, prim.remainder(flat, size))
        flat = prim.quotient(flat, size)
    return [flat, *inner] if shape else []
