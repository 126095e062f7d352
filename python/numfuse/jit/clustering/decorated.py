"""Gives a decorated function its driver."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

from numfuse import flags
from numfuse.frontend import UncompilableError
from numfuse.jit import faults
from numfuse.jit.clustering.cluster import Cluster
from numfuse.jit.clustering.plan import Plan
from numfuse.jit.clustering.workshop import Workshop
from numfuse.jit.function import JittedFunction
from numfuse.jit.guards import Call, Signature

# Kinds of call for which the closed sites of a function decide again. An estimate.
_MAX_REOPENINGS = 8


class DecoratedWorkshop(Workshop):
    """Counts its clusters in the function's statistics, and warns if nothing in it compiles."""

    def __init__(self, jitted: JittedFunction[..., Any], function: FunctionType) -> None:
        super().__init__(jitted.label, function, jitted.overruns)
        self._jitted, self._function = weakref.ref(jitted), function
        self.device = jitted.device
        self.kinds: set[Hashable] = set()
        self.complaint = ""

    def add(self, cluster: Cluster) -> None:
        super().add(cluster)
        if jitted := self._jitted():
            jitted.clusters.append(cluster)

    def call_ended(self, plan: Plan, is_settled: bool) -> None:
        jitted = self._jitted()
        if not jitted or plan is not self.known_plan(self._function):
            return
        super().call_ended(plan, is_settled)
        jitted.fallback_calls += not plan.pays
        if self.found_work or self.has_failed or jitted.compiled_calls:
            self.complaint = ""
        if self.complaint and is_settled and sys.exception() is None:
            complaint, self.complaint = self.complaint, ""
            self.announce()
            jitted.warn_once("refusal", complaint)

    def standing_hook(self, plan: Plan) -> Callable[[], None] | None:
        is_own = plan is self.known_plan(self._function)
        return self._count_fallback if is_own and not plan.pays else None

    def _count_fallback(self) -> None:
        if jitted := self._jitted():
            jitted.fallback_calls += not self.clusters

    def warn(self, message: str) -> None:
        faults.warn(self._function, message)


def underlying(callee: Any) -> FunctionType | None:
    """The Python function in a bound method or a `partial`."""
    while type(callee) in (MethodType, functools.partial):
        callee = callee.__func__ if type(callee) is MethodType else callee.func
    return callee if type(callee) is FunctionType else None


def _rebound(callee: Any, function: FunctionType) -> Any:
    if type(callee) is MethodType:
        return MethodType(_rebound(callee.__func__, function), callee.__self__)
    if type(callee) is functools.partial:
        return functools.partial(_rebound(callee.func, function), *callee.args, **callee.keywords)
    return function


def driver_after(
    jitted: JittedFunction[..., Any], refusal: UncompilableError, call: Call
) -> Callable[..., Any] | None:
    function = underlying(jitted.__wrapped__)
    if function is None:
        return None
    if flags.codegen_id() not in jitted.workshops:
        jitted.workshops[flags.codegen_id()] = DecoratedWorkshop(jitted, function)
    workshop: DecoratedWorkshop = jitted.workshops[flags.codegen_id()]
    plan = workshop.plan_for(function)
    if plan is None:
        return None
    kind = refusal.problems, *map(type, (*call.args, *call.kwargs.values()))
    if not workshop.kinds:
        workshop.complaint = f"{refusal}\nNo part of it compiles, so it runs in NumPy."
    if kind not in workshop.kinds and len(workshop.kinds) < _MAX_REOPENINGS:
        workshop.kinds.add(kind)
        workshop.note(refusal.problems)
        plan.reopen(refusal.problems)
    made = plan.standing_for(function)
    plan.functions.add(made)
    register = len(Signature.of(call, refusal.steps).names(jitted.__wrapped__))
    refusal.steps.append(("constant", function))
    for k, name in enumerate(("__code__", "__defaults__", "__kwdefaults__"), register + 1):
        refusal.steps += [("attr", register, name), ("is", k, getattr(function, name))]
    return _rebound(jitted.__wrapped__, made)
