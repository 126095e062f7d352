"""Makes a run of statements, or an operand, into a function of the variables that it reads."""

from __future__ import annotations

import ast
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from numfuse import frontend
from numfuse.frontend import History, Trace, source
from numfuse.frontend.source import inner_codes
from numfuse.frontend.syntax import names_read, peek
from numfuse.frontend.values import UNBOUND
from numfuse.hlo.ir import Frame, Op, Value
from numfuse.jit.clustering import limits, prints, trees
from numfuse.jit.clustering.flow import bound_names, deleted_names
from numfuse.jit.clustering.structure import Kind, Site, Structure, has_loop
from numfuse.passes.rewriter import Rewriter

NO_LINE = 0  # Where a problem lies if it is about handing the variables back.


def _not_compiled() -> None:
    """What a cluster's dispatcher falls back to: the driver then runs the original lines."""


def _nonlocals(statements: Sequence[ast.stmt]) -> set[str]:
    """The variables that the functions which these statements define may assign."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    declared = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    return declared & names_read(*statements)


class Outline:
    """The statements from `site` to just before the position `end`, or the operand at `site`.

    Its function gives `(code, value, *outputs[code])`. The code is as the driver expects it, and
    the value is that of the operand or of a `return`. An output may be `UNBOUND`. `appended` are
    lists that it only appends to: for each it gives a new list of the items. If `printing`, the
    values for each of the `prints` come last, or `UNBOUND` for one that was not reached.
    """

    def __init__(
        self,
        structure: Structure,
        site: Site,
        end: int,
        values: Mapping[str, Any],
        printing: bool = False,
    ) -> None:
        self.structure, self.site, self.end = structure, site, end
        self.scope, flow = structure.scope, structure.flow
        self.is_operand = site.kind is Kind.OPERAND
        self.last = site if self.is_operand else site.block.sites[end - 1]
        self.statements: list[ast.stmt] = (
            [ast.copy_location(ast.Return(site.node), site.node)]
            if self.is_operand
            else [each.node for each in site.block.sites[site.position : end]]
        )
        self.lines = range(site.node.lineno, self.last.node.end_lineno + 1)
        self.has_loop = has_loop(*self.statements)
        bound = bound_names(*self.statements)
        self._by_closures = flow.mask(_nonlocals(self.statements))
        self._assigned = flow.mask(bound) | self._by_closures
        self._globals = sorted(set(bound) - set(flow.names(self._assigned)))
        self.assigned = flow.names(self._assigned)
        self.deleted = flow.names(flow.mask(deleted_names(*self.statements)))
        self.appended = [n for n in self._only_appended_to() if type(values.get(n)) is list]
        needed = flow.needs(self.statements) | flow.mask(self.deleted)
        if self.scope.is_script:  # The rest can be read as the globals that they are.
            needed &= self._assigned
        self.inputs = flow.names(needed & ~flow.mask(self.appended))
        self.outputs = {
            code: flow.names(self._assigned & (live | structure.shared))
            for code, live in self._ways_out()
        }
        found = (prints.parse(self.scope, node) for node in self.statements if printing)
        self.prints = {f"printed {k}": each for k, each in enumerate(filter(None, found))}
        self.is_seen_after_error = self._is_seen_after_error(values)
        self.function = self._function()

    @property
    def place(self) -> str:
        code, first, last = self.scope.code, self.lines[0], self.lines[-1]
        return f"{code.co_filename}:{first}{f'-{last}' * (last > first)}, in {code.co_name}"

    def arguments(self, values: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(values.get(name, UNBOUND) for name in self.inputs)

    def _only_appended_to(self) -> list[str]:
        nodes = [node for statement in self.statements for node in ast.walk(statement)]
        uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
        appends = Counter[str]()
        for node in nodes:
            match node:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [_], [])):
                    appends[name] += 1
        names = (name for name in appends if appends[name] == uses[name])
        return self.structure.flow.names(self.structure.flow.mask(names) & ~self._assigned)

    def _ways_out(self) -> Iterator[tuple[int, int]]:
        if self.is_operand:
            yield trees.EXITS[ast.Return], 0
            return
        flow = self.structure.flow
        ways = flow.ways[self.site.node]
        yield self.last.last, flow.after[self.last.node] | ways.raised
        for kind in trees.exits_of(self.statements):
            yield trees.EXITS[kind], ways.by(kind) | ways.raised

    def _is_seen_after_error(self, values: Mapping[str, Any]) -> bool:
        """Whether an error must undo the cluster, so that the driver can get as far by itself."""
        if self.is_operand:
            return False
        seen = self.structure.flow.ways[self.site.node].raised
        if self.scope.is_script:
            if not all(name in values for name in self.inputs):
                return True  # For a global, the error is NameError.
        else:
            seen |= self.structure.shared
        return bool(self.appended or self._assigned_early() & seen)

    def _assigned_early(self) -> int:
        """The variables that are assigned with work still to come."""
        *others, last = self.statements
        if isinstance(last, ast.Assign | ast.AugAssign):
            targets = last.targets if isinstance(last, ast.Assign) else [last.target]
            if all(isinstance(target, ast.Name) for target in targets):
                return (
                    self.structure.flow.mask(bound_names(*others, last.value)) | self._by_closures
                )
        return self._assigned

    def _function(self) -> FunctionType:
        code = self.scope.code

        def leave(number: int, value: ast.expr | None, line: int) -> list[ast.stmt]:
            names = (*self.outputs[number], *self.appended, *self.prints)
            items = [ast.Constant(number), ast.Constant(None), *map(peek, names)]
            result: Any = trees.placed(ast.Return(ast.Tuple(items, ast.Load())), line)
            if value:
                result.value.elts[1] = value
            return [result]

        def replace(node: Any) -> list[ast.stmt]:
            value = getattr(node, "value", None)
            return leave(trees.EXITS[type(node)], value, node.lineno if value else NO_LINE)

        start = [f"global {name}" for name in self._globals if name.isidentifier()]
        start += [f"{name} = []" for name in self.appended]
        body = trees.placed(ast.parse("\n".join(start)), self.lines[0]).body
        gathered = {each.node: each.gathered(name) for name, each in self.prints.items()}
        body += trees.with_exits([gathered.get(node, node) for node in self.statements], replace)
        body += [] if isinstance(body[-1], ast.Return) else leave(self.last.last, None, NO_LINE)
        stub = _not_compiled.__code__.replace(
            co_argcount=len(self.inputs),
            co_nlocals=len(self.inputs),
            co_varnames=tuple(self.inputs),
            co_filename=code.co_filename,
            co_name=code.co_name,
            co_qualname=code.co_qualname,
            co_firstlineno=self.lines[0],
        )
        source.declare(stub, trees.function(code.co_name, self.inputs, body, self.lines[0]))
        return FunctionType(stub, self.scope.namespace)

    def syntax(self) -> ast.stmt:
        """The function as it is traced, in plain Python."""
        declared: Any = source.syntax_of(self.function)
        node: ast.stmt = prints.unchecked(declared)
        return node

    def in_python(self) -> FunctionType:
        """To be timed on copies of its arguments."""
        module = trees.compiled([self.syntax()], self.scope.code.co_filename)
        return FunctionType(next(inner_codes(module)), self.scope.namespace)

    def trace(self, args: Sequence[Any], history: History, share: float) -> Trace:
        """Raises UncompilableError unless it may be compiled for these arguments."""
        trace = frontend.trace(self.function, args, {}, history, patience=0, share=share)
        nowhere = (Frame(self.scope.code.co_filename, NO_LINE, self.scope.code.co_name),)
        if trace.changes and (self.prints or self.appended):
            clash = "this changes an object from outside, beside a `print` or an `append`"
            raise limits.refusal(trace, clash, trace.changes[0])
        if reason := self._hazard(trace.steps):
            raise limits.refusal(trace, reason, nowhere)
        limits.check_flags(trace)
        for first in list(self.prints.values())[:1]:
            if op := prints.cannot_wait_for(trace.module, first.node.lineno):
                raise limits.refusal(trace, "a print must come before this", op.location or nowhere)
        if not self.is_seen_after_error and not self.prints:
            return trace
        trace = dataclasses.replace(trace, module=_Restarting(trace.module).run())
        if limits.undoing_costs_more(trace.module):
            reason = (
                "undoing this after an error would copy a large array; move it out of the `try`"
            )
            raise limits.refusal(trace, reason, nowhere)
        return trace

    def _hazard(self, steps: Sequence[tuple[Any, ...]]) -> str | None:
        """Compiled code hands back its results at its end, so it must not look at their homes."""
        flow = self.structure.flow
        pending = flow.names(self._assigned_early() & self.structure.shared)
        for step in steps:
            if self.appended and step[0] == "type" and step[2] is list:
                return "a list is appended to while a list that may be the same one is read"
            if self.scope.is_script:
                if step[0] in ("global", "attr") and step[2] in pending:
                    return f"a function reads the global '{step[2]}', which changes; pass it in"
            elif pending and step[0] == "cell":
                return f"a closure may read '{pending[0]}', which changes; pass it in"
        return None


class _Restarting(Rewriter):
    """Makes every failed check undo the call."""

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.opcode != "check":
            return self.copy(op)
        self.check(
            self.new(op.operands[0]), None, op.attrs["message"], *self.all_new(op.operands[1:])
        )
        return []
