"""Chooses which loop of each nest runs in vector lanes, and how many.

Any independent loop can, not only the innermost: the statements inside it, loops included, then
work on all lanes at once, and each lane has its own copy of the buffers that they declare.
"""

from __future__ import annotations

import math
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Atom, Index, Shape
from numfuse.hlo.ir import DType
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Access, Body, For, Program
from numfuse.loops.nests import SHORT_AXIS, slope
from numfuse.loops.nodes import Buffer, Node

# All in simple instructions, of which Zen 3 runs two to three in a cycle.
_ADD_LATENCY = 8  # Before an accumulator can take its next term.
_CHAIN_LATENCY = 20  # Of a typical recurrence, through memory.
_DIVIDE_LATENCY = 35
_NEW_LINE = 6  # For an access that moves to another cache line on each trip.
_HORIZONTAL = 14  # To combine the lanes of an accumulator.
_LOOP_ENTRY = 6
_LIBRARY_CALL = 60  # To call one of NumPy's loops, whatever the length.
# The sizes of a body (estimates): up to which it gets four registers of lanes, the second if a
# recurrence must hide its latency; below which eight share a call of NumPy's loop; and past which
# it gets one.
_SMALL_BODY, _SMALL_RECURRENCE, _CALLING_BODY, _HUGE_BODY = 24, 50, 150, 1000
_MAX_LANES = 64
_CHECKED_PENALTY = 1.4  # For lanes with checks, whose body is compiled twice.
# Registers of lanes that wait for the slowest of them. On Zen 3, one and four were 15% slower.
_DIVERGING_REGISTERS = 2
_TAKEN = 0.25  # The share of trips assumed to pass a test on data.
# Bytes that the lanes' own buffers may take before they crowd the first-level cache.
_PRIVATE_BYTES = 24 * 1024
# Bytes after which addresses share a set of the first-level cache; and the lines of one access
# that leave too few of its eight ways to the others.
_CACHE_WAY, _FEW_RIVALS = 4096, 4
_ENDLESS_TRIPS = 2**30  # A count that takes seconds to reach (estimate).
_SCALAR_ONLY = (ir.Call, ir.Put, ir.Take, ir.Reinterpret)


class Varying:
    """What differs between the lanes of a loop."""

    def __init__(self, loop: For) -> None:
        self.var = loop.var
        self.symbols: set[Atom] = {loop.var}
        self.buffers: set[Buffer] = set()
        for statement in ir.walk(loop.body):
            if isinstance(statement, ir.Alloc):
                self.buffers.add(statement.buffer)
            elif isinstance(statement, ir.Let) and self.node(statement.value):
                self.symbols.add(statement.symbol)

    def node(self, node: Node) -> bool:
        return not (self.symbols.isdisjoint(node.leaves) and self.buffers.isdisjoint(node.buffers))

    def indices(self, indices: Shape) -> bool:
        return not self.symbols.isdisjoint(nodes.leaves_of(indices))


def vectorize(program: Program, machine: Machine) -> Program:
    return replace(program, body=best_schedule(machine, program.body)[1])


def best_schedule(machine: Machine, body: Body, around: For | None = None) -> tuple[float, Body]:
    """The cost of one pass through `body`, and the body with its lanes chosen."""
    total, result = _Estimate(machine).straight(body, around), []
    for statement in body:
        if isinstance(statement, For):
            spent, statement = _best_loop(machine, statement)
            total += spent
        elif statement.bodies():
            arms = [best_schedule(machine, arm, around) for arm in statement.bodies()]
            is_filter = not statement.bodies()[-1] and any(n.buffers for n in statement.operands())
            total += max(spent for spent, _ in arms) * (_TAKEN if is_filter else 1)
            statement = statement.with_bodies([arm for _, arm in arms])
        result.append(statement)
    return total, tuple(result)


