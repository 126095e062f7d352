"""C code that is linked as the manual says acts on the flags that Python sees."""

import ctypes
import re
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest

import numfuse as nf
from tests.support.processes import output_of

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c_api")
    (source,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c_api.md").read_text(), re.DOTALL)
    (folder / "tuner.c").write_text(source)
    command = ["gcc", "-shared", "-fPIC", "tuner.c", "-o", "tuner.so"]
    options = [f"-I{nf.sysconfig.get_include()}", *nf.sysconfig.get_link_flags()]
    subprocess.run([*command, *options], cwd=folder, check=True)
    return folder / "tuner.so"


def test_python_sees_what_c_sets_and_c_sees_what_python_sets(library):
    with nf.flags.override(xla_cpu_max_isa="AVX512", tf_xla_min_cluster_size=9):
        assert ctypes.CDLL(library).tune() == 9
        assert (nf.flags.xla_cpu_max_isa, nf.flags.tf_xla_min_cluster_size) == ("AVX2", 2)


def test_what_c_sets_before_the_import_wins_over_the_environment(library):
    script = (
        f"import ctypes; old = ctypes.CDLL({str(library)!r}).tune(); import numfuse as nf;"
        "print(old, nf.flags.tf_xla_min_cluster_size, nf.flags.tf_xla_auto_jit)"
    )
    flags = "--tf_xla_min_cluster_size=7 --tf_xla_auto_jit=2"
    assert output_of("-c", script, NUMFUSE_FLAGS=flags) == "7 2 2"


def test_turning_compilation_off_stops_compiled_calls(library):
    set_enabled = ctypes.CDLL(library).XLA_SetCompilationEnabled
    double = nf.jit(lambda x: x + x, strict=True)
    double(np.ones(3))
    set_enabled(False, None)
    try:
        double(np.ones(3))
    finally:
        set_enabled(True, None)
    double(np.ones(3))
    assert (double.stats().compiled_calls, double.stats().fallback_calls) == (2, 1)


def test_the_version_is_the_package_s(library):
    version = ctypes.CDLL(library).XLA_Version
    version.restype = ctypes.c_char_p
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert version().decode() == project["version"]
