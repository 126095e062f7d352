"""Each kernel's results and flags, against wider arithmetic and against NumPy."""

import csv
import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.special import erf, expit

from tests.vector_math import harness, samples
from tests.vector_math.harness import AVX2, SSE4_2, compiled

pytestmark = pytest.mark.skipif(not harness.can_run(AVX2), reason="needs an x86 with AVX2")

DTYPES = [np.float32, np.float64]
VALIDATION_SETS = Path(np.__file__).parent / "_core/tests/data"
CONSTANT_EXPONENTS = [0, 1, 2, 3, 4, 7, 16, 17, -1, -2, -5, 1.5, 2.4, 1 / 2.4, -2.2, 1e-3, 7.3]
CONSTANT_EXPONENTS += [4.99, -4.99, math.inf, math.nan]


def cases(ufuncs):
    return [
        pytest.param(ufunc, dtype, target, id=f"{ufunc.__name__}-{dtype.__name__}-{target.isa}")
        for ufunc, dtype, target in itertools.product(ufuncs, DTYPES, [AVX2, SSE4_2])
        if harness.kernel_for(ufunc, dtype, target)
    ]


def assert_accurate(result, ufunc, *args):
    errors = samples.errors_of(result, ufunc, *args)
    worst = errors.argmax()
    assert errors[worst] <= samples.MAX_ULP[result.dtype.type], [a[worst] for a in args]


def assert_like_numpy(loop, ufunc, args, constants=()):
    """The same flags, NaNs, infinities and signs, and nearly the same numbers."""
    got, flags = loop.with_flags(*args)
    want, wanted_flags = harness.numpy_with_flags(ufunc, *args, *constants)
    assert flags == wanted_flags, args
    info = np.finfo(want.dtype)
    with np.errstate(all="ignore"):
        close = (got == want) | (abs(got - want) < 8 * info.eps * abs(want) + info.tiny)
    right = close & (np.signbit(got) == np.signbit(want)) | np.isnan(got) & np.isnan(want)
    assert right.all(), [a[~right] for a in (*args, got, want)]


@pytest.mark.parametrize(("ufunc", "dtype", "target"), cases(samples.ROUNDED))
def test_error_bound(ufunc, dtype, target):
    args = samples.arguments(ufunc, dtype, 5_000 if ufunc is erf else 40_000)
    assert_accurate(compiled(ufunc, dtype, target)(*args), ufunc, *args)


@pytest.mark.parametrize(("ufunc", "dtype", "target"), cases(samples.EXACT))
def test_division_has_numpys_bits(ufunc, dtype, target):
    args = samples.arguments(ufunc, dtype, 40_000)
    want, _ = harness.numpy_with_flags(ufunc, *args)
    samples.assert_same_bits(compiled(ufunc, dtype, target)(*args), want)


@pytest.mark.parametrize(
    ("ufunc", "dtype", "target"),
    cases([u for u in samples.ROUNDED if any(VALIDATION_SETS.glob(f"*-{u.__name__}.csv"))]),
)
def test_numpys_validation_set(ufunc, dtype, target):
    """NumPy's hard arguments. Its listed results are only near the truth, so they are not used."""
    lines = (VALIDATION_SETS / f"umath-validation-set-{ufunc.__name__}.csv").read_text()
    rows = [row for row in csv.reader(lines.splitlines()) if row[:1] == [f"np.{dtype.__name__}"]]
    x = np.array([int(row[1], 16) for row in rows], f"u{np.dtype(dtype).itemsize}").view(dtype)
    assert_accurate(compiled(ufunc, dtype, target)(x), ufunc, x)


@pytest.mark.parametrize(("ufunc", "dtype", "target"), cases(samples.ROUNDED + samples.EXACT))
def test_special_values_and_their_flags(ufunc, dtype, target):
    loop = compiled(ufunc, dtype, target)
    for values in itertools.product(samples.special_values(dtype), repeat=ufunc.nin):
        assert_like_numpy(loop, ufunc, [np.array([v]) for v in values])


