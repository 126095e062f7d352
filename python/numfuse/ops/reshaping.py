"""`reshape` and `ravel`, which give a view when NumPy does, and views under another dtype."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.builder import view_strides
from numfuse.hlo.index_maps import reshaping, transposition
from numfuse.hlo.ir import RefType, Value, dense
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, new_array
from numfuse.ops.conversion import asarray, is_python_number, tensor
from numfuse.ops.rearranging import flattened, permuted
from numfuse.ops.registry import attribute, implements, xp
from numfuse.ops.sizes import (
    all_of,
    any_of,
    at_most,
    at_most_value,
    equal_value,
    is_equal,
    larger,
    require,
    require_equal,
    to_indices,
    to_size,
)
from numfuse.ops.tracing import Unsupported, builder, is_in_loop
from numfuse.ops.values import fail, prim, run_in_python_unless, to_dtype
from numfuse.ops.views import keeping_scalars

_VIEW_OR_COPY = "whether reshaping copies turns out otherwise at run time"


def _settled(first: Index, second: Index) -> bool:
    """Whether two strides or sizes are equal. If that must wait, a guess; a yes is checked."""
    answer = is_equal(first, second)
    if answer is None:
        # Strides that a loop hands on are usually dense; sizes that differ in form, unequal.
        answer = any(s.source.kind == "stride" for s in algebra.symbols(first - second))
        if answer:
            run_in_python_unless(equal_value(first, second), _VIEW_OR_COPY)
    return answer


def _runs(ref: Value) -> list[tuple[Index, Index]]:
    """The size and stride of each run of axes that could be one axis."""
    axes = [(n, s) for n, s in zip(ref.shape, ref.strides, strict=True) if n != 1]
    runs = axes[:1]
    for n, stride in axes[1:]:
        size, outer_stride = runs[-1]
        if outer_stride != n * stride and is_equal(n, 1):
            continue
        if outer_stride == n * stride or is_equal(size, 1) or _settled(outer_stride, n * stride):
            runs[-1] = size * n, stride
        else:
            runs.append((n, stride))
    return runs


def _has_gap_inside(ref: Value, shape: Shape) -> Value:
    """Whether an axis of `shape` would span a gap between axes of `ref`, which forces a copy."""
    sizes, strides, gaps = ref.shape, ref.strides, []
    for outer, inner in itertools.combinations([k for k, n in enumerate(sizes) if n != 1], 2):
        run = algebra.product(sizes[outer + 1 :])
        excuses = [equal_value(strides[outer], sizes[inner] * strides[inner])]
        excuses += [at_most_value(sizes[k], 1) for k in (outer, inner)]
        excuses += [at_most_value(2, n) for n in sizes[outer + 1 : inner]]
        excuses += [equal_value(run, algebra.product(shape[k:])) for k in range(1, len(shape))]
        gaps.append(prim.bit_not(any_of(*excuses)))
    return all_of(any_of(*gaps), *(at_most_value(1, n) for n in sizes))


def _copied(a: Array, shape: Shape, must_copy: Value) -> Array:
    """`a` in a new shape, where it seems that NumPy copies. It does so only if `must_copy`."""
    b = builder()
    if folding.constant_of(must_copy) or not (a.writable and is_in_loop()):
        run_in_python_unless(must_copy, _VIEW_OR_COPY)
        return reshaped_array(a, shape, copy=True)

    # Sizes that change from trip to trip tend to be 1 on the first or the last.
    def as_view() -> list[Value]:
        run_in_python_unless(layout.density(a.ref, layout.c_order(a.ndim)), _VIEW_OR_COPY)
        return [b.reinterpret(a.ref, dense(a.dtype, shape))]

    def as_copy() -> list[Value]:
        return [b.reinterpret(new_array(a.read()).ref, dense(a.dtype, shape))]

    return Array(b.branch(must_copy, as_copy, as_view)[0])


def _strides_for(runs: list[tuple[Index, Index]], shape: Shape) -> Shape | None:
    """The strides with which `shape` covers the runs, if it can."""
    strides: list[Index] = []
    rest = list(shape)
    for number, (size, stride) in enumerate(runs or [(1, 1)], 1):
        counts = (k for k in range(1, len(rest)) if is_equal(algebra.product(rest[:k]), size))
        count = len(rest) if number >= len(runs) else next(counts, None)
        if count is None:
            return None
        strides += [stride * algebra.product(rest[k + 1 : count]) for k in range(count)]
        rest = rest[count:]
    return tuple(strides)


def _is_empty(a: Array) -> bool:
    return any(at_most(n, 0) for n in a.sizes)


def reshaped_array(a: Array, shape: Shape, copy: bool | None = None) -> Array:
    """`a` in a shape of the same size, in C order."""
    b, index_map = builder(), reshaping(a.sizes, shape)
    if copy:
        a = new_array(a.read())
    if [n for n in a.sizes if n != 1] == [n for n in shape if n != 1]:
        return a.viewed(index_map, shape)
    runs = [] if _is_empty(a) else _runs(a.ref)
    strides = _strides_for(runs, shape)
    if strides is None:
        must_copy = _has_gap_inside(a.ref, shape)
        if copy is False:
            run_in_python_unless(must_copy, _VIEW_OR_COPY)
            fail(ValueError("Unable to avoid creating a copy while reshaping."))
        return _copied(a, shape, must_copy)
    if not _is_empty(a) and view_strides(a.ref, index_map, shape) is not None:
        return a.viewed(index_map, shape)
    return Array(b.reinterpret(a.ref, RefType(a.dtype, shape, strides)), a.writable)


def _completed(given: Shape, size: Index) -> Shape:
    """The new shape, with the size that is left open filled in."""
    unknown = [k for k, n in enumerate(given) if at_most(0, n) is False]
    if len(unknown) > 1:
        fail(ValueError("can only specify one unknown dimension"))
    for k, n in enumerate(given):
        if k not in unknown:
            run_in_python_unless(at_most_value(0, n), "a size is left open at run time")
    shape = [1 if k in unknown else to_size(n) for k, n in enumerate(given)]
    message = "cannot reshape array of size {} into a shape of size {}"
    for k in unknown:
        known = algebra.product(shape)
        require(at_most_value(1, known), ValueError, message, size, known)
        shape[k] = size // known
    require_equal(size, algebra.product(shape), message)
    return tuple(larger(n, 0) for n in shape)


def _transposed(a: Array, axes: layout.Order) -> Array:
    return a.viewed(*transposition(a.sizes, axes))


@implements(np.reshape)
@keeping_scalars
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Array:
    source = asarray(a)
    sizes = _completed(to_indices(shape), algebra.product(source.sizes))
    if order == "K":
        fail(ValueError("order 'K' is not permitted for reshaping"))
    if order == "F" or layout.named_order(order, source.ndim, source.ref)[:1] > (0,):
        result: Array = reshaped_array(source.T, sizes[::-1], copy).T
        return result
    return reshaped_array(source, sizes, copy)


@implements(method="reshape")
def reshape_method(a: Tensor, first: Any, *rest: Any, order: Any = "C", copy: Any = None) -> Array:
    return reshape(a, (first, *rest) if rest else first, order, copy=copy)


def _walk_order(a: Array, order: Any) -> layout.Order:
    if order == "K":
        return layout.common_order(a.sizes, [a.ref])
    return layout.named_order(order, a.ndim, a.ref)


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: Any = "C") -> Array:
    a = asarray(a)
    source = _transposed(a, _walk_order(a, order))
    runs = [] if _is_empty(a) else _runs(source.ref)
    if not runs or (len(runs) == 1 and (_settled(runs[0][1], 1) or is_equal(runs[0][0], 1))):
        return reshaped_array(source, (algebra.product(a.sizes),))
    has_gaps = prim.bit_not(layout.density(source.ref, layout.c_order(a.ndim)))
    return _copied(source, (algebra.product(a.sizes),), has_gaps)


@implements(method="flatten")
def flatten(a: Any, order: Any = "C") -> Array:
    a = asarray(a)
    return new_array(flattened(permuted(a.read(), _walk_order(a, order))))


@implements(method="view")
def view(a: Tensor, dtype: Any = None) -> Tensor:
    if dtype is np.ndarray or dtype is None or to_dtype(dtype) == a.dtype:
        result: Array = asarray(a)[...]
        return result
    b, target = builder(), to_dtype(dtype)
    old, new = a.dtype.itemsize, target.itemsize
    if target.kind == "b":
        raise Unsupported("a view as bool does not compile; compare with 0")
    if isinstance(a, Scalar) and old == new and {a.dtype.kind, target.kind} <= set("iuf"):
        return Scalar(b.elementwise("bitcast", a.value, dtype=target))
    a = asarray(a)
    shape, strides = a.sizes, a.ref.strides
    if old != new:
        if not a.ndim:
            fail(ValueError("Changing the dtype of a 0d array needs an unchanged itemsize"))
        reason = "the array cannot be viewed as this dtype, or only with unaligned strides"
        if shape[-1] != 1:
            run_in_python_unless(equal_value(strides[-1], 1), reason)
        for count in (shape[-1], *strides[:-1]):
            run_in_python_unless(equal_value(count * old % new, 0), reason)
        shape = (*shape[:-1], shape[-1] * old // new)
        strides = (*(s * old // new for s in strides[:-1]), 1)
    return Array(b.reinterpret(a.ref, RefType(target, shape, strides)), a.writable)


class _Part(Array):
    """The real or imaginary parts. They are read from the whole, which then needs no memory."""

    def __init__(self, whole: Array, extract: Callable[[Value], Value], position: int) -> None:
        dtype = np.finfo(whole.dtype).dtype
        declared = RefType(dtype, whole.sizes, tuple(2 * s for s in whole.ref.strides))
        ref = builder().reinterpret(whole.ref, declared, position * dtype.itemsize)
        super().__init__(ref, whole.writable)
        self._whole, self._extract, self._own_ref = whole, extract, ref

    def read(self) -> Value:
        return self._extract(self._whole.read()) if self.ref is self._own_ref else super().read()


@implements(np.real)
@attribute("real")
def real(val: Any) -> Any:
    if is_python_number(val):
        return val.real
    x = tensor(val)
    if x.dtype.kind != "c":
        return x
    return _Part(x, prim.real, 0) if isinstance(x, Array) else Scalar(prim.real(x.read()))


@implements(np.imag)
@attribute("imag")
def imag(val: Any) -> Any:
    if is_python_number(val):
        return val.imag
    x = tensor(val)
    if x.dtype.kind == "c":
        return _Part(x, prim.imag, 1) if isinstance(x, Array) else Scalar(prim.imag(x.read()))
    if isinstance(x, Array):
        return Array(xp.zeros_like(x, order="A").ref, writable=False)
    return Scalar(builder().constant(0, x.dtype))
