"""The plans of a function and of the helpers that it calls, and what they have come to."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any

from numfuse import flags
from numfuse.frontend import Problem
from numfuse.jit import activity, executable, faults
from numfuse.jit.clustering import driver, limits
from numfuse.jit.clustering.cluster import Cluster
from numfuse.jit.clustering.plan import Plan, State
from numfuse.jit.clustering.scope import Scope, scope_of
from numfuse.jit.clustering.structure import Site, Structure
from numfuse.jit.dumping import Dump
from numfuse.jit.global_jit import is_users
from numfuse.jit.overruns import Overruns
from numfuse.ops import registry

# Calls in which a helper may show that something in it compiles. An estimate.
_HELPER_TRIALS = 32


def _unchanged(callee: Any) -> Any:
    return callee


class Workshop:
    """Functions in the same file as `home` are helpers even if they belong to a package."""

    device = "cpu"  # Of its clusters.

    def __init__(
        self, name: str, home: FunctionType | None = None, overruns: Overruns | None = None
    ) -> None:
        self.name = name
        homes = (home, inspect.unwrap(home)) if home else ()  # It may be a decorator's wrapper.
        self._files = {f.__code__.co_filename for f in homes if type(f) is FunctionType}
        self.clusters: list[Cluster] = []
        self.obstacles: dict[Problem, None] = {}
        self.found_work = False  # Whether any part compiles, even if it is too small.
        self._plans: dict[tuple[int, int], tuple[CodeType, dict[str, Any], Plan | None]] = {}
        self._announced = 0
        self.overruns = overruns or Overruns()
        self.has_failed = False

    def plan_for(self, function: FunctionType) -> Plan | None:
        code, namespace = function.__code__, function.__globals__
        if (id(code), id(namespace)) not in self._plans:
            self._plans[id(code), id(namespace)] = code, namespace, None  # In case of a fault.
            with contextlib.suppress(RecursionError):  # An expression may be nested very deeply.
                if scope := scope_of(function, registry.lookup):
                    self._plans[id(code), id(namespace)] = code, namespace, self._new_plan(scope)
        return self.known_plan(function)

    def _new_plan(self, scope: Scope) -> Plan:
        structure = Structure(scope, functools.partial(self.may_be_helper, scope))
        plan = Plan(self, structure, driver.Table(scope.code))
        plan.changed()
        return plan

    def known_plan(self, function: FunctionType) -> Plan | None:
        known = self._plans.get((id(function.__code__), id(function.__globals__)))
        return known[2] if known and known[2] and known[2].states else None

    # Helpers.

    def is_helper(self, callee: Any) -> bool:
        if type(callee) is not FunctionType:
            return False
        return callee.__code__.co_filename in self._files or is_users(callee.__code__.co_filename)

    def may_be_helper(self, scope: Scope, callee: ast.expr) -> bool:
        found = scope.resolve(callee)
        return found is None or self.is_helper(getattr(found, "__func__", found))

    def callee_hook(self, plan: Plan, site: Site) -> Callable[[Any], Any]:
        """Gives what a call site should call: the driver of a helper, or the callee itself."""
        trials = _HELPER_TRIALS

        def enter(callee: Any) -> Any:
            nonlocal trials
            function: Any = callee.__func__ if type(callee) is MethodType else callee
            helper = self.known_plan(function) if type(function) is FunctionType else None
            if helper is None and self.is_helper(function):
                plan.safely(site, lambda: self.plan_for(function))
                helper = self.known_plan(function)
            if helper and helper.pays:
                plan.pays, plan.states[site] = True, State.ACTIVE
            elif plan.states[site] is State.OPEN:
                trials -= 1
                if trials <= 0 or helper is None:
                    plan.states[site] = State.CLOSED
                    plan.table.set_hook(site, _unchanged, is_idle=True)
                    plan.changed()
            if helper is None:
                return callee
            made = helper.standing_for(function)
            return made if function is callee else MethodType(made, callee.__self__)

        return enter

    # Results.

    def label_for(self, plan: Plan) -> str:
        return f"{self.name}.cluster_{len(self.clusters)}"

    def add(self, cluster: Cluster) -> None:
        self.clusters.append(cluster)

    def note(self, problems: Iterable[Problem]) -> None:
        self.obstacles.update(dict.fromkeys(problems))

    def fault(self, error: Exception) -> None:
        details = "".join(traceback.format_exception(error))
        activity.broadcast(activity.Remark(self.name, "fault", details))
        if not self.has_failed:
            self.has_failed = True
            self.warn(
                f"numfuse failed while clustering {self.name}, so a part of it runs in NumPy "
                f"({type(error).__name__}: {error}). Please report this.",
            )

    def warn(self, message: str) -> None:
        with faults.reaching_caller():
            warnings.warn(message, faults.FallbackWarning, stacklevel=1)

    def call_ended(self, plan: Plan, is_settled: bool) -> None:
        """Follows a call of a driver that has changed lately. If settled, it will change little."""
        self.announce_if_changed()

    def standing_hook(self, plan: Plan) -> Callable[[], None] | None:
        """What is to follow each call of a driver that has stopped changing."""
        return None

    def announce_if_changed(self) -> None:
        if self._announced < len(self.clusters):
            self.announce()

    def announce(self) -> None:
        self._announced = len(self.clusters)
        sizes = tuple(limits.size_of(cluster.module) for cluster in self.clusters)
        left_out = tuple(map(str, self.obstacles))
        activity.broadcast(activity.Clustering(self.name, sizes, left_out))
        if flags.tf_xla_clustering_debug:
            dump = Dump(self.name, executable.dump_destination() or "-")
            dump.write("clusters.txt", self._listing)

    def _listing(self) -> str:
        parts = []
        for cluster in self.clusters:
            outline = cluster.outline
            parts.append(
                f"# {cluster.label}: {limits.size_of(cluster.module)} ops, from {outline.place}"
            )
            parts.append(ast.unparse(outline.syntax()) + "\n")
        return "\n".join([*parts, "# Left to NumPy:", *map(str, self.obstacles)]) + "\n"
