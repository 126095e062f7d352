"""Reads the dispatcher's steps: names their registers, and says in words which one failed."""

from __future__ import annotations

import inspect
import itertools
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numfuse import _native, flags

Step: TypeAlias = tuple[Any, ...]
_READS = frozenset(("constant", "attr", "item", "global", "cell", "type_of"))
# For a check, given its subject and its operand.
_FAILURES = {
    "is": "{} is another object",
    "same": "{} is no longer {}",
    "distinct": "{} is now {}",
    "disjoint": "{} may overlap {}",
    "length": "{} no longer has {} items",
    "keys": "the keys of {} are no longer {}",
    "missing": "{} now has its own attribute {}",
}


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Signature(NamedTuple):
    """The calls for which an entry is right."""

    positional: int
    keywords: tuple[str, ...]
    flags_id: int
    steps: Sequence[Step] = ()

    @staticmethod
    def of(call: Call, steps: Sequence[Step] = ()) -> Signature:
        """The calls that are spelt like this one and pass the steps, under the present flags."""
        return Signature(len(call.args), tuple(call.kwargs), flags.codegen_id(), steps)

    def entry(self, address: int = 0, **description: Any) -> _native.Entry:
        return _native.Entry(**self._asdict(), address=address, **description)

    def for_types_of(self, call: Call) -> Signature:
        """Asks only for the types of the call's arguments, and the dtypes and ranks of arrays."""
        arguments = [*call.args, *call.kwargs.values()]
        steps: list[Step] = [("type", k, type(x)) for k, x in enumerate(arguments)]
        registers = itertools.count(len(arguments))
        for k, x in enumerate(arguments):
            for name in ("dtype", "ndim") if type(x) is np.ndarray and x.dtype.isbuiltin else ():
                steps += [("attr", k, name), ("is", next(registers), getattr(x, name))]
        return self._replace(steps=steps)

    def for_any_size(self) -> Signature:
        def loosened(step: Step) -> Step:
            free = (None,) * len(step[3])
            return (*step[:3], free, free, *step[5:])

        return self._replace(steps=[loosened(s) if s[0] == "array" else s for s in self.steps])

    def names(self, function: Callable[..., Any]) -> list[str]:
        """For each register, how the user would spell what it holds."""
        names = [*_positional_names(function, self.positional), *self.keywords]
        constants: dict[int, Any] = {}
        for step in self.steps:
            match step:
                case ("constant", obj):
                    constants[len(names)] = obj
                    module = obj.get("__name__") if type(obj) is dict else None
                    names.append(module or getattr(obj, "__name__", type(obj).__name__))
                case ("attr", register, name):
                    names.append(f"{names[register]}.{name}")
                case ("item", register, key):
                    names.append(f"{names[register]}[{key!r}]")
                case ("global", _, name):
                    names.append(name)
                case ("cell", register, index) if register in constants:
                    names.append(constants[register].__code__.co_freevars[index])
                case ("cell", register, index):
                    names.append(f"{names[register]}.__closure__[{index}]")
                case ("type_of", register):
                    names.append(f"type({names[register]})")
        return names


def matches(entry: _native.Entry, call: Call) -> bool:
    """Whether the steps hold. The code may still find that sizes are not related as they were."""
    return entry.first_failure(*call) is None


def describe_miss(function: Callable[..., Any], signatures: Sequence[Signature], call: Call) -> str:
    """Why the signature that comes nearest to serving the call does not."""
    spelling = Signature.of(call)
    current = [known for known in signatures if known.flags_id == spelling.flags_id]
    alike = [(known, known.entry()) for known in current if known[:2] == spelling[:2]]
    if not alike:
        return "the arguments are passed differently" if current else "a flag has changed"
    if any(matches(entry, call) for _, entry in alike):
        return "sizes or strides are no longer related as they were, or a size is below 2"
    known, entry = max(alike, key=lambda pair: pair[1].first_failure(*call) or 0)
    step = known.steps[entry.first_failure(*call) or 0]
    names = known.names(function)
    if step[0] in _READS:
        return f"{names[len(entry.registers(*call))]} can no longer be read"
    return _describe(step, names, entry.registers(*call)[step[1]])


def _describe(step: Step, names: Sequence[str], value: Any) -> str:
    name = names[step[1]]
    match step[0], *step[2:]:
        case "array", dtype, shape, _, writable, *_ if isinstance(value, np.ndarray):
            return f"{name} {_array_change(value, dtype, shape, writable)}"
        case "equal", expected if type(value) is type(expected):
            return f"{name} is {reprlib.repr(value)}, not {reprlib.repr(expected)}"
        case "int", low, high if type(value) is int:
            return f"{name} is {reprlib.repr(value)}, outside the range {low} to {high}"
        case "same" | "distinct" | "disjoint" as kind, other:
            return _FAILURES[kind].format(name, names[other])
        case "holds", key, _:
            return _FAILURES["is"].format(f"{name}.{key}")
        case kind, expected if kind in _FAILURES:
            return _FAILURES[kind].format(
                name, reprlib.repr(expected) if kind == "keys" else expected
            )
    return f"{name} has changed its type to {type(value).__name__}"


def _array_change(array: np.ndarray, dtype: Any, shape: Sequence[Any], writable: bool) -> str:
    if array.dtype != dtype:
        return f"has dtype {array.dtype}, not {dtype}"
    if array.ndim != len(shape):
        return f"has rank {array.ndim}, not {len(shape)}"
    if any(size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)):
        return f"has shape {array.shape}, not {str(tuple(shape)).replace('None', 'any')}"
    if writable and not array.flags.writeable:
        return "is read-only"
    return f"has another layout or class: a {type(array).__name__} with strides {array.strides}"


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function, follow_wrapped=False).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return [*named[:count], *(f"{rest}[{k}]" for k in range(count - len(named)))]
