"""How the entry of a function for the GPU differs from one for the CPU."""

from __future__ import annotations

from typing import Any

from numfuse.backends.cpu.unit import Status
from numfuse.backends.cuda import runtime
from numfuse.jit.cuda import lending
from numfuse.jit.executable import Executable


def adapted(description: dict[str, Any], executable: Executable) -> dict[str, Any]:
    """The arguments of `Signature.entry`, changed."""
    on_error, before = description["on_error"], description["before_run"]

    def error(number: int, details: tuple[int, ...]) -> BaseException:
        failed = number + Status.FIRST_CHECK == runtime.FAILED
        found: BaseException = runtime.failure() if failed else on_error(number, details)
        return found

    def before_run(registers: tuple[Any, ...]) -> None:
        lending.move_to_host()
        if before:
            before(registers)

    # The checks of numerics read the arrays in Python.
    needs_host = executable.ptx is None or before or description["after_run"]
    return description | {
        "on_error": error,
        "before_run": before_run if needs_host else None,
        "result": _filling(description["result"], is_read=False),
    }


def _filling(node: tuple[Any, ...], is_read: bool) -> tuple[Any, ...]:
    """Fetches the arrays that Python reads to build the result, or puts in other objects."""
    if node[0] in ("output", "register"):
        return ("call", lending.filled, [node]) if is_read else node
    if node[0] == "constant":
        return node
    is_read |= node[0] == "call" and node[1] is not tuple.__new__
    return (*node[:-1], [_filling(child, is_read) for child in node[-1]])
