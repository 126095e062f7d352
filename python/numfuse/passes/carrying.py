"""Keeps an array that a loop rebinds in one place.

A small one can then live in registers, and a loop over large ones can be tiled or interchanged.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.aliasing import Aliasing, is_whole, root, written_refs
from numfuse.hlo.ir import Module, Op, Region, Value, dense
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.passes.rewriter import Rewriter, contains, is_counted, regions_in

# Bytes up to which copying an array on each trip is cheaper than allocating it and handing on a
# descriptor. An estimate: 32 moves of 64 bytes.
MAX_CARRIED_BYTES = 2048


def carry_in_place(module: Module) -> Module:
    """Copies the contents of arrays where a loop, or a branch in it, handed on references.

    That is done only where nobody can tell: the arrays are not written once they are handed on,
    and what leaves the loop is either only read or a new array that has no other name.
    """
    if not contains(module, "loop"):
        return module
    loops = (op for op in module.body.walk() if op.opcode == "loop")
    if not any(x.is_ref for op in loops for x in op.results):
        return module
    plan = _Plan(module)
    return _Carrier(module, plan).run() if plan.chosen else module


def _layout(x: Value) -> Value:
    """`x`, or the new array of each trip if `x` is a loop's result with strides of its own."""
    if x.op and x.opcode == "loop" and x.fields and all(kind == "stride" for kind, _ in x.fields):
        new = x.op.regions[0].results[x.op.results.index(x) + 1]
        return new if new.opcode == "alloc" and new.shape == x.shape else x
    return x


def _order(x: Value) -> list[int]:
    strides = _layout(x).strides
    return sorted(range(len(strides)), key=lambda axis: -algebra.interval(strides[axis])[1])


def _is_dense(x: Value) -> bool:
    """Whether `x` is a reference whose layout has no gaps, and is the same after every trip."""
    x = _layout(x)
    return x.is_ref and not x.fields and _has_strides(x, dense(x.dtype, x.shape, _order(x)).strides)


def _has_strides(x: Value, strides: Shape) -> bool:
    return all(n == 1 or s == t for n, s, t in zip(x.shape, x.strides, strides, strict=True))


def _is_small(x: Value) -> bool:
    size = algebra.product(x.shape) * x.dtype.itemsize
    return _is_dense(x) and isinstance(size, int) and size <= MAX_CARRIED_BYTES


def _may_be_tiled(loop: Op) -> bool:
    """Whether the trips could overlap in time, which is worth a copy in each."""
    (body,) = loop.regions
    reductions = (op for op in body.walk() if op.opcode == "reduce")
    totals = (algebra.product(op.result.shape) == 1 for op in reductions)
    return is_counted(loop) and body.opcodes.isdisjoint(("call", "check")) and not any(totals)


def _successor(loop: Op, k: int) -> Value | None:
    """The allocation that becomes the k-th carried array, if it can take over the same memory."""
    (body,) = loop.regions
    old, new = body.params[k + 1], body.results[k + 1]
    if (
        new.opcode != "alloc"
        or new.op not in body.ops
        or not _has_strides(new, _layout(loop.results[k]).strides)
    ):
        return None
    ends = list(map(root, body.results))
    if old in ends or ends.count(new) > 1 or any(new in _handed_on(op) for op in body.ops):
        return None
    writes = (k for k, op in enumerate(body.ops) if new in map(root, written_refs(op)))
    later = body.ops[next(writes, len(body.ops)) :]
    return None if any(root(x) is old for op in later for x in op.uses) else new


def _is_updated_pointwise(loop: Op, k: int) -> bool:
    """Whether each new element of the k-th carried array can overwrite the old one at once."""
    if (new := _successor(loop, k)) is None:
        return False
    (body,) = loop.regions
    stores = [op for op in body.walk() if op.opcode == "store" and root(op.operands[0]) is new]
    seen = {(op.operands[1], op.operands[0] is new) for op in stores}
    pending = list(seen)
    while pending:
        x, is_aligned = pending.pop()
        if x.op is None or not x.shape or x.opcode in ("reduce", "matmul"):
            continue
        if x.opcode == "load":
            (ref,) = x.op.operands
            if root(ref) is body.params[k + 1] and not (is_aligned and is_whole(ref)):
                return False
            continue
        fresh = {(y, is_aligned and x.opcode in ELEMENTWISE) for y in x.op.operands} - seen
        seen |= fresh
        pending += fresh
    return True


def _handed_on(op: Op) -> Iterator[Value]:
    """The roots that become parameters or results of regions, in `op` or within it."""
    if op.opcode == "loop":
        yield from map(root, op.operands)
    for region in op.regions:
        yield from map(root, region.results)
        for inner in region.ops:
            yield from _handed_on(inner)


