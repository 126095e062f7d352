"""What the builder folds and forwards is exact."""

import itertools

import numpy as np
import pytest

from numfuse.hlo import algebra
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.builder import Builder
from numfuse.hlo.interpreter import evaluate_if_silent, interpret
from numfuse.hlo.ir import BOOL, INT64, Op, TensorType, Value, dense
from numfuse.hlo.parser import parse
from numfuse.hlo.primitives import PRIMITIVES, may_signal, result_dtype

F64 = np.dtype(np.float64)
EDGES = {
    "bool": [False, True],
    "uint8": [0, 1, 2, 255],
    "int64": [0, 1, -1, 2, 2**63 - 1, -(2**63)],
    "float32": [0.0, -0.0, 1.0, 0.5, 2.0**-149, 2.0**-127, 2.0**127, np.inf, np.nan],
    "float64": [0.0, -0.0, 1.0, -4.0, 3.0, 5e-324, 1.7e308, np.inf, np.nan],
}
BINARY = [
    (name, np.dtype(dtype))
    for name, primitive in PRIMITIVES.items()
    for dtype in EDGES
    if primitive.arity == 2 and np.dtype(dtype).kind in primitive.kinds and "signal" not in name
]


def silent_result(module, arguments):
    try:
        with np.errstate(all="raise", under="ignore"):
            return interpret(module, arguments)[0].tobytes()
    except FloatingPointError:
        return None


@pytest.mark.parametrize(("name", "dtype"), BINARY)
def test_folding_keeps_every_bit_and_flag(name, dtype):
    scalar = TensorType(dtype)
    result = Value(TensorType(result_dtype(name, dtype)))
    plain = Op(name, (Value(scalar), Value(scalar)), {}, (result,))
    for numbers in itertools.product(map(dtype.type, EDGES[dtype.name]), repeat=2):
        if name in ("quotient", "remainder") and numbers[1] in (0, -1):
            continue
        want = evaluate_if_silent(plain, numbers)
        assert want is not None or may_signal(plain)
        for known in ((True, False), (False, True), (True, True)):
            b = Builder()
            params = [b.parameter(scalar) for _ in numbers]
            xs = [b.constant(x) if k else p for x, p, k in zip(numbers, params, known, strict=True)]
            got = silent_result(b.finish("f", [b.elementwise(name, *xs)]), numbers)
            assert got == (want and np.asarray(want[0]).tobytes()), (numbers, known)


def test_a_store_to_an_allocation_is_seen_through_its_other_name():
    b = Builder()
    flag = b.parameter(TensorType(BOOL))
    first, second = b.alloc(F64, ()), b.alloc(F64, ())
    (either,) = b.branch(flag, lambda: [first], lambda: [second])
    b.store(either, b.constant(1.0))
    b.load(first)
    b.store(first, b.constant(2.0))
    module = b.finish("f", [b.load(either)])
    assert [interpret(module, [flag]) for flag in (True, False)] == [[2.0], [1.0]]


def test_an_allocation_made_after_a_loop_began_may_be_its_first_value():
    b = Builder()
    body = b.loop_block(2, [dense(F64, ())])
    first = b.alloc(F64, ())
    b.loop(body, [first], b.constant(True), [body.params[1]])
    assert Aliasing(b.finish("f", [])).may_alias(first, body.params[1])


def test_swapped_references_stay_disjoint():
    module = parse("""def f(a: ref(f64), b: ref(f64), c: ref(f64), go: bool):
        def body(i: i64, u: ref(f64), v: ref(f64)):
            return go, v, u
        x, y = (ref(f64), ref(f64)).loop(a, b, body, count=5)
        return x, y""")
    (a, _, c, _), (x, y), aliasing = module.body.params, module.body.results, Aliasing(module)
    assert not aliasing.may_alias(x, y)
    assert not aliasing.may_alias(*module.body.ops[0].regions[0].params[1:])
    assert aliasing.may_alias(y, a) and not aliasing.may_alias(y, c)


def test_work_is_not_shared_across_an_errstate():
    b = Builder()
    x = b.parameter(TensorType(F64))
    outside = b.elementwise("sqrt", x)
    with b.inside(b.errstate_block()):
        assert b.elementwise("sqrt", x) is not outside
    with b.inside(b.block()):
        assert b.elementwise("sqrt", x) is outside


def test_a_guard_tightens_the_bounds_of_a_parameter():
    b = Builder()
    n = b.parameter(TensorType(INT64), 7).symbol.expr
    assert b.decide(2 * n - 5) is True
    assert algebra.interval(n)[0] == 3
    assert b.decide(n - 2) is True
    assert b.finish("f", []).guards == (2 * n - 5,)