def _best_loop(machine: Machine, loop: For) -> tuple[float, For]:
    trips = cost.trips(loop)
    each, body = best_schedule(machine, loop.body, loop)
    each = max(each + 1, _latency(loop))
    best = _LOOP_ENTRY + trips * each, replace(loop, body=body, lanes=1)
    varying = _legal(loop)
    if varying is None:
        return best
    per_register = max(machine.vector_bytes // cost.widest(loop), 1)
    totals = {a for a in loop.accesses if a.combiner and not varying.indices(a.index or ())}
    most = _most_registers(machine, loop, len(totals))
    for lanes in (2**k for k in range(1, _MAX_LANES.bit_length())):
        if lanes > min(most * per_register, trips) or (lanes < per_register and 2 * lanes <= trips):
            continue
        estimate = _Estimate(machine, varying, lanes)
        group = max(estimate.body(loop.body, loop) + 2, _latency(loop))
        group *= 1 + estimate.private_bytes / _PRIVATE_BYTES / 4
        left = trips % lanes if isinstance(loop.extent, int) else lanes / 2
        tail = min(left * each, group * (1 if is_repeatable(loop) else 1.5) + 2 * each)
        if ir.Check in loop.kinds:
            group, tail = group * _CHECKED_PENALTY, left * each
        total = _LOOP_ENTRY + trips // lanes * group + tail + len(totals) * _HORIZONTAL
        if total < best[0]:
            best = total, replace(loop, lanes=lanes, body=_scalar(loop.body))
    return best


def _most_registers(machine: Machine, loop: For, accumulators: int) -> int:
    """How many registers of lanes could work side by side without spilling."""
    inner = [s for s in ir.walk(loop.body) if isinstance(s, For)]
    size = max(cost.straight_cost(machine, s.body) for s in (loop, *inner))
    if accumulators > machine.registers // 3 or size > _HUGE_BODY:
        return 1
    ufuncs = (n for n in nodes.walk(cost.operands_in(loop.body)) if n.kind == "ufunc")
    recurrences = [s for s in inner if not s.independent]
    if size < _CALLING_BODY and not all(cost.inline_cost(machine, n) for n in ufuncs):
        most = 8
    elif size <= (_SMALL_RECURRENCE if recurrences else _SMALL_BODY) and accumulators <= 2:
        most = 4
    else:
        most = 2
    carried = (buffer for s in recurrences for buffer in s.written)
    if machine.registers <= 16 and any(b.dtype.kind == "c" and not b.shape for b in carried):
        most = min(most, 2)  # Four registers for each part would spill.
    return min(most, _DIVERGING_REGISTERS) if any(s.must_stop for s in inner) else most


def _scalar(body: Body) -> Body:
    """The loops inside lanes have neither lanes nor threads of their own."""

    def plain(loop: For) -> list[For]:
        return [replace(loop, lanes=1, threaded=False) if loop.lanes > 1 or loop.threaded else loop]

    return ir.map_loops(body, plain)


def is_repeatable(loop: For, but_for_sums: bool = False) -> bool:
    """Whether running a trip twice is the same as running it once."""
    sums = [access for access in loop.accesses if access.combiner]
    if sums and not (but_for_sums and {a.buffer for a in sums} <= dependence.accumulated(loop)):
        return False
    return loop.written.isdisjoint(access.buffer for access in loop.accesses if not access.writes)


def _latency(loop: For) -> int:
    if not loop.independent:
        found = nodes.walk(cost.operands_in(loop.body))
        return _CHAIN_LATENCY + _DIVIDE_LATENCY * any(n.kind in ("divide", "sqrt") for n in found)
    chained = (a.combiner and a.buffer.dtype.kind in "fc" for a in loop.accesses
               if loop.var not in nodes.leaves_of(a.index or ()))  # fmt: skip
    return _ADD_LATENCY if any(chained) else 0


def can_vectorize(loop: For) -> bool:
    return ir.Check not in loop.kinds and _legal(loop) is not None


def _legal(loop: For) -> Varying | None:
    if not loop.independent or loop.threaded or not loop.kinds.isdisjoint(_SCALAR_ONLY):
        return None
    # Rows of unlike lengths idle most lanes, and a short row of gathers gains nothing from them.
    varying, shared = Varying(loop), dependence.accumulated(loop)
    rows = (s for s in ir.walk((loop,)) if isinstance(s, For) and s.ragged and ir.Let in s.kinds)
    if any(s is loop or varying.indices(s.indices()) for s in rows):
        return None
    for access in loop.accesses:
        moves = varying.indices(access.index or ())
        scatters = access.combiner and not any(s.bodies() for s in loop.body)
        if access.writes and moves == (access.buffer in shared) and not (moves and scatters):
            return None
        # Updating places that the data chooses takes a gather and a scatter for each element.
        chosen = nodes.leaves_of(access.index or ()) & varying.symbols - {loop.var}
        if chosen and access.writes and access._replace(writes=False) in loop.accesses:
            return None
    if any(varying.indices(buffer.shape) for buffer in varying.buffers):
        return None
    return varying if ir.Check not in loop.kinds or _can_start_over(loop) else None


def _can_start_over(loop: For) -> bool:
    """Whether lanes of which one fails a check can run again one by one, to find the first."""
    totals = [a.buffer for a in loop.accesses if a.combiner]  # Leaving the lanes loses these.
    if any(buffer.ref for buffer in totals) or (totals and endless_before_errors(loop)):
        return False
    early = {buffer for s in _through_checks(loop) for buffer in s.written} & loop.buffers
    return not any(a.buffer in early and (a.buffer.ref or not a.writes) for a in loop.accesses)


def _through_checks(loop: For) -> Body:
    last = max(k for k, s in enumerate(loop.body) if ir.Check in s.kinds)
    return loop.body[: last + 1]


def endless_before_errors(loop: For) -> set[For]:
    """The inner loops in which a lane could keep an earlier one from its error for ever."""
    inner = ir.walk(_through_checks(loop) if ir.may_raise(loop.body) else ())
    return {s for s in inner if isinstance(s, For) and _is_endless(s)}


def _is_endless(loop: For) -> bool:
    """Whether only a condition can end the loop in good time."""
    if loop.extent is None:
        return True
    return loop.must_stop and algebra.interval(loop.extent)[0] > _ENDLESS_TRIPS


class _Estimate:
    """The cost of statements for one group of lanes."""

    def __init__(self, machine: Machine, varying: Varying | None = None, lanes: int = 1) -> None:
        self.machine, self.varying, self.lanes = machine, varying, lanes
        self.private_bytes = 0

    def body(self, body: Body, around: For) -> float:
        assert self.varying
        total = self.straight(body, around)
        for s in body:
            if isinstance(s, For):
                each = max(self.body(s.body, s) + 1, _latency(s))
                diverges = s.must_stop or self.varying.indices(s.indices())
                total += _LOOP_ENTRY + cost.trips(s) * each * (2 if diverges else 1)
            elif isinstance(s, ir.Alloc):
                self.private_bytes += (
                    cost.estimate(s.buffer.size)
                    * s.buffer.dtype.itemsize
                    * self.lanes
                    * bool(s.buffer.shape)
                )
            elif s.bodies():
                arms = [self.body(arm, around) for arm in s.bodies()]
                masked = any(map(self.varying.node, s.operands()))
                total += 2 * sum(arms) + 4 if masked else max(arms)
        return total

    def straight(self, body: Body, around: For | None) -> float:
        total = 0.0
        counted = {s.value for s in body if isinstance(s, ir.Store) and cost.counts_booleans(s)}
        for node in nodes.walk(cost.operands_in(body)):
            if node in counted:
                continue
            if (
                around
                and around.bound.isdisjoint(node.leaves)
                and around.written.isdisjoint(node.buffers)
            ):
                if all(buffer in around.buffers for buffer in node.buffers):
                    continue  # Computed before the loop.
            if node.kind == "load":
                total += self._access(node.detail[0], node.detail[1], around)
            else:
                total += self._node(node)
        for s in body:
            if isinstance(s, ir.Store):
                total += self._store(s, around)
        return total

    def _registers(self, itemsize: int) -> int:
        return math.ceil(self.lanes * itemsize / self.machine.vector_bytes)

    def _node(self, node: Node) -> float:
        each = cost.node_cost(self.machine, node)
        lanes = self.lanes if self.varying and self.varying.node(node) else 1
        if node.kind == "ufunc" and not cost.inline_cost(self.machine, node):
            return _LIBRARY_CALL + lanes * each
        if lanes == 1:
            return each
        if node.kind in ("quotient", "remainder") and node.args[1].kind != "constant":
            return 2 * lanes * each
        kinds = {
            n.dtype.kind + str(n.dtype.itemsize) for n in (node, *node.args) if n.kind != "index"
        }
        if self.machine.vector_bytes < 64 and not kinds.isdisjoint(("i8", "u8")):
            # Only AVX-512 has these for 64-bit lanes.
            if node.kind == "multiply_overflows":
                return 12 * lanes  # Each lane is taken out, multiplied, tested and put back.
            if node.kind == "convert" and "f" in "".join(kinds):
                each *= 5
            each *= {"multiply": 7, "minimum": 2, "maximum": 2}.get(node.kind, 1)
        if node.kind.endswith("_overflows"):
            each *= 4
        return each * self._registers(max(map(cost.part_bytes, (node, *node.args))))

    def _store(self, store: ir.Store, around: For | None) -> float:
        spent = self._access(store.buffer, store.index, around)
        if not store.combiner:
            return spent
        stays = around and around.bound.isdisjoint(nodes.leaves_of(store.index))
        if stays:
            return (
                2 if cost.counts_booleans(store) else self._registers(store.buffer.dtype.itemsize)
            )
        if self.varying and self.varying.symbols & nodes.leaves_of(store.index) - {
            self.varying.var
        }:
            return 4 * self.lanes
        uniform = self.varying and not self.varying.node(nodes.load(store.buffer, store.index))
        return 2 * spent + (_HORIZONTAL if uniform else 1)

    def _access(self, buffer: Buffer, index: Shape, around: For | None) -> float:
        if not index:
            return 0
        offset, size = buffer.offset(index), buffer.dtype.itemsize
        spent: float = 1
        if self.varying and buffer in self.varying.buffers:
            return 3 * self.lanes if self.varying.indices(index) else self._registers(size)
        if self.varying and self.varying.indices(index):
            shuffles = 3 if buffer.dtype.kind == "c" else 1  # To separate real and imaginary parts.
            others = algebra.leaves(offset) & self.varying.symbols - {self.varying.var}
            step = None if others else slope(offset, self.varying.var)
            if step in (1, -1):
                spent = self._registers(size) * (shuffles + (step == -1))
            elif isinstance(step, int) and abs(step) <= 4 and size <= 4:
                spent = min(2 * abs(step) * self._registers(size), 1.5 * self.lanes)
            else:
                spent = self.lanes * (2.5 if step is None else 1.5) * shuffles
                if around and around.var is self.varying.var and is_far(step, size):
                    return self.lanes * _NEW_LINE
                if around and cost.trips(around) > SHORT_AXIS:
                    spent /= neighbours_at_once(Access(buffer, index, False), self.varying, around)
                if isinstance(step, int) and is_far(step, size):
                    # Rows a power of two apart compete for a few sets of the cache.
                    rivals = self.lanes * math.gcd(step * size, _CACHE_WAY) // _CACHE_WAY
                    spent += self.lanes * _NEW_LINE * min(rivals // _FEW_RIVALS, 1)
            if around and around.var is self.varying.var:
                return spent
        if around and is_far(slope(offset, around.var), size):
            lines = 1 + (self.lanes - 1) * size / cost.CACHE_LINE if spent <= self.lanes / 2 else 1
            return max(spent, lines * _NEW_LINE)
        return spent


def elements_in_block(dtype: DType) -> int:
    """How many fill the 16 bytes that a lane can move at once, if that is worth their sorting."""
    return 16 // dtype.itemsize if dtype.kind in "fiu" and dtype.itemsize >= 4 else 1


def neighbours_at_once(access: Access, varying: Varying, loop: For) -> int:
    """How many trips' elements a lane could move together, if it walks a row of its own."""
    buffer, offset = access.buffer, access.buffer.offset(access.index or ())
    count = elements_in_block(buffer.dtype)
    if count == 1 or buffer in varying.buffers or access.combiner:
        return 1
    if algebra.leaves(offset) & varying.symbols != {varying.var}:
        return 1
    across, along = (algebra.split_linear(offset, var) for var in (varying.var, loop.var))
    is_walk = across and along and along[0] in (1, -1) and cost.estimate(across[0]) >= count
    return count if is_walk else 1


def is_far(step: Index | None, itemsize: int) -> bool:
    return step is not None and cost.estimate(step) * itemsize >= 4 * cost.CACHE_LINE
