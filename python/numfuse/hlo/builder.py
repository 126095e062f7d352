"""Builds HLO. Each method makes one op, or finds that it has a simpler form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.aliasing import is_whole, root, root_and_map
from numfuse.hlo.blocks import Block, BlockBuilder
from numfuse.hlo.ir import BOOL, INT64, DType, RefType, Routine, TensorType, Type, Value, dense
from numfuse.hlo.primitives import PRIMITIVES, result_dtype

# No loop runs this often (it would take a century), so a counter in one cannot overflow.
MAX_TRIPS = 2**60
# Of an index, through the maps of one expression. It bounds the time to compile.
MAX_GROWTH = 32


class Builder(BlockBuilder):
    # Pure values.

    def constant(self, value: Any, dtype: DType | None = None) -> Value:
        """A scalar, or a small table."""
        array = np.array(value, dtype)
        data = array if array.ndim else array[()]
        declared = TensorType(array.dtype, array.shape)
        return self.emit("constant", (), [declared], {"value": data}).result

    def index(self, e: Index, shape: Sequence[Index] = ()) -> Value:
        """The int64 array whose elements are `e`, which may mention `algebra.dims(shape)`."""
        if shape and not algebra.axes_of(e):
            return self.broadcast(self.index(e), shape)
        if isinstance(e, int):
            return self.constant(e, INT64)
        for symbol in algebra.symbols(e)[:1]:
            if symbol.expr == e and symbol.source.kind == "value":
                source: Value = symbol.source.value
                return source
        return self.emit("index", (), [TensorType(INT64, tuple(shape))], {"expr": e}).result

    def as_index(self, x: Value) -> Index:
        """An integer scalar, as an expression. A uint64 past the range of int64 wraps."""
        if x.dtype != INT64:
            wide = self.convert(x, INT64)
            if x.dtype.itemsize == 8 or wide.opcode == "constant":
                return self.as_index(wide)
            limits = (0, 1) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
            return self.assume(wide, *limits)
        return folding.index_of(x)

    def assume(self, x: Value, low: Index, high: Index) -> Index:
        """An int64 scalar that is known, say from a check, to lie between two bounds."""
        e = folding.index_of(x)
        if isinstance(e, int) or (algebra.nonnegative(e - low) and algebra.nonnegative(high - e)):
            return e
        return self.emit("assume", [x], [x.type], {"bounds": (low, high)}).result.symbol.expr

    def elementwise(
        self, name: str, *operands: Value, dtype: DType | None = None, quiet: bool = False
    ) -> Value:
        """A primitive. If `quiet`, it leaves the floating-point flags as they were."""
        dtype = result_dtype(name, operands[-1].dtype) if dtype is None else dtype
        shape, inputs = self._drop_broadcasts(operands)
        result = folding.fold(self, name, inputs, dtype, quiet)
        if result is None:
            attrs = {"quiet": True} if quiet and PRIMITIVES[name].may_signal else {}
            declared = TensorType(dtype, _common_shape(inputs))
            result = self.emit(name, inputs, [declared], attrs).result
        return self.broadcast(result, shape)

    def convert(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.elementwise("convert", x, dtype=dtype)

    def ufunc(
        self,
        ufunc: np.ufunc,
        operands: Sequence[Value],
        dtypes: Sequence[DType],
        quiet: bool = False,
    ) -> tuple[Value, ...]:
        """The ufunc's loop for exactly these operand and result dtypes."""
        shape, inputs = self._drop_broadcasts(operands)
        types = [TensorType(dtype, _common_shape(inputs)) for dtype in dtypes]
        attrs = {"ufunc": ufunc, **({"quiet": True} if quiet else {})}
        results = self.emit("ufunc", inputs, types, attrs).results
        return tuple(self.broadcast(result, shape) for result in results)

    def _drop_broadcasts(self, operands: Sequence[Value]) -> tuple[Shape, Sequence[Value]]:
        shape = _common_shape(operands)
        inputs = [folding.splat_of(x) or x for x in operands]
        # Working on the scalars would raise flags that an empty array does not.
        if not _common_shape(inputs) and not all(algebra.nonnegative(n - 1) for n in shape):
            return shape, operands
        return shape, inputs

    def reindex(self, x: Value, index_map: Sequence[Index], shape: Sequence[Index]) -> Value:
        """`result[i] = x[index_map(i)]`, with the map written over `algebra.dims(shape)`."""
        index_map, shape = tuple(index_map), tuple(shape)
        if shape == x.shape and index_map == algebra.dims(shape):
            return x
        match x.op:
            case op if op and op.opcode == "reindex" and composes(op.attrs["map"], index_map):
                composed = algebra.apply_map(op.attrs["map"], index_map)
                return self.reindex(op.operands[0], composed, shape)
            case op if (
                op and op.opcode == "index" and x.shape and composes([op.attrs["expr"]], index_map)
            ):
                return self.index(algebra.apply_map([op.attrs["expr"]], index_map)[0], shape)
            case op if op and op.opcode == "constant" and x.shape and folding.is_static(index_map):
                sizes = op.attrs["value"].shape
                if all(i in range(n) for i, n in zip(index_map, sizes, strict=True)):
                    return self.broadcast(self.constant(op.attrs["value"][index_map]), shape)
        return self.emit("reindex", [x], [TensorType(x.dtype, shape)], {"map": index_map}).result

    def broadcast(self, x: Value, shape: Sequence[Index]) -> Value:
        """NumPy's broadcasting, where the axes to stretch have the static size 1."""
        if x.shape == tuple(shape):
            return x
        trailing = algebra.dims(shape)[len(shape) - len(x.shape) :]
        index_map = [0 if n == 1 else d for n, d in zip(x.shape, trailing, strict=True)]
        return self.reindex(x, index_map, shape)

    def gather(self, x: Value, indices: Sequence[Value]) -> Value:
        """`result[i] = x[indices[0][i], indices[1][i], ...]`; int64 indices, checked already."""
        shape = _common_shape(indices)
        regular = [folding.splat_of(i) or i for i in indices]
        if shape and all(not i.shape or i.opcode == "index" for i in regular):
            return self.reindex(x, [folding.index_of(i) for i in regular], shape)
        return self.emit("gather", [x, *indices], [TensorType(x.dtype, shape)]).result

    def reduce(
        self,
        x: Value,
        combiner: str,
        axes: Sequence[int],
        where: Value | None = None,
        pairwise: bool = True,
    ) -> Value:
        """Combines, in any order, the elements along `axes` that `where` (shaped as x) selects.

        Unless `pairwise`, a sum need only be as accurate as one taken from left to right.
        """
        if not axes and not where and x.dtype.kind in "biu":
            return x
        shape = tuple(n for k, n in enumerate(x.shape) if k not in axes)
        attrs: dict[str, Any] = {"combiner": combiner, "axes": tuple(sorted(axes))}
        if not pairwise:
            attrs["pairwise"] = False
        operands = [x, where] if where else [x]
        return self.emit("reduce", operands, [TensorType(x.dtype, shape)], attrs).result

    def arg_reduce(self, x: Value, combiner: str, axis: int) -> Value:
        """The first position of the `maximum` or `minimum`, or of NaN, along a non-empty axis."""
        declared = TensorType(INT64, x.shape[:axis] + x.shape[axis + 1 :])
        return self.emit("arg_reduce", [x], [declared], {"combiner": combiner, "axis": axis}).result

    def matmul(self, a: Value, b: Value) -> Value:
        """[..., m, k] by [..., k, n], with equal batch shapes; any dtype but bool and float16."""
        return self.emit(
            "matmul", [a, b], [TensorType(a.dtype, a.shape[:-1] + b.shape[-1:])]
        ).result

    def count(self, mask: Value) -> Index:
        """How many elements are true."""
        total = self.reduce(self.convert(mask, INT64), "add", range(len(mask.shape)))
        return self.assume(total, 0, algebra.product(mask.shape))

    def compress(self, x: Value, mask: Value, axis: int) -> Value:
        """`x[:, ..., mask]`: the mask's axes, which start at `axis`, become one."""
        shape = (*x.shape[:axis], self.count(mask), *x.shape[axis + len(mask.shape) :])
        return self.emit("compress", [x, mask], [TensorType(x.dtype, shape)], {"axis": axis}).result

    def expand(self, packed: Value, mask: Value, rest: Value, axis: int) -> Value:
        """The inverse of `compress`: `rest`, with `packed` put where the mask is true."""
        return self.emit("expand", [packed, mask, rest], [rest.type], {"axis": axis}).result

    # Memory.

    def alloc(
        self, dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None
    ) -> Value:
        """New memory with unspecified contents; `order` is as for `ir.dense`."""
        return self.emit("alloc", (), [dense(dtype, shape, order)]).result

    def view(self, ref: Value, index_map: Sequence[Index], shape: Sequence[Index]) -> Value:
        """Part of `ref`'s memory. `view_strides` says which index maps are allowed."""
        base, inner = root_and_map(ref)
        composed = algebra.apply_map(inner, index_map) if base is not ref else tuple(index_map)
        strides = view_strides(base, composed, shape)
        assert strides is not None, "a view must have constant strides"
        declared = RefType(ref.dtype, tuple(shape), strides)
        return self.emit("view", [base], [declared], {"map": composed}).result

    def reinterpret(self, ref: Value, declared: RefType, byte_offset: Index = 0) -> Value:
        """The memory that starts `byte_offset` after `ref`'s first element, under another type."""
        return self.emit("reinterpret", [ref], [declared], {"byte_offset": byte_offset}).result

    def load(self, ref: Value) -> Value:
        """What `ref` holds now."""
        ref = _plainest(ref)
        if known := self.recall(ref):
            return known
        base, index_map = root_and_map(ref)
        whole = self.recall(base)
        if whole and whole.opcode != "load":
            return self.reindex(whole, index_map, ref.shape)
        value = self.emit("load", [ref], [TensorType(ref.dtype, ref.shape)]).result
        self.remember(ref, value)
        return value

    def store(self, ref: Value, x: Value) -> None:
        """Writes the finished value `x`, which has `ref`'s shape or is a scalar."""
        ref, x = _plainest(ref), self.broadcast(x, ref.shape)
        if self.recall(ref) is x:
            return
        self.emit("store", [ref, x], [])
        # Where elements share an address, the last one stored is what all of them read.
        if folding.is_injective(ref):
            self.remember(ref, x)

    def scatter(
        self, ref: Value, indices: Sequence[Value], x: Value, combiner: str | None = None
    ) -> None:
        """Writes, or combines, `x[i]` into `ref[indices[0][i], ...]`, for each i in C order."""
        self.emit("scatter", [ref, x, *indices], [], {"combiner": combiner})

    def call(self, routine: Routine, refs: Sequence[Value], writes: Sequence[int]) -> Value:
        """Runs a routine, which may write the operands numbered `writes`. Gives its status."""
        attrs = {"routine": routine, "writes": tuple(writes)}
        return self.emit("call", refs, [TensorType(INT64)], attrs).result

    # Control.

    def check(
        self, ok: Value, error: type[BaseException] | None, message: str, *details: Value
    ) -> None:
        """Unless `ok`, raises `error(message.format(*details))`; up to four int64 details.

        With no `error`, the call is undone and the Python function runs instead.
        """
        if folding.constant_of(ok) is not np.True_:
            self.emit("check", [ok, *details], [], {"error": error, "message": message})

    def loop_block(
        self,
        count: Index | None,
        carried: Sequence[Type],
        keeps: Callable[[Value], bool] = lambda ref: False,
    ) -> Block:
        """The body of a loop of at most `count` trips. Its first parameter counts from 0."""
        block = self.block([trip_counter(count), *map(Value, carried)], keeps)
        block.count = count
        return block

    def loop(
        self, body: Block, initial: Sequence[Value], proceed: Value, updated: Sequence[Value]
    ) -> tuple[Value, ...]:
        """Closes a loop, which ends early after a trip on which `proceed` is false."""
        types = [param.declared for param in body.params[1:]]
        region = body.close([proceed, *updated])
        return self.emit("loop", initial, types, {"count": body.count}, [region]).results

    def cond(
        self, condition: Value, arms: Sequence[tuple[Block, Sequence[Value]]], types: Sequence[Type]
    ) -> tuple[Value, ...]:
        """Closes a branch: `arms` holds the block and results for true, then those for false."""
        regions = [block.close(results) for block, results in arms]
        return self.emit("cond", [condition], types, None, regions).results

    def errstate_block(self) -> Block:
        block = self.block()
        block.isolated = True
        return block

    def errstate(
        self, ignored: int, body: Block, results: Sequence[Value], types: Sequence[Type]
    ) -> tuple[Value, ...]:
        """Closes a region that drops the flags in `ignored`, a sum of `primitives.FLAGS`."""
        return self.emit("errstate", (), types, {"ignored": ignored}, [body.close(results)]).results

    def repeat(
        self, count: Index, step: Callable[..., Sequence[Value] | None], *initial: Value
    ) -> tuple[Value, ...]:
        """A counted loop: `step(i, *carried)` builds the body and returns the next values."""
        with self.inside(self.loop_block(count, [x.type for x in initial])) as body:
            updated = step(body.params[0].symbol.expr, *body.params[1:]) or ()
        return self.loop(body, initial, self.constant(True), updated)

    def for_each(self, shape: Sequence[Index], body: Callable[[Shape], object]) -> None:
        """Nested loops that run `body` on each index, in C order."""

        def nest(index: Shape) -> None:
            if len(index) == len(shape):
                body(index)
            elif shape[len(index)] == 1:
                nest((*index, 0))
            else:
                self.repeat(shape[len(index)], lambda k: nest((*index, k)))

        if 0 not in shape:
            nest(())

    def branch(
        self, condition: Value, *arms: Callable[[], Sequence[Value] | None]
    ) -> tuple[Value, ...]:
        """A branch whose arms (the second is optional) give values of the same types."""
        built = []
        for arm in (*arms, lambda: ())[:2]:
            with self.inside(self.block()) as block:
                built.append((block, arm() or ()))
        return self.cond(condition, built, [x.type for x in built[0][1]])


