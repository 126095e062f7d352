"""Wraps the computation of one element in loops, in the order that suits memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index, Shape, Symbol
from numfuse.hlo.ir import BOOL
from numfuse.loops import cost, ir, nodes
from numfuse.loops.ir import Access, Body, Statement
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Relocation

# Axes up to this long are unrolled or held in registers, rather than vectorised along.
SHORT_AXIS = 16
# Elements that fill a vector register, and that fit in a second-level cache with room to spare.
_VECTOR_AXIS, _CACHED_ELEMENTS = 4, 16 * 1024


def slope(offset: Index, var: Symbol) -> Index | None:
    """How far `offset` moves when `var` steps, away from the ends of any wrap or clamp."""

    def straighten(atom: algebra.Atom) -> Index | None:
        if (
            not isinstance(atom, Apply)
            or atom.kind == "div"
            or var not in algebra.leaves(atom.expr)
        ):
            return None
        return algebra.rewrite(atom.a if var in algebra.leaves(atom.a) else atom.b, straighten)

    line = algebra.split_linear(offset, var)
    line = line or algebra.split_linear(algebra.rewrite(offset, straighten), var)
    return line[0] if line else None


def linear_strides(
    buffer: Buffer, index: Shape, variables: Sequence[Symbol]
) -> tuple[Index, Shape] | None:
    """An element's offset where the variables are 0, and its stride along each, if it has one."""
    offset = algebra.expand_remainders(algebra.dot(index, buffer.strides))
    strides = []
    for var in variables:
        line = algebra.split_linear(offset, var)
        if line is None or not algebra.leaves(line[0]).isdisjoint(variables):
            return None
        strides.append(line[0])
        offset = line[1]
    return offset, tuple(strides)


def memory_order(buffer: Buffer) -> list[int]:
    """The buffer's axes, outermost first."""
    return sorted(range(len(buffer.shape)), key=lambda axis: -cost.estimate(buffer.strides[axis]))


def strides_along(accesses: Iterable[Access], loops: Mapping[int, Symbol]) -> list[dict[int, int]]:
    """For each access, about how far it moves with each of the numbered loops that moves it."""
    result = []
    for access in accesses:
        offset = access.buffer.offset(access.index) if access.index else 0
        slopes = {
            k: slope(offset, var) for k, var in loops.items() if var in algebra.leaves(offset)
        }
        result.append({k: cost.estimate(s) for k, s in slopes.items() if s is not None})
    return result


def memory_ranks(steps: Sequence[Mapping[int, int]], sizes: Mapping[int, int]) -> dict[int, int]:
    """Lower for loops that should be further out. Each access votes, by its size, for its order."""
    votes = dict.fromkeys(itertools.permutations(sizes, 2), 0)
    for step in steps:
        weight = math.prod(sizes[k] for k in step)
        for a, b in itertools.permutations(step, 2):
            votes[a, b] += weight * (step[a] > step[b])
    return {
        a: sum((votes[a, b] < votes[b, a]) - (votes[a, b] > votes[b, a]) for b in sizes if b != a)
        for a in sizes
    }


