"""What a whole run of a program compiled, and what stood in the way."""

from __future__ import annotations

from collections import Counter

from numfuse.jit import activity
from numfuse.jit.clustering import limits
from numfuse.jit.clustering.workshop import Workshop


class Summary:
    """Listens from when it is made, which also brings in the functions that are decorated."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._compiles = Counter[str]()
        self._seconds = 0.0
        self._remarks: dict[str, None] = {}
        activity.add_activity_listener(self._hear)

    def _hear(self, event: activity.Event) -> None:
        if isinstance(event, activity.Compile):
            self._compiles[event.name] += 1
            self._seconds += event.seconds
        elif isinstance(event, activity.Remark) and event.topic != "recompile":
            named = event.topic != "unsupported"  # That message names its own place.
            self._remarks[f"{event.name}: " * named + event.message] = None

    def __str__(self) -> str:
        compiled, others = [], Counter(self._compiles)
        for cluster in self._workshop.clusters:
            if others.pop(cluster.label, 0):
                size, calls = limits.size_of(cluster.module), cluster.compiled_calls
                compiled.append(f"{cluster.outline.place}: {size} ops, {_times(calls, 'call')}")
        compiled += [f"{name}, which is decorated" for name in others]
        # A helper's problem is met again from each of its callers.
        problems = {(p.location[-1], p.reason): p for p in self._workshop.obstacles}
        own = (problem._replace(location=problem.location[-1:]) for problem in problems.values())
        obstacles = [*map(str, own), *self._remarks]
        versions = _times(self._compiles.total(), "version")
        lines = [f"numfuse: compiled or loaded {versions} in {self._seconds:.2f} s"]
        lines += ["Compiled:", *_indented(compiled or ["nothing"])]
        lines += ["Left to NumPy:", *_indented(obstacles or ["nothing that was hot"])]
        return "\n".join(lines)


def _times(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _indented(texts: list[str]) -> list[str]:
    return [f"  {line}" for text in texts for line in text.splitlines()]
