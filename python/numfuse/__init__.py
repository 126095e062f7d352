"""numfuse: an XLA-style compiler for ordinary NumPy code."""

import importlib
from typing import TYPE_CHECKING, Any

from numfuse import flags, sysconfig
from numfuse._native import build_info, get_num_threads, set_num_threads
from numfuse.convolution import conv2d
from numfuse.hlo_loading import load_hlo
from numfuse.jit import global_jit as _global_jit
from numfuse.jit import thread_limits as _thread_limits
from numfuse.jit.activity import add_activity_listener
from numfuse.jit.custom_passes import register_pass
from numfuse.jit.decorator import jit
from numfuse.jit.faults import FallbackWarning
from numfuse.op_library import load_op_library

if TYPE_CHECKING:
    from numfuse.frontend import UncompilableError
    from numfuse.jit.gradient_checks import check_grads
    from numfuse.jit.gradients import grad, jvp, register_gradient, value_and_grad, vjp
    from numfuse.xla_import.errors import HloCheckError, HloError

# By name, the modules that are imported only when needed: they take longer than all the rest.
_LAZY = {
    "UncompilableError": "frontend",
    "check_grads": "jit.gradient_checks",
    **dict.fromkeys(("grad", "jvp", "register_gradient", "value_and_grad", "vjp"), "jit.gradients"),
    **dict.fromkeys(("HloCheckError", "HloError"), "xla_import.errors"),
}

__all__ = [
    "FallbackWarning",
    "HloCheckError",
    "HloError",
    "UncompilableError",
    "add_activity_listener",
    "build_info",
    "check_grads",
    "conv2d",
    "flags",
    "get_num_threads",
    "grad",
    "jit",
    "jvp",
    "load_hlo",
    "load_op_library",
    "register_gradient",
    "register_pass",
    "set_num_threads",
    "sysconfig",
    "value_and_grad",
    "vjp",
]

_global_jit.install()
_thread_limits.install()


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        globals()[name] = getattr(importlib.import_module(f"numfuse.{_LAZY[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'numfuse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
