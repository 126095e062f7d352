import numpy as np
import pytest

from tests.ops.samples import COMMON_DTYPES, numbers
from tests.support.compare import assert_each, assert_expressions, assert_same

EXACT = ("sum", "max", "min", "any", "all", "argmax", "argmin", "cumsum", "count_nonzero")


@pytest.mark.parametrize("dtype", COMMON_DTYPES, ids=str)
def test_result_dtypes(dtype):
    names = [name for name in EXACT if not (dtype.kind == "c" and name.startswith("arg"))]
    a = numbers((3, 5), dtype)
    assert_expressions([f"np.{f}(a), np.{f}(a, axis=0)" for f in (*names, "prod", "cumprod")], a=a)
    rtol = 4 * np.finfo(np.mean(a).dtype).eps
    assert_expressions([f"a.{f}(), a.{f}(1)" for f in ("mean", "var", "std")], rtol, a=a)


def test_axes_and_memory_order(layout):
    lines = [f"np.{f}(a, axis={axis})" for f in (*EXACT, "prod", "mean") for axis in (None, 1, -1)]
    lines += [f"a.{f}(axis=(0, 2), keepdims=True)" for f in ("sum", "min", "mean", "prod")]
    lines += ["a.argmax(1, keepdims=True)", "a.argmin(keepdims=True)", "a.sum(())", "a.cumsum(0)"]
    lines += ["np.add.reduceat(a, [0, 2, 1], 1)", "np.ptp(a, 0)", "np.subtract.reduce(a, 2)"]
    assert_expressions(lines, a=layout(numbers((2, 3, 4))))


def test_options():
    assert_expressions(
        """
        a.sum(dtype=np.float32), n.sum(dtype=np.int8)
        n.mean(dtype=np.float32), n.cumsum(dtype=float)
        a.sum(0, where=a > 0), a.sum(initial=x)
        a.max(1, initial=0, where=a < 1), a.prod(where=a > 0)
        a.mean(where=a > 0), a.any(where=a > 9), a.all(0, where=a[0] > 0), a.min(initial=x)
        out = np.zeros(4); a.sum(0, out=out) is out, out
        out = np.zeros(3, np.float32); n.mean(1, out=out), a.cumsum(1, out=np.zeros((3, 4)))
        a.var(ddof=1), a.std(0, ddof=1, keepdims=True), np.var(n, 1), a.var(where=a > 0)
        np.average(a), np.average(a, 1, [1, 2, 3, 4]), np.average(n, weights=abs(a), returned=True)
        np.sum([x, 2]), np.max((a[0], a[1]), axis=0), np.sum(x), a[0, 0].sum(0), np.mean(2)
        np.logical_xor.reduce(n), np.bitwise_or.reduce(n, 1)
        np.hypot.reduce(a, None), np.fmax.reduce(a)
        np.logaddexp.reduce(a, 1), np.gcd.reduce(n)
        np.maximum.accumulate(a, 1), np.subtract.accumulate(n)
        np.maximum.reduceat(a[0], [0, 3, 3, 1])
        np.multiply.reduceat(a, [0, 2]), np.add.reduceat(n, [], 1)
        np.hypot.reduceat(-abs(a[0]), [0, 1, 3])
        np.trace(a), a.trace(1), np.trace(n, dtype=float), np.count_nonzero(a, keepdims=True)
        """,
        rtol=1e-14,
        a=numbers((3, 4)),
        n=numbers((3, 4), np.int16),
        x=1.5,
    )


def test_products_and_scans_keep_numpys_order():
    a = np.random.default_rng(0).uniform(0.5, 2, (7, 40))
    assert_expressions("a.prod(), a.prod(0), a.T.prod(), a.cumsum(), a.cumprod(1)", a=a)


def test_nan_and_empty_arrays():
    a = numbers((3, 67))
    a[0, 0] = a[1, 20] = a[1, 41] = np.nan
    assert_expressions(
        """
        a.max(1), a.min(), a.argmax(1), a.argmin(0), a.sum(1), a.any(), np.maximum.accumulate(a[1])
        e.sum(), e.sum(0), e.prod(0), e.max(1), e.all()
        e.cumsum(0), e.cumsum(), e.argmax(1), e.mean(1)
        """,
        a=a,
        e=np.zeros((0, 3)),
    )
    assert_each("e.mean()\ne.var(0)\na[2].var(ddof=67)\na[a > 9].mean()", a=a, e=np.zeros((0, 3)))


def test_at_applies_repeated_indices_in_turn():
    assert_expressions(
        """
        b = a.copy(); np.add.at(b, i, 1); np.subtract.at(b, (i, i), a[0]); b
        b = a.copy(); np.maximum.at(b, (slice(None), i), a); np.multiply.at(b, a > 0, 2); b
        b = a.astype(np.float32); np.add.at(b, i, 0.1); np.negative.at(b, (i, 1)); b
        b = i.astype(np.uint8); np.add.at(b, i, 200); np.add.at(b, i, 1.5); np.add.at(b, 1, 2); b
        b = a.copy(); np.divide.at(b, (i[:, None], i), 3); b
        """,
        a=numbers((3, 4)),
        i=np.array([2, 0, 2, -1]),
    )


def test_errors():
    assert_each(
        """
        a.sum(2)
        a.sum((0, 0))
        a[:0].max()
        a[a > 9].min()
        a[a > 9].argmax()
        a.max(where=a > 0)
        a.sum(0, out=np.zeros(3))
        np.subtract.reduce(a, None)
        np.bitwise_or.reduce(a)
        np.sin.reduce(a)
        np.add.reduceat(a, [0, 3])
        np.add.at(a, [0, 3], 1)
        np.average(a, weights=a * 0)
        np.average(a, weights=[1, 2])
        """,
        raises=True,
        a=numbers((3, 4)),
    )


def test_a_statistic_keeps_its_total_in_the_output():
    lines = """
        np.mean(u, out=np.zeros((), np.uint8))
        np.mean(u / 4, out=np.zeros((), int))
        np.var(u // 8, out=np.zeros((), np.uint8))
        np.mean(u.astype(np.float16), out=np.zeros((), np.float32))
    """
    assert_expressions(lines, u=np.array([250, 3, 7], np.uint8))


def test_outputs_of_another_dtype():
    x = np.array([0.15, 1e-3, 123456.789])
    assert_each("np.round(x, 4, out=np.zeros(3, np.float32))", x=x)
    lines = """
        np.argmax(x, out=np.zeros(()))
        np.round(x, 1, out=np.zeros(3, int))
        np.round(x, out=np.zeros((2, 3)))
    """
    assert_each(lines, raises=True, x=x)
    assert_same(lambda k: np.take(k, [0], out=np.zeros(1)), np.arange(3))  # Older NumPy raises.
