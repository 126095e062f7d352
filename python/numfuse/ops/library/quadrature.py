"""The nodes and weights of Gaussian quadrature, which are worked out when compiling."""

from __future__ import annotations

import sys
from typing import Any

from numfuse.ops.array import new_array
from numfuse.ops.python_numbers import static_int
from numfuse.ops.registry import implements_foreign
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import ask

_MAX_NODES = 100  # NumPy has tested its rules up to here; further on, some of them warn.


def _define_rule(module: str, name: str) -> None:
    @implements_foreign(module, name)
    def rule(deg: Any) -> tuple[Any, ...]:
        if (count := static_int(deg)) > _MAX_NODES:
            raise Unsupported(f"{name} compiles for up to {_MAX_NODES} nodes; call it outside")
        tables = ask(getattr(sys.modules[module], name), count)
        return tuple(new_array(builder().constant(table)) for table in tables)


_define_rule("numpy.polynomial.legendre", "leggauss")
_define_rule("numpy.polynomial.hermite", "hermgauss")
_define_rule("numpy.polynomial.laguerre", "laggauss")
_define_rule("numpy.polynomial.chebyshev", "chebgauss")
