"""Each kind of kernel, at sizes that leave ragged edges."""

import numpy as np
import pytest

from numfuse.loops import ir
from numfuse.loops.gpu.ir import Barrier, Shuffle
from tests.cuda import checking
from tests.cuda.checking import assert_expressions, assert_same, kernels, noise, on_gpu, whole
from tests.cuda.fuzzing import on_gpu as gpu_case
from tests.support.programs.checking import judge
from tests.support.programs.choices import Choices
from tests.support.programs.families import generate

pytestmark = pytest.mark.usefixtures("cuda")
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 3, 1e-310, 1e-40, 1e22, -1e30, 1e308, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_arithmetic_is_exact(dtype):
    with np.errstate(over="ignore"):
        x, y = (
            np.append(noise(999, seed=k), g).astype(dtype)
            for k, g in enumerate(np.meshgrid(SPECIAL, SPECIAL))
        )
    assert_expressions(
        """
        x * y + x / y - np.sqrt(np.abs(y))
        np.where(x < y, np.floor(x), np.rint(y)) % y
        np.maximum(x, y) - np.minimum(x, y)
        """,
        x=x,
        y=y,
    )
    assert len(kernels()) == 1


def test_integers_and_casts():
    assert_expressions(
        """
        i // j + i % j + (i << 3) - (i >> j)
        i.astype(np.uint8) * j.astype(np.uint8) // np.uint8(3)
        (i * 2**60).astype(np.uint64).astype(np.float32)
        (x * 1000).astype(np.int8) + (x * 1e9).astype(np.int64)
        (np.abs(x) * 4e18).astype(np.uint64)
        x.astype(np.float16)
        """,
        i=whole(1500, dtype=np.int64),
        j=whole(1500, dtype=np.int16, seed=1),
        x=noise(1500),
    )


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 6e-7), (np.float64, 9e-16)])
def test_transcendental_functions_with_rare_operands(dtype, rtol):
    names = "exp expm1 log log1p sin tan arcsin tanh cbrt arcsinh".split()
    lines = [*(f"np.{name}(x)" for name in names), "np.arctan2(x, x[::-1])", "np.abs(x) ** x[::-1]"]
    with np.errstate(over="ignore"):
        x = np.append(3 * noise(100), SPECIAL).astype(dtype)
    assert_expressions("\n".join(lines), rtol=rtol, x=x)


def test_complex_functions_leave_unusual_operands_to_numpy():
    def function(z):
        z[::2] += 1
        return np.exp(z) / z + np.abs(z) * z.sum()

    z = noise(300) + 1j * noise(300, seed=1)
    assert_same(function, z, rtol=1e-13)
    z[7] = 0
    assert_same(function, z, rtol=1e-13, restarts=1)


@pytest.mark.parametrize("size", [1, 255, 1025, 9001])
def test_full_reductions(size):
    assert_expressions(
        """
        (x * x).sum(), (x + 1j).sum(), k.sum(dtype=np.int8)
        x.min(), (x > 8).any(), x.argmax(), 2 * y
        """,
        x=whole(size),
        k=whole(size, dtype=np.int8),
        y=whole(99),
    )


@pytest.mark.parametrize("shape", [(5, 3), (70, 33), (3, 2100), (700, 3), (300, 40), (2, 16500)])
def test_row_and_column_reductions(shape):
    x = whole(*shape, dtype=np.float32)
    x[1, 1] = np.nan
    assert_expressions(
        "x.sum(axis=0)\nx.max(axis=1)\nx.argmin(axis=0)\nx.sum(axis=1, where=x > 0)", x=x
    )


def test_reductions_over_several_axes():
    assert_expressions(
        "x.sum(axis=(0, 2))\nx.max(axis=(0, 1))\nx[:, ::-2].sum(axis=1)\nx.T.sum()",
        x=whole(21, 19, 23),
    )


def test_long_sums_are_pairwise():
    x = np.full((2, 2**18), 0.1, np.float32)
    rows, columns = on_gpu(lambda x, y: (x.sum(axis=1), y.sum(axis=0)))(x, x.T.copy())
    np.testing.assert_allclose([*rows, *columns], 2**18 * float(x[0, 0]), rtol=5e-7)


@pytest.mark.parametrize("columns", [100, 4500])
def test_a_block_takes_a_whole_row_through_a_softmax(columns):
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    assert_same(softmax, noise(5, columns), rtol=1e-14)
    (kernel,) = kernels()
    assert kernel.blocks == 5 and {Barrier, Shuffle} <= kernel.kinds
    assert any(buffer.shape == (columns,) for buffer in kernel.shared) == (columns == 100)


