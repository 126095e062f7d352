"""Generates a driver: the user's own code, with a look at each site on the way.

    def f(a, b):
        sites = <the table>; stack = []; cells = (lambda: (a, b, x)).__closure__
        done = sites.s1(cells, stack) if sites.s1 else 0
        if not done:
            x = a * b
        if done < 2:
            print(stack.pop() if sites.s3 and sites.s3(cells, stack) else x * x + 1)

The variables become cells, which a site reads and assigns. It gives the number of the last site
that it has done the work of, or 0, or a code from `trees.EXITS`. A script's variables are its
globals, so there the table holds the driver's own.

A driver cannot be replaced while it runs, so a block in a loop is written twice. The copy without
its sites runs once none of them has anything to do.
"""

from __future__ import annotations
import __future__

import ast
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any, TypeGuard

from numfuse.frontend.source import inner_codes
from numfuse.frontend.syntax import called_name
from numfuse.jit.clustering import tracebacks, trees
from numfuse.jit.clustering.splitting import is_temporary
from numfuse.jit.clustering.structure import Block, Site, Structure

_PLACEHOLDER = "<the sites of this driver>"
_HIDDEN = {name: f"<{name}>" for name in ("sites", "cells", "stack", "done")}
_NAME = "<driver>"
# Blocks inside one another that are written twice. Each adds a copy of all that it holds.
_MAX_COPIES = 4


class Table:
    """`sN` is what site N does now, or None. `leave`, unless None, is called as a call ends.

    `bN` holds the sites that are not idle, of the block that starts with site N.
    """

    leave: Any = None
    # If set, the driver is the user's function, whose code anyone may give other globals.
    namespace: dict[str, Any] | None = None
    repair = staticmethod(tracebacks.repair)

    def __init__(self, code: CodeType | None = None) -> None:
        self._order = (*code.co_varnames, *code.co_cellvars, *code.co_freevars) if code else ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Inert, ()

    def hook(self, site: Site) -> Any:
        return getattr(self, f"s{site.number}")

    def set_hook(self, site: Site, hook: Callable[..., Any] | None, is_idle: bool = False) -> None:
        setattr(self, f"s{site.number}", hook)
        name = f"b{site.block.sites[0].number}"
        if not hasattr(self, name):
            setattr(self, name, set())
        busy = getattr(self, name)
        (busy.add if hook and not is_idle else busy.discard)(site.number)

    def inert(self) -> Table:
        return _Inert()

    def retire(self) -> None:
        """Lets go of a script's variables, which the collector cannot reach through its code."""
        self.__class__ = _Inert
        self.__dict__ = {"table": self}

    def visible(self, variables: dict[str, Any]) -> dict[str, Any]:
        """What `locals()` would have given in the original function."""
        names = (name for name in (*self._order, *variables) if name in variables)
        return {name: variables[name] for name in names if not is_temporary(name)}


