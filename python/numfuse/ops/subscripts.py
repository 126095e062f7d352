"""Reading and writing through a subscript, with index arrays and masks."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import BOOL, INT64, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, new_array, refs_of
from numfuse.ops.conversion import SEQUENCES, asarray, assigned_value, is_scalar, tensor
from numfuse.ops.indexing import Selection, bounds_message, select
from numfuse.ops.overlap import leave_uncopied_overlap_to_numpy
from numfuse.ops.rearranging import placed
from numfuse.ops.registry import METHODS
from numfuse.ops.sizes import (
    at_most,
    broadcast_map,
    broadcast_shapes,
    equal_value,
    is_equal,
    require,
    stretch,
)
from numfuse.ops.tracing import builder
from numfuse.ops.values import UINT64, cast, fail, leave_to_python_if, prim


def checked_indices(x: Value, n: Index, axis: int = 0, uses: Shape | None = None) -> Value:
    """The places in `range(n)` that an array of integers names, or IndexError.

    `uses` is the shape that `x` is broadcast to. If that is empty, any index will do.
    """
    b, wide = builder(), cast(x, INT64)
    if x.opcode == "index":
        e = folding.index_of(x)
        if at_most(0, e) and at_most(e, n - 1):
            return x
    if x.op and x.opcode == "constant":
        table = np.asarray(x.op.attrs["value"]).astype(INT64)
        if table.size and table.min() >= 0 and at_most(int(table.max()), n - 1):
            return wide
    is_short_unsigned = x.dtype.kind == "u" and x.dtype.itemsize < 8
    if is_short_unsigned and at_most(np.iinfo(x.dtype).max, n - 1):
        return wide
    # As an unsigned number, i + n is below 2 n exactly when i is valid.
    shifted = prim.add(wide, b.index(n))
    worst = b.reduce(cast(shifted, UINT64), "maximum", range(len(x.shape)))
    inside = prim.less(worst, cast(b.index(2 * n), UINT64))
    ok = prim.bit_or(inside, equal_value(algebra.product(uses or x.shape), 0))
    culprit = prim.subtract(cast(worst, INT64), b.index(n))
    b.check(ok, IndexError, bounds_message(axis), culprit, b.index(n))
    return wide if is_short_unsigned else prim.select(prim.less(wide, 0), shifted, wide)


def true_positions(mask: Value) -> list[Value]:
    """`np.nonzero` on a value."""
    b = builder()
    return [b.compress(b.index(d, mask.shape), mask, 0) for d in algebra.dims(mask.shape)]


def _fitted_mask(view: Array, axis: int, mask: Tensor) -> Value:
    shape = view.sizes[axis : axis + mask.ndim]
    message = "boolean index did not match indexed array: size of axis is {} but of the mask is {}"
    for n, given in zip(shape, mask.sizes, strict=True):
        require(equal_value(n, given), IndexError, message, n, given)
    return builder().reindex(mask.read(), algebra.dims(shape), shape)


class Points:
    """The elements that an advanced subscript selects, as one index value per axis of its view."""

    def __init__(self, selection: Selection) -> None:
        view = selection.view
        found: dict[int, Value] = {}
        for axis, item in selection.advanced:
            if item.dtype == BOOL:
                found.update(enumerate(true_positions(_fitted_mask(view, axis, item)), axis))
            else:
                found[axis] = item.read()
        common = broadcast_shapes(*(x.shape for x in found.values()), error=IndexError)
        for axis, item in selection.advanced:
            if item.dtype != BOOL:
                found[axis] = checked_indices(found[axis], view.sizes[axis], axis, common)
        others = [axis for axis in range(view.ndim) if axis not in found]
        start = min(found) if selection.adjacent else 0
        sizes = [view.sizes[axis] for axis in others]
        self.shape = (*sizes[:start], *common, *sizes[start:])
        dims = algebra.dims(self.shape)
        for axis, x in found.items():
            found[axis] = placed(stretch(x, common), start, self.shape)
        for axis, dim in zip(others, dims[:start] + dims[start + len(common) :], strict=True):
            found[axis] = builder().index(dim, self.shape)
        self.indices = [found[axis] for axis in range(view.ndim)]
        self.order = _result_order(selection, others, start, common)


def _result_order(selection: Selection, others: list[int], start: int, common: Shape) -> Any:
    """NumPy puts the axes that the index arrays make outermost."""
    view = selection.view
    outer = layout.c_order(len(common))
    if all(view.sizes[axis] == 1 for axis in others):
        arrays = [x for _, x in selection.advanced if x.dtype != BOOL]
        outer = layout.common_order(common, refs_of(*arrays))
    inner = [others.index(k) for k in layout.named_order("K", view.ndim, view.ref) if k in others]
    return (*(start + k for k in outer), *(k + len(common) * (k >= start) for k in inner))


def _single_mask(selection: Selection) -> tuple[int, Value] | None:
    (axis, x), *others = selection.advanced
    if others or x.dtype != BOOL or not (selection.adjacent or axis == 0):
        return None
    return axis, _fitted_mask(selection.view, axis, x)


def getitem(a: Tensor, key: Any) -> Tensor:
    selection = select(asarray(a), key)
    view = selection.view
    if selection.is_element:
        return Scalar(view.read())
    if not selection.advanced:
        return view.copy("K") if selection.copies else view
    if single := _single_mask(selection):
        axis, mask = single
        others = [k for k in range(view.ndim) if not axis <= k < axis + len(mask.shape)]
        packed = builder().compress(view.read(), mask, axis)
        return new_array(packed, _result_order(selection, others, axis, (packed.shape[axis],)))
    points = Points(selection)
    return new_array(builder().gather(view.read(), points.indices), points.order)


def without_leading_ones(x: Value, rank: int) -> Value:
    """An assigned value may have more axes than its destination, if they have size 1."""
    extra = len(x.shape) - rank
    if extra <= 0:
        return x
    for n in x.shape[:extra]:
        require(equal_value(n, 1), ValueError, "could not broadcast the value: it has extra axes")
    shape = x.shape[extra:]
    return builder().reindex(x, (*[0] * extra, *algebra.dims(shape)), shape)


def _write_masked(view: Array, axis: int, mask: Value, x: Value) -> None:
    b, end = builder(), axis + len(mask.shape)
    rank = view.ndim - len(mask.shape) + 1
    if rank == 1 and len(x.shape) > 1:
        fail(
            TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
        )
    x = without_leading_ones(x, rank)
    own_axis = axis - (rank - len(x.shape))
    if own_axis < 0 or is_equal(x.shape[own_axis], 1):
        flat = broadcast_map(x.shape, (*view.sizes[:axis], 1, *view.sizes[end:]))
        dims = algebra.dims(view.sizes)
        x = b.reindex(x, algebra.apply_map(flat, (*dims[:axis], 0, *dims[end:])), view.sizes)
        view.write(prim.select(placed(mask, axis, view.sizes), x, view.read()))
    else:
        packed = stretch(x, (*view.sizes[:axis], b.count(mask), *view.sizes[end:]))
        view.write(b.expand(packed, mask, view.read(), axis))


def setitem(a: Array, key: Any, value: Any) -> None:
    a.check_writable()
    selection = select(a, key)
    view = selection.view
    if selection.is_element and not is_scalar(value):
        leave_to_python_if(tensor(value).ndim > 0, "setting an array element with a sequence")
    x = assigned_value(value, a.dtype, checks_scalars=not selection.advanced)
    if not selection.advanced:
        if isinstance(value, SEQUENCES) and len(x.shape) > view.ndim:
            fail(ValueError("setting an array element with a sequence"))
        leave_uncopied_overlap_to_numpy(view, value)
        view.write(without_leading_ones(x, view.ndim))
    elif single := _single_mask(selection):
        _write_masked(view, *single, x)
    else:
        points = Points(selection)
        x = stretch(without_leading_ones(x, len(points.shape)), points.shape)
        builder().scatter(view.ref, points.indices, x)


METHODS.update(__getitem__=getitem, __setitem__=setitem)
