"""Ops on whole arrays, against NumPy."""

import numpy as np
import pytest

import numfuse as nf
from tests.support.xla_programs import random_module
from tests.support.xla_text import ADD, assert_results, run

RNG = np.random.default_rng(0)
X = RNG.integers(-9, 9, (6, 8)).astype(np.float32)
ZERO = np.float32(0)


def _on_scalars(name, line):
    return f"{name} {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = {line} }}\n"


SCALARS = (
    ADD
    + _on_scalars("max", "f32[] maximum(a, b)")
    + _on_scalars("set", "f32[] copy(b)")
    + _on_scalars("sub", "f32[] subtract(a, b)")
    + _on_scalars("ge", "pred[] compare(a, b), direction=GE")
)


def test_rearranging():
    spread = np.zeros((11, 8), np.float32)
    spread[::2] = X
    cases = {
        "slice(x), slice={[1:6:2], [3:4]}": X[1:6:2, 3:4],
        "reverse(x), dimensions={1}": X[:, ::-1],
        "pad(x, z), padding=-1_2_1x1_-3": np.pad(spread, [(0, 2), (1, 0)])[1:, :-3],
        "broadcast(x), dimensions={2,0}": np.broadcast_to(X.T[:, None], (8, 2, 6)),
        "reshape(x)": X.reshape(4, 1, 12),
        "concatenate(x, x), dimensions={1}": np.hstack([X, X]),
        "iota(), iota_dimension=1": np.tile(np.arange(3, dtype=np.float16), (2, 1)),
        "map(x, x), to_apply=add": X + X,
    }
    assert_results(cases, SCALARS, x=X, z=ZERO)


def test_starts_are_clamped():
    changed = X.copy()
    changed[:2, -3:] = 1
    cases = {
        "dynamic-slice(x, low, high), dynamic_slice_sizes={2,3}": X[:2, -3:],
        "dynamic-slice(x, huge, huge), dynamic_slice_sizes={2,3}": X[-2:, -3:],
        "dynamic-update-slice(x, ones, low, high)": changed,
        "gather(x, at), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0,1}, "
        "index_vector_dim=1, slice_sizes={1,3}": np.stack([X[0, 5:], X[5, :3], X[2, 1:4]]),
    }
    starts = {"low": np.int64(-(2**63)), "high": np.int64(2**40), "huge": np.uint64(2**64 - 1)}
    at = np.array([[-1, 6], [127, -128], [2, 1]], np.int8)
    assert_results(cases, x=X, ones=np.ones((2, 3), np.float32), at=at, **starts)


def test_scatter_goes_in_order_and_drops_what_lies_outside():
    at, new = np.array([[1, 2], [1, 3], [0, 6], [-1, 0], [6, 0]], np.int32), X[:5, :3] + 20
    cases = {}
    for name, combine in ("add", np.add), ("set", lambda a, b: b), ("sub", np.subtract):
        text = "scatter(x, at, new), update_window_dims={1}, inserted_window_dims={0}, "
        text += f"scatter_dims_to_operand_dims={{0,1}}, index_vector_dim=1, to_apply={name}"
        y = cases[text] = X.copy()
        y[1, 2:5] = combine(y[1, 2:5], new[0])
        y[1, 3:6] = combine(y[1, 3:6], new[1])
    assert_results(cases, SCALARS, x=X, at=at, new=new)


def test_reductions_and_windows():
    pooled = X.reshape(3, 2, 4, 2).transpose(0, 2, 1, 3).reshape(3, 4, 4)
    winners = (np.arange(4) == pooled.argmax(2)[..., None]) * X[:3, :4, None]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(X, 1), (6, 5))
    cases = {
        "reduce(x, one), dimensions={0}, to_apply=add": X.sum(0) + 1,
        "reduce(x, z), dimensions={1,0}, to_apply=sub": -X.sum(),
        "reduce-window(x, z), window={size=2x2 stride=2x2}, to_apply=max": pooled.max(2).clip(0),
        "reduce-window(x, z), window={size=6x5 pad=1_1x1_1}, to_apply=add": windows.sum((2, 3)),
        "reduce-window(x, z), window={size=1x8 pad=0_0x7_0}, to_apply=add": X.cumsum(1),
        "reduce-window(x, z), window={size=6x1 pad=0_5x0_0}, to_apply=add": X[::-1].cumsum(0)[::-1],
        "reduce-window(x, z), window={size=6x1 pad=5_0x0_0}, to_apply=sub": -X.cumsum(0),
        "select-and-scatter(x, source, z), window={size=2x2 stride=2x2}, select=ge, scatter=add": (
            winners.reshape(3, 4, 2, 2).transpose(0, 2, 1, 3).reshape(6, 8)
        ),
    }
    assert_results(cases, SCALARS, x=X, z=ZERO, one=ZERO + 1, source=X[:3, :4])


