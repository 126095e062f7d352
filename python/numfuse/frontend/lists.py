"""Subscripts of lists and tuples, and the methods that change a list."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numfuse.frontend import choices, iteration, loops
from numfuse.frontend.bridge import (
    call_ops,
    contents,
    evaluate,
    known,
    prefer_unrolling,
    usable,
)
from numfuse.frontend.growing import GrowingList, element_form, length_of
from numfuse.frontend.machine import Machine
from numfuse.frontend.objects import update
from numfuse.frontend.values import (
    Choice,
    Items,
    is_number,
    parts_of,
    type_of,
)
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.ops import python_ints as ints
from numfuse.ops import sizes
from numfuse.ops.array import Array
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.tracing import AlwaysRaises, Unsupported

_MAX_SELECTED = 16  # Items that a run-time index picks from by branches rather than from memory.


def position(m: Machine, key: Any, count: Index, what: str) -> Index:
    i = to_index(key)
    if count == 0:
        raise AlwaysRaises(IndexError(f"{what} index out of range"))
    if isinstance(count, int):
        prefer_unrolling(m, i)
    for low, high in ((-count, i), (i, count - 1)):
        sizes.require(sizes.at_most_value(low, high), IndexError, f"{what} index out of range")
    return sizes.wrap_negative(i, count)


def in_memory(m: Machine, held: Items | GrowingList, *more: Any) -> GrowingList:
    at = m.outlook()
    if isinstance(held, GrowingList):
        return held.admitting(more[0], at) if more else held
    distinct = {id(value): value for value in (*held.values, *more)}.values()
    element = element_form([at.form_of(value) for value in distinct])
    return GrowingList.of(held, element, len(held.values), at)


def _pick(m: Machine, values: Sequence[Any], i: Index, first: int = 0) -> Any:
    if first == len(values) - 1:
        return values[first]
    arms = (lambda: values[first]), (lambda: _pick(m, values, i, first + 1))
    return m.choose(ints.compare("equal", i, first), *arms)


def item_at(m: Machine, held: Items | GrowingList, key: Any, what: str) -> Any:
    i = position(m, key, length_of(held), what)
    if isinstance(held, Items) and isinstance(i, int):
        return usable(held.values[i])
    if isinstance(held, Items) and len(held.values) <= _MAX_SELECTED:
        return _pick(m, held.values, i)
    return in_memory(m, held).get(i, m.outlook())


def sliced(m: Machine, owner: Any, key: slice) -> Any:
    held = contents(m, owner)
    if isinstance(held, GrowingList):
        columns = [Array(column)[: from_index(held.length)] for column in held.columns]
        parts = [call_ops(m, operator.getitem, (column, key)).copy().ref for column in columns]
        if not parts:
            raise Unsupported("slicing this list does not compile")
        return m.new(list, GrowingList(held.element, parts[0].shape[0], tuple(parts)))
    if held is None:
        return evaluate(m, operator.getitem, owner, known(m, key))
    return m.new(list, Items(evaluate(m, operator.getitem, held.values, known(m, key))))


def with_item(m: Machine, held: Items | GrowingList, key: Any, value: Any) -> Items | GrowingList:
    if isinstance(key, slice) and all(part is None for part in parts_of(key)):
        whole: Items | GrowingList = contents(m, iteration.collect(m, value))
        return whole
    if isinstance(key, slice):
        values = list(_static(held))
        bounds, new = known(m, key), iteration.elements(m, value)
        evaluate(m, operator.setitem, values, bounds, new)
        return Items(tuple(values))
    i = position(m, key, length_of(held), "list assignment")
    if isinstance(held, Items) and isinstance(i, int):
        return Items((*held.values[:i], value, *held.values[i + 1 :]))
    iteration.note_listed(m, value)
    held = in_memory(m, held, value)
    held.put(i, value, m.outlook())
    return held


def _static(held: Items | GrowingList) -> tuple[Any, ...]:
    if isinstance(held, GrowingList):
        raise Unsupported("this needs a list whose length is known when compiling; use an array")
    return held.values


def repeated(m: Machine, sequence: Any, times: Any) -> Any:
    """`sequence * times`."""
    values, count = tuple(iteration.elements(m, sequence)), algebra.maximum(to_index(times), 0)
    short = isinstance(count, int) and count <= loops.SHORT
    if not short and len(values) == 1 and type_of(sequence) is list and is_number(values[0]):
        at = m.outlook()
        held = GrowingList.of(Items(()), element_form([at.form_of(values[0])]), count, at)
        m.builder.repeat(count, lambda i: held.put(i, values[0], at))
        return m.new(list, replace(held, length=count))
    values *= min(static_int(from_index(count)), loops.MAX_UNROLLED + 1)
    if len(values) > loops.MAX_UNROLLED:
        raise Unsupported(f"a sequence of over {loops.MAX_UNROLLED} items; use an array")
    return m.new(list, Items(values)) if type_of(sequence) is list else values


def append(m: Machine, owner: Any, item: Any, /) -> None:
    update(m, owner, contents(m, owner))  # Refuses before anything is stored.
    update(m, owner, iteration.appended(m, contents(m, owner), item))


def extend(m: Machine, owner: Any, iterable: Any, /) -> None:
    def body(item: Any) -> Any:
        append(m, owner, item)
        return m.here()

    source = iteration.source_of(m, iteration.collect(m, owner) if iterable is owner else iterable)
    m.settle(iteration.each(m, source, body, extend, eager=True))


def _edit(name: str) -> Callable[..., Any]:
    """A method that rearranges a list of known length, given integers that are known too."""

    def method(m: Machine, owner: Any, *args: Any) -> Any:
        values = list(_static(contents(m, owner)))
        result = evaluate(m, getattr(values, name), *(known(m, a) for a in args[:1]), *args[1:])
        update(m, owner, Items(tuple(values)))
        return result

    return method


def _is_fixed(m: Machine, owner: Any, index: Any) -> bool:
    """Whether a list's length and a position in it are known when compiling."""
    return isinstance(contents(m, owner), Items) and m.builder.example(to_index(index)) is not None


