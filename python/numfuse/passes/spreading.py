"""Evaluates the condition of a check for all the trips of its loop at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import root, root_and_map, written_refs
from numfuse.hlo.blocks import Block
from numfuse.hlo.builder import view_strides
from numfuse.hlo.ir import INT64, MAX_SIZE, Op, Value, mentioned
from numfuse.hlo.primitives import ALL_FLAGS, PRIMITIVES, is_harmless
from numfuse.passes.rewriter import Rewriter

# Ops on one path to a condition, which keeps the extra pass over the data cheap. An estimate.
_MAX_DEPTH = 12
# Elements per trip up to which slices of a vector are taken to cover it. An estimate.
_MAX_ROW = 256
# Trips up to which a second pass over floats costs more than their checks. An estimate.
_FEW_TRIPS = 32
_EXTREMA = {"min": "minimum", "max": "maximum"}


def _is_arithmetic(e: Index) -> bool:
    """Whether it has only sums, products and extrema of scalars."""
    return all(
        atom.kind in _EXTREMA and _is_arithmetic(atom.a) and _is_arithmetic(atom.b)
        if isinstance(atom, algebra.Apply)
        else isinstance(atom, algebra.Symbol) and atom.source.kind == "value"
        for atom in algebra.atoms(e)
    )


def _is_scalar_work(x: Value, depth: int) -> bool:
    """Whether `x` follows from no array: counting a mask again would double a loop's work."""
    if x.shape or x.op is None or x.opcode == "load":
        return not x.shape
    return depth == 0 or all(_is_scalar_work(y, depth - 1) for y in x.op.operands)