def composes(inner: Sequence[Index], outer: Sequence[Index]) -> bool:
    """Whether two maps may become one. Reshapes between transposes would grow exponentially."""
    first, second = algebra.growth(inner), algebra.growth(outer)
    return first == 1 or second == 1 or first * second <= MAX_GROWTH


def trip_counter(count: Index | None) -> Value:
    """The first parameter of the body of a loop of at most `count` trips."""
    last = MAX_TRIPS if count is None else algebra.last_iteration(count)
    return Value(TensorType(INT64), (0, last))


def view_strides(ref: Value, index_map: Sequence[Index], shape: Sequence[Index]) -> Shape | None:
    """The strides of the view of `ref` through `index_map`, or None if it has none."""
    base, inner = root_and_map(ref)
    offset = algebra.dot(algebra.apply_map(inner, index_map), base.strides)
    offset = algebra.expand_remainders(offset)
    strides: list[Index] = []
    for dim in algebra.dims(shape):
        line = algebra.split_linear(offset, *algebra.atoms(dim)) if dim != 0 else (0, offset)
        if line is None or algebra.axes_of(line[0]):
            return (0,) * len(shape) if 0 in shape else None
        strides.append(line[0])
    return tuple(strides)


def _plainest(ref: Value) -> Value:
    return root(ref) if is_whole(ref) else ref


def _common_shape(operands: Sequence[Value]) -> Shape:
    return next((x.shape for x in operands if x.shape), ())
