"""`raise`, as a check that always fails."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from numfuse.frontend.errors import as_template
from numfuse.frontend.expressions import Expressions
from numfuse.frontend.regions import DEAD, Tree
from numfuse.frontend.values import is_plain
from numfuse.hlo.ir import Value
from numfuse.ops.python_numbers import PyInt
from numfuse.ops.tracing import Unsupported

_MAX_DETAILS = 4  # Run-time integers that a failed check can report.


def trace_raise(frame: Expressions, node: ast.stmt, cls: Any, args: Sequence[ast.AST]) -> Tree:
    """Raises `cls(*args)`. Python itself raises one that a check cannot describe."""
    m, details = frame.m, list[Value]()
    if not (isinstance(cls, type) and issubclass(cls, BaseException)):
        raise Unsupported("`raise` compiles only for an exception that it makes itself")
    block, state, known = m.builder.current, m.state, len(m.problems)
    try:
        if len(args) > 1 or any(
            isinstance(getattr(cls, n), FunctionType) for n in ("__init__", "__new__")
        ):
            raise Unsupported("more than a message")
        if issubclass(cls, StopIteration) and not m.builder.handlers:
            raise Unsupported("a generator would turn it into another error")
        message = _template(frame, args[0], details) if args else ""
        frame.at(node)
        if len(details) > _MAX_DETAILS or len(m.problems) > known:
            raise Unsupported("too many details")
        m.builder.check(m.builder.constant(False), cls, message, *details)
    except Unsupported:
        del m.problems[known:]
        m.builder.current, m.state = block, state
        frame.at(node)
        m.restart(f"{cls.__name__} is raised")
    return m.here(DEAD)


def _template(frame: Expressions, node: Any, details: list[Value]) -> str:
    """The message as a format string, whose fields are added to `details`."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_template(frame, part, details) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        value = frame.value(node.value)
        if isinstance(value, PyInt) and not node.format_spec:
            details.append(value.value)
            return "{}"
        if type(value) is tuple and not is_plain(value) and not node.format_spec:  # A shape.
            if all(isinstance(n, PyInt) or type(n) is int for n in value):
                details += [n.value for n in value if isinstance(n, PyInt)]
                fields = ["{}" if isinstance(n, PyInt) else str(n) for n in value]
                return f"({', '.join(fields)}{',' * (len(value) == 1)})"
        text = frame.formatted(node, value)
    else:
        text = frame.value(node)
    if type(text) is not str:
        raise Unsupported("not a message")
    return as_template(text)
