"""Model-written signal-processing functions in the style of textbooks and scripts."""

import cmath

import numpy as np
from numpy.fft import fft, ifft, rfft, rfftfreq

from tests.support.textbook import Cases

case = Cases()


@case(lambda r, n: (r.normal(size=6 * n), 100.0, 16))
def welch_psd(x, fs, nperseg):
    window = np.hanning(nperseg)
    starts = range(0, len(x) - nperseg + 1, nperseg // 2)
    segments = np.array([x[s : s + nperseg] for s in starts])
    segments = segments - segments.mean(axis=1, keepdims=True)
    psd = np.mean(np.abs(rfft(segments * window)) ** 2, axis=0) / (fs * np.sum(window**2))
    psd[1:-1] *= 2
    return rfftfreq(nperseg, 1 / fs), 10 * np.log10(psd)


@case(lambda r, n: (r.normal(size=3 * n), 0.2, 11))
def windowed_sinc_filter(x, cutoff, taps):
    n = np.arange(taps)
    h = np.sinc(2 * cutoff * (n - (taps - 1) / 2)) * np.blackman(taps)
    h /= np.sum(h)
    return np.convolve(x, h, "same")


@case(lambda r, n: ([0.2, 0.4, 0.2], [1.0, -0.4, 0.2], r.normal(size=n)))
def difference_equation(b, a, x):
    y = [0.0] * len(x)
    for n in range(len(x)):
        for k in range(len(b)):
            if n - k >= 0:
                y[n] += b[k] * x[n - k]
        for k in range(1, len(a)):
            if n - k >= 0:
                y[n] -= a[k] * y[n - k]
        y[n] /= a[0]
    return np.array(y)


@case(lambda r, n: (r.normal(size=n), 50.0))
def instantaneous_frequency(x, fs):
    N = len(x)
    h = np.zeros(N)
    if N % 2 == 0:
        h[[0, N // 2]] = 1
        h[1 : N // 2] = 2
    else:
        h[0] = 1
        h[1 : (N + 1) // 2] = 2
    z = ifft(fft(x) * h)
    return np.abs(z), np.diff(np.unwrap(np.angle(z))) * fs / (2 * np.pi)


class Kalman:
    def __init__(self, dt, q, r):
        self.F = np.array([[1, dt], [0, 1]])
        self.H = np.array([[1.0, 0.0]])
        self.Q, self.R = q * np.eye(2), np.array([[r]])
        self.x, self.P = np.zeros((2, 1)), np.eye(2)

    def predict(self):
        self.x = self.F @ self.x
        self.P = self.F @ self.P @ self.F.T + self.Q

    def update(self, z):
        S = self.H @ self.P @ self.H.T + self.R
        K = self.P @ self.H.T @ np.linalg.inv(S)
        self.x = self.x + K @ (z - self.H @ self.x)
        self.P = (np.eye(2) - K @ self.H) @ self.P


@case(lambda r, n: (r.normal(size=n).cumsum(),))
def track(measurements):
    kf = Kalman(0.1, 0.01, 0.5)
    estimates = []
    for z in measurements:
        kf.predict()
        kf.update(z)
        estimates.append(kf.x[0, 0])
    return np.array(estimates)


@case(lambda r, n: (r.normal(size=3 * n), r.normal(size=3 * n), 4, 0.5))
def normalized_lms(x, d, order, mu):
    w = np.zeros(order)
    e = np.zeros_like(d)
    for n in range(order, len(x)):
        u = x[n - order : n][::-1]
        e[n] = d[n] - np.inner(w, u)
        w += mu * e[n] * u / (1e-8 + u.dot(u))
    return w, e


@case(lambda r, n: (r.normal(size=4 * n), 0.0, 3))
def find_peaks(x, height, distance):
    candidates = np.nonzero((x[1:-1] > x[:-2]) & (x[1:-1] > x[2:]) & (x[1:-1] > height))[0] + 1
    peaks = []
    for i in candidates:
        if not peaks or i - peaks[-1] >= distance:
            peaks.append(i)
        elif x[i] > x[peaks[-1]]:
            peaks[-1] = i
    return np.array(peaks, dtype=int)


@case(lambda r, n: (r.normal(size=3 * n), 4))
def levinson_durbin(x, order):
    r = np.correlate(x, x, mode="full")[len(x) - 1 :]
    a = np.array([1.0])
    err = r[0]
    for k in range(1, order + 1):
        lam = -np.dot(a, r[k:0:-1]) / err
        a = np.append(a, 0)
        a = a + lam * a[::-1]
        err *= 1 - lam**2
    return a, err


@case(lambda r, n: (4 * n, [0, 4, 8], r))
def qpsk_bit_error_rate(n_symbols, snrs_db, rng):
    ber = np.zeros(len(snrs_db))
    for idx, snr in enumerate(snrs_db):
        bits = rng.integers(2, size=2 * n_symbols)
        tx = ((1 - 2 * bits[::2]) + 1j * (1 - 2 * bits[1::2])) / np.sqrt(2)
        noise = rng.normal(size=n_symbols) + 1j * rng.normal(size=n_symbols)
        rx = tx + noise * np.sqrt(10 ** (-snr / 10) / 2)
        decided = np.stack([rx.real < 0, rx.imag < 0], axis=1).ravel()
        ber[idx] = np.mean(decided != bits)
    return ber


@case(lambda r, n: (r.normal(size=1 << (n.bit_length() - 1)),))
def radix2_fft(x):
    n = len(x)
    bits = n.bit_length() - 1
    a = np.zeros(n, dtype=np.complex128)
    for i in range(n):
        a[sum(((i >> b) & 1) << (bits - 1 - b) for b in range(bits))] = x[i]
    m = 2
    while m <= n:
        wm = cmath.exp(-2j * cmath.pi / m)
        for k in range(0, n, m):
            w = 1
            for j in range(m // 2):
                t, u = w * a[k + j + m // 2], a[k + j]
                a[k + j], a[k + j + m // 2] = u + t, u - t
                w *= wm
        m *= 2
    return a


test_function = case.test()
