"""`scatter`. Updates are applied in order, and a window that is partly outside is dropped."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.hlo import algebra, folding, primitives
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import BOOL, Value
from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import Dims, others
from numfuse.xla_import.errors import Invalid, require
from numfuse.xla_import.rules import indexing
from numfuse.xla_import.rules.combiners import REPLACE, combiners_of
from numfuse.xla_import.rules.indexing import Starts
from numfuse.xla_import.syntax import Computation, Instruction
from numfuse.xla_import.translator import Tensor, Translator, Update, rule

_NAMES = "scatter_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims"


class Scatter(NamedTuple):
    t: Translator
    computation: Computation
    updates: Sequence[Tensor]
    starts: Starts
    window: dict[int, int]
    highest: Dims  # Start along each axis.

    def write(self, *refs: Value) -> None:
        t, (update, *more) = self.t, self.updates
        combiner = combiners_of(t, self.computation, [x.type for x in self.updates])[0]
        is_simple = not (more or update.type.is_narrow) and math.prod(self.starts.batch) > 1
        if not is_simple or not combiner:
            return t.for_each(self.starts.batch, lambda index: self._write_one(refs, index))
        inside = self._inside(self.starts.vectors)
        is_sure = folding.constant_of(folding.splat_of(inside.value) or inside.value) is np.True_
        if not is_sure and (combiner == REPLACE or update.type.kind == "c"):
            return t.for_each(self.starts.batch, lambda index: self._write_one(refs, index))
        values = update.value
        if not is_sure:
            batch_axes = others(update.rank, list(self.window.values()))
            is_wanted = t.spread(
                t.broadcast(inside.value, self.starts.batch), batch_axes, update.dims
            )
            neutral = primitives.identity(combiner, values.dtype)
            neutral = -neutral if combiner == "add" and update.type.kind == "f" else neutral  # type: ignore[operator]
            values = t.elementwise("select", is_wanted, values, t.constant(neutral))
        at = indexing.element_positions(t, self.starts, self.window, self.highest, update.dims)
        t.scatter(refs[0], at, values, None if combiner == REPLACE else combiner)

    def _inside(self, vectors: dict[int, Value]) -> Term:
        t, tests = self.t, list[Term]()
        for axis, start in vectors.items():
            is_plain = start.shape and t.exact(start) is None
            x = t.term(
                start if is_plain and t.fits(self.highest[axis], start.dtype) else t.widened(start)
            )
            tests += x >= 0, x <= self.highest[axis]
        return functools.reduce(operator.and_, tests, t.term(t.constant(True, BOOL)))

    def _write_one(self, refs: Sequence[Value], index: Sequence[Index]) -> None:
        t, dims = self.t, self.updates[0].dims
        sizes = [dims[at] for at in self.window.values()]
        within, batch = algebra.dims(sizes), iter(index)
        own = dict(zip(self.window.values(), within, strict=True))
        source = [own[k] if k in own else next(batch) for k in range(len(dims))]
        starts = {
            axis: t.widened(t.reindex(x, index, ())) for axis, x in self.starts.vectors.items()
        }

        def combine() -> None:
            offsets = dict(zip(self.window, within, strict=True))
            offsets.update((axis, index[k]) for axis, k in self.starts.paired.items())
            place = [offsets.get(axis, 0) for axis in range(len(self.highest))]
            for axis, start in starts.items():
                place[axis] += folding.index_of(t.clamped(start, self.highest[axis]))
            views = [t.view(ref, place, sizes) for ref in refs]
            old = [x.holding(t.load(view)) for x, view in zip(self.updates, views, strict=True)]
            new = [x.holding(t.reindex(x.value, source, sizes)) for x in self.updates]
            results = t.map(self.computation, old + new, [x.type for x in new])
            for view, y in zip(views, results, strict=True):
                t.store(view, y.value)

        inside = self._inside(starts).value
        if folding.constant_of(inside) is np.True_:
            combine()
        else:
            t.branch(inside, combine)


@rule(
    "scatter",
    f"{' '.join(_NAMES)} update_window_dims inserted_window_dims index_vector_dim to_apply "
    "indices_are_sorted unique_indices",
    trees=True,
)
def scatter(t: Translator, i: Instruction, *operands: Any) -> Any:
    count = len(operands) // 2
    require(count and len(operands) % 2, "it takes arrays, indices, and an update for each array")
    require(not any(type(x) is tuple for x in operands), "an operand is a tuple")
    arrays, (indices, *updates) = operands[:count], t.arrays(operands[count:])
    dims = arrays[0].dims
    starts = indexing.read_starts(t, i, dims, indices, _NAMES)
    window = indexing.window_axes(
        i, len(dims), starts, ("update_window_dims", "inserted_window_dims")
    )
    rank = len(window) + len(starts.batch)
    require(updates[0].rank == rank, f"an update must have {rank} axes")
    sizes = [updates[0].dims[window[axis]] if axis in window else 1 for axis in range(len(dims))]
    expected = indexing.all_slices(starts, window, sizes)
    for x, update in zip(arrays, updates, strict=True):
        require(x.dims == dims, "its arrays must have the same sizes")
        if (update.type, update.dims) != (x.type, expected):
            raise Invalid(f"an update must have the shape {x.type}{list(expected)}, not {update}")
    require(all(sizes[axis] <= dims[axis] for axis in window), "a window is larger than the array")
    computation = i.computation("to_apply")
    combiners_of(t, computation, [x.type for x in updates])
    if 0 in dims or 0 in expected:
        return arrays if count > 1 else arrays[0]
    highest = tuple(n - size for n, size in zip(dims, sizes, strict=True))
    plan = Scatter(t, computation, updates, starts, window, highest)
    if count == 1:
        return Update(arrays[0].type, dims, arrays[0], plan.write, t.location)
    refs = [t.copy_of(x.value) for x in t.arrays(arrays)]
    plan.write(*refs)
    return tuple(x.holding(t.load(ref)) for x, ref in zip(updates, refs, strict=True))
