"""Reads a function with no source back from its bytecode.

The result is a guess, and is accepted only if it compiles to the same operations again.
"""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from numfuse.frontend.instructions import Node, graph, representatives, same_code
from numfuse.frontend.own_warnings import own_warnings
from numfuse.frontend.stack_reading import Stack, Unit
from numfuse.frontend.syntax import SUSPENDING

_MAX_STATEMENTS = 2000  # Code that two branches share is repeated, so this can grow quickly.


class _Loop(NamedTuple):
    head: Node | None = None
    exit: Node | None = None


def read_back(code: CodeType) -> ast.FunctionDef | None:
    if code.co_flags & SUSPENDING or code.co_exceptiontable or code.co_cellvars:
        return None
    try:
        nodes = graph(code)
        function = _definition(
            code, _Structure(representatives(nodes)).block(nodes[0], None, _Loop())
        )
        with own_warnings("ignore"):
            again = _compiled(function, code)
    except (LookupError, ValueError, TypeError, AttributeError, SyntaxError, StopIteration):
        return None  # An operation, or a use of the stack, that is not understood.
    same_variables = {*again.co_varnames} == {*code.co_varnames}
    return function if same_variables and same_code(code, again) else None


def _definition(code: CodeType, body: list[ast.stmt]) -> ast.FunctionDef:
    closure = tuple(map(CellType, code.co_freevars))
    signature = inspect.signature(FunctionType(code, {}, closure=closure))
    function = ast.parse(f"def function{signature}: pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.name, function.body = code.co_name, body
    return ast.fix_missing_locations(function)


def _compiled(function: ast.FunctionDef, like: CodeType) -> CodeType:
    module: Any = ast.parse(f"def outer({', '.join(like.co_freevars)}): pass")
    module.body[0].body = [function]
    code = compile(module, "<bytecode>", "exec", dont_inherit=True)
    for _ in range(2):
        code = next(c for c in code.co_consts if isinstance(c, CodeType))
    return code


class _Structure:
    """Finds the loops and branches in a graph of statements."""

    def __init__(self, classes: dict[Node, Node]) -> None:
        self._classes = classes
        self._units: dict[Node, Unit] = {}
        self._statements = 0

    def _unit(self, node: Node) -> Unit:
        if node not in self._units:
            self._units[node] = Stack(self._classes).read(node)
        return self._units[node]

    def _successors(self, node: Node) -> list[Node]:
        if node.name == "FOR_ITER":  # Its exit is a successor of the start of the loop too.
            return []
        return self._unit(node).next[:2]

    def _reachable(self, starts: Iterable[Node], barriers: Iterable[Node | None]) -> list[Node]:
        found, blocked = list(starts), set(barriers)
        found = [node for node in dict.fromkeys(found) if node not in blocked]
        for node in found:
            found += [n for n in self._successors(node) if n not in blocked and n not in found]
        return found

    def _meeting(self, starts: list[Node], barriers: Iterable[Node | None]) -> Node | None:
        """Where the paths from `starts` come together, apart from those that jump away."""
        barriers = list(barriers)
        reached = [self._reachable([start], barriers) for start in starts]
        shared = [n for n in dict.fromkeys(sum(reached, [])) if sum(n in r for r in reached) > 1]
        for node in shared:
            bypassing = self._reachable(starts, [*barriers, node])
            if node.name != "FOR_ITER" and not set(bypassing) & set(
                self._reachable([node], barriers)
            ):
                return node
        return None

    def block(
        self, start: Node | None, stop: Node | None, loop: _Loop, top: bool = False
    ) -> list[Any]:
        """The statements from `start` to `stop`. If `top`, they start at the head of `loop`."""
        body: list[Any] = []
        following: Node | None = start
        while (node := following) is not None and node is not stop:
            self._statements += 1
            if self._statements > _MAX_STATEMENTS:
                raise ValueError("too many statements")
            if not top and node in loop:
                return [*body, ast.Continue() if node is loop.head else ast.Break()]
            cycle = [] if top else self._cycle(node, loop)
            if cycle:
                statement, following = self._while(node, cycle, loop)
            else:
                statement, following = self._statement(node, stop, loop)
            # Dropping the iterator of a loop that is left is implied by the jump that follows.
            body += [] if isinstance(statement, ast.Pass) else [statement]
            top = False
        return body or [ast.Pass()]

    def _cycle(self, node: Node, loop: _Loop) -> list[Node]:
        """The statements on paths that lead from `node` back to it."""
        after = self._reachable(self._successors(node), loop)
        return [n for n in after if node in self._reachable([n], loop)] if node in after else []

    def _while(self, head: Node, cycle: list[Node], outer: _Loop) -> tuple[ast.stmt, Node | None]:
        exits = [n for member in [head, *cycle] for n in self._successors(member) if n not in cycle]
        exits = [n for n in exits if n.name != "FOR_ITER" or n is outer.head]
        end = self._meeting(list(dict.fromkeys(exits)), [*outer, head])
        end = end or next((n for n in exits if n in outer), next(iter(exits), None))
        return ast.While(
            ast.Constant(True), self.block(head, None, _Loop(head, end), True), []
        ), end

    def _statement(self, node: Node, stop: Node | None, loop: _Loop) -> tuple[Any, Node | None]:
        unit = self._unit(node)
        statement = copy.deepcopy(unit.statement)
        if isinstance(statement, ast.For):
            first, after, head = unit.next
            statement.body = self.block(first, None, _Loop(head, after))
            return statement, after
        if isinstance(statement, ast.If):
            end = self._meeting(unit.next, loop)
            inside = self._reachable(unit.next, [*loop, stop])
            end = end if end in inside else stop
            statement.body, statement.orelse = (self.block(n, end, loop) for n in unit.next)
            return statement, end
        return statement, next(iter(unit.next), None)
