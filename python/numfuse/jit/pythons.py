"""The versions of Python whose syntax, bytecode and built-in functions the frontend knows."""

from __future__ import annotations

import sys

OLDEST, NEWEST = (3, 11), (3, 14)


def objection() -> str | None:
    """Why nothing is compiled on this interpreter, if that is so."""
    if OLDEST <= sys.version_info[:2] <= NEWEST:
        return None
    oldest, newest, running = ("{}.{}".format(*v) for v in (OLDEST, NEWEST, sys.version_info))
    return f"this numfuse knows Python {oldest} to {newest}, not {running}; upgrade numfuse"
