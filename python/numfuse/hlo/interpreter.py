"""The reference meaning of HLO, on NumPy arrays. It checks every index, and is slow."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Apply, Index
from numfuse.hlo.ir import Module, Op, RefType, Region, Value
from numfuse.hlo.primitives import COMBINERS, ELEMENTWISE, ERF, FLAGS, PRIMITIVES, identity

_ATOMS: dict[str, Callable[[Any, Any], Any]] = {
    "div": lambda a, b: a // np.maximum(b, 1),
    "mod": lambda a, b: a % np.maximum(b, 1),
    "min": np.minimum,
    "max": np.maximum,
}
# Fills new memory, so that a read before the first write shows.
_POISON = 0xA5


class RunInPython(Exception):
    """A guard failed, or a check asked for the Python function to run instead."""


class InvalidProgram(Exception):
    """The module broke a rule of HLO, for instance with an unchecked index."""


def interpret(module: Module, arguments: Sequence[Any]) -> list[Any]:
    """Runs the module. References are arrays, and scalars are NumPy scalars."""
    state = _Interpreter()
    params = module.body.params
    values = [a if p.is_ref else p.dtype.type(a) for p, a in zip(params, arguments, strict=True)]
    state.values.update(zip(params, values, strict=True))
    fits = all(state.numbers(p.shape) == np.shape(state.values[p]) for p in params)
    if not fits or any(state.number(guard) < 0 for guard in module.guards):
        raise RunInPython("a guard failed")
    return state.run(module.body, values)


def evaluate(op: Op, operands: Sequence[Any]) -> list[Any]:
    """The results of a primitive or a `ufunc`, for operands of any shapes that broadcast."""
    with np.errstate(all="ignore") if op.attrs.get("quiet") else contextlib.nullcontext():
        if op.attrs.get("ufunc") is ERF:
            return [np.asarray(ERF(*operands), op.result.dtype)]
        if op.opcode == "ufunc":
            signature = tuple(x.dtype for x in op.operands + op.results)
            results = op.attrs["ufunc"](*operands, signature=signature)
            return list(results) if isinstance(results, tuple) else [results]
        primitive = PRIMITIVES[op.opcode]
        if op.opcode in ("quotient", "remainder") and np.any(operands[1] == 0):
            if np.broadcast(*operands).size:
                raise InvalidProgram("division by zero")
        given = {"dtype": op.result.dtype} if primitive.result == "given" else {}
        return [primitive.evaluate(*map(np.asarray, operands), **given)]


def evaluate_if_silent(op: Op, operands: Sequence[Any]) -> list[Any] | None:
    """Likewise, or None if that raises a floating-point flag or an error."""
    try:
        with np.errstate(all="raise", under="ignore"):
            return evaluate(op, operands)
    except (FloatingPointError, ValueError, InvalidProgram):
        return None


class _Interpreter:
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        self.bind(region.params, arguments)
        for op in region.ops:
            operands = [self.values[x] for x in op.operands]
            if op.opcode in ELEMENTWISE:
                results = evaluate(op, operands)
            else:
                results = getattr(self, op.opcode)(op, *operands)
            self.bind(op.results, results if isinstance(results, list) else [results])
        return [self.values[x] for x in region.results]

    def bind(self, values: Sequence[Value], contents: Sequence[Any]) -> None:
        for value, content in zip(values, contents, strict=True):
            self.values[value] = content = content if value.is_ref else np.asarray(content)[()]
            if content.dtype != value.dtype or content.shape != self.numbers(value.shape):
                raise InvalidProgram(f"{value} is {content.dtype}{content.shape}")
            if value.is_ref and content.size > 1:
                declared = zip(
                    content.shape, content.strides, self.numbers(value.strides), strict=True
                )
                if any(n > 1 and s != d * content.itemsize for n, s, d in declared):
                    raise InvalidProgram(f"{value} has strides {content.strides}")

    def number(self, e: Index, grid: Sequence[Any] = ()) -> Any:
        if isinstance(e, int):
            return e
        total: Any = 0
        for monomial, term in algebra.terms_of(e).items():
            for atom in monomial:
                term = term * self._atom(atom, grid)
            total = total + term
        return total if isinstance(total, np.ndarray) else int(total)

    def _atom(self, atom: algebra.Atom, grid: Sequence[Any]) -> Any:
        if isinstance(atom, Apply):
            a = self.number(atom.a, grid)
            return (
                grid[a] if atom.kind == "dim" else _ATOMS[atom.kind](a, self.number(atom.b, grid))
            )
        assert isinstance(atom, algebra.Symbol)
        value, kind, axis = atom.source
        content = self.values[value]
        if kind == "value":
            return int(content)
        return content.shape[axis] if kind == "size" else content.strides[axis] // content.itemsize

    def numbers(self, indices: Sequence[Index]) -> tuple[int, ...]:
        return tuple(map(self.number, indices))

    def mapped(self, index_map: Sequence[Index], result: Value) -> list[Any]:
        shape = self.numbers(result.shape)
        if not shape:
            return [np.int64(self.number(e)) for e in index_map]
        grid = np.indices(shape, sparse=True)
        return [np.broadcast_to(self.number(e, grid), shape) for e in index_map]

    def constant(self, op: Op) -> Any:
        return op.attrs["value"]

    def index(self, op: Op) -> Any:
        return self.mapped([op.attrs["expr"]], op.result)[0].astype(np.int64)

    def assume(self, op: Op, x: Any) -> Any:
        low, high = self.numbers(op.attrs["bounds"])
        if not low <= x <= high:
            raise InvalidProgram(f"{x} was assumed to lie in [{low}, {high}]")
        return x

    def reindex(self, op: Op, x: Any) -> Any:
        picked = x[_checked(self.mapped(op.attrs["map"], op.result), x)]
        return np.broadcast_to(picked, self.numbers(op.result.shape))

    def gather(self, op: Op, x: Any, *indices: Any) -> Any:
        return x[_checked(indices, x)]

    def reduce(self, op: Op, x: Any, where: Any = True) -> Any:
        combiner = op.attrs["combiner"]
        start = identity(combiner, x.dtype)
        return COMBINERS[combiner].reduce(x, op.attrs["axes"], x.dtype, initial=start, where=where)

    def arg_reduce(self, op: Op, x: Any) -> Any:
        return (np.argmax if op.attrs["combiner"] == "maximum" else np.argmin)(x, op.attrs["axis"])

    def matmul(self, op: Op, a: Any, b: Any) -> Any:
        return a @ b

    def compress(self, op: Op, x: Any, mask: Any) -> Any:
        return x[(slice(None),) * op.attrs["axis"] + (mask,)]

    def expand(self, op: Op, packed: Any, mask: Any, rest: Any) -> Any:
        result = np.array(rest)
        result[(slice(None),) * op.attrs["axis"] + (mask,)] = packed
        return result

    def alloc(self, op: Op) -> Any:
        shape, strides = self.numbers(op.result.shape), self.numbers(op.result.strides)
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        memory = np.empty([shape[axis] for axis in order], op.result.dtype)
        memory.reshape(-1).view(np.uint8)[:] = 1 if memory.dtype.kind == "b" else _POISON
        return memory if order == sorted(order) else memory.transpose(np.argsort(order))

    def view(self, op: Op, ref: Any) -> Any:
        if not op.result.shape:
            return ref[(*_checked(self.numbers(op.attrs["map"]), ref), ...)]
        index = _checked(self.mapped(op.attrs["map"], op.result), ref)
        first = [i.flat[0] if i.size else 0 for i in index]
        return self._strided(ref, int(np.dot(first, ref.strides)), op.result)

    def reinterpret(self, op: Op, ref: Any) -> Any:
        return self._strided(ref, self.number(op.attrs["byte_offset"]), op.result)

    def _strided(self, ref: Any, byte_offset: int, result: Value) -> Any:
        assert isinstance(result.type, RefType)
        first_byte = as_strided(ref, (1,), (ref.itemsize,)).view(np.uint8)
        moved = as_strided(first_byte, (2, result.dtype.itemsize), (byte_offset, 1))[1]
        strides = [s * result.dtype.itemsize for s in self.numbers(result.strides)]
        return as_strided(moved.view(result.dtype), self.numbers(result.shape), strides)

    def load(self, op: Op, ref: Any) -> Any:
        return np.array(ref)

    def store(self, op: Op, ref: Any, x: Any) -> list[Any]:
        ref[...] = x
        return []

    def scatter(self, op: Op, ref: Any, x: Any, *indices: Any) -> list[Any]:
        x, *spread = np.broadcast_arrays(x, *indices)
        if op.attrs["combiner"]:
            COMBINERS[op.attrs["combiner"]].at(ref, _checked(spread, ref), x)
        else:
            ref[_checked(spread, ref)] = x
        return []

    def call(self, op: Op, *refs: Any) -> Any:
        return np.int64(op.attrs["routine"].evaluate(*refs) or 0)

    def check(self, op: Op, ok: Any, *details: Any) -> list[Any]:
        if not ok:
            raise (op.attrs["error"] or RunInPython)(op.attrs["message"].format(*map(int, details)))
        return []

    def loop(self, op: Op, *carried: Any) -> list[Any]:
        count, state = op.attrs["count"], list(carried)
        for trip in itertools.count() if count is None else range(self.number(count)):
            proceed, *state = self.run(op.regions[0], [trip, *state])
            if not proceed:
                break
        return state

    def cond(self, op: Op, condition: Any) -> list[Any]:
        return self.run(op.regions[not condition], [])

    def errstate(self, op: Op) -> list[Any]:
        ignored: Any = {name: "ignore" for name, bit in FLAGS.items() if op.attrs["ignored"] & bit}
        with np.errstate(**ignored):
            return self.run(op.regions[0], [])


def _checked(indices: Sequence[Any], array: Any) -> tuple[Any, ...]:
    if any(isinstance(index, np.ndarray) for index in indices):
        indices = np.broadcast_arrays(*indices)
    for index, size in zip(indices, array.shape, strict=True):
        if np.count_nonzero((index < 0) | (index >= size)):
            raise InvalidProgram(f"an index lies outside an axis of size {size}")
    return tuple(indices)
