"""Which accesses can touch the same element. All answers err towards "they can"."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Atom, Index, Symbol
from numfuse.loops import ir
from numfuse.loops.ir import Access, For, Program, Statement
from numfuse.loops.nodes import Buffer

# Statements that the outside world can notice, apart from their writes.
_OBSERVABLE = (ir.Check, ir.Call, ir.Continue)


def extreme(e: Index, inner: Set[Atom], highest: bool) -> Index | None:
    """A bound on `e`, over all values of the `inner` symbols, that mentions none of them."""
    while varying := [a for a in algebra.atoms(e) if not inner.isdisjoint(algebra.leaves(a.expr))]:
        atom = max(varying)
        line = algebra.split_linear(e, atom)
        if line is None:
            return None
        slope, rest = line
        rising = algebra.nonnegative(slope)
        if not rising and not algebra.nonnegative(-slope):
            return None
        bound = _atom_extreme(atom, inner, rising == highest)
        if bound is None:
            return None
        e = slope * bound + rest
    return e


def extremes(indices: Iterable[Index], inner: Set[Atom], highest: bool) -> list[Index] | None:
    """The `extreme` of each, if all have one."""
    found = [extreme(e, inner, highest) for e in indices]
    return None if None in found else [e for e in found if e is not None]


def _atom_extreme(atom: Atom, inner: Set[Atom], highest: bool) -> Index | None:
    if isinstance(atom, Symbol):
        return atom.high if highest else atom.low
    assert isinstance(atom, Apply)
    if atom.kind == "mod":
        return atom.b - 1 if highest else 0
    a, b = extreme(atom.a, inner, highest), extreme(atom.b, inner, highest)
    if a is None or b is None:
        return None
    if atom.kind == "div":
        return algebra.floor_divide(a, b) if b == atom.b else None
    return (algebra.minimum if atom.kind == "min" else algebra.maximum)(a, b)


def coordinates(a: Access, b: Access) -> Iterator[tuple[Index, Index]]:
    """Pairs of numbers that must be equal if the two accesses are to meet."""
    if a.buffer is b.buffer and a.index is not None and b.index is not None:
        is_flat = a.buffer.ref and a.buffer.ref.opcode == "reinterpret"
        if not is_flat:
            yield from zip(a.index, b.index, strict=True)
        # Indices that were unravelled from one number are simpler as that number.
        atoms = (atom for e in a.index + b.index for atom in algebra.atoms(e))
        if is_flat or any(isinstance(atom, Apply) and atom.kind == "div" for atom in atoms):
            yield a.buffer.offset(a.index), a.buffer.offset(b.index)


def _below(x: Index, y: Index, inner: Set[Atom]) -> bool:
    """Whether `x < y`, however the `inner` symbols are chosen for each."""
    (x_low, _), (_, y_high) = algebra.interval(x), algebra.interval(y)
    if x_low >= y_high:
        return False
    high, low = extreme(x, inner, True), extreme(y, inner, False)
    return high is not None and low is not None and algebra.nonnegative(low - high - 1)


def disjoint(a: Access, b: Access, inner: Set[Atom] = frozenset()) -> bool:
    """Whether the accesses never meet, whatever values the `inner` symbols take."""
    return a.index != b.index and any(_differ(x, y, inner) for x, y in coordinates(a, b))


def _differ(x: Index, y: Index, inner: Set[Atom]) -> bool:
    if x == y or (isinstance(x, int) and isinstance(y, int)):
        return x != y
    (x_low, x_high), (y_low, y_high) = algebra.interval(x), algebra.interval(y)
    if x_high < y_low or y_high < x_low or _differ_in_remainder(x, y, inner):
        return True
    return _below(x, y, inner) or _below(y, x, inner)


def _differ_in_remainder(x: Index, y: Index, inner: Set[Atom]) -> bool:
    """As `2 * i` and `2 * j + 1` do, or `t % 3` and `(t + 1) % 3`."""
    first, second = as_remainder(x), as_remainder(y)
    if first and second and first.b == second.b and inner.isdisjoint(algebra.leaves(x + y)):
        apart = first.a - second.a
        return isinstance(apart, int) and isinstance(first.b, int) and apart % first.b != 0
    steady = inner.isdisjoint(algebra.leaves(x) | algebra.leaves(y))
    terms = [algebra.terms_of(e) for e in ((x - y,) if steady else (x, -y))]
    modulus = math.gcd(*(c for part in terms for monomial, c in part.items() if monomial))
    return modulus > 1 and sum(part.get((), 0) for part in terms) % modulus != 0


def as_remainder(e: Index) -> Apply | None:
    whole = (a for a in algebra.atoms(e) if isinstance(a, Apply) and a.expr == e)
    return next((atom for atom in whole if atom.kind == "mod"), None)


def same_trip_only(a: Access, b: Access, var: Symbol, inner: Set[Atom]) -> bool:
    """Whether the accesses can meet only within one trip of the loop over `var`."""
    inner = inner - {var}
    for x, y in coordinates(a, b):
        lines = algebra.split_linear(x, var), algebra.split_linear(y, var)
        if lines[0] is None or lines[1] is None or lines[0][0] != lines[1][0]:
            continue
        (slope, p), (_, q) = lines[0], lines[1]
        if slope == 0 or not inner.isdisjoint(algebra.leaves(slope)):
            continue
        step = slope if algebra.nonnegative(slope) else -slope
        # The bounds of inner symbols may mention `var`, which differs between the two trips.
        if _below(p, q + step, inner | {var}) and _below(q, p + step, inner | {var}):
            return True
    if disjoint(a, b, inner | {var}):
        return True
    # A row and a column of one triangle differ on an axis that depends on which comes later.
    crossed = a.index != b.index and len(a.index or ()) == 2
    return crossed and all(_apart_if_later(x, y, var, inner) for x, y in ((a, b), (b, a)))


def _apart_if_later(early: Access, late: Access, var: Symbol, inner: Set[Atom]) -> bool:
    later = {var: var.expr + Symbol(None, 1).expr}
    for x, y in itertools.islice(coordinates(early, late), 2):
        high, low = extreme(x, inner, True), extreme(y, inner, False)
        if high is not None and low is not None:
            if algebra.nonnegative(algebra.substitute(low, later) - high - 1):
                return True
    return False


def clashes(
    program: Program, first: Iterable[Access], second: Iterable[Access]
) -> Iterator[tuple[Access, Access]]:
    """The pairs that may name the same memory, and of which at least one writes."""
    groups: list[dict[Buffer, list[Access]]] = [defaultdict(list), defaultdict(list)]
    for group, accesses in zip(groups, (first, second), strict=True):
        for access in accesses:
            group[access.buffer].append(access)
    shared = [buffer for buffer in groups[1] if buffer.ref]
    for buffer, accesses in groups[0].items():
        for other in shared if buffer.ref else [buffer]:
            pairs = [
                (a, b) for a in accesses for b in groups[1].get(other, ()) if a.writes or b.writes
            ]
            if pairs and program.may_alias(buffer, other):
                yield from pairs


def trips_are_independent(program: Program, loop: For) -> bool:
    if not loop.counted or not loop.kinds.isdisjoint((ir.Call, ir.Put, ir.Take, ir.Reinterpret)):
        return False
    writes = [access for access in loop.accesses if access.writes]
    return all(
        (a.combiner and a.combiner == b.combiner and a.buffer is b.buffer)
        or same_trip_only(a, b, loop.var, loop.bound)
        for a, b in clashes(program, writes, loop.accesses)
    )


def accumulated(loop: For) -> set[Buffer]:
    """The buffers in whose elements several trips of an independent loop may accumulate."""
    found = [access for access in loop.accesses if access.combiner]
    return {
        a.buffer
        for a in found
        for b in found
        if a.buffer is b.buffer and not same_trip_only(a, b, loop.var, loop.bound)
    }


def always_exists(loop: For, accumulation: ir.Store) -> bool:
    """Whether its element may be touched after the loop, even if no trip has reached the store.

    Floats accumulate only in reductions, which have set their elements before.
    """
    buffer = accumulation.buffer
    if buffer.dtype.kind in "fc" or loop.kinds.isdisjoint((ir.If, ir.Check)):
        return True
    return buffer.surely_has(accumulation.index)


def rows(loop: For, accesses: Iterable[Access] | None = None) -> dict[Buffer, tuple[int, Index]]:
    """For the buffers that trip i touches only at `i + offset` on an axis: (axis, offset)."""
    found: dict[Buffer, set[tuple[int, Index]]] = {}
    for access in loop.accesses if accesses is None else accesses:
        offsets = [(axis, e - loop.var.expr) for axis, e in enumerate(access.index or ())]
        aligned = {row for row in offsets if loop.bound.isdisjoint(algebra.leaves(row[1]))}
        found[access.buffer] = found.get(access.buffer, aligned) & aligned
    return {buffer: min(axes, key=lambda row: row[0]) for buffer, axes in found.items() if axes}


def writes_any(program: Program, statement: Statement, buffers: Set[Buffer]) -> bool:
    if not statement.written.isdisjoint(buffers):
        return True
    shared = [buffer for buffer in buffers if buffer.ref]
    return any(program.may_alias(w, b) for w in statement.written if w.ref for b in shared)


def is_observable(program: Program, statement: Statement) -> bool:
    """Whether the caller can tell that it ran, should a later check fail."""
    if not statement.kinds.isdisjoint(_OBSERVABLE):
        return True
    return any(map(program.is_visible, statement.written))


def must_precede(program: Program, first: Statement, second: Statement) -> bool:
    """Whether `first`, which comes earlier, has to stay before `second`."""
    if any(name in second.leaves or name in second.buffers for name in first.defines()):
        return True
    if isinstance(second, ir.Alloc) and not second.buffer.shape:
        return False
    # Whatever follows a check may rely on it.
    if ir.Check in first.kinds or isinstance(second, ir.Continue):
        return True
    if not second.kinds.isdisjoint(_OBSERVABLE) and is_observable(program, first):
        return True
    if ir.Call in first.kinds and is_observable(program, second):
        return True
    if not (
        writes_any(program, first, second.buffers) or writes_any(program, second, first.buffers)
    ):
        return False
    inner = first.bound | second.bound
    return not all(
        disjoint(a, b, inner) for a, b in clashes(program, first.accesses, second.accesses)
    )
