"""Lets a call take arrays that are on a GPU, and leave its results there.

Each such argument gets a stand-in: a NumPy array of the same layout, whose memory is reserved but
never touched. Guards and tracing see only that. The runtime knows which memory on the GPU it stands
for. If the call has to run on the CPU after all, the stand-ins are filled first, and copied back.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy._core.multiarray import get_handler_name

from numfuse.backends.cuda import runtime
from numfuse.backends.cuda.runtime import Range
from numfuse.jit.cuda import dlpack
from numfuse.jit.cuda.dlpack import Borrowed, DeviceArray, Layout

_ALIGNMENT = 64  # Bytes, modulo which a stand-in lies where its array does.
_PLAIN = frozenset((np.ndarray, int, float, bool, complex, str, type(None)))
_MAX_DEPTH = 32  # Of the containers in which arrays are found.


class _Active(threading.local):
    loan: Loan | None = None


_active = _Active()


def _items(obj: Any) -> Any:
    if type(obj) is dict:
        return obj.values()
    is_named = isinstance(obj, tuple) and hasattr(obj, "_fields")
    return obj if is_named or type(obj) in (tuple, list) else ()


def _within(obj: Any, seen: set[int], depth: int = _MAX_DEPTH) -> Iterator[Any]:
    """What plain containers hold, at any depth."""
    seen.add(id(obj))
    for item in _items(obj) if depth else ():
        yield item
        if type(item) not in _PLAIN and id(item) not in seen:
            yield from _within(item, seen, depth - 1)


def gpu_arrays(obj: Any) -> list[Any]:
    found = (x for x in _within(obj, set()) if type(x) not in _PLAIN)
    return list({id(x): x for x in found if dlpack.gpu_of(x) is not None}.values())


def _mapped(obj: Any, f: Callable[[Any], Any], memo: dict[int, tuple[Any, Any]]) -> Any:
    """With `f` applied to all that is no container. One in which nothing changes is not copied."""
    if id(obj) in memo:
        return memo[id(obj)][1]
    memo[id(obj)] = obj, obj
    old = list(_items(obj))
    new = [_mapped(item, f, memo) for item in old]
    if not old:
        result = f(obj)
    elif all(a is b for a, b in zip(old, new, strict=True)):
        result = obj
    elif type(obj) is dict:
        result = dict(zip(obj, new, strict=True))
    else:
        result = new if type(obj) is list else tuple.__new__(type(obj), new)
    memo[id(obj)] = obj, result
    return result


def _layout(array: np.ndarray[Any, Any]) -> Layout:
    return Layout(array.__array_interface__["data"][0], array.dtype, array.shape, array.strides)


def _root(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return _root(array.base) if isinstance(array.base, np.ndarray) else array


@dataclass
class _Region:
    where: Range
    owner: object  # Of the memory on the GPU.
    root: object = None  # The array that owns the host's memory.
    writable: bool = False  # Only for an argument.
    is_filled: bool = False


class Loan:
    """`call` is the call's arguments, with stand-ins for its `arrays`."""

    def __init__(self, call: Any, arrays: list[Any]) -> None:
        ordinals = sorted({dlpack.gpu_of(x) or 0 for x in arrays})
        if len(ordinals) > 1:
            raise ValueError(f"the arguments are on GPUs {ordinals}; move them all to one")
        self.ordinal, self._like = ordinals[0], arrays[0]
        self._arguments: list[_Region] = []
        self._regions: dict[int, _Region] = {}  # By the identity of the array that owns each.
        self._results: dict[int, _Region] = {}  # By address, until their arrays are met.
        self._is_on_host = False
        stream = runtime.stream(self.ordinal)
        stand_ins = self._stand_ins({id(x): dlpack.borrow(x, stream) for x in arrays})
        self._given: dict[int, tuple[Any, Any]] = {}
        self.call = _mapped(call, lambda x: stand_ins.get(id(x), x), self._given)

    def _stand_ins(self, borrowed: dict[int, Borrowed]) -> dict[int, np.ndarray[Any, Any]]:
        """Those of arrays that overlap do too."""
        groups: list[tuple[int, int, list[int]]] = []
        for (begin, end), key in sorted((each.layout.span(), k) for k, each in borrowed.items()):
            if groups and begin < groups[-1][1]:
                groups[-1] = groups[-1][0], max(groups[-1][1], end), [*groups[-1][2], key]
            else:
                groups.append((begin, end, [key]))
        stand_ins = {}
        for begin, end, keys in groups:
            memory = np.empty(end - begin + _ALIGNMENT, np.uint8)
            host = _layout(memory).address
            skew, members = (begin - host) % _ALIGNMENT, [borrowed[key] for key in keys]
            for key, ((address, dtype, shape, strides), writable, _) in zip(
                keys, members, strict=True
            ):
                stand_ins[key] = np.ndarray(shape, dtype, memory, skew + address - begin, strides)
                stand_ins[key].flags.writeable = writable
            where = Range(host + skew, end - begin, begin)
            self._arguments.append(
                _Region(where, members, memory, any(m.writable for m in members))
            )
            self._regions[id(memory)] = self._arguments[-1]
        return stand_ins

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        outer, _active.loan = _active.loan, self
        self._announce()
        try:
            yield
        finally:
            _active.loan = outer
            self._take_results()
            outer._announce() if outer else runtime.lend(0, ())
            for region in self._arguments if self._is_on_host else ():
                if region.writable:
                    runtime.copy(self.ordinal, region.where, to_host=False)

    def _announce(self) -> None:
        lent = () if self._is_on_host else self._arguments
        runtime.lend(self.ordinal, [region.where for region in lent])

    def _take_results(self) -> None:
        for where, memory in runtime.take_results(self.ordinal):
            self._results[where.host] = _Region(where, memory)

    def _fill(self, region: _Region) -> None:
        if not region.is_filled:
            runtime.copy(self.ordinal, region.where, to_host=True)
            region.is_filled = True

    def move_to_host(self) -> None:
        """From now on the stand-ins are the arrays."""
        for region in self._arguments:
            self._fill(region)
        self._is_on_host = True
        self._announce()

    def fill(self, array: np.ndarray[Any, Any]) -> None:
        self._take_results()
        if region := self._region_of(array):
            self._fill(region)

    def _region_of(self, array: np.ndarray[Any, Any]) -> _Region | None:
        root = _root(array)
        # The address of a result that was not returned may now be that of some array of NumPy's.
        if id(root) not in self._regions and get_handler_name(root) == "numfuse":
            if region := self._results.pop(_layout(root).address, None):
                self._regions[id(root)], region.root = region, root
        return self._regions.get(id(root)) if array.size else None

    def _uploaded(self, root: np.ndarray[Any, Any]) -> _Region:
        begin, end = _layout(root).span()
        memory = runtime.allocate(self.ordinal, end - begin)
        region = _Region(Range(begin, end - begin, memory.address), memory, root, is_filled=True)
        runtime.copy(self.ordinal, region.where, to_host=False)
        self._regions[id(root)] = region
        return region

    def _placed(self, array: np.ndarray[Any, Any]) -> tuple[_Region, Layout]:
        """On the GPU. The whole of its owner goes, so that results that share memory still do."""
        region = self._region_of(array) or self._uploaded(_root(array) if array.size else array)
        layout = _layout(array)
        address = region.where.device + layout.address - region.where.host
        return region, layout._replace(address=address)

    def _exported(self, array: np.ndarray[Any, Any]) -> Any:
        region, layout = self._placed(array)
        if not dlpack.takes_layout(self._like, array, layout.address):
            self._fill(region)
            region, layout = self._placed(array.astype(array.dtype.newbyteorder("="), order="C"))
        return dlpack.importer(self._like)(DeviceArray(self.ordinal, layout, region.owner))

    def returned(self, result: Any) -> Any:
        """The result with its new arrays on the GPU. The caller's containers get their changes."""
        hosts = {id(_root(x)) for x, _ in self._given.values() if isinstance(x, np.ndarray)}

        def export(x: Any) -> Any:
            is_numeric = type(x) is np.ndarray and x.dtype.char in "?bhilqBHILQefdFD"
            return self._exported(x) if is_numeric and id(_root(x)) not in hosts else x

        memo = {id(new): (new, old) for old, new in self._given.values()}
        for old, new in self._given.values():
            if new is not old and type(old) is list:
                old[:] = [_mapped(item, export, memo) for item in new]
            elif new is not old and type(old) is dict:
                items = {key: _mapped(item, export, memo) for key, item in new.items()}
                old.clear()
                old.update(items)
        return _mapped(result, export, memo)


def move_to_host(*_: object) -> None:
    """Comes before anything on the CPU that may read the arguments of this thread's call."""
    if _active.loan:
        _active.loan.move_to_host()


def filled(obj: Any) -> Any:
    """For a result or an argument that Python is about to read, or to keep."""
    if _active.loan:
        for array in _within((obj,), set()):
            if type(array) is np.ndarray:
                _active.loan.fill(array)
    return obj


def ordinal() -> int:
    """The GPU on which this thread's call runs."""
    return _active.loan.ordinal if _active.loan else 0
