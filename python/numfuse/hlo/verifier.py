"""Checks the rules of HLO that can be seen without running it.

Two sizes may be equal only thanks to a guard or a check, so shapes are refused only where they
provably differ. The interpreter compares the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import BOOL, INT64, DType, Module, Op, RefType, Region, Value, indices_in
from numfuse.hlo.primitives import COMBINERS, PRIMITIVES, result_dtype
from numfuse.hlo.printer import REGION_NAMES, Printer

_MAX_DETAILS = 4  # Of a check.


class InvalidModule(Exception):
    """A module breaks a rule of HLO. This is a fault of whatever built it."""


def verify(module: Module) -> None:
    verifier = _Verifier()
    try:
        verifier.module(module)
    except (InvalidModule, ValueError, LookupError) as error:
        # Unpacking and lookups are how the rules count operands and find attributes.
        reason = error if isinstance(error, InvalidModule) else f"malformed ({error!r})"
        raise InvalidModule(f"{module.name}: {reason}{_where(module, verifier.op)}") from None


def _where(module: Module, op: Op | None) -> str:
    if op is None:
        return ""
    printer = Printer()
    try:
        list(printer.module(module))  # Numbers the values as `to_text` does.
        return f", in `{printer.op(op)}`"
    except (ValueError, LookupError):
        return f", in a `{op.opcode}`"


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise InvalidModule(rule)


def _may_equal(a: Index, b: Index) -> bool:
    return not isinstance(a, int) or not isinstance(b, int) or a == b


def _same_shape(a: Shape, b: Shape) -> None:
    _require(len(a) == len(b) and all(map(_may_equal, a, b)), "shapes differ")


def _array(x: Value, dtype: DType | None = None, shape: Shape | None = None) -> None:
    _require(not x.is_ref, "expected an array, not a reference")
    _typed(x, dtype, shape)


def _ref(x: Value, dtype: DType | None = None, shape: Shape | None = None) -> None:
    _require(x.is_ref, "expected a reference")
    _typed(x, dtype, shape)


def _typed(x: Value, dtype: DType | None, shape: Shape | None) -> None:
    _require(dtype is None or x.dtype == dtype, f"expected {dtype}, not {x.dtype}")
    if shape is not None:
        _same_shape(x.shape, shape)


def _elementwise(values: Sequence[Value], dtype: DType | None = None) -> Shape:
    """The one shape of those values that are not scalars."""
    shape = next((x.shape for x in values if x.shape), ())
    for x in values:
        _array(x, dtype, shape if x.shape else ())
    return shape


def _index_map(index_map: Sequence[Index], source_rank: int, result: Value) -> None:
    _require(len(index_map) == source_rank, "the map needs one index for each axis of the operand")
    axes = (axis for e in index_map for axis in algebra.axes_of(e))
    _require(all(axis < len(result.shape) for axis in axes), "the map mentions a missing axis")


def _arrives(values: Sequence[Value], targets: Sequence[Value]) -> None:
    _require(len(values) == len(targets), f"expected {len(targets)} values, not {len(values)}")
    for x, target in zip(values, targets, strict=True):
        (_ref if target.is_ref else _array)(x, target.dtype, target.shape)
        if x.is_ref:
            axes = zip(x.shape, x.strides, target.strides, strict=True)
            fits = all(n in (0, 1) or _may_equal(s, t) for n, s, t in axes)
            _require(fits or 0 in x.shape, "strides differ")


class _Verifier:
    def __init__(self) -> None:
        self.op: Op | None = None
        self._defined: set[Value] = set()
        self._visible: set[Value] = set()

    def module(self, module: Module) -> None:
        params = module.body.params
        self._visible.update(params)  # A parameter's type may mention a later parameter.
        self._mentions(module.guards)
        overlapping = (x for pair in module.overlaps for x in pair)
        _require(all(x.is_ref and x in params for x in overlapping), "only parameters overlap")
        self._region(module.body)

    def _mentions(self, item: object) -> None:
        for symbol in (s for e in indices_in(item) for s in algebra.symbols(e)):
            value, kind, _ = symbol.source
            if value is not None:
                _require(value in self._visible, "an index mentions a value that is not in scope")
                if kind == "value":
                    _array(value, INT64, ())

    def _define(self, values: Iterable[Value], op: Op | None) -> None:
        for x in values:
            _require(x not in self._defined and x.op is op, "a value is defined twice")
            if isinstance(x.type, RefType):
                _require(len(x.shape) == len(x.strides), "each axis needs a stride")
            self._defined.add(x)
            self._visible.add(x)
            self._mentions((x.declared, *((s.low, s.high) for s in x.symbols)))

    def _region(self, region: Region) -> None:
        owner = self.op
        self._define(region.params, None)
        for op in region.ops:
            self.op = op
            _require(self._visible.issuperset(op.operands), "an operand is not in scope")
            self._mentions(tuple(op.attrs.values()))
            _require(len(op.regions) == len(REGION_NAMES.get(op.opcode, ())), "wrong regions")
            for inner in op.regions:
                self._region(inner)
            rule = _primitive if op.opcode in PRIMITIVES else _check_op
            rule(op)
            self._define(op.results, op)
        self.op = owner
        _require(self._visible.issuperset(region.results), "a result is not in scope")
        ends = (*region.params, *region.results)
        _require(all(x.is_ref or not x.shape for x in ends), "regions pass scalars and references")
        self._visible.difference_update(region.params, *(op.results for op in region.ops))


def _primitive(op: Op) -> None:
    primitive, operands = PRIMITIVES[op.opcode], op.operands
    _require(len(operands) == primitive.arity, f"expected {primitive.arity} operands")
    _array(op.result, None, _elementwise(operands))
    if op.opcode == "select" or op.opcode.startswith("signal_"):
        _array(operands[0], BOOL)
        operands = operands[1:]
    dtype = operands[0].dtype
    _elementwise(operands, dtype)
    _require(dtype.kind in primitive.kinds, f"{dtype} is not accepted")
    computes = op.opcode not in ("select", "convert", "bitcast") and "signal_" not in op.opcode
    _require(not computes or dtype != np.float16, "float16 must be converted first")
    if primitive.result != "given":
        _array(op.result, result_dtype(op.opcode, dtype))
    elif op.opcode == "bitcast":
        _require(op.result.dtype.itemsize == dtype.itemsize, "the widths differ")
    else:
        _require(dtype.kind != "c" or op.result.dtype.kind == "c", "take the real part first")


def _check_op(op: Op) -> None:
    attrs = op.attrs
    match op.opcode, op.operands, op.results:
        case "constant", (), (y,):
            _array(y, attrs["value"].dtype, attrs["value"].shape)
        case "index", (), (y,):
            _array(y, INT64)
            _index_map([attrs["expr"]], 1, y)
        case "assume", (x,), (y,):
            _elementwise([x, y], INT64)
            _require(not y.shape and len(attrs["bounds"]) == 2, "expected a scalar and two bounds")
        case "ufunc", xs, ys:
            _require((len(xs), len(ys)) == (attrs["ufunc"].nin, attrs["ufunc"].nout), "wrong arity")
            for y in ys:
                _array(y, None, _elementwise(xs))
        case "reindex", (x,), (y,):
            _array(x)
            _array(y, x.dtype)
            _index_map(attrs["map"], len(x.shape), y)
        case "gather", (x, *indices), (y,):
            _array(x)
            _require(len(indices) == len(x.shape), "expected one index for each axis")
            _array(y, x.dtype, _elementwise(indices, INT64))
        case "reduce", (x, *where), (y,) if len(where) < 2:
            axes = attrs["axes"]
            _require(attrs["combiner"] in COMBINERS, "unknown combiner")
            _require(list(axes) == [k for k in range(len(x.shape)) if k in axes], "bad axes")
            _array(x)
            _array(y, x.dtype, tuple(n for k, n in enumerate(x.shape) if k not in axes))
            for mask in where:
                _array(mask, BOOL, x.shape)
        case "arg_reduce", (x,), (y,):
            axis = attrs["axis"]
            _require(attrs["combiner"] in ("maximum", "minimum"), "unknown combiner")
            _require(axis in range(len(x.shape)), "bad axis")
            _array(x)
            _array(y, INT64, x.shape[:axis] + x.shape[axis + 1 :])
        case "matmul", (a, b), (y,):
            *batch, m, k = a.shape
            _array(a, y.dtype)
            _array(b, y.dtype, (*batch, k, y.shape[-1]))
            _array(y, None, (*batch, m, y.shape[-1]))
        case ("compress", (full, mask), (packed,)) | ("expand", (packed, mask, _), (full,)):
            start = attrs["axis"]
            end = start + len(mask.shape)
            _array(mask, BOOL, full.shape[start:end])
            _array(
                packed, full.dtype, (*full.shape[:start], packed.shape[start], *full.shape[end:])
            )
            _array(op.operands[0 if op.opcode == "compress" else 2], full.dtype, full.shape)
        case _:
            _check_effect(op)


def _check_effect(op: Op) -> None:
    attrs = op.attrs
    match op.opcode, op.operands, op.results:
        case "alloc", (), (y,):
            _ref(y)
        case "view", (x,), (y,):
            _ref(x)
            _ref(y, x.dtype)
            _index_map(attrs["map"], len(x.shape), y)
        case "reinterpret", (x,), (y,):
            _ref(x)
            _ref(y)
            _require("byte_offset" in attrs, "expected an offset")
        case ("load", (ref,), (x,)) | ("store", (ref, x), ()):
            _ref(ref)
            _array(x, ref.dtype, ref.shape)
        case "scatter", (ref, x, *indices), ():
            _ref(ref)
            _require(len(indices) == len(ref.shape), "expected one index for each axis")
            _require(attrs["combiner"] in (None, *COMBINERS), "unknown combiner")
            _array(x, ref.dtype)
            _elementwise(indices, INT64)
            _elementwise([x, *indices])
        case "call", refs, (status,):
            for ref in refs:
                _ref(ref)
            _array(status, INT64, ())
            _require(set(attrs["writes"]) <= set(range(len(refs))), "writes a missing operand")
        case "check", (ok, *details), ():
            _array(ok, BOOL, ())
            _require(len(details) <= _MAX_DETAILS, "too many details")
            _require(not _elementwise(details, INT64), "details are scalars")
            _require({"error", "message"} <= attrs.keys(), "expected an error and a message")
        case "loop", initial, results:
            (trip, *params), (proceed, *updated) = op.regions[0].params, op.regions[0].results
            _require("count" in attrs, "expected a count")
            _array(trip, INT64, ())
            _array(proceed, BOOL, ())
            for values in (initial, updated, results):
                _arrives(values, params)
        case ("cond", (_,), results) | ("errstate", (), results):
            for condition in op.operands:
                _array(condition, BOOL, ())
            for region in op.regions:
                _require(not region.params, "only the body of a loop has parameters")
                _arrives(region.results, results)
        case _:
            raise InvalidModule("unknown opcode, or the wrong number of operands or results")
