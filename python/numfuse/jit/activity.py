"""Tells listeners, and absl's log, what the compiler does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from numfuse.jit.faults import reaching_caller
from numfuse.jit.hooks import Handle, Hooks


class Clustering(NamedTuple):
    """A function was divided into clusters, perhaps into one that holds all of it."""

    name: str
    cluster_sizes: tuple[int, ...]  # In ops.
    unclustered: tuple[str, ...] = ()  # What was left to NumPy.
    kind: Literal["clustering"] = "clustering"


class Compile(NamedTuple):
    """Machine code for a function or a cluster was made or loaded."""

    name: str
    count: int  # type: ignore[assignment]  # Versions of it so far, this one included.
    seconds: float
    from_disk: bool
    kind: Literal["compile"] = "compile"


Topic: TypeAlias = Literal["unsupported", "megamorphic", "recompile", "slower", "restarts", "fault"]


class Remark(NamedTuple):
    """Something stands in the way of speed."""

    name: str
    topic: Topic
    message: str
    kind: Literal["remark"] = "remark"


Event: TypeAlias = Clustering | Compile | Remark
_listeners: Hooks[Callable[[Event], object]] = Hooks()


def add_activity_listener(listener: Callable[[Event], object]) -> Handle:
    """Calls `listener(event)`, on the thread that compiles, until the handle is removed."""
    if not callable(listener):
        raise TypeError(f"an activity listener must be callable, not {listener!r}")
    return _listeners.add(listener)


def broadcast(event: Event) -> None:
    log("%r", event)
    with reaching_caller():
        for listener in _listeners:
            listener(event)


def log(message: str, *args: object) -> None:
    # absl is slow to import, and nobody can have raised its verbosity without importing it.
    if logging := sys.modules.get("absl.logging"):
        logging.vlog(1, f"numfuse: {message}", *args)
