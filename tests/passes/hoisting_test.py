import numpy as np
import pytest

from numfuse.passes.hoisting import hoist_invariants
from tests.passes.checking import assert_body, first_loop, opcodes, run

LOOP = """
    def f(a: ref(f64[2]), b: ref(f64[2]), n: i64, ok: bool):
        {outside}
        go = bool.constant(True)
        def body(i: i64):
            late = bool.less(n, i)
            {first}
            x = f64[2].load(a)
            y = f64[2].sqrt(x)
            z = f64[2].load(b)
            w = f64[2].add(y, z)
            store(b, w)
            {last}
            return go
        loop(body, count={count})
    """
A = np.array([4.0, -1.0])
CHECK = "check({}, error='ValueError', message='')"


def hoisted(*calls, outside="", first="", last="", count=3):
    text = LOOP.format(outside=outside, first=first, last=last, count=count)
    calls = calls or [(A, np.ones(2), n, ok) for n in (-1, 0, 2) for ok in (True, False)]
    return run(hoist_invariants, text, *calls)


def test_invariant_arrays_leave_the_loop():
    assert_body(
        hoisted(),
        """
        v4 = bool.constant(True)
        v5 = f64[2].load(v0)
        v6 = f64[2].sqrt(v5)
        def body(v7: i64):
            v8 = f64[2].load(v1)
            v9 = f64[2].add(v6, v8)
            store(v1, v9)
            return v4
        loop(body, count=3)
        return
        """,
    )


def test_hoisted_work_raises_no_flag_if_the_loop_has_no_trip():
    (branch,) = (op for op in hoisted(count="n").body.ops if op.regions)
    assert opcodes(branch.regions[0]) == ["load", "sqrt", "loop"]


def test_memory_that_the_loop_may_write_is_read_in_it():
    a = np.array([4.0, 9.0])
    assert opcodes(hoisted((a, a, 0, True), outside="overlap(a, b)").body) == ["loop"]


@pytest.mark.parametrize(
    ("place", "condition", "before"),
    [
        ("first", "ok", ["check", "load", "sqrt"]),
        ("first", "late", []),
        ("last", "late", ["load", "sqrt"]),
    ],
)
def test_nothing_passes_a_check_that_stays(place, condition, before):
    assert opcodes(hoisted(**{place: CHECK.format(condition)}).body) == [*before, "loop"]


def test_a_check_that_passes_a_write_restarts_the_call():
    after = hoisted((A, np.ones(2), 0, True), last=CHECK.format("ok"))
    assert [op.attrs["error"] for op in after.body.ops if op.opcode == "check"] == [None]


def test_work_leaves_each_loop_that_it_does_not_depend_on():
    text = """
        def f(x: f64, go: bool):
            def outer(i: i64, s: f64):
                def inner(j: i64, t: f64):
                    a = f64.ufunc(x, ufunc='numpy.exp')
                    b = f64.ufunc(s, ufunc='numpy.sin')
                    c = f64.multiply(a, b)
                    u = f64.add(t, c)
                    return go, u
                t = f64.loop(s, inner, count=2)
                return go, t
            s = f64.loop(x, outer, count=3)
            return s
        """
    after = run(hoist_invariants, text, (0.5, True), (0.5, False))
    assert opcodes(after.body) == opcodes(first_loop(after).regions[0]) == ["ufunc", "loop"]
