"""Generates the function that the dispatcher calls."""

from __future__ import annotations

from numfuse.backends import llvm_builder
from numfuse.backends.cpu import memory
from numfuse.backends.cpu.expressions import Storage
from numfuse.backends.cpu.loader import ENTRY
from numfuse.backends.cpu.tasks import Emitter
from numfuse.backends.cpu.unit import Status, Unit
from numfuse.backends.llvm_builder import I32, I64, PTR, Target
from numfuse.hlo.ir import Module, Op, Value
from numfuse.loops import nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Program


def checks_of(module: Module) -> list[Op]:
    """The module's checks, in the order of the numbers by which they report failure."""
    return [op for op in module.body.walk() if op.opcode == "check"]


def new_unit(program: Program, machine: Machine, target: Target) -> Unit:
    numbers = {op: k for k, op in enumerate(checks_of(program.module))}
    return Unit(program, machine, llvm_builder.Module(target), numbers)


def generate(program: Program, machine: Machine, target: Target) -> Unit:
    unit = new_unit(program, machine, target)
    emitter = Emitter(unit, unit.module.function(ENTRY, I32, [PTR, PTR, PTR], public=True))
    receive(emitter)
    emitter.body(program.body)
    emitter.leave(Status.DONE)
    return unit


def receive(emitter: Emitter) -> None:
    """Reads the arguments, tests the guards, and notes where the results go."""
    f, program = emitter.f, emitter.unit.program
    module = program.module
    _, words, results = f.params
    for param, buffer in zip(module.body.params, program.params, strict=True):
        if param.is_ref:
            emitter.unpack(buffer, words)
            for axis, size in enumerate(buffer.shape):
                if not isinstance(size, int) and ("size", axis) not in param.fields:
                    actual = f.load(I64, f.offset(words, "i64", 2 + axis))
                    emitter.fail_if(actual.ne(emitter.index(size)), Status.GUARD_FAILED)
        else:
            emitter.allocate(buffer, escapes=False)
            emitter.assign(buffer, (), memory.read(memory.Address(words, buffer.dtype)))
            if buffer.dtype == "int64":
                (emitter.known[param.symbol],) = emitter.value(nodes.load(buffer))
        words = f.offset(words, "i64", _words(param))
    for guard in module.guards:
        emitter.fail_if(emitter.index(guard) < 0, Status.GUARD_FAILED)
    for result, buffer in zip(module.body.results, program.results, strict=True):
        f.store(emitter.index(0), results)
        emitter.storage[buffer] = Storage(results)
        results = f.offset(results, "i64", _words(result))


def _words(value: Value) -> int:
    return 2 + 2 * len(value.shape) if value.is_ref else -(-value.dtype.itemsize // 8)
