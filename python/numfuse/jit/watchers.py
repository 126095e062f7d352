"""Notices debuggers and coverage tools, which see only the lines that the interpreter runs."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

from numfuse import flags


def is_watched(function: Callable[..., Any]) -> bool:
    """Whether a tool wants to see this function's lines, and the flags let it."""
    if flags.tf_xla_auto_jit > 0:
        return False
    tracer: Any = sys.gettrace()
    if tracer is None and not _is_monitored():
        return False
    return _is_measured(function, getattr(tracer, "__self__", tracer))


def _is_monitored() -> bool:
    events = getattr(sys, "monitoring", None)  # Since Python 3.12.
    return bool(events and any(map(events.get_tool, (events.DEBUGGER_ID, events.COVERAGE_ID))))


def _is_measured(function: Callable[..., Any], tracer: object) -> bool:
    """False only if the tool is coverage.py, and it has chosen to leave the function's file out."""
    coverage = sys.modules.get("coverage")
    if tracer is not None and not type(tracer).__module__.startswith("coverage"):
        return True
    try:
        choices = coverage.Coverage.current()._collector.should_trace_cache  # type: ignore[union-attr]
        return bool(choices[inspect.unwrap(function).__code__.co_filename].trace)
    except (AttributeError, KeyError):
        return True
