"""Tells, without tracing and without running any of the user's code, that a loop will be short."""

from __future__ import annotations

import ast
import inspect
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from numfuse.jit.clustering import trees

# Trips times the elements of the largest array in sight, from which it matters that a loop is
# compiled whole and not just its body: some ten milliseconds for each array operation. An estimate.
_LONG_WORK = 10**7
_TRIP_WORK = 1000  # Elements that take as long as Python takes for a trip.

_SIZED = (list, tuple, range, dict, str, np.ndarray)
_NUMBERS = (int, float, np.int64, np.float64)
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}


def is_short(node: ast.AST, values: Mapping[str, Any]) -> bool:
    """`node` is a loop or holds comprehensions. Loops inside a loop are judged when reached."""
    parts = [node] if isinstance(node, trees.LOOPS) else trees.walk(node)
    loops = (part for part in parts if isinstance(part, (*trees.LOOPS, ast.comprehension)))
    try:
        trips = math.prod(_trips(getattr(loop, "iter", None), values) for loop in loops)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return False
    sizes = (x.size for x in values.values() if type(x) is np.ndarray)
    return trips * (_TRIP_WORK + max(sizes, default=0)) < _LONG_WORK


def _trips(node: ast.expr | None, values: Mapping[str, Any]) -> float:
    match node:
        case ast.Call(ast.Name("range"), bounds):
            return max(abs(_number(bound, values)) for bound in bounds)
        case ast.Call(ast.Name("enumerate" | "zip" | "reversed" | "sorted" | "tqdm"), [first, *_]):
            return _trips(first, values)
        case ast.Call(ast.Attribute(table, "items" | "keys" | "values")):
            return _trips(table, values)
        case ast.List(items) | ast.Tuple(items) if ast.Starred not in map(type, items):
            return len(items)
    return len(_exactly(_SIZED, _value(node, values)))


def _number(node: ast.expr, values: Mapping[str, Any]) -> float:
    return float(_exactly((*_NUMBERS, str), _value(node, values)))


def _value(node: ast.expr | None, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return values[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(operand, values)
        case ast.BinOp(left, op, right):
            return _ARITHMETIC[type(op)](_number(left, values), _number(right, values))
        case ast.Call(ast.Name("int"), [argument]):
            return _number(argument, values)
        case ast.Call(ast.Name("len"), [argument]):
            return _trips(argument, values)
        case ast.Subscript(container, ast.Constant(key)):
            return _exactly(_SIZED, _value(container, values))[key]
        case ast.Attribute(owner, name):
            found = _value(owner, values)
            is_extent = type(found) is np.ndarray and name in ("shape", "size")
            return getattr(found, name) if is_extent else inspect.getattr_static(found, name)
    raise TypeError


def _exactly(kinds: tuple[type, ...], value: Any) -> Any:
    if not any(type(value) is kind for kind in kinds):
        raise TypeError
    return value
