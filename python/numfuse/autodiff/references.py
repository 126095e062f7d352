"""Stops loops and branches from handing on references, so that every array has a fixed place.

Where nobody could tell, the contents are copied to a place of their own. Arrays that change size,
or that are written while they have two names, move into an arena and are handed on as offsets.
"""

from __future__ import annotations

from collections.abc import Sequence

from numfuse.autodiff.activity import Families, merges
from numfuse.autodiff.arena import move_to_arenas
from numfuse.autodiff.copying import Copier, base, dense_order, written_bases
from numfuse.autodiff.sizes import Sizes
from numfuse.hlo import algebra
from numfuse.hlo.aliasing import Aliasing, root
from numfuse.hlo.ir import Module, Op, Region, Value


def fix_places(module: Module, sizes: Sizes) -> Module:
    slots = [x for op in module.body.walk() if op.regions for x in op.results if x.is_ref]
    if not slots:
        return module
    family = Families(module).of
    shared = {family(x) for x in _Sharing(module).unsafe | _inflexible(module)}
    copied = {x for x in slots if family(x) not in shared}
    module = _Placer(module, copied).run() if copied else module
    return move_to_arenas(module, sizes) if shared else module


def _inflexible(module: Module) -> set[Value]:
    """The merged references that a dense array of a fixed size cannot stand for."""
    found = set()
    for op in module.body.walk():
        if op.regions:
            found |= {x for x in op.results if any(kind == "size" for kind, _ in x.fields)}
        elif op.opcode == "reinterpret" or (op.opcode == "view" and _divides(op)):
            source = root(op.operands[0])
            is_merged = bool(source.op.regions) if source.op else source not in module.body.params
            if is_merged and dense_order(source) is None:
                found.add(source)
    return found


def _divides(view: Op) -> bool:
    atoms = (atom for e in view.attrs["map"] for atom in algebra.atoms(e))
    return any(algebra.axes_of(a.expr) and getattr(a, "kind", "dim") != "dim" for a in atoms)


class _Sharing:
    """Finds the merged references that share memory with another name while one is written.

    Going backwards, it keeps the names that are used later, and those that are written later,
    directly or under a name that a loop or a branch gives them.
    """

    def __init__(self, module: Module) -> None:
        self._aliasing = Aliasing(module)
        self.unsafe: set[Value] = set()
        self._region(module.body, {base(x) for x in module.body.results if x.is_ref}, set())

    def _region(self, region: Region, live: set[Value], written: set[Value]) -> None:
        for op in reversed(region.ops):
            if op.opcode == "loop":
                self._loop(op, live, written)
            elif op.regions:
                arms = [(set(live), set(written)) for _ in op.regions]
                for arm, state in zip(op.regions, arms, strict=True):
                    self._hand_on(arm.results, op.results, *state)
                    self._region(arm, *state)
                for names, *parts in zip((live, written), *arms, strict=True):
                    names.clear()
                    names.update(*parts)
            elif op.opcode == "alloc":
                live.discard(op.result)
                written.discard(op.result)
            elif op.opcode not in ("view", "reinterpret"):
                live.update(base(x) for x in op.operands if x.is_ref)
                written.update(written_bases(op))

    def _loop(self, op: Op, live: set[Value], written: set[Value]) -> None:
        (body,) = op.regions
        params = body.params[1:]
        for names in (live, written):
            leaving = [p for p, result in zip(params, op.results, strict=True) if result in names]
            names.difference_update(op.results)
            names.update(leaving)
        while True:
            inner = set(live), set(written)
            self._hand_on(body.results[1:], params, *inner)
            self._region(body, *inner)
            if inner[0] <= live and inner[1] <= written:
                break
            live |= inner[0]
            written |= inner[1]
        self._hand_on(op.operands, params, live, written)

    def _hand_on(
        self, values: Sequence[Value], slots: Sequence[Value], live: set[Value], written: set[Value]
    ) -> None:
        pairs = zip(values, slots, strict=True)
        moved = [(base(x), slot in written, slot) for x, slot in pairs if slot in live]
        live.difference_update(slots)
        written.difference_update(slots)
        names = [*moved, *((x, x in written, None) for x in live)]
        for x, is_written, slot in moved:
            for other, other_is_written, name in names:
                if name is not slot and (is_written or other_is_written):
                    if self._aliasing.may_alias(x, other):
                        self.unsafe.add(slot)
        for x, slot in zip(values, slots, strict=True):
            # A copy would also part the elements of a view that overlaps itself.
            if (
                x.is_ref
                and x.opcode == "view"
                and 0 in x.strides
                and (base(x), True, slot) in moved
            ):
                self.unsafe.add(slot)
        live.update(x for x, _, _ in moved)
        written.update(x for x, is_written, _ in moved if is_written)


class _Placer(Copier):
    def __init__(self, module: Module, copied: set[Value]) -> None:
        super().__init__(module)
        self._copied = copied
        self._places: dict[Region, dict[int, Value]] = {}  # By the numbers of the results.

    def rewrite(self, op: Op) -> Sequence[Value]:
        chosen = [k for k, x in enumerate(op.results) if x in self._copied]
        if not chosen:
            return self.copy(op)
        places = {}
        for k, (arrivals, names) in enumerate(merges(op)):
            if k in chosen:
                x = op.results[k]
                places[k] = self.alloc(x.dtype, self.translate(x.shape), dense_order(x))
                if op.opcode == "loop":
                    self.store(places[k], self.load(self.new(arrivals[0])))
                    self.bind(names[:1], [places[k]])
        is_loop = op.opcode == "loop"
        self._places.update(dict.fromkeys(op.regions, {k + is_loop: x for k, x in places.items()}))
        slots = [k for k in range(len(op.results)) if k not in places]
        others = (self.copy_loop if is_loop else self.copy_arms)(op, slots)
        results = places | dict(zip(slots, others, strict=True))
        return [results[k] for k in range(len(op.results))]

    def inline(self, region: Region) -> list[Value]:
        results, places = super().inline(region), self._places.get(region, {})
        moves = [(x, self.load(results[k])) for k, x in places.items() if results[k] is not x]
        for place, contents in moves:
            self.store(place, contents)
        return results
