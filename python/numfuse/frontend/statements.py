"""Traces the statements of one activation of a function."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import GeneratorType, ModuleType
from typing import Any

from numfuse.frontend import containers, iteration, library, loops, objects, operators, regions
from numfuse.frontend.changes import Handler
from numfuse.frontend.errors import LimitReached, Problem, Reported
from numfuse.frontend.expressions import Expressions, operator_of
from numfuse.frontend.forms import Slots
from numfuse.frontend.machine import Machine
from numfuse.frontend.outside import is_library
from numfuse.frontend.raising import trace_raise
from numfuse.frontend.regions import NEXT, Tree, leaves, renamed
from numfuse.frontend.rolling import Loop
from numfuse.frontend.syntax import Function, Names, analyse, assigned, counters, counting_test
from numfuse.frontend.values import UNBOUND, Cell, Lost, Outside, Run, Scope, Stream, type_of
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Location, Type, now
from numfuse.ops.array import Array
from numfuse.ops.python_ints import within
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.tracing import Unsupported

MAX_DEPTH = 32  # Of nested calls.
# What compiled code raises when it ends or when it polls, and not at the line that is the cause.
_UNTIMELY = (RuntimeWarning, MemoryError, KeyboardInterrupt)
_ADVICE = {
    ast.Match: "`match` does not compile; use `if`",
    ast.ClassDef: "defining a class does not compile; move it outside the function",
}


def run_function(
    m: Machine, node: Function, arguments: dict[str, Any], function: Outside, parent: Scope | None
) -> Any:
    """Inlines a call, and gives its result."""
    callers = m.builder.location
    m.budget.allow_for(node)

    def run(consumer: Callable[[Any], Tree] | None) -> tuple[Tree, Cell]:
        if m.depth >= MAX_DEPTH:
            raise LimitReached(
                f"calls are nested over {MAX_DEPTH} deep; turn recursion into a loop"
            )
        frame = _Frame(m, node, Scope({}, parent, function), callers, consumer)
        m.depth += 1
        try:
            return frame.run(arguments), frame.result
        finally:
            m.depth -= 1

    if analyse(node).is_generator:
        return iteration.iterator(m, Stream(lambda body: run(body)[0]), GeneratorType)
    with m.budget.inlining(node):
        tree, result = run(None)
    m.builder.location = callers
    m.settle(tree)
    return m.state.pop(result)


class _Frame(Expressions):
    def __init__(
        self,
        m: Machine,
        node: Function,
        scope: Scope,
        callers: Location,
        consumer: Callable[[Any], Tree] | None,
    ) -> None:
        self.facts = analyse(node)
        super().__init__(m, scope, self.facts.name, callers)
        scope.cells = {name: Cell(name) for name in self.facts.variables}
        scope.global_names = self.facts.globals
        self.private = [c for name, c in scope.cells.items() if name not in self.facts.captured]
        self.consumer = consumer  # What a generator yields to.
        self.result = Cell()  # Also the kind of the leaves that return.
        self.loops: list[tuple[ast.stmt, Hashable]] = []

    def run(self, arguments: dict[str, Any]) -> Tree:
        for name, cell in self.scope.cells.items():
            self.m.state[cell] = arguments.get(name, UNBOUND)
        tree = self.m.then(self.block(self.facts.body), lambda: self._leave(None))
        return renamed(tree, self.result)

    def _leave(self, value: Any) -> Tree:
        self.prune(self.m.here(), frozenset())
        if self.consumer is None:
            self.m.state[self.result] = value
        return self.m.here(self.result)

    def prune(self, tree: Tree, live: Names, kind: Hashable = NEXT) -> Tree:
        """Forgets the variables that will not be read, so that they are not merged or carried."""
        dead = [cell for cell in self.private if cell.name not in live]
        for leaf in leaves(tree):
            for cell in dead if leaf.kind == kind else ():
                leaf.state.pop(cell, None)
        return tree

    def block(self, body: Sequence[ast.stmt]) -> Tree:
        tree: Tree = self.m.here()
        for node in body:
            tree = self.m.then(tree, lambda: self.statement(node))  # noqa: B023
        return tree

    def statement(self, node: ast.stmt) -> Tree:
        m = self.m
        self.at(node)
        m.budget.spend()
        m.patience -= bool(m.problems)
        if m.problems and m.patience < 0:
            return self._leave(Lost())
        block, state = m.builder.current, m.state
        method = getattr(self, f"_{type(node).__name__.lower()}_statement", None)
        try:
            if method is None:
                advice = _ADVICE.get(type(node))
                raise Unsupported(
                    advice or f"this statement ({type(node).__name__}) does not compile"
                )
            tree: Tree = method(node) or m.here()
        except (Unsupported, Reported) as error:
            if isinstance(error, Unsupported):
                m.problems.append(Problem(m.builder.location, str(error)))
            m.builder.current, m.state = block, state
            tree = self._recover(node)
        return self.prune(tree, self.facts.after.get(node, frozenset(self.scope.cells)))

    def _recover(self, node: ast.stmt) -> Tree:
        """Goes on after a statement that failed, to find the problems in the rest."""
        m, start = self.m, self.m.here()
        self._lose(assigned(node))
        if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try):
            self.loops.append((node, node))
            handlers = [handler.body for handler in getattr(node, "handlers", [])]
            endings = (getattr(node, name, []) for name in ("orelse", "finalbody"))
            self._lose(filter(None, (h.name for h in getattr(node, "handlers", []))))
            for body in (node.body, *handlers, *endings):
                m.builder.current, m.state = m.builder.block(), dict(m.state)
                self.block(body)
                m.enter(start)
            self.loops.pop()
        if isinstance(node, ast.Return):
            return self._leave(Lost())
        return start

    def _lose(self, names: Iterable[str]) -> None:
        for name in names:
            if cell := self.cell(name):
                self.m.state[cell] = Lost()

    # Simple statements.

    def _expr_statement(self, node: ast.Expr) -> Tree | None:
        if not isinstance(node.value, ast.Yield | ast.YieldFrom):
            self.value(node.value)
            return None
        assert self.consumer is not None
        value = self.value(node.value.value) if node.value.value else None
        if isinstance(node.value, ast.Yield):
            return self.consumer(value)
        return iteration.each(self.m, iteration.source_of(self.m, value), self.consumer, node)

    def _pass_statement(self, node: ast.stmt) -> None:
        pass

    _global_statement = _nonlocal_statement = _pass_statement

    def _assign_statement(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.at(target)
            self.assign(target, value)

    def _annassign_statement(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value))

    def _augassign_statement(self, node: ast.AugAssign) -> None:
        m, target = self.m, node.target

        def updated(old: Any) -> Any:
            operand = self.value(node.value)
            self.at(node)
            return operators.binary(m, operator_of(node.op, "i"), old, operand)

        if isinstance(target, ast.Name):
            self.bind(target.id, updated(self.value(target)))
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value), self.value(target.slice)
            old = containers.get_item(m, owner, key)
            containers.set_item(m, owner, key, updated(old))
        else:
            owner = self.value(target.value)
            old = library.attribute(m, owner, target.attr)
            new = updated(old)
            if new is not old or not objects.keeps_attribute(owner, target.attr):
                objects.set_attribute(m, owner, target.attr, new)

    def _delete_statement(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.value(target)
                self.bind(target.id, UNBOUND)
            elif isinstance(target, ast.Subscript):
                containers.delete_item(self.m, self.value(target.value), self.value(target.slice))
            else:
                raise Unsupported("`del` compiles only for variables and items")

    def _functiondef_statement(self, node: ast.FunctionDef) -> None:
        decorators = [self.value(decorator) for decorator in node.decorator_list]
        function: Any = self._lambda(node)
        for decorator in reversed(decorators):
            function = self.m.call(decorator, [function], {})
        self.bind(node.name, function)

    def _import_statement(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = node.module if isinstance(node, ast.ImportFrom) else alias.name
            if not name or vars(node).get("level"):
                raise Unsupported(f"importing {name} does not compile; import it at the top")
            if name not in sys.modules:
                raise Unsupported(f"{name} has not been imported yet; import it at the top")
            if isinstance(node, ast.ImportFrom):
                value = objects.attribute(self.m, self._module(name), alias.name)
            else:
                self._module(name)
                value = self._module(name if alias.asname else name.partition(".")[0])
            self.bind(alias.asname or alias.name.partition(".")[0], value)

    _importfrom_statement = _import_statement

    def _module(self, name: str) -> Any:
        reader = self.m.reader
        if not isinstance(sys.modules.get(name), ModuleType):
            raise Unsupported(f"importing {name} does not compile; import it at the top")
        if is_library(name):
            return sys.modules[name]
        return reader.value(reader.item(reader.constant(sys.modules), name))

    # Control.

    def _return_statement(self, node: ast.Return) -> Tree:
        value = self.value(node.value) if node.value else None
        self.at(node)
        self.m.last_return = self.m.builder.location
        return self._leave(value)

    def _raise_statement(self, node: ast.Raise) -> Tree:
        if not node.exc or node.cause:
            raise Unsupported("this form of `raise` does not compile")
        call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
        return trace_raise(self, node, self.value(call.func), [*call.args, *call.keywords])

    def _assert_statement(self, node: ast.Assert) -> Tree | None:
        if sys.flags.optimize:
            return None
        message = [node.msg] if node.msg else []
        fail = lambda: trace_raise(self, node, AssertionError, message)  # noqa: E731
        return self.m.fork(self.condition(node.test), self.m.here, fail)

    def _if_statement(self, node: ast.If) -> Tree:
        arms = (lambda: self.block(node.body)), (lambda: self.block(node.orelse))
        return self.m.fork(self.condition(node.test), *arms)

    def _break_statement(self, node: ast.Break) -> Tree:
        loop, token = self.loops[-1]
        return self.prune(
            self.m.here((token, ast.Break)), self.facts.after[loop], (token, ast.Break)
        )

    def _continue_statement(self, node: ast.Continue) -> Tree:
        return self.m.here((self.loops[-1][1], ast.Continue))

    def _trip(self, node: ast.For | ast.While, token: Hashable) -> Tree:
        self.loops.append((node, token))
        try:
            tree = renamed(self.block(node.body), (token, ast.Continue))
        finally:
            self.loops.pop()
        return self.prune(tree, self.facts.again[node])

    def _counters(self, node: ast.For | ast.While) -> dict[Cell, frozenset[int | None]]:
        steps = counters(node)
        return {cell: steps[cell.name] for cell in self.private if cell.name in steps}

    def _after_loop(self, node: ast.For | ast.While, tree: Tree, token: Hashable) -> Tree:
        if node.orelse:
            tree = self.m.then(tree, lambda: self.block(node.orelse))
        return renamed(tree, (token, ast.Break))

    def _for_statement(self, node: ast.For) -> Tree:
        m, token = self.m, object()
        self.note_loop()
        source = iteration.source_of(m, self.value(node.iter))
        if not isinstance(source, Stream):  # A generator may still read the variables.
            self.prune(m.here(), self.facts.again[node])

        def trip(item: Any) -> Tree:
            self.at(node)
            self.assign(node.target, item)
            return self._trip(node, token)

        self.at(node)
        tree = iteration.each(m, source, trip, node, self._counters(node))
        return self._after_loop(node, tree, token)

    def _trips(self, node: ast.While) -> Index | None:
        """How often a `while` loop runs, if it is a `for` over a range in disguise."""
        if not (found := counting_test(node)):
            return None
        name, end, inclusive = found
        variables = [n for n in ast.walk(end) if isinstance(n, ast.Name)]
        for variable in (ast.copy_location(ast.Name(name), node), *variables):
            cell, value = self.cell(variable.id), self.value(variable)
            steady = cell is None or cell in self.private
            if not (steady and (value is len or type_of(value) is int or isinstance(value, Array))):
                return None
        first, last = (self.value(e) for e in (ast.copy_location(ast.Name(name), node), end))
        if type_of(first) is not int or type_of(last) is not int:
            return None
        span = to_index(last) - to_index(first) + inclusive
        return algebra.maximum(span, 0) if within(span) else None

    def _while_statement(self, node: ast.While) -> Tree:
        m, token = self.m, object()
        self.note_loop()
        if (count := self._trips(node)) is not None:
            self.prune(m.here(), self.facts.again[node])
            run, steps = Run(count, from_index, True), self._counters(node)
            tree = iteration.each(m, run, lambda i: self._trip(node, token), node, steps)
            return self._after_loop(node, tree, token)
        done = (token, ast.While) if node.orelse else (token, ast.Break)
        ending = self.facts.before[node.orelse[0]] if node.orelse else self.facts.after[node]

        def test() -> Tree:
            tree = m.fork(self.condition(node.test), m.here, lambda: m.here(done))
            return self.prune(self.prune(tree, ending, done), self.facts.before[node.body[0]])

        loop = Loop(lambda i: m.then(self._trip(node, token), test), node, self._counters(node))
        tree = m.then(test(), lambda: loops.repeat_until_exit(m, loop))
        return self._after_loop(node, renamed(tree, (token, ast.While)), token)

    def _try_statement(self, node: ast.Try) -> Tree:
        """Handlers are not traced: an error that would reach one restarts the call."""
        b, handlers = self.m.builder, []
        for clause in node.handlers:
            classes = self.value(clause.type) if clause.type else BaseException
            self.at(node)
            known = all(
                isinstance(c, type) for c in (classes if type(classes) is tuple else [classes])
            )
            if not known or any(issubclass(cls, classes) for cls in _UNTIMELY):
                raise Unsupported("this `try` does not compile; name the errors that it catches")
            handlers.append(
                Handler(classes, not isinstance(clause.body[-1], ast.Raise), b.location)
            )
        if node.finalbody:
            raise Unsupported("`try` with `finally` does not compile; move it outside the function")
        outer = b.handlers
        b.handlers += tuple(handlers)
        try:
            tree = self.block(node.body)
        finally:
            b.handlers = outer
        return self.m.then(tree, lambda: self.block(node.orelse)) if node.orelse else tree

    def _with_statement(self, node: ast.With) -> Tree:
        m, b = self.m, self.m.builder
        managers = [self.value(item.context_expr) for item in node.items]
        if not all(isinstance(manager, library.ErrorState) for manager in managers):
            raise Unsupported("`with` compiles only for np.errstate")
        ignored = 0
        for item, manager in zip(node.items, managers, strict=True):
            ignored |= manager.ignored
            if item.optional_vars:
                self.assign(item.optional_vars, None)
        parent, before, time = b.current, m.state, now()
        b.current = body = b.errstate_block()
        m.state = dict(before)

        def leave(slots: Slots, types: list[Type]) -> Slots:
            b.current = parent
            return regions.close_errstate(ignored, body, time, slots, types)

        return m.cross(self.block(node.body), time, before, NEXT, leave)
