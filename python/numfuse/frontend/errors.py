"""How tracing reports what it cannot compile, and the signals that end a path early."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

from numfuse.hlo.algebra import Symbol
from numfuse.hlo.ir import Frame, Location


class Problem(NamedTuple):
    """One reason for a refusal. The last frame of `location` is the offending line."""

    location: Location
    reason: str

    def __str__(self) -> str:
        *callers, (filename, line, function) = self.location
        source = linecache.getline(filename, line).strip()
        lines = [f"{filename}:{line}, in {function}: {self.reason}"]
        lines += [f"    {source}"] if source else []
        lines += [
            f"    called from {c.filename}:{c.line}, in {c.function}" for c in _chain(callers)
        ]
        return "\n".join(lines)


def _chain(callers: Sequence[Frame]) -> list[Frame]:
    """Innermost first, with each line once, so that recursion stays short."""
    return list(dict.fromkeys(reversed(callers)))


def as_template(text: str) -> str:
    """The message of a check is a format string."""
    return text.replace("{", "{{").replace("}", "}}")


class UncompilableError(Exception):
    """The function cannot be compiled whole.

    `problems` lists each offending line. The refusal holds for calls that pass the guards `steps`.
    """

    is_over_budget = False  # Whether the compiler's limit on its own work was reached.

    def __init__(
        self, name: str, problems: Sequence[Problem], steps: Sequence[tuple[Any, ...]] = ()
    ) -> None:
        super().__init__(name, problems)
        self.name, self.problems, self.steps = name, tuple(problems), list(steps)

    def __str__(self) -> str:
        return "\n".join([f"{self.name} cannot be compiled:", *map(str, self.problems)])


class Dead(Exception):
    """The path being traced has ended in a check that always fails."""


class Reported(Exception):
    """This needs a value that is missing because of a problem that has been recorded already."""


class LimitReached(Exception):
    """The function is too large to go on with."""


class OverBudget(LimitReached):
    """So much work has been done, or is ahead, that no other way of tracing is to be tried."""


class NeedsTables(Exception):
    """A long loop would have to be unrolled, unless some dicts are made as hash tables."""


class NeedsUnrolling(Exception):
    """The short loop that `trip` counts is used to pick from Python objects."""

    def __init__(self, trip: Symbol) -> None:
        self.trip = trip
