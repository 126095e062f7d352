import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numfuse as nf
from tests.support.compare import assert_same
from tests.support.reference import interpreted


def reference(x, w, strides, pads, dilation, spacing):
    """From the definition, one output pixel and one tap at a time."""
    axes = []
    for n, taps, stride, (before, after), step, gap in zip(
        x.shape[1:3], w.shape[:2], strides, pads, dilation, spacing, strict=True
    ):
        end = max((n - 1) * gap + 1, 0) + after - (taps - 1) * step
        axes.append(
            [
                [
                    (t, p // gap)
                    for t in range(taps)
                    if (p := start + t * step) in range(0, n * gap, gap)
                ]
                for start in range(-before, end, stride)
            ]
        )
    out = np.zeros((len(x), *map(len, axes), w.shape[3]))
    for i, j in np.ndindex(out.shape[1:3]):
        for a, row in axes[0][i]:
            for b, column in axes[1][j]:
                out[:, i, j] += x[:, row, column].astype(float) @ w[a, b]
    return out.astype(np.result_type(x, w))


def whole_numbers(shape, dtype="f", seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def pairs(low, high):
    return st.tuples(*[st.integers(low, high)] * 2)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("outputs", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("width", "stride", "pad", "dilation", "spacing"),
    [(64, 1, 2, 1, 1), (71, 2, 0, 1, 1), (45, 1, -1, 2, 1), (30, 3, 4, 1, 3)],
)
def test_few_output_channels_on_wide_images(dtype, outputs, width, stride, pad, dilation, spacing):
    x, w = whole_numbers((40, 4, width, 2), dtype), whole_numbers((2, 5, 2, outputs), dtype, 1) + 4
    options = (1, stride), ((0, 1), (pad, pad)), (1, dilation), (1, spacing)
    for odd in (1, np.inf, np.nan):  # The last two must not reach the pixels beside their windows.
        x[1, 2, 17, 0] = odd
        with np.errstate(invalid="ignore"):
            want = reference(x, w, *options)
        np.testing.assert_array_equal(nf.conv2d(x, w, *options), want, strict=True)


LAYOUTS = [
    lambda a: a,
    np.asfortranarray,
    lambda a: a[::-1, ::-1],
    lambda a: a.repeat(2, 2)[:, :, ::2],
]


@settings(max_examples=400)
@given(
    sizes=st.tuples(st.integers(0, 2), pairs(0, 9), st.sampled_from([0, 1, 3, 40])),
    taps=pairs(1, 3),
    outputs=st.sampled_from([0, 1, 3, 4, 7, 17, 70]),
    options=st.tuples(pairs(1, 3), st.tuples(pairs(-2, 3), pairs(-2, 3)), pairs(1, 2), pairs(1, 2)),
    dtype=st.sampled_from("efd"),
    layouts=st.tuples(*[st.sampled_from(LAYOUTS)] * 2),
    isa=st.sampled_from(["SSE4_2", "AVX2", "AVX512"]),
)
def test_against_the_definition(sizes, taps, outputs, options, dtype, layouts, isa):
    batch, image, channels = sizes
    x = layouts[0](whole_numbers((batch, *image, channels), dtype))
    w = layouts[1](whole_numbers((*taps, channels, outputs), dtype, seed=1))
    with nf.flags.override(xla_cpu_max_isa=isa):
        got = nf.conv2d(x, w, *options)
    np.testing.assert_array_equal(got, reference(x, w, *options), strict=True)


@pytest.mark.parametrize(
    ("strides", "dilation", "pads"),
    [(1, 1, ((1, 1), (0, 1))), (2, 1, ((0, 1), (0, 1))), (3, 2, ((1, 2), (1, 1)))],
)
def test_same_padding_puts_the_odd_zero_last(strides, dilation, pads):
    x, w = whole_numbers((1, 8, 7, 2)), whole_numbers((3, 2, 2, 5))
    want = nf.conv2d(x, w, strides, pads, dilation)
    np.testing.assert_array_equal(nf.conv2d(x, w, strides, "same", dilation), want)
    assert want.shape[1:3] == (-(-8 // strides), -(-7 // strides))


@pytest.mark.parametrize(("side", "outputs"), [(30, 300), (30, 2), (3, 600)])
def test_threads_change_no_bit(side, outputs):
    random = np.random.default_rng(0)
    x, w = random.random((2, side, side, 40), "f"), random.random((3, 3, 40, outputs), "f")
    count, results = nf.get_num_threads(), []
    try:
        for threads in (1, 2, 7):
            nf.set_num_threads(threads)
            results.append(nf.conv2d(x, w, padding=1))
    finally:
        nf.set_num_threads(count)
    assert all(np.array_equal(result, results[0]) for result in results)
    ones = (1, 1)
    np.testing.assert_allclose(results[0], reference(x, w, ones, (ones, ones), ones, ones), 1e-5)


@pytest.mark.parametrize("dtype", "efd")
def test_compiles_inside_a_loop(dtype):
    def network(x, w, depth):
        for _ in range(depth):
            x = np.minimum(np.maximum(nf.conv2d(x[:, ::-1], w, padding="SAME") - 1, 0), 2)
        return nf.conv2d(x, w.astype(np.int8), (2, 1), [1, (0, 2)], input_dilation=2)

    arguments = whole_numbers((2, 6, 5, 3), dtype), whole_numbers((3, 2, 3, 3), dtype), 3
    assert assert_same(network, *arguments) is None
    assert assert_same(network, *arguments, wrap=interpreted) is None


def test_one_compilation_serves_many_sizes():
    layer = nf.jit(lambda x, w: nf.conv2d(x, w, 2, "SAME"), strict=True)
    for n in range(2, 9):
        x, w = whole_numbers((2, n, n + 3, 2)), whole_numbers((3, 3, 2, 4))
        np.testing.assert_array_equal(layer(x, w), nf.conv2d(x, w, 2, "SAME"), strict=True)
    assert layer.stats().compiles == 2


X, W = np.ones((1, 4, 4, 2)), np.ones((3, 3, 2, 1))


@pytest.mark.parametrize(
    ("x", "w", "options", "error", "message"),
    [
        (X[0], W, {}, ValueError, "must have 4 axes, not 3 and 4"),
        (X[..., :1], W, {}, ValueError, "x has 1 channels, but w takes 2"),
        (X, W[:0], {}, ValueError, "the height and width of w must be at least 1"),
        (X.astype(int), W.astype(int), {}, TypeError, "not int64 by int64"),
        (X * 1j, W, {}, TypeError, "not complex128 by float64"),
        (X, W, {"strides": 0}, ValueError, "strides must be from 1 to"),
        (X, W, {"strides": (1, 1, 1, 1)}, ValueError, "an int or a pair, not 4 items"),
        (X, W, {"dilation": (1, None)}, TypeError, "dilation must be an int or a pair"),
        (X, W, {"padding": "{full}"}, ValueError, "'SAME', 'VALID' or numbers, not '{full}'"),
    ],
)
def test_refusals(x, w, options, error, message):
    def convolve(x, w):
        return nf.conv2d(x, w, **options)

    for run in (convolve, nf.jit(convolve, strict=True)):
        with pytest.raises(error, match=re.escape(message)):
            run(x, w)
