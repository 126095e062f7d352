"""Updates that loops make in place, which must keep NumPy's bits when they are rearranged."""

import numpy as np
import pytest

import numfuse as nf
from numfuse import flags
from tests.support.compare import assert_same, function_from
from tests.support.tuning import tuned, watching_steps


def arguments(n, dtype="d"):
    a, b, c = np.random.default_rng(n).standard_normal((3, n, n)) + n * np.eye(n)
    return [x.astype(dtype) for x in (a, b, c)]


def program(text):
    return function_from("abc", ["n = len(a)", *(line[4:] for line in text.splitlines()[1:-1])])


def assert_agrees(twin, *args):
    assert assert_same(twin.__wrapped__, *args, wrap=lambda _: twin) is None
    assert twin.stats().fallback_calls == 0


DEFERRED = {
    "elimination": """
    for k in range(n - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    """,
    "elimination by rows": """
    for k in range(n):
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i, 0] -= factor * b[k, 0]
    """,
    "cholesky by columns": """
    for k in range(n):
        a[k:, k] /= np.sqrt(a[k, k])
        for j in range(k + 1, n):
            a[j:, j] -= a[j:, k] * a[j, k]
    """,
    "rank k": """
    for i in range(n):
        c[i, : i + 1] *= 0.7
        for k in range(n):
            c[i, : i + 1] += 1.1 * a[i, k] * a[: i + 1, k]
    """,
    "rank 2k": """
    for i in range(n):
        for k in range(n):
            c[i, i:] += a[i:, k] * 1.1 * b[i, k] - b[i:, k] * a[i, k]
    """,
    "growing rows": """
    for i in range(n):
        for j in range(n):
            c[:i, j] += b[i, j] * a[i, :i]
        c[i] += b[i]
    """,
    "outer products": """
    for k in range(n):
        c += a[:, k, None] * b[k]
    """,
}
KEPT = {
    "a far element is read": """
    for k in range(n - 1):
        a[k + 1 :, k + 1 :] -= np.outer(b[k + 1 :, k], c[k, k + 1 :])
        b[k, k] = a[-1, -1]
    """,
    "rows are swapped": """
    for k in range(n - 1):
        a[[k, n - 1]] = a[[n - 1, k]]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k] / n**2, a[k, k + 1 :])
    """,
    "a factor is a far row": """
    for k in range(n):
        a += np.outer(b[:, k] / n**2, a[k])
    """,
}


@pytest.mark.parametrize("name", [*DEFERRED, *KEPT])
def test_small_blocks(name):
    twin = nf.jit(program((DEFERRED | KEPT)[name]), strict=True)
    with tuned("blocks of updates", "threads"):
        text = twin.compiler_ir(*arguments(23), stage="loops")
        assert ("xla_matmul_update" in text) == (name in DEFERRED)
        # The later sizes are run by code whose sizes are arguments.
        for n in 23, 12, 31, 2, 7, 4:
            assert_agrees(twin, *arguments(n))


@pytest.mark.parametrize("name", [*DEFERRED, *KEPT])
def test_far_rows(name):
    twin = nf.jit(program((DEFERRED | KEPT)[name]), strict=True)
    with tuned("far rows", "threads", "packing"), watching_steps() as steps:
        for n in 23, 12, 31, 2:
            assert_agrees(twin, *arguments(n))
    assert "defer_far_rows" in steps or not name.startswith("elimination")


@pytest.mark.parametrize("isa", ["SSE4_2", "AVX2", "AVX512"])
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name, n", [("elimination", 303), ("rank k", 119), ("rank 2k", 101)])
def test_kernels(isa, dtype, name, n):
    twin, args = nf.jit(program(DEFERRED[name]), strict=True), arguments(n, dtype)
    with flags.override(xla_cpu_max_isa=isa):
        assert "xla_matmul_update" in twin.compiler_ir(*args, stage="loops")
        assert_agrees(twin, *args)


@pytest.mark.parametrize("layout", [np.transpose, lambda x: x.repeat(2, axis=1)[:, ::2]])
def test_layouts(layout):
    assert_agrees(nf.jit(program(DEFERRED["rank k"]), strict=True), *map(layout, arguments(97)))


@pytest.mark.parametrize("row, column", [(50, 51), (51, 50), (50, 50)])
def test_flags_come_from_the_triangle_alone(row, column):
    def lower(a, b, c):
        for i in range(len(a)):
            for k in range(len(a)):
                c[i, : i + 1] += a[i, k] * b[k, : i + 1]

    a, b, c = arguments(90)
    a[row, 3], b[3, column] = 1e200, 1e200
    twin = nf.jit(lower, strict=True)
    assert "xla_matmul_update" in twin.compiler_ir(a, b, c, stage="loops")
    assert_agrees(twin, a, b, c)


@pytest.mark.parametrize(
    "line, is_paired",
    [
        ("y[:k] += r[k] * y[:k][::-1]", True),
        ("y[1 : k + 1] = y[k:0:-1] - y[0] * r[:k]", True),
        ("y[:k] += y[:k][::-1] + y[1 : k + 1]", False),
        ("y[:k] += y[1 : k + 1][::-1]", False),
    ],
)
def test_mirror_images(line, is_paired):
    twin = nf.jit(function_from("yr", ["for k in range(len(y)):", f"    {line}"]), strict=True)
    with watching_steps() as steps:
        assert_agrees(twin, *np.random.default_rng(0).standard_normal((2, 70)) / 3)
    assert ("pair_ends" in steps) == is_paired
