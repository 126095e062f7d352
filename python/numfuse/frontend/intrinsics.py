"""Python functions that the frontend does not inline, and the gradients of the user's."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from numfuse.frontend.machine import Machine
from numfuse.frontend.values import Outside

# For each function, what traces a call of it. That takes the machine before the arguments.
HANDLERS: dict[Callable[..., Any], Callable[..., Any]] = {}


class Intrinsic:
    """A callable object that traces its own calls."""

    def trace(self, m: Machine, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


def handler_of(obj: Any) -> Callable[..., Any] | None:
    if isinstance(obj, Intrinsic):
        return obj.trace
    return HANDLERS.get(obj) if isinstance(obj, FunctionType) else None


class Gradients:
    """`rules` has each function and its rule, by the function's identity. It is never changed in
    place, so a guard on it notices a registration."""

    rules: dict[int, tuple[Any, Any]] = {}


def gradient_of(m: Machine, function: Any) -> Any:
    """The rule that is registered for a callable value, or None."""
    reader = m.reader
    rules = reader.attr(reader.constant(Gradients), "rules")
    reader.check("is", rules, rules.obj)
    target = function.obj if isinstance(function, Outside) else function
    if id(target) not in rules.obj:
        return None
    if isinstance(function, Outside):
        reader.check("is", function, target)
    return reader.value(reader.constant(rules.obj[id(target)][1]))
