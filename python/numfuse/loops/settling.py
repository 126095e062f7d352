"""Ends a masked iteration, such as `z[alive] = f(z[alive])`, once an element has settled.

After interchange each element has its own loop over the steps. If a trip on which the mask is false
changes nothing, and the mask does not depend on the step, then no later trip does anything either.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo.algebra import Symbol
from numfuse.hlo.ir import BOOL
from numfuse.hlo.primitives import ANY_FLAG
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, For, Program, Store
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Replacement, Substitution

_MIN_TRIPS = 8  # From which a test on each trip can save more than it costs. An estimate.


def stop_when_settled(program: Program, machine: Machine) -> Program:
    may_overrun = any(isinstance(s, ir.Call) and s.routine is ANY_FLAG for s in program.body)

    def visit(loop: For) -> list[For]:
        return [_overrunning(loop) if may_overrun and loop.must_stop else _with_exit(loop)]

    return replace(program, body=ir.map_loops(program.body, visit))


def _final_values(body: ir.Body) -> dict[Buffer, Node]:
    """In terms of what the variables held when the trip began. Nothing if it does other things."""
    stores = [s for s in body if isinstance(s, Store) and not s.index]
    values: dict[Buffer, Node] = {}
    if len(stores) + sum(isinstance(s, Alloc) for s in body) == len(body):
        for store in stores:
            new, old = store.value, nodes.load(store.buffer)
            new = nodes.primitive(store.combiner, old.dtype, old, new) if store.combiner else new
            values[store.buffer] = _after(values, new)
    return values


def _after(values: dict[Buffer, Node], node: Node) -> Node:
    return Replacement({nodes.load(variable): new for variable, new in values.items()}).node(node)


def _overrunning(loop: For) -> For:
    """Lets lanes run past their exit without a mask, if they then change nothing but flags."""
    *body, last = loop.body
    assert isinstance(last, ir.Continue)
    values = _final_values(tuple(body))
    proceed = _after(values, last.condition)
    falsehood, known = proceed.args if proceed.kind == "bit_not" else (), {proceed: nodes.FALSE}
    idle = Replacement(known | dict.fromkeys(falsehood, nodes.TRUE)).node
    later = Substitution({loop.var: Symbol(None, loop.var.low, loop.var.high).expr}).node

    def on_next_trip(node: Node) -> Node:
        return idle(idle(_after(values, later(node))))  # Folding can give the test again.

    kept = (on_next_trip(new) is idle(new) for x, new in values.items() if x in loop.written)
    if values and on_next_trip(proceed) is nodes.FALSE and all(kept):
        return replace(loop, body=(*body, replace(last, optional=True)))
    return loop


def _with_exit(loop: For) -> For:
    if loop.independent or not loop.counted or cost.trips(loop) < _MIN_TRIPS:
        return loop
    values = _final_values(loop.body)
    results = [(variable, values[variable]) for variable in values if variable in loop.written]
    for mask in dict.fromkeys(value.args[0] for _, value in results if value.kind == "select"):
        for idle in (nodes.FALSE, nodes.TRUE) if loop.var not in mask.leaves else ():
            if all(Replacement({mask: idle}).node(new) is nodes.load(old) for old, new in results):
                return _leaving_when(loop, mask, idle, values)
    return loop


def _leaving_when(loop: For, mask: Node, idle: Node, values: dict[Buffer, Node]) -> For:
    variable = next((b for b in values if values[b] is mask and b not in loop.written), None)
    body = loop.body
    if variable is None:
        variable = nodes.temporary(BOOL)
        body = (Alloc(variable), Store(variable, (), mask), *body)
    busy = nodes.load(variable)
    proceed = busy if idle is nodes.FALSE else nodes.primitive("bit_not", BOOL, busy)
    return replace(loop, body=(*body, ir.Continue(proceed, optional=True)))
