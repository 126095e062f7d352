"""Keeps a function that is too large to compile whole from costing as much again in clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numfuse.frontend import History, Trace, UncompilableError
from numfuse.jit.clustering.outlining import Outline

_SMALL_SHARE = 1 / 8  # Of the compiler's budget, once a trace has used up the whole.
_MAX_OVERRUNS = 5


class Overruns:
    """Counts the traces, of a function and its helpers, that were too much work to finish."""

    count = 0

    def are_too_many(self) -> bool:
        """Whether no more clusters are to be looked for."""
        return self.count >= _MAX_OVERRUNS

    def trace(self, outline: Outline, args: Sequence[Any], history: History) -> Trace:
        try:
            return outline.trace(args, history, _SMALL_SHARE if self.count else 1.0)
        except UncompilableError as refusal:
            self.count += refusal.is_over_budget
            raise
