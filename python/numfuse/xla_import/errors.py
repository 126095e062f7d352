"""What is raised about HLO text, and where in the text it points."""

from __future__ import annotations

from typing import NamedTuple

# Characters of the offending line that a message shows, and of one word that it quotes.
_SHOWN, _QUOTED = 100, 60


class HloError(ValueError):
    """HLO text that is malformed, or that asks for what numfuse does not do."""

    line = column = 0
    cause = ""


class HloCheckError(AssertionError):
    """A `check.*` call in an HLO module has failed."""


class Invalid(Exception):
    """A cause without a place. Whoever knows the place turns it into an `HloError`."""


def require(holds: object, cause: str) -> None:
    if not holds:
        raise Invalid(cause)


def quoted(text: str) -> str:
    return repr(text if len(text) <= _QUOTED else text[:_QUOTED] + "...")


class Source(NamedTuple):
    text: str
    filename: str

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, each from 1."""
        return self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset)

    def error(self, offset: int, cause: str) -> HloError:
        line, column = self.position(offset)
        before = min(column - 1, _SHOWN // 2)
        shown = self.text[offset - before : offset - before + _SHOWN].partition("\n")[0]
        shown = "".join(c if c.isprintable() else " " for c in shown).rstrip()
        excerpt = f"\n    {shown}\n    {'^':>{before + 1}}" if shown else ""
        error = HloError(f"{self.filename}: line {line}, column {column}: {cause}{excerpt}")
        error.line, error.column, error.cause = line, column, cause
        return error
