"""Writes the stages of each compilation where `xla_dump_to` says."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from pathlib import Path

from numfuse import flags
from numfuse.hlo import printer
from numfuse.hlo.ir import Module

_FILES = {
    "hlo": "before_optimizations.txt",
    "optimized_hlo": "cpu_after_optimizations.txt",
    "loops": "loops.txt",
    "llvm": "ir-with-opt.ll",
}
_module_numbers = itertools.count()


class Dump:
    def __init__(self, name: str) -> None:
        self._prefix = (
            f"module_{next(_module_numbers):04d}.{re.sub(r'[^A-Za-z0-9_]', '_', name)[:100]}"
        )
        self._pass_numbers = itertools.count()

    def stages(self, text_of: Callable[[str], str]) -> None:
        for stage, suffix in _FILES.items():
            self._write(suffix, text_of(stage))

    def around_pass(self, name: str, before: Module, after: Module) -> None:
        number, pattern = next(self._pass_numbers), flags.xla_dump_hlo_pass_re
        if pattern and re.search(pattern, name):
            self._write(f"{number:04d}.before_{name}.txt", printer.to_text(before))
            self._write(f"{number:04d}.after_{name}.txt", printer.to_text(after))

    def _write(self, suffix: str, text: str) -> None:
        name = f"{self._prefix}.{suffix}"
        if flags.xla_dump_to == "-":
            print(f"*** {name} ***\n{text}")
            return
        folder = Path(flags.xla_dump_to)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
