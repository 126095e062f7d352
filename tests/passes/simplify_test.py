import numpy as np
import pytest

from numfuse.passes.simplify import simplify
from tests.passes.checking import assert_body, first_loop, opcodes, run

A = np.arange(4.0)


def test_constants_fold_and_equal_ops_are_shared():
    after = run(
        simplify,
        """
        def f(x: f64):
            two = f64.constant(2.0)
            four = f64.add(two, two)
            a = f64.divide(x, four)
            b = f64.divide(x, four)
            y = f64.add(a, b)
            return y
        """,
        (3.0,),
    )
    assert_body(
        after,
        """
        v1 = f64.constant(0.25)
        v2 = f64.multiply(v0, v1)
        v3 = f64.add(v2, v2)
        return v3
        """,
    )


def test_a_constant_that_raises_a_flag_is_not_folded():
    text = """
        def f():
            zero = f64.constant(0.0)
            y = f64.divide(zero, zero)
            return y
        """
    assert opcodes(run(simplify, text, ()).body) == ["divide"]


FORWARDING = """
    def f(a: ref(f64), b: ref(f64), x: f64, go: bool):
        {overlap}
        store(a, x)
        def body(i: i64, s: f64):
            y = f64.load(a)
            t = f64.add(s, y)
            store(b, t)
            return go, t
        s = f64.loop(x, body, count=3)
        z = f64.load(a)
        return s, z
    """


def test_a_store_is_forwarded_into_and_past_a_loop_that_leaves_it_alone():
    after = run(simplify, FORWARDING.format(overlap=""), (np.zeros(()), np.zeros(()), 2.0, True))
    assert "load" not in after.body.opcodes


def test_a_store_is_not_forwarded_past_a_write_that_may_overlap():
    a = np.zeros(())
    after = run(simplify, FORWARDING.format(overlap="overlap(a, b)"), (a, a, 2.0, True))
    assert opcodes(first_loop(after).regions[0]) == ["load", "add", "store"]


def test_a_store_is_forwarded_past_a_write_to_a_swapped_twin():
    text = """
        def f(a: ref(f64), b: ref(f64), x: f64, go: bool):
            def body(i: i64, u: ref(f64), v: ref(f64)):
                y = f64.load(u)
                store(v, x)
                z = f64.load(u)
                w = f64.add(y, z)
                store(u, w)
                return go, v, u
            p, q = (ref(f64), ref(f64)).loop(a, b, body, count=3)
            return p
        """
    after = run(simplify, text, (np.ones(()), np.zeros(()), 5.0, True))
    assert opcodes(first_loop(after).regions[0]).count("load") == 1


def test_a_value_is_not_forwarded_out_of_an_errstate():
    text = """
        def f(x: f64):
            t = ref(f64).alloc()
            def body():
                y = f64.sqrt(x)
                store(t, y)
            errstate(body, ignored=8)
            z = f64.load(t)
            w = f64.sqrt(x)
            return z, w
        """
    assert opcodes(run(simplify, text, (-1.0,)).body) == ["alloc", "errstate", "load", "sqrt"]


SHORT_LOOP = """
    def f(a: ref(f64[4])):
        go = bool.constant({go})
        def body(i: i64, u: ref(f64[size[0]])):
            v = ref(f64[u.size[0] - i - 1]).view(u, map=(d0 + 1,))
            return go, v
        r = ref(f64[size[0]]).loop(a, body, count={count})
        x = f64[r.size[0]].load(r)
        s = f64.reduce(x, axes=(0,), combiner='add')
        return r, s
    """


def test_a_loop_without_trips_gives_the_very_same_array():
    after = run(simplify, SHORT_LOOP.format(go=True, count=0), (A,))
    assert after.body.results[0] is after.body.params[0]


