"""Finds the copies of whole arrays in a time loop that could hand over their memory instead.

After `old = u.copy()`, if `u` is next overwritten but for its rim, `old` can take `u`'s memory and
`u` that of `old`. Only the rim is then copied.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from numfuse.loops import ir, nodes
from numfuse.loops.boxes import Box, box_of
from numfuse.loops.ir import Body, For, Statement
from numfuse.loops.nests import copy_elements, memory_order
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Substitution


class Move(NamedTuple):
    target: Buffer
    source: Buffer
    refill: Box | None  # What is next stored in the source, if it is ever used again.
    in_next_trip: bool = False  # Whether that store comes only then, and so never after the last.


def with_snapshots(body: Body, buffer: Buffer) -> Body:
    """Copies `buffer` before each store of most of it from a temporary made of its neighbours.

    The store can then go to other memory than its neighbours are in, and needs no temporary.
    """
    result: list[Statement] = []
    local = {s.buffer for s in body if isinstance(s, ir.Alloc)}
    blocked: set[Buffer] = set()  # Temporaries whose making reads several elements at a time.
    for statement in body:
        if box := box_of(statement):
            sources = [a.buffer for a in statement.accesses if not a.writes]
            follows = any(b in blocked and b.shape == box.shape for b in sources)
            if box.store.buffer is buffer:
                if follows and box.is_most_of_array and not whole_copy(statement):
                    result += _snapshot(buffer)
                    blocked = set()
            elif box.store.buffer in local and (follows or sources.count(buffer) > 1):
                blocked.add(box.store.buffer)
        result.append(statement)
    return tuple(result)


def _snapshot(buffer: Buffer) -> Body:
    order = memory_order(buffer)
    old = nodes.temporary(buffer.dtype, buffer.shape, order)
    return ir.Alloc(old), *copy_elements(
        lambda at: (buffer, at), lambda at: (old, at), buffer.shape, order
    )


def whole_copy(statement: Statement) -> tuple[Buffer, Buffer] | None:
    """The target and the source, if the statement only copies one array to another."""
    box = box_of(statement)
    if box is None or box.store.value.kind != "load" or any(e != 0 for e in box.start):
        return None
    target, (source, index) = box.store.buffer, box.store.value.detail
    is_whole = box.shape == target.shape == source.shape and index == box.store.index
    return (target, source) if is_whole and source is not target else None


def find(loop: For, among: Set[Buffer], local: Set[Buffer]) -> list[Statement | Move]:
    """The loop's body with moves for copies. What reads a source later reads its target."""
    body = list(loop.body)
    result: list[Statement | Move] = []
    for k in range(len(body)):
        pair = whole_copy(body[k])
        move = pair and among >= set(pair) and _as_move(loop, body, k, *pair, local)
        result.append(move or body[k])
    return result


def _as_move(
    loop: For, body: list[Statement], k: int, target: Buffer, source: Buffer, local: Set[Buffer]
) -> Move | None:
    """If the k-th statement can be a move, changes those after it to suit."""
    instead = Substitution(buffers={source: lambda at: (target, at)})
    changed: dict[int, Statement] = {}
    move = Move(target, source, None) if source in local else None
    are_equal, is_kept = True, True  # The two arrays; and the target.
    for j in (*range(k + 1, len(body)), *range(0 if source in local else k)):
        s, box = body[j], box_of(body[j])
        reads = any(a.buffer is source and (a.combiner or not a.writes) for a in s.accesses)
        is_refill = box and box.store.buffer is source and box.is_most_of_array
        is_mixed = not (is_refill or s.written.isdisjoint((source, target)))
        if reads and (j < k or is_mixed or not are_equal):
            return None
        if box and is_refill:
            late = loop.bound if j < k else {name for t in body[k:j] for name in t.defines()}
            if not late.isdisjoint(nodes.leaves_of(box.start + box.shape)):
                return None
            if j < k and not is_kept:
                return None
            changed[j] = _with_store(s, replace(box.store, value=instead.node(box.store.value)))
            move = Move(target, source, box, j < k)
            break
        if reads:
            (changed[j],) = instead.statement(s)
        if j > k:
            moves_on = (whole_copy(s) or (None, None))[1] in (source, target)
            is_kept &= not (is_mixed or moves_on)
        are_equal &= not is_mixed
    for j, s in changed.items() if move else ():
        body[j] = s
    return move


def _with_store(nest: Statement, store: ir.Store) -> Statement:
    if isinstance(nest, For):
        return replace(nest, body=(_with_store(nest.body[0], store),))
    return store