class _Inert(Table):
    """Stands in where a driver has been pickled or copied: all of its code runs as written."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)

    def __call__(self) -> Table:
        return self


class _Handle(weakref.ref[Table]):
    """A constant of the driver. The collector cannot see into code, so it must not be strong."""

    gone = _Inert()  # For a `__del__` that runs as Python exits, after the table has been freed.

    def __reduce__(self) -> tuple[Any, ...]:
        return _Inert, ()


def build(structure: Structure, table: Table, present: Collection[Site], cells: bool) -> CodeType:
    """A driver with these sites. Without `cells` it is cheaper, and its sites are given None."""
    scope, writer = structure.scope, _Writer(structure, present)
    code, line = scope.code, scope.code.co_firstlineno
    flags = code.co_flags & __future__.annotations.compiler_flag
    if scope.is_script:
        vars(table).update(table=table, cells=scope.namespace, stack=[], done=0)
        made = trees.compiled(writer.block(scope.body), code.co_filename, flags)
        return _finished(made, code, table)
    lines = [
        f"sites = {_PLACEHOLDER!r}() or {_PLACEHOLDER!r}.gone",
        "done = 0",
        "cells = stack = None",
    ]
    if table.namespace is not None:
        lines.append("if (lambda own: 0).__globals__ is not sites.namespace: sites = sites.inert()")
    if cells:
        lines[2] = "stack = []; cells = (lambda own: variables).__closure__ or ()"
    lines += [
        "try: pass",
        "except: sites.repair(); raise",
        "finally:",
        " if sites.leave: sites.leave()",
    ]
    frame = writer.template("\n".join(lines), line)
    has_doc = isinstance(scope.node, ast.FunctionDef) and ast.get_docstring(scope.node) is not None
    frame[-1].body = writer.block(scope.body[has_doc:]) or frame[-1].body
    node = trees.function(_NAME, [], [*scope.body[:has_doc], *frame], line)
    node.args = _bare(scope.node.args)
    made = _enclosed(node, code, flags)
    assert made.co_freevars == code.co_freevars, "the driver needs other free variables"
    made = made.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    return _finished(made, code, _Handle(table))


def _enclosed(node: ast.FunctionDef, like: CodeType, flags: int) -> CodeType:
    """Compiles a function with the free variables of `like`, in the class that that is in."""
    free, parts = like.co_freevars, like.co_qualname.split(".")
    pairs = zip(parts, parts[1:], strict=False)
    classes = [name for name, following in pairs if "<" not in name and following != "<locals>"]
    inner: Any = node
    if classes:  # For the spelling of private names.
        inner = trees.placed(ast.parse("class C: pass").body[0], node.lineno)
        inner.name, inner.body = classes[-1], [node]
    outer = trees.function("<outer>", list(free), [inner], node.lineno)
    if classes and classes[-1] not in free:
        outer.body.insert(0, ast.Global([classes[-1]]))
    module = trees.compiled([outer], like.co_filename, flags)
    return next(code for code in inner_codes(module) if code.co_name == node.name)


def _bare(arguments: ast.arguments) -> ast.arguments:
    """The parameters, without the defaults and annotations that belong to the function object."""
    bare = trees.mapped(arguments, lambda a: ast.arg(a.arg) if isinstance(a, ast.arg) else a)
    bare.defaults, bare.kw_defaults = [], [None] * len(bare.kwonlyargs)
    return bare


def _finished(made: CodeType, original: CodeType, table: object) -> CodeType:
    """Puts in the table, and the original's own code for nested functions and classes."""
    theirs, ours = _by_place(original), _by_place(made)
    same = {
        id(new): old
        for place, codes in ours.items()
        if len(codes) == len(theirs[place])
        for new, old in zip(codes, theirs[place], strict=True)
    }

    def fix(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return same.get(id(constant)) or filled(constant)
        return table if type(constant) is str and constant == _PLACEHOLDER else constant

    def filled(code: CodeType) -> CodeType:
        return code.replace(co_consts=tuple(map(fix, code.co_consts)))

    return filled(made)


def _by_place(code: CodeType) -> dict[Any, list[CodeType]]:
    found = defaultdict(list)
    for inner in inner_codes(code):
        is_scope = inner.co_name == "<lambda>" or not inner.co_name.startswith("<")
        if is_scope and _PLACEHOLDER not in inner.co_varnames:
            found[inner.co_name, inner.co_firstlineno, inner.co_freevars].append(inner)
    return found


class _Writer:
    def __init__(self, structure: Structure, present: Collection[Site]) -> None:
        self._structure, self._present = structure, present
        self._is_script = structure.scope.is_script
        self._site_counts = Counter(site.block for site in present)
        self._plain: set[Block] = set()  # Being written without their sites.
        self._copies_left = _MAX_COPIES

    def _has(self, site: Site | None) -> TypeGuard[Site]:
        return site is not None and site in self._present and site.block not in self._plain

    def template(self, text: str, line: int) -> Any:
        """Statements in which the driver's own variables go by their plain names."""

        def hide(node: Any) -> Any:
            match node:
                case ast.arg("own"):  # Marks a lambda as the driver's.
                    return ast.arg(_PLACEHOLDER)
                case ast.Name("variables"):
                    names = self._structure.scope.variables
                    return ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load())
            if not isinstance(node, ast.Name) or node.id not in _HIDDEN:
                return trees.mapped(node, hide)
            if not self._is_script:
                return ast.Name(_HIDDEN[node.id], node.ctx)
            table = ast.Attribute(ast.Constant(_PLACEHOLDER), "table", ast.Load())
            return table if node.id == "sites" else ast.Attribute(table.value, node.id, node.ctx)

        return trees.placed(hide(ast.parse(text)), line).body

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        first = self._structure.statements[body[0]] if body else None
        if not first or not self._copies_left or not self._is_worth_a_copy(first.block, body):
            return self._statements(body)
        [choice] = self.template(f"if sites.b{first.number}: pass", body[0].lineno)
        left, self._copies_left = self._copies_left, 0
        choice.body = self._statements(body)
        self._copies_left = left - 1
        self._plain.add(first.block)
        choice.orelse = self._statements(body)
        self._copies_left = left
        self._plain.remove(first.block)
        return [choice]

    def _is_worth_a_copy(self, block: Block, body: list[ast.stmt]) -> bool:
        if not block.repeats or not self._site_counts[block]:
            return False
        unique = (*trees.SCOPES, ast.Global, ast.Nonlocal)
        return not any(isinstance(node, unique) for node in trees.walk(*body))

    def _statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        reach = 0  # The position before which a statement may have been done by an earlier site.
        for node in body:
            site = self._structure.statements[node]
            lines = [self._statement(node)]
            if self._has(site):
                lines = self._with_site(site, lines)
            if site.position < reach:
                [test] = self.template(f"if done < {site.number}: pass", node.lineno)
                test.body, lines = lines, [test]
            reach = max(reach, site.limit if self._has(site) else 0)
            result += lines
        return result

    def _with_site(self, site: Site, original: list[ast.stmt]) -> list[ast.stmt]:
        call = f"sites.s{site.number}"
        text = f"done = {call}(cells, stack) if {call} else 0\nif not done: pass\n"
        for kind, code in trees.EXITS.items():
            leave = "return stack.pop()" if kind is ast.Return else kind.__name__.lower()
            text += f"elif done == {code}: {leave}\n" if kind in site.exits else ""
        lines: list[Any] = self.template(text, site.node.lineno)
        lines[1].body = original
        return lines

    def _statement(self, node: Any) -> Any:
        if isinstance(node, trees.SCOPES):
            return node
        blocks = {
            name: self.block(value)
            for name, value in ast.iter_fields(node)
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt)
        }
        result = trees.mapped(node, self._child)
        vars(result).update(blocks)
        if isinstance(node, ast.ExceptHandler):
            result.body = self.template("sites.repair()", node.lineno) + result.body
        return result

    def _child(self, node: ast.AST) -> Any:
        if isinstance(node, ast.stmt):
            return node
        clause = isinstance(node, ast.excepthandler | ast.match_case)
        return self._statement(node) if clause else self._expression(node)

    def _expression(self, node: Any) -> Any:
        if isinstance(node, ast.Lambda):
            return node
        result = trees.mapped(node, self._expression)
        if self._has(site := self._structure.callees.get(node)):
            result.func = self._wrapped(f"sites.s{site.number}(0)", result.func)
        if self._lists_variables(node):
            result = self._wrapped("sites.visible(0)", result)
        if self._has(site := self._structure.operands.get(node)):
            call = f"sites.s{site.number}"
            text = f"stack.pop() if {call} and {call}(cells, stack) else 0"
            choice = self.template(text, node.lineno)[0].value
            choice.orelse = result
            result = ast.copy_location(choice, node)
        return result

    def _lists_variables(self, node: ast.AST) -> bool:
        if self._is_script or not isinstance(node, ast.Call) or node.args:
            return False
        name = called_name(node)
        return name in ("locals", "vars") and self._structure.scope.resolve(node.func) in (
            locals,
            vars,
        )

    def _wrapped(self, text: str, argument: ast.expr) -> ast.expr:
        call = self.template(text, argument.lineno)[0].value
        call.args = [argument]
        return ast.copy_location(call, argument)
