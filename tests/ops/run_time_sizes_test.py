"""Sizes and indices that are known only at run time, or that change between calls."""

import numpy as np
import pytest

import numfuse as nf
from tests.ops.samples import numbers
from tests.support.compare import (
    assert_each,
    assert_expressions,
    assert_same,
    compiled,
    function_from,
)


def test_sizes_that_depend_on_data():
    assert_expressions(
        """
        v = a[a > 0]; v * v, v[1:] - v[:-1], v[-1], v[::-2], v[:, None] * v, v.reshape(-1, 1), v @ v
        v = a[a > 0]; np.roll(v, 2), np.pad(v, 2), np.pad(v, 2, "reflect"), np.diag(v)
        v = a[a > 0]; np.append(v, v), np.stack([v, v], 1), v.cumsum(), v.argmax(), np.zeros_like(v)
        m = a[a[:, 0] > 0]; m.T @ m, m.ravel(), m.sum(0), m.T.copy("K"), np.concatenate(m)
        m = a[a[:, 0] > 0]; m.flatten("F"), np.tile(m, 2)
        e = a[a > 99]; e.sum(), e.cumsum(), np.pad(e, 1), e[::-1], np.roll(e, 1), e.prod(), e[:3]
        """,
        a=numbers((6, 4)),
    )


def test_cases_that_are_left_to_python_are_right_too():
    assert_each(
        """
        a[a == a.max()][:1] + a[a > 0]
        a[:: i[0]]
        a[:, : i[1]].ravel()
        a[: i[2], :2].reshape(-1)
        a.reshape(i[0], 2)
        np.lib.stride_tricks.as_strided(a[1:], (2,), (-8,))
        """,
        a=numbers((6, 4)),
        i=np.array([-1, 4, 1]),
    )


def triangular_work(a, x):
    total = np.zeros(len(x))
    for i in range(len(x)):
        total[i] = a[i, :i] @ x[:i] + x[i - 1] + x[max(i - 2, 0) : i + 3].sum() + x[i - 2 : i].sum()
        total[i:] += a[i:, i]
    return total


def test_slices_in_loops():
    assert_same(triangular_work, numbers((5, 5)), numbers(5))


def add_window(a, start, count, shift):
    for i in range(start, start + count):
        a[i] += a[i - shift]
    return a[start:count], a[-shift:]


def test_one_function_stays_right_as_sizes_and_indices_change():
    """What the first calls let the compiler assume must be guarded on the later ones."""
    twin = compiled(add_window)
    calls = [(9, 2, 4, 1), (9, 3, 5, 2), (8, 4, 3, 3), (8, 4, 5, 3), (7, 0, 3, 2), (6, -2, 4, 1)]
    calls += [(6, 1, 2, 9), (1, 0, 1, 1), (0, 0, 0, 0), (5, 2, 3, -1), (5, 2**62, 1, 0)]
    for size, *indices in calls:
        assert_same(add_window, numbers(size), *indices, wrap=lambda _: twin)


def test_shapes_that_change_between_calls():
    fn = function_from(["a", "b"], ["return a * b, (a + b).T.reshape(-1), a.squeeze(), a.max(0)"])
    twin = compiled(fn)
    pairs = [(3, 4, 4), (5, 6, 6), (2, 7, 7), (2, 7, 1), (2, 1, 7), (1, 3, 3), (2, 3, 4), (0, 3, 3)]
    for rows, columns, other in pairs:
        assert_same(fn, numbers((rows, columns)), numbers(other), wrap=lambda _: twin)


def joined_history(a, steps):
    rows = []
    for step in range(steps):
        rows.append(a * step)
    stacks = np.stack(rows), np.stack(rows, -1), np.concatenate(rows, -1)
    return stacks, np.vstack(rows), np.hstack(rows), np.column_stack(rows), np.mean(rows, 0)


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
@pytest.mark.parametrize("steps", [0, 70])
def test_joining_a_list_that_grew_in_a_loop(shape, steps):
    assert_same(joined_history, numbers(shape), steps)


def test_numpy_scalars_and_python_numbers():
    assert_expressions(
        """
        np.float32(x), np.int8(k), np.int8(a[0] * 9)
        np.bool_(x), np.complex64(a), np.float64(k) * x
        np.float32(2) * x, np.sqrt(k), np.maximum(k, x)
        np.abs(-k), np.exp(0), np.float16(0.1), np.floor(x)
        1j * a[0], a[0] * 1j, k in a, x not in a, a[0] > x, divmod(k, a[0]), abs(a[0])
        """,
        a=np.array([1.5, 3.0]),
        x=2.5,
        k=3,
    )


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("np.zeros_like(a, subok=False)", "subok"),
        ("np.pad(a, 1, 'empty')", "modes"),
        ("a.astype(np.longdouble)", "dtype"),
        ("(a * 1j).astype(float)", "imaginary"),
        ("a.tobytes()", "tobytes"),
        ("a[a > 0].squeeze()", "axis"),
    ],
)
def test_what_is_not_handled_is_refused(expression, reason):
    with pytest.raises(nf.UncompilableError, match=reason):
        compiled(function_from(["a"], [f"return {expression}"]))(numbers(3))


