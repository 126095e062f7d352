"""Functions, each with its arguments. `tools/fuzz_gradients.py --cases 1` runs them all."""

import cmath
import math

import numpy as np
import scipy.special as sp
import scipy.stats

import numfuse as nf

RNG = np.random.default_rng(7)


def real(*shape):
    return RNG.uniform(0.2, 0.9, shape)


def signed(*shape):
    return real(*shape) * RNG.choice([-1, 1], shape)


def cplx(*shape):
    return signed(*shape) + 1j * signed(*shape)


def regular(n, make=signed, *batch):
    return make(*batch, n, n) + n * np.eye(n)


def positive(n, make=signed):
    a = make(n, n)
    return a @ a.conj().T + np.diag(np.arange(1.0, n + 1))


V, W, M, T, Z = signed(6), signed(6), signed(4, 5), signed(2, 3, 4), cplx(6)
PLACES = np.array([4, 0, 4, 2, -1])
KEEP = np.array([True, False, True, True, False, True])
KNOTS = np.linspace(-1, 1, 6)

# Each function is linear in nothing, or gives several results, so that one compile checks much.
ARRAYS = {
    "sums": (lambda t: (t.sum(), t.sum(1), t.mean((0, 2), keepdims=True), t.var(-1), t.std()), T),
    "extrema": (lambda m: (m.max(), m.min(0), np.ptp(m, 1), np.clip(m, -0.5, 0.5)), M),
    "products": (lambda m: (m.prod(), m.prod(0), np.nanprod(m, 1)), M),
    "zero factors": (lambda m: m.prod(1), np.array([[0.0, 2, 3], [0, 0, 2], [1, 2, 3]])),
    "masked reductions": (
        lambda v: (v.sum(where=KEEP), v.max(where=KEEP, initial=-9), v.prod(where=KEEP)),
        V,
    ),
    "scans": (lambda m: (m.cumsum(1), m.cumprod(0), np.maximum.accumulate(m.ravel())), M),
    "other methods": (
        lambda v: (np.add.reduceat(v, [0, 2, 5]), np.logaddexp.reduce(v), np.hypot.outer(v, v)),
        V,
    ),
    "slices": (lambda m: (m[1:, ::2], m[::-1, 3], m[-1, 4:0:-3], m.T[1:4] * m[:, :3].T), M),
    "reshapes": (
        lambda t: (t.reshape(6, 4)[1:], t.T.reshape(-1), t.ravel()[3:15].reshape(3, 4).T),
        T,
    ),
    "rolls": (lambda m: (np.roll(m, 2, 1), np.roll(m, (1, -1), (0, 1)), np.roll(m, 3)), M),
    "pads": (
        lambda m: (
            np.pad(m, 1),
            np.pad(m, 2, "edge"),
            np.pad(m, 2, "wrap"),
            np.pad(m, 1, "reflect"),
        ),
        M,
    ),
    "repeats": (lambda v: (np.tile(v, (2, 2)), v.repeat(3), np.kron(v, v), np.resize(v, 9)), V),
    "diagonals": (lambda m: (np.diag(m), np.diag(m[0]), np.trace(m, 1), np.tril(m)), M),
    "joins": (lambda v, w: (np.r_[v, w * v], np.stack([v, w], 1), np.insert(v, 2, w[0])), V, W),
    "windows": (
        lambda v: (
            np.lib.stride_tricks.sliding_window_view(v, 3) ** 2,
            np.lib.stride_tricks.as_strided(v, (4, 3), (8, 8)) ** 2,
            np.convolve(v, v[:3], "same"),
            np.correlate(v, v, "full"),
        ),
        V,
    ),
    "gathers": (lambda v, m: (v[PLACES], m[:, PLACES], m[PLACES % 4, PLACES]), V, M),
    "masks": (lambda v: (v[KEEP] ** 2, v[v > 0].mean(), v[v < 0], np.where(v > 0, v, v * v)), V),
    "counts": (lambda v: (np.bincount(PLACES % 3, v[:5]), np.histogram(W, 3, weights=v)[0]), V),
    "sorts": (lambda m: (np.sort(m), np.sort(m, 0), np.partition(m[0], 2), np.unique(m)), M),
    "quantiles": (lambda m: (np.median(m, 1), np.percentile(m, 30), m[0][m[1].argsort()]), M),
    "interpolation": (
        lambda v, w: (np.interp(v, KNOTS, w), np.interp(0.1, KNOTS + v / 9, w)),
        V,
        W,
    ),
    "calculus": (lambda v: (np.diff(v, 2), np.gradient(v, 0.3), np.trapezoid(v, v * v)), V),
    "grids": (lambda a, b: (np.linspace(a, b, 5), np.logspace(a, b, 3), np.full(2, a)), 0.3, 1.2),
    "ranges": (lambda a, b: (np.arange(a, 2.0, b), np.geomspace(a, b, 4)), 0.3, 0.4),
    "polynomials": (lambda v, w: (np.polyval(v, w), np.vander(v, 3), np.polyfit(v, w, 2)), V, W),
    "matmul": (lambda m, t: (t @ m, m.T @ m, m @ m[0], t[0, 0] @ m, m[0] @ m[1]), M, T),
    "large matmul": (lambda a, b: np.tanh(a @ b).sum(0), signed(7, 9), signed(9, 7)),
    "einsum": (
        lambda m, t: (np.einsum("abi,ij,ij->aj", t, m, m), np.einsum("ii", m[:, :4])),
        M,
        T,
    ),
    "tensors": (lambda t: (np.tensordot(t, t, 3), np.cross(t[0].T, t[1].T), np.cov(t[0])), T),
    "norms": (
        lambda m: (np.linalg.norm(m), np.linalg.norm(m, 1, 0), np.linalg.norm(m[0], 3)),
        M,
    ),
    "softmax": (lambda m: (sp.softmax(m, 1), sp.log_softmax(m), sp.logsumexp(m, 0)), M),
    "equal terms": (lambda v: sp.logsumexp(v), np.zeros(3)),
    "normal": (
        lambda v, s: (scipy.stats.norm.logpdf(v, 0.1, s), scipy.stats.norm.cdf(v, s)),
        V,
        0.7,
    ),
    "composites": (lambda v: (np.sinc(v), np.i0(v), np.nan_to_num(v), np.unwrap(9 * v)), V),
    "complex parts": (
        lambda z, v: (z.real * z.imag, np.angle(z), z.conj() * v, abs(z), z / z[0], np.vdot(z, z)),
        Z,
        V,
    ),
    "complex reductions": (lambda z: (z.prod(), z @ z, np.linalg.norm(z), z.var(), z**3), Z),
    "python math": (
        lambda x, y: (
            math.sin(x) * math.exp(y) + math.atan2(x, y) + math.hypot(x, y) + x**y + x % 0.2,
            math.sqrt(x) + math.log(x, y) + math.erf(x) + math.lgamma(y) + math.gamma(y),
            abs(-x) + max(x, y) + math.fsum([x, y]) + math.ldexp(x, 2) + math.frexp(y)[0],
            math.modf(y)[0] + math.fmod(y, x) + math.copysign(x, -y) + math.remainder(y, x),
            cmath.exp(complex(x, y)) * cmath.sqrt(x + 1j) / complex(y, x) + cmath.phase(y + 1j * x),
            float(np.array([x, y]).prod().item()) + sum(np.array([x, y]).tolist()) + round(y, 1),
        ),
        0.3,
        1.72,
    ),
    "special points": (
        lambda x, z: (
            np.interp(x, KNOTS - 0.2, 2 * KNOTS),
            np.sinc(x),
            math.fsum(x) + math.remainder(x[0], 1) + x[0] ** 2.0,
            z**1 + z**3,
        ),
        np.array([0.0, KNOTS[1] - 0.2]),
        np.array([0j, 1]),
    ),
    "single precision": (lambda v: (np.exp(v) @ v, (v * W).astype(np.float32)), V.astype("f")),
}


