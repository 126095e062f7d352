"""Runs passes, and compares what modules do under the reference interpreter."""

import textwrap
from unittest import mock

from numfuse.hlo.interpreter import interpret
from numfuse.hlo.parser import parse
from numfuse.hlo.printer import to_text
from numfuse.passes.dead_code import remove_dead_code
from numfuse.passes.pipeline import optimize
from tests.support import reference
from tests.support.compare import assert_same, function_from


def run(one_pass, text, *calls, externals=None, rtol=0):
    """The module after the pass and the removal of dead code, which must behave as it did before.

    Each of `calls` is a tuple of arguments. Results, writes, sharing, errors and warnings count.
    """
    before = parse(textwrap.dedent(text), externals)
    printed = to_text(before)
    after = optimize(before, verify=True, passes=[one_pass, remove_dead_code])
    assert to_text(before) == printed
    assert calls
    for arguments in calls:
        assert_same(_function(before), *arguments, rtol=rtol, wrap=lambda _: _function(after))
    return after


def assert_optimized(function, *arguments, rtol=1e-12, interpreted=None):
    """Compares the function with its optimised trace, which it returns.

    An `interpreted` twin that is kept between calls makes sizes that vary into arguments.
    """
    modules, twin = [], interpreted or reference.interpreted(function)

    def optimize_and_interpret(module, values):
        modules.append(optimize(module, verify=True))
        return interpret(modules[-1], values)

    with mock.patch.object(reference, "interpret", optimize_and_interpret):
        error = assert_same(function, *arguments, rtol=rtol, wrap=lambda _: twin)
    assert modules, f"tracing raised {error!r}"
    return modules[0]


def through_passes(source, **arguments):
    """Likewise, for a function with this body."""
    return assert_optimized(function_from(arguments, source.splitlines()), *arguments.values())


def _function(module):
    return lambda *arguments: interpret(module, arguments)


def assert_body(module, text):
    """The module's text, without its heading, is `text`."""
    body = "\n".join(to_text(module).splitlines()[2:])
    assert textwrap.dedent(body).strip() == textwrap.dedent(text).strip()


def opcodes(region):
    """The opcodes of a region's own ops, without the constants."""
    return [op.opcode for op in region.ops if op.opcode != "constant"]


def first_loop(module):
    return next(op for op in module.body.walk() if op.opcode == "loop")
