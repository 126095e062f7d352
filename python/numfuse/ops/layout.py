"""NumPy's rules for the memory order of results. An order lists the axes, outermost first."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root
from numfuse.hlo.ir import Value
from numfuse.ops.sizes import all_of, any_of, at_most_value, equal_value, is_equal
from numfuse.ops.tracing import builder
from numfuse.ops.values import fail, prim, run_in_python_unless

Order: TypeAlias = tuple[int, ...]
# Stands for a run-time size when strides are compared: larger than any literal step.
_TYPICAL_SIZE = 2**32
_OTHER_ORDER = "the memory order of an array turns out otherwise at run time"


def _magnitudes(ref: Value) -> list[int]:
    """Numbers that compare as the absolute strides of `ref` do."""
    b = builder()
    strides = [0 if n == 1 else s for n, s in zip(ref.shape, ref.strides, strict=True)]
    if all(isinstance(s, int) for s in strides):
        return [abs(s) for s in strides if isinstance(s, int)]
    base = root(ref)
    sizes = [atom for n in base.shape for atom in algebra.atoms(n)]
    others = [atom for s in base.strides for atom in algebra.atoms(s) if atom not in sizes]
    given = any(symbol.source.kind == "stride" for s in strides for symbol in algebra.symbols(s))
    given |= base.opcode == "reinterpret" and bool(others)  # As by `as_strided`.
    if given and all(b.example(s) is not None for s in strides):
        absolute = [s if b.decide(s) else -s for s in strides]
        return [sum(not b.decide(other - s) for other in (0, *absolute)) for s in absolute]
    # Otherwise the order follows from how the strides were made, whatever the sizes are.
    handed_on = base.opcode not in ("alloc", "reinterpret") and base not in b.entry.params
    typical = {atom: _TYPICAL_SIZE * 3**k for k, atom in enumerate(dict.fromkeys(sizes + others))}
    for (kind, axis), symbol in base.fields.items():
        if kind == "stride":
            typical[symbol] = _TYPICAL_SIZE ** (len(base.shape) - 1 - axis)
    numbers = [algebra.rewrite(s, lambda atom: typical.get(atom, 1)) for s in strides]
    guess = [abs(n) for n in numbers if isinstance(n, int)]
    if given or (others and handed_on):
        _require_strides_to_compare_as(ref, guess)
    return guess


def _require_strides_to_compare_as(ref: Value, magnitudes: list[int]) -> None:
    absolute = [algebra.maximum(s, -s) for s in ref.strides]
    for outer, inner in itertools.permutations(range(len(magnitudes)), 2):
        if magnitudes[outer] > magnitudes[inner] > 0 and absolute[inner] != 1:
            short = (at_most_value(ref.shape[k], 1) for k in (outer, inner))
            holds = at_most_value(absolute[inner], absolute[outer])
            run_in_python_unless(any_of(holds, *short), _OTHER_ORDER)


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


def _checked_order(
    shape: Shape, refs: Sequence[Value], order_for: Callable[[set[Index]], Order]
) -> Order:
    """`order_for(units)` is the order when those sizes are 1, so that their axes have no say.

    Where a size that is known only at run time could change the order so, that is checked.
    """
    sizes = dict.fromkeys(n for ref in refs for n in ref.shape if not isinstance(n, int))
    unsure = [n for n in sizes if not algebra.nonnegative(n - 2)]
    order = order_for({1})
    for count in range(1, len(unsure) + 1):
        for units in itertools.combinations(unsure, count):
            usual, other = (
                [axis for axis in axes if shape[axis] not in (1, *units)]
                for axes in (order, order_for({1, *units}))
            )
            if usual != other:
                are_units = all_of(*(equal_value(n, 1) for n in units))
                run_in_python_unless(prim.bit_not(are_units), _OTHER_ORDER)
    return order


def _votes(refs: Sequence[Value], least: int) -> Callable[[set[Index]], list[list[int]]]:
    """Gives each operand's magnitudes, raised by `least`, with 0 for axes of the given sizes."""
    rows = [list(zip(r.shape, _magnitudes(r), strict=True)) for r in refs if _has_order(r)]
    return lambda units: [[0 if n in units else s + least for n, s in row] for row in rows]


def common_order(shape: Shape, refs: Sequence[Value], ignored: int | None = None) -> Order:
    """The order of the result of an elementwise op on `refs`: theirs, or C where they differ."""
    rank, votes = len(shape), _votes(refs, 0)

    def order_for(units: set[Index]) -> Order:
        operands = [[0] * (rank - len(row)) + row for row in votes(units)]
        operands = [[0 if k == ignored else s for k, s in enumerate(row)] for row in operands]
        return tuple(reversed(_sorted_axes(list(reversed(range(rank))), operands, 1)))

    return _checked_order(shape, refs if rank > 2 else (), order_for)


def joined_order(shape: Shape, refs: Sequence[Value]) -> Order:
    """The order of the concatenation of `refs`, which has this shape."""
    axes, votes = range(len(shape)), _votes(refs, 1)
    return _checked_order(shape, refs, lambda units: tuple(_sorted_axes([*axes], votes(units), -1)))


def c_order(rank: int) -> Order:
    return tuple(range(rank))


def density(ref: Value, order: Order) -> Value:
    """Whether `ref` has no gaps and this order, as a scalar."""
    step: Index = 1
    fits = builder().constant(True)
    for axis in reversed(order):
        n, stride = ref.shape[axis], ref.strides[axis]
        if n != 1 and not is_equal(stride, step):
            fits = all_of(fits, any_of(equal_value(n, 1), equal_value(stride, step)))
        step = step * n
    if folding.constant_of(fits):
        return fits
    return any_of(fits, *(at_most_value(n, 0) for n in ref.shape))


def is_dense(ref: Value, order: Order) -> bool:
    """`density`, now. If that is known only at run time, a guess, which is checked."""
    actual = density(ref, order)
    if (known := folding.constant_of(actual)) is not None:
        return bool(known)
    # Strides that a loop hands on are usually C order's; others that differ in form, unequal.
    handed_on = any(x.source.kind == "stride" for s in ref.strides for x in algebra.symbols(s))
    guess = handed_on and order == c_order(len(order))
    run_in_python_unless(actual if guess else prim.bit_not(actual), _OTHER_ORDER)
    return guess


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
        is_fortran = not is_dense(like, forward) and is_dense(like, forward[::-1])
        return forward[::-1] if is_fortran else forward
    magnitudes = _magnitudes(like)
    return tuple(sorted(forward, key=lambda axis: -magnitudes[axis]))


def without_axes(order: Order, dropped: Sequence[int]) -> Order:
    """The order of the axes that are left, numbered anew."""
    kept = sorted(set(order) - set(dropped))
    return tuple(kept.index(axis) for axis in order if axis in kept)
