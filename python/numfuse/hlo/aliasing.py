"""Which references may name the same memory, and which memory an op reads and writes."""

from __future__ import annotations

from collections.abc import Iterator

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import Module, Op, Region, Value


def root_and_map(ref: Value) -> tuple[Value, Shape]:
    """The reference that `ref` is a view of (or `ref` itself), and the index map into it."""
    if ref.op and ref.op.opcode == "view":
        if ref.op.operands[0].opcode != "view":
            return ref.op.operands[0], ref.op.attrs["map"]
        base, index_map = root_and_map(ref.op.operands[0])
        return base, algebra.apply_map(index_map, ref.op.attrs["map"])
    return ref, algebra.dims(ref.shape)


def root(ref: Value) -> Value:
    while ref.op and ref.op.opcode == "view":
        ref = ref.op.operands[0]
    return ref


def written_refs(op: Op) -> Iterator[Value]:
    """The references that `op`, or an op inside it, writes through."""
    if op.opcode in ("store", "scatter"):
        yield op.operands[0]
    elif op.opcode == "call":
        yield from (op.operands[k] for k in op.attrs["writes"])
    for region in op.regions:
        for inner in region.ops:
            yield from written_refs(inner)


def read_refs(op: Op) -> Iterator[Value]:
    """The references that `op`, or an op inside it, may read through."""
    if op.opcode in ("load", "call"):
        yield from op.operands
    elif op.opcode == "scatter" and op.attrs["combiner"]:
        yield op.operands[0]
    for region in op.regions:
        for inner in region.ops:
            yield from read_refs(inner)


def is_whole(ref: Value) -> bool:
    """Whether `ref` names each element of its root, at the same index."""
    base, index_map = root_and_map(ref)
    return ref is base or (base.shape == ref.shape and index_map == algebra.dims(ref.shape))


class Aliasing:
    """Answers whether two references that are in scope together may overlap.

    A reference that a loop or a branch hands on is traced back to all that it may have been.
    Two that are handed on side by side are traced as a pair, which proves that `u, v = v, u`
    keeps disjoint arrays disjoint.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._parameters = frozenset(module.body.params)
        self._answers: dict[tuple[Value, Value], bool] = {}
        # For each merged reference: its group, and what it is on each way of arriving.
        self._merges: dict[Value, tuple[object, tuple[Value, ...]]] = {}
        self._sources: dict[Value, frozenset[Value]] = {}
        self._ages: dict[Value, int] = {}  # Root references, in the order of their definitions.
        self._visit(module.body)

    def _visit(self, region: Region) -> None:
        for param in region.params:
            self._ages[param] = len(self._ages)
        for op in region.ops:
            for inner in op.regions:
                self._visit(inner)
            if op.opcode == "loop":
                (body,) = op.regions
                arrivals = list(zip(op.operands, body.results[1:], strict=True))
                self._merges.update(
                    zip(body.params[1:], ((body, a) for a in arrivals), strict=True)
                )
                self._merges.update(zip(op.results, ((op, a) for a in arrivals), strict=True))
            elif op.regions:
                arms = zip(*(inner.results for inner in op.regions), strict=True)
                self._merges.update(zip(op.results, ((op, a) for a in arms), strict=True))
            if op.regions or op.opcode in ("alloc", "reinterpret"):
                for result in op.results:
                    self._ages[result] = len(self._ages)

    def __contains__(self, ref: Value) -> bool:
        """Whether the module defines this root reference."""
        return ref in self._ages

    def arrivals(self, ref: Value) -> tuple[Value, ...]:
        """What a region hands on as `ref`: for a loop, at first and then; else from each arm."""
        return self._merges[ref][1] if ref in self._merges else ()

    def may_alias(self, a: Value, b: Value) -> bool:
        pair = root(a), root(b)
        if pair not in self._answers:
            self._answers[pair] = self._search(*pair)
        return self._answers[pair]

    def _search(self, a: Value, b: Value) -> bool:
        seen, pending = set(), [(a, b)]
        while pending:
            older, newer = sorted(map(root, pending.pop()), key=self._ages.__getitem__)
            if older is newer:
                return True
            if (older, newer) in seen:
                continue
            seen.add((older, newer))
            if newer in self._parameters:
                if frozenset((older, newer)) in self._module.overlaps:
                    return True
            elif newer in self._merges:
                group, arrivals = self._merges[newer]
                older_group, older_arrivals = self._merges.get(older, (None, ()))
                if older_group is not group:
                    older_arrivals = (older,) * len(arrivals)
                pending += zip(older_arrivals, arrivals, strict=True)
            elif newer.op and newer.op.opcode == "reinterpret":
                pending.append((older, newer.op.operands[0]))
        return False

    def sources(self, ref: Value) -> frozenset[Value]:
        """The parameters and allocations whose memory `ref` may name."""
        ref = root(ref)
        if ref not in self._sources:
            seen, pending = set(), [ref]
            while pending:
                value = root(pending.pop())
                if value not in seen:
                    seen.add(value)
                    if value in self._merges:
                        pending += self._merges[value][1]
                    elif value.op and value.op.opcode == "reinterpret":
                        pending.append(value.op.operands[0])
            owners = (x for x in seen if x in self._parameters or x.opcode == "alloc")
            self._sources[ref] = frozenset(owners)
        return self._sources[ref]

    def written_parameters(self) -> set[Value]:
        refs = {root(ref) for op in self._module.body.ops for ref in written_refs(op)}
        return {source for ref in refs for source in self.sources(ref)} & self._parameters
