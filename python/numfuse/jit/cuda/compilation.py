"""The stages from HLO to kernels, and to the host's code that launches them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, wraps

from numfuse.backends.cpu.unit import Unit
from numfuse.backends.cuda import functions, launcher, ptx
from numfuse.hlo.ir import Module
from numfuse.jit import failures
from numfuse.jit.compilation import Compilation
from numfuse.jit.executable import Executable
from numfuse.loops import printer
from numfuse.loops.gpu import pipeline
from numfuse.loops.ir import Program
from numfuse.passes.grouping import reduce_by_group
from numfuse.passes.optimism import iterate_optimistically
from numfuse.passes.pipeline import Pass


@wraps(iterate_optimistically)
def _without_flags(module: Module) -> Module:
    return iterate_optimistically(module, has_flags=False)


class CudaCompilation(Compilation):
    device = "cuda"

    def __init__(self, module: Module, dump_as: str | None = None, speculate: bool = True) -> None:
        super().__init__(module, dump_as, speculate)
        self._profile = None  # The host does not wait for kernels, so it cannot time them.

    def suited(self, passes: Iterable[Pass]) -> list[Pass]:
        """Grouping would turn masked sums into one loop whose additions must keep their order."""
        kept = (each for each in passes if each is not reduce_by_group)
        return [_without_flags if each is iterate_optimistically else each for each in kept]

    @cached_property
    def schedule(self) -> pipeline.Schedule:
        return pipeline.schedule(self.optimized, functions.machine(), self.machine)

    @cached_property
    def program(self) -> Program:
        self._dump.write("loops.txt", lambda: printer.to_text(self.schedule.program))
        return self.schedule.program

    @cached_property
    def _code(self) -> launcher.Code:
        saved = failures.written_before_restart(self.optimized)
        schedule = self.schedule._replace(program=self.program)
        return launcher.generate(schedule, self.machine, self.target, saved)

    @cached_property
    def unit(self) -> Unit:
        return self._code.host

    def ptx(self) -> str:
        with ptx.optimized(str(self._code.device)) as module:
            self._dump.write("gpu-with-opt.ll", lambda: str(module))
            text = ptx.assembly(module)
        self._dump.write("ptx", lambda: text)
        return text

    def executable(self) -> Executable:
        """The runtime saves arguments by itself, wherever they are."""
        return super().executable()._replace(saved=[], ptx=self.ptx())
