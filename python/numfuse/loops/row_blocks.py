"""Runs a loop over the rows of matrix products in blocks, with one call for each product.

The rest of the loop's body runs over the block's rows between the calls, so what they pass to each
other stays in cache. A product that fills the machine by itself is one block, which the library
shares among threads. Blocks depend on sizes and on the hardware, never on the thread count.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.hlo.ir import INT64
from numfuse.loops import cost, ir, nodes, product_calls
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, Let, Program, RowProduct, Statement, Store
from numfuse.loops.nests import at_most, ceil_divide, memory_order, named, nested
from numfuse.loops.nodes import Buffer
from numfuse.loops.rewriting import Substitution

# Rows in a block. The kernels copy the right operand once for each block: on Zen 3, 72 to 240 rows
# were within 4% of each other. The least is an estimate.
_MIN_ROWS, _MAX_ROWS = 24, 144
# Bytes in a right operand from which the library's own blocking is faster. On Zen 3 the two were
# level at 4 MiB, and the library was 15% ahead at 16 MiB.
_LARGE_OPERAND = 2**22
# Trips of a loop around a product, for each core, from which it alone keeps all cores busy.
_AMPLE_TRIPS = 4
# Blocks of terms up to which each keeps its partial result until all are done. An estimate.
_FEW_BLOCKS = 8


def multiply_in_blocks(program: Program, machine: Machine) -> Program:
    def visit(body: Body, around: int) -> Body:
        result: list[Statement] = []
        for s in body:
            if isinstance(s, RowProduct) or RowProduct not in s.kinds:
                result.append(s)
            elif isinstance(s, For) and _products(rows := _stacked(s)):
                result += _Blocks(machine, replace(rows, body=visit(rows.body, 1)), around).body()
            else:
                trips = cost.trips(s) if isinstance(s, For) and s.independent else 1
                result.append(s.with_bodies([visit(arm, max(around, trips)) for arm in s.bodies()]))
        return tuple(result)

    return replace(program, body=visit(program.body, 1))


def _products(loop: For) -> list[RowProduct]:
    return [s for s in loop.body if isinstance(s, RowProduct)]


def _stacked(loop: For) -> For:
    """One loop over the rows of many short matrices, if they all meet the same right operands."""
    inner = loop.body[0]
    if len(loop.body) > 1 or not (loop.independent and isinstance(inner, For) and _products(inner)):
        return loop
    if not isinstance(inner.extent, int) or not 0 < inner.extent < 2 * _MIN_ROWS:
        return loop
    assert loop.extent is not None
    extent = algebra.maximum(loop.extent, 0) * inner.extent
    var = ir.loop_variable(extent)
    matrix, row = var.expr // inner.extent, algebra.modulo(var.expr, inner.extent)
    body = Substitution({loop.var: matrix, inner.var: row}).body(inner.body)
    stacked = For(var, extent, body, independent=True)
    fits = all(var not in s.leaves for s in body if isinstance(s, Alloc)) and all(
        not s.by_terms
        and var not in nodes.leaves_of((*s.right[1], *s.sizes))
        and product_calls.is_strided(s, var)
        for s in _products(stacked)
    )
    return stacked if fits else loop


class _Blocks:
    def __init__(self, machine: Machine, loop: For, around: int) -> None:
        assert loop.extent is not None
        self.machine, self.loop, self.total = machine, loop, algebra.maximum(loop.extent, 0)
        self.parts = _parts(_with_saved_names(loop.body))
        self.passed = _passed_on(self.parts)
        row_bytes = sum(cost.estimate(b.size) * b.dtype.itemsize for b in set(self.passed.values()))
        self.height, naming = _height(machine, loop, row_bytes, around)
        self.blocks = 1 if self.height == self.total else ceil_divide(self.total, self.height)
        self.block = ir.loop_variable(self.blocks)
        self.first = 0 if self.blocks == 1 else self.block.expr * self.height
        is_even = self.blocks * self.height == self.total
        left = self.total - self.first
        self.count = self.height if is_even else algebra.minimum(self.height, left)
        self.before: list[Statement] = [*naming]
        self.after: list[Statement] = []

    def body(self) -> Body:
        made = {buffer: taller(buffer, self.height) for buffer in self.passed.values()}
        tall = {buffer: made[home] for buffer, home in self.passed.items()}
        body: list[Statement] = [*map(Alloc, made.values())]
        for part in self.parts:
            kept = tuple(s for s in part if not (isinstance(s, Alloc) and s.buffer in tall))
            if not any(s.written for s in kept):
                continue
            row = ir.loop_variable(self.count)
            moved = {old: functools.partial(in_row, new, row) for old, new in tall.items()}
            kept = Substitution({self.loop.var: self.first + row.expr}, moved, fresh=True).body(
                kept
            )
            if kept and isinstance(kept[0], RowProduct):
                body += self._multiplying(kept[0], row)
            else:
                body.append(For(row, self.count, kept, independent=True))
        if self.blocks != 1:
            body = [For(self.block, self.blocks, tuple(body), independent=True)]
        return (*self.before, *body, *self.after)

    def _multiplying(self, product: RowProduct, row: Symbol) -> Body:
        def calls(product: RowProduct) -> Body:
            return product_calls.calls(self.machine, product, row, self.count, self.total)

        if not product.by_terms or self.blocks == 1:
            return calls(product)

        def each(statement: Store) -> Body:
            axes = list(zip(product.vars, product.sizes, strict=True))
            return Substitution(fresh=True).body(nested(axes, (statement,)))

        dtype, at = product.out[0].dtype, tuple(var.expr for var in product.vars)
        if isinstance(self.blocks, int) and 0 < self.blocks <= _FEW_BLOCKS:
            # The sum of the partial results can then share a threaded loop with what uses it.
            partials = nodes.temporary(dtype, (self.blocks, *product.sizes))
            terms = (nodes.load(partials, (k, *at)) for k in range(self.blocks))
            total = functools.reduce(functools.partial(nodes.primitive, "add", dtype), terms)
            self.before.append(Alloc(partials))
            self.after += each(Store(*product.out, total, location=product.location))
            return calls(replace(product, out=(partials, (self.block.expr, *at))))
        partial = nodes.temporary(dtype, product.sizes)
        self.before += each(Store(*product.out, nodes.constant(0, dtype)))
        adding = Store(*product.out, nodes.load(partial, at), "add", location=product.location)
        return Alloc(partial), *calls(replace(product, out=(partial, at))), *each(adding)


def in_row(buffer: Buffer, row: Symbol, index: Shape) -> tuple[Buffer, Shape]:
    return buffer, (row.expr, *index)


def _passed_on(parts: Sequence[Body]) -> dict[Buffer, Buffer]:
    """The buffers that live from one part to another, each with the one whose memory it uses."""
    users: dict[Buffer, list[Body]] = {
        s.buffer: [] for part in parts for s in part if isinstance(s, Alloc)
    }
    for part in parts:
        for buffer in users.keys() & {b for s in part for b in (*s.buffers, *s.defines())}:
            users[buffer].append(part)
    homes: dict[Buffer, Buffer] = {}
    spare: list[Buffer] = []
    for buffer, (first, *others) in users.items():
        if not others:
            continue
        # Writing over a buffer that has served keeps a block's memory small.
        old = next(
            (b for b in spare if users[b][-1] is first and _hands_over(first, b, buffer)), None
        )
        homes[buffer] = homes[old] if old else buffer
        spare = [b for b in (*spare, buffer) if b is not old]
    return homes


def _hands_over(part: Body, old: Buffer, new: Buffer) -> bool:
    """Whether the statements are done with each element of `old` before they use it of `new`."""
    if (old.dtype, old.shape, old.strides) != (new.dtype, new.shape, new.strides):
        return False
    rest = list(itertools.dropwhile(lambda s: new not in s.buffers, part))
    if not rest or any(old in s.buffers for s in rest[1:]):
        return False
    s = rest[0]
    if isinstance(s, For) and old in s.buffers:
        indices = {a.index for a in s.accesses if a.buffer in (old, new)}
        return indices == {(s.var.expr,)} and _hands_over(s.body, old, new)
    if isinstance(s, Store) and not s.combiner:
        return all(a.index == s.index for a in s.accesses if a.buffer is old)
    return old not in s.buffers


def taller(buffer: Buffer, height: Index) -> Buffer:
    order = (0, *(axis + 1 for axis in memory_order(buffer)))
    return nodes.temporary(buffer.dtype, (height, *buffer.shape), order)


def _with_saved_names(body: Body) -> Body:
    """Defines each name again after each product, from a variable that keeps its value."""
    result: list[Statement] = []
    saved: list[Let] = []
    for position, s in enumerate(body):
        result.append(s)
        if isinstance(s, RowProduct):
            result += saved
        elif isinstance(s, Let):
            later = itertools.dropwhile(lambda t: not isinstance(t, RowProduct), body[position:])
            if any(later):
                variable = nodes.temporary(INT64)
                result += Alloc(variable), Store(variable, (), nodes.index(s.symbol.expr))
                saved.append(Let(s.symbol, nodes.load(variable)))
    return tuple(result)


def _parts(body: Body) -> list[Body]:
    """Each product, and each run of statements between them."""
    runs = itertools.groupby(body, lambda s: s if isinstance(s, RowProduct) else None)
    return [tuple(run) for _, run in runs]


def _height(machine: Machine, loop: For, row_bytes: int, around: int) -> tuple[Index, Body]:
    """The rows in a block, and the statements that define that expression."""
    assert loop.extent is not None
    products, total = _products(loop), algebra.maximum(loop.extent, 0)
    if any(product_calls.is_symmetric(s, loop.var, total) for s in products):
        return total, ()
    row_work = sum(product_calls.work(machine, s) for s in products)
    most = min(max(machine.cache_bytes // 2 // max(row_bytes, 1), 2 * _MIN_ROWS), _MAX_ROWS)
    # Each block of terms costs a pass over the whole result.
    blocks = ceil_divide(total, _MAX_ROWS if any(s.by_terms for s in products) else most)
    conditions = [
        at_most(_LARGE_OPERAND, algebra.product(s.sizes) * s.out[0].dtype.itemsize)
        for s in products
    ]
    if around < _AMPLE_TRIPS * machine.cores:
        useful = algebra.minimum(total * row_work * 2 // machine.parallel_work, total // _MIN_ROWS)
        even = ceil_divide(blocks, machine.cores) * machine.cores
        blocks = algebra.maximum(blocks, algebra.minimum(even, useful))
        # With too few rows for all cores, the library shares out columns and terms too.
        is_short = at_most(total, machine.cores * _MIN_ROWS - 1)
        is_long = at_most(machine.cores * machine.parallel_work, total * row_work)
        conditions.append(nodes.all_of(is_short, is_long))
    is_whole = nodes.any_of(*conditions)
    if is_whole is nodes.TRUE or blocks in (0, 1):
        return total, ()
    # Register tiles are fastest with an even number of rows.
    height = algebra.maximum(2 * ceil_divide(total, 2 * algebra.maximum(blocks, 1)), 1)
    if is_whole is nodes.FALSE:
        return named(height, 1, _MAX_ROWS)
    choices = (nodes.index(e) for e in (algebra.maximum(total, 1), height))
    symbol = Symbol(None, 1, max(algebra.interval(total)[1], 1) + 1)
    return symbol.expr, (Let(symbol, nodes.primitive("select", INT64, is_whole, *choices)),)
