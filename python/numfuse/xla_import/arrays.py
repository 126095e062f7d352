"""A builder with what translating needs: rearranging, exact integers, and updates in place."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index
from numfuse.hlo.blocks import Block
from numfuse.hlo.builder import Builder, composes, view_strides
from numfuse.hlo.index_maps import fixing, inverse, reshaping
from numfuse.hlo.ir import INT64, DType, Value, mentioned
from numfuse.hlo.primitives import PRIMITIVES
from numfuse.hlo.terms import Term
from numfuse.xla_import.errors import require
from numfuse.xla_import.shapes import require_fits

Dims = tuple[int, ...]
# Elements of an array that is only walked, such as all the windows of another. No index overflows.
_MAX_WALKED = 2**60
# Ops that `element` looks through, which bounds its work.
_ELEMENT_DEPTH = 6
_EXACT_SOURCES = ("index", "assume", "parameter")
# On floats, XLA's ops of these names are the primitives. Most of a large module is made of them.
ARITHMETIC = frozenset(("add", "subtract", "multiply", "divide", "negate", "maximum", "minimum"))


def dims_of(x: Value) -> Dims:
    """Every size is static here."""
    return x.type.shape  # type: ignore[return-value]


def replaced(items: Sequence[Any], changes: Mapping[int, Any]) -> tuple[Any, ...]:
    return tuple(changes.get(k, item) for k, item in enumerate(items))


def others(rank: int, *excluded: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in axes for axes in excluded)]


_reshaping = functools.lru_cache(maxsize=1024)(reshaping)


@functools.lru_cache(maxsize=1024)
def _composed(inner: tuple[Index, ...], outer: tuple[Index, ...]) -> tuple[Index, ...] | None:
    return algebra.apply_map(inner, outer) if composes(inner, outer) else None


class ArrayBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        # Allocations of this trip of the innermost `while`, or its carried ones. They may be
        # overwritten at any time: the lowering first copies what is still needed of them.
        self.owned: set[Value] = set()
        self.joined: dict[Value, tuple[int, Sequence[Value]]] = {}  # Concatenations, by axis.
        self._parts: dict[Value, tuple[Value, tuple[Index, ...]]] = {}

    def aside(self) -> AbstractContextManager[Block]:
        """What is built here is dropped."""
        return self.inside(Block(self.current))

    def term(self, x: Value) -> Term:
        return Term(self, x)

    def full(self, value: Any, dtype: DType, dims: Sequence[int] = ()) -> Value:
        return self.broadcast(self.constant(value, dtype), dims)

    def positions(self, e: Index, dims: Sequence[Index] = ()) -> Term:
        return Term(self, self.index(e, dims))

    def elementwise(
        self, name: str, *operands: Value, dtype: DType | None = None, quiet: bool = False
    ) -> Value:
        """The commonest ops have nothing to fold, and finding that out is half of translating."""
        x, y = operands[0], operands[-1]
        if name in ARITHMETIC and x.type.dtype.kind == "f" and x.type.shape:
            is_plain = x.type.shape == y.type.shape and not folding.splat_of(x)
            if is_plain and not folding.splat_of(y):
                return self.emit(name, operands, (x.type,)).results[0]
        return super().elementwise(name, *operands, dtype=dtype, quiet=quiet)

    # Rearranging.

    def reindex(self, x: Value, index_map: Sequence[Index], shape: Sequence[Index]) -> Value:
        if 0 in shape and x.shape:
            return self.broadcast(self.constant(0, x.dtype), shape)
        if len(shape) > len(x.shape):
            size = math.prod(n for n in shape if isinstance(n, int))
            require(size <= _MAX_WALKED, "this would take more than 2**60 steps")
        if x.op and x.opcode == "reindex" and all(type(n) is int for n in shape):
            maps = x.op.attrs["map"], tuple(index_map)
            if not mentioned(maps) and (both := _composed(*maps)) is not None:
                x, index_map = x.op.operands[0], both
        return super().reindex(x, index_map, shape)

    def reshape(self, x: Value, dims: Sequence[int]) -> Value:
        if x.shape == tuple(dims):
            return x
        if 0 in dims:
            return self.full(0, x.dtype, dims)
        return self.reindex(x, _reshaping(dims_of(x), tuple(dims)), dims)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.spread(x, inverse(order), [dims_of(x)[axis] for axis in order])

    def spread(self, x: Value, axes: Sequence[int], dims: Sequence[int]) -> Value:
        """Puts the axes of `x` at `axes`, and repeats it along the others and those of size 1."""
        if x.shape == tuple(dims) and list(axes) == sorted(axes):
            return x
        index = algebra.dims(dims)
        index_map = [0 if n == 1 else index[axis] for n, axis in zip(x.shape, axes, strict=True)]
        return self.reindex(x, index_map, dims)

    def part(self, x: Value, index_map: Sequence[Index], dims: Sequence[Index]) -> Value:
        """`reindex`, which reads no more than it must of memory that may be overwritten next."""
        ref = x.op.operands[0] if x.op and x.opcode == "load" else None
        if ref in self.owned and ref and self.recall(ref) is x and 0 not in dims:
            result = self.load(self.view(ref, index_map, dims))
            self._parts[result] = x, tuple(index_map)
            return result
        return self.reindex(x, index_map, dims)

    def origin(self, x: Value) -> tuple[Value, tuple[Index, ...]]:
        """The array that `x` is a rearrangement or a `part` of, and the index map."""
        if x.op and x.opcode == "reindex":
            return x.op.operands[0], x.op.attrs["map"]
        return self._parts.get(x) or (x, algebra.dims(x.shape))

    def line(self, ref: Value, axis: int, at: Index) -> Value:
        """The part of an array or a reference at one position of an axis, without that axis."""
        take = self.view if ref.is_ref else self.reindex
        return take(ref, *fixing(ref.shape, {axis: at}))

    def element(self, x: Value, index: Sequence[int], depth: int = _ELEMENT_DEPTH) -> Value:
        """One element, from the scalars that it was made of if that is quickly seen."""
        if x in self.joined and depth:
            axis, parts = self.joined[x]
            at = index[axis]
            for piece in parts:
                if at < dims_of(piece)[axis]:
                    return self.element(piece, replaced(index, {axis: at}), depth - 1)
                at -= dims_of(piece)[axis]
        if x.op and x.shape and depth and x.opcode in PRIMITIVES:
            operands = [self.element(y, index[: len(y.shape)], depth - 1) for y in x.op.operands]
            return self.elementwise(x.opcode, *operands, dtype=x.dtype)
        source, index_map = self.origin(x)
        if source is not x and x.shape and depth:
            place: Any = algebra.apply_map(index_map, index)
            if folding.is_static(place) and (source in self.joined or x.opcode == "reindex"):
                return self.element(source, place, depth - 1)
        return self.reindex(x, index, ())

    # Integers as expressions, so that the bounds of indices can be proved.

    def exact(self, x: Value) -> Index | None:
        """The expression, over its axes, that an integer array is known to equal."""
        op = x.op
        if x.dtype.kind not in "iu":
            return None
        if x.dtype == INT64 and (not x.shape or x.opcode == "index"):
            return folding.index_of(x)
        if op and op.opcode == "constant" and not x.shape:
            return int(op.attrs["value"]) if self.fits(int(op.attrs["value"]), INT64) else None
        if op and op.opcode == "reindex" and op.operands[0].opcode != "reindex":
            e = self.exact(op.operands[0])
            if e is not None and composes([e], op.attrs["map"]):
                return algebra.apply_map([e], op.attrs["map"])[0]
        elif op and op.opcode == "convert" and op.operands[0].opcode in _EXACT_SOURCES:
            e = self.exact(op.operands[0])
            return e if e is not None and self.fits(e, x.dtype) else None
        return None

    @staticmethod
    def fits(e: Index, dtype: DType) -> bool:
        (low, high), limits = algebra.interval(e), np.iinfo(dtype)
        return limits.min <= low and high <= min(limits.max, algebra.INT64_MAX)

    def from_index(self, e: Index, dtype: DType, dims: Sequence[Index] = ()) -> Value:
        """It wraps if it does not fit."""
        return self.convert(self.index(e, dims), dtype)

    def widened(self, x: Value) -> Value:
        """Integers as int64. The highest of uint64 become the highest of int64."""
        if (e := self.exact(x)) is not None:
            return self.index(e, x.shape)
        if x.dtype == np.uint64:
            x = self.term(x).apply("minimum", algebra.INT64_MAX).value
        return self.convert(x, INT64) if x.shape else self.index(self.as_index(x))

    def clamped(self, x: Value, highest: int) -> Value:
        """Integers as int64 from 0 to `highest`."""
        if highest == 0:
            return self.full(0, INT64, dims_of(x))
        if x.shape and self.exact(x) is None and self.fits(highest, x.dtype):
            return self.convert(self.term(x).clip(0, highest).value, INT64)
        return self.term(self.widened(x)).clip(0, highest).value

    # Memory.

    def alloc(
        self, dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None
    ) -> Value:
        require_fits(dtype, [algebra.interval(n)[1] for n in shape])
        return super().alloc(dtype, shape, order)

    def new_array(self, dtype: DType, dims: Sequence[int]) -> Value:
        """Memory that may be taken over once it has been filled and loaded."""
        ref = self.alloc(dtype, dims)
        self.owned.add(ref)
        return ref

    def copy_of(self, x: Value) -> Value:
        ref = self.new_array(x.dtype, dims_of(x))
        self.store(ref, x)
        return ref

    def _source(self, x: Value) -> tuple[Value, Sequence[Index]] | None:
        """The memory that still holds what `x` is a rearrangement of, and the index map."""
        index_map = algebra.dims(x.shape)
        if x.op and x.opcode == "reindex":
            index_map, x = x.op.attrs["map"], x.op.operands[0]
        if x.op and x.opcode == "load":
            (ref,) = x.op.operands
            if ref.op is None or self.recall(ref) is x:
                return ref, index_map
        return None

    def home(self, x: Value) -> Value | None:
        """The owned memory whose contents, as they lie, are `x`."""
        ref, index_map = self._source(x) or (None, ())
        is_whole = ref and ref.shape == x.shape and index_map == algebra.dims(x.shape)
        return ref if is_whole and ref in self.owned else None

    def in_memory(self, x: Value) -> Value:
        """A reference with any strides, for a routine to read."""
        if (found := self._source(x)) and view_strides(*found, x.shape) is not None:
            return self.view(*found, x.shape)
        return self.copy_of(x)

    def updated(self, x: Value, write: Callable[[Value], None]) -> Value:
        """`x` once `write` has changed memory that holds it: its own memory, if it has any."""
        ref, index_map = self._source(x) or (None, ())
        if ref and ref in self.owned and _is_permuted(ref, index_map, dims_of(x)):
            write(ref if self.home(x) else self.view(ref, index_map, x.shape))
            return self.reindex(self.load(ref), index_map, x.shape)
        ref = self.copy_of(x)
        write(ref)
        return self.load(ref)


def _is_permuted(ref: Value, index_map: Sequence[Index], dims: Dims) -> bool:
    """Whether the map is a view that names each element of dense memory exactly once."""
    strides: Any = view_strides(ref, index_map, dims)
    if strides is None or not folding.is_static(strides):
        return False
    step = 1
    for stride, n in sorted(axis for axis in zip(strides, dims, strict=True) if axis[1] != 1):
        if stride != step:
            return False
        step *= n
    return step == math.prod(dims_of(ref))
