"""Calls of custom ops, from Python and from compiled code."""

import inspect
import re
import traceback

import numpy as np
import pytest

import numfuse as nf
from numfuse import _native
from tests.support.compare import assert_same
from tests.support.processes import output_of, write_script
from tests.support.reference import interpreted

A = np.arange(12.0).reshape(3, 4)
X = np.array([1.0, -2.0, 3.0, -4.0])


def assert_exactly(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def assert_refused(error, message, function, *args):
    """Python and compiled code raise the same exception, with the same text."""
    for run in (function, nf.jit(function, strict=True)):
        with pytest.raises(error, match=re.escape(message)) as caught:
            run(*args)
        assert caught.type is error


def test_signature_and_docstring_keep_the_author_s_text_as_text(lib):
    assert str(inspect.signature(lib.mat_vec)) == "(a, x, scale: float = 1.0)"
    assert str(inspect.signature(lib.reverse2d_list)) == "(in_)"
    assert (lib.mat_vec.__name__, lib.mat_vec.__module__) == ("mat_vec", "test_ops")
    parameters = inspect.signature(lib.describe).parameters
    assert list(parameters)[:2] == ["lambda_", "s"]
    assert parameters["s"].default == '"""); import os # {0}'
    assert lib.describe.__doc__.startswith('Spells its attrs. """ \\N {0} \\xff\n\nArgs:\n')
    assert "    lambda: int >= 2\n" in lib.describe.__doc__
    assert "Inferred from the inputs:\n    N: int >= 1\n" in lib.reverse2d_list.__doc__


def test_attrs_of_every_kind(lib):
    assert lib.describe(2) == "21 2 apple 1 int32 f0.5 sh1 sh2 te5"
    defaults = {k: p.default for k, p in inspect.signature(lib.describe).parameters.items()}
    assert lib.describe(**defaults | {"lambda_": 2}) == lib.describe(2)
    given = {"s": "é\0", "e": "orange", "f": [1, 2.5], "b": np.False_, "ty": str, "sh": ()}
    text = lib.describe(np.int8(3), te=np.arange(4)[::2], **given)
    assert text == "3 3 orange 0 string f1 f2.5 te0 te2"


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"lambda_": 1}, ValueError, "attr 'lambda' is 1, but must be at least 2"),
        ({"lambda_": 2.0}, TypeError, "attr 'lambda' is 2.0, but must be an int"),
        ({"lambda_": 2**63}, OverflowError, "but must be an int of 64 bits"),
        ({"lambda_": 2**31}, ValueError, "attr 'lambda' is 2147483648, but must fit in 32 bits"),
        ({"e": "pear"}, ValueError, "attr 'e' is 'pear', but must be one of 'apple', 'orange'"),
        ({"s": 1}, TypeError, "attr 's' is 1, but must be a str"),
        ({"f": 1.0}, TypeError, "attr 'f' is 1.0, but must be a list"),
        ({"b": 1}, TypeError, "attr 'b' is 1, but must be a bool"),
        ({"ty": None}, TypeError, "attr 'ty' is None"),
        ({"ty": np.longdouble}, TypeError, "but must be a bool, number or string dtype"),
        ({"sh": [-1]}, ValueError, "attr 'sh' is [-1], but must have no negative size"),
        ({"te": ["a"]}, TypeError, "attr 'te' is ['a'], but must be a numeric array"),
        ({"bogus": 1}, TypeError, "got an unexpected keyword argument 'bogus'"),
    ],
)
def test_a_bad_attr(lib, given, error, message):
    with pytest.raises(error, match=f"^Describe: .*{re.escape(message)}"):
        lib.describe(**{"lambda_": 2} | given)


def test_inputs_may_have_any_layout_or_be_python_numbers(lib):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1)
    for a, x in [(A.T.copy().T, X[::-1]), (A.astype(">f8"), unaligned), ([[1, 2, 3, 4]], range(4))]:
        assert_exactly(lib.mat_vec(a, x), np.asarray(a, float) @ x)
    assert_exactly(lib.mat_vec(np.ones((2, 0)), []), np.zeros(2))


@pytest.mark.parametrize(
    ("inputs", "dtype"),
    [
        ([[1.5], 2], np.float32),
        ([[1, 2], np.int16(3)], np.int16),
        ([[], [1j]], np.complex128),
    ],
)
def test_python_numbers_take_a_dtype_that_the_op_allows(lib, inputs, dtype):
    assert [x.dtype for x in lib.reverse2d_list(inputs)] == [dtype] * 2
    assert_same(lambda: lib.reverse2d_list(inputs))


def test_strings(lib):
    assert lib.shout("é\0") == "é\0!"
    assert_exactly(lib.shout([["a", ""], [b"b", "c"]]), np.array([["a!", ""], ["b!", "c!"]], "O"))
    assert lib.shout(np.array(["a", "bc"])[::-1]).tolist() == ["bc!", "a!"]
    for other in ([1], np.array([None]), np.zeros(1, [("data", "u8"), ("size", "u8")])):
        with pytest.raises(TypeError, match="Shout: input 'text'"):
            lib.shout(other)


