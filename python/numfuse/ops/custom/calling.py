"""One call of an op. The same steps run it on arrays and trace it, so both refuse the same calls.

A refusal is raised by `fail`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from numfuse import _native
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, MAX_RANK, MAX_SIZE, DType
from numfuse.ops.custom.declarations import (
    DTYPE_NUMBERS,
    DTYPES,
    STRING,
    Arg,
    Attr,
    AttrValue,
    Op,
    dtype_name,
    number_item,
)
from numfuse.ops.tracing import AlwaysRaises
from numfuse.ops.values import fail

RUN, COLLECT = "xla_custom_op", "xla_custom_op_collect"  # See xla/ops/op_routines.h.
RECEIPT_HEADER = 2  # Words before the sizes.

Formula: TypeAlias = tuple[tuple[int, int, int], ...]  # XLA_DimSteps.
_CONSTANT, _INPUT, _DIVIDE = range(3)
_BINARY: dict[int, Callable[[Index, Index], Index]] = dict(
    enumerate((operator.add, operator.sub, operator.mul, algebra.minimum, algebra.maximum), 3)
)


class Bound(NamedTuple):
    """An xla::BoundOp."""

    owner: object
    address: int
    output_dtypes: tuple[int, ...]
    output_shapes: tuple[tuple[int, tuple[Formula, ...]], ...]  # The rank is -1 if it is unknown.
    requirements: tuple[tuple[Formula, Formula, bool, str], ...]


def bind(op: Op, attrs: tuple[AttrValue | None, ...], ranks: tuple[int, ...]) -> Bound:
    try:
        return Bound(*_native.bind_op(op.address, attrs, ranks))
    except Exception as error:
        fail(error)


class Arrays(Protocol):
    """The steps that differ between real arrays and traced ones."""

    def describe(self, obj: Any) -> tuple[DType, bool, bool]:
        """The dtype of `np.asarray(obj)`, whether it is `obj`'s own, and whether it is empty."""

    def convert(self, obj: Any, dtype: DType) -> Any: ...

    def sizes(self, array: Any) -> Shape: ...

    def bind(
        self, attrs: dict[str, AttrValue], given: Mapping[str, Any], ranks: tuple[int, ...]
    ) -> Bound:
        """Adds the `given` attrs to those that the inputs decide."""

    def require(self, a: Index, b: Index, or_less: bool, error: type[Exception], text: str) -> None:
        """Raises `error(text.format(a, b))` unless `a == b`, or with `or_less`, `a <= b`."""

    def allocate(self, dtype: DType, shape: Sequence[Index]) -> Any: ...

    def collect(self, receipt: Any, dtype: DType, rank: int) -> Any:
        """The output that a kernel has allocated."""

    def result(self, array: Any) -> Any: ...


class Plan(NamedTuple):
    op: Op
    attrs: dict[str, AttrValue]
    bound: Bound

    def results(self, outputs: Sequence[Any], arrays: Arrays) -> Any:
        """What the call gives, once the kernel has run."""
        dtypes = (DTYPES[number] for number in self.bound.output_dtypes)
        results = (
            arrays.result(output if rank == len(dims) else arrays.collect(output, dtype, rank))
            for output, dtype, (rank, dims) in zip(
                outputs, dtypes, self.bound.output_shapes, strict=True
            )
        )
        grouped = [
            [next(results) for _ in range(self.attrs[arg.count_attr][0][0])]
            if arg.count_attr
            else next(results)
            for arg in self.op.outputs
        ]
        return grouped[0] if len(grouped) == 1 else tuple(grouped) or None


def prepare(
    op: Op, arguments: Mapping[str, Any], arrays: Arrays
) -> tuple[Plan, list[Any], list[Any]]:
    """The plan, and the inputs and outputs to run the kernel on.

    `arguments` has, by their declared names, the inputs and the attrs that were passed.
    """
    attrs: dict[str, AttrValue] = {}
    inputs = _inputs(op, arguments, attrs, arrays)
    sizes = list(map(arrays.sizes, inputs))
    bound = arrays.bind(attrs, arguments, tuple(map(len, sizes)))
    for a, b, or_less, message in bound.requirements:
        escaped = message.replace("{", "{{").replace("}", "}}")
        text = f"{op.name}: {escaped} ({{}} {'>' if or_less else '!='} {{}})"
        arrays.require(_evaluate(a, sizes), _evaluate(b, sizes), or_less, ValueError, text)

    dtypes = [DTYPES[number] for number in bound.output_dtypes]
    outputs = [
        arrays.allocate(dtype, [_size(op, _evaluate(dim, sizes), arrays) for dim in dims])
        if rank == len(dims)
        else arrays.allocate(INT64, [RECEIPT_HEADER + (MAX_RANK if rank < 0 else rank)])
        for dtype, (rank, dims) in zip(dtypes, bound.output_shapes, strict=True)
    ]
    return Plan(op, attrs, bound), inputs, outputs


