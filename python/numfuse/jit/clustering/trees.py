"""Small tools for syntax trees. None of them changes the tree that it is given."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

from numfuse.frontend.own_warnings import own_warnings

N = TypeVar("N", bound=ast.AST)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
# How a cluster was left, other than by reaching its end. They are also its codes in the driver.
EXITS: dict[type, int] = {ast.Break: -1, ast.Continue: -2, ast.Return: -3}


def mapped(node: N, change: Callable[[Any], Any]) -> N:
    """A copy of the node with `change` applied to each child. It may give a list of statements."""
    result = copy.copy(node)
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.AST):
            setattr(result, field, change(value))
        elif isinstance(value, list):
            items: list[Any] = []
            for item in value:
                new = change(item) if isinstance(item, ast.AST) else item
                items += new if isinstance(new, list) else [new]
            setattr(result, field, items)
    return result


def cloned(node: N, line: int) -> N:
    """A copy in which no node occurs twice, and every node has a position."""
    line = getattr(node, "lineno", line)
    result: Any = mapped(node, lambda child: cloned(child, line))
    if "lineno" in node._attributes and getattr(node, "end_lineno", None) is None:
        lines = (getattr(n, "end_lineno", None) or line for n in ast.iter_child_nodes(result))
        result.lineno, result.end_lineno = line, max(line, *lines, line)
        result.col_offset = result.end_col_offset = 0
    return result


def walk(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes under these, and the nested functions and classes but not what is in them."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def with_exits(
    statements: Sequence[ast.stmt], change: Callable[[Any], list[ast.stmt]]
) -> list[ast.stmt]:
    """The statements, with each `return`, `break` or `continue` that leaves them replaced."""

    def visit(node: ast.AST, in_loop: bool) -> Any:
        if isinstance(node, ast.Return) or type(node) in EXITS and not in_loop:
            return change(node)
        if isinstance(node, (ast.expr, *SCOPES)):
            return node
        body = set(node.body) if isinstance(node, LOOPS) else ()
        return mapped(node, lambda child: visit(child, in_loop or child in body))

    return mapped(ast.Module(list(statements), []), lambda node: visit(node, False)).body


def exits_of(statements: Sequence[ast.stmt]) -> set[type]:
    found: list[type] = []
    with_exits(statements, lambda node: found.append(type(node)) or [node])  # type: ignore[func-returns-value]
    return set(found)


def placed(node: N, line: int) -> N:
    """Puts a tree that was just made on one line, with no columns for a traceback to mark."""
    for part in ast.walk(node):
        if "lineno" in part._attributes:
            vars(part).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return node


def function(name: str, parameters: Sequence[str], body: list[ast.stmt], line: int) -> Any:
    """A `def` on this line. The body keeps its own positions."""
    node: Any = ast.parse("def f(): pass").body[0]
    node.name, node.args.args = name, [ast.arg(parameter) for parameter in parameters]
    placed(node, line).body = body
    return node


def compiled(body: list[ast.stmt], filename: str, flags: int = 0) -> CodeType:
    module = ast.fix_missing_locations(ast.Module(body, []))
    with own_warnings("ignore"):  # Python has given them for the original.
        return compile(module, filename, "exec", flags, dont_inherit=True)