def _transforms(x):
    f = np.fft
    spectrum = f.rfft(x.real)
    return (
        f.fft(x),
        f.ifft(x, 4, norm="ortho"),
        f.fft(x, 9, 0, "forward"),
        f.irfft(spectrum * spectrum, x.shape[-1]),
        f.rfft(x.imag, 7),
        f.irfft(x, 7),
        f.irfft(x),
        abs(f.fft2(x)) ** 2,
    )


def _convolutions(x, w):
    return (
        nf.conv2d(x, w),
        nf.conv2d(x, w, strides=2, padding="SAME"),
        nf.conv2d(x, w, (1, 2), ((2, 0), (-1, 1)), dilation=(2, 1), input_dilation=(1, 2)),
    )


def _solvers(a, b):
    la = np.linalg
    return la.solve(a, b), la.solve(a, b[:, 0]), la.inv(a), la.det(a), tuple(la.slogdet(a))


def _hermitian(a):
    la = np.linalg
    values, vectors = la.eigh(a)
    return la.cholesky(a), la.cholesky(a, upper=True), values, abs(vectors), la.eigvalsh(a, "U")


def _singular(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return s, u[:, :1] @ vh[:1], abs(u), np.linalg.svdvals(a), np.linalg.pinv(a)


def _eigen(a):
    values, vectors = np.linalg.eig(a)
    return values, abs(vectors), np.linalg.eigvals(a)


def _least_squares(a, b):
    x, residuals, _, s = np.linalg.lstsq(a, b)
    return x, residuals, s


ROUTINES = {
    "fft": (_transforms, cplx(2, 6)),
    "conv2d": (_convolutions, signed(1, 5, 6, 2), signed(2, 3, 2, 2)),
    "solvers": (_solvers, regular(3), signed(3, 2)),
    "large solvers": (_solvers, regular(9) / 9, signed(9, 2)),
    "complex solvers": (_solvers, regular(3, cplx), cplx(3, 2)),
    "stacked solvers": (_solvers, regular(2, signed, 3), signed(2, 2)),
    "singular det": (lambda a: np.linalg.det(a), np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])),
    "hermitian": (_hermitian, positive(3)),
    "complex hermitian": (_hermitian, positive(3, cplx)),
    "tall svd": (_singular, signed(4, 3)),
    "wide complex svd": (_singular, cplx(2, 3)),
    "full svd": (lambda a: np.linalg.svd(a)[0][:, :2] ** 2, signed(4, 2)),
    "qr": (lambda a: (*np.linalg.qr(a), *np.linalg.qr(a.T), np.linalg.qr(a, "r")), signed(4, 3)),
    "complex qr": (lambda a: tuple(np.linalg.qr(a)), cplx(3, 2)),
    "eig": (_eigen, cplx(3, 3)),
    "least squares": (_least_squares, signed(5, 3), signed(5)),
    "least norm": (_least_squares, cplx(2, 3), cplx(2, 2)),
}


