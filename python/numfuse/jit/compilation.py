"""The stages from HLO to machine code, each made when first asked for."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from numfuse.backends.cpu import entry, host, machine_code
from numfuse.backends.cpu.unit import Unit
from numfuse.hlo import dot, printer
from numfuse.hlo.ir import Module
from numfuse.jit.dumping import Dump
from numfuse.loops import pipeline as loop_pipeline
from numfuse.loops import printer as loop_printer
from numfuse.loops.ir import Program
from numfuse.passes import pipeline

STAGES = ("hlo", "optimized_hlo", "optimized_hlo_dot", "loops", "llvm", "asm")


class Compilation:
    def __init__(self, module: Module, dump: Dump | None = None) -> None:
        self.module, self.dump = module, dump
        self.target = host.target()
        self.machine = host.machine(self.target)

    @cached_property
    def optimized(self) -> Module:
        return pipeline.optimize(self.module, self.dump.around_pass if self.dump else None)

    @cached_property
    def program(self) -> Program:
        return loop_pipeline.schedule(self.optimized, self.machine)

    @cached_property
    def unit(self) -> Unit:
        return entry.generate(self.program, self.machine, self.target)

    def _llvm_module(self) -> Any:
        return machine_code.optimize(str(self.unit.module), self.target)

    def load(self) -> machine_code.Loaded:
        if self.dump:
            self.dump.stages(self.text)
        code = machine_code.object_code(self._llvm_module(), self.target)
        return machine_code.load(code, self.unit.imports)

    def text(self, stage: str) -> str:
        match stage:
            case "hlo":
                return printer.to_text(self.module)
            case "optimized_hlo":
                return printer.to_text(self.optimized)
            case "optimized_hlo_dot":
                return dot.to_dot(self.optimized)
            case "loops":
                return loop_printer.to_text(self.program)
            case "llvm":
                return str(self._llvm_module())
            case "asm":
                return machine_code.assembly(self._llvm_module(), self.target)
        raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(STAGES)}")
