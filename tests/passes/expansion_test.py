import numpy as np
import pytest

from numfuse.hlo.printer import dtype_name
from numfuse.passes.expansion import expand_arg_reduce, expand_matmul
from tests.passes.checking import assert_body, run

ROWS = [[1, 3, 3, 0], [0, 0, 0, 0], [2, 0, 1, 0]]
SPECIAL = [[1, np.nan, 9, np.nan], [-np.inf] * 4, [-0.0, 0.0, np.inf, np.inf]]


@pytest.mark.parametrize("combiner", ["maximum", "minimum"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "x",
    [*(np.array(ROWS, dtype) for dtype in "?Bl"), np.array(SPECIAL, "f")],
    ids=lambda x: x.dtype.name,
)
def test_arg_reduce_finds_the_first_extremum_or_nan(combiner, axis, x):
    name, n = dtype_name(x.dtype), x.shape[1 - axis]
    text = f"""
        def f(a: ref({name}[3, 4]), out: ref(i64[{n}])):
            x = {name}[3, 4].load(a)
            y = i64[{n}].arg_reduce(x, axis={axis}, combiner='{combiner}')
            store(out, y)
        """
    assert "arg_reduce" not in run(expand_arg_reduce, text, (x, np.zeros(n, int))).body.opcodes


def product(m, k, n, dtype="float64"):
    name = dtype_name(np.dtype(dtype))
    shapes = [(2, m, k), (2, k, n), (2, m, n)]
    a, b, c = (f"{name}{list(shape)}" for shape in shapes)
    text = f"""
        def f(a: ref({a}), b: ref({b}), c: ref({c})):
            x = {a}.load(a)
            y = {b}.load(b)
            z = {c}.matmul(x, y)
            store(c, z)
        """
    rng = np.random.default_rng(0)
    arrays = [rng.integers(1, 99, shape).astype(dtype) for shape in shapes]
    return run(expand_matmul, text, arrays)


def test_a_small_product_is_a_sum_of_products():
    assert_body(
        product(5, 6, 7),
        """
        v3 = f64[2, 5, 6].load(v0)
        v4 = f64[2, 6, 7].load(v1)
        v5 = f64[2, 5, 6, 7].reindex(v3, map=(d0, d1, d2))
        v6 = f64[2, 5, 6, 7].reindex(v4, map=(d0, d2, d3))
        v7 = f64[2, 5, 6, 7].multiply(v5, v6)
        v8 = f64[2, 5, 7].reduce(v7, axes=(2,), combiner='add', pairwise=False)
        store(v2, v8)
        return
        """,
    )


@pytest.mark.parametrize(
    "case", [(300, 200, 1), (1, 200, 300), (200, 1, 300), (3, 0, 2), (70, 70, 70, "int8")], ids=str
)
def test_thin_and_integer_products_are_expanded(case):
    assert "matmul" not in product(*case).body.opcodes


def test_a_large_product_stays():
    assert "matmul" in product(130, 130, 130).body.opcodes


def test_the_product_of_two_vectors_is_summed_pairwise():
    (total,) = (op for op in product(1, 500, 1).body.ops if op.opcode == "reduce")
    assert total.attrs.get("pairwise", True)
