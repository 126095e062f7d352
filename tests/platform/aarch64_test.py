import platform

import pytest

from tests.support.processes import output_of
from tools import aarch64


@pytest.mark.skipif(
    platform.machine() == "aarch64" or aarch64.missing_tools() or not aarch64.PACKAGES.exists(),
    reason="run tools/aarch64.py once to install the emulated Python",
)
def test_every_kernel_under_an_emulator():
    assert " passed" in output_of(aarch64.__file__)
