"""Lists whose length, or whose indexing, is known only at run time.

Each slot of the elements' form is a column in memory. An array is stored as a copy, which is right
only if nothing writes it afterwards: `Horizon.copies` records what must be checked for that.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from numfuse.frontend.forms import (
    Form,
    Gone,
    Horizon,
    Int,
    Number,
    Ref,
    Slots,
    Union,
    build,
    join,
    join_all,
)
from numfuse.frontend.values import Items, Lost, State, containers_in
from numfuse.hlo import algebra, ir
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, DType, TensorType, Type, Value
from numfuse.ops import python_ints as ints
from numfuse.ops.array import Array, new_array
from numfuse.ops.python_numbers import to_index
from numfuse.ops.rearranging import placed
from numfuse.ops.tracing import Traced, Unsupported, builder

# Elements that a list has room for when its final length cannot be foreseen (an estimate).
_FIRST_CAPACITY = 16
_EMPTY = "an empty list makes an array of another type"
_RAGGED = Gone(Lost("the lists in a list that grows at run time must have one length"))


def _part(column: Value, start: Index, count: Index | None = None) -> Value:
    """One element of a column, or `count` of them."""
    shape = column.shape[1:] if count is None else (count, *column.shape[1:])
    axes = algebra.dims(shape)
    index = (start, *axes) if count is None else (start + axes[0], *axes[1:])
    return builder().view(column, index, shape)


def element_form(forms: Sequence[Form]) -> Form:
    """One form for all these elements, or `Gone`."""
    return join_all([form.detached() for form in forms]).detached()


@dataclass(frozen=True, eq=False)
class GrowingList(Traced):
    element: Form
    length: Index
    columns: tuple[Value, ...]

    @property
    def python_type(self) -> type:
        return list

    @staticmethod
    def of(contents: Items | GrowingList, element: Form, room: Index, at: Horizon) -> GrowingList:
        """A copy in new memory, which can hold `room` elements."""
        if isinstance(element, Gone):
            raise Unsupported(element.lost.reason or "this list holds values that do not compile")
        b = builder()
        columns = tuple(b.alloc(t.dtype, (room, *t.shape)) for t in element.types())
        result = GrowingList(element, length_of(contents), columns)
        if isinstance(contents, Items):
            values = contents.values
            held = list(containers_in(values))
            at.identities.repeats_a_container |= len(set(held)) < len(held)
            if len(values) > 1 and all(value is values[0] for value in values):
                b.repeat(len(values), lambda i: result.put(i, values[0], at))
            else:
                for k, value in enumerate(values):
                    result.put(k, value, at)
        elif contents.element == element:
            for old, new in zip(contents.columns, columns, strict=True):
                b.store(_part(new, 0, result.length), b.load(_part(old, 0, result.length)))
        else:
            b.repeat(result.length, lambda i: result.put(i, contents.get(i, at), at))
        return result

    def put(self, i: Index, value: Any, at: Horizon) -> None:
        b = builder()
        for column, slot in zip(self.columns, self.element.flatten(value, at), strict=True):
            if slot is None:
                b.store(_part(column, i), b.constant(0, column.dtype))
            elif slot.is_ref:
                op = b.emit("store", [_part(column, i), b.load(slot)], [])
                at.copies[op] = slot
            else:
                b.store(_part(column, i), slot)

    def get(self, i: Index, at: Horizon) -> Any:
        b, slots, orders = builder(), [], _orders(self.element)
        for column, declared in zip(self.columns, self.element.types(), strict=True):
            slot = b.load(_part(column, i))
            if not isinstance(declared, TensorType):
                slot = new_array(slot, next(orders)).ref
                at.copies[b.current.ops[-1]] = slot
            slots.append(slot)
        return build(self.element, iter(slots), at.state)

    def admitting(self, value: Any, at: Horizon) -> GrowingList:
        """This list, or a copy of it, in which `value` can be stored."""
        element = element_form([self.element, at.form_of(value)])
        return self if element == self.element else GrowingList.of(self, element, self.length, at)

    def appended(self, value: Any, at: Horizon) -> GrowingList:
        b, grown = builder(), self.admitting(value, at)
        room = grown.columns[0].shape[0] if grown.columns else self.length + 1
        if not algebra.nonnegative(room - self.length - 1):
            full = ints.compare("less_equal", room, self.length)
            with b.inside(b.block()) as larger:
                size = 2 * self.length + _FIRST_CAPACITY
                moved = GrowingList.of(grown, grown.element, size, at).columns
            arms = [(larger, moved), (b.block(), grown.columns)]
            grown = replace(grown, columns=b.cond(full, arms, _column_types(grown.element)))
        grown.put(self.length, value, at)
        return replace(grown, length=self.length + 1)

    def move(self, start: Index, count: Index, place: Index) -> None:
        """Copies `count` elements from `start` to `place`."""
        b = builder()
        for column in self.columns:
            b.store(_part(column, place, count), b.load(_part(column, start, count)))

    def reverse(self) -> None:
        for column in self.columns:
            elements = Array(_part(column, 0, self.length))
            elements[...] = elements[::-1]

    def as_array(self) -> Array:
        """`np.array(self)`."""
        b = builder()
        columns = iter([b.load(_part(column, 0, self.length)) for column in self.columns])
        value = _stacked(self.element, columns, None)
        if value.dtype != np.float64 or len(value.shape) > 1:
            filled = ints.compare("less", 0, self.length)
            b.check(filled, None, _EMPTY)
        return new_array(value)


def _orders(form: Form) -> Iterator[tuple[int, ...]]:
    """The memory order of each array in an element. The columns themselves are in C order."""
    if isinstance(form, Ref):
        yield min(form.orders)
    if isinstance(form, Row):
        yield from (tuple(range(len(t.shape))) for t in form.types())
    for part in form.members if isinstance(form, Union) else getattr(form, "parts", ()):
        yield from _orders(part)


def inner_forms(form: Form) -> Iterator[Form]:
    """The form, and those of all that it holds."""
    yield form
    held = (form.element,) if isinstance(form, Growing | Row) else getattr(form, "parts", ())
    for part in form.members if isinstance(form, Union) else held:
        yield from inner_forms(part)


def _stacked(form: Form, columns: Iterator[Value], surely: DType | None, depth: int = 1) -> Value:
    """The whole array is `surely` at least as wide as that dtype. `depth` axes count items."""
    b = builder()
    if isinstance(form, Row):
        b.check(ints.compare("less", 0, form.length), None, _EMPTY)
        return _stacked(form.element, columns, surely, depth + 1)
    if isinstance(form, Number | Int | Ref):
        return next(columns)
    if isinstance(form, Union) and all(isinstance(o, Number | Int) for o in form.members):
        tag = next(columns)
        blend = next(columns) if form.blend else tag
        options = [blend if form.is_blend(o) else next(columns) for o in form.members]
        dtype = np.result_type(*(option.dtype for option in options))
        chosen = [b.elementwise("equal", tag, b.index(k)) for k in range(len(options))]
        widest = [mask for mask, o in zip(chosen, options, strict=True) if o.dtype == dtype]
        if not widest:
            raise Unsupported("the dtype of an array made from this list depends on its contents")
        if len(widest) < len(options) and (surely is None or not np.can_cast(dtype, surely)):
            found = functools.reduce(functools.partial(b.elementwise, "bit_or"), widest)
            somewhere = b.reduce(found, "bit_or", list(range(depth)))
            b.check(somewhere, None, "this list makes a narrower array")
        elif blend.dtype == dtype and form.blend:
            return blend
        result = b.convert(options[0], dtype)
        for mask, option in zip(chosen[1:], options[1:], strict=True):
            result = b.elementwise("select", mask, b.convert(option, dtype), result)
        return result
    if isinstance(form, Union) and depth == 1 and all(isinstance(o, Ref) for o in form.members):
        tag, result, *later = (next(columns) for _ in form.types())
        for k, other in enumerate(later, 1):
            if other.type != result.type:
                raise Unsupported("this list must hold arrays of one shape and dtype")
            mask = placed(b.elementwise("equal", tag, b.index(k)), 0, result.shape)
            result = b.elementwise("select", mask, other, result)
        return result
    parts = getattr(form, "parts", ())
    kinds = [{getattr(option, "dtype", None) for option in part.options} for part in parts]
    fixed = [dtype for found in kinds if len(found) == 1 for dtype in found if dtype is not None]
    surely = np.result_type(*fixed) if fixed else surely
    rows = [_stacked(part, columns, surely, depth) for part in parts]
    if form.has_token:
        next(columns)
    if form.is_wrapper:
        return rows[0]
    if not rows or not form.is_sequence or any(row.shape != rows[0].shape for row in rows):
        raise Unsupported("this list must hold numbers, or arrays of one shape")
    shape, axes = rows[0].shape, algebra.dims(rows[0].shape)
    dtype = np.result_type(*(row.dtype for row in rows))
    table = b.alloc(dtype, (*shape[:depth], len(rows), *shape[depth:]))
    for k, row in enumerate(rows):
        b.store(b.view(table, (*axes[:depth], k, *axes[depth:]), shape), b.convert(row, dtype))
    return b.load(table)


def length_of(contents: Items | GrowingList) -> Index:
    return len(contents.values) if isinstance(contents, Items) else contents.length


def _column_types(element: Form) -> list[Type]:
    return [ir.dense(t.dtype, (ir.own_size(0), *t.shape)) for t in element.types()]


@dataclass(frozen=True)
class Growing(Form):
    """The form of a list's contents. `columns` is given if they never move."""

    element: Form
    length: Int
    columns: tuple[Value, ...] | None = None
    kind = "items"
    absorbs = True

    def detached(self) -> Form:
        if self.length.low != self.length.high or not self.element.types():
            return _RAGGED
        return Row(self.element, self.length.low)

    def with_zeros(self) -> Form:
        return replace(self, length=self.length.with_zeros())

    def joined(self, other: Any) -> Form:
        if not isinstance(other, Growing):
            count = len(other.parts)
            other = Growing(element_form([self.element, *other.parts]), Int(count, count))
        element = join(self.element, other.element).detached()
        if isinstance(element, Gone):
            return element
        fixed = self.columns == other.columns and self.element == other.element
        return Growing(element, self.length.joined(other.length), self.columns if fixed else None)

    def types(self) -> list[Type]:
        return [TensorType(INT64), *(_column_types(self.element) if self.columns is None else [])]

    def flatten(self, value: Items | GrowingList, at: Horizon) -> Slots:
        length = builder().index(length_of(value))
        if self.columns is not None:
            return [length]
        if isinstance(value, Items) or value.element != self.element:
            value = GrowingList.of(value, self.element, length_of(value) + _FIRST_CAPACITY, at)
        return [length, *value.columns]

    def build(self, slots: Iterator[Value], state: State, within: Growing) -> Any:
        known = within.length
        if algebra.interval(known.high)[1] > ir.MAX_SIZE and known.low != known.high:
            known = Int(known.low, algebra.minimum(known.high, ir.MAX_SIZE))
        length = to_index(self.length.build(slots, state, known))
        columns = self.columns
        if columns is None:
            columns = tuple(next(slots) for _ in self.element.types())
        return GrowingList(self.element, length, columns)


@dataclass(frozen=True)
class Row(Form):
    """The contents of a list that is an item of a growing one. All the rows have one length."""

    element: Form
    length: Index
    kind = "items"
    absorbs = True

    def joined(self, other: Any) -> Form:
        if not isinstance(other, Row) or other.length != self.length:
            return _RAGGED
        element = element_form([self.element, other.element])
        return element if isinstance(element, Gone) else Row(element, self.length)

    def types(self) -> list[Type]:
        return [ir.dense(t.dtype, (self.length, *t.shape)) for t in self.element.types()]

    def flatten(self, value: GrowingList, at: Horizon) -> Slots:
        if not isinstance(value, GrowingList) or value.element != self.element:
            value = GrowingList.of(value, self.element, self.length, at)
        return [_part(column, 0, self.length) for column in value.columns]

    def build(self, slots: Iterator[Value], state: State, within: Any) -> Any:
        columns = tuple(next(slots) for _ in self.element.types())
        return GrowingList(self.element, self.length, columns)
