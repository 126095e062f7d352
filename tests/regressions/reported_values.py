"""Wrong values and crashes that users reported against other array compilers, as plain NumPy."""

import numpy as np

from tests.regressions.harness import case, rep


@case("numba/numba/issues/1960")
def overlapping_slice_store():
    """Numba, wrong: a store between overlapping slices re-read what it had just written."""

    def fn(queue, item):
        queue[2:] = queue[:-2]
        queue[:2] = item
        queue[:-1] -= queue[1:]

    return fn, (np.arange(67.0) ** 2, -1.0)


@case("openxla/xla/issues/49176")
def shifted_store_in_temporary():
    """XLA:CPU, wrong: fusion made a shifted update of a temporary read its own output."""

    def fn(grid):
        work = grid * 3
        work[:, 1:] = work[:, :-1]
        return work.reshape(-1)

    return fn, (np.arange(60, dtype=np.int32).reshape(3, 20),)


@case("pytorch/pytorch/issues/139789")
def arguments_overlap_on_later_call():
    """torch.compile, wrong: code built for separate inputs was reused when they overlapped."""

    def fn(left, right):
        left += 10.0
        return left * right

    def between():
        pool = np.arange(70.0)
        return pool[3:], pool[:-3]

    fn.between = between
    return fn, (np.arange(3.0, 70.0), np.arange(67.0))


@case("pytorch/pytorch/issues/197893")
def neutral_op_returns_new_array():
    """torch.compile, wrong: an operation with a neutral constant returned the input itself."""

    def fn(v):
        return v * 1, v - 0, v * 1, v[::1]  # three separate arrays, then one view

    return fn, (np.arange(67.0),)


@case("spcl/dace/issues/774")
def write_through_named_view():
    """DaCe, wrong: a slice bound to a name became a copy, so writes to it were lost."""

    def fn(field):
        inner = np.asarray(field[1:-1, 1:-1])
        row = inner[0]
        inner *= 2
        row += 100
        return row

    return fn, (np.arange(30.0).reshape(5, 6),)


@case("pytorch/pytorch/pull/118248")
def out_identity_and_broadcast():
    """torch.compile NumPy mode, error: a ufunc given a larger out= must fill and return it."""

    def fn(row, dest, keep):
        got = np.multiply(row, 4, out=dest, where=keep)
        return got, got is dest

    return fn, (np.arange(5), np.full((3, 5), -1.0, np.float32), np.arange(5) != 2)


@case("numba/numba/issues/10845")
def most_negative_by_minus_one():
    """Numba, crash: SIGFPE on the most negative integer modulo -1; wrong quotient too."""

    def fn(top, bottom):
        return top // bottom, np.mod(top, bottom), np.fmod(top, bottom)

    return fn, (rep([-(2**63), -9, 9, -(2**63)], np.int64), rep([-1, 4, -4, 3], np.int64))


@case("pydata/numexpr/issues/107")
def integer_zero_divisor():
    """numexpr, crash: integer modulo by zero killed the process (NumPy: 0 and a warning)."""

    def fn(counts, sizes):
        return counts % sizes, counts // sizes

    return fn, (rep([11, -11, 0, 6], np.int32), rep([0, 3, 0, -4], np.int32))


@case("pydata/numexpr/issues/379", raises=ValueError)
def integer_power_negative_element():
    """numexpr, refused: its check for negative integer exponents broke on array exponents."""

    def fn(base, power):
        return base ** (power - 1) + 1

    power = np.full(67, 3)
    power[50] = 0
    return fn, (np.full(67, 2), power)


@case("pytorch/pytorch/issues/93829")
def narrow_intermediate_wraps():
    """torch.compile CPU, wrong: a fused uint8 intermediate was not wrapped before use."""

    def fn(p, q):
        return (p - q) > 100, (p + q) // 2

    return fn, (rep([10, 200, 255], np.uint8), rep([20, 100, 1], np.uint8))


@case("numba/numba/issues/9066", restarts=True)
def python_int_does_not_wrap():
    """Numba, wrong: Python integers silently became 64-bit."""

    def fn(v, steps):
        key = 1
        for i in range(steps):
            key = key * 1000003 + i
        return v + key % 97

    return fn, (np.arange(67), 8)


