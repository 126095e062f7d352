"""What each site of one function has decided, and the driver that goes with that."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from numfuse import flags
from numfuse.frontend import Problem, Trace, source
from numfuse.hlo.ir import Frame
from numfuse.jit import exclusion, faults
from numfuse.jit.clustering import driver, glue, limits
from numfuse.jit.clustering.cluster import Cluster
from numfuse.jit.clustering.outlining import Outline
from numfuse.jit.clustering.search import Search, objection
from numfuse.jit.clustering.structure import Kind, Site, Structure

if TYPE_CHECKING:
    from numfuse.jit.clustering.workshop import Workshop

# Calls after a site has closed before the driver is made again without it; each later wait is twice
# as long. Making a driver takes milliseconds, and a closed site costs some 10 ns. An estimate.
CALLS_BEFORE_REBUILD = 16


class State(enum.Enum):
    OPEN = enum.auto()  # It will decide when it is reached.
    ACTIVE = enum.auto()
    COVERED = enum.auto()  # It lies inside a cluster.
    CLOSED = enum.auto()


def _never(cells: Any, stack: Any) -> int:
    return 0


class Plan:
    """`code` is the present driver, which the `functions` are kept up to date with."""

    def __init__(
        self,
        workshop: Workshop,
        structure: Structure,
        table: driver.Table,
        code: CodeType | None = None,
    ) -> None:
        self.workshop, self.structure, self.scope = workshop, structure, structure.scope
        self.search = Search(structure, workshop.overruns)
        self.table = table
        self.functions: WeakSet[FunctionType] = WeakSet()
        self.clusters: dict[Site, Cluster] = {}  # The longest at each site.
        self.pays = False  # Whether a cluster runs in it, or in a helper that it calls.
        self.states = {site: State.OPEN for site in self.structure.sites if site.starts}
        self._calls, self._wait, self._wants_cells = 0, CALLS_BEFORE_REBUILD, False
        self._open(list(self.states))
        self.code = code or self._driver(cells=True)

    def first_hook(self, site: Site) -> Callable[..., Any] | None:
        """What a site calls until it has decided."""
        if site.kind is Kind.CALLEE:
            return self.workshop.callee_hook(self, site)
        return functools.partial(self.visit, site)

    def _open(self, sites: Iterable[Site]) -> None:
        for site in sites:
            self.states[site] = State.OPEN
            self.table.set_hook(site, self.first_hook(site))

    def _shut(self, sites: Iterable[Site], state: State) -> None:
        for site in sites:
            if self.states.get(site) is State.OPEN and site.kind is not Kind.CALLEE:
                self.states[site] = state
                self.table.set_hook(site, None)
        self.changed()

    def changed(self) -> None:
        self.table.leave = self._leave

    def reopen(self, problems: tuple[Problem, ...]) -> None:
        """Lets the closed sites decide again, for a new kind of call with these problems."""
        self.search.expect(problems)
        if closed := [site for site, state in self.states.items() if state is State.CLOSED]:
            self._open(closed)
            self._rebuild(cells=True)

    # Deciding.

    def visit(self, site: Site, cells: Any, stack: Any) -> int:
        if cells is None:  # This call cannot show its variables, but the next one will.
            self._wants_cells = True
            self.changed()
            return 0
        self.safely(site, functools.partial(self._decide, site, cells))
        cluster = self.clusters.get(site)
        return cluster.hook(cells, stack) if cluster else 0

    def safely(self, site: Site, work: Callable[[], object]) -> None:
        """Works in the compiler, if that can be entered now. A fault closes the site."""
        if exclusion.is_inside() or not exclusion.has_room_to_trace() or flags.tf_xla_auto_jit < 0:
            return
        with exclusion.freeing_cycles(), exclusion.compiler():
            try:
                work()
            except Exception as error:
                if not faults.is_fault(error):
                    raise
                self._shut([site], State.CLOSED)
                self.workshop.fault(error)

    def _decide(self, site: Site, cells: Any) -> None:
        if self.states[site] is not State.OPEN:
            return  # Another thread got here first.
        if cluster := self._form(site, cells, None):
            self.clusters[site], self.states[site] = cluster, State.ACTIVE
            self.table.set_hook(site, cluster.hook)
        self._shut([site], State.CLOSED)

    def _form(self, site: Site, cells: Any, limit: int | None) -> Cluster | None:
        values, limit = self.scope.values(cells), site.limit if limit is None else limit
        finding = self.search.past_prints(self.search.find(site, values, limit), values, limit)
        if site.kind is Kind.STATEMENT:
            self.workshop.note(finding.obstacles())
        outline, trace = finding.outline, finding.trace
        if not outline or not trace:
            return None
        inside = self.structure.between(site, outline.last)
        has_work = outline.has_loop or bool(limits.size_of(trace.module))
        self.workshop.found_work |= has_work
        reason = self._objection(outline, trace)
        if reason is None and not limits.take_fuel():
            reason = limits.OUT_OF_FUEL
            self._shut(inside, State.CLOSED)
        if reason:
            code = self.scope.code
            location = (Frame(code.co_filename, outline.lines[0], code.co_name),)
            self.workshop.note([Problem(location, reason)] * has_work)
            # A branch that this call did not take may hold more.
            self._shut((each for each in inside if each.block is site.block), State.CLOSED)
            return None
        self._shut(inside, State.COVERED)
        self.pays = True
        cluster = Cluster(self, finding, self.workshop.label_for(self))
        self.workshop.add(cluster)
        return cluster

    def _objection(self, outline: Outline, trace: Trace) -> str | None:
        return objection(outline, trace)

    def _uncover(self, cluster: Cluster) -> None:
        """Lets clusters form inside one, for the calls in which it does not run."""
        inside = self.structure.between(cluster.outline.site, cluster.outline.last)
        self._open([site for site in inside if self.states.get(site) is State.COVERED])

    def shorten(self, cluster: Cluster, cells: Any) -> glue.Hook | None:
        """Divides a cluster further, for calls in which it is refused."""

        def divide() -> None:
            cluster.shorter = _never
            self._uncover(cluster)
            outline = cluster.outline
            if not outline.is_operand and (
                part := self._form(outline.site, cells, outline.end - 1)
            ):
                cluster.shorter = part.hook

        self.safely(cluster.outline.site, divide)
        return cluster.shorter

    def leave_out(self, cluster: Cluster, statements: list[Site]) -> None:
        """Gives up a cluster, to form others that do not hold these statements."""
        site = cluster.outline.site
        if statements and self.clusters.get(site) is cluster and not cluster.outline.is_operand:
            self.search.kept_out.update(statements)
            del self.clusters[site]
            self._uncover(cluster)
            self._open([site])

    # The driver.

    def _leave(self) -> None:
        self._calls += 1
        is_due = self._calls >= self._wait
        self.workshop.call_ended(self, is_due or State.OPEN not in self.states.values())
        if (is_due or self._wants_cells) and not exclusion.is_inside():
            if exclusion.has_room_to_trace():
                with exclusion.compiler():
                    self._calls, self._wait = 0, 2 * self._wait
                    self.table.leave = self.workshop.standing_hook(self)
                    self._rebuild(cells=self._needs_cells())

    def _needs_cells(self) -> bool:
        wanted, self._wants_cells = self._wants_cells, False
        if wanted:
            self.changed()
        return wanted or bool(self.clusters)

    def _rebuild(self, cells: bool) -> None:
        self.code = self._driver(cells)
        for function in self.functions:
            function.__code__ = self.code

    def _driver(self, cells: bool) -> CodeType:
        present = {site for site, state in self.states.items() if state is not State.CLOSED}
        if not present and not self.table.leave:
            return self.scope.code
        code = driver.build(self.structure, self.table, present, cells)
        if not self.scope.is_script:
            source.declare(code, self.scope.node)
        return code

    def standing_for(self, function: FunctionType) -> FunctionType:
        """The driver, with the closure and the defaults of a function that has this plan's code."""
        made = FunctionType(
            self.code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
        return made
