"""Rough costs, for choices that affect speed alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import DType
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.ir import Body, For, Statement
from numfuse.loops.nodes import Node

# The value assumed for a size that is known only at run time.
TYPICAL_SIZE = 500
CACHE_LINE = 64  # Bytes.
# The trips assumed for a loop that ends on a condition.
TYPICAL_TRIPS = 20
# The trips assumed for a row of a sparse matrix.
SEGMENT_TRIPS = 7
# Terms that are added in sequence before pairwise summation takes over; NumPy's number too.
SUM_BLOCK = 16
# In simple instructions: reciprocal throughputs on Zen 3, relative to an addition.
_PRIMITIVE_COSTS = {"divide": 8, "sqrt": 12, "quotient": 12, "remainder": 12, "constant": 0}
# Likewise, for one element in one of NumPy's loops that calls the C library.
LIBRARY_COST = 60


@dataclass(frozen=True)
class Machine:
    """What the scheduler needs to know about the target."""

    vector_bytes: int
    registers: int
    # The instructions in a ufunc's inline vector code, given operand then result dtypes.
    inline_cost: Callable[[np.ufunc, tuple[DType, ...]], int | None]
    # Whether NumPy's loop for a ufunc may run on a worker thread.
    is_thread_safe: Callable[[np.ufunc], bool]
    # The instructions in a loop from which threads pay.
    parallel_work: int
    threads: int
    cache_bytes: int  # The largest cache that a core has to itself.
    cores: int  # Of the hardware: unlike `threads`, this may decide the order of a sum.


def estimate(e: Index | None) -> int:
    """A plausible value for `e`."""
    if e is None:
        return TYPICAL_TRIPS
    if isinstance(e, int):
        return abs(e)

    def guess(atom: algebra.Atom) -> Index | None:
        if not isinstance(atom, algebra.Symbol):
            return None
        low, high = algebra.interval(atom.expr)
        if high - low < 2**31:
            return (low + high + 1) // 2
        if isinstance(atom.high, algebra.Expr) and low >= 0:  # A position along some axis.
            return (low + estimate(atom.high) + 1) // 2
        return max(low, TYPICAL_SIZE)

    value = algebra.rewrite(e, guess)
    return abs(value) if isinstance(value, int) else TYPICAL_SIZE


def trips(loop: For) -> int:
    """A plausible trip count."""
    if loop.ragged:
        return min(SEGMENT_TRIPS, estimate(loop.extent))
    return estimate(loop.extent) if loop.counted else min(estimate(loop.extent), TYPICAL_TRIPS)


def inline_cost(machine: Machine, node: Node) -> int | None:
    function, results, *_ = node.detail
    return machine.inline_cost(function, (*(arg.dtype for arg in node.args), *results))


def node_cost(machine: Machine, node: Node) -> int:
    """The instructions that one node takes, on one register of lanes."""
    if node.kind == "ufunc":
        return inline_cost(machine, node) or LIBRARY_COST
    cost = _PRIMITIVE_COSTS.get(node.kind, 1)
    return cost * (4 if node.kind == "multiply" else 2) if node.dtype.kind == "c" else cost


def operands_in(body: Iterable[Statement]) -> list[Node]:
    return [node for statement in body for node in statement.operands()]


def is_thread_safe(machine: Machine, body: Body) -> bool:
    """Whether all its ufuncs may run on worker threads."""
    ufuncs = (node for node in nodes.walk(operands_in(ir.walk(body))) if node.kind == "ufunc")
    return all(inline_cost(machine, n) or machine.is_thread_safe(n.detail[0]) for n in ufuncs)


def straight_cost(machine: Machine, body: Body) -> int:
    """The instructions in a body, leaving out the bodies nested in it."""
    stores = sum(isinstance(statement, ir.Store) for statement in body)
    return stores + sum(node_cost(machine, node) for node in nodes.walk(operands_in(body)))


def code_size(machine: Machine, body: Body) -> int:
    inner = (code_size(machine, b) for statement in body for b in statement.bodies())
    return straight_cost(machine, body) + sum(inner)


def work(machine: Machine, statement: Statement) -> Index:
    """The instructions that a statement runs, in terms of symbols that are defined before it."""
    total: Index = 1
    if isinstance(statement, ir.Call):
        elements = sum(algebra.product(view.shape) for view in statement.views)
        total = 100 + (elements * 8 if statement.work is None else statement.work)
    for body in statement.bodies():
        total = (
            total
            + straight_cost(machine, body)
            + sum(work(machine, s) for s in body if s.bodies() or isinstance(s, ir.Call))
        )
    if not statement.bound.isdisjoint(algebra.leaves(total)):
        highest = dependence.extreme(total, statement.bound, True)
        bounded = highest is not None and estimate(highest) <= 16 * estimate(total)
        # A bound may name a symbol that nothing defines any more.
        is_known = highest is not None and algebra.leaves(highest) <= statement.leaves
        total = highest if highest is not None and bounded and is_known else estimate(total)
    if not isinstance(statement, For):
        return total
    extent = (
        statement.extent if statement.counted and statement.extent is not None else trips(statement)
    )
    if statement.lanes == 1:
        return total * extent
    per_register = min(statement.lanes, machine.vector_bytes // widest(statement))
    return total * algebra.floor_divide(extent + per_register - 1, per_register)


def counts_booleans(s: Statement) -> bool:
    """Whether it adds up true values, which takes one instruction for a whole vector of them."""
    if not (isinstance(s, ir.Store) and s.combiner == "add" and s.value.kind == "convert"):
        return False
    return s.value.args[0].dtype.kind == "b" and s.value.dtype.kind in "iu"


def part_bytes(node: Node) -> int:
    return node.dtype.itemsize // (2 if node.dtype.kind == "c" else 1)


def widest(loop: For) -> int:
    """The bytes in the widest kind of element that the loop mostly computes with."""
    found = nodes.walk(
        node.args[0] if counts_booleans(s) else node
        for s in ir.walk(loop.body)
        for node in s.operands()
    )
    sizes = sorted(
        part_bytes(node)
        for node in found
        if node.leaves and node.kind != "index" and (node.dtype.kind != "b" or node.kind == "load")
    )
    stored = (s.buffer.dtype.itemsize for s in ir.walk(loop.body) if isinstance(s, ir.Store))
    return sizes[2 * len(sizes) // 3] if sizes else min(8, max(stored, default=8))
