"""The dispatcher of one cluster."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numfuse.frontend import History, Trace, UncompilableError
from numfuse.jit import activity
from numfuse.jit.clustering import glue, limits
from numfuse.jit.clustering.search import Finding
from numfuse.jit.clustering.structure import Site, has_loop
from numfuse.jit.function import JittedFunction
from numfuse.jit.guards import Call, Signature, matches

if TYPE_CHECKING:
    from numfuse.jit.clustering.plan import Plan

# Traces that may each be for one new string or number before the statements that need them go.
_RESTLESS_TRACES = 4


def _refused(*args: Any) -> bool:
    return False


class Cluster(JittedFunction[..., Any]):
    """`hook` is what its site calls. `module` is the HLO of the latest trace."""

    def __init__(self, plan: Plan, finding: Finding, label: str) -> None:
        outline, trace = finding.outline, finding.trace
        assert outline and trace and finding.history
        super().__init__(outline.function, label=label)
        self.device = plan.workshop.device
        # The first call is most likely the one that was just traced.
        self._history = finding.history
        self._first: Trace | None = dataclasses.replace(trace, arguments=[])
        self.plan, self.outline, self.module = plan, outline, trace.module
        self.has_effects = limits.has_effects(trace)
        self.hook = glue.make(outline, self)
        self.shorter: glue.Hook | None = None  # For the calls in which this cluster is refused.
        self._pinned: set[tuple[int, str]] = set()
        self._restless_traces = 0

    def traced(self, call: Call, history: History) -> Trace:
        trace, self._first = self._first, None
        if not trace or not matches(Signature.of(call, trace.steps).entry(), call):
            attempt = functools.partial(self.outline.trace, call.args, history)
            trace = self.plan.workshop.overruns.trace_part(attempt)
        self.module = trace.module
        self.has_effects |= limits.has_effects(trace)
        pinned = {(step[1], repr(step[2])) for step in trace.steps if step[0] == "equal"}
        self._restless_traces += not pinned <= self._pinned
        self._pinned |= pinned
        if self._restless_traces == _RESTLESS_TRACES:
            self._restless_traces += 1
            self.plan.leave_out(self, self._idle_statements())
        return trace

    def _sites(self) -> list[Site]:
        site = self.outline.site
        return site.block.sites[site.position : self.outline.end]

    def _idle_statements(self) -> list[Site]:
        """Those that do no array work, such as `label = names[i]`."""
        lines = {op.location[0].line for op in limits.work_of(self.module) if op.location}
        return [
            each
            for each in self._sites()
            if lines.isdisjoint(range(each.node.lineno, each.node.end_lineno + 1))
        ]

    def rival(self) -> Callable[..., Any]:
        return self._in_python

    @functools.cached_property
    def _in_python(self) -> Callable[..., Any]:
        return self.outline.in_python()

    def refused(self, refusal: UncompilableError, call: Call) -> Callable[..., Any]:
        return _refused

    def compiled(self, trace: Trace) -> None:
        """The plan announces its clusters together."""

    def remark(self, topic: activity.Topic, message: str) -> None:
        if topic == "restarts":  # The bodies of its loops may still be worth compiling.
            self.plan.leave_out(self, [each for each in self._sites() if has_loop(each.node)])
        super().remark(topic, message)

    def did_not_run(self, result: bool | None, cells: Any, stack: Any) -> int:
        if result is None:
            return 0
        hook = self.shorter or self.plan.shorten(self, cells)
        return hook(cells, stack) if hook else 0
