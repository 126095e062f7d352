"""New arrays: filled, evenly spaced, or made from their own indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, MAX_SIZE, DType, Value
from numfuse.hlo.versions import NUMPY
from numfuse.ops import layout, python_ints
from numfuse.ops.array import Array, Scalar, allocate, new_array
from numfuse.ops.conversion import (
    asarray,
    is_concrete,
    operand,
    result_type,
    tensor,
    value_as,
    weak_type,
    wrapped_value,
)
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.rearranging import placed
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, at_most_value, larger, require, to_shape, to_size
from numfuse.ops.subscripts import without_leading_ones
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, cast, fail, prim, run_in_python_unless, to_dtype, widened
from numfuse.ops.views import diagonal_view


def copy_into(a: Array, source: Any) -> Array:
    """`np.copyto(a, source, casting="unsafe")`, which checks the range of Python ints only."""
    x = operand(source)
    if weak_type(x) is complex or (weak_type(x) is float and a.dtype.kind != "f"):
        x = tensor(x)
    a.write(without_leading_ones(value_as(x, a.dtype), a.ndim))
    return a


@implements(np.empty)
def empty(shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    sizes = to_shape(shape)
    if order not in ("C", "F", None):
        fail(ValueError("only 'C' or 'F' order is permitted"))
    return allocate(to_dtype(dtype), sizes, layout.named_order(order, len(sizes)))


@implements(np.ndarray)
def ndarray(shape: Any, dtype: Any = None, *, order: Any = "C") -> Array:
    return empty(shape, dtype, order)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    return copy_into(empty(shape, dtype, order), 0)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    return copy_into(empty(shape, dtype, order), 1)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    dtype = tensor(fill_value).dtype if dtype is None else dtype
    return copy_into(empty(shape, dtype, order), fill_value)


@implements(np.empty_like)
def empty_like(prototype: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    a = asarray(prototype)
    sizes = a.sizes if shape is None else to_shape(shape)
    memory_order = layout.named_order(order, len(sizes), a.ref)
    return allocate(a.dtype if dtype is None else to_dtype(dtype), sizes, memory_order)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return full_like(a, 1, dtype, order, shape=shape)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Array:
    return copy_into(empty_like(a, dtype, order, shape=shape), fill_value)


def positions(shape: Shape, axis: int = 0, start: Index = 0, step: Index = 1) -> Value:
    """The array that counts along one axis."""
    return builder().index(start + step * algebra.dims(shape)[axis], shape)


def _number(x: Any) -> Any:
    """An argument of `arange`, in a form that does arithmetic as the real one would."""
    x = operand(x)
    if not weak_type(x) and (x.ndim or x.dtype.kind in "bc"):
        raise Unsupported("np.arange compiles for real numbers only")
    return x if weak_type(x) else Scalar(x.read())


def _integer_length(start: Index, stop: Index, step: Index) -> Index:
    require(prim.not_equal(builder().index(step), 0), ZeroDivisionError, "division by zero")
    if at_most(0, step) is False:
        start, stop, step = stop, start, -step
    run_in_python_unless(at_most_value(1, step), "the step of a range is negative at run time")
    span = python_ints.subtract(stop, start)
    if step != 1:
        run_in_python_unless(at_most_value(span, 2**53), "NumPy rounds the length of a range")
    return to_size((larger(span, 0) - 1) // larger(step, 1) + 1)


def rounded_up_length(start: Any, stop: Any, step: Any) -> Index:
    """How many items a range of floats has."""
    if is_concrete(step) and step == 0:
        fail(ZeroDivisionError("division by zero"))
    ratio = cast(tensor((stop - start) / step).read(), FLOAT64)
    length = prim.maximum(prim.ceil(ratio), 0)
    require(prim.less(prim.abs(ratio), 2.0**63), ValueError, "arange: cannot compute length")
    require(prim.less_equal(length, MAX_SIZE), MemoryError, "Unable to allocate this range")
    return builder().assume(
        builder().elementwise("convert", length, dtype=INT64, quiet=True), 0, MAX_SIZE
    )


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Array:
    if stop is None:
        start, stop = None, start
    start, stop, step = map(
        _number, (0 if start is None else start, stop, 1 if step is None else step)
    )
    natural = np.result_type(INT64, *(tensor(x).dtype for x in (start, stop, step)))
    target = natural if dtype is None else to_dtype(dtype)
    if "c" in (natural.kind, target.kind) or target.kind == "b":
        raise Unsupported("np.arange compiles for real numbers only")
    if not all(map(weak_type, (start, stop, step))):
        run_in_python_unless((tensor(step) != 0).read(), "NumPy warns about a step of zero")
    if natural != INT64:
        shape = (rounded_up_length(start, stop, step),)
    else:
        if any(not weak_type(x) and x.dtype != INT64 for x in (start, step)):
            _require_no_wrapping(start, stop, step)
        first, last, stride = map(to_index, (start, stop, step))
        shape = (_integer_length(first, last, stride),)
        if target in (INT64, FLOAT64):
            return new_array(cast(positions(shape, 0, first, stride), target))
    return new_array(_progression(start, start + step, shape, target))


def _require_no_wrapping(start: Any, stop: Any, step: Any) -> None:
    """NumPy does a range's arithmetic in the narrow dtypes of its arguments."""
    first, last, stride = map(to_index, (start, stop, step))
    for narrow, exact in ((stop - start, last - first), (start + step, first + stride)):
        same = prim.equal(builder().index(to_index(narrow)), builder().index(exact))
        run_in_python_unless(same, "the arithmetic of a range wraps")


