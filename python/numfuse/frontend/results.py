"""Describes a function's result to the dispatcher: leaves, and a template that assembles them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.frontend.bridge import contents, usable
from numfuse.frontend.forms import Int, Number, Ref, Union
from numfuse.frontend.growing import GrowingList, Row, inner_forms
from numfuse.frontend.identities import are_alike, may_be_one_view
from numfuse.frontend.machine import Machine
from numfuse.frontend.outside import is_atom
from numfuse.frontend.structures import Boxed, identity
from numfuse.frontend.values import (
    DICTS,
    UNBOUND,
    Choice,
    Items,
    Mutable,
    Native,
    Outside,
    Partial,
    either,
    is_plain,
    is_prelude,
    tag_is,
    type_of,
)
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array, Scalar
from numfuse.ops.python_numbers import from_index
from numfuse.ops.tracing import TracedNumber, Unsupported

Node = tuple[Any, ...]


def make_instance(cls: type, fields: dict[str, Any]) -> Any:
    instance: Any = cls.__new__(cls)  # type: ignore[call-overload]
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance.made_real() if is_prelude(cls) else instance


def make_list(element: Any, *columns: np.ndarray) -> list[Any]:
    """A list from its columns. `element` is `describe`'s account of how to read one row."""
    return _elements(element, columns)


def _elements(recipe: Any, columns: Sequence[np.ndarray]) -> list[Any]:
    """Works on whole columns, since a call for each element would cost more than computing it."""
    match recipe:
        case ("python", k):
            return list(columns[k].tolist())
        case ("numpy", k):
            return list(columns[k])
        case ("array", k):
            return [np.array(x) for x in columns[k]]
        case ("ordered", k, order):
            dense = columns[k].transpose(0, *(axis + 1 for axis in order)).copy()
            return [x.transpose(np.argsort(order)).copy("K") for x in dense]
        case ("choice", k, options):
            tags = columns[k]
            chosen = [
                iter(_elements(option, [column[tags == number] for column in columns]))
                for number, option in enumerate(options)
            ]
            return [next(chosen[tag]) for tag in tags.tolist()]
        case ("dict", keys, values):
            return [dict(zip(keys, row, strict=True)) for row in _elements(values, columns)]
        case ("row", start, stop, inner):
            own = columns[start:stop]
            return [_elements(inner, [c[k] for c in own]) for k in range(len(columns[start]))]
        case ("constant", value):
            return [value] * len(columns[0])
    cls, parts = recipe
    rows = zip(*(_elements(part, columns) for part in parts), strict=True)
    make = list if cls is list else functools.partial(tuple.__new__, cls)
    return list(map(make, rows if parts else [()] * len(columns[0])))


def _recipe(form: Any, start: int) -> Any:
    if isinstance(form, Ref):
        order = min(form.orders)
        return ("array", start) if list(order) == sorted(order) else ("ordered", start, order)
    if isinstance(form, Row):
        return "row", start, start + len(form.types()), _recipe(form.element, 0)
    if isinstance(form, Number | Int):
        return "python" if form.python else "numpy", start
    if isinstance(form, Union):
        options, position = [], start + 1 + bool(form.blend)
        for option in form.members:
            options.append(_recipe(option, start + 1 if form.is_blend(option) else position))
            position += 0 if form.is_blend(option) else len(option.types())
        return "choice", start, tuple(options)
    if is_plain(getattr(form, "value", form)):
        return "constant", form.value
    if form.is_wrapper and form.cls in (list, dict):
        return _recipe(form.parts[0], start)
    if not form.is_sequence and getattr(form, "cls", None) is not dict:
        raise Unsupported("returning a list of these objects does not compile")
    starts = np.cumsum([start, *(len(part.types()) for part in form.parts)]).tolist()
    parts = tuple(map(_recipe, form.parts, starts))
    if form.cls is dict:
        return "dict", form.keys, (tuple, parts)
    return list if form.cls is Items else form.cls, parts


