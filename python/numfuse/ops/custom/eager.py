"""Calls of an op from Python, on real arrays."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from numfuse import _native
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import DType
from numfuse.ops.custom import calling
from numfuse.ops.custom.calling import COLLECT, RECEIPT_HEADER, RUN, Bound, Plan
from numfuse.ops.custom.declarations import (
    DTYPES,
    STRING,
    AttrValue,
    Op,
    encode,
    from_utf8,
    native_dtype,
    utf8,
)
from numfuse.ops.tracing import AlwaysRaises
from numfuse.ops.values import ask, fail

_OUT_OF_MEMORY = 3
_PYTHON_VALUES = frozenset((bool, int, float, complex, list, tuple, range))

# Bounded, because an attr may take another value on every call.
_bind = functools.lru_cache(maxsize=256)(calling.bind)


def call(op: Op, arguments: Mapping[str, Any], remember: Callable[..., None]) -> Any:
    """`remember` is `Shortcuts.add`, with the arguments of this call."""
    caller = _native.RoutineCaller()
    arrays = _RealArrays(op, caller)
    try:
        plan, inputs, outputs = calling.prepare(op, arguments, arrays)
    except AlwaysRaises as refusal:
        raise refusal.error from None
    finish = functools.partial(_finish, plan)
    if all(array.dtype != STRING for array in inputs):  # Those point into this call's texts.
        remember(RUN, plan.bound.address, inputs, outputs, finish, _gives_its_outputs(plan))
    return finish(caller.call(RUN, plan.bound.address, inputs + outputs), outputs, caller)


def _finish(plan: Plan, status: int, outputs: Sequence[Any], caller: _native.RoutineCaller) -> Any:
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"{plan.op.name}: unable to allocate an array")
    if status:
        raise _native.last_op_failure()
    return plan.results(outputs, _RealArrays(plan.op, caller))


def _gives_its_outputs(plan: Plan) -> bool:
    """Whether the results are the arrays that the kernel fills, as they stand."""
    shapes, dtypes = plan.bound.output_shapes, plan.bound.output_dtypes
    return (
        bool(shapes)
        and all(0 < rank == len(dims) for rank, dims in shapes)
        and all(DTYPES[number] != STRING for number in dtypes)
        and not any(arg.count_attr for arg in plan.op.outputs)
    )


class _RealArrays:
    def __init__(self, op: Op, caller: _native.RoutineCaller) -> None:
        self._op, self._caller = op, caller
        self._texts: list[bytes] = []  # That string inputs point into.

    def describe(self, obj: Any) -> tuple[DType, bool, bool]:
        array = obj if isinstance(obj, np.ndarray) else ask(np.asarray, obj)
        is_text = array.dtype.kind == "O" and all(isinstance(x, str | bytes) for x in array.flat)
        dtype = STRING if is_text else native_dtype(array.dtype)
        if array.dtype == STRING:
            fail(TypeError("an array of records is not an array of strings"))
        return dtype, type(obj) not in _PYTHON_VALUES, not array.size

    def convert(self, obj: Any, dtype: DType) -> Any:
        if dtype == STRING:
            strings = np.asarray(obj, object)
            texts = [ask(utf8, text) for text in strings.flat]
            self._texts += texts
            pairs = [
                (ctypes.cast(ctypes.c_char_p(t), ctypes.c_void_p).value, len(t)) for t in texts
            ]
            return np.array(pairs, STRING).reshape(strings.shape)
        array = np.asarray(obj, dtype) if isinstance(obj, np.ndarray) else _from_python(obj, dtype)
        return array if array.flags.aligned else array.copy()

    def sizes(self, array: Any) -> Shape:
        shape: Shape = array.shape
        return shape

    def bind(
        self, attrs: dict[str, AttrValue], given: Mapping[str, Any], ranks: tuple[int, ...]
    ) -> Bound:
        op = self._op
        for attr in op.given_attrs:
            is_given = attr.name in given
            attrs[attr.name] = (
                encode(op, attr, given[attr.name]) if is_given else attr.default or ()
            )
        return _bind(op, tuple(map(attrs.get, op.attrs)), ranks)

    def require(self, a: Any, b: Any, or_less: bool, error: type[Exception], text: str) -> None:
        if a > b or a < b and not or_less:
            fail(error(text.format(a, b)))

    def allocate(self, dtype: DType, shape: Sequence[Any]) -> Any:
        return np.empty(shape, dtype)

    def collect(self, receipt: Any, dtype: DType, rank: int) -> Any:
        shape: Sequence[Index] = receipt[RECEIPT_HEADER:][: receipt[RECEIPT_HEADER - 1]]
        output = self.allocate(dtype, shape)
        self._caller.call(COLLECT, 0, [receipt, output])
        return output

    def result(self, array: Any) -> Any:
        if array.dtype == STRING:
            texts = [from_utf8(ctypes.string_at(*pair)) for pair in array.ravel().tolist()]
            array = np.array(texts, object).reshape(array.shape)
        return array if array.ndim else array[()]


def _from_python(obj: Any, dtype: DType) -> Any:
    try:
        return np.asarray(obj, dtype)
    except OverflowError as error:
        fail(error)
