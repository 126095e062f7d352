"""Replaces costly functions of a byte by a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.interpreter import evaluate_if_silent
from numfuse.hlo.ir import INT64, Module, Op, Value
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.passes.rewriter import Rewriter, contains

# Elements below which the table's cache lines may cost more than they save. An estimate.
_MIN_ELEMENTS = 4096
# Costs per element, in additions. Estimates from the throughput of x86-64 vector units.
_COSTS = {"ufunc": 30, "divide": 8, "sqrt": 8, "quotient": 8, "remainder": 8}
_GATHER_COST = 20  # Likewise, of a look at the table.
_BYTES = np.arange(256, dtype=np.uint8)


class _Function(NamedTuple):
    """An array that is `table[source]`, and what computing it directly would cost."""

    source: Value
    table: Any
    cost: int


def tabulate(module: Module) -> Module:
    """Looks up the elementwise functions of one large int8 or uint8 array and constants.

    A function that raises a flag on any of the 256 bytes is computed as it stands.
    """
    if not contains(module, *_COSTS):
        return module
    functions: dict[Value, _Function] = {}
    for op in module.body.walk():
        if op.opcode in ELEMENTWISE and op.results[0].shape:
            functions.update(_apply(op, functions))
    chosen = {}
    for x, function in functions.items():
        if function.cost > _GATHER_COST:
            users = module.body.users.get(x, ())
            if not all(isinstance(op, Op) and functions.keys() & op.results for op in users):
                chosen[x] = function
    return _Tabulator(module, chosen).run() if chosen else module


def _as_source(x: Value) -> _Function | None:
    is_byte = x.dtype.kind in "iu" and x.dtype.itemsize == 1
    if not is_byte or algebra.nonnegative(_MIN_ELEMENTS - 1 - algebra.product(x.shape)):
        return None
    return _Function(x, _BYTES.view(x.dtype), 0)


def _apply(op: Op, functions: dict[Value, _Function]) -> dict[Value, _Function]:
    operands, found = [], []
    for x in op.operands:
        if (constant := folding.constant_of(x)) is not None:
            operands.append(constant)
        elif function := functions.get(x) or _as_source(x):
            operands.append(function.table)
            found.append(function)
        else:
            return {}
    # Other libraries' ufuncs may warn, or have state.
    is_foreign = op.opcode == "ufunc" and op.attrs["ufunc"] is not vars(np).get(
        op.attrs["ufunc"].__name__
    )
    if is_foreign or len({function.source for function in found}) != 1:
        return {}
    if (tables := evaluate_if_silent(op, operands)) is None:
        return {}
    cost = _COSTS.get(op.opcode, 1) + max(function.cost for function in found)
    return {y: _Function(found[0].source, t, cost) for y, t in zip(op.results, tables, strict=True)}


class _Tabulator(Rewriter):
    def __init__(self, module: Module, chosen: dict[Value, _Function]) -> None:
        super().__init__(module)
        self._chosen = chosen

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = list(self.copy(op))
        for k, x in enumerate(op.results):
            if function := self._chosen.get(x):
                byte = self.convert(self.new(function.source), _BYTES.dtype)
                results[k] = self.gather(self.constant(function.table), [self.convert(byte, INT64)])
        return results
