"""Computes chosen elements of the arrays in a loop's body, somewhere outside that loop."""

from __future__ import annotations

from collections.abc import Callable

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root_and_map
from numfuse.hlo.ir import Module, Op, Region, Value
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.passes.rewriter import Rewriter, regions_in

# Values in a body, which keeps the recursion over them shallow.
MAX_VALUES = 400
# Given a value, an index map into it and the map's shape: its elements, or None to compute them.
Known = Callable[[Value, Shape, Shape], Value | None]


def defined_in(body: Region) -> set[Value]:
    """The parameters of a region and all that it makes, at any depth."""
    params = (x for region in regions_in(body) for x in region.params)
    return {*params, *(x for op in body.walk() for x in op.results)}


def is_given_away(module: Module, ref: Value, loop: Op) -> bool:
    """Whether `ref` is new memory that only the loop uses from then on, under one name."""
    owners = {inner: op for op in module.body.walk() for inner in op.regions}
    apart: set[Op | Region] = set()  # What is over when the loop starts, or runs in its stead.
    op = loop
    while ref.op not in apart:
        region = next(r for r in (module.body, *owners) if op in r.ops)
        before = region.ops[: region.ops.index(op)]
        apart.update(x for x in before if x.opcode in ("alloc", "load", "store"))
        if ref.op not in apart:
            if region not in owners or (op := owners[region]).opcode != "cond":
                return False
            apart.update(arm for arm in op.regions if arm is not region)
    return ref.opcode == "alloc" and [x for x in module.body.users[ref] if x not in apart] == [loop]


class Sampler:
    """Takes values of the rewriter's old module, and gives values of its new one."""

    def __init__(self, b: Rewriter, local: set[Value], known: Known) -> None:
        self._b, self._local, self._known = b, local, known
        self._made: dict[tuple[Value, Shape, Shape], Value] = {}

    def sample(self, x: Value, at: Shape = (), shape: Shape = ()) -> Value:
        """`x[at]`, where `at` is written over the dims of `shape`."""
        if not x.shape and shape:
            return self._b.broadcast(self.sample(x), shape)
        key = x, at if x.shape else (), shape
        if key not in self._made:
            self._made[key] = self._known(*key) or self._compute(*key)
        return self._made[key]

    def _index(self, e: Index, at: Shape) -> Index:
        own = (s for s in algebra.symbols(e) if s.source.value in self._local)
        values = {s: self._b.as_index(self.sample(s.source.value)) for s in own}
        (placed,) = algebra.apply_map([e], at)
        index: Index = self._b.translate(algebra.substitute(placed, values))
        return index

    def _compute(self, x: Value, at: Shape, shape: Shape) -> Value:
        b, op = self._b, x.op
        if x not in self._local:
            return b.reindex(b.new(x), at, shape)
        assert op is not None
        if op.opcode in ELEMENTWISE:
            results = b.rebuild(op, [self.sample(y, at, shape) for y in op.operands])
            return results[op.results.index(x)]
        if op.opcode == "constant":
            return b.reindex(b.constant(op.attrs["value"]), at, shape)
        if op.opcode == "index":
            return b.index(self._index(op.attrs["expr"], at), shape)
        if op.opcode == "assume":  # The check that gave the bounds may not have been made here.
            return self.sample(op.operands[0])
        if op.opcode == "reindex":
            inner = tuple(self._index(e, at) for e in op.attrs["map"])
            return self.sample(op.operands[0], inner, shape)
        base, index_map = root_and_map(op.operands[0])
        return b.reindex(b.load(b.new(base)), [self._index(e, at) for e in index_map], shape)
