"""Calling a ufunc: types, broadcasting, memory order, `out=` and `where=`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import INT64, DType, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Tensor, array_or_scalar, refs_of
from numfuse.ops.conversion import (
    SEQUENCES,
    Operand,
    asarray,
    fits,
    is_concrete,
    operand,
    sizes_of,
    tensor,
    to_mask,
    value_as,
    weak_type,
)
from numfuse.ops.elementwise import COMPARISONS, evaluate
from numfuse.ops.registry import UFUNC_METHODS, ufunc_method
from numfuse.ops.sizes import broadcast_shapes, require_equal, stretch
from numfuse.ops.tracing import TracedNumber, builder
from numfuse.ops.values import UINT64, ask, cast, fail, leave_to_python_if, prim, to_dtype


@functools.cache
def _resolve(
    ufunc: np.ufunc, given: tuple[Any, ...], dtype: Any, casting: Any
) -> tuple[DType, ...]:
    types = [np.dtype(t) if isinstance(t, str) else t for t in given]
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    loop = ufunc.resolve_dtypes(tuple(types), signature=signature, casting=casting)
    return tuple(map(to_dtype, loop))


def resolve(
    ufunc: np.ufunc,
    operands: Sequence[Operand],
    outs: Sequence[Array | None] = (),
    dtype: Any = None,
    casting: str = "same_kind",
) -> tuple[DType, ...]:
    """The dtypes of the loop that NumPy picks: the operands', then the results'."""
    # Dtypes go by their codes, since `np.dtype(float) == float` would confuse the cache.
    given = [weak_type(x) or x.dtype.char for x in operands]
    given += [None if out is None else out.dtype.char for out in outs or [None] * ufunc.nout]
    return ask(_resolve, ufunc, tuple(given), None if dtype is None else to_dtype(dtype), casting)


def _evaluated_now(ufunc: np.ufunc, args: Sequence[Any]) -> Any:
    """The result for numbers that are known when compiling, unless NumPy warns or raises."""
    if all(is_concrete(x) and not isinstance(x, SEQUENCES) for x in args):
        try:
            with np.errstate(all="raise", under="ignore"):
                result = ufunc(*args)
        except (ArithmeticError, TypeError, ValueError):
            return None
        return result if is_concrete(result) else None
    return None


def _comparable(x: Operand, other: Operand) -> Operand:
    """A Python int compares exactly with integers whose dtype cannot hold it."""
    if weak_type(x) is not int or weak_type(other) or other.dtype.kind not in "iu":
        return tensor(x) if weak_type(x) is weak_type(other) is int else x
    if isinstance(x, TracedNumber):
        return x if folding.constant_of(fits(x.value, other.dtype)) else tensor(x)
    if np.iinfo(other.dtype).min <= x <= np.iinfo(other.dtype).max:
        return x
    if np.iinfo(INT64).min <= x <= np.iinfo(UINT64).max:
        return tensor(x)
    return tensor(np.inf if x > 0 else -np.inf)


@functools.cache
def _harmless(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> int:
    """An operand on which the ufunc raises no flag, to stand in lanes that are masked off."""
    for candidate in (1, 0):
        try:
            with np.errstate(all="raise"):
                ufunc(*(np.full(1, candidate, dtype) for dtype in dtypes))
            return candidate
        except FloatingPointError:
            continue
    return 2


def spread(x: Value, shape: Shape) -> Value:
    """`x` as an operand of primitives of that shape: a scalar needs no stretching."""
    return stretch(x, shape) if x.shape or 0 in shape else x


def to_outs(out: Any, count: int) -> tuple[Array | None, ...]:
    """An `out=` argument."""
    outs = out if isinstance(out, tuple) else (out,) * (count if out is None else 1)
    if len(outs) != count:
        error = ValueError if isinstance(out, tuple) else TypeError
        fail(error("'out' needs one entry per output"))
    for item in outs:
        if item is not None and not isinstance(item, Array):
            fail(TypeError("return arrays must be of ArrayType"))
        if item is not None:
            item.check_writable()
    return outs


def require_output_shape(target: Array, shape: Shape) -> None:
    if target.ndim != len(shape):
        fail(ValueError(f"the output has {target.ndim} dimensions where {len(shape)} are needed"))
    for given, needed in zip(target.sizes, shape, strict=True):
        require_equal(given, needed, "the output has size {} where {} is needed")


def check_output(dtype: DType, out: Any) -> None:
    """A ufunc casts its result to an output of the same kind only."""
    if isinstance(out, Array):
        leave_to_python_if(
            not np.can_cast(dtype, out.dtype, "same_kind"), "an output cannot be cast"
        )


def check_buffered_output(dtype: DType, out: Any) -> None:
    """`take` and `argmax` work on a copy of `out` in their own dtype, which must hold it."""
    if isinstance(out, Array):
        leave_to_python_if(not np.can_cast(out.dtype, dtype), "an output cannot be cast")


def deliver(x: Value, order: Sequence[int] | None, out: Any) -> Tensor:
    """A result: in `out`, which must have its shape, or else in a new array or scalar."""
    (target,) = to_outs(out, 1)
    if target is None:
        return array_or_scalar(x, order)
    require_output_shape(target, x.shape)
    target.write(x)
    return target


@ufunc_method("__call__")
def call(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: Any = "K",
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs or (args[ufunc.nin :] and out is not None):
        fail(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands and one set of outputs"))
    if args[ufunc.nin :]:
        out = args[ufunc.nin :] + (None,) * (ufunc.nargs - len(args))
    elif out is dtype is None and where is True and casting == "same_kind":
        if (known := _evaluated_now(ufunc, args)) is not None:
            return known
    operands = [operand(x) for x in args[: ufunc.nin]]
    if ufunc in COMPARISONS:
        operands = [_comparable(*operands), _comparable(*reversed(operands))]
    outs, mask = to_outs(out, ufunc.nout), to_mask(where)
    dtypes = resolve(ufunc, operands, outs, dtype, casting)
    everything = [*operands, *(x for x in (*outs, mask) if x is not None)]
    shape = broadcast_shapes(*map(sizes_of, everything))
    for target in outs:
        if target is not None:
            require_output_shape(target, shape)

    xs = [spread(value_as(x, t), shape) for x, t in zip(operands, dtypes, strict=False)]
    if mask is not None:
        selected = spread(mask.read(), shape)
        harmless = _harmless(ufunc, dtypes[: ufunc.nin])
        xs = [prim.select(selected, x, harmless) for x in xs]
    values = evaluate(ufunc, xs, dtypes[ufunc.nin :])

    results = []
    for value, target in zip(values, outs, strict=True):
        value = builder().broadcast(value, shape)
        if target is None:
            results.append(array_or_scalar(value, _result_order(order, shape, everything)))
            continue
        if mask is not None:
            value = prim.select(selected, cast(value, target.dtype), stretch(target.read(), shape))
        target.write(value)
        results.append(target)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _result_order(name: Any, shape: Shape, operands: Sequence[Operand]) -> layout.Order:
    refs = refs_of(*operands)
    if name == "K":
        return layout.common_order(shape, refs)
    if name == "A":
        is_fortran = all(layout.is_dense(r, layout.named_order("F", len(r.shape))) for r in refs)
        name = "F" if is_fortran else "C"
    return layout.named_order(name, len(shape))


@ufunc_method("outer")
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.nin != 2:
        fail(ValueError("outer product only supported for binary functions"))
    second = tensor(b)
    first = asarray(a)[(..., *(None,) * second.ndim)]
    return UFUNC_METHODS["__call__"](ufunc, first, second, **options)
