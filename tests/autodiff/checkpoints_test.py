"""Long loops are run again in segments, in memory that grows with the root of their length."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numfuse as nf
from tests.autodiff import generated
from tests.autodiff.cases import PROGRAMS
from tests.support.processes import output_of
from tests.support.programs import families
from tests.support.programs.choices import Choices


@pytest.mark.parametrize("name", ["swapped", "converging", "leaving", "sparse", "growing"])
def test_segments_give_the_same_gradient(name):
    function, *args = PROGRAMS[name]
    with generated.always_checkpointing():
        nf.check_grads(lambda *args: function(*args), args, modes=["rev"])


@pytest.mark.parametrize("seed", range(1, 3))
@pytest.mark.parametrize("family", [families.stencil, families.rebinding])
def test_generated_programs(family, seed):
    case = families.generate(Choices.seeded(seed), family=family)
    with generated.always_checkpointing():
        assert generated.judge(case, calls=1) == "checked"


def test_a_segment_repeats_its_random_draws():
    def walk(x, rng):
        total = 0.0
        while total < 9:
            x = x + 0.1 * np.sin(x) * rng.normal(size=3)
            total += rng.random()
        return x.sum()

    x, rng, twin = np.array([0.3, 0.6, 0.9]), np.random.default_rng(1), np.random.default_rng(1)
    with generated.always_checkpointing():
        value, gradient = nf.value_and_grad(walk)(x, rng)
    assert value == pytest.approx(walk(x, twin)) and rng.random() == twin.random()
    slopes = [walk(x + 1e-30j * step, np.random.default_rng(1)).imag * 1e30 for step in np.eye(3)]
    assert_allclose(gradient, slopes)


_PEAK = """
import numpy as np, numfuse as nf

def counted(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.1 * u[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u @ u

def until(u, steps):
    for shot in range(2):
        t = 0.0
        while t < steps / 2:
            u = u - 1e-6 * u * u
            t += 1
    return u @ u

def peak():
    return int(next(x for x in open("/proc/self/status") if "VmHWM" in x).split()[1]) * 1024

u = np.linspace(0.1, 0.9, 2000)
for f in (counted, until):
    for steps in (1500, 1600):
        nf.grad(f)(u, steps)
before = peak()
for f in (counted, until):
    assert np.isfinite(nf.grad(f)(u, 40_000)).all()
print(peak() - before)
"""


def test_memory_grows_with_the_root_of_the_steps(tmp_path):
    (script := tmp_path / "peak.py").write_text(_PEAK)
    # All the states would take 640 MB, and twice the root of their number 6.4 MB.
    assert int(output_of(script)) < 40e6
