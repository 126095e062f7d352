"""Cuts out the source of a function and of its helpers, for a process that lacks their files."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from numfuse import _native
from numfuse.frontend.source import inner_codes

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def excerpts_for(function: Any) -> tuple[str, ...]:
    """A text for each file, in which every line has its old number."""
    lines: dict[str, set[int]] = {}
    for code in (each.__code__ for each in sent_by_value(function)):
        lines.setdefault(code.co_filename, set()).add(code.co_firstlineno)
    texts = (_excerpt("".join(linecache.getlines(f)), frozenset(n)) for f, n in lines.items())
    return tuple(sorted(filter(str.strip, texts)))


def sent_by_value(item: Any, seen: set[int] | None = None) -> Iterator[FunctionType]:
    """The functions that cloudpickle copies along with `item`, in an order that copies share."""
    seen = set() if seen is None else seen
    if id(item) in seen:
        return
    seen.add(id(item))
    held: list[Any] = []
    if isinstance(item, _native.Dispatcher | staticmethod | classmethod):
        held = [getattr(item, "__wrapped__", None)]
    elif isinstance(item, MethodType):
        held = [item.__func__, item.__self__]
    elif isinstance(item, functools.partial):
        held = [item.func, *item.args, *item.keywords.values()]
    elif isinstance(item, property):
        held = [item.fget, item.fset]
    elif isinstance(item, FunctionType) and _has_no_home(item):
        yield item
        codes = item.__code__, *inner_codes(item.__code__)
        names = {name for code in codes for name in code.co_names}
        held = [item.__globals__[name] for name in sorted(names & item.__globals__.keys())]
        held += [*(item.__defaults__ or ()), *_captured(item)]
    elif isinstance(item, type):
        held = [*vars(item).values(), *item.__bases__] if _has_no_home(item) else []
    elif not isinstance(item, FunctionType):
        held = [type(item)]
    for part in held:
        yield from sent_by_value(part, seen)


def _has_no_home(item: FunctionType | type) -> bool:
    return item.__module__ == "__main__" or "<" in item.__qualname__


def _captured(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue


@functools.lru_cache(maxsize=64)
def _excerpt(text: str, wanted: frozenset[int]) -> str:
    """The top-level statements that hold these lines, and the imports, which affect bytecode."""
    try:
        statements = ast.parse(text).body
    except SyntaxError:
        return ""
    kept: set[int] = set()
    for node in statements:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        span = range(first, (node.end_lineno or first) + 1)
        parts = () if isinstance(node, _SCOPES) else ast.walk(node)
        imports = any(isinstance(part, ast.Import | ast.ImportFrom) for part in parts)
        if imports or not wanted.isdisjoint(span):
            kept.update(span)
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(line if number in kept else "" for number, line in lines).rstrip() + "\n"
