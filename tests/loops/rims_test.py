"""A loop whose indices are clamped only at its ends is split there."""

import numpy as np

import numfuse as nf


def blurred(a):
    padded = np.pad(a, 1, "edge")
    return padded[:-2, 1:-1] + padded[2:, 1:-1] - padded[1:-1, :-2] * np.pad(a, 2)[2:-2, 4:]


def test_the_middle_has_no_clamps():
    text = nf.jit(blurred).compiler_ir(np.ones((40, 50)), stage="loops")
    assert "in range(38)" in text and "in range(47)" in text


def test_results_for_any_size():
    jitted = nf.jit(blurred, strict=True)
    for shape in [(40, 50), (33, 21), (2, 2), (2, 70), (70, 3)]:
        a = np.random.default_rng(0).random(shape)
        np.testing.assert_array_equal(jitted(a), blurred(a))
    assert jitted.stats().fallback_calls == 0
