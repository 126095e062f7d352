"""Sums the short rows of a sparse matrix without the bookkeeping of a pairwise sum.

A few sums that take the terms in turn are as accurate, up to some length, and hide each other's
latency. The last turn is always whole, with its spare terms masked, so that a row has only one
branch that is hard to predict.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import SUM_BLOCK, Machine
from numfuse.loops.ir import Alloc, Body, For, Let, Program, Statement, Store
from numfuse.loops.nests import at_most
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import at_trip

# The sums for rows that are at least so long on average; shorter ones get one. On Zen 3, four were
# 30% slower than one on rows of 5 terms, and 25% faster on rows of 23.
_SUMS, _LONG_ROW = 4, 12
# Instructions in a body that is worth copying for each sum. An estimate.
_MAX_SIZE = 20


def shorten_segments(program: Program, machine: Machine) -> Program:
    def attempt(loop: For, around: tuple[For, ...]) -> Body:
        if not _is_segment(machine, loop):
            return ()
        rows = math.prod(cost.trips(s) for s in around if s.independent)
        return _by_length(loop, _SUMS if _elements(loop) >= _LONG_ROW * rows else 1)

    return replace(program, body=ir.map_outside_lanes(program.body, attempt))


def _is_segment(machine: Machine, loop: For) -> bool:
    if not (loop.ragged and loop.independent) or loop.threaded:
        return False
    *names, store = loop.body or (loop,)
    if not (
        isinstance(store, Store) and store.combiner == "add" and store.buffer.dtype.kind == "f"
    ):
        return False
    if not loop.bound.isdisjoint(nodes.leaves_of(store.index)):
        return False
    return (
        all(isinstance(s, Let) for s in names) and cost.code_size(machine, loop.body) <= _MAX_SIZE
    )


def _elements(loop: For) -> int:
    """About how many terms all the rows have together."""
    return min((cost.estimate(access.buffer.size) for access in loop.moving), default=0)


def _by_length(loop: For, count: int) -> Body:
    assert loop.extent is not None
    store, most = loop.body[-1], SUM_BLOCK * count
    assert isinstance(store, Store)
    last = Symbol(None, 0, algebra.minimum(most, loop.extent) - 1)
    sums = [nodes.temporary(store.buffer.dtype) for _ in range(count)]

    def term(trip: Index, total: Buffer, beyond: Index = 0) -> Body:
        *names, own = at_trip(loop, trip, fresh=True)
        assert isinstance(own, Store)
        return (*names, Store(total, (), _masked(own.value, beyond), "add", location=own.location))

    turns = last.expr // count
    turn = ir.loop_variable(turns)
    whole = (s for k, total in enumerate(sums) for s in term(turn.expr * count + k, total))
    short: list[Statement] = [Let(last, nodes.index(loop.extent - 1))]
    for total in sums:
        short += Alloc(total), Store(total, (), nodes.constant(0, total.dtype))
    short.append(For(turn, turns, tuple(whole)))
    for k, total in enumerate(sums):
        trip = turns * count + k
        short += term(algebra.minimum(trip, last.expr), total, k - last.expr % count)
    add = functools.partial(nodes.primitive, "add", store.buffer.dtype)
    parts = list(map(nodes.load, sums))
    while len(parts) > 1:
        parts = list(map(add, parts[::2], parts[1::2]))
    short.append(replace(store, value=parts[0]))
    rest = ir.If(at_most(1, loop.extent), tuple(short))
    return (ir.If(at_most(loop.extent, most), (rest,), (loop,)),)


def _masked(value: Node, beyond: Index) -> Node:
    """`value`, or zero if `beyond` is positive. LLVM would make any plainer choice a branch."""
    if algebra.nonnegative(-beyond):
        return value
    bits = np.dtype(f"i{value.dtype.itemsize}")
    masks = -(np.arange(-_SUMS, _SUMS) <= 0).astype(bits)
    mask = nodes.load(Buffer(bits, masks.shape, (1,), table=masks), [beyond + _SUMS])
    kept = nodes.primitive("bit_and", bits, nodes.primitive("bitcast", bits, value), mask)
    return nodes.primitive("bitcast", value.dtype, kept)
