"""Subscripts, lengths and methods of tuples, lists and dicts."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from numfuse.frontend import choices, iteration, loops, prelude_containers
from numfuse.frontend.bridge import call_ops, contents, evaluate, outside_item, usable
from numfuse.frontend.changes import may_be_unchanged
from numfuse.frontend.errors import NeedsUnrolling
from numfuse.frontend.growing import GrowingList, element_form, length_of
from numfuse.frontend.machine import Machine
from numfuse.frontend.number_sets import NumberSet
from numfuse.frontend.objects import special_method, update
from numfuse.frontend.outside import is_atom
from numfuse.frontend.values import (
    DICTS,
    LISTS_AND_DICTS,
    UNBOUND,
    Choice,
    Items,
    Mutable,
    Native,
    Outside,
    Run,
    is_plain,
    parts_of,
    type_of,
)
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Location
from numfuse.ops import python_ints as ints
from numfuse.ops import sizes
from numfuse.ops.array import Array
from numfuse.ops.python_numbers import PyInt, from_index, static_int, to_index
from numfuse.ops.tracing import AlwaysRaises, Traced, Unsupported

_MAX_SELECTED = 16  # Items that a run-time index picks from by branches rather than from memory.
_MAX_COMPARED = 32  # Keys of a dict that a run-time key is compared with, in nested branches.


def length(m: Machine, value: Any) -> Any:
    if isinstance(value, Choice):
        return choices.split(m, value, lambda option: length(m, option))
    if method := special_method(m, value, "__len__"):
        return m.call(method, (), {})
    if isinstance(value, Array):
        return value.length()
    if isinstance(value, NumberSet):
        return value.items.length()
    if isinstance(value, tuple) or is_plain(value):
        return evaluate(m, len, value)
    if isinstance(value, Outside) and type(value.obj) in (tuple, *LISTS_AND_DICTS):
        m.changes.require_old_keys(value)
        m.reader.check("length", value, len(value.obj))
        return len(value.obj)
    if isinstance(value, Run):
        return from_index(value.count)
    if type_of(value) in LISTS_AND_DICTS:
        held = contents(m, value)
        return len(held) if isinstance(held, dict) else from_index(length_of(held))
    raise Unsupported(f"len() of a {type_of(value).__name__} does not compile")


def prefer_unrolling(m: Machine, e: Index) -> None:
    for trip in m.short_loops:
        if trip in algebra.leaves(e):
            raise NeedsUnrolling(trip)


def known(m: Machine, key: Any) -> Any:
    """A dict's key, or the bounds of a list's slice, which must be known when compiling."""
    if isinstance(key, tuple | slice):
        parts = [known(m, part) for part in parts_of(key)]
        return slice(*parts) if isinstance(key, slice) else tuple(parts)
    if isinstance(key, PyInt):
        prefer_unrolling(m, key.index)
        return static_int(key)
    if not (is_plain(usable(key)) or is_atom(key)):
        raise Unsupported("this key, or the bounds of this slice, must be known when compiling")
    return key


def _position(m: Machine, key: Any, count: Index, what: str) -> Index:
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


def get_item(m: Machine, owner: Any, key: Any) -> Any:
    key = choices.as_index(key)
    if isinstance(owner, Traced):
        return call_ops(m, operator.getitem, (owner, key))
    if isinstance(owner, Choice) or isinstance(key, Choice):
        chosen = owner if isinstance(owner, Choice) else key
        pair = lambda option: choices.replaced((owner, key), chosen, option)  # noqa: E731
        return choices.split(m, chosen, lambda option: get_item(m, *pair(option)))
    if method := special_method(m, owner, "__getitem__"):
        return m.call(method, (key,), {})
    cls = type_of(owner)
    if cls in DICTS:

        def missing() -> Any:
            raise _missing(m, key)

        return usable(_looked_up(m, owner, key, lambda item: item, missing))
    if isinstance(key, slice) and (cls is list or isinstance(owner, tuple) or is_plain(owner)):
        return _slice(m, owner, key)
    if isinstance(owner, Outside) and cls in (list, tuple) and type(key) is int:
        if -len(owner.obj) <= key < len(owner.obj):
            return usable(outside_item(m, owner, _from_start(m, owner, key)))
    if is_plain(owner) and is_plain(key):
        return evaluate(m, operator.getitem, owner, key)
    if cls is range:
        run = iteration.run_of(m, owner)
        return run.at(_position(m, key, run.count, "range object"))
    held = Items(tuple(owner)) if isinstance(owner, tuple | str | bytes) else contents(m, owner)
    if not isinstance(held, Items | GrowingList):
        raise Unsupported(f"subscripting a {cls.__name__} does not compile")
    i = _position(m, key, length_of(held), "list" if cls is list else "tuple")
    if isinstance(held, Items) and isinstance(i, int):
        return usable(held.values[i])
    if isinstance(held, Items) and len(held.values) <= _MAX_SELECTED:
        return _pick(m, held.values, i)
    return in_memory(m, held).get(i, m.outlook())


def _missing(m: Machine, key: Any) -> Exception:
    return AlwaysRaises(KeyError(key)) if type(key) is str else m.restart("a key is missing")


def _from_start(m: Machine, owner: Outside, position: int) -> int:
    if position < 0:
        length(m, owner)
    return position % len(owner.obj)


def _looked_up(
    m: Machine, owner: Any, key: Any, found: Callable[[Any], Any], missing: Callable[[], Any]
) -> Any:
    """`found(value)` for the value under the key, which may be a number known only at run time."""
    try:
        key = known(m, key)
    except Unsupported:
        parts = key if type(key) is tuple else (key,)
        if not all(map(_is_number, parts)) or len(contents(m, owner)) > _MAX_COMPARED:
            with _else_as_table(m, getattr(owner, "site", ())):
                raise
        return _compared(m, key, list(contents(m, owner).items()), found, missing)
    items = _lookup(m, owner, key)
    return found(items[0]) if items else missing()


def _compared(
    m: Machine, key: Any, items: list[Any], found: Callable[[Any], Any], missing: Callable[[], Any]
) -> Any:
    if not items:
        return missing()
    (candidate, value), *others = items
    mine, theirs = (part if isinstance(part, tuple) else (part,) for part in (key, candidate))
    alike = isinstance(key, tuple) == isinstance(candidate, tuple) and len(mine) == len(theirs)
    is_key: Any = alike and all(map(_is_number, theirs))
    for pair in zip(mine, theirs, strict=True) if is_key else ():
        if any(issubclass(type_of(x), np.inexact) and type_of(x) is not np.float64 for x in pair):
            raise Unsupported("a key that is known only at run time must be an integer or a double")
        is_key = call_ops(m, operator.and_, (is_key, call_ops(m, operator.eq, pair)))
    arms = (lambda: found(value)), (lambda: _compared(m, key, others, found, missing))
    return m.choose(is_key.truth() if isinstance(is_key, Traced) else bool(is_key), *arms)


def _lookup(m: Machine, owner: Any, key: Any) -> list[Any]:
    """The value under the key, if there is one."""
    key = known(m, key)
    if isinstance(owner, Mutable):
        held = contents(m, owner)
        return [held[key]] if key in held else []
    if key in owner.obj:
        return [outside_item(m, owner, key)]
    m.reader.items(owner)
    added = m.changes.current(m.state, owner, key)
    if added is not UNBOUND and may_be_unchanged(added):
        raise Unsupported("whether this dict has the key is known only at run time")
    return [] if added is UNBOUND else [added]


def _slice(m: Machine, owner: Any, key: slice) -> Any:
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


def set_item(m: Machine, owner: Any, key: Any, value: Any) -> None:
    key = choices.as_index(key)
    if isinstance(owner, Choice):
        choices.split(m, owner, lambda option: set_item(m, option, key, value))
    elif isinstance(owner, Traced):
        dtype = choices.dtype_of(owner)
        value = choices.beside(value, dtype)
        call_ops(
            m,
            operator.setitem,
            (owner, key, choices.as_real(value) if dtype == np.float64 else value),
        )
    elif method := special_method(m, owner, "__setitem__"):
        m.call(method, (key, value), {})
    elif isinstance(owner, Outside) and type(owner.obj) in LISTS_AND_DICTS:
        m.changes.assign(m.state, owner, _place_in(m, owner, known(m, key)), value)
    elif type_of(owner) in DICTS:
        with _else_as_table(m, owner.site):
            update(m, owner, contents(m, owner) | {known(m, key): value})
    elif type_of(owner) is list:
        update(m, owner, contents(m, owner))
        update(m, owner, _with_item(m, contents(m, owner), key, value))
    else:
        raise Unsupported(f"assigning to an item of a {type_of(owner).__name__} does not compile")


def _place_in(m: Machine, owner: Outside, key: Any) -> Any:
    if type(owner.obj) is list:
        if type(key) is not int or not -len(owner.obj) <= key < len(owner.obj):
            raise Unsupported("changing a list from outside the function does not compile here")
        key = _from_start(m, owner, key)
    elif "__builtins__" in owner.obj:
        raise Unsupported("changing the globals of a module does not compile")
    elif key not in owner.obj:
        m.reader.items(owner)
        return key
    m.reader.item(owner, key)
    return key


def _with_item(m: Machine, held: Items | GrowingList, key: Any, value: Any) -> Items | GrowingList:
    if isinstance(key, slice) and all(part is None for part in parts_of(key)):
        whole: Items | GrowingList = contents(m, iteration.collect(m, value))
        return whole
    if isinstance(key, slice):
        values = list(_static(held))
        bounds, new = known(m, key), iteration.elements(m, value)
        evaluate(m, operator.setitem, values, bounds, new)
        return Items(tuple(values))
    i = _position(m, key, length_of(held), "list assignment")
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


def _is_number(value: Any) -> bool:
    return issubclass(type_of(value), int | float | complex | np.generic)


def repeated(m: Machine, sequence: Any, times: Any) -> Any:
    """`sequence * times`."""
    values, count = tuple(iteration.elements(m, sequence)), algebra.maximum(to_index(times), 0)
    short = isinstance(count, int) and count <= loops.SHORT
    if not short and len(values) == 1 and type_of(sequence) is list and _is_number(values[0]):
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
    return isinstance(contents(m, owner), Items) and (
        isinstance(index, slice) or m.builder.example(to_index(index)) is not None
    )


def _pop(m: Machine, owner: Any, index: Any = -1, /) -> Any:
    index = choices.as_index(index)
    if _is_fixed(m, owner, index):
        return _edit("pop")(m, owner, index)
    held = in_memory(m, contents(m, owner))
    last = algebra.maximum(held.length - 1, 0)
    update(m, owner, replace(held, length=last))
    if type(index) is int and index == -1:
        sizes.require(sizes.at_most_value(1, held.length), IndexError, "pop from empty list")
        return held.get(last, m.outlook())
    i = _position(m, index, held.length, "pop")
    item = held.get(i, m.outlook())
    held.move(i + 1, algebra.maximum(last - i, 0), i)
    return item


def _insert(m: Machine, owner: Any, index: Any, item: Any, /) -> None:
    index = choices.as_index(index)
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


@contextmanager
def _else_as_table(m: Machine, site: Location) -> Iterator[None]:
    """If this does not compile, it may once the dict that was made at `site` is a hash table."""
    try:
        yield
    except Unsupported:
        m.wanted_tables |= {site} if site else set()
        raise


def make_dict(m: Machine, source: Any = (), /, **named: Any) -> Any:
    site = m.builder.location
    if site in m.tables and not named:
        return m.call(prelude_containers.Dict, (source,), {})
    with _else_as_table(m, site):
        held = _entries(m, source)
    m.builder.location = site
    return m.new(dict, held | named)


def make_ordered_dict(m: Machine, source: Any = (), /, **named: Any) -> Any:
    return m.new(collections.OrderedDict, _entries(m, source) | named)


def _entries(m: Machine, source: Any = ()) -> dict[Any, Any]:
    if type_of(source) in DICTS:
        return dict(contents(m, source))
    if hasattr(type_of(source), "keys"):
        raise Unsupported("making a dict from this mapping does not compile; pass its items()")
    pairs = [iteration.elements(m, pair, 2) for pair in iteration.elements(m, source)]
    return {known(m, key): value for key, value in pairs}


def _dict_pop(m: Machine, owner: Any, key: Any, *default: Any) -> Any:
    found, key = [*_lookup(m, owner, key), *default], known(m, key)
    if not found:
        raise _missing(m, key)
    update(m, owner, {k: v for k, v in contents(m, owner).items() if k != key})
    return found[0]


def _dict_update(m: Machine, owner: Any, /, *args: Any, **named: Any) -> None:
    update(m, owner, contents(m, owner) | _entries(m, *args) | named)


def _set_default(m: Machine, owner: Any, key: Any, default: Any = None, /) -> Any:
    with _else_as_table(m, getattr(owner, "site", ())):
        if not _lookup(m, owner, key):
            set_item(m, owner, key, default)
    return _lookup(m, owner, key)[0]


def _tuple_replace(m: Machine, owner: Any, /, **changes: Any) -> Any:
    if changes.keys() - set(owner._fields):
        raise Unsupported(f"{type(owner).__name__} does not have all of these fields")
    return tuple.__new__(type(owner), map(changes.get, owner._fields, owner))


_METHODS: dict[tuple[type, str], Callable[..., Any]] = {
    (list, "append"): append,
    (list, "extend"): extend,
    (list, "pop"): _pop,
    (list, "copy"): iteration.collect,
    (list, "insert"): _insert,
    (list, "reverse"): _reverse,
    (list, "clear"): lambda m, owner: update(m, owner, Items(())),
    (dict, "get"): lambda m, d, key, default=None: _looked_up(
        m, d, key, lambda item: item, lambda: default
    ),
    (dict, "keys"): lambda m, d: iteration.over_dict(m, d, lambda key, item: key),
    (dict, "values"): lambda m, d: iteration.over_dict(m, d, lambda key, item: item),
    (dict, "items"): lambda m, d: iteration.over_dict(m, d, lambda key, item: (key, item)),
    (dict, "copy"): lambda m, d: (make_dict if type_of(d) is dict else make_ordered_dict)(m, d),
    (dict, "pop"): _dict_pop,
    (dict, "update"): _dict_update,
    (dict, "setdefault"): _set_default,
    (tuple, "_replace"): _tuple_replace,
    (tuple, "_asdict"): lambda m, t: m.new(dict, dict(zip(t._fields, t, strict=True))),
}


def method_of(m: Machine, owner: Any, name: str) -> Native | None:
    cls = tuple if hasattr(type(owner), "_fields") else type_of(owner)
    method = _METHODS.get((dict if cls in DICTS else cls, name))
    if method is None or type(owner) is tuple:
        return None
    return Native(lambda *args, **kwargs: method(m, owner, *args, **kwargs))


def contains_key(m: Machine, owner: Any, key: Any) -> Any:
    return _looked_up(m, owner, key, lambda item: True, lambda: False)
