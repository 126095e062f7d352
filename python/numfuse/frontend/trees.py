"""Takes nested tuples, lists, dicts and dataclasses apart into the numbers and arrays in them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from numfuse.frontend import objects
from numfuse.frontend.bridge import contents, usable
from numfuse.frontend.machine import Machine
from numfuse.frontend.values import (
    LISTS_AND_DICTS,
    UNBOUND,
    Choice,
    Items,
    Mutable,
    Outside,
    type_of,
)
from numfuse.ops.array import Tensor
from numfuse.ops.python_numbers import kind_of
from numfuse.ops.tracing import Unsupported


@dataclass(frozen=True, eq=False)
class Tree:
    """A container of class `cls`. With no class it is a leaf, or else the `other` thing."""

    path: str
    cls: type | None = None
    keys: tuple[Any, ...] = ()
    parts: tuple[Tree, ...] = ()
    is_leaf: bool = False
    other: Any = None

    def ends(self) -> Iterator[Tree]:
        """The leaves and the other things, in order."""
        if self.cls is None:
            yield self
        for part in self.parts:
            yield from part.ends()

    def filled(self, m: Machine, leaves: Iterable[Any]) -> Any:
        """New containers with these leaves."""
        leaves = iter(leaves)
        if self.cls is None:
            return next(leaves) if self.is_leaf else self.other
        parts = [part.filled(m, leaves) for part in self.parts]
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, parts)
        held = Items(tuple(parts)) if self.cls is list else dict(zip(self.keys, parts, strict=True))
        return m.new(self.cls, held)

    def matching(self, m: Machine, value: Any, what: str) -> list[Any]:
        """The leaves of `value`, which must have this structure. Lists and tuples are alike."""
        if self.cls is None:
            leaf = _leaf(value) if self.is_leaf and value is not None else None
            if self.is_leaf and value is not None and leaf is None:
                raise Unsupported(f"the {what} for {self.path} must be an array or a number")
            return [leaf] if self.is_leaf else []
        members = _members(m, value)
        if members is None or set(members) != set(self.keys):
            kind = self.cls.__name__
            raise Unsupported(f"the {what} for {self.path} must be a {kind} with the same items")
        pairs = zip(self.keys, self.parts, strict=True)
        return [leaf for key, part in pairs for leaf in part.matching(m, members[key], what)]


def flatten(m: Machine, value: Any, path: str) -> tuple[Tree, list[Any]]:
    """`path` is how messages name the value."""
    if (leaf := _leaf(value)) is not None:
        return Tree(path, is_leaf=True), [leaf]
    members = _members(m, value)
    if members is None:
        return Tree(path, other=value), []
    cls = type_of(value)
    step = "{}.{}" if dataclasses.is_dataclass(cls) else "{}[{!r}]"
    parts = [flatten(m, item, step.format(path, key)) for key, item in members.items()]
    tree = Tree(path, cls, tuple(members), tuple(part for part, _ in parts))
    return tree, [leaf for _, leaves in parts for leaf in leaves]


def _leaf(value: Any) -> Any:
    if isinstance(usable(value), Choice):
        return value.blend
    return value if isinstance(value, Tensor | np.number | np.bool_) or kind_of(value) else None


def _attributes(m: Machine, instance: Mutable | Outside) -> list[str]:
    """The fields of a dataclass, and what else a copy would wrongly take from the class."""
    cls = type_of(instance)
    names = [f.name for f in dataclasses.fields(cls)]
    if isinstance(instance, Outside) and not hasattr(instance.obj, "__dict__"):
        return names
    own = vars(instance.obj) if isinstance(instance, Outside) else contents(m, instance)
    for name in dir(cls):
        is_cached = isinstance(objects.class_member(cls, name), functools.cached_property)
        if name in names or name.startswith("__") or is_cached:
            continue
        if name in own:
            names.append(name)
        elif isinstance(instance, Outside):
            m.reader.check("missing", instance, name)
            if m.changes.current(m.state, instance, name) is not UNBOUND:
                names.append(name)
    return names


def _members(m: Machine, value: Any) -> dict[Any, Any] | None:
    if isinstance(value, tuple):
        return dict(enumerate(value))
    if not isinstance(value, Mutable | Outside):
        return None
    if dataclasses.is_dataclass(cls := type_of(value)):
        return {name: objects.attribute(m, value, name) for name in _attributes(m, value)}
    held = contents(m, value) if cls in (tuple, *LISTS_AND_DICTS) else None
    if isinstance(held, Items):
        return dict(enumerate(held.values))
    return held if isinstance(held, dict) else None
