"""Keeps large temporary arrays of integers, which are mostly indices, in fewer bytes."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.integer_ranges import Range, fits, limits, of_binary
from numfuse.hlo.ir import INT64, DType
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, Let, Program, Statement, Store
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Substitution

_NARROW = tuple(map(np.dtype, (np.uint8, np.uint16, np.int32)))
# The share of a core's cache from which an array's bytes cost more than converting. An estimate.
_MIN_CACHE_SHARE = 0.25
_MAX_DEPTH = 6  # Of the expressions whose range is worked out.


def narrow_integers(program: Program, machine: Machine) -> Program:
    """An array fits a type if all that is stored in it does, or if it is only read as indices."""
    statements = list(ir.walk(program.body))
    least = _MIN_CACHE_SHARE * machine.cache_bytes / INT64.itemsize
    made = (s.buffer for s in statements if isinstance(s, Alloc) and s.buffer.dtype == INT64)
    large = {b for b in made if b.shape and cost.estimate(b.size) >= least}
    if not large:
        return program
    stored, used = defaultdict[Buffer, list[Range]](list), defaultdict[Buffer, list[Range]](list)
    for s in statements:
        if isinstance(s, Store) and s.buffer in large and not s.combiner:
            stored[s.buffer].append(_range_of(s.value))
        else:
            large -= {access.buffer for access in s.own_accesses()}
        if isinstance(s, Let) and s.value.kind == "load":
            used[s.value.detail[0]].append(algebra.interval(s.symbol.expr))
        else:
            for buffer in large.intersection(b for node in s.operands() for b in node.buffers):
                used[buffer].append(limits(INT64))
    narrow = {}
    for buffer in sorted(large, key=lambda b: b.serial):
        fitting = (t for t in _NARROW if _all_fit(stored[buffer], t) or _all_fit(used[buffer], t))
        if (dtype := next(fitting, None)) is not None:
            narrow[buffer] = Buffer(dtype, buffer.shape, buffer.strides)
    return replace(program, body=_Narrowing(narrow).body(program.body)) if narrow else program


def _all_fit(ranges: Iterable[Range], dtype: DType) -> bool:
    return all(fits(each, dtype) for each in ranges)


def _range_of(node: Node, depth: int = _MAX_DEPTH) -> Range:
    """For a node that is an integer or a boolean."""
    found: Range | None = None
    if node.kind == "constant":
        found = int(node.value), int(node.value)
    elif node.kind == "index":
        found = algebra.interval(node.detail)
    elif depth and node.args and all(arg.dtype.kind in "biu" for arg in node.args):
        a, b = (_range_of(arg, depth - 1) for arg in (node.args * 2)[-2:])
        either = min(a[0], b[0]), max(a[1], b[1])
        found = either if node.kind in ("convert", "select") else of_binary(node.kind, a, b)
    return found if found and fits(found, node.dtype) else limits(node.dtype)


class _Narrowing(Substitution):
    def __init__(self, narrow: Mapping[Buffer, Buffer]) -> None:
        super().__init__(buffers={old: functools.partial(_at, new) for old, new in narrow.items()})
        self._narrow = narrow

    def rebuild(self, node: Node) -> Node:
        new = super().rebuild(node)
        return new if new.dtype == node.dtype else nodes.primitive("convert", node.dtype, new)

    def statement(self, s: Statement) -> Body:
        if isinstance(s, Alloc):
            return (Alloc(self._narrow.get(s.buffer, s.buffer)),)
        if s.bodies() and not s.operands():  # Its own summary leaves out what it declares.
            return (ir.map_bodies(s, self.body),)
        if isinstance(s, ir.If):
            return (ir.If(self.node(s.condition), *map(self.body, s.bodies())),)
        if isinstance(s, Store) and (new := self._narrow.get(s.buffer)):
            value = nodes.primitive("convert", new.dtype, self.node(s.value))
            return (replace(s, buffer=new, value=value),)
        return super().statement(s)


def _at(buffer: Buffer, index: algebra.Shape) -> tuple[Buffer, algebra.Shape]:
    return buffer, index
