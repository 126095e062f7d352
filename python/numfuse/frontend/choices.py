"""Uses of a value whose kind is known only at run time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse.frontend.errors import LimitReached
from numfuse.frontend.machine import Machine
from numfuse.frontend.values import Choice, either, parts_of, rebuilt, tag_is
from numfuse.hlo.ir import DType, Value
from numfuse.ops.array import Scalar, Tensor
from numfuse.ops.python_numbers import PyBool, kind_of, to_value
from numfuse.ops.tracing import TracedNumber, Unsupported, builder
from numfuse.ops.values import FLOAT64, prim

_MAX_COMBINATIONS = 64  # Of the kinds of one operation's operands.


def split(m: Machine, choice: Choice, use: Callable[[Any], Any]) -> Any:
    """`use(option)`, traced for each option in a branch of its own."""
    choice.tested = True

    def guarded(option: Any) -> Any:
        try:
            return use(option)
        except Unsupported:
            if option is not None:
                raise
            raise m.restart("None is used as a number") from None

    def chain(options: list[tuple[int, Any]]) -> Any:
        (number, option), *others = options
        if not others:
            return guarded(option)
        arms = (lambda: guarded(option)), (lambda: chain(others))
        return m.choose(tag_is(choice.tag, number), *arms, narrow=False)

    return chain(list(choice.options.items()))


def resolve(m: Machine, operands: Sequence[Any], use: Callable[..., Any]) -> Any:
    """`use(*operands)`, with every choice among them, or in their tuples and lists, made."""
    found = list(dict.fromkeys(_choices(tuple(operands))))
    if not found:
        return use(*operands)
    if np.prod([float(len(choice.options)) for choice in found]) > _MAX_COMBINATIONS:
        raise LimitReached("too many of these values have types that vary; convert with float()")
    choice = found[0]
    return split(m, choice, lambda x: resolve(m, replaced(tuple(operands), choice, x), use))


def _choices(value: Any) -> list[Choice]:
    if isinstance(value, tuple | list | slice):
        return [choice for part in parts_of(value) for choice in _choices(part)]
    return [value] if isinstance(value, Choice) else []


def mapped(value: Any, change: Callable[[Choice], Any]) -> Any:
    """`value` with each choice in its tuples, lists and slices changed."""
    if isinstance(value, tuple | list | slice):
        parts = [mapped(part, change) for part in parts_of(value)]
        return parts if isinstance(value, list) else rebuilt(value, parts)
    return change(value) if isinstance(value, Choice) else value


def replaced(value: Any, choice: Choice, option: Any) -> Any:
    return mapped(value, lambda found: option if found is choice else found)


def as_index(value: Any) -> Any:
    """`value`, for a use that cannot tell one kind of integer from another."""

    def plain(choice: Choice) -> Any:
        whole = choice.blend is not None and choice.blend.dtype.kind in "iu"
        logical = any(kind_of(option) is bool for option in choice.options.values())
        return choice.blend if whole and not logical else choice

    return mapped(value, plain)


def dtype_of(value: Any) -> DType | None:
    """The dtype of a NumPy operand."""
    return value.dtype if isinstance(value, Tensor | np.generic) else None


def beside(value: Any, dtype: DType | None) -> Any:
    """`value`, for a use that converts it to `dtype`."""
    if isinstance(value, Choice) and value.blend is not None and value.blend.dtype == dtype:
        return _converted(value, value.blend) if dtype is not None else value
    return value


def _converted(choice: Choice, blend: Scalar) -> Scalar:
    """The blend, with the warning that a Python number too large for its dtype gives."""
    if choice.exact or blend.dtype.char not in "ef":
        return blend
    b, result, limit = builder(), blend.value, float(np.finfo(blend.dtype).max)
    for number, option in choice.options.items():
        if kind_of(option) is float or (kind_of(option) is int and blend.dtype == np.float16):
            if isinstance(option, TracedNumber) or limit < abs(option) < math.inf:
                choice.tested = True
                wide = b.convert(to_value(option), FLOAT64)
                narrow = b.elementwise("convert", wide, dtype=blend.dtype, quiet=True)
                sizes = (b.elementwise("abs", b.convert(x, FLOAT64)) for x in (wide, narrow))
                was_finite, is_finite = (prim.less(size, math.inf) for size in sizes)
                overflows = prim.bit_and(was_finite, prim.bit_not(is_finite))
                result = prim.signal_overflow(
                    prim.bit_and(tag_is(choice.tag, number), overflows), result
                )
    return Scalar(result)


def as_real(value: Any) -> Any:
    """`value`, for a use that looks only at the number, as a float64."""
    if isinstance(value, Choice) and value.blend is not None and value.exact:
        return value.blend if value.blend.dtype.kind != "c" else value
    return value


def holds(choice: Choice, test: Callable[[Any], bool]) -> Value:
    """Whether the chosen option passes a test that is answered when compiling."""
    passing = [k for k, option in choice.options.items() if test(option)]
    b = builder()
    result = b.constant(len(passing) == len(choice.options))
    for number in passing if len(passing) < len(choice.options) else ():
        result = either(tag_is(choice.tag, number), b.constant(True), result)
    return result


def compared(function: Callable[[Any, Any], Any], x: Any, y: Any) -> Any | None:
    """A comparison of numbers that needs no branch, or None. Only its type depends on the tags."""
    blends = [v.blend if v.exact else None for v in (x, y) if isinstance(v, Choice)]
    if not blends or any(blend is None or blend.dtype != blends[0].dtype for blend in blends):  # type: ignore[union-attr]
        return None
    dtype, b = blends[0].dtype, builder()  # type: ignore[union-attr]
    is_numpy = b.constant(False)
    for value in (x, y):
        if isinstance(value, Choice):
            test = holds(value, lambda option: kind_of(option) is None)
            is_numpy = b.elementwise("bit_or", is_numpy, test)
        elif not _is_exactly(value, dtype):
            return None
    result: Scalar = function(as_real(x), as_real(y))
    tag = b.elementwise("select", is_numpy, b.index(0), b.index(1))
    if tag.opcode == "constant":
        return result if b.as_index(tag) == 0 else PyBool(result.value)
    return Choice(tag, {0: result, 1: PyBool(result.value)}, result, exact=True)


def _is_exactly(number: Any, dtype: DType) -> bool:
    if dtype.kind in "iu":
        return kind_of(number) is int
    if dtype.kind == "f" and type(number) in (int, float) and abs(number) < 2**15:
        return bool(float(dtype.type(number)) == number)
    return dtype == FLOAT64 and kind_of(number) is float


def for_ufunc(function: Any, args: Sequence[Any]) -> Sequence[Any]:
    """The arguments of a NumPy call, without the tags that cannot change its result."""
    if not isinstance(function, np.ufunc) or len(args) != function.nin:
        return args
    if len(args) == 2:
        return beside(args[0], dtype_of(args[1])), beside(args[1], dtype_of(args[0]))
    choice = args[0]
    if isinstance(choice, Choice) and "l->l" not in function.types and "d->d" in function.types:
        logical = any(kind_of(option) is bool for option in choice.options.values())
        return args if logical else [beside(choice, FLOAT64)]
    return args
