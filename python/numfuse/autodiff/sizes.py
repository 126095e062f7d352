"""Estimates sizes, and bounds those that change from trip to trip, so that memory can be set aside.

What cannot be bounded by reasoning is measured: the code is rehearsed on copies of its arrays.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from numfuse.autodiff.closing import Caller
from numfuse.autodiff.copying import (
    Copier,
    copy_of,
    free_values,
    generators_in,
    outer_bases,
    size_of,
    written_bases,
)
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index, Symbol
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import INT64, MAX_SIZE, Op, Region, TensorType, Value
from numfuse.ops.library import draws
from numfuse.ops.tracing import building

_TYPICAL = 64  # What is assumed of a size or a count of which nothing is known.
_PLAUSIBLE = 2**30  # A bound above this says nothing about the real size.
_UNREPEATABLE = "a loop took another course when it was run again to make its derivative"


class Sizes:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller

    def estimate(self, e: Index | None) -> int:
        if e is None:
            return _TYPICAL
        found = algebra.rewrite(e, self._typical)
        return max(found, 1) if isinstance(found, int) else _TYPICAL

    def elements(self, x: Value) -> int:
        return self.estimate(size_of(x))

    def _typical(self, atom: algebra.Atom) -> int | None:
        if not isinstance(atom, Symbol):
            return None
        if (example := self.caller.example(atom.expr)) is not None:
            return example
        high = self.estimate(atom.high)
        return (high + 1) // 2 if high < _PLAUSIBLE else _TYPICAL


class Limits:
    """Bounds that hold throughout `ops`, in terms of what is known before them."""

    def __init__(self, sizes: Sizes, ops: Sequence[Op]) -> None:
        self._sizes, self._ops = sizes, tuple(ops)
        inner = list(Region((), self._ops, ()).walk())
        self._trips = {op.regions[0].params[0] for op in inner if op.opcode == "loop"}
        self._hidden = {x for op in inner for x in op.results}
        self._hidden.update(x for op in inner for region in op.regions for x in region.params)
        # By the region at whose end they can be evaluated; None stands for the end of `ops`.
        self._measured: dict[Region | None, dict[Index, Value]] = defaultdict(dict)

    def of(self, e: Index, region: Region | None) -> Index:
        """A bound on `e`, which has its meaning in `region`."""
        found = self.reasoned(e)
        if found is not None:
            return algebra.maximum(found, 0)
        if e not in self._measured[region]:
            self._measured[region][e] = Value(TensorType(INT64), (0, MAX_SIZE))
        return self._measured[region][e].symbol.expr

    def reasoned(self, e: Index) -> Index | None:
        def is_hidden(atom: algebra.Atom) -> bool:
            return any(s.source.value in self._hidden for s in algebra.symbols(atom.expr))

        atom = max(filter(is_hidden, algebra.atoms(e)), default=None)
        if atom is None:
            return e
        line = algebra.split_linear(e, atom)
        if line is None or (slopes := algebra.interval(line[0]))[0] < 0 < slopes[1]:
            return None
        rises = slopes[0] >= 0

        def at(value: Index | None) -> Index | None:
            return None if value is None else self.reasoned(line[0] * value + line[1])

        if isinstance(atom, Symbol):
            end = atom.high if rises else atom.low
            return at(end) if self._is_tight(atom, end) else None
        assert isinstance(atom, Apply)
        if atom.kind == "mod":
            return at(atom.b - 1 if rises else 0)
        if atom.kind == "div":
            top = self.reasoned(atom.a if rises else -atom.a)
            is_fixed = top is not None and isinstance(atom.b, int)
            return at((top if rises else -top) // atom.b) if is_fixed else None  # type: ignore[operator]
        found = [bound for bound in (at(atom.a), at(atom.b)) if bound is not None]
        if rises == (atom.kind == "min"):
            return algebra.minimum(found[0], found[-1]) if found else None
        return algebra.maximum(*found) if len(found) == 2 else None

    def _is_tight(self, symbol: Symbol, end: Index) -> bool:
        """Whether it counts trips or the elements of a mask, and so comes near its bounds."""
        x = symbol.source.value
        is_count = x.opcode == "assume" and x.op.operands[0].opcode == "reduce"
        return (x in self._trips or is_count) and self._sizes.estimate(end) < _PLAUSIBLE

    def measure(self, b: Copier) -> None:
        """Emits the rehearsal, if one is needed, and binds the bounds that it finds."""
        limits = [limit for found in self._measured.values() for limit in found.values()]
        if not limits:
            return
        greatest = {limit: b.alloc(INT64, ()) for limit in limits}
        for cell in greatest.values():
            b.store(cell, b.index(0))
        rehearsal = _Rehearsal(b, self._measured, greatest)
        written = written_bases(*self._ops)
        changed = [ref for ref in outer_bases(*self._ops) if ref in written]
        rehearsal.redirect(self._ops, {ref: copy_of(b, b.new(ref)) for ref in changed})
        restore = remember_generators(b, self._ops)
        rehearsal.replay(self._ops)
        rehearsal.note(None)
        restore()
        for limit, cell in greatest.items():
            found = b.assume(b.load(cell), 0, MAX_SIZE // 2)
            # Two copies of a sum may round differently, and then a loop may need a few more trips.
            b.bind([limit], [b.index(b.assume(b.index(found + found // 8 + 4), 4, MAX_SIZE))])


class _Rehearsal(Copier):
    def __init__(
        self,
        b: Copier,
        measured: dict[Region | None, dict[Index, Value]],
        greatest: dict[Value, Value],
    ) -> None:
        super().__init__(b.module)
        b.assistant(self)
        self._measured, self._greatest = measured, greatest

    def inline(self, region: Region) -> list[Value]:
        results = super().inline(region)
        self.note(region)
        return results

    def note(self, region: Region | None) -> None:
        for e, limit in self._measured.get(region, {}).items():
            cell, value = self._greatest[limit], self.index(self.translate(e))
            self.store(cell, self.elementwise("maximum", self.load(cell), value))


def require_room(b: Builder, needed: Index, room: Index) -> None:
    require_repeated(b, b.elementwise("less_equal", b.index(needed), b.index(room)))


def require_repeated(b: Builder, ok: Value) -> None:
    b.check(ok, RuntimeError, _UNREPEATABLE)


def outer_generators(ops: Sequence[Op]) -> list[Value]:
    """The addresses of the generators that exist before `ops`, and that those draw from."""
    free = free_values(ops)
    return [x for x in generators_in(*ops) if x in free or x.opcode == "constant"]


def address_of(b: Copier, generator: Value) -> Value:
    is_fixed = generator.op and generator.opcode == "constant"
    return b.rebuild(generator.op)[0] if generator.op and is_fixed else b.new(generator)


def remember_generators(b: Copier, ops: Sequence[Op]) -> Callable[[], None]:
    """Saves the states of the generators of `ops`, and gives the function that puts them back."""
    with building(b):
        addresses = [address_of(b, x) for x in outer_generators(ops)]
        states = [draws.saved_state(address) for address in addresses]

    def restore() -> None:
        with building(b):
            for address, state in zip(addresses, states, strict=True):
                draws.restore_state(address, state)

    return restore
