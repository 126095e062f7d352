"""Lengths, subscripts and methods of any container, each passed on according to its class."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.frontend import choices, dicts, iteration, lists
from numfuse.frontend.bridge import (
    call_ops,
    contents,
    evaluate,
    known,
    outside_item,
    usable,
)
from numfuse.frontend.growing import GrowingList, length_of
from numfuse.frontend.machine import Machine
from numfuse.frontend.number_sets import NumberSet
from numfuse.frontend.objects import is_record, special_method, update
from numfuse.frontend.values import (
    DICTS,
    LISTS_AND_DICTS,
    Choice,
    Items,
    Native,
    Outside,
    Run,
    is_plain,
    type_of,
)
from numfuse.ops.array import Array
from numfuse.ops.python_numbers import from_index
from numfuse.ops.tracing import Traced, Unsupported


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
        value.finish()  # The view of a dict may be out of date.
        return from_index(value.count)
    if type_of(value) in LISTS_AND_DICTS:
        held = contents(m, value)
        return len(held) if isinstance(held, dict) else from_index(length_of(held))
    raise Unsupported(f"len() of a {type_of(value).__name__} does not compile")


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
        return dicts.get_item(m, owner, key)
    if isinstance(key, slice) and cls is range and not is_plain((owner, key)):
        return choices.resolve(m, [key], lambda bounds: iteration.sliced_range(m, owner, bounds))
    if isinstance(key, slice) and (cls is list or isinstance(owner, tuple) or is_plain(owner)):
        return lists.sliced(m, owner, key)
    if isinstance(owner, Outside) and cls in (list, tuple) and type(key) is int:
        if -len(owner.obj) <= key < len(owner.obj):
            return usable(outside_item(m, owner, _from_start(m, owner, key)))
    if is_plain(owner) and is_plain(key):
        return evaluate(m, operator.getitem, owner, key)
    if cls is range:
        run = iteration.run_of(m, owner)
        return run.at(lists.position(m, key, run.count, "range object"))
    held = Items(tuple(owner)) if isinstance(owner, tuple | str | bytes) else contents(m, owner)
    if not isinstance(held, Items | GrowingList):
        raise Unsupported(f"subscripting a {cls.__name__} does not compile")
    return lists.item_at(m, held, key, "list" if cls is list else "tuple")


def _from_start(m: Machine, owner: Outside, position: int) -> int:
    if position < 0:
        length(m, owner)
    return position % len(owner.obj)


def set_item(m: Machine, owner: Any, key: Any, value: Any) -> None:
    key = choices.as_index(key)
    if isinstance(owner, Choice):
        choices.split(m, owner, lambda option: set_item(m, option, key, value))
    elif isinstance(owner, Traced):
        dtype = choices.dtype_of(owner)
        value = choices.beside(value, dtype)
        value = choices.as_real(value) if dtype == np.float64 else value
        call_ops(m, operator.setitem, (owner, key, value))
    elif method := special_method(m, owner, "__setitem__"):
        m.call(method, (key, value), {})
    elif type_of(owner) in DICTS:
        dicts.set_item(m, owner, key, value)
    elif isinstance(key, Choice):
        choices.split(m, key, lambda option: set_item(m, owner, option, value))
    elif isinstance(owner, Outside) and type(owner.obj) is list:
        _set_in_outside_list(m, owner, known(m, key), value)
    elif type_of(owner) is list:
        update(m, owner, contents(m, owner))  # Refuses before anything is stored.
        update(m, owner, lists.with_item(m, contents(m, owner), key, value))
    else:
        raise Unsupported(f"assigning to an item of a {type_of(owner).__name__} does not compile")


def _set_in_outside_list(m: Machine, owner: Outside, key: Any, value: Any) -> None:
    if type(key) is not int or not -len(owner.obj) <= key < len(owner.obj):
        raise Unsupported("changing a list from outside the function does not compile here")
    key = _from_start(m, owner, key)
    m.reader.item(owner, key)
    m.changes.assign(m.state, owner, key, value)


def delete_item(m: Machine, owner: Any, key: Any) -> None:
    if isinstance(owner, Choice):
        choices.split(m, owner, lambda option: delete_item(m, option, key))
    elif method := special_method(m, owner, "__delitem__"):
        m.call(method, (key,), {})
    elif type_of(owner) in DICTS:
        dicts.pop(m, owner, key)
    elif type_of(owner) is list:
        lists.delete(m, owner, key)
    else:
        raise Unsupported(f"deleting an item of a {type_of(owner).__name__} does not compile")


def _tuple_replace(m: Machine, owner: Any, /, **changes: Any) -> Any:
    if changes.keys() - set(owner._fields):
        raise Unsupported(f"{type(owner).__name__} does not have all of these fields")
    return tuple.__new__(type(owner), map(changes.get, owner._fields, owner))


_METHODS: dict[type, Any] = {
    cls: (lists if cls is list else dicts).METHODS for cls in LISTS_AND_DICTS
}
_RECORD_METHODS: dict[str, Callable[..., Any]] = {
    "_replace": _tuple_replace,
    "_asdict": lambda m, t: m.new(dict, dict(zip(t._fields, t, strict=True))),
}


def method_of(m: Machine, owner: Any, name: str) -> Native | None:
    methods = _RECORD_METHODS if is_record(owner) else _METHODS.get(type_of(owner), {})
    return Native(functools.partial(methods[name], m, owner)) if name in methods else None
