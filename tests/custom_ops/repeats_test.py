"""Calls from Python that are like an earlier one, and so skip its checks and planning."""

import numpy as np
import pytest

import numfuse as nf
from numfuse import _native
from numfuse.ops.custom import eager

A = np.arange(12.0).reshape(3, 4)


def test_a_repeat_reads_its_own_arrays_and_fills_new_ones(lib, monkeypatch):
    first = lib.mat_vec(x=np.ones(4), a=A, scale=2.0)
    monkeypatch.delattr(eager, "call")
    second = lib.mat_vec(x=np.arange(8.0)[::-2], a=np.asfortranarray(A), scale=2.0)
    assert first.tolist() == [12, 44, 76] and second.tolist() == [28, 156, 284]
    assert second.flags.owndata and second.flags.writeable


def test_calls_that_differ_in_anything_else_are_told_apart(lib):
    x = np.ones(4)
    for _ in range(2):
        for scale in (0.0, -0.0, 1, True, 2.5, np.float32(3), np.int64(4), np.float64(5)):
            assert lib.mat_vec(A, x, scale).tobytes() == (scale * (A @ x)).tobytes()
        assert lib.mat_vec(A[:2], x).tolist() == [6, 22]
        assert lib.mat_vec(A, x.astype(">f8")).tolist() == [6, 22, 38]
        assert lib.mat_vec(A, [1, 0, 0, 0]).tolist() == [0, 4, 8]
        assert lib.mat_vec(A, [0, 1, 0, 0]).tolist() == [1, 5, 9]
        with pytest.raises(TypeError, match="is int64, but must be float64"):
            lib.mat_vec(A, x.astype(int))


def test_the_elements_of_a_converted_array_are_not_remembered(lib):
    for x in np.ones(2), np.full(2, 3.0):
        assert lib.mat_vec([x, x], x).tolist() == [x @ x] * 2
        assert lib.describe(2, te=x.astype(int)).endswith(f"te{x[0]:.0f}")


def test_lists_scalars_and_outputs_that_the_kernel_sizes(lib):
    x, y = np.float32([1, 2]), np.float32([3, 4])
    for pair in [x, x], [x, y], [y, x], [y, y]:
        assert np.array_equal(lib.reverse2d_list(pair), pair[::-1])
    for values, want in ([1, -1], [1]), ([2, 3], [2, 3]), ([0, -1], []):
        kept, count = lib.positive(np.array(values, float))
        assert kept.tolist() == want and count == len(want) and type(count) is np.int64


def test_a_repeat_raises_the_kernel_s_error(lib):
    for value in 1, 2:
        with pytest.raises(IndexError, match=f"is {value}"):
            lib.misbehave(np.full(3, float(value)), 1)


def test_many_kinds_of_call_and_a_list_that_holds_itself(lib):
    for scale in [*range(300)] * 2:
        assert lib.mat_vec(A, np.ones(4), scale)[0] == 6 * scale
    endless = []
    endless.append(endless)
    assert _native.Shortcuts().call((endless,), None) is NotImplemented


@pytest.mark.parametrize("dtype", "efd")
def test_convolutions(dtype):
    w = np.ones((2, 2, 1, 1), dtype)
    for value, stride in (1, 1), (2, 1), (3, 2), (4, 2):
        out = nf.conv2d(np.full((1, 4, 4, 1), value, dtype), w, [stride, 1])
        want = np.full((1, 4 - stride, 3, 1), 4 * value, dtype)
        np.testing.assert_array_equal(out, want, strict=True)
