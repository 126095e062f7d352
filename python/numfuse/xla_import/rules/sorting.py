"""`sort` and `topk`. Every sort here is stable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, Value
from numfuse.hlo.terms import Term
from numfuse.xla_import import formats, routines
from numfuse.xla_import.arrays import dims_of, others
from numfuse.xla_import.errors import require
from numfuse.xla_import.rules.combiners import unknown
from numfuse.xla_import.rules.reductions import one_or_many
from numfuse.xla_import.shapes import F32, F64, PRED, S32
from numfuse.xla_import.syntax import Computation, Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_kind, rule

# `topk` inserts into a short list, in place of sorting, for up to so many results with at least so
# many candidates for each. An estimate.
_MAX_INSERTED, _MIN_CANDIDATES = 64, 16


def _paired(first: Sequence[Tensor], second: Sequence[Tensor]) -> list[Tensor]:
    return [x for pair in zip(first, second, strict=True) for x in pair]


def _depends_on(x: Value, sources: Sequence[Tensor]) -> bool:
    seen, pending = {x}, [x]
    while pending:
        op = pending.pop().op
        fresh = set(op.inputs) - seen if op else set()
        seen |= fresh
        pending += fresh
    return any(source.value in seen for source in sources)


def _key_side(t: Translator, comparator: Computation, arrays: Sequence[Tensor]) -> int | None:
    """0 if the comparator is `key(a) < key(b)`, and 1 if it is `key(b) < key(a)`."""
    a, b = ([unknown(x.type) for x in arrays] for _ in range(2))
    (forward,) = t.try_out(comparator, _paired(a, b), [PRED])
    if not t.is_pointwise(comparator) or forward.value.opcode != "less":
        return None
    with t.aside():  # In which equal ops are one.
        ops = [t.map(comparator, _paired(*pair), [PRED])[0].value.op for pair in ((a, b), (b, a))]
    one, other = (op.operands if op and op.opcode == "less" else () for op in ops)
    sides = [k for k, x in enumerate(one) if not _depends_on(x, b)]
    return sides[0] if len(sides) == 1 and one == other[::-1] else None


def _as_integers(key: Term) -> Term:
    """Integers in the same order."""
    if key.dtype.kind == "f":
        return formats.total_order(key + 0, F32 if key.dtype == np.float32 else F64)
    return key.astype(np.int8) if key.dtype.kind == "b" else key


def _order_by_key(t: Translator, key: Term, count: int) -> Value:
    """The first of the positions that sort the integers along the last axis."""
    dims = dims_of(key.value)
    wanted = (*dims[:-1], count)
    if key.dtype.itemsize == 8 or dims[-1] >= 2**31:
        keys, order = t.copy_of(key.value), t.new_array(INT64, dims)
        t.call(routines.sort("argsort", key.dtype, "stable"), [keys, order], [1])
        return t.reindex(t.load(order), algebra.dims(wanted), wanted)
    # With its position in its low bits no key equals another, so NumPy's vector sort is stable.
    packed = (key.astype(INT64) << 31 | t.positions(algebra.dims(dims)[-1], dims)).value
    if count <= _MAX_INSERTED and count * _MIN_CANDIDATES <= dims[-1]:
        lowest = _lowest(t, packed, count)
    else:
        lowest = t.copy_of(packed)
        t.call(routines.sort("sort", INT64, "quicksort"), [lowest], [0])
    return (t.term(t.reindex(t.load(lowest), algebra.dims(wanted), wanted)) & 2**31 - 1).value


def _lowest(t: Translator, keys: Value, count: int) -> Value:
    """Memory with the lowest keys of each line, in order. Few get past the first comparison."""
    *outer, n = dims_of(keys)
    (place,), lowest = algebra.dims((count,)), t.new_array(INT64, (*outer, count))

    def search(index: Sequence[Index]) -> None:
        best = t.copy_of(t.full(algebra.INT64_MAX, INT64, (count + 1,)))
        t.store(t.line(best, 0, 0), t.index(algebra.INT64_MIN))
        before, own = (t.view(best, [place + k], (count,)) for k in (0, 1))

        def visit(k: Index) -> None:
            key = t.term(t.reindex(keys, (*index, k), ()))
            t.branch(
                (key < t.term(t.load(t.line(best, 0, count)))).value,
                lambda: t.store(own, key.clip(t.term(t.load(before)), t.term(t.load(own))).value),
            )

        t.repeat(n, visit)
        t.store(t.view(lowest, (*index, place), (count,)), t.load(own))

    t.for_each(outer, search)
    return lowest


def _order_by_merging(t: Translator, comparator: Computation, arrays: Sequence[Tensor]) -> Value:
    """A merge sort, which gives a permutation whatever the comparator says."""
    dims = arrays[0].dims
    n, order = dims[-1], t.new_array(INT64, dims)
    rounds = (n - 1).bit_length()

    def sort(outer: Sequence[Index]) -> None:
        places = t.alloc(INT64, (2, n))
        t.store(t.line(places, 0, 0), t.index(algebra.dims((n,))[0], (n,)))

        def merge_all(round: Index) -> None:
            width = t.assume((t.positions(1) << t.positions(round)).value, 1, n)
            source, target = (t.line(places, 0, (round + k) % 2) for k in (0, 1))
            t.repeat(
                (n - 1) // (2 * width) + 1, lambda k: merge(source, target, k * 2 * width, width)
            )

        def merge(source: Value, target: Value, start: Index, width: Index) -> None:
            middle, end = (algebra.minimum(start + k * width, n) for k in (1, 2))

            def take(k: Index, taken: Value) -> list[Value]:
                left = t.term(taken)
                right = t.positions(middle + start + k) - left
                firsts = [t.load(t.line(source, 0, _within(t, x, n))) for x in (right, left)]
                items = [
                    [x.holding(t.reindex(x.value, (*outer, at), ())) for x in arrays]
                    for at in (t.assume(first, 0, n - 1) for first in firsts)
                ]
                is_before = t.term(t.map(comparator, _paired(*items), [PRED])[0].value)
                from_right = (left >= t.positions(middle)) | (
                    (right < t.positions(end)) & is_before
                )
                chosen = t.elementwise("select", from_right.value, *firsts)
                t.store(t.line(target, 0, start + k), chosen)
                return [from_right.where(left, left + 1).value]

            t.repeat(end - start, take, t.index(start))

        t.repeat(rounds, merge_all)
        t.store(
            t.view(order, (*outer, *algebra.dims((n,))), (n,)),
            t.load(t.line(places, 0, rounds % 2)),
        )

    t.for_each(dims[:-1], sort)
    return t.load(order)


def _within(t: Translator, x: Term, n: int) -> Index:
    return folding.index_of(t.clamped(x.value, n - 1))


def _permuted(t: Translator, x: Value, order: Value) -> Value:
    dims = dims_of(order)
    if t.exact(x) == algebra.dims(x.shape)[-1]:
        return t.convert(order, x.dtype)
    return t.gather(x, [*(t.index(d, dims) for d in algebra.dims(dims)[:-1]), order])


@rule("sort", "dimensions is_stable to_apply")
def sort(t: Translator, i: Instruction, first: Tensor, *rest: Tensor) -> Any:
    require(all(x.dims == first.dims for x in rest), "its operands must have the same sizes")
    axis, comparator = i.axis("dimensions", first.rank), i.computation("to_apply")
    axes = [*others(first.rank, [axis]), axis]
    arrays = [x.holding(t.transpose(x.value, axes)) for x in (first, *rest)]
    side = _key_side(t, comparator, arrays)
    if 0 in first.dims or first.dims[axis] == 1:
        return one_or_many((first, *rest))
    key = None if side is None else _key(t, comparator, arrays, side)
    order = (
        _order_by_key(t, key, first.dims[axis]) if key else _order_by_merging(t, comparator, arrays)
    )
    results = [x.holding(t.spread(_permuted(t, x.value, order), axes, first.dims)) for x in arrays]
    return one_or_many(results)


def _key(
    t: Translator, comparator: Computation, arrays: Sequence[Tensor], side: int
) -> Term | None:
    """Integers that rise as the elements must."""
    dims = arrays[0].dims
    # Nothing is known of new memory, so the comparison cannot fold. No code will read it.
    unset = [x.holding(t.load(t.alloc(x.value.dtype, dims))) for x in arrays]
    op = t.map(comparator, _paired(arrays, unset), [PRED])[0].value.op
    if not op or op.opcode != "less" or op.operands[side].shape != dims:
        return None
    if _depends_on(op.operands[side], unset):
        return None
    key = _as_integers(t.term(op.operands[side]))
    return ~key if side else key


@rule("topk", "k largest is_stable")
def topk(t: Translator, i: Instruction, x: Tensor) -> Any:
    return top(t, x, i.integer("k"), i.flag("largest", True))


def top(t: Translator, x: Tensor, k: int, largest: bool) -> tuple[Tensor, Tensor]:
    require(x.dims and 0 <= k <= x.dims[-1] <= 2**31, f"{x} has no {k} elements along a last axis")
    require_kind(x.type, "biuf")
    dims = (*x.dims[:-1], k)
    if 0 in dims:
        return x.holding(t.full(0, x.value.dtype, dims)), Tensor(S32, t.full(0, S32.carrier, dims))
    key = t.term(x.value)
    key = formats.total_order(key, x.type) if x.type.kind == "f" else _as_integers(key)
    order = _order_by_key(t, ~key if largest else key, k)
    return x.holding(_permuted(t, x.value, order)), Tensor(S32, t.convert(order, S32.carrier))
