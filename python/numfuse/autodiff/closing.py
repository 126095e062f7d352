"""Makes a module of a piece of the code being traced, and puts modules back into that code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numfuse.autodiff.copying import Copier, alloc_like, copy_of
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Module, Op, RefType, Region, Value, dense, mentioned
from numfuse.ops.gradients import derivative_order

_REMADE = ("constant", "index", "view")
NOTHING = Module("", Region((), (), ()))


@dataclass(frozen=True)
class Closed:
    """`module` is called on `arguments`, and only reads them.

    It works on copies of those in `written`, which it gives after the results of the region.
    """

    module: Module
    arguments: list[Value]
    written: list[Value]

    def parameter(self, argument: Value) -> Value:
        return self.module.body.params[self.arguments.index(argument)]


def close(region: Region, inputs: Sequence[Value] = ()) -> Closed:
    """`inputs` become parameters even if the region does not use them."""
    return _Closer(region).closed(inputs)


class _Closer(Copier):
    def __init__(self, region: Region) -> None:
        super().__init__(NOTHING)
        self._region = region
        self._arguments: list[Value] = []

    def closed(self, inputs: Sequence[Value]) -> Closed:
        for value in (*inputs, *self._region.free_values):
            self._bring(value)
        module = self.finish("", self.inline(self._region))
        changed = Aliasing(module).written_parameters()
        pairs = zip(module.body.params, self._arguments, strict=True)
        written = {param: x for param, x in pairs if param in changed}
        if written:
            b = Copier(module)
            b.bind(list(written), copies := [copy_of(b, param) for param in written])
            module = b.finish("", [*b.inline(module.body), *copies])
        return Closed(module, self._arguments, list(written.values()))

    def _bring(self, x: Value) -> None:
        if x in self._replaced:
            return
        if x.op and x.opcode in _REMADE:
            for part in x.op.inputs:
                self._bring(part)
            self.bind([x], self.rebuild(x.op))
            return
        for part in mentioned(x.declared):
            self._bring(part)
        bounds = algebra.interval(x.symbol.expr) if x.symbols and not x.is_ref else None
        param = self.parameter(self.translate(x.declared), bounds=bounds)
        for key, symbol in x.fields.items():
            param.fields[key].low, param.fields[key].high = algebra.interval(symbol.expr)
        self._arguments.append(x)
        self.bind([x], [param])

    def rewrite(self, op: Op) -> Sequence[Value]:
        """A derivative drops all floating-point flags, so no part needs to do that for itself."""
        return self.inline(op.regions[0]) if op.opcode == "errstate" else self.copy(op)


def inline(b: Builder, module: Module, arguments: Sequence[Value]) -> list[Value]:
    """Emits the module's code, and gives its results."""
    inliner = _Inliner(module)
    inliner.current = b.current
    b.current.contents = {}
    inliner.bind(module.body.params, arguments)
    return inliner.inline(module.body)


def as_arguments(b: Builder, params: Sequence[Value], values: Sequence[Value]) -> list[Value]:
    """Pure values, in the memory and with the bounds that a closed module's parameters declare."""
    types = Copier(NOTHING)
    for param, x in zip(params, values, strict=True):
        if isinstance(param.type, RefType):
            types.bind([param], [Value(dense(x.dtype, x.shape))])
            memory = alloc_like(b, types.translate(param.type))
            b.store(memory, b.reindex(x, algebra.dims(memory.shape), memory.shape))
            x = memory
        elif param.symbols:
            x = b.index(b.assume(x, *algebra.interval(param.symbol.expr)))
        types.bind([param], [x])
    return types.all_new(params)


class _Inliner(Copier):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.opcode == "derived" and not derivative_order():
            return self.all_new(op.operands[: len(op.results)])
        return self.copy(op)


class Caller:
    """The code around a module, which knows the sizes in the call being compiled."""

    def __init__(self, b: Builder, module: Module, arguments: Sequence[Value]) -> None:
        self._builder, self._mapping = b, Copier(module)
        self._params = frozenset(module.body.params)
        self._mapping.bind(module.body.params, arguments)

    def example(self, e: Index) -> int | None:
        leaves = algebra.leaves(e)
        if not all(
            isinstance(x, algebra.Symbol) and x.source.value in self._params for x in leaves
        ):
            return None
        return self._builder.example(self._mapping.translate(e))

    def guard(self, e: Index) -> None:
        self._builder.guard(self._mapping.translate(e))

    def holds(self, e: Index) -> bool:
        """Whether `e >= 0` in every call. If it is so in this call, a guard may see to that."""
        if algebra.nonnegative(e):
            return True
        example = self.example(e)
        if example is None or example < 0:
            return False
        self.guard(e)
        return True
