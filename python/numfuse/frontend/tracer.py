"""Traces one call of a function."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from numfuse.frontend import calls
from numfuse.frontend.budget import Budget
from numfuse.frontend.changes import Changes, UndoingBuilder
from numfuse.frontend.copies import shared_copies, stale_copies
from numfuse.frontend.errors import LimitReached, NeedsTables, Problem, Reported, UncompilableError
from numfuse.frontend.history import History
from numfuse.frontend.machine import Machine, Strategy
from numfuse.frontend.outside import Reader, Step
from numfuse.frontend.regions import Tree
from numfuse.frontend.results import Node, Results
from numfuse.frontend.values import Outside
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.ir import Frame, Location, Module
from numfuse.ops.tracing import Unsupported, building


@dataclass(frozen=True)
class Trace:
    """`steps`, `outputs` and `result` are as `_native.Entry` takes them.

    `registers` and `arguments` give each parameter's register, and its value in this call.
    `changes` are the lines that assign to outside objects. If there are any, `result` is a call
    that does so and hands on its first argument. `detours` are the `try` statements in which an
    error restarts the call, although the function would go on, and the calls of
    `warnings.warn`. `chores` draw from `random` or make a table or deque, in code with no loop.
    """

    module: Module
    steps: list[Step]
    outputs: list[Node]
    result: Node
    registers: list[int]
    arguments: list[Any]
    changes: tuple[Location, ...]
    detours: tuple[Location, ...]
    chores: tuple[Location, ...]


def trace(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    patience: float = math.inf,
    share: float = 1.0,
) -> Trace:
    """Compiles `function(*args, **kwargs)` to HLO, without running it or changing anything.

    After a problem, it looks for others in `patience` more statements. It may do this `share` of
    the work that `budget` allows.

    Raises:
        UncompilableError: Some line does not compile.
    """
    history.begin()
    name = getattr(function, "__name__", type(function).__name__)
    budget, strategy, wanted_tables = Budget(share), Strategy(), set[Location]()
    refusal: UncompilableError | None = None  # The first, which is for the most general calls.
    while True:
        reader = Reader(
            b := UndoingBuilder(budget), history, len(args) + len(kwargs), strategy.static
        )
        changes = Changes(reader)
        try:
            while True:
                m = Machine(b, reader, changes, strategy, patience)
                m.wanted_tables, m.call = wanted_tables, functools.partial(calls.call, m)
                if traced := _trace(m, name, function, args, kwargs):
                    return traced
                if changes.are_all_known() or budget.is_spent:
                    break
                b.start_again()
        except NeedsTables:
            strategy = strategy._replace(tables=frozenset(wanted_tables))
            continue
        except _NeedsTokens:
            strategy = strategy._replace(tracks_identities=True)
            continue
        problems = list(dict.fromkeys(m.problems))
        steps = reader.steps if m.sizes_matter else reader.arrays.loosened()
        if budget.is_spent:
            earlier = refusal.problems if refusal else ()
            refusal = UncompilableError(name, list(dict.fromkeys([*earlier, *problems])), steps)
            refusal.is_over_budget = True
            raise refusal
        if not (following := _more_cautious(m)):
            refusal = refusal or UncompilableError(name, problems, steps)
            if not (following := _more_specialised(m)):
                refusal.is_over_budget = budget.ran_out_of_stack
                raise refusal
        strategy = following


class _NeedsTokens(Exception):
    """Two results may be one object."""


def _more_cautious(m: Machine) -> Strategy | None:
    """If the problems may come from a choice of the compiler's, which the user need not hear of."""
    if m.took_unusual_type:
        return m.strategy._replace(only_usual_types=True)
    if m.rolled_objects and m.wanted_tables == m.strategy.tables:
        return m.strategy._replace(unrolls_objects=True)
    return None


def _more_specialised(m: Machine) -> Strategy | None:
    """What fails in general may compile for these very numbers, or with short loops unrolled.

    So may dicts that are given run-time keys, as hash tables. If not, long loops are unrolled.
    """
    tried = m.strategy
    wants_tables = tried.prefers_tables and m.wanted_tables
    if m.reader.generalised:
        return tried._replace(static=True)
    if m.rolled_a_short_loop and not tried.unrolls_short_loops:
        return tried._replace(unrolls_short_loops=True)
    if not wants_tables:
        return tried._replace(unrolls_objects=True) if m.rolled_objects else None
    are_new = m.wanted_tables != tried.tables
    tables = frozenset(m.wanted_tables if are_new else ())
    return tried._replace(
        tables=tables, prefers_tables=are_new, static=False, unrolls_short_loops=False
    )


def _trace(
    m: Machine, name: str, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Trace | None:
    b, reader, results = m.builder, m.reader, Results(m)
    code = getattr(inspect.unwrap(function), "__code__", None)
    start = (Frame(code.co_filename, code.co_firstlineno, name) if code else Frame("", 0, name),)
    template: list[Node] = [("constant", None)]

    def run() -> Tree:
        paths = [*(f"#{k}" for k in range(len(args))), *kwargs]
        pairs = enumerate(zip((*args, *kwargs.values()), paths, strict=True))
        values = [reader.value(Outside(obj, register, path)) for register, (obj, path) in pairs]
        fixed = isinstance(function, FunctionType)
        callee = reader.fixed(function) if fixed else reader.value(reader.constant(function))
        value = m.call(
            callee, values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        )
        b.location = m.last_return
        template[0] = results.describe(value)
        if m.changes.places and m.changes.are_all_known():
            m.changes.guard_aliases()
            make, parts = m.changes.made(m.state)
            template[0] = "call", make, [template[0], *map(results.describe, parts)]
        return m.here()

    try:
        with building(b):
            m.attempt(run)
        if not m.problems and m.changes.are_all_known():
            b.location = ()
            module = b.finish(name, results.values)
            m.budget.admit(module)
            aliasing = Aliasing(module)
            if not m.strategy.tracks_identities and results.needs_tokens(aliasing):
                raise _NeedsTokens
            if m.copies:
                found = [*stale_copies(module, aliasing, m.copies)]
                found += shared_copies(module, aliasing, m.copies, results.lists_arrays)
                m.problems += (Problem(at or m.last_return or start, why) for at, why in found)
            reader.arrays.protect(aliasing.written_parameters())
    except (Unsupported, LimitReached) as error:
        m.sizes_matter |= isinstance(error, LimitReached)
        m.problems.append(Problem(b.location or start, str(error)))
    except RecursionError:
        m.budget.ran_out_of_stack = True
        m.problems.append(Problem(b.location or start, "calls or branches are nested too deeply"))
    except Reported:
        assert m.problems
    if m.problems or not m.changes.are_all_known():
        return None
    module = b.finish(name, results.values)  # Now with the guards on written arrays.
    changed = tuple(place.location for place in m.changes.places.values())
    detours = tuple(dict.fromkeys(b.detours))
    chores = () if m.has_own_loop else tuple(dict.fromkeys(m.chores))
    passed = reader.registers, reader.arguments
    return Trace(
        module, reader.steps, results.outputs, template[0], *passed, changed, detours, chores
    )
