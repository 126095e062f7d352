"""Names the likeliest source of each floating-point warning.

Fused code cannot tell which operation raised a flag, but people filter warnings by NumPy's text, as
in `filterwarnings("ignore", "invalid value encountered in divide")`.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from numfuse.hlo.ir import Module

# For divide, overflow, underflow and invalid, likeliest first.
_SUSPECTS = (
    "log log2 log10 log1p divide power reciprocal floor_divide arctanh",
    "exp exp2 expm1 power sinh cosh multiply divide add subtract",
    "",
    "sqrt power log log2 log10 log1p arccos arcsin arccosh arctanh divide multiply subtract add",
)


def warning_places(module: Module, externals: Iterable[object], name: str) -> list[str]:
    """For each flag, the text that follows "encountered in". `externals` are a `Fingerprint`'s."""
    used = module.body.opcodes | {x.__name__ for x in externals if isinstance(x, np.ufunc)}
    found = ([ufunc for ufunc in names.split() if ufunc in used] for names in _SUSPECTS)
    return [f"{ufuncs[0]} or elsewhere in {name}" if ufuncs else name for ufuncs in found]
