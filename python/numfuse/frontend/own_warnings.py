"""Filters the warnings of one thread.

`warnings.catch_warnings` would change what happens to the warnings of every other thread too.
"""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Literal


class _Pattern(threading.local):
    """Matches nothing, without running Python, so that no thread pauses amid changing filters."""

    match: Any = frozenset().__contains__


@contextlib.contextmanager
def own_warnings(action: Literal["error", "ignore"]) -> Iterator[None]:
    module: Any = warnings
    # From Python 3.14, a context can have filters of its own.
    filters = module._get_filters() if hasattr(module, "_get_filters") else module.filters
    pattern = _Pattern()
    pattern.match = lambda text: True
    entry = action, pattern, Warning, None, 0
    filters.insert(0, entry)
    module._filters_mutated()  # Or a warning that was shown once would not reach the filters.
    try:
        yield
    finally:
        del pattern.match  # Another thread may have copied the list meanwhile.
        with contextlib.suppress(ValueError):
            filters.remove(entry)
