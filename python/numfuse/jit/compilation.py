"""The stages from HLO to machine code, each made when first asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from numfuse import _native, flags
from numfuse.backends.cpu import entry, host, machine_code
from numfuse.backends.cpu.unit import Unit
from numfuse.hlo import dot, printer
from numfuse.hlo.ir import Module
from numfuse.jit import custom_passes, failures
from numfuse.jit.dumping import Dump
from numfuse.jit.executable import Executable, dump_destination
from numfuse.jit.faults import reaching_caller
from numfuse.jit.profiling import Profile
from numfuse.loops import pipeline as loop_pipeline
from numfuse.loops.ir import Program
from numfuse.passes import pipeline

STAGES = ("hlo", "optimized_hlo", "optimized_hlo_dot", "loops", "llvm", "asm", "ptx")
IMPORT_STEPS = pipeline.IMPORT_STEPS
_SPECULATIVE = frozenset(p.__name__ for p in pipeline.SPECULATIVE)


def _all_passes() -> list[pipeline.Pass]:
    return [
        *custom_passes.at_stage("before_optimizations"),
        *pipeline.PIPELINE,
        *custom_passes.at_stage("after_optimizations"),
    ]


def _loops_text(program: Program) -> str:
    from numfuse.loops import printer  # It loads the GPU's statements too, which takes 5 ms.

    return printer.to_text(program)


def check_disabled_passes() -> None:
    """Raises ValueError if `xla_disable_hlo_passes` names no pass that can be turned off."""
    pipeline.disabled_passes(_all_passes())


def pass_names() -> list[str]:
    """Of the passes that never speculate, in the order in which each first runs."""
    return list(dict.fromkeys(p.__name__ for p in _all_passes() if p.__name__ not in _SPECULATIVE))


def for_device(
    device: str, module: Module, dump_as: str | None = None, speculate: bool = True
) -> Compilation:
    """That for the CPU if the GPU would have nothing to do, with the reason as its `refusal`."""
    if device == "cpu":
        return Compilation(module, dump_as, speculate)
    from numfuse.jit.cuda.compilation import CudaCompilation

    on_gpu = CudaCompilation(module, dump_as, speculate)
    if not on_gpu.schedule.refusal:
        return on_gpu
    on_cpu = Compilation(module, dump_as, speculate)
    on_cpu.refusal = on_gpu.schedule.refusal
    return on_cpu


class Compilation:
    """With `dump_as`, the stages are dumped under that name if the flags ask for it.

    With `only`, the passes with those names run, in that order, in place of the pipeline.
    """

    device, refusal = "cpu", ""

    def __init__(
        self,
        module: Module,
        dump_as: str | None = None,
        speculate: bool = True,
        only: Sequence[str] | None = None,
    ) -> None:
        self._only = only
        self.module, self._speculate, self._speculated = module, speculate, False
        self.target = host.target()
        self.machine = host.machine(self.target)
        self._dump = Dump(dump_as, dump_destination() if dump_as else "")
        self._profile = Profile(dump_as or module.name) if flags.xla_hlo_profile else None

    @cached_property
    def optimized(self) -> Module:
        passes = _all_passes()
        with reaching_caller():
            pipeline.disabled_passes(passes)
        self._dump.hlo("before_optimizations", self.module)
        passes = self.suited(p for p in passes if self._speculate or p.__name__ not in _SPECULATIVE)
        if self._only is not None:
            passes = [{p.__name__: p for p in passes}[name] for name in self._only]
        verify = _native.build_info()["debug"]
        optimized = pipeline.optimize(self.module, self._observe, verify=verify, passes=passes)
        self._dump.hlo(f"{self.device}_after_optimizations", optimized)
        return optimized

    def suited(self, passes: Iterable[pipeline.Pass]) -> list[pipeline.Pass]:
        """The passes, as the device needs them."""
        return list(passes)

    def _observe(self, name: str, before: Module, after: Module) -> None:
        self._speculated |= name in _SPECULATIVE and after is not before
        self._dump.around_pass(name, before, after)

    @cached_property
    def program(self) -> Program:
        module = self.optimized
        if self._only is not None:
            module = pipeline.optimize(module, passes=sorted(pipeline.REQUIRED, key=str))
        program = loop_pipeline.schedule(module, self.machine)
        self._dump.write("loops.txt", lambda: _loops_text(program))
        return program

    @cached_property
    def unit(self) -> Unit:
        program = self._profile.instrument(self.program) if self._profile else self.program
        return entry.generate(program, self.machine, self.target)

    def executable(self) -> Executable:
        text = str(self.unit.module)
        self._dump.write("ir-no-opt.ll", lambda: text)
        with machine_code.optimized(text, self.target) as module:
            self._dump.write("ir-with-opt.ll", lambda: str(module))
            code = machine_code.object_code(module, self.target)
        self._dump.write("o", lambda: code)
        saved = failures.written_before_restart(self.optimized)
        return Executable(
            code,
            self.unit.imports,
            list(map(failures.failure_of, entry.checks_of(self.optimized))),
            [k for k, param in enumerate(self.optimized.body.params) if param in saved],
            self._speculated,
            self._profile.report if self._profile else None,
        )

    def text(self, stage: str) -> str:
        match stage:
            case "hlo":
                return printer.to_text(self.module)
            case "optimized_hlo":
                return printer.to_text(self.optimized)
            case "optimized_hlo_dot":
                return dot.to_dot(self.optimized)
            case "loops":
                return _loops_text(self.program)
            case "llvm" | "asm":
                with machine_code.optimized(str(self.unit.module), self.target) as module:
                    is_ir = stage == "llvm"
                    return str(module) if is_ir else machine_code.assembly(module, self.target)
            case "ptx":
                from numfuse.jit.cuda.compilation import CudaCompilation

                return CudaCompilation(self.module, speculate=self._speculate).ptx()
        raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(STAGES)}")
