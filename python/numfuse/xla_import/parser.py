"""Parses XLA's HLO text, in its long and short forms."""

from __future__ import annotations

import re

from numfuse.xla_import.errors import Source, quoted
from numfuse.xla_import.literals import read_literal
from numfuse.xla_import.scanner import ARRAY_SHAPE, MAX_DEPTH, NAME, STRING, Scanner
from numfuse.xla_import.shapes import Shape, shape_text
from numfuse.xla_import.syntax import Attribute, Computation, HloModule, Instruction

# Instructions once every call is inlined. A few lines that call each other twice would otherwise
# take for ever. A large language model's training step has a tenth of this.
MAX_INSTRUCTIONS = 1_000_000

_HEADER = re.compile(rf"\s*+HloModule\b\s*+(?:{NAME}|{STRING})?+")
_TABLE = re.compile(
    r"\s*+(?:FileNames|FunctionNames|FileLocations|StackFrames)(?!\s*+[{(=]|[\w.\-])"
    rf"(?:\s*+[0-9]++\s*+(?:{STRING}|\{{[^{{}}]*+\}}))*+",
    re.DOTALL,
)
_COMPUTATION = re.compile(rf"\s*+(ENTRY\s++)?{NAME}")
_DEFINITION = re.compile(
    rf"\s*+(ROOT\s++)?{NAME}\s*+=\s*+(?:({ARRAY_SHAPE})\s*+([\w\-]++)\s*+\()?+"
)
_OPCODE = re.compile(r"\s*+([\w\-]++)\s*+\(")
_NAME = re.compile(rf"\s*+{NAME}")
_OPERAND = re.compile(rf"\s*+{NAME}\s*+([,)])")
_NUMBER = re.compile(r"\s*+([0-9]{1,9})")
_ATTRIBUTE = re.compile(r"\s*+,\s*+([\w\-]++)\s*+=\s*+")
_NAMES = re.compile(rf"\{{(?:\s*+{NAME}\s*+,?+)*+\s*+\}}")
_CALLING = frozenset(
    "to_apply calls condition body select scatter true_computation false_computation "
    "branch_computations called_computations".split()
)
# Attributes of any instruction that have no bearing on its value.
_IGNORED = frozenset(
    "metadata sharding frontend_attributes statistics control-predecessors origin "
    "parameter_replication outer_dimension_partitions".split()
)
_ACROSS_DEVICES = ("all-", "collective-", "reduce-scatter", "ragged-all-", "send", "recv")