class Results:
    def __init__(self, m: Machine) -> None:
        self._m = m
        self.values: list[Value] = []
        self.outputs: list[Node] = []
        self.lists_arrays = False  # Whether a list of run-time length holds arrays.
        self._leaves: dict[Any, Node] = {}
        self._arrays: dict[int, tuple[Array, Node]] = {}  # By identity.
        self._may_repeat_container = False
        self._containers: set[Mutable] = set()
        self._frozen: set[type] = set()  # The classes of those that a list in memory may hold.
        self._listed: dict[int, set[type]] = {}  # The classes in such lists, by element form.

    def _leaf(self, key: Any, value: Value, *output: Any) -> Node:
        if key not in self._leaves:
            self._leaves[key] = "output", len(self.values)
            self.values.append(value)
            self.outputs.append(output)
        return self._leaves[key]

    def _nodes(self, values: Any) -> list[Node]:
        return [self.describe(value) for value in values]

    def describe(self, value: Any) -> Node:
        match usable(value):
            case Array():
                return self._array(value)
            case Scalar():
                return self._leaf(identity(value), value.value, "scalar", value.dtype)
            case TracedNumber():
                return self._leaf(identity(value), value.value, value.kind.__name__)
            case Outside():
                return "register", value.register
            case Choice():
                return self._choice(value)
            case Partial(function=Native(exported=make)) if make:
                return "call", make, self._nodes(value.args)
            case Mutable():
                return self._container(value)
        if is_plain(value) or is_atom(value) or value is UNBOUND:
            return "constant", value
        if type(value) is tuple:
            return "tuple", self._nodes(value)
        if isinstance(value, tuple):
            return "call", tuple.__new__, [("constant", type(value)), self.describe(tuple(value))]
        if isinstance(value, slice):
            return "call", slice, self._nodes((value.start, value.stop, value.step))
        raise Unsupported(f"returning a {type_of(value).__name__} does not compile")

    def needs_tokens(self, aliasing: Aliasing) -> bool:
        """Whether two results may be one object, which only their tokens could tell."""
        arrays = [array for array, _ in self._arrays.values()]
        return self._may_repeat_container or may_be_one_view(arrays, aliasing)

    def _array(self, array: Array) -> Node:
        m, b = self._m, self._m.builder
        if source := m.reader.arrays.source_of(array):
            return "register", source.register
        output = "array", array.dtype, array.ndim, array.writable
        leaf = self._leaf((Array, array.ref, id(array)), array.ref, *output)
        self._arrays.setdefault(id(array), (array, leaf))
        known = self._arrays.values() if m.identities.are_tracked else ()
        earlier = itertools.takewhile(lambda pair: pair[0] is not array, known)
        rivals = [
            (x, node) for x, node in earlier if are_alike(x, array) and (x.token or array.token)
        ]
        if not rivals:
            return leaf
        position = b.index(len(rivals))
        for k, (other, _) in reversed(list(enumerate(rivals))):
            position = either(self._are_one(array, other), b.index(k), position)
        nodes = [*(node for _, node in rivals), leaf]
        return "choice", self._leaf(position, position, "int")[1], nodes

    def _are_one(self, x: Array | Mutable, y: Array | Mutable) -> Value:
        """The token of an option that was not chosen may be zero."""
        b, (first, second) = self._m.builder, map(self._m.identities.token_of, (x, y))
        exists = b.elementwise("not_equal", first, b.index(0))
        return b.elementwise("bit_and", exists, b.elementwise("equal", first, second))

    def _require_distinct(self, value: Mutable) -> None:
        """Each container is built anew, so Python must take a call that returns one twice."""
        b = self._m.builder
        rivals = [x for x in self._containers if x.frozen and x.cls is value.cls]
        self._may_repeat_container |= bool(rivals)
        for other in sorted(rivals, key=lambda x: x.serial):
            if value.token or other.token:
                differ = b.elementwise("bit_not", self._are_one(value, other))
                b.check(differ, None, f"two results are the same {value.cls.__name__}")

    def _choice(self, choice: Choice) -> Node:
        b = self._m.builder
        position = b.index(0)
        for k, number in list(enumerate(choice.options))[1:]:
            position = either(tag_is(choice.tag, number), b.index(k), position)
        before, nodes = self._containers, []
        for option in choice.options.values():  # Only one is built, so they may share containers.
            met, self._containers = self._containers, set(before)
            nodes.append(self.describe(option))
            self._containers |= met
        return "choice", self._leaf(position, position, "int")[1], nodes

    def _require_separate(self, value: Mutable, held: Any) -> None:
        """A list in memory gives new containers, so nothing else may be one of its items."""
        forms = inner_forms(held.element) if isinstance(held, GrowingList) else ()
        is_repeated = False
        if classes := {form.cls for form in forms if isinstance(form, Boxed)}:
            # A slice has the very form of its list.
            is_repeated = self._m.identities.repeats_a_container or id(held.element) in self._listed
            self._listed[id(held.element)] = classes
        elif value.frozen:
            self._frozen.add(value.cls)
        if is_repeated or any(self._frozen & classes for classes in self._listed.values()):
            raise Unsupported("returning the same container twice does not compile; use a copy")

    def _container(self, value: Mutable) -> Node:
        if value in self._containers:
            raise Unsupported(f"returning the same {value.cls.__name__} twice does not compile")
        if is_prelude(value.cls) and not hasattr(value.cls, "made_real"):
            raise Unsupported("returning this object does not compile; return its contents")
        if value.frozen:
            self._require_distinct(value)
        self._containers.add(value)
        held = contents(self._m, value)
        self._require_separate(value, held)
        if isinstance(held, Items):
            return "list", self._nodes(held.values)
        if isinstance(held, dict):
            fields = "dict", tuple(held), self._nodes(held.values())
            if value.cls in DICTS:
                return fields if value.cls is dict else ("call", value.cls, [fields])
            return "call", make_instance, [("constant", value.cls), fields]
        if not isinstance(held, GrowingList) or not held.columns:
            raise Unsupported(f"returning this {value.cls.__name__} does not compile")
        self.lists_arrays |= any(isinstance(form, Ref) for form in inner_forms(held.element))
        columns = [Array(column)[: from_index(held.length)] for column in held.columns]
        return "call", functools.partial(make_list, _recipe(held.element, 0)), self._nodes(columns)
