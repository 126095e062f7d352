"""The way out of a kernel's fast path, for the lanes that it cannot compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from numfuse.backends.llvm_builder import I64, PTR, Function, Type, Value
from numfuse.backends.vector_math.conditions import mask_of
from numfuse.backends.vector_math.floats import is_double

# Takes the fast path's result and then the arguments. Returns the lanes that it can settle
# without a library call, and their values. It sees every lane, so it must raise no stray flag.
Repair: TypeAlias = Callable[..., tuple[Value, Value]]


def patch(
    name: str, args: Sequence[Value], result: Value, unusual: Value, repair: Repair | None = None
) -> Value:
    """`result`, with its `unusual` lanes taken from `repair` or else from C's function `name`.

    The C library raises the flags for those lanes, as it does for NumPy.
    """
    f, mask = result.function, mask_of(unusual, like=result)
    routine = _library_function(f, name, result, len(args))
    # The routine is an argument, so that most kernels in a module share one slow function.
    symbol = f"slow{len(args)}.{repair.__name__ if repair else 'plain'}.{result.type.suffix}"
    if symbol not in f.module.functions:
        params = [PTR, mask.type, result.type, *(a.type for a in args)]
        slow = f.module.function(symbol, result.type, params, "noinline cold")
        _write_slow_function(slow, repair)
    outcome = f.slot(result.type)
    f.store(result, outcome)
    with f.when(_any(mask), likely=False):
        f.store(f.call(symbol, result.type, routine, mask, result, *args), outcome)
    return f.load(result.type, outcome)


def library_name(name: str, like: Value) -> str:
    """C's name for the function in this precision."""
    return name if is_double(like) else name + "f"


def _library_function(f: Function, name: str, like: Value, operands: int) -> Value:
    """The address of a scalar function: the module's own, or else the C library's."""
    name, scalar = library_name(name, like), like.type.element
    if name not in f.module.functions:
        params = ", ".join([scalar] * operands)
        f.module.declarations[name] = f'declare {scalar} @"{name}"({params})'
    return Value(f, PTR, f'@"{name}"')


def _any(mask: Value) -> Value:
    """Folds the mask into one register first: LLVM would pack its lanes with shuffles."""
    while mask.type.lanes * mask.type.bits > mask.function.module.target.vector_bits:
        half = mask.type.lanes // 2
        mask = mask.shuffle(range(half)) | mask.shuffle(range(half, 2 * half))
    return (mask < 0).any()


def _write_slow_function(f: Function, repair: Repair | None) -> None:
    f.fast_math = False
    routine, mask, result, *args = f.params
    pending = mask < 0
    if repair:
        settled, values = repair(result, *args)
        result = (pending & settled).select(values, result)
        pending = pending & ~settled
    output, *inputs = slots = [f.slot(result.type) for _ in range(1 + len(args))]
    for value, slot in zip([result, *args], slots, strict=True):
        f.store(value, slot)
    scalar = Type(result.type.element)
    remaining = f.slot(I64, align=8)
    f.store(pending.as_bits().cast("zext", "i64"), remaining)

    test, body, done = f.fresh("test"), f.fresh("lane"), f.fresh("done")
    f.jump(test)
    f.start(test)
    lanes = f.load(I64, remaining)
    f.fork(lanes.ne(0), body, done)
    f.start(body)
    lane = f.intrinsic("cttz", lanes, extra="i1 true")
    operands = [f.load(scalar, f.offset(slot, scalar.element, lane)) for slot in inputs]
    listed = ", ".join(map(str, operands))
    answer = f.emit(scalar, f"call {scalar} {routine.name}({listed}) strictfp")
    f.store(answer, f.offset(output, scalar.element, lane))
    f.store(lanes & (lanes - 1), remaining)
    f.jump(test)
    f.start(done)
    f.leave(f.load(result.type, output))
