"""Parses the command line, and runs one of the commands."""

from __future__ import annotations

import importlib
import os
import sys
import textwrap
from collections.abc import Callable, Sequence

from absl import app
from absl import flags as absl_flags

from numfuse import flags
from numfuse.cli import flag_parsing
from numfuse.jit import disk_cache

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


def _cache(arguments: Sequence[str]) -> int | None:
    if list(arguments) not in (["info"], ["clear"]):
        raise app.UsageError("say `numfuse cache info` or `numfuse cache clear`", exitcode=2)
    cache = disk_cache.DiskCache(flags.tf_xla_persistent_cache_directory)
    if not cache.folder:
        print("The disk cache is off: tf_xla_persistent_cache_directory is empty.")
        return None
    try:
        if arguments[0] == "clear":
            print(f"Removed {cache.trim(0, 0)} entries from {cache.folder}")
            return None
        files = cache.files()
    except OSError as error:
        print(f"numfuse cache: {error}", file=sys.stderr)
        return 1
    print(f"folder:  {cache.folder}")
    print(f"entries: {len(files)} (at most {disk_cache.MAX_ENTRIES})")
    print(f"bytes:   {sum(file.size for file in files)} (at most {disk_cache.MAX_BYTES})")
    if obstacle := cache.obstacle():
        print(f"It is not used: {obstacle}")
    return None


def _flags(arguments: Sequence[str]) -> None:
    if arguments:
        raise app.UsageError("`numfuse flags` takes no arguments", exitcode=2)
    for name, flag in flags.DECLARED.items():
        value, default = map(flag_parsing.spelling, (getattr(flags, name), flag.default))
        print(f"--{name}={value}" + (f"  (default: {default or 'empty'})" * (value != default)))
        print(textwrap.fill(flag.help, 100, initial_indent="    ", subsequent_indent="    "))


_COMMANDS: dict[str, Callable[[Sequence[str]], int | None]] = {
    "run": _in_module("run"),
    "run-hlo": _in_module("run_hlo"),
    "opt": _in_module("opt"),
    "cache": _cache,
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
        raise absl_flags.Error(f"{given}; choose from {', '.join(_COMMANDS)}")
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
    except (absl_flags.Error, app.UsageError) as error:
        print(f"numfuse: {error}\nTry `numfuse --help`.", file=sys.stderr)
        sys.exit(2)
