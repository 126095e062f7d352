"""Which variables are live where, with exceptions taken into account. A set is a bit mask."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numfuse.frontend.syntax import called_name, names_read
from numfuse.jit.clustering import trees

_IDENTIFIER = re.compile(r"[^\W\d]\w*")
# Calls that only show their strings. Others may look up names in them: `df.query("a > @b")`.
_SHOWING = frozenset("print debug info warning warn error write title xlabel ylabel".split())


class Ways(NamedTuple):
    """What is live on each way out of a statement, other than reaching its end."""

    broken: int = 0
    continued: int = 0
    raised: int = 0
    returned: int = 0

    def by(self, kind: type) -> int:
        if kind is ast.Return:
            return self.returned
        return self.broken if kind is ast.Break else self.continued


def is_errstate(node: ast.With) -> bool:
    return all(called_name(item.context_expr) == "errstate" for item in node.items)


def bound_names(*roots: ast.AST) -> list[str]:
    """A name for each place where the scope binds or deletes one."""
    names, own = [], set[ast.AST]()
    for node in trees.walk(*roots):
        match node:
            case ast.comprehension():
                own.update(ast.walk(node.target))
            case ast.Name(ctx=ast.Store() | ast.Del()) if node not in own:
                names.append(node.id)
            case ast.alias():
                names.append(node.asname or node.name.partition(".")[0])
            case ast.MatchMapping(rest=str()):
                names.append(node.rest or "")
            case _ if isinstance(getattr(node, "name", None), str):
                names.append(node.name)  # type: ignore[attr-defined]
    return names


def deleted_names(*roots: ast.AST) -> list[str]:
    found = (node for node in trees.walk(*roots) if isinstance(node, ast.Name))
    return [node.id for node in found if isinstance(node.ctx, ast.Del)]


def surely_bound(target: ast.expr) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Starred):
        yield from surely_bound(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        for part in target.elts:
            yield from surely_bound(part)


def _words(node: ast.AST) -> Iterator[str]:
    """The identifiers in strings that are passed to calls."""
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and called_name(call) not in _SHOWING:
            for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                    yield from _IDENTIFIER.findall(argument.value)


class Flow:
    """`after[statement]` may be read once it has ended, and `ways[statement]` if it is left."""

    def __init__(self, body: Sequence[ast.stmt], variables: Sequence[str]) -> None:
        self.variables = list(variables)
        self._bits = {name: 1 << k for k, name in enumerate(variables)}
        self.after: dict[ast.stmt, int] = {}
        self.ways: dict[ast.stmt, Ways] = {}
        self._reads: dict[ast.AST, int] = {}
        self._exposed: dict[ast.stmt, int] = {}
        self._deletions = deleted_names(*body)
        self._recording = True
        self._block(body, 0, Ways())
        self._recording = False

    def mask(self, names: Iterable[str]) -> int:
        return sum(self._bits.get(name, 0) for name in set(names))

    def names(self, mask: int) -> list[str]:
        found = []
        while mask:
            found.append(self.variables[(mask & -mask).bit_length() - 1])
            mask &= mask - 1
        return found

    def needs(self, statements: Sequence[ast.stmt]) -> int:
        """What these statements may read before they assign it."""
        return self._block(statements, 0, Ways())

    def _read(self, *nodes: ast.AST | None) -> int:
        mask = 0
        for node in filter(None, nodes):
            if node not in self._reads:
                self._reads[node] = self.mask([*names_read(node), *_words(node)])
            mask |= self._reads[node]
        return mask

    def _killed(self, targets: Iterable[ast.expr]) -> int:
        return self.mask(name for target in targets for name in surely_bound(target))

    def _block(self, body: Sequence[ast.stmt], live: int, ways: Ways) -> int:
        bound, before = 0, []
        for node in body:
            before.append(bound)
            bound |= self._killed(node.targets) if isinstance(node, ast.Assign) else 0
        for node, bound in zip(reversed(body), reversed(before), strict=True):
            if self._recording:
                self.after[node], self.ways[node] = live, ways
            live = self._statement(node, live, ways, bound) | ways.raised
        return live

    def _statement(self, node: ast.stmt, live: int, ways: Ways, bound: int) -> int:
        match node:
            case ast.Break() | ast.Continue() | ast.Return():
                return ways.by(type(node)) | self._read(node)
            case ast.Raise():
                return self._read(node)
            case ast.Assign():
                return live & ~self._killed(node.targets) | self._read(node)
            case ast.AnnAssign(value=ast.expr()):
                return live & ~self._killed([node.target]) | self._read(node)
            case ast.Delete(targets=targets) if all(isinstance(t, ast.Name) for t in targets):
                # Deleting what is surely bound does not need its value.
                once = (name for name in deleted_names(node) if self._deletions.count(name) == 1)
                return live | self._read(node) & ~(bound & self.mask(once))
            case ast.If():
                arms = self._block(node.body, live, ways) | self._block(node.orelse, live, ways)
                return arms | self._read(node.test)
            case ast.For() | ast.While():
                return self._loop(node, live, ways)
            case ast.With():
                # A context manager may swallow an exception.
                inner = ways if is_errstate(node) else ways._replace(raised=ways.raised | live)
                return self._block(node.body, live, inner) | self._read(*node.items)
            case ast.Try() | ast.TryStar():
                return self._try(node, live, ways)
            case ast.Match():
                found = live | self._read(node.subject)
                for case in node.cases:
                    found |= self._block(case.body, live, ways)
                    found |= self._read(case.pattern, case.guard)
                return found
        return live | self._read(node)

    def _exposed_in(self, node: ast.stmt, body: Sequence[ast.stmt]) -> int:
        if node not in self._exposed:
            recording, self._recording = self._recording, False
            self._exposed[node] = self.needs(body)
            self._recording = recording
        return self._exposed[node]

    def _loop(self, node: ast.For | ast.While, live: int, ways: Ways) -> int:
        # What any way out needs is taken to be live on every trip, so one pass is enough.
        again = self._exposed_in(node, node.body)
        if isinstance(node, ast.For):
            again = again & ~self._killed([node.target]) | self._read(node.target)
        else:
            again |= self._read(node.test)
        again |= self._block(node.orelse, live, ways) | ways.raised | ways.returned
        again |= live if node.orelse else 0
        if self._recording:
            self._block(node.body, again, ways._replace(broken=live, continued=again))
        return again | self._read(node.iter) if isinstance(node, ast.For) else again

    def _try(self, node: Any, live: int, ways: Ways) -> int:
        if node.finalbody:
            last = self._exposed_in(node, node.finalbody)
            anywhere = live | ways.broken | ways.continued | ways.raised | ways.returned
            if self._recording:
                self._block(node.finalbody, anywhere, ways)
            live, ways = live | last, Ways(*(mask | last for mask in ways))
        caught = ways.raised
        for handler in node.handlers:
            # With `except*`, one handler may follow another.
            later = self._read(*node.handlers) if isinstance(node, ast.TryStar) else 0
            inner = ways._replace(raised=ways.raised | later)
            caught |= self._block(handler.body, live | later, inner) | self._read(handler.type)
        ending = self._block(node.orelse, live, ways)
        return self._block(node.body, ending, ways._replace(raised=caught))
