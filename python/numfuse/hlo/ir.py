"""The data structures of HLO.

A value is a pure array (`TensorType`; rank 0 is a scalar) or a reference to memory (`RefType`).
Regions take and give only scalars and references. `docs/ir.md` gives the meaning of each opcode,
and `interpreter.py` is its executable form.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Expr, Index, Shape, Symbol

DType: TypeAlias = "np.dtype[Any]"
BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
MAX_RANK = 64
# Elements along one axis, and in one stride. Two sizes added, or one multiplied by a small
# constant, then provably fit in 64 bits; no x86-64 or AArch64 process can address more.
MAX_SIZE = 2**48


class Frame(NamedTuple):
    """One line of the user's code."""

    filename: str
    line: int
    function: str


Location: TypeAlias = tuple[Frame, ...]  # The chain of calls, outermost first.


class Field(NamedTuple):
    """What a symbol stands for: a scalar `value` itself, or its `size` or `stride` on an axis."""

    value: Value | None  # None in a declared type: the value that will have this type.
    kind: str
    axis: int = 0


DEFAULT_BOUNDS = {
    "size": (0, MAX_SIZE),
    "stride": (-MAX_SIZE, MAX_SIZE),
    "value": (algebra.INT64_MIN, algebra.INT64_MAX),
}


def _field_symbol(value: Value | None, kind: str, axis: int) -> Symbol:
    return Symbol(Field(value, kind, axis), *DEFAULT_BOUNDS[kind])


_OWN = {(k, n): _field_symbol(None, k, n) for k in ("size", "stride") for n in range(MAX_RANK)}


def own_size(axis: int) -> Expr:
    """In the type of a parameter or a region's result: a size that it brings at run time."""
    return _OWN["size", axis].expr


def own_stride(axis: int) -> Expr:
    """Likewise, a stride."""
    return _OWN["stride", axis].expr


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: Shape = ()

    def map_indices(self, f: Callable[[Index], Index]) -> TensorType:
        return TensorType(self.dtype, tuple(map(f, self.shape))) if self.shape else self


@dataclass(frozen=True)
class RefType:
    """Memory with the given shape. Strides count elements, and mean nothing on axes of size 1."""

    dtype: DType
    shape: Shape
    strides: Shape

    def map_indices(self, f: Callable[[Index], Index]) -> RefType:
        return RefType(self.dtype, tuple(map(f, self.shape)), tuple(map(f, self.strides)))


Type: TypeAlias = TensorType | RefType


def dense(dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None) -> RefType:
    """Memory without gaps. `order` lists the axes from outermost to innermost; C by default."""
    strides: list[Index] = [0] * len(shape)
    step: Index = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step = step * shape[axis]
    return RefType(dtype, tuple(shape), tuple(strides))


_serials = itertools.count()


def now() -> int:
    """A time that is later than the serial of every value made so far."""
    return next(_serials)


class Value:
    """An SSA value: a parameter of a region (`op` is None), or a result of `op`."""

    __slots__ = ("_symbol", "declared", "fields", "op", "serial", "type")

    def __init__(self, declared: Type, bounds: tuple[Index, Index] | None = None) -> None:
        self.serial = next(_serials)
        self.op: Op | None = None
        self.declared = self.type = declared
        self.fields: dict[tuple[str, int], Symbol] = {}
        self._symbol = Symbol(Field(self, "value"), *bounds) if bounds else None
        if isinstance(declared, RefType):
            self.type = declared.map_indices(lambda e: algebra.rewrite(e, self._own_field))

    def _own_field(self, atom: algebra.Atom) -> Index | None:
        if not isinstance(atom, Symbol) or atom.source.value is not None:
            return None
        key = atom.source[1:]
        if key not in self.fields:
            self.fields[key] = _field_symbol(self, *key)
        return self.fields[key].expr

    @property
    def symbol(self) -> Symbol:
        """This int64 scalar as an atom of the integer algebra."""
        if self._symbol is None:
            self._symbol = Symbol(Field(self, "value"))
        return self._symbol

    @property
    def symbols(self) -> list[Symbol]:
        """The symbols that have been made for this value."""
        own = [self.fields[key] for key in sorted(self.fields)]
        return [self._symbol, *own] if self._symbol else own

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def strides(self) -> Shape:
        assert isinstance(self.type, RefType)
        return self.type.strides

    @property
    def is_ref(self) -> bool:
        return isinstance(self.type, RefType)

    @property
    def opcode(self) -> str:
        return self.op.opcode if self.op else "parameter"

    def __repr__(self) -> str:
        return f"<v{self.serial} {self.opcode} {self.dtype}{list(self.shape)}>"