def delete(m: Machine, owner: Any, key: Any) -> None:
    (_edit("__delitem__") if isinstance(key, slice) else _pop)(m, owner, key)


def _pop(m: Machine, owner: Any, index: Any = -1, /) -> Any:
    if isinstance(index := choices.as_index(index), Choice):
        return choices.split(m, index, lambda option: _pop(m, owner, option))
    if _is_fixed(m, owner, index):
        return _edit("pop")(m, owner, index)
    held = in_memory(m, contents(m, owner))
    last = algebra.maximum(held.length - 1, 0)
    update(m, owner, replace(held, length=last))
    if type(index) is int and index == -1:
        sizes.require(sizes.at_most_value(1, held.length), IndexError, "pop from empty list")
        return held.get(last, m.outlook())
    i = position(m, index, held.length, "pop")
    item = held.get(i, m.outlook())
    held.move(i + 1, algebra.maximum(last - i, 0), i)
    return item


def _insert(m: Machine, owner: Any, index: Any, item: Any, /) -> None:
    if isinstance(index := choices.as_index(index), Choice):
        choices.split(m, index, lambda option: _insert(m, owner, option, item))
        return
    if _is_fixed(m, owner, index):
        _edit("insert")(m, owner, index, item)
        return
    update(m, owner, in_memory(m, contents(m, owner), item))
    count = length_of(contents(m, owner))
    i = sizes.larger(sizes.smaller(sizes.wrap_negative(to_index(index), count), count), 0)
    append(m, owner, item)
    contents(m, owner).move(i, algebra.maximum(count - i, 0), i + 1)
    contents(m, owner).put(i, item, m.outlook())


def _reverse(m: Machine, owner: Any, /) -> None:
    held = contents(m, owner)
    update(m, owner, Items(held.values[::-1]) if isinstance(held, Items) else held)
    if isinstance(held, GrowingList):
        held.reverse()


METHODS: dict[str, Callable[..., Any]] = {
    "append": append,
    "extend": extend,
    "pop": _pop,
    "copy": iteration.collect,
    "insert": _insert,
    "reverse": _reverse,
    "clear": lambda m, owner: update(m, owner, Items(())),
}
