"""What all the functions generated for one program share."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from numfuse.backends import llvm_builder
from numfuse.backends.cpu.loader import Import, UfuncLoop
from numfuse.backends.llvm_builder import PTR, Function, Value
from numfuse.hlo.ir import DType, Op, Routine
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Program


class Status(IntEnum):
    """What generated code returns; see `_native.pyi`."""

    DONE = 0
    GUARD_FAILED = 1
    RESTART = 2
    OUT_OF_MEMORY = 3
    OUT_OF_BOUNDS = 5
    FIRST_CHECK = 16


@dataclass
class Unit:
    program: Program
    machine: Machine
    module: llvm_builder.Module
    checks: dict[Op, int]  # The number by which each HLO check reports its failure.
    imports: dict[str, Import] = field(default_factory=dict)  # By the name of the symbol.

    def table(self, f: Function, contents: np.ndarray[Any, Any]) -> Value:
        data = contents.tobytes()
        text = "".join(f"\\{byte:02x}" for byte in data)
        definition = f'private unnamed_addr constant [{len(data)} x i8] c"{text}", align 64'
        for name, declaration in self.module.declarations.items():
            if declaration.endswith(definition):
                return Value(f, PTR, name)
        name = f"@table.{len(self.module.declarations)}"
        self.module.declarations[name] = f"{name} = {definition}"
        return Value(f, PTR, name)

    def ufunc_loop(self, f: Function, ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> Value:
        return self._imported(f, UfuncLoop(ufunc, tuple(dtype.char for dtype in dtypes)))

    def routine_data(self, f: Function, routine: Routine) -> Value:
        return self._imported(f, routine) if routine.data else Value(f, PTR, "null")

    def _imported(self, f: Function, item: Import) -> Value:
        known = [name for name, other in self.imports.items() if other == item]
        name = known[0] if known else f"import.{len(self.imports)}"
        self.imports[name] = item
        self.module.declarations[name] = f"@{name} = external constant i8"
        return Value(f, PTR, f"@{name}")
