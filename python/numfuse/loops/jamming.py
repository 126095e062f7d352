"""Register tiling: runs a few trips of an outer loop side by side through the loops inside it.

What the trips share, such as `x` in `A @ x` or the running sum in `x @ A`, is then loaded once for
all of them, and their additions no longer wait for each other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.loops import cost, dependence, ir
from numfuse.loops.cost import Machine
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Body, For, Program, Statement
from numfuse.loops.nests import slope
from numfuse.loops.rewriting import at_trip, in_groups
from numfuse.loops.sums import is_sum_of_products

# Instructions in an innermost body beyond which it has enough work of its own to overlap.
_HEAVY_BODY = 30
_MAX_CODE = 150
# Instructions in a loop below which the extra code costs more to compile than it saves.
_MIN_WORK, _MIN_WORK_TWICE = 4000, 4_000_000
# Additions in a row from which their latency limits a loop, and how many Zen 3 overlaps.
_LONG_CHAIN, _ADDS_IN_FLIGHT = 8, 8
# Instructions that a loop may grow to by having more lanes.
_MAX_WIDE_CODE = 1500
# The most rows, columns and terms of a small product, and the fewest columns that fill a vector.
_SMALL_SIDE, _NARROWEST_ROW = 8, 4
# Instructions in all rows of small products, before their terms are unrolled.
_MAX_SMALL_CODE = 300


def jam(program: Program, machine: Machine) -> Program:
    """Expects lanes to be chosen, and chooses them again for the loops that it changes."""

    def widen(loop: For) -> list[For]:
        return [_widened(machine, loop) if loop.lanes > 1 else loop]

    def visit(body: Body, width: int) -> tuple[Body, bool]:
        result: list[Statement] = []
        found = False
        for s in body:
            if For in s.kinds:
                inner_width = max(width, s.lanes) if isinstance(s, For) else width
                arms = [visit(arm, inner_width) for arm in s.bodies()]
                inside = any(jammed for _, jammed in arms)
                s, found = s.with_bodies([arm for arm, _ in arms]), found or inside
                if not inside and isinstance(s, For) and (copies := _copies(machine, s, width)):
                    result += _jammed(machine, s, copies)
                    # A long sum whose running totals are in memory gains from a second tile.
                    found |= not dependence.accumulated(s)
                    continue
            result.append(s)
        return tuple(result), found

    return replace(program, body=ir.map_loops(visit(program.body, 1)[0], widen))


def _widened(machine: Machine, loop: For) -> For:
    """More lanes for a loop whose trips each add many terms in turn, as over a window."""
    innermost = _hottest(machine, (loop,))
    stores = (s for s in innermost.body if isinstance(s, ir.Store))
    own = (s for s in stores if s.buffer not in loop.buffers)
    chains = Counter((s.buffer, s.index) for s in own if s.combiner or s.buffer in s.value.buffers)
    if not chains or min(chains.values()) < _LONG_CHAIN or dependence.accumulated(loop):
        return loop
    lanes, size = loop.lanes, cost.code_size(machine, loop.body)
    while 8 * lanes <= cost.trips(loop):
        registers = 2 * lanes * cost.widest(loop) // machine.vector_bytes
        if registers * len(chains) > _ADDS_IN_FLIGHT or registers * size > _MAX_WIDE_CODE:
            break
        lanes *= 2
    return replace(loop, lanes=lanes)


def jam_small_products(program: Program, machine: Machine) -> Program:
    """Runs all rows of small matrix products side by side, which leaves the lanes to the columns.

    The right operand is then loaded once, as whole vectors, and nothing is gathered.
    """

    def visit(loop: For) -> Body:
        if not _is_small_product(machine, loop):
            return (loop,)
        assert isinstance(loop.extent, int)
        return _interleaved([at_trip(loop, k, fresh=True) for k in range(loop.extent)])

    return replace(program, body=ir.map_loops(program.body, visit))


def _is_small_product(machine: Machine, rows: For) -> bool:
    columns = [s for s in rows.body if isinstance(s, For)]
    if not (isinstance(rows.extent, int) and 1 < rows.extent <= _SMALL_SIDE and columns):
        return False
    loops = [s for s in ir.walk((rows,)) if isinstance(s, For)]
    if not all(s.independent and isinstance(s.extent, int) for s in loops) or not is_movable(rows):
        return False
    if any(cost.trips(s) > _SMALL_SIDE for s in loops) or dependence.accumulated(rows):
        return False
    if rows.extent * cost.code_size(machine, rows.body) > _MAX_SMALL_CODE:
        return False

    def multiplies(loop: For) -> bool:
        shared = [a for a in loop.moving if a.buffer in rows.buffers and a not in rows.moving]
        if not all(slope(a.buffer.offset(a.index or ()), loop.var) == 1 for a in shared):
            return False
        has_sums = any(map(is_sum_of_products, ir.walk(loop.body)))
        return bool(shared) and has_sums and not dependence.accumulated(loop)

    return any(multiplies(s) and cost.trips(s) >= _NARROWEST_ROW for s in columns)


def _hottest(machine: Machine, body: Body) -> For:
    innermost = (s for s in ir.walk(body) if isinstance(s, For) and not s.has_loops)

    def heat(loop: For) -> int:
        """A sum counts double, so that it is chosen before an update of the same length."""
        has_sum = any(a.combiner for a in loop.accesses)
        return cost.estimate(cost.work(machine, loop)) * (1 + has_sum)

    return max(innermost, key=heat)


def _copies(machine: Machine, loop: For, width: int) -> int:
    """How many trips to run together, or 0. `width` is the lanes of an enclosing loop."""
    if not loop.independent or loop.lanes > 1 or loop.threaded or not is_movable(loop):
        return 0
    inner = [s for s in ir.walk(loop.body) if isinstance(s, For)]
    if not inner or cost.code_size(machine, loop.body) > _MAX_CODE:
        return 0
    hottest = _hottest(machine, loop.body)
    around = [s for s in inner if hottest is s or hottest in ir.walk(s.body)]
    if cost.straight_cost(machine, hottest.body) > _HEAVY_BODY or not all(
        s.counted for s in around
    ):
        return 0
    writes = [a for a in hottest.accesses if a.writes]
    sums = sum(a not in hottest.moving for a in writes)
    if not (sums or any(a.combiner for a in writes)):
        return 0
    is_tiled = sum(isinstance(s, ir.Store) for s in hottest.body) >= 4 * len(writes)
    if cost.estimate(cost.work(machine, loop)) < (_MIN_WORK_TWICE if is_tiled else _MIN_WORK):
        return 0
    pair = _hottest(
        machine, _interleaved([at_trip(loop, loop.var.expr + k, fresh=True) for k in range(2)])
    )
    is_merged = len(pair.body) > len(hottest.body)
    if not is_merged or len(pair.moving) >= 2 * len(hottest.moving):
        return 0
    if not sums:
        return min(4, cost.trips(loop) // 2 * 2)
    # Lanes inside the loop are chosen again, and two registers of them are enough.
    registers = max(width * cost.widest(hottest) // machine.vector_bytes, 1) if width > 1 else 2
    if hottest.lanes == 1 and width == 1:
        registers = max(
            max(s.lanes for s in around) * cost.widest(hottest) // machine.vector_bytes, 1
        )
    room = 3 * machine.registers // 4 // (sums * registers)
    copies = min(room, 4 if hottest.lanes > 1 else 6, cost.trips(loop))
    if (
        isinstance(loop.extent, int)
        and copies > 2
        and loop.extent % copies
        and loop.extent < 10 * copies
    ):
        copies = max((n for n in range(2, copies) if loop.extent % n == 0), default=copies)
    return copies if copies > 1 else 0


def _jammed(machine: Machine, loop: For, copies: int) -> Body:
    def merge(trips: list[Body]) -> Body:
        return tuple(_narrowed(machine, s) for s in _interleaved(trips))

    return in_groups(loop, copies, merge)


def _narrowed(machine: Machine, s: Statement) -> Statement:
    """With several rows at work, an innermost loop needs only two registers of lanes."""

    def narrow(loop: For) -> list[For]:
        if loop.lanes == 1 or loop.has_loops:
            return [loop]
        return [replace(loop, lanes=min(loop.lanes, 2 * machine.vector_bytes // cost.widest(loop)))]

    return ir.map_loops((s,), narrow)[0]


def _interleaved(bodies: Sequence[Body]) -> Body:
    """Copies of one body that do not depend on each other, with their like loops merged."""
    if len({tuple(map(type, body)) for body in bodies}) > 1:
        return tuple(s for body in bodies for s in body)
    result: list[Statement] = []
    for group in zip(*bodies, strict=True):
        loops = [s for s in group if isinstance(s, For) and s.counted]
        result += (len(loops) == len(group) and _merged(loops)) or group
    return tuple(result)


def _merged(loops: Sequence[For]) -> Body:
    """One loop for the trips that all have. In a triangle, each has a few more of its own."""
    extents = [s.extent for s in loops if s.extent is not None]
    longer = [e - extents[0] for e in extents]
    if not all(isinstance(n, int) for n in longer):
        return ()
    shortest = loops[min(range(len(loops)), key=lambda k: algebra.interval(longer[k]))]
    assert shortest.extent is not None
    common, var = algebra.maximum(shortest.extent, 0), shortest.var.expr
    candidates = []
    for at_end in (False, True) if len(set(longer)) > 1 else (False,):
        shifts = [(e - shortest.extent) * at_end for e in extents]
        bodies = [at_trip(s, var + shift) for s, shift in zip(loops, shifts, strict=True)]
        merged, rest = replace(shortest, body=_interleaved(bodies)), []
        for s, extent in zip(loops, extents, strict=True):
            if extent != shortest.extent:
                own = ir.loop_variable(extent - common)
                body = at_trip(s, own.expr + common * (not at_end), fresh=True)
                rest.append(replace(s, var=own, extent=extent - common, body=body, lanes=1))
        candidates.append((len(merged.accesses), (*rest, merged) if at_end else (merged, *rest)))
    return min(candidates, key=lambda candidate: candidate[0])[1]
