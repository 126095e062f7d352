"""Compiles the hot parts of undecorated functions, in the user's modules that are imported later.

It is on while tf_xla_cpu_global_jit is set and tf_xla_auto_jit is above 0.
"""

from __future__ import annotations

import functools
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from numfuse import flags
from numfuse.jit import late_imports, pythons


def is_on() -> bool:
    return bool(
        flags.tf_xla_cpu_global_jit and flags.tf_xla_auto_jit > 0 and not pythons.objection()
    )


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), *map(os.path.dirname, (os.__file__, flags.__file__))]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@functools.lru_cache(maxsize=4096)
def is_users(filename: str) -> bool:
    """Whether the file belongs neither to Python, to an installed package nor to numfuse."""
    if filename.startswith("<"):
        return not filename.startswith("<frozen")
    path = os.path.realpath(filename)
    is_package = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    return not is_package and not path.startswith(_installed_folders())


class _Loader(SourceFileLoader):
    """The bytecode on disk stays as Python writes it."""

    module: ModuleType | None = None  # That the code is about to run in.

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self.module = ModuleType(spec.name)
        return self.module

    def get_code(self, fullname: str) -> CodeType | None:
        code, module, self.module = super().get_code(fullname), self.module, None
        if code is None or module is None:
            return code
        from numfuse.jit.clustering.watching import watch_functions

        return watch_functions(code, vars(module))


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (own := late_imports.find_spec(name, path)) or not is_on():
            return own
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and is_users(spec.loader.path):
            spec.loader = loader = _Loader(name, spec.loader.path)
            loader.module = target
        return spec


def install() -> None:
    """Adds a finder, which serves only `late_imports` while the flags are off."""
    position = next((k for k, f in enumerate(sys.meta_path) if f is PathFinder), len(sys.meta_path))
    sys.meta_path.insert(position, _Finder)
