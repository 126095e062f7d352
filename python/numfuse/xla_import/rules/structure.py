"""Constants, tuples, calls, and the ops that only hand a value on."""

from __future__ import annotations

from typing import Any

from numfuse.xla_import.errors import require
from numfuse.xla_import.shapes import S32, U32, leaves, rebuilt
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import Tensor, Translator, rule


@rule("constant", pointwise=True)
def constant(t: Translator, i: Instruction) -> Any:
    tensors = (
        Tensor(shape.type, t.broadcast(t.literal(array), t.lanes or shape.dims))
        for shape, array in zip(leaves(i.shape), leaves(i.literal), strict=True)
    )
    return rebuilt(i.shape, tensors)


@rule("tuple", trees=True, pointwise=True)
def make_tuple(t: Translator, i: Instruction, *parts: Any) -> Any:
    return parts


@rule("get-tuple-element", "index", trees=True, pointwise=True)
def tuple_element(t: Translator, i: Instruction, whole: Any) -> Any:
    require(type(whole) is tuple, "the operand must be a tuple")
    if not 0 <= (index := i.integer("index")) < len(whole):
        raise i.bad("index", f"a position in a tuple of {len(whole)}")
    return whole[index]


@rule("call", "to_apply is_composite", trees=True, pointwise=True)
def call(t: Translator, i: Instruction, *arguments: Any) -> Any:
    return t.run(i.computation("to_apply"), arguments)


@rule("fusion", "calls kind output_to_operand_aliasing", trees=True, pointwise=True)
def fusion(t: Translator, i: Instruction, *arguments: Any) -> Any:
    return t.run(i.computation("calls"), arguments)


@rule("map", "to_apply dimensions")
def map_elements(t: Translator, i: Instruction, first: Tensor, *rest: Tensor) -> Tensor:
    require(all(x.dims == first.dims for x in rest), "its operands must have the same sizes")
    if i.integers("dimensions", optional=True) not in ((), tuple(range(first.rank))):
        raise i.bad("dimensions", "all of the axes")
    return t.map(i.computation("to_apply"), [first, *rest], [i.array.type])[0]


@rule("copy opt-barrier domain", "domain", trees=True, pointwise=True)
def same(t: Translator, i: Instruction, x: Any) -> Any:
    return x


@rule("add-dependency", trees=True)
def add_dependency(t: Translator, i: Instruction, x: Any, token: Any) -> Any:
    return x


@rule("after-all", trees=True)
def after_all(t: Translator, i: Instruction, *tokens: Any) -> Any:
    return ()


@rule("copy-start", "cross_program_prefetch_index", trees=True)
def copy_start(t: Translator, i: Instruction, x: Any) -> Any:
    return x, x, device_number(t, i)


@rule("copy-done", trees=True)
def copy_done(t: Translator, i: Instruction, started: Any) -> Any:
    require(type(started) is tuple and len(started) == 3, "the operand must be a copy-start")
    return started[0]


@rule("replica-id partition-id")
def device_number(t: Translator, i: Instruction) -> Tensor:
    return Tensor(U32, t.constant(0, U32.carrier))


@rule("get-dimension-size", "dimensions")
def dimension_size(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return Tensor(S32, t.from_index(x.dims[i.axis("dimensions", x.rank)], S32.carrier))