def stencil(u, k):
    for _ in range(9):
        u[1:-1] += k * (u[:-2] - 2 * u[1:-1] + u[2:]) * u[1:-1]
        u[0] = u[1]
    return u


def overlapping(x):
    x[1:] = x[:-1] * x[1:]
    x[::-1] = np.sin(x)
    x[::2] -= x[1::2] ** 2
    x[PLACES] = x[:5] * 2
    np.add.at(x, PLACES, x[1:] ** 2)
    np.maximum.at(x, PLACES, x[1:] - 0.1)
    np.multiply.at(x, PLACES, x[:5])
    x[x > 0.1] **= 2
    x.sort()
    return x


def swapped(u):
    v = np.zeros_like(u)
    for _ in range(5):
        v[1:-1] = np.tanh(u[2:] + u[:-2]) + v[1:-1] * u[1:-1]
        u, v = v, u
    return u, v


def converging(x):
    total, trips = 0, 0
    while total < 4:
        total += 0.1 * np.sin(x).sum() ** 2 + 0.3
        x = x * 1.01 + total / 50
        trips += 1
    return total * x, trips


def leaving(x):
    s = 0.0
    for i in range(100):
        for j in range(i + 1):
            if x[j % 6] < 0:
                continue
            s += x[j % 6] * math.cos(s)
            if j > 2:
                break
        if i > 4 and s > 0:
            return s * x[0]
    return s


def branching(x, y):
    for i in range(6):
        z = np.exp(x / 9) if x[i] > 0 else y
        if y[i] > z[0]:
            y = y * z[i]
        else:
            x[i] = z.sum() / 7
    return x, y


def growing(x):
    path, times, t = [], [], 0.0
    while t < 4:
        t += 0.1 + x[0] ** 2 / 99
        x = np.sin(x) + t / 9
        path.append(x)
        times.append(t)
    return np.array(path).sum(0) * sum(times)


