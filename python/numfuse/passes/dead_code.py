"""Removes the work that nothing observes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from numfuse.hlo.aliasing import Aliasing, is_whole, read_refs, root, written_refs
from numfuse.hlo.ir import Module, Op, Region, Value, mentioned
from numfuse.passes.rewriter import Rewriter, has_check


def remove_dead_code(module: Module) -> Module:
    """Keeps the results, the checks, the writes that the caller can see, and what they need.

    Routines with outside state stay too, and so do loops that might never end.
    """
    aliasing = Aliasing(module)
    overwritten: set[Op] = set()
    while True:
        liveness = _Liveness(module, aliasing, overwritten)
        found = set(_overwritten_stores(module.body, aliasing, liveness.ops))
        if not found:
            return module if liveness.is_total else _Remover(module, liveness).run()
        overwritten |= found


class _Liveness:
    """The ops that are needed, and the `slots` of loops and branches: (op, result number)."""

    def __init__(self, module: Module, aliasing: Aliasing, overwritten: set[Op]) -> None:
        self.ops: set[Op] = set()
        self.slots: set[tuple[Op, int]] = set()
        self._aliasing, self._overwritten = aliasing, overwritten
        self._parents: dict[Op, Op | None] = {}
        self._slot_of: dict[Value, tuple[Op, int]] = {}
        self._writers: dict[Value, list[Op]] = defaultdict(list)  # By parameter or allocation.
        self._pending: list[Op | Value] = list(module.body.results)
        self._survey(module.body, None)
        self._observe(x for x in module.body.params + module.body.results if x.is_ref)
        self._propagate()

    @property
    def is_total(self) -> bool:
        all_slots = len(self.slots) == len(set(self._slot_of.values()))
        return all_slots and len(self.ops) == len(self._parents)

    def _survey(self, region: Region, parent: Op | None) -> None:
        for op in region.ops:
            self._parents[op] = parent
            if _is_observable(op):
                self._pending.append(op)
            if op.regions:
                for values in (op.results, op.regions[0].params[1:]):
                    self._slot_of.update((x, (op, k)) for k, x in enumerate(values))
                for inner in op.regions:
                    self._survey(inner, op)
            elif op.opcode in ("store", "scatter", "call") and op not in self._overwritten:
                for ref in written_refs(op):
                    for source in self._aliasing.sources(ref):
                        self._writers[source].append(op)

    def _observe(self, refs: Iterable[Value]) -> None:
        for ref in refs:
            for source in self._aliasing.sources(ref):
                self._pending += self._writers.pop(source, ())

    def _propagate(self) -> None:
        while self._pending:
            item = self._pending.pop()
            if isinstance(item, Op):
                self._need_op(item)
            elif item in self._slot_of:
                self._need_slot(*self._slot_of[item])
            elif item.op:
                self._need_op(item.op)

    def _need_op(self, op: Op) -> None:
        if op in self.ops:
            return
        self.ops.add(op)
        if parent := self._parents[op]:
            self._pending.append(parent)
        if op.opcode == "loop":
            self._pending += (op.regions[0].results[0], *mentioned(op.attrs["count"]))
        elif op.regions:
            self._pending += op.operands
        else:
            self._pending += op.inputs
            if op.opcode in ("load", "call"):
                self._observe(op.operands)

    def _need_slot(self, op: Op, k: int) -> None:
        if (op, k) in self.slots:
            return
        self.slots.add((op, k))
        self._pending += (op, *mentioned(op.results[k].declared))
        if op.opcode == "loop":
            self._pending += (op.operands[k], op.regions[0].results[k + 1])
        else:
            self._pending += (region.results[k] for region in op.regions)


def _is_observable(op: Op) -> bool:
    if op.opcode == "loop":
        return op.attrs["count"] is None
    return op.opcode == "check" or (op.opcode == "call" and not op.attrs["routine"].stateless)


def _overwritten_stores(region: Region, aliasing: Aliasing, live: set[Op]) -> Iterable[Op]:
    """The stores whose every element is stored again, in the same region, before it is seen."""
    doomed: dict[Value, set[Value]] = {}  # For each root, the views that will be overwritten.
    for op in reversed(region.ops):
        if op not in live:
            continue
        if op.opcode == "store":
            ref = op.operands[0]
            views = doomed.setdefault(root(ref), set())
            if ref in views or root(ref) in views:
                yield op
            views.add(root(ref) if is_whole(ref) else ref)
            continue
        for inner in op.regions:
            yield from _overwritten_stores(inner, aliasing, live)
        if doomed and op.opcode == "alloc":
            doomed.pop(op.result, None)
        elif doomed and (op.regions or op.opcode in ("load", "call", "scatter", "check")):
            seen = {root(ref) for ref in read_refs(op)}
            may_raise = has_check(op)
            for base in list(doomed):
                visible = may_raise and any(x.op is None for x in aliasing.sources(base))
                if visible or any(aliasing.may_alias(base, other) for other in seen):
                    del doomed[base]


class _Remover(Rewriter):
    def __init__(self, module: Module, liveness: _Liveness) -> None:
        super().__init__(module)
        self._liveness = liveness

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op not in self._liveness.ops:
            return None
        if not op.regions:
            return self.copy(op)
        slots = [k for k in range(len(op.results)) if (op, k) in self._liveness.slots]
        results = (self.copy_loop if op.opcode == "loop" else self.copy_arms)(op, slots)
        self.bind([op.results[k] for k in slots], results)
        return None
