"""Recognises the code with which a subscript checks its indices and wraps the negative ones."""

from __future__ import annotations

from numfuse.hlo import folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64, Op, Value


def _operands(x: Value, opcode: str) -> tuple[Value, ...]:
    return x.op.operands if x.op and x.opcode == opcode else ()


def checked_array(op: Op) -> tuple[Value, Index] | None:
    """(x, n), if `op` checks that all elements of the int64 array x lie in `range(-n, n)`."""
    if op.opcode != "check":
        return None
    inside = (*_operands(op.operands[0], "bit_or"), op.operands[0])[0]
    match _operands(inside, "less"):
        case (worst, limit) if worst.op and worst.op.attrs.get("combiner") == "maximum":
            shifted = (*_operands(worst.op.operands[0], "convert"), worst)[0]
            limit = (*_operands(limit, "convert"), limit)[0]
            if (
                shifted.dtype == INT64
                and worst.dtype == "u8"
                and (terms := _operands(shifted, "add"))
            ):
                x, size = terms
                if not size.shape and limit.opcode in ("constant", "index"):
                    n = folding.index_of(size)
                    return (x, n) if folding.index_of(limit) == 2 * n else None
    return None


def unwrapped(x: Value) -> Value:
    """`i`, if `x` is something else only where `i` is negative. Otherwise `x`."""
    choice = (*_operands(x, "assume"), x)[0]
    match _operands(choice, "select"):
        case (condition, _, plain) if terms := _operands(condition, "less"):
            if terms[0] is plain and folding.constant_of(terms[1]) == 0:
                return plain
    return x
