"""HLO passes that users add to the pipeline."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from numfuse.jit.faults import reaching_caller
from numfuse.jit.hooks import Handle, Hooks

if TYPE_CHECKING:
    from numfuse.hlo.ir import Module

Stage: TypeAlias = Literal["before_optimizations", "after_optimizations"]


class _Registration(NamedTuple):
    stage: Stage
    phase: int
    run: Callable[[Module], Module]


REGISTERED: Hooks[_Registration] = Hooks()


def register_pass(
    function: Callable[[Module], Module | None],
    *,
    name: str | None = None,
    stage: Stage = "before_optimizations",
    phase: int = 0,
) -> Handle:
    """Runs `function(module)` in each later compilation, until the handle is removed.

    It returns a module with the same parameters and kinds of result, or None for no change. What it
    raises reaches the caller of the jitted function.

    Args:
        name: For dumps, errors and `xla_disable_hlo_passes`. By default the function's.
        stage: "before_optimizations" or "after_optimizations".
        phase: Within a stage, lower phases run first, and equal ones in order of registration.
    """
    if not callable(function):
        raise TypeError(f"a pass must be callable, not {function!r}")
    if stage not in get_args(Stage):
        raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(get_args(Stage))}")

    def run(module: Module) -> Module:
        with reaching_caller():
            result = function(module)
            return module if result is None else _checked(run.__name__, module, result)

    run.__name__ = name or str(getattr(function, "__name__", type(function).__name__))
    return REGISTERED.add(_Registration(stage, phase, run))


def at_stage(stage: Stage) -> list[Callable[[Module], Module]]:
    return [each.run for each in sorted(REGISTERED, key=lambda r: r.phase) if each.stage == stage]


def _checked(name: str, before: Module, after: Module) -> Module:
    """The dispatcher trusts the types of parameters and results, so they must not change."""
    from numfuse.hlo import printer, verifier

    if not isinstance(after, type(before)):
        raise TypeError(f"the pass {name} returned {after!r}, not a Module or None")

    def boundary(module: Module) -> object:
        results = [(x.is_ref, x.dtype, len(x.shape)) for x in module.body.results]
        return printer.Printer().heading("", module.body), results

    try:
        verifier.verify(after)
    except verifier.InvalidModule as error:
        raise verifier.InvalidModule(f"after the pass {name}: {error}") from None
    if boundary(before) != boundary(after):
        raise verifier.InvalidModule(f"the pass {name} changed the types of parameters or results")
    return after
