"""Maps NumPy's objects, and the members of arrays, to their traced implementations.

    @implements(np.ptp)
    def ptp(a, axis=None):
        return xp.max(a, axis) - xp.min(a, axis)

An implementation names the parameters that it handles, as NumPy does; a call with any other raises
`Unsupported`. `xp` is NumPy's namespace on traced values, with which composites are written.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from numfuse import originals
from numfuse.ops.tracing import Traced, Unsupported

Implementation: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Implementation)

FUNCTIONS: dict[int, tuple[Any, Implementation]] = {}  # By the identity of NumPy's object.
EXTENSIONS: dict[int, tuple[Any, Implementation]] = {}  # Likewise, the ops that users have loaded.
UFUNC_METHODS: dict[str, Implementation] = {}  # Each takes the ufunc first.
METHODS: dict[str, Implementation] = {}  # Of arrays and scalars; each takes the object first.
ATTRIBUTES: dict[str, Implementation] = {}
FOREIGN: dict[str, dict[str, Implementation]] = {}  # By name, then by module.
WRAPPERS: dict[type | str, Callable[[Any, Any], Traced]] = {}

_signature = functools.cache(inspect.signature)


def checked(name: str, function: Implementation) -> Implementation:
    """`function`, raising `Unsupported` for arguments that it has no parameters for."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            _signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise Unsupported(f"{name} does not compile with these arguments: {error}") from None
        return function(*args, **kwargs)

    return call


def implements(*objects: Any, method: str | None = None) -> Callable[[F], F]:
    """Registers a function for these NumPy callables, and as the array method of that name."""

    def register(function: F) -> F:
        for obj in objects:
            FUNCTIONS[id(obj)] = obj, checked(f"np.{obj.__name__}", function)
        if method:
            METHODS[method] = checked(f"the method {method}", function)
        return function

    return register


def added_in_later_numpy(name: str) -> list[Any]:
    """For `implements`: the function of that name, which NumPy 2.0 lacks."""
    return [getattr(np, name)] if hasattr(np, name) else []


def _entering(table: dict[Any, Any], key: Any, name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        table[key] = checked(name, function)
        return function

    return register


def attribute(name: str) -> Callable[[F], F]:
    """Registers a function of one array or scalar as its attribute."""
    return _entering(ATTRIBUTES, name, name)


def ufunc_method(name: str) -> Callable[[F], F]:
    """Registers a method of every ufunc."""
    return _entering(UFUNC_METHODS, name, f"ufunc.{name}")


def implements_foreign(module: str, name: str) -> Callable[[F], F]:
    """Registers a function for one of another package, which numfuse itself never imports."""
    return _entering(FOREIGN.setdefault(name, {}), module, f"{module}.{name}")


def wraps(kind: type | str) -> Callable[[F], F]:
    """Registers `function(obj, read)`, which stands in for outside objects of exactly this type.

    A type of another package, which numfuse itself never imports, is given by its full name.
    """
    return _entering(WRAPPERS, kind, getattr(kind, "__name__", str(kind)))


def lookup(obj: Any) -> Implementation | None:
    """The traced form of a NumPy function, ufunc, bound ufunc method or scalar type."""
    if entry := FUNCTIONS.get(id(obj)) or EXTENSIONS.get(id(obj)):
        return entry[1]
    if isinstance(obj, np.ufunc) and obj.signature is None:
        return functools.partial(UFUNC_METHODS["__call__"], obj)
    if isinstance(obj, BuiltinMethodType) and isinstance(obj.__self__, np.ufunc):
        if obj.__name__ in UFUNC_METHODS and obj.__self__.signature is None:
            return functools.partial(UFUNC_METHODS[obj.__name__], obj.__self__)
    if isinstance(obj, FunctionType):
        for module, function in FOREIGN.get(obj.__name__, {}).items():
            if getattr(sys.modules.get(module), obj.__name__, None) is obj:
                return function
    return None


def wrap(obj: Any, read: Any) -> Traced | None:
    """The traced form of an outside object with a NumPy meaning; `read` reaches it at run time."""
    kind = type(obj)
    wrapper = WRAPPERS.get(kind) or WRAPPERS.get(f"{kind.__module__}.{kind.__qualname__}")
    return wrapper(obj, read) if wrapper else None


class _Namespace:
    """A NumPy module or callable, on traced values: `xp.linalg.norm(a)`, `xp.add.at(a, i, 1)`."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    def __getattr__(self, name: str) -> Any:
        return _Namespace(originals.member(self._obj, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = lookup(self._obj)
        if function is None:
            raise Unsupported(f"np.{self._obj.__name__} does not compile")
        return function(*args, **kwargs)


def traced(obj: ModuleType | Implementation) -> Any:
    """Like `xp`, for a NumPy callable that is held in a variable."""
    return _Namespace(obj)


xp: Any = traced(np)
