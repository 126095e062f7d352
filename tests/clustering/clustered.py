"""Runs a function plainly and clustered, and compares all that can be seen of the two."""

import contextlib
import io

import numfuse as nf
from tests.support import compare


def spans(jitted):
    """The first and last line of each cluster that ran compiled, counted from its `def`."""
    found = []
    for cluster in jitted.clusters:
        if cluster.compiled_calls:
            start, lines = cluster.outline.scope.code.co_firstlineno, cluster.outline.lines
            found.append((lines[0] - start, lines[-1] - start))
    return found


def assert_clustered(function, *args, rtol=0, calls=3, compiled=True):
    """Gives the jitted function, after checking results, arguments, errors and printed text."""
    jitted, printed = nf.jit(function), []

    def recording(callee):
        def call(*given):
            with contextlib.redirect_stdout(io.StringIO()) as out:
                try:
                    return callee(*given)
                finally:
                    printed.append(out.getvalue())

        return call

    def no_fault(event):
        assert getattr(event, "topic", "") != "fault", event.message

    with nf.add_activity_listener(no_fault):
        for _ in range(calls):
            compare.assert_same(
                recording(function), *args, rtol=rtol, wrap=lambda _: recording(jitted)
            )
            assert printed[-1] == printed[-2]
    assert bool(jitted.stats().compiled_calls) == compiled
    return jitted
