"""What is fused, what memory is left, and how overlap is resolved."""

import re

import numpy as np
import pytest

import numfuse as nf
from tests.support.compare import assert_same
from tests.support.schedules import loops_of, whole_numbers


def arrays_made(text):
    """The shapes of the arrays that a schedule allocates."""
    return re.findall(r"^ +b\d+: \w+\[(.*)\]$", text, re.MULTILINE)


def test_an_elementwise_chain_with_two_results_is_one_loop():
    def fn(a, b):
        shared = np.sqrt(a * a + b * b) / 3
        return shared + a, np.where(shared > 1, shared, b)

    args = whole_numbers(999), whole_numbers(999, seed=1)
    text = loops_of(fn, *args)
    assert text.count("for ") == 1
    assert arrays_made(text) == ["999", "999"]
    assert_same(fn, *args)


def test_row_reductions_and_their_consumers_share_a_loop_and_a_row_of_memory():
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    x = whole_numbers(300, 200)
    assert arrays_made(loops_of(softmax, x)) == ["300, 200", "200"]
    assert_same(softmax, x, rtol=1e-14)


def test_a_matrix_is_read_once_for_two_products():
    def fn(a, x):
        return (a @ x) @ a

    args = whole_numbers(400, 300), whole_numbers(300)
    assert not any(shape.startswith("400") for shape in arrays_made(loops_of(fn, *args)))
    assert_same(fn, *args)


@pytest.mark.parametrize("stage", ["hlo", "optimized_hlo", "loops"])
def test_the_ir_does_not_grow_with_the_trip_count(stage):
    def fn(a, b, steps):
        for _ in range(steps):
            a[1:-1] = 0.5 * (a[1:-1] + b[2:])
            a[0] = a.sum()

    args = np.ones(100), np.ones(100)
    texts = (nf.jit(fn).compiler_ir(*args, n, stage=stage) for n in (100, 10_000, 10**9))
    assert len({text.count("\n") for text in texts}) == 1


def test_a_store_to_a_slice_in_a_loop_copies_nothing():
    def fn(a, b, steps):
        for _ in range(steps):
            a[1:-1] = b[2:] - b[:-2]
            b[1:-1] = b[1:-1] - a[2:]

    args = whole_numbers(1000), whole_numbers(1000, seed=1), 20
    assert arrays_made(loops_of(fn, *args)) == []
    assert_same(fn, *args)


def test_an_overlapping_store_in_a_loop_copies_only_before_and_after_it():
    def fn(a, steps):
        for _ in range(steps):
            a[1:-1] = a[2:] - a[:-2]

    args = whole_numbers(1000), 21
    (time_loop,) = re.findall(r"  for \w+ in range\(21\).*\n((?:    .*\n)+)", loops_of(fn, *args))
    assert time_loop.count("for ") == 1
    assert arrays_made(time_loop) == []
    assert_same(fn, *args)


def test_overlap_copies_the_smaller_side():
    def fn(d, k):
        d[:] = np.minimum(d, d[:, k, None] + d[k])

    args = whole_numbers(50, 50), 7
    assert "50, 50" not in arrays_made(loops_of(fn, *args))
    assert_same(fn, *args)


def test_a_value_is_finished_before_its_operand_is_overwritten():
    def fn(a):
        before = a[::-1] * 2
        a += 1
        a[1:] = a[:-1]
        return before + a

    assert_same(fn, whole_numbers(67))


def test_a_write_is_not_fused_across_a_check():
    def fn(a, b, k):
        a += 1
        b[k[0]] = 0
        a += b

    assert isinstance(assert_same(fn, np.ones(50), np.ones(50), np.array([50])), IndexError)
