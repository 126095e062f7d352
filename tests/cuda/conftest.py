import gc
import subprocess

import pytest

import numfuse as nf
from numfuse.backends.cuda import runtime, toolkit
from numfuse.jit.cuda.compilation import CudaCompilation
from tests.cuda import checking, machine


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not machine.IS_REAL:
        pytest.skip("needs a GPU: set NUMFUSE_TEST_GPU=1")


@pytest.fixture
def emulator():
    """For a test that looks inside the driver."""
    if machine.IS_REAL:
        pytest.skip("needs the emulator")
    return machine.driver()


@pytest.fixture
def cuda(monkeypatch, tmp_path):
    """Afterwards: all PTX assembles, the driver was used rightly, and no memory is left in use."""
    if not nf.build_info()["cuda"]:
        pytest.skip("needs --config=cuda")
    machine.load_libraries()
    texts = set()

    def ptx(compilation, usual=CudaCompilation.ptx):
        checking.compilations.append(compilation)
        text = usual(compilation)
        texts.update([text] if toolkit.libdevice() else [])
        return text

    monkeypatch.setattr(CudaCompilation, "ptx", ptx)
    in_use = runtime.bytes_in_use()
    yield
    checking.compilations.clear()
    assert not machine.take_faults()
    if runtime.bytes_in_use() > in_use:
        gc.collect()
    assert runtime.bytes_in_use() <= in_use
    for text in texts:
        (source := tmp_path / "kernels.ptx").write_text(text)
        for architecture in ("sm_80", "sm_90"):
            options = f"-arch={architecture}", "-O0", "--warning-as-error", "-o", tmp_path / "out"
            subprocess.run([machine.in_toolkit("bin/ptxas"), *options, source], check=True)
