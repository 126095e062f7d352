"""Merges the copies that SSA makes of a scalar variable, so that its updates can be recognised.

`count += 1` under an `if` in nested loops reaches the loop IR as a chain of variables and names.
Merged back into one variable, it is an accumulation, and its loops are independent.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Atom, Index
from numfuse.hlo.ir import INT64
from numfuse.loops import cost, ir, nodes
from numfuse.loops.cost import Machine
from numfuse.loops.ir import Alloc, Body, For, If, Let, Program, Statement, Store
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.rewriting import Substitution, can_copy

# Integer operations whose order does not matter, so that a loop of them is a reduction.
_ASSOCIATIVE = ("add", "multiply", "maximum", "minimum", "bit_and", "bit_or", "bit_xor")
# Statements over which one variable is followed, which keeps compile time linear.
_WINDOW = 64
# Nodes in both arms of a branch that cost less than one misprediction.
_CHEAP_ARMS = 12


def merge_variables(program: Program, machine: Machine) -> Program:
    def attempt(loop: For) -> Body:
        if loop.independent or not can_copy(loop):
            return (loop,) if loop.independent else ()
        return (replace(loop, body=accumulating(_without_branches(_merged(_unnamed(loop))))),)

    return replace(program, body=ir.map_outermost(program.body, attempt))


class _Unnaming(Substitution):
    """Turns `Let` symbols into variables, and the arithmetic on them into nodes."""

    def __init__(self, variables: dict[Atom, Buffer]) -> None:
        super().__init__({symbol: symbol.expr for symbol in variables})
        self.variables = variables

    def rebuild(self, node: Node) -> Node:
        return self._sum(node.detail) if node.kind == "index" else super().rebuild(node)

    def _sum(self, e: Index) -> Node:
        terms, rest = [], e
        for monomial, c in algebra.terms_of(e).items():
            if any(not algebra.leaves(a.expr).isdisjoint(self.variables) for a in monomial):
                factors = [*map(self._atom, monomial), *[nodes.index(c)] * (c != 1)]
                terms.append(functools.reduce(_operation("multiply"), factors))
                rest = rest - algebra.polynomial({monomial: c})
        return functools.reduce(_operation("add"), [*terms, nodes.index(rest)])

    def _atom(self, atom: Atom) -> Node:
        if atom in self.variables:
            return nodes.load(self.variables[atom])
        if isinstance(atom, Apply) and atom.kind in ("min", "max"):
            return _operation(f"{atom.kind}imum")(self._sum(atom.a), self._sum(atom.b))
        return nodes.index(atom.expr)

    def statement(self, s: Statement) -> Body:
        if isinstance(s, Let) and s.symbol in self.variables:
            variable = self.variables[s.symbol]
            return Alloc(variable), Store(variable, (), self.node(s.value))
        if s.bodies() and not s.bound.isdisjoint(self.variables):
            s = s.with_bodies([self.body(arm) for arm in s.bodies()])
        return super().statement(s)


def _operation(name: str) -> functools.partial[Node]:
    return functools.partial(nodes.primitive, name, INT64)


def _unnamed(loop: For) -> Body:
    """The body without the names that no address, size or division needs."""
    statements = list(ir.walk(loop.body))
    needed: set[Atom] = set()
    for s in statements:
        needed |= nodes.leaves_of(s.indices())
        if isinstance(s, For):
            needed |= nodes.leaves_of((s.var.low, s.var.high))
    for node in nodes.walk(cost.operands_in(statements)):
        if node.kind == "load":
            needed |= node.leaves
        elif node.kind == "index":
            needed |= _divided(node.detail)
    lets = [s.symbol for s in statements if isinstance(s, Let)]
    for symbol in reversed(lets):
        if symbol in needed:
            needed |= nodes.leaves_of((symbol.low, symbol.high))
    variables: dict[Atom, Buffer] = {s: nodes.temporary(INT64) for s in lets if s not in needed}
    return _Unnaming(variables).body(loop.body) if variables else loop.body


def _divided(e: Index) -> set[Atom]:
    found: set[Atom] = set()
    for atom in algebra.atoms(e):
        if isinstance(atom, Apply):
            is_division = atom.kind in ("div", "mod")
            found |= (
                algebra.leaves(atom.expr) if is_division else _divided(atom.a) | _divided(atom.b)
            )
    return found


def _merged(body: Body) -> Body:
    run = [ir.map_bodies(s, _merged) for s in body]
    local = {s.buffer for s in run if isinstance(s, Alloc)}
    position = 0
    while position < len(run):
        s = run[position]
        position += 1
        if not (isinstance(s, Store) and _is_copy(s)):
            continue
        target, (source,) = s.buffer, s.value.buffers
        for old, new in ((target, source), (source, target)):
            if (
                old in local
                and old is not new
                and (renamed := _renamed(run, position - 1, old, new))
            ):
                run, position = renamed, max(position - _WINDOW, 0)
                break
    return _without_self_copies(tuple(run))


def _is_copy(s: Store) -> bool:
    return not (s.index or s.combiner) and s.value.kind == "load" and not s.value.detail[1]


def _renamed(run: list[Statement], copy: int, old: Buffer, new: Buffer) -> list[Statement] | None:
    """`run` with `new` in place of `old`, if `run[copy]` is all that tells them apart."""
    uses = [k for k, s in enumerate(run) if old in s.buffers]
    first, last = uses[0], uses[-1]
    if last - first > _WINDOW or any(new in s.defines() for s in run[first:last]):
        return None
    life = run[first : last + 1]
    if copy == first and not any(old in s.written for s in life[1:]):
        legal = _reads_come_first(life[1:], old, new) is not None
    elif copy == last and new in run[copy].written:
        start = life[0]
        starts_equal = isinstance(start, Store) and _is_copy(start) and new in start.value.buffers
        between = life[starts_equal:-1]
        untouched = not any(new in s.written for s in between)
        legal = untouched and _reads_come_first(between, new, old) is not None
    else:
        return None
    if not legal:
        return None
    moved = Substitution(buffers={old: lambda index: (new, index)}).body(tuple(life))
    return [*run[:first], *_without_self_copies(moved), *run[last + 1 :]]


def _reads_come_first(
    body: Sequence[Statement], read: Buffer, written: Buffer, changed: bool = False
) -> bool | None:
    """None if `read` can be read after `written` is written; else whether that may be written."""
    for s in body:
        if changed and read in s.buffers:
            return None
        if isinstance(s, For) and read in s.buffers and written in s.written:
            return None
        arms = [_reads_come_first(arm, read, written) for arm in s.bodies() if read in s.buffers]
        if None in arms:
            return None
        changed |= written in s.written
    return changed


def _without_self_copies(body: Body) -> Body:
    kept = (
        s
        for s in body
        if not (isinstance(s, Store) and _is_copy(s) and s.buffer in s.value.buffers)
    )
    return tuple(ir.map_bodies(s, _without_self_copies) for s in kept)


def _without_branches(body: Body) -> Body:
    """Turns into selects the branches on data that only choose between a few cheap values."""
    result: list[Statement] = []
    for s in body:
        s = ir.map_bodies(s, _without_branches)
        if isinstance(s, If) and s.condition.buffers and _is_cheap(s):
            (variable,) = s.written
            arms = (arm[0].operands()[0] if arm else nodes.load(variable) for arm in s.bodies())
            s = Store(variable, (), nodes.primitive("select", variable.dtype, s.condition, *arms))
        result.append(s)
    return tuple(result)


def _is_cheap(branch: If) -> bool:
    stores = [s for arm in branch.bodies() for s in arm]
    if len(branch.written) != 1 or any(len(arm) > 1 for arm in branch.bodies()):
        return False
    if not all(isinstance(s, Store) and not (s.index or s.combiner) for s in stores):
        return False
    # What the condition has read is safe to read, and needs no computing again.
    known = set(nodes.walk([branch.condition]))
    found = [n for n in nodes.walk(cost.operands_in(stores), known.__contains__) if n not in known]
    is_safe = all(
        not (
            nodes.may_signal(n)
            or n.kind in ("quotient", "remainder")
            or (n.kind == "load" and n.detail[1])
        )
        for n in found
    )
    return is_safe and len(found) <= _CHEAP_ARMS


def accumulating(body: Body) -> Body:
    return tuple(
        _accumulation(s) if isinstance(s, Store) else ir.map_bodies(s, accumulating) for s in body
    )


def _accumulation(s: Store) -> Store:
    """The store as an accumulation, if it is one whose order cannot matter."""
    if s.combiner or s.index or s.buffer.dtype.kind not in "biu":
        return s
    found = _term(s.value, nodes.load(s.buffer, s.index))
    if found is None or s.buffer in found[1].buffers:
        return s
    return replace(s, value=found[1], combiner=found[0])


def _term(value: Node, old: Node) -> tuple[str, Node] | None:
    """(combiner, term) such that `value` is `old` combined with `term`."""
    if value.kind in _ASSOCIATIVE:
        for own, other in (value.args, value.args[::-1]):
            if own is old:
                return value.kind, other
            if (inner := _term(own, old)) and inner[0] == value.kind:
                return value.kind, nodes.primitive(value.kind, value.dtype, inner[1], other)
    if value.kind == "select" and old in value.args[1:]:
        condition, *arms = value.args
        if inner := _term(arms[arms[0] is old], old):
            nothing = nodes.nothing(inner[0], value.dtype)
            terms = (nothing if arm is old else inner[1] for arm in arms)
            return inner[0], nodes.primitive("select", value.dtype, condition, *terms)
    return None
