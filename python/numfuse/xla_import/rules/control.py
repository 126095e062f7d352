"""`while` and `conditional`. Scalars cross them as values, and arrays in memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.blocks import Block
from numfuse.hlo.builder import MAX_TRIPS
from numfuse.hlo.ir import INT64, Value
from numfuse.xla_import.errors import Invalid, require
from numfuse.xla_import.induction import Bound, Conjunction, Linear, Summaries, leaf
from numfuse.xla_import.shapes import PRED, S32, U64, ArrayShape, ElementType, leaves, rebuilt
from numfuse.xla_import.syntax import Computation, Instruction
from numfuse.xla_import.translator import RULES, Tensor, Translator, require_shape, rule, shape_of

# A loop of integer arithmetic, such as the rounds of a random number generator, is unrolled up to
# so many trips and instructions in all. Its arrays then never reach memory.
_MAX_UNROLLED_TRIPS, _MAX_UNROLLED_SIZE = 10, 1000
_MOVES = frozenset("parameter broadcast reshape bitcast slice dynamic-slice".split())


class _Loop:
    def __init__(self, t: Translator, i: Instruction, state: Any) -> None:
        self.t, self.shape = t, shape_of(state)
        self.condition, self.body = i.computation("condition"), i.computation("body")
        for computation in self.condition, self.body:
            shapes = tuple(p.shape or () for p in computation.parameters)
            require_shape(f"the parameters of {computation.name!r}", shapes, (self.shape,))
        self.initial: list[Tensor] = leaves(t.finished(state))
        summaries = t.known.setdefault(Summaries, Summaries())
        after = dict(enumerate(leaves(summaries.of(self.body))[: len(self.initial)]))
        self.fixed = {k for k, x in after.items() if x == leaf(k)}
        self.steps: dict[int, int] = {}  # What each trip adds to the counters.
        for k, x in after.items():
            if k not in self.fixed and isinstance(x, Linear) and self._is_integer(k):
                step = self._invariant(x.plus(leaf(k), -1), self.initial[k].type)
                if isinstance(step, int) and step:
                    self.steps[k] = step
        self.count, self.is_counted = self._count(summaries.of(self.condition))

    def _is_integer(self, k: int) -> bool:
        x = self.initial[k]
        return not x.dims and x.type.kind in "iu" and not x.type.is_narrow

    def _at_first(self, e: Linear, kind: ElementType) -> Index | None:
        """The value before the first trip, if nothing in it can wrap."""
        total: Index = e.constant
        for k, factor in e.terms.items():
            x = self.initial[k]
            if x.type is not kind or x.dims or (kind is U64 and self.t.exact(x.value) is None):
                return None
            total += factor * folding.index_of(self.t.widened(x.value))
        return total if self.t.fits(total, kind.carrier) else None

    def _invariant(self, e: Linear, kind: ElementType) -> Index | None:
        return self._at_first(e, kind) if self.fixed.issuperset(e.terms) else None

    def _trips(self, bound: Bound) -> Index | None:
        """How often the bound holds, if one side counts towards the other and cannot wrap."""
        for moving, limit, sign in (bound.low, bound.high, 1), (bound.high, bound.low, -1):
            counters = [k for k in moving.terms if k not in self.fixed]
            if len(counters) != 1 or counters[0] not in self.steps:
                continue
            (k,) = counters
            kind, step = self.initial[k].type, self.steps[k] * moving.terms[k]
            start, end = self._at_first(moving, kind), self._invariant(limit, kind)
            if start is None or end is None or step * sign <= 0:
                continue
            distance = (end - start) * sign + (not bound.is_strict)
            beyond = end + step - sign * bound.is_strict
            if self.t.fits(beyond, kind.carrier) and self.t.fits(distance + abs(step) - 1, INT64):
                return algebra.maximum((distance + abs(step) - 1) // abs(step), 0)
        return None

    def _count(self, condition: Any) -> tuple[Index | None, bool]:
        """The most trips, and whether the loop surely makes them all."""
        if not isinstance(condition, Conjunction):
            return None, False
        found = [n for n in map(self._trips, condition.bounds) if n is not None]
        if not found:
            return None, False
        count = functools.reduce(algebra.minimum, found)
        if isinstance(count, int) and count > MAX_TRIPS:
            return None, False
        return count, condition.is_whole and len(found) == len(condition.bounds)

    def _goes_on(self, state: Sequence[Any]) -> Value:
        result = self.t.finished(self.t.run(self.condition, [rebuilt(self.shape, state)]))
        require_shape("the condition's result", shape_of(result), ArrayShape(PRED))
        value: Value = result.value
        return value

    def _trip(self, state: Sequence[Any]) -> list[Any]:
        result = self.t.run(self.body, [rebuilt(self.shape, state)])
        require_shape("the body's result", shape_of(result), self.shape)
        return leaves(result)

    def _unrolled_trips(self) -> int:
        """0 if it stays a loop."""
        count, opcodes = self.count, self.body.opcodes
        if not (self.is_counted and isinstance(count, int) and 0 < count <= _MAX_UNROLLED_TRIPS):
            return 0
        is_pointwise = all(name in RULES and RULES[name].is_pointwise for name in opcodes - _MOVES)
        are_integers = all(x.type.kind in "biu" for x in self.initial)
        is_small = count * self.body.size <= _MAX_UNROLLED_SIZE
        return count if count == 1 or (is_pointwise and are_integers and is_small) else 0

    def translate(self) -> Any:
        state: list[Any] = self.initial
        starts = self._goes_on(state)
        if trips := self._unrolled_trips():
            for _ in range(trips):
                state = self._trip(state)
        else:
            state = self._rolled(starts)
        return rebuilt(self.shape, state)

    def _counters(self, trips: Index) -> dict[int, Value]:
        """Those that can be written in terms of the trips made."""
        found = {}
        for k, step in self.steps.items() if self.count is not None else ():
            kind = self.initial[k].type
            start = self._at_first(leaf(k), kind)
            if start is not None and self.t.fits(start + step * trips, INT64):
                found[k] = self.t.from_index(start + step * trips, kind.carrier)
        return found

    def _rolled(self, starts: Value) -> list[Tensor]:
        t, initial = self.t, self.initial
        changing = [k for k in range(len(initial)) if k not in self.fixed]
        scalars = [k for k in changing if not initial[k].dims]
        refs: dict[int, Value] = {}
        for k in changing:
            if initial[k].dims:
                refs[k] = t.home(initial[k].value) or t.copy_of(initial[k].value)
                t.owned.remove(refs[k])

        def state(values: dict[int, Value]) -> list[Tensor]:
            values = values | {k: t.load(ref) for k, ref in refs.items()}
            return [x.holding(values.get(k, x.value)) for k, x in enumerate(initial)]

        def loop() -> Sequence[Value]:
            carried, outer = set(refs.values()), t.owned
            types = [initial[k].value.type for k in scalars]
            body = t.loop_block(self.count, types, lambda ref: ref not in carried)
            t.owned = set(carried)
            with t.inside(body):
                given = dict(zip(scalars, body.params[1:], strict=True))
                after = t.arrays(
                    self._trip(state(given | self._counters(body.params[0].symbol.expr)))
                )
                proceed = t.constant(True) if self.is_counted else self._goes_on(after)
                for k in sorted(refs, key=lambda k: t.home(after[k].value) not in carried):
                    t.store(refs[k], after[k].value)
            t.owned = outer
            first = [initial[k].value for k in scalars]
            return t.loop(body, first, proceed, [after[k].value for k in scalars])

        if self.is_counted or folding.constant_of(starts) is np.True_:
            results = loop()
        else:
            results = t.branch(starts, loop, lambda: [initial[k].value for k in scalars])
        t.owned.update(refs.values())
        last = self._counters(self.count) if self.is_counted and self.count is not None else {}
        return state(dict(zip(scalars, results, strict=True)) | last)


@rule("while", "condition body", trees=True)
def while_loop(t: Translator, i: Instruction, state: Any) -> Any:
    return _Loop(t, i, state).translate()


class _Arm(NamedTuple):
    block: Block
    values: Sequence[Value]
    homes: Sequence[Value | None]


def _branches(i: Instruction, selector: Tensor) -> Sequence[Computation]:
    if "branch_computations" in i.called:
        branches = i.called["branch_computations"]
    else:
        branches = i.computation("true_computation"), i.computation("false_computation")
    is_binary = selector.type is PRED and len(branches) == 2
    require(
        not selector.dims and (is_binary or selector.type is S32), "it chooses by pred[] or s32[]"
    )
    return branches


@rule("conditional", "branch_computations true_computation false_computation", trees=True)
def conditional(t: Translator, i: Instruction, choice: Any, *arguments: Any) -> Any:
    selector = t.array(choice)
    branches, given = _branches(i, selector), t.finished(arguments)
    require(branches and len(branches) == len(given), "each branch needs one operand")
    if i.shape is None:
        raise Invalid("its shape must be given")
    shapes: list[ArrayShape] = leaves(i.shape)
    arms, outer = [], t.owned
    for branch, argument in zip(branches, given, strict=True):
        t.owned = set(outer)
        with t.inside(t.block()) as block:
            result = t.finished(t.run(branch, [argument]))
            require_shape(f"the result of {branch.name!r}", shape_of(result), i.shape)
            homes = [t.home(x.value) for x in leaves(result)]
        arms.append(_Arm(block, [x.value for x in leaves(result)], homes))
    t.owned = outer
    refs = _places(t, shapes, arms)
    for arm in arms:
        with t.inside(arm.block):
            for k, ref in refs.items():
                t.store(ref, arm.values[k])
    if selector.type is PRED:
        number = t.elementwise(
            "select", selector.value, *(t.constant(k, np.dtype("u4")) for k in (0, 1))
        )
    else:
        number = t.term(selector.value).view("u").value  # So a negative one picks the last.
    scalars = [k for k in range(len(shapes)) if k not in refs]
    values = dict(zip(scalars, _switch(t, number, arms, 0, scalars), strict=True))
    values.update((k, t.load(ref)) for k, ref in refs.items())
    return rebuilt(i.shape, (Tensor(shape.type, values[k]) for k, shape in enumerate(shapes)))


def _places(t: Translator, shapes: Sequence[ArrayShape], arms: Sequence[_Arm]) -> dict[int, Value]:
    """Memory for each array result: where an arm leaves it, if that is outside the arm."""
    refs: dict[int, Value] = {}
    free = set(t.owned)
    for k, shape in enumerate(shapes):
        if shape.dims:
            home = next((arm.homes[k] for arm in arms if arm.homes[k] in free), None)
            refs[k] = home or t.new_array(shape.type.carrier, shape.dims)
            free.discard(refs[k])
    return refs


def _switch(
    t: Translator, number: Value, arms: Sequence[_Arm], first: int, scalars: Sequence[int]
) -> Sequence[Value]:
    """A binary search among the arms, which are numbered from `first`."""
    if len(arms) == 1:
        for op in arms[0].block.ops:
            t.append(op, op.key)
        return [arms[0].values[k] for k in scalars]
    half = len(arms) // 2
    return t.branch(
        (t.term(number) < first + half).value,
        lambda: _switch(t, number, arms[:half], first, scalars),
        lambda: _switch(t, number, arms[half:], first + half, scalars),
    )
