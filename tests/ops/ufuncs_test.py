import numpy as np
import pytest

from numfuse.ops.elementwise import ROWS
from tests.ops.samples import DTYPES, numbers, special_values
from tests.support.compare import assert_each, assert_expressions, assert_same, function_from

OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "<", ">=", "==")


def numpy_accepts(expression, **names):
    try:
        with np.errstate(all="ignore"):
            eval(expression, {"np": np, **names})
    except (TypeError, ValueError, OverflowError):
        return False
    return True


@pytest.mark.parametrize("ufunc", ROWS, ids=lambda ufunc: ufunc.__name__)
def test_each_row_on_special_values(ufunc):
    """Every dtype that the row has code for, on all pairs of special values."""
    dtypes = [dtype for dtype in DTYPES if dtype.kind in "".join(ROWS[ufunc])]
    for kinds in ("biu", "f", "c"):
        values = {f"v{k}": special_values(t) for k, t in enumerate(dtypes) if t.kind in kinds}
        second = "{0}[{0} >= 0]" if ufunc is np.power and kinds == "biu" else "{0}"
        operands = "{0}" if ufunc.nin == 1 else f"{{0}}[:, None], {second}"
        lines = [f"np.{ufunc.__name__}({operands.format(name)})" for name in values]
        rounds = (ufunc is np.power and kinds == "f") or (
            kinds == "c" and ufunc in (np.multiply, np.square)
        )
        if values:
            assert_expressions(lines, rtol=1e-6 if rounds else 0, **values)


def test_ufuncs_without_a_row():
    names = [name for name, f in vars(np).items() if isinstance(f, np.ufunc) and name == f.__name__]
    others = [f for name in names if (f := getattr(np, name)) not in ROWS and not f.signature]
    arguments = {"x": abs(numbers(9)) / 4 + 0.125, "n": abs(numbers(9, np.int32)) + 1}
    lines = [f"np.{f.__name__}({', '.join(v * f.nin)})" for f in others for v in arguments]
    lines = [line for line in [*lines, "np.ldexp(x, n)"] if numpy_accepts(line, **arguments)]
    assert_expressions(lines, rtol=1e-14, **arguments)


def test_scipy_ufuncs():
    special = pytest.importorskip("scipy.special")
    lines = ["return erf(x), gammaln(x + 3), jv(1, x)"]
    fn = function_from(["x"], lines, erf=special.erf, gammaln=special.gammaln, jv=special.jv)
    assert_same(fn, numbers(9), rtol=1e-14)


@pytest.mark.parametrize("dtype", "?BlfD")
def test_promotion(dtype):
    arguments = {"a": numbers(4, dtype) + np.ones(4, dtype), "k": 3, "x": 1.5, "s": np.int16(2)}
    arguments["f"] = np.ones(4, np.float32)
    others = ("2", "True", "0.5", "2j", "k", "x", "s", "f", "[1, 2, 3, 4]")
    lines = [f"a {op} {other}" for op in OPERATORS for other in others]
    lines += [f"{other} {op} a[1]" for op in ("-", "/", "!=") for other in others[:-1]]
    assert_expressions([x for x in lines if numpy_accepts(x, **arguments)], 1e-6, **arguments)


def test_python_ints_compare_exactly():
    numbers = ("-1", "300", "k", "-k", "2**63", "2**70", "-2**70")
    lines = [f"u < {n}, {n} == u, w >= {n}, i != {n}, u[0] > {n}" for n in numbers]
    u, w, i = (special_values(np.dtype(code)) for code in "BLl")
    assert_expressions([*lines, "w[:, None] < i", "np.less(k, 2)"], u=u, w=w, i=i, k=1000)


def test_powers_take_numpys_shortcuts():
    assert_each(
        """
        v ** 2, v ** 1, v ** 0, v ** 2.0, (v > 0) ** 2, v.astype(np.float16) ** 2
        v ** 0.5, np.power(v, 0.5)
        v ** -1, v ** -1.0
        v[[0, 1, 2, 8, 9]] ** half
        v[9] ** 0.5, v[1] ** 0.5, v[9] ** half, v[1] ** half, v[6] ** 2
        """,
        v=special_values(np.dtype(float)),
        half=0.5,
    )


def test_memory_order_of_results(layout):
    assert_expressions(
        """
        -a, a + 1, a * a, a + c, a + a[0], a[:, :1] * a[0], a.T > 0, a[0, 0] + a[..., :1]
        np.add(a, 1, order="C"), np.add(a, 1, order="F"), np.add(a, a, order="A"), divmod(a, 2)
        """,
        a=layout(numbers((2, 3, 4))),
        c=numbers((2, 3, 4)),
    )


def test_out_where_and_dtype():
    assert_each(
        """
        np.add(a, 1, out=out) is out
        np.multiply(a[0], 4, out, where=a > 0)
        np.add(a, a, dtype=np.float32), np.add(a, 0.5, dtype=int, casting="unsafe")
        np.divide(1, a, out=out, where=a != 0)
        np.log(a, out=np.zeros_like(a), where=a == 1), np.sqrt(a, out=out, where=a > 0)
        np.arctanh(a, out=out, where=a == 0)
        np.floor_divide(7, n, out=n, where=n != 0), np.power(2, n, out=n, where=n >= 0)
        np.modf(a, out=(out, None)), np.divmod(n, 3, n)
        out += a; out *= 2; out **= 2; n <<= 1; n //= 3; n ^= 5; 0
        z = np.array(2.0); z += 1; z, z + 1, np.add(z, 1, out=z), -z
        """,
        a=numbers((3, 4)).round(),
        n=numbers((3, 4), int) // 3,
        out=np.ones((3, 4), np.float32),
    )


def test_warnings():
    assert_each(
        """
        n // 0
        n % n
        n[:1] // -1
        n[:1] % -1, n[:1] - 1, -n, abs(n), n[1:] // 2, n[:0] // 0, 1 / x[:0]
        n[0] - 1
        n[0] * n[0]
        -n[0]
        abs(n[0])
        n[2] + n[2], n[0] ** 2, n[0] + n.astype(np.uint8)[0], n[0] > 0
        -n.astype(np.uint8)[2]
        x.astype(np.float32)
        x.astype(int)[1:]
        n.astype(np.float32) * 1e300
        x[0] / x[1]
        np.sqrt(-1.0) + x
        np.maximum(x * np.nan, 0) < 1
        """,
        n=np.array([-128, 0, 5], np.int8),
        x=np.array([1e300, 0.0]),
    )


def test_errors():
    assert_each(
        """
        a + a.T
        a[a > 0] + a[a >= -9]
        n + 300
        n + k
        n ** -1
        2 ** n
        n += 1.5; 0
        a[0] += a; 0
        a & 1
        -(a > 0)
        (a > 0) - (a > 0)
        np.add(a, 1, out=a[0, 0])
        np.add(a, 1, out=a[:1])
        np.add(a)
        """,
        raises=True,
        a=numbers((3, 4)),
        n=numbers(4, np.int8),
        k=1000,
    )
