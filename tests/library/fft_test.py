"""np.fft gives NumPy's bits."""

import numpy as np
import pytest

from tests.support.compare import assert_each, assert_expressions

rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["d", "f", "l"])
def test_transforms(dtype):
    assert_expressions(
        """
        np.fft.fft(a)
        np.fft.fft(z, 9, 0, "ortho")
        np.fft.ifft(z, 4)
        np.fft.ifft(a.T, norm="forward")
        np.fft.rfft(a)
        np.fft.rfft(a, n, axis=1, norm="forward")
        np.fft.rfft(a[0, 0], (a[0, 0, 0] > 0) + 4)
        np.fft.irfft(z)
        np.fft.irfft(z, 7, 1, "ortho")
        np.fft.hfft(z)
        np.fft.ihfft(a)
        np.fft.fft2(a)
        np.fft.ifftn(z)
        np.fft.rfftn(a, (3, -1), (2, 0))
        np.fft.irfft2(np.fft.rfft2(a))
        np.fft.fft(a[:0])
        """,
        a=(a := (rng.normal(size=(3, 5, 6)) * 9).astype(dtype)),
        z=a + 1j * a[::-1],
        n=7,
    )


def test_frequencies_and_shifts():
    assert_expressions(
        """
        np.fft.fftfreq(n)
        np.fft.fftfreq(8, d)
        np.fft.rfftfreq(n, d=d)
        np.fft.fftshift(a)
        np.fft.ifftshift(a, axes=1)
        """,
        a=rng.normal(size=(4, 5)),
        n=7,
        d=0.3,
    )


def test_errors():
    assert_each(
        """
        np.fft.fft(a, 0)
        np.fft.fft(a, axis=1)
        np.fft.fft2(a)
        np.fft.irfft(a[:1])
        np.fft.fft(a, norm="other")
        np.fft.rfft(a * 1j)
        np.fft.fftfreq(4.0)
        """,
        raises=True,
        a=np.ones(4),
    )
