"""Rearrangements of pure values. Each is one `reindex`."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import INT64, Value, dense
from numfuse.ops import layout
from numfuse.ops.tracing import builder


def transposition(shape: Shape, axes: Sequence[int]) -> tuple[Shape, Shape]:
    """The index map and the shape of `np.transpose`."""
    result = tuple(shape[axis] for axis in axes)
    dims = algebra.dims(result)
    return tuple(dims[k] for k in layout.inverse(axes)), result


def reshaping(old: Shape, new: Shape) -> Shape:
    """The index map of `np.reshape`. Axes that both shapes start or end with are left alone."""
    dims = algebra.dims(new)
    if 0 in old:
        return (0,) * len(old)
    if old and new and old[0] == new[0]:
        return (dims[0], *algebra.apply_map(reshaping(old[1:], new[1:]), dims[1:]))
    if old and new and old[-1] == new[-1]:
        return (*reshaping(old[:-1], new[:-1]), dims[-1])
    flat = algebra.dot(dims, dense(INT64, new).strides)
    long_axes = iter(algebra.unravel(flat, [n for n in old if n != 1]))
    return tuple(0 if n == 1 else next(long_axes) for n in old)


def permuted(x: Value, axes: Sequence[int]) -> Value:
    return builder().reindex(x, *transposition(x.shape, axes))


def reshaped(x: Value, shape: Sequence[Index]) -> Value:
    """`x` in another shape of the same size, in C order."""
    return builder().reindex(x, reshaping(x.shape, tuple(shape)), shape)


def flattened(x: Value) -> Value:
    return reshaped(x, [algebra.product(x.shape)])


def placed(x: Value, axis: int, shape: Shape) -> Value:
    """`x` repeated to fill `shape`, in which its own axes start at `axis`."""
    return builder().reindex(x, algebra.dims(shape)[axis : axis + len(x.shape)], shape)


def fixing(shape: Shape, positions: dict[int, Index]) -> tuple[Shape, Shape]:
    """The index map and the shape that result from fixing some axes at the given positions."""
    rest = tuple(n for axis, n in enumerate(shape) if axis not in positions)
    dims = iter(algebra.dims(rest))
    return tuple(positions[k] if k in positions else next(dims) for k in range(len(shape))), rest


def picked(x: Value, positions: dict[int, Index]) -> Value:
    return builder().reindex(x, *fixing(x.shape, positions))
