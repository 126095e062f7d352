"""Runs LLVM: optimises IR, turns it into an object file, and loads that into the process."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from numfuse import _native, flags
from numfuse.backends.cpu.unit import ENTRY
from numfuse.backends.llvm_builder import Target

# The features to switch off for a lower instruction set, and the level to use on a lesser host.
_CAPS = {"SSE4_2": ("avx", "fma", "f16c", "vaes", "vpclmul", "xop"), "AVX2": ("avx512", "avx10")}
_library_numbers = itertools.count()


class Loaded(NamedTuple):
    address: int
    library: Any  # The code is unloaded when this is dropped.


@functools.cache
def _target_machine(isa: str, level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    for name in features:
        features[name] &= not name.startswith(_CAPS.get(isa, ()))
    cpu, enabled = llvm.get_host_cpu_name(), features.flatten()
    if isa == "AVX512" and not features["avx512f"]:  # Code to read, not to run.
        cpu, enabled = "x86-64-v4", ""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, enabled, opt=level, reloc="pic", codemodel="small")


def _machine_for(target: Target) -> Any:
    return _target_machine(target.isa, flags.xla_backend_optimization_level)


def optimize(text: str, target: Target) -> Any:
    """Parses and tidies IR. Vectors, hoisting and sharing are explicit in it, so little is left."""
    machine = _machine_for(target)
    context = llvm.create_context()
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    if flags.xla_backend_optimization_level:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder:
            passes.run(module, builder)
    return module


def assembly(module: Any, target: Target) -> str:
    text: str = _machine_for(target).emit_assembly(module)
    return text


def object_code(module: Any, target: Target) -> bytes:
    code: bytes = _machine_for(target).emit_object(module)
    return code


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)


def load(code: bytes, imports: Mapping[str, int]) -> Loaded:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in {**_native.runtime_symbols(), **imports}.items():
        builder.import_symbol(name, address)
    library = builder.export_symbol(ENTRY).link(_engine(), f"numfuse.{next(_library_numbers)}")
    return Loaded(library[ENTRY], library)
