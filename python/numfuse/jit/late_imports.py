"""Shields the imports of the compiler, which happen in the middle of a program, from that program.

By then it may have patched NumPy, changed `sys.path` or imported a `random.py` of its own. Each of
numfuse's modules runs as if none of that had happened, and the program finds all as it left it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from numfuse import originals

_LIBRARY = os.path.dirname(os.__file__)
_FIRST_PATH = sys.path.copy()
_STANDARD_PATH = [_LIBRARY, *(each for each in _FIRST_PATH if each.endswith("lib-dynload"))]

_set_aside: dict[str, ModuleType] = {}  # Standard modules whose names are the program's.
_here = threading.local()  # While it is shielded, `imported` lists the standard modules it loads.


def _is_namesake(spec: ModuleSpec | None) -> bool:
    """Whether a module with a standard name is not the standard one."""
    if not spec or not spec.has_location:
        return False
    folder = os.path.dirname(str(spec.origin))
    return (os.path.dirname(folder) if spec.parent else folder) not in _STANDARD_PATH


def _make_way(names: list[str]) -> None:
    """Lets the program import its own modules of these names."""
    for name in names:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec and spec.has_location and _is_namesake(PathFinder.find_spec(name)):
            _set_aside[name] = sys.modules.pop(name)


def make_way_for_script(folder: str) -> None:
    """Forgets the standard modules that `python` would look for in the script's folder first."""
    with contextlib.suppress(OSError):
        names = {name.partition(".")[0] for name in os.listdir(folder)} & sys.stdlib_module_names
        since_start = itertools.dropwhile(lambda name: name != "site", list(sys.modules))
        _make_way([name for name in since_start if name in names])


@contextlib.contextmanager
def _standard_modules() -> Iterator[None]:
    if hasattr(_here, "imported"):
        yield
        return
    theirs = {
        name: sys.modules.pop(name)
        for name in sys.stdlib_module_names.intersection(sys.modules.copy())
        if type(module := sys.modules.get(name)) is ModuleType
        and getattr(module.__spec__, "name", None) == name
        and _is_namesake(module.__spec__)
    }
    _here.imported = list(_set_aside)
    while _set_aside:
        sys.modules.setdefault(*_set_aside.popitem())
    try:
        yield
    finally:
        _make_way(vars(_here).pop("imported"))
        _set_aside.update({name: sys.modules[name] for name in theirs if name in sys.modules})
        sys.modules.update(theirs)


def for_compiler() -> contextlib.AbstractContextManager[None]:
    """Surrounds its work, since some standard functions import a module each time they run."""
    return _standard_modules() if _set_aside else contextlib.nullcontext()


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if hasattr(_here, "is_loading"):  # Another of ours imports this one.
            super().exec_module(module)
            return
        try:
            _here.is_loading = True
            with _standard_modules(), originals.unpatched():
                super().exec_module(module)
        finally:
            del _here.is_loading


def find_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """For a finder that comes just before Python's `PathFinder`."""
    if name.startswith("numfuse."):
        spec = PathFinder.find_spec(name, path)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec
    if path is not None or not hasattr(_here, "imported"):
        return None
    if name not in sys.stdlib_module_names:
        return PathFinder.find_spec(name, sys.path + _FIRST_PATH)
    _here.imported.append(name)
    return PathFinder.find_spec(name, _STANDARD_PATH)
