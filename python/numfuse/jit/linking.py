"""Joins loaded code and the guards of its trace into an entry for the dispatcher."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from numfuse import flags
from numfuse.frontend import Trace
from numfuse.jit import failures, suspects
from numfuse.jit.executable import Built
from numfuse.jit.guards import Signature
from numfuse.jit.review import Trial
from numfuse.jit.versions import Version


def link(
    function: Callable[..., Any],
    name: str,
    signature: Signature,
    trace: Trace,
    built: Built,
    device: str = "cpu",
) -> Version:
    executable = built.executable
    trial = Trial(trace.module, trace.registers)
    before = after = None
    if flags.tf_xla_check_cluster_input_numerics or flags.tf_xla_check_cluster_output_numerics:
        from numfuse.jit.numerics import Checker

        checker = Checker(function, name, signature.names(function))
        if flags.tf_xla_check_cluster_input_numerics:
            before = functools.partial(checker.check_inputs, trace.registers)
        if flags.tf_xla_check_cluster_output_numerics:
            after = functools.partial(checker.check_outputs, sorted(trial.written_registers()))

    def after_run(registers: tuple[Any, ...], result: Any) -> None:
        if executable.report_profile:
            executable.report_profile()
        if after:
            after(registers, result)

    watched = bool(before or after or executable.report_profile)
    description = dict(  # noqa: C408 - these are the arguments of a call.
        keepalive=built.loaded.library,
        snapshot=[trace.registers[position] for position in executable.saved],
        outputs=trace.outputs,
        result=trace.result,
        on_error=functools.partial(failures.exception, executable.failures),
        name=name,
        warning_places=suspects.warning_places(trace.module, built.externals, name),
        before_run=before,
        after_run=after_run if watched else None,
    )
    if device != "cpu":
        from numfuse.jit.cuda.linking import adapted

        description = adapted(description, executable)
    entry = signature.entry(built.loaded.address, **description)
    # A loop can take NumPy a thousand times as long, which is too much to spend on a trial.
    measurable = not (watched or trace.changes) and "loop" not in trace.module.body.opcodes
    measurable &= device == "cpu"  # Whoever asks for the GPU gets it.
    return Version(
        signature, entry, built.digest, executable.speculates, trial if measurable else None
    )
