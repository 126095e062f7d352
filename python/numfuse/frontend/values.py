"""What a variable can hold while tracing, besides traced arrays and numbers.

Immutable objects known when compiling stand for themselves, and a tuple may hold anything. All
that can change lives in the `State`, so that a branch need only copy that.
"""

from __future__ import annotations

import ast
import collections
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import EllipsisType, FunctionType, NoneType, UnionType
from typing import Any, TypeAlias

import numpy as np

from numfuse.hlo import folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import BOOL, Location, Value, now
from numfuse.ops.array import Scalar
from numfuse.ops.tracing import Traced, builder

DICTS = (dict, collections.OrderedDict)
LISTS_AND_DICTS = (list, *DICTS)


class Cell:
    """A variable of one activation of a function."""

    def __init__(self, name: str = "") -> None:
        self.name, self.serial = name, now()


class Mutable(Cell):
    """A list, dict, instance or iterator that the function made. The state holds its contents."""

    def __init__(self, cls: type, site: Location = ()) -> None:
        super().__init__()
        self.cls, self.site = cls, site
        self.changed = 0  # When it was last written.
        self.frozen = False  # Set once a variable may, or may not, refer to it at run time.
        self.token: Value | None = None  # See `identities`.


# A cell that is absent is one whose value nothing will read.
State: TypeAlias = dict[Cell, Any]


@dataclass(frozen=True, eq=False)
class Items:
    """The contents of a list whose length is known when compiling."""

    values: tuple[Any, ...]


class Unbound:
    """The value of a variable that has not been assigned."""


UNBOUND = Unbound()


@dataclass(frozen=True)
class Lost:
    """A value that must not be used. With no `reason`, a problem has been reported for it."""

    reason: str | None = None


@dataclass(eq=False)
class Choice:
    """`options[tag]`: one of several values of unlike kinds.

    If all are numbers, `blend` may hold the chosen one in a single dtype, which serves every use
    that would convert to that dtype anyway. It is `exact` if no option was rounded.
    """

    tag: Value
    options: dict[int, Any]
    blend: Scalar | None = None
    exact: bool = False
    tested: bool = False  # Whether some use had to look at the tag.

    def only(self, keep: Callable[[int, Any], bool]) -> Any:
        options = {k: option for k, option in self.options.items() if keep(k, option)}
        if len(options) == 1:
            return next(iter(options.values()))
        return Choice(self.tag, options, self.blend, self.exact)


def tag_is(tag: Value, number: int) -> Value:
    """`tag == number`, seeing through the selections that made the tag."""
    b = builder()
    if tag.op and tag.op.opcode == "select":
        condition, *arms = tag.op.operands
        if any(folding.constant_of(arm) is not None for arm in arms):
            return either(condition, *(tag_is(arm, number) for arm in arms))
    return b.elementwise("equal", tag, b.index(number))


def either(condition: Value, x: Value, y: Value) -> Value:
    """`x if condition else y`, with logic in place of a selection between booleans."""
    b = builder()
    for arm, other, holds in ((x, y, True), (y, x, False)):
        constant = folding.constant_of(arm)
        if constant is not None and arm.dtype == BOOL:
            test = condition if holds == bool(constant) else b.elementwise("bit_not", condition)
            return b.elementwise("bit_or" if constant else "bit_and", test, other)
    return b.elementwise("select", condition, x, y)


@dataclass(frozen=True, eq=False)
class Outside:
    """An object that exists before the call, found at run time in a register of the dispatcher."""

    obj: Any
    register: int
    path: str


@dataclass(eq=False)
class Scope:
    """The variables of one activation. Other names belong to `parent`, or else to `function`."""

    cells: dict[str, Cell]
    parent: Scope | None
    function: Outside
    global_names: frozenset[str] = frozenset()
    serial: int = field(default_factory=now)


@dataclass(frozen=True, eq=False)
class Closure:
    """A function defined by the code being traced."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Partial:
    """A callable with its first arguments given: a bound method, or a `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    cls: type = FunctionType


@dataclass(frozen=True, eq=False)
class Native:
    """A callable that runs while tracing. Unless `raw`, it takes and gives what `ops` does."""

    function: Callable[..., Any]
    raw: bool = True
    # Makes, of the arguments that a `Partial` gives it, the real function that does the same.
    exported: Callable[..., Any] | None = None
    serial: int = field(default_factory=now)


@dataclass(frozen=True, eq=False)
class Run:
    """Something to iterate over by position. Only a `rolled` one takes run-time positions."""

    count: Index
    at: Callable[[Any], Any]
    rolled: bool
    cls: type = object
    finish: Callable[[], None] = lambda: None  # Runs when the last item has been passed.
    in_memory: Callable[[], Run | None] | None = None  # Makes a rolled one, at some cost.
    serial: int = field(default_factory=now)


@dataclass(frozen=True, eq=False)
class Stream:
    """The contents of a generator: `drive(body)` traces `body(item)` wherever it yields."""

    drive: Callable[[Callable[[Any], Any]], Any]
    serial: int = field(default_factory=now)


_PLAIN = (NoneType, UnionType, EllipsisType, bool, int, float, complex, str, bytes, range)


def is_plain(value: Any) -> bool:
    """Whether this is immutable data that is known when compiling, so Python can work on it."""
    if isinstance(value, slice):
        return is_plain((value.start, value.stop, value.step))
    if isinstance(value, tuple | frozenset):
        return all(map(is_plain, value))
    return type(value) in _PLAIN or isinstance(value, np.number | np.bool_ | np.dtype | type)


def rebuilt(like: Any, parts: Iterator[Any] | list[Any]) -> Any:
    """A tuple, named tuple or slice of the same class as `like`."""
    return slice(*parts) if isinstance(like, slice) else tuple.__new__(type(like), parts)


def parts_of(value: Any) -> tuple[Any, ...]:
    return (value.start, value.stop, value.step) if isinstance(value, slice) else tuple(value)


def members_of(value: Any) -> tuple[Any, ...]:
    """Of a tuple, a slice, `Items` or a dict."""
    if isinstance(value, dict):
        return tuple(value.values())
    return value.values if isinstance(value, Items) else parts_of(value)


def containers_in(value: Any) -> Iterator[Mutable]:
    if isinstance(value, Mutable):
        yield value
    elif isinstance(value, tuple | Items | dict | Choice):
        for member in members_of(value.options if isinstance(value, Choice) else value):
            yield from containers_in(member)


def is_prelude(obj: Any) -> bool:
    """Whether this is a function or class of ours that is traced as the user's are."""
    return str(getattr(obj, "__module__", "")).startswith("numfuse.frontend.prelude")


def real_class(cls: type) -> type:
    """The class that the program sees, for one of the prelude's stand-ins."""
    return getattr(cls, "stands_for", cls) if is_prelude(cls) else cls


def type_of(value: Any) -> type:
    """The class of the object that `value` stands for."""
    match value:
        case Traced():
            return value.python_type
        case Mutable() | Run() | Partial():
            return value.cls
        case Outside():
            return type(value.obj)
        case Closure() | Native():
            return FunctionType
    return type(value)


def is_number(value: Any) -> bool:
    return issubclass(type_of(value), int | float | complex | np.number | np.bool_)