def _progression(start: Any, second: Any, shape: Shape, dtype: DType) -> Value:
    """NumPy stores two items, and continues with their difference."""
    heads = [widened(wrapped_value(operand(x), dtype)) for x in (start, second)]
    count = positions(shape)
    steps = prim.multiply(cast(count, heads[0].dtype), prim.subtract(heads[1], heads[0]))
    x = prim.add(heads[0], steps)
    if dtype.kind == "f":
        x = prim.select(prim.less(count, 2), prim.select(prim.less(count, 1), *heads), x)
    return cast(x, dtype)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    b, count = builder(), to_size(to_index(num), "Number of samples must be non-negative.")
    start, stop = operand(start), operand(stop)
    working = result_type(start, stop, 1.0)
    start, stop = (asarray(end, working) for end in (start, stop))
    if NUMPY >= (2, 6):  # Equal infinities have no distance.
        differ = start != stop
        delta = xp.subtract(xp.where(differ, stop, 0), xp.where(differ, start, 0))
        delta = delta.copy("C")
    else:
        delta = stop - start
    gaps = count - int(bool(endpoint))
    divisor = from_index(larger(gaps, 1))
    step = delta / divisor
    shape = (count, *[1] * delta.ndim)
    y = new_array(cast(positions(shape), working))
    # A step that underflows to zero makes NumPy divide first.
    vanishes = xp.any(step == 0).read()
    if folding.constant_of(vanishes) is np.False_:
        y = y * step + start
    else:
        y = xp.where(Scalar(vanishes), y / divisor * delta, y * step) + start
    if endpoint:
        is_last = prim.less_equal(b.index(larger(count - 1, 1)), positions(shape))
        y = xp.where(new_array(is_last), stop, y)
    y = xp.moveaxis(y, 0, axis) if y.ndim > 1 else y
    if dtype is not None:
        y = (xp.floor(y) if to_dtype(dtype).kind in "iu" else y).astype(dtype, copy=False)
    if retstep:
        run_in_python_unless(at_most_value(1, gaps), "the step of one sample is undefined")
    return (y, step) if retstep else y


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    if tensor(base).ndim:
        raise Unsupported("np.logspace compiles for a scalar base only")
    y = xp.power(base, linspace(start, stop, num, endpoint))
    return y if dtype is None else y.astype(dtype, copy=False)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    ends = [tensor(start), tensor(stop)]
    dtype = np.result_type(FLOAT64, *(end.dtype for end in ends))
    if dtype.kind == "c" or any(end.ndim for end in ends):
        raise Unsupported("np.geomspace compiles for real scalars only")
    first, last = (end.astype(dtype) for end in ends)
    message = "Geometric sequence cannot include zero"
    require(((first != 0) & (last != 0)).read(), ValueError, message)
    sign = xp.sign(first)
    first, last = first / sign, last / sign
    y = logspace(xp.log10(first), xp.log10(last), num, endpoint)
    if endpoint:
        y[-1:] = last
    y[:1] = first
    return y * sign


def _grid(rows: Any, columns: Any, k: Any, clamp: bool = False) -> tuple[Value, Value]:
    """Each element's column, and the column at which diagonal `k` crosses its row."""
    given = [to_index(rows), to_index(rows if columns is None else columns)]
    shape = tuple(to_size(larger(n, 0) if clamp else n) for n in given)
    return positions(shape, 1), positions(shape, 0, to_index(k))


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: Any = "C") -> Array:
    return new_array(
        cast(prim.equal(*_grid(N, M, k)), to_dtype(dtype)), layout.named_order(order, 2)
    )


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    return new_array(cast(prim.less_equal(*_grid(N, M, k, clamp=True)), to_dtype(dtype)))


def _triangle(m: Any, k: Any, lower: bool) -> Any:
    a = asarray(m)
    if not a.ndim:
        fail(TypeError("a triangle needs an array of at least one dimension"))
    column, crossing = _grid(a.shape[-2:][0], a.shape[-1], k)
    keep = prim.less_equal(column, crossing) if lower else prim.less_equal(crossing, column)
    return xp.where(new_array(keep), a, a.dtype.type(0))


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, lower=True)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, lower=False)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    a = asarray(v)
    if a.ndim not in (1, 2):
        fail(ValueError("Input must be 1- or 2-d."))
    if a.ndim == 2:
        return xp.diagonal(a, k)
    offset = to_index(k)
    result = zeros((from_index(a.sizes[0] + larger(offset, -offset)),) * 2, a.dtype)
    diagonal_view(result, k).write(a.read())
    return result


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(asarray(v).flatten(), k)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Array:
    a = asarray(x)
    if a.ndim != 1:
        fail(ValueError("x must be a one-dimensional array or sequence."))
    shape = (a.sizes[0], to_size(a.sizes[0] if N is None else to_index(N)))
    factors = placed(cast(a.read(), np.result_type(a.dtype, INT64)), 0, shape)
    powers = xp.cumprod(new_array(prim.select(prim.less(positions(shape, 1), 1), 1, factors)), 1)
    result: Array = powers if increasing else powers[:, ::-1].copy()
    return result
