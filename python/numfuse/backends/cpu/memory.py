"""Loads and stores of one element in each lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from numfuse.backends.llvm_builder import I64, VOID, Function, Type, Value
from numfuse.backends.primitives import Number, element_of
from numfuse.hlo.ir import DType


class Address(NamedTuple):
    """Lane k is at `pointer + k * step` elements, or at `pointer + offsets[k]`."""

    pointer: Value
    dtype: DType
    lanes: int = 1
    step: Value | int = 1
    offsets: Value | None = None
    # Whether all the lanes' real parts come first. A variable then needs no shuffles.
    planar: bool = False

    @property
    def element(self) -> str:
        return stored_element(self.dtype)

    @property
    def parts(self) -> int:
        return 2 if self.dtype.kind == "c" else 1


def stored_element(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else element_of(dtype)


def advance(pointer: Value, dtype: DType, count: Value | int) -> Value:
    return pointer.function.offset(pointer, f"[{dtype.itemsize} x i8]", count)


def lane_numbers(f: Function, lanes: int, element: str = "i64") -> Value:
    numbers = ", ".join(f"{element} {k}" for k in range(lanes))
    return Value(f, Type(element, lanes), f"<{numbers}>")


def read(at: Address, mask: Value | None = None) -> Number:
    """Lanes outside `mask` touch no memory, and get unspecified values."""
    if at.planar:
        return tuple(read(plane, mask)[0] for plane in _planes(at))
    parts = _read(at, mask if at.lanes > 1 else None)
    return (parts[0].ne(0),) if at.dtype.kind == "b" else parts


def _read(at: Address, mask: Value | None) -> Number:
    f, lanes, count = at.pointer.function, at.lanes, at.parts
    if at.offsets is None and isinstance(at.step, int) and at.step in (1, -1) or lanes == 1:
        order = _lane_order(at)
        whole = Type(at.element, lanes * count)
        if mask:
            name = f"llvm.masked.load.{whole.suffix}.p0"
            loaded = f.call(
                name, whole, _lowest(at), _spread(mask, order, count), f.constant(whole, 0)
            )
        elif lanes == 1:
            return tuple(
                f.load(Type(at.element), f.offset(at.pointer, at.element, k) if k else at.pointer)
                for k in range(count)
            )
        else:
            loaded = f.load(whole, _lowest(at))
        if count == 1 and order[0] == 0:
            return (loaded,)
        return tuple(loaded.shuffle([k * count + part for k in order]) for part in range(count))
    if at.offsets is None and not mask:
        if isinstance(at.step, int) and 1 < at.step <= 4 and at.dtype.itemsize <= 4:
            return (_read_interleaved(at, at.step),)
        columns = zip(*(_read(single, None) for single in each_lane(at)), strict=True)
        return tuple(_pack(column) for column in columns)
    kind = Type(at.element, lanes)
    active = mask or f.constant(kind.of("i1"), 1)
    name = f"llvm.masked.gather.{kind.suffix}.v{lanes}p0"
    return tuple(f.call(name, kind, p, active, f.constant(kind, 0)) for p in _pointers(at))


def _read_interleaved(at: Address, step: int) -> Value:
    """Picks every `step`-th element out of whole vectors, none of which passes the last lane."""
    f, lanes = at.pointer.function, at.lanes
    kind, span = Type(at.element, lanes), (lanes - 1) * step + 1
    result = None
    for start in [*range(0, span - lanes, lanes), span - lanes]:
        block = f.load(kind, advance(at.pointer, at.dtype, start))
        inside = [0 <= k * step - start < lanes for k in range(lanes)]
        picks = [k * step - start if found else lanes + k for k, found in enumerate(inside)]
        result = block.shuffle(picks, result)
    assert result
    return result


def write(at: Address, value: Number, mask: Value | None = None) -> None:
    f, lanes, count = at.pointer.function, at.lanes, at.parts
    parts = [part.splat(lanes) for part in value]
    if at.dtype.kind == "b":
        parts = [parts[0].cast("zext", "i8")]
    if at.planar:
        for plane, part in zip(_planes(at), parts, strict=True):
            write(plane, (part,), mask)
    elif lanes == 1:
        for k, part in enumerate(parts):
            f.store(part, f.offset(at.pointer, at.element, k) if k else at.pointer)
    elif at.offsets is None and isinstance(at.step, int) and at.step in (1, -1):
        order, whole = _lane_order(at), parts[0]
        if count == 2 and not order[0] and at.element == "double" and lanes >= 4:
            whole = _interleaved(*parts)
        elif count == 2 or order[0]:
            picks = [k + lanes * part for k in order for part in range(count)]
            whole = whole.shuffle(picks, parts[-1])
        if mask:
            name = f"llvm.masked.store.{whole.type.suffix}.p0"
            f.call(name, VOID, whole, _lowest(at), _spread(mask, order, count))
        else:
            f.store(whole, _lowest(at))
    elif at.offsets is None and not mask:
        for k, single in enumerate(each_lane(at)):
            write(single, tuple(part.splat(lanes).lane(k) for part in value))
    else:
        active = mask or f.constant(Type("i1", lanes), 1)
        for part, pointers in zip(parts, _pointers(at), strict=True):
            f.call(
                f"llvm.masked.scatter.{part.type.suffix}.v{lanes}p0", VOID, part, pointers, active
            )


def _planes(at: Address) -> list[Address]:
    part = np.finfo(at.dtype).dtype
    return [Address(advance(at.pointer, part, k * at.lanes), part, at.lanes) for k in (0, 1)]


def _interleaved(real: Value, imaginary: Value) -> Value:
    """Pairs the parts up within each 16 bytes first: LLVM's own choice takes twice the work."""
    lanes = real.type.lanes
    even, odd = (
        real.shuffle([k + side for k in range(first, lanes, 2) for side in (0, lanes)], imaginary)
        for first in (0, 1)
    )
    picks = [k - k % 2 + k % 2 * lanes + part for k in range(lanes) for part in (0, 1)]
    return even.opaque().shuffle(picks, odd.opaque())