@case("numba/numba/issues/9399")
def python_float_is_weak():
    """Numba, refused: a Python float widened a float32 loop variable to float64."""

    def fn(level, rate):
        for _ in range(3):
            level = level * rate + 0.1
        return level

    fn.between = lambda: (rep([1.0, 0.3], np.float32), np.float64(0.7))  # now float64 is right
    return fn, (rep([1.0, 0.3], np.float32), 0.7)


@case("pytorch/pytorch/issues/198056")
def small_integer_result_types():
    """torch.compile NumPy mode, wrong: dtypes and shapes of results on small integers."""

    def fn(s, u):
        return s.cumsum(), s * s, s / s, u.sum(), u.any(), np.median(s), np.sqrt(u)

    return fn, (rep([90, 80, -7], np.int8), rep([250, 4, 9], np.uint8))


@case("numba/numba/issues/4125")
def nan_position_in_extrema():
    """Numba, wrong: min/max/argmax gave or hid NaN depending on where it stood."""

    def fn(m):
        return m.max(axis=1), m.argmin(axis=1), m.min(), np.maximum(m[1], m[3])

    m = np.arange(4 * 67.0).reshape(4, 67)
    m[0, 0] = m[1, 20] = m[1, 41] = m[2, 66] = np.nan
    return fn, (m,)


@case("jax-ml/jax/issues/6443")
def sort_signed_nan_and_zero():
    """JAX, wrong: sorting put sign-bit NaN first and did not treat the two zeros as equal."""

    def fn(v):
        return np.argsort(v, kind="stable"), np.sort(v, kind="stable")

    return fn, (np.array([0.0, np.copysign(np.nan, -1), 2.0, -0.0, -np.inf, np.nan, 0.0]),)


@case("pytorch/pytorch/issues/189799")
def adding_zero_changes_zero_sign():
    """torch.compile, wrong: adding zero was dropped, though it turns -0.0 into +0.0."""

    def fn(v):
        return np.signbit(v + 0.0), np.signbit(0.0 - v), v * 0.0, v - v

    return fn, (rep([-0.0, 0.0, -3.0, np.inf]),)


@case("openxla/xla/issues/22116")
def equal_products_cancel():
    """XLA:CPU, wrong: the difference of two equal products was not zero (one went unrounded)."""

    def fn(p, q):
        return np.sqrt(p * p - q * q)  # with FMA: tiny values or NaN

    p = np.linspace(0.3, 9.7, 67, dtype=np.float32)
    return fn, (p, p.copy())


@case("jax-ml/jax/issues/37919")
def real_number_identities_do_not_hold():
    """XLA, wrong: an algebraic rewrite removed an overflow that the written code has."""

    def fn(v):
        return np.sqrt(v * v), (v + 1e8) - 1e8, v / 41.0

    return fn, (rep([3e25, 1e-30, 41.0, 0.75], np.float32),)


@case("jax-ml/jax/issues/37670", inexact=True)
def denormals_are_kept():
    """XLA:CPU, wrong: denormal inputs were read as zero, so their logarithm was -inf."""

    def fn(v):
        return np.log(v), v > 0, v * 0.5

    return fn, (rep([3e-42, 7e-39, 1.5e-38, 2.0], np.float32),)


@case("jax-ml/jax/issues/39110", inexact=True)
def complex_branch_cut_side():
    """JAX, wrong: the sign of a zero imaginary part did not pick the side of the cut."""

    def fn(z):
        below = np.conj(z)
        return np.sqrt(below), np.log(below), np.angle(below)

    return fn, (rep([complex(-9.0, 0.0), complex(-9.0, -0.0), 3 + 4j], np.complex128),)


@case("numba/numba/issues/2855", inexact=True)
def float32_long_sum():
    """Numba, wrong: a long float32 sum drifted, being added in sequence and not pairwise."""

    def fn(v):
        return (v * 0.3).sum(), v.mean()  # added in sequence, each is off by over 0.1%

    return fn, (np.full(400_000, 0.7, np.float32),)


@case("numba/numba/issues/4483")
def product_over_empty_axis():
    """Numba, wrong: a product over a zero-length axis returned uninitialised memory."""

    def fn(a, b):
        return a @ b + 1, a.sum(axis=1), a.prod(axis=1), b[5:] * 2

    return fn, (np.empty((3, 0)), np.empty((0, 4)))
