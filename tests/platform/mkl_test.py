"""Which library multiplies matrices, in builds with and without MKL."""

import ctypes
import re

import numpy as np
import pytest

import numfuse as nf
from numfuse import _native
from tests.support.processes import finish, output_of, start, write_script

HAS_MKL = nf.build_info()["mkl"]
needs_mkl = pytest.mark.skipif(not HAS_MKL, reason="needs --config=mkl")


def product(a, b):
    return a @ b


def calls_mkl(dtype):
    a = np.ones((300, 300), dtype)
    text = nf.jit(product).compiler_ir(a, a.copy(), stage="llvm")
    (answer,) = {name.endswith("_mkl") for name in re.findall(r"@(xla_matmul\w+)", text)}
    return answer


def test_the_build_chooses_the_default_library():
    assert nf.flags.DECLARED["xla_cpu_use_mkl_dnn"].default == HAS_MKL
    assert [calls_mkl(dtype) for dtype in "fdD"] == [HAS_MKL, HAS_MKL, False]
    with nf.flags.override(xla_cpu_use_mkl_dnn=False):
        assert not calls_mkl("f")


@pytest.mark.skipif(HAS_MKL, reason="needs a build without MKL")
def test_asking_for_a_missing_mkl_says_how_to_get_it():
    with pytest.raises(ValueError, match="xla_cpu_use_mkl_dnn.*--config=mkl"):
        nf.flags.xla_cpu_use_mkl_dnn = True
    process = start("-c", "import numfuse", NUMFUSE_FLAGS="--xla_cpu_use_mkl_dnn")
    assert "--config=mkl" in finish(process, 1)[1]


@needs_mkl
@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("dtype", "fd")
def test_mkl_takes_any_layout(dtype, threaded):
    x = np.random.default_rng(0).integers(-3, 4, (4, 130, 260)).astype(dtype)
    a, b = x[0, :, :200], x[1, :70, 30:230].T
    cases = [
        (a, b),
        (b.T, a.T),
        (a[::-1], b),
        (a[:, ::2], b[::2]),
        (a[:1], b),
        (a, b[:, :1]),
        (a[:, :0], b[:0]),
        (np.broadcast_to(a[0], a.shape), b),
        (x, x[::-1].mT),
    ]
    routine = f"xla_matmul_f{8 * x.itemsize}_mkl"
    with nf.flags.override(xla_cpu_multi_thread_eigen=threaded):
        for left, right in cases:
            want = left @ right
            for out in (np.full_like(want, np.nan), np.full_like(want.mT, np.nan, order="C").mT):
                assert _native.RoutineCaller().call(routine, 0, [left, right, out]) == 0
                np.testing.assert_array_equal(out, want)
        np.testing.assert_array_equal(nf.jit(product, strict=True)(a, b), a @ b)


@needs_mkl
def test_mkl_makes_a_matrix_times_its_transpose_symmetric():
    a = np.random.default_rng(0).random((301, 500), np.float32)
    gram = nf.jit(lambda a: a @ a.T, strict=True)(a)
    np.testing.assert_array_equal(gram, gram.T)
    np.testing.assert_allclose(gram, a @ a.T, rtol=1e-5)


@needs_mkl
def test_mkl_brings_no_threading_runtime_and_exports_nothing(tmp_path):
    script = write_script(
        tmp_path / "maps.py",
        """
        a = np.ones((500, 500))
        assert nf.jit(lambda a, b: a @ b, strict=True)(a, a + 1)[0, 0] == 1000
        print(open("/proc/self/maps").read())
        """,
    )
    assert not re.findall(r"/lib(?:iomp|gomp|omp|tbb|mkl)", output_of(script))
    assert not hasattr(ctypes.CDLL(_native.__file__), "cblas_sgemm")
