"""Matrix products in blocks of rows, with the work around them, against NumPy."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import numfuse as nf
from numfuse import flags
from numfuse.backends.cpu import host
from numfuse.loops import row_blocks
from tests.support.compare import assert_same, function_from
from tests.support.tuning import thread_count, watching_steps

pytestmark = pytest.mark.filterwarnings("error")

ISAS = ["SSE4_2", "AVX2", "AVX512"]
LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2),
    "gaps": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "backwards": lambda x: np.ascontiguousarray(x[..., ::-1, :])[..., ::-1, :],
}


def exact(*shape, dtype="d"):
    """Small integers, whose sums and products are the same in any order."""
    parts = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    return (parts[0] + 1j * parts[1] if dtype in "FD" else parts[0]).astype(dtype)


def inexact(*shape, dtype="d"):
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if dtype in "FD" else parts[0]).astype(dtype)


def compiled(function):
    return nf.jit(function, strict=True)


def assert_agrees(function, *args, twin=None):
    twin = twin or compiled(function)
    assert assert_same(function, *args, rtol=1e-13, wrap=lambda _: twin) is None
    assert twin.stats().fallback_calls == 0


def product(a, b):
    return a @ b


@contextlib.contextmanager
def small_blocks():
    """Makes many blocks, on threads, of products of any size."""
    with (
        mock.patch.multiple(row_blocks, _MIN_ROWS=2, _MAX_ROWS=10),
        mock.patch.object(host, "PARALLEL_WORK", 40),
    ):
        yield


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", "fdFD")
def test_every_edge_of_a_register_tile(isa, dtype):
    twin, random = compiled(product), np.random.default_rng(0)
    shapes = [(m, random.choice([2, 9, 257]), n) for m in range(2, 16) for n in range(2, 70, 3)]
    with flags.override(xla_cpu_max_isa=isa):
        for m, k, n in [*shapes, (150, 600, 37), (301, 7, 1030)]:
            a, b = exact(m, k, dtype=dtype), exact(k, n, dtype=dtype)
            np.testing.assert_array_equal(twin(a, b), a @ b, err_msg=f"{m, k, n}")
    assert twin.stats().compiled_calls > len(shapes) // 2


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_layouts(dtype, left, right):
    a, b = exact(161, 263, dtype=dtype), exact(263, 43, dtype=dtype)
    assert_agrees(product, LAYOUTS[left](a), LAYOUTS[right](b))


# Over x[m, k], w[k, n], c[m, n], b[n], s[n, n] and the m positions p.
PROGRAMS = """
return np.maximum(x @ w + b, 0)
c[:] = 2 * x @ w + 3 * c
c @= s
c[:] = c @ s + c
c[1:] = c[:-1] @ s
c[::-1] = x @ w
c.T[:] = w.T @ x.T
np.matmul(x, w, out=c); return c.sum()
s[:] = s @ s
w -= 0.5 * (x.T @ c)
w -= 0.5 * (x.T @ (x @ w - c))
h = x @ w; return h.sum(axis=0), h.sum(axis=1), h.sum(), h
h = x @ w; return (h - h.sum(axis=1, keepdims=True)) @ s + h
h = x @ w; return h - h.sum(axis=0)
h = x @ w; g = h @ s; return (g * h) @ s - g + h
h = x @ w; return h[:, ::-1] @ s + h
h = x @ w; return (h + h[:, ::-1]) @ s
h = x @ w; return (h * h[:, :1].sum(axis=1, keepdims=True)) @ s
h = x @ w; return h[1:] - h[:-1]
h = x @ w; h[:1] = 0; h[:, :1] = 1; return h @ s
c[:] = 0; c[1:] = x[1:] @ w
h = x[p] @ w; return h + c[p]
h = c[p] * 2 + 1; return (h @ s + c[p]) @ s + h
h = x - 1; return h.T @ h, h @ h.T
return (x.T * c.sum(axis=1)) @ x
return (x @ w) @ (c.T @ x)
return np.where(x > 0, x, 0).astype(np.float32) @ w.astype(np.float32)
return (x + 1j) @ (w * 2j)
return np.stack([x, -x]) @ (w + 1), x @ np.stack([w, -w])
for t in range(3): c[:] = (c @ s + x @ w) % 5
for t in range(9): w[:] = x.T @ (c + t)
""".strip().splitlines()


def arguments(m, k, n):
    positions = np.random.default_rng(0).permutation(m)
    return exact(m, k), exact(k, n), exact(m, n), exact(n), exact(n, n), positions


@pytest.mark.parametrize("line", PROGRAMS)
def test_work_around_products(line):
    function = function_from("xwcbsp", [line])
    assert_agrees(function, *arguments(203, 37, 29))
    with small_blocks():
        twin = compiled(function)
        # The later shapes are run by code whose sizes are arguments.
        for shape in (23, 9, 11), (131, 12, 7), (2, 7, 2), (40, 3, 3), (0, 5, 5), (9, 0, 5):
            assert_agrees(function, *arguments(*shape), twin=twin)


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize(
    "left, right",
    [
        ((300, 3, 3), (300, 3, 3)),
        ((70, 8, 8), (70, 8, 8)),
        ((3, 64, 64), (3, 64, 64)),
        ((50, 7, 20), (20, 9)),
        ((5, 1, 17, 20), (3, 20, 9)),
        ((0, 17, 20), (20, 9)),
    ],
)
def test_batches(dtype, left, right):
    a, b = exact(*left, dtype=dtype), exact(*right, dtype=dtype)
    assert_agrees(lambda a, b: (a @ b, (a + 1) @ b * 2 + a[..., :1]), a, b)


def test_products_in_the_users_loop():
    def stepping(x, w, out):
        for i in range(len(x)):
            out[i] = (x[i] @ w) @ x[i].T
        for i in range(1, len(x)):
            out[i, :, :i] += out[i - 1, :, :i] @ w[:i, :i]

    assert_agrees(stepping, exact(9, 30, 12), exact(12, 12), exact(9, 30, 30))


def test_arguments_that_overlap():
    def update(c, a, b):
        c[:] = a @ b + 1

    x = exact(161, 160)
    for args in (x[1:], x[:-1], x[:-1].copy()), (x[1:], x[1:], x[1:]), (x[1:], x[1:] + 0, x[:-1]):
        assert_agrees(update, *args)


def attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def gradient(x, w, y):
    error = np.tanh(x @ w) - y
    return x.T @ error, error.sum(axis=0)


@pytest.mark.parametrize(
    "function, shapes, intermediate",
    [
        (attention, [(3, 500, 16), (3, 400, 16), (3, 400, 24)], "500, 400]"),
        (gradient, [(3000, 20), (20, 30), (3000, 30)], "3000, 30]"),
    ],
)
def test_intermediates_are_never_whole(function, shapes, intermediate):
    args = [inexact(*shape) / 2 for shape in shapes]
    with mock.patch.object(host, "_cores", lambda: 4):
        text = compiled(function).compiler_ir(*args, stage="loops")
    assert intermediate not in text.partition("\n")[2]
    assert assert_same(function, *args, rtol=1e-11) is None


@pytest.mark.parametrize(
    "function, shapes",
    [
        (product, [(301, 300), (300, 77)]),
        (product, [(9, 300), (300, 2001)]),
        (product, [(13, 40001), (40001, 11)]),
        (product, [(151, 801), (801, 703)]),
        (attention, [(2, 211, 16), (2, 97, 16), (2, 97, 24)]),
        (gradient, [(5003, 20), (20, 30), (5003, 30)]),
        (gradient, [(301, 64), (64, 99), (301, 99)]),
    ],
)
def test_bits_do_not_depend_on_the_thread_count(function, shapes):
    args, results = [inexact(*shape, dtype="f") for shape in shapes], set()
    for count in 1, 2, 7:
        with thread_count(count):
            result = compiled(function)(*args)
        results.add(b"".join(part.tobytes() for part in result))
    assert len(results) == 1
    np.testing.assert_allclose(result[0], function(*args)[0], atol=5e-3)


@pytest.mark.parametrize("isa", ISAS[:2])
@pytest.mark.parametrize("dtype", "fd")
def test_a_matrix_times_its_transpose_is_symmetric(isa, dtype):
    def squares(x, same):
        centred = x - x.mean(axis=0)
        return x @ x.T, x.T @ x, centred.T @ centred, x @ same.T

    with flags.override(xla_cpu_max_isa=isa):
        for shape in (5, 6), (3, 700), (61, 13), (1003, 21), (301, 67), (650, 900):
            x = inexact(*shape, dtype=dtype)
            for got, want in zip(compiled(squares)(x, x), squares(x, x), strict=True):
                np.testing.assert_array_equal(got, got.T)
                np.testing.assert_allclose(got, want, atol=1e-2)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("m, k, n", [(7, 9, 5), (151, 300, 19)])
def test_flags_come_from_true_elements_alone(isa, dtype, layout, m, k, n):
    twin = compiled(product)

    def run(special, other):
        a, b = np.ones((m, k), dtype), LAYOUTS[layout](np.ones((k, n), dtype))
        a[-1, -1], b[-1, -2] = special, other
        return twin(a, b)

    largest = np.finfo(dtype).max
    with flags.override(xla_cpu_max_isa=isa):
        assert (run(np.inf, np.inf)[-1] == np.inf).all()
        assert np.isfinite(run(0.9 * largest, 1)).all()
        assert np.isnan(run(np.nan, 1)[-1]).all()
        with pytest.warns(RuntimeWarning, match="invalid"):
            assert np.isnan(run(np.inf, 0)).sum() == 1
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert np.isinf(run(largest, 2)).sum() == 1
    assert twin.stats().fallback_calls == 0


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("side", [4, 5, 6])
def test_small_products_in_a_loop(dtype, side):
    def scattering(g, h, d, out):
        for a in range(1, len(g)):
            out[a] += (g[a] @ h[a]) @ (out[a - 1] * d[a])

    g, h, out = exact(3, 5, side, side, dtype=dtype) / 4
    with watching_steps() as steps:
        assert assert_same(scattering, g, h, exact(5, dtype=dtype), out, rtol=1e-5) is None
    assert "jam_small_products" in steps
