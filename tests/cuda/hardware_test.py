"""What only a real GPU can show. On one, the other files here use it too."""

import numpy as np
import pytest

import numfuse as nf
from benchmarks.checking import mismatch
from benchmarks.programs import all_programs
from tests.cuda.checking import assert_expressions, noise, on_gpu, whole

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda")]


def blend(x, y):
    y += x
    return (x * y).T, x.sum()


@pytest.mark.parametrize("program", all_programs(), ids=lambda program: program.name)
def test_programs(program):
    jitted = nf.jit(program.function, device="cuda")
    got, want = (f(*program.arguments("small")) for f in (jitted, program.function))
    assert not mismatch(got, want, program.rtol)


def test_large_grids():
    x = whole(3001, 4099, dtype=np.float32)
    assert_expressions("x * 2\nx.T.copy()\nx.sum(axis=0)\nx.max(axis=1)\nx[x > 3]\nx.argmax()", x=x)


def test_more_than_2_to_the_32_elements():
    def function(n):
        x = (np.arange(n) % 251).astype(np.uint8)
        x[:] = x[::-1]
        return x.sum(), x[0]

    n = 251 * (2**32 // 251 + 1)
    assert on_gpu(function)(n) == (n * 125, 250)


def test_results_are_repeatable():
    jitted, x = on_gpu(lambda x: (x.sum(), x.sum(axis=0), x.T @ x)), noise(5000, 700, dtype="f4")
    assert len({b"".join(part.tobytes() for part in jitted(x)) for _ in range(5)}) == 1


def test_float32_is_not_rounded_to_tf32():
    x, w = np.full((2, 32, 32, 64), 1 + 2**-15, "f4"), np.ones((1, 1, 64, 64), "f4")
    assert_expressions("x.reshape(-1, 64) @ w[0, 0]\nnf.conv2d(x, w)", x=x, w=w)


def test_running_out_of_memory_leaves_the_process_usable():
    cupy = pytest.importorskip("cupy")
    free, total = cupy.cuda.Device().mem_info
    hog = cupy.cuda.Memory(free - 2**30)
    side = int((total / 3 / 4) ** 0.5)  # More than the quarter that the pool can give back.
    with pytest.raises(MemoryError, match="GPU"):
        on_gpu(lambda x: np.outer(x, x))(np.ones(side, np.float32))
    del hog
    assert on_gpu(lambda x: np.outer(x, x))(np.ones(99))[5, 5] == 1


def test_cupy_on_a_stream_of_its_own():
    cupy = pytest.importorskip("cupy")
    jitted = on_gpu(blend)
    jitted(cupy.ones((4096, 4096)), cupy.ones((4096, 4096)))
    with cupy.cuda.Stream(non_blocking=True):
        x, y = cupy.zeros((4096, 4096)), cupy.ones((4096, 4096))
        for _ in range(100):  # The stream is still busy with these at the call.
            x += 1
        product, total = jitted(x, y)
        assert type(product) is cupy.ndarray and total == 100 * 4096**2
        assert (product == 10100).all() and (y == 101).all()
        assert (on_gpu(lambda x: x + 0)(cupy.arange(99)[::-2]).get() == np.arange(99)[::-2]).all()


def test_pytorch_on_a_stream_of_its_own():
    torch = pytest.importorskip("torch")
    jitted = on_gpu(blend)
    jitted(*(torch.ones(4096, 4096, dtype=torch.float64, device="cuda") for _ in range(2)))
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = (torch.full((4096, 4096), k, dtype=torch.float64, device="cuda") for k in (0, 1))
        for _ in range(100):
            x += 1
        product, total = jitted(x, y)
        assert product.is_cuda and total == 100 * 4096**2
        assert (product == 10100).all() and (y == 101).all()
        assert on_gpu(lambda x: (x + 1)[::-1])(torch.arange(99, device="cuda"))[0] == 99


def test_jax():
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(12_000, dtype="float32").reshape(100, 120)
    result = on_gpu(lambda x: (x * 2).T)(x + 1)
    assert isinstance(result, jax.Array) and (result == 2 * (x.T + 1)).all()
    assert (on_gpu(lambda x: (x * 2)[0, 1:])(x) == 2 * x[0, 1:]).all()
    with pytest.raises(ValueError, match="read-only"):
        nf.jit(blend, device="cuda")(x, x + 1)
