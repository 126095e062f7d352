"""Python's meaning: turns a function, and the arguments of one call, into HLO and its guards."""

from numfuse.frontend.errors import Problem, UncompilableError
from numfuse.frontend.history import History
from numfuse.frontend.tracer import Trace, trace

__all__ = ["History", "Problem", "Trace", "UncompilableError", "trace"]
