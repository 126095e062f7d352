"""Compiles a kernel into a loop over arrays, and measures its errors and its flags."""

import ctypes
import ctypes.util
import functools
import platform

import llvmlite.binding as llvm
import numpy as np

from numfuse.backends import vector_math
from numfuse.backends.llvm_builder import I64, PTR, VOID, Module, Target, Type

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

AVX512 = Target(512, True, "AVX512")
AVX2 = Target(256, True, "AVX2")
SSE4_2 = Target(128, False, "SSE4_2")
_CPUS = {"AVX512": "x86-64-v4", "AVX2": "x86-64-v3", "SSE4_2": "x86-64-v2"}
_FEATURES = {"AVX512": "avx512dq", "AVX2": "avx2", "SSE4_2": "sse4.2"}
_FLAGS = {"invalid value": 1, "divide by zero": 4, "overflow": 8}  # As in x86's fenv.h.
_libm = ctypes.CDLL(ctypes.util.find_library("m"))


def can_run(target):
    return platform.machine() == "x86_64" and llvm.get_host_cpu_features()[_FEATURES[target.isa]]


def machine_for(target):
    host = llvm.Target.from_default_triple()
    return host.create_target_machine(_CPUS[target.isa], reloc="pic", codemodel="small", jit=True)


def write_loop(body, inputs, dtype, target, lanes):
    """The module of `run(count, out, *inputs)`, which stores `body` of each group of lanes."""
    kind = Type("double" if dtype == np.float64 else "float", lanes)
    module = Module(target)
    f = module.function("run", VOID, [I64] + [PTR] * (1 + inputs), public=True)
    count, out, *sources = f.params
    with f.counted(0, count, lanes) as i:
        result = body(*(f.load(kind, f.offset(p, kind.element, i)) for p in sources))
        f.store(result, f.offset(out, kind.element, i))
    f.leave()
    return module


def kernel_for(ufunc, dtype, target=None):
    return vector_math.find(ufunc, (np.dtype(dtype),) * ufunc.nargs, target)


def optimize(module):
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    options = llvm.create_pipeline_tuning_options()
    passes.run(parsed, llvm.create_pass_builder(machine_for(module.target), options))
    return parsed


class Loop:
    """Compiled code that is called like a ufunc, on one-dimensional arrays."""

    def __init__(self, body, inputs, dtype, target, lanes, processor=None):
        self.dtype, self.lanes = np.dtype(dtype), lanes
        self.module = write_loop(body, inputs, dtype, target, lanes)
        self._engine = llvm.create_mcjit_compiler(
            optimize(self.module), machine_for(processor or target)
        )
        self._engine.finalize_object()
        pointers = [ctypes.c_void_p] * (1 + inputs)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *pointers)
        self.run = signature(self._engine.get_function_address("run"))

    def with_flags(self, *args):
        """The result, and the names of the flags that were raised."""
        count = len(args[0])
        padded = count + -count % self.lanes
        inputs = [np.resize(np.asarray(a, self.dtype), padded) for a in args]
        out = np.empty(padded, self.dtype)
        _libm.feclearexcept(sum(_FLAGS.values()))
        self.run(padded, out.ctypes.data, *(a.ctypes.data for a in inputs))
        raised = _libm.fetestexcept(sum(_FLAGS.values()))
        return out[:count], {name for name, bit in _FLAGS.items() if raised & bit}

    def __call__(self, *args):
        return self.with_flags(*args)[0]


@functools.cache
def compiled(ufunc, dtype, target=AVX2, lanes=8, constant=None):
    """The loop of one kernel. A `constant` is its second operand."""
    emit = kernel_for(ufunc, dtype).emit
    if constant is None:
        return Loop(emit, ufunc.nin, dtype, target, lanes)
    return Loop(lambda x: emit(x, x.like(constant)), 1, dtype, target, lanes)


def numpy_with_flags(ufunc, *args):
    raised = set()
    with np.errstate(all="call", under="ignore", call=lambda name, _: raised.add(name)):
        return ufunc(*args), raised


def ulp_errors(result, exact):
    """Distances from the wider `exact`, in ULP of `result`'s type. Wrong specials are infinite."""
    info = np.finfo(result.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(result.dtype)
        exponent = np.where(exact == 0, info.minexp, np.frexp(exact)[1] - 1)
        unit = np.ldexp(exact.dtype.type(1), np.maximum(exponent, info.minexp) - info.nmant)
        errors = np.nan_to_num(np.abs(result - exact) / unit, nan=np.inf)
    same = (result == rounded) | (np.isnan(result) & np.isnan(rounded))
    return np.where(np.isfinite(rounded), errors, np.where(same, 0, np.inf)).astype(float)
