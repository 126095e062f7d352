import numpy as np
import pytest

from numfuse.hlo.ir import Routine
from numfuse.passes.dead_code import remove_dead_code
from tests.passes.checking import assert_body, opcodes, run


def test_unread_memory_and_unused_carried_values_go():
    text = """
        def f(x: f64, go: bool):
            t = ref(f64).alloc()
            store(t, x)
            def body(i: i64, u: ref(f64), s: f64, unused: f64):
                y = f64.load(u)
                z = f64.add(y, unused)
                store(u, z)
                total = f64.add(s, x)
                return go, u, total, z
            u, s, unused = (ref(f64), f64, f64).loop(t, x, x, body, count=3)
            def then():
                return unused
            def otherwise():
                return s
            ignored = f64.cond(go, then, otherwise)
            return s
        """
    assert_body(
        run(remove_dead_code, text, (2.0, True)),
        """
        def body(v2: i64, v3: f64):
            v4 = f64.add(v3, v0)
            return v1, v4
        v5 = f64.loop(v0, body, count=3)
        return v5
        """,
    )


def test_checks_and_loops_that_may_not_end_stay():
    text = """
        def f(ok: bool, go: bool):
            def body(i: i64):
                check(ok, error='ValueError', message='')
                return go
            loop(body, count=2)
            def body(i: i64):
                return go
            loop(body, count=None)
            loop(body, count=9)
        """
    after = run(remove_dead_code, text, (False, False), (True, False))
    assert [op.attrs["count"] for op in after.body.ops] == [2, None]


def test_a_value_that_only_a_size_mentions_stays():
    text = """
        def f(x: i64):
            n = i64.assume(x, bounds=(0, 9))
            t = ref(i64[n]).alloc()
            y = i64[n].index(expr=d0)
            store(t, y)
            return t
        """
    assert opcodes(run(remove_dead_code, text, (3,)).body) == ["assume", "alloc", "index", "store"]


@pytest.mark.parametrize(
    ("target", "between", "stores"),
    [
        ("a", "", 1),
        ("t", "check(ok, error='ValueError', message='')", 1),
        ("a", "check(ok, error='ValueError', message='')", 2),
        ("a", "unused = f64[2].load(a)", 1),
        ("a", "x = f64[2].load(b)", 2),
        ("t", "x = f64[2].load(b)", 1),
    ],
)
def test_a_store_goes_if_it_is_overwritten_unseen(target, between, stores):
    text = f"""
        def f(a: ref(f64[2]), b: ref(f64[2]), ok: bool):
            overlap(a, b)
            t = ref(f64[2]).alloc()
            x = f64[2].constant(1.0, 2.0)
            one = f64.constant(7.0)
            first = ref(f64).view({target}, map=(0,))
            store(first, one)
            {between}
            whole = ref(f64[2]).view({target}, map=(d0,))
            store(whole, x)
            return {target}
        """
    a = np.zeros(2)
    after = run(remove_dead_code, text, (a, a, True), (a, a, False))
    assert opcodes(after.body).count("store") == stores


def test_a_store_stays_if_only_part_is_overwritten():
    text = """
        def f(a: ref(f64[2]), y: f64):
            x = f64[2].constant(1.0, 2.0)
            store(a, x)
            first = ref(f64).view(a, map=(0,))
            store(first, y)
        """
    assert opcodes(run(remove_dead_code, text, (np.zeros(2), 5.0)).body).count("store") == 2


@pytest.mark.parametrize(("stateless", "left"), [(True, []), (False, ["alloc", "call"])])
def test_an_unused_call_goes_only_if_it_has_no_outside_state(stateless, left):
    text = """
        def f():
            t = ref(f64[2]).alloc()
            status = i64.call(t, routine='fill', writes=(0,))
        """
    routine = Routine("fill", "fill", lambda x: x.fill(1), stateless=stateless)
    assert opcodes(run(remove_dead_code, text, (), externals={"fill": routine}).body) == left
