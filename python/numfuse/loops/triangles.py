"""Turns a nest so that its sequential loop is outermost, with independent trips inside it.

A factorisation that goes row by row becomes one that goes column by column, and a loop of
triangular solves becomes one solve for many right-hand sides.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Symbol
from numfuse.loops import dependence, ir, nodes
from numfuse.loops.fusion import is_movable
from numfuse.loops.ir import Body, For, Program
from numfuse.loops.rewriting import Substitution, at_trip


def when_turned(program: Program, loop: For, f: Callable[[For], Body]) -> Body:
    """The turned nest with `f` applied to its sequential loops; nothing if `f` gives nothing."""
    if not is_movable(loop):
        return ()
    turned = _swapped(loop) if loop.independent else _by_columns(program, _peeled(loop))
    found = [f(s) if isinstance(s, For) and not s.independent else () for s in turned]
    pairs = zip(found, turned, strict=True)
    return tuple(t for new, old in pairs for t in new or (old,)) if any(found) else ()


def _peeled(loop: For) -> For:
    """Takes the diagonal out of `for j in range(i + 1)`, if a branch treats it otherwise."""
    inner = loop.body[0]
    if not (isinstance(inner, For) and inner.counted and inner.extent == loop.var.expr + 1):
        return loop
    if not any(isinstance(s, ir.If) for s in inner.body):
        return loop
    var = ir.loop_variable(loop.var.expr)
    before = replace(inner, var=var, extent=loop.var.expr, body=_decided(at_trip(inner, var.expr)))
    diagonal = _decided(at_trip(inner, loop.var.expr, fresh=True))
    return replace(loop, body=(before, *diagonal, *loop.body[1:]))


def _decided(body: Body) -> Body:
    """Without the branches on whether two indices are equal, where that is known."""
    known: dict[nodes.Node, nodes.Node] = {}
    result: list[ir.Statement] = []
    for s in body:
        condition = known.get(s.condition, s.condition) if isinstance(s, ir.If) else None
        truth = _truth(condition) if condition else None
        result += [s] if truth is None else s.bodies()[not truth]
        known = {load: x for load, x in known.items() if load.buffers.isdisjoint(s.written)}
        if isinstance(s, ir.Store) and not (s.index or s.combiner or s.value.buffers):
            known[nodes.load(s.buffer)] = s.value
    return tuple(result)


def _truth(condition: nodes.Node) -> bool | None:
    if condition.kind == "constant":
        return bool(condition.value)
    if condition.kind not in ("equal", "not_equal"):
        return None
    a, b = map(nodes.index_of, condition.args)
    if a is None or b is None:
        return None
    is_decided = a == b or algebra.nonnegative(a - b - 1) or algebra.nonnegative(b - a - 1)
    return (a == b) == (condition.kind == "equal") if is_decided else None


def _swapped(loop: For) -> Body:
    if any(s.defines() for s in loop.body) or dependence.accumulated(loop):
        return ()
    result: list[ir.Statement] = []
    for s in loop.body:
        nest = replace(loop, body=(s,))
        if isinstance(s, For) and s.counted and not s.independent:
            if loop.var not in nodes.leaves_of(s.indices()):
                nest = replace(s, body=(replace(loop, body=s.body),))
        result += Substitution(fresh=True).statement(nest)
    return tuple(result)


def _by_columns(program: Program, loop: For) -> Body:
    """`for i: (for j < i + lead: S(i, j)); R(i)` as `for t: R(t); for i > t: S(i, t + lead)`."""
    inner = next((s for s in loop.body if isinstance(s, For) and not s.independent), None)
    if inner is None or inner.extent is None or loop.extent is None or not inner.counted:
        return ()
    lead, position = inner.extent - loop.var.expr, loop.body.index(inner)
    if lead not in (0, 1):
        return ()
    if any(dependence.must_precede(program, s, inner) for s in loop.body[:position]):
        return ()
    rest = tuple(s for s in loop.body if s is not inner)
    last = algebra.last_iteration(loop.extent)

    def element(i: Index, j: Index) -> Body:
        return Substitution({loop.var: i, inner.var: j}, fresh=True).body(inner.body)

    # Column j of every later row moves ahead of row `loop.var`, from its own column j on.
    j = Symbol(None, 0, inner.extent - 1)
    later, following = Symbol(None, loop.var.expr + 1, last), Symbol(None, j.expr, j.high)
    moving = ir.as_one(element(later.expr, j.expr))
    for passed in ir.as_one(rest), ir.as_one(element(loop.var.expr, following.expr)):
        pairs = dependence.clashes(program, moving.accesses, passed.accesses)
        if not all(dependence.disjoint(a, b, moving.bound | passed.bound) for a, b in pairs):
            return ()

    def column(top: Index, j: Index) -> For:
        i = ir.loop_variable(last + 1 - top)
        return For(i, last + 1 - top, element(top + i.expr, j), True, location=inner.location)

    by_columns = replace(loop, body=(*rest, column(loop.var.expr + 1, loop.var.expr + lead)))
    return (column(0, 0), by_columns) if lead else (by_columns,)
