"""Tells the user's mistakes, which must be raised, from faults of the compiler, which must not."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any

_MARK = "_numfuse_reaches_caller"


class FallbackWarning(UserWarning):
    """A jitted function runs in NumPy alone."""


@contextlib.contextmanager
def reaching_caller() -> Iterator[None]:
    """An error in this block comes from a flag or from the user's code, and is no fault."""
    try:
        yield
    except Exception as error:
        vars(error)[_MARK] = True
        raise


def is_fault(error: Exception) -> bool:
    return _MARK not in vars(error)


def definition_of(function: Callable[..., Any]) -> tuple[str, int]:
    """The file and the line."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 0)


def warn(function: Callable[..., Any], message: str) -> None:
    """Warns at the line that defines `function`."""
    filename, line = definition_of(function)
    module = getattr(inspect.unwrap(function), "__module__", None) or "<unknown>"
    with reaching_caller():
        warnings.warn_explicit(message, FallbackWarning, filename, line, module=module)
