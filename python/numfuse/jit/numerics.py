"""Looks for NaN and infinity in what goes into and comes out of compiled code."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from numfuse.frontend.source import syntax_of


class Checker:
    def __init__(self, function: Callable[..., Any], name: str, registers: Sequence[str]) -> None:
        self._name, self._registers = name, registers
        self._returned = _returned_expressions(function)

    def check_inputs(self, passed: Sequence[int], registers: tuple[Any, ...]) -> None:
        for k in passed:
            self._check("input", self._registers[k], registers[k])

    def check_outputs(
        self, written: Sequence[int], registers: tuple[Any, ...], result: Any
    ) -> None:
        for k in written:
            self._check("output", self._registers[k], registers[k])
        for variable, value in _leaves(_source_of(result, self._returned), result):
            self._check("output", variable, value)

    def _check(self, role: str, variable: str, value: Any) -> None:
        is_number = isinstance(value, np.ndarray | np.inexact | float | complex)
        if is_number and np.asarray(value).dtype.kind in "fc" and not np.isfinite(value).all():
            found = "NaN" if np.isnan(value).any() else "infinity"
            flag = f"tf_xla_check_cluster_{role}_numerics"
            raise FloatingPointError(
                f"the {role} '{variable}' of {self._name} holds {found} (found by {flag})"
            )


def _returned_expressions(function: Callable[..., Any]) -> list[ast.expr]:
    if not isinstance(function, FunctionType) or not (tree := syntax_of(function)):
        return []
    if isinstance(tree, ast.Lambda):
        return [tree.body]
    returns = (node.value for node in ast.walk(tree) if isinstance(node, ast.Return))
    return list({ast.unparse(value): value for value in returns if value}.values())


def _source_of(result: Any, options: list[ast.expr]) -> ast.expr:
    """The one `return` that can have given it. A cluster's each start with another number."""

    def fits(option: ast.expr) -> bool:
        match option, result:
            case ast.Tuple([ast.Constant(int(number)), *_]), (int(first), *_):
                return number == first
        return True

    options = list(filter(fits, options))
    return options[0] if len(options) == 1 else ast.Name("result")


def _leaves(source: ast.expr, value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and arrays in a result, each with its spelling."""
    if isinstance(source, ast.Tuple | ast.List) and len(source.elts) == len(value):
        for pair in zip(source.elts, value, strict=True):
            yield from _leaves(*pair)
    elif isinstance(value, tuple | list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(ast.Subscript(source, ast.Constant(key)), item)
    else:
        yield ast.unparse(source), value
