"""The functions that write chosen elements of an array in place, and `a.flat`."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array, Tensor, allocate, array_or_scalar, new_array
from numfuse.ops.conversion import (
    asarray,
    assigned_value,
    check_cast,
    operand,
    result_type,
    tensor,
    to_mask,
    weak_type,
)
from numfuse.ops.creation import copy_into, positions
from numfuse.ops.overlap import leave_uncopied_overlap_to_numpy
from numfuse.ops.python_numbers import from_index
from numfuse.ops.rearranging import flattened, reshaped
from numfuse.ops.registry import attribute, implements, xp
from numfuse.ops.selection import places_in, take, truths_of, unravelled
from numfuse.ops.sizes import (
    at_most_value,
    require,
    require_equal,
    smaller,
    stretch,
)
from numfuse.ops.subscripts import true_positions
from numfuse.ops.tracing import Traced, Unsupported, builder
from numfuse.ops.values import fail, leave_to_python_if, prim, run_in_python_unless


def _destination(a: Any) -> Array:
    if not isinstance(a, Array):
        fail(TypeError("the destination must be an array"))
    a.check_writable()
    return a


def _cycled(values: Any, a: Array, counts: Value) -> Value:
    """The items numbered `counts` of `values`, which repeat without end."""
    x = flattened(assigned_value(values, a.dtype, checks_scalars=False))
    require(at_most_value(1, x.shape[0]), None, "there are no values to put")
    if x.shape == (1,):
        return builder().reindex(x, [0], counts.shape)
    return builder().gather(
        x, [prim.remainder(counts, builder().index(algebra.maximum(x.shape[0], 1)))]
    )


def _put_flat(a: Array, places: Value, values: Any) -> None:
    x = _cycled(values, a, positions(places.shape))
    target = a if a.ndim else a[None]
    builder().scatter(target.ref, unravelled(places, target.sizes), x)


def _all_inside(indices: Any, n: Index) -> None:
    """NumPy writes the elements before a bad index, which is left to the Python function."""
    x, size = tensor(indices), from_index(n)
    run_in_python_unless(xp.all((x >= -size) & (x < size)).read(), "an index is out of bounds")


@implements(np.put, method="put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    size = algebra.product(_destination(a).sizes)
    if mode == "raise":
        _all_inside(ind, size)
    _put_flat(a, flattened(places_in(ind, size, mode)), v)


def _mask_like(a: Array, mask: Any) -> Value:
    truths = truths_of(mask)
    message = "mask and data must be the same size"
    require_equal(algebra.product(truths.shape), algebra.product(a.sizes), message)
    return reshaped(truths, a.sizes)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    truths = _mask_like(_destination(a), mask)
    if isinstance(values, Array):
        check_cast(values.dtype, a.dtype, "safe")
    counts = reshaped(positions((algebra.product(a.sizes),)), a.sizes)
    a.write(prim.select(truths, _cycled(values, a, counts), a.read()))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    truths = _mask_like(_destination(arr), mask)
    if isinstance(vals, Array):
        check_cast(vals.dtype, arr.dtype, "safe")
    _put_flat(arr, true_positions(flattened(truths))[0], vals)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    target, x = _destination(dst), operand(src)
    check_cast(result_type(x, target) if weak_type(x) else x.dtype, target.dtype, casting)
    mask = to_mask(where)
    if mask is None:
        leave_uncopied_overlap_to_numpy(target, x)
        copy_into(target, x)
        return
    selected = stretch(mask.read(), target.sizes)
    if isinstance(x, Array):
        # Elements that are masked off are not cast, and so raise no flag.
        x = new_array(prim.select(selected, stretch(x.read(), target.sizes), 0))
    fresh = copy_into(allocate(target.dtype, target.sizes), x)
    target.write(prim.select(selected, fresh.read(), target.read()))


@implements(method="fill")
def fill(a: Tensor, value: Any) -> None:
    x = assigned_value(value, a.dtype)
    leave_to_python_if(bool(x.shape), "an array is filled with a sequence")
    _destination(asarray(a)).write(x)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if _destination(a).ndim < 2:
        fail(ValueError("array must be at least 2-d"))
    for n in a.sizes[1:] if a.ndim > 2 else ():
        require_equal(n, a.sizes[0], "All dimensions of input must be of equal length")
    shape = (smaller(*a.sizes[:2]),)
    a.viewed(algebra.dims(shape) * a.ndim, shape).write(_cycled(val, a, positions(shape)))


class Flat(Traced):
    """`a.flat`, for subscripts."""

    def __init__(self, a: Array) -> None:
        self._array = a

    @property
    def python_type(self) -> type:
        return np.flatiter

    def _positions(self, key: Any) -> Any:
        if isinstance(key, tuple) or key is None:
            raise Unsupported("a.flat compiles with one integer, slice or array as its subscript")
        return xp.arange(self._array.size)[key]

    def __getitem__(self, key: Any) -> Any:
        return take(self._array, key if weak_type(key) is int else self._positions(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        places = self._positions(key).read()
        if not places.shape:
            value = array_or_scalar(assigned_value(value, self._array.dtype))
            leave_to_python_if(value.ndim > 0, "an element is set to a sequence")
        _put_flat(_destination(self._array), flattened(places), value)


@attribute("flat")
def flat(a: Tensor) -> Flat:
    return Flat(asarray(a))
