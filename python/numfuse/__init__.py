"""numfuse: an XLA-style compiler for ordinary NumPy code."""

from typing import TYPE_CHECKING, Any

from numfuse import flags, sysconfig
from numfuse._native import build_info, get_num_threads, set_num_threads
from numfuse.convolution import conv2d
from numfuse.hlo_loading import load_hlo
from numfuse.jit import global_jit as _global_jit
from numfuse.jit.activity import add_activity_listener
from numfuse.jit.custom_passes import register_pass
from numfuse.jit.decorator import jit
from numfuse.jit.faults import FallbackWarning
from numfuse.op_library import load_op_library

if TYPE_CHECKING:
    from numfuse.frontend import UncompilableError
    from numfuse.xla_import.errors import HloCheckError, HloError

__all__ = [
    "FallbackWarning",
    "HloCheckError",
    "HloError",
    "UncompilableError",
    "add_activity_listener",
    "build_info",
    "conv2d",
    "flags",
    "get_num_threads",
    "jit",
    "load_hlo",
    "load_op_library",
    "register_pass",
    "set_num_threads",
    "sysconfig",
]

_global_jit.install()


def __getattr__(name: str) -> Any:
    """Imports the frontend only when it is needed, since that takes longer than all the rest."""
    if name == "UncompilableError":
        from numfuse.frontend import UncompilableError

        return UncompilableError
    if name in ("HloCheckError", "HloError"):
        from numfuse.xla_import import errors

        return getattr(errors, name)
    raise AttributeError(f"module 'numfuse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
