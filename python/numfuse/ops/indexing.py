"""Subscripts: parsing a key, and the view that its integers and slices select."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import BOOL, INT64
from numfuse.ops.array import Array, Tensor
from numfuse.ops.conversion import SEQUENCES, asarray, tensor, weak_type
from numfuse.ops.python_numbers import to_index
from numfuse.ops.sizes import (
    at_most,
    at_most_value,
    equal_value,
    larger,
    require,
    smaller,
    wrap_negative,
)
from numfuse.ops.tracing import TracedNumber, builder
from numfuse.ops.values import fail, prim

_BAD_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)


@dataclass
class Selection:
    """A parsed subscript. `view` has the key's integers and slices applied."""

    view: Array
    # The index arrays and masks, each with the first axis of `view` that it applies to.
    advanced: list[tuple[int, Tensor]] = field(default_factory=list)
    adjacent: bool = True  # Whether the axes that they make stay in place, or go first.
    is_element: bool = False  # Whether the key is one integer per axis.
    copies: bool = False  # Whether it holds a 0-d array in place of an integer.


def bounds_message(axis: int) -> str:
    return f"index {{}} is out of bounds for axis {axis} with size {{}}"


def checked_position(i: Index, n: Index, axis: int = 0) -> Index:
    """The place in `range(n)` that the index `i` names, or IndexError."""
    inside = prim.bit_and(at_most_value(-n, i), at_most_value(i, n - 1))
    require(inside, IndexError, bounds_message(axis), i, n)
    wrapped = wrap_negative(i, n)
    if at_most(0, i) is None:
        return builder().assume(builder().index(wrapped), 0, n - 1)
    return wrapped


def _clamped(bound: Any, n: Index, low: Index, high: Index) -> Index:
    return larger(smaller(wrap_negative(to_index(bound), n), high), low)


def slice_range(key: slice, n: Index) -> tuple[Index, Index, Index]:
    """The start, step and length of a slice of an axis of size `n`."""
    step = 1 if key.step is None else to_index(key.step)
    require(prim.bit_not(equal_value(step, 0)), ValueError, "slice step cannot be zero")
    forward = at_most(0, step)
    if forward is None:
        require(at_most_value(1, step), None, "the step of a slice is negative at run time")
    if forward is False:
        start = n - 1 if key.start is None else _clamped(key.start, n, -1, n - 1)
        stop = -1 if key.stop is None else _clamped(key.stop, n, -1, n - 1)
        span, stride = start - stop, -step
    else:
        start = 0 if key.start is None else _clamped(key.start, n, 0, n)
        stop = n if key.stop is None else _clamped(key.stop, n, 0, n)
        span, stride = stop - start, step
    length = (larger(span, 0) - 1) // larger(stride, 1) + 1
    return (0, 1, 0) if length == 0 else (start, step, length)


def _parsed(item: Any) -> Any:
    """None, Ellipsis, a slice, an Index, or a Tensor of integers or booleans."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if weak_type(item) is int or (isinstance(item, int | np.integer) and type(item) is not bool):
        return to_index(item)
    if not isinstance(item, (Tensor, TracedNumber, bool, np.bool_, *SEQUENCES)):
        if not hasattr(item, "as_array"):
            fail(IndexError(_BAD_INDEX))
    x = tensor(item)
    if isinstance(item, SEQUENCES) and 0 in x.sizes:
        return asarray(x, INT64)
    if x.dtype.kind not in "biu":
        fail(IndexError(_BAD_INDEX))
    return x if x.ndim or x.dtype == BOOL else x.as_index()


def _axes_used(item: Any) -> int:
    if isinstance(item, Tensor):
        return item.ndim if item.dtype == BOOL else 1
    return int(item is not None and item is not Ellipsis)


def select(a: Array, key: Any) -> Selection:
    given = key if isinstance(key, tuple) else (key,)
    items = [_parsed(item) for item in given]
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    spare = a.ndim - sum(map(_axes_used, items))
    if len(ellipses) > 1:
        fail(IndexError("an index can only have a single ellipsis ('...')"))
    if spare < 0:
        counts = f"array is {a.ndim}-dimensional, but {a.ndim - spare} were indexed"
        fail(IndexError(f"too many indices for array: {counts}"))
    # Beside an index array, an integer counts as one too.
    places = [k for k, item in enumerate(items) if isinstance(item, Tensor | int | algebra.Expr)]
    adjacent = not places or places[-1] - places[0] == len(places) - 1
    is_element = len(places) == len(items) == a.ndim
    gap = ellipses[0] if ellipses else len(items)
    items[gap : gap + 1] = [slice(None)] * spare

    shape: list[Index] = []
    lines: list[tuple[Index, Index, int | None]] = []  # Start, step, and the axis of the view.
    advanced = []
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, Tensor) and not item.ndim:
            # A boolean scalar is a mask on a new axis of one element.
            advanced.append((len(shape), asarray(item)[None]))
            shape.append(1)
        elif isinstance(item, slice | Tensor):
            if isinstance(item, Tensor):
                advanced.append((len(shape), item))
            for _ in range(_axes_used(item)):
                n = a.sizes[len(lines)]
                start, step, length = slice_range(item, n) if isinstance(item, slice) else (0, 1, n)
                lines.append((start, step, len(shape)))
                shape.append(length)
        else:
            lines.append((checked_position(item, a.sizes[len(lines)], len(lines)), 0, None))
    dims = algebra.dims(shape)
    index_map = [start if k is None else start + step * dims[k] for start, step, k in lines]
    copies = any(isinstance(item, Array) for item in given)
    view = a.viewed(index_map, shape)
    return Selection(view, advanced, adjacent, is_element and not advanced, copies)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that applies `item` to one axis."""
    return (*(slice(None),) * axis, item)


def section(a: Array, axis: int, start: Index, length: Index) -> Array:
    """A slice of one axis that is known to be within bounds."""
    shape = (*a.sizes[:axis], length, *a.sizes[axis + 1 :])
    index_map = list(algebra.dims(shape))
    index_map[axis] += start if length != 0 else 0
    return a.viewed(index_map, shape)
