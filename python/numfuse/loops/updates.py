"""Finds the rank-one and rank-two updates that a block of a loop's trips can put off to its end.

In `for k: c[rows, columns] += u * v`, an element is far if every trip of the block updates it, and
nothing else in the block touches it. In an elimination, those are the elements below and to the
right of the block's pivots.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.loops import dependence, ir, nodes, sums
from numfuse.loops.ir import Access, For, Program, Store
from numfuse.loops.nests import linear_strides
from numfuse.loops.nodes import Node
from numfuse.loops.rewriting import Substitution
from numfuse.loops.sums import Block

Factors = tuple[tuple[Node, Node], ...]


@dataclass(frozen=True)
class Far:
    """The positions from `low` up to `high`. Trip `i` of the loop is at `i + shift`."""

    loop: For
    shift: Index
    low: Index
    high: Index


@dataclass(frozen=True)
class Update:
    """`store` adds the sum of `left * right` over the `factors`, which are in the loop's terms."""

    store: Store
    factors: Factors
    row: Symbol  # Numbers the far rows. The bounds of `columns` mention it.
    rows: Far
    columns: Far
    target: Shape  # The store's index, for `row` and the position `column`.
    column: Symbol


def find(program: Program, loop: For, block: Block) -> Iterator[Update]:
    for path, store in sums.stores_in(loop):
        terms = terms_of(store) if len(path) == 3 else None
        if not terms or not all(s.independent for s in path[1:]) or len(path[2].body) > 1:
            continue
        factors = [_sorted(path, *term) for term in terms]
        # A trip may read the first column that it updates.
        for margin in (0, 1) if all(factors) else ():
            found = _far(path, store, block, tuple(filter(None, factors)), margin)
            if found and _is_left_alone(program, path, found, block):
                yield found
                break


def terms_of(s: Store) -> list[tuple[Node, bool]]:
    """The products that the statement adds to its own element, and whether each is subtracted."""
    value, own = s.value, nodes.load(s.buffer, s.index)
    if s.combiner or s.buffer.dtype.char not in "fd" or value.kind not in ("add", "subtract"):
        return []
    if value.args[0] is not own and (value.kind, value.args[1]) != ("add", own):
        return []
    term = value.args[value.args[0] is own]
    terms = [(term, value.kind == "subtract")]
    # Negating a pair would change the sign of a sum that is zero.
    if term.kind in ("add", "subtract") and value.kind == "add":
        terms = [(term.args[0], False), (term.args[1], term.kind == "subtract")]
    is_loud = not any(map(nodes.is_quiet, (value, term, *(x for x, _ in terms))))
    return terms if is_loud and all(x.kind == "multiply" for x, _ in terms) else []


def _sorted(path: tuple[For, ...], product: Node, negated: bool) -> tuple[Node, Node] | None:
    """The factor that is the same for all columns, and the one that is the same for all rows."""
    _, rows, columns = path
    for left, right in product.args, product.args[::-1]:
        is_shared = right.buffers <= rows.buffers and right.leaves & rows.bound <= {
            rows.var,
            columns.var,
        }
        if columns.var not in left.leaves and columns.var in right.leaves and is_shared:
            return nodes.primitive("negate", left.dtype, left) if negated else left, right
    return None


def _shift(store: Store, loop: For, inside: set[Symbol]) -> Index | None:
    """How far an axis of the target is ahead of the loop's counter."""
    for e in store.index:
        line = algebra.split_linear(e, loop.var)
        if line and line[0] == 1 and inside.isdisjoint(algebra.leaves(e)):
            return line[1]
    return None


def _far(
    path: tuple[For, ...], store: Store, block: Block, factors: Factors, margin: int
) -> Update | None:
    loop, rows, columns = path
    shifts = _shift(store, rows, {columns.var}), _shift(store, columns, set())
    needed = nodes.leaves_of((*store.index, *rows.indices(), *columns.indices())) & loop.bound
    if shifts[0] is None or shifts[1] is None or not needed <= {s.var for s in path}:
        return None
    places: dict[algebra.Atom, Index] = {loop.var: block.trip}
    found: list[tuple[Far, Symbol]] = []
    for inner, shift in (rows, shifts[0]), (columns, shifts[1]):
        assert inner.extent is not None
        start, end = Substitution(places).indices((shift, shift + algebra.maximum(inner.extent, 0)))
        low = dependence.extreme(start, {block.row}, True)
        high = dependence.extreme(end, {block.row}, False)
        if low is None or high is None:
            return None
        if found:
            low, high = low + margin * (low != start), high - margin * (high != end)
        if not algebra.nonnegative(high - low):
            return None
        var = Symbol(None, low, high - 1) if found else ir.loop_variable(high - low)
        places[inner.var] = var.expr - start + (0 if found else low)
        found.append((Far(inner, shift, low, high), var))
    (far_rows, row), (far_columns, column) = found
    placed = Substitution(places)
    target = placed.indices(store.index)
    if block.row in nodes.leaves_of(target) or store.buffer not in loop.buffers:
        return None
    if any(row in placed.node(right).leaves for _, right in factors):
        return None
    # With one end fixed, the rows' spans all lie within the longest.
    ends = far_columns.low, far_columns.high
    slopes = [algebra.split_linear(e, row) for e in ends if row in algebra.leaves(e)]
    if len(slopes) > 1 or not all(line and isinstance(line[0], int) for line in slopes):
        return None
    if not linear_strides(store.buffer, target, (row, column)):
        return None
    return Update(store, factors, row, far_rows, far_columns, target, column)


def _is_left_alone(program: Program, path: tuple[For, ...], found: Update, block: Block) -> bool:
    """Whether no other access of the block can meet a far element."""
    loop, store = path[0], found.store
    operands = (x for pair in found.factors for x in pair)
    reads = tuple(map(ir.reading, operands))

    def without(body: ir.Body) -> ir.Body:
        return tuple(
            t for s in body for t in (reads if s is store else [ir.map_bodies(s, without)])
        )

    others = For(
        block.row, block.count, Substitution({loop.var: block.trip}).body(without(loop.body))
    )
    pairs = dependence.clashes(program, [Access(store.buffer, found.target, True)], others.accesses)
    inner = others.bound | {found.row, found.column}
    return all(dependence.disjoint(a, b, inner) for a, b in pairs)
