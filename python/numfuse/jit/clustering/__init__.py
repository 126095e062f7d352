"""Compiles the parts of a function that does not compile whole.

The function is rewritten as a *driver*: its own statements, with a *site* before each statement and
around each operand. When a site is first reached, it looks at the live variables and finds the
longest run of statements from there that compiles. That run is a *cluster*: a jitted function of
the variables that it reads. Whenever a cluster does not run compiled, the driver goes on with the
original statements, so everything that is not compiled runs in the user's own frame.

    scope, splitting      the variables of a function; statements of their own for foreign calls
    structure, flow       its sites, and which variables are live at each
    driver                the driver's code
    outlining, search     a run of statements as a function; how far a run should reach
    limits, prints        what the flags allow; going past a `print`
    cluster, glue         its dispatcher; moving values in and out of it
    plan, workshop, heat  what each site has decided; helpers; waiting until code is hot
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numfuse.frontend import UncompilableError
from numfuse.jit.clustering.limits import admit as judge
from numfuse.jit.clustering.limits import size_of
from numfuse.jit.function import JittedFunction
from numfuse.jit.guards import Call

__all__ = ["driver_for", "judge", "size_of"]


def driver_for(
    jitted: JittedFunction[..., Any],
    refusal: UncompilableError,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Callable[..., Any] | None:
    """What to call for the calls that `refusal` covers, or None for the function itself.

    It may add guards to `refusal.steps`.
    """
    # A function that compiles whole never needs the rest of this package.
    from numfuse.jit.clustering.decorated import driver_after

    return driver_after(jitted, refusal, Call(args, kwargs))
