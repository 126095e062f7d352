"""More of the prelude: stand-ins for deques, sets, dicts with run-time keys, and the like.

Only `made_real` is ever run. It makes the real object, when the function returns one.
"""

from __future__ import annotations

import collections
import heapq
import math
import operator
from typing import Any

import numpy as np

from numfuse.frontend.prelude_hooks import leave_to_python, refuse

_FIRST_SLOTS = 16
_PRIME = 2**31 - 1
_GOLDEN = 2654435761  # 2**32 over the golden ratio, which spreads consecutive hashes evenly.
_FEWEST_DROPPED = 1024  # Spent items at the left of a deque that are worth moving the rest for.
SMALLEST_SET = 8  # Slots in the hash table of a CPython set, which also has more slots than items.


class Deque:
    stands_for = collections.deque

    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        if maxlen is not None and (not isinstance(maxlen, int) or maxlen < 0):
            leave_to_python("maxlen is invalid")
        self._items: list[Any] = []
        self._head, self.maxlen = 0, None if maxlen is None else int(maxlen)
        self.extend(iterable)

    def made_real(self) -> Any:
        return collections.deque(self._items[self._head :], self.maxlen)

    def as_list(self) -> list[Any]:
        return [self._items[k] for k in range(self._head, len(self._items))]

    def __len__(self) -> int:
        return len(self._items) - self._head

    def __iter__(self) -> Any:
        head, end = self._head, len(self._items)
        for k in range(head, end):
            yield self._items[k]
            if self._head != head or len(self._items) != end:
                leave_to_python("a deque changes while it is iterated over")

    def _place(self, index: Any) -> Any:
        k = operator.index(index)
        if not -len(self) <= k < len(self):
            raise IndexError("deque index out of range")
        return k + (len(self._items) if k < 0 else self._head)

    def __getitem__(self, index: Any) -> Any:
        return self._items[self._place(index)]

    def __setitem__(self, index: Any, item: Any) -> None:
        self._items[self._place(index)] = item

    def append(self, item: Any, /) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any, /) -> None:
        if self._head == 0:  # Copies of the item make room for as many more as there are.
            self._head = len(self._items) + 1
            self._items[:] = [item for _ in range(self._head)] + self._items
        self._head -= 1
        self._items[self._head] = item
        if self.maxlen is not None and len(self) > self.maxlen:
            self._items.pop()

    def extend(self, iterable: Any, /) -> None:
        for item in self.as_list() if iterable is self else iterable:
            self.append(item)

    def pop(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        return self._items.pop()

    def popleft(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        item = self._items[self._head]
        self._head += 1
        if self._head > max(_FEWEST_DROPPED, 2 * len(self)):
            self._items[:] = self.as_list()
            self._head = 0
        return item

    def clear(self) -> None:
        self._head = len(self._items)


def _hash(key: Any) -> Any:
    """Below `_PRIME`, and the same for keys that Python takes to be the same."""
    if isinstance(key, tuple):
        result = 1
        for part in key:
            result = (result * 1000003 + _hash(part)) % _PRIME
        return result
    if isinstance(key, (int, np.integer, np.bool_)):
        return int(key) % _PRIME
    if isinstance(key, (float, np.floating)):
        number = float(key)
        if not abs(number) < 2.0**62:
            leave_to_python("a key is NaN or very large")
        if number == int(number):
            return int(number) % _PRIME
        mantissa, exponent = math.frexp(number)
        return (int(mantissa * 2.0**53) + exponent) % _PRIME
    if not (key is None or isinstance(key, str)):
        refuse("a key that is known only at run time must be a real number, a string or a tuple")
    return len(key or "")


class _Table:
    """Keys and values in the order of insertion, and an open hash table of their positions."""

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._hashes: list[int] = []
        self._slots = np.full(_FIRST_SLOTS, -1)

    def _first_slot(self, code: Any) -> Any:
        """Counted from the end, so that a search wraps around by counting up through zero."""
        return code * _GOLDEN % 2**32 * len(self._slots) // 2**32 - len(self._slots)

    def _find(self, key: Any) -> Any:
        """The position of the key, or -1."""
        code = _hash(key)
        slot = self._first_slot(code)
        while (k := int(self._slots[slot])) >= 0:
            if self._hashes[k] == code and self._keys[k] == key:
                break
            slot += 1
        return k

    def _add(self, key: Any, value: Any) -> None:
        """For a key that is absent."""
        first = len(self._hashes)
        self._keys.append(key)
        self._values.append(value)
        self._hashes.append(_hash(key))
        if 2 * first > len(self._slots):
            first, self._slots = 0, np.full(4 * len(self._slots), -1)
        for k in range(first, len(self._hashes)):
            slot = self._first_slot(self._hashes[k])
            while self._slots[slot] >= 0:
                slot += 1
            self._slots[slot] = k


class _Keys:
    stands_for: Any = type({}.keys())

    def __init__(self, table: _Table) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table._keys)

    def __iter__(self) -> Any:
        return iter(self._table._keys)


class _Values(_Keys):
    stands_for: Any = type({}.values())

    def __iter__(self) -> Any:
        return iter(self._table._values)


class _Items(_Keys):
    stands_for: Any = type({}.items())

    def __iter__(self) -> Any:
        return zip(self._table._keys, self._table._values)  # noqa: B905


class Dict(_Table):
    stands_for: Any = dict

    def __init__(self, source: Any = (), /) -> None:
        _Table.__init__(self)
        self.update(source)

    def made_real(self) -> Any:
        return dict(zip(self._keys, self._values, strict=True))

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Any:
        return iter(self._keys)

    def __contains__(self, key: Any) -> Any:
        return self._find(key) >= 0

    def _missing(self, key: Any) -> Any:
        leave_to_python("a key is missing")

    def __getitem__(self, key: Any) -> Any:
        k = self._find(key)
        return self._values[k] if k >= 0 else self._missing(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (k := self._find(key)) >= 0:
            self._values[k] = value
        else:
            self._add(key, value)

    def get(self, key: Any, default: Any = None, /) -> Any:
        k = self._find(key)
        return self._values[k] if k >= 0 else default

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self._add(key, default)
        return self[key]

    def update(self, source: Any = (), /) -> None:
        for key, value in source.items() if isinstance(source, dict) else source:
            self[key] = value

    def keys(self) -> Any:
        return _Keys(self)

    def values(self) -> Any:
        return _Values(self)

    def items(self) -> Any:
        return _Items(self)


class DefaultDict(Dict):
    stands_for = collections.defaultdict

    def __init__(self, default_factory: Any, source: Any = (), /) -> None:
        if not callable(default_factory):
            refuse("a defaultdict compiles only with a factory")
        self.default_factory = default_factory
        Dict.__init__(self, source)

    def made_real(self) -> Any:
        return collections.defaultdict(self.default_factory, Dict.made_real(self))

    def _missing(self, key: Any) -> Any:
        value = self[key] = self.default_factory()
        return value


class Counter(Dict):
    stands_for = collections.Counter

    def made_real(self) -> Any:
        return collections.Counter(Dict.made_real(self))

    def _missing(self, key: Any) -> Any:
        return 0

    def update(self, source: Any = (), /) -> None:
        if isinstance(source, dict):
            refuse("a Counter compiles only for counting the items of a sequence")
        for key in source:
            if (k := self._find(key)) >= 0:
                self._values[k] += 1
            else:
                self._add(key, 1)

    def total(self) -> Any:
        return sum(self._values)

    def most_common(self, n: Any = None) -> Any:
        ranked = sorted(self.items(), key=operator.itemgetter(1), reverse=True)
        return ranked if n is None else [ranked[k] for k in range(min(n, len(ranked)))]


class Set(_Table):
    """The value of a key says whether it is still a member."""

    stands_for = set

    def __init__(self, iterable: Any = (), /) -> None:
        _Table.__init__(self)
        self._removed, self._is_refilled = 0, False
        self.update(iterable)

    def made_real(self) -> Any:
        result = set(self._keys)
        for key, is_member in zip(self._keys, self._values, strict=True):
            if not is_member:
                result.remove(key)
        return result

    def members(self) -> Any:
        """In no particular order."""
        return [self._keys[k] for k in range(len(self._keys)) if self._values[k]]

    def __len__(self) -> int:
        return len(self._keys) - self._removed

    def __contains__(self, key: Any) -> Any:
        k = self._find(key)
        return k >= 0 and self._values[k]

    def __iter__(self) -> Any:
        """Small integers lie in CPython's table at their own values."""
        size, ordered = len(self), sorted(self.members())
        for key in self._keys:
            if not isinstance(key, (int, np.integer)):
                refuse("the order of this set depends on its hash table; use sorted()")
            if self._is_refilled or not 0 <= key <= max(SMALLEST_SET - 1, len(self._keys)):
                leave_to_python("the order of a set depends on its hash table")
        for key in ordered:
            yield key
            if len(self) != size or self._is_refilled:
                leave_to_python("a set changes while it is iterated over")

    def add(self, key: Any, /) -> None:
        k = self._find(key)
        if k < 0:
            self._is_refilled = self._is_refilled or self._removed != 0
            self._add(key, True)
        elif self._removed and not self._values[k]:
            self._keys[k], self._values[k], self._is_refilled = key, True, True
            self._removed -= 1

    def update(self, iterable: Any, /) -> None:
        for key in iterable:
            self.add(key)

    def discard(self, key: Any, /) -> None:
        k = self._find(key)
        if k >= 0 and self._values[k]:
            self._values[k] = False
            self._removed += 1

    def remove(self, key: Any, /) -> None:
        size = len(self)
        self.discard(key)
        if len(self) == size:
            leave_to_python("a key is missing")


class IndexIterator:
    """`np.nditer`, as it is used to visit every index of one array."""

    stands_for = np.nditer

    def __init__(self, op: Any, flags: Any = (), op_flags: Any = ("readonly",)) -> None:
        is_usual = tuple(op_flags) == ("readonly",) or tuple(op_flags) == ("readwrite",)
        if not isinstance(op, np.ndarray) or tuple(flags) != ("multi_index",) or not is_usual:
            refuse("np.nditer compiles for one array, with flags=['multi_index']; use np.ndindex")
        if not op.size or np.ascontiguousarray(op) is not op:
            leave_to_python("np.nditer follows the order of memory")
        if op_flags[0] == "readwrite":
            op[...] = op  # Raises as NumPy does if it is read-only.
        self._shape, self._size, self._position = op.shape, op.size, 0

    @property
    def finished(self) -> Any:
        return self._position >= self._size

    @property
    def multi_index(self) -> Any:
        if self.finished:
            raise ValueError("Iterator is past the end")
        return tuple([int(k) for k in np.unravel_index(self._position, self._shape)])

    def iternext(self) -> Any:
        self._position += 1
        return not self.finished


def _lift(heap: Any, top: Any, k: Any, item: Any) -> None:
    """Puts the item at `k`, or as far above it as it belongs."""
    while k > top and item < heap[(k - 1) // 2]:
        heap[k] = heap[(k - 1) // 2]
        k = (k - 1) // 2
    heap[k] = item


def _sink(heap: Any, top: Any, item: Any) -> None:
    """As CPython does, so that ties come out alike: down to a leaf, and then up again."""
    k = top
    while (child := 2 * k + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[k] = heap[child]
        k = child
    _lift(heap, top, k, item)


def _check_heap(heap: Any) -> None:
    if not isinstance(heap, list):
        raise TypeError("a heap must be a list")


def heappush(heap: Any, item: Any, /) -> None:
    _check_heap(heap)
    heap.append(item)
    _lift(heap, 0, len(heap) - 1, item)


def heapreplace(heap: Any, item: Any, /) -> Any:
    _check_heap(heap)
    least = heap[0]
    _sink(heap, 0, item)
    return least


def heappop(heap: Any, /) -> Any:
    _check_heap(heap)
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heappushpop(heap: Any, item: Any, /) -> Any:
    _check_heap(heap)
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: Any, /) -> None:
    _check_heap(heap)
    for k in reversed(range(len(heap) // 2)):
        _sink(heap, k, heap[k])


FUNCTIONS = {
    **{cls.stands_for: cls for cls in (Deque, DefaultDict, Counter, IndexIterator)},
    **{
        getattr(heapq, f.__name__): f
        for f in (heappush, heappop, heapreplace, heappushpop, heapify)
    },
}
