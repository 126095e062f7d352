"""numfuse's flags, as the command line writes them."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse import flags


def spelling(value: flags.Value) -> str:
    """A value as the command line and the environment write it."""
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_leading(words: Sequence[str], anywhere: bool = False) -> list[str]:
    """Applies the flags before the first other word, or `anywhere`, and gives what is left.

    An unknown flag is left for the command, unless it looks like one of ours.
    """
    if not any(word.startswith("-") for word in (words if anywhere else words[:1])):
        return list(words)
    from numfuse.cli import absl_parsing  # This takes longer than importing numfuse.

    return absl_parsing.parse(words, anywhere)
