"""Unrolls a loop that only permutes its arrays, until each is back in its place."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Module, Op, Value
from numfuse.passes.rewriter import Rewriter, contains, is_counted

# Copies of a body. Two buffers serve a Jacobi step and three a leapfrog step.
_MAX_PERIOD = 3


def unroll_swaps(module: Module) -> Module:
    """Frees a counted loop with `u, v = v, u` of its carried references."""
    if contains(module, "loop") and any(map(_permutation, module.body.walk())):
        return _Unroller(module).run()
    return module


def _permutation(op: Op) -> list[dict[int, int]] | None:
    """For each trip of one period: which initial array each carried reference then is."""
    if op.opcode != "loop" or not is_counted(op):
        return None
    params, updated = op.regions[0].params[1:], op.regions[0].results[1:]
    refs = [k for k, param in enumerate(params) if param.is_ref]
    if not refs or {updated[k] for k in refs} != {params[k] for k in refs}:
        return None
    phases = [{k: k for k in refs}]
    while len(phases) <= _MAX_PERIOD:
        following = {k: phases[-1][params.index(updated[k])] for k in refs}
        if following == phases[0]:
            return phases
        phases.append(following)
    return None


class _Unroller(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        phases = _permutation(op)
        if phases is None:
            return self.copy(op)
        period, initial = len(phases), self.all_new(op.operands)
        count = self.translate(op.attrs["count"])
        scalars = [k for k in range(len(initial)) if k not in phases[0]]

        def trip(number: Index, phase: dict[int, int], state: Sequence[Value]) -> list[Value]:
            given = dict(zip(scalars, state, strict=True))
            arguments = [given.get(k) or initial[phase[k]] for k in range(len(initial))]
            results = self.duplicate(op.regions[0], [self.index(number), *arguments])
            self.location = op.location
            return [results[k + 1] for k in scalars]

        def trips(first: Index, offset: int, state: Sequence[Value]) -> Sequence[Value]:
            state = trip(first + offset, phases[offset], state)
            if offset + 1 == period:
                return state
            more = self.elementwise("less", self.index(first + offset + 1), self.index(count))
            return self.branch(more, lambda: trips(first, offset + 1, state), lambda: state)

        rounds = (count - 1) // period + 1
        start = [initial[k] for k in scalars]
        state = self.repeat(rounds, lambda k, *state: trips(period * k, 0, state), *start)
        refs = self._pick(op, phases, algebra.maximum(count, 0) % period)
        results = dict(zip((*scalars, *phases[0]), (*state, *refs), strict=True))
        return [results[k] for k in range(len(initial))]

    def _pick(self, loop: Op, phases: Sequence[dict[int, int]], number: Index) -> Sequence[Value]:
        """The references in the phase with this number."""
        refs = [self.new(loop.operands[k]) for k in phases[-1].values()]
        if len(phases) == 1:
            return refs
        is_last = self.elementwise("equal", self.index(number), self.index(len(phases) - 1))
        with self.inside(self.block()) as other:
            others = self._pick(loop, phases[:-1], number)
        types = [self.translate(loop.results[k].declared) for k in phases[0]]
        return self.cond(is_last, [(self.block(), refs), (other, others)], types)
