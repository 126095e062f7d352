"""Gives a call that may not compile a statement of its own, so that the work after it can.

    u = u + dt * laplace(u * k)      becomes      u; t = laplace(u * k); u = u + dt * t

All that Python evaluates before the call still comes before it. Reading `t` also clears it, so that
the array is freed, or reused by NumPy, just as early.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from numfuse.jit.clustering import trees

_LIBRARY_NAMES = frozenset(("np", "numpy", "math"))
_NUMERIC_BUILTINS = frozenset("abs min max sum len int float bool complex round pow range".split())
_FEWEST_LATER_OPERATIONS = 2


def is_temporary(name: str) -> bool:
    return name.startswith("<")


def _root(node: ast.expr) -> str | None:
    """The first part of a dotted name."""
    return _root(node.value) if isinstance(node, ast.Attribute) else getattr(node, "id", None)


class Splitter:
    """No call can assign the `private` variables. `resolve` gives the global that a name means."""

    def __init__(
        self,
        private: Container[str],
        resolve: Callable[[ast.expr], Any],
        compiles: Callable[[Any], object],
    ) -> None:
        self._private, self._resolve, self._compiles = private, resolve, compiles
        self.temporaries: list[str] = []
        self._before: list[ast.stmt] = []

    def split(self, node: Any) -> Any:
        """A statement, or several in its place."""
        if isinstance(node, (ast.expr, *trees.SCOPES)):
            return node
        if not isinstance(node, ast.Assign | ast.AugAssign | ast.Return) or not node.value:
            return trees.mapped(node, self.split)
        is_update = isinstance(node, ast.AugAssign)
        later = self._later_operations(node.value)
        if later is None or later + is_update < _FEWEST_LATER_OPERATIONS:
            return node
        self._before = []
        if isinstance(node, ast.AugAssign):
            if not isinstance(node.target, ast.Name) or node.target.id not in self._private:
                return node
            self._early(ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target))
        value: Any = node.value
        rest = trees.mapped(node, lambda part: self._rest(value) if part is value else part)
        return [*self._before, rest]

    def _is_opaque(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        function, found = node.func, self._resolve(node.func)
        if callable(found) and self._compiles(found):
            return False
        if isinstance(function, ast.Name):
            return function.id not in _NUMERIC_BUILTINS
        if _root(function) in _LIBRARY_NAMES:
            return found is not None and _root(function) != "math"
        return found is not None or not hasattr(np.ndarray, getattr(function, "attr", ""))

    def _operands(self, node: ast.AST) -> list[ast.expr]:
        """In the order of evaluation; none unless all of them are sure to be evaluated."""
        match node:
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return [left, right]
            case ast.UnaryOp(_, value) | ast.Subscript(value) | ast.Attribute(value):
                return [value]
            case ast.Call(function, args, keywords) if all(k.arg for k in keywords):
                if not any(isinstance(argument, ast.Starred) for argument in args):
                    owners = [function.value] if isinstance(function, ast.Attribute) else []
                    return [*owners, *args, *(keyword.value for keyword in keywords)]
        return []

    def _later_operations(self, node: ast.AST) -> int | None:
        """Those that follow the last opaque call, or None if there is no such call."""
        if self._is_opaque(node):
            return 0
        skipped = 0
        for operand in reversed(self._operands(node)):
            if (inner := self._later_operations(operand)) is not None:
                return inner + skipped + isinstance(node, ast.BinOp | ast.Call | ast.Compare)
            skipped += sum(isinstance(part, ast.BinOp | ast.Call) for part in trees.walk(operand))
        return None

    def _rest(self, node: ast.expr) -> ast.expr:
        if self._is_opaque(node):
            return self._temporary(node)
        operands = self._operands(node)
        holding = [k for k, x in enumerate(operands) if self._later_operations(x) is not None]
        new = {x: self._early(x) for x in operands[: holding[-1]]}
        new[operands[holding[-1]]] = self._rest(operands[holding[-1]])

        def replace(part: Any) -> Any:
            is_between = isinstance(part, ast.keyword) or part is getattr(node, "func", None)
            return new.get(part) or (trees.mapped(part, replace) if is_between else part)

        return trees.mapped(node, replace)

    def _early(self, node: ast.expr) -> ast.expr:
        """Evaluates it now, and gives what stands for its value later."""
        if isinstance(node, ast.Constant) or _root(node) in _LIBRARY_NAMES:
            return node
        if isinstance(node, ast.Name) and node.id in self._private:  # It need only be bound.
            self._before.append(ast.copy_location(ast.Expr(trees.cloned(node, 0)), node))
            return node
        is_split = not self._is_opaque(node) and self._later_operations(node) is not None
        return self._temporary(self._rest(node) if is_split else node)

    def _temporary(self, node: ast.expr) -> ast.expr:
        name = f"<{len(self.temporaries)}>"
        self.temporaries.append(name)
        assign: Any
        assign, read = trees.placed(ast.parse("t = 0; (t, t := None)[0]"), node.lineno).body
        for part in trees.walk(assign, read):
            if isinstance(part, ast.Name):
                part.id = name
        assign.value = node
        self._before.append(ast.copy_location(assign, node))
        return ast.copy_location(read.value, node)  # type: ignore[attr-defined]
