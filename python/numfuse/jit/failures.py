"""What happens when a check in compiled code fails: an exception, or a restart in Python."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FrameType, TracebackType
from typing import NamedTuple

from numfuse.frontend import source
from numfuse.hlo.aliasing import Aliasing, written_refs
from numfuse.hlo.ir import Frame, Location, Module, Op, Region, Value

# Starts one instruction's entry in a line table. With columns, a traceback would underline them.
_NO_COLUMNS = b"\xe8"


class Failure(NamedTuple):
    error: type[BaseException] | None
    message: str
    location: Location


def failure_of(check: Op) -> Failure:
    return Failure(check.attrs["error"], check.attrs["message"], check.location)


def exception(failures: Sequence[Failure], number: int, details: tuple[int, ...]) -> BaseException:
    """The exception of a failed check, with a traceback through the user's lines."""
    error, message, location = failures[number]
    assert error
    traceback = None
    for frame in reversed(location):
        stand_in = _stand_in(frame)
        traceback = TracebackType(traceback, stand_in, stand_in.f_lasti, frame.line)
    text = message.format(*details)
    return (error(text) if text else error()).with_traceback(traceback)


def _stand_in(frame: Frame) -> FrameType:
    """IPython and pdb number a function's lines from its code's first, so that must be true."""
    code, first = compile("here()", frame.filename, "eval"), source.first_line(*frame)
    lines = _line_entry(frame.line - first) + _line_entry(0) * (len(code.co_code) // 2 - 1)
    code = code.replace(co_name=frame.function, co_firstlineno=first, co_linetable=lines)
    found: FrameType = eval(code, {"here": sys._getframe})
    return found


def _line_entry(step: int) -> bytes:
    """Twice the step follows in groups of six bits, of which all but the last have bit 6 set."""
    groups = [(2 * step >> k) & 63 for k in range(0, step.bit_length() + 1, 6)]
    return _NO_COLUMNS + bytes([*(group | 64 for group in groups[:-1]), groups[-1]])


def written_before_restart(module: Module) -> set[Value]:
    """The parameters that may have been written when a check asks for a restart."""
    aliasing, written, needed = Aliasing(module), set[Value](), set[Value]()

    def note_writes(op: Op) -> None:
        written.update(x for ref in written_refs(op) for x in aliasing.sources(ref))

    def visit(region: Region) -> None:
        for op in region.ops:
            if op.opcode == "check" and op.attrs["error"] is None:
                needed.update(written)
            if op.opcode == "loop" or not op.regions:
                note_writes(op)
            for inner in op.regions:
                visit(inner)

    if any(op.opcode == "check" and op.attrs["error"] is None for op in module.body.walk()):
        visit(module.body)
    return needed.intersection(module.body.params)
