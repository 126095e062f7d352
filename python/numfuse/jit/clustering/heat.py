"""Plans for undecorated code, whose sites decide only once it has proved to be hot."""

from __future__ import annotations

import ast
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from numfuse.frontend import Trace
from numfuse.jit.clustering import limits, trees
from numfuse.jit.clustering.outlining import Outline
from numfuse.jit.clustering.plan import Plan, State
from numfuse.jit.clustering.search import objection
from numfuse.jit.clustering.structure import Block, Site
from numfuse.jit.clustering.watching import CLOCK, Watch
from numfuse.jit.clustering.workshop import Workshop

# Code is hot once it has taken this long, or a loop once it is sure to. A small compilation takes
# several times that, so this is a bet that the code will go on. An estimate.
HOT_SECONDS = 0.005


def _may_wait(outline: Outline, trace: Trace) -> bool:
    """Whether a loop may run until a variable changes. Compiled code would read it only once."""
    loops = [op for op in trace.module.body.walk() if op.opcode == "loop"]
    breaks = any(isinstance(node, ast.Break) for node in trees.walk(*outline.statements))
    return any(breaks or loop.attrs["count"] is None for loop in loops)


def _is_concurrent() -> bool:
    handlers = set(filter(callable, map(signal.getsignal, signal.valid_signals())))
    return threading.active_count() > 1 or bool(handlers - {signal.default_int_handler})


class ColdPlan(Plan):
    """Only the first site of each block looks at the clock, and each loop at its own work."""

    def __init__(self, workshop: Workshop, watch: Watch) -> None:
        self._watch = watch
        self._hot: set[Block] = set()
        self._weighed: dict[Site, float] = {}
        super().__init__(workshop, watch.structure, watch.table, watch.code)

    def first_hook(self, site: Site) -> Callable[..., Any] | None:
        if site.block in self._hot:
            return super().first_hook(site)
        if self._watch.looks(site):
            return functools.partial(self._cold_visit, site)
        return None

    def _cold_visit(self, site: Site, cells: Any, stack: Any) -> int:
        CLOCK.move_to(site.block)
        if self._watch.heads[site.block] is site and CLOCK.seconds[site.block] >= HOT_SECONDS:
            self._warm(site.block)
        elif site in self._weighed or not self._is_heavy_loop(site, cells):
            return 0
        CLOCK.move_to(None)
        return self.visit(site, cells, stack)

    def _is_heavy_loop(self, site: Site, cells: Any) -> bool:
        """A loop may be reached just once, so its work is estimated before it starts."""
        self._weighed[site] = 0.0

        def weigh() -> None:
            values = self.scope.values(cells)
            if trace := self.search.find(site, values, site.position + 1).trace:
                self._weighed[site] = limits.numpy_seconds(trace.module.body)

        if site.is_loop and cells is not None:
            CLOCK.move_to(None)  # The compiler's time is not the program's.
            self.safely(site, weigh)
            CLOCK.move_to(site.block)
        return self._weighed[site] >= HOT_SECONDS

    def _warm(self, block: Block) -> None:
        inside = [site for site in self.states if block in site.block.outwards()]
        self._hot.update(site.block for site in inside)
        self._open([site for site in inside if self.states[site] is State.OPEN])

    def _objection(self, outline: Outline, trace: Trace) -> str | None:
        if _may_wait(outline, trace) and _is_concurrent():
            return "another thread or a signal handler may end this loop; decorate it if none does"
        sites = self.structure.top.sites
        first = next((site for site in sites if site.starts), None)
        is_whole = not self.scope.is_script and outline.site is first and outline.last is sites[-1]
        return objection(outline, trace, is_whole)

    def _rebuild(self, cells: bool) -> None:
        self.functions.update(self._owners())
        # A cold site needs the variables, as a call that has begun may be the only one.
        super()._rebuild(cells or self.structure.top not in self._hot)

    def _owners(self) -> Iterator[FunctionType]:
        """The function that has this driver, if it can be found by its name."""
        first, *others = self.scope.code.co_qualname.split(".")
        found: Any = self.scope.namespace.get(first)
        for name in others:
            found = vars(found).get(name) if isinstance(found, type) else None
        if type(found) in (staticmethod, classmethod):
            found = found.__func__
        if type(found) is FunctionType and found.__code__ is self.code:
            yield found


class GlobalWorkshop(Workshop):
    def __init__(self) -> None:
        super().__init__("global")

    def label_for(self, plan: Plan) -> str:
        return f"{plan.scope.code.co_qualname}.cluster_{len(self.clusters)}"

    def adopt(self, watch: Watch) -> None:
        """Takes over the sites of a driver. Its table keeps the plan alive."""
        vars(watch.table)["plan"] = ColdPlan(self, watch)
