"""Reverse mode."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.autodiff import preparation, sweeps
from numfuse.autodiff.activity import Activity
from numfuse.autodiff.adjoints import Adjoints
from numfuse.autodiff.batching import batch_loops
from numfuse.autodiff.closing import Caller
from numfuse.autodiff.references import fix_places
from numfuse.autodiff.sizes import Sizes
from numfuse.hlo.ir import Module, Value


def reverse(
    module: Module, inputs: Sequence[Value], seeds: dict[int, Value | None], caller: Caller
) -> Module:
    """Adds a result for each of `inputs`: its cotangent, in JAX's convention for complex numbers.

    `inputs` are parameters with no gaps in their memory. `seeds` gives, for the numbers of some
    results, the parameters that hold their cotangents; None stands for 1.

    Raises:
        NoDerivative: An op has no rule.
    """

    def activity() -> Activity:
        return Activity(module, inputs, [module.body.results[k] for k in seeds])

    sizes = Sizes(caller)
    module = preparation.simplified(module)
    activity()
    if (placed := batch_loops(fix_places(module, sizes), sizes)) is not module:
        module = preparation.tidied(placed)
    module = preparation.share_loads(preparation.spell_out(module, in_reverse=True), sizes)
    adjoints = Adjoints(module, activity(), sizes)
    backward = adjoints.sweep([(module.body.results[k], g) for k, g in seeds.items()], inputs)
    return sweeps.join(module, backward, adjoints.primal_of, sizes)
