"""numfuse: an XLA-style compiler for ordinary NumPy code."""

from numfuse import flags
from numfuse._native import build_info, get_num_threads, set_num_threads
from numfuse.frontend import UncompilableError
from numfuse.jit.function import jit

__all__ = ["UncompilableError", "build_info", "flags", "get_num_threads", "jit", "set_num_threads"]
