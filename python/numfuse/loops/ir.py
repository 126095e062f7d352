"""Statements of the loop IR. The user's loops and the axes of arrays are the same `For`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Atom, Index, Shape, Symbol
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.ir import Location, Module, Op, Routine
from numfuse.loops import nodes
from numfuse.loops.nodes import Buffer, Node

Body: TypeAlias = "tuple[Statement, ...]"


class View(NamedTuple):
    """Strided memory inside a buffer, starting `offset` elements in."""

    buffer: Buffer
    offset: Index
    shape: Shape
    strides: Shape
    whole: bool = False  # Whether it is the buffer's own array object, not a view of it.


class Access(NamedTuple):
    buffer: Buffer
    index: Shape | None  # type: ignore[assignment]  # None: anywhere.
    writes: bool
    combiner: str | None = None


@dataclass(frozen=True, eq=False)
class Statement:
    """Subclasses say what they touch directly; the summaries cover nested statements too."""

    def bodies(self) -> tuple[Body, ...]:
        return ()

    def with_bodies(self, bodies: Sequence[Body]) -> Statement:
        return self

    def operands(self) -> tuple[Node, ...]:
        return ()

    def indices(self) -> Shape:
        return ()

    def own_accesses(self) -> tuple[Access, ...]:
        return ()

    def defines(self) -> tuple[Symbol | Buffer, ...]:
        """What comes into scope for the following statements."""
        return ()

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        """Those to buffers that are declared outside."""
        found = [Access(n.detail[0], n.detail[1], False) for n in nodes.loads(self.operands())]
        found += self.own_accesses()
        for body in self.bodies():
            local = {name for s in body for name in s.defines()}
            # What a `Take` names was there before, so its accesses are seen from outside.
            local -= {s.buffer for s in body if isinstance(s, Take | Reinterpret)}
            found += (a for s in body for a in s.accesses if a.buffer not in local)
        return tuple(dict.fromkeys(found))

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset(access.buffer for access in self.accesses)

    @cached_property
    def written(self) -> frozenset[Buffer]:
        return frozenset(access.buffer for access in self.accesses if access.writes)

    @cached_property
    def bound(self) -> frozenset[Atom]:
        """The symbols that are defined inside."""
        inner = [s for body in self.bodies() for s in body]
        names = (name for s in inner for name in s.defines() if isinstance(name, Symbol))
        own = [self.var] if isinstance(self, For) else getattr(self, "vars", ())
        return frozenset((*own, *names)).union(*(s.bound for s in inner))

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        """The outside symbols that it needs."""
        inner = (s.leaves for body in self.bodies() for s in body)
        own = (node.leaves for node in self.operands())
        return nodes.leaves_of(self.indices()).union(*own, *inner) - self.bound

    @cached_property
    def kinds(self) -> frozenset[type]:
        """The classes of this statement and of those inside it."""
        return frozenset([type(self)]).union(*(s.kinds for b in self.bodies() for s in b))


@dataclass(frozen=True, eq=False)
class Store(Statement):
    """With a `combiner`, accumulates, and the order of accumulation is free."""

    buffer: Buffer
    index: Shape
    value: Node
    combiner: str | None = None
    pairwise: bool = False  # Whether rounding error must grow only with log(terms).
    location: Location = ()

    def operands(self) -> tuple[Node, ...]:
        return (self.value,)

    def indices(self) -> Shape:
        return self.index

    def own_accesses(self) -> tuple[Access, ...]:
        return (Access(self.buffer, self.index, True, self.combiner),)


@dataclass(frozen=True, eq=False)
class Let(Statement):
    """Names an int64 so that indices can mention it."""

    symbol: Symbol
    value: Node

    def operands(self) -> tuple[Node, ...]:
        return (self.value,)

    def defines(self) -> tuple[Symbol | Buffer, ...]:
        return (self.symbol,)


@dataclass(frozen=True, eq=False)
class Alloc(Statement):
    """Declares a buffer, which lives until its last use in this body or until it is `Put`."""

    buffer: Buffer

    def indices(self) -> Shape:
        return self.buffer.shape

    def defines(self) -> tuple[Symbol | Buffer, ...]:
        return (self.buffer,)


@dataclass(frozen=True, eq=False)
class Reinterpret(Statement):
    """Declares a buffer that lies `byte_offset` after the start of `source`."""

    buffer: Buffer
    source: View
    byte_offset: Index

    def indices(self) -> Shape:
        return (self.source.offset, self.byte_offset, *self.buffer.shape, *self.buffer.strides)

    def own_accesses(self) -> tuple[Access, ...]:
        return (Access(self.source.buffer, None, False),)

    def defines(self) -> tuple[Symbol | Buffer, ...]:
        return (self.buffer,)


@dataclass(frozen=True, eq=False)
class Put(Statement):
    """Hands an array across control flow: writes its descriptor to the buffer `mailbox`."""

    mailbox: Buffer
    view: View

    def indices(self) -> Shape:
        return (self.view.offset, *self.view.shape, *self.view.strides)

    def own_accesses(self) -> tuple[Access, ...]:
        return Access(self.mailbox, None, True), Access(self.view.buffer, None, False)


@dataclass(frozen=True, eq=False)
class Take(Statement):
    """Declares a buffer, with its run-time sizes and strides, as the array that was last `Put`."""

    buffer: Buffer
    mailbox: Buffer

    def own_accesses(self) -> tuple[Access, ...]:
        return (Access(self.mailbox, None, True),)

    def indices(self) -> Shape:
        own = set(self.defines())
        sizes = self.buffer.shape + self.buffer.strides
        return tuple(s.expr for e in sizes for s in algebra.symbols(e) if s not in own)

    def defines(self) -> tuple[Symbol | Buffer, ...]:
        assert self.buffer.ref
        return (self.buffer, *self.buffer.ref.fields.values())


@dataclass(frozen=True, eq=False)
class Check(Statement):
    ok: Node
    details: tuple[Node, ...]
    op: Op  # The HLO check, which says what failure means.

    def operands(self) -> tuple[Node, ...]:
        return (self.ok, *self.details)


@dataclass(frozen=True, eq=False)
class Call(Statement):
    """Runs a routine, and stores its status in the variable `status`."""

    routine: Routine
    views: tuple[View, ...]
    writes: tuple[int, ...]
    status: Buffer
    work: Index | None = None  # In instructions, if the sizes of the views do not tell.
    threaded: bool = False  # Whether it shares large work among threads by itself.
    location: Location = ()

    def indices(self) -> Shape:
        return tuple(e for v in self.views for e in (v.offset, *v.shape, *v.strides))

    def own_accesses(self) -> tuple[Access, ...]:
        touched = (Access(v.buffer, None, k in self.writes) for k, v in enumerate(self.views))
        return (*touched, Access(self.status, (), True))


@dataclass(frozen=True, eq=False)
class RowProduct(Statement):
    """One trip's share of a matrix product, which lies directly in that loop until it is a `Call`.

    The trip makes a row of `out`; or, with `by_terms`, adds an outer product to all of it.
    """

    vars: tuple[Symbol, Symbol]  # The term, or with `by_terms` the row; and the column.
    sizes: Shape  # How many there are of each.
    left: tuple[Buffer, Shape]
    right: tuple[Buffer, Shape]
    out: tuple[Buffer, Shape]
    by_terms: bool
    location: Location

    def indices(self) -> Shape:
        return (*self.sizes, *self.left[1], *self.right[1], *self.out[1])

    def own_accesses(self) -> tuple[Access, ...]:
        return Access(*self.left, False), Access(*self.right, False), Access(*self.out, True)


@dataclass(frozen=True, eq=False)
class If(Statement):
    condition: Node
    then: Body
    otherwise: Body = ()

    def bodies(self) -> tuple[Body, ...]:
        return self.then, self.otherwise

    def with_bodies(self, bodies: Sequence[Body]) -> Statement:
        return If(self.condition, *bodies)

    def operands(self) -> tuple[Node, ...]:
        return (self.condition,)


@dataclass(frozen=True, eq=False)
class Errstate(Statement):
    ignored: int
    body: Body

    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    def with_bodies(self, bodies: Sequence[Body]) -> Statement:
        return Errstate(self.ignored, *bodies)


@dataclass(frozen=True, eq=False)
class Continue(Statement):
    """The last statement of a loop's body: the loop ends unless the condition holds."""

    condition: Node
    optional: bool = False  # Whether further trips would be harmless.

    def operands(self) -> tuple[Node, ...]:
        return (self.condition,)


