"""Lets the unpickled copies of one function share compiled code.

Dask and joblib unpickle a function for each task, and each copy has its own globals and helpers.
Guards read those afresh, so a trace holds for any copy once it names that copy's functions.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import deque
from collections.abc import Hashable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from numfuse.frontend import History, Trace
from numfuse.jit.cache_key import Fingerprint
from numfuse.jit.excerpts import sent_by_value
from numfuse.jit.executable import Built
from numfuse.jit.guards import Call, Signature, matches

# Families that a process remembers, and versions in each. A version keeps its HLO in memory.
_MAX_FAMILIES, _MAX_VERSIONS = 32, 8


class Compiled(NamedTuple):
    signature: Signature
    trace: Trace
    fingerprint: Fingerprint
    built: Built


class _Family:
    """`places` stand in its guards for the functions and code objects of a copy."""

    def __init__(self, size: int) -> None:
        self.history = History()
        self.versions: deque[Compiled] = deque(maxlen=_MAX_VERSIONS)
        self.places = [object() for _ in range(size)]


@functools.lru_cache(maxsize=_MAX_FAMILIES)
def _family(key: Hashable, size: int) -> _Family:
    return _Family(size)


class Member:
    def __init__(self, function: FunctionType, options: Hashable) -> None:
        functions = list(sent_by_value(function))
        # A trace relies on which functions have the same globals, and no guard checks that.
        namespaces = [id(f.__globals__) for f in functions]
        shape = tuple((f.__code__, namespaces.index(id(f.__globals__))) for f in functions)
        self._own = [*functions, *(f.__code__ for f in functions)]
        key = shape or function, function.__code__.co_filename, options
        self._family = _family(key, len(self._own))
        self.history = self._family.history

    def share(
        self, signature: Signature, trace: Trace, fingerprint: Fingerprint, built: Built
    ) -> None:
        if not trace.changes:
            places = dict(zip(map(id, self._own), self._family.places, strict=True))
            trace = dataclasses.replace(trace, steps=[], arguments=[])
            built = built._replace(from_disk=True)
            signature = _renamed(signature, places)
            self._family.versions.appendleft(Compiled(signature, trace, fingerprint, built))

    def find(self, call: Call) -> Compiled | None:
        own = dict(zip(map(id, self._family.places), self._own, strict=True))
        for compiled in self._family.versions:
            signature = _renamed(compiled.signature, own)
            if matches(signature.entry(), call):
                return compiled._replace(signature=signature)
        return None


def _renamed(signature: Signature, by_identity: Mapping[int, Any]) -> Signature:
    steps = [
        (*step[:-1], by_identity.get(id(step[-1]), step[-1]))
        if step[0] in ("constant", "is")
        else step
        for step in signature.steps
    ]
    return signature._replace(steps=steps)
