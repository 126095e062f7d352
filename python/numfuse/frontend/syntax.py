"""What can be told from a function's syntax alone: its variables, and when each is live."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeAlias
from weakref import WeakKeyDictionary

Function: TypeAlias = ast.FunctionDef | ast.Lambda
Names: TypeAlias = frozenset[str]
MAX_COUNTER_STEP = 64  # The largest literal step of a counter whose overflow needs no check.
SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NONE: Names = frozenset()
COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)


def peek(name: str) -> ast.Name:
    """Reads a variable that may be unbound, giving `values.UNBOUND` instead of an error."""
    node = ast.Name(name, ast.Load())
    vars(node)["peeks"] = True
    return node


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes under these, but not those in nested functions or comprehension targets."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def called_name(call: ast.AST) -> str:
    """The last word before the parenthesis, if this is a call."""
    function = call.func if isinstance(call, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", "")


def assigned(*roots: ast.AST) -> list[str]:
    """A name for each binding."""
    names = []
    for node in own_nodes(*roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    return names


def names_read(*roots: ast.AST) -> Names:
    found: set[str] = set()
    for root in roots:
        if isinstance(root, COMPREHENSIONS):
            own = assigned(*(clause.target for clause in root.generators))
            found |= names_read(*ast.iter_child_nodes(root)).difference(own)
            found |= names_read(root.generators[0].iter)
        elif isinstance(root, ast.Name):
            found |= set() if isinstance(root.ctx, ast.Store) else {root.id}
        elif isinstance(root, ast.AugAssign) and isinstance(root.target, ast.Name):
            found |= {root.target.id, *names_read(root.value)}
        elif isinstance(root, ast.FunctionDef | ast.Lambda):
            inner = analyse(root)
            found |= names_read(*inner.body).difference(inner.variables) | inner.nonlocals
            found |= names_read(root.args, *getattr(root, "decorator_list", ()))
        else:
            found |= names_read(*ast.iter_child_nodes(root))
    return frozenset(found)


def parameters(arguments: ast.arguments) -> list[str]:
    starred = [a for a in (arguments.vararg, arguments.kwarg) if a]
    return [
        a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred)
    ]


class Analysis:
    """`after[statement]` and `before[statement]` are the variables that may still be read there."""

    def __init__(self, node: Function) -> None:
        body = node.body
        self.name = getattr(node, "name", "<lambda>")
        self.body = body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
        nodes = list(own_nodes(*self.body))
        self.size = len(nodes)
        self.calls = Counter(map(called_name, nodes))
        self.globals = frozenset(n for s in nodes if isinstance(s, ast.Global) for n in s.names)
        self.nonlocals = frozenset(n for s in nodes if isinstance(s, ast.Nonlocal) for n in s.names)
        bound = dict.fromkeys([*parameters(node.args), *sorted(assigned(*self.body))])
        self.variables = [name for name in bound if name not in self.globals | self.nonlocals]
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes)
        # A lambda or generator that is passed straight to a call is taken to be used only there.
        # If it is used later, the variables that it needs are absent, which is refused.
        passed = {a for n in nodes if isinstance(n, ast.Call) for a in n.args}
        inner = ast.FunctionDef | ast.Lambda | ast.GeneratorExp
        self.captured = names_read(*(n for n in nodes if isinstance(n, inner) and n not in passed))
        if any(isinstance(n, ast.Name) and n.id == "super" for n in nodes):
            self.captured |= frozenset(self.variables[:1])
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.again: dict[ast.stmt, Names] = {}  # For a loop: live at the end of a trip.
        self._reads: dict[ast.AST, Names] = {}
        self._block(self.body, _NONE, (_NONE, _NONE))

    def _read(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = names_read(node)
        return self._reads[node]

    def _block(self, body: Sequence[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
        for statement in reversed(body):
            self.after[statement] = live
            self.before[statement] = live = self._statement(statement, live, jumps)
        return live

    def _statement(self, node: ast.stmt, live: Names, jumps: tuple[Names, Names]) -> Names:
        match node:
            case ast.Break() | ast.Continue():
                return jumps[isinstance(node, ast.Continue)]
            case ast.Return() | ast.Raise():
                return self._read(node)
            case ast.If():
                arms = [self._block(arm, live, jumps) for arm in (node.body, node.orelse)]
                return (arms[0] | arms[1]) - _surely_bound(node.test) | self._read(node.test)
            case ast.While() | ast.For():
                return self._loop(node, live, jumps)
            case ast.Try():
                live |= self._read(node)
                handlers = (handler.body for handler in node.handlers)
                for body in (node.body, node.orelse, node.finalbody, *handlers):
                    self._block(body, live, jumps)
                return live
            case ast.With():
                return self._block(node.body, live, jumps).union(*map(self._read, node.items))
            case ast.Assign(targets=targets):
                return live.difference(assigned(*targets)) | self._read(node)
            case ast.AnnAssign(target=target, value=value) if value:
                return live.difference(assigned(target)) | self._read(target) | self._read(value)
        return live | self._read(node)

    def _loop(self, node: ast.While | ast.For, live: Names, jumps: tuple[Names, Names]) -> Names:
        ending = self._block(node.orelse, live, jumps)
        again: Names | None = None
        found = ending | self.again.get(node, _NONE)
        while found != again:
            again = self.again[node] = found
            top = self._block(node.body, again, (live, again))
            if isinstance(node, ast.For):
                found = again | top.difference(assigned(node.target)) | self._read(node.target)
            else:
                found = again | top - _surely_bound(node.test) | self._read(node.test)
        return found | self._read(node.iter) if isinstance(node, ast.For) else found


def _surely_bound(test: ast.expr) -> Names:
    """The name of a walrus that is the first thing that a condition evaluates."""
    first = test.left if isinstance(test, ast.Compare) else test
    return frozenset([first.target.id]) if isinstance(first, ast.NamedExpr) else _NONE


_analyses: WeakKeyDictionary[Function, Analysis] = WeakKeyDictionary()


def analyse(node: Function) -> Analysis:
    if node not in _analyses:
        _analyses[node] = Analysis(node)
    return _analyses[node]


def counting_test(loop: ast.While) -> tuple[str, ast.expr, bool] | None:
    """For `while i < end: ...; i += 1`: the counter, the end, and whether the end is included.

    The end is made of literals, variables that the loop does not assign, and their lengths.
    """
    match loop.test:
        case ast.Compare(ast.Name(name), [ast.Lt() | ast.LtE() as op], [end]):
            step = ast.dump(ast.parse(f"{name} += 1").body[0])
            bindings = assigned(*loop.body)
            once = bindings.count(name) == 1 and step in map(ast.dump, loop.body)
            skips = any(isinstance(node, ast.Continue) for node in own_nodes(*loop.body))
            if once and not skips and _is_sum(end) and not names_read(end).intersection(bindings):
                return name, end, isinstance(op, ast.LtE)
    return None


def _is_sum(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_sum(left) and _is_sum(right)
        case ast.Name() | ast.Constant() | ast.Call(ast.Name("len"), [ast.Name()], []):
            return True
    return False


def counters(loop: ast.While | ast.For) -> dict[str, frozenset[int | None]]:
    """The variables that a loop only ever adds to or subtracts from.

    Each has the signs of its steps, with None for a step that is not a small literal.
    """
    steps: dict[str, list[int | None]] = {}
    for node in own_nodes(*loop.body):
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add() | ast.Sub() as op, amount):
                pass
            case ast.Assign(
                [ast.Name(name)], ast.BinOp(ast.Name(left), ast.Add() | ast.Sub() as op, amount)
            ) if left == name:
                pass
            case _:
                continue
        literal = amount.value if isinstance(amount, ast.Constant) else None
        small = type(literal) is int and 0 <= literal <= MAX_COUNTER_STEP
        steps.setdefault(name, []).append((-1 if isinstance(op, ast.Sub) else 1) if small else None)
    bindings = assigned(loop.target if isinstance(loop, ast.For) else loop.test, *loop.body)
    return {name: frozenset(s) for name, s in steps.items() if bindings.count(name) == len(s)}