@pytest.mark.parametrize("k", [0, 1, 2])
def test_order_and_sharing_when_a_size_is_small_only_at_run_time(k):
    assert_each(
        """
        np.concatenate([f, c[: k[0]]]), np.vstack([c[: k[0]], f])
        np.tile(f, (k[0], 1))
        np.pad(f[: k[0]].copy("F"), 1)
        f[: k[0], :, None] * c[:1, :1, None] + c[: k[0], None, :]
        np.asfortranarray(c[: k[0]]), np.ascontiguousarray(c[:, : k[0] + 2])
        np.array(c[: k[0]], order="F", copy=None), np.array(c[:0], order="F", copy=None)
        c[: k[0], :2].reshape(-1), c[: k[0], ::2].ravel(), c[:, : k[0]].reshape(-1)
        """,
        c=numbers((3, 4)),
        f=numbers((4, 3)).T,
        k=np.array([k]),
    )


def thinned(a, steps):
    for step in steps:
        a = a[::step, 1:]
    return a + 1, a.copy("K")


def trimmed(a, steps):
    for _ in steps:
        a = a[1:, 1:]
    return a + 1, a.copy("K")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("fn", [thinned, trimmed])
def test_order_of_a_view_that_a_loop_hands_on(fn, order):
    a, steps = numbers((90, 80)), np.array([1, 2, *[1] * 40])
    assert_same(fn, np.asarray(a, order=order)[1:], steps)
    twin = compiled(fn)
    for size in (70, 60, 50):
        assert_same(fn, np.asarray(a[:size], order=order)[1:, 1:], steps, wrap=lambda _: twin)


def shuffle_stages(y, stages):
    for i in range(stages):
        t = y.reshape(2**i, 2, 2 ** (stages - i - 1)).transpose(1, 0, 2)
        flat, line = t.reshape(len(y)), t.ravel()
        flat[i] += 1
        line[0] += 2
        y[:] = flat * 2 + y + line
    return y


def test_a_reshape_that_copies_on_some_trips_only_stays_compiled():
    twin = nf.jit(shuffle_stages, strict=True)
    assert_same(shuffle_stages, numbers(16), 4, wrap=lambda _: twin)
    assert not twin.stats().fallback_calls


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize(
    ("expression", "warning"),
    [
        ("a[a > 99].mean()", "Mean of empty slice"),
        ("a.mean(where=a > 99)", "Mean of empty slice"),
        ("a[a > 99].std()", "Degrees of freedom"),
        ("a[a == 2].var(ddof=1)", "Degrees of freedom"),
    ],
)
def test_statistics_of_too_few_elements_warn(expression, warning):
    with pytest.warns(RuntimeWarning, match=warning):
        assert np.isnan(compiled(function_from(["a"], [f"return {expression}"]))(np.arange(3.0)))


def test_lists_of_run_time_length():
    assert_expressions(
        """
        a[a > 0].tolist(), a.tolist(), a[a[:, 0] > 0].tolist(), (a > 0).ravel().tolist()
        [(x, k) if x > 0 else None for k, x in enumerate(a.ravel())]
        """,
        a=numbers((40, 3)),
    )


def test_a_product_of_varying_sizes_is_compared_by_its_value():
    def fn(a):
        return a.size > 0, a.size == 12, a.size < 2**70, bool(a.size), 1 / a.size, 100 // -a.size

    twin = nf.jit(fn, strict=True)
    for shape in [(2, 3), (4, 5), (3, 4), (6, 7)]:
        assert twin(np.ones(shape)) == fn(np.ones(shape))


def test_the_order_of_windows_with_varying_strides():
    def fn(x, step):
        (n, c, h, w), (sn, sc, sh, sw) = x.shape, x.strides
        shape, strides = (n, c, h // step, w // step, 2), (sn, sc, sh * step, sw * step, sw)
        return np.lib.stride_tricks.as_strided(x, shape, strides).max(4)

    twin = nf.jit(fn, strict=True)
    for shape, step in [((2, 3, 8, 6), 2), ((3, 2, 9, 12), 3), ((4, 5, 12, 8), 4)]:
        assert_same(fn, numbers(shape), step, wrap=lambda _: twin)
    assert not twin.stats().fallback_calls


def test_segments_reduced_side_by_side():
    assert_each(
        "s = np.arange(0, 3000, 50); "
        "np.column_stack([np.maximum.reduceat(x, s), np.add.reduceat(k, s)])",
        x=np.linspace(0, 1, 3000),
        k=np.arange(3000) % 9,
    )