class Nest:
    """The loops over `shape`. `lets` collects the data-dependent indices that the body needs."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.vars = [ir.loop_variable(n) for n in shape]
        self.index: Shape = tuple(
            0 if n == 1 else v.expr for v, n in zip(self.vars, shape, strict=True)
        )
        self.lets: list[ir.Let] = []
        self.memo: dict[object, Node] = {}

    def name(self, value: Node, low: Index, high: Index) -> Index:
        """An int64 node, which lies between the bounds, as an index."""
        if (known := nodes.index_of(value)) is not None:
            return known
        for let in self.lets:
            if let.value is value:
                return let.symbol.expr
        self.lets.append(ir.Let(Symbol(None, low, high), value))
        return self.lets[-1].symbol.expr

    def order(self, statements: Sequence[Statement], summed: Sequence[int] = ()) -> list[int]:
        """The axes, outermost first."""
        axes = [axis for axis, n in enumerate(self.shape) if n != 1]
        if len(axes) < 2:
            return list(range(len(self.shape)))
        sizes = [cost.estimate(n) for n in self.shape]
        accesses = [a for s in (*self.lets, *statements) for a in s.accesses]
        steps = strides_along(accesses, {axis: self.vars[axis] for axis in axes})
        ranks = memory_ranks(steps, {axis: sizes[axis] for axis in axes})
        long = {axis for axis in axes if sizes[axis] > SHORT_AXIS}

        def goes_inside(axis: int) -> bool:
            # A short axis goes inside the long ones when that reuses what lacks it.
            reuses = axis in summed or any(
                axis not in step and long <= step.keys() for step in steps
            )
            return bool(long) and axis not in long and reuses

        axes.sort(key=lambda axis: (goes_inside(axis), ranks[axis]))
        # While the operands stay in cache, summing inside the last axis keeps sums in registers.
        last, sums = axes[-1], [axis for axis in axes if axis in summed]
        if sums and last not in summed and sizes[last] >= _VECTOR_AXIS:
            if math.prod(sizes[axis] for axis in (*sums, last)) <= _CACHED_ELEMENTS:
                axes = [axis for axis in axes if axis not in summed] + sums
        return [axis for axis, n in enumerate(self.shape) if n == 1] + axes

    def wrap(
        self, body: Sequence[Statement], order: Sequence[int], independent: bool = True
    ) -> Body:
        """Puts `body` in the loops over the axes `order`, with each index as far out as can be."""
        inner = tuple(body)
        for axis in reversed(order):
            if self.shape[axis] != 1:
                inner = (*self._take_lets(self.vars[axis]), *inner)
                inner = (ir.For(self.vars[axis], self.shape[axis], inner, independent),)
        return inner

    def finish(
        self, body: Sequence[Statement], order: Sequence[int], independent: bool = True
    ) -> Body:
        """`wrap`, for the outermost axes."""
        inner = self.wrap(body, order, independent)
        if not self.lets:
            return inner
        # An index that no loop moves must still not be read when there is nothing to compute.
        return when_not_empty(algebra.product(self.shape), (*self.lets, *inner))

    def _take_lets(self, var: Symbol) -> list[ir.Let]:
        moving, taken = {var}, []
        for let in self.lets:
            if not let.leaves.isdisjoint(moving):
                moving.add(let.symbol)
                taken.append(let)
        self.lets = [let for let in self.lets if let not in taken]
        return taken


def nested(axes: Sequence[tuple[Symbol, Index]], body: Body) -> Body:
    """`body` in an independent loop for each variable and extent, the first outermost."""
    for var, extent in reversed(axes):
        body = (ir.For(var, extent, body, independent=True),)
    return body


def copy_elements(
    source: Relocation, target: Relocation, shape: Shape, order: Sequence[int]
) -> Body:
    nest = Nest(shape)
    return nest.finish([ir.Store(*target(nest.index), nodes.load(*source(nest.index)))], order)


def at_most(a: Index, b: Index) -> Node:
    return nodes.primitive("less_equal", BOOL, nodes.index(a), nodes.index(b))


def when_not_empty(size: Index, body: Body) -> Body:
    some = at_most(1, size)
    return body if some is nodes.TRUE else (ir.If(some, body),)


def ceil_divide(a: Index, b: Index) -> Index:
    return algebra.floor_divide(a + b - 1, b)


def named(e: Index, low: int, high: int = algebra.INT64_MAX) -> tuple[Index, Body]:
    """A symbol for a long expression, and the statement that defines it."""
    if isinstance(e, int):
        return e, ()
    symbol = Symbol(None, low, min(high, algebra.interval(e)[1]))
    return symbol.expr, (ir.Let(symbol, nodes.index(e)),)
