"""Python's meaning: turns a function, and the arguments of one call, into HLO and its guards."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numfuse.frontend.errors import Problem, UncompilableError
    from numfuse.frontend.history import History
    from numfuse.frontend.tracer import Trace, trace

__all__ = ["History", "Problem", "Trace", "UncompilableError", "trace"]

# Imported when needed, so that `source` and `syntax` can be had without loading all of `ops`.
_HOMES = dict(zip(__all__, ("history", "errors", "tracer", "errors", "tracer"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
