import numpy as np
import pytest

from tests.passes.checking import through_passes

ARGUMENTS = {
    "t": np.arange(12.0),
    "i": np.array([-(2**63), -13, -12, -1, 0, 11, 12, 255, 2**63 - 1]),
    "u": np.array([0, 11, 12, 127, 128, 255], np.uint8),
}


@pytest.mark.parametrize(
    "index",
    [
        "i % 12",
        "i % 3 * 4 + (i & 3)",
        "np.clip(i, 0, 11)",
        "np.minimum(u, 11)",
        "u >> 5",
        "u // 22",
        "(u & 3) ^ 4",
        "np.where(i > 0, 3, -12)",
        "np.argmax(t)",
        "i[0] % 12",
        "(i % 5).max()",
    ],
)
def test_an_index_that_must_be_in_range_is_not_checked(index):
    assert "check" not in through_passes(f"return t[{index}]", **ARGUMENTS).body.opcodes


@pytest.mark.parametrize(
    "index",
    [
        "i % 13",
        "i % 12 + 1",
        "np.fmod(i, 14)",
        "np.abs(i) // 2**60 * 2",
        "u >> 4",
        "(u & 1) - 1",
        "(u | 3) & 15",
        "np.minimum(u.astype(np.int8), 11)",
        "np.where(i < 0, i + 12, 0)",
        "np.minimum(i + 1, 11)",
    ],
)
def test_any_other_index_is_checked(index):
    assert "check" in through_passes(f"return t[{index}]", **ARGUMENTS).body.opcodes


def test_a_size_that_ranges_settle_becomes_static():
    (counts,) = through_passes("return np.bincount(u & 7, minlength=8)", **ARGUMENTS).body.results
    assert counts.shape == (8,)
