"""The forms of containers and of unchanged values, and how to find the form of any value."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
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
    build,
    join,
    join_all,
)
from numfuse.frontend.growing import Growing, GrowingList, element_form, length_of
from numfuse.frontend.values import (
    Choice,
    Closure,
    Items,
    Lost,
    Mutable,
    Native,
    Partial,
    Run,
    State,
    Stream,
    containers_in,
    is_plain,
    members_of,
    parts_of,
)
from numfuse.hlo.ir import INT64, TensorType, Type, Value
from numfuse.ops import python_ints as ints
from numfuse.ops.array import Array, Scalar
from numfuse.ops.python_numbers import PyInt, kind_of, to_index
from numfuse.ops.tracing import Traced, TracedNumber


def identity(value: Any) -> Any:
    """Equal for two values only if nothing can tell them apart."""
    if isinstance(value, PyInt):
        return value.index
    if isinstance(value, Scalar | TracedNumber):
        return type(value), value.value
    if isinstance(value, tuple | slice):
        return type(value), *map(identity, parts_of(value))
    if isinstance(value, Closure):
        return value.node, value.scope, *map(identity, value.defaults.values())
    if isinstance(value, Partial):
        return Partial, identity((value.function, value.args, *value.kwargs.items()))
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    if is_plain(value) and not isinstance(value, type):
        return type(value), repr(value)
    return None, id(value)


class Same(Form):
    """One value, which means the same outside the region."""

    def __init__(self, value: Any, at: Outlook) -> None:
        self.value, self._at = value, at
        self._opened: Form | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and identity(self.value) == identity(other.value)

    def opened(self) -> Form:
        self._opened = self._opened or self._at.opened(self.value) or self
        return self._opened

    @property
    def options(self) -> tuple[Form, ...]:
        return self.opened().options if isinstance(self.value, Choice) else (self,)

    @property
    def kind(self) -> Hashable:
        if isinstance(self.value, Mutable):  # Its contents may not be there to look at.
            return Mutable, self.value.cls
        return identity(self.value) if self.opened() is self else self.opened().kind

    def detached(self) -> Form:
        return self if self.opened() is self else self.opened().detached()

    def build(self, slots: Iterator[Value], state: State, within: Any) -> Any:
        return self.value


@dataclass(frozen=True)
class Group(Form):
    """A tuple, a slice, or the contents of a list (`Items`), a dict or an instance (`dict`)."""

    cls: type
    parts: tuple[Form, ...]
    keys: tuple[Any, ...] = ()

    @property
    def is_sequence(self) -> bool:  # type: ignore[override]
        return issubclass(self.cls, tuple | Items)

    @property
    def kind(self) -> Hashable:
        return "items" if self.cls is Items else (self.cls, len(self.parts), self.keys)

    def _with(self, parts: Iterator[Form]) -> Form:
        result = replace(self, parts=tuple(parts))
        return next((part for part in result.parts if isinstance(part, Gone)), result)

    def detached(self) -> Form:
        return self._with(part.detached() for part in self.parts)

    def with_zeros(self) -> Form:
        return self._with(part.with_zeros() for part in self.parts)

    def joined(self, other: Group) -> Form:
        if len(self.parts) == len(other.parts):
            return self._with(map(join, self.parts, other.parts))
        element = element_form(self.parts + other.parts)
        length = Int(*sorted((len(self.parts), len(other.parts))))
        return element if isinstance(element, Gone) else Growing(element, length)

    def types(self) -> list[Type]:
        return [t for part in self.parts for t in part.types()]

    def flatten(self, value: Any, at: Horizon) -> Slots:
        pairs = zip(self.parts, members_of(value), strict=True)
        return [slot for part, member in pairs for slot in part.flatten(member, at)]

    def build(self, slots: Iterator[Value], state: State, within: Group) -> Any:
        pairs = zip(self.parts, within.parts, strict=True)
        members = tuple([build(part, slots, state, known) for part, known in pairs])
        if self.cls is dict:
            return dict(zip(self.keys, members, strict=True))
        if self.cls is Items:
            return Items(members)
        return slice(*members) if self.cls is slice else tuple.__new__(self.cls, members)


@dataclass(frozen=True)
class Boxed(Group):
    """A mutable object that crosses by value; its one part is the contents.

    If some other reference to it may exist, writes through one would not show through the other,
    so it is `frozen`.
    """

    frozen: bool = False
    has_token: bool = False
    is_wrapper = True

    @property
    def kind(self) -> Hashable:
        return Mutable, self.cls

    def detached(self) -> Form:
        return Group.detached(replace(self, frozen=True))

    def joined(self, other: Boxed) -> Form:  # type: ignore[override]
        return Group.joined(replace(self, frozen=self.frozen or other.frozen), other)

    def types(self) -> list[Type]:
        return [*self.parts[0].types(), *[TensorType(INT64)] * self.has_token]

    def flatten(self, value: Mutable, at: Horizon) -> Slots:
        if self.frozen:
            value.frozen = True
        slots = self.parts[0].flatten(at.state[value], at)
        return [*slots, at.identities.token_of(value)] if self.has_token else slots

    def build(self, slots: Iterator[Value], state: State, within: Group) -> Any:
        result = Mutable(self.cls)
        result.frozen = self.frozen
        state[result] = build(self.parts[0], slots, state, within.parts[0])
        result.token = next(slots) if self.has_token else None
        return result


class Outlook(Horizon):
    """A horizon that knows every kind of value."""

    def form_of(self, value: Any) -> Form:
        if isinstance(value, Lost):
            return Gone(value)
        if self.knows(value):
            return Same(value, self)
        reason = "a function or iterator made in a run-time branch or loop cannot be used after it"
        return self.opened(value) or Gone(Lost(reason))

    def knows(self, value: Any) -> bool:
        """Whether `value` means the same outside the region."""
        match value:
            case PyInt():
                return self.sees_index(value.index)
            case Scalar() | TracedNumber():
                return self.sees(value.value)
            case Array():
                return self.sees(value.ref)
            case Choice():
                blend = [] if value.blend is None else [value.blend]
                return self.sees(value.tag) and self.knows((*blend, value.options))
            case GrowingList():
                return self.sees_index(value.length) and all(map(self.sees, value.columns))
            case tuple() | slice() | Items() | dict():
                return all(map(self.knows, members_of(value)))
            case Mutable() | Run() | Stream() | Native():
                return value.serial < self.time
            case Closure():
                return value.scope.serial < self.time and self.knows(value.defaults)
            case Partial():
                return self.knows((value.function, value.args, value.kwargs))
            case Traced():
                return self.knows(value._held())
        return True

    def opened(self, value: Any) -> Form | None:
        """The narrowest form that has slots for `value`, or None if it is not data."""
        kind = kind_of(value)
        if kind is int:
            e = to_index(value)
            if isinstance(e, int) and not ints.within(e):
                return None
            return Int(self.bound(e, upper=False), self.bound(e, upper=True))
        if kind:
            return Number(np.dtype(kind), python=True)
        match value:
            case Scalar() | np.number() | np.bool_():
                return Number(value.dtype, python=False)
            case Array():
                return Ref.of(value, self)
            case Choice():
                return join_all([self.form_of(option) for option in value.options.values()])
            case tuple() | slice() | Items() | dict():
                keys = tuple(value) if isinstance(value, dict) else ()
                return Group(type(value), (), keys)._with(map(self.form_of, members_of(value)))
            case GrowingList():
                return self._growing(value)
            case Mutable():
                return self._boxed(value)
        return None

    def _growing(self, value: GrowingList) -> Form:
        if not all(self.sees_index(n) for t in value.element.types() for n in t.shape):
            return Gone(Lost("a list that grows at run time needs arrays of one shape"))
        length = Int(*(self.bound(length_of(value), upper) for upper in (False, True)))
        fixed = all(map(self.sees, value.columns))
        return Growing(value.element, length, value.columns if fixed else None)

    def _boxed(self, value: Mutable) -> Form:
        if value not in self.state or id(value) in self.met:
            return Gone(Lost("this container cannot be carried through a run-time branch or loop"))
        self.met.add(id(value))
        contents = self.form_of(self.state[value])
        self.met.remove(id(value))
        holders = (r is value for held in self.state.values() for r in containers_in(held))
        shared = value.frozen or value.serial < self.time or sum(holders) > 1
        return Boxed(value.cls, (), (), shared, self.identities.are_tracked)._with(iter([contents]))
