"""From optimised HLO to kernels, and the host's code around them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from numfuse.hlo.ir import Module
from numfuse.loops import (
    boxes,
    contraction,
    fusion,
    interchange,
    lanes,
    registers,
    reshaping,
    rotation,
    threads,
    variables,
)
from numfuse.loops.cost import Machine
from numfuse.loops.gpu.lowering import lower
from numfuse.loops.gpu.placement import Placement
from numfuse.loops.ir import Body, Program
from numfuse.loops.nodes import Buffer

# The steps of the CPU's schedule that save memory traffic or expose independent trips.
STEPS = (
    variables.merge_variables,
    fusion.mark_independent,
    boxes.trim_overwritten,
    rotation.rotate,
    fusion.fuse,
    contraction.contract,
    interchange.interchange,
    reshaping.reorder,
    fusion.fuse,
    contraction.contract,
    reshaping.unroll,
    fusion.fuse,
    contraction.contract,
    reshaping.collapse,
    registers.promote,
)
_HOST_STEPS = (lanes.vectorize, threads.parallelize)


class Schedule(NamedTuple):
    program: Program
    on_device: frozenset[Buffer]  # The buffers whose latest contents may be on the GPU.
    refusal: str  # Why the GPU would have nothing worthwhile to do, if so.


def schedule(module: Module, device: Machine, host: Machine) -> Schedule:
    program = lower(module)
    for step in STEPS:
        program = step(program, device)

    def for_host(body: Body) -> Body:
        part = replace(program, body=body)
        for step in _HOST_STEPS:
            part = step(part, host)
        return part.body

    placement = Placement(program, device, for_host)
    placed = placement.place()
    reason = next(iter(placement.reasons), "it has no loop over an array")
    return Schedule(placed, frozenset(placement.on_device), "" if placement.uses_device else reason)
