import numpy as np
import pytest

from tests.ops.samples import COMMON_DTYPES, numbers, special_values
from tests.support.compare import assert_each, assert_expressions


def test_selecting(layout):
    assert_expressions(
        """
        np.where(a > 0, a, 0), np.where(a, x, n), np.where(a[0] > 0, 1, -1.0), np.where(x > 0, 1, 2)
        np.where(a > 0), np.nonzero(n[0]), np.argwhere(a > 0), np.flatnonzero(a), a.nonzero()
        np.select([a > 1, a < 0], [a, n], x), np.select([a > 0], [1]), np.choose(n % 2, [a, 5])
        np.take(a, [0, -1, 5]), a.take(i, 1), np.take(a, 2), np.take(a, i * 9, 0, mode="wrap")
        np.take(a, [[-5, 99]], mode="clip"), np.compress([1, 0, 1], a, 1), np.extract(a > 0, n)
        np.take_along_axis(a, a.argmax(1, keepdims=True), 1), np.take_along_axis(a, i, None)
        np.clip(a, -1, x), a.clip(0), a.clip(max=n)
        np.clip(n, -300, 2), np.clip(a, n, 1), np.clip(x, 0, 1)
        a.round(), np.round(a / 3, 2), np.around(a * 77, -1)
        n.round(), (n * 13).round(-1), np.fix(a)
        """,
        a=layout(numbers((3, 4))),
        n=layout(numbers((3, 4), np.int8, seed=1)),
        i=np.array([2, -1, 0]),
        x=1.5,
    )


def test_functions_as_arguments():
    assert_expressions(
        """
        np.piecewise(a, [a < 0, a > 1], [lambda v: -v * x, np.sqrt, 7])
        np.piecewise(a, [a > 99], [lambda v: v.max()])
        np.fromfunction(lambda i, j: i * x + j, a.shape), np.fromfunction(np.add, (2, 2), dtype=int)
        """,
        a=numbers((3, 4)),
        x=1.5,
    )


def test_putting():
    assert_expressions(
        """
        b = a.copy("F"); np.put(b, [0, 7, -1], [8, 9]); b.put(20, x, mode="clip"); b
        b = a.copy(); np.putmask(b, a > 0, [7, 8, 9]); b
        b = a.copy(); np.place(b, a > 0, [7, 8, 9]); b
        b = a.copy(); np.copyto(b, a[0], where=a > 0); np.copyto(b[0], x); b
        b = a.copy(); b[1].fill(x); np.fill_diagonal(b, [8, 9]); np.fill_diagonal(b.T[1:], 0); b
        b = a.copy(); np.put_along_axis(b, a.argmin(1, keepdims=True), x, 1); b
        b = a.copy(); np.clip(b, 0, 1, out=b) is b, b
        """,
        a=numbers((3, 4)),
        x=1.5,
    )


@pytest.mark.parametrize("dtype", "efd")
def test_special_values(dtype):
    v = special_values(np.dtype(dtype))
    assert_expressions(
        """
        np.clip(v, 0, 1), np.clip(v, -1, -0.0), np.clip(v, np.nan, 1), np.clip(v, 2, 1)
        np.nan_to_num(v), np.nan_to_num(v, nan=-1, posinf=9), np.nan_to_num(v[8]), np.round(v)
        np.isposinf(v), np.isneginf(v), np.isreal(v)
        np.iscomplex(v), np.isclose(v, v, equal_nan=True)
        np.isclose(v[:11, None], v[:11]), np.isclose(v, 0.1)
        np.allclose(v, v), np.allclose(v[:5], v[:5])
        np.array_equal(v, v), np.array_equal(v, v, True), np.array_equal(v[:2], v[:3])
        np.array_equal(v[v > 0], v[v >= 0]), np.array_equal(v[:2], [0, 0])
        np.array_equiv(v[:2], 0), np.array_equiv(v[:2], v[:3])
        """,
        v=v,
    )


def test_complex_and_rounded_functions():
    assert_expressions(
        """
        np.angle(z), np.angle(z, deg=True), np.angle(a), np.sinc(a), np.sinc(0), np.round(z / 3, 1)
        np.isreal(z), np.iscomplex(z), np.nan_to_num(z), np.isclose(z, z + 1e-9), np.vdot(z, z + a)
        """,
        rtol=1e-14,
        z=numbers(5, complex),
        a=numbers(5),
    )


@pytest.mark.parametrize("dtype", COMMON_DTYPES, ids=str)
def test_products(dtype):
    assert_expressions(
        """
        m @ m.T, m @ v, v @ m.T, v @ v, t @ m.T, m @ t.mT, t @ v, v @ t.mT, t[:, None] @ t.mT
        np.dot(m, v), m.dot(m.T), np.dot(t, t.mT), np.dot(m, t.mT), np.dot(v, t.mT), np.dot(m, 2)
        np.inner(v, v), np.inner(t, m), np.vdot(m, m)
        np.vecdot(t, v), np.outer(v, m), np.dot(v, [1, 2, 3, 4])
        m[:, :0] @ m.T[:0], np.matmul(m, v, out=np.zeros(3, complex)), np.multiply.outer(m, v)
        b = m.copy(); b @= t[0, :1].T * v; b
        """,
        # The sign of a zero sum depends on its order.
        rtol=1e-15,
        t=numbers((2, 3, 4), dtype),
        m=numbers((3, 4), dtype, seed=1),
        v=numbers(4, dtype, seed=2),
    )


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="these came with NumPy 2.2")
def test_recent_functions():
    assert_expressions(
        """
        np.matvec(z, z[0]), np.vecmat(z[:, 0], z), np.unstack(z, axis=1)
        np.cumulative_sum(z[0]), np.cumulative_prod(z, axis=1, include_initial=True)
        """,
        rtol=1e-15,
        z=numbers((2, 3), complex),
    )


def test_queries_and_python_numbers():
    assert_expressions(
        """
        a.dtype == np.float32, np.result_type(a, 1.0) == a.dtype
        np.finfo(a.dtype).eps, np.iinfo("i1").max
        np.issubdtype(a.dtype, np.floating)
        np.can_cast(a.dtype, float), np.iscomplexobj(a), np.isrealobj(x)
        np.isscalar(x), np.isscalar(a), np.isscalar(a[0, 0]), a.dtype.itemsize
        a[0, 0].item(), a.item(3), a.item(1, 1)
        a[:1, :1].item(), (a > 0)[0, 0].item(), a.astype(int).tolist()
        round(a[0, 1]), round(a[0, 1] / 3, 2)
        a[0, 0].astype(int), a[0, 0].real, a[0, 0].T, a[0, 0].copy()
        """,
        a=numbers((2, 3), np.float32),
        x=1.5,
    )


def test_errors():
    assert_each(
        """
        a @ a
        a @ 2
        np.dot(a[0], a[:, 0])
        np.where(a > 0, a)
        np.where(a > 0, a.T, 0)
        np.take(a, 12)
        np.put(a, [0, 12], 5)
        np.choose([0, 2], [1, 2])
        np.select([a], [a])
        np.copyto(a.astype(int), a)
        np.fill_diagonal(a[0], 1)
        np.clip(a, 0)
        a.item()
        """,
        raises=True,
        a=numbers((3, 4)),
    )
