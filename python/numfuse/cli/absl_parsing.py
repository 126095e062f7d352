"""Offers numfuse's flags, and absl's verbosity, on an absl command line.

They are kept apart from `absl.flags.FLAGS`, which belongs to the script that `run` starts.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from absl import flags as absl_flags
from absl import logging

from numfuse import flags
from numfuse.cli.errors import UsageError


class _Flag(absl_flags.Flag):
    """Hands the text to numfuse's own parser, so that all sources of flags follow one syntax."""

    def __init__(self, flag: flags.Flag) -> None:
        parser: Any = absl_flags.ArgumentParser()
        is_boolean = isinstance(flag.default, bool)
        super().__init__(parser, None, flag.name, None, flag.help, boolean=is_boolean)

    def parse(self, argument: Any) -> None:
        earlier = getattr(flags, self.name)
        try:
            setattr(
                flags, self.name, (*earlier, argument) if isinstance(earlier, tuple) else argument
            )
        except ValueError as error:
            raise absl_flags.IllegalFlagValueError(f"--{self.name}={argument}: {error}") from None


@functools.cache
def _known() -> absl_flags.FlagValues:
    values = absl_flags.FlagValues()
    for flag in flags.DECLARED.values():
        values[flag.name] = _Flag(flag)
    values["verbosity"] = absl_flags.FLAGS["verbosity"]
    return values


def parse(words: Sequence[str], anywhere: bool) -> list[str]:
    values, verbosity = _known(), logging.get_verbosity()
    values.set_gnu_getopt(anywhere)
    try:
        rest = values(["numfuse", *words], known_only=True)[1:]
    except absl_flags.Error as error:
        raise UsageError(str(error)) from None
    for word in rest:
        if not word.startswith("-"):
            break
        name = word.lstrip("-").partition("=")[0].removeprefix("no")
        if name.startswith(("xla_", "tf_xla_")):
            try:
                getattr(flags, name)
            except AttributeError as error:
                raise UsageError(str(error)) from None
    if logging.get_verbosity() != verbosity:
        logging.use_absl_handler()
        absl_flags.FLAGS.mark_as_parsed()  # Or absl says that it logs before flags are parsed.
    return list(rest)
