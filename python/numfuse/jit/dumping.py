"""Writes the stages of each compilation where `xla_dump_to` says, under XLA's file names."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from pathlib import Path

from numfuse import flags
from numfuse.hlo import dot, printer
from numfuse.hlo.ir import Module
from numfuse.jit.faults import reaching_caller

_module_numbers = itertools.count()


class Dump:
    """Writes to a folder, to standard output for `-`, or nowhere if `destination` is empty."""

    def __init__(self, name: str | None, destination: str) -> None:
        self._destination = destination
        number = next(_module_numbers) if destination else 0
        self._prefix = f"module_{number:04d}.{_file_name(name or '')}"
        self._pass_numbers = itertools.count()

    def hlo(self, label: str, module: Module) -> None:
        if flags.xla_dump_hlo_as_text or not flags.xla_dump_hlo_as_dot:
            self.write(f"{label}.txt", lambda: printer.to_text(module))
        if flags.xla_dump_hlo_as_dot:
            self.write(f"{label}.dot", lambda: dot.to_dot(module))

    def around_pass(self, name: str, before: Module, after: Module) -> None:
        number, pattern = next(self._pass_numbers), flags.xla_dump_hlo_pass_re
        with reaching_caller():
            try:
                wanted = pattern and re.search(pattern, name)
            except re.error as error:
                message = f"xla_dump_hlo_pass_re={pattern!r} is no regular expression: {error}"
                raise ValueError(message) from None
        if wanted:
            self.hlo(f"{number:04d}.before_{_file_name(name)}", before)
            self.hlo(f"{number:04d}.after_{_file_name(name)}", after)

    def write(self, suffix: str, contents: Callable[[], str | bytes]) -> None:
        if not self._destination:
            return
        name, data = f"{self._prefix}.{suffix}", contents()
        with reaching_caller():
            if self._destination != "-":
                folder = Path(self._destination)
                folder.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
            elif isinstance(data, str):
                print(f"*** Begin {name} ***\n{data}\n*** End {name} ***")


def _file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:100]
