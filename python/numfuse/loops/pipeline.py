"""From optimised HLO to scheduled loops."""

from __future__ import annotations

from numfuse.hlo.ir import Module
from numfuse.loops import (
    boxes,
    contraction,
    distribution,
    fusion,
    interchange,
    jamming,
    lanes,
    layout,
    mirroring,
    narrowing,
    packing,
    pairing,
    panels,
    pieces,
    pivots,
    registers,
    reshaping,
    rims,
    rotation,
    row_blocks,
    scanning,
    segments,
    settling,
    signs,
    skewing,
    splitting,
    stencils,
    sum_blocks,
    threads,
    unflattening,
    update_blocks,
    variables,
    wavefront,
)
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Program
from numfuse.loops.lowering import lower

STEPS = (
    variables.merge_variables,
    signs.drop_safe_checks,
    fusion.mark_independent,
    boxes.trim_overwritten,
    rotation.rotate,
    mirroring.pair_ends,
    sum_blocks.multiply_settled_terms,
    update_blocks.defer_updates,
    fusion.fuse,
    contraction.contract,
    row_blocks.multiply_in_blocks,
    unflattening.unflatten,
    sum_blocks.multiply_whole_sums,
    panels.defer_far_rows,
    pivots.rehearse_pivots,
    interchange.interchange,
    reshaping.reorder,
    fusion.fuse,
    contraction.contract,
    jamming.jam_small_products,
    reshaping.unroll,
    fusion.fuse,
    contraction.contract,
    layout.transpose,
    wavefront.run_in_wavefronts,
    skewing.skew,
    rims.split_rims,
    reshaping.collapse,
    registers.promote,
    splitting.split_at_pivots,
    layout.keep_both_layouts,
    settling.stop_when_settled,
    distribution.compute_ahead,
    narrowing.narrow_integers,
    lanes.vectorize,
    packing.pack,
    jamming.jam,
    pairing.pair,
    stencils.share_rows,
    threads.parallelize,
    pairing.read_before_scattering,
    segments.shorten_segments,
    registers.gather_accumulations,
    scanning.scan_masks,
    pieces.straighten,
)


def schedule(module: Module, machine: Machine) -> Program:
    program = lower(module)
    for step in STEPS:
        program = step(program, machine)
    return program