def parse(text: str | bytes, filename: str = "<hlo>") -> HloModule:
    """Raises `HloError` unless the text is well formed. Shapes are checked by translating."""
    if isinstance(text, bytes):
        text = text.decode(
            "utf-16" if text[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace"
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _Parser(Source(text, filename)).module()


class _Parser(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._computations: dict[str, Computation] = {}
        self._line, self._counted = 1, 0  # The line at that offset.
        self._depth = 0  # Of computations that are written inside attributes.

    def module(self) -> HloModule:
        declared = None
        if header := self.match(_HEADER):
            while attribute := self.match(_ATTRIBUTE):
                if attribute[1] == "entry_computation_layout":
                    declared = attribute.start(1), self._entry_layout()
                else:
                    self.value()
        elif re.match(r"\s*(module\b|func\.func|#loc)", self.text):
            cause = 'this is MLIR, not HLO text; in JAX, use .lower(...).as_text("hlo")'
            raise self.source.error(len(self.text) - len(self.text.lstrip()), cause)
        entry = last = None
        while self.peek() or not last:
            if self.match(_TABLE):
                continue
            start, heading = self.at, self.need(_COMPUTATION, "a computation")
            if heading[2] in self._computations:
                raise self.source.error(
                    start, f"a second computation is named {quoted(heading[2])}"
                )
            if heading[1] and entry:
                raise self.source.error(start, "a second computation is marked ENTRY")
            last = self._computations[heading[2]] = self._computation(heading[2])
            entry = last if heading[1] else entry
            while self.match(_ATTRIBUTE):
                self.value()
        # XLA always marks the entry of what it prints, and puts it last.
        if declared and not entry:
            raise self.unexpected("a computation that is marked ENTRY")
        entry = entry or last
        if declared:
            self._require_signature(
                entry.parameters, entry.root, "entry_computation_layout", *declared
            )
        return HloModule((header and header[1]) or entry.name, entry, self.source)

    def _entry_layout(self) -> tuple[Shape, Shape]:
        self.expect("{", "to open the layout")
        parameters = self.shape()
        self.expect("->", "before the result's shape")
        result = self.shape()
        self.expect("}", "to close the layout")
        return parameters, result

    def _require_signature(
        self,
        parameters: list[Instruction],
        root: Instruction,
        what: str,
        offset: int,
        declared: tuple[Shape, Shape],
    ) -> None:
        given = tuple(p.shape or () for p in parameters)
        if root.shape is not None and declared != (given, root.shape):
            ours, theirs = (
                " -> ".join(map(shape_text, x)) for x in (declared, (given, root.shape))
            )
            raise self.source.error(
                offset, f"{what} has the shapes {ours}, but the instructions {theirs}"
            )

    def _signature(self) -> tuple[Shape, Shape]:
        """The shapes of the parameters, and that of the result."""
        shapes: list[Shape] = []
        while not self.take(")"):
            if shapes:
                self.expect(",", "or ')' among the parameters")
            self.need(_NAME, "a parameter's name")
            self.expect(":", "before a parameter's shape")
            shapes.append(self.shape())
        self.expect("->", "before the result's shape")
        return tuple(shapes), self.shape()

    def _computation(self, name: str) -> Computation:
        start = self.at
        signature = self._signature() if self.take("(") else None
        self.expect("{", f"to open the computation {quoted(name)}")
        known: dict[str, Instruction] = {}
        root, size, depth, opcodes = None, 0, 0, set[str]()
        while found := self.match(_DEFINITION):
            last = self._instruction(found, known)
            if last.name in known or (found[1] and root):
                twice = f"named {quoted(last.name)}" if last.name in known else "marked ROOT"
                raise self.source.error(found.start(2), f"a second instruction is {twice}")
            known[last.name], root = last, last if found[1] else root
            size += 1
            opcodes.add(last.opcode)
            for role, callee in ((r, c) for r, callees in last.called.items() for c in callees):
                copies = 2 if role in ("condition", "select") or last.opcode == "sort" else 1
                size, depth = size + copies * callee.size, max(depth, callee.depth + 1)
                opcodes |= callee.opcodes
            if depth > MAX_DEPTH:
                cause = f"computations are nested more than {MAX_DEPTH} deep"
                raise self.source.error(last.offset, cause)
            if size > MAX_INSTRUCTIONS:
                cause = f"with its calls inlined, this has over {MAX_INSTRUCTIONS} instructions"
                raise self.source.error(last.offset, cause)
        if not known or not self.take("}"):
            raise self.unexpected("an instruction" + " or '}'" * bool(known))
        root, instructions = root or last, list(known.values())
        parameters = sorted((i for i in instructions if i.opcode == "parameter"), key=_number)
        for k, parameter in enumerate(parameters):
            if parameter.literal != k:
                cause = f"expected parameter({k}): parameters count from 0, with none twice"
                raise self.source.error(parameter.offset, cause)
        if signature:
            self._require_signature(parameters, root, "the signature", start, signature)
        return Computation(name, instructions, parameters, root, size, depth, frozenset(opcodes))

    def _instruction(self, found: re.Match[str], known: dict[str, Instruction]) -> Instruction:
        shape: Shape | None
        if found[3]:
            shape, opcode = self.array_shape(found[3], found.start(3)), found[4]
            offset = found.start(4)
        else:
            shape = None if _OPCODE.match(self.text, self.at) else self.shape()
            word = self.need(_OPCODE, "an opcode and '('")
            opcode, offset = word[1], word.start(1)
        if opcode.startswith(_ACROSS_DEVICES):
            cause = f"{quoted(opcode)} is a collective op; numfuse runs programs for one device"
            raise self.source.error(offset, cause)
        self._line += self.text.count("\n", self._counted, offset)
        self._counted = offset
        made = Instruction(found[2], shape, opcode, offset, self._line)
        if opcode not in ("parameter", "constant"):
            made.operands = self._operands(known)
        elif shape is None:
            raise self.source.error(offset, f"a {opcode} needs a shape")
        else:
            is_constant = opcode == "constant"
            made.literal = (
                read_literal(self, shape) if is_constant else int(self.need(_NUMBER, "a number")[1])
            )
            self.expect(")", f"to close the {opcode}")
        while attribute := self.match(_ATTRIBUTE):
            name, start = attribute[1], self.at
            if name in made.attributes:
                raise self.source.error(attribute.start(1), f"{quoted(name)} is given twice")
            if name in _CALLING:
                made.called[name] = self._callees()
            else:
                self.value()
            if name not in _IGNORED:
                made.attributes[name] = Attribute(self.text[start : self.at], start)
        return made

    def _operands(self, known: dict[str, Instruction]) -> tuple[Instruction, ...]:
        operands: list[Instruction] = []
        while True:
            shape = None
            if not (found := self.match(_OPERAND)):
                if not operands and self.take(")"):
                    return ()
                shape = self.shape() if self.at_shape() else None
                if not (found := self.match(_OPERAND)):
                    self.need(_NAME, "an operand")
                    raise self.unexpected("',' or ')' after an operand")
            if not (operand := known.get(found[1])):
                cause = f"no earlier instruction of this computation is named {quoted(found[1])}"
                raise self.source.error(found.start(1), cause)
            if shape is not None and operand.shape is not None and shape != operand.shape:
                actual, given = shape_text(operand.shape), shape_text(shape)
                cause = f"the operand {quoted(found[1])} has the shape {actual}, not {given}"
                raise self.source.error(found.start(1), cause)
            operands.append(operand)
            if found[2] == ")":
                return tuple(operands)

    def _callees(self) -> tuple[Computation, ...]:
        start = self.at
        if names := self.match(_NAMES):
            return tuple(self._callee(name, start) for name in re.findall(NAME, names[0]))
        if self.peek() != "{":
            return (self._callee(self.need(_NAME, "a computation's name")[1], start),)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.source.error(start, f"computations are nested more than {MAX_DEPTH} deep")
        inner = self._computation("in braces")
        self._depth -= 1
        return (inner,)

    def _callee(self, name: str, offset: int) -> Computation:
        if name not in self._computations:
            raise self.source.error(offset, f"no earlier computation is named {quoted(name)}")
        return self._computations[name]


def _number(parameter: Instruction) -> int:
    return int(parameter.literal)
