"""Runs LLVM: optimises IR and turns it into an object file."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from llvmlite import binding as llvm

from numfuse import flags
from numfuse.backends.cpu.loader import ENTRY, Loaded
from numfuse.backends.llvm_builder import Target
from numfuse.backends.llvm_passes import Pipeline

# The features to switch off for a lower instruction set, and the level to use on a lesser host.
_CAPS = {"SSE4_2": ("avx", "fma", "f16c", "vaes", "vpclmul", "xop"), "AVX2": ("avx512", "avx10")}
_library_numbers = itertools.count()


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


@contextlib.contextmanager
def optimized(text: str, target: Target) -> Iterator[Any]:
    """Parses and tidies IR, into a module that lasts as long as the block."""
    machine = _machine_for(target)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if level := flags.xla_backend_optimization_level:
            _pipeline(target.isa, level).run(module)
        yield module


@functools.cache
def _pipeline(isa: str, level: int) -> Pipeline:
    return Pipeline(_target_machine(isa, level), _tidying_passes)


def _tidying_passes(_builder: Any) -> Any:
    """Vectors, hoisting and sharing are explicit in our IR, so little is left to do."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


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


def load(code: bytes, addresses: Mapping[str, int]) -> Loaded:
    """For the processors whose object files `loader` cannot link by itself."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in addresses.items():
        builder.import_symbol(name, address)
    library = builder.export_symbol(ENTRY).link(_engine(), f"numfuse.{next(_library_numbers)}")
    return Loaded(library[ENTRY], library)
