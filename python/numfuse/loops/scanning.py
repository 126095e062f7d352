"""Tests the mask of a scalar loop a word at a time, and then visits only the set bits.

A branch on a mask is mispredicted for every few elements; this way it is once for each word.
"""

from __future__ import annotations

from dataclasses import replace

from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, For, Program

_SCAN_LANES = 32  # Trips in a word; twice as many if the mask is made from bytes.
_MAX_NODES = 12  # In a condition, whose code is repeated for each register of lanes.


def scan_masks(program: Program, machine: Machine) -> Program:
    def attempt(loop: For, around: tuple[For, ...]) -> Body:
        if not (width := _width(program, loop)):
            return ()
        return (replace(loop, scan=width, body=ir.map_outside_lanes(loop.body, attempt)),)

    return replace(program, body=ir.map_outside_lanes(program.body, attempt))


def _width(program: Program, loop: For) -> int:
    branch = loop.body[0] if len(loop.body) == 1 else None
    if not isinstance(branch, ir.If) or branch.otherwise or cost.trips(loop) < 2 * _SCAN_LANES:
        return 0
    found = list(nodes.walk([branch.condition]))
    reads = [n.detail for n in found if n.kind == "load" and loop.var in n.leaves]
    if not reads or len(found) > _MAX_NODES or ir.Check in loop.kinds or not loop.counted:
        return 0
    if dependence.writes_any(program, loop, branch.condition.buffers):
        return 0
    return _SCAN_LANES * (2 if all(buffer.dtype.itemsize == 1 for buffer, _ in reads) else 1)
