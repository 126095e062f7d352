"""A large batch of transforms is shared among threads, and still gives NumPy's bits."""

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same


@pytest.fixture(params=[1, 3], autouse=True)
def threads(request):
    count = nf.get_num_threads()
    nf.set_num_threads(request.param)
    yield
    nf.set_num_threads(count)


@pytest.mark.parametrize(("shape", "dtype"), [((5, 37, 90), "f"), ((1, 7, 4001), "d")])
def test_forward_inverse_and_real(shape, dtype):
    def transforms(x):
        spectrum = np.fft.rfftn(x)
        return spectrum, np.fft.irfft2(spectrum), np.fft.fft(x, axis=1), np.fft.ifftn(spectrum)

    assert assert_same(transforms, np.random.default_rng(0).random(shape, dtype)) is None


def test_a_warning_from_any_row_is_given():
    for row in (0, 200, 399):
        x = np.ones((400, 128), complex)
        x[row] = 1e308
        with pytest.warns(RuntimeWarning, match="overflow"), np.errstate(invalid="ignore"):
            nf.jit(lambda x: np.fft.fft(x), strict=True)(x)
