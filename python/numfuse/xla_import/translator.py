"""Walks XLA's computations, inlining calls, and hands each instruction to its rule.

A rule checks its operands and attributes before it builds anything. What it gives is then compared
with the instruction's shape, so every value has the type and the sizes that the text says.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from numfuse.hlo.ir import Frame, Location, Value, dense
from numfuse.hlo.terms import Term
from numfuse.xla_import import formats
from numfuse.xla_import.arrays import ArrayBuilder, Dims
from numfuse.xla_import.errors import Invalid, Source, quoted, require
from numfuse.xla_import.shapes import ArrayShape, ElementType, Shape, leaves, map_leaves, shape_text
from numfuse.xla_import.syntax import BadAttribute, Computation, Instruction

F = TypeVar("F", bound=Callable[..., Any])
# Elements of a constant up to which it is part of the code. A larger one is a hidden argument.
_MAX_TABLE = 64
_KINDS = {"b": "pred", "i": "signed", "u": "unsigned", "f": "floating-point", "c": "complex"}


class Tensor(NamedTuple):
    type: ElementType
    value: Value  # In the type's carrier.

    @property
    def dims(self) -> Dims:
        return self.value.type.shape  # type: ignore[return-value]

    @property
    def rank(self) -> int:
        return len(self.value.shape)

    def holding(self, value: Value) -> Tensor:
        return Tensor(self.type, value)

    def __repr__(self) -> str:
        return str(ArrayShape(self.type, self.dims))


@dataclass(eq=False)
class Update:
    """An array with a write that is put off until it is needed.

    Reads of the old contents then come first whatever their place in the text, and need no copy.
    """

    type: ElementType
    dims: Dims
    base: Tensor | Update
    write: Callable[[Value], None]
    location: Location
    result: Tensor | None = None


class Check(NamedTuple):
    target: str
    line: int
    actual: Tensor
    expected: Tensor


class Rule(NamedTuple):
    translate: Callable[..., Any]
    least: int  # Operands.
    most: float
    attributes: frozenset[str] = frozenset()
    takes_trees: bool = False  # Whether operands may be tuples and updates, rather than tensors.
    is_pointwise: bool = False  # Whether it gives for arrays what it does for each element.

    def require_arity(self, name: str, count: int) -> None:
        if not self.least <= count <= self.most:
            wanted = f"{'at least ' * (self.most > self.least)}{self.least}"
            raise Invalid(f"the number of operands of {name} must be {wanted}, not {count}")


RULES: dict[str, Rule] = {}


def rule_of(f: Callable[..., Any], *options: Any) -> Rule:
    """For `f(translator, instruction, *operands)`, whose signature gives the arity."""
    operands = list(inspect.signature(f).parameters.values())[2:]
    least = sum(p.kind is not p.VAR_POSITIONAL for p in operands)
    return Rule(f, least, least if least == len(operands) else math.inf, *options)


def rule(
    opcodes: str, attributes: str = "", *, trees: bool = False, pointwise: bool = False
) -> Callable[[F], F]:
    def register(f: F) -> F:
        known = frozenset((*attributes.split(), "backend_config"))
        RULES.update(dict.fromkeys(opcodes.split(), rule_of(f, known, trees, pointwise)))
        return f

    return register


def shape_of(tree: Any) -> Shape:
    shape: Shape = map_leaves(lambda x: ArrayShape(x.type, x.dims), tree)
    return shape


def require_shape(what: str, actual: Shape, expected: Shape) -> None:
    if actual != expected:
        raise Invalid(
            f"{what} must have the shape {shape_text(expected)}, not {shape_text(actual)}"
        )


def require_kind(kind: ElementType, kinds: str) -> None:
    if kind.kind not in kinds:
        raise Invalid(f"it takes {' or '.join(_KINDS[k] for k in kinds)} elements, not {kind}")


def require_alike(first: Tensor, *rest: Tensor) -> None:
    for x in rest:
        if x.type is not first.type or x.dims != first.dims:
            raise Invalid(f"its operands must have one shape, not {first} and {x}")


class Translator(ArrayBuilder):
    def __init__(self, source: Source, folds_constants: bool) -> None:
        super().__init__()
        self.source, self.folds_constants = source, folds_constants
        self.hidden: list[np.ndarray[Any, Any]] = []  # Arguments that follow the user's.
        self.checks: list[Check] = []
        self.lanes: Dims = ()  # While a computation on scalars is applied to arrays: their sizes.
        self.known: dict[Any, Any] = {}  # What rules have found out, or made, once and for all.

    def run(self, computation: Computation, arguments: Sequence[Any]) -> Any:
        """The root: a `Tensor`, an `Update` or a tuple of such."""
        if len(arguments) != len(computation.parameters):
            counts = f"{len(computation.parameters)} parameters, but is given {len(arguments)}"
            raise Invalid(f"the computation {quoted(computation.name)} has {counts}")
        values: dict[Instruction, Any] = dict(zip(computation.parameters, arguments, strict=True))
        for parameter, given in values.items():
            if not self._has_shape(given, parameter.shape):
                what = f"argument {parameter.literal} of {quoted(computation.name)}"
                require_shape(what, self._shape(given), parameter.shape or ())
        location = self.location
        for i in computation.instructions:
            if i.opcode == "parameter":
                continue
            self.location = (Frame(self.source.filename, i.line, computation.name),)
            try:
                values[i] = self._instruction(i, [values[x] for x in i.operands])
            except Invalid as error:
                offset = error.offset if isinstance(error, BadAttribute) else i.offset
                raise self.source.error(offset, f"in {quoted(i.name)}, {error}") from None
        self.location = location
        return values[computation.root]

    def _instruction(self, i: Instruction, operands: list[Any]) -> Any:
        if not (found := RULES.get(i.opcode)):
            raise Invalid(f"the opcode {quoted(i.opcode)} is unknown or not supported")
        found.require_arity(i.opcode, len(operands))
        for name in i.attributes:
            if name not in found.attributes:
                cause = f"{i.opcode} has no attribute {quoted(name)} that is supported"
                raise BadAttribute(i.attributes[name].offset, cause)
        result = found.translate(
            self, i, *(operands if found.takes_trees else self.arrays(operands))
        )
        if i.shape is None:
            require(type(result) is not tuple, "the shape of a tuple must be given")
            i.shape = self._shape(result)
        elif not self._has_shape(result, i.shape):
            declared, given = shape_text(i.shape), shape_text(self._shape(result))
            raise Invalid(f"the shape is given as {declared}, but {i.opcode} makes it {given}")
        return result

    def _has_shape(self, tree: Any, shape: Shape | None) -> bool:
        if type(tree) is tuple:
            is_as_long = type(shape) is tuple and len(shape) == len(tree)
            return is_as_long and all(map(self._has_shape, tree, shape))  # type: ignore[arg-type]
        is_array = type(shape) is ArrayShape
        return is_array and tree.type is shape.type and tree.dims == (self.lanes or shape.dims)  # type: ignore[union-attr]

    def _shape(self, tree: Any) -> Shape:
        shape: Shape = map_leaves(lambda x: ArrayShape(x.type, () if self.lanes else x.dims), tree)
        return shape

    def arrays(self, operands: Sequence[Any]) -> list[Tensor]:
        return [x if type(x) is Tensor else self.array(x) for x in operands]

    def array(self, x: Any) -> Tensor:
        """The tensor, with its writes done."""
        require(type(x) is not tuple, "an operand is a tuple where an array is needed")
        chain = []
        while isinstance(x, Update) and not x.result:
            chain.append(x)
            x = x.base
        tensor: Tensor = getattr(x, "result", x)
        location = self.location
        for update in reversed(chain):
            self.location = update.location
            tensor = update.result = tensor.holding(self.updated(tensor.value, update.write))
        self.location = location
        return tensor

    def finished(self, tree: Any) -> Any:
        return map_leaves(self.array, tree)

    # Numbers.

    def number(self, x: Tensor) -> Term:
        """In the working dtype."""
        return formats.decode(Term(self, x.value), x.type)

    def tensor(self, x: Term, kind: ElementType) -> Tensor:
        return Tensor(kind, formats.encode(x, kind).value)

    def literal(self, array: np.ndarray[Any, Any]) -> Value:
        if array.size == 0:
            return self.full(0, array.dtype, array.shape)
        data = array.tobytes()
        if self.folds_constants and data == data[: array.itemsize] * array.size:
            return self.full(array.flat[0], array.dtype, array.shape)
        if self.folds_constants and array.size <= _MAX_TABLE:
            return self.constant(array)
        return self.load(self.hidden_argument((array.dtype, array.shape, data), array))

    def hidden_argument(self, key: Any, array: np.ndarray[Any, Any]) -> Value:
        if key not in self.known:
            self.known[key] = self.parameter(dense(array.dtype, array.shape))
            self.hidden.append(array)
        ref: Value = self.known[key]
        return ref

    # Computations on scalars.

    def is_pointwise(self, computation: Computation) -> bool:
        key = "pointwise", computation
        if key not in self.known:
            self.known[key] = all(map(self._is_pointwise, computation.instructions))
        return bool(self.known[key])

    def _is_pointwise(self, i: Instruction) -> bool:
        is_known = i.opcode == "parameter" or (i.opcode in RULES and RULES[i.opcode].is_pointwise)
        callees = (c for computations in i.called.values() for c in computations)
        is_scalar = i.shape is None or not any(leaf.dims for leaf in leaves(i.shape))
        return is_known and is_scalar and all(map(self.is_pointwise, callees))

    def map(
        self, computation: Computation, arrays: Sequence[Tensor], types: Sequence[ElementType]
    ) -> list[Tensor]:
        """Applies a computation, which must give scalars of these types, to each element."""
        dims = arrays[0].dims
        if dims and not self.is_pointwise(computation):
            return self._map_in_loops(computation, arrays, types)
        outer, self.lanes = self.lanes, dims
        result = self.finished(self.run(computation, arrays))
        expected = tuple(map(ArrayShape, types))
        if type(result) is not tuple:
            result = (result,)
        require_shape(f"the result of {quoted(computation.name)}", self._shape(result), expected)
        self.lanes = outer
        return list(result)

    def _map_in_loops(
        self, computation: Computation, arrays: Sequence[Tensor], types: Sequence[ElementType]
    ) -> list[Tensor]:
        dims = arrays[0].dims
        refs = [self.new_array(kind.carrier, dims) for kind in types]

        def one(index: Any) -> None:
            scalars = [x.holding(self.reindex(x.value, index, ())) for x in arrays]
            for ref, y in zip(refs, self.map(computation, scalars, types), strict=True):
                self.store(self.view(ref, index, ()), y.value)

        self.for_each(dims, one)
        return [Tensor(kind, self.load(ref)) for kind, ref in zip(types, refs, strict=True)]

    def try_out(
        self, computation: Computation, arguments: Sequence[Tensor], types: Sequence[ElementType]
    ) -> list[Tensor]:
        """`map`, for results that are only looked at. Nothing is added to the program."""
        folds, self.folds_constants = self.folds_constants, True
        with self.aside():
            results = self.map(computation, arguments, types)
        self.folds_constants = folds
        return results
