"""What needs neither a GPU nor CUDA."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import numfuse as nf
from numfuse.backends.cuda import toolkit
from tests.cuda.machine import ROOT


def blend(x, y):
    return np.sqrt(x * y + x / y) - np.sin(x)


def ptx(function, *args):
    return nf.jit(function).compiler_ir(*args, stage="ptx")


@pytest.mark.parametrize(("dtype", "suffix"), [(np.float32, "f32"), (np.float64, "f64")])
def test_arithmetic_is_rounded_step_by_step(dtype, suffix):
    x = np.ones(5000, dtype)
    text = ptx(lambda x, y: np.sqrt(x * y + x / y), x, x.copy())
    found = set(re.findall(rf"^\t(\S+)\.{suffix}\s", text, re.MULTILINE))
    assert found == {"mul.rn", "add.rn", "div.rn", "sqrt.rn"}
    assert text.count(".entry") == 1


def test_sums_share_their_shared_memory():
    def peaks(x, weights):
        out = np.zeros(len(x))
        for i in range(len(x)):
            for weight in weights:
                out[i] = (x[i] * weight + out[i]).max()
        return out

    x = np.ones((400, 4096))
    few, many = (ptx(peaks, x, (1.5,) * count).count("\t.shared ") for count in (2, 6))
    assert 0 < few == many


def test_packages_come_before_the_toolkit_of_the_environment(monkeypatch, tmp_path):
    wanted = [tmp_path / name for name in ("nvidia/cu13/lib", "nvidia/cublas/lib", "home/lib64")]
    for folder in wanted:
        folder.mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    assert [folder for folder in toolkit.library_folders() if folder in wanted] == wanted


@pytest.mark.skipif(not toolkit.libdevice(), reason="needs libdevice")
def test_libdevice_takes_exact_square_roots():
    text = ptx(lambda x: np.hypot(x, x + 1), np.ones(5000, np.float32))
    assert "sqrt.rn.f32" in text and "\tsqrt.approx" not in text


def test_fast_math_contracts():
    with nf.flags.override(xla_cpu_enable_fast_math=True):
        assert "fma.rn.f64" in ptx(lambda x: x * x + x, np.ones(5000))


def test_ptx_needs_no_libdevice(tmp_path):
    with nf.flags.override(xla_gpu_cuda_data_dir=str(tmp_path)):
        assert re.search(r"\.extern \.func.*__nv_sin", ptx(blend, np.ones(99), np.ones(99)))


def test_explain_says_where_each_line_runs():
    @nf.jit(device="cuda")
    def mixed(x, w):
        y = np.exp(x @ w)
        for _ in range(5):
            y = y / y.sum(axis=0)
        return np.sort(y)

    report = mixed.explain(np.ones((80, 80)), np.ones((80, 80)))
    assert report.clusters[0].device == "cuda"
    places = [loop.place for loop in report.loops]
    assert places[0] == "GPU library; GPU kernel"
    assert places[1].startswith("the host runs this loop") and places[2] == "GPU kernel"
    assert re.search(r"np.sort\(y\)\n.*on the CPU, because the routine sort", str(report))


def test_explain_says_why_a_cluster_stays_on_the_cpu():
    @nf.jit(device="cuda")
    def smooth(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    report = smooth.explain(np.ones(9000))
    assert report.clusters[0].device == "cpu"
    assert "on the CPU because the steps of a loop depend on each other" in str(report)


def test_the_device_survives_pickling():
    assert pickle.loads(pickle.dumps(nf.jit(blend, device="cuda"))).device == "cuda"


@pytest.mark.skipif(nf.build_info()["cuda"], reason="this build has CUDA")
@pytest.mark.parametrize("strict", [False, True])
def test_a_build_without_cuda_says_so(strict):
    x = np.ones(99)
    with pytest.raises(RuntimeError, match="--config=cuda"):
        nf.jit(blend, strict=strict, device="cuda")(x, x)
    assert nf.jit(lambda x: x + x, strict=True)(x)[0] == 2


def test_a_named_toolkit_must_be_complete(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").touch()
    command = [sys.executable, ROOT / "third_party/cuda/find.py"]
    done = subprocess.run(command, env={"CUDA_HOME": tmp_path}, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"CUDA_HOME is {tmp_path}, which has no bin/ptxas, include/cuda.h" in done.stderr
