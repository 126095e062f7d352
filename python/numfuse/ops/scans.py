"""The ufunc methods that are loops: `accumulate`, `reduceat` and `at`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.index_maps import fixing
from numfuse.hlo.ir import INT64, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, allocate, refs_of
from numfuse.ops.conversion import asarray, check_cast, tensor
from numfuse.ops.indexing import select
from numfuse.ops.rearranging import picked
from numfuse.ops.reductions import accumulator_dtype, combine, combiner_of, reduced
from numfuse.ops.registry import added_in_later_numpy, implements, ufunc_method, xp
from numfuse.ops.sizes import at_most, at_most_value, replaced, stretch, to_axis
from numfuse.ops.subscripts import Points
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.ufuncs import call, deliver, resolve
from numfuse.ops.values import FLOAT16, cast, fail, prim

Positions = dict[int, Index]


def _along(shape: Shape, axes: Sequence[int], body: Callable[[Positions], None]) -> None:
    """Runs `body` in nested loops over these axes, the first outermost."""
    sizes = [shape[axis] for axis in axes]
    builder().for_each(sizes, lambda index: body(dict(zip(axes, index, strict=True))))


def _part(a: Array, positions: Positions) -> Array:
    return a.viewed(*fixing(a.sizes, positions))


def _prepared(
    ufunc: np.ufunc, array: Any, axis: Any, dtype: Any, out: Any
) -> tuple[Value, int, layout.Order]:
    a = asarray(array)
    if not a.ndim:
        fail(TypeError("cannot accumulate or reduceat on a scalar"))
    if ufunc.nin != 2 or ufunc.nout != 1:
        fail(ValueError("this method is only supported for binary functions"))
    x = cast(a.read(), accumulator_dtype(ufunc, a.dtype, dtype, out))
    return x, to_axis(axis, a.ndim), layout.common_order(a.sizes, [a.ref])


@ufunc_method("accumulate")
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tensor:
    b = builder()
    x, axis, order = _prepared(ufunc, array, axis, dtype, out)
    result, n = allocate(x.dtype, x.shape, order), x.shape[axis]

    def scan(outer: Positions) -> None:
        def step(k: Index, *carried: Value) -> list[Value]:
            here = {**outer, axis: k + 1}
            (previous,) = carried or [_part(result, {**outer, axis: k}).read()]
            total = combine(ufunc, previous, picked(x, here))
            _part(result, here).write(total)
            return [total] if carried else []

        first = picked(x, {**outer, axis: 0})
        _part(result, {**outer, axis: 0}).write(first)
        b.repeat(n - 1, step, *([] if first.shape else [first]))

    def scan_all() -> None:
        _along(x.shape, order[: order.index(axis)], scan)

    if (has_items := at_most(1, n)) is None:
        b.branch(at_most_value(1, n), scan_all)
    elif has_items:
        scan_all()
    return result if out is None else deliver(result.read(), order, out)


def _define_scan(ufunc: np.ufunc, function: Any) -> None:
    @implements(function, method=function.__name__)
    def scan(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tensor:
        source = asarray(a).flatten() if axis is None else xp.atleast_1d(a)
        return accumulate(ufunc, source, 0 if axis is None else axis, dtype, out)


_define_scan(np.add, np.cumsum)
_define_scan(np.multiply, np.cumprod)


def _define_cumulative(ufunc: np.ufunc, name: str) -> None:
    @implements(*added_in_later_numpy(name))
    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
    ) -> Any:
        a = xp.atleast_1d(x)
        if axis is None and a.ndim > 1:
            fail(ValueError("For arrays which have more than one dimension `axis` is required."))
        axis = 0 if axis is None else to_axis(axis, a.ndim)
        totals = accumulate(ufunc, a, axis, dtype)
        if not include_initial:
            return totals
        first = xp.full_like(totals, ufunc.identity, shape=replaced(totals.shape, axis, 1))
        return xp.concatenate([first, totals], axis)


_define_cumulative(np.add, "cumulative_sum")
_define_cumulative(np.multiply, "cumulative_prod")


@ufunc_method("reduceat")
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tensor:
    b = builder()
    x, axis, order = _prepared(ufunc, array, axis, dtype, out)
    given = indices if isinstance(indices, Array) else asarray(indices, INT64)
    check_cast(given.dtype, INT64, "safe")
    if given.ndim != 1:
        fail(ValueError("the indices of reduceat must have one dimension"))
    starts, n, (count,) = cast(given.read(), INT64), x.shape[axis], given.sizes
    outside = prim.bit_or(prim.less(starts, 0), prim.less_equal(b.index(n), starts))
    message = f"index out-of-bounds in {ufunc.__name__}.reduceat [0, {{}})"
    b.check(prim.bit_not(b.reduce(outside, "bit_or", [0])), IndexError, message, b.index(n))
    result_order = layout.common_order(x.shape, refs_of(array), ignored=axis)
    result = allocate(x.dtype, replaced(x.shape, axis, count), result_order)

    def segment(fixed: Positions) -> None:
        k = fixed[axis]
        start = b.assume(picked(starts, {0: k}), 0, n - 1)
        following = picked(starts, {0: algebra.minimum(k + 1, count - 1)})
        stop = prim.select(at_most_value(k + 2, count), following, b.index(n))
        length = b.assume(prim.maximum(prim.subtract(stop, b.index(start)), 1), 1, n - start)
        line = picked(x, {other: i for other, i in fixed.items() if other != axis})
        along = axis - sum(other < axis for other in fixed)
        shape = replaced(line.shape, along, length)
        dims = algebra.dims(shape)
        items = b.reindex(line, replaced(dims, along, dims[along] + start), shape)
        _part(result, fixed).write(reduced(ufunc, items, [along], from_first=True))

    if n != 0:
        _along(result.sizes, order[: order.index(axis) + 1], segment)
    return result if out is None else deliver(result.read(), order, out)


@ufunc_method("at")
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if not isinstance(a, Array):
        fail(TypeError("first operand must be array"))
    if ufunc.nout != 1 or ufunc.nin != 1 + (b is not None):
        fail(ValueError(f"{ufunc.__name__}.at does not take this number of operands"))
    if not a.writable:
        raise Unsupported("ufunc.at on a read-only array does not compile")
    selection, others = select(a, indices), [] if b is None else [tensor(b)]
    view = selection.view
    if not selection.advanced:
        call(ufunc, view, *others, out=view, casting="unsafe")
        return
    points = Points(selection)
    values = [stretch(other.read(), points.shape) for other in others]
    loop = set(resolve(ufunc, [a, *others]))
    # Integer sums and products wrap alike in any width.
    wraps = ufunc in (np.add, np.subtract, np.multiply) and {t.kind for t in loop} <= {"i", "u"}
    combiner = combiner_of(np.add if ufunc is np.subtract else ufunc, a.dtype)
    if combiner and a.dtype != FLOAT16 and (loop == {a.dtype} or (wraps and a.dtype.kind != "b")):
        x = cast(values[0], a.dtype)
        x = prim.negate(x) if ufunc is np.subtract else x
        builder().scatter(view.ref, points.indices, x, combiner)
        return

    def update(fixed: Positions) -> None:
        places = zip(points.indices, view.sizes, strict=True)
        cell = view.viewed([builder().assume(picked(i, fixed), 0, n - 1) for i, n in places], ())
        call(ufunc, cell, *(Scalar(picked(x, fixed)) for x in values), out=cell, casting="unsafe")

    _along(points.shape, range(len(points.shape)), update)
