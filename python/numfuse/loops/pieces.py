"""Straightens the wraps and clamps of `np.roll`, `np.pad` and reshapes for vector loops.

`(i + c) % n`, `(i + c) // n` and `min(i + c, n)` are linear in `i` over long runs of trips.
For such a run the loop gets a second body, whose accesses are contiguous.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index, Symbol
from numfuse.loops import ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import For, Piece, Program
from numfuse.loops.nodes import Node
from numfuse.loops.rewriting import Substitution


def straighten(program: Program, machine: Machine) -> Program:
    def visit(loop: For) -> list[For]:
        is_plain = loop.lanes == 1 or ir.Check in loop.kinds
        return [loop if is_plain else replace(loop, piece=_piece(loop))]

    return replace(program, body=ir.map_loops(program.body, visit))


class _Straightening(Substitution):
    """Assumes the linear case of each atom, and notes the trips for which that holds."""

    def __init__(self, loop: For) -> None:
        super().__init__({loop.var: loop.var.expr})
        self.loop = loop
        self.start = Symbol(None, loop.var.low, loop.var.high)
        self.lows: list[Index] = []
        self.highs: list[Index] = []
        self.facts: list[Index] = []  # Expressions that are >= 0 within the piece.

    def rebuild(self, node: Node) -> Node:
        gap = nodes.margin(node.kind, node.args)
        if gap is not None and any(algebra.nonnegative(gap - fact) for fact in self.facts):
            return nodes.TRUE
        return super().rebuild(node)

    def visit(self, e: Index) -> None:
        for atom in algebra.atoms(e):
            if isinstance(atom, Apply) and atom not in self.atoms and self._moves(atom.expr):
                self.visit(atom.a)
                self.visit(atom.b)
                linear = self._linear(
                    atom.kind, *(algebra.substitute(x, self.atoms) for x in (atom.a, atom.b))
                )
                if linear is not None:
                    self.atoms[atom] = linear

    def _moves(self, e: Index) -> bool:
        return self.loop.var in algebra.leaves(e)

    def _linear(self, kind: str, a: Index, b: Index) -> Index | None:
        if kind in ("min", "max") and not self._moves(a):
            a, b = b, a
        var = self.loop.var
        line = algebra.split_linear(a, var)
        others = nodes.leaves_of((a, b)) - {var}
        if not line or line[0] not in (1, -1) or self._moves(b) or others & self.loop.bound:
            return None
        if kind in ("min", "max"):
            self._require(b - a if kind == "min" else a - b)
            return a
        quotient = algebra.floor_divide(line[0] * self.start.expr + line[1], b)
        remainder = a - quotient * b
        self._require(b - 1 - remainder if line[0] == 1 else remainder)
        return quotient if kind == "div" else remainder

    def _require(self, fact: Index) -> None:
        line = algebra.split_linear(fact, self.loop.var)
        assert line
        self.facts.append(fact)
        if line[0] == 1:
            self.lows.append(-line[1])
        else:
            self.highs.append(line[1] + 1)


def _piece(loop: For) -> Piece | None:
    straightening = _Straightening(loop)
    for access in loop.accesses:
        index = access.index or ()
        # Unravelled indices that ravel to something linear need no help.
        if algebra.split_linear(access.buffer.offset(index), loop.var) is None:
            for e in index:
                straightening.visit(e)
    if not straightening.facts:
        return None
    assert loop.extent is not None
    low = functools.reduce(algebra.maximum, dict.fromkeys([0, *straightening.lows]))
    high = functools.reduce(algebra.minimum, dict.fromkeys(straightening.highs), loop.extent)
    return Piece(straightening.start, low, high, straightening.body(loop.body))
