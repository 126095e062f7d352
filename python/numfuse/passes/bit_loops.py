"""Replaces loops that go through integers bit by bit."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import root, root_and_map, written_refs
from numfuse.hlo.ir import DType, Module, Op, Value, mentioned
from numfuse.passes.bit_forms import Follower, NotLinear, Word, width_of, word_of, wrapped
from numfuse.passes.bit_moves import BitMap
from numfuse.passes.ranges import Ranges
from numfuse.passes.rewriter import Rewriter, contains, is_counted
from numfuse.passes.sampling import Sampler, defined_in

# Bytes of a message that are taken at once. Each has a table of up to 2 KiB, and these must leave
# room in the first-level cache.
_BLOCK_BYTES = 8
# Ops in one trip of a loop over a message, below which tables cannot win. An estimate.
_MIN_STEPS = 16
_OPCODES = frozenset({"shift_left", "shift_right", "bit_and", "bit_xor"})


def collapse_bit_loops(module: Module) -> Module:
    """Shortens the loops in which every resulting bit is an exclusive-or of given bits.

    Bits that only move, as in an interleaving or a reversal, take a few shifts and masks. A
    checksum takes a table for each byte, and goes through its message several bytes at a time.
    """
    if contains(module, "loop") and contains(module, *_OPCODES):
        return _Collapser(module).run()
    return module


class _Input(NamedTuple):
    first: int  # The number of its lowest bit in a form.
    width: int
    is_scalar: bool


class _Inputs:
    """Numbers the bits of the integers that a loop takes, each under a key."""

    def __init__(self) -> None:
        self.found: dict[Hashable, _Input] = {}

    def word(self, key: Hashable, x: Value, width: int = 64) -> Word:
        """For an integer like `x` whose bits from `width` up are clear."""
        first = 1 + sum(known.width for known in self.found.values())
        width = min(width, 1 if x.dtype.kind == "b" else 8 * x.dtype.itemsize)
        first, width, _ = self.found.setdefault(key, _Input(first, width, not x.shape))
        return wrapped(tuple(1 << first + k if k < width else 0 for k in range(64)), x.dtype)


class _Formula:
    """One result in terms of the inputs."""

    def __init__(self, word: Word, dtype: DType, inputs: _Inputs) -> None:
        bits = word[: 1 if dtype.kind == "b" else 8 * dtype.itemsize]

        def column(k: int) -> int:
            return sum((form >> k & 1) << place for place, form in enumerate(bits))

        self._constant = np.array(column(0), np.uint64).astype(dtype)
        self._maps: dict[Hashable, BitMap] = {}
        # What is carried comes first among the inputs, and is best combined last.
        for key, (first, width, is_scalar) in reversed(inputs.found.items()):
            if any(columns := [column(first + k) for k in range(width)]):
                self._maps[key] = BitMap(columns, is_scalar)
        self.cost = sum(bit_map.cost for bit_map in self._maps.values())

    def emit(self, b: Rewriter, value_of: Callable[[Hashable], Value]) -> Value:
        dtype = self._constant.dtype
        terms = [t for key, m in self._maps.items() for t in m.apply(b, value_of(key), dtype)]
        total = b.constant(self._constant)
        for term in terms:
            total = b.elementwise("bit_xor", total, term)
        return total


class _Collapser(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._ranges = Ranges()
        for op in module.body.walk():
            self._ranges.visit(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode == "loop" and is_counted(op) and _OPCODES & op.regions[0].opcodes:
            for attempt in (self._collapse, self._take_blocks):
                try:
                    return attempt(op, defined_in(op.regions[0]))
                except NotLinear:
                    pass
        return self.copy(op)

    def _width(self, x: Value) -> int:
        low, high = self._ranges.of(x)
        return high.bit_length() if low >= 0 else 64

    def _outside(self, inputs: _Inputs, local: set[Value], x: Value) -> Word:
        if x in local:
            raise NotLinear
        return inputs.word(x, x, self._width(x))

    def _filling(self, ref: Value) -> Word | None:
        """The constant that was last stored in all of the new module's `ref`, if one was."""
        for op in reversed(self.current.ops):
            if any(self.may_alias(root(x), root(ref)) for x in written_refs(op)):
                if op.opcode != "store" or op.operands[0] is not ref:
                    return None
                known = folding.constant_of(folding.splat_of(op.operands[1]) or op.operands[1])
                return None if known is None else word_of(int(known))
        return None

    def _collapse(self, loop: Op, local: set[Value]) -> Sequence[Value]:
        """For a loop of a few trips, on scalars or elementwise on arrays."""
        inputs, written = _Inputs(), set(written_refs(loop))
        contents: dict[Value, Word] = {}

        def memory(op: Op, stored: Word | None) -> Word:
            ref = op.operands[0]
            others = (x for x in written if x is not ref and self.aliasing.may_alias(x, ref))
            if any(others) or not folding.is_injective(ref) or not self._is_steady(ref, local):
                raise NotLinear
            if stored or ref not in contents:
                contents[ref] = stored or self._filling(self.new(ref)) or inputs.word(ref, ref)
            return contents[ref]

        follower = Follower(functools.partial(self._outside, inputs, local), memory)
        words = follower.loop(loop)
        targets = [*loop.results, *(ref for ref in contents if ref in written)]
        words += (contents[ref] for ref in targets[len(words) :])
        formulas = [_Formula(w, x.dtype, inputs) for w, x in zip(words, targets, strict=True)]
        if 3 * sum(formula.cost for formula in formulas) > 2 * follower.steps:
            raise NotLinear
        for ref in contents:
            if ref.op and ref in local:
                self.bind([ref], self.rebuild(ref.op))

        def value_of(key: Hashable) -> Value:
            assert isinstance(key, Value)
            return self.load(self.new(key)) if key.is_ref else self.new(key)

        values = [formula.emit(self, value_of) for formula in formulas]
        for ref, x in list(zip(targets, values, strict=True))[len(loop.results) :]:
            self.store(self.new(ref), x)
        return values[: len(loop.results)]

    def _is_steady(self, ref: Value, local: set[Value], *but_for: Value) -> bool:
        base, index_map = root_and_map(ref)
        return local.intersection((base, *mentioned(index_map + ref.shape))) <= {*but_for}

    def _take_blocks(self, loop: Op, local: set[Value]) -> Sequence[Value]:
        """For a loop of any length that folds the elements of arrays into its carried integers."""
        if not loop.results or any(x.is_ref or x.dtype.kind not in "iu" for x in loop.results):
            raise NotLinear
        widths = [self._width(x) for x in loop.operands]
        while True:
            inputs, words, steps = self._trips(loop, local, widths, 1)
            wider = [max(n, width_of(word)) for n, word in zip(widths, words, strict=True)]
            if wider == widths:
                break
            widths = [n + -n % 8 for n in wider]
        single = [_Formula(w, x.dtype, inputs) for w, x in zip(words, loop.results, strict=True)]
        read = sum(x.width for key, x in inputs.found.items() if isinstance(key, tuple))
        if steps < max(_MIN_STEPS, 2 * sum(formula.cost for formula in single)):
            raise NotLinear
        size = max(8 * _BLOCK_BYTES // max(read, 8), 1)
        inputs, words, _ = self._trips(loop, local, widths, size)
        block = [_Formula(w, x.dtype, inputs) for w, x in zip(words, loop.results, strict=True)]
        count = algebra.maximum(self.translate(loop.attrs["count"]), 0)
        state = self._fold(
            loop, local, block, (0, size, count // size), self.all_new(loop.operands)
        )
        return self._fold(loop, local, single, (count // size * size, 1, count % size), state)

    def _trips(
        self, loop: Op, local: set[Value], widths: Sequence[int], count: int
    ) -> tuple[_Inputs, list[Word], int]:
        """What is carried after `count` trips. A load's key has the number of its trip."""
        inputs, (body,) = _Inputs(), loop.regions

        def memory(op: Op, stored: Word | None) -> Word:
            ref = op.operands[0]
            if stored or ref.shape or not self._is_steady(ref, local, body.params[0]):
                raise NotLinear
            return inputs.word((op.result, trip), op.result)

        words = [inputs.word(x, x, n) for x, n in zip(body.params[1:], widths, strict=True)]
        follower = Follower(functools.partial(self._outside, inputs, local), memory)
        for trip in range(count):  # noqa: B007  `memory` reads it.
            words = follower.trip(body, None, words)
        return inputs, words, follower.steps

    def _fold(
        self,
        loop: Op,
        local: set[Value],
        formulas: Sequence[_Formula],
        blocks: tuple[Index, int, Index],
        initial: Sequence[Value],
    ) -> Sequence[Value]:
        """`blocks` gives the first trip, the trips in a block, and the number of blocks."""
        (first, size, count), (counter, *params) = blocks, loop.regions[0].params

        def step(k: Index, *state: Value) -> list[Value]:
            def value_of(key: Hashable) -> Value:
                if isinstance(key, Value):
                    return state[params.index(key)] if key in params else self.new(key)
                assert isinstance(key, tuple)
                trip = self.index(first + k * size + key[1])
                return Sampler(self, local, lambda x, *_: {counter: trip}.get(x)).sample(key[0])

            return [formula.emit(self, value_of) for formula in formulas]

        return self.repeat(count, step, *initial)
