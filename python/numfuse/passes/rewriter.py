"""Replays a module through `Builder`, which is how every pass makes its result."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Apply, Atom, Expr, Index, Symbol
from numfuse.hlo.aliasing import Aliasing, root, root_and_map, written_refs
from numfuse.hlo.blocks import EFFECTS, Block
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Module, Op, RefType, Region, TensorType, Value
from numfuse.hlo.primitives import PRIMITIVES


class Refused(Exception):
    """A pass cannot handle what it has met."""


class Rewriter(Builder):
    """Copies a module; a pass overrides `rewrite` to change the ops that it is about.

    The copy shares the parameters, and every op that is unaffected, with the original. So a pass
    costs little where it changes nothing, and `run` then returns the module that it was given.
    """

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self.entry.params += module.body.params
        self._parameters.update(module.body.params)
        self.overlaps.update(module.overlaps)
        self._guards.update(dict.fromkeys(module.guards))
        self._replaced: dict[Value, Value] = {}
        self._origins: dict[Value, Value] = {}  # For a new reference, the first that it replaces.
        self._indices: dict[Expr, Index] = {}
        self._shares = True
        self._original: Op | None = None  # The op being replayed, until it is reused.

    def run(self, order: Iterable[Op] | None = None) -> Module:
        """Makes the new module from the top-level ops, in their own order unless one is given."""
        self.replay(self.module.body.ops if order is None else order)
        result = self.finish(self.module.name, self.all_new(self.module.body.results))
        return self.module if _same(result.body, self.module.body) else result

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        """Emits what replaces `op`, and gives the new results; None if nothing will use them."""
        return self.copy(op)

    def replay(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self._original, self.location = op, op.location
            results = self.rewrite(op)
            if results is not None and results is not op.results:
                self.bind(op.results, results)

    def inline(self, region: Region) -> list[Value]:
        """Replays a region, whose parameters are bound, into the current block. Only once."""
        self.replay(region.ops)
        return self.all_new(region.results)

    def duplicate(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """Like `inline`, but it shares nothing with the original, and so may be repeated."""
        shares, self._shares = self._shares, False
        self._indices.clear()
        self.bind(region.params, arguments)
        results = self.inline(region)
        self._shares = shares
        return results

    def attempt(self, build: Callable[[], Sequence[Value]]) -> Sequence[Value] | None:
        """Gives what `build` does, unless that is `Refused`: then nothing of it is kept."""
        try:
            with self.inside(self.block()) as block:
                results = build()
        except Refused:
            return None
        for made in block.ops:
            self.append(made, made.key)
        return results

    # From the old module to the new.

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for x, y in zip(old, new, strict=True):
            if x is not y:
                self._replaced[x] = y
                if y.is_ref:
                    self._origins.setdefault(y, x)

    def new(self, old: Value) -> Value:
        return self._replaced.get(old, old)

    def all_new(self, old: Iterable[Value]) -> list[Value]:
        return [self._replaced.get(x, x) for x in old]

    def translate(self, item: Any) -> Any:
        """An index, a type or an attribute, with the symbols of the new module."""
        if isinstance(item, Expr):
            if item not in self._indices:
                self._indices[item] = algebra.rewrite(item, self._translate_atom)
            return self._indices[item]
        if isinstance(item, tuple):
            return tuple(map(self.translate, item))
        return item.map_indices(self.translate) if isinstance(item, TensorType | RefType) else item

    def _translate_atom(self, atom: Atom) -> Index | None:
        if isinstance(atom, Apply):
            unchanged = self.translate(atom.a) == atom.a and self.translate(atom.b) == atom.b
            return atom.expr if unchanged else None
        assert isinstance(atom, Symbol)
        old, kind, axis = atom.source
        if (new := self._replaced.get(old)) is None:
            return None
        if kind == "value":
            return folding.index_of(new)
        index: Index = (new.shape if kind == "size" else new.strides)[axis]
        return index

    # Copying ops.

    def copy(self, op: Op) -> Sequence[Value]:
        if op.opcode == "loop":
            return self.copy_loop(op, range(len(op.results)))
        if op.regions:
            return self.copy_arms(op, range(len(op.results)))
        if not self._shares or not self._replaced.keys().isdisjoint(op.inputs):
            return self.rebuild(op)
        if op.opcode not in EFFECTS and (found := self.current.find(op.key)):
            return found.results
        self.append(op, op.key)
        return op.results

    def rebuild(self, op: Op, operands: Sequence[Value] | None = None) -> Sequence[Value]:
        """Builds an op without regions afresh, so that it is simplified if it can be."""
        xs = self.all_new(op.operands) if operands is None else operands
        quiet = bool(op.attrs.get("quiet"))
        if op.opcode in PRIMITIVES:
            return [self.elementwise(op.opcode, *xs, dtype=op.result.dtype, quiet=quiet)]
        if op.opcode == "ufunc":
            return self.ufunc(op.attrs["ufunc"], xs, [x.dtype for x in op.results], quiet)
        attrs = {name: self.translate(value) for name, value in op.attrs.items()}
        types = [self.translate(x.declared) for x in op.results]
        match op.opcode:
            case "index":
                return [self.index(attrs["expr"], types[0].shape)]
            case "assume":
                return [self.index(self.assume(xs[0], *attrs["bounds"]))]
            case "reindex":
                return [self.reindex(xs[0], attrs["map"], types[0].shape)]
            case "gather":
                return [self.gather(xs[0], xs[1:])]
            case "check":
                self.check(xs[0], attrs["error"], attrs["message"], *xs[1:])
                return []
            case "view" if xs[0].opcode == "view":
                base, inner = root_and_map(xs[0])
                xs, attrs = [base], {"map": algebra.apply_map(inner, attrs["map"])}
        return self.emit(op.opcode, xs, types, attrs).results

    def count_of(self, loop: Op) -> Index | None:
        """For a copy of the loop."""
        count: Index | None = self.translate(loop.attrs["count"])
        return count

    def open_loop(self, op: Op, slots: Iterable[int]) -> Block:
        """The empty body for a copy of the loop that carries only the values numbered `slots`."""
        trip, *carried = op.regions[0].params
        kept = [trip, *(carried[k] for k in slots)]
        types = [self.translate(param.declared) for param in kept]
        count = self.count_of(op)
        body = self.loop_block(count, types[1:])
        for k, param in enumerate(kept):
            if self._shares and types[k] == param.declared and (k or count == op.attrs["count"]):
                body.params[k] = param
        self.bind(kept, body.params)
        return body

    def close_loop(
        self, op: Op, slots: Sequence[int], body: Block, results: Sequence[Value]
    ) -> Sequence[Value]:
        """`results` stand for all of the old body's."""
        self._original, self.location = op, op.location
        initial = [self.new(op.operands[k]) for k in slots]
        return self.loop(body, initial, results[0], [results[k + 1] for k in slots])

    def copy_loop(self, op: Op, slots: Sequence[int]) -> Sequence[Value]:
        """Copies the loop, and gives the results numbered `slots`. The others are not carried."""
        with self.inside(self.open_loop(op, slots)) as body:
            results = self.inline(op.regions[0])
        return self.close_loop(op, slots, body, results)

    def copy_arms(self, op: Op, slots: Sequence[int]) -> Sequence[Value]:
        """Likewise for a `cond` or an `errstate`."""
        regions = []
        for region in op.regions:
            block = self.errstate_block() if op.opcode == "errstate" else self.block()
            with self.inside(block):
                results = self.inline(region)
            regions.append(block.close([results[k] for k in slots]))
        self._original, self.location = op, op.location
        types = [self.translate(op.results[k].declared) for k in slots]
        return self.emit(op.opcode, self.all_new(op.operands), types, op.attrs, regions).results

    def reusable(self, key: Hashable, regions: Sequence[Region]) -> Op | None:
        op = self._original
        if not (self._shares and op and op.key == key and all(map(_same, regions, op.regions))):
            return None
        self._original = None
        return op

    # Memory.

    @cached_property
    def aliasing(self) -> Aliasing:
        """Of the old module."""
        return Aliasing(self.module)

    def origin(self, ref: Value) -> Value:
        """The reference of the old module that names the memory of a new root."""
        return ref if ref in self.aliasing else self._origins[ref]

    def may_alias(self, a: Value, b: Value) -> bool:
        return self.aliasing.may_alias(self.origin(a), self.origin(b))

    def is_visible(self, op: Op) -> bool:
        """Whether the caller could tell, after an error, that `op` has run."""
        if op.regions:
            endless = op.opcode == "loop" and op.attrs["count"] is None
            return endless or any(self.is_visible(x) for region in op.regions for x in region.ops)
        if op.opcode == "call" and not op.attrs["routine"].stateless:
            return True
        sources = (self.aliasing.sources(self.origin(root(ref))) for ref in written_refs(op))
        return any(source.op is None for found in sources for source in found)

    def remember(self, ref: Value, contents: Value) -> None:
        """A plain copy does not follow the contents of memory."""


def _same(a: Region, b: Region) -> bool:
    return a.ops == b.ops and a.params == b.params and a.results == b.results


def contains(module: Module, *opcodes: str) -> bool:
    return not module.body.opcodes.isdisjoint(opcodes)


def is_counted(loop: Op) -> bool:
    """Whether the loop makes all of its `count` trips, unless it raises."""
    return loop.attrs["count"] is not None and bool(folding.constant_of(loop.regions[0].results[0]))


def has_check(op: Op) -> bool:
    """Whether it is a check, or has one inside it."""
    return op.opcode == "check" or any("check" in region.opcodes for region in op.regions)


def regions_in(body: Region) -> tuple[Region, ...]:
    """The region, and all that are inside it at any depth."""
    return body, *(inner for op in body.walk() for inner in op.regions)