class Piece(NamedTuple):
    """A simpler body, right from trip `start` up to `high`, provided that `start >= low`."""

    start: Symbol
    low: Index
    high: Index
    body: Body


@dataclass(frozen=True, eq=False)
class For(Statement):
    """`for var in range(extent)`, or without end if `extent` is None."""

    var: Symbol
    extent: Index | None
    body: Body
    # Trips share no element that one of them writes, except to accumulate in it.
    independent: bool = False
    ragged: bool = False  # Whether it walks one of many rows whose lengths are read from data.
    # The schedule, which changes no result but the order of accumulation.
    lanes: int = 1
    piece: Piece | None = None
    threaded: bool = False
    urge: Index = 0  # What counts as its work, if more, in deciding whether threads share it.
    # For a body that is one `If`: its condition is tested this many trips at a time.
    scan: int = 0
    location: Location = ()  # Of a loop that the user wrote; stores say where the others come from.

    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    def with_bodies(self, bodies: Sequence[Body]) -> Statement:
        return replace(self, body=bodies[0])

    def indices(self) -> Shape:
        return tuple(
            e for e in (self.extent, None if self.urge == 0 else self.urge) if e is not None
        )

    @property
    def has_loops(self) -> bool:
        return any(For in s.kinds for s in self.body)

    @cached_property
    def moving(self) -> tuple[Access, ...]:
        """The accesses whose index mentions `var`."""
        return tuple(a for a in self.accesses if self.var in nodes.leaves_of(a.index or ()))

    @property
    def must_stop(self) -> bool:
        """Whether a condition, rather than `extent`, can forbid the next trip."""
        last = self.body[-1] if self.body else None
        return isinstance(last, Continue) and not last.optional

    @property
    def counted(self) -> bool:
        """Whether it makes exactly `extent` trips, unless a check fails."""
        return self.extent is not None and not (self.body and isinstance(self.body[-1], Continue))


