import pytest

import numfuse as nf
from tests.custom_ops.building import TEST_OPS, build


@pytest.fixture(scope="session")
def lib(tmp_path_factory):
    # With the other layout of std::string, as if by another compiler.
    path = tmp_path_factory.mktemp("ops") / "test_ops.so"
    return nf.load_op_library(build(TEST_OPS, path, "-D_GLIBCXX_USE_CXX11_ABI=0"))
