import itertools
import textwrap

import pytest

from numfuse.hlo.interpreter import RunInPython, interpret
from numfuse.hlo.parser import parse
from numfuse.passes.pipeline import optimize
from numfuse.passes.range_checks import hoist_range_checks
from tests.passes.checking import first_loop

NEST = """
    def f(n: i64, m: i64, k: i64, flag: bool):
        bound(n, -9, 9)
        bound(m, -9, 9)
        bound(k, -9, 9)
        go = bool.constant(True)
        zero = i64.constant(0)
        def outer(i: i64):
            def inner(j: i64):
                x = i64.index(expr={index})
                low = bool.less(x, zero)
                high = bool.less(x, k)
                positive = bool.bit_not(low)
                ok = bool.{join}(positive, high)
                check(ok, error='IndexError', message='')
                return {proceed}
            loop(inner, count={count})
            return go
        loop(outer, count=n)
    """


def fails(module, arguments):
    try:
        interpret(module, arguments)
    except (IndexError, RunInPython):
        return True
    return False


@pytest.mark.parametrize(
    ("change", "checks"),
    [
        ({}, "before"),
        ({"index": "k - 1 - i - 2 * j"}, "before"),
        ({"index": "i"}, "inner"),
        ({"count": "i + m"}, "before"),
        ({"index": "j * j - 2 * j"}, "outer"),
        ({"index": "mod(j, 2)", "count": "i + m"}, "outer"),
        ({"join": "bit_or"}, "before"),
        ({"index": "j * j - 1", "count": 2**60}, "inner"),
        ({"proceed": "flag"}, "inner"),
    ],
    ids=str,
)
def test_a_hoisted_check_fails_exactly_when_the_old_one_would(change, checks):
    parts = {"index": "i * m + j", "count": "m", "join": "bit_and", "proceed": "go"} | change
    before = parse(textwrap.dedent(NEST.format(**parts)))
    after = optimize(before, verify=True, passes=[hoist_range_checks])
    for arguments in itertools.product((-1, 0, 1, 3), (-1, 0, 1, 3), (0, 1, 8, 9), (False, True)):
        assert fails(after, arguments) == fails(before, arguments), arguments
    outer = first_loop(after).regions[0]
    regions = {"before": after.body, "outer": outer, "inner": outer.ops[-1].regions[0]}
    places = [name for name, r in regions.items() if any(op.opcode == "check" for op in r.ops)]
    assert places == [checks]
