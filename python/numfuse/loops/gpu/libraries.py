"""Lowers matrix products, Fourier transforms, convolutions and custom ops to calls on the GPU.

Kernels put each operand in the one plain layout that its routine takes (see xla/cuda/routines.h).
They fuse with what makes the operand, and with what uses the result.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from numfuse import _native
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.hlo.ir import INT64, MAX_SIZE, DType, Op, Routine, Value
from numfuse.loops import ir, nodes
from numfuse.loops.arrays import Place, whole
from numfuse.loops.gpu.ir import LIBRARY_PREFIX, when
from numfuse.loops.ir import Store, View
from numfuse.loops.lowering import Lowering
from numfuse.loops.nests import Nest, at_most, linear_strides
from numfuse.loops.nodes import Buffer, Node
from numfuse.loops.product_calls import SUFFIXES

_FOURIER = re.compile(r"fft_(fft|ifft|rfft|irfft)_")
_CUSTOM_OP = "xla_custom_op"


def _view(place: Place, shape: Shape) -> View | None:
    nest = Nest(shape)
    found = linear_strides(*place.element(nest.index), nest.vars)
    return View(place.buffer, found[0], shape, found[1]) if found else None


def _is_dense(view: View) -> bool:
    wanted = nodes.temporary(view.buffer.dtype, view.shape).strides
    return all(n == 1 or a == b for n, a, b in zip(view.shape, view.strides, wanted, strict=True))


def _suits_blas(view: View) -> bool:
    """Complex elements must be better aligned than NumPy makes those of its arrays."""
    (*_, rows, columns), (*batch, row_step, column_step) = view.shape, view.strides
    by_rows = column_step == 1 and algebra.nonnegative(row_step - columns)
    by_columns = row_step == 1 and algebra.nonnegative(column_step - rows)
    is_aligned = view.buffer.dtype.kind != "c" or view.buffer.ref is None
    is_usable = is_aligned and view.buffer.table is None  # Constants lie in the code.
    return (by_rows or by_columns) and is_usable and all(map(algebra.nonnegative, batch))


class Libraries(Lowering):
    def _dense(self, dtype: DType, shape: Shape) -> View:
        """Even with no axes, it is memory and not a variable."""
        buffer = self.declare(nodes.temporary(dtype, shape or (1,)))
        return View(buffer, 0, shape, buffer.strides[: len(shape)])

    def _filled(
        self, dtype: DType, shape: Shape, element: Callable[[Shape], tuple[Node, Node]]
    ) -> View:
        """`element` gives whether an element exists, and its value if so. The others are zero."""
        view, nest = self._dense(dtype, shape), Nest(shape)
        exists, value = element(nest.index)
        then, otherwise = (
            [Store(view.buffer, nest.index or (0,), x)] for x in (value, nodes.constant(0, dtype))
        )
        self.body += nest.finish(when(exists, then, otherwise), range(len(shape)))
        return view

    def _copied(self, place: Place, shape: Shape) -> View:
        def element(index: Shape) -> tuple[Node, Node]:
            return nodes.TRUE, nodes.load(*place.element(index))

        return self._filled(place.buffer.dtype, shape, element)

    def _read(self, ref: Value, index: Shape) -> Node:
        return nodes.load(*self.place_of(ref).element(index))

    def _write(self, ref: Value, element: Callable[[Shape], Node], op: Op) -> None:
        nest = Nest(ref.shape)
        target = self.place_of(ref).element(nest.index)
        store = Store(*target, element(nest.index), location=op.location)
        self.body += nest.finish([store], nest.order([store]))

    def _number(self, value: Node) -> View:
        """An operand that the routine reads on the host."""
        variable = self.declare(nodes.temporary(value.dtype))
        self.body.append(Store(variable, (), value))
        return View(variable, 0, (), ())

    def _run(self, name: str, inputs: Sequence[View], outputs: Sequence[View], op: Op) -> Buffer:
        """Gives the variable that holds the status."""
        symbol = LIBRARY_PREFIX + name
        routine = Routine(symbol, symbol, lambda *operands: None)
        if name == "custom_op":
            routine = replace(op.attrs["routine"], symbol=symbol)
        views, status = (*inputs, *outputs), self.declare(nodes.temporary(INT64))
        writes = tuple(range(len(inputs), len(views)))
        self.body.append(ir.Call(routine, views, writes, status, location=op.location))
        return status

    def _run_into(self, refs: Sequence[Value], name: str, inputs: Sequence[View], op: Op) -> Buffer:
        direct = [self.ref_view(ref) for ref in refs]
        views = [v if _is_dense(v) else self._dense(v.buffer.dtype, v.shape) for v in direct]
        status = self._run(name, inputs, views, op)
        for ref, given, view in zip(refs, direct, views, strict=True):
            if view is not given:
                self._write(ref, functools.partial(nodes.load, view.buffer), op)
        return status

    def _matmul(self, op: Op, into: Place | None) -> Place:
        factors = []
        for operand in op.operands:
            place = self._matrices(operand)
            view = _view(place, operand.shape)
            factors.append(
                view if view and _suits_blas(view) else self._copied(place, operand.shape)
            )
        out = into and _view(into, op.result.shape)
        if not (into and out and _is_dense(out) and _suits_blas(out)):
            out = self._dense(op.result.dtype, op.result.shape)
            into = whole(out.buffer)
        self._run(f"matmul_{SUFFIXES[op.result.dtype.char]}", factors, [out], op)
        return into

    def call(self, op: Op) -> None:
        routine = op.attrs["routine"]
        if routine.symbol == "numfuse_gufunc" and (found := _FOURIER.match(routine.name)):
            status = self._transform(op, found[1])
        elif routine.symbol.startswith("xla_conv2d_"):
            status = self._convolve(op)
        elif routine.symbol == _CUSTOM_OP and (late := _native.gpu_op_attrs(routine.data)) >= 0:
            status = self._custom_op(op, late)
        else:
            super().call(op)
            return
        self.receive([(op.result, status)])

    def _transform(self, op: Op, kind: str) -> Buffer:
        """As NumPy's loops do: pads or cuts each line, transforms it, and scales the result."""
        source, factors, out = op.operands
        *batch, given = source.shape
        points: Index = out.shape[-1]
        if kind == "rfft":
            points = 2 * points - 1 - ("_even_" in op.attrs["routine"].name)
        length = points // 2 + 1 if kind == "irfft" else points
        part = factors.dtype

        def element(index: Shape) -> tuple[Node, Node]:
            value, k = self._read(source, index), index[-1]
            if kind == "irfft":  # NumPy ignores these two imaginary parts, and cuFFT does not.
                is_inner = nodes.all_of(at_most(1, k), at_most(2 * k + 1, points))
                real, imag = (nodes.primitive(name, part, value) for name in ("real", "imag"))
                imag = nodes.primitive("select", part, is_inner, imag, nodes.constant(0, part))
                value = nodes.primitive("complex", source.dtype, real, imag)
            return at_most(k + 1, given), value

        lines = self._filled(source.dtype, (*batch, length), element)
        result = self._dense(out.dtype, out.shape)

        def scaled(index: Shape) -> Node:
            value, factor = nodes.load(result.buffer, index), self._read(factors, index[:-1])
            if out.dtype.kind != "c":
                return nodes.primitive("multiply", part, value, factor)
            parts = (nodes.primitive(name, part, value) for name in ("real", "imag"))
            products = (nodes.primitive("multiply", part, x, factor) for x in parts)
            return nodes.primitive("complex", out.dtype, *products)

        status = self._run(f"{kind}_{SUFFIXES[part.char]}", [lines], [result], op)
        self._write(out, scaled, op)
        return status

    def _convolve(self, op: Op) -> Buffer:
        """cuDNN pads both sides alike and cannot dilate the input, so it is given that done.

        Channels come first: that is the layout which PyTorch and XLA give it for float64.
        """
        x, filters, geometry, out = op.operands

        def setting(axis: int, column: int, low: int) -> Index:
            symbol = Symbol(None, low, MAX_SIZE)
            self.body.append(ir.Let(symbol, self._read(geometry, (axis, column))))
            return symbol.expr

        strides, befores, dilations, spacings = (
            [setting(axis, column, low) for axis in range(2)]
            for column, low in enumerate((1, -MAX_SIZE, 1, 1))
        )
        padded = [
            algebra.maximum((n - 1) * stride + (taps - 1) * dilation + 1, 0)
            for n, taps, stride, dilation in zip(
                out.shape[1:3], filters.shape[:2], strides, dilations, strict=True
            )
        ]

        def element(index: Shape) -> tuple[Node, Node]:
            conditions, position = list[Node](), list[Index]()
            for i, n, before, step in zip(index[2:], x.shape[1:3], befores, spacings, strict=True):
                position.append((i - before) // step)
                conditions += (at_most(before, i), at_most((i - before) % step, 0))
                conditions.append(at_most(position[-1] + 1, n))
            return nodes.all_of(*conditions), self._read(x, (index[0], *position, index[1]))

        def tap(index: Shape) -> tuple[Node, Node]:
            return nodes.TRUE, self._read(filters, (*index[2:], index[1], index[0]))

        inputs = [
            self._filled(x.dtype, (x.shape[0], x.shape[3], *padded), element),
            self._filled(x.dtype, (filters.shape[3], filters.shape[2], *filters.shape[:2]), tap),
            *(self._number(nodes.index(e)) for e in (*strides, *dilations)),
        ]
        result = self._dense(out.dtype, (out.shape[0], out.shape[3], *out.shape[1:3]))
        status = self._run(f"conv2d_{SUFFIXES[x.dtype.char]}", inputs, [result], op)
        self._write(out, lambda i: nodes.load(result.buffer, (i[0], i[3], *i[1:3])), op)
        return status

    def _custom_op(self, op: Op, late_attrs: int) -> Buffer:
        outputs = len(op.operands) - len(op.attrs["writes"])
        inputs = [self._number(self._read(ref, ())) for ref in op.operands[:late_attrs]]
        for ref in op.operands[late_attrs:outputs]:
            view = self.ref_view(ref)
            is_ready = _is_dense(view) and ref.dtype.kind != "c"
            inputs.append(view if is_ready else self._copied(self.place_of(ref), ref.shape))
        return self._run_into(op.operands[outputs:], "custom_op", inputs, op)