def stream(at: Address, value: Number) -> None:
    """Writes whole cache lines without bringing them into the cache."""
    whole = value[0].splat(at.lanes)
    at.pointer.function.line(f"store {whole}, {at.pointer}, align 64, !nontemporal !{{i32 1}}")


def _lane_order(at: Address) -> list[int]:
    """For consecutive elements: the lane at each, from the lowest address up."""
    return list(range(at.lanes))[:: -1 if isinstance(at.step, int) and at.step < 0 else 1]


def _lowest(at: Address) -> Value:
    return advance(at.pointer, at.dtype, 1 - at.lanes) if _lane_order(at)[0] else at.pointer


def _spread(mask: Value, order: list[int], count: int) -> Value:
    return mask.shuffle([k for k in order for _ in range(count)])


def one_lane(at: Address, k: int) -> Address:
    offset = at.offsets.lane(k) if at.offsets else at.step * k
    return Address(advance(at.pointer, at.dtype, offset), at.dtype)


def each_lane(at: Address) -> list[Address]:
    return [one_lane(at, k) for k in range(at.lanes)]


def _pointers(at: Address) -> list[Value]:
    f = at.pointer.function
    first = advance(at.pointer, at.dtype, at.offsets or lane_numbers(f, at.lanes) * at.step)
    return [f.offset(first, at.element, k) if k else first for k in range(at.parts)]


def _pack(scalars: tuple[Value, ...]) -> Value:
    f, kind = scalars[0].function, Type(scalars[0].type.element, len(scalars))
    vector = Value(f, kind, "poison")
    for k, scalar in enumerate(scalars):
        vector = f.emit(kind, f"insertelement {vector}, {scalar}, {f.constant(I64, k)}")
    return vector
