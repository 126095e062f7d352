"""Counting values in bins."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, MAX_SIZE, DType, Value
from numfuse.ops.array import Array, Tensor, allocate
from numfuse.ops.conversion import asarray, check_cast, is_scalar, operand, result_type, tensor
from numfuse.ops.library.control import leave_empty_to_numpy, require_all, without_warnings
from numfuse.ops.library.searching import searchsorted
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most_value, larger, require, require_equal, to_size
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, UINT64, cast, fail, prim

# NumPy totals the weights of a histogram in blocks of this many items.
_BLOCK = 65536
# Blocks that threads can share, each with totals of its own.
_BLOCKS_AT_ONCE = 16
# Items for each value of their dtype, from which it pays to count each value first. An estimate.
_ITEMS_PER_VALUE = 4


def _totals(bins: Value, weights: Tensor | None, size: Index) -> Array:
    """How many items, or how much weight, each of `size` bins gets; `bins` are in range."""
    b = builder()
    totals: Array = xp.zeros(from_index(size), INT64 if weights is None else FLOAT64)
    if weights is None:
        ones = b.broadcast(b.constant(1, INT64), bins.shape)
        b.scatter(totals.ref, [cast(bins, INT64)], ones, "add")
    else:
        amounts = cast(weights.read(), FLOAT64)
        with without_warnings():
            b.scatter(totals.ref, [cast(bins, INT64)], amounts, "add")
    return totals


def _weights_for(weights: Any, a: Array) -> Array | None:
    if weights is None:
        return None
    w, message = asarray(weights), "the weights must have the same shape as the values"
    if w.dtype.kind == "c":
        raise Unsupported("complex weights do not compile")
    if w.ndim != a.ndim:
        fail(ValueError(message))
    for sizes in zip(w.sizes, a.sizes, strict=True):
        require_equal(*sizes, message)
    return w


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    b, a = builder(), asarray(x)
    if a.dtype == UINT64 or (a is not x and a.dtype.kind not in "biu"):
        raise Unsupported("np.bincount compiles for integers that fit in int64")
    if a.ndim != 1:
        fail(ValueError("np.bincount needs an array of one dimension"))
    check_cast(a.dtype, INT64, "safe")
    least = to_size(to_index(minlength), "'minlength' must not be negative")
    if weights is not None:
        leave_empty_to_numpy(a.sizes[0])  # It then ignores the weights, and gives integers.
    bins = cast(a.read(), INT64)
    # As unsigned numbers, negative ones are the largest: one pass finds them and the size.
    top = cast(b.reduce(cast(bins, UINT64), "maximum", [0]), INT64)
    require(prim.less_equal(0, top), ValueError, "'list' argument must have no negative elements")
    require(prim.less(top, MAX_SIZE), None, "an array is too big")
    needed = prim.select(at_most_value(1, a.sizes[0]), prim.add(top, 1), 0)
    size = b.assume(prim.maximum(needed, b.index(least)), least, MAX_SIZE)
    return _totals(bins, _weights_for(weights, a), size)


def _limits(a: Array, given: Any) -> tuple[Any, Any]:
    """The outer edges, in the types that NumPy holds them in."""
    if given is None:
        leave_empty_to_numpy(a.sizes[0])
        low, high = a.min(), a.max()
    elif len(ends := [operand(end) for end in given]) == 2:
        low, high = ends
    else:
        fail(ValueError("a range needs two values"))
    require_all(low <= high, ValueError, "the range of a histogram must be finite and increasing")
    require_all(xp.isfinite(low) & xp.isfinite(high), ValueError, "the range is not finite")
    if tensor(low).dtype.kind == tensor(high).dtype.kind == "f":
        margin = tensor(low == high).astype(tensor(low).dtype) / 2
        margin = margin if isinstance(low, Tensor) else margin.item()
        return low - margin, high + margin
    require_all(low != high, None, "the range of a histogram is a single integer")
    return low, high


def _bin_count(bins: Any) -> Any:
    count = to_index(bins)
    require(at_most_value(1, count), ValueError, "`bins` must be positive, when an integer")
    return from_index(larger(count, 1))


def _is_count(bins: Any) -> bool:
    if isinstance(bins, str):
        raise Unsupported("estimating the number of bins does not compile; give a number")
    return is_scalar(bins) or (isinstance(bins, Tensor) and not bins.ndim)


def _given_edges(bins: Any) -> Array:
    edges = asarray(bins)
    if edges.ndim != 1:
        fail(ValueError("`bins` must be 1d, when an array"))
    leave_empty_to_numpy(edges.sizes[0] - 1)
    require_all(edges[:-1] <= edges[1:], None, "the edges of the bins do not increase")
    return edges


def _even_edges(a: Array, bins: Any, given: Any) -> Array:
    count = _bin_count(bins)
    low, high = _limits(a, given)
    dtype = result_type(low, high, a)
    edges: Array = xp.linspace(low, high, count + 1, dtype=dtype if dtype.kind == "f" else FLOAT64)
    require_all(edges[:-1] < edges[1:], ValueError, "Too many bins for data range.")
    # NumPy selects the values with the limits as given, and sorts them into bins with the edges.
    if given is not None and dtype.kind != "f":
        exact = (tensor(low).astype(FLOAT64) > -(2**53)) & (tensor(high).astype(FLOAT64) < 2**53)
        require_all(exact, None, "the limits of a histogram are rounded")
    return edges


def _samples(obj: Any) -> Array:
    a = asarray(obj)
    if a.dtype.kind in "bc" or a.dtype == np.float16:
        raise Unsupported(f"a histogram of {a.dtype} does not compile")
    return a


def _even_bins(a: Array, edges: Array, is_spaced_here: bool) -> Value:
    """Each value's bin, or the one after the last. Arithmetic guesses, and the edges correct it.

    If the edges were spaced in their own dtype, computing one again beats looking it up.
    """
    b, x, size = builder(), cast(a.read(), edges.dtype), edges.sizes[0] - 1
    most = algebra.interval(size)[1]
    whole = np.dtype(np.int32) if most < 2**24 else INT64
    low, high, count = edges[0].read(), edges[-1].read(), cast(b.index(size), x.dtype)
    width, one = prim.subtract(high, low), b.constant(1, x.dtype)

    def edge(k: Value) -> Value:
        if is_spaced_here:
            return prim.add(prim.multiply(k, prim.divide(width, count)), low)
        return b.gather(edges.read(), [prim.minimum(cast(k, INT64), b.index(size))])

    is_inside = prim.bit_and(prim.less_equal(low, x), prim.less_equal(x, high))
    x = prim.select(is_inside, x, low)
    guess = prim.floor(prim.multiply(prim.divide(prim.subtract(x, low), width), count))
    guess = prim.select(prim.less(guess, count), guess, prim.subtract(count, one))
    guess = prim.select(prim.less(x, edge(guess)), prim.subtract(guess, one), guess)
    following = prim.add(guess, one)
    found = cast(prim.select(prim.less(x, edge(following)), guess, following), whole)
    last, after = (cast(b.index(k), whole) for k in (size - 1, size))
    found = prim.select(is_inside, prim.maximum(prim.minimum(found, last), 0), after)
    return cast(found, np.dtype(np.uint16)) if most < 2**16 else found


def _searched_bins(a: Array, edges: Array) -> Any:
    """Each value's bin, counted from 1; 0 and the number of edges are for the values outside."""
    return searchsorted(edges, a, "right") - (a == edges[-1])


