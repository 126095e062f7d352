"""What a library declares about an op, and attrs' values in the form that `_native` takes."""

from __future__ import annotations

import numbers
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numfuse.hlo.ir import DType
from numfuse.ops.values import fail

STRING: DType = np.dtype([("data", np.uintp), ("size", np.uintp)])  # XLA_Text.
DTYPES: tuple[DType, ...] = (*map(np.dtype, "?bhilBHILefdFD"), STRING)  # By XLA_DataType.
DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}

Item: TypeAlias = tuple[int, bytes, tuple[int, ...]]  # An xla::AttrItem.
AttrValue: TypeAlias = tuple[Item, ...]


class Arg(NamedTuple):
    """An input or an output."""

    name: str
    spec: str
    dtype: int  # Unless there is a `type_attr`.
    type_attr: str
    count_attr: str  # If it is a list.


class Attr(NamedTuple):
    name: str
    spec: str
    kind: str
    is_list: bool
    allowed: AttrValue
    default: AttrValue | None


@dataclass(frozen=True, eq=False)
class Op:
    library: str  # Its path.
    address: int
    name: str
    doc: str
    is_stateful: bool
    inputs: tuple[Arg, ...]
    outputs: tuple[Arg, ...]
    attrs: dict[str, Attr]

    @cached_property
    def given_attrs(self) -> list[Attr]:
        """Those that a caller gives, as they do not follow from the inputs. Defaults come last."""
        inferred = {name for arg in self.inputs for name in (arg.type_attr, arg.count_attr)}
        given = (attr for attr in self.attrs.values() if attr.name not in inferred)
        return sorted(given, key=lambda attr: attr.default is not None)


def op_from_row(library: str, row: tuple[Any, ...]) -> Op:
    address, name, doc, is_stateful, inputs, outputs, attrs = row
    inputs, outputs = (tuple(map(Arg._make, args)) for args in (inputs, outputs))
    by_name = {attr.name: attr for attr in map(Attr._make, attrs)}
    return Op(library, address, name, doc, is_stateful, inputs, outputs, by_name)


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == STRING else str(dtype)


def native_dtype(dtype: DType) -> DType:
    """The dtype in which a kernel would see an array of this one."""
    return STRING if dtype.kind in "SUT" else dtype if dtype.isnative else dtype.newbyteorder()


def utf8(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else str.encode(text, errors="surrogateescape")


def from_utf8(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def number_item(number: int) -> Item:
    return number, b"", ()


def _int64(value: Any) -> int:
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise OverflowError
    return number


def _instance(value: Any, *kinds: Any) -> Any:
    if not isinstance(value, kinds):
        raise TypeError
    return value


def _items(value: Any) -> Sequence[Any]:
    return list(_instance(value, list, tuple, range, np.ndarray))


def _float_item(value: Any) -> Item:
    return number_item(*struct.unpack("q", struct.pack("d", _instance(value, numbers.Real))))


def _type_item(value: Any) -> Item:
    # np.dtype alone would take None for float64.
    dtype = np.dtype(_instance(value, type, np.dtype, str))
    return number_item(DTYPE_NUMBERS[native_dtype(dtype)])


def _tensor_item(value: Any) -> Item:
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError
    dtype = native_dtype(array.dtype)
    return DTYPE_NUMBERS[dtype], array.astype(dtype).tobytes(), array.shape


class _Kind(NamedTuple):
    description: str
    python_type: Any
    encode: Callable[[Any], Item]
    decode: Callable[[Item], Any]


KINDS = {
    "string": _Kind("a str", str, lambda v: (0, utf8(v), ()), lambda item: from_utf8(item[1])),
    "int": _Kind("an int of 64 bits", int, lambda v: number_item(_int64(v)), lambda item: item[0]),
    "float": _Kind(
        "a real number",
        float,
        _float_item,
        lambda item: struct.unpack("d", struct.pack("q", item[0]))[0],
    ),
    "bool": _Kind(
        "a bool",
        bool,
        lambda v: number_item(int(_instance(v, bool, np.bool_))),
        lambda item: bool(item[0]),
    ),
    "type": _Kind(
        "a bool, number or string dtype",
        np.dtype,
        _type_item,
        lambda item: np.dtype(str) if DTYPES[item[0]] == STRING else DTYPES[item[0]],
    ),
    "shape": _Kind(
        "a sequence of ints",
        tuple[int, ...],
        lambda v: (0, b"", tuple(map(_int64, _items(v)))),
        lambda item: item[2],
    ),
    "tensor": _Kind(
        "a numeric array",
        np.ndarray,
        _tensor_item,
        lambda item: np.frombuffer(item[1], DTYPES[item[0]]).reshape(item[2]),
    ),
}


def encode(op: Op, attr: Attr, value: Any) -> AttrValue:
    kind = KINDS[attr.kind]
    try:
        return tuple(map(kind.encode, _items(value))) if attr.is_list else (kind.encode(value),)
    except (TypeError, ValueError, KeyError, OverflowError, struct.error) as error:
        wanted = f"a list in which each item is {kind.description}"
        problem = f"is {value!r}, but must be {wanted if attr.is_list else kind.description}"
        exception = OverflowError if isinstance(error, OverflowError) else TypeError
        fail(exception(f"{op.name}: attr '{attr.name}' {problem}"))


def decode(attr: Attr, value: AttrValue) -> Any:
    """The inverse of `encode`. What it gives cannot be changed, so it may serve as a default."""
    items = tuple(map(KINDS[attr.kind].decode, value))
    return items if attr.is_list else items[0]
