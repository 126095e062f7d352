"""Conversions round to nearest even and keep subnormals, on processors without F16C too."""

import numpy as np
import pytest

import numfuse as nf

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)
HALVES = HALVES[~np.isnan(HALVES)]


@pytest.fixture(params=["SSE4_2", "AVX2"], autouse=True)
def isa(request):
    with nf.flags.override(xla_cpu_max_isa=request.param), np.errstate(all="ignore"):
        yield request.param


def assert_same_bits(got, want):
    assert got.dtype == want.dtype and got.tobytes() == want.tobytes()


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_half_and_every_tie(isa, wide):
    convert = nf.jit(lambda x, dtype: x.astype(dtype), strict=True)
    assert_same_bits(convert(HALVES, wide), HALVES.astype(wide))
    exact = np.append(np.sort(HALVES[np.isfinite(HALVES)]), wide(65536))
    ties = (exact[1:] + exact[:-1]) / 2
    near = np.concatenate([exact, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    assert_same_bits(convert(near, np.float16), near.astype(np.float16))
    if isa == "SSE4_2":
        assert "vcvtps2ph" not in convert.compiler_ir(near, np.float16, stage="asm")


def test_products_round_once():
    a = HALVES[np.isfinite(HALVES) & (HALVES != 0)].reshape(-1, 1).repeat(2, 1)
    b = np.float16([[1, 0.5, 1, 1], [0, 1, 2**-11, 0.25]])
    want = (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)
    assert_same_bits(nf.jit(lambda a, b: a @ b, strict=True)(a, b), want)
