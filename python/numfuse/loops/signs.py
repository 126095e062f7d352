"""Removes the checks on `math.sqrt` of what cannot be negative, such as a sum of squares.

A check keeps a loop from being reordered, and from some uses of lanes and threads.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from numfuse.loops import ir
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, Check, Program, Store
from numfuse.loops.nodes import Buffer, Node

# Operations that give nothing negative unless an operand is. Division is not one: 1 / -0.0.
_CLOSED = ("add", "multiply", "minimum", "maximum", "convert")


def drop_safe_checks(program: Program, machine: Machine) -> Program:
    if not any(isinstance(s, Check) and _tested(s) for s in ir.walk(program.body)):
        return program
    variables = _never_negative_variables(program)

    def visit(body: Body) -> Body:
        return tuple(
            ir.map_bodies(s, visit) if Check in s.kinds else s
            for s in body
            if not (isinstance(s, Check) and (x := _tested(s)) and _never_negative(x, variables))
        )

    return replace(program, body=visit(program.body))


def _tested(check: Check) -> Node | None:
    """The float `x`, if the check is `not x < 0`."""
    failure = check.ok.args[0] if check.ok.kind == "bit_not" else check.ok
    if failure is check.ok or failure.kind != "less" or failure.args[1].value != 0:
        return None
    return failure.args[0] if failure.args[0].dtype.kind == "f" else None


def _never_negative_variables(program: Program) -> set[Buffer]:
    """Supposes that no variable is negative, until a store to it shows otherwise."""
    declared = (s.buffer for s in ir.walk(program.body) if isinstance(s, ir.Alloc))
    variables = {b for b in declared if b.dtype.kind == "f" and not b.shape and not b.ref}
    readers: dict[Buffer, list[Store]] = defaultdict(list)
    pending: list[Store] = []
    for s in ir.walk(program.body):
        if isinstance(s, Store) and s.buffer in variables:
            pending.append(s)
            for buffer in s.value.buffers:
                readers[buffer].append(s)
        else:
            variables -= {access.buffer for access in s.own_accesses()}
    while pending:
        s = pending.pop()
        if s.buffer in variables and not _never_negative(s.value, variables):
            variables.remove(s.buffer)
            pending += readers[s.buffer]
    return variables


def _never_negative(root: Node, variables: set[Buffer]) -> bool:
    """Whether `root < 0` is always false. It may be NaN."""
    seen, pending = {root}, [root]
    while pending:
        node, needed = pending.pop(), tuple[Node, ...]()
        if node.dtype.kind != "f":
            return False
        if node.kind in ("abs", "sqrt") or (node.kind == "multiply" and len(set(node.args)) == 1):
            continue
        if node.kind in (*_CLOSED, "select"):
            needed = node.args[node.kind == "select" :]
        elif not (node.value >= 0 if node.kind == "constant" else _is_among(node, variables)):
            return False
        pending += set(needed) - seen
        seen.update(needed)
    return True


def _is_among(node: Node, variables: set[Buffer]) -> bool:
    return node.kind == "load" and node.detail[0] in variables