def _evaluate(formula: Formula, sizes: Sequence[Shape]) -> Index:
    stack: list[Index] = []
    for opcode, which, value in formula:
        if opcode in (_CONSTANT, _INPUT):
            stack.append(value if opcode == _CONSTANT else sizes[which][value])
        elif opcode == _DIVIDE:
            stack[-1] //= value
        else:
            stack[-2:] = [_BINARY[opcode](*stack[-2:])]
    return stack[0]


def _size(op: Op, size: Index, arrays: Arrays) -> Index:
    if not isinstance(size, int) or not 0 <= size <= MAX_SIZE:
        arrays.require(0, size, True, ValueError, f"{op.name}: an output has the size {{1}}")
        arrays.require(size, MAX_SIZE, True, MemoryError, f"{op.name}: an output has the size {{}}")
    return algebra.maximum(size, 0)


class _Input(NamedTuple):
    arg: Arg
    obj: Any
    dtype: DType
    is_typed: bool  # Otherwise it is Python's numbers, which take any dtype of their kind.
    is_empty: bool

    def fits(self, dtype: DType) -> bool:
        if self.is_typed or self.dtype == dtype:
            return self.dtype == dtype
        if self.is_empty or self.dtype.kind == "i" and dtype.kind == "u":
            return True
        return STRING not in (self.dtype, dtype) and np.can_cast(self.dtype, dtype, "same_kind")


def _inputs(
    op: Op, arguments: Mapping[str, Any], attrs: dict[str, AttrValue], arrays: Arrays
) -> list[Any]:
    """The inputs as arrays, with lists flattened. Enters the attrs that they decide."""
    inputs = [
        _Input(arg, obj, *_naming(op, arg, arrays.describe, obj))
        for arg, obj in _flattened(op, arguments, attrs)
    ]
    for arg in op.inputs:
        if arg.type_attr and arg.type_attr not in attrs:
            sharing = [x for x in inputs if x.arg.type_attr == arg.type_attr]
            attrs[arg.type_attr] = (number_item(_infer(op, op.attrs[arg.type_attr], sharing)),)
    converted = []
    for x in inputs:
        dtype = DTYPES[attrs[x.arg.type_attr][0][0] if x.arg.type_attr else x.arg.dtype]
        if not x.fits(dtype):
            reason = f", like the other inputs of type {x.arg.type_attr}" * bool(x.arg.type_attr)
            problem = f"is {dtype_name(x.dtype)}, but must be {dtype_name(dtype)}{reason}"
            fail(TypeError(f"{op.name}: input '{x.arg.name}' {problem}"))
        converted.append(_naming(op, x.arg, arrays.convert, x.obj, dtype))
    return converted


def _naming(op: Op, arg: Arg, step: Callable[..., Any], *args: Any) -> Any:
    """Runs a step, whose refusal comes from NumPy and so names neither the op nor the input."""
    try:
        return step(*args)
    except AlwaysRaises as refusal:
        kind: Any = type(refusal.error)
        fail(kind(f"{op.name}: input '{arg.name}': {refusal.error}"))


def _flattened(
    op: Op, arguments: Mapping[str, Any], attrs: dict[str, AttrValue]
) -> Iterator[tuple[Arg, Any]]:
    for arg in op.inputs:
        value = arguments[arg.name]
        if not arg.count_attr:
            yield arg, value
            continue
        if not isinstance(value, list | tuple):
            fail(TypeError(f"{op.name}: input '{arg.name}' must be a list or a tuple of arrays"))
        count = attrs.setdefault(arg.count_attr, (number_item(len(value)),))[0][0]
        if count != len(value):
            problem = f"has {len(value)} arrays, but an earlier input set {arg.count_attr} to"
            fail(ValueError(f"{op.name}: input '{arg.name}' {problem} {count}"))
        yield from ((arg, item) for item in value)


def _infer(op: Op, attr: Attr, inputs: Sequence[_Input]) -> int:
    """A type attr: the dtype of an array, or else the first choice that holds Python's numbers."""
    deciding = [x for x in inputs if x.is_typed][:1] or inputs
    for x in deciding:
        if x.dtype not in DTYPE_NUMBERS:
            fail(TypeError(f"{op.name}: input '{x.arg.name}' is {x.dtype}, which no op takes"))
    own = [DTYPE_NUMBERS[x.dtype] for x in deciding]
    default, allowed = ([item[0] for item in items] for items in (attr.default or (), attr.allowed))
    if not own and not default:
        fail(TypeError(f"{op.name}: attr '{attr.name}' has no default, and no input to follow"))
    for number in (*default, *own, *allowed):
        if number in (allowed or [number]) and all(x.fits(DTYPES[number]) for x in deciding):
            return number
    return own[0]
