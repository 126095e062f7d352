"""Calls into `ops`, and into Python itself for what is known when compiling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from numfuse.frontend import choices
from numfuse.frontend.changes import may_be_unchanged
from numfuse.frontend.errors import Dead, LimitReached, NeedsTables, NeedsUnrolling, Reported
from numfuse.frontend.growing import GrowingList
from numfuse.frontend.machine import Machine
from numfuse.frontend.outside import is_atom
from numfuse.frontend.own_warnings import own_warnings
from numfuse.frontend.prelude_containers import Deque
from numfuse.frontend.values import (
    DICTS,
    LISTS_AND_DICTS,
    UNBOUND,
    Choice,
    Closure,
    Items,
    Lost,
    Mutable,
    Native,
    Outside,
    Partial,
    Run,
    is_plain,
    parts_of,
    rebuilt,
    type_of,
)
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.ops.array import Scalar
from numfuse.ops.python_numbers import PyInt, from_index, kind_of, static_int
from numfuse.ops.registry import xp
from numfuse.ops.tracing import AlwaysRaises, Either, Traced, Unsupported, builder
from numfuse.ops.values import FLOAT64

_SIGNALS = (
    Unsupported,
    AlwaysRaises,
    Dead,
    Reported,
    LimitReached,
    NeedsTables,
    NeedsUnrolling,
    RecursionError,
)


def usable(value: Any) -> Any:
    if isinstance(value, Lost):
        raise Unsupported(value.reason) if value.reason else Reported()
    return value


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


def latest(m: Machine, owner: Outside, key: Any, old: Callable[[], Any]) -> Any:
    """What the function has assigned to an attribute or item, or else `old()`."""
    value = m.changes.current(m.state, owner, key)
    if isinstance(value, Choice) and may_be_unchanged(value):
        return choices.split(m, value, lambda option: old() if option is UNBOUND else option)
    return old() if value is UNBOUND else value


def outside_item(m: Machine, owner: Outside, key: Any) -> Any:
    def old() -> Any:
        if type(owner.obj) in DICTS and key not in owner.obj:
            raise m.restart("a key is missing")
        return m.reader.value(m.reader.item(owner, key))

    return latest(m, owner, key, old)


def contents(m: Machine, value: Any) -> Any:
    """What a list or dict holds now: `Items`, a `GrowingList` or a dict. Else None."""
    if isinstance(value, Mutable):
        reason = "an object made in a run-time branch or loop cannot be used after it"
        held = usable(m.state.get(value, Lost(reason)))
        if isinstance(held, Choice):
            m.wanted_tables |= {value.site} if value.site else set()
            raise Unsupported(f"which keys this {value.cls.__name__} has is known only at run time")
        return held
    if isinstance(value, Outside) and type(value.obj) in (list, tuple):
        items = enumerate(m.reader.items(value))
        return Items(tuple(latest(m, value, k, lambda x=x: x) for k, x in items))  # type: ignore[misc]
    if isinstance(value, Outside) and type(value.obj) in DICTS:
        m.changes.require_old_keys(value)
        return {key: outside_item(m, value, key) for key in m.reader.items(value)}
    return None


def lowered(m: Machine, value: Any) -> Any:
    """`value` as `ops` expects it, but for the choices in it."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, tuple | slice):
        return rebuilt(value, [lowered(m, part) for part in parts_of(value)])
    if isinstance(value, Mutable | Outside) and type_of(value) in LISTS_AND_DICTS:
        held = contents(m, value)
        if isinstance(held, dict):
            return {key: lowered(m, item) for key, item in held.items()}
        return held if isinstance(held, GrowingList) else [lowered(m, v) for v in held.values]
    if type_of(value) is Deque:
        return lowered(m, m.call(Deque.as_list, (value,), {}))
    if isinstance(value, Choice):
        if not any(isinstance(v, Mutable | Outside | tuple) for v in value.options.values()):
            return value
        return Choice(value.tag, {k: lowered(m, v) for k, v in value.options.items()})
    if isinstance(value, Run) and value.cls is range:
        return _Steps(value)
    function = isinstance(value, Outside) and callable(value.obj)
    if function or isinstance(value, Closure | Partial | Native):
        return lambda *args, **kwargs: lowered(m, m.call(value, lifted(m, args), kwargs))
    if isinstance(value, Mutable | Outside | Run):
        raise Unsupported(f"NumPy is given a {type_of(value).__name__}, which does not compile")
    return usable(value)


class _Steps(Traced):
    """A range with run-time bounds."""

    python_type = range

    def __init__(self, run: Run) -> None:
        self._run = run

    def as_array(self) -> Any:
        first = self._run.at(0)
        return first + (self._run.at(1) - first) * xp.arange(from_index(self._run.count))


def lifted(m: Machine, value: Any) -> Any:
    """The inverse of `lowered`."""
    if isinstance(value, tuple):
        return rebuilt(value, [lifted(m, part) for part in value])
    if isinstance(value, list):
        return m.new(list, Items(tuple(lifted(m, part) for part in value)))
    if isinstance(value, dict):
        return m.new(dict, {key: lifted(m, item) for key, item in value.items()})
    if isinstance(value, Either):
        return _either(m, value)
    if isinstance(value, np.ndarray):
        raise Unsupported("this makes an array when compiling; make it outside the function")
    return value


def _either(m: Machine, result: Either) -> Any:
    if m.strategy.only_usual_types:
        m.builder.check(result.condition, None, result.reason)
        return lifted(m, result.usual())
    m.took_unusual_type = True
    arms = (lambda: lifted(m, result.usual())), (lambda: lifted(m, result.other()))
    return m.choose(result.condition, *arms)


def call_ops(
    m: Machine,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    kwargs = kwargs or {}

    def run(*operands: Any) -> Any:
        named = dict(zip(kwargs, operands[len(args) :], strict=True))
        try:
            return lifted(m, function(*operands[: len(args)], **named))
        except _SIGNALS:
            raise
        except Exception as error:
            raise Unsupported(f"{type(error).__name__}: {error}") from error

    operands = [_blended(lowered(m, value)) for value in (*args, *kwargs.values())]
    return choices.resolve(m, operands, run)


def _blended(value: Any) -> Any:
    """Drops the tags in a list of numbers that makes a float64 array whatever they are."""
    if not isinstance(value, list) or not any(isinstance(item, Choice) for item in value):
        return value

    def surely_float(item: Any) -> bool:
        options = item.options.values() if isinstance(item, Choice) else [item]
        return all(kind_of(x) is float or choices.dtype_of(x) == FLOAT64.type for x in options)

    return [choices.beside(x, FLOAT64) for x in value] if any(map(surely_float, value)) else value


def evaluate(m: Machine, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Runs a pure function on plain values. If that warns, NumPy scalars are traced instead."""
    try:
        with np.errstate(all="raise", under="ignore"), own_warnings("error"):
            return lifted(m, function(*args, **kwargs))
    except (FloatingPointError, Warning):
        traced = [Scalar(builder().constant(a)) if isinstance(a, np.generic) else a for a in args]
        if not any(isinstance(a, Scalar) for a in traced):
            raise Unsupported("this always gives a warning") from None
        return call_ops(m, function, traced, kwargs)
    except _SIGNALS:
        raise
    except Exception as error:
        if type(error).__module__ != "builtins" or isinstance(error, UnicodeError):
            raise Unsupported(f"{type(error).__name__}: {error}") from error
        raise AlwaysRaises(error) from None
