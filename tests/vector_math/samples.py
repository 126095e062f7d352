"""Arguments that stress each function, and its exact values there."""

import mpmath
import numpy as np
import scipy.special

from numfuse.backends.vector_math.kernels import _NUMPY
from tests.vector_math.harness import numpy_with_flags, ulp_errors

EXACT = [np.fmod, np.remainder, np.floor_divide]
ROUNDED = [u for u in _NUMPY if u not in EXACT] + [scipy.special.erf, scipy.special.expit]
MAX_ULP = {np.float32: 4, np.float64: 2}


def any_floats(rng, dtype, count):
    """Every exponent is equally likely, subnormals included."""
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isnan(values), dtype(np.nan), values)


def mixture(rng, dtype, count):
    """Floats of all sizes, and many more where functions bend, switch method or overflow."""
    n = count // 10
    edge = np.log(float(np.finfo(dtype).max))
    parts = [
        any_floats(rng, dtype, n),
        rng.uniform(-1, 1, 2 * n),
        rng.uniform(0, 3, 2 * n),
        rng.uniform(-40, 40, n),
        rng.uniform(-1.7 * edge, 1.5 * edge, n),
        rng.choice([-1, 1], n) * 2 ** rng.uniform(-30, 42, n),
        rng.choice([-1, 1], n) + rng.normal(size=n) * 2 ** rng.uniform(-50, 0, n),
        np.round(2 ** rng.uniform(0, 40, n)) * (np.pi / 2),
    ]
    return rng.permutation(np.concatenate([p.astype(dtype) for p in parts]))


def arguments(ufunc, dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    args = [mixture(rng, dtype, count) for _ in range(ufunc.nin)]
    if ufunc.nin == 2:
        x, y = args
        n = len(x) // 4
        with np.errstate(all="ignore"):
            if ufunc is np.power:  # Results of every size, and whole exponents.
                x[:n] = abs(x[:n])
                y[:n] = rng.uniform(-1.2, 1.05, n) * np.finfo(dtype).maxexp / np.log2(x[:n])
                y[n : 2 * n] = np.round(y[n : 2 * n])
            elif ufunc is np.logaddexp:  # Softplus, and large numbers that are close.
                y[:n] = 0
                y[n : 2 * n] = x[n : 2 * n] + rng.normal(size=n)
            else:  # Operands of like size, and near multiples.
                y[:n] = x[:n] * rng.uniform(-2, 2, n)
                x[n : 2 * n] = y[n : 2 * n] * np.round(2 ** rng.uniform(0, 56, n))
    return args


def exact_values(ufunc, *args):
    """The function in a wider type: float64 for float32, and long double for float64."""
    wide = np.float64 if args[0].dtype == np.float32 else np.longdouble
    if ufunc is scipy.special.erf and wide is np.longdouble:
        with mpmath.workdps(25):
            values = [mpmath.erf(x) for x in np.clip(args[0], -9, 9).tolist()]
            return np.array([str(v) for v in values], wide)
    with np.errstate(all="ignore"):
        return ufunc(*(a.astype(wide) for a in args))


def errors_of(result, ufunc, *args):
    """Errors in ULP. logaddexp may instead repeat NumPy, whose error has no bound near zero."""
    errors = ulp_errors(result, exact_values(ufunc, *args))
    if ufunc is np.logaddexp:
        errors[result == numpy_with_flags(ufunc, *args)[0]] = 0
    return errors


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-20, 0.5, 1, 2, 2.5, 3, 80, 100, 700, 720]
    sizes += [1100, 1e10, 1e30, info.max / 2, info.max, np.inf, np.nan]
    values = np.array(sizes, dtype)
    return np.concatenate([values, -values])


def assert_same_bits(got, want):
    """Any NaN matches any other."""
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])
