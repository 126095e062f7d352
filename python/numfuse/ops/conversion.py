"""From Python's numbers and sequences to arrays, and from one dtype or order to another."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import BOOL, INT64, DType, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, allocate, new_array
from numfuse.ops.python_numbers import static_int
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most_value, require, require_equal
from numfuse.ops.tracing import Traced, TracedNumber, Unsupported, builder
from numfuse.ops.values import (
    FLOAT64,
    ask,
    cast,
    fail,
    prim,
    run_in_python_unless,
    to_dtype,
    widened,
)

# A Tensor, or a Python int, float or complex (concrete or traced), which is weakly typed.
Operand: TypeAlias = Any
SEQUENCES = (list, tuple, range)
SCALAR_TYPES = tuple(dict.fromkeys(np.dtype(code).type for code in "?bhilqBHILQefdFD"))


def weak_type(obj: Any) -> type | None:
    """`int`, `float` or `complex`, if that is the type of `obj`."""
    kind = obj.kind if isinstance(obj, TracedNumber) else type(obj)
    return kind if kind in (int, float, complex) else None


def is_python_number(obj: Any) -> bool:
    return isinstance(obj, TracedNumber) or type(obj) in (bool, int, float, complex)


def is_concrete(obj: Any) -> bool:
    """Whether `obj` is a number, or a nest of numbers, that is known when compiling."""
    if isinstance(obj, list | tuple):
        return all(map(is_concrete, obj))
    return isinstance(obj, int | float | complex | np.number | np.bool_ | range)


def is_scalar(obj: Any) -> bool:
    """Whether `obj` is a Python number or a NumPy scalar, concrete or traced."""
    return isinstance(obj, int | float | complex | np.number | np.bool_ | TracedNumber | Scalar)


def tensor(obj: Any) -> Tensor:
    """Anything array-like, with the dtype that `np.asarray` gives it. A number is a Scalar."""
    if isinstance(obj, Tensor):
        return obj
    if isinstance(obj, TracedNumber):
        return Scalar(obj.value)
    if is_scalar(obj):
        return Scalar(builder().constant(obj, to_dtype(np.asarray(obj).dtype)))
    return _from_sequence(obj, None)


def operand(obj: Any) -> Operand:
    """Like `tensor`, but a Python number stays weak."""
    return obj if weak_type(obj) else tensor(obj)


def sizes_of(x: Operand) -> Shape:
    return x.sizes if isinstance(x, Tensor) else ()


def stand_in(x: Operand) -> Any:
    """A concrete object that NumPy promotes as it would `x`."""
    kind = weak_type(x)
    return kind(1) if kind else x.dtype.type(1)


def result_type(*operands: Operand) -> DType:
    return np.result_type(*map(stand_in, operands))


def fits(x: Value, dtype: DType) -> Value:
    """Whether the real scalar `x`, truncated, lies in the range of an integer dtype."""
    limits = np.iinfo(dtype)
    if x.dtype.kind == "f":
        whole = prim.trunc(cast(x, FLOAT64))
        return prim.bit_and(prim.less_equal(limits.min, whole), prim.less(whole, limits.max + 1.0))
    own = np.iinfo(x.dtype)
    low, high = max(limits.min, own.min), min(limits.max, own.max)
    if x.dtype == INT64:
        e = folding.index_of(x)
        return prim.bit_and(at_most_value(low, e), at_most_value(e, high))
    return prim.bit_and(prim.less_equal(low, x), prim.less_equal(x, high))


def _checked_cast(x: Value, dtype: DType) -> Value:
    """A scalar converted by way of a Python number, which refuses to wrap."""
    if x.dtype.kind == "c" and dtype.kind in "iuf":
        fail(TypeError(f"a complex number cannot be converted to {dtype}"))
    if dtype.kind in "iu" and not np.can_cast(x.dtype, dtype):
        if x.dtype.kind == "f":
            wide = widened(x)
            require(prim.equal(wide, wide), ValueError, "cannot convert float NaN to integer")
        require(fits(x, dtype), OverflowError, f"Python integer out of bounds for {dtype}")
    elif dtype.kind in "fc" and x.dtype.kind == "i":
        x = cast(x, FLOAT64)
    return cast(x, dtype)


def value_as(x: Operand, dtype: DType) -> Value:
    """The operand's elements in `dtype`. A Python number that does not fit raises."""
    if isinstance(x, Tensor):
        return cast(x.read(), dtype)
    if isinstance(x, TracedNumber):
        return _checked_cast(x.value, dtype)
    # Narrowing a float is left to HLO, since it may raise a flag.
    wide = np.result_type(dtype, FLOAT64) if dtype.kind in "fc" else dtype
    return cast(builder().constant(ask(np.array, x, wide)), dtype)


def assigned_value(obj: Any, dtype: DType, checks_scalars: bool = True) -> Value:
    """What `a[...] = obj` stores in an array of `dtype`."""
    if isinstance(obj, SEQUENCES):
        return _from_sequence(obj, dtype).read()
    x = operand(obj)
    # NumPy puts its scalars into signed integer arrays by way of a Python int.
    if checks_scalars and isinstance(x, Scalar) and dtype.kind == "i" and x.dtype.kind != "c":
        return _checked_cast(x.value, dtype)
    return value_as(x, dtype)


