"""Running LLVM's passes leaves next to nothing on the C heap."""

import ctypes

import pytest
from llvmlite import binding as llvm

from numfuse.backends.llvm_passes import Pipeline

RUNS = 256
TEXT = """define i32 @f(i32 %x) {
  %p = alloca i32
  store i32 %x, ptr %p
  %y = load i32, ptr %p
  ret i32 %y
}"""


class MallocInfo(ctypes.Structure):
    _fields_ = [("a", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("b", ctypes.c_size_t * 2)]


def test_runs_leak_neither_builders_nor_passes():
    if not (info := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        pytest.skip("needs glibc 2.33")
    info.restype = MallocInfo
    llvm.initialize_native_target()
    machine = llvm.Target.from_default_triple().create_target_machine()
    pipeline = Pipeline(machine, lambda builder: builder.getModulePassManager(), level=1)

    def run():
        with llvm.create_context() as context, llvm.parse_assembly(TEXT, context) as module:
            pipeline.run(module)
            assert "alloca" not in str(module)

    for _ in range(8):
        run()
    before = info().in_use
    for _ in range(RUNS):
        run()
    assert info().in_use - before < 500 * RUNS
