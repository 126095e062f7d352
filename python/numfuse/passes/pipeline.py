"""The order of the passes, and the driver that runs them."""

from __future__ import annotations

import time
from collections.abc import Callable, MutableMapping, Sequence

from numfuse import flags
from numfuse.hlo import verifier
from numfuse.hlo.ir import Module
from numfuse.passes.bit_loops import collapse_bit_loops
from numfuse.passes.bounding import bound_loops
from numfuse.passes.carrying import carry_in_place
from numfuse.passes.dead_code import remove_dead_code
from numfuse.passes.entry_checks import advance_checks
from numfuse.passes.expansion import expand_arg_reduce, expand_matmul
from numfuse.passes.grouping import reduce_by_group
from numfuse.passes.hoisting import hoist_invariants
from numfuse.passes.magnitudes import square_given_magnitudes, square_magnitudes
from numfuse.passes.optimism import iterate_optimistically
from numfuse.passes.predication import predicate_masks
from numfuse.passes.promotion import promote_allocations
from numfuse.passes.range_checks import hoist_range_checks
from numfuse.passes.simplify import simplify
from numfuse.passes.sparse_rows import trust_sparse_rows
from numfuse.passes.swaps import unroll_swaps
from numfuse.passes.tabulation import tabulate

Pass = Callable[[Module], Module]
Observer = Callable[[str, Module, Module], None]

# Most passes leave dead code, and most look at who uses a value, so its removal comes between them.
PIPELINE: tuple[Pass, ...] = (
    remove_dead_code,
    simplify,
    remove_dead_code,
    unroll_swaps,
    carry_in_place,
    promote_allocations,
    expand_arg_reduce,
    expand_matmul,
    bound_loops,
    simplify,
    remove_dead_code,
    collapse_bit_loops,
    iterate_optimistically,
    predicate_masks,
    tabulate,
    remove_dead_code,
    square_magnitudes,
    square_given_magnitudes,
    trust_sparse_rows,
    remove_dead_code,
    hoist_range_checks,
    reduce_by_group,
    remove_dead_code,
    hoist_invariants,
    advance_checks,
    remove_dead_code,
)
# The lowering relies on these, so they cannot be turned off.
REQUIRED: frozenset[Pass] = frozenset({expand_arg_reduce, expand_matmul})
# These guess that the data is ordinary, and send the call to Python if it is not. A function that
# keeps going there is compiled again without them.
SPECULATIVE: frozenset[Pass] = frozenset(
    {
        iterate_optimistically,
        reduce_by_group,
        square_given_magnitudes,
        trust_sparse_rows,
        hoist_range_checks,
    }
)
# `xla_disable_hlo_passes` may also name these, which happen while XLA's HLO is translated.
IMPORT_STEPS = ("constant_folding",)


def disabled_passes(passes: Sequence[Pass] = ()) -> tuple[str, ...]:
    """What `xla_disable_hlo_passes` names. Raises ValueError unless it is ours or in `passes`."""
    optional = (p.__name__ for p in (*PIPELINE, *passes) if p not in REQUIRED)
    return flags.checked_items("xla_disable_hlo_passes", dict.fromkeys((*optional, *IMPORT_STEPS)))


def optimize(
    module: Module,
    observe: Observer | None = None,
    *,
    verify: bool = False,
    seconds: MutableMapping[str, float] | None = None,
    passes: Sequence[Pass] = PIPELINE,
) -> Module:
    """Runs the passes that `xla_disable_hlo_passes` does not name.

    The result has the very same parameters, and results of the same number and meaning.
    `observe(name, before, after)` follows each pass, and `seconds` sums the time of each by name.
    """
    disabled = disabled_passes(passes)
    if verify:
        _verify(module, "before the first pass")
    outputs: dict[Pass, Module] = {}
    for run in passes:
        name = run.__name__
        if name in disabled or outputs.get(run) is module:
            continue
        start = time.perf_counter()
        outputs[run] = result = run(module)
        if seconds is not None:
            seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - start
        if observe:
            observe(name, module, result)
        if verify and result is not module:
            _verify(result, f"after the pass {name}")
        module = result
    return module


def _verify(module: Module, when: str) -> None:
    try:
        verifier.verify(module)
    except verifier.InvalidModule as error:
        raise verifier.InvalidModule(f"{when}: {error}") from None
