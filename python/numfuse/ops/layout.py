"""NumPy's rules for the memory order of results. An order lists the axes, outermost first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root
from numfuse.hlo.ir import Value
from numfuse.ops.sizes import is_equal
from numfuse.ops.tracing import builder
from numfuse.ops.values import fail

Order: TypeAlias = tuple[int, ...]
# Stands for a run-time size when strides are compared: larger than any literal step.
_TYPICAL_SIZE = 2**32


def _magnitudes(ref: Value) -> list[int]:
    """Numbers that compare as the absolute strides of `ref` do."""
    b = builder()
    strides = [0 if n == 1 else s for n, s in zip(ref.shape, ref.strides, strict=True)]
    if all(isinstance(s, int) for s in strides):
        return [abs(s) for s in strides if isinstance(s, int)]
    given = any(symbol.source.kind == "stride" for s in strides for symbol in algebra.symbols(s))
    if given and all(b.example(s) is not None for s in strides):
        absolute = [s if b.decide(s) else -s for s in strides]
        return [sum(not b.decide(other - s) for other in (0, *absolute)) for s in absolute]
    # Otherwise the order follows from how the strides were made, whatever the sizes are.
    base = root(ref)
    sizes = dict.fromkeys(atom for n in base.shape for atom in algebra.atoms(n))
    typical = {atom: _TYPICAL_SIZE * 3**k for k, atom in enumerate(sizes)}
    for (kind, axis), symbol in base.fields.items():
        if kind == "stride":
            typical[symbol] = _TYPICAL_SIZE ** (len(base.shape) - 1 - axis)
    numbers = [algebra.rewrite(s, lambda atom: typical.get(atom, 1)) for s in strides]
    return [abs(n) for n in numbers if isinstance(n, int)]


def _sorted_axes(axes: list[int], operands: Sequence[Sequence[int]], sign: int) -> list[int]:
    """NumPy's insertion sort: an axis passes another only if no operand objects."""
    for k in range(1, len(axes) if operands else 0):
        axis, place = axes[k], k
        for j in reversed(range(k)):
            votes = [sign * (s[axes[j]] - s[axis]) > 0 for s in operands if s[axis] and s[axes[j]]]
            if not all(votes):
                break
            place = j if votes else place
        axes.insert(place, axes.pop(k))
    return axes


def _has_order(ref: Value) -> bool:
    return sum(n != 1 for n in ref.shape) > 1


def common_order(shape: Shape, refs: Sequence[Value], ignored: int | None = None) -> Order:
    """The order of the result of an elementwise op on `refs`: theirs, or C where they differ."""
    rank = len(shape)
    operands = [[0] * (rank - len(r.shape)) + _magnitudes(r) for r in refs if _has_order(r)]
    operands = [[0 if k == ignored else s for k, s in enumerate(row)] for row in operands]
    return tuple(reversed(_sorted_axes(list(reversed(range(rank))), operands, 1)))


def joined_order(refs: Sequence[Value]) -> Order:
    """The order of the concatenation of `refs`."""
    operands = [
        [0 if n == 1 else s + 1 for n, s in zip(ref.shape, _magnitudes(ref), strict=True)]
        for ref in filter(_has_order, refs)
    ]
    return tuple(_sorted_axes(list(range(len(refs[0].shape))), operands, -1))


def c_order(rank: int) -> Order:
    return tuple(range(rank))


def is_dense(ref: Value, order: Order) -> bool | None:
    """Whether `ref` has no gaps and this order. None if that is known only at run time."""
    if 0 in ref.shape:
        return True
    step: Index = 1
    answer: bool | None = True
    for axis in reversed(order):
        n = ref.shape[axis]
        fits = n == 1 or is_equal(ref.strides[axis], step) or is_equal(n, 1)
        if not fits:
            if is_equal(ref.strides[axis], step) is False:
                return False
            answer = None
        step = step * n
    return answer


def named_order(name: Any, rank: int, like: Value | None = None) -> Order:
    """The order of a new array for an `order=` argument; "A" and "K" follow `like`."""
    forward = c_order(rank)
    letter = name.upper() if isinstance(name, str) else name
    if letter not in ("C", "F", "A", "K", None):
        fail(ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {name!r})"))
    if letter == "F":
        return forward[::-1]
    if letter == "C" or like is None or len(like.shape) != rank:
        return forward
    if not _has_order(like) or 0 in like.shape:
        return forward
    if letter == "A":
        is_fortran = is_dense(like, forward[::-1]) and not is_dense(like, forward)
        return forward[::-1] if is_fortran else forward
    magnitudes = _magnitudes(like)
    return tuple(sorted(forward, key=lambda axis: -magnitudes[axis]))


def without_axes(order: Order, dropped: Sequence[int]) -> Order:
    """The order of the axes that are left, numbered anew."""
    kept = sorted(set(order) - set(dropped))
    return tuple(kept.index(axis) for axis in order if axis in kept)


def inverse(permutation: Sequence[int]) -> Order:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
