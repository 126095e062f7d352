"""Adds up the cotangent of one array, as a pure value for as long as that is the quicker way."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from numfuse.autodiff.copying import alloc_like, are_apart, dense_order, zeros
from numfuse.autodiff.sizes import Sizes
from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Apply, Index, Shape
from numfuse.hlo.builder import view_strides
from numfuse.hlo.index_maps import fixing
from numfuse.hlo.ir import INT64, RefType, Value, dense
from numfuse.ops.rearranging import picked
from numfuse.ops.tracing import builder
from numfuse.ops.values import cast, prim, widened


class _Inverse(NamedTuple):
    """Element `i` of an array is element `source(i)` of a part, if no condition is below 0."""

    source: Shape
    conditions: list[Index]


def plus(x: Value, y: Value) -> Value:
    return cast(prim.add(widened(x), widened(y)), x.dtype)


def summed(x: Value, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    total = builder().reduce(widened(x), "add", axes, pairwise=len(x.shape) - 1 in axes)
    return cast(total, x.dtype)


class Cotangent:
    """The sum of what `memory` holds, if that counts, of whole `terms`, and of `parts`.

    If the memory `is_shared`, its elements may overlap, so they are only ever updated in place.
    """

    def __init__(
        self, of: Value, sizes: Sizes, memory: Value | None = None, is_shared: bool = False
    ) -> None:
        self._of, self._sizes, self._is_shared = of, sizes, is_shared
        self._memory, self._is_held = memory, memory is not None
        self._terms: list[Value] = []
        self._parts: dict[tuple[Shape, Shape], Value] = {}  # By the index map and the shape.

    @property
    def is_zero(self) -> bool:
        return not (self._is_held or self._terms or self._parts)

    def add(self, g: Value) -> None:
        """`g` is a scalar or has the array's sizes, which it may spell otherwise."""
        shape = self._of.shape
        self._terms.append(builder().reindex(g, algebra.dims(shape) if g.shape else (), shape))

    def add_at(self, index_map: Shape, g: Value) -> None:
        """Adds `g[i]` to the element `index_map(i)`, for every `i`."""
        used = {axis for e in index_map for axis in algebra.axes_of(e)}
        unused = [k for k in range(len(g.shape)) if k not in used]
        if unused:
            g, (at, _) = self._without(g, unused), fixing(g.shape, dict.fromkeys(unused, 0))
            index_map = algebra.apply_map(index_map, at)
        inverse = _invert(index_map, g.shape, self._of.shape)
        if inverse and not inverse.conditions and not self._is_shared:
            self._terms.append(builder().reindex(g, inverse.source, self._of.shape))
        else:
            earlier = self._parts.get((index_map, g.shape))
            self._parts[index_map, g.shape] = plus(earlier, g) if earlier else g

    @staticmethod
    def _without(g: Value, axes: list[int]) -> Value:
        g, rest = picked(g, {k: 0 for k in axes if g.shape[k] == 1}), g.shape
        remaining = [k for k, n in enumerate(rest) if k not in axes or n != 1]
        return summed(g, [position for position, k in enumerate(remaining) if k in axes])

    def total(self) -> Value | None:
        if self.is_zero:
            return None
        if not all(map(self._is_large, self._parts)):
            self.flush()
        return self._whole()

    def read(self, index_map: Shape, shape: Shape) -> Value | None:
        """The cotangent of a part."""
        if self._is_held and not self._is_large((index_map, shape)):
            self.flush()
        total = self.total()
        if total is not None and total.opcode == "load" and self._memory and not self._terms:
            return builder().load(builder().view(self._memory, index_map, shape))
        return total and builder().reindex(total, index_map, shape)

    def clear(self, index_map: Shape, shape: Shape) -> None:
        """Makes a part zero, since it has been overwritten."""
        b, inverse = builder(), _invert(index_map, shape, self._of.shape)
        if self.is_zero or (inverse and not inverse.conditions and not self._is_shared):
            self._is_held, self._terms, self._parts = False, [], {}
        elif inverse and self._is_large((index_map, shape)) and (total := self.total()):
            self._is_held, self._terms = False, [prim.select(self._inside(inverse), 0, total)]
        else:
            part = b.view(self.flush(), index_map, shape)
            b.store(part, zeros(b, part))

    def memory(self) -> Value:
        """Memory that counts towards the sum, and so may be added to."""
        return self._memory if self._memory and self._is_held else self.flush()

    def flush(self) -> Value:
        """Puts the whole sum in memory."""
        b, of = builder(), self._of
        if self._memory is None:
            is_ref = isinstance(of.type, RefType)
            self._memory = alloc_like(b, of.type) if is_ref else b.alloc(of.dtype, of.shape)  # type: ignore[arg-type]
        large = sum(map(self._is_large, self._parts))
        if self._terms or not self._is_held or large > 1:
            b.store(self._memory, self._whole() or zeros(b, of))
        self._is_held, self._terms = True, []
        for (index_map, _), g in self._parts.items():
            _accumulate(self._memory, index_map, g)
        self._parts = {}
        return self._memory

    def _whole(self) -> Value | None:
        """Makes one term of all but the small parts."""
        large = [part for part in self._parts if self._is_large(part)]
        terms = [*self._terms, *(self._padded(*part, self._parts.pop(part)) for part in large)]
        if self._is_held and self._memory:
            held = builder().load(self._memory)
            if not terms:
                return held
            terms.insert(0, held)
        self._is_held, self._terms = False, [functools.reduce(plus, terms)] if terms else []
        return self._terms[0] if terms else None

    def _is_large(self, part: tuple[Shape, Shape]) -> bool:
        """Whether a pass over the whole array costs little more than one over this part."""
        index_map, shape = part
        whole = self._sizes.elements(self._of)
        if (
            2 * self._sizes.estimate(algebra.product(shape)) <= whole
            or not shape
            or self._is_shared
        ):
            return False
        has_inverse = _invert(index_map, shape, self._of.shape) is not None
        return has_inverse and all(self._sizes.caller.holds(n - 1) for n in shape)

    def _inside(self, inverse: _Inverse) -> Value:
        b = builder()
        tests = [prim.less_equal(0, b.index(e, self._of.shape)) for e in inverse.conditions]
        return functools.reduce(prim.bit_and, tests)

    def _padded(self, index_map: Shape, shape: Shape, g: Value) -> Value:
        inverse = _invert(index_map, shape, self._of.shape)
        assert inverse
        pairs = zip(inverse.source, shape, strict=True)
        nearest = [algebra.minimum(algebra.maximum(i, 0), n - 1) for i, n in pairs]
        return prim.select(self._inside(inverse), builder().reindex(g, nearest, self._of.shape), 0)


