"""Arrays for the tests of ops: every dtype, layout and special value."""

import numpy as np

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefdFD"]
COMMON_DTYPES = [np.dtype(code) for code in "?BilefdD"]


def numbers(shape, dtype=float, seed=0):
    """Small multiples of a quarter, whose sums are exact in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    whole = rng.integers(0 if dtype.kind in "bu" else -9, 2 if dtype.kind == "b" else 10, shape)
    if dtype.kind == "c":
        return np.asarray(whole / 4 + 1j * rng.integers(-9, 10, shape), dtype)
    return np.asarray(whole / 4 if dtype.kind == "f" else whole, dtype)


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 64, 100, -1, -2, -7, limits.min, limits.max, limits.max - 1]
        return np.array([value for value in values if value >= limits.min], dtype)
    limits = np.finfo(dtype)
    values = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 0.1, np.inf, -np.inf, np.nan]
    reals = np.array([*values, limits.max, limits.smallest_subnormal], limits.dtype)
    if dtype.kind == "f":
        return reals
    result = np.empty(len(reals), dtype)
    result.real, result.imag = reals, np.roll(reals, 1)
    return result


def _strided(a):
    wide = np.repeat(np.repeat(a, 2, 0), 3, -1)
    return wide[::2, ..., ::3]


def _read_only(a):
    a.flags.writeable = False
    return a


# Each gives an array of the same shape, laid out otherwise.
LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "permuted": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
    "strided": _strided,
    "reversed": lambda a: a[::-1, ..., ::-1],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "read_only": _read_only,
}
