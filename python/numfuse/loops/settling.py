"""Ends a masked iteration, such as `z[alive] = f(z[alive])`, once an element has settled.

After interchange each element has its own loop over the steps. If a trip on which the mask is false
changes nothing, and the mask does not depend on the step, then no later trip does anything either.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.hlo.ir import BOOL
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, For, Program, Store
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Replacement

_MIN_TRIPS = 8


def stop_when_settled(program: Program, machine: Machine) -> Program:
    return replace(program, body=ir.map_loops(program.body, lambda loop: [_with_exit(loop)]))


def _with_exit(loop: For) -> For:
    stores = [s for s in loop.body if isinstance(s, Store) and not s.index and not s.combiner]
    if loop.independent or not loop.counted or cost.trips(loop) < _MIN_TRIPS:
        return loop
    if len(stores) + sum(isinstance(s, Alloc) for s in loop.body) != len(loop.body):
        return loop
    values: dict[Buffer, Node] = {}  # In terms of what the variables held when the trip began.
    for store in stores:
        known = {nodes.load(variable): value for variable, value in values.items()}
        values[store.buffer] = Replacement(known).node(store.value)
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
