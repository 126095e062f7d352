"""Folds what is known, shares equal ops, and forwards stored values to later loads."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.builder import Builder
from numfuse.hlo.integer_ranges import limits
from numfuse.hlo.ir import BOOL, INT64, DType, Module, Op, Region, TensorType, Value, op_key
from numfuse.hlo.primitives import PRIMITIVES, is_harmless
from numfuse.passes.facts import facts_if, margin_of
from numfuse.passes.ranges import Ranges
from numfuse.passes.rewriter import Rewriter

# Scalar ops in an arm that cost less than a mispredicted jump. An estimate.
_MAX_SPECULATED = 12
# Conditions of branches that a comparison is tried against, which bounds compile time.
_MAX_FACTS = 8


def simplify(module: Module) -> Module:
    """Repeats what `Builder` does, with the whole module in view, and straightens control flow."""
    return _Simplifier(module).run()


class _Simplifier(Rewriter):
    remember = Builder.remember

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._ranges = Ranges()
        # Expressions that are not negative: in the current block, and in each arm of a branch.
        self._facts: tuple[Index, ...] = ()
        self._arm_facts: dict[Region, tuple[Index, ...]] = {}

    def inline(self, region: Region) -> list[Value]:
        outer = self._facts
        self._facts = (*outer, *self._arm_facts.pop(region, ()))[-_MAX_FACTS:]
        results = super().inline(region)
        self._facts = outer
        return results

    def _follows(self, name: str, operands: Sequence[Value]) -> bool | None:
        """What a comparison of indices gives, if the branches around it tell."""
        if not self._facts or (margin := margin_of(name, operands)) is None:
            return None
        for fact in self._facts:
            if not algebra.leaves(fact).isdisjoint(algebra.leaves(margin)):
                for truth, e in ((True, margin), (False, -margin - 1)):
                    if algebra.nonnegative(e - fact):
                        return truth
        return None

    def append(self, op: Op, key: Hashable) -> None:
        super().append(op, key)
        self._ranges.visit(op)

    def elementwise(
        self, name: str, *operands: Value, dtype: DType | None = None, quiet: bool = False
    ) -> Value:
        known = self._ranges.decide(name, operands)
        if known is not None or (known := self._follows(name, operands)) is not None:
            return self.broadcast(self.constant(known), operands[0].shape or operands[1].shape)
        first, last = operands[0], operands[-1]
        if (
            name == "less"
            and first.op
            and first.opcode == "bit_xor"
            and self._ranges.of(last) == (0, 0)
        ):
            x, y = first.op.operands
            if self._ranges.of(y)[0] >= 0:
                return self.broadcast(self.elementwise(name, x, last), first.shape or last.shape)
        if name == "equal" and first.dtype.kind in "iu" and not first.shape and not last.shape:
            if swapped := self.current.find(op_key(name, (last, first), [TensorType(BOOL)], {})):
                return swapped.result
        return super().elementwise(name, *operands, dtype=dtype, quiet=quiet)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        match op.opcode:
            case "load":
                return [self.load(self.new(op.operands[0]))]
            case "store":
                self.store(*self.all_new(op.operands))
                return None
            case "check":
                # One that has passed settles the rest on its condition, whatever their errors.
                passed = "passed", self.new(op.operands[0])
                if not self.current.find(passed):
                    self.rebuild(op)
                    self.current.shared[passed] = op
                return None
            case "cond":
                return self._cond(op)
            case "loop":
                return self._loop(op)
        if op.opcode in PRIMITIVES:
            return [self._bounded(op.result, *self.rebuild(op))]
        return self.copy(op)

    def _bounded(self, old: Value, x: Value) -> Value:
        """Tells the integer algebra the range of a scalar that sizes or indices mention."""
        if x.dtype != INT64 or x.shape or x.opcode not in PRIMITIVES:
            return x
        low, high = self._ranges.of(x)
        if (low, high) == limits(INT64):
            return x
        users = self.module.body.users.get(old, ())
        is_mentioned = any(isinstance(op, Op) and old not in op.operands for op in users)
        return self.index(self.assume(x, low, high)) if is_mentioned else x

    def _cond(self, op: Op) -> Sequence[Value] | None:
        condition = self.new(op.operands[0])
        if (known := folding.constant_of(condition)) is not None:
            return self.inline(op.regions[not known])
        if all(map(_may_speculate, op.regions)) and op.results:
            return self._choose(op, condition)
        pairs = list(zip(*(region.results for region in op.regions), strict=True))
        slots = [k for k, (x, y) in enumerate(pairs) if self.new(x) is not self.new(y)]
        merged: dict[int, Value] = {}
        for k in slots:
            yes, no = map(folding.constant_of, pairs[k])
            if yes is not None and no is not None and yes.tobytes() == no.tobytes():
                merged[k] = self.constant(yes)
        slots = [k for k in slots if k not in merged]
        for arm, truth in zip(op.regions, (True, False), strict=True):
            if "check" in arm.opcodes:
                self._arm_facts[arm] = tuple(facts_if(condition, truth))
        merged.update(zip(slots, self.copy_arms(op, slots), strict=True))
        return [merged.get(k) or self.new(x) for k, (x, _) in enumerate(pairs)]

    def _choose(self, op: Op, condition: Value) -> list[Value]:
        """Runs both arms. Scalars are then selected, and only references still need the branch."""
        yes, no = map(self.inline, op.regions)
        refs = [k for k, x in enumerate(yes) if x.is_ref and x is not no[k]]
        merged: dict[int, Value] = {}
        if refs:
            self._original, self.location = op, op.location
            arms = [(self.block(), [values[k] for k in refs]) for values in (yes, no)]
            types = [self.translate(op.results[k].declared) for k in refs]
            merged.update(zip(refs, self.cond(condition, arms, types), strict=True))
        return [
            merged.get(k, x) if x.is_ref else self.elementwise("select", condition, x, no[k])
            for k, x in enumerate(yes)
        ]

    def _loop(self, op: Op) -> Sequence[Value] | None:
        (region,), initial = op.regions, self.all_new(op.operands)
        (_, *params), (proceed, *updated) = region.params, region.results
        count = self.translate(op.attrs["count"])
        if count is not None and algebra.nonnegative(-count):
            return initial
        stops = folding.constant_of(self.new(proceed)) is np.False_
        if count == 1 or (stops and (count is None or algebra.nonnegative(count - 1))):
            self.bind(region.params, [self.index(0), *initial])
            return self.inline(region)[1:]

        slots = []
        for k, param in enumerate(params):
            if updated[k] is param or self.new(updated[k]) is initial[k]:
                self.bind([param], [initial[k]])
            else:
                slots.append(k)
        body = self.open_loop(op, slots)
        steps = {k: step for k in slots if (step := _step(params[k], updated[k])) is not None}
        with self.inside(body):
            counters = [self._advance(initial[k], steps[k], body.params[0]) for k in steps]
        self.bind([params[k] for k in steps], counters)
        written = {root(ref) for ref in written_refs(op)}
        # An array is not forwarded into a loop: it would be kept beside the memory that has it.
        for base, views in self.current.contents.items():
            scalars = {ref: x for ref, x in views.items() if not x.shape or folding.splat_of(x)}
            if scalars and not any(self.may_alias(base, other) for other in written):
                body.contents[base] = scalars
        with self.inside(body):
            again, *values = self.inline(region)
        for k in slots:
            onward = _when_true(values[k], again)
            # What the last trip hands on matters only if the loop's result is used.
            if onward and op.results[k] not in self.module.body.users:
                values[k] = onward
        merged = dict(zip(slots, self.close_loop(op, slots, body, [again, *values]), strict=True))
        if count is not None and folding.constant_of(self.new(proceed)) is np.True_:
            for k, step in steps.items():
                merged[k] = self._advance(initial[k], step, self.index(algebra.maximum(count, 0)))
        return [merged.get(k, x) for k, x in enumerate(initial)]

    def _advance(self, start: Value, step: int, trips: Value) -> Value:
        return self.elementwise("add", start, self.elementwise("multiply", trips, self.index(step)))


def _when_true(x: Value, condition: Value) -> Value | None:
    """What `x` is if `condition` holds, where `x` is a choice that hangs on it."""
    op = x.op
    if op is None or op.opcode not in ("select", "cond"):
        return None
    is_negated = condition.op and condition.opcode == "bit_not"
    if op.operands[0] is not (
        condition.op.operands[0] if condition.op and is_negated else condition
    ):
        return None
    if op.opcode == "select":
        return op.operands[2 if is_negated else 1]
    arm = op.regions[1 if is_negated else 0]
    return None if arm.ops else arm.results[op.results.index(x)]


def _may_speculate(arm: Region) -> bool:
    """Whether the arm is cheap and harmless enough to run even when it is not taken."""
    return len(arm.ops) <= _MAX_SPECULATED and all(
        is_harmless(op) and not op.result.shape for op in arm.ops
    )


def _step(param: Value, updated: Value) -> int | None:
    """The constant that each trip adds to a carried int64, if there is one."""
    if param.is_ref or param.dtype != INT64:
        return None
    total, x = 0, updated
    while x is not param:
        if x.op is None or x.opcode not in ("assume", "index", "add", "subtract"):
            return None
        terms = [folding.index_of(y) for y in x.op.operands or [x]]
        e = terms[0] - terms[1] if x.opcode == "subtract" else algebra.dot(terms, [1] * len(terms))
        symbols = algebra.symbols(e)
        if len(symbols) != 1 or symbols[0].source.kind != "value":
            return None
        if not isinstance(offset := e - symbols[0].expr, int):
            return None
        total, x = total + offset, symbols[0].source.value
    return total if algebra.INT64_MIN <= total <= algebra.INT64_MAX else None
