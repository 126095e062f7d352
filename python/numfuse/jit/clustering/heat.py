"""Plans for undecorated code, whose sites decide only once it has proved to be hot."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import signal
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

from numfuse.frontend import Trace, source
from numfuse.jit import exclusion
from numfuse.jit.clustering import driver, glue, limits, trees
from numfuse.jit.clustering.outlining import Outline
from numfuse.jit.clustering.plan import Plan, State
from numfuse.jit.clustering.scope import Scope
from numfuse.jit.clustering.search import objection
from numfuse.jit.clustering.structure import Block, Kind, Site
from numfuse.jit.clustering.workshop import Workshop, scope_of

# Code is hot once it has taken this long, or a loop once it is sure to. A small compilation takes
# several times that, so this is a bet that the code will go on. An estimate.
HOT_SECONDS = 0.005
_WORKING = frozenset(dis.opmap[name] for name in ("BINARY_OP", "FOR_ITER", "JUMP_BACKWARD"))
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# These compile functions from their bytecode, which must then stay as it is.
_OTHER_COMPILERS = frozenset(("numba", "torch", "taichi"))


def _outwards(block: Block | None) -> Iterator[Block]:
    while block:
        yield block
        block = block.parent


def _is_loop(site: Site) -> bool:
    if site.kind is not Kind.STATEMENT or hasattr(site.node, "body"):
        return isinstance(site.node, trees.LOOPS)
    return any(isinstance(node, ast.comprehension) for node in trees.walk(site.node))


def _may_wait(outline: Outline, trace: Trace) -> bool:
    """Whether a loop may run until a variable changes. Compiled code would read it only once."""
    loops = [op for op in trace.module.body.walk() if op.opcode == "loop"]
    breaks = any(isinstance(node, ast.Break) for node in trees.walk(*outline.statements))
    return any(breaks or loop.attrs["count"] is None for loop in loops)


def _is_concurrent() -> bool:
    handlers = set(filter(callable, map(signal.getsignal, signal.valid_signals())))
    return threading.active_count() > 1 or bool(handlers - {signal.default_int_handler})


class _Clock:
    """Charges the time between two cold sites to the block of the first, and those around it."""

    def __init__(self) -> None:
        self.seconds: defaultdict[Block, float] = defaultdict(float)
        self._block: Block | None = None
        self._since = 0.0

    def move_to(self, block: Block | None) -> None:
        now = time.perf_counter()
        for each in _outwards(self._block):
            self.seconds[each] += now - self._since
        self._block, self._since = block, now


_clock = _Clock()


class ColdPlan(Plan):
    """Only the first site of each block looks at the clock, and each loop at its own work."""

    def __init__(self, workshop: Workshop, scope: Scope) -> None:
        self._hot: set[Block] = set()
        self._heads: dict[Block, Site] = {}
        self._weighed: dict[Site, float] = {}
        super().__init__(workshop, scope)

    def _new_table(self) -> driver.Table:
        table = driver.Table(self.scope.code)
        table.namespace = self.scope.namespace
        return table

    def first_hook(self, site: Site) -> Callable[..., Any] | None:
        if site.block in self._hot:
            return super().first_hook(site)
        if self._heads.setdefault(site.block, site) is site or _is_loop(site):
            return functools.partial(self._cold_visit, site)
        return None

    def _cold_visit(self, site: Site, cells: Any, stack: Any) -> int:
        _clock.move_to(site.block)
        if self._heads[site.block] is site and _clock.seconds[site.block] >= HOT_SECONDS:
            self._warm(site.block)
        elif site in self._weighed or not self._is_heavy_loop(site, cells):
            return 0
        _clock.move_to(None)
        return self.visit(site, cells, stack)

    def _is_heavy_loop(self, site: Site, cells: Any) -> bool:
        """A loop may be reached just once, so its work is estimated before it starts."""
        self._weighed[site] = 0.0

        def weigh() -> None:
            values = glue.values_of(self.scope, cells)
            if trace := self.search.find(site, values, site.position + 1).trace:
                self._weighed[site] = limits.numpy_seconds(trace.module.body)

        if _is_loop(site) and cells is not None:
            _clock.move_to(None)  # The compiler's time is not the program's.
            self.safely(site, weigh)
            _clock.move_to(site.block)
        return self._weighed[site] >= HOT_SECONDS

    def _warm(self, block: Block) -> None:
        inside = [site for site in self.states if block in _outwards(site.block)]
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
    """Every function of the user's has a driver of its own, so no call needs to be redirected."""

    def __init__(self) -> None:
        super().__init__("global")
        self._cold: list[ColdPlan] = []  # Their drivers refer to them only weakly.

    def may_be_helper(self, scope: Scope, callee: ast.expr) -> bool:
        return False

    def label_for(self, plan: Plan) -> str:
        return f"{plan.scope.code.co_qualname}.cluster_{len(self.clusters)}"

    def watch_functions(self, module: CodeType, namespace: dict[str, Any]) -> CodeType:
        """A module's code, with a driver for each function that does some work."""
        imported = (name.partition(".")[0] for name in module.co_names)
        if exclusion.is_inside() or not _OTHER_COMPILERS.isdisjoint(imported):
            return module
        with exclusion.compiler():
            return self._with_drivers(module, namespace)

    def watch_script(self, code: CodeType, tree: ast.Module, namespace: dict[str, Any]) -> CodeType:
        """Likewise, and with a driver for the top level too."""
        code = self.watch_functions(code, namespace)
        with exclusion.compiler():
            return self._driver(code, lambda: Scope(code, tree, namespace))

    def _with_drivers(self, code: CodeType, namespace: dict[str, Any]) -> CodeType:
        def watched(inner: Any) -> Any:
            if not isinstance(inner, CodeType):
                return inner
            is_function = inner.co_flags & inspect.CO_OPTIMIZED
            if not is_function or inner.co_name in _COMPREHENSIONS:
                return self._with_drivers(inner, namespace)
            if all(_WORKING.isdisjoint(c.co_code[::2]) for c in (inner, *trees.inner_codes(inner))):
                return inner
            return self._driver(inner, lambda: self._scope(inner, namespace))

        return code.replace(co_consts=tuple(map(watched, code.co_consts)))

    def _scope(self, code: CodeType, namespace: dict[str, Any]) -> Scope | None:
        closure = tuple(CellType() for _ in code.co_freevars)
        scope = scope_of(FunctionType(code, namespace, closure=closure))
        if scope:
            scope.code = self._with_drivers(code, namespace)
            source.declare(scope.code, scope.node)
        return scope

    def _driver(self, code: CodeType, make_scope: Callable[[], Scope | None]) -> CodeType:
        try:
            scope = make_scope()
            self._cold += [ColdPlan(self, scope)] if scope else []
        except RecursionError:
            return code
        except Exception as error:
            self.fault(error, "".join(traceback.format_exception(error)))
            return code
        return self._cold[-1].code if scope else code


WORKSHOP = GlobalWorkshop()
