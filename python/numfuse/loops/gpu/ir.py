"""The statements that the GPU schedule adds to the loop IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.hlo.ir import Location
from numfuse.loops import ir, nodes
from numfuse.loops.ir import Access, Body, Statement
from numfuse.loops.nests import at_most
from numfuse.loops.nodes import Buffer

WARP = 32
# What the symbols of routines start with if they take arrays in the GPU's memory.
LIBRARY_PREFIX = "xla_cuda_"


@dataclass(frozen=True, eq=False)
class Closed(Statement):
    """A body that the statements around it see only as a whole."""

    body: Body

    def heading(self, index: Callable[[Index], str]) -> str:
        raise NotImplementedError

    @cached_property
    def _whole(self) -> Statement:
        return ir.If(nodes.TRUE, self.body)

    @cached_property
    def kinds(self) -> frozenset[type]:
        return self._whole.kinds | {Closed, type(self)}

    def own_accesses(self) -> tuple[Access, ...]:
        return tuple(Access(a.buffer, None, a.writes) for a in self._whole.accesses)

    def indices(self) -> Shape:
        return tuple(symbol.expr for symbol in sorted(self._whole.leaves))


@dataclass(frozen=True, eq=False)
class OnHost(Closed):
    """Runs on the CPU, once the arrays that it touches are there."""

    reason: str

    def heading(self, index: Callable[[Index], str]) -> str:
        return f"with host():  # {self.reason}"


@dataclass(frozen=True, eq=False)
class Kernel(Closed):
    """Every thread of every block runs the body. What it declares is its own, unless `shared`."""

    block: Symbol
    blocks: Index
    thread: Symbol
    threads: int
    shared: tuple[Buffer, ...] = ()  # Declared by the kernel, once for each block.
    atomic: frozenset[Buffer] = frozenset()  # Those in whose elements threads accumulate at once.
    failed: Buffer | None = None  # Set by a thread that fails a check, and so stops.
    location: Location = ()

    def heading(self, index: Callable[[Index], str]) -> str:
        names = f"{index(self.block.expr)}, {index(self.thread.expr)}"
        return f"for {names} in kernel(blocks={index(self.blocks)}, threads={self.threads}):"

    def own_accesses(self) -> tuple[Access, ...]:
        outside = (a for a in super().own_accesses() if a.buffer not in self.shared)
        return (*outside, *([Access(self.failed, None, True)] if self.failed else []))

    def indices(self) -> Shape:
        return (self.blocks, *(symbol.expr for symbol in self.symbols))

    @cached_property
    def symbols(self) -> list[algebra.Atom]:
        """Those that the host passes."""
        strides = nodes.leaves_of(e for a in self.own_accesses() for e in a.buffer.strides)
        return sorted((self._whole.leaves | strides) - {self.block, self.thread})


@dataclass(frozen=True, eq=False)
class Barrier(Statement):
    """Waits for all the threads of the block, and then sees what they have written."""


@dataclass(frozen=True, eq=False)
class Shuffle(Statement):
    """Gives the variable `target` the `source` of the thread `distance` further on in the warp."""

    target: Buffer
    source: Buffer
    distance: int

    def own_accesses(self) -> tuple[Access, ...]:
        return Access(self.source, (), False), Access(self.target, (), True)


def is_variable(buffer: Buffer) -> bool:
    return not buffer.shape and buffer.ref is None


def is_library_call(s: Statement) -> bool:
    return isinstance(s, ir.Call) and s.routine.symbol.startswith(LIBRARY_PREFIX)


def when_zero(e: Index, body: Sequence[Statement]) -> Body:
    """For an index that is never negative."""
    return when(at_most(e, 0), body)


def when(
    condition: nodes.Node, then: Sequence[Statement], otherwise: Sequence[Statement] = ()
) -> Body:
    if condition in (nodes.TRUE, nodes.FALSE):
        return tuple(then if condition is nodes.TRUE else otherwise)
    return (ir.If(condition, tuple(then), tuple(otherwise)),)


def map_statements(body: Body, f: Callable[[Statement], Sequence[Statement]]) -> Body:
    """Replaces each statement by `f(statement)`, inner ones first."""
    inner = (ir.map_bodies(s, lambda nested: map_statements(nested, f)) for s in body)
    return tuple(new for s in inner for new in f(s))
