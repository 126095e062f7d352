"""Forward mode: each active value gets a tangent, and each active array a second array."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from numfuse.autodiff import linear, preparation
from numfuse.autodiff.activity import MOVES, Activity
from numfuse.autodiff.closing import Caller, close, inline
from numfuse.autodiff.copying import Copier, alloc_like, zeros
from numfuse.autodiff.cotangents import plus
from numfuse.autodiff.reverse import reverse
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import Module, Op, RefType, Value
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.ops.array import new_array
from numfuse.ops.gradients import differentiating, is_inexact
from numfuse.ops.tracing import building


def forward(
    module: Module, tangents: dict[Value, Value], outputs: Sequence[int], caller: Caller
) -> Module:
    """Adds the tangents of the results numbered `outputs` as further results.

    `tangents` gives, for some parameters, the parameters of the same layout that hold theirs.

    Raises:
        NoDerivative: An op has no rule.
    """
    module = preparation.spell_out(preparation.simplified(module), in_reverse=False)
    ends = [module.body.results[k] for k in outputs]
    b = _Tangents(module, Activity(module, list(tangents), ends), caller)
    with building(b):
        b.tangents.update(tangents)
        for param in module.body.params:
            if param.is_ref and param in b.active and param not in tangents:
                b.tangents[param] = b.tangent(param)
        results = b.inline(module.body)
        return b.finish(module.name, [*results, *map(b.tangent, ends)])


class _Tangents(Copier):
    def __init__(self, module: Module, active: Activity, caller: Caller) -> None:
        super().__init__(module)
        self.active, self._caller = active, caller
        self.tangents: dict[Value, Value] = {}  # By the values of the old module.

    def example(self, e: Index) -> int | None:
        return self._caller.example(e)

    def guard(self, e: Index) -> None:
        self._caller.guard(e)

    def tangent(self, x: Value) -> Value:
        if x in self.tangents:
            return self.tangents[x]
        new = self.new(x)
        if not isinstance(new.type, RefType):
            return zeros(self, new)
        memory = alloc_like(self, new.type)
        self.store(memory, zeros(self, new))
        return memory

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.regions:
            return self._control(op)
        results = self.copy(op)
        self.bind(op.results, results)
        if op.opcode in ("store", "scatter", "call"):
            self._write(op)
        elif any(y in self.active for y in op.results):
            found = zip(op.results, self._tangents_of(op), strict=True)
            self.tangents.update((y, t) for y, t in found if t is not None)
        return results

    def _write(self, op: Op) -> None:
        for ref in (op.operands[k] for k in op.attrs.get("writes", [0])):
            if ref not in self.active:
                continue
            if op.opcode == "call":
                self.store(self.tangents[ref], zeros(self, self.new(ref)))
            else:
                moved = [self.tangents[ref], self.tangent(op.operands[1])]
                self.rebuild(op, [*moved, *self.all_new(op.operands[2:])])

    def _tangents_of(self, op: Op) -> Sequence[Value | None]:
        xs = self.all_new(op.operands)
        if op.opcode == "derived":
            return self._by_rule(op)
        if op.opcode == "matmul":
            left, right = map(self.tangents.get, op.operands)
            products = [left and self.matmul(left, xs[1]), right and self.matmul(xs[0], right)]
            return [functools.reduce(plus, filter(None, products)) if left or right else None]
        if op.opcode == "reduce" and op.attrs["combiner"] != "add":
            weights = linear.reduction_weights(op, self.new(op.result), *xs)
            terms = linear.scaled(weights, self.tangent(op.operands[0]))
            return [self.reduce(terms, "add", op.attrs["axes"], xs[1] if xs[1:] else None)]
        if op.opcode in ELEMENTWISE and op.opcode not in MOVES:
            return [self._elementwise(op, k) for k in range(len(op.results))]
        pairs = zip(op.operands, xs, strict=True)
        moved = [self.tangent(old) if is_inexact(old) else x for old, x in pairs]
        if op.opcode == "view":
            return [self.view(moved[0], *self.translate((op.attrs["map"], op.result.shape)))]
        return self.rebuild(op, moved)

    def _elementwise(self, op: Op, k: int) -> Value | None:
        y, wanted = self.new(op.results[k]), [x in self.tangents for x in op.operands]
        if op.results[k] not in self.active:
            return None
        terms = []
        for j, factor in linear.partials(op, k, self.all_new(op.operands), y, wanted):
            pair: tuple[Any, Any] = self.tangents[op.operands[j]], factor
            terms.append(
                linear.narrowed(linear.scaled(*pair[:: -1 if linear.selects(op) else 1]), y)
            )
        return self.broadcast(functools.reduce(plus, terms), y.shape) if terms else None

    def _by_rule(self, op: Op) -> Sequence[Value | None]:
        """The rule is linear in its cotangents, so its own reverse sweep is the forward rule."""
        inputs = op.operands[len(op.results) :]
        slots = [k for k, y in enumerate(op.results) if y in self.active]
        probes = [new_array(zeros(self, self.new(op.results[k]))).ref for k in slots]
        given = {
            k: new_array(linear.conjugate(self.tangents[x])).ref
            for k, x in enumerate(inputs)
            if x in self.tangents
        }
        gs: list[Any] = [None] * len(op.results)
        with self.inside(self.errstate_block()) as block, differentiating(1):
            for k, probe in zip(slots, probes, strict=True):
                gs[k] = self.load(probe)
            found = op.attrs["rule"].pullback(gs, self.all_new(op.results), self.all_new(inputs))
            ends = {k: new_array(found[k]).ref for k in given if found[k] is not None}
        closed = close(block.close(list(ends.values())), [*probes, *given.values()])
        seeds: dict[int, Any] = {n: closed.parameter(given[k]) for n, k in enumerate(ends)}
        caller = Caller(self, closed.module, closed.arguments)
        module = reverse(closed.module, list(map(closed.parameter, probes)), seeds, caller)
        results = inline(self, module, closed.arguments)[-len(slots) :]
        tangents = {k: linear.conjugate(self.load(x)) for k, x in zip(slots, results, strict=True)}
        return [tangents.get(k) for k in range(len(op.results))]

    def _control(self, op: Op) -> Sequence[Value]:
        count, slots = len(op.results), self.active.slots(op)
        types = [self.translate(x.declared) for x in op.results]
        types += [types[k] for k in slots]

        def both(values: Sequence[Value]) -> list[Value]:
            return [*self.all_new(values), *(self.tangent(values[k]) for k in slots)]

        def arrive(names: Sequence[Value], values: Sequence[Value]) -> Sequence[Value]:
            self.bind(names, values[:count])
            for k, t in zip(slots, values[count:], strict=True):
                # Its sizes are those of the value, although it brings its own.
                declared = values[k].type
                same = isinstance(declared, RefType) and t.fields
                self.tangents[names[k]] = self.reinterpret(t, declared) if same else t  # type: ignore[arg-type]
            return values[:count]

        if op.opcode == "loop":
            (region,), initial = op.regions, both(op.operands)
            with self.inside(self.loop_block(self.translate(op.attrs["count"]), types)) as body:
                self.bind(region.params[:1], body.params[:1])
                arrive(region.params[1:], body.params[1:])
                self.replay(region.ops)
                updated = both(region.results[1:])
            self.location = op.location
            return arrive(
                op.results, self.loop(body, initial, self.new(region.results[0]), updated)
            )
        arms = []
        for region in op.regions:
            with self.inside(self.block()) as block:
                self.replay(region.ops)
                arms.append((block, both(region.results)))
        self.location = op.location
        return arrive(op.results, self.cond(self.new(op.operands[0]), arms, types))
