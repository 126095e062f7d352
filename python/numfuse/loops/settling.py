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

_MIN_TRIPS = 8


def stop_when_settled(program: Program, machine: Machine) -> Program:
    return replace(program, body=ir.map_loops(program.body, lambda loop: [_with_exit(loop)]))


def _with_exit(loop: For) -> For:
    stores = [s for s in loop.body if isinstance(s, Store) and not s.index and not s.combiner]
    if loop.independent or not loop.counted or cost.trips(loop) < _MIN_TRIPS:
        return loop
    if len(stores) + sum(isinstance(s, Alloc) for s in loop.body) != len(loop.body):
        return loop
    for mask in (s for s in stores if s.buffer.dtype == BOOL):
        for running in (nodes.TRUE, nodes.FALSE):
            if _settles(loop, stores, mask, running):
                now = nodes.load(mask.buffer)
                proceed = now if running is nodes.TRUE else nodes.primitive("bit_not", BOOL, now)
                return replace(loop, body=(*loop.body, ir.Continue(proceed, optional=True)))
    return loop


def _settles(loop: For, stores: list[Store], mask: Store, running: Node) -> bool:
    """Whether a trip on which `mask` is not `running` leaves every variable as it found it."""
    values: dict[Buffer, Node] = {}
    for store in stores:
        value = _evaluated(store.value, values, {})
        if store is mask:
            if loop.var in value.leaves or not value.buffers <= loop.buffers:
                return False
            value = nodes.FALSE if running is nodes.TRUE else nodes.TRUE
        elif store.buffer is mask.buffer or loop.var in value.leaves:
            return False
        values[store.buffer] = value
    return all(values[buffer] is nodes.load(buffer) for buffer in loop.written)


def _evaluated(node: Node, values: dict[Buffer, Node], done: dict[Node, Node]) -> Node:
    """The node in terms of what the variables held when the trip began."""
    if node.kind == "load":
        return values.get(node.detail[0], node)
    if node.args and node not in done:
        done[node] = nodes.with_args(node, [_evaluated(arg, values, done) for arg in node.args])
    return done.get(node, node)
