"""Writes the reverse sweep of a module whose arrays all have fixed places.

The sweep names the values of the forward code wherever it needs them, even those of another trip or
branch. `taping` decides how they get there.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from numfuse.autodiff import linear
from numfuse.autodiff.activity import Activity
from numfuse.autodiff.copying import base, outer_bases, reinterpreted_bases, written_bases, zeros
from numfuse.autodiff.cotangents import Cotangent, summed
from numfuse.autodiff.preparation import trips_of
from numfuse.autodiff.sizes import Sizes
from numfuse.autodiff.stores import Stores
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root_and_map
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Module, Op, RefType, Region, Value
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.ops.gradients import is_careful
from numfuse.ops.rearranging import permuted, placed
from numfuse.ops.tracing import building
from numfuse.ops.values import is_nan, prim, run_in_python_unless

# For each opcode: so many first operands may be cotangents that hand on their lack of zeros.
_DENSITY_CARRIERS = {
    **dict.fromkeys(("multiply", "negate", "reindex", "convert", "reduce", "real", "complex"), 1),
    **dict.fromkeys(("add", "matmul"), 2),
}
_ROOTS = (np.power, np.float_power, np.cbrt)
_OVERFLOWING = (np.exp, np.exp2, np.expm1, np.cosh, np.sinh)


class Adjoints(Builder):
    """`primal_of` gives, for each loop and branch of the sweep, the one that it reverses."""

    def __init__(self, module: Module, active: Activity, sizes: Sizes) -> None:
        super().__init__()
        self._module, self._active, self._sizes = module, active, sizes
        self.primal_of: dict[Op, Op] = {}
        self._scope: dict[Value, Cotangent] = {}
        # The cotangents in which no selection, slice or overwriting can have left zeros.
        self._dense: set[Value] = set()
        # Those that a root of zero may have made infinite, and an overflowed divisor zero.
        self._steep: set[Value] = set()
        self._flat: set[Value] = set()
        self._loops = 0  # Around the op that is being reversed.
        # Whether NaN in data that is left out may reach a gradient, through a zero cotangent.
        self._is_hasty = False
        self._reinterpreted = reinterpreted_bases(module)
        self._has_masks = any(_masks(op) and op.result in active for op in module.body.walk())

    def example(self, e: Index) -> int | None:
        return self._sizes.caller.example(e)

    def guard(self, e: Index) -> None:
        self._sizes.caller.guard(e)

    def sweep(self, seeds: Sequence[tuple[Value, Value | None]], inputs: Sequence[Value]) -> Region:
        """From the cotangents of some outputs, where None is 1, to those of the inputs."""
        with building(self):
            for output, seed in seeds:
                if seed is None:
                    # A plain constant would be shared with the ones in partial derivatives.
                    minus = self.constant(-1, output.dtype)
                    seed = self.emit("negate", [minus], [output.type]).result
                    self._dense.add(seed)
                g = linear.conjugate(self.load(seed) if seed.is_ref else seed)
                if output.is_ref:
                    self._add_to_memory(output, g)
                else:
                    self._add(output, g)
            self._reverse(self._module.body)
            gradients = [self._gradient(x) for x in inputs]
            if self._is_hasty and not is_careful():
                spoilt = functools.reduce(prim.bit_or, map(self._has_nan, gradients))
                run_in_python_unless(prim.bit_not(spoilt), "a gradient holds NaN")
            return self.entry.close(gradients)

    def _gradient(self, x: Value) -> Value:
        if x.is_ref and x.dtype.kind != "c":
            return self._of(x).flush()
        g = linear.conjugate(self._total(x) or zeros(self, x))
        if not isinstance(x.type, RefType):
            return g
        result = self.emit("alloc", (), [x.type]).result
        self.store(result, g)
        return result

    # Cotangents.

    def _of(self, x: Value) -> Cotangent:
        if x not in self._scope:
            self._scope[x] = Cotangent(x, self._sizes)
        return self._scope[x]

    def _total(self, x: Value) -> Value | None:
        return self._scope[x].total() if x in self._scope else None

    def _add(self, x: Value, g: Value | None) -> None:
        if g is not None and x in self._active:
            g = linear.narrowed(g, x)
            self._of(x).add(g if x.shape else summed(g, range(len(g.shape))))

    def _shadow(self, ref: Value) -> Value:
        """The memory for the cotangent of a reference whose base is reinterpreted."""
        if ref.op is None or ref.opcode == "alloc":
            return self._of(ref).flush()
        source = self._shadow(ref.op.operands[0])
        return self.emit(ref.opcode, [source], [ref.type], ref.op.attrs).result

    @contextmanager
    def _place(self, ref: Value) -> Iterator[tuple[Cotangent, Shape]]:
        """The cotangent that holds that of `ref`, and the index map into it."""
        owner, index_map = root_and_map(ref)
        if base(owner) in self._reinterpreted:  # Other names share it, so nothing is put off.
            cotangent = Cotangent(owner, self._sizes, self._shadow(owner), is_shared=True)
            yield cotangent, index_map
            cotangent.flush()
        else:
            yield self._of(owner), index_map

    def _add_to_memory(self, ref: Value, g: Value) -> None:
        if ref in self._active:
            with self._place(ref) as (cotangent, index_map):
                cotangent.add_at(index_map, self.reindex(g, algebra.dims(ref.shape), ref.shape))

    def append(self, op: Op, key: Hashable) -> None:
        super().append(op, key)
        carriers = op.operands[: _DENSITY_CARRIERS.get(op.opcode, 0)]
        if not self._dense.isdisjoint(carriers):
            self._dense.update(op.results)
        for marked in (self._steep, self._flat):
            if not marked.isdisjoint(op.operands):
                marked.update(op.results)

    def _scaled(self, g: Value, factor: Value | int, selects: bool) -> Value:
        if selects and isinstance(factor, Value):
            return linear.scaled(factor, g)
        factor = factor if isinstance(factor, int) else linear.conjugate(factor)
        return linear.scaled(g, factor, g not in self._dense)

    def _share(self, op: Op, j: int, g: Value, factor: Value | int) -> Value:
        """What an elementwise op hands to its operand `j`.

        Zero times infinity is zero in `sqrt(p * t)` where the constant `t` is zero, and in
        `1 / (1 + exp(x))` where the exponential overflows.
        """
        ufunc = op.attrs.get("ufunc")
        if isinstance(factor, int):
            return linear.scaled(g, factor)
        if ufunc in _OVERFLOWING and g in self._flat:
            return linear.scaled(g, linear.conjugate(factor))
        share = self._scaled(g, factor, linear.selects(op))
        if g in self._steep and op.opcode in ("multiply", "divide"):
            other, is_dividend = op.operands[1 - j], (op.opcode, j) == ("divide", 0)
            if other not in self._active and not is_dividend:
                vanishes = prim.bit_and(prim.equal(other, 0), is_nan(share))
                share = prim.select(vanishes, 0, share)
        if op.opcode == "sqrt" or ufunc in _ROOTS:
            self._steep.add(share)
        elif (op.opcode, j) == ("divide", 1) or ufunc is np.reciprocal:
            self._flat.add(share)
        return share

    # Ops.

    def _reverse(self, region: Region) -> None:
        stores = Stores(region, self._active)
        for op in reversed(region.ops):
            self.location = op.location
            if op.regions:
                self._control(op)
            elif op.opcode in ("store", "scatter", "call"):
                self._write(op, stores)
            elif op.results and not op.results[0].is_ref:
                gs = [self._total(y) for y in op.results]
                if any(gs):
                    self._pure(op, gs, stores)

    def _pure(self, op: Op, gs: list[Any], stores: Stores) -> None:
        xs, g = op.operands, gs[0]
        match op.opcode:
            case "load":
                self._add_to_memory(xs[0], g)
            case "reindex":
                self._of(xs[0]).add_at(op.attrs["map"], g)
            case "gather":
                self.scatter(self._of(stores.gathered.get(op, xs[0])).memory(), xs[1:], g, "add")
            case "reduce":
                share = linear.spread(op, g, xs[0])
                if op.attrs["combiner"] != "add":
                    weights = linear.reduction_weights(op, op.result, *xs)
                    share = self._scaled(share, weights, op.attrs["combiner"] != "multiply")
                self._add(xs[0], prim.select(xs[1], share, 0) if xs[1:] else share)
            case "matmul":
                self._matmul(xs[0], xs[1], g)
            case "compress":
                self._add(xs[0], self.expand(g, xs[1], zeros(self, xs[0]), op.attrs["axis"]))
            case "expand":
                packed, mask, rest = xs
                self._add(packed, self.emit("compress", [g, mask], [packed.type], op.attrs).result)
                self._add(rest, prim.select(placed(mask, op.attrs["axis"], g.shape), 0, g))
            case "derived":
                rule, inputs = op.attrs["rule"], xs[len(gs) :]
                self._is_hasty |= rule.may_be_hasty
                for x, share in zip(inputs, rule.pullback(gs, op.results, inputs), strict=True):
                    self._add(x, share)
            case "select":
                self._add(xs[1], prim.select(xs[0], g, 0))
                self._add(xs[2], prim.select(xs[0], 0, g))
            case "complex":
                self._add(xs[0], prim.real(g))
                self._add(xs[1], prim.imag(g))
            case "imag":
                self._add(xs[0], prim.complex(0, g))
            case "convert" | "real" | "signal_divide" | "signal_overflow" | "signal_invalid":
                self._add(xs[-1], g)
            case _:
                assert op.opcode in ELEMENTWISE, op.opcode
                wanted = [x in self._active for x in xs]
                for k, (y, g) in enumerate(zip(op.results, gs, strict=True)):
                    for j, factor in linear.partials(op, k, list(xs), y, wanted) if g else ():
                        self._add(xs[j], self._share(op, j, g, factor))

    def _matmul(self, a: Value, b: Value, g: Value) -> None:
        rank = len(g.shape)
        for x, other, is_left in ((a, b, True), (b, a, False)):
            if x not in self._active:
                continue
            flipped = permuted(linear.conjugate(other), [*range(rank - 2), rank - 1, rank - 2])
            factors = (g, flipped) if is_left else (flipped, g)
            product = self.matmul(*factors)
            # In a loop any cotangent may have zeros, and a test of each product would be dear.
            expects_gaps = not self._loops or (self._has_masks and other not in self._active)
            if g not in self._dense and (expects_gaps or is_careful()):
                product = self._without_masked_nan(product, factors, is_left)
            elif g not in self._dense:
                self._is_hasty = True
            self._add(x, product)

    def _without_masked_nan(self, product: Value, factors: Sequence[Value], is_left: bool) -> Value:
        """Missing data may be NaN in just the rows that a mask or a slice leaves out."""
        memory = self.alloc(product.dtype, product.shape)
        self.store(memory, product)

        def again() -> None:
            shape = (*factors[0].shape, product.shape[-1])
            *batch, row, term, column = algebra.dims(shape)
            left = self.reindex(factors[0], [*batch, row, term], shape)
            right = self.reindex(factors[1], [*batch, term, column], shape)
            terms = linear.scaled(left, right) if is_left else linear.scaled(right, left)
            self.store(memory, summed(terms, [len(batch) + 1]))

        self.branch(self._has_nan(product), again)
        return self.load(memory)

    def _has_nan(self, x: Value) -> Value:
        return self.reduce(is_nan(self.load(x) if x.is_ref else x), "bit_or", range(len(x.shape)))

    def _write(self, op: Op, stores: Stores) -> None:
        refs = [op.operands[k] for k in op.attrs.get("writes", [0])]
        for ref in (ref for ref in refs if ref in self._active):
            with self._place(ref) as (cotangent, index_map):
                if op.opcode == "scatter":
                    x, *indices = op.operands[1:]
                    if not cotangent.is_zero and x in self._active:
                        held = self.load(self.view(cotangent.flush(), index_map, ref.shape))
                        self._add(x, self.gather(held, indices))
                    continue
                x, sign = stores.increments.get(op, (op.operands[-1], 0))
                if op.opcode == "store" and x in self._active:
                    g = cotangent.read(index_map, ref.shape)
                    self._add(x, prim.negate(g) if g and sign < 0 else g)
                if not sign and op not in stores.first:
                    cotangent.clear(index_map, ref.shape)

    def _control(self, op: Op) -> None:
        slots = self._active.slots(op)
        written = [ref for ref in written_bases(op) if ref in self._active]
        outer = [ref for ref in outer_bases(op) if ref in self._active]
        gs = [self._total(op.results[k]) for k in slots]
        if not any(gs) and all(self._of(ref).is_zero for ref in outer if ref in written):
            return
        gs = [g or zeros(self, op.results[k]) for g, k in zip(gs, slots, strict=True)]
        free = (x for region in op.regions for x in region.free_values if not x.is_ref)
        shared = {x: self._of(x).memory() for x in free if x in self._active}
        shared |= {x: self._of(x).flush() if x in written else self._of(x).memory() for x in outer}

        def reverse(region: Region, seeds: Sequence[tuple[Value, Value]]) -> list[Value]:
            scope = self._scope
            self._scope = {x: Cotangent(x, self._sizes, memory) for x, memory in shared.items()}
            for x, g in seeds:
                self._add(x, g)
            self._reverse(region)
            params = [region.params[k + 1] for k in slots if region.params]
            results = [self._total(x) or zeros(self, x) for x in params]
            for x in shared:
                self._scope[x].flush()
            self._scope, self.location = scope, op.location
            return results

        if op.opcode == "loop":
            (region,) = op.regions
            with self.inside(self.loop_block(trips_of(op), [g.type for g in gs if g])) as body:
                ends = [region.results[k + 1] for k in slots]
                self._loops += 1
                updated = reverse(region, list(zip(ends, body.params[1:], strict=True)))
                self._loops -= 1
            results = self.loop(body, gs, self.constant(True), updated)  # type: ignore[arg-type]
            self.primal_of[self.current.ops[-1]] = op
            for k, g in zip(slots, results, strict=True):
                self._add(op.operands[k], g)
            return
        arms = []
        for region in op.regions:
            with self.inside(self.block(keeps=lambda ref: False)) as block:
                reverse(region, [(region.results[k], g) for k, g in zip(slots, gs, strict=True)])  # type: ignore[misc]
            arms.append((block, ()))
        self.cond(op.operands[0], arms, [])
        self.primal_of[self.current.ops[-1]] = op


def _masks(op: Op) -> bool:
    is_masked = op.opcode == "reduce" and len(op.operands) > 1
    return is_masked or (op.opcode in ("select", "compress") and bool(op.result.shape))
