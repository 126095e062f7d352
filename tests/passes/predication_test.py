import numpy as np
import pytest

from numfuse.passes.predication import predicate_masks
from tests.passes.checking import assert_body, run, through_passes

X = np.array([[4.0, -1.0, 0.0], [np.inf, 9.0, 1e308], [0.25, np.nan, -np.inf]])
ARGUMENTS = {
    "x": X,
    "y": np.arange(9.0).reshape(3, 3),
    "i": np.array([[2, 0, 0], [99, -1, -99], [1, 0, 7]]),
    "m": np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0]], bool),
    "none": np.zeros((3, 3), bool),
    "rows": np.array([True, False, True]),
    "order": np.array([2, 0, -2]),
    "zero": 0.0,
}


def test_one_selection_guards_a_whole_chain():
    text = """
        def f(a: ref(f64[3, 3]), b: ref(bool[3, 3])):
            x = f64[3, 3].load(a)
            m = bool[3, 3].load(b)
            ones = i64[3, 3].convert(m)
            total = i64.reduce(ones, axes=(0, 1), combiner='add')
            n = i64.assume(total, bounds=(0, 9))
            packed = f64[n].compress(x, m, axis=0)
            root = f64[n].sqrt(packed)
            cube = f64[n].multiply(root, packed)
            y = f64[3, 3].expand(cube, m, x, axis=0)
            store(a, y)
        """
    assert_body(
        run(predicate_masks, text, (X, ARGUMENTS["m"]), (X, ARGUMENTS["none"])),
        """
        v2 = f64[3, 3].load(v0)
        v3 = bool[3, 3].load(v1)
        v4 = f64.constant(1.0)
        v5 = f64[3, 3].select(v3, v2, v4)
        v6 = f64[3, 3].sqrt(v5)
        v7 = f64[3, 3].multiply(v6, v5)
        v8 = f64[3, 3].select(v3, v7, v2)
        store(v0, v8)
        return
        """,
    )


@pytest.mark.parametrize(
    "source",
    [
        "x[m] = np.log(x[m]) * y[m] + 1",
        "x[m] = 1 / (x[m] - 1)",
        "x[m] = np.log(np.log(x[m] + 1))",
        "x[~m] = x[~m] * 10",
        "x[m] /= zero",
        "x[none] /= zero",
        "x[none] = x[none] / 0.0",
        "i[m] = x[m].astype(int)",
        "i[m] = 7 // i[m] + i[m] % y[m].astype(int)",
        "i[m] = 2 ** (i[m] + 1)",
        "y[m] = x[0][i[m]]",
        "y[~m] = x[0][i[~m]]",
        "y[none] = x[0][i[none]]",
        "y[:, rows] = x[:, rows][order]",
        "y[rows] = x[rows][:, order] + y[1]",
        "y[rows, 0] = x[rows, 2]",
        "y[rows] = y[rows] / y[rows].sum(axis=1, keepdims=True)",
        "y[m] -= y[m].mean()",
        "m[m] = x[m] > 1",
        "return x[m].sum(), x[m].max(), np.sqrt(x[m]).min(), (x[m] > 5).any()",
        "return y[rows].mean(axis=0), y[:, rows].var(axis=1), y[rows].min()",
        "return x[none].max()",
        "return x[none].sum(), x[none].mean()",
        "return y[m] @ x[m]",
    ],
)
def test_no_array_is_packed(source):
    assert through_passes(source, **ARGUMENTS).body.opcodes.isdisjoint({"compress", "expand"})


@pytest.mark.parametrize(
    "source",
    [
        "p = x[m] * 2; return p, p.sum()",
        "x[m] = x[m][::-1]",
        "x[m] = np.arange(m.sum()) + x[m]",
        "x[m] = np.cumsum(x[m])",
        "x[m] = x[m.T]",
        "x[m] = np.arccosh(y[m] + 1)",
        "return (x[m][:, None] * x[m]).sum()",
        "return x[m].argmax()",
        "p = y[m]\nfor k in range(99):\n    y[0, 0] += (p * k).sum()",
        "with np.errstate(all='ignore'):\n    p = np.log(x[~m])\nx[~m] = p",
    ],
)
def test_packing_stays_where_it_is_needed_or_cheaper(source):
    assert "compress" in through_passes(source, **ARGUMENTS).body.opcodes
