"""Gives each element its own loop, where one loop goes on while `alive.any()`.

That is right if an element for which the mask is false never changes again, nor comes back to life.
The proof is to build its next trip on that assumption, and to find the very same values.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import is_whole, root, root_and_map, written_refs
from numfuse.hlo.builder import trip_counter
from numfuse.hlo.ir import BOOL, INT64, Module, Op, Region, Value, mentioned
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.passes.predication import CHEAP_UFUNCS
from numfuse.passes.rewriter import Refused, Rewriter
from numfuse.passes.sampling import MAX_VALUES, Sampler, defined_in, is_given_away

_PURE = frozenset({*PRIMITIVES, "constant", "index", "reindex", "view", "reduce"})
State = dict[Value, Value]  # One element of each array that the loop writes or hands on.


def tests_a_mask(module: Module) -> bool:
    return any(map(_tests_a_mask, module.body.walk()))


def stop_by_element(module: Module) -> Module:
    separator = _Separator(module)
    result = separator.run() if tests_a_mask(module) else module
    return result if separator.has_separated else module


def _tests_a_mask(op: Op) -> bool:
    may_stop = op.opcode == "loop" and op.regions[0].results[0].opcode != "constant"
    return may_stop and bool(_masks(op.regions[0]))


def _masks(body: Region) -> list[Value]:
    reductions = (op for op in body.walk() if op.opcode == "reduce")
    return [op.operands[0] for op in reductions if op.result.dtype == BOOL]


def _trip_limits(body: Region, proceed: Value) -> Iterator[tuple[Value, Index]]:
    """Tests such as that in `while trips < limit and ...`, and the counts that they amount to."""
    op, trip = proceed.op, body.params[0].symbol.expr
    if op and op.opcode == "cond" and folding.constant_of(op.regions[1].results[0]) is np.False_:
        yield from _trip_limits(body, op.operands[0]) if proceed is op.results[0] else ()
    elif op and op.opcode == "less" and op.operands[0].dtype == INT64:
        done, limit = map(folding.index_of, op.operands)
        if done == trip + 1 and defined_in(body).isdisjoint(mentioned(limit)):
            yield proceed, algebra.maximum(limit, 1)
    for x in folding.terms(proceed, True):
        yield from _trip_limits(body, x)


class _Separator(Rewriter):
    has_separated = False

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = self.attempt(lambda: _Loop(self, op).emit()) if _tests_a_mask(op) else None
        self.has_separated |= results is not None
        return self.copy(op) if results is None else results


class _Loop:
    def __init__(self, b: Rewriter, op: Op) -> None:
        (self.body,), self.b, self._op = op.regions, b, op
        self.local, self.params = defined_in(self.body), self.body.params[1:]
        self.shape = _masks(self.body)[0].shape
        self.loaded: dict[tuple[Value, Shape], Value] = {}  # From the arrays that never change.
        self.written = [
            *dict.fromkeys(x for x in map(root, written_refs(op)) if x not in self.local)
        ]
        self.limit: Value | None = None  # A test that the new loop's count stands in for.
        if (count := op.attrs["count"]) is None:
            self.limit, count = next(_trip_limits(self.body, self.body.results[0]), (None, None))
        self._count = b.translate(count)
        if len(self.local) > MAX_VALUES or not self.local.isdisjoint(mentioned(self.shape)):
            raise Refused
        if any(x.shape != self.shape or not folding.is_injective(x) for x in self.written):
            raise Refused
        refs = {root(x) for x in op.uses if x.is_ref}
        if any(b.aliasing.may_alias(x, y) for x in self.written for y in refs - {x}):
            raise Refused
        # A carried array is to end in the memory that it began in, so that must have no other name.
        for x, first in zip(self.params, op.operands, strict=True):
            if not is_given_away(b.module, first, op):
                raise Refused
            if x.type != first.type or x.shape != self.shape:
                raise Refused

    def emit(self) -> list[Value]:
        b = self.b
        carried = b.all_new(self._op.operands)
        self._each((), [*carried, *b.all_new(self.written)])
        return carried

    def _each(self, at: Shape, arrays: Sequence[Value]) -> None:
        b, shape = self.b, self.b.translate(self.shape)
        if len(at) < len(shape):
            b.repeat(shape[len(at)], lambda k: self._each((*at, k), arrays))
            return
        elements = [b.view(x, at, ()) for x in arrays]
        initial = list(map(b.load, elements))
        with b.inside(b.loop_block(self._count, [x.type for x in initial])) as body:
            counter, *carried = body.params
            state = dict(zip((*self.params, *self.written), carried, strict=True))
            trip = _Trip(self, at, counter, state, {})
            with b.inside(b.block()):
                self._require_idle(at, counter, state, trip)
        finals = b.loop(body, initial, trip.proceed, list(trip.after.values()))
        for element, x in zip(elements, finals, strict=True):
            b.store(element, x)

    def _require_idle(self, at: Shape, counter: Value, state: State, trip: _Trip) -> None:
        b, (mask, truth) = self.b, trip.test
        assumed = {mask: b.constant(not truth)}
        last = _Trip(self, at, counter, state, assumed)
        later = trip_counter(self._count)
        following = _Trip(self, at, later, last.after, assumed)
        for each in (last, following):
            if each.is_alive is not b.constant(False) or any(s != last.after for s in each.exits):
                raise Refused
        if following.after != last.after:
            raise Refused


class _Trip(Sampler):
    """One trip of one element, on which the `assumed` values are taken to be as given.

    It `is_alive` if `test[0] == test[1]`. `exits` are its states wherever the loop may end early.
    """

    def __init__(
        self, loop: _Loop, at: Shape, counter: Value, state: State, assumed: State
    ) -> None:
        super().__init__(loop.b, loop.local, self._given)
        self._loop, self._at, self._assumed = loop, at, assumed
        self._state, self._values = dict(state), {loop.body.params[0]: counter}
        self._tests: list[tuple[Value, bool]] = []
        self.exits: list[State] = []
        self.proceed = self._b.constant(True)
        proceed, *updated = self._run(loop.body)
        self._go_on_if(proceed, True)
        self.after = self._handed_on(updated)
        if len(self._tests) != 1:
            raise Refused
        self.test = self._tests[0]

    def sample(self, x: Value, at: Shape = (), shape: Shape = ()) -> Value:
        found = super().sample(x, at, shape)
        if x.opcode == "load" and x not in self._values:
            found = self._loop.loaded.setdefault((x, at), found)
        return self._assumed.get(found, found)

    def _given(self, x: Value, at: Shape, shape: Shape) -> Value | None:
        if x.opcode in ("reduce", "cond") and x in self._local:
            raise Refused
        if x.shape and x in self._values and at != self._at:
            raise Refused
        return self._values.get(x)

    def _run(self, region: Region) -> list[Value]:
        for op in region.ops:
            if op.opcode == "cond" and op is region.ops[-1]:
                return self._branch(op, region)
            if op.opcode in ("load", "store"):
                self._access(op)
            elif op.opcode == "check":
                self._check(op.operands[0])
            elif op.opcode == "alloc" and op.result.shape == self._loop.shape:
                self._state[op.result] = self._b.constant(0, op.result.dtype)
            elif op.opcode not in _PURE and op.attrs.get("ufunc") not in CHEAP_UFUNCS:
                raise Refused
        return list(region.results)

    def _check(self, ok: Value) -> None:
        """One that no trip can fail, such as whether its number fits in an array of int32."""
        if folding.constant_of(self.sample(ok)) is not np.True_:
            raise Refused

    def _access(self, op: Op) -> None:
        ref = op.operands[0]
        if root(ref) not in self._state:
            if not self._local.isdisjoint(mentioned(root_and_map(ref)[1])):
                raise Refused
        elif not is_whole(ref):
            raise Refused
        elif op.opcode == "load":
            self._values[op.result] = self._state[root(ref)]
        else:
            self._state[root(ref)] = self.sample(op.operands[1], self._at)

    def _branch(self, op: Op, around: Region) -> list[Value]:
        """A `break`. What follows it runs anyway, and must then change nothing."""
        stops = [arm.opcodes <= {"constant"} for arm in op.regions]
        leaving, staying = op.regions[:: 1 if stops[0] else -1]
        if not (any(stops) and op.results and around.results[0] is op.results[0]):
            raise Refused
        if folding.constant_of(leaving.results[0]) is not np.False_:
            raise Refused

        def results(arm: Sequence[Value]) -> list[Value]:
            given = dict(zip(op.results, arm, strict=True))
            return [given.get(x, x) for x in around.results]

        tests, left = len(self._tests), self._handed_on(results(leaving.results)[1:])
        self._go_on_if(op.operands[0], not stops[0])
        self.exits.append(left)
        given = results(self._run(staying))
        # All elements leave at a test of something else, idle or not.
        if len(self._tests) == tests and left != self._handed_on(given[1:]):
            raise Refused
        return given

    def _go_on_if(self, x: Value, truth: bool) -> None:
        b, op = self._b, x.op if x in self._local else None
        if op and op.opcode == "bit_not":
            self._go_on_if(op.operands[0], not truth)
        elif op and (terms := folding.terms(x, truth)):
            for y in terms:
                self._go_on_if(y, truth)
        elif not (truth and x is self._loop.limit):
            is_test = op is not None and op.opcode == "reduce"
            value = self._test(op, truth) if op and is_test else self.sample(x)
            holds = value if truth else b.elementwise("bit_not", value)
            self.proceed = b.elementwise("bit_and", self.proceed, holds)

    def _test(self, reduction: Op, truth: bool) -> Value:
        if reduction.attrs["combiner"] != ("bit_or" if truth else "bit_and"):
            raise Refused
        if len(reduction.operands) != 1 or reduction.operands[0].shape != self._loop.shape:
            raise Refused
        mask = value = self.sample(reduction.operands[0], self._at)
        self.is_alive = value if truth else self._b.elementwise("bit_not", value)
        while mask.op and mask.opcode == "bit_not":
            mask, truth = mask.op.operands[0], not truth
        self._tests.append((mask, truth))
        return value

    def _handed_on(self, refs: Sequence[Value]) -> State:
        params, written = self._loop.params, self._loop.written
        for x, ref in zip(params, refs, strict=True):
            is_new = ref.opcode == "alloc" and ref in self._local and ref.type == x.type
            if not (ref is x or is_new) or refs.count(ref) > 1:
                raise Refused
        pairs = zip((*params, *written), (*refs, *written), strict=True)
        return {x: self._state[ref] for x, ref in pairs}
