import numpy as np
import pytest

import numfuse as nf
from tests.passes.checking import through_passes
from tests.support.compare import assert_same

PARTS = [0.0, -3.0, 4.0, 5.0, 5.000001, 4.999999, 1e-30, -1e30, np.inf, np.nan]
Z = np.array([[complex(re, im) for re in PARTS] for im in PARTS])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "source",
    [
        "r = np.abs(z); return r < 5, r <= 5, r > 5, r >= 5, 0.1 < r",
        "return abs(z[1, 2]) < 5, abs(z[1, 2]) >= 5",
        "m = z.real > 0; m[m] = abs(z[m]) > 2; return m",
    ],
)
def test_a_magnitude_is_compared_by_its_square(source, dtype):
    assert "ufunc" not in through_passes(source, z=Z.astype(dtype)).body.opcodes


@pytest.mark.parametrize("result", ["r < 1e-200", "r > 0", "r > -2", "r < 2.0**600", "r < 5, r"])
def test_other_magnitudes_are_computed(result):
    assert "ufunc" in through_passes(f"r = np.abs(z); return {result}", z=Z).body.opcodes


@pytest.mark.parametrize(
    ("limit", "restarts"), [(5.0, 0), (1e-20, 0), (0.0, 1), (-5.0, 1), (np.inf, 1), (np.nan, 1)]
)
def test_a_limit_may_be_an_argument(limit, restarts):
    def compare(z, limit):
        return np.abs(z) <= limit, np.abs(z) > limit

    twin = nf.jit(compare, strict=True)
    assert "ufunc" not in twin.compiler_ir(Z, limit, stage="optimized_hlo")
    assert_same(compare, Z, limit, wrap=lambda _: twin)
    assert twin.stats().fallback_calls == restarts
