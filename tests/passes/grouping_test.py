import math

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same, function_from
from tests.support.schedules import whole_numbers

SIZE, GROUPS = 9000, 12
RING = "(r >= edges[k]) & (r < edges[k + 1])"


def arguments(**changed):
    rng = np.random.default_rng(3)
    given = {
        "x": whole_numbers(SIZE),
        "rows": whole_numbers(SIZE, 3),
        "r": rng.integers(-2, 4 * GROUPS + 3, SIZE) / 4,
        "label": rng.integers(-1, GROUPS + 2, SIZE, dtype=np.int32),
        "edges": np.arange(GROUPS + 1.0),
    }
    return given | changed


def per_group(mask, *lines):
    body = [f"m = {mask}", *lines]
    loop = [f"out = np.zeros(({GROUPS}, 3))", f"for k in range({GROUPS}):"]
    return function_from(arguments(), [*loop, *(f"    {line}" for line in body), "return out"])


def is_grouped(function, values):
    text = nf.jit(function, strict=True).compiler_ir(*values, stage="optimized_hlo")
    return "the groups of a loop" in text and "on some trip" not in text


def restarts(function, values, rtol=0):
    twin = nf.jit(function, strict=True)
    assert is_grouped(function, values)
    assert_same(function, *values, rtol=rtol, wrap=lambda _: twin)
    return twin.stats().fallback_calls


@pytest.mark.parametrize(
    "mask",
    [
        RING,
        "(r > edges[k]) & (r <= edges[k + 1]) & (x != 2)",
        "(k * 0.75 <= r) & (r <= k * 0.75 + 0.5)",
        "r == edges[k]",
        "label == k",
    ],
)
def test_groups_are_reduced_in_one_pass(mask):
    function = per_group(mask, "out[k] = x[m].mean(), x[m].max(), m.sum()")
    assert not restarts(function, arguments().values())


def test_a_mean_alone_needs_no_scan_for_empty_groups():
    assert not restarts(per_group(RING, "out[k] = x[m].mean()"), arguments().values())


@pytest.mark.parametrize(
    "lines",
    [
        ["out[k] = rows[m].mean(axis=0)"],
        ["out[k] = rows[m].var(axis=0) + x[m].std()"],
        ["out[k] = (x[m] * k).sum() + np.where(m, r, 0).sum()"],
        ["out[k] = x[m & m[::-1]].sum()"],
        ["if m.any(): out[k] = x[m].min() + x[m].sum()"],
    ],
)
def test_terms_may_be_rows_or_depend_on_the_group(lines):
    assert not restarts(per_group(RING, *lines), arguments().values(), 1e-12)


@pytest.mark.parametrize(
    "edges",
    [
        [-np.inf, *range(1, GROUPS), np.inf],
        [0, *2.0 ** np.arange(-40, -29), 20],
        [0, 1, 1, 1, 2, 3, 3, 4, 5, 6, 6, 6, 6],
        [1] * (GROUPS + 1),
    ],
)
def test_intervals_may_be_endless_crowded_or_empty(edges):
    given = arguments(edges=np.array(edges, float))
    given["r"][:5] = np.nan, np.inf, -np.inf, 1e-11, 2.0**-35
    assert not restarts(per_group(RING, "out[k] = x[m].sum(), m.sum(), 0"), given.values())


def test_overlapping_groups_run_in_python_and_then_compile_as_they_stand():
    function = per_group("(r >= k) & (r < k + 2)", "out[k] = x[m].sum()")
    twin, values = nf.jit(function, strict=True), arguments().values()
    for _ in range(40):
        np.testing.assert_array_equal(twin(*values), function(*values))
    assert 0 < twin.stats().fallback_calls < 20


@pytest.mark.parametrize(("key", "falls_back"), [(0.5, True), (-1, False)])
def test_only_sums_that_are_used_may_warn(key, falls_back):
    given = arguments()
    given["x"][:2], given["r"][:2] = (np.inf, -np.inf), key
    assert bool(restarts(per_group(RING, "out[k] = x[m].sum()"), given.values())) == falls_back


def test_sums_are_as_accurate_as_pairwise_ones():
    given = arguments(x=np.full(SIZE, 0.1), r=np.zeros(SIZE))
    function = per_group(RING, "out[k] = x[m].sum()")
    assert is_grouped(function, given.values())
    assert nf.jit(function, strict=True)(*given.values())[0, 0] == math.fsum(given["x"])


@pytest.mark.parametrize(
    ("mask", "lines"),
    [
        ("r < edges[k]", ["out[k] = x[m].sum()"]),
        (RING, ["out[k] = x[m].sum()", "x[k] += 1"]),
        (RING, ["out[k] = x[m].sum()", "edges[k + 1] += 0.25"]),
        (RING, ["out[k] = (1 / (1 / x[m])).sum()"]),
    ],
)
def test_other_loops_scan_for_each_group(mask, lines):
    function, values = per_group(mask, *lines), arguments().values()
    assert not is_grouped(function, values)
    assert_same(function, *values, rtol=1e-12)


def test_a_loop_over_the_labels_of_the_elements_is_not_grouped():
    function = per_group("label == label[k]", "out[k] = x[m].sum()")
    assert not is_grouped(function, arguments().values())
    assert_same(function, *arguments().values(), wrap=lambda f: nf.jit(f, strict=True))