def _leaves(obj: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(obj, SEQUENCES) and len(obj):
        for k, item in enumerate(obj):
            yield from _leaves(item, (*path, k))
    else:
        yield path, operand(obj)


def _nested_shape(obj: Any) -> Shape:
    if not isinstance(obj, SEQUENCES):
        return () if is_scalar(obj) else tensor(obj).sizes
    message = "setting an array element with a sequence: the shape is inhomogeneous"
    shape, *others = [_nested_shape(item) for item in obj] or [()]
    for other in others:
        if len(other) != len(shape):
            fail(ValueError(message))
        shape = tuple(require_equal(m, n, message) for m, n in zip(shape, other, strict=True))
    return (len(obj), *shape)


def _from_sequence(obj: Any, dtype: DType | None) -> Array:
    if isinstance(obj, Traced) and hasattr(obj, "as_array"):
        items: Array = obj.as_array()
        return items if dtype is None else astype(items, dtype, copy=False)
    if isinstance(obj, range):
        return _from_range(obj, dtype)
    if not isinstance(obj, SEQUENCES):
        kind = obj.python_type if isinstance(obj, Traced) else type(obj)
        raise Unsupported(f"a {kind.__name__} does not compile as a numeric array")
    if is_concrete(obj):
        wide = np.result_type(dtype, FLOAT64) if dtype is not None and dtype.kind in "fc" else dtype
        table = ask(np.array, obj, wide)
        value = builder().constant(table, to_dtype(table.dtype))
        return new_array(value if dtype is None else cast(value, dtype))
    shape, leaves = _nested_shape(obj), list(_leaves(obj))
    if dtype is None:
        dtype = np.result_type(*{tensor(leaf).dtype for _, leaf in leaves})
    result = allocate(dtype, shape)
    for path, leaf in leaves:
        inner = shape[len(path) :]
        result.viewed((*path, *algebra.dims(inner)), inner).write(assigned_value(leaf, dtype))
    return result


def _from_range(steps: range, dtype: DType | None) -> Array:
    if not steps or dtype not in (None, INT64) or max(map(abs, (steps[0], steps[-1]))) >= 2**63:
        return _from_sequence(list(steps), dtype)
    result: Array = xp.arange(steps.start, steps.stop, steps.step)
    return result


def _has_order(a: Array, order: Any) -> bool:
    """Whether `a` meets an `order=` argument without being copied."""
    if order not in ("C", "F", "c", "f"):
        layout.named_order(order, 0)
        return True
    return layout.is_dense(a.ref, layout.named_order(order, a.ndim))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0
) -> Array:
    wanted = None if dtype is None else to_dtype(dtype)
    if isinstance(object, Array):
        result, must_copy = object, bool(copy)
    elif is_scalar(object):
        x = tensor(object) if wanted is None else operand(object)
        result, must_copy = new_array(value_as(x, x.dtype if wanted is None else wanted)), False
    else:
        result, must_copy = _from_sequence(object, wanted), False
    wanted = result.dtype if wanted is None else wanted
    if must_copy or wanted != result.dtype or not _has_order(result, order):
        memory_order = layout.named_order(order, result.ndim, result.ref)
        result = new_array(cast(result.read(), wanted), memory_order)
    if copy is False and result is not object:
        fail(ValueError("Unable to avoid copy while creating an array as requested."))
    missing = static_int(ndmin) - result.ndim
    return result[(None,) * missing] if missing > 0 else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Array:
    if isinstance(a, Array) and dtype is order is copy is None:
        return a
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Array:
    return array(a, order=order)


@implements(method="copy")
def copy_method(a: Tensor, order: Any = "C") -> Tensor:
    return array(a, order=order) if isinstance(a, Array) else a


def check_cast(source: DType, target: DType, casting: str) -> None:
    if not ask(np.can_cast, source, target, casting):
        fail(TypeError(f"Cannot cast from {source!r} to {target!r} by the rule '{casting}'"))


@implements(method="astype")
def astype(
    a: Tensor, dtype: Any, order: Any = "K", casting: str = "unsafe", *, copy: Any = True
) -> Array:
    check_cast(a.dtype, to_dtype(dtype), casting)
    return array(a, to_dtype(dtype), copy=bool(copy) or None, order=order)


@implements(np.astype)
def astype_function(x: Any, dtype: Any, /, *, copy: Any = True) -> Tensor:
    result: Tensor = tensor(x).astype(dtype, copy=copy)
    return result


def _construct(kind: type, value: Any = 0, /) -> Any:
    """`np.float32(value)` and the like."""
    dtype = to_dtype(kind)
    if not is_scalar(value):
        result = asarray(value, dtype)
        return result if result.ndim else Scalar(result.read())
    x = value_as(operand(value), dtype)
    constant = folding.constant_of(x)
    return Scalar(x) if constant is None or not is_concrete(value) else kind(constant)


for _kind in SCALAR_TYPES:
    implements(_kind)(functools.partial(_construct, _kind))


def wrapped_value(x: Operand, dtype: DType) -> Value:
    """`value_as`, for functions whose treatment of a Python int that does not fit varies."""
    if weak_type(x) is int and dtype.kind in "iu":
        value = tensor(x).read()
        run_in_python_unless(fits(value, dtype), f"a Python integer does not fit in {dtype}")
        return cast(value, dtype)
    return value_as(x, dtype)


def to_mask(where: Any) -> Tensor | None:
    """A `where=` argument; None if it selects everything."""
    if where is True:
        return None
    mask = tensor(where)
    if isinstance(where, Array):
        check_cast(mask.dtype, BOOL, "safe")
    return mask if mask.dtype == BOOL else asarray(mask, BOOL)
