"""Lets small programs reach the transformations that are meant for large ones, on any ISA."""

import contextlib
import dataclasses
from unittest import mock

from numfuse import _native, flags
from numfuse.backends.cpu import host, machine_code
from numfuse.jit.compilation import Compilation
from numfuse.loops import cost, ir, nodes, pipeline
from numfuse.loops.gpu import ir as gpu
from numfuse.loops.gpu import pipeline as gpu_pipeline

# For each: the percentage of generated programs that use it, and the constants that it replaces.
TUNINGS = {
    "threads": (60, {"backends.cpu.host.PARALLEL_WORK": 40, "loops.threads._WORK_PER_PARTIAL": 1}),
    "undoing": (80, {"loops.threads._WORK_PER_SAVED": 0}),
    "checked lanes": (80, {"loops.lanes._CHECKED_PENALTY": 0.1}),
    "splitting": (80, {"loops.splitting._MIN_TRIPS": 2}),
    "seven cores": (40, {"backends.cpu.host._cores": lambda: 7}),
    "tiny cache": (50, {"backends.cpu.host._cache_bytes": lambda: 1024}),
    # Only the heap is aligned for streaming stores.
    "streaming": (
        30,
        {"backends.cpu.tasks._STREAMING_BYTES": 1, "backends.cpu.statements._STACK_BUFFER": 0},
    ),
    "skewing": (80, {"loops.skewing._SMALL_BYTES": 0, "loops.skewing._BLOCK_BYTES": 48}),
    "rotation": (60, {"loops.rotation._MIN_STEPS": 2, "loops.rotation._MIN_SIZE": 4}),
    "rims": (80, {"loops.boxes._MIN_SIZE": 4}),
    "stencil rows": (70, {"loops.stencils._MIN_LENGTH": 2, "loops.stencils._MIN_SAVING": -1}),
    "pairing": (70, {"loops.pairing._MIN_GROUPS": 1, "loops.pairing._MIN_SCATTER": 2}),
    "networks": (70, {"ops.library.networks._MIN_LINES": 1}),
    "wavefronts": (80, {"loops.wavefront._MIN_TRIPS": 2}),
    "strips": (40, {"loops.interchange._STRIP_BYTES": 32, "loops.interchange._FEW_ROWS": 4}),
    "interchange": (50, {"loops.interchange._TOLERANCE": 100, "loops.interchange.SHORT_AXIS": 4}),
    "transposing": (40, {"loops.layout._MIN_REUSE": 0, "loops.layout._REQUIRED_GAIN": -1}),
    "short columns": (85, {"loops.layout._MIN_REUSE": 0, "loops.layout.SHORT_AXIS": 1}),
    "packing": (50, {"loops.packing._MIN_REUSE": 0, "loops.packing.SHORT_AXIS": 1}),
    "computing ahead": (70, {"loops.distribution._MIN_COST": 2, "loops.distribution._BLOCK": 20}),
    "narrowing": (80, {"loops.narrowing._MIN_CACHE_SHARE": 0}),
    "scanning": (70, {"loops.scanning._SCAN_LANES": 8}),
    "settling": (80, {"loops.settling._MIN_TRIPS": 2}),
    "jamming": (70, {"loops.jamming._MIN_WORK": 0, "loops.jamming._MIN_WORK_TWICE": 2000}),
    "small products": (40, {"loops.jamming._SMALL_SIDE": 20}),
    "outer lanes": (50, {"loops.lanes._LOOP_ENTRY": 2000, "loops.lanes._CHAIN_LATENCY": 500}),
    "row blocks": (80, {"loops.row_blocks._MIN_ROWS": 2, "loops.row_blocks._MAX_ROWS": 6}),
    "blocks of sums": (
        70,
        {
            f"loops.sum_blocks._MIN_{name}": 2
            for name in "ROWS TERMS COLUMNS TRIPS VECTOR_TRIPS WORK".split()
        }
        | {"loops.sum_blocks._RAGGED_ROWS": 3, "loops.sum_blocks._MAX_ROWS": 10},
    ),
    "blocks of updates": (
        80,
        {"loops.update_blocks._MIN_SIDE": 1}
        | {"loops.update_blocks._NEAR_TRIPS": 3, "loops.update_blocks._FAR_TRIPS": 7},
    ),
    "far rows": (
        80,
        {"loops.panels._STEPS": 3, "loops.panels._MIN_ROWS": 2, "loops.panels._MIN_WORK": 0},
    ),
    "pivots": (80, {"loops.pivots._STEPS": 3, "loops.pivots._MIN_TRIPS": 2}),
    "many blocks": (30, {"loops.row_blocks._FEW_BLOCKS": 0}),
    "large operands": (15, {"loops.row_blocks._LARGE_OPERAND": 400}),
    "symmetric products": (50, {"loops.products._SMALL_SYMMETRIC": 2}),
    "library products": (
        60,
        {"passes.expansion.SMALL_PRODUCT": 0, "passes.expansion.THIN_PRODUCT": 1},
    ),
    "search blocks": (50, {"passes.expansion.SEARCH_BLOCK": 8}),
    "large carried arrays": (60, {"passes.carrying.MAX_CARRIED_BYTES": 0}),
    "rounded indices": (80, {"passes.spreading._FEW_TRIPS": 0}),
    "tables": (80, {"passes.tabulation._MIN_ELEMENTS": 1}),
    "groups": (
        85,
        {"passes.grouping._MIN_GROUPS": 1, "passes.grouping._STRIP": 8}
        | {"passes.grouping._MIN_CHUNK": 16, "passes.grouping._ELEMENTS_PER_TOTAL": 1},
    ),
    "short segments": (50, {"loops.segments._LONG_ROW": 0, "loops.segments.SUM_BLOCK": 2}),
}
# The same, for the GPU's schedule.
GPU_TUNINGS = {
    "teams": (70, {"loops.gpu.nests.NARROW": 2, "loops.gpu.grids._SHORT_COLUMN": 4}),
    "small blocks": (70, {"loops.gpu.grids._BLOCK": 32, "loops.gpu.grids._MAX_PARTIALS": 3}),
    "few blocks": (20, {"loops.gpu.grids._MAX_BLOCKS": 3, "loops.gpu.grids._MAX_PARTIALS": 3}),
    "scratch": (40, {"loops.gpu.nests._LOCAL_BYTES": 8, "loops.gpu.grids._SHARED_BYTES": 64}),
    "one by one": (20, {"loops.gpu.grids._WIDE_TRIP": 8, "loops.gpu.grids._FEW_TRIPS": 6}),
    "chunks": (
        50,
        {"loops.gpu.lowering._FEW_ROWS": (20, 6), "loops.gpu.lowering._FEW_COLUMNS": (99, 3)}
        | {"loops.gpu.lowering._MIN_CHUNK": 2, "loops.gpu.lowering._MIN_RUN": 3},
    ),
    "transposes": (70, {"loops.gpu.transposes._MIN_SIDE": 2}),
    "host loops": (40, {"loops.gpu.placement._BRIEF_WORK": 0}),
}


