"""Stores to rectangular parts of an array, and the rims that they leave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.loops import cost, dependence, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Body, For, Program, Statement, Store
from numfuse.loops.nests import Nest, memory_order
from numfuse.loops.rewriting import Substitution

# Instructions in a value that is worth repeating for each side of a rim.
_MAX_RIM_COST = 12
_MIN_SIZE = 1024  # Elements from which filling a rim beats filling the array. An estimate.
_WINDOW = 16  # Statements searched for the next store, which keeps compile time linear.


class Box(NamedTuple):
    """The elements that a nest of loops writes, once each."""

    store: Store
    start: Shape
    shape: Shape

    @property
    def is_most_of_array(self) -> bool:
        return 4 * cost.estimate(algebra.product(self.shape)) >= 3 * cost.estimate(
            self.store.buffer.size
        )


def box_of(statement: Statement) -> Box | None:
    extents: dict[algebra.Atom, Index] = {}
    while isinstance(statement, For) and statement.independent and len(statement.body) == 1:
        assert statement.extent is not None
        extents[statement.var], statement = statement.extent, statement.body[0]
    if not extents or not isinstance(statement, Store) or statement.combiner:
        return None
    own = [algebra.leaves(e) & extents.keys() for e in statement.index]
    if any(len(found) != 1 for found in own) or len(set().union(*own)) != len(own):
        return None
    variables = [var for (var,) in own]
    start = tuple(e - var.expr for e, var in zip(statement.index, variables, strict=True))
    shape = tuple(extents[var] for var in variables)
    return None if nodes.leaves_of(start + shape) & extents.keys() else Box(statement, start, shape)


def rim(shape: Shape, box: Box, order: Sequence[int]) -> Iterator[tuple[Shape, Shape]]:
    """The (start, shape) of slabs that together hold every element outside the box."""
    start: list[Index] = [0] * len(shape)
    sizes = list(shape)
    for axis in order:
        end = box.start[axis] + box.shape[axis]
        for low, high in ((0, box.start[axis]), (end, shape[axis])):
            # An empty box may start anywhere.
            low, high = (algebra.maximum(algebra.minimum(e, shape[axis]), 0) for e in (low, high))
            start[axis], sizes[axis] = low, high - low
            if low != high:
                yield tuple(start), tuple(sizes)
        start[axis], sizes[axis] = box.start[axis], box.shape[axis]


def trim_overwritten(program: Program, machine: Machine) -> Program:
    """Fills only the rim of an array whose inside is stored next, as after `new = old.copy()`."""

    def visit(body: Body) -> Body:
        result: list[Statement] = []
        for k, s in enumerate(body):
            if For not in s.kinds:
                result.append(s)
            elif (box := box_of(s)) is None:
                result.append(ir.map_bodies(s, visit))
            else:
                result += _trimmed(program, machine, box, body[k + 1 : k + _WINDOW]) or [s]
        return tuple(result)

    return replace(program, body=visit(program.body))


def _trimmed(program: Program, machine: Machine, first: Box, following: Body) -> Body:
    buffer = first.store.buffer
    if first.shape != buffer.shape or cost.estimate(buffer.size) < _MIN_SIZE:
        return ()
    if cost.straight_cost(machine, (first.store,)) > _MAX_RIM_COST or len(buffer.shape) > 3:
        return ()
    for s in following:
        if ir.Check in s.kinds and program.is_visible(buffer):
            return ()
        touching = [
            b for _, b in dependence.clashes(program, first.store.own_accesses(), s.accesses)
        ]
        if touching:
            inside = box_of(s)
            if not (
                inside and touching == list(inside.store.own_accesses()) and inside.is_most_of_array
            ):
                return ()
            known = {name for earlier in following for name in earlier.defines()}
            if inside.store.buffer is not buffer or known & nodes.leaves_of(
                inside.start + inside.shape
            ):
                return ()
            order = memory_order(buffer)
            return tuple(
                t for slab in rim(buffer.shape, inside, order) for t in _part(first, *slab, order)
            )
    return ()


def _part(box: Box, start: Shape, shape: Shape, order: Sequence[int]) -> Body:
    nest = Nest(shape)
    variables = (next(algebra.atoms(e)) for e in box.store.index)
    moved = {var: i + offset for var, i, offset in zip(variables, nest.index, start, strict=True)}
    return nest.finish(Substitution(moved).statement(box.store), order)