def test_wrong_dtypes(lib):
    reverse, half, small = lib.reverse2d_list, X.astype("e"), X.astype("h")
    message = "MatVec: input 'x' is float16, but must be float64"
    assert_refused(TypeError, message, lambda a, x: lib.mat_vec(a, x), A, half)
    message = "Windows: input 'x' is float64, but must be int64"
    assert_refused(TypeError, message, lambda: lib.windows([1.5], 1))
    message = "attr 'T' is float16, but must be one of float32, int16, complex128, bool"
    assert_refused(TypeError, message, lambda x: reverse([x]), half)
    message = "input 'in' is float16, but must be int16, like the other inputs of type T"
    assert_refused(TypeError, message, lambda x, y: reverse([x, y]), small, half)
    message = "no CPU kernel for T=bool, only for T=float32, T=int16, T=complex128"
    assert_refused(TypeError, message, lambda x: reverse([x]), X > 0)
    assert_refused(TypeError, "must be a list or a tuple", lambda x: reverse(x), small)
    assert_refused(
        OverflowError, "Reverse2DList: input 'in': ", lambda x: reverse([x, 70000]), small
    )
    assert_refused(NotImplementedError, "Unfinished: there is no CPU", lambda: lib.unfinished())


def test_wrong_shapes(lib):
    def product(a, x):
        return lib.mat_vec(a, x)

    def windows(x, width, step):
        return lib.windows(x, width, step)

    assert_refused(ValueError, "MatVec: input 0 must have rank 2, not 1", product, X, X)
    assert_refused(ValueError, "MatVec: the {inner} sizes differ (4 != 3)", product, A, X[1:])
    assert_refused(
        ValueError, "Windows: there are no elements (1 > 0)", windows, np.arange(0), 1, 1
    )
    assert_refused(ValueError, "Windows: an output has the size -2", windows, np.arange(2), 5, 1)
    assert_refused(
        ValueError, "Windows: a size cannot be divided by 0", windows, np.arange(2), 1, 0
    )

    def growing(a, x):
        return sum(lib.mat_vec(a[:, :k], x[:2]).sum() for k in range(2, len(x)))

    assert_refused(ValueError, "MatVec: the {inner} sizes differ (3 != 2)", growing, A, X)


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        (-1, ValueError, "attr 'how' is -1, but must be at least 0"),
        (1, IndexError, "{0} is 1"),
        (2, RuntimeError, "bad \\xff logic"),
        (3, RuntimeError, "threw what is not a std::exception"),
        (4, RuntimeError, "the kernel took a tensor of float64 for one of float32"),
        (5, RuntimeError, "there is no input 1"),
        (6, RuntimeError, "attr 'how' is declared as int, but is read as another kind"),
        (7, RuntimeError, "there is no attr 'why'"),
        (8, RuntimeError, "output 0 has no shape"),
        (9, RuntimeError, "the kernel allocates output 0 with the shape [1, 1], but its rank is 1"),
        (10, RuntimeError, "the kernel did not allocate output 0"),
        (11, RuntimeError, "AllocateTemp must not be called inside ParallelFor"),
        (12, MemoryError, "out of memory"),
        (13, ValueError, "a tensor of rank 1 has no axis 7"),
    ],
)
def test_a_kernel_that_fails_or_throws(lib, how, error, message):
    def misbehave(x, how):
        lib.misbehave(x, how)

    assert_refused(error, f"Misbehave: {message}", misbehave, X, np.int64(how))


def test_ctrl_c_stops_a_kernel_that_polls(lib):
    for run in (lib.misbehave, nf.jit(lambda x, how: lib.misbehave(x, how), strict=True)):
        with pytest.raises(KeyboardInterrupt):
            run(X, 14)