def shrinking(z):
    total = 0.0
    while len(z) > 2:
        z = np.cos(z[z > z.min()]) * z.mean()
        total += (z * z).sum()
    return total, z


def two_names(a, b):
    current = a
    for i in range(5):
        current[i] = current[i + 1] * a[i] + b[i]
        current = b if current[i] > 0 else a
    return a * b


def moving_view(m):
    rest, total = m[0], 0.0
    for i in range(1, 4):
        rest *= m[i, : len(rest)]
        total += rest.sum()
        rest = m[i, i:]
    return total, m


def triangular(a, b):
    for j in range(4):
        a[j:, j] -= a[j:, :j] @ a[j, :j]
        a[j:, j] /= np.sqrt(a[j, j])
    for i in range(4):
        b[i] = (b[i] - a[i, :i] @ b[:i]) / a[i, i]
    return b


STARTS, COLUMNS = np.array([0, 2, 2, 5, 6]), np.array([0, 3, 1, 2, 3, 0])


def sparse(values, x):
    for _ in range(3):
        for row in range(4):
            for k in range(STARTS[row], STARTS[row + 1]):
                x[row] += values[k] * np.sin(x[COLUMNS[k]])
            x[row] += (x[: STARTS[row]] ** 2).sum() / 9
    return x


def complex_parts(z):
    for _ in range(3):
        z.real = z.imag * z.real
        z.imag[1:] += z.real[:-1]
        z = np.fft.ifft(np.fft.fft(z) * np.exp(0.1j * abs(z)))
    return z


def newton_in_steps(y, k):
    for _ in range(4):
        guess = y.copy()
        for _ in range(50):
            jacobian = np.eye(2) + k * np.diag(3 * guess**2)
            step = np.linalg.solve(jacobian, guess + k * guess**3 - y[::-1])
            guess -= step
            if np.abs(step).max() < 1e-13:
                break
        y = guess
    return y


def tabulated(x):
    sums, stack = {}, []
    for i in range(6):
        key = PLACES[i % 5] % 3
        sums[key] = sums.get(key, 0.0) * x[i] + x[i]
        stack.append(x[i] ** 2)
        if x[i] < 0 and len(stack) > 1:
            stack.append(stack.pop() * stack.pop())
    return sums[1] * sums[2] + sorted(stack)[-1] + stack[0]


def by_elements(u, k):
    new, n = np.zeros_like(u), len(u)
    for _ in range(2):
        for i in range(n):
            for j in range(1, n - 1):
                around = u[(i + 1) % n, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1]
                new[i, j] = u[i, j] + k * around * u[i, j] + 0.01 * i
        u[:] = new
    return u


def pair_energy(points):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            gap = points[i] - points[j]
            energy -= 1 / np.sqrt(gap @ gap)
    return energy


PROGRAMS = {
    "by elements": (by_elements, real(10, 10), 0.2),
    "pair energy": (pair_energy, signed(20, 2)),
    "stencil": (stencil, real(6), 0.2),
    "overlapping": (overlapping, V),
    "swapped": (swapped, V),
    "converging": (converging, V),
    "leaving": (leaving, V),
    "branching": (branching, V, W),
    "growing": (growing, V),
    "shrinking": (shrinking, real(7)),
    "two names": (two_names, V, W),
    "moving view": (moving_view, M),
    "triangular": (triangular, positive(4), signed(4)),
    "sparse": (sparse, V, W),
    "complex in place": (complex_parts, Z),
    "newton in steps": (newton_in_steps, real(2), 0.3),
    "tabulated": (tabulated, V),
}
CASES = ARRAYS | ROUTINES | PROGRAMS
# The tests leave these to the tool, since they take long to compile and others cover their rules.
SLOW = {
    *("solvers", "stacked solvers", "large solvers", "hermitian", "tall svd", "least squares"),
    *("polynomials", "composites", "tabulated", "quantiles", "interpolation", "tensors", "ranges"),
    *("grids", "calculus", "normal", "joins", "diagonals", "counts", "other methods", "repeats"),
    *("shrinking", "newton in steps", "complex in place", "sparse", "leaving", "full svd"),
    *("qr", "growing"),
}
