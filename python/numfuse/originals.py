"""The functions of NumPy and of Python as they were made, whatever a program has patched.

The compiler knows a function by its identity. If it met a patch while it filled its tables, it
would compile calls of the patch as calls of the original.
"""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

# NumPy's packages only pass on the names of their own modules, which these patterns match.
_HOMES = {
    "numpy": r"numpy\._core|numpy\.lib\._\w+_impl",
    "numpy.fft": r"numpy\.fft\._\w+",
    "numpy.linalg": r"numpy\.linalg\._linalg",
    "numpy.random": r"numpy\.random\.mtrand",
}
_STANDARD = "builtins math cmath operator itertools bisect heapq copy random".split()

_members: dict[ModuleType, dict[str, Any]] = {}


def _members_of(module: ModuleType) -> dict[str, Any]:
    if module not in _members:
        present = vars(module).copy()
        found = {name: x for name, x in present.items() if callable(x) and name[0] != "_"}
        if module.__name__ in _HOMES:
            found |= _from_homes(module.__name__, present)
        _members[module] = found
    return _members[module]


def _from_homes(package: str, present: dict[str, Any]) -> dict[str, Any]:
    loaded, choices = sys.modules.copy(), dict[str, list[Any]]()
    for name in sorted(filter(re.compile(_HOMES[package]).fullmatch, loaded)):
        home = vars(loaded[name])
        for member in present.keys() & home.keys() & set(home.get("__all__", ())):
            choices.setdefault(member, []).append(home[member])
    return {
        name: present[name] if any(x is present[name] for x in options) else options[0]
        for name, options in choices.items()
        if callable(options[0])
    }


def _loaded(*names: str) -> Iterator[ModuleType]:
    for name in names:
        module = sys.modules.get(name)
        if type(module) is ModuleType and not getattr(module.__spec__, "_initializing", False):
            yield module


def member(owner: Any, name: str) -> Any:
    """`getattr`, but blind to patches."""
    if type(owner) is ModuleType and (owner.__name__ in _HOMES or owner in _members):
        found = _members_of(owner).get(name) or sys.modules.get(f"{owner.__name__}.{name}")
        return found or getattr(owner, name)
    return getattr(owner, name)


@contextlib.contextmanager
def unpatched() -> Iterator[None]:
    """Puts the originals back for a while."""
    places = [(vars(module), _members_of(module)) for module in _loaded(*_HOMES, *_STANDARD)]
    packages = {module.__name__.removeprefix("numpy."): module for module in _loaded(*_HOMES)}
    places += [(vars(module), packages) for module in _loaded("numpy")]
    patches = [
        (namespace, name, original, namespace[name])
        for namespace, members in places
        for name, original in members.items()
        if namespace.get(name, original) is not original
    ]
    try:
        for namespace, name, original, _ in patches:
            namespace[name] = original
        yield
    finally:
        for namespace, name, original, patch in patches:
            if namespace.get(name) is original:
                namespace[name] = patch


for _module in _loaded(*_STANDARD):  # These have no second copy to look in later.
    _members_of(_module)
