"""An HLO module as it was written. Attributes stay text until a rule asks for them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numfuse.xla_import.errors import Invalid, Source, quoted
from numfuse.xla_import.shapes import ArrayShape, Shape

INTEGER = r"[-+]?[0-9]{1,19}"
_INTEGER = re.compile(INTEGER)
_INTEGERS = re.compile(rf"\{{\s*+(?:{INTEGER}\s*+(?:,\s*+{INTEGER}\s*+)*+)?\}}")


class BadAttribute(Invalid):
    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(cause)
        self.offset = offset


class Attribute(NamedTuple):
    text: str
    offset: int


@dataclass(eq=False, slots=True)
class Instruction:
    name: str
    shape: Shape | None  # None if it is left to be inferred.
    opcode: str
    offset: int
    line: int
    operands: tuple[Instruction, ...] = ()
    attributes: dict[str, Attribute] = field(default_factory=dict)
    called: dict[str, tuple[Computation, ...]] = field(default_factory=dict)  # By attribute.
    literal: Any = None  # A constant's arrays, in their carriers; or a parameter's number.

    @property
    def array(self) -> ArrayShape:
        """The shape, for the rules that cannot infer it."""
        if not isinstance(self.shape, ArrayShape):
            raise Invalid("its shape must be given, and be that of an array")
        return self.shape

    def bad(self, name: str, expected: str) -> Invalid:
        if name not in self.attributes:
            return Invalid(f"{name} must be {expected}")
        text, offset = self.attributes[name]
        return BadAttribute(offset, f"{name} must be {expected}, not {quoted(text)}")

    def text(self, name: str, default: str | None = None) -> str:
        if name in self.attributes:
            return self.attributes[name].text
        if default is None:
            raise Invalid(f"the attribute {name} is missing")
        return default

    def integer(self, name: str, default: int | None = None) -> int:
        text = self.text(name, None if default is None else str(default))
        if not _INTEGER.fullmatch(text):
            raise self.bad(name, "an integer")
        return int(text)

    def integers(self, name: str, optional: bool = False) -> tuple[int, ...]:
        text = self.text(name, "{}" if optional else None)
        if not _INTEGERS.fullmatch(text):
            raise self.bad(name, "integers in braces")
        return tuple(map(int, _INTEGER.findall(text)))

    def axes(self, name: str, rank: int, optional: bool = False) -> tuple[int, ...]:
        axes = self.integers(name, optional)
        if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
            raise self.bad(name, f"distinct axes of an array of rank {rank}")
        return axes

    def axis(self, name: str, rank: int) -> int:
        """One axis, in braces or not."""
        axes = self.integers(name) if self.text(name)[0] == "{" else (self.integer(name),)
        if len(axes) != 1 or not 0 <= axes[0] < rank:
            raise self.bad(name, f"one axis of an array of rank {rank}")
        return axes[0]

    def choice(self, name: str, choices: str, default: str | None = None) -> str:
        """One of the words in `choices`, which the text may spell in either case."""
        word = self.text(name, default).upper()
        if word not in choices.split():
            raise self.bad(name, f"one of {', '.join(choices.split())}")
        return word

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, "TRUE FALSE", str(default)) == "TRUE"

    def computation(self, name: str) -> Computation:
        self.text(name)
        if len(self.called[name]) != 1:
            raise self.bad(name, "one computation")
        return self.called[name][0]


@dataclass(eq=False)
class Computation:
    name: str
    instructions: list[Instruction]
    parameters: list[Instruction]
    root: Instruction
    size: int  # Instructions, with those of each computation that one calls.
    depth: int  # The longest chain of calls from here.
    opcodes: frozenset[str]  # Here, and in all that is called.


class HloModule(NamedTuple):
    name: str
    entry: Computation
    source: Source
