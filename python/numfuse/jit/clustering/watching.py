"""Gives undecorated code its drivers, which leave the compiler unloaded until there is need of it.

Loading it takes longer than many a script does. Nothing here may import it at the top.
"""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter  # Not looked up later, when a program may have patched it.
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from numfuse.frontend import source
from numfuse.frontend.source import inner_codes
from numfuse.jit import exclusion, faults
from numfuse.jit.clustering import driver, glance
from numfuse.jit.clustering.scope import Scope, scope_of
from numfuse.jit.clustering.structure import Block, Site, Structure

if TYPE_CHECKING:
    from numfuse.jit.clustering.heat import GlobalWorkshop

# The time that a block must take before the compiler is loaded for it, which takes as long again.
WAKING_SECONDS = 0.1
_WORKING = frozenset(dis.opmap[name] for name in ("BINARY_OP", "FOR_ITER", "JUMP_BACKWARD"))
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# These compile functions from their bytecode, which must then stay as it is.
_OTHER_COMPILERS = frozenset(("numba", "torch", "taichi"))

_watches: list[Watch] = []  # Their drivers refer to their tables only weakly.


@functools.cache
def workshop() -> GlobalWorkshop:
    from numfuse.jit.clustering.heat import GlobalWorkshop

    return GlobalWorkshop()


class _Clock:
    """Charges the time between two cold sites to the block of the first, and those around it."""

    def __init__(self) -> None:
        self.seconds: defaultdict[Block, float] = defaultdict(float)
        self._block: Block | None = None
        self._since = 0.0

    def move_to(self, block: Block | None) -> None:
        now = perf_counter()
        for each in self._block.outwards() if self._block else ():
            self.seconds[each] += now - self._since
        self._block, self._since = block, now


CLOCK = _Clock()


class Watch:
    """A driver with every site, of which only the first of each block and the loops are called."""

    is_awake = False  # Whether any has needed the compiler.

    def __init__(self, scope: Scope) -> None:
        # Every function of the user's has a driver of its own, so no call needs to be redirected.
        self.structure = Structure(scope, lambda callee: False)
        self.table = driver.Table(scope.code)
        self.table.namespace = scope.namespace
        self._is_planned = False
        sites = [site for site in self.structure.sites if site.starts]
        self.heads = {site.block: site for site in reversed(sites)}
        for site in sites:
            hook = functools.partial(self._visit, site, site.is_loop)
            self.table.set_hook(site, hook if self.looks(site) else None)
        self.code = (
            driver.build(self.structure, self.table, sites, cells=True) if sites else scope.code
        )
        if not scope.is_script:
            source.declare(self.code, scope.node)

    def looks(self, site: Site) -> bool:
        return self.heads[site.block] is site or site.is_loop

    def _visit(self, site: Site, is_loop: bool, cells: Any, stack: Any) -> int:
        if exclusion.is_inside():  # As a signal handler may be, which must then end quickly.
            return 0
        if not Watch.is_awake:
            CLOCK.move_to(site.block)
            if self.heads[site.block] is not site or CLOCK.seconds[site.block] < WAKING_SECONDS:
                if not is_loop or glance.is_short(site.node, self._in_sight(cells)):
                    return 0
        if not exclusion.has_room_to_trace() or sys.is_finalizing():
            return 0
        with exclusion.compiler():
            if not self._is_planned:
                CLOCK.move_to(None)  # The compiler's time is not the program's.
                self._hand_over()
                self._is_planned = True
        hook = self.table.hook(site)
        done: int = hook(cells, stack) if hook else 0
        return done

    def _hand_over(self) -> None:
        try:
            workshop().adopt(self)
            Watch.is_awake = True
        except Exception as error:
            for site in self.structure.sites:
                self.table.set_hook(site, None)
            if not isinstance(error, RecursionError):  # Which a low limit of the program's causes.
                message = f"numfuse cannot load its compiler ({type(error).__name__}: {error})"
                warnings.warn(message, faults.FallbackWarning, stacklevel=3)

    def _in_sight(self, cells: Any) -> dict[str, Any]:
        scope = self.structure.scope
        return {**scope.namespace, **scope.values(cells)}


def watch_functions(module: CodeType, namespace: dict[str, Any]) -> CodeType:
    """A module's code, with a driver for each function that does some work."""
    imported = (name.partition(".")[0] for name in module.co_names)
    if exclusion.is_inside() or not _OTHER_COMPILERS.isdisjoint(imported):
        return module
    with exclusion.compiler():
        return _with_drivers(module, namespace)


def watch_script(code: CodeType, tree: ast.Module, namespace: dict[str, Any]) -> CodeType:
    """Likewise, and with a driver for the top level too. Call `end_script` once that has run."""
    code = watch_functions(code, namespace)
    with exclusion.compiler():
        return _driver(code, lambda: Scope(code, tree, namespace))


def end_script() -> None:
    """Without this Python would not finalise the script's variables, nor flush its open files."""
    for watch in _watches:
        if watch.structure.scope.is_script:
            watch.table.retire()
    if Watch.is_awake:
        workshop().announce_if_changed()


def _with_drivers(code: CodeType, namespace: dict[str, Any]) -> CodeType:
    def watched(inner: Any) -> Any:
        if not isinstance(inner, CodeType):
            return inner
        is_function = inner.co_flags & inspect.CO_OPTIMIZED
        if not is_function or inner.co_name in _COMPREHENSIONS:
            return _with_drivers(inner, namespace)
        if all(_WORKING.isdisjoint(c.co_code[::2]) for c in (inner, *inner_codes(inner))):
            return inner
        return _driver(inner, lambda: _scope(inner, namespace))

    return code.replace(co_consts=tuple(map(watched, code.co_consts)))


def _scope(code: CodeType, namespace: dict[str, Any]) -> Scope | None:
    closure = tuple(CellType() for _ in code.co_freevars)
    scope = scope_of(FunctionType(code, namespace, closure=closure))
    if scope:
        scope.code = _with_drivers(code, namespace)
        source.declare(scope.code, scope.node)
    return scope


def _driver(code: CodeType, make_scope: Callable[[], Scope | None]) -> CodeType:
    try:
        if not (scope := make_scope()):
            return code
        _watches.append(Watch(scope))
    except (RecursionError, SyntaxError):  # It is nested too deeply to take one more block.
        return code
    except Exception as error:
        workshop().fault(error)
        return code
    return _watches[-1].code
