"""Medians and quantiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.ir import INT64, Value
from numfuse.ops import layout
from numfuse.ops.array import new_array
from numfuse.ops.conversion import asarray, is_python_number
from numfuse.ops.library import networks
from numfuse.ops.library.control import leave_empty_to_numpy, require_all, unwrapped
from numfuse.ops.library.sorting import selected
from numfuse.ops.rearranging import grouped
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, to_axes
from numfuse.ops.tracing import Unsupported
from numfuse.ops.values import FLOAT64, ask

# The longest line for which the result of np.nanmedian has the memory order of its input.
_SHORT_LINE = 599
# How the methods that pick one element round its position.
_ROUNDINGS = {"lower": xp.floor, "higher": xp.ceil, "nearest": xp.rint}


class _Ranked:
    """The lines of an array along some axes. With `skips_nan`, only their numbers count."""

    def __init__(self, obj: Any, axis: Any, skips_nan: bool) -> None:
        self.source = a = asarray(obj)
        if a.dtype.kind == "c":
            raise Unsupported("medians and quantiles of complex numbers do not compile")
        self.axes = to_axes(axis, a.ndim)
        leave_empty_to_numpy(algebra.product(a.sizes))
        kept = [k for k in range(a.ndim) if k not in self.axes]
        self.lines = (
            a.transpose(*kept, *self.axes)
            if len(self.axes) == 1
            else new_array(grouped(a.read(), *([k] for k in kept), self.axes))
        )
        self._skips_nan = skips_nan and a.dtype.kind == "f"
        self._last: Any = None  # The greatest of each line, if that may be a NaN that counts.
        self.count = self.lines.shape[-1]
        if self._skips_nan:
            self.count = xp.sum(~xp.isnan(self.lines), -1)
            require_all(self.count > 0, None, "NumPy warns about a slice that is all NaN")

    def at(self, *ranks: Any) -> list[Any]:
        """For each rank, that element of each line. Ranks may have one more axis in front."""
        lines = self.lines.read()
        minds_nan = lines.dtype.kind == "f" and not self._skips_nan
        ranks = (*ranks, self.count - 1) if minds_nan else ranks
        if networks.suits(lines) and not self._skips_nan:
            found = _from_network(lines, ranks)
        else:
            *outer, _ = self.lines.shape
            leading = ranks[0].shape[:1] if getattr(ranks[0], "ndim", 0) > len(outer) else ()
            wanted = xp.empty((*outer, len(ranks), *leading), INT64)
            ours, first = range(len(outer), wanted.ndim), range(1 + len(leading))
            for k, rank in enumerate(ranks):
                xp.moveaxis(wanted, tuple(ours), tuple(first))[k] = rank
            flat = wanted.reshape(*outer, len(ranks) * (leading[0] if leading else 1))
            table = selected(self.lines, flat).reshape(wanted.shape)
            found = [xp.moveaxis(table, tuple(ours), tuple(first))[k] for k in range(len(ranks))]
        self._last = found.pop() if minds_nan else None
        return found

    def finish(self, x: Any, keepdims: Any, order: Sequence[int] | None, leading: int = 0) -> Any:
        """A result for each line, unless the line has a NaN, which sorts last."""
        if self._last is not None:
            x = xp.where(xp.isnan(self._last), self._last, x)
        x = new_array(x.read(), order)
        if keepdims:
            return xp.expand_dims(x, tuple(leading + k for k in self.axes))
        return unwrapped(x)


def _from_network(lines: Value, ranks: Sequence[Any]) -> list[Any]:
    by_rank = [new_array(x) for x in networks.ranked(lines)]
    table, grid = xp.stack(by_rank, -1), xp.indices(by_rank[0].shape, sparse=True)
    return [by_rank[rank] if isinstance(rank, int) else table[(*grid, rank)] for rank in ranks]


def _median(a: Any, axis: Any, keepdims: Any, skips_nan: bool) -> Any:
    ranked = _Ranked(a, axis, skips_nan)
    low, high = ranked.at((ranked.count - 1) // 2, ranked.count // 2)
    dtype = low.dtype if low.dtype.kind == "f" else FLOAT64
    low, high = (x.astype(np.result_type(dtype, np.float32)) for x in (low, high))
    # A lone middle element is not added to itself, which could overflow.
    is_even = ranked.count % 2 == 0
    total = 0 + low + xp.where(is_even, high, 0)
    source, order = ranked.source, None
    is_one_axis = len(ranked.axes) == 1 and source.ndim > 2
    if is_one_axis and (not skips_nan or at_most(ranked.lines.sizes[-1], _SHORT_LINE)):
        order = layout.without_axes(layout.named_order("K", source.ndim, source.ref), ranked.axes)
    return ranked.finish(xp.where(is_even, total / 2, total).astype(dtype), keepdims, order)


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _median(a, axis, keepdims, skips_nan=False)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _median(a, axis, keepdims, skips_nan=True)


def _interpolated(ranked: _Ranked, position: Any, method: str, is_weak: bool) -> Any:
    below = xp.floor(position)
    share = position - below
    if method == "midpoint":
        share = xp.where(share == 0, 0, 0.5).astype(position.dtype)
    else:
        # NumPy takes the last element as number -1, which shows where it is infinite.
        share = xp.where(position >= ranked.count - 1, position + 1, share)
    rank = unwrapped(xp.minimum(below.astype(INT64), ranked.count - 1))
    low, high = ranked.at(rank, xp.minimum(rank + 1, ranked.count - 1))
    dtype = np.result_type(low.dtype, 1.0 if is_weak else share.dtype)
    gap = (high - low).astype(dtype)
    upwards = low + gap * share.astype(dtype)
    is_nearer_high = share >= 0.5
    rest = xp.where(is_nearer_high, gap * (1 - share).astype(dtype), 0)
    return xp.where(is_nearer_high, xp.subtract(high, rest, dtype=dtype), upwards)


def _define_quantile(function: Any, scale: int, skips_nan: bool) -> None:
    @implements(function)
    def quantile(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False
    ) -> Any:
        if method not in ("linear", "midpoint", *_ROUNDINGS):
            raise Unsupported(f"the quantile method {method!r} does not compile")
        a, shares = asarray(a), asarray(q)
        is_weak = is_python_number(q)
        # The rule for the result's dtype has changed between versions, so NumPy is asked.
        sample = (
            shares.dtype.type(0).item() if is_weak else np.zeros((1,) * shares.ndim, shares.dtype)
        )
        dtype = ask(function, np.ones(2, a.dtype), sample, method=method).dtype
        shares = asarray(shares / scale if scale > 1 else shares)
        if shares.dtype != FLOAT64 or shares.ndim > 1:
            raise Unsupported("quantiles compile as Python floats, or a vector of float64")
        message = f"{function.__name__} must be in the range [0, {scale}]"
        require_all((shares >= 0) & (shares <= 1), ValueError, message)
        ranked = _Ranked(a, axis, skips_nan)
        leading = shares.ndim
        position = (ranked.count - 1) * shares[(..., *[None] * (ranked.lines.ndim - 1) * leading)]
        if method in _ROUNDINGS:
            [result] = ranked.at(unwrapped(_ROUNDINGS[method](position).astype(INT64)))
        else:
            result = _interpolated(ranked, position, method, is_weak)
        # Skipping NaN, NumPy works line by line, so the quantiles of a line lie together.
        order = (*range(leading, result.ndim), *range(leading)) if skips_nan else None
        return ranked.finish(result.astype(dtype), keepdims, order, leading)


_define_quantile(np.quantile, 1, skips_nan=False)
_define_quantile(np.percentile, 100, skips_nan=False)
_define_quantile(np.nanquantile, 1, skips_nan=True)
_define_quantile(np.nanpercentile, 100, skips_nan=True)