def test_select_and_scatter_takes_the_first_of_equals_and_never_padding():
    x = np.array([[-2, -1, -2], [-2, -2, -2], [-1, -3, -1]], np.float32)
    window = "window={size=6x2 stride=2x1 pad=2_1x0_2}"
    expected = np.array([[0, 3, 0], [0, 0, 0], [0, 0, 4]], np.float32)
    cases = {f"select-and-scatter(x, source, z), {window}, select=ge, scatter=add": expected}
    assert_results(cases, SCALARS, x=x, z=ZERO, source=np.array([[1, 2, 4, 8]], np.float32))


def test_offsets_at_the_ends_of_their_range_stay_inside():
    far, x = 3 * 10**18, np.array([7, 5, 4, 2], np.float32)
    gather = "offset_dims={1}, collapsed_slice_dims={}, start_index_map={0}, slice_sizes={2}"
    scatter = "update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}"
    cases = {
        f"slice(x), slice={{[1:4:{3 * far}]}}": [5],
        f"pad(x, z), padding=-{2 * far}_-{far}_{far}": [0, 0, 4, 0],
        f"gather(x, u), {gather}, index_vector_dim=1": [[4, 2], [4, 2], [5, 4]],
        f"gather(x, i), {gather}, index_vector_dim=1": [[4, 2], [7, 5], [5, 4]],
        f"scatter(x, u, new), {scatter}, index_vector_dim=1, to_apply=add": [7, 6, 5, 2],
        f"scatter(x, i, new), {scatter}, index_vector_dim=1, to_apply=set": [7, 1, 1, 2],
    }
    u, i = np.array([2**64 - 1, 2**63, 1], np.uint64), np.array([2**63 - 1, -(2**63), 1])
    cases = {text: np.array(values, np.float32) for text, values in cases.items()}
    assert_results(cases, SCALARS, x=x, z=ZERO, u=u, i=i, new=np.ones((3, 2), np.float32))


