"""Calls of an op from compiled code, which reaches the kernel without Python."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numfuse import _native
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, MAX_SIZE, DType, Routine
from numfuse.ops.array import Array, Scalar, Tensor, allocate, new_array
from numfuse.ops.conversion import asarray, is_concrete, is_scalar, tensor
from numfuse.ops.custom import calling
from numfuse.ops.custom.calling import COLLECT, RECEIPT_HEADER, RUN, Bound
from numfuse.ops.custom.declarations import DTYPES, STRING, Attr, AttrValue, Op, encode
from numfuse.ops.python_numbers import to_index
from numfuse.ops.sizes import at_most_value, equal_value, require
from numfuse.ops.tracing import AlwaysRaises, Traced, Unsupported, builder
from numfuse.ops.values import FLOAT64, cast, prim

# For each kind of attr that compiled code can pass at run time: the dtype characters that it takes.
_LATE = {"int": "bhilqBHI", "float": "bhilqBHILQefd", "bool": "?"}
# Holds the blocks of calls that the reference interpreter makes.
_INTERPRETER = _native.RoutineCaller()


class KernelFailure(Exception):
    """Stands in a check for the kernel's own exception, whose type and text it cannot know."""

    def __new__(cls, *_: object) -> Any:
        return _native.last_op_failure()


def call(op: Op, arguments: Mapping[str, Any]) -> Any:
    if op.is_stateful:
        raise Unsupported(f"the op {op.name} is stateful, so Python calls it")
    arrays = _TracedArrays(op)
    plan, inputs, outputs = calling.prepare(op, arguments, arrays)
    arrays.run(inputs, outputs)
    return plan.results(outputs, arrays)


def _routine(name: str, symbol: str, data: int) -> Routine:
    def evaluate(*arrays: Any) -> int:
        return _INTERPRETER.call(symbol, data, list(arrays))

    return Routine(name, symbol, evaluate, data, stateless=True)


_COLLECT = _routine(COLLECT, COLLECT, 0)


@functools.cache  # Compiled code holds the address, so these live for ever.
def _bind(
    op: Op, attrs: tuple[AttrValue | None, ...], ranks: tuple[int, ...]
) -> tuple[Bound, Routine]:
    """The kernel is bound when code is loaded, so cached code serves a rebuilt library too."""
    bound = calling.bind(op, attrs, ranks)
    digest = hashlib.sha256(ascii((op.library, attrs, ranks)).encode()).digest()
    return bound, _routine(f"{op.name}_{int.from_bytes(digest[:8])}", RUN, bound.address)


def _is_late(attr: Attr, value: Any) -> bool:
    if attr.is_list or not isinstance(value, Traced) or not is_scalar(value):
        return False
    return tensor(value).dtype.char in _LATE.get(attr.kind, "")


def _known(op: Op, attr: Attr, value: Any) -> Any:
    """An attr's value when compiling. Guards fix the integers in it."""
    if isinstance(value, list | tuple):
        return [_known(op, attr, item) for item in value]
    if not isinstance(value, Traced):
        return value
    if attr.kind in ("int", "float", "shape") and is_scalar(value):
        if tensor(value).dtype.kind in "iu":
            if (number := builder().specialize(to_index(value))) is not None:
                return number
    raise Unsupported(f"the attr '{attr.name}' of {op.name} must be known when compiling")


class _TracedArrays:
    def __init__(self, op: Op) -> None:
        self._op = op
        self._late: list[Array] = []

    def describe(self, obj: Any) -> tuple[DType, bool, bool]:
        is_empty = is_concrete(obj) and not is_scalar(obj) and 0 in tensor(obj).sizes
        return tensor(obj).dtype, isinstance(obj, Tensor | np.generic), is_empty

    def convert(self, obj: Any, dtype: DType) -> Any:
        return asarray(obj, None if isinstance(obj, Tensor) else dtype)

    def sizes(self, array: Array) -> Shape:
        return array.sizes

    def bind(
        self, attrs: dict[str, AttrValue], given: Mapping[str, Any], ranks: tuple[int, ...]
    ) -> Bound:
        op = self._op
        late = [attr for attr in op.attrs.values() if _is_late(attr, given.get(attr.name))]
        try:
            bound = self._bind_without(late, attrs, given, ranks)
        except AlwaysRaises:
            if not late:
                raise
            # The outputs depend on one of them, or the call is wrong whatever they are.
            return self._bind_without([], attrs, given, ranks)
        for attr in late:
            value = tensor(given[attr.name]).read()
            self._late.append(new_array(cast(value, FLOAT64 if attr.kind == "float" else INT64)))
        return bound

    def _bind_without(
        self,
        late: Sequence[Attr],
        attrs: dict[str, AttrValue],
        given: Mapping[str, Any],
        ranks: tuple[int, ...],
    ) -> Bound:
        op = self._op
        for attr in op.given_attrs:
            if attr.name not in given:
                attrs[attr.name] = attr.default or ()
            elif attr not in late:
                attrs[attr.name] = encode(op, attr, _known(op, attr, given[attr.name]))
        bound, self._routine = _bind(op, tuple(map(attrs.get, op.attrs)), ranks)
        if any(DTYPES[number] == STRING for number in bound.output_dtypes):
            raise Unsupported(f"the op {op.name} gives strings, which do not compile")
        if any(rank < 0 for rank, _ in bound.output_shapes):
            raise Unsupported(f"the op {op.name} needs a shape function that sets every output")
        return bound

    def require(self, a: Index, b: Index, or_less: bool, error: type[Exception], text: str) -> None:
        require((at_most_value if or_less else equal_value)(a, b), error, text, a, b)

    def allocate(self, dtype: DType, shape: Sequence[Index]) -> Array:
        return allocate(dtype, shape)

    def run(self, inputs: list[Any], outputs: list[Any]) -> None:
        refs = [x.ref for x in (*self._late, *inputs, *outputs)]
        status = builder().call(self._routine, refs, range(len(refs) - len(outputs), len(refs)))
        builder().check(prim.equal(status, 0), KernelFailure, "")

    def collect(self, receipt: Array, dtype: DType, rank: int) -> Array:
        b = builder()
        sizes = (receipt[RECEIPT_HEADER + axis].read() for axis in range(rank))
        output = allocate(dtype, [b.assume(size, 0, MAX_SIZE) for size in sizes])
        status = b.call(_COLLECT, [receipt.ref, output.ref], [1])
        # It cannot fail. The check keeps the call, which frees a block, if the output is unused.
        b.check(prim.equal(status, 0), SystemError, "")
        return output

    def result(self, array: Array) -> Tensor:
        return array if array.ndim else Scalar(array.read())
