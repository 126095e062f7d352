"""The sites of a function: the places where a cluster may start, or a helper be entered."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from numfuse.frontend.syntax import COMPREHENSIONS, called_name
from numfuse.jit.clustering import trees
from numfuse.jit.clustering.flow import Flow, bound_names, is_errstate
from numfuse.jit.clustering.scope import Scope

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)
_OPERANDS = (*_OPERATIONS, ast.Call, ast.IfExp, ast.BoolOp, ast.ListComp)
# Calls that do no work that is worth compiling.
_IDLE = frozenset(
    "print len range isinstance issubclass hasattr getattr setattr callable type str repr format "
    "super id enumerate zip iter next open locals vars globals eval exec".split()
)
_CALL_WEIGHT = 2  # In operators. An estimate.


class Kind(enum.Enum):
    STATEMENT = enum.auto()
    OPERAND = enum.auto()
    CALLEE = enum.auto()


@dataclass(eq=False)
class Block:
    """A list of statements. It is `guarded` inside `try` or `with`."""

    parent: Block | None
    guarded: bool
    interruptible: bool  # Whether a handler around it catches Ctrl-C.
    repeats: bool = False  # Whether it lies in a loop.
    sites: list[Site] = field(default_factory=list)  # One for each statement.

    def outwards(self) -> Iterator[Block]:
        block: Block | None = self
        while block:
            yield block
            block = block.parent


@dataclass(eq=False)
class Site:
    """Sites are numbered from 1 in the order of the source; those up to `last` lie inside it."""

    kind: Kind
    node: Any
    number: int
    block: Block
    position: int  # Of its statement in the block.
    last: int = 0
    # For a statement: whether a cluster may start here, the position where it must end, and the
    # ways by which it may be left before that.
    starts: bool = True
    limit: int = 0
    exits: frozenset[type] = frozenset()

    @property
    def is_loop(self) -> bool:
        if self.kind is not Kind.STATEMENT or hasattr(self.node, "body"):
            return isinstance(self.node, trees.LOOPS)
        return any(isinstance(node, ast.comprehension) for node in trees.walk(self.node))


def weight(node: ast.AST) -> int:
    """A rough count of the work written here."""
    total = 0
    for part in trees.walk(node):
        if isinstance(part, ast.Call):
            idle = isinstance(part.func, ast.Name) and part.func.id in _IDLE
            total += 0 if idle else _CALL_WEIGHT
        else:
            total += isinstance(part, (*_OPERATIONS, *trees.LOOPS, ast.comprehension))
    return total


def has_loop(*nodes: ast.AST) -> bool:
    return any(isinstance(node, trees.LOOPS) for node in trees.walk(*nodes))


class Structure:
    """`may_be_helper(callee)` says whether an expression may give a function worth clustering."""

    def __init__(self, scope: Scope, may_be_helper: Callable[[ast.expr], bool]) -> None:
        self.scope, self._may_be_helper = scope, may_be_helper
        self.flow = Flow(scope.body, scope.variables)
        self.sites: list[Site] = []
        self.statements: dict[ast.AST, Site] = {}
        self.operands: dict[ast.AST, Site] = {}
        self.callees: dict[ast.AST, Site] = {}
        self.top = self._block(scope.body, Block(None, False, False))

    @functools.cached_property
    def shared(self) -> int:
        """The variables that are always live. Found late, once the helpers are defined."""
        return self.flow.mask(
            self.scope.variables if self.scope.is_watched() else self.scope.shared
        )

    def between(self, first: Site, last: Site) -> list[Site]:
        """The sites after `first`, to the end of `last`."""
        return self.sites[first.number : last.last]

    def _site(self, kind: Kind, node: ast.AST, block: Block) -> Site:
        number = len(self.sites) + 1
        position = len(block.sites) - (kind is not Kind.STATEMENT)
        self.sites.append(Site(kind, node, number, block, position, number))
        return self.sites[-1]

    def _block(self, body: list[ast.stmt], block: Block) -> Block:
        for node in body:
            site = self.statements[node] = self._site(Kind.STATEMENT, node, block)
            block.sites.append(site)
            if not isinstance(node, (ast.Raise, *trees.SCOPES)):
                self._inside(node, site)
            site.last = len(self.sites)
        limit, work, exits = len(body), 0, frozenset[type]()
        for site in reversed(block.sites):
            own = weight(site.node)
            if self._stays_in_driver(site):
                limit, work, exits = site.position, 0, frozenset()
            else:
                work, exits = work + own, exits | trees.exits_of([site.node])
            assigns = isinstance(site.node, ast.Assign | ast.AnnAssign | ast.FunctionDef)
            site.starts, site.limit, site.exits = bool(work and (own or assigns)), limit, exits
        return block

    def _stays_in_driver(self, site: Site) -> bool:
        node = site.node
        if isinstance(node, ast.Raise | ast.Import | ast.ImportFrom):
            return True
        for part in trees.walk(node):
            if isinstance(part, ast.Global | ast.Nonlocal) or called_name(part) == "super":
                return True
        if self.scope.is_script and isinstance(node, (ast.AnnAssign, *trees.SCOPES)):
            return True  # They add to `__annotations__`, or define what other modules may import.
        # Compiled code that is interrupted cannot say what its variables held.
        seen = self.flow.mask(bound_names(node)) & self.flow.ways[node].raised
        return bool(site.block.interruptible and seen and has_loop(node))

    def _inside(self, node: Any, site: Site) -> None:
        for field_name, value in ast.iter_fields(node):
            if field_name in ("annotation", "pattern") or not value:
                continue
            children = value if isinstance(value, list) else [value]
            if isinstance(children[0], ast.stmt):
                self._block(children, _inner_block(site, node, field_name))
            elif isinstance(children[0], ast.excepthandler | ast.match_case):
                for child in children:
                    self._inside(child, site)
            else:
                for child in children:
                    if isinstance(child, ast.AST):
                        self._expression(child, site.block, not self._is_all_of(node, child))

    def _is_all_of(self, statement: ast.stmt, part: ast.AST) -> bool:
        """Whether the statement compiles whenever this part of it does."""
        if isinstance(statement, ast.Assign):
            names = (getattr(target, "id", None) for target in statement.targets)
            return all(name in self.scope.index for name in names)
        return isinstance(statement, ast.Expr | ast.Return)

    def _expression(self, node: ast.AST, block: Block, wanted: bool, nested: bool = False) -> None:
        if isinstance(node, ast.Lambda):
            return
        site = None
        if wanted and not nested and _is_operand(node):
            site = self.operands[node] = self._site(Kind.OPERAND, node, block)
        if isinstance(node, ast.Call) and self._may_be_helper(node.func):
            self.callees[node] = self._site(Kind.CALLEE, node, block)
        nested = nested or isinstance(node, COMPREHENSIONS)
        for child in ast.iter_child_nodes(node):
            self._expression(child, block, True, nested)
        if site:
            site.last = len(self.sites)


def _is_operand(node: ast.AST) -> bool:
    if not isinstance(node, _OPERANDS) or not isinstance(
        getattr(node, "ctx", ast.Load()), ast.Load
    ):
        return False
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _IDLE:
        return False
    parts = trees.walk(node)
    special = any(isinstance(n, ast.NamedExpr) or called_name(n) == "super" for n in parts)
    return not special and weight(node) >= _CALL_WEIGHT


def _inner_block(site: Site, owner: ast.AST, field_name: str) -> Block:
    outer, node = site.block, site.node
    guarded, interruptible = outer.guarded, outer.interruptible
    if isinstance(node, ast.With):
        guarded |= not is_errstate(node)
    elif isinstance(node, ast.Try | ast.TryStar):
        guarded = True
        if owner is node and field_name == "body":
            interruptible |= not {"KeyboardInterrupt", "BaseException"}.isdisjoint(_caught(node))
    return Block(outer, guarded, interruptible, outer.repeats or isinstance(node, trees.LOOPS))


def _caught(node: ast.Try | ast.TryStar) -> Iterator[str]:
    for handler in node.handlers:
        if handler.type is None:
            yield "BaseException"
        else:
            yield from (n.id for n in ast.walk(handler.type) if isinstance(n, ast.Name))
