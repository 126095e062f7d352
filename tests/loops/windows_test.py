"""Convolution and pooling, written as loops over windows, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import numfuse as nf
from numfuse import flags
from tests.support.compare import assert_same


def exact(*shape, dtype="f"):
    """Small integers, whose sums and products are the same in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def channels_last(x, w, stride=1):
    size = len(w)
    rows, columns = ((n - size) // stride + 1 for n in x.shape[1:3])
    out = np.empty((len(x), rows, columns, w.shape[3]), x.dtype)
    for i in range(rows):
        for j in range(columns):
            window = x[:, i * stride : i * stride + size, j * stride : j * stride + size]
            out[:, i, j] = np.sum(window[..., None] * w, axis=(1, 2, 3))
    return np.maximum(out + w[0, 0, 0], 0)


def channels_first(x, w):
    size = w.shape[2]
    out = np.zeros((len(x), len(w), x.shape[2] - size + 1, x.shape[3] - size + 1), x.dtype)
    for i in range(out.shape[2]):
        for j in range(out.shape[3]):
            out[:, :, i, j] = (x[:, None, :, i : i + size, j : j + size] * w).sum(axis=(2, 3, 4))
    return out


def assert_multiplies(function, *args):
    twin = nf.jit(function, strict=True)
    assert assert_same(function, *args, wrap=lambda _: twin) is None
    assert "xla_matmul" in twin.compiler_ir(*args, stage="loops")


@pytest.mark.parametrize("isa", ["SSE4_2", "AVX2", "AVX512"])
@pytest.mark.parametrize(
    "image, filters, types",
    [
        ((3, 20, 23, 1), (5, 5, 1, 6), "ff"),
        ((2, 9, 310, 3), (3, 3, 3, 21), "ff"),
        ((2, 11, 10, 37), (3, 3, 37, 5), "df"),
        ((4, 9, 8, 30), (1, 1, 30, 70), "fd"),
    ],
)
def test_convolutions(isa, image, filters, types):
    with flags.override(xla_cpu_max_isa=isa):
        x, w = exact(*image, dtype=types[0]), exact(*filters, dtype=types[1])
        assert_multiplies(channels_last, x, w)


def test_strides_and_layouts():
    assert_multiplies(lambda x, w: channels_last(x, w, 2), exact(3, 31, 30, 4), exact(3, 3, 4, 9))
    assert_multiplies(channels_first, exact(3, 5, 14, 19), exact(12, 5, 3, 3))


def test_sizes_that_vary():
    twin = nf.jit(channels_last, strict=True)
    for n, side, size, depth in (
        (3, 20, 3, 9),
        (2, 21, 4, 8),
        (4, 9, 2, 2),
        (0, 7, 3, 3),
        (2, 5, 5, 3),
    ):
        x, w = exact(n, side, side, depth + 1), exact(size, size, depth + 1, depth)
        assert assert_same(channels_last, x, w, wrap=lambda _: twin) is None


def test_packed_lanes_leave_other_trips_elements_alone():
    def padded_distances(x, w):
        inner = np.empty((*x.shape[:3], w.shape[3]), x.dtype)
        for i in range(x.shape[1]):
            for j in range(x.shape[2]):
                window = x[:, i : i + 1, j : j + 1, :, None]
                inner[:, i, j] = np.sum(window - w[None], axis=(1, 2, 3))
        out = np.zeros((len(x), x.shape[1] + 2, x.shape[2] + 2, w.shape[3]))
        out[:, 1:-1, 1:-1] = inner
        return out - out.mean(axis=0)

    assert assert_same(padded_distances, exact(8, 20, 20, 256), exact(1, 1, 256, 64)) is None


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: np.tensordot(sliding_window_view(x, (3, 3), axis=(0, 1)), w, 3),
        lambda x, w: sliding_window_view(x, 3, axis=0).ravel() * 2,
        lambda x, w: np.repeat(np.sqrt(abs(x[0, :, 0])), len(x))[:-3],
    ],
)
def test_flattened_windows_and_repeats(function):
    twin = nf.jit(function, strict=True)
    for n in 9, 14, 3, 5:
        assert (
            assert_same(function, exact(n, n + 2, 4), exact(4, 3, 3, 7), wrap=lambda _: twin)
            is None
        )


def test_products_that_follow_each_other_in_a_trip():
    def two_layers(x, w1, w2, out):
        for i in range(len(x)):
            hidden = np.maximum(x[i] @ w1, 0)
            out[i] = (hidden - hidden.max()) @ w2

    twin = nf.jit(two_layers, strict=True)
    for n in 301, 17, 150, 2:
        args = exact(n, 30), exact(30, 25), exact(25, 11), exact(n, 11)
        assert assert_same(two_layers, *args, wrap=lambda _: twin) is None
        assert n != 301 or twin.compiler_ir(*args, stage="loops").count("xla_matmul") == 2
