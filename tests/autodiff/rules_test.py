"""Every rule passes the checker in both modes."""

import numpy as np
import pytest
import scipy.special
from scipy.special import _ufuncs

import numfuse as nf
from numfuse.ops import derivatives
from numfuse.ops.elementwise import ROWS
from tests.autodiff.cases import CASES, SLOW, cplx, real

# Arguments lie between 0.2 and 0.9, and these are added to them.
SHIFTS = {"arccosh": (1,), "_zeta": (2, 0), "binom": (4, 0), "divmod": (3, 0), "modf": (3,)}
SHIFTS |= dict.fromkeys(("remainder", "fmod", "floor_divide"), (3, 0))
_CODED = [
    u for u, row in ROWS.items() if any("f" in kinds for kinds in row) and "d->d" in str(u.types)
]
REAL = [*{*_CODED, *derivatives.UFUNC_ROWS, np.divmod, np.modf, np.frexp} - {np.ldexp, np.spacing}]
REAL = sorted(REAL, key=lambda ufunc: ufunc.__name__)
SPECIAL = [getattr(_ufuncs, name) for name in derivatives.SPECIAL_ROWS]
COMPLEX = [u for u in REAL if "D->" in str(u.types) and u.__name__[1:] not in ("max", "min")]
COMPLEX = [u for u in COMPLEX if u not in (np.maximum, np.minimum, np.sign)] + [scipy.special.wofz]


def _check_together(ufuncs, make):
    """In one function, since compiling takes longer than checking."""
    rows = [derivatives.SPECIAL_ROWS.get(u.__name__) if u in SPECIAL else None for u in ufuncs]
    counts = tuple(u.nin for u in ufuncs)
    fixed = tuple(0 if row is None else row.count(None) for row in rows)
    operands = {
        u.__name__: [make(2) + shift for shift in SHIFTS.get(u.__name__, (0,) * n)]
        for u, n in zip(ufuncs, counts, strict=True)
    }
    names = tuple(operands)
    constants = {name: operands[name][:k] for name, k in zip(names, fixed, strict=True)}
    varying = {name: operands[name][k:] for name, k in zip(names, fixed, strict=True)}

    def function(xs):
        pairs = zip(names, ufuncs, strict=True)
        return {name: ufunc(*constants[name], *xs[name]) for name, ufunc in pairs}

    nf.check_grads(function, (varying,))


@pytest.mark.parametrize("part", range(2))
def test_real_ufuncs(part):
    _check_together(tuple(REAL[part::2]), real)


@pytest.mark.parametrize("part", range(2))
def test_ufuncs_of_scipy(part):
    _check_together(tuple(u for u in SPECIAL[part::2] if u is not scipy.special.wofz), real)


def test_complex_ufuncs():
    _check_together(tuple(COMPLEX), cplx)


def test_half_precision():
    x = np.array([0.5, 1.5], np.float16)
    found = nf.grad(lambda x: np.sum(np.maximum(np.exp(x) * x, x[0]) * x[::-1]))(x)
    exact = nf.grad(lambda x: np.sum(np.maximum(np.exp(x) * x, x[0]) * x[::-1]))(x.astype(float))
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, exact, 5e-3)


@pytest.mark.parametrize("name", [name for name in CASES if name not in SLOW])
def test_case(name):
    function, *args = CASES[name]
    nf.check_grads(function, args)


def test_routines_whose_sizes_change_between_calls():
    def function(x, w):
        spectrum = np.fft.rfft(nf.conv2d(x, w, strides=2, padding="SAME"), axis=1)
        return np.fft.irfft(spectrum**2, x.shape[1], axis=1)

    for size in (4, 7):
        nf.check_grads(function, (real(1, size, 2, 1), real(2, 2, 1, 1)))


@pytest.mark.parametrize("name", ["zero factors", "equal terms", "stencil", "complex qr"])
def test_second_order(name):
    function, *args = CASES[name]
    nf.check_grads(function, args, order=2)


def test_points_at_which_the_plain_formulas_fail():
    def function(x):
        special = scipy.special
        return (
            special.ellipk(x * 1e-4) * 1e4,
            special.ellipe(x * 1e-4) * 1e4,
            special.rgamma(x - 2),
            special.binom(x + 3, 5 - 5 * x),
            special.log_ndtr((x - 2) * 1e8) * 1e-16,
            special.jv(1.0, x + 1j),
            np.arctan2(x * 1e-170, 1e-170),
            np.arctan2(1e170, x * 1e170),
        )

    x = np.array([0.0, 1.0])
    found = nf.jvp(function, (x,), (np.ones(2),))[1]
    differences = np.subtract(function(x + 1e-4), function(x - 1e-4)) / 2e-4
    np.testing.assert_allclose(found, differences, 1e-5)
    with pytest.raises(TypeError, match="psi has no derivative"):
        nf.grad(lambda z: abs(scipy.special.psi(z)))(1 + 1j)


def test_a_root_of_a_constant_zero():
    def loss(p, t):
        return np.sum(np.sqrt(p[0] * t) + np.exp(-np.sqrt(t / p[1] ** 2)) + (t / p[0]) ** 0.3)

    t = np.arange(3.0)
    nf.check_grads(lambda p: loss(p, t), (real(2),), modes=["rev"])
    assert np.isnan(nf.grad(lambda x: np.cbrt(x * x * x))(0.0))  # Zero would be wrong.
    by_p = nf.grad(lambda p, t: np.sqrt(1 + p * t))
    assert nf.grad(by_p, 1)(2.0, 0.0) == 0.5


def test_a_sigmoid_whose_exponential_overflows():
    found = nf.grad(lambda x: np.sum(1 / (1 + np.exp(-x))))(np.array([-100, 0, 100], np.float32))
    np.testing.assert_allclose(found, [0, 0.25, 0], atol=1e-30)


def test_sliding_products():
    def function(x, k):
        return np.convolve(x, k, "same"), np.correlate(k, x, "full"), np.correlate(x, k)

    for n, m in ((6, 2), (7, 5)):
        nf.check_grads(function, (cplx(n), cplx(m)), modes=["rev"])


def test_qr_of_a_matrix_with_one_more_column_than_rows():
    def factor(a):
        return np.linalg.qr(a.T, "r")

    nf.vjp(factor, real(5, 2))
    nf.check_grads(factor, (real(4, 3),), modes=["rev"])