class Spreader:
    """Computes a value of a loop's body for all the trips, along a new first axis."""

    def __init__(self, b: Rewriter, body: Block, local: set[Value]) -> None:
        assert body.count is not None
        self._b, self._body, self._local = b, body, local
        self._trips = algebra.maximum(body.count, 0)
        self._may_signal = False  # Whether what it has accepted can raise a flag.
        # Only the many checks of `table[int(x)]` repay doing a loop's arithmetic twice.
        casts = (op for op in body.ops if op.opcode == "convert" and op.result.dtype == INT64)
        self._rounds_floats = any(op.operands[0].dtype.kind == "f" for op in casts)
        self._rounds_floats &= not algebra.nonnegative(_FEW_TRIPS - self._trips)

    def on_every_trip(self, conditions: Sequence[Value]) -> Value:
        """Emits whether all these scalars, which it `accepts`, are true on every trip."""
        b, shape = self._b, (self._trips,)

        def build() -> Value:
            each = [self._spread(ok, shape) for ok in conditions]
            both = functools.partial(b.elementwise, "bit_and")
            return b.reduce(functools.reduce(both, each), "bit_and", [0])

        if not self._may_signal:
            return build()
        with b.inside(b.errstate_block()) as block:
            ok = build()
        return b.errstate(ALL_FLAGS, block, [ok], [ok.type])[0]

    def of_whole_array(self, ok: Value) -> Callable[[], Value] | None:
        """A limit on the elements of each trip's slice holds if it does for the whole vector.

        That suits the rows of a sparse matrix. If an element that no trip reads breaks the limit,
        the call runs in Python needlessly.
        """
        ok = ok.op.operands[0] if ok.op and ok.opcode == "bit_or" else ok
        if not (ok.op and ok.opcode == "less" and self._is_fixed(ok.op.operands[1])):
            return None
        largest, limit = ok.op.operands
        if not (largest.op and largest.opcode == "reduce" and largest.dtype.kind in "iu"):
            return None
        if largest.op.attrs["combiner"] != "maximum":
            return None
        chain: list[Op] = []
        x = largest.op.operands[0]
        while x.op and is_harmless(x.op) and x.op.operands and x.op.operands[0].shape:
            if not all(map(self._is_fixed, x.op.operands[1:])):
                return None
            chain.append(x.op)
            x = x.op.operands[0]
        if not (x.op and x.opcode == "load"):
            return None
        base = root(x.op.operands[0])
        if len(base.shape) != 1 or not self._is_constant_memory(base) or not self._reads_most(base):
            return None

        def build() -> Value:
            b, whole = self._b, self._b.load(base)
            for op in reversed(chain):
                others, quiet = map(self._fixed, op.operands[1:]), "quiet" in op.attrs
                whole = b.elementwise(op.opcode, whole, *others, dtype=op.result.dtype, quiet=quiet)
            return b.elementwise("less", b.reduce(whole, "maximum", [0]), self._fixed(limit))

        return build

    def _is_fixed(self, x: Value) -> bool:
        """Whether `x` is a scalar that can be had outside the loop."""
        if x.shape or x not in self._local:
            return not x.shape
        if not (x.op and is_harmless(x.op)):
            return False
        return all(map(self._is_fixed, x.op.operands)) and self._local.isdisjoint(
            mentioned(tuple(x.op.attrs.values()))
        )

    def _fixed(self, x: Value) -> Value:
        if x not in self._local or x.op is None:
            return x
        operands = [self._fixed(y) for y in x.op.operands]
        return self._b.emit(x.opcode, operands, [x.type], x.op.attrs).result

    def _reads_most(self, base: Value) -> bool:
        """A guess: the trips are many for an argument of this size, or both sizes vary."""
        if base.op is not None:
            return False
        if isinstance(self._trips, int):
            return algebra.nonnegative(_MAX_ROW * self._trips - base.shape[0])
        return all(s.source.kind == "size" for s in algebra.symbols(self._trips))

    def accepts(self, x: Value, depth: int = _MAX_DEPTH) -> bool:
        trip, op = self._body.params[0], x.op
        if x not in self._local:
            return True
        # A loop over a vast range may count on an error to end it.
        if (x is trip or x.opcode == "index") and algebra.interval(self._trips)[1] > MAX_SIZE:
            return False
        if x is trip:
            return True
        if op is None or depth == 0 or not self._local.isdisjoint(mentioned(x.shape)):
            return False
        if op.opcode == "assume":
            return _is_scalar_work(op.operands[0], depth) and self.accepts(op.operands[0], depth)
        if inner := self._local.intersection(mentioned(tuple(op.attrs.values()))) - {trip}:
            is_scalar = op.opcode == "index" and not x.shape and _is_arithmetic(op.attrs["expr"])
            return is_scalar and all(self.accepts(y, depth - 1) for y in inner)
        if op.opcode == "load":
            (ref,) = op.operands
            return self._is_constant_memory(root(ref)) and self.accepts(ref, depth - 1)
        if op.opcode == "view":
            shape, index_map = self._widened(x, op.attrs["map"])
            return view_strides(op.operands[0], index_map, shape) is not None
        is_exact = op.opcode == "reduce" and x.dtype.kind in "biu"
        if not (is_harmless(op) or is_exact):
            is_float = op.opcode in PRIMITIVES and op.operands[0].dtype.kind == "f"
            if x.shape or not (is_float and self._rounds_floats):
                return False
            self._may_signal = True
        return all(self.accepts(y, depth - 1) for y in op.operands)

    def _is_constant_memory(self, base: Value) -> bool:
        written = (root(ref) for op in self._body.ops for ref in written_refs(op))
        return base not in self._local and not any(self._b.may_alias(base, x) for x in written)

    def _widened(self, x: Value, index_map: Shape) -> tuple[Shape, Shape]:
        shape = (self._trips, *x.shape)
        trip, *dims = algebra.dims(shape)
        at = {self._body.params[0].symbol: trip}
        return shape, tuple(algebra.substitute(e, at) for e in algebra.apply_map(index_map, dims))

    def _evaluated(self, e: Index) -> Value:
        b, shape = self._b, (self._trips,)

        def of_atom(atom: algebra.Atom) -> Value:
            if isinstance(atom, algebra.Apply):
                return b.elementwise(_EXTREMA[atom.kind], *map(self._evaluated, (atom.a, atom.b)))
            assert isinstance(atom, algebra.Symbol)
            return self._spread(b.index(atom.expr), shape)

        total = b.index(0, shape)
        for monomial, c in algebra.terms_of(e).items():
            product = functools.partial(b.elementwise, "multiply")
            total = b.elementwise(
                "add", total, functools.reduce(product, map(of_atom, monomial), b.index(c))
            )
        return total

    def _spread(self, x: Value, shape: Shape) -> Value:
        """`shape` is that of the result, to which a scalar is broadcast."""
        b, op, own = self._b, x.op, (self._trips, *x.shape)
        if len(own) < len(shape):
            return b.reindex(self._spread(x, own), algebra.dims(shape)[:1], shape)
        if x is self._body.params[0]:
            return b.index(algebra.dims(own)[0], own)
        if x not in self._local or op is None:
            return b.reindex(x, algebra.dims(own)[1:], own)
        match op.opcode:
            case "constant":
                return b.reindex(b.constant(op.attrs["value"]), algebra.dims(own)[1:], own)
            case "assume":  # If its bounds do not hold, an earlier check fails on some trip.
                return self._spread(op.operands[0], own)
            case "index" if self._local.intersection(op.inputs) - {self._body.params[0]}:
                return self._evaluated(op.attrs["expr"])
            case "index":
                return b.index(self._widened(x, (op.attrs["expr"],))[1][0], own)
            case "load":
                base, index_map = root_and_map(op.operands[0])
                return b.load(b.view(base, self._widened(x, index_map)[1], own))
            case "reduce":
                inner = (self._trips, *op.operands[0].shape)
                source, *where = (self._spread(y, inner) for y in op.operands)
                axes = [axis + 1 for axis in op.attrs["axes"]]
                return b.reduce(source, op.attrs["combiner"], axes, where[0] if where else None)
        operands = (self._spread(y, own) for y in op.operands)
        return b.elementwise(op.opcode, *operands, dtype=x.dtype, quiet="quiet" in op.attrs)