@contextlib.contextmanager
def tuned(*names):
    """Compiles with these `TUNINGS`. None of them may change a result."""
    # The disk cache's key knows nothing of them.
    with flags.override(tf_xla_persistent_cache_directory=""), contextlib.ExitStack() as stack:
        for name in names:
            for constant, value in (TUNINGS | GPU_TUNINGS)[name][1].items():
                stack.enter_context(mock.patch(f"numfuse.{constant}", value))
        yield


@contextlib.contextmanager
def instruction_set(isa):
    """Compiles for `isa`. A lesser processor runs the same schedule and IR in narrower pieces."""
    with flags.override(xla_cpu_max_isa=isa), contextlib.ExitStack() as stack:
        real, machine_for = host.target(), machine_code._machine_for
        if real.isa != isa:
            with mock.patch.object(_native, "host_isa", lambda: isa):
                wanted = host.target()
            stack.enter_context(mock.patch.object(host, "target", lambda: wanted))
            stack.enter_context(
                mock.patch.object(machine_code, "_machine_for", lambda _: machine_for(real))
            )
        yield


@contextlib.contextmanager
def thread_count(count):
    before = _native.get_num_threads()
    _native.set_num_threads(count)
    try:
        yield
    finally:
        _native.set_num_threads(before)


def after_each_step(note):
    """Calls `note(step, before, after)` as the scheduler runs, and checks what each step makes."""

    def watched(step):
        def run(program, machine):
            result = step(program, machine)
            _check_independence(step.__name__, result)
            note(step, program, result)
            return result

        return run

    return mock.patch.object(pipeline, "STEPS", tuple(map(watched, pipeline.STEPS)))


