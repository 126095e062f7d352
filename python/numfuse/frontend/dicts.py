"""Subscripts and methods of dicts whose keys are known when compiling."""

from __future__ import annotations

import collections
import enum
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from numfuse.frontend import iteration, prelude_containers
from numfuse.frontend.bridge import (
    call_ops,
    contents,
    known,
    outside_item,
    usable,
)
from numfuse.frontend.changes import may_be_unchanged
from numfuse.frontend.machine import Machine
from numfuse.frontend.objects import update
from numfuse.frontend.values import (
    DICTS,
    UNBOUND,
    Mutable,
    is_number,
    type_of,
)
from numfuse.hlo.ir import Location
from numfuse.ops.tracing import AlwaysRaises, Traced, Unsupported

_MAX_COMPARED = 32  # Keys of a dict that a run-time key is compared with, in nested branches.


def _missing(m: Machine, key: Any) -> Exception:
    return AlwaysRaises(KeyError(key)) if type(key) is str else m.restart("a key is missing")


def get_item(m: Machine, owner: Any, key: Any) -> Any:
    def missing() -> Any:
        raise _missing(m, key)

    return usable(_looked_up(m, owner, key, lambda item: item, missing))


def set_item(m: Machine, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Mutable):
        with _else_as_table(m, owner.site):
            update(m, owner, contents(m, owner) | {known(m, key): value})
        return
    key = known(m, key)
    if "__builtins__" in owner.obj:
        raise Unsupported("changing the globals of a module does not compile")
    if key in owner.obj:
        m.reader.item(owner, key)
    else:
        m.reader.items(owner)
    m.changes.assign(m.state, owner, key, value)


def contains_key(m: Machine, owner: Any, key: Any) -> Any:
    return _looked_up(m, owner, key, lambda item: True, lambda: False)


def _looked_up(
    m: Machine, owner: Any, key: Any, found: Callable[[Any], Any], missing: Callable[[], Any]
) -> Any:
    """`found(value)` for the value under the key, which may be a number known only at run time."""
    try:
        key = known(m, key)
    except Unsupported:
        parts = key if type(key) is tuple else (key,)
        if not all(map(is_number, parts)) or len(contents(m, owner)) > _MAX_COMPARED:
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
    is_key: Any = alike and all(map(is_number, theirs))
    for pair in zip(map(_bare, mine), map(_bare, theirs), strict=True) if is_key else ():
        if any(issubclass(type_of(x), np.inexact) and type_of(x) is not np.float64 for x in pair):
            raise Unsupported("a key that is known only at run time must be an integer or a double")
        is_key = call_ops(m, operator.and_, (is_key, call_ops(m, operator.eq, pair)))
    arms = (lambda: found(value)), (lambda: _compared(m, key, others, found, missing))
    return m.choose(is_key.truth() if isinstance(is_key, Traced) else bool(is_key), *arms)


def _bare(number: Any) -> Any:
    return number.value if isinstance(number, enum.Enum) else number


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
    if site in m.strategy.tables and not named:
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


def pop(m: Machine, owner: Any, key: Any, *default: Any) -> Any:
    found, key = [*_lookup(m, owner, key), *default], known(m, key)
    if not found:
        raise _missing(m, key)
    update(m, owner, {k: v for k, v in contents(m, owner).items() if k != key})
    return found[0]


def _update(m: Machine, owner: Any, /, *args: Any, **named: Any) -> None:
    update(m, owner, contents(m, owner) | _entries(m, *args) | named)


def _set_default(m: Machine, owner: Any, key: Any, default: Any = None, /) -> Any:
    with _else_as_table(m, getattr(owner, "site", ())):
        if not _lookup(m, owner, key):
            set_item(m, owner, key, default)
    return _lookup(m, owner, key)[0]


METHODS: dict[str, Callable[..., Any]] = {
    "get": lambda m, d, key, default=None: _looked_up(m, d, key, lambda x: x, lambda: default),
    "keys": lambda m, d: iteration.over_dict(m, d, lambda key, item: key),
    "values": lambda m, d: iteration.over_dict(m, d, lambda key, item: item),
    "items": lambda m, d: iteration.over_dict(m, d, lambda key, item: (key, item)),
    "copy": lambda m, d: (make_dict if type_of(d) is dict else make_ordered_dict)(m, d),
    "pop": pop,
    "update": _update,
    "setdefault": _set_default,
}
