"""Takes out of a sequential loop the costly work that does not depend on earlier trips.

`total += f(x[i])` must add in order, and `y[i] = a * y[i - 1] + g(t[i])` must run in order, but `f`
and `g` can be computed a block ahead, in vector lanes. So can what a row of a table takes from the
row above.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops import cost, dependence, ir, lanes, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nests import ceil_divide
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Replacement, at_trip, can_copy

_BLOCK = 256  # Trips at a time: their values stay in the first-level cache.
_MIN_TRIPS = 16  # From which a second loop pays. An estimate.
# Instructions in an expression that repay storing and loading it.
_MIN_COST = 12
_MAX_VALUES = 8  # Expressions of a trip that are computed ahead, the costliest first.


def compute_ahead(program: Program, machine: Machine) -> Program:
    def visit(body: Body) -> Body:
        result: list[Statement] = []
        for s in body:
            # What is inside an independent loop is left for that loop's lanes.
            if For in s.kinds and not (isinstance(s, For) and lanes.can_vectorize(s)):
                s = ir.map_bodies(s, visit)
            result.append(_split(program, machine, s) if isinstance(s, For) else s)
        return tuple(result)

    return replace(program, body=visit(program.body))


def _split(program: Program, machine: Machine, loop: For) -> For:
    if loop.independent or not loop.counted or cost.trips(loop) < _MIN_TRIPS or loop.ragged:
        return loop
    if not can_copy(loop) or ir.Errstate in loop.kinds:
        return loop
    local = {s.buffer for s in ir.walk(loop.body) if isinstance(s, Alloc)}
    inner = loop.bound - {loop.var}

    def is_ahead(node: Node) -> bool:
        """Whether the node has the same value before the block as on its own trip."""
        if not (inner.isdisjoint(node.leaves) and local.isdisjoint(node.buffers)):
            return False
        if ir.Check in loop.kinds and not all(map(is_harmless, nodes.walk([node]))):
            return False
        if not dependence.writes_any(program, loop, node.buffers):
            return True
        return all(map(is_steady, nodes.loads([node])))

    @functools.cache
    def is_harmless(node: Node) -> bool:
        """Whether it may be computed for trips that a failed check would have prevented."""
        if node.kind == "load":
            return bool(node.detail[0].surely_has(node.detail[1]))
        if node.kind == "ufunc" and not cost.inline_cost(machine, node):
            return False
        is_silent = nodes.is_quiet(node) or not nodes.may_signal(node)
        return is_silent and node.kind not in ("quotient", "remainder")

    @functools.cache
    def is_steady(load: Node) -> bool:
        buffer, index = load.detail
        pairs = dependence.clashes(program, [ir.Access(buffer, index, False)], loop.accesses)
        return all(dependence.disjoint(a, b, loop.bound) for a, b in pairs)

    body = _Regrouping(is_ahead).body(_with_values_inlined(loop, local, is_ahead))
    always = [root for s in body for root in s.operands()[:1]]
    found = [n for n in nodes.walk(always, is_ahead) if is_ahead(n) and loop.var in n.leaves]
    costs = {
        n: sum(cost.node_cost(machine, part) for part in nodes.walk([n]) if loop.var in part.leaves)
        for n in found
    }
    chosen = sorted((n for n in found if costs[n] >= _MIN_COST), key=lambda n: -costs[n])[
        :_MAX_VALUES
    ]
    places = _places(body, always, chosen, lambda n: is_ahead(n) and loop.var in n.leaves)
    places = places if cost.trips(loop) >= _BLOCK else []
    if not (chosen := chosen + places):
        return loop
    assert loop.extent is not None
    block = ir.loop_variable(ceil_divide(loop.extent, _BLOCK))
    first = block.expr * _BLOCK
    count = algebra.minimum(loop.extent - first, _BLOCK)
    strips = {node: nodes.temporary(node.dtype, (_BLOCK,)) for node in chosen}
    at = (loop.var.expr - first,)
    making = [Store(strip, at, node, location=loop.location) for node, strip in strips.items()]
    using = Replacement({node: nodes.load(strip, at) for node, strip in strips.items()}).body(body)
    parts = []
    for statements, independent in ((tuple(making), True), (using, False)):
        var = ir.loop_variable(count)
        trip = at_trip(replace(loop, body=statements), first + var.expr, fresh=True)
        parts.append(replace(loop, var=var, extent=count, body=trip, independent=independent))
    vector, scalar = (
        lanes.best_schedule(machine, (replace(parts[0], independent=i),))[0] for i in (True, False)
    )
    if not places and vector + 2 * cost.trips(parts[0]) * len(chosen) > 0.8 * scalar:
        return loop
    return For(
        block,
        ceil_divide(loop.extent, _BLOCK),
        (*map(Alloc, strips.values()), *parts),
        location=loop.location,
    )


def _places(
    body: Body, always: list[Node], chosen: list[Node], is_ahead: Callable[[Node], bool]
) -> list[Node]:
    """The floats that are rounded to choose an element to update, as in a histogram.

    Some processors start no load until they know the addresses of all earlier stores.
    """
    statements = list(ir.walk(body))
    named = {s.symbol for s in statements if isinstance(s, ir.Let)}
    stores = (s for s in statements if isinstance(s, Store))
    if all(named.isdisjoint(nodes.leaves_of(s.index)) for s in stores):
        return []
    left = set(nodes.walk(cost.operands_in(statements), chosen.__contains__)) - set(chosen)
    casts = (n for n in nodes.walk(always) if n in left and n.kind == "convert" and n.buffers)
    return [n for n in casts if n.args[0].dtype.kind + n.dtype.kind == "fi" and is_ahead(n)]


class _Regrouping(Replacement):
    """Gathers what is ahead among the terms of an integer maximum or minimum."""

    def __init__(self, is_ahead: Callable[[Node], bool]) -> None:
        super().__init__({})
        self._is_ahead = is_ahead

    def rebuild(self, node: Node) -> Node:
        node = super().rebuild(node)
        if node.kind not in ("maximum", "minimum") or node.dtype.kind not in "iu":
            return node
        terms = [x for arg in node.args for x in (arg.args if arg.kind == node.kind else (arg,))]
        terms.sort(key=self._is_ahead, reverse=True)
        return functools.reduce(functools.partial(nodes.primitive, node.kind, node.dtype), terms)


def _with_values_inlined(loop: For, local: set[Buffer], is_ahead: Callable[[Node], bool]) -> Body:
    """The body with the trip's own variables replaced by their values, where those are ahead."""
    stores = [s for s in ir.walk(loop.body) if isinstance(s, Store) and s.buffer in local]
    top = set(loop.body)
    blocked = {
        s.buffer for s in stores if s not in top or not all(isinstance(i, int) for i in s.index)
    }
    blocked |= {
        a.buffer
        for s in loop.body
        for a in s.accesses
        if a.index is None or nodes.leaves_of(a.index)
    }
    known: dict[Node, Node] = {}
    result: list[Statement] = []
    folded: dict[Any, Index] = {}  # The symbols whose `Let` has turned out to be a constant.
    for s in loop.body:
        replacement = Replacement(known)
        for symbol, constant in folded.items():
            replacement.bind(symbol, constant)
        is_plain = s.buffers.isdisjoint(local) and s.leaves.isdisjoint(folded)
        replaced, folded = (s,) if is_plain else replacement.statement(s), replacement.atoms
        for new in replaced:
            if isinstance(new, Store) and new.buffer in local and new.buffer not in blocked:
                element = nodes.load(new.buffer, new.index)
                old, value = known.pop(element, None), new.value
                if new.combiner and old:
                    value = nodes.primitive(new.combiner, value.dtype, old, value)
                if is_ahead(value) and (old or not new.combiner):
                    known[element] = value
                    continue
                if old:
                    result.append(Store(new.buffer, new.index, old))
            result.append(new)
    return tuple(result)
