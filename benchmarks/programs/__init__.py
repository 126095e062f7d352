"""Plain NumPy programs, in families, with hand-written ports to other tools.

The module `FAMILY` lists `WORKLOADS`: (function, maker of its arguments, relative tolerance).
`FAMILY_numba` and `FAMILY_jax` hold ports under the same names, and are imported only on request.

    for program in all_programs():
        program.function(*program.arguments("tiny"))
"""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

FAMILIES = (
    "fused",
    "reduce",
    "stencil",
    "loops",
    "small",
    "linalg",
    "dense",
    "matvec",
    "grids",
    "sweeps",
    "discrete",
    "windows",
    "irregular",
)

# The amount of work, relative to about 100 ms in NumPy. "small" fits in cache; "tiny" is for tests.
SCALES = {"tiny": 0.002, "small": 0.01, "medium": 1.0, "large": 10.0}


@dataclass(frozen=True)
class Program:
    family: str
    function: Callable[..., Any]
    make_arguments: Callable[[float], tuple[Any, ...]]
    rtol: float  # The error allowed in each result, in the 2-norm, relative to NumPy's result.

    @property
    def name(self) -> str:
        return self.function.__name__

    def arguments(self, size: str) -> tuple[Any, ...]:
        """Fresh arguments, the same on every call, at one of the sizes in `SCALES`."""
        return self.make_arguments(SCALES[size])

    def has_port(self, peer: str) -> bool:
        return importlib.util.find_spec(self._port_module(peer)) is not None

    def port(self, peer: str) -> Callable[..., Any]:
        """The hand-written version for "numba" or "jax". Imports that peer."""
        return getattr(importlib.import_module(self._port_module(peer)), self.name)

    def _port_module(self, peer: str) -> str:
        return f"{__name__}.{self.family}_{peer}"


def all_programs() -> list[Program]:
    return [
        Program(family, *workload)
        for family in FAMILIES
        for workload in importlib.import_module(f"{__name__}.{family}").WORKLOADS
    ]


def select_programs(names: list[str]) -> list[Program]:
    """The programs that have one of these names, or belong to one of these families."""
    programs = all_programs()
    if unknown := set(names).difference(FAMILIES, (program.name for program in programs)):
        raise ValueError(
            f"no program or family is named {', '.join(sorted(unknown))}; "
            "`python -m benchmarks.compare --list` prints the names"
        )
    return [program for program in programs if {program.name, program.family} & set(names)]
