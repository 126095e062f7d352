"""Arrays as sets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import BOOL, INT64, MAX_SIZE, Value
from numfuse.ops.array import Array, Tensor, allocate
from numfuse.ops.conversion import asarray
from numfuse.ops.library.control import leave_empty_to_numpy, require_all
from numfuse.ops.library.searching import places_in_sorted
from numfuse.ops.library.sorting import argsort, sort
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most, to_axis
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import UINT64, cast, prim

# Members that a search finds as quickly as a table would. An estimate.
_FEW = 8
# The most bytes that a table may take for each key and member; NumPy's limit too.
_BYTES_PER_ITEM = 6


def _first_of_each_run(ordered: Array, equal_nan: bool) -> Array:
    before, after = ordered[:-1], ordered[1:]
    is_first = allocate(BOOL, ordered.sizes)
    is_first[:1] = True
    is_first[1:] = (after != before) & ~xp.isnan(before) if equal_nan else after != before
    return is_first


def _sorted_rows(rows: Any) -> tuple[Any, Array]:
    """The positions of the rows in sorted order, and which of those differ from the one before."""
    leave_empty_to_numpy(to_index(rows.size))
    if rows.dtype.kind == "f":
        is_plain = (rows == rows) & ((rows != 0) | ~xp.signbit(rows))
        require_all(is_plain, None, "rows that hold NaN or -0.0 are sorted otherwise")
    order, columns = xp.arange(rows.shape[0]), rows.sizes[1]

    def refine(k: Index) -> None:
        order[...] = order[argsort(rows[order, from_index(columns - 1 - k)], stable=True)]

    builder().repeat(columns, refine)
    is_first = xp.ones(rows.shape[0], bool)
    is_first[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
    return order, is_first


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    a = asarray(ar)
    if a.dtype.kind == "c":
        raise Unsupported("np.unique does not compile for complex numbers")
    if axis is None or (a.ndim == 1 and to_axis(axis, 1) == 0):
        items, shape = a.flatten(), a.shape
        if return_index or return_inverse:
            order = argsort(items, stable=bool(return_index) or a.dtype.kind != "f")
            ordered = items[order]
        else:
            ordered = sort(items)
        is_first = _first_of_each_run(ordered, bool(equal_nan))
        results = [ordered[is_first]]
    else:
        items = xp.moveaxis(a, axis, 0).copy()
        order, is_first = _sorted_rows(items.reshape(items.shape[0], -1))
        results, shape = [xp.moveaxis(items[order[is_first]], 0, axis)], items.shape[:1]
    if return_index:
        results.append(order[is_first])
    if return_inverse:
        inverse = allocate(INT64, is_first.sizes)
        inverse[order] = xp.cumsum(is_first) - 1
        results.append(inverse.reshape(shape))
    if return_counts:
        starts = xp.flatnonzero(is_first)
        counts = is_first.size - starts
        counts[:-1] = starts[1:] - starts[:-1]
        results.append(counts)
    return tuple(results) if len(results) > 1 else results[0]


def _refuse_mixed_signs(name: str, a: Array, b: Array) -> None:
    """NumPy may compare these exactly, although their common type is a float."""
    if np.result_type(a.dtype, b.dtype).kind == "f" and {a.dtype.kind, b.dtype.kind} == {"i", "u"}:
        raise Unsupported(f"np.{name} does not compile for uint64 beside signed integers")


@implements(np.isin)
def isin(element: Any, test_elements: Any, *, invert: Any = False) -> Array:
    keys, members = asarray(element), asarray(test_elements)
    _refuse_mixed_signs("isin", keys, members)
    leave_empty_to_numpy(to_index(members.size))
    found = allocate(BOOL, keys.sizes)

    def by_search() -> None:
        table = sort(members, None)
        found[...] = keys == table.take(xp.minimum(places_in_sorted(table, keys), table.size - 1))

    if not {keys.dtype.kind, members.dtype.kind} <= set("biu") or at_most(
        to_index(members.size), _FEW
    ):
        by_search()
    else:
        _by_table(keys, members, found, by_search)
    if invert:
        found[...] = ~found
    return found


def _by_table(keys: Array, members: Array, found: Array, otherwise: Callable[[], None]) -> None:
    """Marks the members in a table, if their range is no more than a few times all the numbers."""
    b, least = builder(), cast(members.min().read(), UINT64)

    def offsets(x: Tensor) -> Value:
        return prim.subtract(cast(x.read(), UINT64), least)

    span, limit = offsets(members.max()), _BYTES_PER_ITEM * to_index(keys.size + members.size)

    def mark() -> None:
        beyond = b.assume(prim.add(cast(span, INT64), 1), 1, MAX_SIZE)
        table = xp.zeros(from_index(beyond + 1), bool)
        marked = cast(offsets(members), INT64)
        b.scatter(table.ref, [marked], b.broadcast(b.constant(True), marked.shape), None)
        places = prim.minimum(offsets(keys), cast(b.index(beyond), UINT64))
        found.write(b.gather(table.read(), [cast(places, INT64)]))

    b.branch(prim.less(span, cast(b.index(limit), UINT64)), mark, otherwise)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(xp.concatenate((ar1, ar2), axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Any:
    _refuse_mixed_signs("intersect1d", asarray(ar1), asarray(ar2))
    both = sort(xp.concatenate((unique(ar1), unique(ar2))))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any) -> Any:
    both = sort(xp.concatenate((unique(ar1), unique(ar2))))
    is_first = _first_of_each_run(both, equal_nan=False)
    is_first[:-1] &= is_first[1:]
    return both[is_first]


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if not isinstance(filt, Array) or filt.ndim != 1 or trim not in ("fb", "bf", "f", "b"):
        raise Unsupported("np.trim_zeros compiles for an array of one dimension")
    is_kept = filt != 0
    require_all(is_kept.any(), None, "there is nothing but zeros to trim")
    start = is_kept.argmax() if "f" in trim else None
    return filt[start : filt.size - is_kept[::-1].argmax() if "b" in trim else None]