class _Plan:
    """`chosen` holds the results of the loops and branches that will pass contents instead."""

    def __init__(self, module: Module) -> None:
        self.chosen: set[Value] = set()
        self.may_be_initial: set[Value] = set()  # These keep their identity if there is no trip.
        self.takes_initial: set[Value] = set()  # These stay in the memory of their first value.
        self._module = module
        self._aliasing = Aliasing(module)
        self._visit(module.body)

    def _visit(self, region: Region) -> None:
        for position, op in enumerate(region.ops):
            if op.opcode == "loop" and any(x.is_ref for x in set(op.results) - self.chosen):
                self._choose(op, set(region.ops[:position]))
            for inner in op.regions:
                self._visit(inner)

    def _choose(self, loop: Op, earlier: set[Op]) -> None:
        inside = set(loop.regions[0].walk())
        ops = [loop, *(op for op in inside if op.regions)]
        slot_of = {x: x for op in ops for x in op.results if x.is_ref}
        for op in ops:
            slot_of.update(zip(op.regions[0].params[1:], op.results, strict=False))
        mutable = self._mutable(loop.regions[0])
        wanted = {x for op in ops for x in op.results if _is_small(x)}
        for k, x in enumerate(loop.results):
            if _is_dense(x) and (_is_updated_pointwise(loop, k) or _may_be_tiled(loop)):
                wanted.add(x)
        chosen = {x for x in wanted if self._is_frozen(x, mutable) and not self._shows_strides(x)}
        chosen -= {slot_of.get(root(op.operands[0])) for op in inside if op.opcode == "reinterpret"}
        local = {*slot_of, *(x for op in inside for x in op.results)}
        patched = set()
        for x, initial in zip(loop.results, loop.operands, strict=True):
            if x not in chosen or self._is_only_read(x):
                continue
            if not self._is_new(x, loop, earlier, local):
                chosen.remove(x)
            elif not self._is_private(initial, loop, earlier):
                patched.add(x)
        # A reference that is still handed on needs the identity of all that it may be.
        pending = [x for op in ops for x in op.results if x not in chosen]
        while pending:
            for arrival in self._aliasing.arrivals(pending.pop()):
                if (slot := slot_of.get(root(arrival))) in chosen:
                    chosen.remove(slot)
                    pending.append(slot)
        if not chosen.isdisjoint(loop.results):
            self.may_be_initial |= (patched & chosen) - self.chosen
            self.chosen |= chosen
            for x, initial in zip(loop.results, loop.operands, strict=True):
                is_large = x in chosen and not _is_small(x)
                if is_large and self._is_private(initial, loop, earlier):
                    self.takes_initial.update(
                        [x] if _has_strides(initial, _layout(x).strides) else []
                    )

    def _mutable(self, body: Region) -> set[Value]:
        """The memory that `body` writes, but for its allocations before they are handed on."""
        found: set[Value] = set()
        local: set[Value] = set()
        for region in regions_in(body):
            own = {op.result for op in region.ops if op.opcode == "alloc"}
            handed: set[Value] = set()
            for op in region.ops:
                handed |= own.intersection(_handed_on(op))
                found |= handed.intersection(map(root, written_refs(op)))
            local |= own
        for ref in {root(ref) for op in body.ops for ref in written_refs(op)} - local:
            found |= self._aliasing.sources(ref)
        return found.union(*(pair for pair in self._module.overlaps if pair & found))

    @cached_property
    def _ever_mutable(self) -> set[Value]:
        return self._mutable(self._module.body)

    def _upstream(self, x: Value) -> set[Value]:
        """`x`, and every reference that it may be or be a view of."""
        seen, pending = {x}, [x]
        while pending:
            value = pending.pop()
            fresh = {root(value), *self._aliasing.arrivals(value)} - seen
            seen |= fresh
            pending += fresh
        return seen

    def _is_frozen(self, x: Value, mutable: set[Value]) -> bool:
        # A reinterpreted reference may stand in for a value that is never read, and have no memory.
        is_plain = all(ref.opcode != "reinterpret" for ref in self._upstream(x))
        return is_plain and mutable.isdisjoint(self._aliasing.sources(x))

    def _users(self, ref: Value) -> Iterator[Op | Region]:
        """The users of `ref` and of its views."""
        for user in self._module.body.users.get(ref, ()):
            if isinstance(user, Op) and user.opcode == "view":
                yield from self._users(user.result)
            else:
                yield user

    def _shows_strides(self, x: Value) -> bool:
        """Whether anything but a view depends on the strides that the carried array brings."""
        if not (x.op and x.fields):
            return False
        names = x, x.op.regions[0].params[x.op.results.index(x) + 1]
        users = [op for y in names for op in self._module.body.users.get(y, ())]
        return any(isinstance(op, Op) and op.opcode not in ("view", "load") for op in users)

    def _is_only_read(self, x: Value) -> bool:
        users = list(self._users(x))
        if not all(isinstance(op, Op) and op.opcode in ("load", "call") for op in users):
            return False
        return not users or self._is_frozen(x, self._ever_mutable)

    def _is_private(self, initial: Value, loop: Op, earlier: set[Op]) -> bool:
        """Whether the loop takes over the only name of a new array."""
        harmless = {loop, *(op for op in earlier if op.opcode in ("load", "store"))}
        return (
            initial.opcode == "alloc"
            and initial.op in earlier
            and sum(root(x) is initial for x in loop.operands) == 1
            and harmless.issuperset(self._users(initial))
        )

    def _is_new(self, x: Value, loop: Op, earlier: set[Op], local: set[Value]) -> bool:
        """Whether, after a trip, the result `x` is the only name of a new array."""
        if any(y is not x and y.is_ref and self._aliasing.may_alias(x, y) for y in loop.results):
            return False
        seen, pending = set(), [self._aliasing.arrivals(x)[1]]
        while pending:
            ref = pending.pop()
            if ref in seen:
                continue
            seen.add(ref)
            if ref in local:
                if ref.opcode in ("view", "reinterpret"):
                    return False
                pending += self._aliasing.arrivals(ref)
            elif not self._is_private(ref, loop, earlier):
                return False
        return True


