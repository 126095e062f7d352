"""Trees of branches whose regions are still open, and how they are closed into HLO."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from numfuse.frontend.forms import Horizon, Slots
from numfuse.frontend.values import State, either
from numfuse.hlo import algebra, folding
from numfuse.hlo.blocks import Block
from numfuse.hlo.ir import Op, RefType, Type, Value
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.ops.tracing import builder

# Kinds of leaf. Any other object is a jump to the loop or function that made it.
NEXT, DEAD = "next", "dead"
# Scalar ops that an arm may have and still become a selection (an estimate).
_MAX_SPECULATED = 24


@dataclass(frozen=True, eq=False)
class Leaf:
    block: Block
    kind: Hashable
    state: State

    @property
    def kinds(self) -> frozenset[Hashable]:
        return frozenset([self.kind])


@dataclass(frozen=True, eq=False)
class Fork:
    """A branch at the end of `block`, made at `time` in `state`. `arms` has the true one first."""

    block: Block
    condition: Value
    time: int
    state: State
    arms: Sequence[Tree]

    @cached_property
    def kinds(self) -> frozenset[Hashable]:
        return self.arms[0].kinds | self.arms[1].kinds


Tree: TypeAlias = Leaf | Fork


def leaves(tree: Tree) -> Iterator[Leaf]:
    """The leaves that can be reached."""
    pending = [tree]
    while pending:
        tree = pending.pop()
        if isinstance(tree, Fork):
            pending += reversed(tree.arms)
        elif tree.kind != DEAD:
            yield tree


def renamed(tree: Tree, old: Hashable, new: Hashable = NEXT) -> Tree:
    if old not in tree.kinds:
        return tree
    if isinstance(tree, Leaf):
        return replace(tree, kind=new)
    return replace(tree, arms=[renamed(arm, old, new) for arm in tree.arms])


def spliced(tree: Tree, parent: Block) -> Tree:
    """`tree`, with the ops of its block moved to the end of that block's parent."""
    parent.ops += tree.block.ops
    parent.shared = tree.block.shared | parent.shared
    parent.contents = tree.block.contents
    return replace(tree, block=parent)


def fork(tree: Fork) -> Tree:
    """`tree`, unless an arm always raises: that is closed at once, and the other takes over."""
    dead = [arm.kinds == {DEAD} for arm in tree.arms]
    if not any(dead):
        return tree
    b, k = builder(), dead.index(True)
    doomed, location = tree.arms[k].block, b.location
    before, last = doomed.ops[:-1], doomed.ops[-1] if doomed.ops else None
    with b.inside(tree.block):
        if last and _always_fails(last) and _harmless(before):
            tree.block.ops += before
            ok = tree.condition if k else b.elementwise("bit_not", tree.condition)
            b.location = last.location
            b.check(ok, last.attrs["error"], last.attrs["message"], *last.operands[1:])
            b.location = location
        else:
            arms: list[tuple[Block, Sequence[Value]]] = [(doomed, ()), (b.block(), ())]
            b.cond(tree.condition, arms[:: -1 if k else 1], [])
    return spliced(tree.arms[1 - k], tree.block)


def _always_fails(op: Op) -> bool:
    return op.opcode == "check" and folding.constant_of(op.operands[0]) is not None


def _harmless(ops: Sequence[Op]) -> bool:
    """Whether these may run even when their arm is not taken."""

    def harmless(op: Op) -> bool:
        if op.opcode in PRIMITIVES and not op.opcode.startswith(
            ("quotient", "remainder", "signal")
        ):
            exact = all(x.dtype.kind in "biu" for x in op.operands) and op.result.dtype.char != "e"
            return not op.result.shape and (exact or not PRIMITIVES[op.opcode].may_signal)
        return op.opcode in ("constant", "index")

    return len(ops) <= _MAX_SPECULATED and all(map(harmless, ops))


def placeholder(declared: Type) -> Value:
    """Some value of this type, for a slot that will not be read."""
    b = builder()
    if not isinstance(declared, RefType):
        return b.constant(0, declared.dtype)

    def empty(atom: algebra.Atom) -> int | None:
        return 0 if isinstance(atom, algebra.Symbol) and atom.source.value is None else None

    declared = declared.map_indices(lambda e: algebra.rewrite(e, empty))
    # A pass may copy it, so its memory must exist.
    reach = [stride * (n - 1) for stride, n in zip(declared.strides, declared.shape, strict=True)]
    below, above = (sum(algebra.maximum(sign * e, 0) for e in reach) for sign in (-1, 1))
    memory = b.alloc(declared.dtype, (below + above + 1,))
    return b.reinterpret(memory, declared, below * declared.dtype.itemsize)


def filled(slots: Slots, types: Sequence[Type]) -> Iterator[Value]:
    return (slot or placeholder(declared) for slot, declared in zip(slots, types, strict=True))


def close(tree: Tree, types: Sequence[Type], slots: dict[Leaf, Slots]) -> Slots:
    """Emits the branches of `tree`. Gives the slots of whichever leaf is reached at run time."""
    if isinstance(tree, Leaf):
        given = slots.get(tree, [])
        return given + [None] * (len(types) - len(given))
    b, outside = builder(), Horizon({}, {}, tree.time)
    pairs = list(zip(*(close(arm, types, slots) for arm in tree.arms), strict=True))
    results: Slots = [x or y for x, y in pairs]
    pending: dict[tuple[tuple[Value | None, ...], Type], list[int]] = {}
    for k, (x, y) in enumerate(pairs):
        either_one = results[k]
        if either_one and ((x and y and x is not y) or not outside.sees(either_one)):
            pending.setdefault(((x, y), types[k]), []).append(k)
    blocks = [arm.block for arm in tree.arms]
    with b.inside(tree.block):
        scalars = not any(isinstance(declared, RefType) for _, declared in pending)
        if scalars and all(_harmless(block.ops) for block in blocks):
            for block in blocks:
                tree.block.ops += block.ops
            merged: Sequence[Value | None] = [
                either(tree.condition, x, y) if x and y else x or y for (x, y), _ in pending
            ]
        else:
            arms = []
            for side, block in enumerate(blocks):
                with b.inside(block):
                    arms.append((block, [pair[side] or placeholder(t) for pair, t in pending]))
            merged = b.cond(tree.condition, arms, [declared for _, declared in pending])
    for value, places in zip(merged, pending.values(), strict=True):
        for k in places:
            results[k] = value
    return results


def close_errstate(
    ignored: int, body: Block, time: int, slots: Slots, types: Sequence[Type]
) -> Slots:
    """Emits a region that was opened at `time`, and gives the slots as they are after it."""
    outside = Horizon({}, {}, time)
    inner = {x: t for x, t in zip(slots, types, strict=True) if x and not outside.sees(x)}
    results = builder().errstate(ignored, body, list(inner), list(inner.values()))
    renaming = dict(zip(inner, results, strict=True))
    return [x and renaming.get(x, x) for x in slots]
