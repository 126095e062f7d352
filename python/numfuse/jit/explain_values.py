"""Stand-ins for what traced code would give: right in type and shape, but not in value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from numfuse.frontend import Trace
from numfuse.frontend.values import UNBOUND
from numfuse.hlo import algebra, folding
from numfuse.hlo.ir import Value
from numfuse.jit.clustering.outlining import Outline
from numfuse.jit.guards import Call, Signature

_SOME_SIZE = 64  # For a size that depends on data.


def results_of(trace: Trace, args: tuple[Any, ...]) -> Iterator[Any]:
    """One for each form that the result can take."""
    call = Call(args, {})
    registers = Signature.of(call, trace.steps).entry().registers(*call)
    pairs = zip(trace.outputs, trace.module.body.results, strict=True)
    leaves = [_leaf(output[0], value) for output, value in pairs]

    def options(node: Any) -> Iterator[Any]:
        match node:
            case ("choice", _, nodes):
                yield from (value for each in nodes for value in options(each))
            case ("output", k):
                yield leaves[k]
            case ("register", k):
                yield registers[k]
            case ("constant", value):
                yield value
            case ("tuple", nodes):
                yield tuple(map(one, nodes))
            case ("list", nodes):
                yield list(map(one, nodes))
            case ("dict", keys, nodes):
                yield dict(zip(keys, map(one, nodes), strict=True))
            case ("call", make, nodes):
                yield make(*map(one, nodes))

    def one(node: Any) -> Any:
        return max(options(node), key=lambda value: (value is not UNBOUND, value is not None))

    template = trace.result[2][0] if trace.changes else trace.result
    return (result for result in options(template) if result is not None)


def outputs_of(outline: Outline, trace: Trace, args: tuple[Any, ...]) -> dict[str, Any]:
    """The variables that a cluster hands back if it runs to its end."""
    names = outline.outputs[outline.last.last]
    for code, _, *values in results_of(trace, args):
        if code > 0 and len(values) == len(names) + len(outline.appended):
            return dict(zip(names, values, strict=False))
    return {}


def _leaf(kind: str, value: Value) -> Any:
    if kind == "array":
        return np.zeros([n if isinstance(n, int) else _SOME_SIZE for n in value.shape], value.dtype)
    number = folding.constant_of(value)
    if number is None and kind == "int":
        low, high = algebra.interval(folding.index_of(value))
        return int(max(low, min(high, 1)))
    number = value.dtype.type(1) if number is None else number
    return number if kind == "scalar" else number.item()