@pytest.mark.parametrize(("go", "count"), [(True, 1), (False, 7), (False, None)])
def test_a_loop_of_one_trip_is_inlined_with_the_sizes_that_it_gets(go, count):
    assert_body(
        run(simplify, SHORT_LOOP.format(go=go, count=count), (A,)),
        """
        v1 = ref(f64[3]).view(v0, map=(d0 + 1,))
        v2 = f64[3].load(v1)
        v3 = f64.reduce(v2, axes=(0,), combiner='add')
        return v1, v3
        """,
    )


def test_a_loop_that_stops_at_once_may_still_have_no_trip():
    text = """
        def f(n: i64, x: f64):
            stop = bool.constant(False)
            def body(i: i64, s: f64):
                t = f64.negate(s)
                return stop, t
            y = f64.loop(x, body, count=n)
            return y
        """
    assert opcodes(run(simplify, text, (0, 1.0), (3, 1.0)).body) == ["loop"]


def test_values_that_never_change_are_not_carried():
    text = """
        def f(x: f64, y: f64, go: bool):
            def body(i: i64, p: f64, q: f64, s: f64):
                t = f64.add(s, p)
                u = f64.multiply(t, q)
                return go, p, y, u
            p, q, s = (f64, f64, f64).loop(x, y, x, body, count=3)
            return p, q, s
        """
    assert len(first_loop(run(simplify, text, (2.0, 3.0, True))).results) == 1


def test_branches_that_are_constant_or_empty_go():
    text = """
        def f(a: ref(f64[4]), x: f64, c: bool):
            yes = bool.constant(True)
            def then():
                whole = ref(f64[4]).view(a, map=(d0,))
                return whole
            def otherwise():
                return a
            r = ref(f64[4]).cond(yes, then, otherwise)
            def then():
                one = f64.constant(1.0)
                return one
            def otherwise():
                return x
            y = f64.cond(c, then, otherwise)
            return r, y
        """
    after = run(simplify, text, (A, 2.0, True), (A, 2.0, False))
    assert opcodes(after.body) == ["view", "select"]


def test_a_cheap_branch_between_two_integers_is_a_minimum():
    text = """
        def f(x: i32, y: i32):
            c = bool.less(x, y)
            def then():
                a = i32.negate(x)
                return x, a
            def otherwise():
                return y, y
            low, z = (i32, i32).cond(c, then, otherwise)
            return low, z
        """
    after = run(simplify, text, (1, 2), (2, 1))
    assert opcodes(after.body) == ["less", "negate", "minimum", "select"]


@pytest.mark.parametrize("op", ["f64.divide(x, x)", "i64.quotient(n, n)"])
def test_a_branch_that_guards_a_division_stays(op):
    text = f"""
        def f(x: f64, n: i64, c: bool):
            def then():
                y = {op}
                return y
            def otherwise():
                return {op[-2]}
            z = {op[:3]}.cond(c, then, otherwise)
            return z
        """
    assert opcodes(run(simplify, text, (0.0, 0, False)).body) == ["cond"]


@pytest.mark.parametrize(("proceed", "carried"), [("go", 1), ("small", 2)])
def test_a_counter_is_computed_from_the_trip(proceed, carried):
    text = f"""
        def f(start: i64, n: i64):
            go = bool.constant(True)
            three = i64.constant(3)
            def body(i: i64, k: i64, s: i64):
                t = i64.bit_xor(s, k)
                following = i64.subtract(k, three)
                small = bool.less(i, three)
                return {proceed}, following, t
            k, s = (i64, i64).loop(start, n, body, count=n)
            return k, s
        """
    after = run(simplify, text, (5, 9), (5, -2), (4 - 2**63, 3))
    assert len(first_loop(after).results) == carried


def test_a_condition_is_checked_once():
    text = """
        def f(a: i64, b: i64):
            c = bool.equal(a, b)
            check(c, error='ValueError', message='first')
            d = bool.equal(b, a)
            check(d, error='IndexError', message='second')
        """
    assert opcodes(run(simplify, text, (1, 1), (1, 2)).body) == ["equal", "check"]
