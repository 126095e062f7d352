"""Elementwise ops, most of all where XLA's meaning is not NumPy's."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy import inf, nan

from numfuse.xla_import.shapes import TYPES
from tests.support.xla_text import assert_results, run

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["s4", "s8", "s32", "s64", "u2", "u16", "u64"])
def test_integers(name):
    kind = TYPES[name]
    (low, high), bits = kind.limits, kind.bits
    values = [n for n in (low, -7, -1, 0, 1, 2, 3, bits - 1, bits, high) if low <= n <= high]
    pairs = [(a, b) for a in values for b in values]

    def each(f):
        wrapped = [(f(a, b) - low) % 2**bits + low for a, b in pairs]
        return np.array(wrapped, kind.carrier).astype(kind.dtype)

    def quotient(a, b):
        return abs(a) // abs(b) * (-1) ** ((a < 0) != (b < 0)) if b else -1

    def count(b):
        return min(b % 2**bits, bits)

    def signed(a):
        return (a + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    cases = {
        "add(x, y)": each(lambda a, b: a + b),
        "multiply(x, y)": each(lambda a, b: a * b),
        "mulhi(x, y)": each(lambda a, b: a * b >> bits),
        "divide(x, y)": each(quotient),
        "remainder(x, y)": each(lambda a, b: a - b * quotient(a, b)),
        "power(x, y)": each(lambda a, b: pow(a, abs(b), 2**bits) * (b >= 0 or abs(a) == 1)),
        "shift-left(x, y)": each(lambda a, b: a << count(b)),
        "shift-right-logical(x, y)": each(lambda a, b: a % 2**bits >> count(b)),
        "shift-right-arithmetic(x, y)": each(lambda a, b: signed(a) >> count(b)),
        "popcnt(x)": each(lambda a, b: (a % 2**bits).bit_count()),
        "count-leading-zeros(x)": each(lambda a, b: bits - (a % 2**bits).bit_length()),
        "sign(x)": each(lambda a, b: (a > 0) - (a < 0)),
        "not(x)": each(lambda a, b: ~a),
        "clamp(y, x, y)": each(lambda a, b: b),
        "compare(x, y), direction=GT": [a > b for a, b in pairs],
    }
    assert_results(cases, x=each(lambda a, b: a), y=each(lambda a, b: b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_floats(dtype):
    x = np.array([-inf, -2.5, -0.5, -0.0, 0.0, 0.4, 1.5, 2.5, inf, nan], dtype)
    y, wide = np.roll(x, 1), x.astype(float)
    with np.errstate(all="ignore"):
        cases = {
            "round-nearest-afz(x)": [-inf, -3, -1, 0, 0, 0, 2, 3, inf, nan],
            "round-nearest-even(x)": np.rint(wide),
            "sign(x)": np.sign(wide),
            "rsqrt(x)": 1 / np.sqrt(wide),
            "logistic(x)": 1 / (1 + np.exp(-wide)),
            "erf(x)": list(map(math.erf, wide)),
            "log-plus-one(x)": np.log1p(wide),
            "remainder(x, y)": np.fmod(wide, y.astype(float)),
            "power(x, y)": wide ** y.astype(float),
            "maximum(x, y)": np.maximum(wide, y.astype(float)),
        }
    cases = {text: np.asarray(values).astype(dtype) for text, values in cases.items()}
    cases["compare(y, x), direction=LT, type=TOTALORDER"] = np.arange(10) > 0
    cases["compare(y, x), direction=LT"] = np.isin(np.arange(10), [1, 2, 3, 5, 6, 7, 8])
    cases["is-finite(x)"] = np.isfinite(wide)
    assert_results(cases, tolerance=2 * float(ml_dtypes.finfo(dtype).eps), x=x, y=y)


def test_complex_numbers():
    z, w = np.array([3 + 4j, -1j, 0, 0.3 - 0.2j]), np.array([3 + 5j, 2, 1j, 0.3 - 0.2j])
    cases = {
        "abs(z)": abs(z),
        "sign(z)": z / np.where(z == 0, 1, abs(z)),
        "divide(z, w)": z / w,
        "power(w, z)": w**z,
        "log-plus-one(z)": np.log(1 + z),
        "maximum(z, w)": w,
        "compare(z, w), direction=EQ": z == w,
        "convert(z)": z.real.astype(np.float32),
    }
    assert_results(cases, tolerance=1e-14, z=z, w=w)
    (small,) = run("y = c128[] log-plus-one(z)", z=np.array(1e-20 + 1e-20j))
    assert small == 1e-20 + 1e-20j


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_conversion_to_integers_saturates(dtype):
    x = np.array([nan, -inf, -1e30, -300.5, -0.9, 2.9, 300, 2.0**31, 2.0**63, 2.0**64, inf], dtype)
    cases = {}
    for k, name in enumerate(["s4", "s8", "u8", "s32", "u32", "s64", "u64"]):
        low, high = TYPES[name].limits
        whole = [0] + [int(min(max(value, low), high)) for value in x[1:].tolist()]
        cases["convert(x)" + " " * k] = np.array(whole, TYPES[name].carrier).astype(
            TYPES[name].dtype
        )
    assert_results(cases, x=x)


@pytest.mark.parametrize("name", [n for n, t in TYPES.items() if t.foreign and t.kind == "f"])
def test_small_floats_convert_as_ml_dtypes_does(name):
    kind = TYPES[name]
    with np.errstate(all="ignore"):
        every = kind.from_carrier(np.arange(2**kind.bits).astype(kind.carrier))
        values = every.astype(np.float32)
        halfway = values[:-1] / 2 + values[1:] / 2
        x = np.concatenate([values, halfway, np.nextafter(halfway, 0), values * 1.7, values / 3])
        x = x[~np.isnan(x)] if kind.bits < 8 else x
        cases = {"convert(every)": values, "convert(x)": x.astype(kind.dtype)}
    assert_results(cases, every=every, x=x)


def test_stochastic_convert():
    x = np.array([1.25, 1.25, -1.25, 2, 1e9, nan], np.float32)
    bits = np.array([2**30 - 1, 2**30, 0, 0, 0, 0], np.uint32)
    assert_results({"stochastic-convert(x, bits)": np.int8([2, 1, -2, 2, 127, 0])}, x=x, bits=bits)


def test_reduce_precision():
    x = np.array([1 + 2**-11, 1 + 3 * 2**-11, 65519, 65520, 2**-14, -(2**-15), nan], np.float32)
    rounded = np.array([1, 1 + 2**-9, 65504, inf, 2**-14, 0, nan], np.float32)
    assert_results({"reduce-precision(x), exponent_bits=5, mantissa_bits=10": rounded}, x=x)


def test_bitcasts_between_widths():
    x = np.array([1.5, -2.25], np.float32)
    parts = x.view(np.uint8).reshape(2, 4)
    cases = {
        "bitcast-convert(x)": parts,
        "bitcast-convert(x) ": x.view(np.int32),
        "bitcast-convert(x)  ": x.view(ml_dtypes.bfloat16).reshape(2, 2),
        "bitcast-convert(x)   ": x.view(np.float64).reshape(()),
        "bitcast-convert(parts)": x,
    }
    assert_results(cases, x=x, parts=parts)


def test_narrow_indices_wrap():
    body = """i = s8[200] iota(), iota_dimension=0
        j = s8[100] iota(), iota_dimension=0
        twice = s8[100] add(j, j)
        wide = s32[100] convert(twice)
        ROOT both = (s8[200], s32[100]) tuple(i, wide)"""
    counted, doubled = run(body)
    assert counted.tolist() == np.arange(200).astype(np.int8).tolist()
    assert doubled.tolist() == counted[::2].tolist()


# The first known answers of the Random123 library, for a key and a counter of zero.
@pytest.mark.parametrize(
    ("algorithm", "words"),
    [
        ("rng_three_fry", [0x6B200159, 0x99BA4EFE]),
        ("rng_philox", [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ],
)
def test_random_bits(algorithm, words):
    body = f"y = (u64[2], u32[{len(words)}]) rng-bit-generator(s), algorithm={algorithm}"
    state, bits = run(body, s=np.zeros(2, np.uint64))
    assert (state.tolist(), bits.tolist()) == ([0, 1], words)


def test_random_numbers_have_their_distributions():
    body = """u = f32[9999] rng(a, b), distribution=rng_uniform
        n = f32[9999] rng(a, b), distribution=rng_normal
        ROOT both = (f32[9999], f32[9999]) tuple(u, n)"""
    uniform, normal = run(body, a=np.float32(2), b=np.float32(4))
    assert 2 <= uniform.min() and uniform.max() < 4 and abs(uniform.mean() - 3) < 0.05
    assert abs(normal.mean() - 2) < 0.2 and abs(normal.std() - 4) < 0.2