def _weighted_in_blocks(bins: Value, weights: Array, size: Index, dtype: DType) -> Array:
    """The totals with NumPy's roundings, which depend on its blocks."""
    b, (n,) = builder(), bins.shape
    places = allocate(bins.dtype, (n,))
    places.write(bins)
    totals: Array = xp.zeros(from_index(size), dtype)
    blocks = (n + _BLOCK - 1) // _BLOCK

    def add_blocks(turn: Index) -> None:
        first = turn * _BLOCKS_AT_ONCE
        count = b.assume(
            b.index(algebra.minimum(blocks - first, _BLOCKS_AT_ONCE)), 0, _BLOCKS_AT_ONCE
        )
        parts = allocate(FLOAT64, (count, size + 1))

        def total(k: Index) -> None:
            block = slice(from_index((first + k) * _BLOCK), from_index((first + k + 1) * _BLOCK))
            parts[from_index(k)] = _totals(places[block].read(), weights[block], size + 1)

        def add(k: Index) -> None:
            totals[...] = totals + parts[from_index(k), :-1].astype(dtype)

        b.repeat(count, total)
        b.repeat(count, add)

    b.repeat((blocks + _BLOCKS_AT_ONCE - 1) // _BLOCKS_AT_ONCE, add_blocks)
    return totals


def _counts(a: Array, bins_of: Callable[[Array], Value], size: Index) -> Array:
    """How many items each bin gets. Of narrow integers, each value's bin is found just once."""
    b, values = builder(), 256**a.dtype.itemsize
    fewest, most = algebra.interval(algebra.product(a.sizes))
    # A table of 16 bits is too costly to risk on a size that varies.
    items = most if a.dtype.itemsize == 1 else fewest
    if a.dtype.itemsize > 2 or items < _ITEMS_PER_VALUE * values:
        return _totals(bins_of(a), None, size)
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    repeats = _totals(cast(a.read(), unsigned), None, values)
    totals: Array = xp.zeros(from_index(size), INT64)
    bins = bins_of(xp.arange(values).astype(a.dtype))
    b.scatter(totals.ref, [cast(bins, INT64)], repeats.read(), "add")
    return totals


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Array:
    return (
        _even_edges(_samples(a).flatten(), bins, range) if _is_count(bins) else _given_edges(bins)
    )


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Array]:
    w = _weights_for(weights, _samples(a))
    values = _samples(a).flatten()
    edges = histogram_bin_edges(values, bins, range)
    size = edges.sizes[0] - 1
    if not _is_count(bins):
        if w is not None:
            raise Unsupported("a histogram with weights compiles for a number of equal bins")
        counts = _counts(values, lambda x: _searched_bins(x, edges).read(), size + 2)[1:-1].copy()
    else:
        is_spaced_here = result_type(*_limits(values, range), 1.0) == edges.dtype
        bins_of = functools.partial(_even_bins, edges=edges, is_spaced_here=is_spaced_here)
        if w is None:
            counts = _counts(xp.atleast_1d(_samples(a)), bins_of, size + 1)[:-1].copy()
        else:
            counts = _weighted_in_blocks(bins_of(values), w.flatten(), size, w.dtype)
    if density:
        return counts / (edges[1:] - edges[:-1]).astype(FLOAT64) / counts.sum(), edges
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, ...]:
    if _samples(x).ndim != 1 or _samples(y).ndim != 1:
        raise Unsupported("np.histogram2d compiles for coordinates of one dimension")
    points = xp.array([x, y])
    length = 0
    if not _is_count(bins):
        length = static_int(bins.length()) if isinstance(bins, Array) else len(bins)
    if length == 1 or (range is not None and len(range) != 2):
        raise Unsupported("np.histogram2d compiles with bins and ranges for both axes")
    place: Any = 0
    edges = []
    for k, spec in enumerate(bins if length == 2 else (bins, bins)):
        if _is_count(spec):
            count = _bin_count(spec)
            edges.append(xp.linspace(*_limits(points[k], range and range[k]), count + 1))
        else:
            edges.append(_given_edges(spec))
        place = place * (edges[k].size + 1) + _searched_bins(points[k], edges[k])
    rows, columns = (e.size + 1 for e in edges)
    totals = _totals(place.read(), _weights_for(weights, place), to_index(rows * columns))
    counts = totals.reshape(rows, columns).astype(FLOAT64)[1:-1, 1:-1]
    if density:
        counts = counts / xp.diff(edges[0])[:, None] / xp.diff(edges[1]) / counts.sum()
    return counts, *edges
