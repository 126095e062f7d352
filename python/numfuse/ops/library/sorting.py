"""Sorting and partitioning, by NumPy's own code, so that ties come out in its order."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from numfuse import _native
from numfuse.hlo.ir import INT64, DType, Routine, Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Tensor, allocate, new_array
from numfuse.ops.conversion import asarray
from numfuse.ops.gradients import derivative_order, detached, with_gradient
from numfuse.ops.library.routines import call_back
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import require_equal, to_axis
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import ask, fail

# In the order of NumPy's C enumeration.
_KINDS = ("quicksort", "heapsort", "stable")
_RADIX_BYTES = 2  # The widest integers for which NumPy's stable sort is by radix, and the faster.


def _kind(kind: Any, order: Any, stable: Any) -> str:
    stable = None if stable is None else bool(stable)
    ask(np.zeros(1).sort, kind=kind, order=order, stable=stable)
    if stable or (kind and kind[0] in "msMS"):
        return "stable"
    if kind and kind[0] in "hH":
        raise Unsupported("what a heapsort means depends on NumPy's version; use the default kind")
    return "quicksort"


@functools.cache
def sort_routine(name: str, code: str, kind: str) -> Routine:
    def sort(keys: Any) -> None:
        keys.sort(kind=kind)

    def argsort(keys: Any, order: Any) -> None:
        order[...] = keys.argsort(kind=kind)

    def select(keys: Any, ranks: Any, out: Any) -> None:
        out[...] = np.take_along_axis(np.sort(keys), ranks.clip(0, keys.shape[-1] - 1), -1)

    dtype: DType = np.dtype(code)
    if name != "argsort" and dtype.kind in "biu":  # Equal integers cannot be told apart.
        kind = "stable" if dtype.itemsize <= _RADIX_BYTES else "quicksort"
    loop = _native.sort_loop(dtype, _KINDS.index(kind))
    if loop is None:
        raise Unsupported(f"NumPy {np.__version__} has no C function to sort {dtype}")
    evaluate: Any = {"sort": sort, "argsort": argsort, "select": select}[name]
    return Routine(f"{name}_{kind}_{code}", f"xla_{name}", evaluate, loop, stateless=True)


def _lines(a: Array, axis: int) -> Value:
    """The elements with `axis` last."""
    x: Value = xp.moveaxis(a, axis, -1).read()
    return x


def sorted_lines(x: Value, kind: str = "quicksort") -> Array:
    """A new array in C order that holds `x` sorted along its last axis."""
    lines = new_array(x)
    builder().call(sort_routine("sort", x.dtype.char, kind), [lines.ref], [0])
    if not derivative_order():
        return lines
    result: Array = with_gradient(_sort_gradient, lines, new_array(x))
    return result


def selected(lines: Array, ranks: Array) -> Array:
    """For each line along the last axis, which is not empty, the elements that have its `ranks`."""
    if derivative_order():
        found: Array = xp.take_along_axis(sorted_lines(lines.read()), ranks, -1)
        return found
    keys = lines if lines.ref.strides[-1] == 1 else new_array(lines.read())
    found, routine = (
        allocate(keys.dtype, ranks.sizes),
        sort_routine("select", keys.dtype.char, "quicksort"),
    )
    builder().call(routine, [keys.ref, ranks.ref, found.ref], [2])
    return found


def _sort_gradient(g: Array, y: Array, x: Array) -> Any:
    """Equal elements keep their order."""
    result = xp.zeros_like(g)
    xp.put_along_axis(result, argsort(x, kind="stable"), g, -1)
    return result


def _partition_gradient(g: Array, y: Array, x: Array) -> Any:
    return _sort_gradient(xp.take_along_axis(g, argsort(y, kind="stable"), -1), y, x)


def _in_order(lines: Array, axis: int, order: layout.Order) -> Array:
    """`lines` with its last axis moved to `axis`, in that memory order."""
    if axis == lines.ndim - 1 and order == layout.c_order(lines.ndim):
        return lines
    return new_array(xp.moveaxis(lines, -1, axis).read(), order)


def _with_axis(obj: Any, axis: Any) -> tuple[Array, int]:
    a = asarray(obj)
    return (a.flatten(), 0) if axis is None else (a, to_axis(axis, a.ndim))


@implements(np.sort)
def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    a, axis = _with_axis(a, axis)
    lines = sorted_lines(_lines(a, axis), _kind(kind, order, stable))
    return _in_order(lines, axis, layout.named_order("K", a.ndim, a.ref))


@implements(method="sort")
def sort_in_place(
    a: Tensor, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    target = asarray(a)
    lines = xp.moveaxis(target, to_axis(axis, target.ndim), -1)
    target.check_writable()
    kind = _kind(kind, order, stable)
    if lines.ref.strides[-1] == 1 and not derivative_order():
        builder().call(sort_routine("sort", a.dtype.char, kind), [lines.ref], [0])
    else:
        lines.write(sorted_lines(lines.read(), kind).read())


@implements(np.argsort, method="argsort")
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    a, axis = _with_axis(xp.atleast_1d(a), axis)
    lines = xp.moveaxis(detached(a), axis, -1)
    keys = lines if lines.ref.strides[-1] == 1 else new_array(lines.read())
    routine = sort_routine("argsort", a.dtype.char, _kind(kind, order, stable))
    positions = allocate(INT64, keys.sizes)
    builder().call(routine, [keys.ref, positions.ref], [1])
    return _in_order(positions, axis, layout.c_order(a.ndim))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Array:
    columns = [asarray(key) for key in keys] if not hasattr(keys, "as_array") else []
    if not columns or not all(key.ndim for key in columns):
        raise Unsupported("np.lexsort compiles for a fixed number of arrays")
    first, *others = columns
    for key in others:
        if key.ndim != first.ndim:
            fail(ValueError("all keys need to be the same shape"))
        for sizes in zip(key.sizes, first.sizes, strict=True):
            require_equal(*sizes, "all keys need to be the same shape")
    order = argsort(first, axis, "stable")
    for key in others:
        refined = argsort(xp.take_along_axis(key, order, axis), axis, "stable")
        order = xp.take_along_axis(order, refined, axis).copy()
    return order


# NumPy does not export its selection, and every other would order the two sides differently.
def _partition_lines(lines: Any, kth: Any) -> None:
    lines.partition(kth)


def _argpartition_lines(lines: Any, kth: Any, positions: Any) -> None:
    positions[...] = lines.argpartition(kth)


def _partition(a: Array, kth: Any, axis: int) -> None:
    lines = xp.moveaxis(a, axis, -1)
    moved = lines.copy() if derivative_order() else lines
    call_back("partition", _partition_lines, [moved, asarray(kth)], [0])
    if moved is not lines:
        lines.write(with_gradient(_partition_gradient, moved, lines).read())


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Array:
    a, axis = _with_axis(a, axis)
    result: Array = a.copy("K")
    _partition(result, kth, axis)
    return result


@implements(method="partition")
def partition_in_place(a: Tensor, kth: Any, axis: Any = -1) -> None:
    target = asarray(a)
    axis = to_axis(axis, target.ndim)
    target.check_writable()
    _partition(target, kth, axis)


@implements(np.argpartition, method="argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Array:
    a, axis = _with_axis(xp.atleast_1d(a), axis)
    positions = allocate(INT64, a.sizes)
    operands = [xp.moveaxis(detached(a), axis, -1), asarray(kth), xp.moveaxis(positions, axis, -1)]
    call_back("argpartition", _argpartition_lines, operands, [2])
    return positions