@dataclass(frozen=True)
class Routine:
    """Native code with the runtime's uniform calling convention, bound by name at load."""

    name: str  # Identifies the routine and its data in every process.
    symbol: str  # A key of `_native.runtime_symbols()`.
    # The reference meaning: takes the operands as NumPy arrays, and returns a status or None.
    evaluate: Callable[..., int | None] = field(compare=False)
    data: int = field(default=0, compare=False)  # The address passed as the `data` argument.
    # Whether it touches only its operands, so that a call whose outputs nobody reads may go.
    stateless: bool = field(default=False, compare=False)
    # The operand that holds the address of the random generator that it works on, if any.
    generator: int | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Op:
    opcode: str
    operands: tuple[Value, ...]
    attrs: Mapping[str, Any]
    results: tuple[Value, ...]
    regions: tuple[Region, ...] = ()
    location: Location = ()

    def __post_init__(self) -> None:
        for result in self.results:
            result.op = self

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @cached_property
    def key(self) -> Hashable:
        return op_key(self.opcode, self.operands, [x.declared for x in self.results], self.attrs)

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        """The operands, and the values that the attributes and result types mention."""
        types = [result.declared for result in self.results]
        return (*self.operands, *mentioned((*self.attrs.values(), *types)))

    @cached_property
    def uses(self) -> tuple[Value, ...]:
        """Every outside value that this op or its regions need."""
        inner = (value for region in self.regions for value in region.free_values)
        return tuple(dict.fromkeys((*self.inputs, *inner)))


@dataclass(frozen=True, eq=False)
class Region:
    params: tuple[Value, ...]
    ops: tuple[Op, ...]
    results: tuple[Value, ...]

    @cached_property
    def free_values(self) -> tuple[Value, ...]:
        defined = {*self.params, *(result for op in self.ops for result in op.results)}
        used = (*(value for op in self.ops for value in op.uses), *self.results)
        return tuple(dict.fromkeys(value for value in used if value not in defined))

    @cached_property
    def opcodes(self) -> frozenset[str]:
        """The opcodes that occur here, nested ones included."""
        nested = (region.opcodes for op in self.ops for region in op.regions)
        return frozenset(op.opcode for op in self.ops).union(*nested)

    @cached_property
    def users(self) -> Mapping[Value, Sequence[Op | Region]]:
        """For each value, the ops that it is an input of and the regions that give it."""
        found: dict[Value, list[Op | Region]] = defaultdict(list)
        pending = [self]
        while pending:
            region = pending.pop()
            for op in region.ops:
                pending += op.regions
                for value in op.inputs:
                    found[value].append(op)
            for value in region.results:
                found[value].append(region)
        return dict(found)

    def walk(self) -> Iterator[Op]:
        """Every op, nested ones included, each before the ops inside it."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass(frozen=True, eq=False)
class Module:
    """A function. It runs only if every guard is >= 0 and the arguments have the declared shapes.

    Reference parameters share no memory, except for the pairs in `overlaps`.
    """

    name: str
    body: Region
    guards: tuple[Index, ...] = ()
    overlaps: frozenset[frozenset[Value]] = frozenset()


def op_key(
    opcode: str, operands: Sequence[Value], types: Sequence[Type], attrs: Mapping[str, Any]
) -> Hashable:
    """What two ops share if they differ at most in their regions and locations."""
    if opcode == "constant":
        return opcode, types[0], attrs["value"].tobytes()
    return opcode, tuple(operands), tuple(types), *attrs.items()


def indices_in(item: Any) -> Iterator[Expr]:
    """The expressions within an attribute or a type."""
    if isinstance(item, Expr):
        yield item
    elif isinstance(item, tuple):
        for part in item:
            yield from indices_in(part)
    elif isinstance(item, TensorType):
        yield from indices_in(item.shape)
    elif isinstance(item, RefType):
        yield from indices_in(item.shape + item.strides)


def mentioned(item: Any) -> list[Value]:
    """The values whose symbols occur within an attribute or a type."""
    found = (s.source.value for e in indices_in(item) for s in algebra.symbols(e))
    return [value for value in dict.fromkeys(found) if value is not None]
