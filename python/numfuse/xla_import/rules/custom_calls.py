"""`custom-call`, for the targets that have a meaning without XLA's runtime."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numfuse.xla_import.comparing import CHECKS
from numfuse.xla_import.errors import quoted, require
from numfuse.xla_import.rules import elementwise, sorting
from numfuse.xla_import.shapes import ElementType, leaves
from numfuse.xla_import.syntax import BadAttribute, Instruction
from numfuse.xla_import.translator import (
    Check,
    F,
    Rule,
    Tensor,
    Translator,
    require_alike,
    rule,
    rule_of,
)

_TARGETS: dict[str, tuple[Rule, ElementType | None]] = {}


def target(names: str, kind: ElementType | None = None) -> Callable[[F], F]:
    """Registers a rule for custom calls. With `kind`, their first operand must have that type."""

    def register(f: F) -> F:
        _TARGETS.update(dict.fromkeys(names.split(), (rule_of(f), kind)))
        return f

    return register


def _name(i: Instruction) -> str:
    return i.text("custom_call_target").strip('"')


@rule(
    "custom-call",
    "custom_call_target custom_call_has_side_effect api_version operand_layout_constraints "
    "output_to_operand_aliasing called_computations to_apply schedule opaque",
)
def custom_call(t: Translator, i: Instruction, *operands: Tensor) -> Any:
    if (name := _name(i)) not in _TARGETS:
        hint = (
            "; only the forms that end in _ffi are"
            if name.startswith("lapack_") and name[-4:] != "_ffi"
            else ""
        )
        cause = f"the custom call {quoted(name)} is unknown or not supported{hint}"
        raise BadAttribute(i.attributes["custom_call_target"].offset, cause)
    found, kind = _TARGETS[name]
    found.require_arity(name, len(operands))
    require(not kind or operands[0].type is kind, f"{name} takes {kind}")
    return found.translate(t, i, *operands)


@target(" ".join(CHECKS))
def check(t: Translator, i: Instruction, actual: Tensor, expected: Tensor) -> Any:
    require_alike(actual, expected)
    require(t.current is t.entry, "a check inside a loop or a branch is not supported")
    t.checks.append(Check(_name(i), i.line, actual, expected))
    return ()


@target(
    "Sharding annotate_device_placement MoveToHost MoveToDevice LayoutConstraint "
    "xla.sdy.FuncResultSharding"
)
def annotation(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return x


@target("AllocateBuffer")
def allocate(t: Translator, i: Instruction) -> Tensor:
    return Tensor(i.array.type, t.full(0, i.array.type.carrier, i.array.dims))


@target("mhlo.erf mhlo.tan")
def function(t: Translator, i: Instruction, x: Tensor) -> Tensor:
    return elementwise.apply(t, _name(i).removeprefix("mhlo."), x)


@target("TopK mhlo.topk")
def topk(t: Translator, i: Instruction, x: Tensor) -> Any:
    values = next(iter(leaves(i.shape)), None)
    require(values and values.dims, "its first result must be an array with axes")
    assert values
    return sorting.top(t, x, values.dims[-1], largest=True)
