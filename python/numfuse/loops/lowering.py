"""Turns HLO into loops: its effects in order, and its pure arrays where they are needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.aliasing import Aliasing, root, written_refs
from numfuse.hlo.folding import is_injective
from numfuse.hlo.ir import INT64, Module, Op, Region, Value, indices_in
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.arrays import Place, whole
from numfuse.loops.ir import Body, Program, View
from numfuse.loops.nests import Nest
from numfuse.loops.nodes import Buffer
from numfuse.loops.placement import POINTWISE, WHOLE, Placement
from numfuse.loops.products import Products

_PURE = POINTWISE | WHOLE


def lower(module: Module) -> Program:
    return Lowering(module).lower()


def _mentioned(module: Module) -> set[Value]:
    """The scalars that sizes and indices mention."""
    items = [module.guards, *(param.declared for param in module.body.params)]
    for op in module.body.walk():
        params = (param for region in op.regions for param in region.params)
        items += [*op.attrs.values(), *(x.declared for x in (*op.results, *params))]
    found = (s.source for e in indices_in(tuple(items)) for s in algebra.symbols(e))
    return {source.value for source in found if source.kind == "value"}


class Lowering(Products):
    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self.program = Program(module, Aliasing(module), (), (), ())
        self.mentioned = _mentioned(module)
        self.pending: dict[Value, int] = {}  # Pure arrays that may read memory, and their last use.
        self.stored: dict[Value, Place] = {}  # Those of them that a store has left in memory.
        self.placement = Placement(Region((), (), ()))

    def lower(self) -> Program:
        region = self.module.body
        params = tuple(
            self.carrier(p) if not p.is_ref else self.new_buffer(p) for p in region.params
        )
        results = tuple(map(self.carrier, region.results))
        scalars = [(p, b) for p, b in zip(region.params, params, strict=True) if not p.is_ref]
        body = self.region(region, scalars, lambda: self.hand_on(region.results, results))
        return replace(self.program, params=params, body=body, results=results)

    def new_buffer(self, ref: Value) -> Buffer:
        self.buffers[ref] = Buffer(ref.dtype, ref.shape, ref.strides, ref)
        return self.buffers[ref]

    def carrier(self, value: Value) -> Buffer:
        """What takes a value across control flow: a mailbox for an array, else a variable."""
        if value.is_ref:
            return nodes.temporary(INT64, (2 + 2 * len(value.shape),))
        return nodes.temporary(value.dtype)

    def receive(self, arrivals: Iterable[tuple[Value, Buffer]]) -> None:
        for value, carrier in arrivals:
            if value.is_ref:
                self.body.append(ir.Take(self.new_buffer(value), carrier))
            else:
                self.places[value] = whole(carrier)
                self.name(value)

    def name(self, value: Value) -> None:
        if value in self.mentioned and value not in self.named:
            self.body.append(ir.Let(value.symbol, self.scalar(value)))
            self.named.add(value)

    def hand_on(self, values: Sequence[Value], carriers: Sequence[Buffer]) -> None:
        """Assigns all at once: a carrier may be read by the values that go to the others."""
        stores = []
        for value, carrier in zip(values, carriers, strict=True):
            if value.is_ref:
                self.body.append(ir.Put(carrier, self.ref_view(value)))
            elif (node := self.scalar(value)) is not nodes.load(carrier):
                stores.append(ir.Store(carrier, (), node))
        assigned: set[Buffer] = set()
        for k, store in enumerate(stores):
            if not assigned.isdisjoint(store.value.buffers):
                saved = self.declare(nodes.temporary(store.value.dtype))
                self.body.append(ir.Store(saved, (), store.value))
                stores[k] = replace(store, value=nodes.load(saved))
            assigned.add(store.buffer)
        self.body += stores

    def ref_view(self, ref: Value) -> View:
        buffer, origin = self.place_of(ref).element((0,) * len(ref.shape))
        return View(
            buffer, algebra.dot(origin, buffer.strides), ref.shape, ref.strides, root(ref) is ref
        )

    def region(
        self, region: Region, arrivals: Iterable[tuple[Value, Buffer]], end: Callable[[], None]
    ) -> Body:
        outer = self.body, self.pending, self.stored, self.placement, self.places
        self.body, self.pending, self.stored, self.placement = [], {}, {}, Placement(region)
        self.places = dict(self.places)
        self.receive(arrivals)
        for position, op in enumerate(region.ops):
            if op.opcode in _PURE:
                self.pure(op)
            elif op.opcode != "view":  # That is only a way of indexing its root.
                self.protect(op, position)
                getattr(self, op.opcode)(op)
        end()
        body = tuple(self.body)
        self.body, self.pending, self.stored, self.placement, self.places = outer
        return body

    def pure(self, op: Op) -> None:
        for value in op.results:
            if value in self.mentioned:
                if not self.is_pointwise(value):
                    self.materialize(value)
                self.name(value)
                continue
            if value in self.placement.kept and not self.placement.is_stored_first(value):
                self.materialize(value)
            self.pending[value] = self.placement.last_use.get(value, -1)

    def protect(self, op: Op, position: int) -> None:
        """Copies out the pure arrays that still have to read what `op` will overwrite."""
        written = {root(ref) for ref in written_refs(op)}
        if not written:
            return
        may_alias = self.program.aliasing.may_alias
        self.stored = {
            value: place
            for value, place in self.stored.items()
            if not any(place.buffer.ref and may_alias(place.buffer.ref, ref) for ref in written)
        }
        # A store takes care of its own operand.
        needed_from = position + (op.opcode == "store")
        self.pending = {value: last for value, last in self.pending.items() if last >= position}
        for value, last in self.pending.items():
            if last >= needed_from and self.reads(value, written):
                if (
                    op.opcode == "store"
                    and value is op.operands[1]
                    and is_injective(op.operands[0])
                ):
                    continue  # It will be found where it is stored.
                if value in self.stored:
                    self.places[value] = self.stored[value]
                if self.reads(value, written):
                    self.materialize(value)

    def reads(self, value: Value, refs: Iterable[Value]) -> list[Value]:
        """The arrays under `value` whose memory may be that of one of `refs`."""
        may_alias = self.program.aliasing.may_alias
        found = self.sources(value)
        return [x for x, b in found if b.ref and any(may_alias(b.ref, ref) for ref in refs)]

    def assume(self, op: Op) -> None:
        self.body.append(ir.Let(op.result.symbol, self.scalar(op.operands[0])))
        self.named.add(op.result)

    def alloc(self, op: Op) -> None:
        self.declare(self.new_buffer(op.result))

    def reinterpret(self, op: Op) -> None:
        source = self.ref_view(op.operands[0])
        self.body.append(
            ir.Reinterpret(self.new_buffer(op.result), source, op.attrs["byte_offset"])
        )

    def store(self, op: Op) -> None:
        ref, value = op.operands
        place, overlapping = self.place_of(ref), self.reads(value, [ref])
        injective = is_injective(ref)
        if not self.is_pointwise(value):
            self.materialize(value, place if injective and not overlapping else None)
            if self.places[value] is place:
                return
        if not self.try_store(op):
            # The overlap is resolved by copying the smaller side.
            small = [x for x in overlapping if _is_smaller(x, value)]
            for operand in small:
                self.materialize(operand)
            if not (small and self.try_store(op)):
                self.materialize(value)
                stored = self.try_store(op)
                assert stored
                return
        is_private = value in self.places and not self.places[value].buffer.ref
        if injective and not is_private and (overlapping or value in self.placement.kept):
            self.places[value] = place
        elif injective and self.placement.users[value][-1] is not op:
            self.stored[value] = place

    def try_store(self, op: Op) -> bool:
        """Stores element by element, unless one could be overwritten before it is read."""
        ref, value = op.operands
        nest, injective = Nest(value.shape), is_injective(ref)
        target = self.place_of(ref).element(nest.index)
        store = ir.Store(*target, self.element(value, nest.index, nest), location=op.location)
        (write,) = store.own_accesses()
        reads = [a for s in (*nest.lets, store) for a in s.accesses if not a.writes]
        order = nest.order([store]) if injective else list(range(len(value.shape)))
        inner: set[algebra.Atom] = {let.symbol for let in nest.lets}
        for axis in reversed(order):
            var = nest.vars[axis]
            inner.add(var)
            for a, b in dependence.clashes(self.program, [write], reads):
                identical = injective and a[:2] == b[:2]
                if value.shape[axis] != 1 and not identical:
                    if not dependence.same_trip_only(a, b, var, inner):
                        return False
        self.body += nest.finish([store], order, injective)
        return True

    def scatter(self, op: Op) -> None:
        ref, value, *positions = op.operands
        nest = Nest(next((x.shape for x in (value, *positions) if x.shape), ()))
        at = self.positions(positions, ref.shape, nest.index, nest)
        target, term = self.place_of(ref).element(at), self.element(value, nest.index, nest)
        combiner = op.attrs["combiner"]
        is_unordered = bool(combiner) and ref.dtype.kind in "biu" and is_injective(ref)
        if combiner and not is_unordered:
            term, combiner = nodes.primitive(combiner, ref.dtype, nodes.load(*target), term), None
        store = ir.Store(*target, term, combiner, location=op.location)
        self.body += nest.finish([store], range(len(nest.shape)), is_unordered)

    def call(self, op: Op) -> None:
        status = self.declare(self.carrier(op.result))
        views = tuple(map(self.ref_view, op.operands))
        routine, writes = op.attrs["routine"], op.attrs["writes"]
        self.body.append(ir.Call(routine, views, writes, status, location=op.location))
        self.receive([(op.result, status)])

    def check(self, op: Op) -> None:
        ok, *details = map(self.scalar, op.operands)
        self.body.append(ir.Check(ok, tuple(details), op))

    def carriers(self, op: Op) -> list[Buffer]:
        return [self.declare(self.carrier(result)) for result in op.results]

    def arm(self, region: Region, carriers: Sequence[Buffer]) -> Body:
        return self.region(region, (), lambda: self.hand_on(region.results, carriers))

    def cond(self, op: Op) -> None:
        carriers, condition = self.carriers(op), self.scalar(op.operands[0])
        self.body.append(ir.If(condition, *(self.arm(region, carriers) for region in op.regions)))
        self.receive(zip(op.results, carriers, strict=True))

    def errstate(self, op: Op) -> None:
        carriers = self.carriers(op)
        self.body.append(ir.Errstate(op.attrs["ignored"], self.arm(op.regions[0], carriers)))
        self.receive(zip(op.results, carriers, strict=True))

    def loop(self, op: Op) -> None:
        (region,), carriers = op.regions, self.carriers(op)
        (trip, *params), (proceed, *updated) = region.params, region.results
        self.hand_on(op.operands, carriers)
        self.named.add(trip)

        def end() -> None:
            condition = self.scalar(proceed)
            if not condition.buffers.isdisjoint(carriers):
                self.materialize(proceed)
                condition = self.scalar(proceed)
            self.hand_on(updated, carriers)
            if condition is not nodes.TRUE:
                self.body.append(ir.Continue(condition))

        body = self.region(region, zip(params, carriers, strict=True), end)
        self.body.append(ir.For(trip.symbol, op.attrs["count"], body, location=op.location))
        self.receive(zip(op.results, carriers, strict=True))


def _is_smaller(a: Value, b: Value) -> bool:
    ranks = [sum(n != 1 for n in x.shape) for x in (a, b)]
    return ranks[0] < ranks[1] or algebra.nonnegative(
        algebra.product(b.shape) - 2 * algebra.product(a.shape)
    )
