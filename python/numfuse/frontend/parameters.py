"""Declares outside arrays as parameters, and guards what is assumed of their memory."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from numfuse.frontend.values import Lost, Outside
from numfuse.hlo import ir
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import DType, RefType, Value
from numfuse.ops.array import Array
from numfuse.ops.tracing import Unsupported

if TYPE_CHECKING:
    from numfuse.frontend.outside import Reader


def is_numeric(dtype: DType) -> bool:
    return dtype.kind in "biufc" and dtype.char not in "gG"


def _fault(array: np.ndarray) -> str | None:
    if type(array) not in (np.ndarray, np.memmap):
        return f"a {type(array).__name__} is a subclass of ndarray; pass np.asarray() of it"
    if not is_numeric(array.dtype):
        return f"arrays of dtype {array.dtype} do not compile"
    if not array.dtype.isnative:
        return "an array is byte-swapped; convert it with astype()"
    if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
        return "an array is not aligned; copy it"
    return None


def _dense_order(array: np.ndarray) -> tuple[int, ...] | None:
    axes = tuple(range(array.ndim))
    by_stride = tuple(sorted(axes, key=lambda k: -array.strides[k]))
    orders = (axes, axes[::-1], by_stride)
    return next((order for order in orders if array.transpose(order).flags.c_contiguous), None)


@dataclass
class _Parameter:
    source: Outside
    array: Array
    step: int  # Its position among the steps.


class ArrayParameters:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._known: dict[int, _Parameter] = {}  # By the identity of the ndarray.
        self._sizes: list[tuple[str, Index]] = []  # The run-time ones, each with its path.

    def source_of(self, array: Array) -> Outside | None:
        return next((p.source for p in self._known.values() if p.array is array), None)

    def source_of_ref(self, ref: Value) -> Outside | None:
        return next((p.source for p in self._known.values() if p.array.ref is ref), None)

    def read(self, source: Outside) -> Array | Lost:
        reader, obj = self._reader, source.obj
        if id(obj) in self._known:
            first = self._known[id(obj)]
            reader.check("same", source, first.source.register)
            return first.array
        if fault := _fault(obj):
            reader.check("type", source, type(obj))
            if type(obj) in (np.ndarray, np.memmap):
                dtype, flags = reader.attr(source, "dtype"), reader.attr(source, "flags")
                reader.check("equal", reader.attr(dtype, "str"), obj.dtype.str)
                reader.check("is", reader.attr(flags, "aligned"), obj.flags.aligned)
            return Lost(fault)
        ref, layout = self._declare(source)
        step = "array", source.register, obj.dtype, *layout, False, type(obj)
        self._known[id(obj)] = _Parameter(
            source, Array(ref, obj.flags.writeable), len(reader.steps)
        )
        reader.passes(source, step)
        if not obj.flags.writeable:
            reader.check("is", reader.attr(reader.attr(source, "flags"), "writeable"), False)
        for other in self._known.values():
            if other.source is not source and np.may_share_memory(obj, other.source.obj):
                reader.builder.overlaps.add(frozenset((ref, other.array.ref)))
        return self._known[id(obj)].array

    def _declare(self, source: Outside) -> tuple[Value, tuple[Any, Any]]:
        reader, obj = self._reader, source.obj
        b, history = reader.builder, reader.history
        shape: list[Index] = []
        own: dict[int, str] = {}
        for axis, size in enumerate(obj.shape):
            path = f"{source.path}.shape[{axis}/{obj.ndim}]"
            if not history.size_varies(path, size) or size < 2 or reader.static:
                shape.append(size)
                continue
            reader.generalised = True
            candidates = [*self._sizes, *((p, ir.own_size(k)) for k, p in own.items())]
            twin = next((e for p, e in candidates if history.always_equal(p, path)), None)
            if twin is None:
                own[axis] = path
            shape.append(ir.own_size(axis) if twin is None else twin)
        strides: Any
        if (order := _dense_order(obj)) is not None:
            declared, strides = ir.dense(obj.dtype, shape, order), ("dense", order)
        else:
            steps = [
                s // obj.itemsize * (n > 1) for s, n in zip(obj.strides, obj.shape, strict=True)
            ]
            strides = tuple(
                None if history.varies(f"{source.path}.strides[{k}/{obj.ndim}]", s) and s else s
                for k, s in enumerate(steps)
            )
            given = tuple(ir.own_stride(k) if s is None else s for k, s in enumerate(strides))
            declared = RefType(obj.dtype, tuple(shape), given)
        ref = b.parameter(declared, obj)
        for axis, path in own.items():
            self._sizes.append((path, ref.shape[axis]))
            b.guard(ref.shape[axis] - 2)
        return ref, (tuple(n if isinstance(n, int) else None for n in shape), strides)

    def protect(self, written: set[Value]) -> None:
        """Adds the guards that writing to these parameters needs."""
        reader = self._reader
        for parameter in self._known.values():
            if parameter.array.ref in written:
                step = reader.steps[parameter.step]
                reader.steps[parameter.step] = (*step[:5], parameter.array.writable, *step[6:])
                if step[4][:1] != ("dense",):
                    self._keep_apart(parameter.array.ref)
        for first, second in itertools.combinations(self._known.values(), 2):
            pair = frozenset((first.array.ref, second.array.ref))
            if pair & written and pair not in reader.builder.overlaps:
                reader.check("disjoint", first.source, second.source.register)

    def _keep_apart(self, ref: Value) -> None:
        """Guards that each axis steps over all of the finer ones."""
        b = self._reader.builder
        axes = [(s if b.decide(s) else -s, n) for s, n in zip(ref.strides, ref.shape, strict=True)]
        extent: Index = 0
        for stride, size in sorted(axes, key=lambda axis: b.example(axis[0]) or 0):
            if size != 1 and not b.decide(stride - extent - 1):
                raise Unsupported("an array that overlaps itself is written to; pass a copy")
            extent = extent + stride * (size - 1)

    def loosened(self) -> list[tuple[Any, ...]]:
        """The steps, without what they ask of sizes."""
        steps = list(self._reader.steps)
        for parameter in self._known.values():
            step, free = steps[parameter.step], (None,) * parameter.array.ndim
            steps[parameter.step] = (*step[:3], free, *step[4:])
        return steps