def test_a_failure_points_at_its_line_and_keeps_earlier_writes(lib):
    @nf.jit(strict=True)
    def count(done):
        for i in range(5):
            done += 1
            lib.misbehave(done, i // 2)

    done = np.zeros(2)
    with pytest.raises(IndexError, match="is 3") as caught:
        count(done)
    assert done.tolist() == [3, 3]
    assert traceback.extract_tb(caught.tb)[-1].line == "lib.misbehave(done, i // 2)"
    assert count.stats().fallback_calls == 0


def test_a_kernel_s_floating_point_state_stays_its_own(lib):
    def add(x):
        return lib.misbehave(x, 0) + x[0] * 1e-30

    assert add(X) == 1
    assert assert_same(add, X) is None
    assert np.longdouble(1) + X[0] * 1e-40 == 1


@pytest.mark.parametrize("interprets", [False, True])
def test_ops_run_inside_a_compiled_loop(lib, interprets):
    def iterate(a, x, n, scale):
        total = 0
        for k in range(1, n):
            y = lib.mat_vec(a[:k, ::-1], x * 2, scale=scale / k)
            kept, count = lib.positive(y - 3)
            lib.positive(x)
            first, second = lib.reverse2d_list([y.astype(np.float32), x[::2].astype(np.float32)])
            x[:k] = y
            total += (
                kept.sum()
                + count
                + first[0]
                - second[-1]
                + lib.windows(np.arange(5 * k), 2, 3)[-1, 1]
            )
        return total, kept, count

    wrap = interpreted if interprets else nf.jit(strict=True)
    before = _native.buffer_pool_stats()["small_in_use"]
    assert assert_same(iterate, A, X, 4, -0.5, wrap=wrap) is None
    assert _native.buffer_pool_stats()["small_in_use"] == before


def test_compiled_code_calls_the_kernel_without_python(lib):
    @nf.jit
    def power(a, x):
        for _ in range(1000):
            x = lib.mat_vec(a, x)
        return x

    assert_exactly(power(np.eye(4)[::-1], X), X)
    assert not power.explain(np.eye(4), X).fallbacks
    text = power.compiler_ir(np.eye(4), X, stage="llvm")
    assert "@xla_custom_op(" in text and "numfuse_callback" not in text


def test_one_compilation_serves_many_sizes_and_attrs(lib):
    scaled = nf.jit(lambda a, x, scale: lib.mat_vec(a, x, scale), strict=True)
    for n in range(2, 12):
        assert_exactly(
            scaled(np.ones((n, n + 1)), np.ones(n + 1), n / 2), np.full(n, (n + 1) * n / 2)
        )
    assert scaled.stats().compiles == 2


def test_an_attr_that_decides_a_shape_is_fixed_by_a_guard(lib):
    windows = nf.jit(lambda x, width: lib.windows(x, width), strict=True)
    for width in (1, 2, 3, 2):
        want = np.lib.stride_tricks.sliding_window_view(np.arange(5), width)
        assert_exactly(windows(np.arange(5), width), want)


def test_a_large_op_shares_the_pool(lib):
    a, x = np.arange(3e5).reshape(-1, 100), np.arange(100.0)
    assert_exactly(lib.mat_vec(a, x), a @ x)
    assert assert_same(lambda a, x: lib.mat_vec(a, x) + 1, a, x) is None


def test_what_cannot_compile_runs_once_in_python(lib):
    def widths(x):
        for k in range(1, x[5]):
            x[0] += lib.windows(x, k).sum()

    cases = {
        "Tick is stateful": lambda x: x + (lib.tick() - lib.tick()),
        "Describe gives strings": lambda x: lib.describe(2),
        "the attr 'width' of Windows must be known": widths,
    }
    for reason, function in cases.items():
        with pytest.raises(nf.UncompilableError, match=reason):
            nf.jit(function, strict=True)(np.arange(40))
        assert assert_same(function, np.arange(40), wrap=nf.jit) is None


def test_cached_code_is_bound_to_the_kernel_in_each_process(lib, tmp_path):
    script = write_script(
        tmp_path / "cached.py",
        """
        import sys
        lib = nf.load_op_library(sys.argv[1])
        scale = int(sys.argv[2])
        @nf.jit(strict=True)
        def f(x):
            return lib.mat_vec(x, x[0], 2 * scale), lib.mat_vec(x, x[0])
        print(*f(np.ones((1, 2))), f.stats().disk_hits)
        """,
    )
    runs = [output_of(script, lib.__file__, k, NUMFUSE_CACHE_DIR=tmp_path) for k in (1, 1, 2)]
    assert runs == ["[4.] [2.] 0", "[4.] [2.] 1", "[8.] [2.] 0"]


def test_an_op_is_differentiated_only_by_a_registered_rule(lib, monkeypatch):
    monkeypatch.setattr("numfuse.frontend.intrinsics.Gradients.rules", {})

    def loss(a, x):
        return np.sum(lib.mat_vec(a, x, scale=2.0) ** 2) + lib.positive(x)[0].prod()

    args = np.arange(6.0).reshape(2, 3), np.array([1.0, -2.0, 3.0])
    with pytest.raises(TypeError, match="(?s)no gradient; give it one.*lib.mat_vec"):
        nf.grad(loss)(*args)

    @nf.register_gradient(lib.mat_vec)
    def _(g, y, a, x, scale=1.0):
        return scale * np.outer(g, x), scale * (g @ a)

    with pytest.raises(TypeError, match="no gradient"):
        nf.grad(loss, 1)(*args)

    @nf.register_gradient(lib.positive)
    def _(gs, outputs, x):
        result = np.zeros_like(x)
        result[x > 0] = gs[0]
        return result

    nf.check_grads(loss, args)
