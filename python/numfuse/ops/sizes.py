"""Questions about sizes and indices, and the checks that settle what cannot be proved."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import INT64_MAX, INT64_MIN, Apply, Index, Shape, Symbol
from numfuse.hlo.ir import MAX_SIZE, Value
from numfuse.ops.python_numbers import static_int, to_index
from numfuse.ops.tracing import builder
from numfuse.ops.values import ask, fail, prim

# Loop variables and clamps that one search for a guard may eliminate. An estimate: three nested
# loops with a clamp each.
_GUARD_DEPTH = 6


def _sufficient_guards(e: Index, depth: int = _GUARD_DEPTH) -> list[Index] | None:
    """Facts about the parameters that hold in this call, and from which `e >= 0` follows."""
    b = builder()
    if (example := b.example(e)) is not None:
        return [e] if example >= 0 else None
    if depth == 0:
        return [] if algebra.nonnegative(e) else None
    atom = max(atom for atom in algebra.atoms(e) if b.example(atom.expr) is None)
    slope, rest = algebra.split_linear(e, atom) or (0, 0)
    if not isinstance(slope, int) or slope == 0:
        return None

    def at(bound: Index) -> list[Index] | None:
        return _sufficient_guards(slope * bound + rest, depth - 1)

    if isinstance(atom, Symbol):
        return at(atom.low if slope > 0 else atom.high)
    assert isinstance(atom, Apply)
    if atom.kind == "dim":
        return at(0 if slope > 0 else atom.b - 1)
    if atom.kind in ("min", "max"):
        first, second = at(atom.a), at(atom.b)
        if (slope > 0) != (atom.kind == "min"):
            return second if first is None else first
        return None if first is None or second is None else first + second
    return None


def at_most(low: Index, high: Index) -> bool | None:
    """Whether `low <= high`: by proof, or by guards on entry. None if it must wait until run."""
    b = builder()
    answer = b.decide(high - low)
    if answer is None and (guards := _sufficient_guards(high - low)) is not None:
        for guard in guards:
            b.guard(guard)
        return True
    return answer


def is_equal(a: Index, b: Index) -> bool | None:
    return True if a == b else builder().decide_equal(a, b)


def smaller(a: Index, b: Index) -> Index:
    answer = at_most(a, b)
    return algebra.minimum(a, b) if answer is None else a if answer else b


def larger(a: Index, b: Index) -> Index:
    answer = at_most(b, a)
    return algebra.maximum(a, b) if answer is None else a if answer else b


def at_most_value(low: Index, high: Index) -> Value:
    """`low <= high`, as a scalar."""
    b = builder()
    answer = at_most(low, high)
    return prim.less_equal(b.index(low), b.index(high)) if answer is None else b.constant(answer)


def equal_value(first: Index, second: Index) -> Value:
    b = builder()
    answer = is_equal(first, second)
    return prim.equal(b.index(first), b.index(second)) if answer is None else b.constant(answer)


def all_of(*conditions: Value) -> Value:
    return functools.reduce(prim.bit_and, conditions, builder().constant(True))


def any_of(*conditions: Value) -> Value:
    return functools.reduce(prim.bit_or, conditions, builder().constant(False))


def require(ok: Value, error: type[Exception] | None, message: str, *details: Index) -> None:
    """`Builder.check`, which stops the tracing of this path if it always fails."""
    b = builder()
    known = folding.constant_of(ok)
    if not known:
        shown = [
            e if not isinstance(e, int) else min(max(e, INT64_MIN), INT64_MAX) for e in details
        ]
        b.check(ok, error, message, *map(b.index, shown))
        if known is not None:
            fail((error or ValueError)(message))


def require_equal(first: Index, second: Index, message: str) -> Index:
    """The size that both must be, or ValueError; `message` may show the two."""
    require(equal_value(first, second), ValueError, message, first, second)
    return second if isinstance(second, int) else first


def wrap_negative(i: Index, n: Index) -> Index:
    """`i + n` if `i` is negative, else `i`."""
    positive = at_most(0, i)
    if positive is not None:
        return i if positive else i + n
    b = builder()
    value = b.index(i)
    return b.as_index(prim.select(prim.less(value, 0), prim.add(value, b.index(n)), value))


def _broadcast_size(first: Index, second: Index, error: type[Exception]) -> Index:
    if first == 1 or second == 1:
        return second if first == 1 else first
    if not is_equal(first, second):
        units = [is_equal(n, 1) for n in (first, second)]
        if any(units):
            return second if units[0] else first
        # A size that turns out to be 1 broadcasts, which is left to the Python function.
        message = "operands could not be broadcast together: sizes {} and {}"
        require(
            equal_value(first, second), None if None in units else error, message, first, second
        )
    return second if isinstance(second, int) else first


def broadcast_shapes(*shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    result: list[Index] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, n in enumerate(shape, len(result) - len(shape)):
            result[axis] = _broadcast_size(result[axis], n, error)
    return tuple(result)


def broadcast_map(shape: Shape, target: Shape) -> Shape:
    """The index map that stretches `shape` to `target`, which is checked to be possible."""
    if len(shape) > len(target):
        fail(ValueError(f"could not broadcast {len(shape)} dimensions into {len(target)}"))
    extra = len(target) - len(shape)
    index_map: list[Index] = []
    for n, wanted, dim in zip(shape, target[extra:], algebra.dims(target)[extra:], strict=True):
        unit = n == 1 or (not is_equal(n, wanted) and is_equal(n, 1))
        if not unit:
            message = "could not broadcast an axis of size {} into size {}"
            require(
                equal_value(n, wanted), None if unit is None else ValueError, message, n, wanted
            )
        index_map.append(0 if unit else dim)
    return tuple(index_map)


def stretch(x: Value, shape: Shape) -> Value:
    """`x` broadcast to `shape`."""
    return x if x.shape == shape else builder().reindex(x, broadcast_map(x.shape, shape), shape)


def to_sequence(obj: Any) -> Sequence[Any]:
    """The items of an argument that is one number or a sequence of them."""
    if isinstance(obj, tuple | list | range):
        return obj
    return list(obj) if getattr(obj, "ndim", None) else [obj]


def to_indices(obj: Any) -> Shape:
    return tuple(map(to_index, to_sequence(obj)))


def to_size(n: Index, message: str = "negative dimensions are not allowed") -> Index:
    """A size for a new array."""
    require(at_most_value(0, n), ValueError, message)
    require(at_most_value(n, MAX_SIZE), MemoryError, "Unable to allocate {} elements", n)
    return larger(n, 0)


def to_shape(obj: Any) -> Shape:
    return tuple(map(to_size, to_indices(obj)))


def to_axis(axis: Any, ndim: int) -> int:
    return ask(normalize_axis_index, static_int(axis), ndim)


def to_axes(axis: Any, ndim: int, repeats: bool = False) -> tuple[int, ...]:
    """The axes that an `axis=` argument names; None means all."""
    if axis is None:
        return tuple(range(ndim))
    axes = [static_int(k) for k in to_sequence(axis)]
    return tuple(ask(normalize_axis_tuple, axes, ndim, allow_duplicate=repeats))


def replaced(items: Sequence[Index], axis: int, *new: Index) -> Shape:
    """`items` with `new` in place of the one at `axis`."""
    return (*items[:axis], *new, *items[axis + 1 :])
