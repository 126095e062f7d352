"""Reads the text that `printer` writes. Nothing in the text is executed."""

from __future__ import annotations

import ast
import builtins
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.builder import trip_counter
from numfuse.hlo.ir import (
    Frame,
    Module,
    Op,
    RefType,
    Region,
    TensorType,
    Type,
    Value,
    dense,
    own_size,
    own_stride,
)
from numfuse.hlo.printer import dtype_name

_DTYPES = {dtype_name(np.dtype(code)): np.dtype(code) for code in "?bhilBHILefdFD"}
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_EXTERNAL_ATTRS = ("ufunc", "routine", "error")


class ParseError(ValueError):
    """The text is not HLO."""


def parse(text: str, externals: Mapping[str, Any] | None = None) -> Module:
    """Builds the module as written, unverified.

    `externals` holds, by name, the routines and those ufuncs and exception classes that are
    neither NumPy's nor built in.
    """
    parser = _Parser(externals or {})
    try:
        return parser.module(ast.parse(text))
    except SyntaxError as error:
        raise ParseError(f"line {error.lineno}: {error.msg}") from None
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ParseError(f"line {parser.line}: {error}") from None


class _Parser:
    def __init__(self, externals: Mapping[str, Any]) -> None:
        self.line = 1
        self._externals = externals
        self._values: dict[str, Value] = {}
        self._guards: list[Index] = []
        self._overlaps: set[frozenset[Value]] = set()

    def module(self, tree: ast.Module) -> Module:
        match tree.body:
            case [ast.FunctionDef(decorator_list=[ast.Call(args=[ast.Constant(name)])]) as main]:
                pass
            case [ast.FunctionDef(name=name) as main]:
                pass
            case _:
                raise ValueError("expected one function")
        body = self._region(main)
        return Module(str(name), body, tuple(self._guards), frozenset(self._overlaps))

    def _region(self, node: ast.FunctionDef, trip: Value | None = None) -> Region:
        self.line = node.lineno
        outer, self._values = self._values, dict(self._values)
        params: list[Value] = []
        for arg in node.args.args:
            params.append(trip if trip and not params else Value(self._type(arg.annotation)))
            self._values[arg.arg] = params[-1]
        ops: list[Op] = []
        results: list[Value] = []
        functions: dict[str, ast.FunctionDef] = {}
        for statement in node.body:
            self.line = statement.lineno
            match statement:
                case ast.FunctionDef():
                    functions[statement.name] = statement
                case ast.Return(value) if statement is node.body[-1]:
                    results = [self._value(x) for x in _parts(value)]
                case ast.Expr(ast.Call(ast.Name("bound" | "guard" | "overlap" as name), args)):
                    self._assumption(name, args)
                case ast.Expr(ast.Call(ast.Name(opcode)) as call):
                    ops.append(self._op(opcode, call, [], functions))
                case ast.Assign([names], ast.Call(ast.Attribute(types, opcode)) as call):
                    declared = [self._type(x) for x in _parts(types)]
                    ops.append(self._op(opcode, call, declared, functions))
                    defined = map(ast.unparse, _parts(names))
                    self._values.update(zip(defined, ops[-1].results, strict=True))
                case _:
                    raise ValueError("expected an op, such as `y = f64[3].add(x, x)`")
        self._values = outer
        return Region(tuple(params), tuple(ops), tuple(results))

    def _assumption(self, name: str, args: Sequence[ast.expr]) -> None:
        if name == "overlap":
            self._overlaps.add(frozenset(map(self._value, args)))
        elif name == "guard":
            self._guards += map(self._item, args)
        else:
            subject, low, high = map(self._item, args)
            (symbol,) = algebra.symbols(subject)
            symbol.low, symbol.high = low, high

    def _op(
        self,
        opcode: str,
        call: ast.Call,
        types: Sequence[Type],
        functions: Mapping[str, ast.FunctionDef],
    ) -> Op:
        shape = types[0].shape if types else ()
        attrs = {str(kw.arg): self._item(kw.value, shape) for kw in call.keywords}
        location = tuple(Frame(*frame) for frame in attrs.pop("at", ()))
        for name in _EXTERNAL_ATTRS:
            if attrs.get(name) is not None:
                attrs[name] = self._external(attrs[name])
        operands, regions = [], []
        if opcode == "constant":
            attrs["value"] = _constant([self._item(x) for x in call.args], types[0])
        else:
            for arg in call.args:
                if isinstance(arg, ast.Name) and arg.id in functions:
                    trip = trip_counter(attrs.get("count")) if opcode == "loop" else None
                    regions.append(self._region(functions[arg.id], trip))
                else:
                    operands.append(self._value(arg))
        results = tuple(Value(declared, attrs.get("bounds")) for declared in types)
        return Op(opcode, tuple(operands), attrs, results, tuple(regions), location)

    def _external(self, name: str) -> Any:
        if name in self._externals:
            return self._externals[name]
        home, _, last = str(name).rpartition(".")
        found = getattr({"": builtins, "numpy": np}.get(home), last, None)
        if isinstance(found, np.ufunc | type):
            return found
        raise ValueError(f"{name!r} is unknown; pass it in `externals`")

    def _value(self, node: ast.expr) -> Value:
        name = ast.unparse(node)
        if name not in self._values:
            raise ValueError(f"{name} is not defined")
        return self._values[name]

    def _type(self, node: ast.expr | None) -> Type:
        match node:
            case ast.Name(name) if name in _DTYPES:
                return TensorType(_DTYPES[name])
            case ast.Subscript(ast.Name(name), sizes) if name in _DTYPES:
                return TensorType(_DTYPES[name], tuple(map(self._item, _parts(sizes))))
            case ast.Call(ast.Name("ref"), [contents]):
                array = self._type(contents)
                return dense(array.dtype, array.shape)
            case ast.Call(ast.Name("ref"), [contents, strides]):
                array = self._type(contents)
                return RefType(array.dtype, array.shape, tuple(map(self._item, _parts(strides))))
        raise ValueError("expected a type, such as `f64`, `i32[2, 3]` or `ref(bool[4])`")

    def _item(self, node: ast.expr, shape: Shape = ()) -> Any:
        """A literal or an index, in which `d0`, `d1`, ... are the axes of `shape`."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(parts):
                return tuple(self._item(part, shape) for part in parts)
            case ast.Name("inf"):
                return np.inf
            case ast.Name(name) if re.fullmatch(r"d\d+", name):
                return algebra.dims(shape)[int(name[1:])]
            case ast.Name():
                return self._value(node).symbol.expr
            case ast.Subscript(ast.Name("size" | "stride" as kind), ast.Constant(int(axis))):
                return (own_size if kind == "size" else own_stride)(axis)
            case ast.Subscript(ast.Attribute(owner, kind), ast.Constant(int(axis))):
                return self._value(owner).fields[kind, axis].expr
            case ast.UnaryOp(ast.USub(), operand):
                return -self._item(operand, shape)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._index(left, shape), self._index(right, shape))
            case ast.Call(ast.Name("div" | "mod" | "min" | "max" as kind), [a, b]):
                return algebra.unsimplified(kind, self._index(a, shape), self._index(b, shape))
        raise ValueError(f"`{ast.unparse(node)}` is neither a literal nor an index")

    def _index(self, node: ast.expr, shape: Shape) -> Index:
        e = self._item(node, shape)
        if not isinstance(e, int | algebra.Expr):
            raise ValueError(f"`{ast.unparse(node)}` is not an integer")
        return e


def _parts(node: ast.expr | None) -> list[ast.expr]:
    if isinstance(node, ast.Tuple):
        return node.elts
    return [node] if node else []


def _constant(items: Sequence[Any], declared: Type) -> Any:
    dtype, shape = declared.dtype, [operator.index(n) for n in declared.shape]  # type: ignore[arg-type]
    if items and isinstance(items[0], str):
        flat = np.frombuffer(bytes.fromhex(items[0]), dtype)
    elif dtype.kind == "c":
        flat = np.array(items, np.finfo(dtype).dtype).view(dtype)
    else:
        flat = np.array(items, dtype)
    return flat.reshape(shape)[()]