def _accumulate(memory: Value, index_map: Shape, g: Value) -> None:
    b, strides = builder(), view_strides(memory, index_map, g.shape)
    if strides is None:
        b.scatter(memory, [b.index(e, g.shape) for e in index_map], g, "add")
        return
    part = b.view(memory, index_map, g.shape)
    if folding.is_injective(part) or are_apart(g.shape, strides):
        b.store(part, plus(b.load(part), g))
        return
    # Windows that overlap: the elements along the other axes may yet be apart.
    long_axes = (k for k, n in enumerate(g.shape) if n != 1)
    axis = min(long_axes, key=lambda k: algebra.interval(g.shape[k])[1])

    def add_layer(i: Index) -> None:
        at, _ = fixing(g.shape, {axis: i})
        _accumulate(memory, algebra.apply_map(index_map, at), picked(g, {axis: i}))

    b.repeat(g.shape[axis], add_layer)


def _invert(index_map: Shape, shape: Shape, whole: Shape) -> _Inverse | None:
    inverse = _invert_by_axis(index_map, shape, whole) or _invert_flat(index_map, shape, whole)
    if inverse is None:
        return None
    return _Inverse(inverse.source, [e for e in inverse.conditions if not algebra.nonnegative(e)])


def _invert_by_axis(index_map: Shape, shape: Shape, whole: Shape) -> _Inverse | None:
    """For slices, transposes and rolls."""
    dims, conditions = algebra.dims(shape), []
    index: dict[int, Index] = {k: 0 for k, n in enumerate(shape) if n == 1}
    for e, target, size in zip(index_map, algebra.dims(whole), whole, strict=True):
        axes = algebra.axes_of(e)
        if not axes:
            conditions += [target - e, e - target]
            continue
        if len(axes) > 1 or (axis := min(axes)) in index:
            return None
        atom, wraps = max(algebra.atoms(e)), False
        if isinstance(atom, Apply) and atom.kind == "mod" and atom.expr == e:
            e, wraps = (atom.a, True) if atom.b == size == shape[axis] else (e, False)
        line = algebra.split_linear(e, max(algebra.atoms(dims[axis])))
        if line is None or not isinstance(step := line[0], int) or not step:
            return None
        distance = (target - line[1]) * (1 if step > 0 else -1)
        if wraps:
            index[axis] = distance % size
            if abs(step) != 1:
                return None
            continue
        index[axis] = distance // abs(step)
        conditions += [distance, (shape[axis] - 1) * abs(step) - distance, -(distance % abs(step))]
    if len(index) < len(shape):
        return None
    return _Inverse(tuple(index[k] for k in range(len(shape))), conditions)


def _invert_flat(index_map: Shape, shape: Shape, whole: Shape) -> _Inverse | None:
    """For reshapes: the part is a run of consecutive elements, in some order of its axes."""
    strides = dense(INT64, whole).strides
    offset, steps = algebra.expand_remainders(algebra.dot(index_map, strides)), []
    for dim in algebra.dims(shape):
        line = algebra.split_linear(offset, *algebra.atoms(dim)) if dim != 0 else (0, offset)
        if line is None:
            return None
        steps.append(line[0])
        offset = line[1]
    order = dense_order(RefType(INT64, shape, tuple(steps)))
    if order is None or algebra.axes_of(offset) or 0 in shape:
        return None
    position = algebra.dot(algebra.dims(whole), strides) - offset
    index = dict(zip(order, algebra.unravel(position, [shape[k] for k in order]), strict=True))
    size = algebra.product(shape)
    is_all = size == algebra.product(whole)
    conditions = [] if is_all else [position, size - 1 - position]
    return _Inverse(tuple(index[k] for k in range(len(shape))), conditions)
