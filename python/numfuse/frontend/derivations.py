"""Traces a function into a region of its own, and puts the derivative of that in its place.

The region drops floating-point flags, since a derivative raises them for elements that it then
leaves out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from numfuse.autodiff.activity import NoDerivative
from numfuse.autodiff.closing import Caller, Closed, close, inline
from numfuse.autodiff.copying import base, copy_of, dense_order
from numfuse.frontend import trees
from numfuse.frontend.copies import stale_copies
from numfuse.frontend.errors import Dead, Problem, Reported
from numfuse.frontend.forms import Horizon, Slots, scalar_of
from numfuse.frontend.machine import Machine
from numfuse.frontend.regions import NEXT
from numfuse.frontend.values import Cell, Outside
from numfuse.hlo import algebra, ir
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.ir import Module, Region, TensorType, Type, Value, now
from numfuse.hlo.primitives import ALL_FLAGS
from numfuse.ops.array import Array, Scalar
from numfuse.ops.conversion import tensor
from numfuse.ops.gradients import differentiating, holding
from numfuse.ops.python_numbers import from_value, kind_of
from numfuse.ops.sizes import equal_value, require
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import cast

# Gives the module with further results. It is told of the code around the module.
Transform: TypeAlias = Callable[[Closed, Caller], Module]


def value_of(leaf: Any) -> Value:
    """The reference of an array, or the scalar of a number."""
    return leaf.ref if isinstance(leaf, Array) else scalar_of(leaf)


def leaf_like(leaf: Any, value: Value) -> Any:
    """The inverse of `value_of`."""
    return Array(value) if value.is_ref else from_value(value) if kind_of(leaf) else Scalar(value)


def fresh(leaf: Any) -> Any:
    """A copy that nothing is known about, and that so stays apart from all that equals it."""
    b = builder()
    if isinstance(leaf, Array):
        return holding(leaf, leaf.read())
    value = scalar_of(leaf)
    cell = b.alloc(value.dtype, ())
    b.store(cell, value)
    return leaf_like(leaf, b.emit("load", [cell], [value.type]).result)


def pure(leaf: Any) -> Value:
    return leaf.read() if isinstance(leaf, Array) else scalar_of(leaf)


def conformed(like: Any, given: Any, what: str) -> Any:
    """A derivative, with the dtype and the layout of what it belongs to. None stands for zero."""
    b, x, model = builder(), tensor(0.0 if given is None else given), tensor(like)
    message = f"a {what} must have the shape of what it belongs to"
    if given is not None and x.ndim != model.ndim:
        raise Unsupported(f"{message}: {model.ndim} axes, not {x.ndim}")
    if x.dtype.kind == "c" and model.dtype.kind != "c":
        raise Unsupported(f"the {what} of a real value must be real")
    for sizes in zip(model.sizes, x.sizes, strict=False):
        require(
            equal_value(*sizes), ValueError, f"{message}: a size is {{}}, not {{}}", *sizes[::-1]
        )
    value = b.reindex(cast(x.read(), model.dtype), algebra.dims(model.sizes)[: x.ndim], model.sizes)
    return fresh(holding(like, value))


def detach(m: Machine, region: Region, inputs: Sequence[Value]) -> Closed:
    """Closes a region, after the checks that need its ops as they were traced."""
    outer = tuple({base(x): None for x in region.free_values if x.is_ref})
    draft = Module("", Region(outer, region.ops, region.results))
    m.budget.admit(draft)
    if found := m.copies and list(stale_copies(draft, Aliasing(draft), m.copies)):
        m.problems += found
        raise Reported
    closed = close(region, inputs)
    shared = [x for x in closed.arguments if x.is_ref]
    for ref in closed.written:
        if any(x is not ref and m.builder.may_alias(base(x), base(ref)) for x in shared):
            raise Unsupported("this function writes to an array that overlaps another; pass copies")
    return closed


def transformed(m: Machine, closed: Closed, arguments: Sequence[Value], how: Transform) -> Module:
    try:
        module = how(closed, Caller(m.builder, closed.module, arguments))
    except NoDerivative as refusal:
        m.problems += (Problem(at or m.builder.location, why) for at, why in refusal.problems)
        raise Reported from None
    m.budget.allow_ops(sum(1 for _ in module.body.walk()))
    return module


def outside_type(x: Value, at: Horizon) -> Type:
    """The type of a scalar or of a new array, beyond the region that made it."""
    if not x.is_ref:
        return TensorType(x.dtype)
    shape = [n if at.sees_index(n) else ir.own_size(k) for k, n in enumerate(x.shape)]
    return ir.dense(x.dtype, shape, dense_order(x))


class Derivation:
    """One call of a function that is to be differentiated by the leaves `primals`.

    The function gets `inputs` in their place. It may be differentiated `order` times.
    """

    closed: Closed
    arguments: list[Value]  # Those of `closed`, with the primals in place of their copies.

    def __init__(self, m: Machine, primals: Sequence[Any], order: int = 1) -> None:
        self._m, self._order, b = m, order, m.builder
        self.inputs = list(map(fresh, primals))
        pairs = zip(map(value_of, self.inputs), map(value_of, primals), strict=True)
        self._originals = {copy: x for copy, x in pairs if copy.type == x.type}
        self._cell, self._before, self._parent = Cell(), m.state, b.current
        self._horizon = Horizon({}, {}, now())
        self._location, self._private = b.location, _Arguments()
        self._body = b.errstate_block()
        self._body.contents = {}
        b.current, m.state = self._body, dict(self._before)

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        m, b = self._m, self._m.builder
        self._private.add(m, (*args, *kwargs.values()))
        known = len(m.problems)
        try:
            with differentiating(self._order):
                result = m.call(function, args, kwargs)
        except Dead:  # It always raises, and the checks that say so must stay.
            b.current = self._parent
            closed = close(self._body.close(()))
            inline(b, closed.module, closed.arguments)
            raise
        if len(m.problems) > known:
            raise Reported
        b.location = m.last_return or b.location
        return result

    def parameters(self, values: Sequence[Value] | None = None) -> list[Value]:
        """Those of the closed module that stand for these values: by default, for the inputs."""
        values = list(map(value_of, self.inputs)) if values is None else values
        return list(map(self.closed.parameter, values))

    def finish(
        self,
        kept: Any,
        outputs: Sequence[Value],
        how: Transform,
        added: Sequence[Value],
        given: Sequence[Value] = (),
    ) -> tuple[Any, list[Value], list[Value]]:
        """Leaves the region. Gives `kept`, the `outputs`, and the results that `how` adds.

        The outputs are scalars and new arrays, and are the first results of the closed module. The
        added results are like `added`. The outer values `given` become parameters too.
        """
        m, b = self._m, self._m.builder
        tree, leaves = trees.flatten(m, kept, "")
        copies = [holding(x, x.read()) if isinstance(x, Array) else x for x in leaves]
        m.state[self._cell] = tree.filled(m, copies) if _has_arrays(leaves) else kept
        self._private.undo_changes(m, self._before)
        leaving: list[Value] = []

        def leave(slots: Slots, types: list[Type]) -> Slots:
            crossing = zip(slots, types, strict=True)
            inner = {x: t for x, t in crossing if x and not self._horizon.sees(x)}
            results = [*outputs, *(copy_of(b, x) if x.is_ref else x for x in inner)]
            b.current, b.location = self._parent, self._location
            inputs = [*map(value_of, self.inputs), *given]
            self.closed = detach(m, self._body.close(results), inputs)
            self.arguments = [self._originals.get(x, x) for x in self.closed.arguments]
            declared = [outside_type(x, self._horizon) for x in (*outputs, *added)]
            values = self._emit(how, len(results), [*declared, *inner.values()], len(outputs))
            leaving.extend(values[: len(declared)])
            renaming = dict(zip(inner, values[len(declared) :], strict=True))
            return [x and renaming.get(x, x) for x in slots]

        m.settle(m.cross(m.here(), self._horizon.time, self._before, NEXT, leave))
        return m.state.pop(self._cell), leaving[: len(outputs)], leaving[len(outputs) :]

    def _emit(self, how: Transform, count: int, types: list[Type], outputs: int) -> Sequence[Value]:
        """Gives the outputs, then the added results, then the others of the `count` results."""
        m, b, written = self._m, self._m.builder, self.closed.written
        module = transformed(m, self.closed, self.arguments, how)
        self._private.refs.update(map(value_of, self.inputs))
        with b.inside(b.errstate_block()) as body:
            results = inline(b, module, self.arguments)
            for ref, copy in zip(written, results[count:], strict=False):
                if not self._private.holds(m, ref):
                    b.store(ref, b.load(copy))
        added = results[count + len(written) :]
        return b.errstate(
            ALL_FLAGS, body, [*results[:outputs], *added, *results[outputs:count]], types
        )


def _has_arrays(leaves: Sequence[Any]) -> bool:
    return any(isinstance(x, Array) for x in leaves)


class _Arguments:
    """The arrays and objects that the function reaches through its arguments, and cannot change."""

    def __init__(self) -> None:
        self.refs: set[Value] = set()
        self._paths: list[str] = []

    def add(self, m: Machine, values: Sequence[Any]) -> None:
        for value in _reachable(m, values, set()):
            if isinstance(value, Array):
                self.refs.add(base(value.ref))
            elif isinstance(value, Outside):
                self._paths += (f"{value.path}.", f"{value.path}[")

    def _covers(self, source: Outside | None) -> bool:
        return source is not None and f"{source.path}.".startswith(tuple(self._paths))

    def holds(self, m: Machine, ref: Value) -> bool:
        return base(ref) in self.refs or self._covers(m.reader.arrays.source_of_ref(base(ref)))

    def undo_changes(self, m: Machine, before: dict[Cell, Any]) -> None:
        for place in m.changes.places.values():
            if self._covers(place.owner) and place.cell in before:
                m.state[place.cell] = before[place.cell]


def _reachable(m: Machine, values: Any, seen: set[int]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Cell) and id(value) not in seen:
            seen.add(id(value))
            value = m.state.get(value)
            value = (
                tuple(value.values()) if isinstance(value, dict) else getattr(value, "values", ())
            )
        yield from _reachable(m, value, seen) if isinstance(value, tuple) else [value]