def test_sizes_that_vary_choose_their_kernels_at_run_time():
    def centred(x):
        return x - x.sum(axis=1, keepdims=True), x.sum(axis=0), (x * x).sum()

    jitted = on_gpu(centred)
    for shape in [(4, 5), (7, 9), (300, 3), (6, 700), (2, 33000), (2, 2)]:
        for got, want in zip(jitted(whole(*shape)), centred(whole(*shape)), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    assert jitted.stats().compiles == 2


@pytest.mark.parametrize("dtype", [np.uint8, np.complex128])
def test_transposes_go_through_shared_memory(dtype):
    def function(x, y):
        y += x.transpose(0, 2, 1)[:, ::-1]

    assert_same(function, whole(3, 45, 70, dtype=dtype), whole(3, 70, 45, dtype=dtype, seed=1))
    assert [buffer.shape for buffer in kernels()[0].shared] == [(32, 33)]


def test_stencils_in_a_time_loop():
    def function(u, steps):
        for _ in range(steps):
            u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            u += np.roll(u, 2, axis=1) - np.pad(u, 1)[2:, :-2]

    assert_same(function, noise(23, 31), 5)


def test_gathers_and_scatters():
    def function(x, at, table, counts, tops):
        table[at] = x  # The last of equal positions wins.
        np.add.at(counts, at, 3)
        np.maximum.at(tops, at, at[::-1].astype(np.int8))
        return x[at], np.bincount(at + 9, minlength=30), table[at[:40, None] + at[:7]]

    at = whole(1500, dtype=np.int64)
    assert_same(function, noise(1500), at, noise(50), np.zeros(20, np.int32), np.zeros(21, np.int8))
    assert any(kernel.atomic for kernel in kernels())


def test_floats_are_scattered_in_order_on_the_host():
    def function(x, at, totals):
        np.add.at(totals, at, 3 * x)
        return totals * x[:20]

    assert_same(function, noise(2000), whole(2000, dtype=np.int64), np.zeros(20), host_parts=1)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_masks_keep_their_order(share):
    def function(x, m, y):
        picked = x[m]
        y[m[0]] = x[1][m[0]][::-1]
        return picked, x[:, m[0]], np.nonzero(m)

    mask = np.random.default_rng(0).random((30, 70)) < share
    assert_same(function, noise(30, 70), mask, noise(70))


def test_each_thread_runs_a_trip_of_the_users_loop():
    def escapes(c, limit):
        counts, total = np.zeros(len(c), np.int64), 0
        for i in range(len(c)):
            z, window = 0.0, np.zeros(3)
            while abs(z) < 2 and counts[i] < limit:
                z = z * z + c[i]
                window[counts[i] % 3] = z
                counts[i] += 1
            total += int(window.max() > 1)
        return counts, total

    assert_same(escapes, noise(700), 20)
    assert not checking.statements(ir.For)


def test_a_masked_iteration_does_not_rely_on_flags():
    def escapes(c, limit):
        z, alive, counts = c.copy(), np.ones(len(c), bool), np.zeros(len(c), np.int64)
        for _ in range(limit):
            alive &= ~(np.abs(z) > 2)
            z[alive] = z[alive] * z[alive] + c[alive]
            counts += alive
        return counts

    c = noise(200) + 0.5j * noise(200, seed=1)
    c[3] = complex(1e200, np.nan)
    assert_same(escapes, c, 12)


def test_a_block_takes_a_ragged_row():
    def lower_sums(a):
        out = np.empty(len(a))
        for i in range(len(a)):
            row = a[i, : i + 1] * 2
            row[0] = 7
            out[i] = (row * row[::-1]).sum() if row[-1] > 0 else row.min()
        return out

    assert_same(lower_sums, whole(90, 90))
    assert Barrier in kernels()[0].kinds


def test_the_host_branches_on_results_from_the_gpu():
    def function(x):
        steps = 0
        while np.abs(x).max() > 1:
            x = x / 2 if x[steps] > 0 else x / 4
            steps += 1
        return steps, x[x.argmin()], np.arcsinh(x.sum() + 1j)

    assert_same(function, whole(600))


def test_a_loop_on_the_host_hands_arrays_on():
    def function(x, steps):
        x += 1
        a = np.zeros(9)
        for k in range(steps):
            a = a[1:] if len(a) > 2 and a[0] < k else x[:7] + k
        return x * a[0], a

    assert_same(function, whole(999), 50, host_parts=1)


def test_empty_arrays():
    assert_expressions(
        "e + 1\ne.sum(axis=0)\ne.sum()\nx[:0] * 2\nx * e.sum()\nx[x > 99]",
        e=np.ones((0, 70)),
        x=whole(99),
    )


def test_random_programs():
    verdicts = [judge(gpu_case(generate(Choices.seeded(seed)), seed)) for seed in range(6)]
    assert not [verdict for verdict in verdicts if verdict.status == "failed"]
    assert any("GPU: a barrier" in verdict.steps for verdict in verdicts)


def test_more_sums_than_a_block_combines_at_once():
    lines = "\n".join(f"(x * {k}).sum()" for k in range(1, 15))
    assert_expressions(lines, x=whole(3, 900))
    assert max(len(kernel.shared) for kernel in kernels()) == 12
