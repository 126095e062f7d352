"""What the commands on HLO files share: their options, and reading a file."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from numfuse.cli.errors import UsageError
from numfuse.jit import compilation
from numfuse.jit.hlo_function import HloFunction


class Options(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        epilog = (
            "Any flag that `numfuse flags` lists may be given too, such as "
            "--xla_disable_hlo_passes=constant_folding."
        )
        super().__init__(f"numfuse {command}", None, description, epilog, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def check_flags(self) -> None:
        """A wrong flag is one usage error, and not a failure of every module."""
        try:
            compilation.check_disabled_passes()
        except ValueError as error:
            raise UsageError(str(error)) from None

    def protect(self, modules: Sequence[str], output: str | None) -> None:
        if output and Path(output).is_file():
            for module in filter(Path.is_file, map(Path, modules)):
                if module.samefile(output):
                    self.error(f"the output would overwrite the module {module}")


def load(path: str) -> HloFunction:
    """`-` is standard input."""
    if path == "-":
        return HloFunction(sys.stdin.buffer.read(), "<stdin>")
    return HloFunction(Path(path).read_bytes(), path)
