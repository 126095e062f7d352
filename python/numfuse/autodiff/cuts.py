"""Chooses the cheapest values to save, from which those that are needed can be computed again."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from numfuse.hlo.ir import Value

_START, _END = "start", "end"


def cheapest_cut(
    needed: Iterable[Value],
    inputs: Callable[[Value], Sequence[Value] | None],
    cost: Callable[[Value], float],
) -> tuple[set[Value], set[Value]]:
    """The values to save, and those to compute again. `inputs` is None where that is impossible.

    It is a minimum cut. Of equal ones, it takes that with the least to compute.
    """
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    pending = list(dict.fromkeys(needed))
    seen = set(pending)
    for x in pending:
        room[_START][x, "use"] = math.inf
    while pending:
        x = pending.pop()
        room[x, "use"][x, "make"] = cost(x)
        sources = inputs(x)
        if sources is None:
            room[x, "make"][_END] = math.inf
        for source in sources or ():
            room[x, "make"][source, "use"] = math.inf
            if source not in seen:
                seen.add(source)
                pending.append(source)
    while _END in (parents := _search(room)):
        path, node = [], _END
        while node != _START:
            path.append((parents[node], node))
            node = parents[node]
        flow = min(room[a][b] for a, b in path)
        assert flow < math.inf, "a value can neither be saved nor computed again"
        for a, b in path:
            room[a][b] -= flow
            room[b][a] += flow
    remade = {x for x in seen if (x, "make") in parents}
    return {x for x in seen if (x, "use") in parents} - remade, remade


def _search(room: dict[Hashable, dict[Hashable, float]]) -> dict[Hashable, Any]:
    """What can be reached from the start, each with the node before it on a shortest path."""
    parents: dict[Hashable, Any] = {_START: None}
    queue: deque[Hashable] = deque([_START])
    while queue and _END not in parents:
        node = queue.popleft()
        for other, spare in room[node].items():
            if spare > 0 and other not in parents:
                parents[other] = node
                queue.append(other)
    return parents