@contextlib.contextmanager
def watching_steps():
    """Gives a set that collects the passes and steps that change a program, and their kinds."""
    seen = set()

    def note(step, before, after):
        if _outline(after) != _outline(before):
            seen.add(step.__name__)
            seen.update(_features(step.__name__, before, after))

    def observe(compilation, name, before, after, usual=Compilation._observe):
        usual(compilation, name, before, after)
        if after is not before:
            seen.add(name)

    def schedule(*args, usual=gpu_pipeline.schedule):
        result = usual(*args)
        seen.update(() if result.refusal else _gpu_features(result.program))
        return result

    with (
        mock.patch.object(gpu_pipeline, "schedule", schedule),
        after_each_step(note),
        mock.patch.object(Compilation, "_observe", observe),
    ):
        yield seen


def _check_independence(step, program):
    """A loop that is wrongly marked independent does harm only now and then, so look for it."""
    for loop in ir.walk(program.body):
        if not (isinstance(loop, ir.For) and loop.independent and cost.trips(loop) > 1):
            continue
        if any(loop.var in s.leaves for s in loop.body):  # Otherwise it stands for an `if`.
            stores = (s for s in loop.body if isinstance(s, ir.Store) and not s.combiner)
            for s in stores:
                moves = not loop.bound.isdisjoint(nodes.leaves_of(s.index))
                assert moves or s.buffer not in loop.buffers, f"trips share a write after {step}"


def _outline(program):
    def describe(s):
        if isinstance(s, ir.For):
            return [getattr(s, f.name) for f in dataclasses.fields(s) if f.name != "body"]
        return type(s), isinstance(s, ir.Store) and (len(s.index), s.buffer.dtype)

    return list(map(describe, ir.walk(program.body)))


def _features(step, before, after):
    def count(program, kind):
        return sum(isinstance(s, kind) for s in ir.walk(program.body))

    loops = [s for s in ir.walk(after.body) if isinstance(s, ir.For)]
    in_lanes = [inner for s in loops if s.lanes > 1 for inner in ir.walk(s.body)]
    found = {
        ("fuse", "under a guard"): count(after, ir.If) > count(before, ir.If),
        ("interchange", "in strips"): count(after, ir.For) > count(before, ir.For),
        ("parallelize", "in chunks"): count(after, ir.For) > count(before, ir.For),
        ("vectorize", "an outer loop"): any(isinstance(s, ir.For) for s in in_lanes),
        ("vectorize", "a branch"): any(isinstance(s, ir.If) for s in in_lanes),
        ("vectorize", "an early exit"): any(isinstance(s, ir.Continue) for s in in_lanes),
    }
    return [" ".join(key) for key, holds in found.items() if holds and key[0] == step]


def _gpu_features(program):
    for s in ir.walk(program.body):
        is_kernel = isinstance(s, gpu.Kernel)
        found = {
            "a kernel": is_kernel,
            "a barrier": is_kernel and gpu.Barrier in s.kinds,
            "a shuffle": is_kernel and gpu.Shuffle in s.kinds,
            "a transpose": is_kernel and any(len(b.shape) == 2 for b in s.shared),
            "an atomic": is_kernel and s.atomic,
            "a check": is_kernel and s.failed,
            "a library": gpu.is_library_call(s),
            "a part on the host": isinstance(s, gpu.OnHost),
            "launches in a loop": isinstance(s, ir.For) and gpu.Kernel in s.kinds,
        }
        yield from (f"GPU: {name}" for name, holds in found.items() if holds)
