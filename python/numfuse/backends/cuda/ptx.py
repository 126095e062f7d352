"""Runs LLVM: links libdevice, optimises the kernels and turns them into PTX."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import binding as llvm

from numfuse import flags
from numfuse.backends.cuda import toolkit
from numfuse.backends.llvm_passes import Pipeline

_TRIPLE = "nvptx64-nvidia-cuda"
# The oldest GPU that CUDA 13 supports. The driver compiles PTX for the one that it has.
_ARCHITECTURE, _ISA = "sm_75", "+ptx70"


@functools.cache
def _target_machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # libdevice asks for these. They are nvcc's defaults, but LLVM would answer 0.
    for question in ("__CUDA_PREC_SQRT", "__CUDA_PREC_DIV"):
        llvm.set_option("numfuse", f"-nvvm-reflect-add={question}=1")
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(_ARCHITECTURE, _ISA, opt=2)


@contextlib.contextmanager
def optimized(text: str) -> Iterator[Any]:
    """Without libdevice, the C functions that take rare operands are left undefined."""
    machine = _target_machine()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        module.verify()
        needed = [f for f in module.functions if f.is_declaration and "." not in f.name]
        for function in needed:
            function.name = toolkit.LIBDEVICE_PREFIX + function.name
        if needed and (path := toolkit.libdevice()):
            _link(module, llvm.parse_bitcode(path.read_bytes(), context))
        _pipeline(max(min(flags.xla_backend_optimization_level, 2), 1)).run(module)
        yield module


def _link(module: Any, libdevice: Any) -> None:
    ours = {f.name for f in module.functions if not f.is_declaration}
    libdevice.triple, libdevice.data_layout = module.triple, module.data_layout
    for function in libdevice.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"  # The linker takes only those that are used.
    module.link_in(libdevice)
    for function in module.functions:
        if not function.is_declaration and function.name not in ours:
            function.linkage = "internal"


@functools.cache
def _pipeline(level: int) -> Pipeline:
    """The GPU's own compiler does less than a CPU's hardware to make up for plain code."""
    return Pipeline(_target_machine(), lambda builder: builder.getModulePassManager(), level)


def assembly(module: Any) -> str:
    text: str = _target_machine().emit_assembly(module)
    return text
