"""Passes what a kernel would read down columns through square tiles of shared memory."""

from __future__ import annotations

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.gpu.ir import WARP, Barrier, Kernel, when
from numfuse.loops.gpu.nests import Space, arrays_in
from numfuse.loops.ir import Body, Program
from numfuse.loops.nests import at_most, ceil_divide, slope
from numfuse.loops.nodes import Node
from numfuse.loops.rewriting import Replacement, Substitution

_MIN_SIDE = 16  # Of an array that fills enough of its tiles.
_ROWS = 8  # Of a tile, that its block moves at once.
_MAX_TILE_BYTES = 32 * 1024  # For all the tiles of a block.


def _step(load: Node, var: Symbol) -> Index:
    """0 if it has none."""
    step = slope(load.detail[0].offset(load.detail[1]), var)
    return 0 if step is None else step


def _transposed(program: Program, space: Space) -> tuple[int, list[Node]]:
    """The loop along which most of the badly ordered loads are contiguous, and those loads."""
    *outer, last = space.loops
    inner = space.bound - {loop.var for loop in space.loops}
    found = [
        load
        for load in nodes.loads(cost.operands_in(space.body))
        if inner.isdisjoint(load.leaves)
        and not any(dependence.writes_any(program, s, load.buffers) for s in space.body)
        and cost.estimate(_step(load, last.var)) >= _MIN_SIDE
    ]
    along = [
        (k, [load for load in found if _step(load, loop.var) in (1, -1)])
        for k, loop in enumerate(outer)
        if cost.trips(loop) >= _MIN_SIDE
    ]
    return max(along, key=lambda pair: len(pair[1]), default=(0, []))


def tiled(program: Program, space: Space) -> Kernel | None:
    """None if there is nothing to transpose, or the body is more than plain statements."""
    is_plain = all(isinstance(s, ir.Let | ir.Alloc | ir.Store) for s in space.body)
    if (
        not is_plain
        or space.sums
        or arrays_in(space.body)
        or cost.trips(space.loops[-1]) < _MIN_SIDE
    ):
        return None
    across, loads = _transposed(program, space)
    if not loads:
        return None
    # The extra column puts the elements of a column in different banks.
    loads = loads[: _MAX_TILE_BYTES // (WARP * (WARP + 1) * max(n.dtype.itemsize for n in loads))]
    tiles = {load: nodes.temporary(load.dtype, (WARP, WARP + 1)) for load in loads}
    along = len(space.loops) - 1
    counts = [
        ceil_divide(n, WARP) if k in (across, along) else n for k, n in enumerate(space.extents)
    ]
    blocks = algebra.product(counts)
    block, thread = ir.loop_variable(blocks), ir.loop_variable(WARP * _ROWS)
    corner = algebra.unravel(block.expr, counts)

    def at(row: Index, column: Index, body: Body) -> Body:
        index = list(corner)
        index[across], index[along] = corner[across] * WARP + row, corner[along] * WARP + column
        inside = (at_most(index[k] + 1, space.extents[k]) for k in (across, along))
        lets = (ir.Let(s.var, nodes.index(e)) for s, e in zip(space.loops, index, strict=True))
        copy = Substitution(fresh=True).body((*lets, *body))
        return when(nodes.all_of(*inside), copy)

    lane = thread.expr % WARP
    filling: list[ir.Statement] = []
    for first in range(0, WARP, _ROWS):
        line = first + thread.expr // WARP
        filling += at(lane, line, tuple(ir.Store(t, (line, lane), n) for n, t in tiles.items()))
    trip = ir.loop_variable(WARP // _ROWS)
    line = trip.expr * _ROWS + thread.expr // WARP
    staged = Replacement({load: nodes.load(tile, (lane, line)) for load, tile in tiles.items()})
    using = ir.For(trip, WARP // _ROWS, at(line, lane, staged.body(space.body)))
    body = (*filling, Barrier(), using)
    return Kernel(body, block, blocks, thread, WARP * _ROWS, tuple(tiles.values()), space.atomic)