def _onward_moves(k: int, places: dict[int, Value], results: Sequence[Value]) -> int:
    """The length of the chain of moves that begins with the old contents of the k-th place."""
    takers = {root(results[j]): j for j in places}
    for length in range(len(places)):
        if places[k] not in takers:
            return length
        k = takers[places[k]]
    return len(places)


class _Carrier(Rewriter):
    def __init__(self, module: Module, plan: _Plan) -> None:
        super().__init__(module)
        self._plan = plan
        # For each region, the places that its results are copied to, by the results' numbers.
        self._places: dict[Region, dict[int, Value]] = {}
        self._moved: dict[Op, Value] = {}  # Allocations that are built in their place.

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self._moved:
            return [self._moved[op]]
        chosen = [k for k, x in enumerate(op.results) if x in self._plan.chosen]
        if not chosen:
            return self.copy(op)
        slots = [k for k in range(len(op.results)) if k not in chosen]
        if op.opcode == "loop":
            places = {k: self._enter(op, k) for k in chosen}
            self._places[op.regions[0]] = {k + 1: place for k, place in places.items()}
            results = dict(zip(slots, self.copy_loop(op, slots), strict=True))
            results.update((k, self._leave(op, k, place)) for k, place in places.items())
        else:
            places = {k: self._alloc_like(op.results[k]) for k in chosen}
            self._places.update(dict.fromkeys(op.regions, places))
            results = dict(zip(slots, self.copy_arms(op, slots), strict=True)) | places
        return [results[k] for k in range(len(op.results))]

    def inline(self, region: Region) -> list[Value]:
        results, places = super().inline(region), self._places.get(region, {})
        # A place whose contents move on is overwritten last, so that they need no copy meanwhile.
        order = sorted(places, key=lambda k: _onward_moves(k, places, results))
        moves = [(places[k], self.load(results[k])) for k in order if results[k] is not places[k]]
        for place, contents in moves:
            self.store(place, contents)
        return results

    def _alloc_like(self, x: Value) -> Value:
        return self.alloc(x.dtype, self.translate(x.shape), _order(x))

    def _enter(self, loop: Op, k: int) -> Value:
        place = initial = self.new(loop.operands[k])
        if loop.results[k] not in self._plan.takes_initial:
            place = self._alloc_like(loop.results[k])
            self.store(place, self.load(initial))
        self.bind([loop.regions[0].params[k + 1]], [place])
        if (successor := _successor(loop, k)) and successor.op:
            self._moved[successor.op] = place
        return place

    def _leave(self, loop: Op, k: int, place: Value) -> Value:
        x = loop.results[k]

        def final() -> list[Value]:
            if not _is_small(x):
                return [place]
            # The place itself must not leave the function, or it would have to be on the heap.
            result = self._alloc_like(x)
            self.store(result, self.load(place))
            return [result]

        count = self.translate(loop.attrs["count"])
        if x not in self._plan.may_be_initial or count is None:
            return final()[0]
        ran = self.elementwise("less", self.index(0), self.index(count))
        with self.inside(self.block()) as block:
            arms = [(block, final()), (self.block(), [self.new(loop.operands[k])])]
        return self.cond(ran, arms, [self.translate(x.declared)])[0]
