"""Assignments to the attributes and items of objects that exist before the call.

Each such place is a variable while the code runs, and is assigned when the call ends. Its cell must
exist before any branch or loop does, so the function is traced again when a new one is met.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.frontend.budget import Budget
from numfuse.frontend.outside import Reader
from numfuse.frontend.values import DICTS, LISTS_AND_DICTS, UNBOUND, Cell, Choice, Outside, State
from numfuse.hlo import folding
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Location, Op, Value
from numfuse.ops.array import Array
from numfuse.ops.tracing import Unsupported


class Handler(NamedTuple):
    """An `except` clause of the `try` at `location`. Unless it `goes_on`, it ends in `raise`."""

    classes: Any
    goes_on: bool
    location: Location


class UndoingBuilder(Builder):
    """Once it `undoes`, an error restarts the call, since Python would have made some changes.

    So does an error that one of the open `handlers` would catch.
    """

    undoes = False
    handlers: tuple[Handler, ...] = ()
    detours: tuple[Location, ...] = ()  # Lines that restart a call which Python would finish.

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self.budget = budget

    def emit(self, *args: Any, **kwargs: Any) -> Op:
        self.budget.steps += 1
        return super().emit(*args, **kwargs)

    def check(
        self, ok: Value, error: type[BaseException] | None, message: str, *details: Value
    ) -> None:
        may_fail = folding.constant_of(ok) is not np.True_
        found = [h for h in self.handlers if error and may_fail and issubclass(error, h.classes)]
        self.detours += tuple(h.location for h in found if h.goes_on)
        super().check(ok, None if self.undoes or found else error, message, *details)

    def start_again(self) -> None:
        """Keeps the parameters and the guards."""
        self.current, self.location, self.undoes, self.detours = self.entry, (), True, ()
        self.entry.ops, self.entry.shared, self.entry.contents = [], {}, {}


class Place(NamedTuple):
    """Its cell holds `UNBOUND` while it has its old value, unless that is needed anyway."""

    owner: Outside
    key: Hashable
    cell: Cell
    location: Location

    @property
    def is_item(self) -> bool:
        return _has_items(self.owner)

    @property
    def is_new_key(self) -> bool:
        return type(self.owner.obj) in DICTS and self.key not in self.owner.obj


def _has_items(owner: Outside) -> bool:
    return type(owner.obj) in LISTS_AND_DICTS


def may_be_unchanged(value: Any) -> bool:
    options = value.options.values() if isinstance(value, Choice) else [value]
    return any(option is UNBOUND for option in options)


class Changes:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.places: dict[tuple[int, Hashable], Place] = {}  # By the owner's identity, and the key.
        self._initial: State = {}
        self._reached: dict[tuple[int, Hashable], Outside] = {}  # By the register, and the key.

    def are_all_known(self) -> bool:
        """Whether every place had its cell from the start."""
        return len(self._initial) == len(self.places)

    def initial_state(self) -> State:
        self._initial = {p.cell: self._old_value(p.owner, p.key) for p in self.places.values()}
        return dict(self._initial)

    def _old_value(self, owner: Outside, key: Any) -> Any:
        """What has been read there, unless it may belong to the class."""
        if _has_items(owner):
            return self._reader.value_read(("item", owner.register, key))
        inherited = hasattr(type(owner.obj), key)
        return UNBOUND if inherited else self._reader.value_read(("attr", owner.register, key))

    def current(self, state: State, owner: Outside, key: Hashable) -> Any:
        if not self.places:
            return UNBOUND
        self._reached[owner.register, key] = owner
        place = self.places.get((id(owner.obj), key))
        return state.get(place.cell, UNBOUND) if place else UNBOUND

    def assign(self, state: State, owner: Outside, key: Hashable, value: Any) -> None:
        held = self.current(state, owner, key)
        if isinstance(value, Array) and (id(owner.obj), key) not in self.places:
            if value is self._old_value(owner, key):  # As after `weights[k] -= step`.
                return
        location = self._reader.builder.location
        place = self.places.setdefault((id(owner.obj), key), Place(owner, key, Cell(), location))
        if place.is_new_key and may_be_unchanged(held):
            added = self._new_keys(owner)
            later = added[[p.cell for p in added].index(place.cell) + 1 :]
            if any(state.get(p.cell, UNBOUND) is not UNBOUND for p in later):
                raise Unsupported("the order of this dict's new keys is known only at run time")
        state[place.cell] = value

    def _new_keys(self, owner: Outside) -> list[Place]:
        return [p for p in self.places.values() if p.owner.obj is owner.obj and p.is_new_key]

    def require_old_keys(self, owner: Outside) -> None:
        """For a use of all the keys of a dict."""
        if self.places:
            self._reached[owner.register, ...] = owner
            if self._new_keys(owner):
                raise Unsupported("a dict from outside the function gains keys, and is read whole")

    def guard_aliases(self) -> None:
        """Ensures that the ways to reach a changed object are those of this call."""
        for place in self.places.values():
            changed = place.owner
            for (_, key), other in self._reached.items():
                pairs = (changed.obj, other.obj), (other.obj, changed.obj)
                if any(a is getattr(b, "__dict__", None) for a, b in pairs):
                    raise Unsupported("an object is changed beside its own __dict__")
                alike = key in (place.key, ...) and type(other.obj) is type(changed.obj)
                if alike and other.register != changed.register:
                    relation = "same" if other.obj is changed.obj else "distinct"
                    self._reader.check(relation, changed, other.register)

    def made(self, state: State) -> tuple[Callable[..., Any], list[Any]]:
        """A function of the result and of these values, which makes the changes."""
        places = [p for p in self.places.values() if state[p.cell] is not self._initial[p.cell]]
        steps = [(operator.setitem if p.is_item else setattr, p.key) for p in places]
        values = [value for p in places for value in (p.owner, state[p.cell])]
        return functools.partial(_apply, steps), values


def _apply(steps: Sequence[tuple[Callable[..., None], Hashable]], result: Any, *pairs: Any) -> Any:
    for (assign, key), owner, value in zip(steps, pairs[::2], pairs[1::2], strict=True):
        if value is not UNBOUND:
            assign(owner, key, value)
    return result
