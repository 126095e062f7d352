"""`f.explain(*args)`: finds what compiles, by tracing alone. None of the user's code runs.

A variable that compiled code assigns gets a stand-in of the right type and shape. One that other
code assigns cannot be known, so it is assumed to be like the first array that that code reads.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from numfuse import flags, frontend
from numfuse.frontend import Problem, UncompilableError, source
from numfuse.frontend.values import UNBOUND, Lost
from numfuse.hlo.ir import Frame, Module
from numfuse.jit import explain_values
from numfuse.jit.clustering import limits, trees
from numfuse.jit.clustering.decorated import underlying
from numfuse.jit.clustering.flow import bound_names
from numfuse.jit.clustering.outlining import Outline
from numfuse.jit.clustering.plan import Plan
from numfuse.jit.clustering.search import Search, objection
from numfuse.jit.clustering.structure import Block, Kind, Site
from numfuse.jit.clustering.workshop import Workshop
from numfuse.jit.explain_report import Explanation, Listing
from numfuse.jit.function import JittedFunction
from numfuse.jit.overruns import Overruns

_UNKNOWN = Lost("this needs a result of code that does not compile")


def explain(
    jitted: JittedFunction[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Explanation:
    callee, function = jitted.__wrapped__, underlying(jitted.__wrapped__)
    parts = [c for c in jitted.clusters if c.last_recompile]
    recompiles = [jitted.last_recompile, *(f"{c.label}: {c.last_recompile}" for c in parts)]
    report = Explanation(jitted.label, last_recompile=next(filter(None, recompiles[::-1]), None))
    report.device = jitted.device
    listing = _listing(function) if function else Listing("", jitted.label, range(0))
    report.listings.append(listing)
    if flags.tf_xla_auto_jit < 0:
        here = (Frame(listing.file, listing.lines.start, listing.function),)
        report.add_fallback(Problem(here, "compiling is off; set tf_xla_auto_jit to 0"))
        return report
    try:
        trace = frontend.trace(callee, args, kwargs, frontend.History())
        limits.check_flags(trace)
    except UncompilableError as refusal:
        workshop = jitted.workshops.get(flags.codegen_id()) or Workshop(jitted.label, function)
        if not _Survey(report, workshop, refusal).call(callee, args, kwargs, refusal.problems):
            for problem in refusal.problems:
                report.add_fallback(problem)
    else:
        report.add_cluster(listing, listing.lines, trace.module)
    return report


def _listing(function: FunctionType) -> Listing:
    code = function.__code__
    last = max((line or 0 for *_, line in code.co_lines()), default=0)
    last = max(last, getattr(source.syntax_of(function), "end_lineno", None) or 0)
    return Listing(code.co_filename, code.co_name, range(code.co_firstlineno, last + 1))


class _Survey:
    def __init__(self, report: Explanation, workshop: Workshop, refusal: UncompilableError) -> None:
        self.report, self.workshop = report, workshop
        self.overruns = Overruns()  # Its own, so that explaining changes no later call.
        self.overruns.note_call(refusal)
        self._seen: set[Plan] = set()

    def call(
        self,
        callee: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        known: Sequence[Problem] = (),
    ) -> bool:
        """Goes through a function that does not compile whole. False if it cannot be clustered."""
        while (function := underlying(callee)) and callee is not function:
            if type(callee) is MethodType:
                callee, args = callee.__func__, (callee.__self__, *args)
            else:
                callee, args, kwargs = callee.func, (*callee.args, *args), callee.keywords | kwargs
        plan = self.workshop.plan_for(function) if function else None
        if not function or not plan:
            return False
        if plan not in self._seen:
            self._seen.add(plan)
            given = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
            given.apply_defaults()
            values = dict(given.arguments)
            for name, cell in zip(
                function.__code__.co_freevars, function.__closure__ or (), strict=True
            ):
                with contextlib.suppress(ValueError):
                    values[name] = cell.cell_contents
            listing = _listing(function)
            if listing not in self.report.listings:
                self.report.listings.append(listing)
            walk = _Walk(self, plan, listing, values)
            walk.search.expect(tuple(known))
            walk.block(plan.structure.top)
        return True


class _Walk:
    """Visits every statement of one function once, as its driver would."""

    def __init__(
        self, survey: _Survey, plan: Plan, listing: Listing, values: dict[str, Any]
    ) -> None:
        self._survey, self._report, self._plan, self._listing = survey, survey.report, plan, listing
        self._structure, self.search = plan.structure, Search(plan.structure, survey.overruns)
        self._values = values
        self._assumed: set[str] = set()

    def block(self, block: Block) -> None:
        position = 0
        while position < len(block.sites):
            position = self._statement(block.sites[position])

    def _statement(self, site: Site) -> int:
        """Gives the position of the next statement that is still to be visited."""
        if site.limit <= site.position:
            self._in_python(site, [])
            return site.position + 1
        limit = site.limit if site.starts else site.position + 1
        finding = self.search.find(site, self._values, limit)
        outline, trace = finding.outline, finding.trace
        met = self._plan.clusters.get(site)
        if met and self._is_unsure(met.outline.statements):  # The real one beats a guess.
            self._add(met.outline, met.module, is_assumed=False)
            self._assume(met.outline.statements)
            return met.outline.end
        if not outline or not trace:
            self._in_python(site, self._problems(site, finding.obstacles()))
            return site.position + 1
        is_assumed = self._is_unsure(outline.statements)
        if reason := objection(outline, trace):
            lines = [op.location[0] for op in limits.work_of(trace.module) if op.location]
            for frame in dict.fromkeys(lines):
                self._report.add_fallback(Problem((frame,), reason))
        elif site.starts:
            self._add(outline, trace.module, is_assumed)
        found = explain_values.outputs_of(outline, trace, outline.arguments(self._values))
        self._values |= {name: value for name, value in found.items() if value is not UNBOUND}
        self._assumed = self._assumed | found.keys() if is_assumed else self._assumed - found.keys()
        return outline.end

    def _add(self, outline: Outline, module: Module, is_assumed: bool) -> None:
        operand = ast.unparse(outline.site.node) if outline.is_operand else ""
        self._report.add_cluster(self._listing, outline.lines, module, operand, is_assumed)

    def _reads(self, nodes: Sequence[ast.AST]) -> list[str]:
        names = [n for n in trees.walk(*nodes) if isinstance(n, ast.Name)]
        names.sort(key=lambda n: (n.lineno, n.col_offset))
        return [n.id for n in names if isinstance(n.ctx, ast.Load) and n.id in self._values]

    def _is_unsure(self, nodes: Sequence[ast.AST]) -> bool:
        return not self._assumed.isdisjoint(self._reads(nodes))

    def _problems(self, site: Site, problems: list[Problem]) -> list[Problem]:
        """The problems of this statement that do not come from a wrong assumption."""
        if self._is_unsure([site.node]):
            values = self._values | dict.fromkeys(self._assumed, _UNKNOWN)
            problems = self.search.find(site, values, site.position + 1).obstacles()
            met = self._survey.workshop.obstacles
            problems += [p for p in met if p.location[0].filename == self._listing.file]
        inside = self._structure.between(site, site)
        nested = [s.node.lineno for s in inside if s.kind is Kind.STATEMENT]
        last = max(min(nested) - 1, site.node.lineno) if nested else site.node.end_lineno
        return [p for p in problems if site.node.lineno <= p.location[0].line <= last]

    def _in_python(self, site: Site, problems: list[Problem]) -> None:
        node, inside = site.node, self._structure.between(site, site)
        helpers = list(self._parts([each for each in inside if each.block is site.block]))
        for problem in problems:
            if problem.reason == _UNKNOWN.reason:
                self._report.undecided.add((self._listing.file, problem.location[0].line))
            elif len(problem.location) == 1 or not any(helpers):
                self._report.add_fallback(problem)
        if not hasattr(node, "body") or isinstance(node, trees.SCOPES):
            self._assume([node])
            return
        headers = [getattr(node, "target", None), *getattr(node, "items", ())]
        self._assume([part for part in headers if part])
        if isinstance(node, ast.For):
            self._bind(node.target, self._an_item(site))
        blocks = (
            s.block for s in inside if s.kind is Kind.STATEMENT and s.block.parent is site.block
        )
        for block in dict.fromkeys(blocks):
            self.block(block)

    def _parts(self, sites: list[Site]) -> Iterator[bool]:
        """Visits the operands and the helpers of a statement. Says of each helper if it could."""
        done = 0
        for site in sites:
            if site.number <= done:
                continue
            if site.kind is Kind.OPERAND:
                finding = self.search.find(site, self._values)
                if finding.outline and finding.trace:
                    done = site.last
                    if not objection(finding.outline, finding.trace):
                        self._add(
                            finding.outline, finding.trace.module, self._is_unsure([site.node])
                        )
            elif site.kind is Kind.CALLEE:
                yield self._helper(site)

    def _helper(self, site: Site) -> bool:
        call, callee = site.node, self._value(site, site.node.func)
        if isinstance(call.func, ast.Attribute) and callee is _UNKNOWN:
            owner = self._value(site, call.func.value)
            method = inspect.getattr_static(type(owner), call.func.attr, None)
            callee = MethodType(method, owner) if type(method) is FunctionType else callee
        spread = any(isinstance(a, ast.Starred) for a in call.args)
        if not self._survey.workshop.is_helper(underlying(callee)) or spread:
            return False
        args = [self._value(site, argument) for argument in call.args]
        kwargs = {k.arg: self._value(site, k.value) for k in call.keywords}
        try:
            return self._survey.call(callee, args, kwargs)
        except TypeError:  # The arguments do not fit, as when some are given with `**`.
            return False

    def _value(self, site: Site, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in self._values:
            return self._values[node.id]
        operand = Site(Kind.OPERAND, node, site.number, site.block, site.position, site.number)
        finding = self.search.find(operand, self._values)
        if not finding.outline or not finding.trace:
            return _UNKNOWN
        arguments = finding.outline.arguments(self._values)
        return next(explain_values.results_of(finding.trace, arguments), (0, _UNKNOWN))[1]

    def _an_item(self, site: Site) -> Any:
        items = site.node.iter
        if isinstance(items, ast.Call) and self._plan.scope.resolve(items.func) is range:
            with contextlib.suppress(TypeError, ValueError, IndexError, OverflowError):
                numbers = range(*(self._value(site, argument) for argument in items.args))
                return numbers[len(numbers) // 2]  # Inner loops are often empty on the first trip.
        first: Any = trees.placed(ast.parse("next(iter(0))", mode="eval").body, items.lineno)
        first.args[0].args = [items]
        return self._value(site, first)

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name) and value is not _UNKNOWN:
            self._values[target.id] = value
            self._assumed.discard(target.id)
        elif isinstance(target, ast.Tuple) and isinstance(value, tuple | np.ndarray):
            for part, item in zip(target.elts, value, strict=False):
                self._bind(part, item)

    def _assume(self, nodes: Sequence[ast.AST]) -> None:
        arrays = (self._values[name] for name in self._reads(nodes))
        like = next((array for array in arrays if type(array) is np.ndarray), None)
        for name in bound_names(*nodes):
            self._values[name] = _UNKNOWN if like is None else np.empty_like(like)
            self._assumed.add(name)
