"""NumPy's inner loops, called from generated code."""

import numpy as np
import pytest
from numpy.fft import _pocketfft_umath
from numpy.linalg import _umath_linalg

from numfuse import _native
from tests.bindings.native_code import (
    F8,
    RoutineError,
    argument,
    call_routine,
    dispatcher,
    llvm_entry,
)

# Divides by its last argument, to raise a flag before the loop runs.
CALL_UFUNC = (
    argument("loop", "ptr", 0)
    + argument("operands", "ptr", 1)
    + argument("count", "i64", 2)
    + argument("divisor", "double", 3)
    + "%quotient = fdiv double 1.0, %divisor\nstore double %quotient, ptr %results\n"
    + "call void @numfuse_ufunc(ptr %loop, ptr %operands, i64 %count)\nret i32 0"
)


def call_ufunc(ufunc, *operands, divisor=1.0):
    loop = _native.ufunc_loop(ufunc, [x.dtype for x in operands])
    pointers = np.array([x.ctypes.data for x in operands])
    steps = [*(("int", register, 0, 2**63 - 1) for register in range(3)), ("float", 3)]
    call = dispatcher(llvm_entry(CALL_UFUNC, 4, steps=steps, outputs=[("float",)]))
    assert call(loop, pointers.ctypes.data, len(operands[0]), divisor) is None
    assert pointers.tolist() == [x.ctypes.data for x in operands]


def call_gufunc(gufunc, *operands, invalid_is_error=False):
    loop = _native.gufunc_loop(gufunc, [x.dtype for x in operands], invalid_is_error)
    call_routine("numfuse_gufunc", loop, *operands)


@pytest.mark.parametrize(
    "ufunc, dtypes",
    [(np.arcsinh, "f"), (np.frexp, "d"), (np.gcd, "qq"), (np.hypot, "ee"), (np.absolute, "D")],
)
def test_a_ufunc_loop_gives_numpys_bits(ufunc, dtypes):
    inputs = [np.arange(1, 38).astype(dtype) * (k + 2) for k, dtype in enumerate(dtypes)]
    expected = ufunc(*inputs) if ufunc.nout > 1 else [ufunc(*inputs)]
    outputs = [np.zeros_like(x) for x in expected]
    call_ufunc(ufunc, *inputs, *outputs)
    assert [x.tobytes() for x in outputs] == [x.tobytes() for x in expected]


def test_a_scipy_loop():
    special = pytest.importorskip("scipy.special")
    x, out = np.linspace(0, 9, 20), np.zeros(20)
    call_ufunc(special.j0, x, out)
    np.testing.assert_array_equal(out, special.j0(x))


def test_records_are_interned_and_exact():
    assert _native.ufunc_loop(np.exp, [F8, F8]) == _native.ufunc_loop(np.exp, (F8, F8))
    for ufunc, dtypes in [
        (np.exp, "id"),
        (np.exp, "d"),
        (np.exp, "OO"),
        (np.exp, [F8.newbyteorder()] * 2),
        (np.matmul, "ddd"),
    ]:
        assert _native.ufunc_loop(ufunc, [np.dtype(dtype) for dtype in dtypes]) is None
    assert _native.gufunc_loop(np.exp, [F8, F8]) is None
    with pytest.raises(TypeError, match="not a ufunc"):
        _native.ufunc_loop(np.sum, [F8, F8])


def test_flags_survive_a_loop_that_clears_them():
    with pytest.warns(RuntimeWarning, match="divide"):
        call_ufunc(np.maximum, np.ones(3), np.ones(3), np.ones(3), divisor=0.0)


def test_a_loops_flags_and_exceptions_reach_the_caller():
    with pytest.warns(RuntimeWarning, match="invalid"):
        call_ufunc(np.arccos, np.full(3, 2.0), np.ones(3))
    with pytest.raises(ValueError, match="negative integer powers"):
        call_ufunc(np.power, np.array([2]), np.array([-1]), np.array([0]))


@pytest.mark.parametrize("batch", [(), (0,), (3,), (2, 1, 700), (4, 0)])
def test_solve_over_a_batch(batch):
    random = np.random.default_rng(0)
    a = random.random((*batch, 3, 3)).swapaxes(-1, -2) + 3 * np.eye(3)
    b = np.broadcast_to(random.random((3, 4))[::-1, ::2], (*batch, 3, 2))
    out = np.zeros((*batch, 3, 2), order="F")
    call_gufunc(_umath_linalg.solve, a, b, out, invalid_is_error=True)
    np.testing.assert_array_equal(out, np.linalg.solve(a, b))


def test_invalid_is_an_error_or_a_warning():
    a = np.tile(np.eye(2), (2000, 1, 1))
    a[1] = 0
    with pytest.raises(RoutineError):
        call_gufunc(_umath_linalg.inv, a, np.zeros_like(a), invalid_is_error=True)
    with pytest.warns(RuntimeWarning, match="invalid"):
        call_gufunc(_umath_linalg.inv, a, np.zeros_like(a))


@pytest.mark.filterwarnings("error")
def test_other_flags_are_dropped_when_invalid_is_an_error():
    out = np.zeros(())
    call_gufunc(_umath_linalg.det, 1e200 * np.eye(2), out, invalid_is_error=True)
    assert out == np.inf


def test_fft_with_a_scalar_operand_and_a_longer_output():
    x, out = np.arange(12.0).reshape(2, 6) * 1j, np.zeros((2, 8), complex)
    call_gufunc(_pocketfft_umath.fft, x, np.broadcast_to(1.0, 2), out)
    np.testing.assert_array_equal(out, np.fft.fft(x, 8))


def test_a_loop_that_runs_out_of_memory_raises():
    cell = np.zeros(1, complex)
    huge = np.lib.stride_tricks.as_strided(cell, (2**50,), (0,))
    with pytest.raises(MemoryError):
        call_gufunc(_pocketfft_umath.fft, cell.copy(), np.ones(()), huge)
