import numpy as np
import pytest

from tests.passes.checking import through_passes

BYTES = (np.arange(5000) % 256).astype(np.uint8).reshape(50, 100)
ARGUMENTS = {"u": BYTES, "s": BYTES.astype(np.int8), "odd": BYTES | 1, "k": 2.0}


@pytest.mark.parametrize(
    "source",
    [
        "return ((u / 255 + 0.055) / 1.055) ** 2.4",
        "return np.where(s < 0, np.exp(s / 9), np.cos(s * 0.5)) * k",
        "t = u.astype(np.float32) / 255; m = t > 0.04; t[m] = np.log(t[m]); t[~m] /= 3; return t",
        "return np.tanh(u.T * 0.01) + s.T",
    ],
)
def test_a_costly_function_of_a_byte_is_looked_up(source):
    opcodes = through_passes(source, **ARGUMENTS).body.opcodes
    assert "gather" in opcodes and opcodes.isdisjoint({"ufunc", "divide"})


@pytest.mark.parametrize(
    "source",
    [
        "return np.log(u * 1.0)",
        "return np.log(odd * 1.0)",
        "return np.exp(u * k)",
        "return np.hypot(u * 1.0, odd)",
        "return np.exp(u[0] / 9)",
        "return u * 0.5 + 1",
    ],
)
def test_other_functions_are_computed(source):
    assert "gather" not in through_passes(source, **ARGUMENTS).body.opcodes
