"""Pickles a jitted function as `pickle` and `cloudpickle` would the plain one."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numfuse.jit.function import JittedFunction


def reduce(jitted: JittedFunction[..., Any]) -> str | tuple[Any, ...]:
    name = getattr(jitted, "__qualname__", "")
    if find(jitted.__module__, name) is not jitted:
        return _from_plain, (type(jitted), jitted.__wrapped__, jitted.strict, _sources(jitted))
    if jitted.__module__ != "__main__" or not isinstance(jitted.__wrapped__, FunctionType):
        return name
    filename = jitted.__code__.co_filename
    return _from_twin, (type(jitted), twin(jitted), name, filename, jitted.strict, _sources(jitted))


def _sources(jitted: JittedFunction[..., Any]) -> tuple[str, ...]:
    """The receiver may be on another machine, and a notebook's cells are in no file at all."""
    from numfuse.jit.excerpts import excerpts_for

    return excerpts_for(jitted.__wrapped__)


def twin(jitted: JittedFunction[..., Any]) -> Callable[..., Any]:
    """A copy of the plain function, under a name that leads to it.

    The decorated function has taken the original's name. `pickle` saves the twin by name, and
    `cloudpickle`, for a process with another `__main__`, saves it by value.
    """
    if jitted._pickled is None:
        f: Any = jitted.__wrapped__
        copy = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        copy.__kwdefaults__, copy.__doc__ = f.__kwdefaults__, f.__doc__
        copy.__qualname__ = f"{jitted.__qualname__}._twin"
        vars(copy).update(vars(f))
        jitted._pickled = copy
    return jitted._pickled


def _from_plain(cls: Any, function: Any, strict: bool, sources: tuple[str, ...]) -> Any:
    from numfuse.frontend import source

    for text in sources:
        source.offer(text)
    jitted = cls(function, strict)
    jitted.is_unpickled = isinstance(function, FunctionType)
    return jitted


def _from_twin(
    cls: Any, function: Any, name: str, filename: str, strict: bool, sources: tuple[str, ...] = ()
) -> Any:
    owner = find(function.__module__, name)
    if getattr(owner, "_pickled", None) is function:
        return owner
    function.__qualname__ = name
    # cloudpickle drops the name of the file, where the frontend looks for the source.
    function.__code__ = function.__code__.replace(co_filename=filename)
    return _from_plain(cls, function, strict, sources)


def find(module: str, name: str) -> object:
    start = sys.modules.get(module)
    return functools.reduce(lambda obj, part: getattr(obj, part, None), name.split("."), start)
