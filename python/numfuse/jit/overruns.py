"""Keeps a function that is too large to compile from costing as much again and again."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numfuse.frontend import Trace, UncompilableError

_SMALL_SHARE = 1 / 8  # Of the compiler's budget, for a cluster, once a trace has used up the whole.
_MAX_CALLS, _MAX_TRACES = 2, 5


class Overruns:
    """Counts the traces, of a function and of its parts, that were too much work to finish."""

    def __init__(self) -> None:
        self.calls = 0  # Traces of the whole function.
        self._parts = 0

    def note_call(self, refusal: UncompilableError) -> None:
        self.calls += refusal.is_over_budget

    def stop_new_signatures(self) -> bool:
        return self.calls >= _MAX_CALLS

    def stop_clustering(self) -> bool:
        return self.calls + self._parts >= _MAX_TRACES

    def trace_part(self, trace: Callable[[float], Trace]) -> Trace:
        """Calls `trace` with the share of the budget that it may spend."""
        from numfuse.frontend import UncompilableError

        try:
            return trace(_SMALL_SHARE if self.calls or self._parts else 1.0)
        except UncompilableError as refusal:
            self._parts += refusal.is_over_budget
            raise
