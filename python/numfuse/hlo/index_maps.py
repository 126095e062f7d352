"""The index maps of common rearrangements, for `reindex` and `view`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def transposition(shape: Shape, axes: Sequence[int]) -> tuple[Shape, Shape]:
    """The index map and the shape of `np.transpose`."""
    result = tuple(shape[axis] for axis in axes)
    dims = algebra.dims(result)
    return tuple(dims[k] for k in inverse(axes)), result


def fixing(shape: Shape, positions: Mapping[int, Index]) -> tuple[Shape, Shape]:
    """The index map and the shape that result from fixing some axes at the given positions."""
    rest = tuple(n for axis, n in enumerate(shape) if axis not in positions)
    dims = iter(algebra.dims(rest))
    return tuple(positions[k] if k in positions else next(dims) for k in range(len(shape))), rest


def ravel(index: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The number of an element, in C order."""
    return algebra.dot(index, [algebra.product(shape[k + 1 :]) for k in range(len(shape))])


def reshaping(old: Shape, new: Shape) -> Shape:
    """The index map of `np.reshape`, in C order."""
    return (0,) * len(old) if 0 in old else _regrouped(old, new, algebra.dims(new))


def _regrouped(old: Shape, new: Shape, index: Shape) -> Shape:
    """Divides only within each shortest run of axes that has the same size in both shapes."""
    if old and new and old[-1] == new[-1]:
        return (*_regrouped(old[:-1], new[:-1], index[:-1]), index[-1])
    starts = {algebra.product(new[:k]): k for k in range(len(new) + 1)}
    for k in range(1, len(old)):
        if (j := starts.get(algebra.product(old[:k]))) is not None:
            first = _regrouped(old[:k], new[:j], index[:j])
            return (*first, *_regrouped(old[k:], new[j:], index[j:]))
    long_axes = iter(algebra.unravel(ravel(index, new), [n for n in old if n != 1]))
    return tuple(0 if n == 1 else next(long_axes) for n in old)
