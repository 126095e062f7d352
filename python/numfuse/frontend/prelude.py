"""Library functions that loop or call back, written in the Python that the frontend traces.

These are never run. They may use only what compiles, and no global that is not constant.
"""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

import numpy as np

from numfuse.frontend.prelude_hooks import is_item, leave_to_python

NOTHING: Any = ...
UNORDERED = "where NaN is sorted to depends on the algorithm"
_COMPENSATED = sys.version_info >= (3, 12)


def total(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(start, (str, bytes)):
        raise TypeError("sum() can't sum strings or bytes; use join instead")
    if not _COMPENSATED:
        for x in iterable:
            start = start + x
        return start
    # Python's floats are added with Neumaier's correction, until another type turns up.
    lost: Any = 0.0 if type(start) in (int, float) else None
    for x in iterable:
        if lost is not None and type(x) is float and type(start) is float:
            rough = start + x
            lost += (start - rough) + x if abs(start) >= abs(x) else (x - rough) + start
            start = rough
        else:
            if lost is not None and type(x) not in (bool, int, float):
                start, lost = _corrected(start, lost), None
            start = start + x
    return start if lost is None else _corrected(start, lost)


def _corrected(rough: Any, lost: Any) -> Any:
    return rough + lost if type(rough) is float and lost and math.isfinite(lost) else rough


def product(iterable: Any, /, *, start: Any = 1) -> Any:
    for x in iterable:
        start = start * x
    return start


def extreme(name: str, pick: Any, iterable: Any, key: Any, default: Any) -> Any:
    """`min` or `max`. `pick(old, new)` gives the better of two (key, item) pairs or two items."""
    best = NOTHING
    for x in iterable:
        candidate = x if key is None else (key(x), x)
        best = candidate if best is NOTHING else pick(best, candidate)
    if best is NOTHING:
        if default is NOTHING:
            raise ValueError(f"{name}() arg is an empty sequence")
        return default
    return best if key is None else best[1]


def any_of(iterable: Any, /) -> bool:
    for x in iterable:
        if x:
            return True
    return False


def all_of(iterable: Any, /) -> bool:
    for x in iterable:
        if not x:
            return False
    return True


def search(iterable: Any, wanted: Any) -> bool:
    for x in iterable:
        if is_item(x, wanted):
            return True
    return False


def index_of(items: Any, wanted: Any, /) -> int:
    for position, x in enumerate(items):
        if is_item(x, wanted):
            return position
    raise ValueError("the value is not in the sequence")


def remove(items: Any, wanted: Any, /) -> None:
    items.pop(index_of(items, wanted))


def count_of(items: Any, wanted: Any, /) -> Any:
    count = 0
    for x in items:
        if is_item(x, wanted):
            count += 1
    return count


def sort(items: Any, /, **options: Any) -> None:
    items[:] = sorted(items, **options)


def shuffle(items: Any, permutation: Any, /) -> None:
    items[:] = [items[k] for k in permutation(len(items))]


def first(iterable: Any, default: Any = NOTHING, /) -> Any:
    for x in iterable:
        return x
    if default is NOTHING:
        raise StopIteration
    return default


def reduce(function: Any, iterable: Any, initial: Any = NOTHING, /) -> Any:
    for x in iterable:
        initial = x if initial is NOTHING else function(initial, x)
    if initial is NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def mapped(function: Any, iterable: Any, /, *others: Any) -> Any:
    if others:
        return (function(*xs) for xs in zip(iterable, *others))  # noqa: B905
    return (function(x) for x in iterable)


def filtered(function: Any, iterable: Any, /) -> Any:
    return (x for x in iterable if (x if function is None else function(x)))


def chain(*iterables: Any) -> Any:
    return flattened(iterables)


def flattened(iterables: Any, /) -> Any:
    return (x for iterable in iterables for x in iterable)


def star_mapped(function: Any, iterable: Any, /) -> Any:
    return (function(*args) for args in iterable)


def repeated(object: Any, times: Any = NOTHING) -> Any:
    return (object for _ in (count_from() if times is NOTHING else range(times)))


def sliced(iterable: Any, /, *bounds: Any) -> Any:
    """`itertools.islice`."""
    part = slice(*bounds)
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if start < 0 or step < 1 or (part.stop is not None and part.stop < 0):
        raise ValueError("the bounds of islice() must not be negative, and its step positive")
    return _taken((x for x in iterable), start, part.stop, step)


def _taken(items: Any, start: Any, stop: Any, step: Any) -> Any:
    end = None if stop is None else max(start, stop)
    if end != 0:
        for k, x in enumerate(items):
            if k >= start and (k - start) % step == 0:
                yield x
            if k + 1 == end:
                break


def grouped(iterable: Any, key: Any = None) -> Any:
    """`itertools.groupby`. A group is emptied when the next starts, so a late use is refused."""
    label = NOTHING
    group: list[Any] = []
    for x in iterable:
        found = x if key is None else key(x)
        if label is not NOTHING and not label == found:
            yield label, iter(group)
            group.clear()
        if not group:
            label = found
        group.append(x)
    if label is not NOTHING:
        yield label, iter(group)
        group.clear()


def taken_while(predicate: Any, iterable: Any, /) -> Any:
    for x in iterable:
        if not predicate(x):
            break
        yield x


def dropped_while(predicate: Any, iterable: Any, /) -> Any:
    dropping = True
    for x in iterable:
        dropping = dropping and bool(predicate(x))
        if not dropping:
            yield x


def compressed(data: Any, selectors: Any) -> Any:
    return (x for x, chosen in zip(data, selectors) if chosen)  # noqa: B905


def item_getter(item: Any, /, *others: Any) -> Any:
    return lambda x: tuple([x[k] for k in (item, *others)]) if others else x[item]


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    last = NOTHING if initial is None else initial
    if last is not NOTHING:
        yield last
    for x in iterable:
        last = x if last is NOTHING else last + x if func is None else func(last, x)
        yield last


def ordered(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """`sorted`, for a few items: an insertion sort by exchanges, which is stable."""
    pairs = [(x if key is None else key(x), x) for x in tuple(iterable)]
    for found, _ in tuple(pairs):
        _require_ordered(found)
    for count in tuple(range(1, len(pairs))):
        for k in tuple(range(count, 0, -1)):
            a, b = pairs[k - 1], pairs[k]
            pairs[k - 1], pairs[k] = (b, a) if (a[0] < b[0] if reverse else b[0] < a[0]) else (a, b)
    return [x for _, x in pairs]


def _require_ordered(key: Any) -> None:
    if isinstance(key, (tuple, list)):
        for part in key:
            _require_ordered(part)
    elif isinstance(key, (float, np.floating)) and key != key:
        leave_to_python(UNORDERED)


def ordered_by_array(items: Any, order_of: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """`sorted`, for many items. `order_of(keys)` gives the positions of a list, stably sorted."""
    keys = items if key is None else [key(x) for x in items]
    order = (len(items) - 1 - order_of(keys[::-1]))[::-1] if reverse else order_of(keys)
    return [items[k] for k in order]


def pairs(items: Any) -> Any:
    """`itertools.combinations(items, 2)`."""
    return ((items[i], items[j]) for i in range(len(items)) for j in range(i + 1, len(items)))


def count_from(start: Any = 0, step: Any = 1) -> Any:
    while True:
        yield start
        start = start + step


def bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None) -> Any:
    return _bisected(a, lambda item: not x < item, lo, hi)


def bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None) -> Any:
    return _bisected(a, lambda item: item < x, lo, hi)


def _bisected(a: Any, is_before: Any, lo: Any, hi: Any) -> Any:
    lo, hi = operator.index(lo), len(a) if hi is None or hi == -1 else operator.index(hi)
    if lo < 0:
        raise ValueError("lo must be non-negative")
    while lo < hi:
        middle = (lo + hi) // 2
        lo, hi = (middle + 1, hi) if is_before(a[middle]) else (lo, middle)
    return lo


def vectorized(function: Any, dtype: Any, /, *args: Any) -> Any:
    """`np.vectorize`, which passes Python numbers, after one call that finds the dtype."""
    arrays = np.broadcast_arrays(*args)
    if dtype is None:
        if not arrays[0].size:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = np.asarray(function(*[a[(0,) * a.ndim] for a in arrays])).dtype
    return _filled(np.empty_like(arrays[0], dtype), function, arrays)


def _filled(out: Any, function: Any, arrays: Any) -> Any:
    for index in np.ndindex(out.shape):
        out[index] = function(*[a[index].item() for a in arrays])
    return out


def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    outer, axis = lines.shape[:-1], axis % lines.ndim
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    one = np.asarray(func1d(lines[(0,) * len(outer)], *args, **kwargs))
    out = np.zeros(outer + one.shape, one.dtype)
    for index in np.ndindex(outer):
        if any(index):
            out[(*index, ...)] = func1d(lines[index], *args, **kwargs)
        else:
            out[(*index, ...)] = one
    return np.moveaxis(out, tuple(range(len(outer), out.ndim)), tuple(range(axis, axis + one.ndim)))


def from_iterable(iter: Any, dtype: Any, count: Any = -1) -> Any:
    """`np.fromiter`."""
    cell, items = np.empty(1, dtype), []
    for x in _taken(iter, 0, None if count < 0 else count, 1):
        cell[0] = x
        items.append(cell[0])
    if len(items) < count:
        raise ValueError("iterator too short")
    return np.array(items, dtype)


def to_list(a: Any) -> Any:
    """`a.tolist()`, for an array that may be long."""
    return [x.item() if a.ndim == 1 else x.tolist() for x in a]


def gcd(*integers: Any) -> Any:
    a = 0
    for integer in integers:
        b = abs(operator.index(integer))
        while b:
            a, b = b, a % b
    return a


def lcm(*integers: Any) -> Any:
    a = 1
    for integer in integers:
        b = abs(operator.index(integer))
        a = a // gcd(a, b) * b if a and b else 0
    return a


def distance(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return math.hypot(*[float(p[k]) - float(q[k]) for k in range(len(p))])


def factorial(n: Any, /) -> Any:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return product(range(2, n + 1))


def comb(n: Any, k: Any, /) -> Any:
    n, k = operator.index(n), operator.index(k)
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    result = 1
    for i in range(min(k, n - k)):
        result = result * (n - i) // (i + 1)
    return result if k <= n else 0


def modular_power(base: Any, exp: Any, mod: Any) -> Any:
    result, base = 1 % mod, base % mod
    while exp > 0:
        if exp % 2:
            result = result * base % mod
        base, exp = base * base % mod, exp // 2
    return result


def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    return abs(b - a) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol))
