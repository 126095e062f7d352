"""The matmul routines on batches and views, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numfuse import _native, flags
from tests.bindings.native_code import call_routine

pytestmark = pytest.mark.filterwarnings("error")

ROUTINES = {"e": "f16", "f": "f32", "d": "f64", "F": "c64", "D": "c128"}
ISAS = ["SSE4_2", "AVX2", "AVX512"]


@pytest.fixture(autouse=True, scope="module")
def restore_thread_count():
    original = _native.get_num_threads()
    yield
    _native.set_num_threads(original)


def matmul(lhs, rhs, out=None):
    if out is None:
        out = np.full(lhs.shape[:-1] + rhs.shape[-1:], np.nan, lhs.dtype)
    call_routine(f"xla_matmul_{ROUTINES[lhs.dtype.char]}", 0, lhs, rhs, out)
    return out


def filled(draw, shape, dtype):
    return (draw(shape) + 1j * draw(shape) if dtype in "FD" else draw(shape)).astype(dtype)


@st.composite
def views(draw, shape, dtype, may_repeat=True):
    """A view in any layout of small integers, whose sums are exact."""
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2] + [0] * may_repeat)) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    stored = [shape[axis] * abs(steps[axis]) if steps[axis] else 1 for axis in order]
    random = np.random.default_rng(draw(st.integers(0, 99)))
    array = filled(lambda shape: random.integers(-2, 3, shape), stored, dtype)
    view = array.transpose(np.argsort(order))[tuple(slice(None, None, s or 1) for s in steps)]
    return np.broadcast_to(view, shape) if may_repeat else view


@pytest.mark.parametrize("dtype", ROUTINES)
@given(data=st.data(), isa=st.sampled_from(ISAS), threads=st.integers(1, 4))
def test_any_layout(dtype, data, isa, threads):
    m, k, n = (data.draw(st.sampled_from([1, 0, 2, 5, 17, 50, 131])) for _ in range(3))
    batch = data.draw(st.sampled_from([(), (), (1,), (3,), (2, 2), (0,)]))
    lhs, rhs = data.draw(views((*batch, m, k), dtype)), data.draw(views((*batch, k, n), dtype))
    out = data.draw(views((*batch, m, n), dtype, may_repeat=False))
    _native.set_num_threads(threads)
    with flags.override(xla_cpu_max_isa=isa):
        matmul(lhs, rhs, out)
    np.testing.assert_array_equal(out, lhs.astype(complex) @ rhs.astype(complex))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize(
    "m, k, n",
    [
        (151, 203, 149),
        (1101, 29, 23),
        (3, 301, 1111),
        (4301, 37, 1),
        (1, 2100, 211),
        (211, 2100, 1),
    ],
)
def test_bits_do_not_depend_on_the_thread_count(isa, dtype, m, k, n):
    draw = np.random.default_rng(0).standard_normal
    lhs, rhs = filled(draw, (m, k), dtype), filled(draw, (k, n), dtype)
    results = set()
    with flags.override(xla_cpu_max_isa=isa):
        for threads in 1, 2, 3, 7:
            _native.set_num_threads(threads)
            out = matmul(lhs, rhs)
            results.add(out.tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(
        out, np.einsum("ik,kj", lhs, rhs), rtol=0, atol=4 * k * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("shape", [(9, 7), (45, 900), (2, 203, 131), (1101, 5)])
def test_a_matrix_times_its_transpose_is_exactly_symmetric(dtype, shape):
    x = np.random.default_rng(0).random(shape, dtype)
    results = set()
    for threads in 1, 2, 5:
        _native.set_num_threads(threads)
        out = matmul(x, x.mT)
        results.add(out.tobytes())
    assert len(results) == 1
    np.testing.assert_array_equal(out, out.mT)
    np.testing.assert_allclose(out, np.einsum("...ik,...jk", x, x), rtol=64 * np.finfo(dtype).eps)


def test_halves_are_summed_as_floats():
    ones = np.ones((1, 5000), "e")
    assert matmul(ones, ones.T) == 5000


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", "efd")
@pytest.mark.parametrize("m, n", [(1, 1), (13, 1), (1, 13), (13, 7), (3, 51)])
def test_flags(isa, dtype, m, n):
    def product(a, b):
        return matmul(np.full((m, 19), a, dtype), np.full((19, n), b, dtype))

    with flags.override(xla_cpu_max_isa=isa):
        assert (product(np.inf, 1) == np.inf).all() and (product(1, np.inf) == np.inf).all()
        assert np.isnan(product(np.nan, 1)).all()
        with pytest.warns(RuntimeWarning, match="invalid"):
            product(np.inf, 0)
        with pytest.warns(RuntimeWarning, match="overflow"):
            product(np.finfo(dtype).max, 1)
