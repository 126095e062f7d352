"""The GPU that the tests use: the emulator, or with NUMFUSE_TEST_GPU=1 a real one."""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from numfuse.backends.cuda import toolkit

IS_REAL = os.environ.get("NUMFUSE_TEST_GPU") == "1"
ROOT = Path(__file__).parents[2]
_SOURCES = Path(__file__).with_name("emulator")
_DRIVER, _LIBRARIES = "libcuda.so.1", ("libcublas.so.13", "libcufft.so.12", "libcudnn.so.9")


def in_toolkit(name):
    """The path of one of its files, or None."""
    return next((path for folder in toolkit.folders() if (path := folder / name).exists()), None)


def link(folder, name, *options, source=""):
    command = ["g++", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name]
    subprocess.run(
        [*command, "-x", "c++", "-", "-x", "none", *options], input=source, text=True, check=True
    )


def _built_driver():
    """Bazel has built it. Otherwise it is kept between runs, for as long as its sources last."""
    if (prebuilt := ROOT / "tests" / _DRIVER).exists():
        return prebuilt
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_SOURCES.iterdir()))))
    path = ROOT / "build" / f"emulator-{digest.hexdigest()[:16]}.so"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        source = "".join(f'#include "{each}"\n' for each in sorted(_SOURCES.glob("*.cc")))
        headers = f"-I{ROOT}", f"-I{in_toolkit('include/cuda.h').parent}"
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            link(Path(folder), _DRIVER, "-std=c++17", "-O2", "-Wall", *headers, source=source)
            Path(folder, _DRIVER).rename(path)
    return path


@functools.cache
def driver():
    """Loads it. Whoever then asks for a library of that name is given the same."""
    if IS_REAL:
        return ctypes.CDLL(_DRIVER)
    path = _built_driver()
    emulator = ctypes.CDLL(str(path))
    emulator.emulator_count.restype = ctypes.c_int64
    emulator.emulator_take_faults.restype = ctypes.c_char_p
    return emulator


@functools.cache
def load_libraries():
    """Empty ones with the names of cuBLAS, cuFFT and cuDNN, which lead to the emulator's."""
    with tempfile.TemporaryDirectory() as folder:
        for name in () if IS_REAL else _LIBRARIES:
            link(Path(folder), name, "-Wl,--no-as-needed", driver()._name)
            ctypes.CDLL(str(Path(folder, name)))


def take_faults():
    return "" if IS_REAL else driver().emulator_take_faults().decode()


class Counts:
    """How often the emulator has done something since this was made."""

    NAMES = (
        *("kernels", "bytes to the GPU", "bytes to the host", "cublasGemm", "cufftExec"),
        *("cudnnConvolutionForward", "cuLaunchKernel", "cuGraphLaunch", "cuMemAlloc_v2"),
        *("cuGraphExecKernelNodeSetParams_v2", "cuModuleUnload", "cuMemFree_v2"),
    )

    def __init__(self):
        self._before = {name: driver().emulator_count(name.encode()) for name in self.NAMES}

    def __getitem__(self, name):
        return driver().emulator_count(name.encode()) - self._before[name]
