"""Shows the thread pool to threadpoolctl, whichever of the two is imported first.

Importing threadpoolctl here would be simpler, but that changes the environment of the process.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from numfuse import _native, flags

_MODULE = "threadpoolctl"


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # Before version 3.2.
        return

    class NumfuseController(threadpoolctl.LibController):
        user_api = internal_api = "numfuse"
        filename_prefixes = ("_native.",)
        check_symbols = ("XLA_SetCpuGlobalJit",)  # Other packages have a module of that name.

        def get_num_threads(self) -> int:
            return _native.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # While threads are off the count reads as 1, and restoring that would make it last.
            if flags.xla_cpu_multi_thread_eigen:
                _native.set_num_threads(min(max(num_threads, 1), _native.MAX_THREADS))

        def get_version(self) -> str | None:
            import ctypes

            version = getattr(self.dynlib, "XLA_Version", None)
            return version and ctypes.cast(version, ctypes.CFUNCTYPE(ctypes.c_char_p))().decode()

    threadpoolctl.register(NumfuseController)


class _Loader:
    """Stands in for the module's own loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :]:
            if spec := hasattr(finder, "find_spec") and finder.find_spec(name, path, target):
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    if sys.modules.get(_MODULE):
        _register(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _Finder)
