"""cuBLAS, cuFFT, cuDNN and custom ops."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import numfuse as nf
from numfuse.loops import ir
from tests.cuda import machine
from tests.cuda.checking import assert_expressions, assert_same, noise, on_gpu, statements, whole
from tests.custom_ops.building import build

pytestmark = pytest.mark.usefixtures("cuda")


def routines():
    return [call.routine.symbol.removeprefix("xla_cuda_") for call in statements(ir.Call)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_matrix_products(dtype):
    a, b = whole(2, 3, 9, 11, dtype=dtype), whole(11, 13, dtype=dtype, seed=1)
    assert_expressions(
        """
        a[0, 0] @ b + 1
        b.T @ a[1, 2].T
        a[0, 1, 1:, :8] @ b[3:, 2:]
        a[0, 0, ::-1] @ b[:, ::2]
        a @ b
        a[0, 0, :, :5].real @ np.array([[1.0, 2, 3, 4, 5, 6]] * 5)
        a[:, ::2] @ a[:, :1].transpose(0, 1, 3, 2)
        (a[0] * 2) @ np.broadcast_to(b[0], (11, 13))
        """,
        a=a + 1j * a[::-1] + 30 + 30j if dtype[0] == "c" else a + 30,
        b=b + 30,
    )
    assert len(routines()) == 8 and all(name.startswith("matmul_") for name in routines())


def test_products_of_sizes_that_vary():
    def function(a, b, out, k):
        out[1:] = a[:, :k] @ b[:k]

    jitted = nf.jit(function, strict=True, device="cuda")
    for k in (9, 8, 0, 1, 7):
        a, b, got, want = whole(20, 9), whole(9, 30), np.ones((21, 30)), np.ones((21, 30))
        jitted(a, b, got, k)
        function(a, b, want, k)
        np.testing.assert_array_equal(got, want)
    assert routines() == ["matmul_f64"]


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_fourier_transforms(dtype, rtol):
    assert_expressions(
        """
        np.fft.fft(x, norm="ortho")
        np.fft.ifft(z, n=20, axis=0)
        np.fft.rfft(x, n=9)
        np.fft.rfft2(x, norm="forward")
        np.fft.irfft(z)
        np.fft.irfft(z, n=7, axis=0)
        np.fft.irfft(z, n=1)
        """,
        rtol=rtol,
        x=noise(6, 12, dtype=dtype),
        z=noise(6, 12, dtype=dtype) + 1j * noise(6, 12, dtype=dtype, seed=1),
    )
    assert {name[:-4] for name in routines()} == {"fft", "ifft", "rfft", "irfft"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_convolutions(dtype):
    assert_expressions(
        """
        nf.conv2d(x, w) + 0.5
        nf.conv2d(x[:, ::-1], w, strides=(2, 3), padding="SAME") + 0.5
        nf.conv2d(x, w, padding=((2, -1), (0, 3)), dilation=(2, 1), input_dilation=(1, 2)) + 0.5
        nf.conv2d(x[..., :0], w[:, :, :0])
        nf.conv2d(x[:, :2], w)
        """,
        x=whole(2, 9, 8, 3, dtype=dtype),
        w=whole(3, 2, 3, 4, dtype=dtype, seed=1),
    )
    assert routines() == [f"conv2d_f{8 * np.dtype(dtype).itemsize}"] * 5


def test_routines_without_gpu_code_run_on_the_host():
    def function(a, rng):
        a = a * a + rng.random(a.shape)
        return np.linalg.solve(a + 99 * np.eye(12), np.sort(a)) * 2

    assert_same(function, noise(12, 12), np.random.default_rng(0), rtol=1e-12, host_parts=3)


def test_custom_ops(tmp_path):
    ops = nf.load_op_library(build(Path(__file__).with_name("gpu_ops.cc"), tmp_path / "ops.so"))

    def function(x, k):
        return ops.shift(x[::-2] * 2, by=k) + ops.shift(x[:50], by=1)

    assert_same(function, whole(100, dtype=np.int32), 5)
    assert routines() == ["custom_op"] * 2
    jitted = on_gpu(function)
    jitted(whole(100, dtype=np.int32), 5)
    with pytest.raises(ValueError, match="by is negative"):
        jitted(whole(100, dtype=np.int32), -5)
    assert_same(function, whole(100), 5, host_parts=2)  # Only int32 has a kernel for the GPU.


def test_our_declarations_agree_with_nvidias_headers():
    # The packages that come with PyTorch have the first three, but need the compiler's too.
    names = "cublas_v2.h", "cufft.h", "cudnn.h", "crt"
    headers = [machine.in_toolkit(f"include/{name}") for name in names]
    if not all(headers):
        pytest.skip("needs the headers of cuBLAS, cuFFT and cuDNN")
    folders = [f"-I{machine.ROOT}", *(f"-isystem{header.parent}" for header in headers)]
    source = machine.ROOT / "xla/cuda/library_api_check.cc"
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "-w", *folders, source], check=True)