@pytest.mark.parametrize(("ufunc", "dtype", "target"), cases(samples.ROUNDED + samples.EXACT))
def test_finite_results_raise_no_stray_flag(ufunc, dtype, target):
    args = samples.arguments(ufunc, dtype, 40_000)
    finite = np.isfinite(harness.numpy_with_flags(ufunc, *args)[0])
    args = [a[finite] for a in args]
    _, flags = compiled(ufunc, dtype, target).with_flags(*args)
    assert flags == harness.numpy_with_flags(ufunc, *args)[1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("exponent", CONSTANT_EXPONENTS)
def test_constant_exponent(exponent, dtype):
    loop = compiled(np.power, dtype, constant=exponent)
    x = samples.mixture(np.random.default_rng(0), dtype, 20_000)
    assert_accurate(loop(x), np.power, x, np.full_like(x, exponent))
    for value in samples.special_values(dtype):
        assert_like_numpy(loop, np.power, [np.array([value])], [dtype(exponent)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_constant_half_is_a_square_root(dtype):
    x = samples.special_values(dtype)
    want, _ = harness.numpy_with_flags(np.sqrt, x)
    samples.assert_same_bits(compiled(np.power, dtype, constant=0.5)(x), want)


def test_exp_of_one_is_e():
    assert compiled(np.exp, np.float64, AVX2)([1.0]) == np.e


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_cases(dtype):
    def check(ufunc, args, want):
        for target in (AVX2, SSE4_2):
            if harness.kernel_for(ufunc, dtype, target):
                got = compiled(ufunc, dtype, target)(*args)
                np.testing.assert_array_equal(got, np.asarray(want, dtype), ufunc.__name__)

    info = np.finfo(dtype)
    limit = 2 ** (info.nmant + 1)
    for ufunc, x, want in [
        (np.exp, 0, 1), (np.log, 1, 0), (np.cos, 0, 1), (np.cosh, 0, 1), (np.arccos, 1, 0),
        (np.sin, np.pi / 2, 1), (np.cos, np.pi, -1), (np.arccos, -1, np.pi), (np.tanh, 30, 1),
        (np.arcsin, 1, np.pi / 2), (np.arccos, 0, np.pi / 2), (np.arctan, 1, np.pi / 4),
        (np.log, np.e, 1),
    ]:  # fmt: skip
        check(ufunc, [[x]], [want])
    check(np.arctan2, [[0, 1, 1], [-1, 0, 1]], [np.pi, np.pi / 2, np.pi / 4])
    check(np.hypot, [[3, 5, 8, 0], [4, 12, 15, 7]], [5, 13, 17, 7])

    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    check(np.exp2, [twos], np.ldexp(1.0, twos))
    check(np.log2, [np.ldexp(1.0, twos)], twos)
    tens = [n for n in range(23) if 5**n < limit]
    check(np.log10, [[float(10**n) for n in tens]], tens)
    check(np.power, [[10] * len(tens), tens], [float(10**n) for n in tens])
    roots = np.arange(-255, 256)
    check(np.cbrt, [roots**3], roots)

    pairs = [(b, n) for b in range(-300, 300) for n in range(60) if abs(b) ** n < limit]
    check(np.power, np.transpose(pairs), [b**n for b, n in pairs])
    check(np.power, [roots**2, np.full(len(roots), 0.5)], abs(roots))
    x = samples.mixture(np.random.default_rng(0), dtype, 40_000)
    check(np.power, [x, np.ones_like(x)], x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("ufunc", [np.sin, np.cos, np.tanh, erf, expit], ids=str)
def test_bounded_functions_never_pass_one(ufunc, dtype):
    rng = np.random.default_rng(0)
    peaks = rng.integers(-9, 9, 50_000) * (np.pi / 2) + 2 ** rng.uniform(-40, 0, 50_000)
    assert (
        abs(compiled(ufunc, dtype, AVX2)(np.append(peaks, np.linspace(0, 40, 50_000)))).max() == 1
    )
