"""The library on sizes that are known only at run time."""

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from


@pytest.mark.parametrize(
    "results",
    [
        "np.linalg.solve(m @ m.T + np.eye(len(m)), m), np.linalg.svd(m)[1], np.linalg.qr(m)",
        "np.fft.irfft(np.fft.rfft(m), len(v)), np.fft.fftfreq(len(v)), np.fft.fftshift(m)",
        "np.median(m, 1), np.percentile(v, [5, 50]), np.unique(v.round(), return_counts=True)",
        "np.interp(m, np.sort(v), v), np.histogram(m, len(m), weights=m)",
        "np.convolve(v, m[:, 0], 'same'), np.gradient(m), np.einsum('ij,kj,j', m, m, v)",
        "g.normal(v, 1, m.shape), g.permutation(m), g.integers(len(v), size=len(m))",
    ],
)
def test_sizes_change_between_calls(results):
    fn = function_from(["m", "v", "g"], [f"return {results}"])
    compiled, rng = nf.jit(fn, strict=True), np.random.default_rng(0)
    for rows, columns in [(10, 12), (11, 15), (9, 300), (13, 14)]:
        arguments = rng.normal(size=(rows, columns)), rng.normal(size=columns), rng
        assert_same(fn, *arguments, rtol=1e-11, wrap=lambda _: compiled)
    assert compiled.stats().compiles <= 3
    assert compiled.stats().fallback_calls == 0