@dataclass(frozen=True, eq=False)
class Program:
    """`params` and `results` follow the module's. An array result is a mailbox."""

    module: Module
    aliasing: Aliasing
    params: tuple[Buffer, ...]
    body: Body
    results: tuple[Buffer, ...]

    def may_alias(self, a: Buffer, b: Buffer) -> bool:
        return a is b or bool(a.ref and b.ref and self.aliasing.may_alias(a.ref, b.ref))

    def is_visible(self, buffer: Buffer) -> bool:
        """Whether the caller could see a write to it even if the function then raises."""
        sources = self.aliasing.sources(buffer.ref) if buffer.ref else ()
        return any(source.op is None for source in sources)


def loop_variable(extent: Index) -> Symbol:
    return Symbol(None, 0, algebra.last_iteration(extent))


def as_one(body: Body) -> Statement:
    """A statement that has the body's accesses and symbols, for an analysis to ask about."""
    return Errstate(0, body)


def reading(node: Node) -> Statement:
    """Likewise, a statement that only evaluates the node."""
    return Continue(node)


def walk(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in statement.bodies():
            yield from walk(inner)


def may_raise(body: Body) -> bool:
    """Whether it has a check that raises an error, rather than restarting the call."""
    return any(isinstance(s, Check) and s.op.attrs["error"] for s in walk(body))


def map_bodies(statement: Statement, f: Callable[[Body], Body]) -> Statement:
    """The statement with `f` applied to each of its bodies; itself if they are unchanged."""
    old = statement.bodies()
    new = tuple(map(f, old))
    return statement if new == old else statement.with_bodies(new)


def map_loops(body: Body, f: Callable[[For], Sequence[Statement]]) -> Body:
    """Replaces each loop by `f(loop)`, inner loops first."""
    result: list[Statement] = []
    for statement in body:
        if For in statement.kinds:
            statement = map_bodies(statement, lambda inner: map_loops(inner, f))
        result += f(statement) if isinstance(statement, For) else [statement]
    return tuple(result)


def map_outermost(body: Body, f: Callable[[For], Body]) -> Body:
    """Replaces the outermost loops for which `f` gives any statements."""
    result: list[Statement] = []
    for s in body:
        found = f(s) if isinstance(s, For) else ()
        result += found or [map_bodies(s, partial(map_outermost, f=f)) if For in s.kinds else s]
    return tuple(result)


def map_outside_lanes(
    body: Body, f: Callable[[For, tuple[For, ...]], Body], around: tuple[For, ...] = ()
) -> Body:
    """Likewise, but leaves loops in lanes as they are. `f` also gets the loops around each."""

    def visit(loop: For) -> Body:
        if loop.lanes > 1:
            return (loop,)
        inside = partial(map_outside_lanes, f=f, around=(*around, loop))
        return f(loop, around) or (map_bodies(loop, inside),)

    return map_outermost(body, visit)
