"""The variables of a function or a script, and who else can see them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from numfuse.frontend import source
from numfuse.frontend.source import inner_codes
from numfuse.frontend.syntax import SUSPENDING, called_name, names_read, parameters
from numfuse.jit.clustering import trees
from numfuse.jit.clustering.flow import bound_names
from numfuse.jit.clustering.splitting import Splitter

# These read any variable that they like.
_PEEKING = frozenset(
    "eval exec evaluate query locals vars breakpoint set_trace embed interact _getframe "
    "currentframe f_back".split()
)
_PEEKING_AT_GLOBALS = frozenset("globals dir modules __main__ f_globals __globals__".split())
# Builtins that are done with a generator when they return.
_CONSUMING = frozenset("sum min max any all list tuple set dict sorted".split())
# Statements inside one another, each `elif` included. Each level walks all those inside it.
_MAX_DEPTH = 100


def scope_of(
    function: FunctionType, compiles: Callable[[Any], object] = lambda _: False
) -> Scope | None:
    """None if the function has to run as it is. `compiles` knows the library's functions."""
    if function.__code__.co_flags & SUSPENDING:
        return None
    node = source.syntax_of(function)
    if not node or _is_too_deep(node):
        return None
    scope = Scope(function.__code__, node, function.__globals__)
    scope.split(compiles)
    return None if scope.lists_its_variables else scope


def _is_too_deep(node: ast.AST) -> bool:
    level = [node]
    for _ in range(_MAX_DEPTH):
        children = (child for each in level for child in ast.iter_child_nodes(each))
        level = [child for child in children if isinstance(child, ast.stmt)]
    return bool(level)


class Scope:
    """`shared` variables can be read by other code. If it `is_watched`, any variable can."""

    def __init__(self, code: CodeType, node: Any, namespace: dict[str, Any]) -> None:
        self.code, self.namespace = code, namespace
        self.is_script = isinstance(node, ast.Module)
        self.node = node = trees.cloned(node, code.co_firstlineno)
        self.body: list[ast.stmt] = node.body
        if isinstance(node, ast.Lambda):
            self.body = [ast.copy_location(ast.Return(node.body), node.body)]
        nodes = list(trees.walk(*self.body))
        bound = bound_names(*self.body)
        if self.is_script:
            # An unbound global may still be found among the builtins.
            self.variables = sorted(set(bound) - {"*"} - vars(builtins).keys())
        else:
            own = {*code.co_varnames, *code.co_cellvars} & {*parameters(node.args), *bound}
            declared = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
            self.variables = sorted(own - declared | set(code.co_freevars) - {"__class__"})
        self.index = {name: k for k, name in enumerate(self.variables)}  # Among the cells.
        self.shared = {*code.co_freevars, *_captured(nodes)}

    def split(self, compiles: Callable[[Any], object]) -> None:
        """Not for a script, where a temporary would be one more global."""
        nodes = trees.walk(*self.body)
        rebound = {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
        splitter = Splitter(self.index.keys() - self.shared - rebound, self.resolve, compiles)
        self.body = trees.mapped(ast.Module(self.body, []), splitter.split).body
        self.variables = sorted([*self.variables, *splitter.temporaries])
        self.index = {name: k for k, name in enumerate(self.variables)}

    def values(self, cells: Any) -> Mapping[str, Any]:
        """The bound variables, given what the driver passes to its sites."""
        return self.namespace if self.is_script else _Values(self, cells)

    def is_watched(self) -> bool:
        words = set(self.code.co_names)
        if self.is_script:
            words.update(*(inner.co_names for inner in inner_codes(self.code)))
            return not words.isdisjoint(_PEEKING | _PEEKING_AT_GLOBALS)
        helpers = (self.namespace.get(name) for name in words)
        return not words.isdisjoint(_PEEKING) or any(
            type(helper) is FunctionType and "f_locals" in helper.__code__.co_names
            for helper in helpers
        )

    @property
    def lists_its_variables(self) -> bool:
        """Whether it would notice the variables that a driver adds."""
        calls = (n for n in trees.walk(*self.body) if isinstance(n, ast.Call) and not n.args)
        return not self.is_script and (
            "f_locals" in self.code.co_names or any(called_name(n) == "dir" for n in calls)
        )

    def resolve(self, node: ast.expr) -> Any:
        """The global that a name, or a name in a module, stands for now. Else None."""
        if isinstance(node, ast.Name) and (self.is_script or node.id not in self.index):
            return self.namespace.get(node.id, getattr(builtins, node.id, None))
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            return vars(owner).get(node.attr) if type(owner) is ModuleType else None
        return None


class _Values(Mapping[str, Any]):
    """The bound variables of a running function."""

    def __init__(self, scope: Scope, cells: tuple[CellType, ...]) -> None:
        self._index, self._cells = scope.index, cells

    def __getitem__(self, name: str) -> Any:
        try:
            return self._cells[self._index[name]].cell_contents
        except ValueError:
            raise KeyError(name) from None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._index if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _captured(nodes: list[ast.AST]) -> Iterator[str]:
    calls = (n for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name))
    consumed = {n.args[0] for n in calls if len(n.args) == 1 and called_name(n) in _CONSUMING}
    for node in nodes:
        if isinstance(node, (*trees.SCOPES, ast.GeneratorExp)) and node not in consumed:
            yield from names_read(node)
            for inner in ast.walk(node):
                if isinstance(inner, ast.Nonlocal | ast.Global):
                    yield from inner.names
                elif isinstance(inner, ast.ClassDef | ast.AsyncFunctionDef):
                    yield from (n.id for n in ast.walk(inner) if isinstance(n, ast.Name))
