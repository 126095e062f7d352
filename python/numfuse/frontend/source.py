"""Finds the syntax tree of a function. Text is trusted only if it compiles to the same code."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import re
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from numfuse.frontend.own_warnings import own_warnings
from numfuse.frontend.syntax import Function

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_declared: dict[int, Function] = {}  # By identity, as code that does nothing is all equal.
_MAX_OFFERED = 256  # Texts that are kept, each an excerpt of one file.
_offered: dict[str, None] = {}  # The latest last.


def offer(text: str) -> None:
    """Adds a text in which to look for functions whose files are missing."""
    _offered.pop(text, None)
    _offered[text] = None
    for stale in list(_offered)[:-_MAX_OFFERED]:
        _offered.pop(stale, None)


def declare(code: CodeType, node: Function) -> None:
    """Makes `node` what is traced for functions with this very code."""
    _declared[id(code)] = node
    weakref.finalize(code, _declared.pop, id(code), None)


def syntax_of(function: FunctionType) -> Function | None:
    """None if it has no source, and its bytecode cannot be read back."""
    code, names = function.__code__, function.__globals__
    if id(code) in _declared:
        return _declared[id(code)]
    texts = tuple(_texts(code.co_filename, names))
    return _find(code, code.co_filename, texts, "@pytest_ar" in names)


@functools.lru_cache(maxsize=1024)
def first_line(filename: str, line: int, name: str) -> int:
    """Where the function of that name that holds the line begins. If unknown, the line itself."""
    starts = enumerate(linecache.getlines(filename)[:line], 1)
    header = re.compile(rf"\s*def\s+{re.escape(name)}\b")
    return max((number for number, text in starts if header.match(text)), default=line)


def _texts(filename: str, names: dict[str, Any]) -> Iterator[str]:
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        command = sys.orig_argv[-len(sys.argv)]
        yield command
        yield command.partition("c")[2]  # Written without a space after the option.
    yield _joined(filename, names)
    linecache.checkcache(filename)  # The module may have been edited and imported again.
    yield _joined(filename, names)
    yield from reversed(list(_offered))


def _joined(filename: str, names: dict[str, Any]) -> str:
    return "".join(linecache.getlines(filename, names))


@functools.lru_cache(maxsize=1024)
def _find(
    code: CodeType, filename: str, texts: tuple[str, ...], rewritten: bool
) -> Function | None:
    for text in dict.fromkeys(texts):
        try:
            with own_warnings("ignore"):
                if node := _in_text(code, text, rewritten):
                    return node
        except SyntaxError:
            continue
    from numfuse.frontend.bytecode import read_back  # Rarely needed, and slow to import.

    return read_back(code)


def _in_text(code: CodeType, text: str, rewritten: bool) -> Function | None:
    found = _definitions(text).get((code.co_firstlineno, code.co_name), [])
    flags = code.co_flags & _FUTURE_FLAGS
    # Jupyter compiles each statement of a cell alone, which can change the code of calls.
    parts = [None, *dict.fromkeys(statement for statement, _ in found)] if found else []
    if not any(code in _compiled(text, part, flags, rewritten) for part in parts):
        return None
    nodes = [node for _, node in found]
    if len(nodes) > 1:  # Lambdas on one line.
        spans = [p for p in code.co_positions() if p[2] is not None and p[2:] != (0, 0)]
        nodes = [node for node in nodes if spans and _covers(node, spans)][-1:]
    return nodes[0] if nodes else None


def _covers(node: Function, spans: list[Any]) -> bool:
    """Whether the body of a lambda holds the last of the spans, and the lambda all of them."""

    def inside(outer: Any, span: Any) -> bool:
        first, last = (outer.lineno, outer.col_offset), (outer.end_lineno, outer.end_col_offset)
        return bool(first <= (span[0], span[2]) and (span[1], span[3]) <= last)

    return isinstance(node, ast.Lambda) and all(inside(node.body, span) for span in spans)


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[int, str], list[tuple[int, Function]]]:
    """By first line and name: the number of the top-level statement, and the node; outer first."""
    found: dict[tuple[int, str], list[tuple[int, Function]]] = {}
    for number, statement in enumerate(ast.parse(text).body):
        for node in ast.walk(statement):
            if isinstance(node, ast.FunctionDef):
                line = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                found.setdefault((line, node.name), []).append((number, node))
            elif isinstance(node, ast.Lambda):
                found.setdefault((node.lineno, "<lambda>"), []).append((number, node))
            elif isinstance(node, ast.ClassDef) and "__" in text:
                _mangle(node)
    return found


def _mangle(cls: ast.ClassDef) -> None:
    """Gives private names the spelling that Python does, innermost class first."""
    for node in ast.walk(cls):
        if isinstance(node, ast.ClassDef) and node is not cls:
            _mangle(node)
        field = {ast.Attribute: "attr", ast.Name: "id", ast.arg: "arg"}.get(type(node))
        name = getattr(node, field) if field else ""
        if field and name.startswith("__") and not name.endswith("__") and cls.name.strip("_"):
            setattr(node, field, f"_{cls.name.lstrip('_')}{name}")


@functools.lru_cache(maxsize=64)
def _compiled(text: str, statement: int | None, flags: int, rewritten: bool) -> set[CodeType]:
    """The code of every function in the text, or in one statement of it."""
    source: str | ast.Module = text
    if statement is not None or rewritten:
        source = ast.parse(text)
        if rewritten:
            sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(source, text.encode())
        elif statement is not None:
            source.body = [source.body[statement]]
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return set(inner_codes(compile(source, "<source>", "exec", flags, dont_inherit=True)))


def inner_codes(code: CodeType) -> Iterator[CodeType]:
    """Every function, class and comprehension in the code, each before those inside it."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from inner_codes(constant)
