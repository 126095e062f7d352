"""`ufunc.reduce`, and the sums and extremes that are built on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import BOOL, DType, Value
from numfuse.ops import layout
from numfuse.ops.array import Tensor, new_array, refs_of
from numfuse.ops.conversion import asarray, assigned_value, tensor, to_mask
from numfuse.ops.elementwise import evaluate
from numfuse.ops.python_numbers import static_int
from numfuse.ops.rearranging import flattened, grouped, picked, reshaped
from numfuse.ops.registry import implements, ufunc_method, xp
from numfuse.ops.sizes import (
    at_most_value,
    require,
    stretch,
    to_axes,
    to_axis,
)
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.ufuncs import check_buffered_output, deliver, to_outs
from numfuse.ops.values import (
    ask,
    cast,
    fail,
    prim,
    to_dtype,
    widened,
    working_dtype,
)

# The HLO combiner that does a ufunc's work, by dtype kind.
COMBINERS: dict[np.ufunc, dict[str, str]] = {
    np.add: {"b": "bit_or", "iufc": "add"},
    np.multiply: {"b": "bit_and", "iufc": "multiply"},
    np.maximum: {"b": "bit_or", "iuf": "maximum"},
    np.minimum: {"b": "bit_and", "iuf": "minimum"},
    np.logical_and: {"b": "bit_and"},
    np.logical_or: {"b": "bit_or"},
    np.logical_xor: {"b": "bit_xor"},
    np.bitwise_and: {"biu": "bit_and"},
    np.bitwise_or: {"biu": "bit_or"},
    np.bitwise_xor: {"biu": "bit_xor"},
}


def combiner_of(ufunc: np.ufunc, dtype: DType) -> str | None:
    return next((c for kinds, c in COMBINERS.get(ufunc, {}).items() if dtype.kind in kinds), None)


def accumulator_dtype(ufunc: np.ufunc, source: DType, dtype: Any, out: Any) -> DType:
    """The dtype that `reduce`, `accumulate` and `reduceat` work in."""
    (target,) = to_outs(out, 1)
    given = (None if target is None else target.dtype, source, None)
    signature = (None if dtype is None else to_dtype(dtype), None, None)
    loop = ask(ufunc.resolve_dtypes, given, signature=signature, casting="unsafe", reduction=True)
    if len(set(loop)) > 1:
        raise Unsupported(f"reducing with {ufunc.__name__} does not compile for {source}")
    return to_dtype(loop[0])


def combine(ufunc: np.ufunc, x: Value, y: Value) -> Value:
    return evaluate(ufunc, [x, y], [x.dtype])[0]


def _folded(ufunc: np.ufunc, x: Value, start: Value | None, mask: Value | None) -> Value:
    """Combines along the first axis, strictly in order."""
    b, skipped = builder(), int(start is None)
    first = b.broadcast(start or picked(x, {0: 0}), x.shape[1:])

    def step(k: Index, total: Value) -> Value:
        item = picked(x, {0: k + skipped})
        if mask is None:
            return combine(ufunc, total, item)
        selected = picked(mask, {0: k + skipped})
        operands = [prim.select(selected, value, 1) for value in (total, item)]
        return prim.select(selected, combine(ufunc, *operands), total)

    if not first.shape:
        return b.repeat(x.shape[0] - skipped, lambda k, total: [step(k, total)], first)[0]
    totals = new_array(first)
    b.repeat(x.shape[0] - skipped, lambda k: totals.write(step(k, totals.read())))
    return totals.read()


def reduced(
    ufunc: np.ufunc,
    x: Value,
    axes: Sequence[int],
    start: Value | None = None,
    mask: Value | None = None,
    from_first: bool = False,
) -> Value:
    """`x` combined along `axes`. Where the order matters, the last of them varies fastest.

    Without a `start`, it begins with the ufunc's identity, or `from_first` with the first element.
    """
    combiner = combiner_of(ufunc, x.dtype)
    # A floating-point product keeps NumPy's order, and so its bits.
    if combiner and not (combiner == "multiply" and x.dtype.kind in "fc"):
        total = builder().reduce(widened(x), combiner, axes, mask)
        if start is not None:
            total = builder().elementwise(combiner, widened(start), total)
        return cast(total, x.dtype)
    groups = [axes, *([k] for k in range(len(x.shape)) if k not in axes)]
    if start is None and ufunc.identity is not None and not from_first:
        start = builder().constant(np.array(ufunc.identity).astype(x.dtype))
    if mask is not None:
        mask = grouped(mask, *groups)
    # NumPy's float16 loops round a running product once, at the end.
    source = grouped(widened(x) if ufunc is np.multiply else x, *groups)
    return cast(_folded(ufunc, source, start and cast(start, source.dtype), mask), x.dtype)


def _reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if ndim == 0 and not isinstance(axis, tuple) and (axis is None or static_int(axis) in (0, -1)):
        return ()
    if isinstance(axis, list):
        fail(TypeError("'list' object cannot be interpreted as an integer"))
    return to_axes(axis, ndim)


def finish(x: Value, a: Tensor, axes: Sequence[int], out: Any, keepdims: Any) -> Tensor:
    order = layout.common_order(a.sizes, refs_of(a))
    if keepdims:
        return deliver(reshaped(x, _kept_shape(a.sizes, axes)), order, out)
    return deliver(x, layout.without_axes(order, axes), out)


def _kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape))


def mask_for(a: Tensor, where: Any) -> Value | None:
    mask = to_mask(where)
    return None if mask is None else stretch(mask.read(), a.sizes)


@ufunc_method("reduce")
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    a = tensor(array)
    axes = _reduced_axes(axis, a.ndim)
    if combiner_of(ufunc, a.dtype) is None:
        ask(ufunc.reduce, np.ones((1,) * a.ndim, a.dtype), axes, dtype)
    total_dtype = accumulator_dtype(ufunc, a.dtype, dtype, out)
    start = None if initial is None else assigned_value(initial, total_dtype)
    if start is not None and start.shape:
        raise Unsupported("a reduction compiles with a scalar as its `initial`")
    mask = mask_for(a, where)
    if start is None and ufunc.identity is None:
        name = f"reduction operation {ufunc.__name__}"
        if mask is not None:
            fail(ValueError(f"{name} has no identity, so a where mask needs 'initial'"))
        for k in axes:
            message = f"zero-size array to {name} which has no identity"
            require(at_most_value(1, a.sizes[k]), ValueError, message)
    in_memory_order = [k for k in layout.common_order(a.sizes, refs_of(a)) if k in axes]
    total = reduced(ufunc, cast(a.read(), total_dtype), in_memory_order, start, mask)
    return finish(total, a, axes, out, keepdims)


def _define_total(ufunc: np.ufunc, function: Any) -> None:
    @implements(function, method=function.__name__)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _define_extreme(ufunc: np.ufunc, function: Any, synonym: Any) -> None:
    @implements(function, synonym, method=function.__name__)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _define_test(ufunc: np.ufunc, function: Any) -> None:
    @implements(function, method=function.__name__)
    def test(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Tensor:
        return reduce(ufunc, a, axis, BOOL, out, keepdims, where=where)


_define_total(np.add, np.sum)
_define_total(np.multiply, np.prod)
_define_extreme(np.maximum, np.max, np.amax)
_define_extreme(np.minimum, np.min, np.amin)
_define_test(np.logical_or, np.any)
_define_test(np.logical_and, np.all)


def _tie_breakers(z: Any, combiner: str, axis: int) -> Any:
    """Real numbers whose first extreme is where that of `z` is, by real and then imaginary part."""
    sign = 1 if combiner == "maximum" else -1
    real, imag = (part if sign > 0 else -part for part in (z.real, z.imag))
    leads = real == real.max(axis, keepdims=True)
    wins = leads & (imag == xp.where(leads, imag, -np.inf).max(axis, keepdims=True))
    return xp.where(xp.isnan(z), np.nan, wins * float(sign))


def _position_of(combiner: str, a: Any, axis: Any, out: Any, keepdims: Any) -> Tensor:
    x = tensor(a).read()
    whole = axis is None or not x.shape
    along = 0 if axis is None else to_axis(axis, max(len(x.shape), 1))
    source = flattened(x) if whole else x
    message = f"attempt to get arg{combiner[:3]} of an empty sequence"
    require(at_most_value(1, source.shape[along]), ValueError, message)
    if x.dtype.kind == "c":
        source = _tie_breakers(new_array(source), combiner, along).read()
    source = cast(source, np.dtype(np.uint8) if x.dtype == BOOL else working_dtype(source.dtype))
    position = builder().arg_reduce(source, combiner, along)
    check_buffered_output(position.dtype, out)
    if keepdims:
        position = reshaped(
            position, _kept_shape(x.shape, range(len(x.shape)) if whole else [along])
        )
    return deliver(position, None, out)


@implements(np.argmax, method="argmax")
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tensor:
    return _position_of("maximum", a, axis, out, keepdims)


@implements(np.argmin, method="argmin")
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tensor:
    return _position_of("minimum", a, axis, out, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = reduce(np.add, asarray(a, BOOL), axis, keepdims=keepdims)
    # Before NumPy 2.3, the count of a whole array is a Python int.
    as_python = axis is None and not keepdims and not isinstance(np.count_nonzero(0), np.generic)
    return count.item() if as_python else count


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return xp.subtract(xp.max(a, axis, None, keepdims), xp.min(a, axis, None, keepdims), out=out)
