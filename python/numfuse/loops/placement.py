"""Decides which pure arrays are recomputed where they are used, and which are kept in memory.

Keeping is always safe to choose: fusion and contraction later remove the memory again when the
producer and its consumers fit in one loop.
"""

from __future__ import annotations

from collections import defaultdict

from numfuse.hlo import algebra
from numfuse.hlo.builder import MAX_GROWTH
from numfuse.hlo.ir import Op, Region, Value, dense
from numfuse.hlo.primitives import PRIMITIVES

# Ops whose elements can be computed one at a time, wherever they are needed.
POINTWISE = frozenset({*PRIMITIVES, "ufunc", "constant", "index", "reindex", "gather", "load"})
# The other pure ops, whose results are always made whole.
WHOLE = frozenset({"reduce", "matmul", "compress", "expand"})
_FREE = frozenset({"constant", "index", "reindex", "load"})
_COSTLY = frozenset({"ufunc", "divide", "sqrt", "quotient", "remainder", "gather"})
# Operations that are recomputed rather than stored: a store and a load cost as much.
_RECOMPUTE_LIMIT = 2
# Nodes on a path through one expression, so that recursion over it stays shallow.
_DEPTH_LIMIT = 48


def _repeats(op: Op) -> bool:
    """Whether the op may read elements of its first operand many times, or one at a time."""
    if op.opcode != "reindex":
        return op.opcode in ("gather", "matmul", "compress", "expand")
    axes = [algebra.axes_of(e) for e in op.attrs["map"]]
    needed = {axis for axis, n in enumerate(op.result.shape) if n != 1}
    if not needed <= set().union(*axes):
        return True
    flat = algebra.offset_of(op.attrs["map"], dense(op.result.dtype, op.operands[0].shape).strides)
    divides = any(isinstance(a, algebra.Apply) and a.kind == "div" for a in algebra.atoms(flat))
    return (divides or len(needed) > len(axes)) and _grows(op)


def _grows(op: Op) -> bool:
    before, after = (algebra.product(x.shape) for x in (op.operands[0], op.result))
    return not algebra.nonnegative(before - after)


def _walks_once(loop: Op, value: Value, cost: int) -> bool:
    """Whether a loop seems to read a cheap array in segments, as `np.add.reduceat` does."""
    if loop.opcode != "loop" or cost > 3 * _RECOMPUTE_LIMIT:
        return False
    ops = loop.regions[0].ops
    uses = [op for op in ops if value in op.uses]
    starts = {op.result for op in ops if op.opcode == "assume"}
    return len(uses) == 1 and uses[0].opcode == "reindex" and len(starts & set(uses[0].inputs)) == 2


def _own_cost(op: Op) -> int:
    if op.opcode in _COSTLY:
        return _RECOMPUTE_LIMIT + 1
    return int(
        op.opcode not in _FREE
        and not all(_is_positional(x) for x in op.operands if x.shape or not op.results[0].shape)
    )


class Placement:
    """For one region: `kept` values get memory; `users` and `last_use` follow op order."""

    def __init__(self, region: Region) -> None:
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.last_use: dict[Value, int] = {}
        for position, op in enumerate(region.ops):
            for value in op.uses:
                self.users[value].append(op)
                self.last_use[value] = position
        self.last_use.update(dict.fromkeys(region.results, len(region.ops)))
        self._costs = self._tree_costs(region)
        self.kept: set[Value] = set()
        # For each op, the computations of elements that it is part of, and its depth in them.
        self._homes: dict[Op, set[Op]] = {}
        self._depths: dict[Op, int] = {}
        self._growths: dict[Op, int] = {}  # Of the index, from those computations to its operands.
        for op in reversed(region.ops):
            if op.opcode in POINTWISE:
                self._place(op)
            elif op.opcode in WHOLE:
                self.kept.add(op.result)
        self._release_cheap(region)

    def _release_cheap(self, region: Region) -> None:
        """Stops keeping the arrays that follow in a step or two from others that are kept."""
        costs: dict[Value, int] = {}
        for op in region.ops:
            if op.opcode not in POINTWISE or len(op.results) > 1 or not op.result.shape:
                continue
            cost = sum(costs.get(x, 0) for x in dict.fromkeys(op.operands)) + _own_cost(op)
            in_line = not any(user.regions or _repeats(user) for user in self.users[op.result])
            in_line &= op.opcode != "reindex"  # One is kept only to cut a long index short.
            if cost <= _RECOMPUTE_LIMIT and in_line and cost < self._costs[op.result]:
                self.kept.discard(op.result)
            costs[op.result] = 0 if op.result in self.kept else cost

    def _tree_costs(self, region: Region) -> dict[Value, int]:
        """The operations needed to compute an element from what is surely in memory."""
        costs: dict[Value, int] = {}
        for op in region.ops:
            if op.opcode not in POINTWISE:
                continue
            arrays = [x for x in dict.fromkeys(op.operands) if x.shape or not op.results[0].shape]
            cost = sum(costs.get(x, 0) for x in arrays)
            cost += _own_cost(op)
            if op.opcode == "reindex" and cost > _RECOMPUTE_LIMIT and _repeats(op):
                cost = 0
            costs.update(dict.fromkeys(op.results, min(cost, _DEPTH_LIMIT)))
        return costs

    def _place(self, op: Op) -> None:
        homes: set[Op] = set()
        depth, keep = 0, False
        for value in op.results:
            cost = self._costs[value]
            for user in self.users[value]:
                homes |= self._homes.get(user, {user})
                depth = max(depth, self._depths.get(user, 0) + 1)
                if user.regions:
                    keep |= (cost > 0 and not _walks_once(user, value, cost)) or not value.shape
                elif not value.shape:
                    keep |= any(x.shape for x in (*user.results, *user.operands))
                elif cost > _RECOMPUTE_LIMIT and value in user.operands[:1]:
                    keep |= _repeats(user)
            keep |= len(homes) > 1 and (cost > _RECOMPUTE_LIMIT or not value.shape)
        keep |= depth > _DEPTH_LIMIT or len(op.results) > 1
        # Looking through a reindex is free; it is its operand that may be worth keeping.
        if op.opcode in ("constant", "index") or (op.opcode == "reindex" and op.result.shape):
            keep = False
            if op.opcode == "reindex" and any(
                user.regions or (_repeats(user) and op.result in user.operands[:1])
                for user in self.users[op.result]
            ):
                homes = {*homes, op}
        growth = max(
            (self._growths.get(u, 1) for x in op.results for u in self.users[x]), default=1
        )
        own = algebra.growth(op.attrs["map"]) if op.opcode == "reindex" else 1
        keep |= min(growth, own) > 1 and growth * own > MAX_GROWTH
        self._growths[op] = own if keep else growth * own
        if keep:
            self.kept.update(op.results)
        elif op.opcode not in ("reindex", "gather") or len(homes) > 1:
            self._homes[op] = set(list(homes)[:2])
        if not keep:
            self._depths[op] = depth

    def is_stored_first(self, value: Value) -> bool:
        """Whether a store is the first use of the array, which can then be made in its place."""
        users = self.users[value]
        return bool(value.shape and users) and users[0].opcode == "store"


def _is_positional(value: Value, depth: int = 6) -> bool:
    """Whether the array depends on positions alone, like the borders of `np.pad`."""
    op = value.op
    if op is None or not value.shape or op.opcode == "index":
        return op is not None and op.opcode in ("index", "constant")
    if op.opcode not in ("less", "less_equal", "bit_and", "reindex") or depth == 0:
        return False
    return all(not x.shape or _is_positional(x, depth - 1) for x in op.operands)
