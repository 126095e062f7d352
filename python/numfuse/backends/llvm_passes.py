"""Runs LLVM's passes without the leaks of llvmlite 0.50."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

# llvmlite never frees a pass builder's table of callbacks (1,472 bytes), so a builder is kept. Each
# run adds a callback (32 bytes) that every later pass calls, so it is not kept for ever. In LLVM 22
# a callback that outlives its run only tests for `optnone`, which we never set; that is unchecked
# for other versions.
_RUNS_PER_BUILDER = 128 if llvm.llvm_version_info[0] == 22 else 1


class Pipeline:
    """Passes for one target machine. `make_passes` turns a pass builder into a pass manager."""

    def __init__(self, machine: Any, make_passes: Callable[[Any], Any], level: int = 2) -> None:
        self._machine, self._make_passes = machine, make_passes
        self._options = options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        self._runs = 0

    def run(self, module: Any) -> None:
        if self._runs % _RUNS_PER_BUILDER == 0:
            self._builder = llvm.create_pass_builder(self._machine, self._options)
        self._runs += 1
        passes = self._make_passes(self._builder)
        try:
            passes.run(module, self._builder)
        finally:
            NewPassManager._dispose(passes)  # `close` finds another base's method, which is empty.
            passes.detach()
