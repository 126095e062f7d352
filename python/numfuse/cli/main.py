"""Parses the command line, and runs one of the commands."""

from __future__ import annotations

import importlib
import os
import sys
import textwrap
from collections.abc import Callable, Sequence

from numfuse import flags
from numfuse.cli import flag_parsing
from numfuse.cli.errors import UsageError

_USAGE = """\
usage: numfuse [FLAGS] COMMAND [FLAGS] [ARGUMENTS]

  run [--report] SCRIPT [ARGUMENTS]   Runs a script, and compiles its hot functions and loops.
  run [--report] -m MODULE [...]      The same for a module, as `python -m` finds it.
  run-hlo FILE... [OPTIONS]           Runs XLA's HLO text, and checks the results.
  opt FILE [OPTIONS]                  Prints XLA's HLO text at one stage of compilation.
  cache info                          Shows where the disk cache is, and how full.
  cache clear                         Empties it.
  flags                               Lists the flags, with their present values.

Any of those flags may be given here, as in --xla_dump_to=dumps. -v 1 logs what the compiler does.
"""


def _in_module(name: str) -> Callable[[Sequence[str]], int | None]:
    return lambda arguments: importlib.import_module(f"numfuse.cli.{name}").main(list(arguments))


def _flags(arguments: Sequence[str]) -> None:
    if arguments:
        raise UsageError("`numfuse flags` takes no arguments")
    for name, flag in flags.DECLARED.items():
        value, default = map(flag_parsing.spelling, (getattr(flags, name), flag.default))
        print(f"--{name}={value}" + (f"  (default: {default or 'empty'})" * (value != default)))
        print(textwrap.fill(flag.help, 100, initial_indent="    ", subsequent_indent="    "))


_COMMANDS: dict[str, Callable[[Sequence[str]], int | None]] = {
    "run": _in_module("run"),
    "run-hlo": _in_module("run_hlo"),
    "opt": _in_module("opt"),
    "cache": _in_module("cache"),
    "flags": _flags,
}


def _parse(argv: list[str]) -> list[str]:
    """The command and its arguments. Those of `run` may be a script's, so they stay as they are."""
    words = flag_parsing.parse_leading(argv[1:])
    has_own_help = words[:1] in (["run-hlo"], ["opt"])
    if not has_own_help and not {"-h", "--help"}.isdisjoint(words[:2]):
        print(_USAGE, end="")
        sys.exit(0)
    if not words or words[0] not in _COMMANDS:
        given = f"there is no command {words[0]!r}" if words else "a command is needed"
        raise UsageError(f"{given}; choose from {', '.join(_COMMANDS)}")
    command, *rest = words
    return [command, *flag_parsing.parse_leading(rest, anywhere=command != "run")]


def main() -> None:
    try:
        command, *arguments = _parse(sys.argv)
        status = _COMMANDS[command](arguments)
        if command != "run":
            sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:  # As in `numfuse flags | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except UsageError as error:
        print(f"numfuse: {error}\nTry `numfuse --help`.", file=sys.stderr)
        sys.exit(2)
