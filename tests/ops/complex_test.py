"""Complex functions that have code of their own: special values, flags, accuracy and order."""

import numpy as np
import pytest

from tests.ops.samples import numbers, special_values
from tests.support.compare import (
    assert_each,
    assert_expressions,
    assert_same,
    compiled,
    function_from,
)

DTYPES = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def special_pairs(dtype):
    parts = np.append(special_values(np.finfo(dtype).dtype), [88, 709.5, -800, 1e22])
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


def scattered(dtype, count=20000):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([np.exp(rng.uniform(-9, 4, count)), 1 + 10 ** rng.uniform(-9, 0, count)])
    return (sizes * np.exp(1j * rng.uniform(-np.pi, np.pi, len(sizes)))).astype(dtype)


@DTYPES
@pytest.mark.parametrize("name", ["exp", "sqrt", "log"])
def test_special_values_and_their_flags(name, dtype):
    fn = function_from(["z"], [f"w = np.{name}(z)", "return w.real.copy(), w.imag.copy()"])
    twin, z = compiled(fn), special_pairs(dtype)
    rtol = 8 * np.finfo(dtype).eps
    for value in z:
        assert_same(fn, np.array([value, 2 + 1j], dtype), rtol=rtol, wrap=lambda _: twin)
    with np.errstate(all="ignore"):
        for got, want in zip(twin(z), fn(z), strict=True):
            assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@DTYPES
@pytest.mark.parametrize("expression", ["z / w", "z ** 3, z ** 1", "z ** 6"])
def test_quotients_and_whole_powers_have_numpys_bits(expression, dtype):
    fn = function_from(["z", "w"], [f"return {expression}"])
    twin, z = compiled(fn), special_pairs(dtype)
    rng = np.random.default_rng(0)
    for value in z:
        pair = np.array([value, 2 + 1j], dtype), rng.choice(z, 2)
        assert_same(fn, *pair, wrap=lambda _: twin)
        assert_same(fn, *pair[::-1], wrap=lambda _: twin)
    assert_same(fn, scattered(dtype), scattered(dtype)[::-1].copy(), wrap=lambda _: twin)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="there is no wider type")
@pytest.mark.parametrize(("dtype", "bound"), [(np.complex64, 4), (np.complex128, 2)])
@pytest.mark.parametrize("name", ["exp", "sqrt", "log"])
def test_accuracy(name, dtype, bound):
    """The bound of real functions holds for the number as a whole; a part may be 1 ULP more off."""
    z = scattered(dtype)
    got = compiled(function_from(["z"], [f"return np.{name}(z)"]))(z)
    exact = getattr(np, name)(z.astype(np.clongdouble))
    for part in (np.real, np.imag):
        errors = abs(part(got) - part(exact)) / np.spacing(abs(part(got)))
        assert errors.max() <= bound + 1
    assert (abs(got - exact) / abs(exact)).max() <= bound * np.finfo(dtype).eps


def test_whole_powers_of_python_numbers():
    assert_expressions("z ** 1, z ** 2, z ** 3, z ** 13, (z * 0) ** 3", z=-0.3 + 1.1j)


def test_order():
    z = special_pairs(np.complex128)[::7]
    assert_expressions(
        """
        [(x < y, x <= y, x > y, x >= y) for x in z for y in z]
        np.clip(z, -1 + 1j, 0.5), np.clip(z[:, None], z, z[::-1])
        z.argmax(), z.argmin(), w.argmax(), w.argmin(0), w.argmax(1, keepdims=True)
        """,
        z=z,
        w=numbers((9, 8), complex).round() + 1,
    )
    assert_each("z[0] < 1, 2.5 >= z[1], z[0].real < 1j", z=z)
