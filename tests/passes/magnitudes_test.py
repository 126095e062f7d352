import numpy as np
import pytest

from tests.passes.checking import through_passes

PARTS = [0.0, -3.0, 4.0, 5.0, 5.000001, 4.999999, 1e-30, -1e30, np.inf, np.nan]
Z = np.array([[complex(re, im) for re in PARTS] for im in PARTS])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "source",
    [
        "r = np.abs(z); return r < 5, r <= 5, r > 5, r >= 5, 0.5 < r",
        "return abs(z[1, 2]) < 5, abs(z[1, 2]) >= 5",
        "m = z.real > 0; m[m] = abs(z[m]) > 2; return m",
    ],
)
def test_a_magnitude_is_compared_by_its_square(source, dtype):
    assert "ufunc" not in through_passes(source, z=Z.astype(dtype)).body.opcodes


@pytest.mark.parametrize("result", ["r < 0.1", "r > 0", "r > -2", "r < 2.0**600", "r < 5, r"])
def test_other_magnitudes_are_computed(result):
    assert "ufunc" in through_passes(f"r = np.abs(z); return {result}", z=Z).body.opcodes
