"""Lets kernels reuse each other's work, as sin and cos of one angle do.

LLVM does not merge constrained FMAs, so this is done while writing. A value may be used again only
where it is sure to have been computed, so all is forgotten once a caller has started a new block.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias
from weakref import WeakKeyDictionary

from numfuse.backends.llvm_builder import Function, Type, Value

_Writer: TypeAlias = Callable[[Value], tuple[Value, ...]]


@dataclass
class _Memory:
    """Holds types and names, because a `Value` would keep its function alive."""

    block: str  # Where the last kernel ended.
    results: dict[tuple[_Writer, str], list[tuple[Type, str]]] = field(default_factory=dict)


_memories: WeakKeyDictionary[Function, _Memory] = WeakKeyDictionary()


@contextmanager
def kernel_scope(f: Function) -> Iterator[None]:
    """Surrounds a kernel, whose own branches all join again before it ends."""
    if f not in _memories or _memories[f].block != f.block:
        _memories[f] = _Memory(f.block)
    yield
    _memories[f].block = f.block


def shared(write: _Writer) -> _Writer:
    """Makes `write` give its earlier results for the same argument, where they are at hand."""

    @functools.wraps(write)
    def remembering(x: Value) -> tuple[Value, ...]:
        results, key = _memories[x.function].results, (write, str(x))
        if key not in results:
            results[key] = [(v.type, v.name) for v in write(x)]
        return tuple(Value(x.function, type, name) for type, name in results[key])

    return remembering
