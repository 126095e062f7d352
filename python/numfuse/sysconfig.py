"""Compiler options for C and C++ that is built against this installation, without Bazel."""

from pathlib import Path

from numfuse import _native

__all__ = ["get_compile_flags", "get_include", "get_link_flags"]

_PACKAGE = Path(__file__).parent


def get_include() -> str:
    """The folder that holds `xla/c/c_api.h` and `xla/ops/api/op.h`."""
    installed = _PACKAGE / "include"
    return str(installed if installed.is_dir() else _PACKAGE.parents[1])


def get_compile_flags() -> list[str]:
    """The options that compile an op library. It needs none to link."""
    return [f"-I{get_include()}", "-std=c++17"]


def get_link_flags() -> list[str]:
    """The options that link a library, which Python will load, to the C API."""
    extension = Path(_native.__file__)
    return [f"-L{extension.parent}", f"-l:{extension.name}", f"-Wl,-rpath,{extension.parent}"]
