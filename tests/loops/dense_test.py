"""Linear algebra written as loops over slices, whose sums go to the matrix kernels in blocks."""

import contextlib

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from
from tests.support.tuning import thread_count, tuned, watching_steps


def small_blocks():
    return tuned("blocks of sums", "far rows", "packing", "threads")


def arguments(n, dtype="d"):
    """Two positive definite matrices and a vector, with positive elements."""
    random = np.random.default_rng(n)
    a, b = (x @ x.T / n + 4 * np.eye(n) for x in random.random((2, n, n)) / n**0.5)
    return a.astype(dtype), b.astype(dtype), (1 + random.random(n)).astype(dtype)


def program(text):
    lines = [line[4:] for line in text.strip("\n").splitlines()]
    return function_from("abv", ["n = len(a)", *lines])


def assert_close(function, twin, args, tolerance=1e-12):
    ours, theirs = ([x.copy() for x in args] for _ in range(2))
    got, want = twin(*ours), function(*theirs)
    for x, y in zip([*ours, got], [*theirs, want], strict=True):
        if y is not None:
            np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * np.abs(y).max(initial=0))
    assert twin.stats().fallback_calls == 0


def is_blocked(twin, args):
    with watching_steps() as steps:
        nf.jit(twin.__wrapped__, strict=True).compiler_ir(*args, stage="loops")
    return not steps.isdisjoint(["multiply_settled_terms", "multiply_whole_sums"])


BLOCKED = {
    "lu by rows": """
    for i in range(n):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, n):
            a[i, j] -= a[i, :i] @ a[:i, j]
    """,
    "cholesky from the second row": """
    for i in range(1, n):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.sum(a[i, :i] ** 2))
    """,
    "cholesky with a branch": """
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j] - np.dot(b[i, :j], b[j, :j])
            if i == j:
                b[i, j] = np.sqrt(rest)
            else:
                b[i, j] = rest / b[j, j]
    """,
    "one right-hand side": """
    for i in reversed(range(n)):
        v[i] = (v[i] - a[i + 1 :, i] @ v[i + 1 :]) / a[i, i]
    """,
    "ldl by columns": """
    for j in range(n):
        w = a[j, :j] * v[:j]
        v[j] = a[j, j] - a[j, :j] @ w
        a[j + 1 :, j] = (a[j + 1 :, j] - a[j + 1 :, :j] @ w) / v[j]
    """,
    "forward solve": """
    for i in range(n):
        b[i] = (b[i] - a[i, :i] @ b[:i]) / a[i, i]
    """,
    "two solves for each row": """
    for row in range(n):
        for i in range(n):
            b[row, i] -= a[i, :i] @ b[row, :i]
        for i in reversed(range(n)):
            b[row, i] = (b[row, i] - a[i, i + 1 :] @ b[row, i + 1 :]) / a[i, i]
    """,
    "triangular product": """
    for i in range(n):
        for j in range(n):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    """,
    "covariance": """
    for i in range(n):
        b[i:, i] = b[i, i:] = a[:, i] @ a[:, i:] / 3
    """,
    "lower triangle of two products": """
    for i in range(n):
        b[i, : i + 1] += a[: i + 1] @ (a[i] * v) + (a[:, i] + 1) @ a[:, : i + 1]
    """,
    "rows in place": """
    for i in range(n):
        a[i] = a[i] @ (2 * b)
    """,
    "recurrent layer": """
    for t in range(n):
        v[:] = np.tanh(b @ a[t] + v @ b / 9)
    """,
    "best match": """
    for i in range(n):
        v[i] = (b * a[i]).sum(axis=1).max()
    """,
}
# In each, a factor changes while a block runs.
UNSETTLED = {
    "left factor": """
    for i in range(n - 1):
        a[i + 1] = a[i] @ b / 4
    """,
    "left factor, earlier in the trip": """
    for i in range(n):
        a[i, 0] = v[i]
        a[i] = a[i] @ b
    """,
    "right factor": """
    for i in range(n):
        b[i] = a[i] @ b / 4
    """,
    "an old row": """
    for i in range(n):
        b[i] -= a[i, :i] @ b[:i]
        b[i // 2] *= 0.9
    """,
    "behind a temporary": """
    for i in range(n):
        w = a[i, :i] * v[:i]
        v *= 0.99
        b[i] -= w @ b[:i]
    """,
    "gram-schmidt": """
    for k in range(n):
        size = np.linalg.norm(a[:, k])
        b[:, k] = a[:, k] / size
        for j in range(k + 1, n):
            a[:, j] -= b[:, k] * (b[:, k] @ a[:, j]) + v[k] / size
    """,
    "the row above": """
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[j, :j] + a[i - 1, i - 1] / n**2
        a[i, i] -= a[i, :i].sum() / n
    """,
    "a later column": """
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[j, :j] + a[i - 1, j + 1] / n
    """,
}


@pytest.mark.parametrize("name", [*BLOCKED, *UNSETTLED])
def test_programs(name):
    function = program((BLOCKED | UNSETTLED)[name].rstrip())
    with small_blocks():
        twin = nf.jit(function, strict=True)
        if name in BLOCKED:
            assert is_blocked(twin, arguments(23))
        else:
            assert "xla_matmul" not in twin.compiler_ir(*arguments(23), stage="loops")
        # The later sizes are run by code whose sizes are arguments.
        for n in 23, 12, 31, 2, 7, 4:
            assert_close(function, twin, arguments(n))


@pytest.mark.parametrize("dtype", "fFD")
def test_other_types(dtype):
    function, args = program(BLOCKED["lu by rows"].rstrip()), arguments(130, dtype)
    args[0][::2] *= 1j if dtype in "FD" else -1
    twin = nf.jit(function, strict=True)
    assert "xla_matmul" in twin.compiler_ir(*args, stage="loops")
    assert_close(function, twin, args, 1e-5 if dtype in "fF" else 1e-12)


@pytest.mark.parametrize("name", ["ldl by columns", "covariance", "rows in place"])
def test_bits_do_not_depend_on_the_thread_count(name):
    function, results = program(BLOCKED[name].rstrip()), set()
    for count in 1, 2, 7:
        args = arguments(301)
        with thread_count(count):
            nf.jit(function, strict=True)(*args)
        results.add(b"".join(x.tobytes() for x in args))
    assert len(results) == 1


@pytest.mark.parametrize("row, column, warns", [(5, 4, False), (4, 5, True), (5, 5, True)])
@pytest.mark.parametrize("left, right", [(np.inf, 0), (1e300, 1e300)])
def test_flags_come_from_the_triangle_alone(row, column, warns, left, right):
    def upper(a, b, out):
        for i in range(len(a)):
            out[i, i:] = a[i] @ b[:, i:]

    a, b, out = np.ones((3, 20, 20))
    a[row, 2], b[2, column] = left, right
    with small_blocks():
        twin = nf.jit(upper, strict=True)
        assert is_blocked(twin, (a, b, out))
        with pytest.warns(RuntimeWarning) if warns else contextlib.nullcontext():
            twin(a, b, out)
        assert assert_same(upper, a, b, out, rtol=1e-15, wrap=lambda _: twin) is None


def test_arguments_that_overlap():
    function, (a, _, v) = program(BLOCKED["forward solve"].rstrip()), arguments(20)
    with small_blocks():
        assert assert_same(function, a, a, v, rtol=1e-9) is None
        assert assert_same(function, a, a.T, v, rtol=1e-9) is None
