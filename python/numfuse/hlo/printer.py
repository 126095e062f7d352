"""Writes a module as text, in the syntax of Python. `docs/ir.md` describes the form."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Expr, Symbol
from numfuse.hlo.ir import (
    DEFAULT_BOUNDS,
    DType,
    Module,
    Op,
    RefType,
    Region,
    Routine,
    Type,
    Value,
    dense,
)

REGION_NAMES = {"loop": ("body",), "cond": ("then", "otherwise"), "errstate": ("body",)}
# Elements of a table up to which it is written as numbers, and not as its bytes.
_LISTED_ELEMENTS = 64
# Where to look for a ufunc, since most do not know their module.
_UFUNC_MODULES = ("numpy", "numpy._core.umath", "scipy.special")


def to_text(module: Module, locations: bool = False) -> str:
    """Equal programs give equal text, in any process."""
    return "".join(f"{line}\n" for line in Printer(locations).module(module))


def externals(module: Module) -> dict[str, Any]:
    """The objects that the text only names, as `parser.parse` takes them."""
    attrs = (value for op in module.body.walk() for value in op.attrs.values())
    return {external_name(x): x for x in attrs if isinstance(x, Routine | np.ufunc | type)}


def external_name(item: Routine | np.ufunc | type) -> str:
    if isinstance(item, Routine):
        return item.name if item.name == item.symbol else f"{item.name}@{item.symbol}"
    if isinstance(item, type):
        return f"{item.__module__}.{item.__qualname__}".removeprefix("builtins.")
    for home in _UFUNC_MODULES:
        if getattr(sys.modules.get(home), item.__name__, None) is item:
            return f"{home}.{item.__name__}"
    return f"{getattr(item, '__module__', '')}.{item.__name__}"


def dtype_name(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


class Printer:
    """Numbers the values in the order in which it meets them."""

    def __init__(self, locations: bool = False) -> None:
        self._locations = locations
        self._names: dict[Value, str] = {}

    def name(self, value: Value) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}")

    def module(self, module: Module) -> Iterator[str]:
        yield f"@module({module.name!r})"
        yield self.heading("main", module.body)
        yield from _indent(self._assumptions(module))
        yield from _indent(self._statements(module.body))

    def _assumptions(self, module: Module) -> Iterator[str]:
        params = module.body.params
        yield from self._bounds(params)
        yield from (f"guard({self.item(e)})" for e in module.guards)
        for pair in sorted(sorted(map(params.index, pair)) for pair in module.overlaps):
            yield f"overlap({', '.join(self.name(params[k]) for k in pair)})"

    def _bounds(self, values: Iterable[Value]) -> Iterator[str]:
        for symbol in (symbol for value in values for symbol in value.symbols):
            if (symbol.low, symbol.high) != DEFAULT_BOUNDS[symbol.source.kind]:
                yield f"bound{self.item((symbol.expr, symbol.low, symbol.high))}"

    def heading(self, name: str, region: Region) -> str:
        params = (f"{self.name(x)}: {self.type(x.declared)}" for x in region.params)
        return f"def {name}({', '.join(params)}):"

    def _statements(self, region: Region) -> Iterator[str]:
        for op in region.ops:
            for name, inner in zip(REGION_NAMES.get(op.opcode, ()), op.regions, strict=False):
                yield self.heading(name, inner)
                yield from _indent(self._bounds(inner.params[1:]))
                yield from _indent(self._statements(inner))
            yield self.op(op)
            if op.opcode != "assume":
                yield from self._bounds(op.results)
        yield f"return {', '.join(map(self.name, region.results))}".rstrip()

    def op(self, op: Op) -> str:
        arguments = [*map(self.name, op.operands), *REGION_NAMES.get(op.opcode, ())]
        if op.opcode == "constant":
            arguments.append(_constant(op.attrs["value"]))
        else:
            arguments += (f"{name}={self.item(op.attrs[name])}" for name in sorted(op.attrs))
        if self._locations and op.location:
            arguments.append(f"at={self.item(op.location)}")
        call = f"{op.opcode}({', '.join(arguments)})"
        if not op.results:
            return call
        types = [self.type(x.declared) for x in op.results]
        prefix = types[0] if len(types) == 1 else _tuple(types)
        return f"{', '.join(map(self.name, op.results))} = {prefix}.{call}"

    def type(self, declared: Type) -> str:
        text = dtype_name(declared.dtype)
        if declared.shape:
            text += f"[{', '.join(map(self.item, declared.shape))}]"
        if not isinstance(declared, RefType):
            return text
        is_dense = declared == dense(declared.dtype, declared.shape)
        return f"ref({text})" if is_dense else f"ref({text}, {self.item(declared.strides)})"

    def item(self, item: Any) -> str:
        if isinstance(item, Expr):
            return algebra.format_index(item, self._symbol)
        if isinstance(item, tuple):
            return _tuple([self.item(part) for part in item])
        if isinstance(item, Routine | np.ufunc | type):
            return repr(external_name(item))
        return repr(item.item() if isinstance(item, np.generic) else item)

    def _symbol(self, symbol: Symbol) -> str:
        value, kind, axis = symbol.source
        if kind == "value":
            return self.name(value)
        return f"{self.name(value)}.{kind}[{axis}]" if value else f"{kind}[{axis}]"


def _indent(lines: Iterable[str]) -> Iterator[str]:
    return ("    " + line for line in lines)


def _tuple(parts: Sequence[str]) -> str:
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"


def _constant(value: Any) -> str:
    """Numbers where they say every bit, which for a NaN they do not."""
    if value.size <= _LISTED_ELEMENTS:
        numbers = value.reshape(-1).tolist()
        if value.dtype.kind == "c":
            numbers = [part for z in numbers for part in (z.real, z.imag)]
        if not any(map(math.isnan, numbers)):
            return ", ".join(map(repr, numbers))
    return repr(value.tobytes().hex())
