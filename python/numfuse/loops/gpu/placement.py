"""Decides where each statement runs, and which buffers the GPU needs.

The host keeps the control flow around kernels, and scalar work that touches no array. It reads
single elements from the GPU where a branch or a size depends on them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.ir import BOOL, Op
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.gpu import grids, nests
from numfuse.loops.gpu.ir import (
    Barrier,
    Closed,
    Kernel,
    OnHost,
    is_library_call,
    is_variable,
    when_zero,
)
from numfuse.loops.ir import Alloc, Body, For, Program, Statement, Store
from numfuse.loops.nodes import Buffer, Node

# Instructions that one GPU thread runs in about the time of a copy to the host and back, and the
# bytes that such a copy moves in the time of one. Estimates.
_BRIEF_WORK, _BYTES_PER_INSTRUCTION = 3000, 50
# Words of a kernel's parameters, of the 512 that the driver takes.
_MAX_PARAMETERS = 400
_RESTART = Op("check", (), {"error": None, "message": "a kernel met no error"}, ())
_IN_ORDER = "the steps of a loop depend on each other"


def _ufuncs(body: Body) -> list[Node]:
    return [node for node in nodes.walk(cost.operands_in(ir.walk(body))) if node.kind == "ufunc"]


def _parameters(s: Statement) -> int:
    """At most how many words a kernel that holds the statement is passed."""
    strides = nodes.leaves_of(e for buffer in s.buffers for e in buffer.strides)
    return 2 * len(s.buffers) + len(s.leaves | strides)


def may_fail(kernel: Kernel) -> bool:
    """The code of complex functions leaves unusual operands to NumPy."""
    return ir.Check in kernel.kinds or any(n.dtype.kind == "c" for n in _ufuncs(kernel.body))


class Placement:
    """`for_host` schedules a body for the CPU. `on_device` is filled by `place`."""

    def __init__(
        self, program: Program, machine: Machine, for_host: Callable[[Body], Body]
    ) -> None:
        self.program, self.machine, self._for_host = program, machine, for_host
        self.on_device: set[Buffer] = set()
        self.uses_device = False  # For more than single threads.
        self.reasons: list[str] = []  # For what stays on the host.
        self._grids = grids.Grids(program, machine)
        self._pinned: set[Buffer] = set()  # Variables that only the host writes.
        self._brief: set[Statement] = set()  # Loops that one thread of the GPU may run.

    def place(self) -> Program:
        program = self._with_own_variables(self.program)
        body = self._split(program.body, repeats=False)
        # An argument may be on the GPU already.
        self.on_device.update(b for b in program.params if b.ref)
        while self._find_device_buffers(body):
            pass
        return replace(program, body=self._grouped(body))

    def _with_own_variables(self, program: Program) -> Program:
        """The caller's scalars are not memory that kernels could write."""
        written = frozenset().union(*(s.written for s in program.body))
        own = {
            b: nodes.temporary(b.dtype)
            for b in (*program.params, *program.results)
            if is_variable(b) and b in written
        }
        self._pinned.update(own.values())
        taking = (Store(b, (), nodes.load(own[b])) for b in program.params if b in own)
        giving = (Store(own[b], (), nodes.load(b)) for b in program.results if b in own)
        params, results = (
            tuple(own.get(b, b) for b in buffers) for buffers in (program.params, program.results)
        )
        body = (*map(Alloc, own), *taking, *program.body, *giving)
        return replace(program, params=params, body=body, results=results)

    def _obstacle(self, s: Statement) -> str:
        """Why no kernel can hold the statement, or nothing."""
        for inner in ir.walk((s,)):
            if isinstance(inner, ir.Call):
                return f"the routine {inner.routine.name} has no GPU code"
        for node in _ufuncs((s,)):
            if cost.inline_cost(self.machine, node) is None:
                return f"{node.detail[0].__name__} has no GPU code for {node.args[0].dtype}"
        if _parameters(s) > _MAX_PARAMETERS:
            return "a loop has too many operands for a kernel"
        return ""

    def _runnable(self, s: Statement) -> nests.Space | None:
        space = nests.space_of(s)
        return space if space and grids.can_run(space) and not self._obstacle(s) else None

    def _holds_device_work(self, body: Body) -> bool:
        for s in ir.walk(body):
            if is_library_call(s):
                return True
            if space := self._runnable(s):
                inner = algebra.maximum(nests.width(space.body, space.bound), 1)
                if not algebra.nonnegative(nests.NARROW - space.trips * inner):
                    return True
        return False

    def _on_host(self, s: Statement, reason: str) -> Body:
        self.reasons.append(reason)
        return (OnHost(self._for_host((s,)), reason),)

    def _split(self, body: Body, repeats: bool) -> Body:
        """Makes kernels of the wide loops, and sets aside what only the host can do."""
        result: list[Statement] = []
        for s in body:
            if isinstance(s, For):
                result += self._loop(s, repeats)
            elif isinstance(s, ir.Call):
                self.uses_device |= is_library_call(s)
                stays = is_library_call(s) or not s.views
                result += (s,) if stays else self._on_host(s, self._obstacle(s))
            elif isinstance(s, Store) and self._needs_host(s):
                self._pinned.add(value := nodes.temporary(s.value.dtype))
                result += (Alloc(value), Store(value, (), s.value))
                result.append(replace(s, value=nodes.load(value)))
            else:
                result.append(ir.map_bodies(s, lambda inner: self._split(inner, repeats)))
        return tuple(result)

    def _needs_host(self, s: Statement) -> bool:
        return bool(self._obstacle(s)) or any(n.dtype.kind == "c" for n in _ufuncs((s,)))

    def _loop(self, loop: For, repeats: bool) -> Body:
        def one_by_one() -> Body:
            return (replace(loop, independent=False, body=self._split(loop.body, True)),)

        if space := self._runnable(loop):
            self.uses_device = True
            return self._guarded(self._grids.launches(space, one_by_one), loop)
        if self._holds_device_work(loop.body):
            return one_by_one()
        if reason := self._obstacle(loop):
            return self._on_host(loop, reason)
        if not self._is_brief(loop, repeats):
            return self._on_host(loop, _IN_ORDER)
        self.reasons.append(_IN_ORDER)
        self._brief.add(loop)
        return (loop,)

    def _is_brief(self, loop: For, repeats: bool) -> bool:
        """Whether one thread would run it sooner than the host could, with the copies."""
        if not loop.kinds.isdisjoint((ir.Put, ir.Take, ir.Reinterpret)):
            return False
        if not all(s.counted for s in ir.walk((loop,)) if isinstance(s, For)):
            return False
        if not all(map(nests.fits_a_thread, nests.arrays_in(loop.body))):
            return False
        work = cost.work(self.machine, loop)
        moved = sum(cost.estimate(b.size) * b.dtype.itemsize for b in loop.buffers)
        is_cheaper = repeats and cost.estimate(work) * _BYTES_PER_INSTRUCTION < moved
        return is_cheaper or algebra.interval(work)[1] <= _BRIEF_WORK

    def _guarded(self, body: Body, source: Statement) -> Body:
        """Follows each kernel that may fail by a restart in Python, which finds the error."""
        result: list[Statement] = []
        for s in body:
            if isinstance(s, ir.If):
                result.append(ir.map_bodies(s, lambda arm: self._guarded(arm, source)))
            elif not isinstance(s, Kernel):
                result.append(s)
            elif s.failed or not may_fail(s):
                result.append(replace(s, location=getattr(source, "location", ())))
            else:
                failed = nodes.temporary(BOOL)
                self.on_device.add(failed)
                clearing = grids.single_thread((Store(failed, (), nodes.FALSE),))
                succeeded = nodes.primitive("bit_not", BOOL, nodes.load(failed))
                kernel = replace(s, failed=failed, location=getattr(source, "location", ()))
                result += (Alloc(failed), clearing, kernel, ir.Check(succeeded, (), _RESTART))
        return tuple(result)

    def is_on_device(self, buffers: Iterable[Buffer]) -> bool:
        return not self.on_device.isdisjoint(buffers)

    def _is_for_one_thread(self, s: Statement) -> bool:
        if isinstance(s, Store):
            return s.buffer not in self._pinned and self.is_on_device(s.buffers)
        return s in self._brief and self.is_on_device(s.buffers)

    def _find_device_buffers(self, body: Body) -> bool:
        """Adds those that the GPU writes, the arrays that it reads, and their other names."""
        before, named = len(self.on_device), set[Buffer]()
        for s in ir.walk(body):
            named.update(b for b in (*s.buffers, *s.defines()) if isinstance(b, Buffer) and b.ref)
            if isinstance(s, Kernel) or self._is_for_one_thread(s):
                touched = [b for b in s.buffers if b in s.written or not is_variable(b)]
                self.on_device.update(b for b in touched if b.table is None)
            elif isinstance(s, ir.Call) and is_library_call(s):
                self.on_device.update(v.buffer for v in s.views if not is_variable(v.buffer))
        known = [buffer for buffer in self.on_device if buffer.ref]
        others = named - self.on_device
        self.on_device.update(b for b in others if any(self.program.may_alias(b, k) for k in known))
        return len(self.on_device) > before

    def _grouped(self, body: Body) -> Body:
        """Puts runs of small statements in one thread, of a neighbouring kernel if it can."""
        result: list[Statement] = []
        waiting: list[Statement] = []

        def flush() -> None:
            if waiting and result and _is_one_block(result[-1]):
                result[-1] = _extended(result[-1], (), waiting)
            elif waiting:
                result.append(grids.single_thread(tuple(waiting)))
            waiting.clear()

        for s in body:
            if self._is_for_one_thread(s):
                if may_fail(kernel := grids.single_thread((s,))):
                    flush()
                    result += self._guarded((kernel,), s)
                    continue
                if sum(map(_parameters, (*waiting, s))) > _MAX_PARAMETERS // 2:
                    flush()
                waiting.append(s)
            elif isinstance(s, Alloc):
                result.insert(len(result) - (bool(result) and _is_one_block(result[-1])), s)
            elif waiting and _is_one_block(s):
                result.append(_extended(s, waiting, ()))
                waiting.clear()
            else:
                can_wait = isinstance(s, Kernel | ir.Let) and not any(
                    dependence.must_precede(self.program, earlier, s) for earlier in waiting
                )
                if not can_wait:
                    flush()
                result.append(s if isinstance(s, Closed) else ir.map_bodies(s, self._grouped))
        flush()
        return tuple(result)


def _is_one_block(s: Statement) -> bool:
    if not isinstance(s, Kernel) or s.blocks != 1 or s.failed:
        return False
    return _parameters(s) <= _MAX_PARAMETERS // 4


def _extended(kernel: Statement, before: Sequence[Statement], after: Sequence[Statement]) -> Kernel:
    assert isinstance(kernel, Kernel)
    barrier = [Barrier()] * (kernel.threads > 1)
    start = (*when_zero(kernel.thread.expr, before), *barrier) if before else ()
    end = (*barrier, *when_zero(kernel.thread.expr, after)) if after else ()
    return replace(kernel, body=(*start, *kernel.body, *end))
