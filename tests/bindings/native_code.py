"""Stand-ins for generated code: hand-written LLVM, and Python behind a C function pointer."""

import ctypes
import functools
import struct

import llvmlite.binding as llvm
import numpy as np

from numfuse import _native

SYMBOLS = _native.runtime_symbols()
OK, GUARD_FAILED, RESTART, OUT_OF_MEMORY, INTERRUPTED, FIRST_CHECK = 0, 1, 2, 3, 4, 16
F8 = np.dtype(np.float64)
FALLBACK = "ran in Python"

DECLARATIONS = """
declare ptr @xla_allocate(ptr, i64)
declare i32 @xla_poll(ptr)
declare i32 @xla_parallel_for(ptr, ptr, ptr, i64)
declare void @numfuse_ufunc(ptr, ptr, i64)
"""

Slots = ctypes.POINTER(ctypes.c_int64)
allocate = ctypes.PYFUNCTYPE(ctypes.c_int64, Slots, ctypes.c_int64)(SYMBOLS["xla_allocate"])


def make_entry(positional=0, **fields):
    fields = {"flags_id": _native.codegen_flags_id(), "address": 0} | fields
    return _native.Entry(positional=positional, **fields)


@functools.cache
def _engine(body, helpers):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in SYMBOLS.items():
        llvm.add_symbol(name, address)
    module = llvm.parse_assembly(
        f"{DECLARATIONS}{helpers}\n"
        f"define i32 @entry(ptr %context, ptr %args, ptr %results) {{\nstart:\n{body}\n}}"
    )
    module.verify()
    engine = llvm.create_mcjit_compiler(
        module, llvm.Target.from_default_triple().create_target_machine()
    )
    engine.finalize_object()
    return engine


def llvm_entry(body, positional=0, helpers="", **fields):
    """An entry whose code is the LLVM `body`, over %context, %args and %results."""
    address = _engine(body, helpers).get_function_address("entry")
    return make_entry(positional, address=address, **fields)


def argument(name, kind, slot):
    """LLVM that loads a slot of the arguments into %name."""
    return (
        f"%{name}.at = getelementptr i64, ptr %args, i64 {slot}\n"
        f"%{name} = load {kind}, ptr %{name}.at\n"
    )


def python_entry(code, positional=0, **fields):
    """An entry that calls `code(context, args)`, which gives a status or a list of result slots."""

    @ctypes.CFUNCTYPE(ctypes.c_int32, Slots, Slots, Slots)
    def callback(context, args, results):
        outcome = code(context, args)
        if isinstance(outcome, int):
            return outcome
        for index, slot in enumerate(outcome):
            results[index] = slot
        return OK

    address = ctypes.cast(callback, ctypes.c_void_p).value
    return make_entry(positional, address=address, keepalive=callback, **fields)


def dispatcher(*entries, function=lambda *args, **kwargs: FALLBACK):
    """A dispatcher that tries `entries` in order, and compiles nothing more."""
    result = _native.Dispatcher(function, lambda args, kwargs: False)
    for entry in reversed(entries):
        result.add_entry(entry)
    return result


def array_step(register, rank=1, dtype=F8, writable=False):
    return ("array", register, dtype, (None,) * rank, (None,) * rank, writable)


def bits(number):
    return struct.unpack("q", struct.pack("d", number))[0]


def blocks_in_use():
    stats = _native.buffer_pool_stats()
    return stats["small_in_use"] + stats["large_in_use"]


class RoutineError(Exception):
    pass


def call_routine(name, data, *operands):
    """Calls a routine through a dispatcher. A status from 16 up raises RoutineError."""
    packed = np.array(
        [slot for x in operands for slot in (x.ctypes.data, x.ndim, *x.shape, *x.strides)]
    )
    entry = llvm_entry(
        argument("routine", "ptr", 0)
        + argument("data", "ptr", 1)
        + argument("operands", "ptr", 2)
        + "%status = call i32 %routine(ptr %context, ptr %data, ptr %operands)\nret i32 %status",
        positional=3,
        steps=[("int", register, 0, 2**63 - 1) for register in range(3)],
        on_error=lambda number, details: RoutineError(number),
    )
    assert dispatcher(entry)(SYMBOLS[name], data, packed.ctypes.data) is None
