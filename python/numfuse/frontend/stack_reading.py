"""Turns a run of stack operations back into one statement, or into the test of a branch."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

from numfuse.frontend.instructions import Node

_LOAD, _STORE = ast.Load(), ast.Store()
_UNARY = {"UNARY_NEGATIVE": ast.USub, "UNARY_INVERT": ast.Invert, "UNARY_NOT": ast.Not}
_BINARY = "+ - * / // % ** @ & | ^ << >>".split()
_OPERATORS: dict[str, Any] = {s: ast.parse(f"a {s} b", mode="eval").body for s in _BINARY}
_OPERATORS |= {s: ast.parse(f"a {s} b", mode="eval").body for s in "< <= > >= == !=".split()}
_LOOPS_DEEP = 20  # The most that Python allows.


@dataclass
class Unit:
    """`statement` is complete, or is an `If` or `For` without bodies; `next` is as for a `Node`."""

    statement: Any
    next: list[Node]


@dataclass(eq=False)
class _Part:
    """An item of a sequence being unpacked, whose target is to go in `targets[position]`."""

    targets: list[Any]
    position: int


@dataclass
class Stack:
    """None stands for the iterator of a loop around the statement."""

    classes: dict[Node, Node]
    items: list[Any] = field(default_factory=lambda: [None] * _LOOPS_DEEP)
    stores: list[tuple[Any, Any]] = field(default_factory=list)  # Each value, and its target.
    made: list[Any] = field(default_factory=list)  # Expressions, in order of evaluation.
    keywords: tuple[str, ...] = ()

    def take(self, count: int) -> list[Any]:
        taken, self.items[len(self.items) - count :] = self.items[len(self.items) - count :], []
        return taken

    def read(self, node: Node) -> Unit:
        line = node.line
        unit = self._read(node)
        for part in ast.walk(unit.statement):
            if not hasattr(part, "lineno") and "lineno" in part._attributes:
                _place(part, line)
        return Unit(unit.statement, [self.classes[n] for n in unit.next])

    def _read(self, node: Node) -> Unit:
        while True:
            match node.name:
                case "RETURN_VALUE":
                    return Unit(ast.Return(self.items.pop()), [])
                case "RAISE_VARARGS":
                    return Unit(ast.Raise(self.items.pop(), None), [])
                case "BRANCH" if self.items[-2] is None:
                    return Unit(ast.If(self.items.pop(), [], []), node.next)
                case "GET_ITER":
                    (head,), item = node.next, Stack(self.classes)
                    item.items.append(ast.Constant(None))
                    body = item._read(head.next[0])
                    loop = ast.For(body.statement.targets[0], self.items.pop(), [], [])
                    return Unit(loop, [*body.next, head.next[1], head])
                case "POP_TOP" if self.items[-2] is None:
                    value = self.items.pop()
                    return Unit(ast.Expr(value) if value else ast.Pass(), node.next)
            node = self.step(node)
            if self.stores and self.items[-1] is None:
                return Unit(self._assignment(), [node])

    def _assignment(self) -> ast.stmt:
        values = [x for x in [*self.made, self.stores[0][0]] if any(x is v for v, _ in self.stores)]
        values = list(dict.fromkeys(values))
        value, targets = values[0], [target for _, target in self.stores]
        if len(values) > 1:
            ordered = [next(t for v, t in self.stores if v is x) for x in values]
            return ast.Assign([ast.Tuple(ordered, _STORE)], ast.Tuple(values, _LOAD))
        if getattr(value, "in_place", False):
            return ast.AugAssign(targets[0], value.op, value.right)
        return ast.Assign(targets, value)

    def step(self, node: Node) -> Node:
        """Applies one operation, or a whole conditional expression. Gives the next."""
        items, arg = self.items, node.arg
        match node.name:
            case "BRANCH":
                return self._conditional(node)
            case "COPY":
                items.append(items[-arg])
            case "SWAP":
                items[-1], items[-arg] = items[-arg], items[-1]
            case "POP_TOP" if items[-1] is None:
                items.pop()
            case "KW_NAMES":
                self.keywords = arg
            case "STORE_FAST":
                self._store(ast.Name(arg, _STORE))
            case "STORE_ATTR":
                self._store(ast.Attribute(items.pop(), arg, _STORE))
            case "STORE_SUBSCR":
                owner, key = self.take(2)
                self._store(ast.Subscript(owner, key, _STORE))
            case "UNPACK_SEQUENCE":
                target = ast.Tuple([ast.Constant(None)] * arg, _STORE)
                self._store(target)
                items += [_Part(target.elts, k) for k in reversed(range(arg))]
            case _:
                self._push(self._expression(node.name, arg), node.line)
        return node.next[0]

    def _push(self, expression: ast.expr, line: int) -> None:
        self.items.append(_place(expression, line))
        self.made.append(expression)

    def _store(self, target: ast.expr) -> None:
        value = self.items.pop()
        if isinstance(value, _Part):
            value.targets[value.position] = target
        else:
            self.stores.append((value, target))

    def _conditional(self, node: Node) -> Node:
        test = self.items.pop()
        first, second = (self._candidates(arm) for arm in node.next)
        meeting = next(place for place in first if place in second)
        self._push(ast.IfExp(test, first[meeting], second[meeting]), node.line)
        return meeting

    def _candidates(self, node: Node) -> dict[Node, Any]:
        """The places at which one arm has added a single value, and that value."""
        arm, found = Stack(self.classes, [None, ast.Constant(None)]), {}
        try:
            while len(arm.items) > 1 and not arm.stores:
                node = arm.step(node)
                if len(arm.items) == 3:
                    found[self.classes[node]] = arm.items[-1]
        except (LookupError, StopIteration):
            pass  # The arm has run into the rest of the statement.
        return found

    def _expression(self, name: str, arg: Any) -> ast.expr:
        if name in _UNARY:
            return ast.UnaryOp(_UNARY[name](), self.items.pop())
        match name:
            case "LOAD_CONST":
                return _constant(arg)
            case "LOAD_FAST" | "LOAD_GLOBAL":
                return ast.Name(arg, _LOAD)
            case "LOAD_ATTR":
                return ast.Attribute(self.items.pop(), arg, _LOAD)
            case "BUILD_TUPLE" | "BUILD_LIST":
                return (ast.Tuple if name == "BUILD_TUPLE" else ast.List)(self.take(arg), _LOAD)
            case "BUILD_SLICE":
                return ast.Slice(*self.take(arg))
            case "CALL" | "CALL_KW":
                names = ast.literal_eval(self.items.pop()) if name == "CALL_KW" else self.keywords
                (function, *args), self.keywords = self.take(arg + 1), ()
                split = len(args) - len(names)
                return ast.Call(function, args[:split], list(map(ast.keyword, names, args[split:])))
        left, right = self.take(2)
        match name:
            case "BINARY_SUBSCR":
                return ast.Subscript(left, right, _LOAD)
            case "LIST_EXTEND":
                return ast.List([*left.elts, *map(_constant, ast.literal_eval(right))], _LOAD)
            case "BINARY_OP":
                result = ast.BinOp(left, _OPERATORS[arg.removesuffix("=")].op, right)
                vars(result)["in_place"] = arg.endswith("=")
                return result
            case "COMPARE_OP":
                return ast.Compare(left, _OPERATORS[arg].ops, [right])
        pair = {"IS_OP": (ast.Is, ast.IsNot), "CONTAINS_OP": (ast.In, ast.NotIn)}[name]
        return ast.Compare(left, [pair[arg]()], [right])


def _constant(value: Any) -> ast.expr:
    if isinstance(value, slice):
        parts = (value.start, value.stop, value.step)
        return ast.Slice(*(None if part is None else ast.Constant(part) for part in parts))
    if isinstance(value, tuple) and "slice" in repr(value):
        return ast.Tuple(list(map(_constant, value)), _LOAD)
    if type(value) is int and value < 0:  # Python 3.14 folds `a[::1]` otherwise than `a[::-1]`.
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)


def _place(node: Any, line: int) -> Any:
    node.lineno = node.end_lineno = line
    node.col_offset = node.end_col_offset = 0
    return node
