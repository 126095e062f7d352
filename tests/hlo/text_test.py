"""The printer, the parser and the graph."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from numfuse.hlo import algebra
from numfuse.hlo.builder import Builder
from numfuse.hlo.dot import to_dot
from numfuse.hlo.interpreter import interpret
from numfuse.hlo.ir import INT64, Frame, RefType, Routine, TensorType, dense, own_size, own_stride
from numfuse.hlo.parser import ParseError, parse
from numfuse.hlo.printer import externals, to_text
from numfuse.hlo.verifier import verify

F64 = np.dtype(np.float64)
AWKWARD = "a \"b\" \\ 'c'\n<&> {} \N{SNOWMAN}"
EVERYTHING = """\
@module('<lambda>')
def main(v0: ref(f64[size[0], 4], (stride[0], 1)), v1: ref(f64[v0.size[0]]), v2: i64):
    bound(v0.size[0], 2, 281474976710656)
    guard(v0.size[0] - v2)
    overlap(v0, v1)
    v3 = ref(f64[4]).view(v0, map=(v0.size[0] - 1, -d0 + 3))
    v4 = f64[4].load(v3)
    v5, v6 = (f64[4], i32[4]).ufunc(v4, quiet=True, ufunc='numpy.frexp')
    v7 = f64.constant(-inf)
    v8 = bool[4].less(v7, v5)
    v9 = i64[4].convert(v8)
    v10 = i64.reduce(v9, axes=(0,), combiner='add')
    v11 = i64.assume(v10, bounds=(0, 4))
    v12 = f64[v11].compress(v5, v8, axis=0)
    v13 = i64[v11].index(expr=max(0, v2) + mod(d0, 3))
    v14 = bool.constant(True)
    def body(v15: i64, v16: ref(f64[size[0]])):
        def then():
            check(v14, v15, error='IndexError', message='at {}')
            return v16
        def otherwise():
            v17 = ref(f64[v15 + 1]).alloc()
            return v17
        v18 = ref(f64[size[0]]).cond(v14, then, otherwise)
        return v14, v18
    v19 = ref(f64[size[0]]).loop(v1, body, count=div(v2, 2))
    def body():
        scatter(v1, v12, v13, combiner=None)
        return
    errstate(body, ignored=9)
    return v19, v11
"""


def test_text_survives_a_round_trip():
    module = parse(EVERYTHING)
    verify(module)
    assert to_text(module) == EVERYTHING


def sample(symbols_first=False):
    b = Builder()
    a = b.parameter(RefType(F64, (own_size(0),), (own_stride(0),)))
    p, q = (b.parameter(TensorType(INT64)) for _ in range(2))
    if symbols_first:
        assert q.symbol < p.symbol
    b.location = (Frame(AWKWARD, 3, "f"), Frame("g.py", 8, "g"))
    low = b.index(algebra.minimum(p.symbol.expr, q.symbol.expr) + p.symbol.expr * q.symbol.expr)
    b.check(b.elementwise("less", p, low), np.linalg.LinAlgError, AWKWARD, low)
    b.call(Routine("sort float64", "xla_sort", lambda x: x.sort()), [a], [0])
    return b.finish(AWKWARD, [low])


def test_the_text_does_not_depend_on_the_order_of_symbols():
    assert to_text(sample()) == to_text(sample(symbols_first=True))


def test_locations_and_user_text_survive():
    module = sample()
    copy = parse(to_text(module, locations=True), externals(module))
    assert copy.name == AWKWARD
    assert [op.location for op in copy.body.ops] == [op.location for op in module.body.ops]
    assert "g.py" not in to_text(module)
    a = np.array([2.0, 1.0])
    assert interpret(copy, [a, 2, 3]) == [8]
    assert a.tolist() == [1.0, 2.0]
    with pytest.raises(np.linalg.LinAlgError, match="\N{SNOWMAN}"):
        interpret(copy, [a, 0, 0])


def test_ufuncs_of_one_name_are_told_apart():
    special = pytest.importorskip("scipy.special")
    texts = set()
    for ufunc in (np.expm1, special.expm1):
        b = Builder()
        texts.add(to_text(b.finish("f", b.ufunc(ufunc, [b.constant(1.0)], [F64]))))
    assert len(texts) == 2


@given(
    arrays.arrays(
        st.sampled_from("?bhilBHILefdFD"),
        arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=10),
    )
)
def test_constants_keep_every_bit(value):
    b = Builder()
    ref = b.parameter(dense(value.dtype, value.shape))
    b.store(ref, b.constant(value))
    out = np.zeros_like(value)
    interpret(parse(to_text(b.finish("f", []))), [out])
    assert out.tobytes() == value.tobytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = f64.add(x, z)", "line 2: z is not defined"),
        ("y = f65.add(x, x)", "line 2: expected a type"),
        ("y = f64.add(x, x", "line 2"),
        ("import os", "line 2: expected an op"),
        ("y = i64.index(expr=print(1))", "neither a literal nor an index"),
        ("y = i64.index(expr='a' * 3)", "is not an integer"),
        ("y = i64.call(routine='sort')", "pass it in `externals`"),
        ("y = u8.constant(256)", "line 2"),
        ("y = f64[3].constant(1.0)", "line 2"),
    ],
)
def test_bad_text_is_refused_with_its_line(line, message):
    with pytest.raises(ParseError, match=re.escape(message)):
        parse(f"def f(x: f64):\n    {line}\n")


def test_the_graph_has_a_node_for_each_op_and_a_cluster_for_each_region():
    module = parse(EVERYTHING)
    dot = to_dot(module)
    assert dot.count("subgraph cluster_") == 5
    assert dot.count("[label=") == len(list(module.body.walk())) + 5 + 5  # Parameters and returns.


def test_the_graph_escapes_user_text():
    bare = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", to_dot(sample()))
    assert not set(bare) & set("\"'<&\\\N{SNOWMAN}")
    assert bare.count("{") == bare.count("}") == 2
