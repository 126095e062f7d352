"""Rearrangements of pure values. Each is one `reindex`."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.index_maps import fixing, reshaping, transposition
from numfuse.hlo.ir import Value
from numfuse.ops.tracing import builder


def permuted(x: Value, axes: Sequence[int]) -> Value:
    return builder().reindex(x, *transposition(x.shape, axes))


def reshaped(x: Value, shape: Sequence[Index]) -> Value:
    """`x` in another shape of the same size, in C order."""
    return builder().reindex(x, reshaping(x.shape, tuple(shape)), shape)


def grouped(x: Value, *groups: Sequence[int]) -> Value:
    """`x` with one axis for each group of its own, of which the last varies fastest."""
    shape = [algebra.product(x.shape[axis] for axis in group) for group in groups]
    return reshaped(permuted(x, [axis for group in groups for axis in group]), shape)


def flattened(x: Value) -> Value:
    return reshaped(x, [algebra.product(x.shape)])


def placed(x: Value, axis: int, shape: Shape) -> Value:
    """`x` repeated to fill `shape`, in which its own axes start at `axis`."""
    return builder().reindex(x, algebra.dims(shape)[axis : axis + len(x.shape)], shape)


def picked(x: Value, positions: dict[int, Index]) -> Value:
    return builder().reindex(x, *fixing(x.shape, positions))
