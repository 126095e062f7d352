"""The benchmark's programs, small."""

import pytest

from benchmarks.checking import mismatch
from benchmarks.programs import select_programs
from numfuse.loops.gpu.ir import OnHost
from tests.cuda.checking import kernels, on_gpu, statements

pytestmark = pytest.mark.usefixtures("cuda")


@pytest.mark.parametrize(
    "program", select_programs(["fused", "reduce", "stencil"]), ids=lambda p: p.name
)
def test_runs_wholly_on_the_gpu(program):
    jitted = on_gpu(program.function)
    got, want = (f(*program.arguments("tiny")) for f in (jitted, program.function))
    assert not mismatch(got, want, program.rtol)
    assert kernels() and not statements(OnHost) and not jitted.stats().fallback_calls