@pytest.mark.parametrize(("direction", "is_reordered"), [("LT", True), ("GT", False)])
def test_argmax_keeps_the_position_that_its_computation_does(direction, is_reordered):
    keep = f"""keep {{ a = f32[] parameter(0) i = s32[] parameter(1)
        b = f32[] parameter(2) j = s32[] parameter(3)
        more = compare(a, b), direction=GT   nan = compare(a, a), direction=NE
        wins = or(more, nan)   same = compare(a, b), direction=EQ
        first = compare(i, j), direction={direction}   tie = and(same, first)
        stays = or(wins, tie)   value = select(wins, a, b)   position = select(stays, i, j)
        ROOT r = (f32[], s32[]) tuple(value, position) }}"""
    body = """i = s32[3,4] iota(), iota_dimension=1   a = f32[] constant(-inf)
        z = s32[] constant(0)
        y = (f32[3], s32[3]) reduce(x, i, a, z), dimensions={1}, to_apply=keep"""
    x = np.array([[1, 5, 5, 2], [0, np.nan, 9, np.nan], [-np.inf] * 4], np.float32)
    values, positions = run(body, keep, x=x)
    np.testing.assert_array_equal(values, x.max(1))
    assert positions.tolist() == ([1, 1, 0] if is_reordered else [2, 1, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "comparison",
    ["compare(a, b), direction=GT", "compare(gap, zero), direction=GT"],
    ids=["by key", "by merging"],
)
def test_sort_is_stable(dtype, comparison):
    kind, x = f"f{8 * np.dtype(dtype).itemsize}", RNG.integers(-3, 3, (37, 3)).astype(dtype) * -1
    order = f"""order {{ a = {kind}[] parameter(0) b = {kind}[] parameter(1)
        i = s32[] parameter(2) j = s32[] parameter(3) gap = subtract(a, b)
        zero = {kind}[] constant(0) ROOT r = {comparison} }}"""
    body = f"""i = s32[37,3] iota(), iota_dimension=0
        y = ({kind}[37,3], s32[37,3]) sort(x, i), dimensions={{0}}, is_stable=true,
            to_apply=order"""
    values, positions = run(body, order, x=x)
    assert positions.tolist() == np.argsort(-x, 0, stable=True).tolist()
    assert values.tolist() == np.sort(x, 0)[::-1].tolist()


@pytest.mark.parametrize(("n", "largest"), [(7, True), (300, True), (300, False)])
def test_topk(n, largest):
    x = RNG.integers(-50, 50, (2, n)).astype(np.float32)
    values, positions = run(f"y = (f32[2,4], s32[2,4]) topk(x), k=4, largest={largest}", x=x)
    assert positions.tolist() == np.argsort(-x if largest else x, stable=True)[:, :4].tolist()
    assert values.tolist() == np.take_along_axis(x, positions, 1).tolist()


def test_dot():
    a, b = RNG.integers(-9, 9, (2, 9, 3, 4, 8), np.int8)
    text = "dot({}), lhs_batch_dims={{1}}, rhs_batch_dims={{1}}, "
    text += "lhs_contracting_dims={{3,2}}, rhs_contracting_dims={{3,2}}"
    expected = np.einsum("ibkl,jbkl->bij", a, b, dtype=np.int32)
    cases = {text.format("a, b"): expected, text.format("c, d"): expected.astype(np.float32)}
    assert_results(cases, a=a, b=b, c=a.astype(np.float16), d=b.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(("stride", "spacing", "dilation"), [(1, 1, 1), (1, 3, 1), (2, 2, 2)])
def test_convolution(dtype, stride, spacing, dilation):
    x, w = (RNG.integers(-3, 3, shape).astype(dtype) for shape in ((2, 6, 7, 5), (8, 3, 2, 3)))
    spread = np.zeros((2, 6, 6 * spacing + 1, 4 * spacing + 1), dtype)
    spread[..., ::spacing, ::spacing] = x
    wide = np.pad(spread, [(0, 0), (0, 0), (2, 1), (0, 3)])[..., 1:]
    windows = np.lib.stride_tricks.sliding_window_view(
        wide, (dilation + 1, 2 * dilation + 1), (2, 3)
    )
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    groups = zip(np.split(windows, 2, 1), np.split(w[..., ::-1], 2), strict=True)
    expected = np.concatenate([np.einsum("bihwkl,oikl->bhwo", *pair) for pair in groups], -1)
    window = f"size=2x3 stride={stride}x{stride} pad=2_1x-1_3 lhs_dilate={spacing}x{spacing} "
    window += f"rhs_dilate={dilation}x{dilation} rhs_reversal=0x1"
    text = (
        f"convolution(x, w), window={{{window}}}, dim_labels=bf01_oi01->b01f, feature_group_count=2"
    )
    assert_results({text: expected}, x=x, w=w)


def test_fft():
    x, z = X[:, :7], (X[:, :4] + 1j * X[:, 4:]).astype(np.complex64)
    cases = {
        "fft(z), fft_type=FFT, fft_length={4}": np.fft.fft(z),
        "fft(z), fft_type=IFFT, fft_length={6,4}": np.fft.ifft2(z),
        "fft(x), fft_type=RFFT, fft_length={6,7}": np.fft.rfft2(x),
        "fft(z), fft_type=IRFFT, fft_length={6,6}": np.fft.irfft2(z),
    }
    assert_results(cases, tolerance=1e-4, x=x, z=z)


def test_batch_normalization():
    scale, offset, dy = X[0] + 0.5, X[1], X[::-1] ** 2

    def normalized(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 0.25) * scale + offset

    options = "epsilon=0.25, feature_index=1"
    body = f"""y = (f32[6,8], f32[8], f32[8]) batch-norm-training(x, s, o), {options}
        m = get-tuple-element(y), index=1   v = get-tuple-element(y), index=2
        again = batch-norm-inference(x, s, o, m, v), {options}
        g = (f32[6,8], f32[8], f32[8]) batch-norm-grad(x, s, m, v, dy), {options}
        all = ((f32[6,8], f32[8], f32[8]), f32[6,8], (f32[6,8], f32[8], f32[8]))
            tuple(y, again, g)"""
    y, _, _, again, dx, _, by_offset = run(body, x=X, s=scale, o=offset, dy=dy)
    step = 1e-6 * RNG.standard_normal(X.shape)
    change = (dy * (normalized(X + step) - normalized(X - step))).sum() / 2
    np.testing.assert_allclose([y, again], [normalized(X)] * 2, atol=1e-4)
    np.testing.assert_allclose([(dx * step).sum(), *by_offset], [change, *dy.sum(0)], rtol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_random_modules_agree_with_the_interpreter(seed):
    text, arguments = random_module(seed, 4)
    with nf.flags.override(xla_disable_hlo_passes=["constant_folding"] * (seed % 3 == 0)):
        function = nf.load_hlo(text)
        results = function(*arguments)
    for ours, theirs in zip(results, function.interpret(*arguments), strict=True):
        assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("between", ["copy", "negate"])
def test_many_shuffles_do_not_make_one_huge_index(between):
    body, y = "v0 = copy(x)", X
    for k in range(24):
        body += f"\n t{k} = f32[8,6] transpose(v{k}), dimensions={{1,0}}  u{k} = {between}(t{k})"
        body += f"\n v{k + 1} = f32[6,8] reshape(u{k})"
        y = y.T.reshape(6, 8)
    assert run(body, x=X)[0].tolist() == y.tolist()
