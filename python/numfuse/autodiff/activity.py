"""Finds what needs a derivative, and refuses what needs one and has none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from numfuse.autodiff.copying import base
from numfuse.hlo.ir import DType, Location, Module, Op, Value
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.ops.derivatives import row_of
from numfuse.ops.gradients import is_inexact

# The primitives that only move numbers, and so have no row of partial derivatives.
MOVES = frozenset(
    ("select", "convert", "complex", "real", "imag")
    + ("signal_divide", "signal_overflow", "signal_invalid")
)
_REGISTER = "give the function around it one with numfuse.register_gradient"


class NoDerivative(Exception):
    def __init__(self, problems: Sequence[tuple[Location, str]]) -> None:
        super().__init__(problems)
        self.problems = problems


def merges(op: Op) -> Iterator[tuple[list[Value], list[Value]]]:
    """For each result of a loop or a branch: the values that arrive, and the names they get."""
    for k, result in enumerate(op.results):
        if op.opcode == "loop":
            (body,) = op.regions
            yield [op.operands[k], body.results[k + 1]], [body.params[k + 1], result]
        elif op.regions:
            yield [region.results[k] for region in op.regions], [result]


class Families:
    """Groups the references that loops and branches may give for one another."""

    def __init__(self, module: Module) -> None:
        self._parents: dict[Value, Value] = {}
        for op in module.body.walk():
            for arrivals, names in merges(op):
                for ref in (*arrivals, *names) if names[0].is_ref else ():
                    if (head := self.of(ref)) is not (other := self.of(names[-1])):
                        self._parents[head] = other

    def of(self, x: Value) -> Value:
        """One value that stands for the family of a reference. Any other stands for itself."""
        x = base(x)
        while x in self._parents:
            x = self._parents[x]
        return x


class Activity:
    """A value, or memory, is active if it depends on an input and an output depends on it."""

    def __init__(self, module: Module, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self._of = Families(module).of
        forward, backward = defaultdict(list), defaultdict(list)
        self._filled: set[Value] = set()
        self._call_inputs: dict[Op, list[Value]] = {}
        for op in module.body.walk():
            for sources, targets in self._flows(op):
                for source in (self._of(x) for x in sources if x.dtype.kind != "b"):
                    for target in (self._of(x) for x in targets if x.dtype.kind != "b"):
                        forward[source].append(target)
                        backward[target].append(source)
        self._varied = _reached(map(self._of, inputs), forward)
        self._active = self._varied & _reached(map(self._of, outputs), backward)
        problems = [(op.location, why) for op in module.body.walk() if (why := self._fault(op))]
        if problems:
            raise NoDerivative(list(dict.fromkeys(problems)))

    def __contains__(self, x: Value) -> bool:
        return self._of(x) in self._active

    def slots(self, op: Op) -> list[int]:
        """The numbers of the values that a loop or a branch hands on with a derivative."""
        return [k for k, (_, names) in enumerate(merges(op)) if any(x in self for x in names)]

    def _flows(self, op: Op) -> Iterable[tuple[Sequence[Value], Sequence[Value]]]:
        """Integers take part, since they may be bits of a float, or come from a routine."""
        xs, ys = op.operands, op.results
        match op.opcode:
            case "loop" | "cond":
                return merges(op)
            case "store" | "scatter":
                self._filled.add(self._of(xs[0]))
                return [(xs[1:2], xs[:1])]
            case "call":
                written = [xs[k] for k in op.attrs["writes"]]
                read = [x for x in xs if x not in written or self._of(x) in self._filled]
                self._call_inputs[op] = read
                self._filled.update(map(self._of, written))
                return [(read, written)]
            case "derived":
                return [(xs[len(ys) :], ys)]
            case "gather":
                return [(xs[:1], ys)]
            case "view" | "reinterpret" | "arg_reduce":
                return []
            case "bitcast":
                return [(xs, ys)]
        if op.opcode not in ELEMENTWISE or not any(map(is_inexact, xs)):
            return [(xs, ys)]
        return [(xs, [y]) for k, y in enumerate(ys) if is_inexact(y) and row_of(op, k) != ()]

    def _fault(self, op: Op) -> str | None:
        xs, is_needed = op.operands, any(y in self for y in op.results)
        match op.opcode:
            case "call":
                varies = any(self._of(x) in self._varied for x in self._call_inputs[op])
                if varies and any(xs[k] in self for k in op.attrs["writes"]):
                    return _routine_fault(op)
            case "bitcast" | "reinterpret":
                if is_needed and _part(xs[0].dtype) != _part(op.result.dtype):
                    return "the bits of a float have no derivative; use astype() or arithmetic"
            case "derived" if name := op.attrs["rule"].name:
                if not self._varied.isdisjoint(xs[: len(op.results)]):
                    return (
                        f"{name} has a registered gradient, but also depends on a differentiated "
                        "value that is not one of its positional arguments; pass that by position"
                    )
            case "ufunc":
                for row in (row_of(op, k) for k, y in enumerate(op.results) if y in self):
                    for k in (k for k, x in enumerate(xs) if x in self and is_inexact(x)):
                        if row is None or row[k] is None:
                            name, which = op.attrs["ufunc"].__name__, f" by its argument {k + 1}"
                            return f"{name} has no derivative{which * bool(row)}; {_REGISTER}"
        return None


def _routine_fault(op: Op) -> str:
    routine = op.attrs["routine"]
    if routine.generator is not None:
        return (
            "this draw has no derivative by the parameters of its distribution; "
            "draw with fixed parameters, and transform the result"
        )
    if routine.symbol.startswith("xla_custom_op"):
        return "this custom op has no gradient; give it one with numfuse.register_gradient"
    return f"the routine {routine.name} has no derivative; {_REGISTER}"


def _part(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _reached(start: Iterable[Value], edges: dict[Value, list[Value]]) -> set[Value]:
    pending = list(start)
    seen = set(pending)
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - seen
        seen |= fresh
        pending += fresh
    return seen
