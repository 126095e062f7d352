"""What a condition says about the integers in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, Value


def margin_of(name: str, operands: Sequence[Value]) -> Index | None:
    """For an ordering of int64 scalars: the expression that is >= 0 exactly if it holds."""
    if name not in ("less", "less_equal") or any(x.shape or x.dtype != INT64 for x in operands):
        return None
    return folding.index_of(operands[1]) - folding.index_of(operands[0]) - (name == "less")


def facts_if(x: Value, truth: bool) -> Iterator[Index]:
    """Expressions that are not negative if the boolean `x` is `truth`."""
    if x.op and x.opcode == "bit_not":
        yield from facts_if(x.op.operands[0], not truth)
    elif x.op and (margin := margin_of(x.opcode, x.op.operands)) is not None:
        yield margin if truth else -margin - 1
    elif x.op and x.opcode == "cond":  # As `and` and `or` are, when their second part reads memory.
        yes, no = (region.results[x.op.results.index(x)] for region in x.op.regions)
        for taken, result, other in ((True, yes, no), (False, no, yes)):
            if folding.constant_of(other) is np.bool_(not truth):
                yield from facts_if(x.op.operands[0], taken)
                yield from facts_if(result, truth)
    for term in folding.terms(x, truth):
        yield from facts_if(term, truth)
