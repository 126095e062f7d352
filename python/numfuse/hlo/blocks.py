"""The bookkeeping under `Builder`: open regions, common subexpressions and known memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.hlo.aliasing import root, written_refs
from numfuse.hlo.ir import Location, Module, Op, Region, Type, Value, op_key

# Opcodes whose results depend on their operands and attributes alone are shared. These are not.
EFFECTS = frozenset({"alloc", "load", "store", "scatter", "call", "loop", "cond", "errstate"})


class Block:
    """A region under construction. It may be entered many times, or dropped unfinished."""

    def __init__(self, parent: Block | None, params: Sequence[Value] = ()) -> None:
        self.parent = parent
        self.params = list(params)
        self.ops: list[Op] = []
        self.count: Index | None = None  # Of the loop that this is the body of.
        self.shared: dict[Hashable, Op] = {}
        # For each root reference, the views of it whose contents are known.
        self.contents: dict[Value, dict[Value, Value]] = {}
        # Whether the flags of arithmetic here are treated otherwise than in the parent.
        self.isolated = False

    def find(self, key: Hashable) -> Op | None:
        block: Block | None = self
        while block:
            if key in block.shared:
                return block.shared[key]
            block = None if block.isolated else block.parent
        return None

    def close(self, results: Sequence[Value]) -> Region:
        return Region(tuple(self.params), tuple(self.ops), tuple(results))


class BlockBuilder:
    """Appends ops to the current block, and collects the module's parameters and guards."""

    def __init__(self) -> None:
        self.entry = self.current = Block(None)
        self.location: Location = ()
        self.overlaps: set[frozenset[Value]] = set()
        self._guards: dict[Index, None] = {}
        self._examples: dict[Symbol, Index] = {}
        self._parameters: set[Value] = set()
        # Remembered roots that are neither allocations nor parameters.
        self._borrowed: set[Value] = set()

    def finish(self, name: str, results: Sequence[Value]) -> Module:
        body = self.entry.close(results)
        return Module(name, body, tuple(self._guards), frozenset(self.overlaps))

    def parameter(
        self, declared: Type, example: Any = None, bounds: tuple[Index, Index] | None = None
    ) -> Value:
        """Adds a parameter. An int or array `example` lets `decide` look at its numbers."""
        value = Value(declared, bounds)
        self.entry.params.append(value)
        self._parameters.add(value)
        if isinstance(example, np.ndarray):
            actual = {
                "size": example.shape,
                "stride": [s // example.itemsize for s in example.strides],
            }
            for (kind, axis), symbol in value.fields.items():
                self._examples[symbol] = actual[kind][axis]
        elif example is not None:
            self._examples[value.symbol] = example
        return value

    def example(self, e: Index) -> int | None:
        """What `e` is in the call being compiled, if that is known on entry."""
        if not all(leaf in self._examples for leaf in algebra.leaves(e)):
            return None
        value = algebra.substitute(e, self._examples)
        return value if isinstance(value, int) else None

    def guard(self, e: Index) -> None:
        """Lets the module run only when `e >= 0`; `e` mentions parameters alone."""
        if algebra.nonnegative(e):
            return
        self._guards[e] = None
        if len(found := algebra.symbols(e)) == 1 and (line := algebra.split_linear(e, found[0])):
            (symbol,), (slope, rest) = found, line
            assert isinstance(slope, int) and isinstance(rest, int)
            if slope > 0:
                symbol.low = algebra.maximum(symbol.low, -(rest // slope))
            else:
                symbol.high = algebra.minimum(symbol.high, rest // -slope)

    def decide(self, e: Index) -> bool | None:
        """Whether `e >= 0`: by proof, else by a guard on entry. None if it must wait until run."""
        if algebra.nonnegative(e):
            return True
        if algebra.nonnegative(-e - 1):
            return False
        example = self.example(e)
        if example is None:
            return None
        self.guard(e if example >= 0 else -e - 1)
        return example >= 0

    def decide_equal(self, a: Index, b: Index) -> bool | None:
        """Likewise, whether `a == b`."""
        answers = []
        for difference in (a - b, b - a):
            answers.append(self.decide(difference))
            if answers[-1] is False:
                return False
        return True if all(answers) else None

    def specialize(self, e: Index) -> int | None:
        """`e` as a number, guarded on entry. None if it is not known on entry."""
        example = self.example(e)
        if example is not None:
            self.decide_equal(e, example)
        return example

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.current = self.current, block
        try:
            yield block
        finally:
            self.current = outer

    def emit(
        self,
        opcode: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        attrs: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        """Appends an op as it is, unless an equal one is in scope."""
        attrs = attrs or {}
        key = op_key(opcode, operands, types, attrs)
        op = None if opcode in EFFECTS else self.current.find(key)
        if op is None:
            op = self.reusable(key, regions)
            if op is None:
                results = tuple([Value(declared, attrs.get("bounds")) for declared in types])
                op = Op(opcode, tuple(operands), attrs, results, tuple(regions), self.location)
            self.append(op, key)
        return op

    def reusable(self, key: Hashable, regions: Sequence[Region]) -> Op | None:
        """An op of another module that can stand for the one about to be made."""
        return None

    def append(self, op: Op, key: Hashable) -> None:
        self.current.ops.append(op)
        if op.opcode not in EFFECTS:
            self.current.shared[key] = op
        elif self.current.contents:
            for written in {root(ref) for ref in written_refs(op)}:
                self._forget(written)

    def may_alias(self, a: Value, b: Value) -> bool:
        """A cautious answer for two root references, from what is known while building."""
        if a in self._parameters and b in self._parameters:
            return a is b or frozenset((a, b)) in self.overlaps
        newer = max(a, b, key=lambda value: (value not in self._parameters, value.serial))
        return a is b or newer.opcode != "alloc"

    def remember(self, ref: Value, contents: Value) -> None:
        known, base = self.current.contents, root(ref)
        known[base] = {**known.get(base, {}), ref: contents}
        if base.opcode != "alloc" and base not in self._parameters:
            self._borrowed.add(base)

    def recall(self, ref: Value) -> Value | None:
        return self.current.contents.get(root(ref), {}).get(ref)

    def _forget(self, written: Value) -> None:
        known = self.current.contents
        suspects = [written, *self._borrowed]
        if written in self._parameters:
            suspects += (x for pair in self.overlaps if written in pair for x in pair)
        elif written.opcode != "alloc":
            suspects = list(known)
        for other in suspects:
            if other in known and self.may_alias(other, written):
                del known[other]

    def block(
        self, params: Sequence[Value] = (), keeps: Callable[[Value], bool] = lambda ref: True
    ) -> Block:
        """A child of the current block, in which roots that pass `keeps` hold what they do now."""
        block = Block(self.current, params)
        block.contents = {ref: views for ref, views in self.current.contents.items() if keeps(ref)}
        return block
