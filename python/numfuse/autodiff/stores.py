"""Finds the stores and the gathers that are cheap to reverse."""

from __future__ import annotations

from numfuse.autodiff.activity import Activity
from numfuse.autodiff.copying import base, written_bases
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape
from numfuse.hlo.aliasing import root_and_map
from numfuse.hlo.ir import Op, Region, Value

_MAX_LOOK_BACK = 16  # Earlier stores to an array that are tested for overlap with a later one.


class Stores:
    """The stores of a region whose reversal need not make a cotangent zero.

    `increments` add to or subtract from what is there, and have the amount and its sign. The
    `first` ones overwrite nothing that has a derivative. `gathered` has the gathers from all of an
    array as it still is, each with that array, to whose cotangent they may add directly.
    """

    def __init__(self, region: Region, active: Activity) -> None:
        self.increments: dict[Op, tuple[Value, int]] = {}
        self.first: set[Op] = set()
        self.gathered: dict[Op, Value] = {}
        current: dict[Value, set[Value]] = {}  # For each base, the loads since its last write.
        filled: dict[Value, list[Shape]] = {}  # For each new array, the parts with a derivative.
        for op in region.ops:
            if op.opcode == "alloc":
                filled[op.result] = []
            elif op.opcode == "load":
                current.setdefault(base(op.operands[0]), set()).add(op.result)
            elif op.opcode == "gather":
                load = op.operands[0].op
                if (
                    load
                    and load.opcode == "load"
                    and load.result in current.get(load.operands[0], ())
                ):
                    self.gathered[op] = load.operands[0]
            elif op.opcode == "store":
                ref, x = op.operands
                self._note_increment(op, current.pop(base(ref), set()))
                owner, index_map = root_and_map(ref)
                if owner not in filled or len(filled[owner]) > _MAX_LOOK_BACK:
                    filled.pop(base(ref), None)
                    continue
                if all(_are_disjoint(index_map, other) for other in filled[owner]):
                    self.first.add(op)
                filled[owner] += [index_map] if x in active else []
            else:
                for ref in written_bases(op):
                    current.pop(ref, None)
                    filled.pop(ref, None)

    def _note_increment(self, store: Op, current: set[Value]) -> None:
        ref, x = store.operands
        if x.op is None or x.opcode not in ("add", "subtract"):
            return

        def is_old(y: Value) -> bool:
            at = algebra.dims(y.shape)
            if y.op and y.opcode == "reindex":
                at, y = y.op.attrs["map"], y.op.operands[0]
            if y.op is None or y not in current:
                return False
            owner, index_map = root_and_map(y.op.operands[0])
            return (owner, algebra.apply_map(index_map, at)) == root_and_map(ref)

        left, right = x.op.operands
        if is_old(left):
            self.increments[store] = right, 1 if x.opcode == "add" else -1
        elif x.opcode == "add" and is_old(right):
            self.increments[store] = left, 1


def _are_disjoint(first: Shape, second: Shape) -> bool:
    spans = zip(map(algebra.interval, first), map(algebra.interval, second), strict=True)
    return any(a[1] < b[0] or b[1] < a[0] for a, b in spans)
