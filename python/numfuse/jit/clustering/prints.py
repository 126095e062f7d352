"""Lets a cluster go on past a `print` of numbers, so that large arrays need not be stored for it.

The cluster works out the values, and they are printed, in order, as soon as it ends. That cannot be
told from printing them on the way as long as what follows the `print` is brief and has no effects,
and printing runs none of the user's code. After an error, the driver starts again by itself.
"""

from __future__ import annotations

import ast
import io
import sys
from types import BuiltinFunctionType
from typing import Any, NamedTuple

from numfuse.frontend.values import Choice, Native, is_plain
from numfuse.hlo.aliasing import Aliasing, written_refs
from numfuse.hlo.ir import Module, Op
from numfuse.jit.clustering import limits, trees
from numfuse.jit.clustering.scope import Scope
from numfuse.ops.array import Scalar
from numfuse.ops.tracing import TracedNumber, Unsupported

# In seconds of NumPy's time, by a low estimate. Less work than the first stays in the cache, so
# storing it costs little; with more than the second, someone might notice the wait. Estimates.
WORTH_SECONDS, _BRIEF_SECONDS = 2e-4, 0.1


class Print(NamedTuple):
    """`call` is the statement, with `v0`, `v1` and so on in place of the `values`."""

    node: ast.stmt
    values: list[ast.expr]
    call: str

    def gathered(self, name: str) -> ast.stmt:
        """An assignment of the values, which is refused unless all are immutable."""
        values = ast.Tuple(self.values, ast.Load())
        checked = ast.Call(ast.Constant(Native(_immutable)), [values], [])  # type: ignore[arg-type]
        statement = ast.Assign([ast.Name(name, ast.Store())], checked)
        return ast.fix_missing_locations(ast.copy_location(statement, self.node))


def _immutable(value: Any) -> Any:
    if isinstance(value, Choice):
        _immutable(tuple(value.options.values()))
    elif type(value) is tuple:
        for part in value:
            _immutable(part)
    elif isinstance(value, type) or not (
        is_plain(value) or isinstance(value, Scalar | TracedNumber)
    ):
        raise Unsupported("only numbers and strings can wait to be printed")
    return value


def unchecked(node: Any) -> Any:
    """A copy that Python can run, without the checks that `gathered` adds."""
    if isinstance(node, ast.Call) and isinstance(getattr(node.func, "value", None), Native):
        return node.args[0]
    return trees.mapped(node, unchecked)


def is_passive(function: object) -> bool:
    """Whether calling this `print` now does nothing but write."""
    stream = type(sys.stdout)
    writes = getattr(stream, "write", None) in (io.TextIOWrapper.write, io.StringIO.write)
    is_print = type(function) is BuiltinFunctionType and function.__name__ == "print"
    return is_print and (writes or stream.__module__ == "ipykernel.iostream")


def parse(scope: Scope, node: ast.stmt) -> Print | None:
    """None unless this is a `print` that can wait. One that flushes is wanted at once."""
    match node:
        case ast.Expr(ast.Call(ast.Name("print") as name, args, keywords)):
            plain = all(k.arg in ("sep", "end") and type(k.value) is ast.Constant for k in keywords)
            spread = any(isinstance(argument, ast.Starred) for argument in args)
            if not plain or spread or not is_passive(scope.resolve(name)):
                return None
        case _:
            return None
    values: list[ast.expr] = []

    def named(part: Any) -> Any:
        if isinstance(part, ast.Constant | ast.JoinedStr | ast.FormattedValue):
            return trees.mapped(part, named)
        values.append(part)
        return ast.Name(f"v{len(values) - 1}", ast.Load())

    return Print(node, values, ast.unparse(ast.Call(name, list(map(named, args)), keywords)))


def cannot_wait_for(module: Module, line: int) -> Op | None:
    """The first op, from this line on, that a `print` must come before."""
    aliasing, seconds = Aliasing(module), 0.0
    for top in module.body.ops:
        if top.location and 0 < top.location[0].line < line:
            continue
        seconds += limits.op_seconds(top)
        for op in (top, *(inner for region in top.regions for inner in region.walk())):
            written = (source for ref in written_refs(op) for source in aliasing.sources(ref))
            if op.opcode == "call" or not set(module.body.params).isdisjoint(written):
                return top
        if seconds > _BRIEF_SECONDS:
            return top
    return None
